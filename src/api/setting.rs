//! Ties a message to the option that would change its outcome, so that a front end can name that in its own terms.

use std::fmt;

use super::error::{Error, KeyProblem};
use super::notice::{Notice, NoticeKind};

/// The start of the message of each [`Error::Usage`] that is about one setting. That variant holds nothing but text.
const SUBJECTS: [(Setting, &str); 3] = [
    (Setting::Memory, "the memory limit"),
    (Setting::DeviceMemory, "the device memory limit"),
    (Setting::StdinName, "the name for standard input"),
];

/// Actions of [`Error::Io`] that a setting bears on.
pub(crate) const SPOOL_DATA: &str = "spool data";
pub(crate) const START_A_THREAD: &str = "start a thread";

/// Reasons of a [`NoticeKind::Skipped`] that a setting bears on.
pub(crate) const IS_A_LINK: &str = "it is a symbolic link";
pub(crate) const DEVICE_NODE_SKIPPED: &str = "a device node is restored only when all metadata is preserved";

/// An option that an error or a notice is about. Each variant is named after a field of the options.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Setting {
    /// [`EngineOptions::device`](crate::EngineOptions::device).
    Device,
    /// [`EngineOptions::threads`](crate::EngineOptions::threads).
    Threads,
    /// [`EngineOptions::memory`](crate::EngineOptions::memory).
    Memory,
    /// [`EngineOptions::device_memory`](crate::EngineOptions::device_memory).
    DeviceMemory,
    /// [`CreateOptions::stdin_name`](crate::CreateOptions::stdin_name).
    StdinName,
    /// [`ReadOptions::temp_dir`](crate::ReadOptions::temp_dir).
    TempDir,
    /// [`ReadOptions::base_paths`](crate::ReadOptions::base_paths).
    BasePaths,
    /// [`ExtractOptions::existing`](crate::ExtractOptions::existing).
    Existing,
    /// [`ExtractOptions::max_size`](crate::ExtractOptions::max_size).
    MaxSize,
    /// [`ExtractOptions::preserve_all`](crate::ExtractOptions::preserve_all).
    PreserveAll,
    /// A passphrase in [`ReadOptions::keys`](crate::ReadOptions::keys).
    Passphrase,
    /// An identity in [`ReadOptions::keys`](crate::ReadOptions::keys).
    Identity,
    /// [`WalkOptions::dereference`](crate::WalkOptions::dereference), or [that of `cat`](crate::CatOptions::dereference).
    Dereference,
}

impl Error {
    /// A usage error whose message is the name of `setting`, followed by `predicate`.
    pub(crate) fn bad_setting(setting: Setting, predicate: impl fmt::Display) -> Self {
        let subject = SUBJECTS.iter().find(|(named, _)| *named == setting).map_or("a setting", |(_, subject)| subject);
        Self::Usage(format!("{subject} {predicate}"))
    }

    /// The option that could avoid this error, if there is one.
    pub fn setting(&self) -> Option<Setting> {
        match self {
            Self::Usage(text) => SUBJECTS.iter().find(|(_, subject)| text.starts_with(subject)).map(|found| found.0),
            Self::Io { action: SPOOL_DATA, .. } => Some(Setting::TempDir),
            Self::Io { action: START_A_THREAD, .. } => Some(Setting::Threads),
            Self::MissingBase { .. } => Some(Setting::BasePaths),
            Self::Key { problem: KeyProblem::NoPassphrase, .. } => Some(Setting::Passphrase),
            Self::Key { problem: KeyProblem::NoIdentity, .. } => Some(Setting::Identity),
            Self::Device(_) => Some(Setting::Device),
            Self::TooLarge { .. } => Some(Setting::MaxSize),
            _ => None,
        }
    }
}

impl Notice {
    /// The option that could avoid this notice, if there is one.
    pub fn setting(&self) -> Option<Setting> {
        match self.kind {
            NoticeKind::ArraysNotKept(_) => Some(Setting::TempDir),
            NoticeKind::LinkLeadsOutside | NoticeKind::Skipped(IS_A_LINK) => Some(Setting::Dereference),
            NoticeKind::Exists => Some(Setting::Existing),
            NoticeKind::NotPreserved | NoticeKind::Skipped(DEVICE_NODE_SKIPPED) => Some(Setting::PreserveAll),
            _ => None,
        }
    }
}
