//! Measures the CPU or a device on data in memory, with no disk involved.

mod host_to_host;
mod resident;

use std::time::{Duration, Instant};

use crate::api::{Compression, Control, EngineOptions, Error, Result};
use crate::codec::{Coding, Layout, SLACK, block_size_of};
use crate::engine::Engine;
use crate::engine::workload::Workload;
use crate::opencl::DeviceLimits;
use crate::pipeline::JobResources;
use crate::sys::memory::address_space::AddressSpace;

/// This many runs are timed, after one that warms up.
const RUNS: usize = 7;
/// A measurement needs this many times the data's size in address space: for the bodies, for the decoded data, and as
/// much again for coding.
const HOST_COPIES: u64 = 4;

/// Rates in bytes of original data a second, each the median of several runs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Speeds {
    /// From originals to bodies.
    pub encode: f64,
    /// From bodies to originals.
    pub decode: f64,
}

/// How one engine did on some data.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Measurement {
    /// The OpenCL device's name, or `None` for the CPU engine.
    pub device: Option<String>,
    /// The number of worker threads.
    pub threads: usize,
    /// The bytes measured: all the data, or as much of its start as the device holds at once.
    pub size: u64,
    /// The size of all the block frames.
    pub compressed_size: u64,
    /// With input and output in the engine's own memory. Planning and table building count.
    pub resident: Speeds,
    /// From host memory to host memory, through the same batches and checksums as real jobs.
    pub host_to_host: Speeds,
    /// The device memory that decoding needed besides its input and output; `None` for the CPU engine.
    pub decoding_scratch: Option<u64>,
}

/// Encodes and decodes `data` on one engine, and checks that it comes back. `auto` means the CPU here.
pub fn bench(data: &[u8], compression: Compression, mut options: EngineOptions) -> Result<Measurement> {
    if data.is_empty() {
        return Err(Error::Usage("there is nothing to measure in an empty file".into()));
    }
    if options.device == crate::api::DeviceChoice::Auto {
        options.device = crate::api::DeviceChoice::Cpu;
    }
    let resources = JobResources::open(&Engine::new(options), Workload::Encode(compression), &Control::default())?;
    let device = resources.named_device()?.map(|open| &open.device);
    let (block_size, demand) = (block_size_of(compression), Workload::Encode(compression).block_demand());
    let data = &data[..device.map_or(usize::MAX, |device| device.max_batch(demand)).min(data.len())];
    if let Some(space) = AddressSpace::of_process() {
        let on_device = device.map_or(0, |_| DeviceLimits::needed(data.len().div_ceil(block_size), demand));
        space.after(HOST_COPIES * data.len().max(block_size) as u64 + 2 * on_device, "measure so much data")?;
    }
    let originals: Vec<&[u8]> = data.chunks(block_size).collect();
    let resident::Measured { bodies, speeds: resident, decoding_scratch } = match device {
        Some(device) => resident::on_device(device, resources.threads, &originals, compression)?,
        None => resident::on_cpu(resources.threads, &originals, compression)?,
    };
    let host_to_host = host_to_host::measure(&resources, &originals, &bodies, compression)?;
    let frame_overhead = crate::format::frame::HEADER_SIZE + crate::format::block::PLAIN_PREFIX_SIZE;
    Ok(Measurement {
        device: device.map(|device| device.info().name.clone()),
        threads: resources.threads,
        size: data.len() as u64,
        compressed_size: bodies.iter().map(|body| (frame_overhead + body.size) as u64).sum(),
        resident,
        host_to_host,
        decoding_scratch,
    })
}

/// An encoded block, in a buffer that is large enough for its original.
struct EncodedBlock {
    coding: Coding,
    room: Vec<u8>,
    size: usize,
    original_size: usize,
    original_crc: u32,
}

impl EncodedBlock {
    fn for_original(original: &[u8]) -> Self {
        let (original_size, original_crc) = (original.len(), crc32fast::hash(original));
        Self { coding: Coding::STORED, room: vec![0; original_size + SLACK], size: 0, original_size, original_crc }
    }

    fn bytes(&self) -> &[u8] {
        &self.room[..self.size]
    }

    /// Records the result of encoding, where `None` means that the block is stored.
    fn set_result(&mut self, encoded: Option<(Coding, usize)>) {
        (self.coding, self.size) = encoded.unwrap_or((Coding::STORED, self.original_size));
    }

    fn layout(&self) -> Result<Option<Layout>> {
        Layout::parse(self.coding, self.original_size, self.bytes()).map_err(|_| round_trip_failed())
    }
}

/// Makes a buffer for a decoded block in which every byte is wrong, so that a byte left unwritten shows.
fn inverted(original: &[u8]) -> Vec<u8> {
    original.iter().map(|byte| !byte).chain([0; SLACK]).collect()
}

fn round_trip_failed() -> Error {
    Error::Device("the engine did not give the data back unchanged".into())
}

fn check_round_trip(holds: bool) -> Result<()> {
    if holds { Ok(()) } else { Err(round_trip_failed()) }
}

fn median_rate(originals: &[&[u8]], mut run: impl FnMut() -> Result<()>) -> Result<f64> {
    run()?;
    let mut times: Vec<Duration> = Vec::new();
    for _ in 0..RUNS {
        let start = Instant::now();
        run()?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok(originals.iter().map(|original| original.len()).sum::<usize>() as f64 / times[RUNS / 2].as_secs_f64())
}
