//! Keeps devices open, with their built kernels, from one job to the next.

use std::ptr;
use std::sync::{Arc, Mutex};

use crate::api::{DeviceChoice, Result};
use crate::opencl::{self, Device, DeviceInfo};
use crate::sys::threads::locked;

/// The devices that an `Engine` has opened.
#[derive(Default)]
pub(crate) struct DeviceCache {
    /// This stays locked while a device is opened, so that jobs that start together open it once.
    open: Mutex<Vec<Arc<Device>>>,
    /// The devices that have given a wrong result in any job.
    distrusted: Mutex<Vec<&'static DeviceInfo>>,
}

impl DeviceCache {
    /// The device that `choice` names.
    pub fn chosen(&self, choice: DeviceChoice) -> Result<Arc<Device>> {
        // A device that has failed its probe is not chosen again, so the loop ends.
        loop {
            if let Some(device) = self.if_sound(opencl::choose(choice)?)? {
                return Ok(device);
            }
        }
    }

    /// Opens the device unless it is open already. Returns `None` if the probe finds a defect in it.
    pub fn if_sound(&self, info: &'static DeviceInfo) -> Result<Option<Arc<Device>>> {
        let mut open = locked(&self.open);
        if let Some(device) = open.iter().find(|device| ptr::eq(device.info(), info)) {
            return Ok(Some(Arc::clone(device)));
        }
        let device = Device::open_if_sound(info)?;
        open.extend(device.clone());
        Ok(device)
    }

    /// Makes the next job open the device afresh, because a failure may have left its context unusable.
    pub fn discard(&self, device: &Arc<Device>, was_wrong: bool) {
        locked(&self.open).retain(|open| !Arc::ptr_eq(open, device));
        if was_wrong {
            locked(&self.distrusted).push(device.info());
        }
    }

    /// Whether it is enough to check a sample of the blocks that the device encodes.
    pub fn is_trusted(&self, info: &DeviceInfo) -> bool {
        info.tested && !locked(&self.distrusted).iter().any(|&distrusted| ptr::eq(distrusted, info))
    }
}
