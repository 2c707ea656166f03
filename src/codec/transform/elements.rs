//! Reads and writes a block as an array of little-endian numbers, a split at a time.

use std::ops::{BitAnd, BitOr, BitXor, Range, Shl, Shr};

/// The elements in a split. Delta coding restarts at each split, so that splits are independent.
pub(crate) const SPLIT_ELEMENTS: usize = 8192;

/// How a block's bytes fall into elements. The array is the block with `padding` zero bytes in
/// front, so that elements line up after a header of any size, and with zeros behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Array {
    pub width: usize,
    pub padding: usize,
    pub size: usize,
}

impl Array {
    pub fn new(width: usize, padding: usize, size: usize) -> Option<Self> {
        (matches!(width, 1 | 2 | 4 | 8) && padding < width).then_some(Self { width, padding, size })
    }

    /// The number of elements that hold any byte of the block.
    pub fn count(self) -> usize {
        (self.padding + self.size).div_ceil(self.width)
    }

    /// The number of groups of eight elements. Elements are always stored in whole groups.
    pub fn eights(self) -> usize {
        self.count().div_ceil(8)
    }

    /// Returns each split's range of elements, in whole groups of eight.
    pub(super) fn splits(self) -> impl Iterator<Item = Range<usize>> {
        let end = self.eights() * 8;
        (0..end).step_by(SPLIT_ELEMENTS).map(move |first| first..end.min(first + SPLIT_ELEMENTS))
    }

    /// Returns the range of the block that `elements` hold, and the number of padding bytes before that range.
    pub(super) fn bytes_of(self, elements: &Range<usize>) -> (Range<usize>, usize) {
        let place = |element: usize| (element * self.width).saturating_sub(self.padding).min(self.size);
        (place(elements.start)..place(elements.end), if elements.start == 0 { self.padding } else { 0 })
    }

    /// Returns the bytes of `elements`. If they reach outside the block, they are copied into `edge` and padded with
    /// zeros.
    #[inline(always)]
    pub(super) fn read<'a>(self, block: &'a [u8], elements: &Range<usize>, edge: &'a mut Vec<u8>) -> &'a [u8] {
        let (bytes, lead) = self.bytes_of(elements);
        if bytes.len() == elements.len() * self.width {
            return &block[bytes];
        }
        edge.clear();
        edge.resize(elements.len() * self.width, 0);
        edge[lead..][..bytes.len()].copy_from_slice(&block[bytes]);
        edge
    }

    /// Calls `fill` to write the bytes of `elements`, and keeps the bytes that belong to the block.
    #[inline(always)]
    pub(super) fn write(self, block: &mut [u8], elements: &Range<usize>, fill: impl FnOnce(&mut [u8])) {
        let ((bytes, lead), size) = (self.bytes_of(elements), elements.len() * self.width);
        let mut edge = vec![0; if bytes.len() == size { 0 } else { size }];
        fill(if edge.is_empty() { &mut block[bytes.clone()] } else { &mut edge });
        if !edge.is_empty() {
            block[bytes.clone()].copy_from_slice(&edge[lead..][..bytes.len()]);
        }
    }
}

/// An unsigned integer type for an array's elements. Loops over elements are written so that the compiler vectorises
/// them.
pub(crate) trait Element:
    Copy
    + Ord
    + From<u8>
    + Into<u64>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Shl<usize, Output = Self>
    + Shr<usize, Output = Self>
{
    const WIDTH: usize = size_of::<Self>();
    fn truncated(value: u64) -> Self;
    fn all_in(bytes: &[u8]) -> impl ExactSizeIterator<Item = Self>;
    fn fill(bytes: &mut [u8], values: impl Iterator<Item = Self>);
    /// Replaces each element of `bytes` by what `combine` makes of it and its counterpart in `others`.
    fn update(bytes: &mut [u8], others: &[u8], combine: impl Fn(Self, Self) -> Self);
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;

    /// Zigzag-codes a difference, which puts its sign in the lowest bit.
    #[inline(always)]
    fn folded(self) -> Self {
        self << 1 ^ Self::from(0).minus(self >> (8 * Self::WIDTH - 1))
    }

    #[inline(always)]
    fn unfolded(self) -> Self {
        self >> 1 ^ Self::from(0).minus(self & Self::from(1))
    }
}

macro_rules! elements {
    ($($type:ty),*) => {$(
        impl Element for $type {
            #[inline(always)]
            fn truncated(value: u64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn all_in(bytes: &[u8]) -> impl ExactSizeIterator<Item = Self> {
                bytes.as_chunks().0.iter().map(|&bytes| Self::from_le_bytes(bytes))
            }

            #[inline(always)]
            fn fill(bytes: &mut [u8], values: impl Iterator<Item = Self>) {
                for (bytes, value) in bytes.as_chunks_mut().0.iter_mut().zip(values) {
                    *bytes = value.to_le_bytes();
                }
            }

            #[inline(always)]
            fn update(bytes: &mut [u8], others: &[u8], combine: impl Fn(Self, Self) -> Self) {
                for (bytes, other) in bytes.as_chunks_mut().0.iter_mut().zip(Self::all_in(others)) {
                    *bytes = combine(Self::from_le_bytes(*bytes), other).to_le_bytes();
                }
            }

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }
        }
    )*};
}
elements!(u8, u16, u32, u64);

/// Calls a function that is generic over `Element` with the array's type, through `vectorised`.
macro_rules! by_width {
    ($array:expr, $function:ident($($argument:expr),*)) => {
        match $array.width {
            1 => $crate::codec::vectorised(#[inline(always)] || $function::<u8>($($argument),*)),
            2 => $crate::codec::vectorised(#[inline(always)] || $function::<u16>($($argument),*)),
            4 => $crate::codec::vectorised(#[inline(always)] || $function::<u32>($($argument),*)),
            _ => $crate::codec::vectorised(#[inline(always)] || $function::<u64>($($argument),*)),
        }
    };
}
pub(crate) use by_width;
