//! An OpenCL library that passes everything on to the one in `REAL_OPENCL`, calls each device a GPU, and
//! goes wrong on request:
//!
//! - `FAIL_AT_READ=N` fails every download from the Nth on, and makes the file `failed`. As on a device that is
//!   lost, the status is a vendor's own, and from then on every release reports a failure.
//! - `FAIL_FIRST_OF_TWO=1` goes with `LEAVE_TRACES`. It fails the downloads of context 0 once context 1 has run a
//!   kernel, and makes `failed`. When context 1 has run 200 more, it makes `went-on`.
//! - `SPOIL_READS=N` changes a bit in every large download from the Nth on, and makes the file `failed`.
//! - `SPOIL_ANSWERS=1` sets every bit of the sizes, counts and verdicts that kernels return, and makes `failed`.
//! - `SPOIL_CRCS=1` changes the answer of the kernel `crc32`.
//! - `HANG_IN=NAME` makes the file `hung` in each call of that function, which then waits for the file `release`.
//! - `FAIL_PROBE=NAME` changes the answer of the kernel `probe_NAME`.
//! - `POSE_AS_TESTED=1` gives each device the names of a tested GPU. Without it, a device that is no real GPU is an
//!   untested one.
//! - `KILL_KERNELS=1` says that kernels were ended by force, but only when their events are asked.
//! - `NO_COMPILER=1` refuses source code.
//! - `SOURCE_AS_BINARY=1` gives out a program's source as its binary, which takes PoCL minutes less.
//! - `NO_BINARIES=1` fails to build a program from a binary, and leaves the log empty.
//! - `MOST_DEVICE_MIB=N` refuses to hold more device memory at once.
//! - `MOST_KERNEL_GROUP=N` says that each kernel allows work-groups of N, and refuses to run larger ones.
//! - `SHARE_WITH_CUDA=1` makes each device the first one of `cuda.rs`, and lets it import that one's memory.
//! - `LEAVE_TRACES=1` makes the file `loaded` when it is first used, `ran-N` when context N runs a kernel,
//!   and `downloaded` when data comes back from a device.
#![allow(unsafe_code, non_snake_case, dead_code)]

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::env;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn mmap(address: usize, size: usize, protection: c_int, flags: c_int, descriptor: c_int, offset: usize) -> usize;
    fn close(descriptor: c_int) -> c_int;
}

/// A download of this size is a block, and not a few words about blocks.
const LARGE_READ: usize = 5000;

/// Every function here takes at most this many integers and pointers, and ignores any more.
type Arguments = [usize; 10];

fn call_real(name: &str, [a, b, c, d, e, f, g, h, i, j]: Arguments) -> usize {
    type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize, usize, usize, usize) -> usize;
    const LAZILY: c_int = 1;
    let [path, name] = [&env::var("REAL_OPENCL").unwrap(), name].map(|text| CString::new(text).unwrap());
    // SAFETY: the real library has the function, and the caller has kept its contract.
    unsafe {
        std::mem::transmute::<*mut c_void, Function>(dlsym(dlopen(path.as_ptr(), LAZILY), name.as_ptr()))(
            a, b, c, d, e, f, g, h, i, j,
        )
    }
}

fn call_within_limits(name: &str, arguments: Arguments) -> Option<usize> {
    const ON_THE_HOST: usize = 8;
    static SIZES: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());
    let most = env::var("MOST_DEVICE_MIB").map_or(usize::MAX, |mib| mib.parse::<usize>().unwrap() << 20);
    match (name, arguments) {
        ("clCreateProgramWithSource", _) if env::var("NO_COMPILER").is_ok() => return None,
        ("clCreateProgramWithBinary", [context, _, _, sizes, binaries, statuses, status, ..])
            if env::var("SOURCE_AS_BINARY").is_ok() =>
        {
            // SAFETY: warpack gives one device, and so room for one status.
            unsafe { *(statuses as *mut i32) = 0 };
            return Some(call_real("clCreateProgramWithSource", [context, 1, binaries, sizes, status, 0, 0, 0, 0, 0]));
        }
        ("clCreateBuffer", [_, flags, size, ..]) if flags & ON_THE_HOST == 0 => {
            let mut sizes = SIZES.lock().unwrap();
            let buffer = (sizes.values().sum::<usize>() + size <= most).then(|| call_real(name, arguments))?;
            sizes.insert(buffer, size);
            return Some(buffer);
        }
        ("clReleaseMemObject", [buffer, ..]) => drop(SIZES.lock().unwrap().remove(&buffer)),
        _ => {}
    }
    Some(call_real(name, arguments))
}

