//! Names the volume that damage comes from, and tells an archive's volumes from those of an older one.

use std::ops::Range;

use super::reader::FrameReader;
use crate::api::{Damage, Error, Notice, Result, catch_damage};
use crate::storage::address::Address;
use crate::storage::volumes::read::VolumeSet;
use crate::sys::file::real_parent;

const FRAMES_SAMPLED: usize = 16;

impl FrameReader<'_> {
    /// Where the archive is, with all links resolved, if it is in files or objects. For volumes, it has no number.
    pub fn real_address(&self) -> Option<Address> {
        if let Some(object) = self.places.objects.first() {
            return Some(
                self.volumes.as_ref().map_or(Address::Object(object.address.clone()), |set| set.address.clone()),
            );
        }
        let path = self.places.files.first()?.real_path.clone()?;
        let Some(volumes) = &self.volumes else { return Some(Address::File(path)) };
        Some(Address::File(real_parent(&volumes.name)?.join(volumes.name.file_name()?)))
    }

    pub fn volume_notices(&self) -> Vec<Notice> {
        self.volumes.as_ref().map_or(Vec::new(), |volumes| volumes.notices(self.padding() > 0))
    }

    /// Fails, with the volume's name, if any of `range` should be in a volume that lacks it.
    pub(super) fn check_volumes(&self, range: Range<u64>) -> Result<()> {
        let Some(volumes) = &self.volumes else { return Ok(()) };
        let Some(gap) = volumes.next_gap(range.start).filter(|gap| gap.start < range.end) else { return Ok(()) };
        let damage = Damage { offset: range.start, reason: "a volume is missing or short" };
        Err(Error::Damaged { path: volumes.path_at(gap.start.max(range.start)), damage })
    }

    /// If the last volumes are of another archive than the first, this returns the set without them. That happens
    /// when a shorter archive is copied over a longer one, and its own last volume is lost.
    pub(super) fn own_volumes(&self) -> Result<Option<VolumeSet>> {
        let (Some(volumes), Some(Ok(checksums))) = (&self.volumes, &self.checksums) else { return Ok(None) };
        let matches = |extent: &Range<u64>| {
            let frame = checksums.last_within(extent).and_then(|offset| self.bare_frame(&self.tail, offset).ok());
            frame.is_some_and(|frame| checksums.accepts_frame(&frame))
        };
        let extents = volumes.extents();
        let Some(first) = extents.first().filter(|first| first.start == 0) else { return Ok(None) };
        // A sound set costs only a few reads.
        let (mut offset, count) = (self.start, if matches(first) { FRAMES_SAMPLED } else { usize::MAX });
        for _ in 0..count {
            self.control.check()?;
            let frame = catch_damage(self.bare_frame(&self.tail, offset))?.ok().filter(|_| offset < first.end);
            let Some(frame) = frame else { break };
            if !checksums.accepts_frame(&frame) {
                return Ok((1..extents.len())
                    .find(|&count| matches(&extents[count]))
                    .map(|count| volumes.with_only_first(count)));
            }
            offset = frame.end();
        }
        Ok(None)
    }
}
