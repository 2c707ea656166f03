//! Describes memory on a GPU that the caller has lent for writing.
#![allow(unsafe_code)]

use std::marker::PhantomData;

/// A range of a CUDA device's memory that [`Engine::load`](crate::Engine::load) may fill.
#[derive(Debug)]
pub struct CudaMemory<'a> {
    pub(crate) ordinal: u32,
    pub(crate) range: CudaRange,
    lent: PhantomData<&'a mut [u8]>,
}

impl CudaMemory<'_> {
    /// Lends the `size` bytes at `address` on the device that CUDA numbers `ordinal`.
    ///
    /// # Safety
    /// The memory is allocated in that device's primary context, as that of `cudaMalloc` and PyTorch is. For this
    /// value's lifetime it stays allocated, and nothing else uses it, not even work that a stream has yet to finish.
    pub unsafe fn new(ordinal: u32, address: u64, size: usize) -> Self {
        Self { ordinal, range: CudaRange { address, size }, lent: PhantomData }
    }
}

/// A part of some [`CudaMemory`]. The job that was lent that memory keeps no such part beyond its end.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CudaRange {
    pub(super) address: u64,
    pub(super) size: usize,
}

impl CudaRange {
    pub fn size(self) -> usize {
        self.size
    }

    pub fn split_at(self, size: usize) -> (Self, Self) {
        assert!(size <= self.size);
        (Self { size, ..self }, Self { address: self.address + size as u64, size: self.size - size })
    }
}
