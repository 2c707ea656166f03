//! Lets many threads fill one large file at once. A `write` holds a lock of the file, mostly to allocate and fill small
//! pages. A huge page costs far less, and is made and filled through a mapping, without that lock.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::mem;
use std::os::fd::AsRawFd;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::FallocateFlags;

use super::buffer::HUGE_PAGE;
use super::mapping;
use crate::sys::threads::locked;

const MADV_COLLAPSE: c_int = 25;
/// A file stops asking after this many refusals in a row. An old kernel or fragmented memory refuses every time, and
/// each request has a cost.
const MAX_REFUSALS_IN_A_ROW: u32 = 8;

/// On ext4, one thread writes as fast as this many can code, and a huge page costs more than it saves.
const MAX_THREADS_FOR_ONE_WRITER: usize = 4;
/// The first release of Linux in which ext4 has huge pages.
const EXT4_HUGE_PAGES: [u32; 2] = [6, 16];

/// How a file system is made to give a huge page.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PageMethod {
    /// tmpfs merges small pages on request.
    Collapse,
    /// ext4 gives one on the first fault in a mapping that asks for them.
    Fault,
}

/// Creates the huge pages of one file, which must be open for reading as well as writing.
pub(crate) struct HugePages {
    method: PageMethod,
    refusals: AtomicU32,
    /// Address ranges that earlier pages have used. Mapping over one takes the lock of the whole process once, where
    /// reserving, mapping and unmapping would take it three times.
    idle: Mutex<Vec<MmapRaw>>,
}

/// One huge page of a file, mapped into memory.
pub(crate) struct HugePage<'a> {
    pages: &'a HugePages,
    /// An address range of twice the page's size, so that the page can be mapped at an aligned address within it.
    reservation: Option<MmapRaw>,
    place: *mut u8,
}

impl HugePages {
    /// Returns `None` where huge pages cannot be had, or would not pay in a job with so many threads.
    pub fn of(file: &File, threads: usize) -> Option<Self> {
        // A huge page spans one page of 8-byte table entries. With pages of 16 or 64 KiB, that is far too much.
        if rustix::param::page_size().pow(2) / 8 != HUGE_PAGE {
            return None;
        }
        let kind = rustix::fs::fstatfs(file).ok()?.f_type;
        let method = if kind == libc::TMPFS_MAGIC as _ {
            PageMethod::Collapse
        } else if kind == libc::EXT4_SUPER_MAGIC as _
            && threads > MAX_THREADS_FOR_ONE_WRITER
            && is_linux_at_least(EXT4_HUGE_PAGES)
        {
            PageMethod::Fault
        } else {
            return None;
        };
        Some(Self { method, refusals: 0.into(), idle: Mutex::default() })
    }

    /// Creates and maps the page at `offset`, which is a multiple of `HUGE_PAGE`. The file keeps its content, and grows
    /// to the end of the page.
    pub fn make(&self, file: &File, offset: u64) -> Option<HugePage<'_>> {
        if self.refusals.load(Relaxed) >= MAX_REFUSALS_IN_A_ROW {
            return None;
        }
        let page = match self.method {
            PageMethod::Collapse => self.collapse(file, offset),
            PageMethod::Fault => self.fault_in(file, offset),
        };
        match page {
            Some(_) => self.refusals.store(0, Relaxed),
            None => drop(self.refusals.fetch_add(1, Relaxed)),
        }
        page
    }

    fn collapse(&self, file: &File, offset: u64) -> Option<HugePage<'_>> {
        // The kernel collapses a range into a huge page only if it is inside the file and has at least one small page.
        rustix::fs::fallocate(file, FallocateFlags::empty(), offset + HUGE_PAGE as u64 - 1, 1).ok()?;
        self.map(file, offset).filter(|page| page.advise(MADV_COLLAPSE))
    }

    fn fault_in(&self, file: &File, offset: u64) -> Option<HugePage<'_>> {
        // With its blocks allocated, the page cannot meet a full disk.
        rustix::fs::fallocate(file, FallocateFlags::empty(), offset, HUGE_PAGE as u64).ok()?;
        let (page, faults_before) = (self.map(file, offset)?, faults());
        // Without `MADV_RANDOM` the kernel would also read the next page, which may be a hole.
        let is_made = [libc::MADV_HUGEPAGE, libc::MADV_RANDOM, libc::MADV_POPULATE_WRITE]
            .into_iter()
            .all(|advice| page.advise(advice));
        // Small pages take one fault each.
        (is_made && faults() - faults_before < 16).then_some(page)
    }

    fn map(&self, file: &File, offset: u64) -> Option<HugePage<'_>> {
        let idle = locked(&self.idle).pop();
        let reservation = idle.or_else(|| MmapOptions::new().len(2 * HUGE_PAGE).map_anon().ok().map(MmapRaw::from))?;
        let start = reservation.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_FIXED);
        let place = reservation.as_mut_ptr().wrapping_add(start).cast();
        // SAFETY: the new mapping replaces only a part of the reservation, to which no reference points.
        if unsafe { libc::mmap(place, HUGE_PAGE, access, flags, file.as_raw_fd(), offset.try_into().ok()?) } != place {
            if io::Error::last_os_error().kind() == io::ErrorKind::OutOfMemory {
                // The failed call may have left a gap in the reservation. Another thread could map that gap, and
                // dropping the reservation would then unmap its memory.
                mem::forget(reservation);
            }
            return None;
        }
        Some(HugePage { pages: self, reservation: Some(reservation), place: place.cast() })
    }
}

