//! Applies a job's exclude patterns, and warns of those that never match and look mistaken.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};

use super::glob::Syntax;
use super::path_trie::PathTrie;
use super::rules::{Rule, RuleList, RuleListBuilder, depth_of, ends_in_escape};
use crate::api::path::{as_path, split, stored_name};
use crate::api::{Error, Notice, NoticeKind, Result, quoted};

/// A message shows no more of a malformed pattern than this many characters.
const MAX_SHOWN_LENGTH: usize = 200;

/// The exclude patterns of one job, with a record of which of them have matched.
pub(crate) struct Patterns {
    rules: RuleList,
    /// The patterns as typed, indexed by rule number.
    patterns: Vec<Pattern>,
    /// The directories that the patterns spell out, each with whether it has been left out. Nothing inside such a
    /// directory is looked at, so a pattern for its contents has had no chance to match.
    is_left_out: PathTrie<AtomicBool>,
}

struct Pattern {
    typed: String,
    has_matched: AtomicBool,
}

impl Patterns {
    /// Compiles the patterns. A malformed one is a usage error.
    pub fn new(lines: &[String]) -> Result<Self> {
        let (mut rules, mut patterns) = (RuleListBuilder::new(Syntax::Exclude), Vec::new());
        let mut is_left_out = PathTrie::default();
        for line in lines {
            let Some(rule) = Rule::parse(line.as_bytes()) else { continue };
            let glob = stored_form(rule);
            rules.add(Rule { glob: &glob, ..rule }).map_err(|flaw| {
                let shown = String::from_iter(line.chars().take(MAX_SHOWN_LENGTH));
                Error::Usage(format!("the exclude pattern {} is malformed: {flaw}", quoted(shown.as_ref())))
            })?;
            if glob.contains(&b'/') {
                is_left_out.entry(split(&glob).0);
            }
            patterns.push(Pattern { typed: line.clone(), has_matched: AtomicBool::new(false) });
        }
        let rules = rules.build().map_err(|error| Error::Usage(format!("there is too much to exclude: {error}")))?;
        Ok(Self { rules, patterns, is_left_out })
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// Whether the path itself is excluded. This suits a walk, which has already asked about the directories above it.
    pub fn exclude_child(&self, path: &[u8], is_directory: bool) -> bool {
        self.rules.verdict(path, is_directory, |number| self.note_match(number)) == Some(true)
    }

    /// The number of the pattern that excludes the path or a directory above it, if one does.
    pub fn excluding(&self, path: &[u8], is_directory: bool) -> Option<usize> {
        if self.is_empty() {
            return None;
        }
        let (depth, number) = self.rules.outermost_excluded(path, is_directory, |number| self.note_match(number))?;
        if is_directory || depth < depth_of(path) {
            self.is_left_out.along(path).nth(depth).into_iter().for_each(set_flag);
        }
        Some(number)
    }

    /// Records that a walk has left out this directory.
    pub fn note_left_out(&self, directory: &[u8]) {
        self.is_left_out.along(directory).nth(depth_of(directory)).into_iter().for_each(set_flag);
    }

    fn note_match(&self, number: usize) {
        set_flag(&self.patterns[number].has_matched);
    }

    /// Gives a notice for each pattern that has matched nothing so far and whose spelling may be the reason.
    pub fn unused(&self) -> impl Iterator<Item = Notice> {
        let mut named = HashSet::new();
        let unused = self.patterns.iter().filter(|pattern| !pattern.has_matched.load(Ordering::Relaxed));
        unused.filter_map(move |Pattern { typed, .. }| {
            let rule = Rule::parse(typed.as_bytes())?;
            let is_suspect = looks_mistaken(typed) || stored_form(rule).is_empty();
            (is_suspect && !self.is_redundant(rule) && named.insert(typed))
                .then(|| Notice::new(typed, NoticeKind::UnusedPattern { suggestion: suggestion(typed) }))
        })
    }

    /// Whether all that the rule could exclude lies in a directory that was left out anyway.
    fn is_redundant(&self, rule: Rule) -> bool {
        let glob = stored_form(rule);
        !rule.is_negated && self.is_left_out.along(split(&glob).0).any(|flag| flag.load(Ordering::Relaxed))
    }
}

/// Sets a flag. It is read first, so that the threads of a walk do not contend for its cache line.
fn set_flag(flag: &AtomicBool) {
    if !flag.load(Ordering::Relaxed) {
        flag.store(true, Ordering::Relaxed);
    }
}

/// Shortens a rule's glob as a path is shortened when it is stored, so that the two match if they were typed alike.
fn stored_form(rule: Rule) -> Vec<u8> {
    // In `name\/`, the backslash belongs to the slash that made the rule one for directories.
    let has_escaped_slash = rule.needs_directory && ends_in_escape(rule.glob);
    stored_name(as_path(&rule.glob[..rule.glob.len() - usize::from(has_escaped_slash)]))
}

/// Whether an unused pattern looks like a mistake. A simple one, such as `*.o` or `/build/`, often matches nothing.
fn looks_mistaken(typed: &str) -> bool {
    let glob = typed.strip_prefix('!').unwrap_or(typed);
    !typed.trim_ascii().is_empty()
        && (glob.trim_matches('/').contains('/')
            || glob.trim_ascii() != glob
            || glob.contains(|character: char| character == '\\' || !character.is_ascii() || character.is_control()))
}

/// The pattern without invisible characters around it, with slashes for the backslashes of Windows, and matching at any
/// depth as it would in tar. Returns `None` if that changes nothing.
fn suggestion(typed: &str) -> Option<String> {
    let is_invisible = |character: char| character.is_whitespace() || matches!(character, '\u{feff}' | '\u{200b}');
    let line = typed.trim_start_matches(is_invisible);
    let (negation, glob) = line.split_at(line.starts_with('!').into());
    let mut glob = glob.trim_matches(is_invisible).to_owned();
    // A backslash before one of these characters is an escape, so the other backslashes probably are too.
    if !glob.split('\\').skip(1).any(|after| after.is_empty() || after.starts_with(['#', '!', ' ', '[', '?', '/'])) {
        glob = glob.replace('\\', "/");
    }
    if ends_in_escape(glob.as_bytes()) {
        // The white space that was trimmed had been escaped on purpose.
        return None;
    }
    let rule = Rule::parse(glob.as_bytes())?;
    if rule.is_anchored && !glob.starts_with('/') && !glob.starts_with("**/") {
        let path = String::from_utf8(stored_form(rule)).ok().filter(|path| !path.is_empty())?;
        glob = format!("**/{path}{}", if rule.needs_directory { "/" } else { "" });
    }
    Some([negation, &glob].concat()).filter(|meant| meant != typed)
}
