//! Byte planes: all the elements' first bytes, then all their second bytes, and so on.

use super::elements::{Array, Element, SPLIT_ELEMENTS, by_width};

/// What is done to each element before it is split.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mapping {
    Plain = 0,
    /// The element is rotated left by one bit, which puts a float's exponent in one byte.
    Rotated = 1,
    /// The previous element is subtracted, and the difference is zigzag-coded, with its sign in the lowest bit.
    Delta = 2,
}

impl Mapping {
    pub const ALL: [Self; 3] = [Self::Plain, Self::Rotated, Self::Delta];
}

pub(super) fn split(array: Array, mapping: Mapping, block: &[u8], planes: &mut [u8]) {
    by_width!(array, split_as(array, mapping, block, planes));
}

pub(super) fn join(array: Array, mapping: Mapping, planes: &[u8], block: &mut [u8]) {
    by_width!(array, join_as(array, mapping, planes, block));
}

#[inline(always)]
fn split_as<E: Element>(array: Array, mapping: Mapping, block: &[u8], planes: &mut [u8]) {
    let (zero, top_bit) = (E::from(0), 8 * E::WIDTH - 1);
    let (mut mapped, mut edge) = (vec![zero; SPLIT_ELEMENTS.min(array.eights() * 8)], Vec::new());
    for elements in array.splits() {
        let bytes = array.read(block, &elements, &mut edge);
        match mapping {
            Mapping::Plain => mapped.iter_mut().zip(E::all_in(bytes)).for_each(|(to, value)| *to = value),
            Mapping::Rotated => {
                mapped.iter_mut().zip(E::all_in(bytes)).for_each(|(to, value)| *to = value << 1 | value >> top_bit)
            }
            Mapping::Delta => {
                mapped[0] = E::all_in(bytes).next().map_or(zero, E::folded);
                for ((to, value), previous) in
                    mapped[1..].iter_mut().zip(E::all_in(&bytes[E::WIDTH..])).zip(E::all_in(bytes))
                {
                    *to = value.minus(previous).folded();
                }
            }
        }
        for number in 0..E::WIDTH {
            for (byte, &value) in planes[number * array.eights() * 8..][elements.clone()].iter_mut().zip(&mapped) {
                *byte = (value >> (8 * number)).into() as u8;
            }
        }
    }
}

#[inline(always)]
fn join_as<E: Element>(array: Array, mapping: Mapping, planes: &[u8], block: &mut [u8]) {
    let (zero, top_bit) = (E::from(0), 8 * E::WIDTH - 1);
    let mut mapped = vec![zero; SPLIT_ELEMENTS.min(array.eights() * 8)];
    for elements in array.splits() {
        for number in 0..E::WIDTH {
            for (value, &byte) in mapped.iter_mut().zip(&planes[number * array.eights() * 8..][elements.clone()]) {
                *value = if number == 0 { zero } else { *value } | E::from(byte) << (8 * number);
            }
        }
        let (mapped, mut sum) = (mapped.iter().copied(), zero);
        let add = |folded: E| {
            sum = sum.plus(folded.unfolded());
            sum
        };
        array.write(
            block,
            &elements,
            #[inline(always)]
            |bytes| match mapping {
                Mapping::Plain => E::fill(bytes, mapped),
                Mapping::Rotated => E::fill(bytes, mapped.map(|value| value >> 1 | value << top_bit)),
                Mapping::Delta => E::fill(bytes, mapped.map(add)),
            },
        );
    }
}
