//! A streaming file archiver whose blocks are coded by OpenCL kernels or by a native CPU engine,
//! with identical bytes.
//!
//! ```
//! use warpack::{CreateOptions, ExtractOptions, Input, Output};
//!
//! let scratch = tempfile::tempdir()?;
//! let archive = scratch.path().join("kernels.wpk");
//! let mut warn = |notice| eprintln!("{notice}");
//! warpack::create(Output::Path(&archive), &["kernels"], &CreateOptions::default(), &mut warn)?;
//! warpack::extract(Input::Path(&archive), scratch.path(), &ExtractOptions::default(), &mut warn)?;
//! assert!(scratch.path().join("kernels/group.cl").is_file());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod analyze;
mod archive;
mod bench;
mod codec;
mod entry;
mod error;
mod escape;
mod format;
mod fs;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod notice;
mod opencl;
mod options;
mod pipeline;
#[cfg(target_arch = "x86_64")]
mod simd;
#[cfg(test)]
mod testing;

pub use analyze::{Analysis, analyze};
pub use archive::{ArchiveInfo, BlockInfo, Input, Output, Summary, create, extract, info, list, verify};
pub use bench::{Measurement, Speeds, bench};
pub use entry::{Entry, EntryKind, FileState, Timestamp};
pub use error::{Error, Result};
pub use escape::escaped;
pub use notice::{Notice, NoticeKind, Severity};
pub use opencl::{DeviceInfo, DeviceKind, devices};
pub use options::{
    BlockSize, Codec, Compression, CreateOptions, DeviceChoice, EngineOptions, Existing, ExtractOptions, Level,
};
pub use pipeline::{Activity, Usage};
