//! Allocates zeroed buffers, on huge pages where the system has them. Huge pages are much quicker to fault in and to
//! free than small ones, and cause fewer TLB misses on random access.

use std::ops::{Deref, DerefMut, Range};

use memmap2::{Advice, MmapMut};

pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// A zeroed byte buffer. One of at least `HUGE_PAGE` bytes is mapped, and aligned to a huge page.
pub(crate) enum Buffer {
    Small(Vec<u8>),
    /// A mapping and the range of it that is used. The rest is never touched, and so takes no memory.
    Aligned(MmapMut, Range<usize>),
}

impl Buffer {
    /// The address space that a buffer of this size takes.
    pub fn mapped_size(size: usize) -> usize {
        if size >= HUGE_PAGE { size + HUGE_PAGE } else { size }
    }

    pub fn new(size: usize) -> Self {
        let Some(Ok(mapping)) = (size >= HUGE_PAGE).then(|| MmapMut::map_anon(Self::mapped_size(size))) else {
            return Self::Small(vec![0; size]);
        };
        let start = mapping.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        // A system without huge pages refuses both hints, which does no harm.
        let _ = mapping.advise(Advice::NoHugePage);
        let _ = mapping.advise_range(Advice::HugePage, start, size - size % HUGE_PAGE);
        Self::Aligned(mapping, start..start + size)
    }
}

impl Default for Buffer {
    fn default() -> Self {
        Self::new(0)
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Small(bytes) => bytes,
            Self::Aligned(mapping, range) => &mapping[range.clone()],
        }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Small(bytes) => bytes,
            Self::Aligned(mapping, range) => &mut mapping[range.clone()],
        }
    }
}
