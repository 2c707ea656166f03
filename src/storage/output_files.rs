//! The files that an output writes or replaces, so that a job can keep them apart from its inputs.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::format::header::MAGIC;
use crate::sys::file::known_file::KnownFile;

/// The files that a walk must leave out, because the job writes them.
#[derive(Clone, Default)]
pub(crate) struct Exclusions {
    /// The name of the file being written, if it has one. The user never sees that file.
    pub temporary_name: Option<String>,
    pub output: Option<OutputFile>,
}

/// A file that is already there, and that the job will write to or replace.
#[derive(Clone)]
pub(crate) struct OutputFile {
    pub file: KnownFile,
    pub content: OldContent,
    /// Only this name of it is replaced, so its other names keep the content.
    pub is_replaced: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OldContent {
    Nothing,
    Archive,
    /// It has an archive's usual ending, and may be one whose start is damaged.
    NamedLikeArchive,
    Other,
}

impl OutputFile {
    /// `path` leads to the file. A descriptor that is open for writing could not read it.
    pub fn new(file: KnownFile, path: &Path, is_replaced: bool) -> Self {
        let mut start = [0; MAGIC.len()];
        let content = match file.status.size {
            0 => OldContent::Nothing,
            _ if File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == MAGIC => {
                OldContent::Archive
            }
            _ if path.extension().is_some_and(|ending| ending == "wpk") => OldContent::NamedLikeArchive,
            _ => OldContent::Other,
        };
        Self { file, content, is_replaced }
    }
}
