//! Takes a census of an array with few distinct values: counts how often each value occurs.

use super::elements::{Array, Element, by_width};

/// A block with more distinct values than this, outliers included, is not packed.
pub(crate) const MAX_DISTINCT: usize = 1024;
/// This many elements at a time are compared with the two commonest values, so that few need the hash table.
const RUN: usize = 128;

/// A hash table that maps values to nonzero numbers.
pub(super) struct ValueTable {
    slots: Vec<(u64, u32)>,
    shift: u32,
}

impl ValueTable {
    /// Makes a table with space for `values` values and `RUN` more, since the limit is checked only after each run.
    pub fn new(values: usize) -> Self {
        let size = (2 * values + RUN + 4).next_power_of_two();
        Self { slots: vec![(0, 0); size], shift: 64 - size.ilog2() }
    }

    /// Returns the value's number, which is 0 until it is set.
    #[inline(always)]
    pub fn number(&mut self, value: u64) -> &mut u32 {
        let mut slot = ((value ^ value >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> self.shift) as usize;
        while self.slots[slot].0 != value && self.slots[slot].1 != 0 {
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        self.slots[slot].0 = value;
        &mut self.slots[slot].1
    }
}

/// Returns each value and its count, in no order, or `None` if there are more than `max_distinct` values.
pub(super) fn count(array: Array, block: &[u8], max_distinct: usize) -> Option<Vec<(u64, u32)>> {
    by_width!(array, count_as(array, block, max_distinct))
}

#[inline(always)]
fn count_as<E: Element>(array: Array, block: &[u8], max_distinct: usize) -> Option<Vec<(u64, u32)>> {
    let (mut table, mut distinct, mut edge) = (ValueTable::new(max_distinct), 0, Vec::new());
    let mut add = |value: E, count: u32| {
        let total = table.number(value.into());
        distinct += usize::from(*total == 0 && count != 0);
        *total += count;
        (*total, distinct)
    };
    let mut commonest = [(E::from(0), 0), (E::from(1), 0)];
    for elements in array.splits() {
        for run in
            array.read(block, &(elements.start..elements.end.min(array.count())), &mut edge).chunks(RUN * E::WIDTH)
        {
            let [(first, _), (second, _)] = commonest;
            let occurrences = |wanted: E| {
                E::all_in(run).fold(E::from(0), |sum, value| sum.plus(E::from(u8::from(value == wanted)))).into() as u32
            };
            let counts = [occurrences(first), occurrences(second)];
            commonest[0].1 = add(first, counts[0]).0;
            let mut distinct;
            (commonest[1].1, distinct) = add(second, counts[1]);
            if (counts[0] + counts[1]) as usize != run.len() / E::WIDTH {
                for value in E::all_in(run).filter(|&value| value != first && value != second) {
                    let total;
                    (total, distinct) = add(value, 1);
                    let weaker = usize::from(commonest[1].1 < commonest[0].1);
                    if total > commonest[weaker].1 && value != commonest[1 - weaker].0 {
                        commonest[weaker] = (value, total);
                    }
                }
            }
            if distinct > max_distinct {
                return None;
            }
        }
    }
    table.slots.retain(|&(_, count)| count != 0);
    Some(table.slots)
}
