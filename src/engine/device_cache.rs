//! Keeps devices open, with their built kernels, from one job to the next.

use std::collections::hash_map::{Entry, HashMap};
use std::mem;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use super::open_device::OpenDevice;
use crate::api::{DeviceChoice, Result};
use crate::opencl::{self, Device, DeviceInfo, ProgramSet};
use crate::sys::cuda::device::CudaDevice;
use crate::sys::detached;
use crate::sys::threads::locked;

/// The devices that an `Engine` has opened.
#[derive(Default)]
pub(crate) struct DeviceCache {
    /// This stays locked while a device is opened, so that jobs that start together open it once.
    open: Mutex<Vec<Arc<OpenDevice>>>,
    /// For each device that a job has used, by the address of its description, whether it has been wrong.
    was_ever_wrong: Mutex<HashMap<usize, Arc<AtomicBool>>>,
    /// The CUDA devices that jobs have written to, by their ordinals.
    cuda: Mutex<HashMap<u32, Arc<CudaDevice>>>,
    /// How many bytes those jobs were to write.
    pub bytes_to_cuda: AtomicU64,
}

impl DeviceCache {
    /// The device that `choice` names.
    pub fn chosen(&self, choice: DeviceChoice) -> Result<Arc<OpenDevice>> {
        // A device that has failed its probe is not chosen again, so the loop ends.
        loop {
            if let Some(device) = self.if_sound(opencl::choose(choice)?)? {
                return Ok(device);
            }
        }
    }

    /// Opens the device unless it is open already. Returns `None` if the probe finds a defect in it.
    pub fn if_sound(&self, info: &'static DeviceInfo) -> Result<Option<Arc<OpenDevice>>> {
        let mut open = locked(&self.open);
        if let Some(device) = open.iter().find(|open| ptr::eq(open.device.info(), info)) {
            return Ok(Some(Arc::clone(device)));
        }
        let device = Device::open_if_sound(info)?.map(|device| Arc::new(OpenDevice::new(device)));
        open.extend(device.clone());
        Ok(device)
    }

    pub fn cuda(&self, ordinal: u32) -> Result<Arc<CudaDevice>> {
        Ok(Arc::clone(match locked(&self.cuda).entry(ordinal) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(place) => place.insert(Arc::new(CudaDevice::open(ordinal)?)),
        }))
    }

    /// Makes the next job open the device afresh, because a failure may have left its context unusable.
    pub fn discard(&self, device: &Arc<OpenDevice>) {
        locked(&self.open).retain(|open| !Arc::ptr_eq(open, device));
    }

    /// The flag that all jobs on a device share. It outlasts the opening of the device in which it was set.
    pub fn was_ever_wrong(&self, device: &Device) -> Arc<AtomicBool> {
        Arc::clone(locked(&self.was_ever_wrong).entry(ptr::from_ref(device.info()).addr()).or_default())
    }

    /// Whether a job that needs these programs could use a device at once.
    pub fn has_ready_device(&self, programs: ProgramSet) -> bool {
        self.open.try_lock().is_ok_and(|open| open.iter().any(|open| open.is_ready_for(programs)))
    }
}

impl Drop for DeviceCache {
    fn drop(&mut self) {
        // Closing a GPU takes a tenth of a second. Without a thread for it, the devices are closed here.
        let open = mem::take(&mut *locked(&self.open));
        if !open.is_empty() && detached::wait_at_thread_end() {
            let _ = detached::spawn(move || drop(open));
        }
    }
}
