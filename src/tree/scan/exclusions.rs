//! Keeps an archive out of itself, and keeps it from replacing one of its sources.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::item::Item;
use super::walk::Tree;
use crate::api::{CreateOptions, Error, NoticeKind, Result};
use crate::storage::output_files::{Exclusions, OldContent, OutputFile};

impl Exclusions {
    pub(super) fn is_the_temporary(&self, item: &Item) -> bool {
        self.control.temporaries().has(&item.leaf)
    }

    /// The outputs that the item may be. A set of volumes can be large, and their names end in digits.
    fn outputs_like<'a>(&'a self, item: &'a Item) -> impl Iterator<Item = &'a OutputFile> {
        let may_be_volume =
            item.leaf.last().is_some_and(u8::is_ascii_digit) || item.has_other_names || item.is_followed;
        self.outputs.iter().take(if may_be_volume { usize::MAX } else { 1 })
    }

    pub(super) fn is_the_archive(&self, item: &Item) -> bool {
        let Some(output) = self.outputs_like(item).find(|output| item.is(&output.file)) else { return false };
        let has_another_name = || item.has_other_names && item.source().canonicalize().ok() != output.file.real_path;
        !(output.is_replaced && output.content != OldContent::Other && has_another_name())
    }

    /// Fails if the output would replace a source. An earlier archive among the sources may be replaced, as a repeated
    /// backup needs, unless sources are removed: that archive may then hold the only copy of some files.
    pub fn check_sources(&self, tree: &Tree, paths: &[&Path], options: &CreateOptions) -> Result<()> {
        let Some(first) = self.outputs.iter().find(|output| output.content != OldContent::Nothing) else {
            return Ok(());
        };
        let outputs =
            HashMap::<_, _>::from_iter(self.outputs.iter().map(|output| (output.file.real_path.clone(), output)));
        let left_out = tree.notices.iter().filter(|notice| matches!(notice.kind, NoticeKind::IsTheArchive));
        let is_alias = |item: &&Item| self.outputs_like(item).any(|output| item.resembles(&output.file));
        let aliases = Vec::from_iter(tree.items.iter().filter(is_alias).map(Item::source));
        let has_other_sources = tree.items.len() > aliases.len();
        let named =
            LazyCell::new(|| HashSet::<PathBuf>::from_iter(paths.iter().map(|path| options.walk.source_of(path))));
        for path in left_out.map(|notice| &notice.path).chain(&aliases) {
            let (is_named, output) = (named.contains(path), outputs.get(&path.canonicalize().ok()).unwrap_or(&first));
            let is_earlier_backup = match output.content {
                OldContent::Archive => !is_named || has_other_sources,
                OldContent::NamedLikeArchive => !is_named,
                OldContent::Nothing => true,
                OldContent::Other => false,
            };
            if !is_earlier_backup || options.remove_sources {
                return Err(Error::IsInput(path.clone()));
            }
        }
        // The walk also reads the ignore files above the sources.
        let is_rule_file = |path: &&PathBuf| path.ends_with(".gitignore") || path.ends_with("info/exclude");
        let rule_file = first.file.real_path.as_ref().filter(|_| options.walk.gitignore).filter(is_rule_file);
        rule_file.map_or(Ok(()), |path| Err(Error::IsInput(path.clone())))
    }
}
