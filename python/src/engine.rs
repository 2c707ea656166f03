//! Keeps one engine for the process, so that threads, devices and kernels outlive a call.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{mem, process};

use pyo3::prelude::*;
use warpack::{Engine, EngineOptions};

/// This is locked only with the GIL, and so never during a `fork`.
static ENGINE: Mutex<Option<OfProcess<Engine>>> = Mutex::new(None);

pub fn engine(_: Python, options: EngineOptions) -> Engine {
    let mut kept = locked(&ENGINE);
    let engine = kept.take().and_then(OfProcess::into_own).unwrap_or_default();
    *kept = Some(OfProcess::new(engine.clone()));
    engine.with_options(options)
}

#[pyfunction]
pub fn release(py: Python) {
    let engine = locked(&ENGINE).take();
    py.detach(|| drop(engine));
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A value with threads behind it. The child of a `fork` has none of them, so it can neither use nor drop the value.
pub struct OfProcess<T> {
    value: Option<T>,
    process: u32,
}

impl<T> OfProcess<T> {
    pub fn new(value: T) -> Self {
        Self { value: Some(value), process: process::id() }
    }

    pub fn own(&mut self) -> Option<&mut T> {
        self.value.as_mut().filter(|_| self.process == process::id())
    }

    pub fn into_own(mut self) -> Option<T> {
        self.own()?;
        self.value.take()
    }
}

impl<T> Drop for OfProcess<T> {
    fn drop(&mut self) {
        if self.own().is_none() {
            mem::forget(self.value.take());
        }
    }
}
