//! Provides the vector operations that the lz stage is built on, for each instruction set.

mod fields;
mod matching;
#[cfg(target_arch = "aarch64")]
mod neon;

pub(super) use fields::FieldVector;
pub(super) use matching::MatchVector;

#[cfg(target_arch = "x86_64")]
use crate::sys::simd::{Avx2, Avx512};

/// An instruction set.
pub(super) trait Vector: Copy {
    /// Runs `work`, compiled as a function of its own with this instruction set.
    fn run<T>(self, work: impl FnOnce() -> T) -> T;

    #[inline(always)]
    fn prefetch<T>(self, place: *const T) {
        crate::sys::simd::prefetch(place);
    }
}

#[derive(Clone, Copy)]
pub(super) struct Portable;

impl Vector for Portable {
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }
}

#[cfg(target_arch = "x86_64")]
impl Vector for Avx2 {
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        self.enable(work)
    }
}

#[cfg(target_arch = "x86_64")]
impl Vector for Avx512 {
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        self.enable(work)
    }
}

#[cfg(test)]
mod tests {
    use std::array::from_fn;

    use super::*;
    use crate::testing::Random;

    fn assert_agrees_with_the_portable_form(vector: impl MatchVector + FieldVector) {
        let mut random = Random::new(1);
        for _ in 0..2000 {
            // Few values, so that many bytes and words are equal.
            let values = 1 + random.below(4);
            let bytes: [u8; 192] = from_fn(|_| [0xff, 0, 0x80, 7][random.below(values)]);
            let (a, b, pairs): ([u32; 8], [u32; 8], [u64; 8]) = (read(&bytes), read(&bytes[32..]), read(&bytes[64..]));
            assert_eq!(
                vector.equal_bytes(&read(&bytes), &read(&bytes[32..])),
                Portable.equal_bytes(&read(&bytes), &read(&bytes[32..]))
            );
            assert_eq!(vector.same_tags(&a, &b), Portable.same_tags(&a, &b));
            assert_eq!(vector.same_tags_in_pairs(&a, &pairs), Portable.same_tags_in_pairs(&a, &pairs));
            assert_eq!(vector.are_all_equal(&a), Portable.are_all_equal(&a));

            let bytes: [u8; 192] = from_fn(|_| random.below(256) as u8);
            let (position, slot_bits) = (random.below((16 << 20) - 8), 8 + random.below(16) as u32);
            assert_eq!(
                vector.hash_eight(&read(&bytes), position, slot_bits),
                Portable.hash_eight(&read(&bytes), position, slot_bits)
            );
            let (start, steps): (u32, [u32; 16]) = (random.below(128) as u32, from_fn(|_| random.below(5) as u32));
            let (mut places, mut expected) = ([0; 16], [0; 16]);
            let end = vector.running_sums(start, &steps, &mut places);
            assert_eq!((end, places), (Portable.running_sums(start, &steps, &mut expected), expected));
            for bytes in [&bytes[..], &bytes[..places[15] as usize + 4]] {
                assert_eq!(vector.words_at(bytes, &places), Portable.words_at(bytes, &places));
            }
        }
    }

    fn read<T: bytemuck::Pod>(bytes: &[u8]) -> T {
        bytemuck::pod_read_unaligned(&bytes[..size_of::<T>()])
    }

    #[test]
    fn each_operation_agrees_with_its_portable_form() {
        crate::sys::simd::expect_simd();
        #[cfg(target_arch = "x86_64")]
        Avx2::detect().into_iter().for_each(assert_agrees_with_the_portable_form);
        #[cfg(target_arch = "aarch64")]
        assert_agrees_with_the_portable_form(crate::sys::simd::Neon::detect().unwrap());
    }
}
