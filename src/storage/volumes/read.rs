//! Reads a set of volumes as one archive, in which what a volume lacks is unreadable.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::io::Errno;

use super::{archive_name, volume_numbers, volume_path};
use crate::api::{IoContext, Notice, NoticeKind, Result, VolumeSize};
use crate::format::header::{self, SEALED_TRAILER_SIZE};
use crate::storage::Storage;
use crate::storage::regular_file::RegularFile;
use crate::sys::file::known_file::KnownFile;

/// A file such as `backup.2024` does not by itself make `backup` a set of volumes.
const MAX_FIRST_NUMBER: u64 = 999;

#[derive(Clone)]
struct Volume {
    number: u64,
    file: Arc<RegularFile>,
}

impl Volume {
    fn size(&self) -> u64 {
        self.file.known.status.size
    }
}

pub(crate) struct VolumeSet {
    /// The archive's path, without a number.
    pub name: PathBuf,
    /// The volumes that are there, in order. There is at least one.
    volumes: Vec<Volume>,
    /// The size that each but the last should have.
    volume_size: u64,
    has_trailer: bool,
    gaps: Vec<Range<u64>>,
}

impl VolumeSet {
    fn new(name: &Path, volumes: Vec<Volume>, volume_size: u64, has_trailer: bool) -> Self {
        let mut set = Self { name: name.into(), volumes, volume_size, has_trailer, gaps: Vec::new() };
        let gap_before = |end: &mut u64, extent: Range<u64>| Some(std::mem::replace(end, extent.end)..extent.start);
        set.gaps = set.extents().into_iter().scan(0, gap_before).filter(|gap| !gap.is_empty()).collect();
        set
    }

    /// Opens the volumes that `path` stands for, if it names a first volume, or no file but their archive.
    pub fn find(path: &Path) -> Result<Option<Self>> {
        let exists = path.symlink_metadata().is_ok();
        let Some(name) = archive_name(path).filter(|_| !exists || path.is_file()).or((!exists).then_some(path)) else {
            return Ok(None);
        };
        let (mut volumes, mut tail, mut sizes) = (Vec::<Volume>::new(), Vec::new(), UsualSize::default());
        let numbers = volume_numbers(name);
        for number in numbers.iter().copied().filter(|_| numbers[0] <= MAX_FIRST_NUMBER) {
            let path = volume_path(name, number);
            // A link to a disk that is not there is a missing volume.
            let Some(file) = path.is_file().then(|| RegularFile::open(&path).or_cannot("read", &path)).transpose()?
            else {
                continue;
            };
            let volume = Volume { number, file: Arc::new(file) };
            tail.extend(volume.file.last_bytes(SEALED_TRAILER_SIZE));
            tail.drain(..tail.len().saturating_sub(SEALED_TRAILER_SIZE));
            let stated = header::size_by_trailer(&tail).and_then(|total| volume_size_of(total, &volume));
            volumes.push(volume.clone());
            // The trailer of an archive inside this one would give a smaller size.
            if let Some(volume_size) = stated.filter(|&size| size >= sizes.size) {
                return Ok(Some(Self::new(name, volumes, volume_size, true)));
            }
            sizes.count(volume.size());
        }
        Ok((!volumes.is_empty()).then(|| Self::new(name, volumes, sizes.size.max(1), false)))
    }

    /// Whether it is worth calling `find` for a path where no file is. This does not list the directory.
    pub fn may_exist(name: &Path) -> bool {
        (1..=3).any(|number| volume_path(name, number).is_file())
    }

    /// The same set, if its later volumes have turned out to be of another archive.
    pub fn with_only_first(&self, count: usize) -> Self {
        Self::new(&self.name, self.volumes[..count].into(), self.volume_size, false)
    }

    /// The path of the first volume that is there.
    pub fn first_path(&self) -> PathBuf {
        self.volumes[0].file.name()
    }

