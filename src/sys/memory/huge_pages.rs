//! Backs large files in tmpfs with huge pages. Writing to tmpfs is mostly the allocation of small pages, which the
//! kernel does under a lock for each file. A huge page costs far less, and is allocated without that lock.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, mem};

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::FallocateFlags;

use super::buffer::HUGE_PAGE;
use super::mapping;

const MADV_COLLAPSE: c_int = 25;
/// A file stops asking after this many refusals in a row. An old kernel or fragmented memory refuses every time, and
/// each request has a cost.
const MAX_REFUSALS_IN_A_ROW: u32 = 8;

/// Creates the huge pages of one file, which must be open for reading as well as writing.
pub(crate) struct HugePages {
    refusals: AtomicU32,
}

/// One huge page of a file, mapped into memory.
pub(crate) struct HugePage {
    /// An address range of twice the page's size, so that the page can be mapped at an aligned address within it.
    reservation: MmapRaw,
    start: usize,
}

impl HugePages {
    pub fn of(file: &File) -> Option<Self> {
        let is_in_memory = rustix::fs::fstatfs(file).is_ok_and(|system| system.f_type == libc::TMPFS_MAGIC as _);
        is_in_memory.then(|| Self { refusals: 0.into() })
    }

    /// Creates and maps the page at `offset`, which is a multiple of `HUGE_PAGE`. The file keeps its content, and grows
    /// to the end of the page.
    pub fn make(&self, file: &File, offset: u64) -> Option<HugePage> {
        if self.refusals.load(Relaxed) >= MAX_REFUSALS_IN_A_ROW {
            return None;
        }
        let page = collapse(file, offset);
        match page {
            Some(_) => self.refusals.store(0, Relaxed),
            None => drop(self.refusals.fetch_add(1, Relaxed)),
        }
        page
    }
}

fn collapse(file: &File, offset: u64) -> Option<HugePage> {
    // The kernel collapses a range into a huge page only if it is inside the file and has at least one small page.
    rustix::fs::fallocate(file, FallocateFlags::empty(), offset + HUGE_PAGE as u64 - 1, 1).ok()?;
    let reservation = MmapRaw::from(MmapOptions::new().len(2 * HUGE_PAGE).map_anon().ok()?);
    let start = reservation.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_FIXED);
    let place = reservation.as_mut_ptr().wrapping_add(start).cast();
    // SAFETY: the new mapping replaces only a part of the reservation, to which no reference points.
    if unsafe { libc::mmap(place, HUGE_PAGE, access, flags, file.as_raw_fd(), offset.try_into().ok()?) } != place {
        if io::Error::last_os_error().kind() == io::ErrorKind::OutOfMemory {
            // The failed call may have left a gap in the reservation. Another thread could map that gap, and dropping
            // the reservation would then unmap its memory.
            mem::forget(reservation);
        }
        return None;
    }
    // SAFETY: the range was just mapped, and collapsing it keeps its content.
    let is_huge = unsafe { libc::madvise(place, HUGE_PAGE, MADV_COLLAPSE) } == 0;
    is_huge.then_some(HugePage { reservation, start })
}

impl HugePage {
    /// Copies `bytes` into the page at `start`. Returns false if the copy cannot be guarded against faults, or if the
    /// file has lost the page, as when it is truncated. The page must then not be used again.
    pub fn write(&mut self, start: usize, bytes: &[u8]) -> bool {
        assert!(start <= HUGE_PAGE && bytes.len() <= HUGE_PAGE - start);
        // SAFETY: the range lies inside the reservation, which is ours alone, so `bytes` lies elsewhere.
        unsafe {
            let place = self.reservation.as_mut_ptr().add(self.start + start);
            mapping::copy_guarded(bytes.as_ptr(), place, bytes.len(), place)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    fn kernel_can_collapse() -> bool {
        let read = |path| std::fs::read_to_string(path).unwrap_or_default();
        let version = Vec::from_iter(read("/proc/sys/kernel/osrelease").split('.').map_while(|part| part.parse().ok()));
        version >= vec![6, 1] && read("/sys/kernel/mm/transparent_hugepage/shmem_enabled").contains(" deny")
    }

    #[test]
    fn a_page_keeps_what_was_there_and_survives_a_cut() {
        let file = tempfile::tempfile_in("/dev/shm").ok().filter(|_| kernel_can_collapse());
        let Some((pages, file)) = file.and_then(|file| Some((HugePages::of(&file)?, file))) else {
            return crate::testing::skip_without("huge pages in /dev/shm");
        };
        let offset = HUGE_PAGE as u64;
        file.write_all_at(b"old", offset).unwrap();
        let mut page = (0..MAX_REFUSALS_IN_A_ROW).find_map(|_| pages.make(&file, offset)).unwrap();
        assert!(page.write(3, b"new"));
        let mut bytes = [1; 8];
        file.read_exact_at(&mut bytes, offset - 1).unwrap();
        assert_eq!((&bytes, file.metadata().unwrap().len()), (b"\0oldnew\0", 2 * offset));
        file.set_len(0).unwrap();
        assert!(!page.write(5000, b"lost"));
    }
}
