//! Where a job's time went.

use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::sync::locked;

/// A step that blocks go through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activity {
    /// Walking directories, or following an archive's frames.
    Scan,
    /// Reading files or frames, and their checksums.
    Read,
    /// The CPU engine.
    CpuCoding,
    /// Transfers to the device.
    Upload,
    /// The device's kernels.
    Kernels,
    /// Transfers from the device.
    Download,
    /// Checksums of coded blocks, and checks of a device's results.
    Check,
    /// Writing the archive, or checking and writing files.
    Write,
}

impl Activity {
    const ALL: [Self; 8] = [
        Self::Scan,
        Self::Read,
        Self::CpuCoding,
        Self::Upload,
        Self::Kernels,
        Self::Download,
        Self::Check,
        Self::Write,
    ];
}

impl fmt::Display for Activity {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(match self {
            Self::Scan => "scan",
            Self::Read => "read",
            Self::CpuCoding => "cpu coding",
            Self::Upload => "upload",
            Self::Kernels => "kernels",
            Self::Download => "download",
            Self::Check => "check",
            Self::Write => "write",
        })
    }
}

/// The hardware that a job used, and for how long.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Usage {
    /// The number of worker threads.
    pub threads: usize,
    /// The OpenCL devices that were started.
    pub devices: Vec<DeviceUsage>,
    /// Each activity that took place, with its time summed over threads.
    pub busy: Vec<(Activity, Duration)>,
}

/// What one OpenCL device did in a job.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceUsage {
    /// The device's own name.
    pub name: String,
    /// How many blocks it coded.
    pub blocks: u64,
    /// Why the other engines took over its work, if they did.
    pub failure: Option<String>,
}

pub(super) struct Meter {
    pub start: Instant,
    nanoseconds: [AtomicU64; Activity::ALL.len()],
    loaded_bytes: AtomicU64,
    cpu_coding: Mutex<Coding>,
}

/// The CPU engine's time, and the bytes that it has dealt with, as they were loaded and as originals.
/// Bytes that needed no coding count as loaded ones only.
#[derive(Clone, Copy, Default)]
pub(super) struct Coding {
    pub time: Duration,
    pub loaded: u64,
    pub original: u64,
}

impl Meter {
    pub fn new() -> Self {
        let (nanoseconds, loaded_bytes, cpu_coding) = Default::default();
        Self { start: Instant::now(), nanoseconds, loaded_bytes, cpu_coding }
    }

    pub fn add(&self, activity: Activity, time: Duration) {
        self.nanoseconds[activity as usize].fetch_add(time.as_nanos() as u64, Relaxed);
    }

    pub fn time<T>(&self, activity: Activity, step: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = step();
        self.add(activity, start.elapsed());
        result
    }

    fn busy(&self, activity: Activity) -> Duration {
        Duration::from_nanos(self.nanoseconds[activity as usize].load(Relaxed))
    }

    pub fn add_loaded(&self, bytes: usize) {
        self.loaded_bytes.fetch_add(bytes as u64, Relaxed);
    }

    pub fn loaded_bytes(&self) -> u64 {
        self.loaded_bytes.load(Relaxed)
    }

    pub fn add_cpu_coding(&self, Coding { time, loaded, original }: Coding) {
        self.add(Activity::CpuCoding, time);
        let mut sum = locked(&self.cpu_coding);
        *sum = Coding { time: sum.time + time, loaded: sum.loaded + loaded, original: sum.original + original };
    }

    pub fn cpu_coding(&self) -> Coding {
        *locked(&self.cpu_coding)
    }

    pub fn activities(&self) -> Vec<(Activity, Duration)> {
        let busy = Activity::ALL.into_iter().map(|activity| (activity, self.busy(activity)));
        busy.filter(|(_, time)| !time.is_zero()).collect()
    }
}
