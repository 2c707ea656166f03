//! Shortens what an OpenCL driver adds to the start and the end of the process. A library could do neither.
#![allow(unsafe_code)]

use std::env;
use std::io::{self, Write};

/// Has NVIDIA's driver open two hardware queues and not eight. Each takes 6 ms, and more gain nothing. Call this before
/// any other thread starts.
pub fn ask_for_few_queues() {
    const VARIABLE: &str = "CUDA_DEVICE_MAX_CONNECTIONS";
    if env::var_os(VARIABLE).is_none() {
        // SAFETY: there is no other thread yet.
        unsafe { env::set_var(VARIABLE, "2") };
    }
}

/// Ends the process without running destructors, so that it waits for no driver that is still starting or building.
pub fn exit_at_once(status: u8) -> ! {
    // Every command has reported its own failures to print.
    let _ = io::stdout().flush();
    // SAFETY: the call has no preconditions.
    unsafe { libc::_exit(status.into()) }
}
