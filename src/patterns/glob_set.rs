//! Finds which of many globs match a path, at a cost that grows with the path and not with the number of globs.

use super::automaton::{Automaton, AutomatonBuilder, TooLarge};
use super::glob::{self, GlobError, Syntax, Token};
use super::path_trie::PathTrie;

pub(crate) struct GlobSetBuilder {
    syntax: Syntax,
    literals: PathTrie<Vec<usize>>,
    /// This is `None` until a glob has a wildcard. An error is kept for `build`, since no single glob causes it.
    wildcards: Option<Result<AutomatonBuilder, TooLarge>>,
}

impl GlobSetBuilder {
    pub fn new(syntax: Syntax) -> Self {
        Self { syntax, literals: PathTrie::default(), wildcards: None }
    }

    /// Adds a glob, whose matches will be reported under `number`.
    pub fn add(&mut self, glob: &[u8], number: usize) -> Result<(), GlobError> {
        let tokens = glob::parse(glob, self.syntax)?;
        let as_literal = |token: &Token| if let &Token::Literal(character) = token { Some(character) } else { None };
        if let Some(path) = tokens.iter().map(as_literal).collect::<Option<String>>() {
            // Lists of plain paths can be very long, and take far less memory outside the automaton.
            self.literals.entry(path.as_bytes()).push(number);
        } else if let Ok(wildcards) = self.wildcards.get_or_insert_with(AutomatonBuilder::new)
            && let Err(error) = wildcards.add(&tokens, number)
        {
            self.wildcards = Some(Err(error));
        }
        Ok(())
    }

    pub fn build(self) -> Result<GlobSet, TooLarge> {
        let wildcards = self.wildcards.map(|wildcards| wildcards?.build()).transpose()?;
        Ok(GlobSet { syntax: self.syntax, literals: self.literals, wildcards })
    }
}

/// A set of numbered globs. Literal paths are held in a trie, and the others in one automaton.
pub(crate) struct GlobSet {
    syntax: Syntax,
    literals: PathTrie<Vec<usize>>,
    wildcards: Option<Automaton>,
}

impl GlobSet {
    pub fn is_empty(&self) -> bool {
        self.literals.is_empty() && self.wildcards.is_none()
    }

    /// Calls `found` with a depth and a glob's number for each match of the path or of a directory above it, in no
    /// particular order. The depth is the number of slashes in what matched.
    pub fn search(&self, path: &[u8], mut found: impl FnMut(usize, usize)) {
        if self.is_empty() {
            return;
        }
        let path = self.syntax.decode(path);
        for (depth, numbers) in self.literals.along(path.as_bytes()).enumerate() {
            numbers.iter().for_each(|&number| found(depth, number));
        }
        if let Some(wildcards) = &self.wildcards {
            wildcards.search(&path, found);
        }
    }
}
