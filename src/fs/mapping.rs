//! Copies out of or into a memory-mapped file without dying if the file is cut short meanwhile.
//!
//! Touching a mapped page past the end of its file raises SIGBUS. The handler here puts zero pages
//! over the range that the faulting thread is copying, so that the copy runs to its end and is then
//! reported as failed. Any other fault goes to the handler that was there first.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::sync::OnceLock;
use std::sync::atomic::{Ordering, compiler_fence};
use std::{mem, ptr};

use memmap2::MmapOptions;

thread_local! {
    /// The address and size of the pages that this thread is copying from or to. A fault clears it.
    static GUARDED: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
}

static FIRST_HANDLER: OnceLock<libc::sigaction> = OnceLock::new();

/// Fills `out` from `offset`. False if the file cannot be mapped, or a page of it could not be read.
pub(super) fn copy(file: &File, offset: u64, out: &mut [u8]) -> bool {
    // Raw, since another process may change the bytes, which no reference allows.
    let Ok(mapping) = MmapOptions::new().offset(offset).len(out.len()).populate().map_raw_read_only(file) else {
        return false;
    };
    // SAFETY: both ranges have `out.len()` bytes, and a new mapping overlaps nothing and is this thread's own.
    unsafe { copy_guarded(mapping.as_ptr(), out.as_mut_ptr(), out.len(), mapping.as_ptr()) }
}

/// False if a page was missing; the mapping then shows something else.
///
/// # Safety
/// As for `ptr::copy_nonoverlapping`. `mapped` is one of the two pointers, and its mapping is this thread's own.
pub(super) unsafe fn copy_guarded(from: *const u8, to: *mut u8, size: usize, mapped: *const u8) -> bool {
    install_handler();
    // SAFETY: this query has no preconditions.
    let lead = mapped.addr() % unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    GUARDED.set(Some((mapped.addr() - lead, lead + size)));
    compiler_fence(Ordering::SeqCst);
    // SAFETY: the caller vouches for both ranges.
    unsafe { ptr::copy_nonoverlapping(from, to, size) };
    compiler_fence(Ordering::SeqCst);
    GUARDED.take().is_some()
}

/// Runs before every copy, because OpenCL drivers install handlers of their own when they load.
fn install_handler() {
    // SAFETY: zeroes are a valid `sigaction`, and `on_fault` has the type that SA_SIGINFO asks for.
    unsafe {
        FIRST_HANDLER.get_or_init(|| {
            let mut first = mem::zeroed();
            libc::sigaction(libc::SIGBUS, ptr::null(), &mut first);
            first
        });
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = on_fault as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &action, ptr::null_mut());
    }
}

extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes valid information. The zero pages replace only this thread's own
    // mapping, which it will unmap. All calls here are plain system calls.
    unsafe {
        let is_fault = (*info).si_code > 0;
        if let Some((start, size)) = GUARDED.get().filter(|_| is_fault)
            && (start..start + size).contains(&(*info).si_addr().addr())
        {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
            if libc::mmap(start as *mut c_void, size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0)
                != libc::MAP_FAILED
            {
                return GUARDED.set(None);
            }
        }
        if let Some(first) = FIRST_HANDLER.get() {
            libc::sigaction(signal, first, ptr::null_mut());
        }
        // A fault comes again by itself on return; a signal that was sent does not.
        if !is_fault {
            libc::raise(signal);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    #[test]
    fn a_copy_past_the_end_fails_and_the_next_one_works() {
        let mut file = tempfile::tempfile().unwrap();
        let content: Vec<u8> = (0..100_000u32).map(|place| (place % 251) as u8).collect();
        file.write_all(&content).unwrap();
        assert!(!super::copy(&file, 1234, &mut vec![0; 1 << 20]));
        let mut out = vec![0; 90_000];
        assert!(super::copy(&file, 1234, &mut out));
        assert_eq!(out, content[1234..][..90_000]);
    }
}
