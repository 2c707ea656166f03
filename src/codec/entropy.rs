//! Estimates coded sizes from samples, in integers, so that every machine makes the same choices.

/// Costs are fixed-point numbers, in which this value is one bit.
pub(crate) const UNIT: u64 = 1 << 12;
pub(crate) const MAX_SAMPLED: usize = 8192;

/// A table of `log2(n) * UNIT`. Each entry is computed a bit at a time, by repeated squaring.
static LOGARITHMS: [u16; MAX_SAMPLED + 1] = {
    let mut logarithms = [0; MAX_SAMPLED + 1];
    let mut n = 1;
    while n <= MAX_SAMPLED {
        let (mut logarithm, mut mantissa, mut unit) = (n.ilog2(), (n as u64) << 30 >> n.ilog2(), 1);
        while unit < UNIT {
            mantissa = (mantissa * mantissa) >> 30;
            let bit = (mantissa >> 31) as u32;
            (logarithm, mantissa) = (2 * logarithm + bit, mantissa >> bit);
            unit *= 2;
        }
        logarithms[n] = logarithm as u16;
        n += 1;
    }
    logarithms
};

/// Estimates the coded size of at most `MAX_SAMPLED` bytes. A small sample underestimates the entropy, so one bit is
/// added for each value that occurs.
pub(crate) fn cost(bytes: impl Iterator<Item = u8>) -> u64 {
    let mut counts = [0u16; 256];
    bytes.for_each(|byte| counts[usize::from(byte)] += 1);
    cost_of_counts(counts)
}

pub(crate) fn cost_of_counts(counts: impl AsRef<[u16]>) -> u64 {
    let counts = counts.as_ref();
    let weighted = |count: u16| u64::from(count) * u64::from(LOGARITHMS[usize::from(count)]);
    let used = counts.iter().filter(|&&count| count != 0).count() as u64;
    weighted(counts.iter().sum()) - counts.iter().copied().map(weighted).sum::<u64>() + used * UNIT
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn costs_follow_the_entropy() {
        assert_eq!(cost([7; 100].into_iter()), UNIT);
        assert_eq!(cost((0..8192).map(|place| place as u8)), (8 * 8192 + 256) * UNIT);
        assert_eq!(cost((0..3000).map(|place| (place % 3) as u8)) / UNIT, 4755 + 3 - 1);
    }
}
