//! Fits a job's threads and buffers into the memory that it may use.

use crate::api::{DeviceChoice, Error, Result, Setting};
use crate::engine::workload::Workload;
use crate::opencl::DeviceLimits;
use crate::sys::memory::address_space::{AddressSpace, driver_bytes};
use crate::sys::memory::buffer::Buffer;
use crate::sys::memory::cgroup;

/// A job needs one buffer that is being filled, and one that is being collected.
pub(super) const MIN_BUFFERS: usize = 2;
/// A thread's output block, its lz streams and its transformed bytes take up to this many blocks of memory.
const BLOCKS_PER_THREAD: usize = 4;
/// Whatever the block size, an encoding thread touches this much for its stack and for one split's matches. The
/// optimal parse also keeps a split's candidates and paths.
const LAZY_SCRATCH: usize = 384 << 10;
const OPTIMAL_SCRATCH: usize = 1 << 20;
/// The standard library gives a stack of this size to each thread that it starts.
const STACK_SIZE: usize = 2 << 20;
/// Each worker may have a thread beside it that walks directories or writes the output.
const STACKS_PER_THREAD: usize = 2;
/// The pipeline's other threads need their stacks, and entry tables and small buffers need some room.
const MAPPED_OVERHEAD: usize = 16 << 20;
/// The producer holds a block of a stream while it learns its size.
const BLOCKS_TO_PLAN: usize = 2;
/// The collector decodes an earlier block again, with its body, its scratch memory and the block before it.
const BLOCKS_TO_REREAD: usize = 4;

impl Workload {
    fn table_bytes(self) -> usize {
        self.search().map_or(0, |search| search.table_bytes(self.block_size()))
    }

    fn scratch_bytes(self) -> usize {
        self.search().map_or(0, |search| if search.is_optimal() { OPTIMAL_SCRATCH } else { LAZY_SCRATCH })
    }

    /// The costs in resident memory.
    fn resident(self) -> Costs {
        let thread = self.scratch_bytes() + self.table_bytes() + BLOCKS_PER_THREAD * self.block_size();
        Costs { thread, buffer: self.block_size() }
    }

    /// The costs in address space, where stacks, alignment and the spare capacity of vectors count too.
    fn mapped(self) -> Costs {
        let buffer = Buffer::mapped_size(self.block_size());
        let blocks = BLOCKS_PER_THREAD * self.block_size() + buffer;
        Costs { thread: Buffer::mapped_size(self.table_bytes()) + blocks + STACKS_PER_THREAD * STACK_SIZE, buffer }
    }

    /// The address space that a job takes besides its workers and their buffers.
    fn mapped_overhead(self) -> usize {
        let blocks = match self {
            Self::Encode(_) => BLOCKS_TO_PLAN,
            Self::Decode { .. } | Self::DecodeToCuda { .. } => BLOCKS_TO_REREAD,
        };
        MAPPED_OVERHEAD + blocks * self.block_size()
    }
}

/// The bytes that each thread and each buffer takes.
#[derive(Clone, Copy)]
struct Costs {
    thread: usize,
    buffer: usize,
}

impl Costs {
    fn least(self) -> usize {
        self.thread + MIN_BUFFERS * self.buffer
    }
}

/// How many threads and buffers fit into a job's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Budget {
    pub threads: usize,
    pub max_buffers: usize,
    /// Twice this much memory is left over: once for a cache, and once for the sink.
    pub spare_bytes: usize,
}

impl Budget {
    pub fn new(workload: Workload, threads: usize, cap: Option<u64>) -> Result<Self> {
        Self::least(workload, cap)?;
        let mut limit = Self::limit(cap);
        if cap.is_none() && workload.block_demand().is_optimal() {
            // A thread for each core could take more memory than a small machine has.
            limit = limit.min(machine_memory() / 2);
        }
        let mut budget = Self::within(workload.resident(), threads, limit);
        if !matches!(workload, Workload::Encode(_)) {
            // Rereading takes its memory from the buffers that the threads can do without.
            budget.max_buffers = budget.max_buffers.saturating_sub(BLOCKS_TO_REREAD).max(MIN_BUFFERS * budget.threads);
        }
        Ok(budget)
    }

    /// The least memory that a job needs. A `cap` below that is an error.
    pub fn least(workload: Workload, cap: Option<u64>) -> Result<u64> {
        // A cap does not count the program itself, which has one thread.
        let least = (workload.resident().least() - workload.scratch_bytes()) as u64;
        if cap.is_some_and(|cap| cap < least) {
            return Err(too_low(Setting::Memory, least));
        }
        Ok(least)
    }

    /// The memory to aim for: `cap`, or else half of the control group's limit. Without a `cap`, a job that needs more
    /// than that still tries.
    pub fn limit(cap: Option<u64>) -> u64 {
        cap.or_else(|| Some(cgroup::memory_limit()? / 2)).unwrap_or(u64::MAX)
    }

