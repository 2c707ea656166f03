//! Describes a finished job, to people and as JSON.

use std::time::Duration;

use serde_json::{Value, json};
use warpack::{Activity, Summary, Usage};

use super::output::{decimal_size, ratio};

fn engines(Usage { threads, devices, busy, .. }: &Usage) -> Vec<String> {
    let cpu_coded = devices.is_empty() || busy.iter().any(|(activity, _)| *activity == Activity::CpuCoding);
    let cpu = cpu_coded.then(|| format!("cpu -j{threads}"));
    cpu.into_iter().chain(devices.iter().map(|device| device.name.clone())).collect()
}

pub fn line(verb: &str, summary: &Summary, wall: Duration) -> String {
    format!(
        "{verb} {} {}, {} in an archive of {} (ratio {:.2}), {}/s on {}",
        summary.entries,
        if summary.entries == 1 { "entry" } else { "entries" },
        decimal_size(summary.data_size as f64),
        decimal_size(summary.archive_size as f64),
        ratio(summary.data_size, summary.archive_size),
        decimal_size(summary.data_size as f64 / wall.as_secs_f64()),
        engines(&summary.usage).join(" and "),
    )
}

/// The lines that `--verbose` adds.
pub fn details(usage: &Usage, wall: Duration) -> impl Iterator<Item = String> {
    let busy = usage.busy.iter().map(|(activity, busy)| format!("  {activity:<12}{:>8.3} s busy", busy.as_secs_f64()));
    let devices = usage.devices.iter().map(|device| format!("  {} blocks on {}", device.blocks, device.name));
    [format!("  {:<12}{:>8.3} s", "wall", wall.as_secs_f64())].into_iter().chain(busy).chain(devices)
}

/// The figures are null for a job that has failed.
pub fn to_json(summary: Option<&Summary>, wall: Duration) -> Value {
    let devices = |summary: &Summary| Vec::from_iter(summary.usage.devices.iter().map(|device| device.name.clone()));
    json!({
        "entries": summary.map(|summary| summary.entries),
        "size": summary.map(|summary| summary.data_size),
        "archive_size": summary.map(|summary| summary.archive_size),
        "ratio": summary.map(|summary| ratio(summary.data_size, summary.archive_size)),
        "threads": summary.map(|summary| summary.usage.threads),
        "devices": summary.map(devices),
        "seconds": wall.as_secs_f64(),
    })
}
