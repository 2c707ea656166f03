//! Cuts many buffers from one allocation, so that a driver can pin them all with one call.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut, Range};
use std::sync::{Arc, Mutex};
use std::{io, slice};

use memmap2::MmapRaw;

use super::buffer::{Buffer, map_aligned};

/// Buffers start at multiples of this, which suits both cache lines and a bus's transfers.
const ALIGNMENT: usize = 256;

/// The memory of several buffers of one size.
pub(crate) struct Slab {
    /// This field comes first, so that it is dropped before the memory.
    kept: Option<Mutex<Box<dyn Send>>>,
    mapping: MmapRaw,
    range: Range<usize>,
    buffer_size: usize,
    count: usize,
}

/// The one handle to one buffer of a slab.
pub(crate) struct SlabPart {
    slab: Arc<Slab>,
    number: usize,
}

impl Slab {
    /// The pages are made at once, because a driver that had to make them would hold its lock meanwhile.
    pub fn new(count: usize, buffer_size: usize) -> io::Result<Self> {
        let (mut mapping, range) = map_aligned(count * buffer_size.next_multiple_of(ALIGNMENT))?;
        // `MADV_POPULATE_WRITE` would hold a lock of the whole process, which the driver needs too.
        mapping[range.clone()].iter_mut().step_by(rustix::param::page_size()).for_each(|byte| *byte = 1);
        Ok(Self { kept: None, mapping: mapping.into(), range, buffer_size, count })
    }

    /// The number of the buffers, and the size of each.
    pub fn shape(&self) -> (usize, usize) {
        (self.count, self.buffer_size)
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the range lies in the mapping, and no part exists while the slab is borrowed mutably.
        unsafe { slice::from_raw_parts_mut(self.mapping.as_mut_ptr().add(self.range.start), self.range.len()) }
    }

    /// Keeps `value` until just before the memory is freed.
    pub fn keep(&mut self, value: impl Send + 'static) {
        self.kept = Some(Mutex::new(Box::new(value)));
    }

    /// Hands out all the buffers, with whatever content they have. Returns `None` while an earlier one is in use.
    pub fn buffers(slab: &mut Arc<Self>) -> Option<Vec<Buffer>> {
        let count = Arc::get_mut(slab)?.count;
        Some((0..count).map(|number| Buffer::InSlab(SlabPart { slab: Arc::clone(slab), number })).collect())
    }
}

impl SlabPart {
    fn start(&self) -> *mut u8 {
        let Slab { mapping, range, buffer_size, .. } = &*self.slab;
        mapping.as_mut_ptr().wrapping_add(range.start + self.number * buffer_size.next_multiple_of(ALIGNMENT))
    }
}

impl Deref for SlabPart {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the buffer lies in the slab's mapping, and only this handle reaches it.
        unsafe { slice::from_raw_parts(self.start(), self.slab.buffer_size) }
    }
}

impl DerefMut for SlabPart {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`.
        unsafe { slice::from_raw_parts_mut(self.start(), self.slab.buffer_size) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_do_not_overlap_and_are_handed_out_again_only_when_all_are_back() {
        for size in [1, 4097, (2 << 20) + 64] {
            let mut slab = Arc::new(Slab::new(3, size).unwrap());
            let mut buffers = Slab::buffers(&mut slab).unwrap();
            buffers.iter_mut().zip(1..).for_each(|(buffer, value)| buffer.fill(value));
            assert!(buffers.iter().zip(1..).all(|(buffer, value)| **buffer == vec![value; size]));
            buffers.truncate(1);
            assert!(Slab::buffers(&mut slab).is_none());
            drop(buffers);
            assert_eq!(Slab::buffers(&mut slab).unwrap().len(), 3);
        }
    }
}
