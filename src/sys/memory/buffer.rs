//! Allocates buffers, on huge pages where the system has them. Huge pages are much quicker to fault in and to
//! free than small ones, and cause fewer TLB misses on random access.

use std::io;
use std::ops::{Deref, DerefMut, Range};

use memmap2::{Advice, MmapMut};

use super::slab::SlabPart;

/// The size of a huge page where small pages have 4 KiB. With larger pages it is only an alignment, which does no harm.
pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// A byte buffer. One of at least `HUGE_PAGE` bytes is mapped, and aligned to a huge page.
pub(crate) enum Buffer {
    Small(Vec<u8>),
    /// A mapping and the range of it that is used. The rest is never touched, and so takes no memory.
    Aligned(MmapMut, Range<usize>),
    InSlab(SlabPart),
}

impl Buffer {
    /// The address space that a buffer of this size takes.
    pub fn mapped_size(size: usize) -> usize {
        if size >= HUGE_PAGE { size + HUGE_PAGE } else { size }
    }

    /// Makes a buffer of zeros.
    pub fn new(size: usize) -> Self {
        match (size >= HUGE_PAGE).then(|| map_aligned(size)) {
            Some(Ok((mapping, range))) => Self::Aligned(mapping, range),
            _ => Self::Small(vec![0; size]),
        }
    }
}

/// Maps `size` bytes, aligned to a huge page if they fill one. Returns the mapping, and where they are in it.
pub(super) fn map_aligned(size: usize) -> io::Result<(MmapMut, Range<usize>)> {
    let mapping = MmapMut::map_anon(Buffer::mapped_size(size))?;
    let start = if size >= HUGE_PAGE { mapping.as_ptr().addr().wrapping_neg() % HUGE_PAGE } else { 0 };
    // A system without huge pages refuses both hints, which does no harm.
    let _ = mapping.advise(Advice::NoHugePage);
    let _ = mapping.advise_range(Advice::HugePage, start, size - size % HUGE_PAGE);
    Ok((mapping, start..start + size))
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
            Self::InSlab(part) => part,
        }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Small(bytes) => bytes,
            Self::Aligned(mapping, range) => &mut mapping[range.clone()],
            Self::InSlab(part) => part,
        }
    }
}
