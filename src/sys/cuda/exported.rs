//! Allocates device memory that another interface, such as OpenCL, can import by a file descriptor.
#![allow(unsafe_code)]

use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::Arc;

use super::context::{CudaContext, CudaStream};
use super::driver::{AccessRights, AllocationProperties, MemoryLocation};
use super::memory::CudaRange;
use crate::api::Result;

const PINNED: u32 = 1;
const BY_DESCRIPTOR: u32 = 1;
const ON_DEVICE: u32 = 1;
const READ_AND_WRITE: u32 = 3;
const LEAST_GRANULARITY: u32 = 0;

pub(crate) struct ExportedMemory {
    stream: CudaStream,
    size: usize,
    /// The three steps of making the memory, of which a failure may leave any undone.
    allocation: Option<u64>,
    address: Option<u64>,
    is_mapped: bool,
}

impl ExportedMemory {
    /// Allocates at least `size` bytes, and returns them with their descriptor.
    pub fn new(context: &Arc<CudaContext>, size: usize) -> Result<(Self, OwnedFd)> {
        let location = MemoryLocation { kind: ON_DEVICE, device: context.device };
        let properties = AllocationProperties { kind: PINNED, handle_kinds: BY_DESCRIPTOR, location, unused: [0; 2] };
        let stream = CudaStream::new(context)?;
        let mut memory = Self { stream, size, allocation: None, address: None, is_mapped: false };
        let (mut granularity, mut allocation, mut address, mut descriptor) = (1, 0, 0, 0);
        // SAFETY: each call gets what the earlier ones have made, and the new descriptor has no other owner.
        let descriptor = context.enter(|driver| unsafe {
            driver.cuMemGetAllocationGranularity(&mut granularity, &properties, LEAST_GRANULARITY)?;
            memory.size = size.next_multiple_of(granularity);
            driver.cuMemCreate(&mut allocation, memory.size, &properties, 0)?;
            memory.allocation = Some(allocation);
            driver.cuMemAddressReserve(&mut address, memory.size, 0, 0, 0)?;
            memory.address = Some(address);
            driver.cuMemMap(address, memory.size, 0, allocation, 0)?;
            memory.is_mapped = true;
            driver.cuMemSetAccess(address, memory.size, &AccessRights { location, flags: READ_AND_WRITE }, 1)?;
            driver.cuMemExportToShareableHandle(&mut descriptor, allocation, BY_DESCRIPTOR, 0)?;
            Ok(OwnedFd::from_raw_fd(descriptor))
        })?;
        Ok((memory, descriptor))
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Fills each target from its offset in this memory, and waits for that.
    pub fn copy_to(&self, copies: &[(usize, CudaRange)]) -> Result<()> {
        assert!(copies.iter().all(|&(offset, target)| offset + target.size <= self.size));
        let start = self.address.expect("`new` has succeeded");
        // Targets are never merged, since a copy may not cross from one allocation into the next.
        self.stream.run(|driver, stream| {
            // SAFETY: the source was asserted to lie in this memory, and the target was lent for writing.
            copies.iter().try_for_each(|&(offset, target)| unsafe {
                driver.cuMemcpyDtoDAsync_v2(target.address, start + offset as u64, target.size, stream)
            })
        })
    }
}

impl Drop for ExportedMemory {
    fn drop(&mut self) {
        // SAFETY: this undoes the steps that `new` has taken, and no copy is running.
        let _ = self.stream.context.enter(|driver| unsafe {
            if let Some(address) = self.address {
                self.is_mapped.then(|| driver.cuMemUnmap(address, self.size)).transpose()?;
                driver.cuMemAddressFree(address, self.size)?;
            }
            self.allocation.map_or(Ok(()), |allocation| driver.cuMemRelease(allocation))
        });
    }
}
