//! Reads a set of volumes as one archive, in which what a volume lacks is unreadable.

use std::collections::HashMap;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustix::io::Errno;

use super::{archive_name, number_in, volume_numbers, volume_path};
use crate::api::{IoContext, Notice, NoticeKind, Result, VolumeSize};
use crate::format::header::{self, SEALED_TRAILER_SIZE};
use crate::storage::Storage;
use crate::storage::access::ReadFrom;
use crate::storage::address::Address;
use crate::storage::input::Places;
use crate::storage::object::ObjectStorage;
use crate::storage::regular_file::RegularFile;
use crate::sys::file::real_parent;

/// Unless a trailer proves it, a set goes on after at most this many missing volumes. `backup.2024` is no volume.
const MAX_MISSING: u64 = 100;

/// While a set is read in order, each volume that starts within this distance is told that it will be read.
const HINT_DISTANCE: u64 = 32 << 20;

#[derive(Clone)]
pub(super) struct Volume {
    number: u64,
    storage: Arc<dyn Storage>,
    places: Places,
}

impl Volume {
    fn of_file(number: u64, path: &Path) -> Result<Self> {
        let file = RegularFile::open(path).or_cannot("read", path)?;
        Ok(Self { number, places: Places::of_file(file.known.clone()), storage: Arc::new(file) })
    }

    pub fn of_object(number: u64, object: ObjectStorage) -> Self {
        Self { number, places: Places::of_object(object.known.clone()), storage: Arc::new(object) }
    }

    fn size(&self) -> u64 {
        self.storage.size().unwrap_or(0)
    }

    /// Up to `count` bytes. Whoever needs what a disk cannot read meets that error again, but a server may recover.
    fn bytes_at(&self, offset: u64, count: usize) -> Result<Vec<u8>> {
        let (mut bytes, from) = (Vec::new(), ReadFrom { storage: &self.storage, offset });
        match from.take(count as u64).read_to_end(&mut bytes) {
            Err(error) if !self.places.objects.is_empty() => Err(error).or_cannot("read", &self.storage.name()),
            _ => Ok(bytes),
        }
    }

    fn begins_an_archive(&self) -> bool {
        self.bytes_at(0, header::MAGIC.len()).is_ok_and(|start| start == header::MAGIC)
    }
}

pub(crate) struct VolumeSet {
    /// Where the archive is and what it is called, without a number.
    pub address: Address,
    pub name: PathBuf,
    /// The volumes that are there, in order. There is at least one.
    volumes: Vec<Volume>,
    /// The size that each but the last should have.
    volume_size: u64,
    has_trailer: bool,
    gaps: Vec<Range<u64>>,
    /// How far the volumes have been told that they will be read in order, or `u64::MAX` if they will not be.
    hinted: AtomicU64,
}

impl VolumeSet {
    fn new(address: Address, volumes: Vec<Volume>, volume_size: u64, has_trailer: bool) -> Self {
        let (name, hinted) = (address.name(), u64::MAX.into());
        let mut set = Self { address, name, volumes, volume_size, has_trailer, gaps: Vec::new(), hinted };
        let extents = set.extents();
        let ends = std::iter::once(0).chain(extents.iter().map(|extent| extent.end));
        set.gaps = ends.zip(&extents).map(|(end, next)| end..next.start).filter(|gap| !gap.is_empty()).collect();
        set
    }

    /// Opens the volumes that `path` stands for, if it names a first volume, or no file but their archive.
    pub fn find(path: &Path) -> Result<Option<Self>> {
        let exists = path.symlink_metadata().is_ok();
        match archive_name(path) {
            // A whole archive is a plain file, whatever it is called.
            Some(name) if path.is_file() => Ok(Self::named(name)?.filter(|set| !set.is_one_whole_file())),
            _ if exists => Ok(None),
            name => Self::named(name.unwrap_or(path)),
        }
    }

    /// Opens the files that are volumes of the archive `name`.
    pub(super) fn named(name: &Path) -> Result<Option<Self>> {
        let paths = volume_numbers(name).into_iter().map(|number| (number, volume_path(name, number)));
        // A link to a disk that is not there is a missing volume.
        let files = paths.filter(|(_, path)| path.is_file()).map(|(number, path)| Volume::of_file(number, &path));
        Self::of(Address::File(name.into()), files)
    }

