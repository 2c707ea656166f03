//! Trains a symbol table for a block, and encodes the block with that table.

use super::table::word_at;
use super::train::train;
use super::{ESCAPE, SPLIT_SIZE, table_size};

/// No symbol crosses a multiple of this, so that a device can code the pieces of a split at once.
pub(crate) const PIECE_SIZE: usize = 512;

/// Writes the body and returns its size, or `None` if it does not fit.
pub(crate) fn encode(block: &[u8], body: &mut [u8]) -> Option<usize> {
    let table = train(block);
    let mut head = vec![table.symbols.len() as u8];
    head.extend(table.symbols.iter().map(|symbol| symbol.length as u8));
    head.extend(table.symbols.iter().flat_map(|symbol| symbol.bytes.to_le_bytes()));
    let mut end = table_size(table.symbols.len()) + 4 * block.len().div_ceil(SPLIT_SIZE);
    let (mut codes, mut escaped) = ([0; SPLIT_SIZE], [0; SPLIT_SIZE]);
    for split in (0..block.len()).step_by(SPLIT_SIZE) {
        let (mut position, mut code_count, mut escape_count) = (split, 0, 0);
        while position < block.len().min(split + SPLIT_SIZE) {
            let (word, remaining) =
                (word_at(block, position), (PIECE_SIZE - position % PIECE_SIZE).min(block.len() - position));
            let (code, length) = table.longest(word, remaining);
            (codes[code_count], escaped[escape_count]) = (code, word as u8);
            (position, code_count, escape_count) =
                (position + length, code_count + 1, escape_count + usize::from(code == ESCAPE));
        }
        for part in [&codes[..code_count], &escaped[..escape_count]] {
            head.extend((part.len() as u16).to_le_bytes());
            body.get_mut(end..end + part.len())?.copy_from_slice(part);
            end += part.len();
        }
    }
    body[..head.len()].copy_from_slice(&head);
    Some(end)
}
