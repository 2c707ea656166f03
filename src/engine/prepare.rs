//! Builds all kernels ahead of the jobs that need them.

use std::sync::Arc;

use super::Engine;
use super::open_device::OpenDevice;
use crate::api::{DeviceChoice, Result};
use crate::opencl::{self, DeviceInfo, DeviceKind, ProgramSet};
use crate::sys::memory::address_space::{AddressSpace, driver_bytes};

/// A device whose kernels [`Engine::prepare`] has built.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PreparedDevice {
    /// The device.
    pub info: DeviceInfo,
    /// Whether later processes will find the kernels. This is false if the kernel cache cannot be written.
    pub is_cached: bool,
}

impl Engine {
    /// Opens each device that this engine's jobs may use, builds all its kernels side by side, and stores them in the
    /// kernel cache. Under `Auto` those devices are all the usable GPUs, of which there may be none.
    ///
    /// Jobs work without this call, but the first few then gain little from a GPU.
    pub fn prepare(&self) -> Result<Vec<PreparedDevice>> {
        let devices = match self.options.device {
            DeviceChoice::Cpu => Vec::new(),
            // This is empty where a limit on memory leaves no room for a driver.
            DeviceChoice::Auto if opencl::devices().is_empty() => Vec::new(),
            DeviceChoice::Auto => {
                let opened = opencl::gpus().into_iter().map(|gpu| self.devices.if_sound(gpu));
                opened.filter_map(Result::transpose).collect::<Result<_>>()?
            }
            named => {
                AddressSpace::of_process()
                    .map(|space| space.after(driver_bytes(), "load an OpenCL driver"))
                    .transpose()?;
                vec![self.devices.chosen(named)?]
            }
        };
        let prepare = |open: Arc<OpenDevice>| {
            let info = open.device.info().clone();
            open.device.build(ProgramSet::all()).inspect_err(|_| self.devices.discard(&open))?;
            // A driver for the CPU has a cache of its own.
            Ok(PreparedDevice { is_cached: info.kind == DeviceKind::Cpu || open.device.has_cached_all(), info })
        };
        devices.into_iter().map(prepare).collect()
    }
}
