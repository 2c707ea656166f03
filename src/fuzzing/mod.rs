//! Entry points for the targets in `.fuzz/`. Each panics on a fault, and on nothing else.

#[cfg(feature = "tar")]
mod archives;
mod decoders;
#[cfg(not(test))]
#[path = "../../tests/common/shapes.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod shapes;
mod tables;

#[cfg(feature = "tar")]
pub use archives::{read_archive, read_tar, valid_archive, valid_tar};
pub use decoders::{decode, valid_body};
#[cfg(not(test))]
use shapes::{Random, Shape};

pub use tables::{read_tables, valid_table};

#[cfg(test)]
use crate::testing::{Random, Shape};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Codec;
    use crate::testing::mutations;

    #[test]
    fn every_target_survives_seeded_mutations() {
        let run = |check: &dyn Fn(&[u8]), valid: &dyn Fn(u64) -> Vec<u8>| {
            (0..20).for_each(|seed| mutations(&valid(seed), seed).take(15).for_each(|input| check(&input)));
        };
        for codec in [Codec::Huffman, Codec::Lz, Codec::Symbols, Codec::Bitpack, Codec::Planes] {
            run(&|input| decode(codec, input), &|seed| valid_body(codec, seed));
        }
        run(&read_tables, &valid_table);
        #[cfg(feature = "tar")]
        {
            run(&read_archive, &valid_archive);
            run(&read_tar, &valid_tar);
        }
    }
}
