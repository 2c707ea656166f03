//! Entry points for the targets in `fuzz/`. Each panics on a fault, and on nothing else.

mod decoders;
#[cfg(not(test))]
#[path = "../../tests/common/shapes.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod shapes;

pub use decoders::{decode, valid_body};
#[cfg(not(test))]
use shapes::{Random, Shape};

#[cfg(test)]
use crate::testing::{Random, Shape};