    /// Takes `candidates`, which are in order, as far as they belong to one set. This alone decides which do.
    pub(super) fn of(address: Address, candidates: impl Iterator<Item = Result<Volume>>) -> Result<Option<Self>> {
        let (mut volumes, mut tail, mut sizes) = (Vec::<Volume>::new(), Vec::new(), UsualSize::default());
        for volume in candidates {
            let volume = volume?;
            tail.extend(
                volume.bytes_at(volume.size().saturating_sub(SEALED_TRAILER_SIZE as u64), SEALED_TRAILER_SIZE)?,
            );
            tail.drain(..tail.len().saturating_sub(SEALED_TRAILER_SIZE));
            let stated = header::size_by_trailer(&tail).and_then(|total| volume_size_of(total, &volume));
            volumes.push(volume.clone());
            // The trailer of an archive inside this one would give a smaller size.
            if let Some(volume_size) = stated.filter(|&size| size >= sizes.size) {
                return Ok(Some(Self::new(address, volumes, volume_size, true)));
            }
            sizes.count(volume.size());
        }

        // Without a trailer, the set ends before a file that is far off, or that begins another archive.
        let follows = |previous: u64, volume: &Volume| {
            volume.number - previous <= MAX_MISSING + 1 && (volume.number == 1 || !volume.begins_an_archive())
        };
        let previous = std::iter::once(0).chain(volumes.iter().map(|volume| volume.number));
        volumes.truncate(previous.zip(&volumes).take_while(|(previous, volume)| follows(*previous, volume)).count());
        sizes = UsualSize::default();
        volumes.iter().for_each(|volume| sizes.count(volume.size()));
        Ok((!volumes.is_empty()).then(|| Self::new(address, volumes, sizes.size.max(1), false)))
    }

    pub(super) fn is_complete(&self) -> bool {
        self.has_trailer && self.gaps.is_empty()
    }

    pub(in crate::storage) fn is_one_whole_file(&self) -> bool {
        self.has_trailer && self.last().number == 1
    }

    /// Whether the files are surely those of an archive, and do not merely have such names.
    pub(super) fn is_archive(&self) -> bool {
        self.has_trailer || self.volumes[0].begins_an_archive()
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.volumes.iter().map(|volume| volume.storage.name())
    }

    /// Whether a file at `path` would be taken for one of these volumes.
    pub fn has_place_for(&self, path: &Path) -> bool {
        number_in(&self.name, path).is_some_and(|number| number <= self.last().number + u64::from(!self.has_trailer))
            && if self.address.is_remote() {
                path.parent() == self.name.parent()
            } else {
                real_parent(path) == real_parent(&self.name)
            }
    }

    /// Whether it is worth calling `find` for a path where no file is. This does not list the directory.
    pub fn may_exist(name: &Path) -> bool {
        (1..=3).any(|number| volume_path(name, number).is_file())
    }

    /// The same set, if its later volumes have turned out to be of another archive.
    pub fn with_only_first(&self, count: usize) -> Self {
        Self::new(self.address.clone(), self.volumes[..count].into(), self.volume_size, false)
    }

    /// The path of the first volume that is there.
    pub fn first_path(&self) -> PathBuf {
        self.volumes[0].storage.name()
    }

    pub fn count(&self) -> usize {
        self.volumes.len()
    }

    pub fn places(&self) -> Places {
        self.volumes.iter().map(|volume| &volume.places).collect()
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

    fn hint(&self, range: Range<u64>) {
        let extents = self.after(range.start).iter().map(|volume| (volume, self.extent(volume)));
        for (volume, extent) in extents.take_while(|(_, extent)| extent.start < range.end) {
            volume
                .storage
                .will_read(range.start.saturating_sub(extent.start)..range.end.min(extent.end) - extent.start);
        }
    }

    fn hint_ahead_of(&self, offset: u64) {
        let end = offset.saturating_add(HINT_DISTANCE).checked_next_multiple_of(self.volume_size).unwrap_or(u64::MAX);
        let hinted = self.hinted.fetch_max(end, Relaxed);
        if hinted < end {
            self.hint(hinted.max(offset)..end);
        }
    }

    /// The first run of offsets that no volume holds, and that ends after `offset`.
    pub fn next_gap(&self, offset: u64) -> Option<Range<u64>> {
        self.gaps.get(self.gaps.partition_point(|gap| gap.end <= offset)).cloned()
    }

    /// Names the volumes that are missing, or have the wrong size. `is_padded` tells that zeros hide a trailer.
    pub fn notices(&self, is_padded: bool) -> Vec<Notice> {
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
            _ if self.has_trailer || is_padded => {}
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
        self.hint_ahead_of(offset);
        volume.storage.read_at(offset.checked_sub(extent.start).ok_or(Errno::IO)?, &mut out[..size])
    }

    fn name(&self) -> PathBuf {
        self.name.clone()
    }

    fn will_read(&self, range: Range<u64>) {
        if range.end - range.start > HINT_DISTANCE {
            self.hinted.store(range.start, Relaxed);
            self.hint_ahead_of(range.start);
        } else {
            self.hint(range);
        }
    }
}