    pub fn files(&self) -> impl Iterator<Item = &KnownFile> {
        self.volumes.iter().map(|volume| &volume.file.known)
    }

    /// The size that the volumes were cut to. A single one does not tell, and so sets no limit.
    pub fn volume_size(&self) -> Result<VolumeSize> {
        VolumeSize::new(if self.last().number > 1 { self.volume_size } else { u64::MAX })
    }

    fn last(&self) -> &Volume {
        &self.volumes[self.volumes.len() - 1]
    }

    fn extent(&self, volume: &Volume) -> Range<u64> {
        let start = (volume.number - 1).saturating_mul(self.volume_size).min(i64::MAX as u64);
        // The last volume may be padded, or have had bytes inserted.
        start
            ..start
                + if volume.number == self.last().number { volume.size() } else { volume.size().min(self.volume_size) }
    }

    /// The offsets that each volume holds.
    pub fn extents(&self) -> Vec<Range<u64>> {
        self.volumes.iter().map(|volume| self.extent(volume)).collect()
    }

    /// The path of the volume that should hold `offset`.
    pub fn path_at(&self, offset: u64) -> PathBuf {
        volume_path(&self.name, offset / self.volume_size + 1)
    }

    /// The volumes that end after `offset`.
    fn after(&self, offset: u64) -> &[Volume] {
        &self.volumes[self.volumes.partition_point(|volume| self.extent(volume).end <= offset)..]
    }

    /// The first run of offsets that no volume holds, and that ends after `offset`.
    pub fn next_gap(&self, offset: u64) -> Option<Range<u64>> {
        self.gaps.get(self.gaps.partition_point(|gap| gap.end <= offset)).cloned()
    }

    /// Names the volumes that are missing, or have the wrong size.
    pub fn notices(&self) -> Vec<Notice> {
        let (mut notices, mut expected) = (Vec::new(), 1);
        let mut note = |number, kind| notices.push(Notice::new(volume_path(&self.name, number), kind));
        for volume @ Volume { number, .. } in &self.volumes {
            if *number > expected {
                note(expected, NoticeKind::MissingVolumes(number - expected - 1));
            }
            if *number < self.last().number && volume.size() != self.volume_size {
                note(*number, NoticeKind::WrongVolumeSize(volume.size(), self.volume_size));
            }
            expected = number + 1;
        }
        match self.last() {
            _ if self.has_trailer => {}
            last if last.size() == self.volume_size => note(expected, NoticeKind::MissingVolumes(0)),
            last => note(last.number, NoticeKind::UnfinishedVolume),
        }
        notices
    }
}

/// The size of the other volumes, if `last` ends an archive of this size.
fn volume_size_of(archive_size: u64, last: &Volume) -> Option<u64> {
    let (before, count) = (archive_size.checked_sub(last.size())?, last.number - 1);
    let size = before.checked_div(count).unwrap_or(last.size());
    (size * count == before && size >= last.size().max(1)).then_some(size)
}

/// The size that most volumes have. Of sizes that are as common, it is the largest.
#[derive(Default)]
struct UsualSize {
    counts: HashMap<u64, usize>,
    size: u64,
}

impl UsualSize {
    fn count(&mut self, size: u64) {
        let most = self.counts.get(&self.size).copied().unwrap_or(0);
        let count = self.counts.entry(size).or_default();
        *count += 1;
        self.size = (most, self.size).max((*count, size)).1;
    }
}

impl Storage for VolumeSet {
    fn size(&self) -> Option<u64> {
        Some(self.extent(self.last()).end)
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        let Some(volume) = self.after(offset).first() else { return Ok(0) };
        let extent = self.extent(volume);
        let size = (extent.end - offset).min(out.len() as u64) as usize;
        volume.file.read_at(offset.checked_sub(extent.start).ok_or(Errno::IO)?, &mut out[..size])
    }

    fn name(&self) -> PathBuf {
        self.name.clone()
    }
}