    /// Shrinks the budget to fit the address space. Also returns how much of that space device memory may take, or
    /// `None` if no driver is to be loaded. Half of what the job does not need is left for its entries.
    pub fn fit(self, workload: Workload, space: AddressSpace, device: DeviceChoice) -> Result<(Self, Option<u64>)> {
        let costs = workload.mapped();
        let least = (workload.mapped_overhead() + costs.least()) as u64;
        let least_for_device = DeviceLimits::needed(1, workload.block_demand());
        let with_driver = driver_bytes() + least_for_device + costs.buffer as u64;
        let may_load_driver = match device {
            DeviceChoice::Cpu => false,
            // A driver that may never be needed must not take most of the CPU's share.
            DeviceChoice::Auto => space.free() >= least + 2 * with_driver,
            _ => true,
        };
        let (extra, device_bytes) = if may_load_driver {
            let extra = space.after(least + with_driver, "run this job on an OpenCL device")?;
            (extra - extra / 3, Some(least_for_device + extra / 3))
        } else {
            (space.after(least, "run this job")?, None)
        };
        let fitting = Self::within(costs, self.threads, costs.least() as u64 + extra / 2);
        let (max_buffers, spare_bytes) =
            (self.max_buffers.min(fitting.max_buffers), self.spare_bytes.min(fitting.spare_bytes));
        Ok((Self { threads: fitting.threads, max_buffers, spare_bytes }, device_bytes))
    }

    fn within(costs: Costs, threads: usize, bytes: u64) -> Self {
        let bytes = usize::try_from(bytes).unwrap_or(usize::MAX).max(costs.least());
        let spare_bytes = (bytes - costs.least()) / 8;
        let threads = threads.min((bytes - 2 * spare_bytes) / costs.least());
        let max_buffers = (bytes - 2 * spare_bytes - threads * costs.thread) / costs.buffer;
        Self { threads, max_buffers, spare_bytes }
    }
}

pub(crate) fn machine_memory() -> u64 {
    let machine = rustix::system::sysinfo();
    machine.totalram.saturating_mul(machine.mem_unit.into())
}

/// The error for a limit on memory that is below the `least` that a job needs.
pub(super) fn too_low(limit: Setting, least: u64) -> Error {
    Error::bad_setting(limit, format_args!("is too low: this job needs at least {}K", least.div_ceil(1024)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_and_buffers_stay_within_the_cap() {
        let workload = Workload::Decode { block_size: 1 << 20 };
        assert!(matches!(Budget::new(workload, 8, Some((6 << 20) - 1)), Err(Error::Usage(_))));
        for mib in 6..200 {
            let Budget { threads, max_buffers, spare_bytes } = Budget::new(workload, 8, Some(mib << 20)).unwrap();
            assert!((1..=8).contains(&threads) && max_buffers >= 2 * threads, "{mib}");
            assert!(((4 * threads + max_buffers) << 20) + 2 * spare_bytes <= (mib << 20) as usize, "{mib}");
            assert!(threads == 8 || mib < 62);
        }
    }

    #[test]
    fn extra_buffers_leave_room_to_decode_an_earlier_block_again() {
        let workload = Workload::Decode { block_size: 2 << 20 };
        let buffers = [20, 40].map(|mib| Budget::new(workload, 1, Some(mib << 20)).unwrap().max_buffers);
        assert_eq!(buffers, [2, 8]);
    }

    #[test]
    fn a_limit_on_address_space_takes_threads_away_and_keeps_a_driver_out() {
        let workload = Workload::Decode { block_size: 2 << 20 };
        let fit = |mib: u64, device| {
            Budget::new(workload, 64, Some(u64::MAX))?.fit(workload, AddressSpace::with_free(mib << 20), device)
        };
        assert!(matches!(fit(47, DeviceChoice::Cpu), Err(Error::Io { .. })));
        for mib in (48..5000).step_by(7) {
            let (Budget { threads, max_buffers, spare_bytes }, device_bytes) = fit(mib, DeviceChoice::Auto).unwrap();
            let for_devices = device_bytes.map_or(0, |bytes| bytes + driver_bytes());
            assert!(threads >= 1 && max_buffers >= 2 * threads, "{mib}");
            assert!(
                (((24 + 16 * threads + 4 * max_buffers) << 20) + 2 * spare_bytes) as u64 + for_devices <= mib << 20
            );
        }
        assert!(matches!(fit(1500, DeviceChoice::Auto), Ok((_, None))) && fit(700, DeviceChoice::Gpu).is_err());
        assert!(matches!(fit(1 << 20, DeviceChoice::Auto), Ok((Budget { threads: 64, .. }, Some(_)))));
    }
}