/// The number of each context, and of each queue's.
static CONTEXT_NUMBERS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

fn leave_traces(name: &str, [handle, _, _, _, size, ..]: Arguments, result: usize) {
    static CONTEXTS: AtomicUsize = AtomicUsize::new(0);
    let mut numbers = CONTEXT_NUMBERS.lock().unwrap();
    match (name, numbers.get(&handle).copied()) {
        ("clGetPlatformIDs", _) => std::fs::write("loaded", "").unwrap(),
        ("clEnqueueReadBuffer", _) if size >= LARGE_READ => std::fs::write("downloaded", "").unwrap(),
        ("clCreateContext", _) => drop(numbers.insert(result, CONTEXTS.fetch_add(1, Ordering::Relaxed))),
        ("clCreateCommandQueue", Some(number)) => drop(numbers.insert(result, number)),
        ("clEnqueueNDRangeKernel", Some(number)) => std::fs::write(format!("ran-{number}"), "").unwrap(),
        _ => {}
    }
}

fn fails_now(name: &str, [queue, ..]: Arguments) -> bool {
    static READS: AtomicUsize = AtomicUsize::new(0);
    static KERNELS_SINCE: AtomicUsize = AtomicUsize::new(0);
    if env::var("FAIL_FIRST_OF_TWO").is_err() {
        let limit = env::var("FAIL_AT_READ").map_or(usize::MAX, |number| number.parse().unwrap());
        return name == "clEnqueueReadBuffer" && READS.fetch_add(1, Ordering::Relaxed) >= limit;
    }
    match (name, CONTEXT_NUMBERS.lock().unwrap().get(&queue)) {
        ("clEnqueueReadBuffer", Some(0)) => return Path::new("ran-1").exists(),
        ("clEnqueueNDRangeKernel", Some(1))
            if Path::new("failed").exists() && KERNELS_SINCE.fetch_add(1, Ordering::Relaxed) == 200 =>
        {
            std::fs::write("went-on", "").unwrap()
        }
        _ => {}
    }
    false
}

fn most_kernel_group() -> Option<usize> {
    env::var("MOST_KERNEL_GROUP").ok().map(|size| size.parse().unwrap())
}

/// The status of a call that never reaches the real library.
fn own_answer(name: &str, arguments: Arguments) -> Option<isize> {
    const BUILD_LOG: u32 = 0x1183;
    const BUILD_FAILURE: isize = -11;
    const COMMAND_FAILED: isize = -14;
    const INVALID_GROUP_SIZE: isize = -54;
    static HAS_SOURCE: AtomicBool = AtomicBool::new(false);
    HAS_SOURCE.fetch_or(name == "clCreateProgramWithSource", Ordering::Relaxed);
    let refuses_binary = env::var("NO_BINARIES").is_ok() && !HAS_SOURCE.load(Ordering::Relaxed);
    match (name, arguments) {
        ("clWaitForEvents", _) if env::var("KILL_KERNELS").is_ok() => Some(COMMAND_FAILED),
        ("clGetEventInfo", [_, _, _, answer, size, ..]) if env::var("KILL_KERNELS").is_ok() => {
            // SAFETY: warpack asks only for an event's status, which has four bytes.
            Some(unsafe { give_answer(&(COMMAND_FAILED as i32).to_ne_bytes(), answer, size) })
        }
        ("clGetProgramInfo", [program, query, _, answer, size, ..]) if env::var("SOURCE_AS_BINARY").is_ok() => {
            const BINARY_SIZES: u32 = 0x1165;
            const BINARIES: u32 = 0x1166;
            match query as u32 {
                // SAFETY: the caller gives room for one size.
                BINARY_SIZES => Some(unsafe { give_answer(&source_of(program).len().to_ne_bytes(), answer, size) }),
                // SAFETY: the caller gives one pointer, to room of that size.
                BINARIES => Some(unsafe { give_answer(&source_of(program), *(answer as *const usize), 0) }),
                _ => None,
            }
        }
        ("clBuildProgram", _) if refuses_binary => Some(BUILD_FAILURE),
        ("clGetProgramBuildInfo", [_, _, query, _, answer, size, ..])
            if refuses_binary && query as u32 == BUILD_LOG =>
        {
            // SAFETY: the caller asks for an answer's size before it gives room for it.
            Some(unsafe { give_answer(b"\0", answer, size) })
        }
        ("clGetPlatformInfo" | "clGetDeviceInfo", [_, query, _, answer, size, ..])
            if env::var("POSE_AS_TESTED").is_ok() =>
        {
            // SAFETY: as above.
            posed_answer(name, query as u32).map(|bytes| unsafe { give_answer(bytes, answer, size) })
        }
        ("clEnqueueNDRangeKernel", [_, _, _, _, _, group_sizes, ..]) => {
            // SAFETY: warpack always gives the size of its work-groups.
            (unsafe { *(group_sizes as *const usize) } > most_kernel_group()?).then_some(INVALID_GROUP_SIZE)
        }
        _ => None,
    }
}

