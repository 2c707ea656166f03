//! Has the driver page-lock the host's own buffers. That takes an eighth of the time that the driver needs to allocate
//! pinned memory, since the buffers are on huge pages.
#![allow(unsafe_code)]

use ocl::core::{self, CommandQueue, Context, MapFlags, Mem, MemFlags, MemMap};

use super::queue::{NO_EVENT, NO_WAIT};
use crate::api::Result;
use crate::opencl::DeviceContext;
use crate::sys::memory::slab::Slab;

/// An OpenCL buffer over a slab's memory. It stays mapped, so the host may use that memory. No command uses it.
struct Registration {
    queue: CommandQueue,
    memory: Mem,
    mapping: MemMap<u8>,
}

/// Pins the slab until it is dropped. Its content is lost.
pub(super) fn pin(context: &Context, queue: &CommandQueue, slab: &mut Slab) -> Result<()> {
    let (flags, bytes) = (MemFlags::READ_WRITE | MemFlags::USE_HOST_PTR, slab.bytes());
    // SAFETY: the OpenCL buffer is released before the slab's memory, either on failure below or by the slab.
    let memory =
        unsafe { core::create_buffer(context, flags, bytes.len(), Some(bytes)) }.or_failed("pin host memory")?;
    let access = MapFlags::WRITE_INVALIDATE_REGION;
    // SAFETY: the call blocks, and the mapping of such a buffer is the slab's memory itself.
    let mapped = unsafe {
        core::enqueue_map_buffer::<u8, _, _, _>(queue, &memory, true, access, 0, bytes.len(), NO_WAIT, NO_EVENT)
    };
    slab.keep(Registration { mapping: mapped.or_failed("pin host memory")?, memory, queue: queue.clone() });
    Ok(())
}

impl Drop for Registration {
    fn drop(&mut self) {
        // Unmapping fails only on a failed device, whose memory is freed with its context.
        let _ = core::enqueue_unmap_mem_object(&self.queue, &self.memory, &self.mapping, NO_WAIT, NO_EVENT);
        let _ = core::finish(&self.queue);
    }
}
