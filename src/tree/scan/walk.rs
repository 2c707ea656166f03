//! Lists source trees on many threads, a level at a time, and puts each directory before its sorted contents.

use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};

use rustix::io::Errno;

use super::cache_tag;
use super::gitignore::Rules;
use super::item::{Folder, Item};
use super::lister::Lister;
use crate::api::path::{join, means_directory};
use crate::api::{EntryKind, Notice, NoticeKind, Result, WalkOptions};
use crate::format::row::MAX_PATH_SIZE;
use crate::patterns::Patterns;
use crate::pipeline::JobResources;
use crate::storage::output_files::Exclusions;
use crate::sys::file::DIRECTORY_HANDLE;
use crate::sys::file::known_file::KnownFile;
use crate::sys::file::status::FileId;
use crate::sys::threads::locked;

/// The items that a walk has found, in order, with its notices.
#[derive(Default)]
pub(crate) struct Tree {
    pub items: Vec<Item>,
    pub notices: Vec<Notice>,
    /// Whether an exclude pattern has left something out of the directory that was walked, at its top level.
    pub(super) has_exclusions: bool,
}

impl Tree {
    /// Reads the extended attributes of the items that `may_have_any` picks by their indexes.
    pub fn add_attributes(&mut self, resources: &JobResources, may_have_any: impl Fn(usize) -> bool) -> Result<()> {
        let numbers = Vec::from_iter((0..self.items.len()).filter(|&number| may_have_any(number)));
        let found = resources.map(&numbers, |(opener, last), &number| {
            if resources.control.is_cancelled() {
                (None, Ok(()))
            } else {
                self.items[number].find_attributes(opener, last)
            }
        });
        for (number, (attributes, outcome)) in numbers.into_iter().zip(found) {
            let item = &mut self.items[number];
            item.attributes = attributes;
            self.notices.extend(outcome.err().map(|error| item.notice(NoticeKind::AttributesLeftOut(error))));
        }
        resources.control.check()
    }
}

/// A callback that sees the items a level at a time, long before the whole tree is known.
pub(crate) type OnFound<'a> = &'a mut dyn FnMut(&mut dyn Iterator<Item = &Item>);

/// Walks directories with one job's options and threads.
pub(crate) struct Walker<'a> {
    pub options: &'a WalkOptions,
    pub excludes: Patterns,
    pub exclusions: Exclusions,
    pub resources: &'a JobResources,
}

/// A directory to list.
pub(super) struct Visit {
    folder: Arc<Folder>,
    root_device: u64,
    /// This directory and those that led to it, to find cycles. It is kept only where links are followed.
    trail: Vec<FileId>,
    rules: Option<Rules>,
}

/// What listing one directory has found.
#[derive(Default)]
struct Listing {
    found: Tree,
    /// The subdirectories to enter, each with the number of items that come before its contents.
    below: Vec<(usize, Visit)>,
}

