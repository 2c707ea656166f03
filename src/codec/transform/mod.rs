//! The stages that turn the original into inner bytes, which the other stages code. Byte planes and bit-packing read
//! it as an array of numbers, and a third reads it as machine code. `spec/` defines them.

mod bitpack;
mod census;
mod choose;
mod code_choice;
#[cfg(test)]
mod code_tests;
mod elements;
mod far_repeats;
mod machine_code;
mod planes;
#[cfg(test)]
pub(crate) mod reference;
#[cfg(test)]
pub(crate) mod samples;
#[cfg(test)]
mod tests;

use super::Corrupt;
pub(crate) use bitpack::Dictionary;
pub(crate) use census::MAX_DISTINCT;
pub(crate) use choose::{BlockSample, PlanesChoice};
pub(crate) use elements::{Array, SPLIT_ELEMENTS};
pub(super) use elements::{Element, by_width};
pub(crate) use far_repeats::{PARTS, RepeatSearch};
pub(crate) use machine_code::{CODE_SPLIT_SIZE, CodeMap, Conversion, STRETCH_SIZE, X86_ADDRESS_BITS};
pub(crate) use planes::Mapping;

/// Which transform a block uses. The values are bits of the `stages` field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TransformKind {
    Bitpack = 4,
    Planes = 8,
    MachineCode = 32,
}

/// A transform to try on a block. Bit-packing can still fail, once all the block's values are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "there is only one for each block")]
pub(crate) enum Proposal {
    Bitpack(Array),
    Planes(Array, Mapping),
    MachineCode(CodeMap),
}

/// A transform with all its parameters, as the head of a body records them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Transform {
    Bitpack(Array, Dictionary),
    Planes(Array, Mapping),
    MachineCode(CodeMap),
}

impl Transform {
    pub fn kind(&self) -> TransformKind {
        match self {
            Self::Bitpack(..) => TransformKind::Bitpack,
            Self::Planes(..) => TransformKind::Planes,
            Self::MachineCode(_) => TransformKind::MachineCode,
        }
    }

    pub fn original_size(&self) -> usize {
        match self {
            Self::Bitpack(array, _) | Self::Planes(array, _) => array.size,
            Self::MachineCode(map) => map.size,
        }
    }

    pub fn array(&self) -> Option<Array> {
        match self {
            Self::Bitpack(array, _) | Self::Planes(array, _) => Some(*array),
            Self::MachineCode(_) => None,
        }
    }

    pub fn inner_size(&self) -> usize {
        match self {
            Self::Bitpack(array, dictionary) => array.eights() * dictionary.bits,
            Self::Planes(array, _) => array.eights() * 8 * array.width,
            Self::MachineCode(map) => map.size,
        }
    }

    pub fn head_size(&self) -> usize {
        match self {
            Self::Bitpack(array, dictionary) => dictionary.head_size(*array),
            Self::Planes(..) => 4,
            Self::MachineCode(map) => map.kinds().len().next_multiple_of(4),
        }
    }

    pub fn to_head(&self) -> Vec<u8> {
        let mut head = Vec::from_iter(self.array().iter().flat_map(|array| [array.width as u8, array.padding as u8]));
        match self {
            Self::MachineCode(map) => head.extend(map.kinds()),
            Self::Planes(_, mapping) => head.push(*mapping as u8),
            &Self::Bitpack(Array { width, .. }, Dictionary { bits, ref values, ref exceptions }) => {
                head.extend([bits as u8, (values.len() - 1) as u8]);
                head.extend((exceptions.len() as u32).to_le_bytes());
                values.iter().for_each(|value| head.extend(&value.to_le_bytes()[..width]));
                for (number, value) in exceptions {
                    head.extend(number.to_le_bytes());
                    head.extend(&value.to_le_bytes()[..width]);
                }
            }
        }
        head.resize(self.head_size(), 0);
        head
    }

    /// Reads the head at the start of `body`, which takes `head_size` bytes.
    pub fn read(kind: TransformKind, original_size: usize, body: &[u8]) -> Result<Self, Corrupt> {
        let mut rest = body;
        let transform = match kind {
            TransformKind::MachineCode => Self::MachineCode(CodeMap::read(original_size, &mut rest)?),
            _ => Self::read_array(kind, original_size, &mut rest)?,
        };
        let spare = body.get(body.len() - rest.len()..transform.head_size()).ok_or(Corrupt)?;
        if spare.iter().all(|&byte| byte == 0) { Ok(transform) } else { Err(Corrupt) }
    }

    fn read_array(kind: TransformKind, original_size: usize, rest: &mut &[u8]) -> Result<Self, Corrupt> {
        let mut number = |size: usize| {
            let bytes = rest.split_off(..size).ok_or(Corrupt)?;
            Ok(bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
        };
        let array = Array::new(number(1)? as usize, number(1)? as usize, original_size).ok_or(Corrupt)?;
        Ok(match kind {
            TransformKind::Planes if array.width == 1 => return Err(Corrupt),
            TransformKind::Planes => Self::Planes(array, *Mapping::ALL.get(number(1)? as usize).ok_or(Corrupt)?),
            _ => {
                let (bits, value_count, exception_count) = (number(1)? as usize, number(1)? + 1, number(4)?);
                let values = (0..value_count).map(|_| number(array.width)).collect::<Result<_, _>>()?;
                let exceptions = (0..exception_count)
                    .map(|_| Ok((number(4)? as u32, number(array.width)?)))
                    .collect::<Result<_, _>>()?;
                Self::Bitpack(
                    array,
                    Some(Dictionary { bits, values, exceptions })
                        .filter(|dictionary| dictionary.is_valid(array))
                        .ok_or(Corrupt)?,
                )
            }
        })
    }

    /// Transforms `original` into `inner`. Returns `None` if the block has too many distinct values to be packed.
    pub fn apply(proposal: Proposal, original: &[u8], inner: &mut Vec<u8>) -> Option<Self> {
        let mut transform = match proposal {
            Proposal::Planes(array, mapping) => Self::Planes(array, mapping),
            Proposal::MachineCode(map) => Self::MachineCode(map),
            Proposal::Bitpack(array) => {
                Self::Bitpack(array, Dictionary::choose(array, census::count(array, original, MAX_DISTINCT)?)?)
            }
        };
        inner.resize(transform.inner_size(), 0);
        match &mut transform {
            Self::Planes(array, mapping) => planes::split(*array, *mapping, original, inner),
            Self::Bitpack(array, dictionary) => bitpack::pack(*array, dictionary, original, inner),
            Self::MachineCode(map) => {
                inner.copy_from_slice(original);
                map.convert(inner, Conversion::Absolute);
            }
        }
        Some(transform)
    }

    pub fn undo(&self, inner: &[u8], original: &mut [u8]) {
        match self {
            Self::Planes(array, mapping) => planes::join(*array, *mapping, inner, original),
            Self::Bitpack(array, dictionary) => bitpack::unpack(*array, dictionary, inner, original),
            Self::MachineCode(map) => {
                original[..map.size].copy_from_slice(&inner[..map.size]);
                map.convert(original, Conversion::Relative);
            }
        }
    }
}
