//! Finds the OpenCL devices of every platform, and picks one.

use std::cmp::Reverse;
use std::process;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, OnceLock};

use ocl::core::{
    self, DeviceId, DeviceInfo as Query, DeviceInfoResult as Answer, DeviceType, PlatformId, PlatformInfo,
};

use super::tested::is_tested;
use crate::api::{DeviceChoice, Error, Result};
use crate::opencl::Device;
use crate::sys::cuda::context::Uuid;
use crate::sys::memory::address_space::{AddressSpace, driver_bytes};
use crate::sys::per_process::PerProcess;

/// What kind of processor a device is, from least to most preferred.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DeviceKind {
    /// The host's own cores, or a simulator.
    Cpu,
    /// Neither a CPU nor a GPU.
    Accelerator,
    /// A graphics processor.
    Gpu,
}

/// One OpenCL device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The device's own name.
    pub name: String,
    /// The name of its driver.
    pub platform: String,
    /// What kind of processor it is.
    pub kind: DeviceKind,
    /// Its memory in bytes.
    pub memory: u64,
    /// How many compute units it has.
    pub compute_units: u32,
    /// Why the kernels cannot run on it, if they cannot.
    pub unusable: Option<&'static str>,
    /// Whether the kernels have been tested on such a device. If not, the CPU checks every block that it encodes.
    pub tested: bool,
    /// Once the device has been probed, the defect that was found, if any.
    pub(super) probed: OnceLock<Option<&'static str>>,
    pub(super) handles: (PlatformId, DeviceId),
    pub(super) largest_group: usize,
    pub(super) largest_buffer: u64,
    pub(super) driver_version: String,
    /// Whether the kernels may use NVIDIA's PTX instructions. The kernels' PTX assumes 64-bit addresses.
    pub(super) runs_ptx: bool,
    shares_host_memory: bool,
    /// The device's UUID, if it can import memory by a file descriptor.
    importer_uuid: Option<Uuid>,
}

impl DeviceInfo {
    /// Whether this is the GPU that CUDA knows by `uuid`, and can write to its memory.
    pub(crate) fn shares_memory_with(&self, uuid: Uuid) -> bool {
        self.importer_uuid == Some(uuid)
    }

    /// Why the kernels cannot run on the device, as far as discovery and any probe have shown.
    pub(super) fn defect(&self) -> Option<&'static str> {
        self.unusable.or_else(|| *self.probed.get()?)
    }
}

/// The smallest usable work-group, since the symbols encoder gives the eight pieces of a split to work-items of one
/// group.
pub(super) const MIN_GROUP: usize = 8;
const LOCAL_MEMORY_NEEDED: u64 = 32 << 10;
const UUID_QUERY: u32 = 0x106a;

/// Every OpenCL device, in the order that `opencl:N` counts. Empty without a driver, and where `ulimit -v` or
/// `ulimit -d` leaves no room to load one.
///
/// The first call runs a small kernel on each device that is not [`tested`](DeviceInfo::tested).
pub fn devices() -> &'static [DeviceInfo] {
    static PROBED: PerProcess<OnceLock<Vec<DeviceInfo>>> = PerProcess::new();
    let probed = PROBED.get();
    if probed.get().is_none() && AddressSpace::of_process().is_some_and(|space| space.free() < driver_bytes()) {
        return &[];
    }
    let with_probe = |info: &'static DeviceInfo| {
        let fails = !info.tested && info.unusable.is_none() && Device::open_if_sound(info).is_err();
        DeviceInfo { unusable: info.defect().or(fails.then_some("it failed to run a small kernel")), ..info.clone() }
    };
    probed.get_or_init(|| discovered().iter().map(with_probe).collect())
}

/// Returns the devices without probing them. A device is probed when it is opened, so a job starts only those it uses.
fn discovered() -> &'static [DeviceInfo] {
    // A driver that was loaded before a `fork` has lost its threads, and would hang the child.
    static LOADED_BY: AtomicU32 = AtomicU32::new(0);
    if LOADED_BY.compare_exchange(0, process::id(), Relaxed, Relaxed).is_err_and(|loader| loader != process::id()) {
        return &[];
    }
    // Discovery runs once, under a lock, because PoCL fails when two threads discover it together.
    static DEVICES: LazyLock<Vec<DeviceInfo>> = LazyLock::new(|| {
        let on_platform = |platform| {
            let found = core::get_device_ids(platform, Some(DeviceType::ALL), None).unwrap_or_default();
            found.into_iter().filter_map(move |device| describe(platform, device))
        };
        core::get_platform_ids().unwrap_or_default().into_iter().flat_map(on_platform).collect()
    });
    &DEVICES
}

