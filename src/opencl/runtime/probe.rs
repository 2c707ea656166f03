//! Checks an untested device for known driver defects, before any block depends on it.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::kernel::Kernel;
use super::program::KernelProgram;
use crate::api::Result;
use crate::opencl::Device;

/// The length of the probe's loop. It is twice what llvmpipe allows, and still takes only milliseconds.
const ITERATIONS: u32 = 1 << 17;

/// Says whether the device is free of the defects, and records the answer in its `DeviceInfo`.
pub(super) fn passes(device: &Arc<Device>) -> Result<bool> {
    let info = device.info();
    if !info.tested && info.probed.get().is_none() {
        let defect = find_defect(device)?;
        info.probed.get_or_init(|| defect);
    }
    Ok(info.defect().is_none())
}

pub(crate) fn find_defect(device: &Arc<Device>) -> Result<Option<&'static str>> {
    let (queue, mut result) = (device.new_queue()?, device.new_buffer()?);
    let mut run = |kernel, numbers| {
        queue.replace(&mut result, &[0])?;
        // SAFETY: each probe takes `result` and then its numbers, and writes only the one word of `result`.
        unsafe { queue.launch(kernel, 1, &[&result], numbers) }?;
        queue.read_words(&result, 1)
    };
    let loops = Kernel::new(device, KernelProgram::Probe, "probe_loops");
    let scrambled =
        (0..ITERATIONS).fold(0, |word: u32, iteration| (word ^ word >> 7).wrapping_mul(5).wrapping_add(iteration));
    if run(&loops, &[ITERATIONS as usize])? != [scrambled] {
        return Ok(Some("its driver gets long loops wrong"));
    }
    let fences = Kernel::new(device, KernelProgram::Probe, "probe_fences");
    let steps = (0..fences.group_size()? as u32).sum();
    Ok((run(&fences, &[])? != [steps]).then_some("its driver gets memory fences wrong"))
}
