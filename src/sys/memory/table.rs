//! Aligns arrays to cache lines, and keeps large ones on huge pages. The accesses to a hash table are scattered, so on
//! small pages most miss the TLB.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use super::buffer::Buffer;

const CACHE_LINE: usize = 64;

/// An array that starts on a cache line, and whose memory is kept when it shrinks.
#[derive(Default)]
pub(crate) struct HugeTable<T> {
    buffer: Buffer,
    start: usize,
    size: usize,
    elements: PhantomData<T>,
}

impl<T: Pod> HugeTable<T> {
    /// Makes the table `length` zeros.
    pub fn reset(&mut self, length: usize) {
        self.size = length * size_of::<T>();
        if self.start + self.size <= self.buffer.len() {
            return self.buffer[self.start..][..self.size].fill(0);
        }
        // The old memory is freed first, so that the old and the new are never allocated together.
        self.buffer = Buffer::default();
        self.buffer = Buffer::new(self.size + CACHE_LINE);
        self.start = self.buffer.as_ptr().addr().wrapping_neg() % CACHE_LINE;
    }
}

impl<T: Pod> Deref for HugeTable<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.buffer[self.start..][..self.size])
    }
}

impl<T: Pod> DerefMut for HugeTable<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.buffer[self.start..][..self.size])
    }
}
