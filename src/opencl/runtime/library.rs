//! Looks up functions in the system's OpenCL library.
#![allow(unsafe_code)]

use std::sync::LazyLock;

use libloading::Library;

/// # Safety
/// `Function` is the type that OpenCL gives to `name`.
pub(super) unsafe fn look_up<Function: Copy>(name: &str) -> Option<Function> {
    // SAFETY: loading this library asks nothing of the caller, and a static is never unloaded.
    static SYSTEM: LazyLock<Option<Library>> = LazyLock::new(|| unsafe { Library::new("libOpenCL.so.1") }.ok());
    // SAFETY: the caller vouches for the type.
    unsafe { SYSTEM.as_ref()?.get::<Function>(name) }.ok().as_deref().copied()
}
