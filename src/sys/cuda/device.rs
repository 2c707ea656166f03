//! Copies bytes from the host to a CUDA device, for many threads at once.
#![allow(unsafe_code)]

use std::sync::{Arc, Mutex};

use super::context::{CudaContext, CudaStream};
use super::driver::CudaDriver;
use super::memory::CudaRange;
use crate::api::Result;
use crate::sys::memory::buffer::{Buffer, HUGE_PAGE};
use crate::sys::threads::locked;

pub(crate) struct CudaDevice {
    pub context: Arc<CudaContext>,
    idle: Mutex<Vec<Uploader>>,
}

impl CudaDevice {
    pub fn open(ordinal: u32) -> Result<Self> {
        Ok(Self { context: CudaContext::retain(ordinal)?, idle: Mutex::default() })
    }

    /// Copies `bytes` to `target`, which has their size.
    pub fn upload(&self, bytes: &[u8], target: CudaRange) -> Result<()> {
        assert_eq!(bytes.len(), target.size);
        self.with_uploader(|Uploader { stream, pinned }| {
            bytes.chunks(HUGE_PAGE).zip((target.address..).step_by(HUGE_PAGE)).try_for_each(|(chunk, address)| {
                pinned[..chunk.len()].copy_from_slice(chunk);
                // SAFETY: the chunk lies in the target, which was lent for writing, and `run` waits for the copy.
                stream.run(|driver, stream| unsafe {
                    driver.cuMemcpyHtoDAsync_v2(address, pinned.as_ptr(), chunk.len(), stream)
                })
            })
        })
    }

    pub fn fill_with_zeros(&self, CudaRange { address, size }: CudaRange) -> Result<()> {
        // SAFETY: the range was lent for writing.
        let fill = |driver: &CudaDriver, stream| unsafe { driver.cuMemsetD8Async(address, 0, size, stream) };
        self.with_uploader(|uploader| uploader.stream.run(fill))
    }

    fn with_uploader(&self, work: impl FnOnce(&mut Uploader) -> Result<()>) -> Result<()> {
        let idle = locked(&self.idle).pop();
        let mut uploader = idle.map_or_else(|| Uploader::new(&self.context), Ok)?;
        work(&mut uploader).map(|()| locked(&self.idle).push(uploader))
    }
}

/// One thread's way to the device. The driver would copy unpinned memory for one thread at a time.
struct Uploader {
    stream: CudaStream,
    pinned: Buffer,
}

impl Uploader {
    fn new(context: &Arc<CudaContext>) -> Result<Self> {
        let (stream, mut pinned) = (CudaStream::new(context)?, Buffer::new(HUGE_PAGE));
        // The driver would make the page while it holds its lock.
        pinned.fill(1);
        // SAFETY: the buffer is unregistered before it is freed.
        context.enter(|driver| unsafe { driver.cuMemHostRegister_v2(pinned.as_mut_ptr().cast(), HUGE_PAGE, 0) })?;
        Ok(Self { stream, pinned })
    }
}

impl Drop for Uploader {
    fn drop(&mut self) {
        // SAFETY: `new` has registered the buffer, and no copy is running.
        let _ =
            self.stream.context.enter(|driver| unsafe { driver.cuMemHostUnregister(self.pinned.as_mut_ptr().cast()) });
    }
}
