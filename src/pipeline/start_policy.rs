//! Decides, while a job runs under `auto`, whether a GPU is worth starting, and then whether another is.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError};

use super::{PipelineState, resources};
use crate::opencl::{Device, gpus};
use crate::sys::threads::locked;

/// The time that a GPU's start and stop add to a job.
const GPU_OVERHEAD: Duration = Duration::from_millis(480);
/// The same for a GPU that the engine has open, and for which a job only has to set up its lanes.
const OPEN_GPU_OVERHEAD: Duration = Duration::from_millis(60);
/// A GPU codes about this many bytes of originals a second. The host's copying limits that more than the kernels do.
const GPU_PACE: f64 = 8e9;
/// The job's progress is looked at this often.
const POLL: Duration = Duration::from_millis(5);
/// A job that loads no block, such as an idle `Writer`, is looked at less and less often, up to this interval.
const MAX_IDLE_POLL: Duration = Duration::from_millis(160);
/// The CPU's speed is not judged before this much coding, because a job's first moments go to page faults.
const WARM_UP: Duration = Duration::from_millis(25);
/// The devices are watched for this many polls before each decision to add another.
const POLLS_PER_VERDICT: u32 = 40;

/// Whether a GPU would finish `bytes` sooner than the CPU, which needs `cpu_time` for them.
pub(super) fn gpu_pays(cpu_time: Duration, bytes: u64, is_open: bool) -> bool {
    let overhead = if is_open { OPEN_GPU_OVERHEAD } else { GPU_OVERHEAD };
    cpu_time.as_secs_f64() > overhead.as_secs_f64() + bytes as f64 / GPU_PACE
}

/// The rest of a job, as a multiple of the part that is done.
fn share_left(done: u64, expected: u64) -> f64 {
    match expected.checked_sub(done) {
        Some(left) if done > 0 => (left as f64 / done as f64).min(1e6),
        // A job of unknown size is assumed to have little left, so it must have run for long before a GPU pays.
        _ => 0.5,
    }
}

/// Watches a running job, and starts GPUs for it.
pub(super) struct StartPolicy<'a> {
    pub state: &'a PipelineState,
    /// This channel closes when the last block has been loaded.
    pub ended: &'a Receiver<()>,
}

impl StartPolicy<'_> {
    /// Passes each GPU that it starts to `add_device`. `is_behind` says whether blocks queue for the earlier ones.
    pub fn run(&self, mut add_device: impl FnMut(Arc<Device>), is_behind: impl Fn() -> bool) -> Option<()> {
        let resources = &self.state.resources;
        let mut idle_time = Duration::ZERO;
        while !resources.is_starting() && !self.first_gpu_pays() {
            let (before, interval) =
                (self.state.meter.cpu_coding().loaded, (idle_time / 16).clamp(POLL, MAX_IDLE_POLL));
            self.pause(interval)?;
            idle_time =
                if self.state.meter.cpu_coding().loaded == before { idle_time + interval } else { Duration::ZERO };
        }
        let start_lock = locked(&self.state.gpu_start);
        let first = resources.first_device();
        drop(start_lock);
        first.into_iter().for_each(&mut add_device);
        for gpu in gpus().into_iter().skip(1) {
            while self.state.devices.is_working() && !self.devices_are_bottleneck(&is_behind)? {}
            self.pause(POLL)?;
            if let Ok(Some(device)) = resources.engine.devices.if_sound(gpu) {
                resources::prepare(&resources.engine.devices, device, resources.options, resources.workload)
                    .into_iter()
                    .for_each(&mut add_device);
            }
        }
        Some(())
    }

    /// Waits for a while. Returns `None` if the job ends meanwhile.
    fn pause(&self, interval: Duration) -> Option<()> {
        (self.ended.recv_timeout(interval) == Err(RecvTimeoutError::Timeout)).then_some(())
    }

    fn first_gpu_pays(&self) -> bool {
        let (resources, coding) = (&self.state.resources, self.state.meter.cpu_coding());
        let (time, left) =
            (coding.time / resources.threads as u32, share_left(coding.loaded, resources.expected_bytes()));
        time >= WARM_UP
            && gpu_pays(
                time.mul_f64(left),
                (coding.original as f64 * left) as u64,
                resources.engine.devices.has_open_device(),
            )
    }

    fn devices_are_bottleneck(&self, is_behind: impl Fn() -> bool) -> Option<bool> {
        let mut polls_behind = 0;
        for _ in 0..POLLS_PER_VERDICT {
            self.pause(POLL)?;
            polls_behind += u32::from(is_behind());
        }
        let (meter, expected) = (&self.state.meter, self.state.resources.expected_bytes());
        let left = meter.start.elapsed().mul_f64(share_left(meter.loaded_bytes(), expected));
        // One more device at most halves the time that is left.
        Some(2 * polls_behind >= POLLS_PER_VERDICT && left > 2 * GPU_OVERHEAD)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rest_of_a_job_goes_at_its_pace_so_far() {
        let shares = [(100, 500), (500, 500), (100, 0), (600, 500), (0, 500)].map(|(done, all)| share_left(done, all));
        assert_eq!(shares, [4.0, 0.0, 0.5, 0.5, 0.5]);
    }

    #[test]
    fn a_gpu_pays_only_for_a_long_job_that_the_cpu_is_slow_at() {
        let pays =
            |milliseconds, megabytes: u64| gpu_pays(Duration::from_millis(milliseconds), megabytes * 1_000_000, false);
        assert_eq!(
            [pays(400, 10), pays(800, 1000), pays(800, 8000), pays(60_000, 900_000)],
            [false, true, false, false]
        );
        assert!(gpu_pays(Duration::from_millis(400), 10_000_000, true));
    }
}