/// The result of a call that concerns memory from CUDA, which a CPU device uses in place.
fn shared_memory_answer(name: &str, arguments: Arguments) -> Option<usize> {
    const EXTENSIONS: u32 = 0x1030;
    const UUID: u32 = 0x106a;
    const IN_PLACE: usize = 9;
    extern "C" fn hand_over() -> i32 {
        0
    }
    env::var("SHARE_WITH_CUDA").ok()?;
    // SAFETY: each pointer is to room of the size that the call was given, and the properties hold one descriptor.
    unsafe {
        match (name, arguments) {
            ("clGetDeviceInfo", [_, query, _, answer, size, ..]) => match query as u32 {
                EXTENSIONS => Some(give_answer(b"cl_khr_external_memory_opaque_fd\0", answer, size) as usize),
                UUID => Some(give_answer(&[1; 16], answer, size) as usize),
                _ => None,
            },
            ("clGetExtensionFunctionAddressForPlatform", _) => Some(hand_over as *const () as usize),
            ("clCreateBufferWithProperties", [context, properties, _, size, _, status, ..]) => {
                let descriptor = *(properties as *const u64).add(1) as c_int;
                let memory = mmap(0, size, 3, 1, descriptor, 0);
                close(descriptor);
                Some(call_real("clCreateBuffer", [context, IN_PLACE, size, memory, status, 0, 0, 0, 0, 0]))
            }
            _ => None,
        }
    }
}

fn source_of(program: usize) -> Vec<u8> {
    const SOURCE: usize = 0x1164;
    let mut source = vec![0; 1 << 20];
    call_real("clGetProgramInfo", [program, SOURCE, source.len(), source.as_mut_ptr() as usize, 0, 0, 0, 0, 0, 0]);
    source.into_iter().take_while(|&byte| byte != 0).collect()
}

/// Changes the bytes that have just been downloaded.
fn spoil(download: &mut [u8]) {
    static LARGE_READS: AtomicUsize = AtomicUsize::new(0);
    let is_due = |first: String| LARGE_READS.fetch_add(1, Ordering::Relaxed) + 1 >= first.parse().unwrap();
    if let Some(probe) = LAST_KERNEL.with_borrow(|name| name.strip_prefix("probe_").map(String::from)) {
        download[0] ^= u8::from(env::var("FAIL_PROBE") == Ok(probe));
        return;
    }
    if download.len() >= LARGE_READ && env::var("SPOIL_READS").is_ok_and(is_due) {
        download[download.len() / 2] ^= 1;
    } else if download.len() <= 512 && env::var("SPOIL_ANSWERS").is_ok() {
        download.fill(0xff);
    } else if env::var("SPOIL_CRCS").is_ok() && LAST_KERNEL.with_borrow(|name| name == "crc32") {
        download[0] ^= 1;
    } else {
        return;
    }
    std::fs::write("failed", "").unwrap();
}

thread_local! {
    /// The name of the kernel that this thread created last.
    static LAST_KERNEL: RefCell<String> = RefCell::default();
}

/// The answer of a tested GPU. Its addresses have 32 bits, so that warpack gives it no code that only NVIDIA compiles.
fn posed_answer(name: &str, query: u32) -> Option<&'static [u8]> {
    const PLATFORM_NAME: u32 = 0x902;
    const ADDRESS_BITS: u32 = 0x100d;
    const DEVICE_NAME: u32 = 0x102b;
    match (name, query) {
        ("clGetPlatformInfo", PLATFORM_NAME) => Some(b"NVIDIA CUDA\0"),
        ("clGetDeviceInfo", DEVICE_NAME) => Some(b"NVIDIA H200\0"),
        ("clGetDeviceInfo", ADDRESS_BITS) => Some(&[32, 0, 0, 0]),
        _ => None,
    }
}

