//! Sends written data to the disk early. A later sync then finds little left, since the disk has worked during the job.
#![allow(unsafe_code)]

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;

/// Starts to write out the range, without waiting for the disk. A failure shows when the file is synced.
pub(crate) fn start(file: &File, range: Range<u64>) {
    if let (Ok(offset), Ok(size @ 1..)) = (range.start.try_into(), (range.end - range.start).try_into()) {
        // SAFETY: the call takes no pointer.
        unsafe { libc::sync_file_range(file.as_raw_fd(), offset, size, libc::SYNC_FILE_RANGE_WRITE) };
    }
}
