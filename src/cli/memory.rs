//! Keeps the command from aborting under `ulimit -v` or `ulimit -d`.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Once;

use rustix::process::{Resource, getrlimit};

/// Under a lower `ulimit -v` than this, the library also allows only one malloc arena.
const TIGHT_LIMIT: u64 = 2 << 30;
const FAILURE: i32 = 3;

/// Call this before any other thread starts, since glibc would reserve 64 MiB for each thread that starts before the
/// job sets its own limit.
pub fn share_one_arena_under_a_tight_limit() {
    if getrlimit(Resource::As).current.is_some_and(|limit| limit < TIGHT_LIMIT) {
        #[cfg(target_env = "gnu")]
        // SAFETY: the call has no preconditions.
        let _ = unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    }
}

/// An allocator that exits with a message instead of aborting when memory runs out. That can happen despite a job's
/// budget, which cannot foresee how many entries there are.
struct ExitOnFailure;

#[global_allocator]
static ALLOCATOR: ExitOnFailure = ExitOnFailure;

// SAFETY: every call is passed on to the system's allocator unchanged.
unsafe impl GlobalAlloc for ExitOnFailure {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        or_exit(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        or_exit(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        or_exit(unsafe { System.realloc(memory, layout, size) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(memory, layout) }
    }
}

fn or_exit(memory: *mut u8) -> *mut u8 {
    const MESSAGE: &[u8] = b"warpack: out of memory; raise `ulimit -v` or `ulimit -d`, or take fewer files at once\n";
    static EXITING: Once = Once::new();
    if memory.is_null() {
        // SAFETY: the pointer and the length are those of the message. Neither call allocates.
        EXITING.call_once(|| unsafe {
            libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
            libc::_exit(FAILURE)
        });
    }
    memory
}