/// # Safety
/// Each address is null or has room for its part of the answer.
unsafe fn give_answer(bytes: &[u8], answer: usize, size: usize) -> isize {
    // SAFETY: the caller vouches for both addresses.
    unsafe {
        if answer != 0 {
            (answer as *mut u8).copy_from(bytes.as_ptr(), bytes.len());
        }
        (size as *mut usize).as_mut().into_iter().for_each(|size| *size = bytes.len());
    }
    0
}

fn call(name: &str, mut arguments: Arguments) -> usize {
    const DEVICE_TYPE: u32 = 0x1000;
    const GPU: u64 = 4;
    const OUT_OF_RESOURCES: isize = -5;
    const VENDORS_STATUS: isize = -1234;
    static IS_LOST: AtomicBool = AtomicBool::new(false);

    if env::var("HANG_IN").is_ok_and(|function| function == name) {
        std::fs::write("hung", "").unwrap();
        while !Path::new("release").exists() {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }
    if fails_now(name, arguments) {
        IS_LOST.store(true, Ordering::Relaxed);
        std::fs::write("failed", "").unwrap();
        return VENDORS_STATUS as usize;
    }
    if let Some(result) = shared_memory_answer(name, arguments) {
        return result;
    }
    if let Some(status) = own_answer(name, arguments) {
        return status as usize;
    }
    // A download must have finished before it can be spoilt.
    if name == "clEnqueueReadBuffer" {
        arguments[2] = 1;
    }
    // PoCL can abort when two queues run one kernel at once, which only a CPU device is spared.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = (name == "clEnqueueNDRangeKernel").then(|| TURN.lock());
    let Some(result) = call_within_limits(name, arguments) else {
        // SAFETY: both refused functions take a pointer to their status as the fifth argument.
        unsafe { *(arguments[4] as *mut i32) = OUT_OF_RESOURCES as i32 };
        return 0;
    };
    if env::var("LEAVE_TRACES").is_ok() {
        leave_traces(name, arguments, result);
    }
    // SAFETY: each pointer is to room of the size that the call was given.
    unsafe {
        match (name, arguments) {
            ("clEnqueueNDRangeKernel", _) => drop(call_real("clFinish", arguments)),
            ("clGetDeviceInfo", [_, query, 8, answer, ..]) if query as u32 == DEVICE_TYPE => {
                (answer as *mut u64).write_unaligned(GPU)
            }
            ("clGetKernelWorkGroupInfo", [_, _, _, 8, answer, ..]) => {
                most_kernel_group().into_iter().for_each(|size| (answer as *mut usize).write_unaligned(size))
            }
            ("clCreateKernel", [_, kernel, ..]) => {
                LAST_KERNEL.set(CStr::from_ptr(kernel as *const c_char).to_string_lossy().into())
            }
            ("clEnqueueReadBuffer", [_, _, _, _, size, bytes, ..]) => {
                spoil(std::slice::from_raw_parts_mut(bytes as *mut u8, size))
            }
            _ => {}
        }
    }
    if name.starts_with("clRelease") && IS_LOST.load(Ordering::Relaxed) { OUT_OF_RESOURCES as usize } else { result }
}

macro_rules! export {
    ($($name:ident)*) => {$(
        #[cfg_attr(not(test), unsafe(no_mangle))]
        #[allow(clippy::too_many_arguments)]
        extern "C" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize, h: usize, i: usize, j: usize) -> usize {
            call(stringify!($name), [a, b, c, d, e, f, g, h, i, j])
        }
    )*};
}

export! {
    clGetPlatformIDs clGetPlatformInfo clGetDeviceIDs clGetDeviceInfo clGetContextInfo clGetProgramInfo clGetKernelInfo
    clGetProgramBuildInfo clCreateContext clCreateCommandQueue clCreateBuffer clCreateProgramWithSource clCreateKernel
    clBuildProgram clSetKernelArg clEnqueueMapBuffer clEnqueueUnmapMemObject clEnqueueReadBuffer clEnqueueWriteBuffer
    clEnqueueCopyBuffer clEnqueueNDRangeKernel clFinish clRetainContext clRetainCommandQueue clRetainMemObject
    clRetainProgram clRetainKernel clReleaseContext clReleaseCommandQueue clReleaseMemObject clReleaseProgram
    clReleaseKernel clCreateProgramWithBinary clGetKernelWorkGroupInfo clWaitForEvents clReleaseEvent
    clFlush clGetEventInfo clGetExtensionFunctionAddressForPlatform clCreateBufferWithProperties
}