/// How many page faults this thread has had.
fn faults() -> libc::c_long {
    // SAFETY: zeroes are a valid `rusage`, and the call only fills it.
    unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_minflt + usage.ru_majflt
    }
}

fn is_linux_at_least(release: [u32; 2]) -> bool {
    let system = rustix::system::uname();
    let text = system.release().to_string_lossy();
    text.split(['.', '-']).map_while(|part| part.parse::<u32>().ok()).ge(release)
}

impl Drop for HugePage<'_> {
    fn drop(&mut self) {
        locked(&self.pages.idle).extend(self.reservation.take());
    }
}

impl HugePage<'_> {
    fn advise(&self, advice: c_int) -> bool {
        // SAFETY: the range is this page's mapping, and no advice given here changes its content.
        unsafe { libc::madvise(self.place.cast(), HUGE_PAGE, advice) == 0 }
    }

    /// Copies `bytes` into the page at `start`. Returns false if the copy cannot be guarded against faults, or if the
    /// file has lost the page, as when it is truncated. The page must then not be used again.
    pub fn write(&mut self, start: usize, bytes: &[u8]) -> bool {
        assert!(start <= HUGE_PAGE && bytes.len() <= HUGE_PAGE - start);
        // SAFETY: the range lies inside the reservation, which is ours alone, so `bytes` lies elsewhere.
        unsafe {
            let place = self.place.add(start);
            mapping::copy_guarded(bytes.as_ptr(), place, bytes.len(), place)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    fn kernel_can_collapse() -> bool {
        let setting = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/shmem_enabled");
        is_linux_at_least([6, 1]) && setting.is_ok_and(|setting| setting.contains(" deny"))
    }

    #[test]
    fn a_page_keeps_what_was_there_and_survives_a_cut() {
        let file = tempfile::tempfile_in("/dev/shm").ok().filter(|_| kernel_can_collapse());
        match file.and_then(|file| Some((HugePages::of(&file, 1)?, file))) {
            Some((pages, file)) => keeps_content_and_survives_a_cut(&pages, &file),
            None => crate::testing::skip_without("huge pages in /dev/shm"),
        }
        // Whether this runs depends on the file system of the temporary directory, which no test can choose.
        let file = tempfile::tempfile().unwrap();
        HugePages::of(&file, 16)
            .filter(|pages| pages.method == PageMethod::Fault)
            .inspect(|pages| keeps_content_and_survives_a_cut(pages, &file));
    }

    fn keeps_content_and_survives_a_cut(pages: &HugePages, file: &File) {
        let offset = HUGE_PAGE as u64;
        // On ext4, a page that has been written to stays small.
        let old = if pages.method == PageMethod::Collapse { &b"old"[..] } else { &[] };
        file.write_all_at(old, offset).unwrap();
        let mut page = (0..MAX_REFUSALS_IN_A_ROW).find_map(|_| pages.make(file, offset)).unwrap();
        assert!(page.write(old.len(), b"new"));
        let mut bytes = [1; 8];
        file.read_exact_at(&mut bytes, offset - 1).unwrap();
        assert!(bytes.starts_with(&[b"\0", old, b"new\0"].concat()));
        assert_eq!(file.metadata().unwrap().len(), 2 * offset);
        file.set_len(0).unwrap();
        assert!(!page.write(5000, b"lost"));
    }
}
