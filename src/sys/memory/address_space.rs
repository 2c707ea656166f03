//! Measures the memory that `ulimit -v` and `ulimit -d` leave to the process. Both count memory that is mapped, even if
//! it is never touched.
#![allow(unsafe_code)]

use std::{fs, io};

use rustix::process::{Resource, getrlimit};

use crate::api::{Error, Result};

/// glibc gives each thread an arena of this size, up to eight arenas for each core.
const ARENA_SIZE: u64 = 64 << 20;
/// The arenas together may take the limit divided by this number.
const ARENAS_DIVISOR: u64 = 16;
/// Without `/proc`, the process is taken to have mapped a program and one arena.
const USUAL_MAPPED: u64 = (16 << 20) + ARENA_SIZE;
/// The memory set aside for OpenCL drivers and their compilers, which abort or hang when they run out.
const DRIVER_BYTES: u64 = 768 << 20;
/// A driver for the CPU starts a thread on each core.
const DRIVER_BYTES_PER_CORE: u64 = 16 << 20;

/// The tighter of the two limits, and how much of it is taken.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AddressSpace {
    name: &'static str,
    limit: u64,
    mapped: u64,
}

impl AddressSpace {
    /// Returns `None` if there is no limit. Under `ulimit -v`, this also caps the number of malloc arenas, so that new
    /// threads do not use up the limit.
    pub fn of_process() -> Option<Self> {
        let limit_on = |resource| getrlimit(resource).current;
        let total = limit_on(Resource::As).inspect(|limit| limit_arenas(limit / ARENAS_DIVISOR / ARENA_SIZE));
        [("ulimit -v", total, "VmSize:"), ("ulimit -d", limit_on(Resource::Data), "VmData:")]
            .into_iter()
            .filter_map(|(name, limit, field)| Some(Self { name, limit: limit?, mapped: mapped_bytes(field) }))
            .min_by_key(|space| space.free())
    }

    #[cfg(test)]
    pub fn with_free(bytes: u64) -> Self {
        Self { name: "ulimit -v", limit: bytes, mapped: 0 }
    }

    pub fn free(self) -> u64 {
        self.limit.saturating_sub(self.mapped)
    }

    /// The bytes left after taking `bytes`. If those do not fit, the error names a limit at which they would.
    pub fn after(self, bytes: u64, action: &'static str) -> Result<u64> {
        self.free().checked_sub(bytes).ok_or_else(|| {
            // The mapped size varies a little from run to run, so the advice has a margin of 1 MiB.
            let needed = (self.mapped + bytes).div_ceil(1 << 20) * 1024 + 1024;
            let reason = format!("the limit on memory is {}K, and {needed}K is needed", self.limit / 1024);
            Error::io(self.name, action, io::Error::new(io::ErrorKind::OutOfMemory, reason))
        })
    }
}

/// How many bytes loading the OpenCL drivers and building the kernels may map.
pub(crate) fn driver_bytes() -> u64 {
    // SAFETY: the call has no preconditions.
    let cores = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) };
    DRIVER_BYTES + DRIVER_BYTES_PER_CORE * cores.max(1) as u64
}

fn mapped_bytes(field: &str) -> u64 {
    let status = fs::read("/proc/self/status").unwrap_or_default();
    let kib = |line: &str| line.strip_prefix(field)?.split_whitespace().next()?.parse::<u64>().ok();
    String::from_utf8_lossy(&status).lines().find_map(kib).map_or(USUAL_MAPPED, |kib| kib * 1024)
}

#[cfg(target_env = "gnu")]
fn limit_arenas(count: u64) {
    // SAFETY: the call has no preconditions, and glibc makes it under the main arena's lock.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, count.max(1).try_into().unwrap_or(i32::MAX)) };
}

/// Other C libraries reserve nothing for a thread.
#[cfg(not(target_env = "gnu"))]
fn limit_arenas(_: u64) {}
