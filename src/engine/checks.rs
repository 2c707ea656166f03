//! Decides which of the blocks that a device has encoded are checked on the CPU, and remembers what the checks found.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use crate::codec::Coding;
use crate::sys::threads::locked;

/// Each coding runs its own kernels, so all its blocks are checked until this many have passed.
const PASSES_FOR_TRUST: u64 = 2;
/// After that, one block in this many is checked. Checks take cores from the threads that feed the device.
const SAMPLE_INTERVAL: u64 = 512;

/// The state of one job's checks of one device.
pub(crate) struct Checks {
    is_tested: bool,
    checks_every_body: bool,
    /// Whether the device has been wrong in any job of this engine.
    was_ever_wrong: Arc<AtomicBool>,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// The counts for each coding, by its `stages` field.
    codings: BTreeMap<u8, Counts>,
    unchecked_bodies: u64,
    was_wrong: bool,
}

#[derive(Default)]
struct Counts {
    passed: u64,
    since_trusted: u64,
}

impl History {
    fn of(&mut self, coding: Coding) -> &mut Counts {
        self.codings.entry(coding.to_bytes()[0]).or_default()
    }
}

impl Checks {
    pub fn new(is_tested: bool, checks_every_body: bool, was_ever_wrong: Arc<AtomicBool>) -> Self {
        Self { is_tested, checks_every_body, was_ever_wrong, history: Mutex::default() }
    }

    /// Whether the next block of this coding must be checked. `STORED` is the verdict that coding gains nothing.
    pub fn is_due(&self, coding: Coding) -> bool {
        let (mut history, has_body) = (locked(&self.history), coding != Coding::STORED);
        let checks_all = !self.is_tested || self.was_ever_wrong.load(Relaxed) || (has_body && self.checks_every_body);
        let counts = history.of(coding);
        if checks_all || counts.passed < PASSES_FOR_TRUST {
            return true;
        }
        counts.since_trusted += 1;
        let is_due = counts.since_trusted.is_multiple_of(SAMPLE_INTERVAL);
        history.unchecked_bodies += u64::from(has_body && !is_due);
        is_due
    }

    pub fn note_right(&self, coding: Coding) {
        locked(&self.history).of(coding).passed += 1;
    }

    pub fn note_wrong(&self) {
        locked(&self.history).was_wrong = true;
        self.was_ever_wrong.store(true, Relaxed);
    }

    /// Whether the device has been wrong in this job.
    pub fn was_wrong(&self) -> bool {
        locked(&self.history).was_wrong
    }

    /// How many bodies went unchecked from a device that was later wrong. They cannot be checked now, as their
    /// originals are gone.
    pub fn suspect_bodies(&self) -> u64 {
        if self.was_ever_wrong.load(Relaxed) { locked(&self.history).unchecked_bodies } else { 0 }
    }
}

#[cfg(test)]
mod tests {

    use std::sync::Arc;

    use super::*;

    /// The numbers of the blocks that are checked, among 1,100 right ones.
    fn checked(checks: &Checks, coding: Coding) -> Vec<usize> {
        (0..1100).filter(|_| checks.is_due(coding)).inspect(|_| checks.note_right(coding)).collect()
    }

    #[test]
    fn a_tested_device_has_the_first_blocks_of_each_coding_checked_and_then_a_sample() {
        let checks = Checks::new(true, false, Arc::default());
        assert!((0..50).all(|_| checks.is_due(Coding::LZ)), "a check counts only once it has passed");
        for coding in [Coding::LZ, Coding::HUFFMAN, Coding::STORED] {
            assert_eq!(checked(&checks, coding), [0, 1, 513, 1025]);
        }
        assert_eq!(checks.suspect_bodies(), 0);
        checks.note_wrong();
        assert_eq!((checked(&checks, Coding::LZ).len(), checks.suspect_bodies()), (1100, 2 * 1096));
    }

    #[test]
    fn a_wrong_result_in_one_job_ends_the_trust_of_all() {
        let was_ever_wrong = Arc::default();
        let [first, beside, later] = [(); 3].map(|()| Checks::new(true, false, Arc::clone(&was_ever_wrong)));
        assert_eq!(checked(&beside, Coding::LZ).len(), 4);
        first.note_wrong();
        assert_eq!([&beside, &later].map(|checks| checked(checks, Coding::LZ).len()), [1100; 2]);
        assert_eq!([&beside, &later].map(Checks::suspect_bodies), [1096, 0]);
    }

    #[test]
    fn an_untested_device_and_a_verifying_job_leave_no_body_unchecked() {
        for (checks, stored_checks) in
            [(Checks::new(false, false, Arc::default()), 1100), (Checks::new(true, true, Arc::default()), 4)]
        {
            assert_eq!(
                [Coding::LZ, Coding::STORED].map(|coding| checked(&checks, coding).len()),
                [1100, stored_checks]
            );
            checks.note_wrong();
            assert_eq!(checks.suspect_bodies(), 0);
        }
    }
}
