//! Copies out of or into a memory-mapped file without dying if the file is cut short meanwhile.
#![allow(unsafe_code)]

use std::fs::File;
use std::ptr;

use memmap2::MmapOptions;

use super::sigbus::Guard;

/// Fills `out` from `offset`. Returns false if the file cannot be mapped, or a page of it could not be read.
pub(crate) fn copy(file: &File, offset: u64, out: &mut [u8]) -> bool {
    // The mapping is raw, since another process may change its bytes, which a Rust reference does not allow.
    let Ok(mapping) = MmapOptions::new().offset(offset).len(out.len()).populate().map_raw_read_only(file) else {
        return false;
    };
    // SAFETY: both ranges have `out.len()` bytes, and a new mapping overlaps nothing and is this thread's own.
    unsafe { copy_guarded(mapping.as_ptr(), out.as_mut_ptr(), out.len(), mapping.as_ptr()) }
}

/// Copies `size` bytes, and returns false if no guard is available or a page was missing. After a missing page, the
/// mapping no longer shows the file.
///
/// # Safety
/// As for `ptr::copy_nonoverlapping`. `mapped` is one of the two pointers, and its mapping is this thread's own.
pub(super) unsafe fn copy_guarded(from: *const u8, to: *mut u8, size: usize, mapped: *const u8) -> bool {
    // SAFETY: the caller vouches for both ranges and for the mapping.
    Guard::new().is_some_and(|guard| unsafe { guard.run(mapped, size, || ptr::copy_nonoverlapping(from, to, size)) })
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

    #[test]
    fn a_copy_fails_if_the_file_is_cut_after_it_was_mapped() {
        let (file, mut out) = (tempfile::tempfile().unwrap(), vec![0; 500_000]);
        file.set_len(1 << 20).unwrap();
        let mapping = super::MmapOptions::new().offset(5000).len(out.len()).map_raw_read_only(&file).unwrap();
        file.set_len(100_000).unwrap();
        // SAFETY: both ranges have `out.len()` bytes, and the mapping is this thread's own.
        assert!(!unsafe { super::copy_guarded(mapping.as_ptr(), out.as_mut_ptr(), out.len(), mapping.as_ptr()) });
    }
}
