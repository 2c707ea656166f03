//! Supplies the OpenCL functions that this crate reaches through `ocl`, by opening the system's
//! library on first use. A machine without that library then simply has no platforms.
//!
//! `ocl` panics on a status that it does not know, and when a release fails, so this module hides both from it.
#![allow(unsafe_code, non_snake_case, clippy::too_many_arguments)]

use std::ffi::c_void;
use std::sync::OnceLock;

use super::library::look_up;

type Pointer = *mut c_void;

const INVALID_OPERATION: i32 = -59;
const NO_PLATFORM: i32 = -1001;
const NVIDIA_INVALID_ACCESS: i32 = -9999;

/// Replaces a missing status, or one that `ocl` has no name for, with `INVALID_OPERATION`.
fn known_status(status: Option<i32>) -> i32 {
    status.filter(|status| matches!(*status, -19..=0 | -70..=-30 | NVIDIA_INVALID_ACCESS)).unwrap_or(INVALID_OPERATION)
}

/// `ocl` answers `NO_PLATFORM` by sleeping for ten seconds, so it is given an empty list instead.
#[unsafe(no_mangle)]
unsafe extern "system" fn clGetPlatformIDs(capacity: u32, platforms: Pointer, count: Option<&mut u32>) -> i32 {
    type Function = unsafe extern "system" fn(u32, Pointer, *mut u32) -> i32;
    let mut found = 0;
    // SAFETY: the type is OpenCL's, and the caller vouches for `platforms`.
    let status =
        unsafe { look_up::<Function>("clGetPlatformIDs").map(|function| function(capacity, platforms, &mut found)) };
    if let Some(count) = count {
        *count = found;
    }
    status.filter(|&status| status != NO_PLATFORM).map_or(0, |status| known_status(Some(status)))
}

/// Calls the system's function of this name, or gives `None` if there is none. The caller keeps its contract.
macro_rules! call_system {
    ($name:ident($($argument:expr => $type:ty),*) -> $result:ty) => {{
        static FUNCTION: OnceLock<Option<unsafe extern "system" fn($($type),*) -> $result>> = OnceLock::new();
        // SAFETY: the type is OpenCL's, and the arguments are those of a caller that keeps the function's contract.
        unsafe { FUNCTION.get_or_init(|| look_up(stringify!($name))).map(|function| function($($argument),*)) }
    }};
}

/// Defines functions that return an object, and put their status where one more argument points.
macro_rules! returning_objects {
    ($(fn $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "system" fn $name($($argument: $type,)* status: Option<&mut i32>) -> Pointer {
            let mut answer = 0;
            let object = call_system!($name($($argument => $type,)* &mut answer => *mut i32) -> Pointer);
            if let Some(status) = status {
                *status = known_status(object.map(|_| answer));
            }
            object.unwrap_or(std::ptr::null_mut())
        }
    )*};
}

/// Defines functions that return what `$report` makes of the system's status.
macro_rules! returning_statuses {
    ($report:expr; $(fn $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "system" fn $name($($argument: $type),*) -> i32 {
            $report(call_system!($name($($argument => $type),*) -> i32))
        }
    )*};
}

returning_objects! {
    fn clCreateContext(properties: Pointer, count: u32, devices: Pointer, callback: Pointer, data: Pointer);
    fn clCreateCommandQueue(context: Pointer, device: Pointer, properties: u64);
    fn clCreateBuffer(context: Pointer, flags: u64, size: usize, host: Pointer);
    fn clCreateProgramWithSource(context: Pointer, count: u32, sources: Pointer, sizes: Pointer);
    fn clCreateProgramWithBinary(context: Pointer, count: u32, devices: Pointer, sizes: Pointer, binaries: Pointer,
        statuses: Pointer);
    fn clCreateKernel(program: Pointer, name: Pointer);
    fn clEnqueueMapBuffer(queue: Pointer, buffer: Pointer, blocking: u32, flags: u64, start: usize, size: usize,
        waits: u32, wait_list: Pointer, event: Pointer);
}

returning_statuses! {
    known_status;
    fn clGetDeviceIDs(platform: Pointer, types: u64, capacity: u32, devices: Pointer, count: Pointer);
    fn clGetPlatformInfo(platform: Pointer, query: u32, capacity: usize, answer: Pointer, size: Pointer);
    fn clGetDeviceInfo(device: Pointer, query: u32, capacity: usize, answer: Pointer, size: Pointer);
    fn clGetContextInfo(context: Pointer, query: u32, capacity: usize, answer: Pointer, size: Pointer);
    fn clGetProgramInfo(program: Pointer, query: u32, capacity: usize, answer: Pointer, size: Pointer);
    fn clGetKernelInfo(kernel: Pointer, query: u32, capacity: usize, answer: Pointer, size: Pointer);
    fn clGetKernelWorkGroupInfo(kernel: Pointer, device: Pointer, query: u32, capacity: usize, answer: Pointer,
        size: Pointer);
    fn clGetProgramBuildInfo(program: Pointer, device: Pointer, query: u32, capacity: usize, answer: Pointer,
        size: Pointer);
    fn clBuildProgram(program: Pointer, count: u32, devices: Pointer, options: Pointer, callback: Pointer, data: Pointer);
    fn clSetKernelArg(kernel: Pointer, number: u32, size: usize, value: Pointer);
    fn clEnqueueReadBuffer(queue: Pointer, buffer: Pointer, blocking: u32, start: usize, size: usize, host: Pointer,
        waits: u32, wait_list: Pointer, event: Pointer);
    fn clEnqueueWriteBuffer(queue: Pointer, buffer: Pointer, blocking: u32, start: usize, size: usize, host: Pointer,
        waits: u32, wait_list: Pointer, event: Pointer);
    fn clEnqueueCopyBuffer(queue: Pointer, from: Pointer, to: Pointer, from_start: usize, to_start: usize, size: usize,
        waits: u32, wait_list: Pointer, event: Pointer);
    fn clEnqueueUnmapMemObject(queue: Pointer, buffer: Pointer, host: Pointer, waits: u32, wait_list: Pointer, event: Pointer);
    fn clEnqueueNDRangeKernel(queue: Pointer, kernel: Pointer, dimensions: u32, first: Pointer, global: Pointer,
        local: Pointer, waits: u32, wait_list: Pointer, event: Pointer);
    fn clFlush(queue: Pointer);
    fn clGetEventInfo(event: Pointer, query: u32, capacity: usize, answer: Pointer, size: Pointer);
    fn clFinish(queue: Pointer);
    fn clWaitForEvents(count: u32, events: Pointer);
    fn clRetainContext(context: Pointer);
    fn clRetainCommandQueue(queue: Pointer);
    fn clRetainMemObject(buffer: Pointer);
    fn clRetainProgram(program: Pointer);
    fn clRetainKernel(kernel: Pointer);
}

/// Reports success for every release. A lost device may refuse to release its objects, and nothing can be done then.
fn ignore_status(_: Option<i32>) -> i32 {
    0
}

returning_statuses! {
    ignore_status;
    fn clReleaseContext(context: Pointer);
    fn clReleaseCommandQueue(queue: Pointer);
    fn clReleaseMemObject(buffer: Pointer);
    fn clReleaseProgram(program: Pointer);
    fn clReleaseKernel(kernel: Pointer);
    fn clReleaseEvent(event: Pointer);
}
