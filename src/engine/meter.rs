//! Measures where a job's time goes.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::api::Activity;
use crate::sys::threads::locked;

/// The busy times and byte counts of one job, summed over its threads.
pub(crate) struct Meter {
    pub start: Instant,
    nanoseconds: [AtomicU64; Activity::ALL.len()],
    loaded_bytes: AtomicU64,
    cpu_coding: Mutex<CpuTime>,
}

/// The time spent coding on the CPU, and the sizes of the blocks concerned, both as loaded and as originals. A block
/// that needed no coding counts only in `loaded`.
#[derive(Clone, Copy, Default)]
pub(crate) struct CpuTime {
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

    pub fn add_cpu_coding(&self, CpuTime { time, loaded, original }: CpuTime) {
        self.add(Activity::CpuCoding, time);
        let mut sum = locked(&self.cpu_coding);
        *sum = CpuTime { time: sum.time + time, loaded: sum.loaded + loaded, original: sum.original + original };
    }

    pub fn cpu_coding(&self) -> CpuTime {
        *locked(&self.cpu_coding)
    }

    pub fn activities(&self) -> Vec<(Activity, Duration)> {
        let busy = Activity::ALL.into_iter().map(|activity| (activity, self.busy(activity)));
        busy.filter(|(_, time)| !time.is_zero()).collect()
    }
}
