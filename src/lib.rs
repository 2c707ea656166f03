//! A streaming file archiver whose blocks are coded by OpenCL kernels or by a native CPU engine,
//! with identical bytes.
//!
//! | to | use |
//! |---|---|
//! | write an archive of paths | [`create`] |
//! | write one entry by entry | [`Writer`] |
//! | change one, or merge several | [`add`], [`delete`], [`join`] |
//! | restore, check or list one | [`extract`], [`verify`], [`compare`], [`list`] |
//! | tell what has changed between two | [`Engine::diff`] |
//! | search its files on all threads | [`Engine::search`] |
//! | mend a damaged one | [`repair`] |
//! | encrypt one, and open it | [`Encryption`], [`Keys`] |
//! | stream its entries | [`read`] |
//! | look up, list and read its files at any offset | [`Archive`] |
//! | decode large ranges into your own memory, or a GPU's | [`Engine::load`] |
//! | keep threads and devices across jobs | [`Engine`] |
//! | spread a job over a cluster | [`Engine::plan_create`], [`Engine::plan_extract`], [`Engine::plan_verify`] |
//! | keep archives in storage of your own | [`Storage`], [`Sink`] |
//! | reach URLs through a client of your own | [`Remote`] |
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
#[doc = include_str!("../docs/library.md")]
struct ManualExamples;

mod api;
mod codec;
#[cfg(feature = "tar")]
mod compressed;
mod engine;
mod format;
mod frames;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod opencl;
mod ops;
mod patterns;
mod pipeline;
mod reader;
mod storage;
mod sys;
#[cfg(feature = "tar")]
mod tar;
#[cfg(test)]
mod testing;
mod tree;
mod writer;
#[cfg(feature = "zip")]
mod zip;

pub use api::{
    Activity, Attribute, Base, BlockSize, Codec, Compression, Control, CreateOptions, Damage, DeviceChoice,
    DeviceNumber, DeviceUsage, Difference, DifferenceKind, Encryption, EngineOptions, Entry, EntryKind, EntryOverrides,
    Error, Existing, ExtractOptions, FileState, Identity, KeyProblem, Keys, Level, Notice, NoticeKind, Object,
    ObjectStore, Owner, Parity, Passphrase, Progress, ReadOptions, Recipient, Remote, Replace, Result, Setting,
    Severity, Summary, Timestamp, Upload, Url, Usage, VolumeSize, WalkOptions, escaped, parse_group, parse_size,
    parse_user, quoted, version_control_patterns,
};
pub use engine::{Engine, PreparedDevice};
pub use opencl::{DeviceInfo, DeviceKind, devices};
#[cfg(feature = "zip")]
pub use ops::from_zip;
pub use ops::{
    Analysis, ArchiveInfo, BlockInfo, Builder, CatOptions, ClusterTask, CreatePlan, ExtractPlan, Finished, Measurement,
    Speeds, Writer, add, analyze, bench, build, cat, compare, create, delete, extract, info, join, list, read, repair,
    verify,
};
#[cfg(feature = "tar")]
pub use ops::{ToTarOptions, from_tar, to_tar};
pub use reader::archive::destination::Portion;
pub use reader::archive::load::Loaded;
pub use reader::archive::{Archive, MemberReader};
pub use reader::decode::entries::Entries;
pub use reader::decode::parts::ContentPart;
#[cfg(feature = "key-files")]
pub use storage::KeyFile;
pub use storage::{FileStorage, Input, Output, SharedBytes, Sink, Storage};
pub use sys::cuda::memory::CudaMemory;
pub use sys::file::blocking::Blocking;
