//! Adds up the sizes in each directory, for `list --depth`.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use warpack::{Entry, EntryKind};

use crate::cli::plain_path;

/// An entry, with all that is selected in and below it.
pub struct Total {
    pub entry: Entry,
    pub size: u64,
    pub entries: u64,
}

pub struct DirectoryTotals {
    depth: usize,
    /// The selectors, and what each has before any wildcard. As in `du`, the depth counts from the one that an entry lies in.
    tops: HashSet<PathBuf>,
    totals: HashMap<PathBuf, Total>,
}

impl DirectoryTotals {
    pub fn new(depth: usize, selectors: &[PathBuf]) -> Self {
        let is_plain = |part: &&OsStr| !part.as_encoded_bytes().iter().any(|byte| b"*?[{".contains(byte));
        let before_glob = |path: &PathBuf| plain_path(path).iter().take_while(is_plain).collect();
        let tops = selectors.iter().flat_map(|path| [plain_path(path), before_glob(path)]).collect();
        Self { depth, tops, totals: HashMap::new() }
    }

    pub fn add(&mut self, entry: &Entry) {
        let mut from_top = Vec::from_iter(entry.path().ancestors());
        from_top.reverse();
        let first = from_top.iter().rposition(|path| self.tops.contains(*path)).unwrap_or(0);
        for &path in from_top[first..].iter().take(self.depth.saturating_add(1)) {
            // A directory need not have an entry of its own.
            let name = if path == "" { Path::new(".") } else { path };
            let implied = || Total { entry: Entry::new(name, EntryKind::Directory), size: 0, entries: 0 };
            let total = self.totals.entry(path.into()).or_insert_with(implied);
            (total.size, total.entries) = (total.size.saturating_add(entry.size), total.entries + 1);
            if path == entry.path() {
                total.entry = entry.clone();
            }
        }
    }

    /// The largest come first, and so each directory before its contents.
    pub fn finish(self) -> Vec<Total> {
        let mut totals = Vec::from_iter(self.totals);
        totals.sort_unstable_by(|(a, first), (b, second)| (Reverse(first.size), a).cmp(&(Reverse(second.size), b)));
        totals.into_iter().map(|(_, total)| total).collect()
    }
}
