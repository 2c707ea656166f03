//! Expands codes with eight-byte stores, eight codes at a time where none is an escape.

use super::{ESCAPE, LONGEST, SPLIT_SIZE, counts, directory, table_size};
use crate::codec::{Corrupt, SLACK, vectorised};

struct Expansions {
    symbols: [[u8; LONGEST]; 256],
    lengths: [u8; 256],
    count: u8,
}

/// Decodes a body that has passed `SymbolsLayout::parse`. `out` has exactly `SLACK` spare bytes.
pub(crate) fn decode(body: &[u8], out: &mut [u8]) -> Result<(), Corrupt> {
    let (size, count) = (out.len() - SLACK, usize::from(body[0]));
    let mut table = Expansions { symbols: [[0; LONGEST]; 256], lengths: [1; 256], count: body[0] };
    table.lengths[..count].copy_from_slice(&body[1..=count]);
    table.symbols[..count].copy_from_slice(body[1 + count..table_size(count)].as_chunks().0);
    let directory = directory(size, body)?;
    let mut rest = &body[table_size(count) + size_of_val(directory)..];
    for (start, (codes, escapes)) in (0..size).step_by(SPLIT_SIZE).zip(directory.iter().map(counts)) {
        let (codes, escaped) = (rest.split_off(..codes).ok_or(Corrupt)?, rest.split_off(..escapes).ok_or(Corrupt)?);
        let out = &mut out[start..size.min(start + SPLIT_SIZE) + SLACK];
        vectorised(
            #[inline(always)]
            || table.expand(codes, escaped, out),
        )?;
    }
    Ok(())
}

impl Expansions {
    #[inline(always)]
    fn expand(&self, codes: &[u8], mut escaped: &[u8], out: &mut [u8]) -> Result<(), Corrupt> {
        // Every code must be in the table or be the escape, which adding 1 wraps round to 0.
        if codes.iter().fold(0, |highest, code| code.wrapping_add(1).max(highest)) > self.count {
            return Err(Corrupt);
        }
        let mut position = 0;
        for eight in codes.chunks(8) {
            let plain =
                eight.first_chunk::<8>().filter(|eight| !eight.iter().fold(false, |any, &code| any | (code == ESCAPE)));
            let window = out.get_mut(position..).and_then(|rest| rest.first_chunk_mut::<{ 64 + LONGEST }>());
            if let (Some(eight), Some(window)) = (plain, window) {
                let mut filled = 0;
                for &code in eight {
                    // `filled` is below 64, so `% 64` only removes the bounds check.
                    window[filled % 64..][..LONGEST].copy_from_slice(&self.symbols[usize::from(code)]);
                    filled += usize::from(self.lengths[usize::from(code)]);
                }
                position += filled;
                continue;
            }
            for &code in eight {
                let place = out.get_mut(position..position + LONGEST).ok_or(Corrupt)?;
                place.copy_from_slice(&self.symbols[usize::from(code)]);
                if code == ESCAPE {
                    place[0] = *escaped.split_off_first().ok_or(Corrupt)?;
                }
                position += usize::from(self.lengths[usize::from(code)]);
            }
        }
        if position + SLACK == out.len() && escaped.is_empty() { Ok(()) } else { Err(Corrupt) }
    }
}
