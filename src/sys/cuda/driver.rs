//! Opens `libcuda`, and declares what is used of its interface.
#![allow(unsafe_code, non_snake_case)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::sync::LazyLock;

use libloading::Library;

use crate::api::{Error, Result};

/// A context or a stream.
pub(super) type CudaHandle = usize;

/// `CUmemLocation`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct MemoryLocation {
    pub kind: u32,
    pub device: c_int,
}

/// `CUmemAllocationProp`.
#[repr(C)]
pub(super) struct AllocationProperties {
    pub kind: u32,
    pub handle_kinds: u32,
    pub location: MemoryLocation,
    pub unused: [u64; 2],
}

/// `CUmemAccessDesc`.
#[repr(C)]
pub(super) struct AccessRights {
    pub location: MemoryLocation,
    pub flags: u32,
}

macro_rules! driver_functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*);)*) => {
        /// The driver's functions. Each has a method of its name, which turns its status into a `Result`.
        pub(super) struct CudaDriver {
            error_name: unsafe extern "C" fn(u32, *mut *const c_char) -> u32,
            $($name: unsafe extern "C" fn($($type),*) -> u32,)*
            _library: Library,
        }

        impl CudaDriver {
            fn open() -> Result<Self, libloading::Error> {
                // SAFETY: loading this library asks nothing of the caller, and the types are those of `cuda.h`.
                unsafe {
                    let library = Library::new("libcuda.so.1")?;
                    Ok(Self {
                        error_name: *library.get("cuGetErrorName")?,
                        $($name: *library.get(stringify!($name))?,)*
                        _library: library,
                    })
                }
            }

            $(
                /// # Safety
                /// The arguments keep CUDA's contract for this function.
                pub unsafe fn $name(&self, $($argument: $type),*) -> Result<()> {
                    // SAFETY: the caller vouches for the arguments.
                    self.check(stringify!($name), unsafe { (self.$name)($($argument),*) })
                }
            )*
        }
    };
}

driver_functions! {
    fn cuInit(flags: u32);
    fn cuDeviceGet(device: &mut c_int, ordinal: c_int);
    fn cuDeviceGetUuid_v2(uuid: &mut [u8; 16], device: c_int);
    fn cuDevicePrimaryCtxRetain(context: &mut CudaHandle, device: c_int);
    fn cuDevicePrimaryCtxRelease_v2(device: c_int);
    fn cuCtxPushCurrent_v2(context: CudaHandle);
    fn cuCtxPopCurrent_v2(context: &mut CudaHandle);
    fn cuStreamCreate(stream: &mut CudaHandle, flags: u32);
    fn cuStreamSynchronize(stream: CudaHandle);
    fn cuStreamDestroy_v2(stream: CudaHandle);
    fn cuMemcpyHtoDAsync_v2(target: u64, source: *const u8, size: usize, stream: CudaHandle);
    fn cuMemcpyDtoDAsync_v2(target: u64, source: u64, size: usize, stream: CudaHandle);
    fn cuMemsetD8Async(target: u64, value: u8, size: usize, stream: CudaHandle);
    fn cuMemHostRegister_v2(start: *mut c_void, size: usize, flags: u32);
    fn cuMemHostUnregister(start: *mut c_void);
    fn cuMemGetAllocationGranularity(size: &mut usize, properties: &AllocationProperties, option: u32);
    fn cuMemCreate(allocation: &mut u64, size: usize, properties: &AllocationProperties, flags: u64);
    fn cuMemRelease(allocation: u64);
    fn cuMemExportToShareableHandle(descriptor: &mut c_int, allocation: u64, handle_kind: u32, flags: u64);
    fn cuMemAddressReserve(address: &mut u64, size: usize, alignment: usize, wanted: u64, flags: u64);
    fn cuMemAddressFree(address: u64, size: usize);
    fn cuMemMap(address: u64, size: usize, offset: usize, allocation: u64, flags: u64);
    fn cuMemUnmap(address: u64, size: usize);
    fn cuMemSetAccess(address: u64, size: usize, rights: &AccessRights, count: usize);
}

impl CudaDriver {
    pub fn get() -> Result<&'static Self> {
        static DRIVER: LazyLock<Result<CudaDriver, libloading::Error>> = LazyLock::new(CudaDriver::open);
        DRIVER.as_ref().map_err(|error| Error::Device(format!("cannot load the CUDA driver: {error}")))
    }

    fn check(&self, function: &str, status: u32) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let mut name = ptr::null();
        // SAFETY: on success, the driver points `name` at a static string.
        let name = unsafe { ((self.error_name)(status, &mut name) == 0).then(|| CStr::from_ptr(name)) };
        let reason = name.map_or_else(|| format!("status {status}"), |name| name.to_string_lossy().into());
        Err(Error::Device(format!("the CUDA device failed in {function}: {reason}")))
    }
}
