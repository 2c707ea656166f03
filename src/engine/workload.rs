//! Describes the coding that a job needs, so that its memory and kernels can be prepared.

use crate::api::Compression;
use crate::codec::block_size_of;
use crate::codec::lz::Search;
use crate::opencl::{BlockDemand, Coder, ProgramSet};

/// Whether a job encodes or decodes, and with which settings.
#[derive(Clone, Copy)]
pub(crate) enum Workload {
    Encode(Compression),
    Decode { block_size: usize },
}

impl Workload {
    /// The programs that most of the job's blocks will need.
    pub fn usual_programs(self) -> ProgramSet {
        match self {
            Self::Encode(compression) => ProgramSet::usual_encoding(compression),
            Self::Decode { .. } => ProgramSet::USUAL_DECODING,
        }
    }

    /// How an encoding job looks for matches.
    pub fn search(self) -> Option<Search> {
        if let Self::Encode(compression) = self { Some(Search::of(compression.level)) } else { None }
    }

    pub fn block_demand(self) -> BlockDemand {
        let coder = match self.search() {
            None => Coder::Decoder,
            Some(Search::Lazy(_)) => Coder::LazyEncoder,
            Some(Search::Optimal(_)) => Coder::OptimalEncoder,
        };
        BlockDemand { size: self.block_size(), coder }
    }

    pub fn block_size(self) -> usize {
        match self {
            Self::Encode(compression) => block_size_of(compression),
            Self::Decode { block_size } => block_size,
        }
    }
}
