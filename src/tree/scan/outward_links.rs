//! Finds a symbolic link whose target will not be in the archive.

use std::collections::HashSet;
use std::path::{Component, Path};

use super::item::Item;
use crate::api::path::{as_path, parents_of, split, stored_name};
use crate::api::{EntryKind, Notice, NoticeKind};

/// The disk is asked about at most this many targets, since each may be on a slow file system.
const MAX_LOOKED_UP: usize = 100;

/// A notice for the first link that leads to a file or a directory which is not among the `items`.
pub(crate) fn first_notice(items: &[Item]) -> Option<Notice> {
    let link = |item| match Item::kind(item) {
        EntryKind::Symlink(target) => Some((item, stored_target(&item.folder.name, &target))),
        _ => None,
    };
    let links = Vec::from_iter(items.iter().filter_map(link));
    if links.is_empty() {
        return None;
    }
    let leaves = HashSet::<_>::from_iter(links.iter().flat_map(|(_, target)| target).map(|target| split(target).1));
    let stored = HashSet::<_>::from_iter(items.iter().filter(|item| leaves.contains(&*item.leaf)).map(Item::name));
    let link_names = HashSet::<_>::from_iter(links.iter().map(|(item, _)| item.name()));
    let is_inside = |item: &Item, target: &[u8]| {
        stored.contains(target)
            || as_path(&item.folder.name).starts_with(as_path(target))
            // The link that the path goes through is judged instead.
            || parents_of(target).any(|parent| link_names.contains(parent))
    };
    let outward = links.iter().filter(|(item, target)| !target.as_ref().is_some_and(|target| is_inside(item, target)));
    // A link to a directory that was given as a path has a notice of its own.
    let needs_notice = |item: &&Item| {
        item.source().metadata().is_ok_and(|found| found.is_file() || found.is_dir() && item.folder.id.is_some())
    };
    let first = outward.map(|(item, _)| *item).take(MAX_LOOKED_UP).find(needs_notice);
    first.map(|item| item.notice(NoticeKind::LinkLeadsOutside))
}

/// The stored path that a link in `directory` leads to, or `None` if that lies above the archive's top level.
fn stored_target(directory: &[u8], target: &Path) -> Option<Vec<u8>> {
    let mut path = as_path(directory).to_owned();
    for component in target.components() {
        match component {
            Component::ParentDir if !path.pop() => return None,
            Component::ParentDir => {}
            other => path.push(other),
        }
    }
    Some(stored_name(&path))
}
