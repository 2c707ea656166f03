//! Gives each process its own copy of a static value.

use std::process;

use once_cell::race::OnceBox;

/// For a static with a lock in it. A lock that another thread holds during a `fork` stays locked in the child, so the
/// child starts anew with the default value. Getting there takes no lock.
pub(crate) struct PerProcess<T>(OnceBox<ProcessValue<T>>);

struct ProcessValue<T> {
    process: u32,
    value: T,
    /// The value of a child, in that child.
    next: PerProcess<T>,
}

impl<T: Default> PerProcess<T> {
    pub const fn new() -> Self {
        Self(OnceBox::new())
    }

    pub fn get(&self) -> &T {
        self.of(process::id())
    }

    fn of(&self, process: u32) -> &T {
        let kept = self.0.get_or_init(|| Box::new(ProcessValue { process, value: T::default(), next: Self::new() }));
        if kept.process == process { &kept.value } else { kept.next.of(process) }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    #[test]
    fn a_child_and_a_grandchild_find_the_lock_free_and_keep_their_own_values() {
        let count = PerProcess::<Mutex<u32>>::new();
        let _held_by_parent = count.of(1).lock().unwrap();
        *count.of(2).try_lock().unwrap() += 5;
        assert_eq!([2, 3].map(|process| *count.of(process).try_lock().unwrap()), [5, 0]);
    }
}
