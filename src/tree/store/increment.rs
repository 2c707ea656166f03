//! Finds the files whose content the base already has.
//!
//! A file with its old path, size and time is not read. Any other is compared with a few files of its size, which finds
//! those that were only touched, renamed or copied.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::api::path::{parents_of, stored_name};
use crate::api::{CreateOptions, Result, Timestamp};
use crate::format::header::Header;
use crate::pipeline::JobResources;
use crate::tree::scan::item::{FolderOpener, Item};
use crate::tree::scan::source_file::SourceFile;
use crate::writer::base::{BaseArchive, BaseFile};
use crate::writer::plan::BlockPlanner;

/// Times here are in nanoseconds.
const SECOND: i128 = 1_000_000_000;
/// A file may be written again within this time and keep its own: on FAT, and where times have fractions of a second.
const COARSE_GRAIN: i128 = 2 * SECOND;
const FINE_GRAIN: i128 = SECOND / 50;
/// Standard input counts as at least this much new data.
pub(crate) const MIN_PIPED_SIZE: u64 = 16 << 20;
const MAX_TRIED: usize = 3;
/// Files are compared in parts of this size, each on any thread, and in steps within that.
const PART_SIZE: u64 = 16 << 20;
const STEP_SIZE: u64 = 512 << 10;

/// A base, and what has become of its files.
pub(crate) struct Increment {
    pub base: Arc<BaseArchive>,
    /// The data offsets of the base's files that are inherited.
    inherited: HashSet<u64>,
}

/// A file, and a file of the base that may be equal to it.
struct Suspect<'a> {
    number: usize,
    old: &'a BaseFile,
    differs: AtomicBool,
}

impl Increment {
    pub fn new(base: Arc<BaseArchive>) -> Self {
        Self { base, inherited: HashSet::new() }
    }

    /// Returns those of the `files` that the base has, in order, each with its data there.
    pub(super) fn find_unchanged(
        &mut self,
        items: &[Item],
        files: Vec<usize>,
        options: &CreateOptions,
        resources: &JobResources,
    ) -> Result<Vec<(usize, Range<u64>)>> {
        let base = &*self.base;
        let by_name: HashMap<&[u8], &BaseFile> = base.files.iter().map(|file| (&*file.name, file)).collect();
        let clock = BaseClock::of(base).filter(|_| !options.checksum);
        let (mut unchanged, mut doubtful) = (Vec::new(), Vec::new());
        for number in files.into_iter().filter(|&number| items[number].status.size > 0) {
            let item = &items[number];
            let old = by_name.get(&*item.name()).copied().filter(|old| old.size() == item.status.size);
            match old.filter(|old| clock.as_ref().is_some_and(|clock| clock.proves_unchanged(item, old))) {
                Some(old) if base.can_give(old.data.clone())? => unchanged.push((number, old.data.clone())),
                // Comparing would read through the holes.
                _ if item.is_sparse => {}
                _ => doubtful.push((number, old)),
            }
        }

        let mut queue = with_lookalikes(items, doubtful, &base.files);
        for round in 0..MAX_TRIED {
            queue.retain(|(_, olds)| olds.len() > round);
            let suspect =
                |(number, olds): &(usize, Vec<_>)| Suspect { number: *number, old: olds[round], differs: false.into() };
            let suspects = Vec::from_iter(queue.iter().map(suspect));
            compare(items, &suspects, base, resources)?;
            let equal = suspects.iter().filter(|suspect| !suspect.differs.load(Relaxed));
            unchanged.extend(equal.map(|suspect| (suspect.number, suspect.old.data.clone())));
            let mut verdicts = suspects.into_iter().map(|suspect| suspect.differs.into_inner());
            queue.retain(|_| verdicts.next() == Some(true));
        }
        unchanged.sort_unstable_by_key(|(number, _)| *number);
        self.inherited = unchanged.iter().map(|(_, data)| data.start).collect();
        Ok(unchanged)
    }

    /// Lets the `new` files share data with the base, above all with their own old versions and with files that are gone.
    pub(super) fn prepare(
        &self,
        planner: &mut BlockPlanner<Item>,
        new: &[&Item],
        options: &CreateOptions,
        resources: &JobResources,
    ) -> Result<()> {
        let piped = options.stdin_name.as_deref().map(stored_name);
        let names = HashSet::<_>::from_iter(new.iter().map(|item| item.name()).chain(piped.clone()));
        let mut seen = self.inherited.clone();
        let mut outdated = Vec::from_iter(self.base.files.iter().filter(|old| seen.insert(old.data.start)));
        outdated.sort_by_key(|old| !names.contains(&*old.name));
        // Standard input is expected to be as large as what it may replace.
        let piped_size =
            piped.map_or(0, |_| outdated.iter().map(|old| old.size()).max().unwrap_or(0).max(MIN_PIPED_SIZE));
        let new_size = super::total_size(new.iter().copied()).saturating_add(piped_size);
        planner.build_on(&self.base, &outdated, new_size, resources)
    }
}

