//! Where a job's time went.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::Engines;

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
    /// Checksums of coded blocks.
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
    /// The name of the OpenCL device, if one was started.
    pub device: Option<String>,
    /// Why the CPU took over the device's work, if it did.
    pub device_failure: Option<String>,
    /// Each activity that took place, with its time summed over threads.
    pub busy: Vec<(Activity, Duration)>,
}

#[derive(Default)]
pub(super) struct Meter([AtomicU64; Activity::ALL.len()]);

impl Meter {
    pub fn add(&self, activity: Activity, time: Duration) {
        self.0[activity as usize].fetch_add(time.as_nanos() as u64, Ordering::Relaxed);
    }

    pub fn time<T>(&self, activity: Activity, step: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = step();
        self.add(activity, start.elapsed());
        result
    }

    pub fn busy(&self, activity: Activity) -> Duration {
        Duration::from_nanos(self.0[activity as usize].load(Ordering::Relaxed))
    }

    pub fn usage(&self, engines: &Engines) -> Usage {
        let busy = Activity::ALL.into_iter().map(|activity| (activity, self.busy(activity)));
        Usage {
            threads: engines.threads,
            device: engines.device.get().map(|device| device.info().name.clone()),
            device_failure: engines.device_failure.get().cloned(),
            busy: busy.filter(|(_, time)| !time.is_zero()).collect(),
        }
    }
}
