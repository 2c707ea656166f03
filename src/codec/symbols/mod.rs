//! The symbols stage: each code byte stands for one of 255 short strings, so decoding a code takes one look-up and one
//! store. `spec/symbols.md` defines the bytes, and `kernels/symbols_*.cl` write and read the same ones.

mod decode;
mod encode;
#[cfg(test)]
pub(crate) mod samples;
mod table;
#[cfg(test)]
mod tests;
mod train;

use super::Corrupt;
pub(crate) use decode::decode;
pub(crate) use encode::{PIECE_SIZE, encode};
pub(crate) use table::BUCKET_FACTOR;
pub(crate) use train::{ROUNDS, SAMPLE_WINDOW, SAMPLE_WINDOWS, SINGLE_BYTE_WEIGHT};

pub(crate) const SPLIT_SIZE: usize = 4096;
/// The code for a literal byte, which is stored after the split's codes. Every other code may stand for a symbol.
pub(crate) const ESCAPE: u8 = 255;
const LONGEST: usize = 8;

/// Returns the stored size of a table: a count, and then a length and eight bytes for each symbol.
fn table_size(symbols: usize) -> usize {
    1 + symbols * (1 + LONGEST)
}

/// A body whose table and directory have been checked.
#[derive(Clone, Debug)]
pub(crate) struct SymbolsLayout {
    /// Where every `SPLITS_PER_START`th split starts in the body.
    pub starts: Vec<usize>,
}

/// A device decodes this many splits in a row with one copy of the table.
pub(crate) const SPLITS_PER_START: usize = 16;

impl SymbolsLayout {
    pub fn parse(original_size: usize, body: &[u8]) -> Result<Self, Corrupt> {
        let symbols = usize::from(*body.first().ok_or(Corrupt)?);
        let directory = directory(original_size, body)?;
        let mut is_valid = body[1..=symbols].iter().all(|&length| (1..=LONGEST).contains(&length.into()));
        let (mut starts, mut next) = (Vec::new(), table_size(symbols) + size_of_val(directory));
        for splits in directory.chunks(SPLITS_PER_START) {
            starts.push(next);
            for (codes, escapes) in splits.iter().map(counts) {
                is_valid &= (codes <= SPLIT_SIZE) & (escapes <= codes);
                next += codes + escapes;
            }
        }
        if is_valid && next == body.len() { Ok(Self { starts }) } else { Err(Corrupt) }
    }
}

fn directory(original_size: usize, body: &[u8]) -> Result<&[[u8; 4]], Corrupt> {
    let start = table_size(usize::from(body[0]));
    Ok(body.get(start..start + 4 * original_size.div_ceil(SPLIT_SIZE)).ok_or(Corrupt)?.as_chunks().0)
}

/// Reads a directory entry: the number of a split's codes, and how many of them are escapes.
fn counts(&[a, b, c, d]: &[u8; 4]) -> (usize, usize) {
    (u16::from_le_bytes([a, b]).into(), u16::from_le_bytes([c, d]).into())
}
