//! What a test does on a machine without OpenCL. Shared by the unit and the command tests.

use std::io::Write;
use std::sync::Once;

/// Fails if OpenCL is required, and otherwise says that the kernels go untested.
pub fn no_opencl() {
    for variable in ["WARPACK_REQUIRE_ALL", "WARPACK_REQUIRE_OPENCL"] {
        let required = std::env::var_os(variable).is_some_and(|value| value == "1");
        assert!(!required, "{variable}=1, but there is no OpenCL device");
    }
    static SAID: Once = Once::new();
    // Written directly, because the test harness hides what passing tests print.
    let message = b"\nNOTE: there is no OpenCL device, so the kernel tests DID NOT RUN\n";
    SAID.call_once(|| std::io::stderr().write_all(message).unwrap());
}
