//! Lets threads that wake for a moment run before those that compute for long.
#![allow(unsafe_code)]

use std::mem;

const SLICE_NANOSECONDS: u64 = 20_000_000;

/// While this exists, its thread has a long time slice. From Linux 6.12, a thread with the usual slice then preempts it
/// on waking, instead of waiting milliseconds, perhaps with a lock that others need. Shares of the CPU do not change.
pub(crate) struct LongSlice(());

impl LongSlice {
    pub fn take() -> Self {
        set_slice(SLICE_NANOSECONDS);
        Self(())
    }
}

impl Drop for LongSlice {
    fn drop(&mut self) {
        set_slice(0);
    }
}

/// Zero gives the usual slice. A thread of another scheduling class is left alone, and older kernels ignore it.
fn set_slice(nanoseconds: u64) {
    const THIS_THREAD: libc::c_long = 0;
    // SAFETY: zeroes are valid attributes, and each call is given their true size.
    unsafe {
        let mut attributes: libc::sched_attr = mem::zeroed();
        let is_known =
            libc::syscall(libc::SYS_sched_getattr, THIS_THREAD, &raw mut attributes, size_of_val(&attributes), 0) == 0;
        if is_known && attributes.sched_policy == libc::SCHED_OTHER as u32 {
            attributes.sched_runtime = nanoseconds;
            libc::syscall(libc::SYS_sched_setattr, THIS_THREAD, &raw const attributes, 0);
        }
    }
}
