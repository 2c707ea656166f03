//! Builds, writes and reads length-limited canonical Huffman codes.

use super::MAX_CODE_BITS;
use crate::codec::Corrupt;

pub(super) const TABLE_SLOTS: usize = 1 << MAX_CODE_BITS;

/// A complete prefix code, as the length of each symbol's code word. Unused symbols have 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Code {
    pub lengths: [u8; 256],
}

/// A code's symbols in the order of their words, which lets a vector decoder do without a table of slots.
#[cfg(any(target_arch = "aarch64", target_arch = "x86_64"))]
pub(super) struct CodeOrder {
    /// For each length, the slot at which its words end.
    pub slot_ends: [usize; MAX_CODE_BITS + 1],
    /// For each length, the number that turns a word into its place in `symbols` when added to it.
    pub place_offsets: [u8; 16],
    pub symbols: [u8; 256],
    pub symbol_count: usize,
}

impl Code {
    /// Builds the optimal code by package-merge, or returns `None` for fewer than two symbols. Ties go to the lower
    /// symbol, and to a leaf before a package, as in the kernel.
    pub fn optimal(counts: &[u32; 256]) -> Option<Self> {
        let mut keys = [0u32; 256];
        let mut used = 0;
        for (symbol, &count) in counts.iter().enumerate() {
            keys[used] = count << 8 | symbol as u32;
            used += usize::from(count != 0);
        }
        if used < 2 {
            return None;
        }
        let keys = &mut keys[..used];
        keys.sort_unstable();

        let mut leaves = [u32::MAX; 257];
        for (leaf, key) in leaves.iter_mut().zip(&*keys) {
            *leaf = key >> 8;
        }
        // For each level, how many leaves are among the first n items of its merged list.
        let mut leaves_within = [[0u16; 512]; MAX_CODE_BITS];
        let mut packages = [u32::MAX; 257];
        let mut package_count = 0;
        let mut merged = [0u32; 512];
        for within in &mut leaves_within {
            let total = used + package_count;
            let mut leaf = 0;
            for item in 0..total {
                let (next_leaf, next_package) = (leaves[leaf], packages[item - leaf]);
                merged[item] = next_leaf.min(next_package);
                leaf += usize::from(next_leaf <= next_package);
                within[item + 1] = leaf as u16;
            }
            package_count = total / 2;
            for (package, pair) in packages.iter_mut().zip(merged[..total].as_chunks::<2>().0) {
                *package = pair[0] + pair[1];
            }
        }

        let mut lengths = [0u8; 256];
        let mut taken = 2 * used - 2;
        for within in leaves_within.iter().rev() {
            let leaves_taken = usize::from(within[taken]);
            for key in &keys[..leaves_taken] {
                lengths[(key & 0xff) as usize] += 1;
            }
            taken = 2 * (taken - leaves_taken);
        }
        Some(Self { lengths })
    }

    pub fn coded_bits(&self, counts: &[u32; 256]) -> usize {
        counts.iter().zip(self.lengths).map(|(&count, length)| count as usize * usize::from(length)).sum()
    }

    /// Each symbol's code word, left-aligned to `MAX_CODE_BITS`: its first slot in a decoding table.
    pub fn first_slots(&self) -> [u16; 256] {
        let mut next = [0u16; MAX_CODE_BITS + 2];
        for &length in self.lengths.iter().filter(|&&length| length != 0) {
            next[usize::from(length) + 1] += slots_of(length) as u16;
        }
        for length in 1..next.len() {
            next[length] += next[length - 1];
        }
        self.lengths.map(|length| {
            let first = next[usize::from(length)];
            if length != 0 {
                next[usize::from(length)] += slots_of(length) as u16;
            }
            first
        })
    }

    /// Each symbol's code word, in the low bits.
    pub fn words(&self) -> [u16; 256] {
        let slots = self.first_slots();
        std::array::from_fn(|symbol| slots[symbol] >> (MAX_CODE_BITS - usize::from(self.lengths[symbol])))
    }

    #[cfg(any(target_arch = "aarch64", target_arch = "x86_64"))]
    pub fn order(&self) -> CodeOrder {
        let (mut counts, mut next_places) = ([0; MAX_CODE_BITS + 1], [0; MAX_CODE_BITS + 1]);
        self.lengths.iter().for_each(|&length| counts[usize::from(length)] += 1);
        let mut order = CodeOrder { slot_ends: [0; _], place_offsets: [0; _], symbols: [0; _], symbol_count: 0 };
        for length in 1..=MAX_CODE_BITS {
            let (slot, slots) = (order.slot_ends[length - 1], slots_of(length as u8));
            order.slot_ends[length] = slot + counts[length] * slots;
            order.place_offsets[length] = order.symbol_count.wrapping_sub(slot / slots) as u8;
            next_places[length] = order.symbol_count;
            order.symbol_count += counts[length];
        }
        for (symbol, &length) in self.lengths.iter().enumerate().filter(|&(_, &length)| length != 0) {
            order.symbols[next_places[usize::from(length)]] = symbol as u8;
            next_places[usize::from(length)] += 1;
        }
        order
    }

    fn last_symbol(&self) -> usize {
        self.lengths.iter().rposition(|&length| length != 0).unwrap_or(0)
    }

    pub fn stored_size(&self) -> usize {
        2 + self.last_symbol() / 2
    }

    /// Fills `out`, which holds `stored_size` bytes.
    pub fn write(&self, out: &mut [u8]) {
        out[0] = self.last_symbol() as u8;
        for (byte, pair) in out[1..].iter_mut().zip(self.lengths.as_chunks::<2>().0) {
            *byte = pair[0] | pair[1] << 4;
        }
    }

    /// Reads the code at the start of `bytes`. The code occupies `stored_size` bytes.
    pub fn read(bytes: &[u8]) -> Result<Self, Corrupt> {
        let last_symbol = usize::from(*bytes.first().ok_or(Corrupt)?);
        let nibbles = bytes.get(1..2 + last_symbol / 2).ok_or(Corrupt)?;
        let mut code = Self { lengths: [0; 256] };
        for (pair, byte) in code.lengths.as_chunks_mut::<2>().0.iter_mut().zip(nibbles) {
            *pair = [byte & 15, byte >> 4];
        }
        let mut slots = 0;
        for &length in code.lengths.iter().filter(|&&length| length != 0) {
            if usize::from(length) > MAX_CODE_BITS {
                return Err(Corrupt);
            }
            slots += slots_of(length);
        }
        if slots == TABLE_SLOTS && code.last_symbol() == last_symbol { Ok(code) } else { Err(Corrupt) }
    }
}

/// How many slots of a decoding table begin with a code word of this length.
pub(super) fn slots_of(length: u8) -> usize {
    TABLE_SLOTS >> length
}
