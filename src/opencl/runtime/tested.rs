//! Lists the devices on which the kernels have passed their tests. `docs/devices.md` lists the same ones.

use crate::opencl::DeviceKind;

/// A GPU is identified by its model. A CPU device is identified by its driver's release, since its name is only that of
/// the host's processor.
pub(super) fn is_tested(platform: &str, kind: DeviceKind, name: &str, driver_version: &str) -> bool {
    let is_release = |release| {
        driver_version.strip_prefix(release).is_some_and(|rest| !rest.starts_with(|next: char| next.is_ascii_digit()))
    };
    match (platform, kind) {
        // On another processor, the same release of a driver is another compiler.
        _ if !cfg!(target_arch = "x86_64") => false,
        ("NVIDIA CUDA", DeviceKind::Gpu) => matches!(name, "NVIDIA H200" | "NVIDIA H100 80GB HBM3"),
        ("Portable Computing Language", DeviceKind::Cpu) => is_release("3.1"),
        ("Intel(R) OpenCL", DeviceKind::Cpu) => is_release("2026.22"),
        ("Oclgrind", DeviceKind::Cpu) => is_release("Oclgrind 21.10"),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::DeviceKind::{Cpu, Gpu};
    use super::*;

    #[test]
    fn a_vendor_alone_does_not_make_a_device_tested() {
        for (platform, kind, name, driver_version, expected) in [
            ("NVIDIA CUDA", Gpu, "NVIDIA H200", "1", true),
            ("NVIDIA CUDA", Gpu, "NVIDIA H100 80GB HBM3", "2", true),
            ("NVIDIA CUDA", Gpu, "NVIDIA GeForce RTX 4090", "1", false),
            ("rusticl", Gpu, "NVIDIA H200", "1", false),
            ("Portable Computing Language", Cpu, "pthread-any", "3.1+debian", true),
            ("Portable Computing Language", Cpu, "pthread-any", "3.10", false),
            ("Portable Computing Language", Gpu, "NVIDIA H200", "3.1", false),
            ("Intel(R) OpenCL", Cpu, "AMD EPYC", "2026.22.10.0.01_160000", true),
            ("Intel(R) OpenCL", Cpu, "AMD EPYC", "2021.12.6.0.19_160000", false),
            ("Oclgrind", Cpu, "Oclgrind Simulator", "Oclgrind 21.10", true),
        ] {
            let expected = expected && cfg!(target_arch = "x86_64");
            assert_eq!(is_tested(platform, kind, name, driver_version), expected, "{platform} {name} {driver_version}");
        }
    }
}
