//! Decides which entries a job handles.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::catalog::index::Index;
use super::catalog::pass::PagePass;
use super::records::record::Member;
use crate::api::path::stored_name;
use crate::api::{Entry, Error, Notice, NoticeKind, ReadOptions, Result, catch_damage};
use crate::frames::reader::FrameReader;
use crate::patterns::{GlobSet, GlobSetBuilder, PathTrie, Patterns, Syntax, depth_of};

type IsInShare = dyn Fn(&Member) -> bool + Send + Sync;

/// One path or glob that the caller has given, and how it has matched so far.
#[derive(Clone)]
struct Selector {
    given: PathBuf,
    /// Why the selector is not a valid glob, if it looks like one. It may still be the path of an entry.
    flaw: Option<&'static str>,
    is_matched_literally: bool,
    is_matched_as_glob: bool,
}

impl Selector {
    fn new(given: PathBuf, flaw: Option<&'static str>) -> Self {
        Self { given, flaw, is_matched_literally: false, is_matched_as_glob: false }
    }
}

/// A job's selectors and exclude patterns. Clones share the record of which exclude patterns have matched, but each has
/// its own for the selectors.
#[derive(Clone)]
pub(crate) struct Selection {
    selectors: Vec<Selector>,
    /// `literals` and `globs` both give indexes into `selectors`.
    literals: Arc<PathTrie<Option<usize>>>,
    globs: Option<Arc<GlobSet>>,
    takes_all: bool,
    takes_subtrees: bool,
    excludes: Option<Arc<Patterns>>,
    /// The numbers of entries that are left out, whatever their paths.
    passed_over: Arc<HashSet<u64>>,
    /// Which members belong to this job, if others take the rest.
    share: Option<Arc<IsInShare>>,
}

impl Selection {
    pub fn new(options: &ReadOptions) -> Result<Self> {
        let excludes = (!options.exclude.is_empty()).then(|| Patterns::new(&options.exclude)).transpose()?;
        let (mut selectors, mut literals) = (Vec::new(), PathTrie::<Option<usize>>::default());
        let mut globs = GlobSetBuilder::new(Syntax::Selector);
        for given in options.selectors.iter().filter(|given| !is_root(given)) {
            let (name, number) = (stored_name(given), selectors.len());
            let is_new = *literals.entry(&name).get_or_insert(number) == number;
            if is_new {
                let flaw = if may_be_glob(&name) { globs.add(&name, number).err() } else { None };
                selectors.push(Selector::new(given.clone(), flaw));
            }
        }
        let globs = globs.build().map_err(|error| Error::Usage(format!("there are too many selectors: {error}")))?;
        Ok(Self {
            selectors,
            literals: Arc::new(literals),
            globs: (!globs.is_empty()).then(|| Arc::new(globs)),
            takes_all: options.selectors.is_empty() || options.selectors.iter().any(|given| is_root(given)),
            takes_subtrees: true,
            excludes: excludes.map(Arc::new),
            share: None,
            passed_over: Arc::default(),
        })
    }

    /// One path, without its subtree.
    pub fn exactly(path: PathBuf) -> Self {
        let mut literals = PathTrie::default();
        *literals.entry(&stored_name(&path)) = Some(0);
        Self {
            selectors: vec![Selector::new(path, None)],
            literals: Arc::new(literals),
            globs: None,
            takes_all: false,
            takes_subtrees: false,
            excludes: None,
            share: None,
            passed_over: Arc::default(),
        }
    }

    pub fn pass_over(&mut self, numbers: HashSet<u64>) {
        self.passed_over = Arc::new(numbers);
    }

    /// Leaves all other members to other jobs. Whoever has divided the work reports the selectors that match nothing.
    pub fn narrow(&mut self, is_in_share: impl Fn(&Member) -> bool + Send + Sync + 'static) {
        self.share = Some(Arc::new(is_in_share));
    }

    pub fn is_partial(&self) -> bool {
        !self.takes_all || self.share.is_some() || self.excludes.is_some() || !self.passed_over.is_empty()
    }

    /// Whether any selector is a glob. If so, a later entry with exactly that path could change what is selected.
    pub fn has_globs(&self) -> bool {
        self.globs.is_some()
    }

