//! Describes a finished job: how much it handled, and where its time went.

use std::fmt;
use std::time::Duration;

/// What a finished job handled.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The entries written or selected.
    pub entries: u64,
    /// The total size of those entries' content, including that of hard links and duplicates.
    pub data_size: u64,
    /// The archive's own size.
    pub archive_size: u64,
    /// The hardware used.
    pub usage: Usage,
}

impl Summary {
    /// The summary of a job that has coded nothing.
    pub(crate) fn of_copy(entries: u64, data_size: u64, archive_size: u64) -> Self {
        Self { entries, data_size, archive_size, usage: Usage { threads: 1, devices: Vec::new(), busy: Vec::new() } }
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
    /// How many blocks the device coded.
    pub blocks: u64,
    /// Why the device's work moved to the CPU or to other devices, if it did.
    pub failure: Option<String>,
}

/// A step that blocks go through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activity {
    /// Walking directories, or following an archive's frames.
    Scan,
    /// Reading files or frames, and their checksums.
    Read,
    /// Encoding or decoding on the CPU.
    CpuCoding,
    /// Transferring data to a device.
    Upload,
    /// Running a device's kernels.
    Kernels,
    /// Transferring data from a device.
    Download,
    /// Computing checksums of coded blocks, and checking a device's results.
    Check,
    /// Writing the archive, or checking and writing files.
    Write,
}

impl Activity {
    pub(crate) const ALL: [Self; 8] = [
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
