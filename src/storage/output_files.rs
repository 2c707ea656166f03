//! Describes the files that an output writes or replaces, so that a job can keep them apart from its inputs.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use crate::api::Control;
use crate::format::header::MAGIC;
use crate::sys::file::known_file::KnownFile;

/// The files that a walk must leave out, because the job writes them.
#[derive(Clone, Default)]
pub(crate) struct Exclusions {
    /// This knows the names of the files being written, if they have any. The user never sees those.
    pub control: Control,
    pub outputs: Arc<[OutputFile]>,
}

/// A file that is already there, and that the job will write to or replace.
#[derive(Clone)]
pub(crate) struct OutputFile {
    pub file: KnownFile,
    pub content: OldContent,
    /// Whether the job replaces one name of the file, which leaves the content under any other names.
    pub is_replaced: bool,
}

/// What an output file holds before the job writes to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OldContent {
    Nothing,
    Archive,
    /// The name ends in `.wpk`, so the file may be an archive whose start is damaged.
    NamedLikeArchive,
    Other,
}

impl OutputFile {
    /// The file's start is read through `path`, because the job's own descriptor may be open only for writing.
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
