//! Hands bytes from OpenCL to CUDA on one GPU, through memory that both have mapped (`cl_khr_external_memory`).
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::ptr;
use std::sync::Arc;

use ocl::core::{Context, Mem, MemFlags, PlatformId};

use super::library::look_up;
use super::memory::DeviceBuffer;
use super::queue::Queue;
use crate::api::Result;
use crate::opencl::failure;
use crate::sys::cuda::context::CudaContext;
use crate::sys::cuda::exported::ExportedMemory;
use crate::sys::cuda::memory::CudaRange;

const ACTION: &str = "share memory with CUDA";
const OPAQUE_DESCRIPTOR: u64 = 0x2060;

type ClHandle = *mut c_void;
type FindExtension = unsafe extern "system" fn(ClHandle, *const c_char) -> Option<HandOver>;
type ImportBuffer = unsafe extern "system" fn(ClHandle, *const u64, u64, usize, ClHandle, &mut i32) -> ClHandle;
type HandOver = unsafe extern "system" fn(ClHandle, u32, &ClHandle, u32, ClHandle, ClHandle) -> i32;

pub(crate) struct CudaBridge {
    /// This field comes first, so that OpenCL lets go of the memory before it is freed.
    imported: DeviceBuffer,
    exported: ExportedMemory,
    acquire: HandOver,
    release: HandOver,
}

impl CudaBridge {
    /// `cuda` must be a context of the device that `context` is of.
    pub(super) fn new(platform: PlatformId, context: &Context, cuda: &Arc<CudaContext>, size: usize) -> Result<Self> {
        let missing = || failure(ACTION, "its driver lacks a function");
        // SAFETY: the types are OpenCL's, and both names are those of a `HandOver`.
        let (import, acquire, release) = unsafe {
            let find = look_up::<FindExtension>("clGetExtensionFunctionAddressForPlatform").ok_or_else(missing)?;
            let hand_over = |name: &CStr| find(platform.as_ptr(), name.as_ptr()).ok_or_else(missing);
            (
                look_up::<ImportBuffer>("clCreateBufferWithProperties").ok_or_else(missing)?,
                hand_over(c"clEnqueueAcquireExternalMemObjectsKHR")?,
                hand_over(c"clEnqueueReleaseExternalMemObjectsKHR")?,
            )
        };

        let (exported, descriptor) = ExportedMemory::new(cuda, size)?;
        let (properties, size, mut status) =
            ([OPAQUE_DESCRIPTOR, descriptor.as_raw_fd() as u64, 0], exported.size(), 0);
        let flags = MemFlags::READ_WRITE.bits();
        // SAFETY: the list of properties ends in 0, and its descriptor stands for `size` bytes.
        let memory =
            unsafe { import(context.as_ptr(), properties.as_ptr(), flags, size, ptr::null_mut(), &mut status) };
        if memory.is_null() {
            return Err(failure(ACTION, &format!("status {status}")));
        }
        // An import that succeeds takes the descriptor over.
        let _ = descriptor.into_raw_fd();
        // SAFETY: the buffer has just been created, and nothing else holds it.
        let imported = DeviceBuffer::imported(context, unsafe { Mem::from_raw_create_ptr(memory) }, size);
        Ok(Self { imported, exported, acquire, release })
    }

    pub fn capacity(&self) -> usize {
        self.exported.size()
    }

    /// Fills each target from its offset in the first `size` bytes of `source`, and waits for that.
    pub fn send(&self, queue: &Queue, source: &DeviceBuffer, size: usize, copies: &[(usize, CudaRange)]) -> Result<()> {
        self.hand_over(self.acquire, queue)?;
        let copied = queue.copy(source, &[[0, 0, size]], &self.imported);
        copied.and(self.hand_over(self.release, queue)).and(queue.finish())?;
        self.exported.copy_to(copies)
    }

    fn hand_over(&self, function: HandOver, queue: &Queue) -> Result<()> {
        let (memory, none) = (self.imported.memory().as_ptr(), ptr::null_mut());
        // SAFETY: the list has one imported buffer, and there are no events.
        match unsafe { function(queue.handle.as_ptr(), 1, &memory, 0, none, none) } {
            0 => Ok(()),
            status => Err(failure(ACTION, &format!("status {status}"))),
        }
    }
}
