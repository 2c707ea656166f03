//! Keeps an archive out of itself, and keeps it from replacing one of its sources.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::item::Item;
use super::same_file::KnownFile;
use crate::format::header::MAGIC;
use crate::{Error, Result};

/// The files that a walk must leave out, because the job writes them.
#[derive(Clone, Default)]
pub(crate) struct Exclusions {
    /// The name of the file being written, if it has one. The user never sees that file.
    pub(super) temporary_name: Option<String>,
    pub(super) output: Option<OutputFile>,
}

/// A file that is already there, and that the job will write to or replace.
#[derive(Clone)]
pub(super) struct OutputFile {
    pub file: KnownFile,
    content: Content,
    /// Only this name of it is replaced, so its other names keep the content.
    is_replaced: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Nothing,
    Archive,
    /// It has an archive's usual ending, and may be one whose start is damaged.
    NamedLikeArchive,
    Other,
}

impl OutputFile {
    /// `path` leads to the file. A descriptor that is open for writing could not read it.
    pub fn new(file: KnownFile, path: &Path, size: u64, is_replaced: bool) -> Self {
        let mut start = [0; MAGIC.len()];
        let content = match size {
            0 => Content::Nothing,
            _ if File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == MAGIC => {
                Content::Archive
            }
            _ if path.extension().is_some_and(|ending| ending == "wpk") => Content::NamedLikeArchive,
            _ => Content::Other,
        };
        Self { file, content, is_replaced }
    }
}

impl Exclusions {
    pub(super) fn is_the_temporary(&self, item: &Item) -> bool {
        self.temporary_name.as_ref().is_some_and(|name| name.as_bytes() == &*item.leaf)
    }

    pub(super) fn is_the_archive(&self, item: &Item) -> bool {
        let Some(output) = self.output.as_ref().filter(|output| output.file.is_item(item)) else { return false };
        let has_another_name = || item.has_other_names && item.source().canonicalize().ok() != output.file.real_path;
        !(output.is_replaced && output.content != Content::Other && has_another_name())
    }

    /// Call this if the walk has met the output, at `path`. An earlier archive in the tree may be replaced, as a
    /// repeated backup needs, but nothing else that the user has asked to store.
    pub fn check_replaceable(&self, path: &Path, is_named: bool, is_only_source: bool) -> Result<()> {
        match self.output.as_ref().map_or(Content::Nothing, |output| output.content) {
            Content::Nothing => Ok(()),
            Content::Archive if !(is_named && is_only_source) => Ok(()),
            Content::NamedLikeArchive if !is_named => Ok(()),
            _ => Err(Error::IsInput(path.into())),
        }
    }
}
