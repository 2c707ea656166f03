//! Says which encoder each level uses.

use super::optimal::{OPTIMAL_LEVELS, OptimalParameters};
use super::parameters::{LAZY_LEVELS, Parameters};
use crate::api::Level;

/// How matches are found and chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Search {
    /// The parser takes the first good match.
    Lazy(Parameters),
    /// The parser finds the cheapest path through each split.
    Optimal(OptimalParameters),
}

impl Search {
    pub fn of(level: Level) -> Self {
        let number = usize::from(level.get()) - 1;
        match number.checked_sub(LAZY_LEVELS.len()) {
            None => Self::Lazy(LAZY_LEVELS[number]),
            Some(number) => Self::Optimal(OPTIMAL_LEVELS[number]),
        }
    }

    pub fn lazy(self) -> Option<Parameters> {
        if let Self::Lazy(parameters) = self { Some(parameters) } else { None }
    }

    /// A quick search for records. A parser that looks further ahead leaves a good offset for one that suits the next
    /// few bytes, and then stays there.
    pub fn for_records() -> Self {
        let mut parameters = LAZY_LEVELS[4];
        parameters.lazy_steps = 1;
        Self::Lazy(parameters)
    }

    /// Whether the parser looks further ahead than that of `for_records`.
    pub fn looks_ahead(self) -> bool {
        self.lazy().is_none_or(|parameters| parameters.lazy_steps > 1)
    }

    pub fn is_optimal(self) -> bool {
        matches!(self, Self::Optimal(_))
    }

    pub fn block_size(self) -> usize {
        match self {
            Self::Lazy(parameters) => parameters.block_size,
            Self::Optimal(parameters) => parameters.block_size,
        }
    }

    /// The number of bytes in the CPU engine's tables.
    pub fn table_bytes(self, original_size: usize) -> usize {
        match self {
            Self::Lazy(parameters) => parameters.table_bytes(original_size),
            Self::Optimal(parameters) => parameters.table_bytes(original_size),
        }
    }
}
