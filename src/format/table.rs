//! Compresses the tables of entries and of block locations. They are coded like file data, but always by the CPU.

use super::Flaw;
use super::block::BlockHeader;
use super::fields::Fields;
use crate::api::{Codec, Compression};
use crate::codec::{Coding, CpuEngine, SLACK};

const MAX_TABLE_SIZE: usize = 8 << 20;

/// Returns a block header followed by its body. `table` must not be empty.
pub(super) fn compress(table: &[u8], engine: &mut CpuEngine) -> Vec<u8> {
    let plan = engine.plan(Compression { codec: Codec::Lz, ..Compression::default() }, table);
    let mut buffer = vec![0; table.len() + SLACK];
    let (coding, body) = match engine.encode(plan, table, &mut buffer) {
        Some((coding, size)) => (coding, &buffer[..size]),
        None => (Coding::STORED, table),
    };
    let mut compressed = Vec::new();
    BlockHeader { original_size: table.len(), original_crc: crc32fast::hash(table), coding }.put(&mut compressed);
    compressed.extend(body);
    compressed
}

pub(super) fn decompress(mut fields: Fields, engine: &mut CpuEngine) -> Result<Vec<u8>, Flaw> {
    BlockHeader::read(&mut fields, MAX_TABLE_SIZE, 0)?.decode(fields.0, engine)
}
