//! Feeds bodies straight to the decoders, with no checksum in the way.
//!
//! An input is three bytes of coding, three of original size, and the body.

use super::{Random, Shape, machine_code};
use crate::api::{Codec, Compression};
use crate::codec::transform::TransformKind;
use crate::codec::{Coding, CpuEngine, Layout, SLACK, Stages};

/// Larger blocks only slow the search.
const MAX_ORIGINAL: usize = (1 << 18) - 1;

fn first_stage(coding: Coding) -> Codec {
    match (coding.transform, coding.stages) {
        (Some(TransformKind::Bitpack), _) => Codec::Bitpack,
        (Some(TransformKind::Planes), _) => Codec::Planes,
        (Some(TransformKind::MachineCode), _) => Codec::MachineCode,
        (None, Stages::Stored) => Codec::Store,
        (None, Stages::Huffman) => Codec::Huffman,
        (None, Stages::Lz) => Codec::Lz,
        (None, Stages::Symbols) => Codec::Symbols,
    }
}

/// Decodes an input whose first stage is `codec`, and checks that no stale byte reaches the result.
pub fn decode(codec: Codec, input: &[u8]) {
    check_body(codec, input);
}

/// Does the work of `decode`. Returns whether the decoder accepted the body, or `None` if the input did not reach it.
pub(super) fn check_body(codec: Codec, input: &[u8]) -> Option<bool> {
    let (&[stages, split_log, segment_log, low, middle, high], body) = input.split_first_chunk()?;
    let size = (u32::from_le_bytes([low, middle, high, 0]) as usize & MAX_ORIGINAL).max(1);
    let coding =
        Coding::from_bytes([stages, split_log, segment_log]).ok().filter(|&found| first_stage(found) == codec)?;
    let layout = Layout::parse(coding, size, body).ok()??;
    let mut engine = CpuEngine::default();
    let [first, second] = [0, 0xff].map(|filler| {
        let mut original = vec![filler; size + SLACK];
        engine.decode(&layout, body, &mut original).map(|()| original[..size].to_vec())
    });
    assert!(first == second, "the result depends on what the buffers held before");
    Some(first.is_ok())
}

/// Returns an input that decodes. If the seed's data does not shrink, the input is a stored block, which `decode`
/// ignores.
pub fn valid_body(codec: Codec, seed: u64) -> Vec<u8> {
    let mut random = Random::new(seed);
    let (shape, width) = (Shape::ALL[random.below(Shape::ALL.len())], 1 << random.below(4));
    let max_size = 1 << (8 + random.below(8));
    let mut original = shape.bytes(64 + random.below(max_size), seed);
    if matches!(codec, Codec::Bitpack | Codec::Planes) {
        original =
            original.iter().flat_map(|&byte| (u64::from(byte) * 259).to_le_bytes().into_iter().take(width)).collect();
    }
    if codec == Codec::MachineCode {
        original = machine_code(original.len() + 2000, seed);
    }
    let (mut engine, mut body) = (CpuEngine::default(), vec![0; original.len() + SLACK]);
    let plan = engine.plan(Compression { codec, ..Compression::default() }, &original);
    let (coding, size) = engine.encode(plan, &original, &mut body).unwrap_or((Coding::STORED, 0));
    [&coding.to_bytes()[..], &original.len().to_le_bytes()[..3], &body[..size]].concat()
}