/// Queries a device's properties, or returns `None` if it does not answer.
fn describe(platform: PlatformId, device: DeviceId) -> Option<DeviceInfo> {
    macro_rules! ask {
        ($query:ident) => {
            match core::get_device_info(device, Query::$query) {
                Ok(Answer::$query(value)) => value,
                _ => return None,
            }
        };
    }
    let device_type = ask!(Type);
    let largest_group = ask!(MaxWorkGroupSize).min(*ask!(MaxWorkItemSizes).first()?);
    let has_long = ask!(Profile) == "FULL_PROFILE" || ask!(Extensions).contains("cles_khr_int64");
    let requirements = [
        (ask!(Available), "it is not available"),
        (ask!(CompilerAvailable), "its driver has no compiler"),
        (ask!(EndianLittle), "it is big-endian"),
        (ask!(Version).to_raw() >= (1, 2), "its driver is older than OpenCL 1.2"),
        (has_long, "it has no 64-bit integers"),
        (largest_group >= MIN_GROUP, "its work-groups are smaller than 8"),
        (ask!(LocalMemSize) >= LOCAL_MEMORY_NEEDED, "it has under 32 KiB of local memory"),
    ];
    let platform_name = core::get_platform_info(platform, PlatformInfo::Name).ok()?.to_string();
    let (name, driver_version) = (ask!(Name), ask!(DriverVersion));
    // Simulators claim every type, so CPU is tested first.
    let kind = match device_type {
        _ if device_type.contains(DeviceType::CPU) => DeviceKind::Cpu,
        _ if device_type.contains(DeviceType::GPU) => DeviceKind::Gpu,
        _ => DeviceKind::Accelerator,
    };
    Some(DeviceInfo {
        tested: is_tested(&platform_name, kind, &name, &driver_version),
        probed: OnceLock::new(),
        name,
        kind,
        memory: ask!(GlobalMemSize),
        compute_units: ask!(MaxComputeUnits),
        unusable: requirements.into_iter().find(|(met, _)| !met).map(|(_, reason)| reason),
        handles: (platform, device),
        largest_group,
        largest_buffer: ask!(MaxMemAllocSize),
        driver_version,
        runs_ptx: platform_name == "NVIDIA CUDA" && ask!(AddressBits) == 64,
        // OpenCL 2.0 deprecated this query, so a driver need not answer it.
        shares_host_memory: matches!(
            core::get_device_info(device, Query::HostUnifiedMemory),
            Ok(Answer::HostUnifiedMemory(true))
        ),
        importer_uuid: ask!(Extensions)
            .contains("cl_khr_external_memory_opaque_fd")
            .then(|| core::get_device_info_raw(device, UUID_QUERY).ok()?.try_into().ok())
            .flatten(),
        platform: platform_name,
    })
}

/// Returns the device that `choice` names. `opencl` takes the best device of any kind, `opencl:N` takes device N, and
/// every other choice takes the best GPU.
pub(crate) fn choose(choice: DeviceChoice) -> Result<&'static DeviceInfo> {
    let missing = |reason: &str| Error::Device(format!("cannot use the device `{choice}`: {reason}"));
    if let DeviceChoice::OpenClNumber(number) = choice {
        let device = discovered().get(number).ok_or_else(|| missing("there is no such OpenCL device"))?;
        return device.defect().map_or(Ok(device), |reason| Err(missing(reason)));
    }
    let (found, wanted) = if choice == DeviceChoice::OpenCl { (best_first(), "device") } else { (gpus(), "GPU") };
    found.first().copied().ok_or_else(|| missing(&format!("no usable OpenCL {wanted} was found")))
}

/// Names the device that can decode into the memory of CUDA's GPU `uuid`.
pub(crate) fn sharing_memory_with(uuid: Uuid) -> Result<DeviceChoice> {
    let number = discovered().iter().position(|device| device.shares_memory_with(uuid));
    let missing = || Error::Device("no OpenCL device can share the memory of this CUDA device".into());
    number.map(DeviceChoice::OpenClNumber).ok_or_else(missing)
}

fn best_first() -> Vec<&'static DeviceInfo> {
    let mut usable = Vec::from_iter(discovered().iter().filter(|device| device.defect().is_none()));
    usable
        .sort_by_key(|device| Reverse((device.kind, !device.shares_host_memory, device.compute_units, device.memory)));
    usable
}

/// Returns the usable GPUs, with the best one first.
pub(crate) fn gpus() -> Vec<&'static DeviceInfo> {
    best_first().into_iter().filter(|device| device.kind == DeviceKind::Gpu).collect()
}
