//! Compiles many globs into one lazy DFA, which reads a path once however many globs there are.
//!
//! Globs that start alike share the states for that start, as in a trie. Separate regular expressions would keep a
//! state alive for each glob that starts with a star, and thousands of those make each DFA state slow to build.

use std::collections::HashMap;

use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, Transition};
use regex_automata::util::pool::Pool;
use regex_automata::util::primitives::StateID;
use regex_automata::util::start;
use regex_automata::{Anchored, MatchKind};
use regex_syntax::utf8::Utf8Sequences;

use super::glob::Token;

/// This limit allows about two million characters of globs that have no start in common.
const MAX_NFA_SIZE: usize = 128 << 20;
/// Each thread keeps up to this much of the DFA, beyond what the NFA's size requires.
const CACHE_SIZE: usize = 4 << 20;

/// The globs need more memory than the automaton may take.
#[derive(Debug, thiserror::Error)]
#[error("the patterns with wildcards need more than {} MiB to match", MAX_NFA_SIZE >> 20)]
pub(crate) struct TooLarge;

impl From<thompson::BuildError> for TooLarge {
    fn from(_: thompson::BuildError) -> Self {
        Self
    }
}

/// Builds the NFA as a trie of globs. Each node is a union state, which gains an alternative for each outgoing edge.
pub(super) struct AutomatonBuilder {
    nfa: thompson::Builder,
    root: StateID,
    byte_edges: HashMap<(StateID, u8), StateID>,
    wildcard_edges: HashMap<(StateID, Token), StateID>,
    numbers: Vec<usize>,
}

impl AutomatonBuilder {
    pub fn new() -> Result<Self, TooLarge> {
        let mut nfa = thompson::Builder::new();
        nfa.set_size_limit(Some(MAX_NFA_SIZE))?;
        let root = nfa.add_union(Vec::new())?;
        Ok(Self { nfa, root, byte_edges: HashMap::new(), wildcard_edges: HashMap::new(), numbers: Vec::new() })
    }

    pub fn add(&mut self, glob: &[Token], number: usize) -> Result<(), TooLarge> {
        let end = self.follow(self.root, glob)?;
        self.nfa.start_pattern()?;
        let matched = self.nfa.add_match()?;
        // No search is for one glob alone, so the glob's own start state is never used.
        self.nfa.finish_pattern(matched)?;
        self.numbers.push(number);
        Ok(self.nfa.patch(end, matched)?)
    }

    pub fn build(self) -> Result<Automaton, TooLarge> {
        let nfa = self.nfa.build(self.root, self.root)?;
        let config = DFA::config().match_kind(MatchKind::All);
        let capacity = config.get_minimum_cache_capacity(&nfa).map_err(|_| TooLarge)? + CACHE_SIZE;
        let dfa =
            DFA::builder().configure(config.cache_capacity(capacity)).build_from_nfa(nfa).map_err(|_| TooLarge)?;
        let for_caches = dfa.clone();
        Ok(Automaton { dfa, caches: Pool::new(Box::new(move || for_caches.create_cache())), numbers: self.numbers })
    }

    /// The node to which the tokens lead from `node`. Missing edges are added on the way.
    fn follow(&mut self, mut node: StateID, tokens: &[Token]) -> Result<StateID, TooLarge> {
        for token in tokens {
            node = match token {
                Token::Literal(character) => {
                    character.encode_utf8(&mut [0; 4]).bytes().try_fold(node, |node, byte| self.follow_byte(node, byte))
                }
                _ => self.follow_wildcard(node, token),
            }?;
        }
        Ok(node)
    }

    fn follow_byte(&mut self, from: StateID, byte: u8) -> Result<StateID, TooLarge> {
        if let Some(&to) = self.byte_edges.get(&(from, byte)) {
            return Ok(to);
        }
        let to = self.nfa.add_union(Vec::new())?;
        self.connect(from, [(byte, byte)], to)?;
        self.byte_edges.insert((from, byte), to);
        Ok(to)
    }

    fn follow_wildcard(&mut self, from: StateID, token: &Token) -> Result<StateID, TooLarge> {
        let edge = (from, token.clone());
        if let Some(&to) = self.wildcard_edges.get(&edge) {
            return Ok(to);
        }
        let to = self.nfa.add_union(Vec::new())?;
        match token {
            Token::Literal(_) => unreachable!("a literal has an edge for each of its bytes"),
            Token::Class(ranges) => {
                for sequence in ranges.iter().flat_map(|&(first, last)| Utf8Sequences::new(first, last)) {
                    self.connect(from, sequence.as_slice().iter().map(|range| (range.start, range.end)), to)?;
                }
            }
            Token::Star => {
                self.nfa.patch(from, to)?;
                self.connect(to, [(0, b'/' - 1)], to)?;
                self.connect(to, [(b'/' + 1, u8::MAX)], to)?;
            }
            Token::Anything => {
                self.nfa.patch(from, to)?;
                self.connect(to, [(0, u8::MAX)], to)?;
            }
            Token::Directories => {
                let after_slash = self.follow(from, &[Token::Anything, Token::Literal('/')])?;
                self.nfa.patch(from, to)?;
                self.nfa.patch(after_slash, to)?;
            }
            Token::Alternatives(alternatives) => {
                for alternative in alternatives {
                    let end = self.follow(from, alternative)?;
                    self.nfa.patch(end, to)?;
                }
            }
        }
        self.wildcard_edges.insert(edge, to);
        Ok(to)
    }

    /// Adds a path between two nodes that reads one byte from each of the inclusive ranges in turn.
    fn connect(
        &mut self,
        from: StateID,
        ranges: impl IntoIterator<Item = (u8, u8), IntoIter: DoubleEndedIterator>,
        to: StateID,
    ) -> Result<(), TooLarge> {
        let mut next = to;
        for (start, end) in ranges.into_iter().rev() {
            next = self.nfa.add_range(Transition { start, end, next })?;
        }
        Ok(self.nfa.patch(from, next)?)
    }
}

/// The compiled globs. Each thread that searches takes its own cache of DFA states from the pool.
pub(super) struct Automaton {
    dfa: DFA,
    caches: Pool<Cache, Box<dyn Fn() -> Cache + Send + Sync>>,
    /// The caller's number for each of the DFA's patterns.
    numbers: Vec<usize>,
}

impl Automaton {
    /// Calls `found` with a depth and a glob's number for each match of the path or of a directory above it.
    pub fn search(&self, path: &str, mut found: impl FnMut(usize, usize)) {
        const NEVER_FAILS: &str = "a lazy DFA fails only if it is configured to give up";
        let (dfa, cache) = (&self.dfa, &mut *self.caches.get());
        let mut state = dfa.start_state(cache, &start::Config::new().anchored(Anchored::Yes)).expect(NEVER_FAILS);
        for (depth, name) in path.split('/').enumerate() {
            // The DFA shows a match one byte late, so the last name needs a slash after it too.
            for byte in name.bytes().chain([b'/']) {
                state = dfa.next_state(cache, state, byte).expect(NEVER_FAILS);
            }
            if state.is_dead() {
                return;
            }
            let matches = if state.is_match() { dfa.match_len(cache, state) } else { 0 };
            (0..matches).for_each(|place| found(depth, self.numbers[dfa.match_pattern(cache, state, place)]));
        }
    }
}
