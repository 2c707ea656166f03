//! Streams in the formats of other compressors, as a tar or a zip's member has them: gzip, zstd, xz, bzip2 and lz4.

pub(crate) mod memory;
pub(crate) mod read;
pub(crate) mod write;
