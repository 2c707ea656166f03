//! Builds the faulty driver, and runs commands behind it.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::common::{Run, Sandbox, finish, has_opencl, lacks};

/// A directory with the faulty driver, and the fake CUDA library in `cuda/`.
/// `WARPACK_TEST_DRIVER` names one built elsewhere.
pub static FAULTY_DRIVER: LazyLock<PathBuf> = LazyLock::new(|| {
    std::env::var_os("WARPACK_TEST_DRIVER").map(PathBuf::from).unwrap_or_else(|| {
        let directory = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("faulty-driver");
        std::fs::create_dir_all(directory.join("cuda")).unwrap();
        for (source, library) in [("mod.rs", "libOpenCL.so.1"), ("cuda.rs", "cuda/libcuda.so.1")] {
            let mut rustc = Command::new("rustc");
            rustc
                .args(["--edition=2024", "--crate-type=cdylib", "-Dwarnings"])
                .arg(format!("tests/faulty_driver/{source}"));
            finish(rustc.arg("-o").arg(directory.join(library)), &[]).exits(0);
        }
        directory
    })
});

/// The variables, for a shell, that put the faulty driver in front of the real one.
pub fn environment(fault: &str) -> String {
    let real = "$(PATH=$PATH:/sbin ldconfig -p | awk '/libOpenCL.so.1 / { print $NF; exit }')";
    let driver = FAULTY_DRIVER.display();
    format!(
        "WARPACK_CACHE=${{WARPACK_CACHE:-/proc/none}} REAL_OPENCL=${{REAL_OPENCL:-{real}}} LD_LIBRARY_PATH='{driver}':$LD_LIBRARY_PATH {fault}"
    )
}

pub fn with_fault(sandbox: &Sandbox, fault: &str, arguments: &str) -> Run {
    sandbox.shell(&format!("{} warpack {arguments}", environment(fault)))
}

/// The other drivers of the machine stay out of it. Some loaders need the last slash.
pub const ONLY_POCL: &str = "OCL_ICD_FILENAMES= OCL_ICD_VENDORS=$PWD/vendors/";

pub fn with_pocl() -> Option<Sandbox> {
    let sandbox = Sandbox::new();
    let found = has_opencl() && !lacks("PoCL", "warpack devices | grep 'Portable Computing Language'");
    found.then(|| sandbox.shell("mkdir vendors && cp /etc/OpenCL/vendors/pocl*.icd vendors").exits(0))?;
    let devices = with_fault(&sandbox, ONLY_POCL, "devices").text();
    assert!(devices.contains("Portable Computing Language") && !devices.contains("opencl:1"), "{devices}");
    Some(sandbox)
}

/// Runs `job` on the GPU, and returns the variables with which later jobs find its kernels in the cache. A GPU then
/// joins a much shorter job.
pub fn cached_by(sandbox: &Sandbox, setting: &str, job: &str) -> &'static str {
    const CACHED: &str = "WARPACK_CACHE=$PWD/cache SOURCE_AS_BINARY=1";
    with_fault(sandbox, &format!("{ONLY_POCL} {setting} {CACHED}"), &format!("{job} --device gpu")).passes_silently();
    CACHED
}