    /// Finds out beforehand which globs are the paths of entries. Damage ends the search, and the job then meets it.
    pub fn find_literal_matches(&mut self, source: &FrameReader, index: &Index) -> Result<()> {
        let mut pages = PagePass::from_page(0);
        while self.has_globs()
            && let Ok(Some(members)) = catch_damage(pages.next(source, index))?
        {
            members.iter().for_each(|member| _ = self.matches_literally(member.entry().name_bytes()));
        }
        Ok(())
    }

    fn matches_literally(&mut self, name: &[u8]) -> bool {
        let mut is_match = false;
        let first_depth = if self.takes_subtrees { 0 } else { depth_of(name) };
        for &number in self.literals.along(name).skip(first_depth).flatten() {
            (self.selectors[number].is_matched_literally, is_match) = (true, true);
        }
        is_match
    }

    fn matches_as_glob(&mut self, name: &[u8]) -> bool {
        let (Some(globs), mut is_match) = (&self.globs, false) else { return false };
        globs.search(name, |_, number| {
            let selector = &mut self.selectors[number];
            if !selector.is_matched_literally {
                (selector.is_matched_as_glob, is_match) = (true, true);
            }
        });
        is_match
    }

    pub fn takes_member(&mut self, member: &Member) -> bool {
        self.share.as_ref().is_none_or(|is_in_share| is_in_share(member))
            && self.takes(member.entry())
            && !self.passed_over.contains(&member.number)
    }

    pub fn takes(&mut self, entry: &Entry) -> bool {
        let name = entry.name_bytes();
        // Each test runs whatever the others find, because each records what has matched.
        let is_selected = self.matches_literally(name) | self.matches_as_glob(name) | self.takes_all;
        let excluding = self.excludes.as_ref().and_then(|excludes| excludes.excluding(name, entry.is_directory()));
        is_selected && excluding.is_none()
    }

    /// Whether a selector matches this very path, and not only a directory above it.
    pub fn names(&self, name: &[u8]) -> bool {
        let own_depth = depth_of(name);
        let mut is_match = self.literals.along(name).nth(own_depth).is_some_and(Option::is_some);
        self.globs.iter().for_each(|globs| globs.search(name, |depth, _| is_match |= depth == own_depth));
        is_match
    }

    /// A notice for each selector that took entries as a glob before its literal match came, as can happen in a stream.
    pub fn ambiguous(&self) -> impl Iterator<Item = Notice> {
        let ambiguous =
            self.selectors.iter().filter(|selector| selector.is_matched_literally && selector.is_matched_as_glob);
        ambiguous.map(|selector| Notice::new(&selector.given, NoticeKind::AlsoTakenAsGlob))
    }

    /// A notice for each selector that has matched nothing, and for each unused exclude pattern worth reporting.
    pub fn unmatched(&self) -> impl Iterator<Item = Notice> {
        let unmatched =
            self.selectors.iter().filter(|selector| !selector.is_matched_literally && !selector.is_matched_as_glob);
        let selectors = unmatched.flat_map(|selector| {
            let kinds = [NoticeKind::NoMatch].into_iter().chain(selector.flaw.map(NoticeKind::Refused));
            kinds.map(|kind| Notice::new(&selector.given, kind))
        });
        selectors.chain(self.excludes.iter().flat_map(|excludes| excludes.unused())).filter(|_| self.share.is_none())
    }
}

pub(crate) fn may_be_glob(selector: &[u8]) -> bool {
    selector.iter().any(|byte| b"*?[{\\".contains(byte))
}

/// Whether a selector stands for the whole archive. An empty one does not, as it is more likely an unset variable.
pub(crate) fn is_root(selector: &Path) -> bool {
    let is_dot = |part| matches!(part, Component::CurDir | Component::RootDir);
    selector.components().all(is_dot) && !selector.as_os_str().is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::EntryKind;

    #[test]
    fn a_match_in_a_clone_counts_for_an_exclude_pattern_but_not_for_a_selector() {
        let (selectors, exclude) = (vec!["dir".into()], vec!["dir/cache".into()]);
        let selection = Selection::new(&ReadOptions { selectors, exclude, ..ReadOptions::default() }).unwrap();
        let unmatched = || Vec::from_iter(selection.unmatched().map(|notice| notice.path.display().to_string()));
        assert_eq!(unmatched(), ["dir", "dir/cache"]);
        assert!(!selection.clone().takes(&Entry::new("dir/cache", EntryKind::File)));
        assert_eq!(unmatched(), ["dir"]);
    }
}
