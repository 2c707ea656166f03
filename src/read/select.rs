//! Decides which entries a command handles.

use std::collections::HashMap;
use std::path::{Component, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use super::index::Index;
use super::record::Member;
use super::source::Source;
use crate::codec::CpuEngine;
use crate::entry::{as_path, parents_of};
use crate::error::survive;
use crate::fs::roots::stored_name;
use crate::patterns::Patterns;
use crate::{Entry, Notice, NoticeKind, ReadOptions, Result};

struct Selector {
    given: PathBuf,
    is_matched_literally: bool,
    is_matched_as_glob: bool,
}

pub(crate) struct Selection {
    selectors: Vec<Selector>,
    /// Both of these hold numbers of selectors.
    literals: HashMap<Vec<u8>, usize>,
    globs: Vec<(usize, GlobMatcher)>,
    takes_all: bool,
    takes_subtrees: bool,
    excludes: Option<Patterns>,
}

impl Selection {
    pub fn new(options: &ReadOptions) -> Result<Self> {
        let excludes = (!options.exclude.is_empty()).then(|| Patterns::new(&options.exclude)).transpose()?;
        let mut selection =
            Self { takes_all: options.selectors.is_empty(), takes_subtrees: true, excludes, ..Self::nothing() };
        for given in &options.selectors {
            let Some(name) = selection.add_literal(given.clone()) else { continue };
            let text = str::from_utf8(&name).ok().filter(|text| text.contains(['*', '?', '[', '{', '\\']));
            let glob = text.and_then(|text| GlobBuilder::new(text).literal_separator(true).build().ok());
            selection.globs.extend(glob.map(|glob| (selection.selectors.len() - 1, glob.compile_matcher())));
        }
        Ok(selection)
    }

    /// One path, without its subtree.
    pub fn exactly(path: PathBuf) -> Self {
        let mut selection = Self::nothing();
        selection.add_literal(path);
        selection
    }

    fn nothing() -> Self {
        Self {
            selectors: Vec::new(),
            literals: HashMap::new(),
            globs: Vec::new(),
            takes_all: false,
            takes_subtrees: false,
            excludes: None,
        }
    }

    /// Returns its stored form, unless it adds nothing.
    fn add_literal(&mut self, given: PathBuf) -> Option<Vec<u8>> {
        let name = stored_name(&given);
        // An empty selector is more likely an unset variable than a wish for everything.
        let is_dot = |part| matches!(part, Component::CurDir | Component::RootDir);
        let is_root = given.components().all(is_dot) && !given.as_os_str().is_empty() && self.takes_subtrees;
        self.takes_all |= is_root;
        if is_root || self.literals.contains_key(&name) {
            return None;
        }
        self.literals.insert(name.clone(), self.selectors.len());
        self.selectors.push(Selector { given, is_matched_literally: false, is_matched_as_glob: false });
        Some(name)
    }

    pub fn is_partial(&self) -> bool {
        !self.takes_all || self.excludes.is_some()
    }

    /// Whether a later entry could change what was selected, by matching a glob literally.
    pub fn has_globs(&self) -> bool {
        !self.globs.is_empty()
    }

    /// Finds out beforehand which globs are the names of entries.
    pub fn study(&mut self, source: &Source, index: &Index) -> Result<()> {
        let (engine, has_globs) = (&mut CpuEngine::default(), self.has_globs());
        for number in (0..).take_while(|_| has_globs) {
            source.control.check()?;
            let Ok(Some(page)) = survive(index.page(source, number, engine))? else { break };
            Member::all_of(page).for_each(|member| _ = self.matches_literally(member.entry().name_bytes()));
        }
        Ok(())
    }

    fn matches_literally(&mut self, name: &[u8]) -> bool {
        let mut is_match = false;
        for name in parents_of(name).filter(|_| self.takes_subtrees).chain([name]) {
            if let Some(&number) = self.literals.get(name) {
                (self.selectors[number].is_matched_literally, is_match) = (true, true);
            }
        }
        is_match
    }

    pub fn takes(&mut self, entry: &Entry) -> bool {
        let name = entry.name_bytes();
        let mut is_match = !self.selectors.is_empty() && self.matches_literally(name) || self.takes_all;
        for (number, glob) in &self.globs {
            let selector = &mut self.selectors[*number];
            if !selector.is_matched_literally && parents_of(name).chain([name]).any(|name| glob.is_match(as_path(name)))
            {
                (selector.is_matched_as_glob, is_match) = (true, true);
            }
        }
        is_match && !self.excludes.as_ref().is_some_and(|excludes| excludes.exclude(name, entry.is_directory()))
    }

    /// The selectors that took entries as globs before their literal match came, as they can in a stream.
    pub fn mistaken(&self) -> impl Iterator<Item = Notice> {
        let mistaken =
            self.selectors.iter().filter(|selector| selector.is_matched_literally && selector.is_matched_as_glob);
        mistaken.map(|selector| Notice::new(&selector.given, NoticeKind::AlsoTakenAsGlob))
    }

    pub fn unmatched(&self) -> impl Iterator<Item = Notice> {
        let unmatched =
            self.selectors.iter().filter(|selector| !selector.is_matched_literally && !selector.is_matched_as_glob);
        unmatched.map(|selector| Notice::new(&selector.given, NoticeKind::NoMatch))
    }
}
