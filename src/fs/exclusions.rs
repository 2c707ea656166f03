//! Keeps an archive out of itself, and keeps it from replacing one of its sources.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::item::Item;
use super::same_file::KnownFile;
use super::walk::Tree;
use crate::format::header::MAGIC;
use crate::{CreateOptions, Error, NoticeKind, Result};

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
    pub fn new(file: KnownFile, path: &Path, is_replaced: bool) -> Self {
        let mut start = [0; MAGIC.len()];
        let content = match file.status.size {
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

    /// Fails if the output is among the sources. An earlier archive there may be replaced, as a repeated backup needs,
    /// unless it may be the only copy of files that were removed.
    pub fn check_sources(&self, tree: &Tree, paths: &[&Path], options: &CreateOptions) -> Result<()> {
        let Some(output) = self.output.as_ref().filter(|output| output.content != Content::Nothing) else {
            return Ok(());
        };
        let left_out = tree.notices.iter().filter(|notice| matches!(notice.kind, NoticeKind::IsTheArchive));
        let aliases =
            Vec::from_iter(tree.items.iter().filter(|item| output.file.resembles_item(item)).map(Item::source));
        let has_other_sources = tree.items.len() > aliases.len();
        let named =
            LazyCell::new(|| HashSet::<PathBuf>::from_iter(paths.iter().map(|path| options.walk.source_of(path))));
        for path in left_out.map(|notice| &notice.path).chain(&aliases) {
            let is_named = named.contains(path);
            let is_earlier_backup = match output.content {
                Content::Archive => !is_named || has_other_sources,
                Content::NamedLikeArchive => !is_named,
                _ => false,
            };
            if !is_earlier_backup || options.remove_sources {
                return Err(Error::IsInput(path.clone()));
            }
        }
        // The walk also reads the ignore files above the sources.
        let is_rule_file = |path: &&PathBuf| path.ends_with(".gitignore") || path.ends_with("info/exclude");
        let rule_file = output.file.real_path.as_ref().filter(|_| options.walk.gitignore).filter(is_rule_file);
        rule_file.map_or(Ok(()), |path| Err(Error::IsInput(path.clone())))
    }
}
