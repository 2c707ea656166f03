//! What a job asks of the engines.

use crate::api::Compression;
use crate::codec::block_size_of;

/// What a job asks of the engines.
#[derive(Clone, Copy)]
pub(crate) enum Workload {
    Encode(Compression),
    Decode { block_size: usize },
}

impl Workload {
    pub fn block_size(self) -> usize {
        match self {
            Self::Encode(compression) => block_size_of(compression),
            Self::Decode { block_size } => block_size,
        }
    }
}
