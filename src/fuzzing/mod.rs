//! Provides the entry points of the targets in `.fuzz/`. An entry point panics only if it finds a bug.

#[cfg(feature = "tar")]
mod archives;
#[cfg(feature = "zip")]
mod conversions;
mod decoders;
#[cfg(feature = "tar")]
mod protected;
#[cfg(not(test))]
#[path = "../../tests/common/shapes.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod shapes;
#[cfg(feature = "tar")]
mod shared;
mod sharing_parts;
mod tables;

#[cfg(feature = "tar")]
pub use archives::{read_archive, valid_archive};
#[cfg(feature = "zip")]
pub use conversions::{read_tar, read_zip, valid_tar, valid_zip};
pub use decoders::{decode, valid_body};
#[cfg(feature = "tar")]
pub use protected::{read_sealed_archive, repair_archive, valid_parity_archive, valid_sealed_archive};
#[cfg(not(test))]
use shapes::{Random, Shape, machine_code};

#[cfg(feature = "tar")]
pub use shared::{read_shared_archive, valid_shared_archive};
pub use sharing_parts::{read_sharing_part, valid_sharing_part};
pub use tables::{read_tables, valid_table};

#[cfg(test)]
use crate::testing::{Random, Shape, machine_code};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Codec;
    use crate::testing::{Verdicts, mutations};

    const SEEDS: u64 = 20;

    /// Runs `check` on mutations of valid inputs. It must accept some and refuse some: if the seeds or the resealing
    /// went stale, every input would be refused at the first check, and the target would test nothing.
    fn assert_survives_mutations(inputs: &str, check: impl Fn(&[u8]) -> bool, valid: impl Fn(u64) -> Vec<u8>) {
        let mut verdicts = Verdicts::default();
        for seed in 0..SEEDS {
            mutations(&valid(seed), seed).take(15).for_each(|input| verdicts.record(check(&input)));
        }
        verdicts.assert_both_seen(inputs);
    }

    #[test]
    fn the_decoder_targets_survive_seeded_mutations() {
        for codec in [Codec::Huffman, Codec::Lz, Codec::Symbols, Codec::Bitpack, Codec::Planes, Codec::MachineCode] {
            let (check, valid) = (|input: &[u8]| decoders::check_body(codec, input), |seed| valid_body(codec, seed));
            assert!((0..SEEDS).all(|seed| check(&valid(seed)) != Some(false)), "a seed for {codec:?} does not decode");
            assert_survives_mutations(&format!("{codec:?} bodies"), |input| check(input) == Some(true), valid);
        }
    }

    #[test]
    fn the_table_target_survives_seeded_mutations() {
        assert_survives_mutations("entry tables", tables::check_entry_table, valid_table);
        assert_survives_mutations("index directories", tables::check_directory, valid_table);
        assert_survives_mutations("block pages", tables::check_block_page, valid_table);
    }

    #[test]
    fn the_target_for_the_parts_of_sharing_survives_seeded_mutations() {
        for (parts, check) in sharing_parts::CHECKS {
            assert_survives_mutations(parts, check, valid_sharing_part);
        }
    }

    #[cfg(feature = "tar")]
    #[test]
    fn the_target_for_shared_data_survives_seeded_mutations() {
        assert!((0..300).all(|seed| shared::check_shared_archive(&valid_shared_archive(seed))));
        assert_survives_mutations("archives with shared data", shared::check_shared_archive, valid_shared_archive);
    }

    #[cfg(feature = "tar")]
    #[test]
    fn the_targets_for_parity_and_encryption_survive_seeded_mutations() {
        assert_survives_mutations("archives with parity", protected::check_repair, valid_parity_archive);
        let sealed = valid_sealed_archive(0);
        assert!(protected::check_sealed(&sealed));
        let refused = mutations(&sealed, 0).take(300).filter(|input| !protected::check_sealed(input));
        assert!(refused.count() > 200);
    }

    #[cfg(feature = "zip")]
    #[test]
    fn the_archive_tar_and_zip_targets_survive_seeded_mutations() {
        assert_survives_mutations("archives", |input| archives::check_archive(input, &[]), valid_archive);
        assert_survives_mutations("tars", conversions::check_tar, valid_tar);
        assert!((0..SEEDS).all(|seed| conversions::check_zip(&valid_zip(seed))));
        assert_survives_mutations("zips", conversions::check_zip, valid_zip);
    }
}
