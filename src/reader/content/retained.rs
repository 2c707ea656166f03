//! Retains the slices of decoded blocks that later blocks will take, so that their sources need not be decoded again.
//!
//! This follows the archive's reuse list. Whatever that gets wrong, or does not fit, is only decoded again.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::format::reuse::{self, Reuse};
use crate::sys::memory::buffer::Buffer;
use crate::sys::threads::locked;

/// Some slices of one block's stored bytes, one after another.
pub(super) struct Slices {
    bits: u64,
    slice_size: usize,
    stored_size: usize,
    bytes: Buffer,
}

impl Slices {
    pub fn get(&self, range: Range<usize>) -> Option<&[u8]> {
        let wanted = reuse::slices_of(&range, self.slice_size);
        let lacking_before = (!self.bits & !(u64::MAX << wanted.trailing_zeros())).count_ones() as usize;
        let is_held = wanted & !self.bits == 0 && range.end <= self.stored_size;
        is_held.then(|| &self.bytes[range.start - lacking_before * self.slice_size..][..range.len()])
    }
}

/// A job retains at most this much.
pub(crate) const MAX_RETAINED: usize = 1 << 30;

#[derive(Default)]
pub(crate) struct Retained {
    slice_size: usize,
    state: Mutex<RetainedState>,
}

#[derive(Default)]
struct RetainedState {
    /// By the offsets of their frames, the blocks that are still to be used.
    blocks: HashMap<u64, (Reuse, Option<Arc<Slices>>)>,
    room: usize,
}

impl Retained {
    pub fn new(list: Vec<(u64, Reuse)>, block_size: usize, room: usize) -> Self {
        let blocks = list.into_iter().map(|(offset, reuse)| (offset, (reuse, None))).collect();
        Self { slice_size: reuse::slice_size(block_size), state: Mutex::new(RetainedState { blocks, room }) }
    }

    pub fn wants(&self, offset: u64) -> bool {
        locked(&self.state).blocks.contains_key(&offset)
    }

    /// Takes what will be needed of a block's checked stored bytes.
    pub fn offer(&self, offset: u64, stored: &[u8]) {
        let Some(bits) = locked(&self.state).blocks.get(&offset).map(|(reuse, _)| reuse.slices) else { return };
        let slices = || stored.chunks(self.slice_size).enumerate().filter(|(number, _)| bits >> number & 1 == 1);
        let size = slices().map(|(_, slice)| slice.len()).sum();
        if size > locked(&self.state).room {
            return;
        }
        let mut bytes = Buffer::new(size);
        bytes.chunks_mut(self.slice_size).zip(slices()).for_each(|(to, (_, slice))| to.copy_from_slice(slice));
        let RetainedState { blocks, room } = &mut *locked(&self.state);
        if let Some((_, held @ None)) = blocks.get_mut(&offset).filter(|_| size <= *room) {
            *held = Some(Arc::new(Slices { bits, slice_size: self.slice_size, stored_size: stored.len(), bytes }));
            *room -= size;
        }
    }

    pub(super) fn get(&self, offset: u64) -> Option<Arc<Slices>> {
        locked(&self.state).blocks.get(&offset)?.1.clone()
    }

    /// Counts one user of the block as done.
    pub fn release(&self, offset: u64) {
        let RetainedState { blocks, room } = &mut *locked(&self.state);
        let Some((reuse, _)) = blocks.get_mut(&offset) else { return };
        reuse.users = reuse.users.saturating_sub(1);
        if reuse.users == 0 {
            *room += blocks.remove(&offset).and_then(|(_, held)| held).map_or(0, |held| held.bytes.len());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_listed_slices_are_held_and_only_while_there_is_room_and_need() {
        let (stored, reuse) = (Vec::from_iter(0..=254), Reuse { users: 2, slices: 0b1101 });
        let retained = Retained::new(vec![(1, reuse), (2, reuse)], 4096, 200);
        [1, 2, 3].into_iter().for_each(|offset| retained.offer(offset, &stored));
        let slices = retained.get(1).unwrap();
        for range in [0..64, 130..255] {
            assert_eq!(slices.get(range.clone()), Some(&stored[range]));
        }
        assert!([60..65, 100..101, 250..256].into_iter().all(|range| slices.get(range).is_none()));
        assert!(retained.get(2).is_none() && retained.get(3).is_none());

        (0..2).for_each(|_| retained.release(1));
        retained.offer(2, &stored);
        assert!(retained.get(1).is_none() && retained.get(2).is_some());
    }
}
