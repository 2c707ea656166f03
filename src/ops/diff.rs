//! Tells what was added, removed and changed between two archives.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::mem::{self, discriminant};

use blake3::{Hash, Hasher};

use crate::api::{Difference, DifferenceKind, Entry, Notice, NoticeKind, ReadOptions, Result};
use crate::engine::Engine;
use crate::format::row;
use crate::reader::decode::ReadJob;
use crate::reader::decode::entries::{Chunk, Entries};
use crate::storage::Input;
use crate::sys::file::holes::{ZEROS, is_zero};

/// The entries of one archive by their paths, each with the hash of its content.
type Snapshot = BTreeMap<OsString, (Entry, Hash)>;

impl Engine {
    /// Passes to `differs` each selected path that is not the same in both archives, in sorted order. The content of
    /// all files is compared, whatever their times say. The times of directories are not compared.
    ///
    /// Damage in either archive is an error, and nothing is then passed. A selector or a pattern gets a notice only if it
    /// matches in neither.
    pub fn diff(
        &self,
        old: Input,
        new: Input,
        options: &ReadOptions,
        notify: &mut dyn FnMut(Notice),
        differs: &mut dyn FnMut(Difference),
    ) -> Result<()> {
        let is_unmatched =
            |notice: &Notice| matches!(notice.kind, NoticeKind::NoMatch | NoticeKind::UnusedPattern { .. });
        let mut unmatched = HashSet::new();
        let mut old = self.snapshot(old, options, &mut |notice| match is_unmatched(&notice) {
            true => drop(unmatched.insert(notice.path)),
            false => notify(notice),
        })?;
        let new = self.snapshot(new, options, &mut |notice| {
            if !is_unmatched(&notice) || unmatched.contains(&notice.path) {
                notify(notice);
            }
        })?;
        let mut differences = BTreeMap::new();
        for (name, new) in new {
            let kind = old.remove(&name).map_or(Some(DifferenceKind::Added), |old| difference_of(&old, &new));
            differences.extend(kind.map(|kind| (name, kind)));
        }
        differences.extend(old.into_keys().map(|name| (name, DifferenceKind::Removed)));
        differences.into_iter().for_each(|(name, kind)| differs(Difference { path: name.into(), kind }));
        Ok(())
    }

    fn snapshot(&self, input: Input, options: &ReadOptions, notify: &mut dyn FnMut(Notice)) -> Result<Snapshot> {
        let taken = ReadJob::open(self, input, options)?.in_order(notify, |entries| {
            // Duplicates and hard links take their origin's hash, by the range of its data.
            let (mut snapshot, mut shared) = (Snapshot::new(), HashMap::new());
            while let Some(member) = entries.advance()? {
                let known = member.row.origin.and_then(|_| shared.get(&member.data()).copied());
                let hash = known.map_or_else(|| hash_content(entries), Ok)?;
                let Some(member) = entries.finish()? else { break };
                shared.extend((member.row.is_shared || member.row.origin.is_some()).then(|| (member.data(), hash)));
                entries.decoded.held_text.add(row::text_size(member.entry()))?;
                snapshot.insert(member.entry().name.clone(), (member.entry().clone(), hash));
            }
            Ok(snapshot)
        });
        taken.map(|(snapshot, _)| snapshot)
    }
}

fn difference_of((old, old_hash): &(Entry, Hash), (new, new_hash): &(Entry, Hash)) -> Option<DifferenceKind> {
    if discriminant(&old.kind) != discriminant(&new.kind) {
        return DifferenceKind::of_parts([("type", false)]);
    }
    let ids = |entry: &Entry| entry.owner.as_ref().map(|owner| (owner.uid, owner.gid));
    DifferenceKind::of_parts([
        ("content", (old.size, old_hash) == (new.size, new_hash)),
        ("target", old.kind == new.kind && old.link_target() == new.link_target()),
        ("hard link", old.hard_link() == new.hard_link()),
        ("mode", old.mode == new.mode || old.link_target().is_some()),
        // An archive may record no owners, as a reproducible one does.
        ("owner", ids(old).zip(ids(new)).is_none_or(|(old, new)| old == new)),
        ("time", old.modified == new.modified || old.is_directory()),
        ("attributes", old.attributes == new.attributes),
    ])
}

fn hash_content(entries: &mut Entries) -> Result<Hash> {
    let mut hasher = SparseHasher::default();
    while let Some(chunk) = entries.chunk(u64::MAX)? {
        match chunk {
            Chunk::Data(bytes) => hasher.add(bytes),
            // Damage ends the job with an error.
            Chunk::Hole(size) | Chunk::Lost(size) => hasher.add_zeros(size),
        }
    }
    Ok(hasher.finish())
}

/// Hashes content in units, and leaves out those that are all zeros. So a hole costs nothing, and counts as its zeros.
#[derive(Default)]
struct SparseHasher {
    units: Hasher,
    /// The numbers of the units that were hashed.
    numbers: Hasher,
    next_number: u64,
    unfinished: Vec<u8>,
}

impl SparseHasher {
    const UNIT: usize = ZEROS.len();

    fn add(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let part;
            (part, bytes) = bytes.split_at(bytes.len().min(Self::UNIT - self.unfinished.len()));
            if part.len() == Self::UNIT {
                self.add_unit(part);
            } else {
                self.unfinished.extend_from_slice(part);
            }
            if self.unfinished.len() == Self::UNIT {
                self.end_unit();
            }
        }
    }

    fn add_zeros(&mut self, size: u64) {
        let first = size.min((Self::UNIT - self.unfinished.len()) as u64);
        self.add(&ZEROS[..first as usize]);
        self.next_number += (size - first) / Self::UNIT as u64;
        self.add(&ZEROS[..((size - first) % Self::UNIT as u64) as usize]);
    }

    fn add_unit(&mut self, unit: &[u8]) {
        if !is_zero(unit) {
            self.units.update(unit);
            self.numbers.update(&self.next_number.to_le_bytes());
        }
        self.next_number += 1;
    }

    fn end_unit(&mut self) {
        let unit = mem::take(&mut self.unfinished);
        self.add_unit(&unit);
    }

    fn finish(mut self) -> Hash {
        self.end_unit();
        self.numbers.update(self.units.finalize().as_bytes()).finalize()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hole_hashes_as_its_zeros_do_and_moving_data_changes_the_hash() {
        let hash = |head: usize, zeros: usize, is_hole: bool| {
            let mut hasher = SparseHasher::default();
            hasher.add(&vec![1; head]);
            if is_hole {
                hasher.add_zeros(zeros as u64)
            } else {
                hasher.add(&vec![0; zeros])
            }
            hasher.add(b"tail");
            hasher.finish()
        };
        let unit = SparseHasher::UNIT;
        for head in [0, 1, unit - 1, unit, unit + 1] {
            for zeros in [0, 1, unit - 1, unit, 3 * unit + 7] {
                assert_eq!(hash(head, zeros, true), hash(head, zeros, false));
                assert_ne!(hash(head, zeros, true), hash(head, zeros + unit, true));
            }
        }
    }
}
