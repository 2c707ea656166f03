//! Names a kernel without building it, so that a batch costs only the programs that its blocks run.

use std::cell::OnceCell;
use std::sync::Arc;

use ocl::core;

use super::device::Device;
use super::program::KernelProgram;
use crate::api::Result;
use crate::opencl::DeviceContext;

/// One lane's instance of a kernel. Its program is built when it is first used.
pub(crate) struct Kernel {
    device: Arc<Device>,
    program: KernelProgram,
    name: &'static str,
    created: OnceCell<CreatedKernel>,
}

pub(super) struct CreatedKernel {
    pub handle: core::Kernel,
    pub group_size: usize,
}

impl Kernel {
    pub fn new(device: &Arc<Device>, program: KernelProgram, name: &'static str) -> Self {
        Self { device: Arc::clone(device), program, name, created: OnceCell::new() }
    }

    pub fn group_size(&self) -> Result<usize> {
        Ok(self.created()?.group_size)
    }

    pub(super) fn created(&self) -> Result<&CreatedKernel> {
        if let Some(created) = self.created.get() {
            return Ok(created);
        }
        let built = self.device.program(self.program)?;
        let handle = core::create_kernel(&built.program, self.name).or_failed("create a kernel")?;
        Ok(self.created.get_or_init(|| CreatedKernel { handle, group_size: built.group_size }))
    }
}
