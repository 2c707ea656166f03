//! Prints to standard output, and formats numbers, for all the commands.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};

use warpack::{Blocking, Error, Output, Result};

/// Standard output, without a buffer.
pub fn stdout() -> Blocking<io::Stdout> {
    Blocking(io::stdout())
}

/// Standard output for a file's content, which unlike an archive may go to a terminal.
pub fn data_output() -> Output<'static> {
    if io::stdout().is_terminal() { Output::writer(stdout()) } else { Output::StandardOutput }
}

pub fn print_line(line: impl Display) -> Result<()> {
    check_printed(stdout().write_all(format!("{line}\n").as_bytes()))
}

/// Prints what `write` writes, through a buffer.
pub fn print_with(write: impl FnOnce(&mut BufWriter<Blocking<io::Stdout>>) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(stdout());
    check_printed(write(&mut out).and_then(|()| out.flush()))
}

/// Turns a failure to print into an error. A broken pipe is not one, since a reader like `head` may stop early.
pub fn check_printed(printed: io::Result<()>) -> Result<()> {
    match printed {
        Err(source) if source.kind() != io::ErrorKind::BrokenPipe => Err(Error::io("standard output", "write", source)),
        _ => Ok(()),
    }
}

/// Like `check_printed`, for the result of a job that writes only to standard output.
pub fn unless_reader_left(written: Result<()>) -> Result<()> {
    match written {
        Err(Error::Io { action: "write", source, .. }) => check_printed(Err(source)),
        other => other,
    }
}

/// The compression ratio, which is 1 for empty data.
pub fn ratio(size: u64, compressed_size: u64) -> f64 {
    if compressed_size == 0 { 1.0 } else { size as f64 / compressed_size as f64 }
}

/// Formats a size as `ls -h` does: in powers of 1,024, rounded up, and with a decimal below 10.
pub fn human_size(bytes: u64) -> String {
    let tenths = |power: usize| (u128::from(bytes) * 10).div_ceil(1 << (10 * power));
    let power = (0..6).find(|&power| tenths(power).div_ceil(10) < 1024).unwrap_or(6);
    match (tenths(power), ["", "K", "M", "G", "T", "P", "E"][power]) {
        (tenths @ ..100, unit) if power > 0 => format!("{}.{}{unit}", tenths / 10, tenths % 10),
        (tenths, unit) => format!("{}{unit}", tenths.div_ceil(10)),
    }
}

pub fn decimal_size(bytes: f64) -> String {
    let (scale, unit) = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")]
        .into_iter()
        .find(|&(scale, _)| bytes >= scale)
        .unwrap_or((1.0, "B"));
    format!("{:.*} {unit}", if scale > 1.0 { 2 } else { 0 }, bytes / scale)
}
