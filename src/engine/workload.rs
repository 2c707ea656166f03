//! Describes the coding that a job needs, so that its memory and kernels can be prepared.

use crate::api::Compression;
use crate::codec::block_size_of;
use crate::codec::lz::Search;
use crate::opencl::{BlockDemand, Coder, DeviceInfo, ProgramSet};
use crate::sys::cuda::context::Uuid;

/// Whether a job encodes or decodes, and with which settings.
#[derive(Clone, Copy)]
pub(crate) enum Workload {
    Encode(Compression),
    Decode {
        block_size: usize,
    },
    /// Decoding into the memory of one CUDA device.
    DecodeToCuda {
        block_size: usize,
        gpu: Uuid,
    },
}

impl Workload {
    /// The programs that most of the job's blocks will need.
    pub fn usual_programs(self) -> ProgramSet {
        match self {
            Self::Encode(compression) => ProgramSet::usual_encoding(compression),
            Self::Decode { .. } => ProgramSet::USUAL_DECODING,
            Self::DecodeToCuda { .. } => ProgramSet::USUAL_DECODING | ProgramSet::PLANES_DECODING,
        }
    }

    /// Whether the device is of any use to the job.
    pub fn suits(self, device: &DeviceInfo) -> bool {
        if let Self::DecodeToCuda { gpu, .. } = self { device.shares_memory_with(gpu) } else { true }
    }

    /// How an encoding job looks for matches.
    pub fn search(self) -> Option<Search> {
        if let Self::Encode(compression) = self { Some(Search::of(compression.level)) } else { None }
    }

    pub fn block_demand(self) -> BlockDemand {
        let coder = match self.search() {
            None if matches!(self, Self::DecodeToCuda { .. }) => Coder::CudaDecoder,
            None => Coder::Decoder,
            Some(Search::Lazy(_)) => Coder::LazyEncoder,
            Some(Search::Optimal(_)) => Coder::OptimalEncoder,
        };
        BlockDemand { size: self.block_size(), coder }
    }

    pub fn block_size(self) -> usize {
        match self {
            Self::Encode(compression) => block_size_of(compression),
            Self::Decode { block_size } | Self::DecodeToCuda { block_size, .. } => block_size,
        }
    }
}
