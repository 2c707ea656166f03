//! What the commands share in printing their results.

use std::io;

use warpack::{Error, Result};

/// A reader that has seen enough, like `head`, is no failure.
pub fn check_printed(printed: io::Result<()>) -> Result<()> {
    match printed {
        Err(source) if source.kind() != io::ErrorKind::BrokenPipe => Err(Error::io("standard output", "write", source)),
        _ => Ok(()),
    }
}

/// 1 where there is nothing at all.
pub fn ratio(size: u64, compressed_size: u64) -> f64 {
    if compressed_size == 0 { 1.0 } else { size as f64 / compressed_size as f64 }
}

pub fn decimal_size(bytes: f64) -> String {
    let (scale, unit) = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")]
        .into_iter()
        .find(|&(scale, _)| bytes >= scale)
        .unwrap_or((1.0, "B"));
    format!("{:.*} {unit}", if scale > 1.0 { 2 } else { 0 }, bytes / scale)
}
