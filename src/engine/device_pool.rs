//! Tracks the devices that work on a job: their speed, their latency and their failures.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::batching::{Batching, MAX_LANES};
use super::checks::Checks;
use super::device_cache::DeviceCache;
use super::open_device::OpenDevice;
use super::workload::Workload;
use crate::api::{DeviceUsage, Error, Result};
use crate::opencl::ProgramSet;
use crate::sys::threads::locked;

/// This is assumed for a device's latency until that has been measured.
const USUAL_LATENCY: Duration = Duration::from_millis(30);

/// A device codes nothing while it builds or loads kernels, so it gets further ones only for this many bytes of blocks.
const BYTES_WORTH_A_BUILD: u64 = 256 << 20;

/// A device, and what it has done in this job.
pub(crate) struct PooledDevice {
    pub open: Arc<OpenDevice>,
    pub batching: Batching,
    pub blocks_coded: AtomicU64,
    /// Why the device failed, if it has. It then gets no more work.
    pub failure: OnceLock<String>,
    pub checks: Checks,
    /// By how many bytes the recent blocks whose kernels the device lacks outweigh the others.
    unserved_bytes: AtomicU64,
}

impl PooledDevice {
    /// Has the missing programs of a block built in the background, once most blocks need them.
    fn note_demand(&self, programs: ProgramSet, size: u64) {
        let missing = self.open.device.lacks(programs);
        if missing.is_empty() {
            self.unserved_bytes.update(Relaxed, Relaxed, |bytes| bytes.saturating_sub(size));
        } else if self.unserved_bytes.fetch_add(size, Relaxed) >= BYTES_WORTH_A_BUILD {
            self.open.build_in_background(missing);
        }
    }

    /// The error that ends the job, if the device has failed and the CPU cannot make up for that.
    pub fn fatal_error(&self, cpu_may_code: bool) -> Option<Error> {
        let reason = self.failure.get()?;
        match self.checks.suspect_bodies() {
            0 if cpu_may_code => None,
            0 => Some(Error::Device(reason.clone())),
            count => Some(Error::Device(format!(
                "{reason}, and {count} of its blocks went unchecked before; run the job on the CPU"
            ))),
        }
    }
}

/// The devices that have joined one job.
#[derive(Default)]
pub(crate) struct DevicePool {
    devices: Mutex<Vec<Arc<PooledDevice>>>,
    /// The sum of the batch sizes, in blocks, of the devices that have not failed.
    blocks_per_round: AtomicUsize,
    latency_nanoseconds: AtomicU64,
    batches: AtomicU64,
    best_pace: AtomicU64,
}

impl DevicePool {
    pub fn add(&self, open: Arc<OpenDevice>, batching: Batching, checks: Checks) -> Arc<PooledDevice> {
        let pooled = Arc::new(PooledDevice {
            open,
            batching,
            unserved_bytes: 0.into(),
            blocks_coded: 0.into(),
            failure: OnceLock::new(),
            checks,
        });
        locked(&self.devices).push(Arc::clone(&pooled));
        self.blocks_per_round.fetch_add(batching.blocks, Relaxed);
        pooled
    }

    pub fn retire(&self, pooled: &PooledDevice, reason: String) {
        pooled.failure.get_or_init(|| {
            self.blocks_per_round.fetch_sub(pooled.batching.blocks, Relaxed);
            reason
        });
    }

    /// Retires a device that has given a wrong result.
    pub fn retire_as_wrong(&self, pooled: &PooledDevice, workload: Workload) {
        let coded = if matches!(workload, Workload::Encode(_)) { "encoded" } else { "decoded" };
        pooled.checks.note_wrong();
        self.retire(pooled, format!("the OpenCL device {} {coded} a block wrongly", pooled.open.device.info().name));
    }

    pub fn is_working(&self) -> bool {
        self.blocks_per_round.load(Relaxed) > 0
    }

    /// Tells the devices of a block of `size` bytes that needs these programs.
    pub fn note_demand(&self, programs: ProgramSet, size: usize) {
        self.working().iter().for_each(|pooled| pooled.note_demand(programs, size as u64));
    }

    /// Whether the devices can code a block that needs these programs. Any of them may get it, so all must be ready.
    pub fn are_ready_for(&self, programs: ProgramSet) -> bool {
        self.is_working() && self.working().iter().all(|pooled| pooled.open.is_ready_for(programs))
    }

    pub fn has_tested_device(&self) -> bool {
        self.working().iter().any(|pooled| pooled.open.device.info().tested)
    }

    fn working(&self) -> Vec<Arc<PooledDevice>> {
        locked(&self.devices).iter().filter(|pooled| pooled.failure.get().is_none()).cloned().collect()
    }

    /// Whether so many blocks are waiting that every device could fill its next batch.
    pub fn is_behind(&self, waiting_blocks: usize) -> bool {
        waiting_blocks >= self.blocks_per_round.load(Relaxed)
    }

    /// How long a block takes from being queued for a device until it comes back.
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

    /// The kernels' best speed in bytes a second. `None` during the first batches, which are always slow.
    pub fn pace(&self) -> Option<f64> {
        (self.batches.load(Relaxed) > 3 * MAX_LANES as u64).then(|| self.best_pace.load(Relaxed) as f64)
    }

    /// Takes the devices that have failed out of `cache`, so that later jobs do not inherit them. Fails if a device
    /// with unchecked blocks in this job has been wrong in another.
    pub fn end_job(&self, cache: &DeviceCache, workload: Workload) -> Result<()> {
        let mut outcome = Ok(());
        for pooled in locked(&self.devices).iter() {
            if pooled.checks.suspect_bodies() > 0 {
                self.retire_as_wrong(pooled, workload);
                outcome = outcome.and(pooled.fatal_error(true).map_or(Ok(()), Err));
            }
            if pooled.failure.get().is_some() {
                cache.discard(&pooled.open);
            }
        }
        outcome
    }

    pub fn usage(&self) -> Vec<DeviceUsage> {
        let usage = |pooled: &Arc<PooledDevice>| DeviceUsage {
            name: pooled.open.device.info().name.clone(),
            blocks: pooled.blocks_coded.load(Relaxed),
            failure: pooled.failure.get().cloned(),
        };
        locked(&self.devices).iter().map(usage).collect()
    }
}
