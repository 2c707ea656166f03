//! The devices that are working on a job, and the size of their batches.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::checks::Checks;
use super::{DeviceUsage, Engines, Workload};
use crate::Error;
use crate::opencl::{Device, Room};
use crate::sync::locked;

/// One uploads, one is in the kernels, and one downloads.
const MOST_LANES: usize = 3;
/// Some kernels give each block one work-group, so a batch is counted in blocks.
const BATCH_BLOCKS: usize = 32;
const MOST_BATCH_BYTES: usize = 128 << 20;
const MOST_MOVERS: usize = 4;
const BYTES_PER_MOVER: usize = 16 << 20;
/// A mover has a buffer and a port, and the bodies that it has set aside for checking take about three blocks more.
pub(super) const BUFFERS_PER_MOVER: usize = 5;
/// Stands for a device's answering time until that has been seen.
const USUAL_LATENCY: Duration = Duration::from_millis(30);

/// How a device is fed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Batching {
    pub lanes: usize,
    pub blocks: usize,
    /// The threads that share each lane's transfers.
    pub movers: usize,
}

impl Batching {
    /// One block is tried even where there seems to be no room for it.
    pub fn new(room: Room, block_size: usize, buffers: usize) -> Self {
        let with_blocks = |blocks: usize| {
            let movers = (blocks * block_size).div_ceil(BYTES_PER_MOVER).min(MOST_MOVERS);
            let fed = buffers.saturating_sub(blocks) / (blocks + BUFFERS_PER_MOVER * movers);
            Self { lanes: room.batches(blocks, block_size).min(fed).min(MOST_LANES), blocks, movers }
        };
        let sizes = (1..=BATCH_BLOCKS.min(MOST_BATCH_BYTES / block_size)).rev();
        sizes.map(with_blocks).find(|batching| batching.lanes > 1).unwrap_or(Self { lanes: 1, blocks: 1, movers: 1 })
    }

    /// Each lane has a batch, and one more batch is being gathered.
    pub fn buffers(self) -> usize {
        (self.lanes + 1) * self.blocks + self.spares()
    }

    /// The buffers that the movers keep for themselves.
    pub fn spares(self) -> usize {
        BUFFERS_PER_MOVER * self.lanes * self.movers
    }
}

pub(super) struct Member {
    pub device: Arc<Device>,
    pub batching: Batching,
    pub blocks_coded: AtomicU64,
    /// A device that has failed once gets no more work.
    pub failure: OnceLock<String>,
    pub checks: Checks,
}

impl Member {
    /// The error that ends the job, if the device has failed and the CPU cannot make up for that.
    pub fn fatal_error(&self, engines: &Engines) -> Option<Error> {
        let reason = self.failure.get()?;
        match self.checks.suspect_bodies() {
            0 if engines.cpu_may_code() => None,
            0 => Some(Error::Device(reason.clone())),
            count => Some(Error::Device(format!(
                "{reason}, and {count} of its blocks went unchecked before; run the job on the CPU"
            ))),
        }
    }
}

#[derive(Default)]
pub(super) struct Fleet {
    members: Mutex<Vec<Arc<Member>>>,
    /// The blocks in one batch of each device that has not failed.
    appetite: AtomicUsize,
    latency_nanoseconds: AtomicU64,
    batches: AtomicU64,
    best_pace: AtomicU64,
}

impl Fleet {
    pub fn add(&self, device: Arc<Device>, batching: Batching, checks: Checks) -> Arc<Member> {
        let member = Arc::new(Member { device, batching, blocks_coded: 0.into(), failure: OnceLock::new(), checks });
        locked(&self.members).push(Arc::clone(&member));
        self.appetite.fetch_add(batching.blocks, Relaxed);
        member
    }

    pub fn retire(&self, member: &Member, reason: String) {
        member.failure.get_or_init(|| {
            self.appetite.fetch_sub(member.batching.blocks, Relaxed);
            reason
        });
    }

    /// Retires a device that has given a wrong result.
    pub fn retire_as_wrong(&self, member: &Member, workload: Workload) {
        let coded = if matches!(workload, Workload::Encode(_)) { "encoded" } else { "decoded" };
        member.checks.note_wrong();
        self.retire(member, format!("the OpenCL device {} {coded} a block wrongly", member.device.info().name));
    }

    pub fn is_working(&self) -> bool {
        self.appetite.load(Relaxed) > 0
    }

    /// Whether the devices have their next batches among so many waiting blocks.
    pub fn is_behind(&self, waiting_blocks: usize) -> bool {
        waiting_blocks >= self.appetite.load(Relaxed)
    }

    /// How long a block is away when it goes to a device.
    pub fn latency(&self) -> Duration {
        match self.latency_nanoseconds.load(Relaxed) {
            0 => USUAL_LATENCY,
            nanoseconds => Duration::from_nanos(nanoseconds),
        }
    }

    pub fn note_latency(&self, latency: Duration) {
        let smoothed = (self.latency() * 3 + latency) / 4;
        self.latency_nanoseconds.store(smoothed.as_nanos() as u64, Relaxed);
    }

    pub fn note_pace(&self, bytes_a_second: f64) {
        self.best_pace.fetch_max(bytes_a_second as u64, Relaxed);
        self.batches.fetch_add(1, Relaxed);
    }

    /// How many bytes a second the kernels can take. A lane's first batches are slow for other reasons.
    pub fn pace(&self) -> Option<f64> {
        (self.batches.load(Relaxed) > 3 * MOST_LANES as u64).then(|| self.best_pace.load(Relaxed) as f64)
    }

    pub fn usage(&self) -> Vec<DeviceUsage> {
        let usage = |member: &Arc<Member>| DeviceUsage {
            name: member.device.info().name.clone(),
            blocks: member.blocks_coded.load(Relaxed),
            failure: member.failure.get().cloned(),
        };
        locked(&self.members).iter().map(usage).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_fit_the_device_and_the_host() {
        let batching = |mib: u64, largest_batch, block_mib: usize, buffers| {
            let batching = Batching::new(Room { bytes: mib << 20, largest_batch }, block_mib << 20, buffers);
            assert!(batching.buffers() <= buffers || batching.lanes == 1);
            (batching.lanes, batching.blocks)
        };
        assert_eq!(batching(4096, 1 << 30, 2, usize::MAX), (3, 32));
        assert_eq!(batching(4096, 1 << 30, 8, usize::MAX), (2, 16));
        assert_eq!(batching(600, 1 << 30, 2, usize::MAX), (2, 8));
        assert_eq!(batching(4096, 8 << 20, 2, usize::MAX), (3, 4));
        assert_eq!(batching(4096, 1 << 30, 2, 23), (2, 4));
        assert_eq!([batching(4096, 1 << 30, 2, 0), batching(1, 1, 2, usize::MAX)], [(1, 1); 2]);
    }
}
