//! Holds what an opened device keeps from one job to the next: idle lanes, pinned memory and its kernels.

use std::sync::{Arc, Mutex};

use super::batching::MAX_LANES;
use crate::api::Result;
use crate::opencl::{BlockDemand, Device, Lane, ProgramSet};
use crate::sys::detached;
use crate::sys::memory::buffer::Buffer;
use crate::sys::memory::slab::Slab;
use crate::sys::thread_pool::ThreadPool;
use crate::sys::threads::locked;

/// A slab is about this large. Smaller ones take longer to pin, and larger ones stall the kernels for longer.
const SLAB_SIZE: usize = 32 << 20;

/// The kind of block and the number in a batch, which together decide how much device memory a lane grows to.
pub(crate) type LaneShape = (BlockDemand, usize);

pub(crate) struct OpenDevice {
    pub device: Arc<Device>,
    idle_lanes: Mutex<Vec<(LaneShape, Lane)>>,
    /// All the slabs that are pinned for this device, whether or not a job is using them.
    slabs: Mutex<Vec<Arc<Slab>>>,
    builds: Mutex<BackgroundBuilds>,
}

#[derive(Default)]
struct BackgroundBuilds {
    is_running: bool,
    /// The programs that have been tried. One that failed to build is not tried again.
    tried: ProgramSet,
}

impl OpenDevice {
    pub fn new(device: Arc<Device>) -> Self {
        Self { device, idle_lanes: Mutex::default(), slabs: Mutex::default(), builds: Mutex::default() }
    }

    /// Takes an idle lane or makes one. Idle lanes of another shape are freed, as they would exceed the job's budget.
    pub fn take_lane(&self, shape: LaneShape) -> Result<Lane> {
        let mut idle = locked(&self.idle_lanes);
        idle.retain(|(other, _)| *other == shape);
        idle.pop().map_or_else(|| Lane::new(&self.device).map(Lane::sleeping), |(_, lane)| Ok(lane))
    }

    pub fn keep_lane(&self, shape: LaneShape, lane: Lane) {
        let mut idle = locked(&self.idle_lanes);
        if idle.len() < MAX_LANES {
            idle.push((shape, lane));
        }
    }

    /// Returns from 1 to `most` pinned buffers: those that earlier jobs have left, or else `wanted` new ones. Where
    /// memory cannot be pinned the buffers are ordinary ones, which are only slower.
    pub fn pinned_buffers(&self, size: usize, (wanted, most): (usize, usize), threads: &ThreadPool) -> Vec<Buffer> {
        let mut buffers = Vec::new();
        // An idle slab that this job cannot use is freed, so that the engine keeps no more than its jobs need.
        locked(&self.slabs).retain_mut(|slab| {
            let (count, buffer_size) = slab.shape();
            let Some(idle) = Slab::buffers(slab) else { return true };
            let fits = buffer_size == size && buffers.len() + count <= most;
            buffers.extend(idle.into_iter().filter(|_| fits));
            fits
        });
        if !buffers.is_empty() {
            return buffers;
        }
        let (wanted, per_slab) = (wanted.clamp(1, most), (SLAB_SIZE / size).max(1));
        let counts = Vec::from_iter((0..wanted).step_by(per_slab).map(|first| per_slab.min(wanted - first)));
        threads.map(counts.len(), &counts, |(), &count| self.new_slab(count, size)).into_iter().flatten().collect()
    }

    /// Frees the pinned memory that earlier jobs have left.
    pub fn free_idle_slabs(&self) {
        locked(&self.slabs).retain_mut(|slab| Slab::buffers(slab).is_none());
    }

    fn new_slab(&self, count: usize, size: usize) -> Vec<Buffer> {
        let Ok(mut slab) = Slab::new(count, size) else { return vec![Buffer::new(size)] };
        let _ = self.device.pin(&mut slab);
        let mut slab = Arc::new(slab);
        let buffers = Slab::buffers(&mut slab).expect("a new slab is not in use");
        locked(&self.slabs).push(slab);
        buffers
    }

    /// Whether a block that needs these programs would be coded without waiting for a build. NVIDIA's driver runs no
    /// kernel at all during much of a build.
    pub fn is_ready_for(&self, programs: ProgramSet) -> bool {
        self.device.lacks(programs).is_empty() && !locked(&self.builds).is_running
    }

    /// Begins to build the programs, unless a build is running already.
    pub fn build_in_background(self: &Arc<Self>, programs: ProgramSet) {
        let mut builds = locked(&self.builds);
        let (open, untried) = (Arc::clone(self), programs - builds.tried);
        if builds.is_running || untried.is_empty() {
            return;
        }
        builds.tried = builds.tried | untried;
        let build = move || {
            // After a failure, the blocks that need these programs stay on the CPU.
            let _ = open.device.build(untried);
            locked(&open.builds).is_running = false;
        };
        builds.is_running = detached::spawn(build).is_ok();
    }
}
