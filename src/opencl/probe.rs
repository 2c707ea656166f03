//! Tries an untested device for a known defect of drivers, before any block depends on it.
#![allow(unsafe_code)]

use super::Device;
use super::program::Source;
use crate::Result;

/// Four times as many as llvmpipe allows, and still only milliseconds of work.
const TURNS: u32 = 1 << 18;

/// Says whether the device is free of the defect, and records the answer in its `DeviceInfo`.
pub(super) fn passes(device: &Device) -> Result<bool> {
    let info = device.info();
    if !info.tested && info.probed.get().is_none() {
        let defect = (!finishes_long_loops(device)?).then_some("its driver gets long loops wrong");
        info.probed.get_or_init(|| defect);
    }
    Ok(info.defect().is_none())
}

fn finishes_long_loops(device: &Device) -> Result<bool> {
    let (queue, mut result) = (device.new_queue()?, device.new_buffer()?);
    let kernel = device.new_kernel(Source::Probe, "probe")?;
    queue.replace(&mut result, &[0])?;
    // SAFETY: the kernel writes only the word that `result` was just given.
    unsafe { queue.launch(&kernel, 1, &[&result], &[TURNS as usize]) }?;
    let expected = (0..TURNS).fold(0, |word: u32, turn| (word ^ word >> 7).wrapping_mul(5).wrapping_add(turn));
    Ok(queue.read_words(&result, 1)? == [expected])
}