/// Tells when the files of a base were read, which an archive does not record.
struct BaseClock {
    /// When the base's own file was begun. A copy of it claims a later time.
    begun: i128,
    /// The time of the newest file in it, which no copying changes.
    newest: i128,
}

impl BaseClock {
    /// `None` if the base's times prove nothing.
    fn of(base: &BaseArchive) -> Option<Self> {
        let source = Some(base.source()).filter(|source| !source.header.has(Header::NORMALISED))?;
        let times = match source.places.objects.first() {
            Some(object) => [object.modified, None],
            None => source.name.metadata().map(|file| [file.created().ok(), file.modified().ok()]).ok()?,
        };
        let since_1970 = |time: SystemTime| time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i128);
        let begun = times.into_iter().flatten().map(since_1970).min()?;
        let newest = base.files.iter().map(|file| nanoseconds(file.modified)).filter(|&time| time <= begun).max()?;
        Some(Self { begun, newest })
    }

    /// A file that was read just after it was written may have been written again, and have kept its time. One whose
    /// time was set back, as by unpacking it, was not written then.
    fn proves_unchanged(&self, item: &Item, old: &BaseFile) -> bool {
        let (time, grain) =
            (nanoseconds(old.modified), if old.modified.nanoseconds == 0 { COARSE_GRAIN } else { FINE_GRAIN });
        let was_set_back = nanoseconds(item.status.changed) > time + COARSE_GRAIN;
        item.status.modified == old.modified
            && time < self.begun - COARSE_GRAIN
            && (was_set_back || time < self.newest - grain)
    }
}

fn nanoseconds(time: Timestamp) -> i128 {
    i128::from(time.seconds) * SECOND + i128::from(time.nanoseconds)
}

/// Gives each file the base's files that it may be equal to, the likeliest first. One with its path comes with it.
fn with_lookalikes<'a>(
    items: &[Item],
    doubtful: Vec<(usize, Option<&'a BaseFile>)>,
    files: &'a [BaseFile],
) -> Vec<(usize, Vec<&'a BaseFile>)> {
    let sizes = HashSet::<_>::from_iter(doubtful.iter().map(|&(number, _)| items[number].status.size));
    let mut by_key = HashMap::<_, Vec<_>>::new();
    for old in files.iter().filter(|old| sizes.contains(&old.size())) {
        likenesses(&old.name, old.size(), old.modified).for_each(|key| by_key.entry(key).or_default().push(old));
    }
    let with_olds = |(number, same_path): (usize, Option<&'a BaseFile>)| {
        let (name, status) = (items[number].name(), items[number].status);
        let alike = likenesses(&name, status.size, status.modified).filter_map(|key| by_key.get(&key));
        let mut seen = HashSet::new();
        let olds = same_path.into_iter().chain(alike.flat_map(|olds| olds.iter().take(MAX_TRIED).copied()));
        (number, olds.filter(|old| seen.insert(old.data.start)).take(MAX_TRIED).collect())
    };
    doubtful.into_iter().map(with_olds).collect()
}

/// Hashes of what a renamed file may have kept, from the most to the least: the last parts of its path, and its time.
fn likenesses(name: &[u8], size: u64, time: Timestamp) -> impl Iterator<Item = u64> {
    let end = |parts: usize| parents_of(name).nth(parts - 1).map_or(name, |parent| &name[parent.len() + 1..]);
    let kept = [
        (end(3), Some(time)),
        (end(2), Some(time)),
        (end(1), Some(time)),
        (&[], Some(time)),
        (end(1), None),
        (&[], None),
    ];
    kept.into_iter().map(move |kept| BuildHasherDefault::<DefaultHasher>::default().hash_one((size, kept)))
}

/// Marks the suspects that differ, or cannot be read, or have changed since the walk.
fn compare(items: &[Item], suspects: &[Suspect], base: &BaseArchive, resources: &JobResources) -> Result<()> {
    let mut parts = Vec::new();
    for suspect in suspects {
        parts.extend((0..suspect.old.size()).step_by(PART_SIZE as usize).map(|start| (suspect, start)));
    }
    // In the base's order, each of its blocks is decoded once.
    parts.sort_by_key(|(suspect, start)| suspect.old.data.start + start);
    let compare_part = |(opener, new, old): &mut (FolderOpener, Vec<u8>, Vec<u8>),
                        &(suspect, start): &(&Suspect, u64)| {
        let Suspect { number, old: file, differs } = suspect;
        let source = SourceFile::open(opener, &items[*number], false).ok();
        let mut steps = (start..file.size().min(start + PART_SIZE)).step_by(STEP_SIZE as usize);
        while let Some(offset) = steps.next().filter(|_| !differs.load(Relaxed)) {
            resources.control.check()?;
            let size = STEP_SIZE.min(file.size() - offset) as usize;
            [&mut *new, &mut *old].into_iter().for_each(|bytes| bytes.resize(size, 0));
            let is_read =
                source.as_ref().is_some_and(|source| source.read(offset, new).size == size && !source.has_changed());
            differs.fetch_or(!is_read || base.read(file.data.start + offset, old)?.is_none() || new != old, Relaxed);
        }
        Ok(())
    };
    resources.map(&parts, compare_part).into_iter().collect()
}
