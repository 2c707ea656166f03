//! Messages on standard error, and the exit status that they add up to.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Instant;

use warpack::{Error, Notice, Result, Severity, Summary};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    Exact = 0,
    Inexact = 1,
    Usage = 2,
    Failure = 3,
    Damaged = 4,
}

pub struct Reporter {
    quiet: bool,
    verbose: bool,
    start: Instant,
    status: Status,
}

impl Reporter {
    pub fn new(quiet: bool, verbose: bool) -> Self {
        Self { quiet, verbose, start: Instant::now(), status: Status::Exact }
    }

    pub fn notice(&mut self, notice: &Notice) {
        let status = match notice.severity() {
            Severity::Remark if self.quiet => return,
            Severity::Remark => Status::Exact,
            Severity::Inexact => Status::Inexact,
            _ => Status::Failure,
        };
        self.status = self.status.max(status);
        say(format_args!("warpack: {notice}"));
    }

    /// Scripts get no closing line unless they ask for one.
    pub fn summary(&self, verb: &str, summary: &Summary) {
        if !self.verbose && (self.quiet || !io::stderr().is_terminal()) {
            return;
        }
        let wall = self.start.elapsed().as_secs_f64();
        let engine = summary.usage.device.clone().unwrap_or_else(|| format!("cpu -j{}", summary.usage.threads));
        say(format_args!(
            "{verb} {} {}, {} in an archive of {} (ratio {:.2}), {}/s on {engine}",
            summary.entries,
            if summary.entries == 1 { "entry" } else { "entries" },
            decimal_size(summary.data_size as f64),
            decimal_size(summary.archive_size as f64),
            ratio(summary.data_size, summary.archive_size),
            decimal_size(summary.data_size as f64 / wall),
        ));
        if self.verbose {
            say(format_args!("  {:<12}{wall:>8.3} s", "wall"));
            for (activity, busy) in &summary.usage.busy {
                say(format_args!("  {activity:<12}{:>8.3} s busy", busy.as_secs_f64()));
            }
        }
    }

    pub fn finish(self, result: Result<()>) -> ExitCode {
        let status = match &result {
            Ok(()) => Status::Exact,
            Err(Error::Usage(_)) => Status::Usage,
            Err(Error::NotAnArchive(_) | Error::Unsupported { .. } | Error::Damaged { .. }) => Status::Damaged,
            Err(_) => Status::Failure,
        };
        if let Err(error) = result {
            say(format_args!("warpack: {error}"));
        }
        ExitCode::from(self.status.max(status) as u8)
    }
}

/// With standard error closed there is nobody to tell, and the exit status still holds.
fn say(line: impl Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// A reader that has seen enough, like `head`, is no failure.
pub fn check_printed(printed: io::Result<()>) -> Result<()> {
    match printed {
        Err(source) if source.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Io { path: "standard output".into(), action: "write", source })
        }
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
