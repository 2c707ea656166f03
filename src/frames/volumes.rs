//! Names the volume that damage comes from, and tells an archive's volumes from those of an older one.

use std::ops::Range;

use super::reader::FrameReader;
use crate::api::{Damage, Error, Result, catch_damage};
use crate::storage::volumes::read::VolumeSet;

impl FrameReader<'_> {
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
        let Some(first) = extents.first().filter(|first| first.start == 0 && !matches(first)) else { return Ok(None) };
        let mut offset = self.start;
        while offset < first.end
            && let Ok(frame) = catch_damage(self.bare_frame(&self.tail, offset))?
        {
            self.control.check()?;
            if !checksums.accepts_frame(&frame) {
                return Ok(extents.iter().position(matches).map(|count| volumes.with_only_first(count)));
            }
            offset = frame.end();
        }
        Ok(None)
    }
}
