//! Records the directories that an extraction has made or passed through, as a tree.
//!
//! A directory is identified by its parent and its name. That works where inode numbers are unreliable, and the memory
//! that it takes does not grow with the length of the path.

use std::collections::HashMap;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use rustix::fs::{Gid, Mode, Stat};
use rustix::io::Errno;

use crate::api::Entry;
use crate::api::path::NameHash;
use crate::sys::file::file_system::FileSystem;
use crate::sys::file::status::FileId;

/// A directory's index in the `DirectoryTree`. A parent's number is lower than those of its children.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct DirectoryNumber(u32);

impl DirectoryNumber {
    pub const ROOT: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The facts about a directory that stay the same throughout the job.
#[derive(Clone, Copy)]
pub(super) struct TrackedDirectory {
    pub number: DirectoryNumber,
    pub id: FileId,
    pub file_system: FileSystem,
    /// The directory is setgid for a group that this user is not in, so any `chmod` of a subdirectory drops the
    /// inherited setgid bit.
    pub is_setgid_to_other_group: bool,
}

impl TrackedDirectory {
    pub fn new(number: DirectoryNumber, stat: &Stat, file_system: FileSystem) -> Self {
        use rustix::process::{getegid, geteuid, getgroups};
        let group = Gid::from_raw(stat.st_gid);
        let is_setgid_to_other_group = Mode::from_raw_mode(stat.st_mode).contains(Mode::SGID)
            && !geteuid().is_root()
            && getegid() != group
            && getgroups().is_ok_and(|groups| !groups.contains(&group));
        Self { number, id: FileId::of(stat), file_system, is_setgid_to_other_group }
    }
}

/// An open directory in the destination, in which names are looked up or made.
#[derive(Clone, Copy)]
pub(super) struct Parent<'a> {
    pub handle: BorrowedFd<'a>,
    pub directory: TrackedDirectory,
}

/// What the job has done to a directory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum DirectoryState {
    Made,
    Found,
    /// The directory was found with this mode, which kept its owner out. The mode must be restored at the end.
    Unlocked(Mode),
    /// A later entry has replaced the directory.
    Removed,
}

/// A directory's entry, whose metadata is applied once nothing more is written into the directory.
pub(super) struct Pending {
    pub path: NameHash,
    /// The entry's name holds only the part of the stored path that was stripped, since the tree has the rest.
    pub entry: Entry,
}

pub(super) struct DirectoryNode {
    pub directory: TrackedDirectory,
    pub parent: DirectoryNumber,
    pub depth: u32,
    pub name: Arc<[u8]>,
    pub state: DirectoryState,
    pub pending: Option<Box<Pending>>,
    /// Trying this child first spares most lookups their hashing.
    newest_child: Option<DirectoryNumber>,
}

/// The directories of the destination that the job has entered, indexed by `DirectoryNumber`.
pub(super) struct DirectoryTree {
    nodes: Vec<DirectoryNode>,
    /// Each distinct name is kept once, with a number.
    names: HashMap<Arc<[u8]>, u32>,
    /// The key is a parent's number and a name's number. Where case is folded, several keys may lead to one child.
    children: HashMap<(DirectoryNumber, u32), DirectoryNumber>,
}

impl DirectoryTree {
    pub fn new(root: TrackedDirectory) -> Self {
        let root = DirectoryNode {
            directory: root,
            parent: root.number,
            depth: 0,
            name: [].into(),
            state: DirectoryState::Found,
            pending: None,
            newest_child: None,
        };
        Self { nodes: vec![root], names: HashMap::new(), children: HashMap::new() }
    }

    pub fn node(&self, number: DirectoryNumber) -> &DirectoryNode {
        &self.nodes[number.index()]
    }

    pub fn node_mut(&mut self, number: DirectoryNumber) -> &mut DirectoryNode {
        &mut self.nodes[number.index()]
    }

    pub fn child(&self, parent: DirectoryNumber, name: &[u8]) -> Option<&DirectoryNode> {
        let newest = self.node(parent).newest_child.filter(|&child| *self.node(child).name == *name);
        let child = newest.or_else(|| self.children.get(&(parent, *self.names.get(name)?)).copied())?;
        Some(self.node(child)).filter(|child| child.state != DirectoryState::Removed)
    }

    pub fn next_number(&self) -> Result<DirectoryNumber, Errno> {
        self.nodes.len().try_into().map(DirectoryNumber).map_err(|_| Errno::NOSPC)
    }

    /// Adds a directory, whose number must be the one that `next_number` returned.
    pub fn add(&mut self, parent: DirectoryNumber, name: &[u8], directory: TrackedDirectory, state: DirectoryState) {
        let (name, depth) = (self.add_name(parent, name, directory.number), self.node(parent).depth + 1);
        self.node_mut(parent).newest_child = Some(directory.number);
        self.nodes.push(DirectoryNode { directory, parent, depth, name, state, pending: None, newest_child: None });
    }

    /// Records `name` as a name of `child`, and returns the tree's shared copy of the name.
    pub fn add_name(&mut self, parent: DirectoryNumber, name: &[u8], child: DirectoryNumber) -> Arc<[u8]> {
        let known = self.names.get_key_value(name).map(|(name, &number)| (Arc::clone(name), number));
        let (name, number) = known.unwrap_or_else(|| {
            let (name, number) = (Arc::<[u8]>::from(name), self.names.len() as u32);
            self.names.insert(Arc::clone(&name), number);
            (name, number)
        });
        self.children.insert((parent, number), child);
        name
    }

    /// Lists every directory but the root, each before its parent.
    pub fn children_first(&self) -> impl Iterator<Item = DirectoryNumber> + use<> {
        (1..self.nodes.len()).rev().map(|index| DirectoryNumber(index as u32))
    }

    pub fn ancestor(&self, number: DirectoryNumber, levels: usize) -> DirectoryNumber {
        (0..levels).fold(number, |number, _| self.node(number).parent)
    }

    pub fn common_ancestor(&self, first: DirectoryNumber, second: DirectoryNumber) -> &DirectoryNode {
        let (mut first, mut second) = (self.node(first), self.node(second));
        while first.directory.number != second.directory.number {
            let deeper = if first.depth > second.depth { &mut first } else { &mut second };
            *deeper = self.node(deeper.parent);
        }
        first
    }

    /// The path that leads down from `ancestor` to `number`.
    pub fn path(&self, ancestor: DirectoryNumber, number: DirectoryNumber) -> Vec<u8> {
        let upwards = std::iter::successors(Some(self.node(number)), |node| Some(self.node(node.parent)));
        let mut names =
            Vec::from_iter(upwards.take_while(|node| node.directory.number != ancestor).map(|node| &*node.name));
        names.reverse();
        names.join(&b'/')
    }
}
