//! Assembles the kernels' sources into programs. Each program has its own work-group size, and is built on first use.

use ocl::core::{self, Context, KernelWorkGroupInfo, KernelWorkGroupInfoResult, Program, ProgramInfo};

use super::cache;
use super::discover::MIN_GROUP;
use crate::api::Result;
use crate::codec::lz::optimal;
use crate::codec::{huffman, lz, symbols, transform};
use crate::opencl::stages::{lz_batch, lz_lazy, lz_optimal};
use crate::opencl::{DeviceInfo, DeviceKind, failure};

/// Programs are small, so that each can be built and cached within one job, and so that no job builds kernels that
/// only other data needs.
#[derive(Clone, Copy, Debug)]
pub(crate) enum KernelProgram {
    Probe,
    HuffmanEncode,
    HuffmanDecode,
    LzDeal,
    LzFind,
    LzParse,
    /// `LzDeal` and `LzFind` for the large tables of the optimal search.
    LzDealWide,
    LzFindWide,
    LzOffer,
    LzPrice,
    LzPath,
    LzEmit,
    /// `LzEmit` with the local memory that the optimal search's short matches may need.
    LzEmitDense,
    LzReplay,
    /// `LzReplay` with larger work-groups, which is faster when there are too few blocks to fill the device.
    LzReplayWide,
    Crc,
    SymbolsEncode,
    SymbolsDecode,
    PlanesSplit,
    PlanesJoin,
    BitpackCensus,
    BitpackPack,
    BitpackUnpack,
    MachineCode,
    Copy,
}

pub(crate) struct Built {
    pub program: Program,
    pub group_size: usize,
    pub is_cached: bool,
}

macro_rules! sources {
    ($($name:literal),*) => { concat!($(include_str!(concat!("../../../kernels/", $name, ".cl"))),*) };
}

const CONSTANTS: &[(&str, usize)] = &[
    ("MAX_CODE_BITS", huffman::MAX_CODE_BITS),
    ("DIRECTORY_ENTRY", huffman::DIRECTORY_ENTRY),
    ("RAW_MARGIN_LOG", huffman::RAW_MARGIN_LOG),
    ("SPLIT_SIZE", lz::SPLIT_SIZE),
    ("LZ_HEADER_SIZE", lz::HEADER_SIZE),
    ("MIN_MATCH", lz::MIN_MATCH),
    ("MAX_SPLIT_SEQUENCES", lz::MAX_SPLIT_SEQUENCES),
    ("LAST_OFFSET_CODE", lz::LAST_OFFSET_CODE),
    ("LITERAL_FIELD_BITS", lz::LITERAL_FIELD_BITS as usize),
    ("DIRECT_LITERALS", lz::LITERAL_FIELD.direct_values),
    ("DIRECT_LENGTHS", lz::MATCH_FIELD.direct_values),
    ("HASHED_BYTES", lz::HASHED_BYTES),
    ("HASH_FACTOR_0", lz::HASH_FACTORS[0] as usize),
    ("HASH_FACTOR_1", lz::HASH_FACTORS[1] as usize),
    ("GAIN_PER_BYTE", lz::GAIN_PER_BYTE),
    ("LAZY_MARGIN", lz::LAZY_MARGIN),
    ("MAX_OFFERS", optimal::MAX_OFFERS),
    ("REGION_SPLITS", optimal::REGION_SPLITS),
    ("ROLLING_FACTOR", optimal::ROLLING_FACTOR as usize),
    ("BIT", optimal::BIT as usize),
    ("FIRST_PRICE", optimal::FIRST_PRICE as usize),
    ("RUN_EXTENSION_PRICE", optimal::RUN_EXTENSION_PRICE as usize),
    ("MATCH_PENALTY", optimal::MATCH_PENALTY as usize),
    ("FULL_WEIGHT", optimal::FULL_WEIGHT as usize),
    ("LEAST_WEIGHT", optimal::LEAST_WEIGHT as usize),
    ("COST_SHIFT", optimal::COST_SHIFT as usize),
    ("UNREACHED", optimal::UNREACHED as usize),
    ("SHALLOWEST_SORTED", lz_lazy::SHALLOWEST_SORTED),
    ("TILE_BITS", lz_batch::TILE_BITS),
    ("DEALT_RUN", lz_lazy::DEALT_RUN),
    ("CRC_CHUNK", crate::opencl::stages::crc::CHUNK_SIZE),
    ("SPLIT_ELEMENTS", transform::SPLIT_ELEMENTS),
    ("ROTATED", transform::Mapping::Rotated as usize),
    ("DELTA", transform::Mapping::Delta as usize),
    ("CODE_SPLIT_SIZE", transform::CODE_SPLIT_SIZE),
    ("STRETCH_SIZE", transform::STRETCH_SIZE),
    ("X86_ADDRESS_BITS", transform::X86_ADDRESS_BITS as usize),
    ("SYMBOLS_SPLIT_SIZE", symbols::SPLIT_SIZE),
    ("PIECE_SIZE", symbols::PIECE_SIZE),
    ("ESCAPE", symbols::ESCAPE as usize),
    ("BUCKET_FACTOR", symbols::BUCKET_FACTOR as usize),
    ("ROUNDS", symbols::ROUNDS),
    ("SAMPLE_WINDOW", symbols::SAMPLE_WINDOW),
    ("SAMPLE_WINDOWS", symbols::SAMPLE_WINDOWS),
    ("SINGLE_BYTE_WEIGHT", symbols::SINGLE_BYTE_WEIGHT),
];

