//! What the fuzz targets share. The checks themselves are in the library's `fuzzing` module.

/// One mutation in this many starts afresh from a valid input, so no corpus needs to be kept.
pub const FRESH_START: u32 = 256;

/// Defines a target from a check, and from a function that makes a valid input of any seed.
#[macro_export]
macro_rules! target {
    ($check:expr, $valid:expr) => {
        libfuzzer_sys::fuzz_target!(|input: &[u8]| $check(input));
        libfuzzer_sys::fuzz_mutator!(|input: &mut [u8], size: usize, most: usize, seed: u32| {
            if !seed.is_multiple_of($crate::FRESH_START) {
                return libfuzzer_sys::fuzzer_mutate(input, size, most);
            }
            let valid: Vec<u8> = $valid(seed.into());
            let size = valid.len().min(most);
            input[..size].copy_from_slice(&valid[..size]);
            size
        });
    };
}

#[macro_export]
macro_rules! decoder_target {
    ($codec:ident) => {
        $crate::target!(|input| warpack::fuzzing::decode(warpack::Codec::$codec, input), |seed| {
            warpack::fuzzing::valid_body(warpack::Codec::$codec, seed)
        });
    };
}
