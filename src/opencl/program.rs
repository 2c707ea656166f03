//! The kernels' sources. Each program has the work-group size that suits it, and is built on first use.

use ocl::core::{Context, Program};

use super::{DeviceInfo, DeviceKind};
use crate::Result;
use crate::codec::{huffman, lz, symbols, transform};

#[derive(Clone, Copy)]
pub(super) enum Source {
    Huffman,
    LzDeal,
    LzFind,
    LzParse,
    LzEmit,
    LzReplay,
    /// Quicker for each block, where there are too few to fill the device.
    LzReplayWide,
    SymbolsEncode,
    SymbolsDecode,
    Transform,
}

macro_rules! sources {
    ($($name:literal),*) => { concat!($(include_str!(concat!("../../kernels/", $name, ".cl"))),*) };
}

const CONSTANTS: &[(&str, usize)] = &[
    ("MAX_CODE_BITS", huffman::MAX_CODE_BITS),
    ("DIRECTORY_ENTRY", huffman::DIRECTORY_ENTRY),
    ("RAW_MARGIN_LOG", huffman::RAW_MARGIN_LOG),
    ("SPLIT_SIZE", lz::SPLIT_SIZE),
    ("LZ_HEADER_SIZE", lz::HEADER_SIZE),
    ("MIN_MATCH", lz::MIN_MATCH),
    ("MOST_SPLIT_SEQUENCES", lz::MOST_SPLIT_SEQUENCES),
    ("LAST_OFFSET_CODE", lz::LAST_OFFSET_CODE),
    ("LITERAL_FIELD_BITS", lz::LITERAL_FIELD_BITS as usize),
    ("DIRECT_LITERALS", lz::LITERAL_FIELD.direct_values),
    ("DIRECT_LENGTHS", lz::MATCH_FIELD.direct_values),
    ("HASHED_BYTES", lz::HASHED_BYTES),
    ("HASH_FACTOR_0", lz::HASH_FACTORS[0] as usize),
    ("HASH_FACTOR_1", lz::HASH_FACTORS[1] as usize),
    ("MOST_SLOT_BITS", lz::MOST_SLOT_BITS as usize),
    ("GAIN_PER_BYTE", lz::GAIN_PER_BYTE),
    ("LAZY_MARGIN", lz::LAZY_MARGIN),
    ("SHALLOWEST_SORTED", super::lz_encode::SHALLOWEST_SORTED),
    ("BUCKET_BITS", super::lz_encode::BUCKET_BITS),
    ("DEALT_RUN", super::lz_encode::DEALT_RUN),
    ("SPLIT_ELEMENTS", transform::SPLIT_ELEMENTS),
    ("ROTATED", transform::Mapping::Rotated as usize),
    ("DELTA", transform::Mapping::Delta as usize),
    ("SYMBOLS_SPLIT_SIZE", symbols::SPLIT_SIZE),
    ("PIECE_SIZE", symbols::PIECE_SIZE),
    ("ESCAPE", symbols::ESCAPE as usize),
    ("BUCKET_FACTOR", symbols::BUCKET_FACTOR as usize),
    ("ROUNDS", symbols::ROUNDS),
    ("SAMPLE_WINDOW", symbols::SAMPLE_WINDOW),
    ("SAMPLE_WINDOWS", symbols::SAMPLE_WINDOWS),
    ("SINGLE_BYTE_WEIGHT", symbols::SINGLE_BYTE_WEIGHT),
];

impl Source {
    pub const COUNT: usize = Self::Transform as usize + 1;

    pub fn to_replay(blocks: usize, info: &DeviceInfo) -> Self {
        // Without NVIDIA's shuffles, a wide group's scans would need too much local memory.
        if info.runs_ptx && blocks <= info.compute_units as usize { Self::LzReplayWide } else { Self::LzReplay }
    }

    fn text(self) -> &'static str {
        match self {
            Self::Huffman => sources!("group", "huffman_code", "huffman_encode", "huffman_decode"),
            Self::LzDeal => sources!("group", "lz_sequence", "lz_deal"),
            Self::LzFind => sources!("group", "lz_sequence", "lz_find"),
            Self::LzParse => sources!("group", "lz_sequence", "lz_match", "lz_parse"),
            Self::LzEmit => sources!("group", "lz_sequence", "lz_emit"),
            Self::LzReplay | Self::LzReplayWide => sources!("group", "lz_sequence", "lz_replay"),
            Self::SymbolsEncode => sources!("group", "grouping", "symbols_encode"),
            Self::SymbolsDecode => sources!("group", "symbols_decode"),
            Self::Transform => sources!("group", "grouping", "transform", "planes", "bitpack"),
        }
    }

    /// A power of two, at most `limit`.
    pub fn group_size(self, info: &DeviceInfo, limit: usize) -> usize {
        let preferred = match self {
            Self::Huffman | Self::LzDeal | Self::SymbolsDecode => 128,
            Self::LzEmit => 64,
            // A CPU runs the work-items one after another, so a wide group only repeats work.
            Self::LzFind if info.kind == DeviceKind::Cpu => 8,
            // Its GPUs hold twice as many teams as groups.
            Self::LzParse if info.runs_ptx => 64,
            Self::LzFind | Self::LzParse => 32,
            Self::LzReplayWide => 512,
            Self::LzReplay | Self::SymbolsEncode | Self::Transform => 256,
        };
        1 << limit.min(info.largest_group).min(preferred).ilog2()
    }

    /// `scrambles` makes atomics land out of order, as they may on some device, so that tests reach that case.
    pub fn build(self, context: &Context, info: &DeviceInfo, group_size: usize, scrambles: bool) -> Result<Program> {
        // Without -w, some drivers print their compiler's remarks on standard error.
        let mut options = format!("-cl-std=CL1.2 -w -DGROUP={group_size}u");
        options.extend(CONSTANTS.iter().map(|(name, value)| format!(" -D{name}={value}u")));
        if info.runs_ptx {
            options += " -DNVIDIA";
        }
        if scrambles {
            options += " -DSCRAMBLED";
        }
        let grouping = |space, keys| format!(" -DWIDE_SUMS -DGROUPING_SPACE={space} -DMOST_KEYS={keys}u");
        options += &match self {
            Self::Huffman | Self::LzDeal | Self::LzFind | Self::LzParse => String::new(),
            Self::LzEmit | Self::LzReplay | Self::LzReplayWide | Self::SymbolsDecode => " -DWIDE_SUMS".into(),
            Self::SymbolsEncode => grouping("global", super::symbols::MOST_CANDIDATES),
            Self::Transform => grouping("local", transform::MOST_DISTINCT),
        };
        super::cache::build(context, info, self.text(), &options)
    }
}
