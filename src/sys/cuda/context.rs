//! Holds a GPU's primary context, which is the one that PyTorch and the CUDA runtime use, and makes streams in it.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::Arc;

use super::driver::{CudaDriver, CudaHandle};
use crate::api::Result;

/// Names a GPU in both CUDA and OpenCL.
pub(crate) type Uuid = [u8; 16];

/// Such a stream does not wait for the work of the program's default stream.
const NON_BLOCKING: u32 = 1;

pub(crate) struct CudaContext {
    driver: &'static CudaDriver,
    handle: CudaHandle,
    pub(super) device: c_int,
    pub uuid: Uuid,
}

impl CudaContext {
    pub(super) fn retain(ordinal: u32) -> Result<Arc<Self>> {
        let (driver, mut device, mut uuid, mut handle) = (CudaDriver::get()?, 0, Uuid::default(), 0);
        // SAFETY: the driver checks the ordinal, and writes only to the given variables.
        unsafe {
            driver.cuInit(0)?;
            driver.cuDeviceGet(&mut device, ordinal.cast_signed())?;
            driver.cuDeviceGetUuid_v2(&mut uuid, device)?;
            driver.cuDevicePrimaryCtxRetain(&mut handle, device)?;
        }
        Ok(Arc::new(Self { driver, handle, device, uuid }))
    }

    /// Runs `calls` with this context as the thread's current one, and then restores the earlier one.
    pub(super) fn enter<T>(&self, calls: impl FnOnce(&CudaDriver) -> Result<T>) -> Result<T> {
        // SAFETY: the context is retained for as long as `self` lives.
        unsafe { self.driver.cuCtxPushCurrent_v2(self.handle) }?;
        let outcome = calls(self.driver);
        // SAFETY: this pops what was pushed above.
        unsafe { self.driver.cuCtxPopCurrent_v2(&mut 0) }.and(outcome)
    }
}

impl Drop for CudaContext {
    fn drop(&mut self) {
        // SAFETY: this undoes `retain`. Here and in the other destructors, nothing can be done about a failure.
        let _ = unsafe { self.driver.cuDevicePrimaryCtxRelease_v2(self.device) };
    }
}

pub(super) struct CudaStream {
    pub context: Arc<CudaContext>,
    handle: CudaHandle,
}

impl CudaStream {
    pub fn new(context: &Arc<CudaContext>) -> Result<Self> {
        let mut handle = 0;
        // SAFETY: the driver writes only to `handle`.
        context.enter(|driver| unsafe { driver.cuStreamCreate(&mut handle, NON_BLOCKING) })?;
        Ok(Self { context: Arc::clone(context), handle })
    }

    /// Lets `enqueue` add commands, and waits for them. It waits after a failure too, so that none outlives its memory.
    pub fn run(&self, enqueue: impl FnOnce(&CudaDriver, CudaHandle) -> Result<()>) -> Result<()> {
        // SAFETY: the stream lives as long as `self`.
        self.context
            .enter(|driver| enqueue(driver, self.handle).and(unsafe { driver.cuStreamSynchronize(self.handle) }))
    }
}

impl Drop for CudaStream {
    fn drop(&mut self) {
        // SAFETY: nothing else has the handle.
        let _ = self.context.enter(|driver| unsafe { driver.cuStreamDestroy_v2(self.handle) });
    }
}
