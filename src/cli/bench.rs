//! Runs `bench` on each file, and prints a line for each measurement.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde_json::json;
use warpack::{Compression, DeviceChoice, EngineOptions, Error, Measurement, Result, Speeds, escaped};

use super::json::{put_name, to_line};
use super::output::{print_line, ratio};

const MAX_BYTES: u64 = 1 << 30;

/// Under `auto`, measures the CPU engine and then the best OpenCL device, if there is one.
pub fn print(files: &[PathBuf], compression: Compression, mut engine: EngineOptions, json: bool) -> Result<()> {
    let choices = match engine.device {
        DeviceChoice::Auto if warpack::devices().iter().any(|device| device.unusable.is_none()) => {
            vec![DeviceChoice::Cpu, DeviceChoice::OpenCl]
        }
        choice => vec![choice],
    };
    for (number, file) in files.iter().enumerate() {
        let data = read_start(file).map_err(|source| Error::io(file, "read", source))?;
        if data.is_empty() {
            return Err(Error::Usage(format!("{}: there is nothing to measure in an empty file", escaped(file))));
        }
        if number == 0 && !json {
            print_line(format!("{:>7} {:>17} {:>17}", "", "resident GB/s", "host-to-host GB/s"))?;
            print_line(format!(
                "{:>7} {:>8} {:>8} {:>8} {:>8}  file, engine",
                "ratio", "encode", "decode", "encode", "decode"
            ))?;
        }
        for &choice in &choices {
            engine.device = choice;
            let measured = warpack::bench(&data, compression, engine)?;
            print_line(if json { json_line(file, &measured) } else { table_line(file, &measured) })?;
        }
    }
    Ok(())
}

fn read_start(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let mut data = Vec::with_capacity(file.metadata()?.len().min(MAX_BYTES) as usize);
    file.take(MAX_BYTES).read_to_end(&mut data).map(|_| data)
}

fn table_line(file: &Path, measured: &Measurement) -> String {
    let (resident, host) = (measured.resident, measured.host_to_host);
    let rates = [resident.encode, resident.decode, host.encode, host.decode].map(|rate| format!("{:>8.2}", rate / 1e9));
    let engine = measured.device.clone().unwrap_or_else(|| format!("cpu -j{}", measured.threads));
    format!("{:>7.3} {}  {}, {engine}", ratio(measured.size, measured.compressed_size), rates.join(" "), escaped(file))
}

fn json_line(file: &Path, measured: &Measurement) -> String {
    let speeds = |speeds: Speeds| json!({ "encode_gbps": speeds.encode / 1e9, "decode_gbps": speeds.decode / 1e9 });
    let mut object = json!({
        "engine": if measured.device.is_some() { "opencl" } else { "cpu" },
        "device": measured.device,
        "threads": measured.threads,
        "size": measured.size,
        "compressed_size": measured.compressed_size,
        "ratio": ratio(measured.size, measured.compressed_size),
        "decoding_scratch": measured.decoding_scratch,
        "resident": speeds(measured.resident),
        "host_to_host": speeds(measured.host_to_host),
    });
    put_name(&mut object, "path", file);
    to_line(&object)
}
