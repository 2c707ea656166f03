//! Describes the coding that a job needs, so that its memory and kernels can be prepared.

use crate::api::Compression;
use crate::codec::block_size_of;
use crate::opencl::ProgramSet;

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
            Self::Encode(compression) => ProgramSet::usual_encoding(compression.codec),
            Self::Decode { .. } => ProgramSet::USUAL_DECODING,
        }
    }

    pub fn block_size(self) -> usize {
        match self {
            Self::Encode(compression) => block_size_of(compression),
            Self::Decode { block_size } => block_size,
        }
    }
}
