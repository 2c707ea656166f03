//! Patterns in gitignore syntax.

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::entry::{as_path, parents_of};
use crate::{Error, Result, escaped};

#[derive(Clone, Debug)]
pub(crate) struct Patterns(Gitignore);

impl Patterns {
    /// A malformed pattern is a usage error.
    pub fn new(lines: &[String]) -> Result<Self> {
        let mut builder = GitignoreBuilder::new(".");
        let malformed = |error: ignore::Error| {
            Error::Usage(format!("an exclude pattern is malformed: {}", escaped(error.to_string().as_ref())))
        };
        for line in lines {
            // Stored paths have no `./`, but those that people type often do.
            let (negation, pattern) = line.split_at(line.starts_with('!').into());
            let pattern = pattern.strip_prefix('.').filter(|rest| rest.starts_with('/')).unwrap_or(pattern);
            builder.add_line(None, &with_literal_braces(&[negation, pattern].concat())).map_err(malformed)?;
        }
        builder.build().map(Self).map_err(malformed)
    }

    /// Like git, this passes over a malformed line.
    pub fn of_file(content: &[u8]) -> Option<Self> {
        let mut builder = GitignoreBuilder::new(".");
        for line in String::from_utf8_lossy(content).trim_start_matches('\u{feff}').lines() {
            let _ = builder.add_line(None, &with_literal_braces(line));
        }
        builder.build().ok().map(Self)
    }

    /// Whether the last pattern to match excludes the path; `None` if none matches.
    pub fn verdict(&self, name: &[u8], is_directory: bool) -> Option<bool> {
        let found = self.0.matched(as_path(name), is_directory);
        (!found.is_none()).then(|| found.is_ignore())
    }

    /// Whether the path, or any directory above it, is excluded.
    pub fn exclude(&self, name: &[u8], is_directory: bool) -> bool {
        let mut candidates = parents_of(name).map(|parent| (parent, true)).chain([(name, is_directory)]);
        !self.0.is_empty() && candidates.any(|(name, is_directory)| self.verdict(name, is_directory) == Some(true))
    }
}

/// To git, braces are ordinary characters, but the matcher would take them for alternatives.
fn with_literal_braces(line: &str) -> String {
    let (mut escaped, mut follows_backslash, mut is_in_class) = (String::new(), false, false);
    for (place, character) in line.char_indices() {
        match character {
            _ if follows_backslash => {}
            '{' | '}' if !is_in_class => escaped.push('\\'),
            '[' => is_in_class |= line[place..].contains(']'),
            ']' => is_in_class = false,
            _ => {}
        }
        follows_backslash = character == '\\' && !follows_backslash;
        escaped.push(character);
    }
    escaped
}
