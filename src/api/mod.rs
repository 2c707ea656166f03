//! The plain types that all layers share, most of which are public.

mod control;
mod difference;
mod entry;
mod error;
mod escape;
mod identity;
mod keys;
mod notice;
mod options;
pub(crate) mod path;
mod remote;
pub(crate) mod setting;
mod summary;
mod unfinished;
mod url;

pub use control::{Control, Progress};
pub use difference::{Difference, DifferenceKind};
pub use entry::{Attribute, DeviceNumber, Entry, EntryKind, FileState, Owner, Timestamp};
pub use error::{Damage, Error, KeyProblem, Result};
pub use escape::{escaped, quoted};
pub use identity::{Base, Identity};
pub use keys::{Keys, Passphrase};
pub use notice::{Notice, NoticeKind, Severity};
pub use options::{
    BlockSize, Codec, Compression, CreateOptions, DeviceChoice, Encryption, EngineOptions, EntryOverrides, Existing,
    ExtractOptions, Level, Parity, ReadOptions, Recipient, VolumeSize, WalkOptions, parse_group, parse_size,
    parse_user, version_control_patterns,
};
pub use remote::{Object, ObjectStore, Remote, Replace, Upload};
pub use setting::Setting;
pub use summary::{Activity, DeviceUsage, Summary, Usage};
pub use url::Url;

pub(crate) use error::{IoContext, catch_damage};
pub(crate) use keys::ArchiveKey;
pub(crate) use options::{BLOCK_SIZES, KeySource};
