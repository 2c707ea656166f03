//! Finds runs of zeros, which archives leave out and extraction leaves unwritten.

use std::fs::File;
use std::io;
use std::ops::Range;

use super::small_writes;

/// Zeros are looked for in units of this size. It decides what archives hold, so it does not follow the page size.
const GRAIN: usize = 4096;
/// A shorter run of zeros at either end of a piece is kept, since it compresses to almost nothing.
const MIN_TRIMMED: usize = 64 << 10;
/// Shorter holes would fragment a file and save little.
const MIN_HOLE: usize = 16 << 10;

/// A buffer of zeros that stands in for the content of holes.
pub(crate) static ZEROS: [u8; 64 << 10] = [0; _];

pub(crate) fn is_zero(bytes: &[u8]) -> bool {
    bytes.chunks(GRAIN).all(|grain| *grain == ZEROS[..grain.len()])
}

/// The range of `piece` that its block must hold, which leaves out long runs of zeros at both ends.
pub(crate) fn trim(piece: &[u8]) -> Range<usize> {
    let Some(first) = piece.chunks(GRAIN).position(|grain| !is_zero(grain)) else { return 0..0 };
    let last = piece.chunks(GRAIN).rposition(|grain| !is_zero(grain)).unwrap_or(first);
    let worthwhile = |zeros: usize| if zeros >= MIN_TRIMMED { zeros } else { 0 };
    worthwhile(first * GRAIN)..piece.len() - worthwhile(piece.len().saturating_sub((last + 1) * GRAIN))
}

/// The smallest range of `piece` that `trim` must see to give the same result, if all outside `data` is zeros.
pub(crate) fn around(data: Range<u64>, piece: Range<u64>) -> Range<u64> {
    let (grain, margin) = (GRAIN as u64, MIN_TRIMMED as u64);
    let start = ((data.start - piece.start) / grain * grain).saturating_sub(margin);
    let end = (data.end - piece.start).next_multiple_of(grain) + margin;
    piece.start + start..piece.end.min(piece.start + end)
}

/// Whether `write_sparsely` would leave any of these aligned bytes unwritten.
pub(crate) fn has_any(bytes: &[u8]) -> bool {
    bytes.windows(MIN_HOLE).step_by(GRAIN).any(is_zero)
}

/// Writes into a part of a file that is still a hole, and skips long runs of zeros. Returns false if the end of `bytes`
/// was skipped, in which case the file may need extending.
pub(crate) fn write_sparsely(file: &File, offset: u64, bytes: &[u8]) -> io::Result<bool> {
    let (mut written, mut place) = (0, (offset.next_multiple_of(GRAIN as u64) - offset) as usize);
    while place + MIN_HOLE <= bytes.len() {
        let zeros: usize = bytes[place..].chunks(GRAIN).take_while(|grain| is_zero(grain)).map(<[u8]>::len).sum();
        if zeros >= MIN_HOLE {
            small_writes::write_at(file, &bytes[written..place], offset + written as u64)?;
            written = place + zeros;
        }
        place += zeros + GRAIN;
    }
    small_writes::write_at(file, &bytes[written..], offset + written as u64)?;
    Ok(written < bytes.len() || bytes.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_long_runs_at_the_ends_are_trimmed() {
        let with_bytes_at = |places: &[usize]| {
            let mut piece = vec![0; 300_000];
            places.iter().for_each(|&place| piece[place] = 1);
            trim(&piece)
        };
        assert_eq!(with_bytes_at(&[]), 0..0);
        assert_eq!(with_bytes_at(&[65_535, 299_999]), 0..300_000);
        assert_eq!(with_bytes_at(&[65_536, 233_472]), 65_536..300_000);
        assert_eq!(with_bytes_at(&[100_000, 233_471]), 98_304..233_472);
    }
}
