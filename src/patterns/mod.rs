//! Matches paths against selectors, exclude patterns and git's ignore files.

mod automaton;
mod exclude;
mod glob;
mod glob_set;
mod path_trie;
mod rules;

pub(crate) use exclude::Patterns;
pub(crate) use glob::Syntax;
pub(crate) use glob_set::{GlobSet, GlobSetBuilder};
pub(crate) use path_trie::PathTrie;
pub(crate) use rules::{Rule, RuleList, RuleListBuilder, depth_of};
