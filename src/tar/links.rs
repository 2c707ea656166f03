//! Follows which names each file has, since a later entry may take one away.

use std::collections::HashMap;

use crate::entry::NameHash;
use crate::read::record::{Inode, Member};

/// A name, after the number of its entry.
type Link = (u64, Box<[u8]>);

#[derive(Default)]
pub(super) struct Links {
    given: HashMap<Inode, Vec<Link>>,
    /// Which of those entries has each name now.
    holders: HashMap<NameHash, u64>,
}

impl Links {
    pub fn add(&mut self, member: &Member) {
        let name = member.entry().name_bytes();
        if let Some(inode) = Inode::of(member) {
            self.holders.insert(NameHash::of(name), member.number);
            self.given.entry(inode).or_insert_with(|| Vec::with_capacity(1)).push((member.number, name.into()));
        } else if !self.holders.is_empty() {
            self.holders.remove(&NameHash::of(name));
        }
    }

    /// The names that it still has, oldest first.
    pub fn names_of(&self, inode: Inode) -> impl Iterator<Item = &[u8]> {
        let is_held = |(number, name): &&Link| self.holders.get(&NameHash::of(name)) == Some(number);
        self.given.get(&inode).into_iter().flatten().filter(is_held).map(|(_, name)| &name[..])
    }
}
