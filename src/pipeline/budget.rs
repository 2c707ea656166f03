//! Fits a job's threads and buffers into the memory that it may use.

use std::fs;
use std::path::Path;

use crate::codec::lz::Parameters;
use crate::{Compression, Error, Result};

/// One being filled, and one being collected.
pub(super) const FEWEST_BUFFERS: usize = 2;
/// A thread's output block, its streams and its transformed bytes.
const BLOCKS_PER_THREAD: usize = 4;

/// What a job asks of the engines.
#[derive(Clone, Copy)]
pub(crate) enum Workload {
    Encode(Compression),
    Decode { block_size: usize },
}

impl Workload {
    pub fn block_size(self) -> usize {
        match self {
            Self::Encode(compression) => compression.block_bytes(),
            Self::Decode { block_size } => block_size,
        }
    }

    fn bytes_per_thread(self) -> usize {
        let tables = match self {
            Self::Encode(compression) => Parameters::of(compression.level).table_bytes(self.block_size()),
            Self::Decode { .. } => 0,
        };
        tables + BLOCKS_PER_THREAD * self.block_size()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Budget {
    pub threads: usize,
    pub most_buffers: usize,
    /// Two such shares are left over.
    pub spare_bytes: usize,
}

impl Budget {
    /// With no `cap` of the caller's, half of the control group's limit is the aim, and a job that needs more still tries.
    pub fn new(workload: Workload, threads: usize, cap: Option<u64>) -> Result<Self> {
        let least = (workload.bytes_per_thread() + FEWEST_BUFFERS * workload.block_size()) as u64;
        if cap.is_some_and(|cap| cap < least) {
            return Err(Error::Usage(format!("--memory: this job needs at least {}K", least.div_ceil(1024))));
        }
        let own_limit = || group_limit(&fs::read_to_string("/proc/self/cgroup").ok()?, Path::new("/sys/fs/cgroup"));
        let bytes = cap.or_else(|| Some(own_limit()? / 2)).unwrap_or(u64::MAX).max(least);
        Ok(Self::within(workload, threads, bytes.try_into().unwrap_or(usize::MAX), least as usize))
    }

    fn within(workload: Workload, threads: usize, bytes: usize, least: usize) -> Self {
        let spare_bytes = (bytes - least) / 8;
        let threads = threads.min((bytes - 2 * spare_bytes) / least);
        let most_buffers = (bytes - 2 * spare_bytes - threads * workload.bytes_per_thread()) / workload.block_size();
        Self { threads, most_buffers, spare_bytes }
    }
}

/// The tightest memory limit on the groups in `membership` and their ancestors, in either version of the hierarchy.
fn group_limit(membership: &str, root: &Path) -> Option<u64> {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            "memory" => (root.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group: &Path| fs::read_to_string(root.join(group).join(file)).ok()?.trim().parse::<u64>().ok();
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(read).min()
    };
    membership.lines().filter_map(limit_of).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_and_buffers_stay_within_the_cap() {
        let workload = Workload::Decode { block_size: 1 << 20 };
        assert!(matches!(Budget::new(workload, 8, Some((6 << 20) - 1)), Err(Error::Usage(_))));
        for mib in 6..200 {
            let Budget { threads, most_buffers, spare_bytes } = Budget::new(workload, 8, Some(mib << 20)).unwrap();
            assert!((1..=8).contains(&threads) && most_buffers >= 2 * threads, "{mib}");
            assert!(((4 * threads + most_buffers) << 20) + 2 * spare_bytes <= (mib << 20) as usize, "{mib}");
            assert!(threads == 8 || mib < 62);
        }
    }

    #[test]
    fn the_tightest_group_counts() {
        let root = tempfile::tempdir().unwrap();
        let limits = [
            ("a/memory.max", "7000\n"),
            ("a/b/memory.max", "max\n"),
            ("a/b/c/memory.max", "9000\n"),
            ("memory/memory.limit_in_bytes", "5000\n"),
        ];
        for (file, limit) in limits {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::write(root.path().join(file), limit).unwrap();
        }
        let limit = |membership| group_limit(membership, root.path());
        assert_eq!(limit("0::/a/b/c\n"), Some(7000));
        // Inside a container, the group's own directory is the root.
        assert_eq!(limit("3:cpu:/a\n2:memory:/docker/1f\n0::/\n"), Some(5000));
        assert_eq!(limit("0::/other\n"), None);
    }
}
