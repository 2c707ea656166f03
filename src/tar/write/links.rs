//! Finds targets for hard links in a tar. A later entry may take over a name, which then is no longer a valid target.

use std::collections::{HashMap, VecDeque};

use crate::api::path::NameHash;
use crate::reader::records::record::{Inode, Member};

/// An entry's number and its name.
type Link = (u64, Box<[u8]>);

/// The names that have been written for each file that may be linked to.
#[derive(Default)]
pub(crate) struct Links {
    /// The names that each file was given, oldest first.
    given: HashMap<Inode, VecDeque<Link>>,
    /// The number of the entry that now holds each of those names.
    holders: HashMap<NameHash, u64>,
}

impl Links {
    pub fn add(&mut self, member: &Member) {
        let name = member.entry().name_bytes();
        if let Some(inode) = Inode::of(member) {
            self.holders.insert(NameHash::of(name), member.number);
            let links = self.given.entry(inode).or_insert_with(|| VecDeque::with_capacity(1));
            links.push_back((member.number, name.into()));
        } else if !self.holders.is_empty() {
            self.holders.remove(&NameHash::of(name));
        }
    }

    /// The oldest other name that the member's file still has, and for which `is_reachable` is true.
    pub fn target_for(&mut self, member: &Member, is_reachable: impl Fn(&[u8]) -> bool) -> Option<&[u8]> {
        let links = self.given.get_mut(&Inode::of(member)?)?;
        let is_usable = |(number, name): &Link| {
            name[..] != *member.entry().name_bytes()
                && self.holders.get(&NameHash::of(name)) == Some(number)
                && is_reachable(name)
        };
        // Unusable names are forgotten, so that none is looked at twice.
        while !is_usable(links.front()?) {
            links.pop_front();
        }
        links.front().map(|(_, name)| &name[..])
    }
}
