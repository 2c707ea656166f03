//! Puts frames back at their offsets after bytes were inserted or removed, going by their headers alone.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;

use super::reader::FrameReader;
use crate::api::Result;
use crate::format::frame::FrameKind;
use crate::storage::Storage;
use crate::storage::access::StorageReader;

/// A larger jump from one frame to the next is more likely to lead into an archive that this one holds.
const MAX_JUMP: u64 = 1 << 20;

/// Storage in which each run of frames is read from where it has moved to.
struct Realigned<'a> {
    medium: StorageReader<'a>,
    name: PathBuf,
    /// The offset at which each run starts, and its shift. The first starts at 0.
    runs: Vec<(u64, i64)>,
}

impl<'a> FrameReader<'a> {
    /// Opens the archive again with its frames in their places, or gives it back if none has moved. It is not unlocked.
    pub fn realigned(self) -> Result<Self> {
        let runs = self.runs_of_frames()?;
        if runs.len() == 1 {
            return Ok(self);
        }
        let storage = Box::new(Realigned { medium: self.storage, name: self.name, runs });
        let mut source = Self { places: self.places, volumes: self.volumes, ..Self::unread(storage, &self.control) };
        source.read_ends().map(|()| source)
    }

    fn runs_of_frames(&self) -> Result<Vec<(u64, i64)>> {
        let (mut frames, mut by_shift) = (Vec::new(), HashMap::<i64, Vec<u64>>::new());
        self.medium().visit_frames(&mut |frame, shift| {
            frames.push((frame, shift));
            by_shift.entry(shift).or_default().push(frame.offset);
        })?;
        let (mut runs, mut shift, mut end) = (vec![(0, 0)], 0i64, 0);
        for (frame, own_shift) in frames {
            // A frame that seems to have moved is inside a damaged block if the frames after that block have not.
            let reach = end..frame.offset.saturating_add(FrameKind::AssembledBlock.max_payload() as u64);
            let goes_on = |offsets: &Vec<u64>| {
                offsets.get(offsets.partition_point(|&at| at < end)).is_some_and(|at| reach.contains(at))
            };
            let has_moved = own_shift.abs_diff(shift) <= MAX_JUMP && !by_shift.get(&shift).is_some_and(goes_on);
            if frame.offset >= end && (own_shift == shift || has_moved) {
                runs.extend((own_shift != shift).then_some((frame.offset, own_shift)));
                (shift, end) = (own_shift, frame.end());
            }
        }
        Ok(runs)
    }
}

impl Storage for Realigned<'_> {
    fn size(&self) -> Option<u64> {
        self.runs.last().map(|&(_, shift)| self.medium.medium_size().saturating_sub_signed(shift))
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        let next = self.runs.partition_point(|&(start, _)| start <= offset);
        let size = self.runs.get(next).map_or(u64::MAX, |&(start, _)| start - offset).min(out.len() as u64) as usize;
        self.medium.read_medium(offset.saturating_add_signed(self.runs[next - 1].1), &mut out[..size])
    }

    fn name(&self) -> PathBuf {
        self.name.clone()
    }
}
