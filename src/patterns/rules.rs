//! Matches paths against lists of rules in gitignore syntax, where the last rule to match decides.

use super::automaton::TooLarge;
use super::glob::{GlobError, Syntax};
use super::glob_set::{GlobSet, GlobSetBuilder};
use crate::api::path::split;

/// One parsed line in gitignore syntax.
#[derive(Clone, Copy)]
pub(crate) struct Rule<'a> {
    pub(super) glob: &'a [u8],
    pub(super) is_negated: bool,
    /// The glob must match the whole path, and not just a name at any depth.
    pub(super) is_anchored: bool,
    pub(super) needs_directory: bool,
}

impl<'a> Rule<'a> {
    /// Returns `None` for a comment or a blank line.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let line = Some(without_trailing_spaces(line)).filter(|line| !line.is_empty() && !line.starts_with(b"#"))?;
        let glob = line.strip_prefix(b"!").unwrap_or(line);
        let glob = glob.strip_suffix(b"/").unwrap_or(glob);
        Some(Self {
            glob: glob.strip_prefix(b"/").unwrap_or(glob),
            is_negated: line.starts_with(b"!"),
            is_anchored: glob.contains(&b'/'),
            needs_directory: line.ends_with(b"/"),
        })
    }
}

/// Drops the spaces at the end, except one that a backslash protects.
fn without_trailing_spaces(line: &[u8]) -> &[u8] {
    let end = line.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
    &line[..line.len().min(end + usize::from(ends_in_escape(&line[..end])))]
}

/// Whether the text ends in a backslash that is not itself escaped.
pub(super) fn ends_in_escape(text: &[u8]) -> bool {
    text.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
}

/// What a rule does when its glob matches.
struct Effect {
    excludes: bool,
    needs_directory: bool,
}

pub(crate) struct RuleListBuilder {
    effects: Vec<Effect>,
    by_name: GlobSetBuilder,
    by_path: GlobSetBuilder,
}

impl RuleListBuilder {
    pub fn new(syntax: Syntax) -> Self {
        Self { effects: Vec::new(), by_name: GlobSetBuilder::new(syntax), by_path: GlobSetBuilder::new(syntax) }
    }

    /// Adds a rule. The rules that are accepted are numbered from 0.
    pub fn add(&mut self, rule: Rule) -> Result<(), GlobError> {
        let globs = if rule.is_anchored { &mut self.by_path } else { &mut self.by_name };
        if !rule.glob.is_empty() {
            globs.add(rule.glob, self.effects.len())?;
        }
        self.effects.push(Effect { excludes: !rule.is_negated, needs_directory: rule.needs_directory });
        Ok(())
    }

    pub fn build(self) -> Result<RuleList, TooLarge> {
        Ok(RuleList { effects: self.effects, by_name: self.by_name.build()?, by_path: self.by_path.build()? })
    }
}

/// A compiled list of rules. Anchored rules are matched against the path, and the others against a name.
pub(crate) struct RuleList {
    effects: Vec<Effect>,
    by_name: GlobSet,
    by_path: GlobSet,
}

impl RuleList {
    /// Whether the last rule to match the path itself excludes it; `None` if no rule matches. `on_match` gets the
    /// number of every rule that matches.
    pub fn verdict(&self, path: &[u8], is_directory: bool, mut on_match: impl FnMut(usize)) -> Option<bool> {
        let mut last_match = None;
        let mut found = |number: usize| {
            if is_directory || !self.effects[number].needs_directory {
                on_match(number);
                last_match = last_match.max(Some(number));
            }
        };
        self.by_name.search(split(path).1, |_, number| found(number));
        let mut own_depth = None;
        self.by_path.search(path, |depth, number| {
            if depth == *own_depth.get_or_insert_with(|| depth_of(path)) {
                found(number);
            }
        });
        last_match.map(|number| self.effects[number].excludes)
    }

    /// Finds the outermost thing that is excluded, among the directories above the path and the path itself.
    /// Returns its depth and the rule's number. `on_match` gets the number of every rule that matches any of them.
    pub(super) fn outermost_excluded(
        &self,
        path: &[u8],
        is_directory: bool,
        mut on_match: impl FnMut(usize),
    ) -> Option<(usize, usize)> {
        let own_depth = depth_of(path);
        let mut last_matches = vec![None; own_depth + 1];
        let mut found = |depth: usize, number: usize| {
            if is_directory || depth < own_depth || !self.effects[number].needs_directory {
                on_match(number);
                last_matches[depth] = last_matches[depth].max(Some(number));
            }
        };
        for (depth, name) in path.split(|&byte| byte == b'/').enumerate() {
            self.by_name.search(name, |_, number| found(depth, number));
        }
        self.by_path.search(path, found);
        let mut decided = last_matches.into_iter().enumerate().filter_map(|(depth, number)| Some((depth, number?)));
        decided.find(|&(_, number)| self.effects[number].excludes)
    }
}

/// The number of directories above a path.
pub(crate) fn depth_of(path: &[u8]) -> usize {
    memchr::memchr_iter(b'/', path).count()
}