impl KernelProgram {
    pub const ALL: [Self; Self::Copy as usize + 1] = [
        Self::Probe,
        Self::HuffmanEncode,
        Self::HuffmanDecode,
        Self::LzDeal,
        Self::LzFind,
        Self::LzParse,
        Self::LzDealWide,
        Self::LzFindWide,
        Self::LzOffer,
        Self::LzPrice,
        Self::LzPath,
        Self::LzEmit,
        Self::LzEmitDense,
        Self::LzReplay,
        Self::LzReplayWide,
        Self::Crc,
        Self::SymbolsEncode,
        Self::SymbolsDecode,
        Self::PlanesSplit,
        Self::PlanesJoin,
        Self::BitpackCensus,
        Self::BitpackPack,
        Self::BitpackUnpack,
        Self::MachineCode,
        Self::Copy,
    ];

    /// Whether a batch of so many blocks is replayed by `LzReplayWide`.
    pub fn replays_wide(blocks: usize, info: &DeviceInfo) -> bool {
        // Without NVIDIA's shuffles, a wide group's scans would need too much local memory.
        info.runs_ptx && blocks <= info.compute_units as usize
    }

    fn text(self) -> &'static str {
        match self {
            Self::Probe => sources!("group", "probe"),
            Self::HuffmanEncode => sources!("group", "huffman_code", "huffman_encode"),
            Self::HuffmanDecode => sources!("group", "huffman_code", "huffman_decode"),
            Self::LzDeal => sources!("group", "lz_sequence", "lz_deal"),
            Self::LzFind | Self::LzFindWide => sources!("group", "lz_sequence", "lz_find"),
            Self::LzParse => sources!("group", "lz_sequence", "lz_match", "lz_parse"),
            Self::LzDealWide => sources!("group", "lz_sequence", "lz_deal_wide"),
            Self::LzOffer => sources!("group", "lz_sequence", "lz_optimal", "lz_offer"),
            Self::LzPrice => sources!("group", "lz_sequence", "lz_optimal", "lz_price"),
            Self::LzPath => sources!("group", "lz_sequence", "lz_match", "lz_optimal", "lz_path"),
            Self::LzEmit | Self::LzEmitDense => sources!("group", "lz_sequence", "lz_emit"),
            Self::LzReplay | Self::LzReplayWide => sources!("group", "lz_sequence", "lz_replay"),
            Self::SymbolsEncode => sources!("group", "grouping", "symbols_encode"),
            Self::SymbolsDecode => sources!("group", "symbols_decode"),
            Self::Crc => sources!("group", "crc"),
            Self::PlanesSplit => sources!("group", "transform", "planes_split"),
            Self::PlanesJoin => sources!("group", "transform", "planes_join"),
            Self::BitpackCensus => sources!("group", "grouping", "transform", "bitpack_census"),
            Self::BitpackPack => sources!("group", "transform", "bitpack", "bitpack_pack"),
            Self::BitpackUnpack => sources!("group", "transform", "bitpack", "bitpack_unpack"),
            Self::MachineCode => sources!("group", "machine_code"),
            Self::Copy => sources!("group", "copy"),
        }
    }

    /// Whether the cache on disk has a binary of this program for some device. Asking needs no driver.
    pub fn is_cached(self) -> bool {
        cache::has_any_binary(self.text())
    }

    fn preferred_group_size(self, info: &DeviceInfo) -> usize {
        match self {
            Self::HuffmanEncode | Self::HuffmanDecode | Self::LzDeal | Self::SymbolsDecode => 128,
            Self::LzEmit | Self::LzEmitDense | Self::MachineCode => 64,
            // A CPU runs the work-items one after another, so a wide group only repeats work.
            Self::LzDealWide | Self::LzFind | Self::LzFindWide | Self::LzPath if info.kind == DeviceKind::Cpu => 8,
            // NVIDIA's GPUs can keep twice as many warps resident as work-groups, so each group gets two warps.
            Self::LzParse | Self::LzPath if info.runs_ptx => 64,
            Self::LzDealWide if info.runs_ptx => 128,
            Self::Probe | Self::LzDealWide | Self::LzFind | Self::LzFindWide | Self::LzParse | Self::LzPath => 32,
            Self::LzReplayWide => 512,
            _ => 256,
        }
    }

    /// Builds the program with the largest suitable work-groups. A `test_limit` caps their size, and also makes atomics
    /// take effect out of order, as they may on some devices.
    pub fn build(self, context: &Context, info: &DeviceInfo, test_limit: Option<usize>) -> Result<Built> {
        let mut limit = self.preferred_group_size(info).min(info.largest_group).min(test_limit.unwrap_or(usize::MAX));
        while limit >= MIN_GROUP {
            let group_size = 1 << limit.ilog2();
            let options = self.options(info, group_size, test_limit.is_some());
            let (program, is_cached) = cache::build(context, info, self.text(), &options)?;
            // NVIDIA's compiler fits a kernel to the group that it requires, whatever limit the driver then names.
            let largest = if info.runs_ptx { None } else { largest_group(&program, info) };
            match largest {
                Some(largest) if largest < group_size => limit = largest,
                _ => return Ok(Built { program, group_size, is_cached }),
            }
        }
        Err(failure("build the kernels", "their work-groups would be too small"))
    }

    fn options(self, info: &DeviceInfo, group_size: usize, scrambles: bool) -> String {
        // Without -w, some drivers print their compiler's remarks on standard error.
        let mut options = format!("-cl-std=CL1.2 -w -D GROUP={group_size}u");
        options.extend(CONSTANTS.iter().map(|(name, value)| format!(" -D {name}={value}u")));
        let (slot_bits, bucket_bits) = match self {
            Self::LzDealWide | Self::LzFindWide => (optimal::MAX_WIDE_SLOT_BITS, lz_optimal::BUCKET_BITS),
            _ => (lz::MAX_SLOT_BITS, lz_lazy::BUCKET_BITS),
        };
        options += &format!(" -D MAX_SLOT_BITS={slot_bits}u -D BUCKET_BITS={bucket_bits}u");
        if info.runs_ptx {
            options += " -D NVIDIA";
        }
        if scrambles {
            options += " -D SCRAMBLED";
        }
        let emitting = |shortest| format!(" -D WIDE_SUMS -D SHORTEST_NEW_MATCH={shortest}u");
        let grouping = |space, keys| format!(" -D WIDE_SUMS -D GROUPING_SPACE={space} -D MAX_KEYS={keys}u");
        options
            + &match self {
                Self::LzFindWide => " -D RELATIVE_TAGS".into(),
                Self::LzEmit => emitting(lz::HASHED_BYTES),
                Self::LzEmitDense => emitting(lz::MIN_MATCH),
                Self::LzReplay | Self::LzReplayWide | Self::SymbolsDecode | Self::PlanesJoin => " -D WIDE_SUMS".into(),
                Self::SymbolsEncode => grouping("global", crate::opencl::stages::symbols::MAX_CANDIDATES),
                Self::BitpackCensus => grouping("local", transform::MAX_DISTINCT),
                _ => String::new(),
            }
    }
}

/// Returns the largest work-group that all of the program's kernels allow, or `None` if the driver does not say. A
/// kernel that needs many registers may allow smaller groups than its device does.
fn largest_group(program: &Program, info: &DeviceInfo) -> Option<usize> {
    let of_kernel = |name| {
        let kernel = core::create_kernel(program, name).ok()?;
        match core::get_kernel_work_group_info(&kernel, info.handles.1, KernelWorkGroupInfo::WorkGroupSize) {
            Ok(KernelWorkGroupInfoResult::WorkGroupSize(size)) => Some(size),
            _ => None,
        }
    };
    core::get_program_info(program, ProgramInfo::KernelNames).ok()?.to_string().split(';').filter_map(of_kernel).min()
}
