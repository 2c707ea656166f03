//! A CUDA library whose device memory is the host's. It refuses a call without a current context and an upload from
//! memory that is not pinned, and it copies only when a stream is waited for. `FAIL_CUDA=NAME` fails that function.
#![allow(unsafe_code, non_snake_case, dead_code)]

use std::cell::Cell;
use std::collections::BTreeMap;
use std::env;
use std::ffi::c_char;
use std::sync::Mutex;
use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering::Relaxed};

unsafe extern "C" {
    fn memfd_create(name: *const c_char, flags: u32) -> i32;
    fn ftruncate(descriptor: i32, size: usize) -> i32;
    fn dup(descriptor: i32) -> i32;
    fn close(descriptor: i32) -> i32;
    fn mmap(address: usize, size: usize, protection: i32, flags: i32, descriptor: i32, offset: usize) -> usize;
    fn munmap(address: usize, size: usize) -> i32;
}

const INVALID_VALUE: u32 = 1;
const OUT_OF_MEMORY: u32 = 2;
const INVALID_CONTEXT: u32 = 201;

/// Each call that makes something counts up, and each that frees something counts down.
static LIVE_OBJECTS: AtomicIsize = AtomicIsize::new(0);
static PINNED: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());
/// Each stream's commands: a target, a source or `None` for zeros, and a size.
type Command = (usize, Option<usize>, usize);
static STREAMS: Mutex<BTreeMap<usize, Vec<Command>>> = Mutex::new(BTreeMap::new());
thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });

#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn live_objects() -> isize {
    LIVE_OBJECTS.load(Relaxed)
}

/// # Safety
/// The arguments keep CUDA's contract for the function `name`.
unsafe fn call(name: &str, [a, b, c, d]: [usize; 4]) -> u32 {
    static NEXT_STREAM: AtomicUsize = AtomicUsize::new(1);
    let needs_context =
        !["cuInit", "cuGetErrorName", "cuDevice", "cuCtxPush"].iter().any(|start| name.starts_with(start));
    if needs_context && DEPTH.get() == 0 {
        return INVALID_CONTEXT;
    }
    if env::var("FAIL_CUDA").is_ok_and(|failing| failing == name) {
        return OUT_OF_MEMORY;
    }
    let is_pinned =
        || PINNED.lock().unwrap().range(..=b).next_back().is_some_and(|(start, size)| b + c <= start + size);
    let enqueue = |source| STREAMS.lock().unwrap().get_mut(&d).unwrap().push((a, source, c));
    // SAFETY: the caller vouches for the pointers and the descriptors.
    unsafe {
        let answer = |value: usize| *(a as *mut usize) = value;
        match name {
            "cuGetErrorName" => *(b as *mut *const c_char) = c"A_FAKE_ERROR".as_ptr(),
            "cuDeviceGet" if b as u32 > 1 => return INVALID_VALUE,
            "cuDeviceGet" => *(a as *mut i32) = b as i32,
            "cuDeviceGetUuid_v2" => *(a as *mut [u8; 16]) = [b as u8 + 1; 16],
            "cuCtxPushCurrent_v2" => DEPTH.set(DEPTH.get() + 1),
            "cuCtxPopCurrent_v2" => DEPTH.set(DEPTH.get() - 1),
            "cuStreamCreate" => {
                let stream = NEXT_STREAM.fetch_add(1, Relaxed);
                STREAMS.lock().unwrap().insert(stream, Vec::new());
                answer(stream);
            }
            "cuMemcpyHtoDAsync_v2" if !is_pinned() => return INVALID_VALUE,
            "cuMemcpyHtoDAsync_v2" | "cuMemcpyDtoDAsync_v2" => enqueue(Some(b)),
            "cuMemsetD8Async" => enqueue(None),
            "cuStreamSynchronize" => {
                for (target, source, size) in STREAMS.lock().unwrap().get_mut(&a).unwrap().drain(..) {
                    match source {
                        Some(source) => (target as *mut u8).copy_from(source as *const u8, size),
                        None => (target as *mut u8).write_bytes(0, size),
                    }
                }
            }
            "cuMemHostRegister_v2" => drop(PINNED.lock().unwrap().insert(a, b)),
            "cuMemHostUnregister" => drop(PINNED.lock().unwrap().remove(&a)),
            "cuMemGetAllocationGranularity" => answer(2 << 20),
            "cuMemCreate" => {
                let descriptor = memfd_create(c"device".as_ptr(), 0);
                ftruncate(descriptor, b);
                answer(descriptor as usize);
            }
            "cuMemRelease" => drop(close(a as i32)),
            "cuMemExportToShareableHandle" => *(a as *mut i32) = dup(b as i32),
            // The flags are private and anonymous, and then shared and fixed.
            "cuMemAddressReserve" => answer(mmap(0, b, 0, 0x22, -1, 0)),
            "cuMemMap" => drop(mmap(a, b, 3, 0x11, d as i32, 0)),
            "cuMemAddressFree" => drop(munmap(a, b)),
            _ => {}
        }
    }
    let has = |words: &[&str]| isize::from(words.iter().any(|word| name.contains(word)));
    let made = has(&["Retain", "Create", "Register", "Reserve", "MemMap"]);
    LIVE_OBJECTS.fetch_add(made - has(&["Release", "Destroy", "Unregister", "Free", "Unmap"]), Relaxed);
    0
}

macro_rules! export {
    ($($name:ident)*) => {$(
        #[cfg_attr(not(test), unsafe(no_mangle))]
        unsafe extern "C" fn $name(a: usize, b: usize, c: usize, d: usize) -> u32 {
            // SAFETY: the caller keeps the function's contract, and no later argument is needed.
            unsafe { call(stringify!($name), [a, b, c, d]) }
        }
    )*};
}

export! {
    cuInit cuGetErrorName cuDeviceGet cuDeviceGetUuid_v2 cuDevicePrimaryCtxRetain cuDevicePrimaryCtxRelease_v2
    cuCtxPushCurrent_v2 cuCtxPopCurrent_v2 cuStreamCreate cuStreamSynchronize cuStreamDestroy_v2 cuMemcpyHtoDAsync_v2
    cuMemcpyDtoDAsync_v2 cuMemsetD8Async cuMemHostRegister_v2 cuMemHostUnregister cuMemGetAllocationGranularity
    cuMemCreate cuMemRelease cuMemExportToShareableHandle cuMemAddressReserve cuMemAddressFree cuMemMap cuMemUnmap
    cuMemSetAccess
}
