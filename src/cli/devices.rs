//! Prints the table of `devices`, with advice if no GPU is found, and prepares the kernels.

use std::io::{self, Write};

use rustix::process::{Resource, getrlimit};
use warpack::{DeviceKind, Engine, EngineOptions, Result};

use super::output::{decimal_size, print_line, print_with};
use super::report::Reporter;

const HOW_TO_INSTALL: &str = "\
No OpenCL GPU was found, so `auto` uses the CPU. To use a GPU, install an OpenCL loader
(Debian and Ubuntu: ocl-icd-libopencl1) and the GPU's driver: nvidia-opencl-icd,
intel-opencl-icd or mesa-opencl-icd, which also needs RUSTICL_ENABLE set to its name for
the GPU. pocl-opencl-icd runs the kernels on the CPU, for testing.";

const UNDER_A_LIMIT: &str = "No driver is loaded where `ulimit -v` or `ulimit -d` leaves too little memory for it.";

pub fn print() -> Result<()> {
    print_with(write_table)
}

fn write_table(out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{:<10}the native engine", "cpu")?;
    for (number, device) in warpack::devices().iter().enumerate() {
        let kind = match device.kind {
            DeviceKind::Gpu => "GPU",
            DeviceKind::Cpu => "CPU",
            _ => "accelerator",
        };
        let (choice, memory) = (format!("opencl:{number}"), decimal_size(device.memory as f64));
        write!(
            out,
            "{choice:<10}{}: {kind}, {} compute units, {memory}, {}",
            device.name, device.compute_units, device.platform
        )?;
        match device.unusable {
            Some(reason) => writeln!(out, " (unusable: {reason})")?,
            None if device.tested => writeln!(out)?,
            None => writeln!(out, " (untested: every block is checked)")?,
        }
    }
    if !warpack::devices().iter().any(|device| device.kind == DeviceKind::Gpu && device.unusable.is_none()) {
        writeln!(out, "\n{HOW_TO_INSTALL}")?;
    }
    let is_limited = |resource| getrlimit(resource).current.is_some();
    if warpack::devices().is_empty() && (is_limited(Resource::As) || is_limited(Resource::Data)) {
        writeln!(out, "{UNDER_A_LIMIT}")?;
    }
    Ok(())
}

/// Builds all kernels for the devices that jobs with these options would use.
pub fn prepare(options: EngineOptions, reporter: &mut Reporter) -> Result<()> {
    let prepared = Engine::new(options).prepare()?;
    if prepared.is_empty() {
        reporter.remark("there is no device to prepare");
    }
    for device in prepared {
        if device.is_cached {
            print_line(format_args!("The kernels for {} are ready.", device.info.name))?;
        } else {
            reporter.warn(format_args!(
                "the kernels for {} were built, but the kernel cache cannot be written; set WARPACK_CACHE to a directory of your own",
                device.info.name
            ));
        }
    }
    Ok(())
}
