//! Measures where a job's time goes.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::api::Activity;
use crate::sys::threads::locked;

/// The busy times and byte counts of one job, summed over its threads.
#[derive(Default)]
pub(crate) struct Meter {
    nanoseconds: [AtomicU64; Activity::ALL.len()],
    cpu_coding: Mutex<CpuTime>,
}

/// The time spent coding on the CPU, and the size of the originals concerned.
#[derive(Clone, Copy, Default)]
pub(crate) struct CpuTime {
    pub time: Duration,
    pub original: u64,
}

impl Meter {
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

    pub fn add_cpu_coding(&self, CpuTime { time, original }: CpuTime) {
        self.add(Activity::CpuCoding, time);
        let mut sum = locked(&self.cpu_coding);
        *sum = CpuTime { time: sum.time + time, original: sum.original + original };
    }

    pub fn cpu_coding(&self) -> CpuTime {
        *locked(&self.cpu_coding)
    }

    pub fn activities(&self) -> Vec<(Activity, Duration)> {
        let busy = Activity::ALL.into_iter().map(|activity| (activity, self.busy(activity)));
        busy.filter(|(_, time)| !time.is_zero()).collect()
    }
}
