//! A streaming file archiver whose blocks are coded by OpenCL kernels or by a native CPU engine,
//! with identical bytes.
//!
//! | to | use |
//! |---|---|
//! | write an archive of paths | [`create`] |
//! | write one of any readers | [`build`] |
//! | restore, check or list one | [`extract`], [`verify`], [`compare`], [`list`] |
//! | stream its entries | [`read`] |
//! | read and seek in one member | [`Archive`] |
//! | watch or stop a job | [`Control`] |
//!
//! The library prints nothing. A job reports trouble with single entries as a [`Notice`] and goes on;
//! an [`Error`] ends it.
//!
//! ```
//! use warpack::{CreateOptions, ExtractOptions, Input, Output};
//!
//! let scratch = tempfile::tempdir()?;
//! let archive = scratch.path().join("kernels.wpk");
//! let mut warn = |notice| eprintln!("{notice}");
//! warpack::create(Output::path(&archive), &["kernels"], &CreateOptions::default(), &mut warn)?;
//! warpack::extract(Input::path(&archive), scratch.path(), &ExtractOptions::default(), &mut warn)?;
//! assert!(scratch.path().join("kernels/group.cl").is_file());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(not(target_os = "linux"))]
compile_error!("warpack runs only on Linux");

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct ReadmeExamples;

mod acl;
mod analyze;
mod archive;
mod bench;
mod buffer;
mod codec;
mod control;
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
mod patterns;
mod pipeline;
mod read;
#[cfg(target_arch = "x86_64")]
mod simd;
mod sync;
#[cfg(feature = "tar")]
mod tar;
#[cfg(test)]
mod testing;
mod write;

pub use analyze::{Analysis, analyze};
pub use archive::{
    Archive, ArchiveInfo, BlockInfo, Difference, DifferenceKind, Input, MemberReader, Output, Summary, cat, compare,
    extract, info, list, read, verify,
};
pub use bench::{Measurement, Speeds, bench};
pub use control::{Control, Progress};
pub use entry::{Attribute, DeviceNumber, Entry, EntryKind, FileState, Owner, Timestamp};
pub use error::{Damage, Error, Result};
pub use escape::{escaped, quoted};
pub use format::identity::Identity;
pub use fs::blocking::Blocking;
pub use notice::{Notice, NoticeKind, Severity};
pub use opencl::{DeviceInfo, DeviceKind, devices};
pub use options::{
    BlockSize, Codec, Compression, CreateOptions, DeviceChoice, EngineOptions, Existing, ExtractOptions, Level,
    ReadOptions, WalkOptions,
};
pub use pipeline::{Activity, DeviceUsage, Usage};
pub use read::entries::Entries;
#[cfg(feature = "tar")]
pub use tar::{ToTarOptions, from_tar, to_tar};
pub use write::{Builder, build, create};