impl Walker<'_> {
    pub(super) fn visit_root(&self, folder: Folder, id: FileId, rules: Option<Rules>) -> Visit {
        let is_followed = self.options.dereference || folder.name.is_empty() || means_directory(&folder.source);
        let folder = Arc::new(Folder { id: Some(id), walked_parts: usize::from(!is_followed), ..folder });
        // An automount point shows the device that it leads to only once it is opened.
        let opened = self.options.one_file_system.then(|| FileId::of_open(folder.open(DIRECTORY_HANDLE).ok()?).ok());
        Visit { folder, root_device: opened.flatten().unwrap_or(id).device, trail: vec![id], rules }
    }

    /// Returns the contents of each of the `roots`.
    pub(super) fn walk(&self, roots: Vec<Visit>, on_found: OnFound) -> Result<Vec<Tree>> {
        // Each listing has the places of its subdirectories among its items, and the index of the first one's listing.
        // The listings of the others follow that one.
        let (mut listings, root_count, mut level) = (Vec::<(Tree, Vec<usize>, usize)>::new(), roots.len(), roots);
        // The listers are kept between levels, so that a deep directory is opened from a handle near it.
        let listers = Mutex::new(Vec::new());
        while !level.is_empty() {
            let listed = self.resources.map(&level, |(), visit| {
                let mut lister = locked(&listers).pop().unwrap_or_default();
                let listing = self.list(visit, &mut lister);
                locked(&listers).push(lister);
                listing
            });
            self.resources.control.check()?;
            on_found(&mut listed.iter().flat_map(|listing| &listing.found.items));
            let next_level_start = listings.len() + level.len();
            level.clear();
            for Listing { found, below } in listed {
                listings.push((found, below.iter().map(|child| child.0).collect(), next_level_start + level.len()));
                level.extend(below.into_iter().map(|child| child.1));
            }
        }
        Ok((0..root_count).map(|root| flatten(&mut listings, root)).collect())
    }

    fn list(&self, visit: &Visit, lister: &mut Lister) -> Listing {
        let mut listing = Listing::default();
        let (parent, mut leaves) = match self.resources.control.check().map(|()| lister.list(&visit.folder)) {
            Ok(Ok(read)) => read,
            Ok(Err(error)) => {
                listing.found.notices.push(Notice::new(&visit.folder.source, NoticeKind::Unlistable(error)));
                return listing;
            }
            Err(_) => return listing,
        };
        if self.options.exclude_caches {
            cache_tag::drop_cached(parent.as_fd(), &mut leaves);
        }
        let mut rules = visit.rules.clone();
        if let Some(rules) = &mut rules {
            rules.read_own(parent.as_fd(), &visit.folder.source, &mut listing.found.notices);
        }
        listing.found.items.reserve_exact(leaves.len());
        for leaf in leaves.iter().take_while(|_| !self.resources.control.is_cancelled()) {
            let found = Item::find(parent.as_fd(), &visit.folder, leaf, self.options.dereference);
            let is_directory = found.as_ref().is_ok_and(Item::is_directory);
            let name = (!self.excludes.is_empty()).then(|| join(&visit.folder.name, leaf));
            // The exclude patterns are asked first, so that one which matches an ignored file counts as used.
            let is_excluded = name.as_ref().is_some_and(|name| self.excludes.exclude_child(name, is_directory));
            if is_excluded || rules.as_ref().is_some_and(|rules| rules.ignore(leaf, is_directory)) {
                name.iter().filter(|_| is_directory).for_each(|name| self.excludes.note_left_out(name));
                listing.found.has_exclusions |= is_excluded;
                continue;
            }
            match found {
                Ok(item) => self.add_child(item, visit, rules.as_ref(), &mut listing),
                Err(error) => {
                    listing.found.notices.push(Notice::new(visit.folder.source_of(leaf), NoticeKind::Unreadable(error)))
                }
            }
        }
        self.resources.control.count_entries(listing.found.items.len());
        listing
    }

    fn add_child(&self, item: Item, visit: &Visit, rules: Option<&Rules>, listing: &mut Listing) {
        let id = item.status.id;
        if self.options.dereference && visit.trail.contains(&id) && is_above_itself(&item) {
            return listing
                .found
                .notices
                .push(item.notice(NoticeKind::Skipped("it leads back into a directory above it")));
        }
        let Some(item) = self.admit(item, &mut listing.found) else { return };
        if item.is_directory() && (!self.options.one_file_system || id.device == visit.root_device) {
            let walked_parts = if self.options.dereference { 0 } else { visit.folder.walked_parts + 1 };
            let below = Visit {
                folder: Arc::new(Folder { source: item.source(), name: item.name(), id: Some(id), walked_parts }),
                root_device: visit.root_device,
                trail: if self.options.dereference { [&visit.trail[..], &[id]].concat() } else { Vec::new() },
                rules: rules.map(|rules| rules.below(&item.leaf)),
            };
            listing.below.push((listing.found.items.len(), below));
        }
    }

    /// Adds the item, or a notice of why an archive does not take it.
    pub(super) fn admit<'t>(&self, item: Item, tree: &'t mut Tree) -> Option<&'t Item> {
        let refusal = match item.kind() {
            _ if self.exclusions.is_the_temporary(&item) => return None,
            _ if item.is_file() && self.exclusions.is_the_archive(&item) => Some(NoticeKind::IsTheArchive),
            _ if item.is_socket() => Some(NoticeKind::Socket),
            _ if item.folder.name.len() + 1 + item.leaf.len() > MAX_PATH_SIZE => {
                Some(NoticeKind::Unreadable(Errno::NAMETOOLONG.into()))
            }
            EntryKind::Symlink(target) if target.as_os_str().is_empty() => {
                Some(NoticeKind::Skipped("it is a link with no target"))
            }
            EntryKind::File if !item.is_file() => Some(NoticeKind::Skipped("it is of an unknown type")),
            _ => None,
        };
        if let Some(kind) = refusal {
            tree.notices.push(item.notice(kind));
            return None;
        }
        tree.items.push(item);
        tree.items.last()
    }
}

/// Whether a directory is one of its own ancestors. An equal inode number does not prove that, since some file systems
/// give two directories one number.
fn is_above_itself(item: &Item) -> bool {
    let (source, known) = (item.source(), KnownFile::at);
    let is_above = |own: KnownFile| source.ancestors().skip(1).flat_map(known).any(|above| above.is(&own));
    known(&source).map_or(true, is_above)
}

/// Joins the listings under `root` into one tree, depth first.
fn flatten(listings: &mut [(Tree, Vec<usize>, usize)], root: usize) -> Tree {
    let mut tree = Tree { has_exclusions: listings[root].0.has_exclusions, ..Tree::default() };
    let mut open = |number: usize, tree: &mut Tree| {
        let (Tree { items, notices, .. }, places, first_child) = std::mem::take(&mut listings[number]);
        tree.notices.extend(notices);
        (items.into_iter().zip(1..), places.into_iter().zip(first_child..).peekable())
    };
    let mut stack = vec![open(root, &mut tree)];
    while let Some((items, children)) = stack.last_mut() {
        let Some((item, count)) = items.next() else {
            stack.pop();
            continue;
        };
        tree.items.push(item);
        if let Some((_, child)) = children.next_if(|&(place, _)| place == count) {
            stack.push(open(child, &mut tree));
        }
    }
    tree
}
