//! Prints messages on standard error, and works out the exit status from them.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use console::style;
use warpack::{
    Activity, Blocking, Control, Error, Notice, NoticeKind, Result, Severity, Summary, Usage, escaped, quoted,
};

use super::in_the_way::{self, Product};
use super::output::{decimal_size, ratio};
use super::remedy::{advice_on, remedy};
use super::secrets::without_secrets;
use super::{progress, signals};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ExitStatus {
    Exact = 0,
    Inexact = 1,
    Usage = 2,
    Failure = 3,
    Damaged = 4,
}

/// Prints a command's notices, summary and error, and keeps the worst exit status so far.
pub struct Reporter {
    pub control: Control,
    pub product: Product,
    /// The path that the job failed on, if it came from a list file.
    pub listed_name: Option<PathBuf>,
    quiet: bool,
    verbose: bool,
    start: Instant,
    status: ExitStatus,
    /// How many entries are affected by damage, or `None` if no damage has been reported.
    lost: Option<u64>,
}

impl Reporter {
    pub fn new(quiet: bool, verbose: bool) -> Self {
        Self {
            control: Control::default(),
            product: Product::Archive,
            listed_name: None,
            quiet,
            verbose,
            start: Instant::now(),
            status: ExitStatus::Exact,
            lost: None,
        }
    }

    /// Runs a job that may be long: it shows its progress, and signals stop it cleanly.
    pub fn job(&mut self, verb: &str, run: impl FnOnce(&mut dyn FnMut(Notice)) -> Result<Summary>) -> Result<()> {
        signals::watch(&self.control);
        if !self.quiet {
            progress::start(&self.control);
        }
        let result = run(&mut |notice| self.notice(&notice));
        progress::end();
        self.summary(verb, &result?);
        Ok(())
    }

    pub fn notice(&mut self, notice: &Notice) {
        let status = match notice.severity() {
            Severity::Remark if self.quiet && !notice.is_warning() => return,
            Severity::Remark => ExitStatus::Exact,
            Severity::Inexact => ExitStatus::Inexact,
            Severity::Damage => ExitStatus::Damaged,
            _ => ExitStatus::Failure,
        };
        if status == ExitStatus::Damaged {
            *self.lost.get_or_insert(0) += u64::from(matches!(notice.kind, NoticeKind::Lost(_)));
        }
        self.status = self.status.max(status);
        progress::around(|| tell(status, format_args!("{notice}{}", advice_on(notice))));
    }

    pub fn remark(&self, message: impl Display) {
        if !self.quiet {
            tell(ExitStatus::Exact, message);
        }
    }

    /// Reports that the command has not done all that it was asked to.
    pub fn warn(&mut self, message: impl Display) {
        self.note_inexact();
        tell(ExitStatus::Inexact, message);
    }

    /// Reports an error after which the command goes on.
    #[cfg(feature = "mount")]
    pub fn survive(&mut self, error: &Error) {
        self.status = self.status.max(status_of(error));
        tell(status_of(error), format_args!("{error}{}", remedy(error.setting())));
    }

    pub fn note_inexact(&mut self) {
        self.status = self.status.max(ExitStatus::Inexact);
    }

    /// Prints the summary line, on a terminal or under `--verbose`, so that scripts get it only if they ask.
    fn summary(&self, verb: &str, summary: &Summary) {
        let Usage { threads, devices, busy, .. } = &summary.usage;
        for reason in devices.iter().filter_map(|device| device.failure.as_ref()) {
            self.remark(format_args!("the other engines took over, because {reason}"));
        }
        if !self.verbose && (self.quiet || !io::stderr().is_terminal()) {
            return;
        }
        let wall = self.start.elapsed().as_secs_f64();
        let cpu_coded = devices.is_empty() || busy.iter().any(|(activity, _)| *activity == Activity::CpuCoding);
        let cpu = cpu_coded.then(|| format!("cpu -j{threads}"));
        let engine =
            Vec::from_iter(cpu.into_iter().chain(devices.iter().map(|device| device.name.clone()))).join(" and ");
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
            for (activity, busy) in busy {
                say(format_args!("  {activity:<12}{:>8.3} s busy", busy.as_secs_f64()));
            }
            devices.iter().for_each(|device| say(format_args!("  {} blocks on {}", device.blocks, device.name)));
        }
    }

    /// Prints the error, if there is one, and returns the exit status.
    pub fn finish(self, result: Result<()>) -> u8 {
        if result.is_err() {
            signals::die_if_received();
        }
        let status = result.as_ref().err().map_or(ExitStatus::Exact, status_of);
        match (result, self.lost) {
            (Err(Error::Damaged { path, .. }), Some(0)) => {
                tell(status, format_args!("{}: the archive is damaged", escaped(&path)))
            }
            (Err(Error::Damaged { path, .. }), Some(lost)) => {
                tell(status, format_args!("{}: the archive is damaged; entries affected: {lost}", escaped(&path)))
            }
            (Err(ref error @ Error::Exists(ref path)), _) => {
                tell(status, format_args!("{error}{}", in_the_way::advice(path, self.product)))
            }
            (Err(ref error @ Error::NotAnArchive { ref path, .. }), _) if is_later_volume(path) => {
                tell(status, format_args!("{error}; if it is a volume, give the first one"))
            }
            // The name is quoted, since a list may hold spaces and byte-order marks that its author cannot see.
            (Err(Error::Io { action, source, .. }), _) if let Some(name) = &self.listed_name => {
                tell(status, format_args!("{}, from the list: cannot {action}: {source}", quoted(name)))
            }
            (Err(error), _) => tell(status, format_args!("{error}{}", remedy(error.setting()))),
            (Ok(()), _) => {}
        }
        self.status.max(status) as u8
    }
}

fn status_of(error: &Error) -> ExitStatus {
    match error {
        Error::Usage(_) => ExitStatus::Usage,
        Error::NotAnArchive { .. } | Error::Unsupported { .. } | Error::Damaged { .. } => ExitStatus::Damaged,
        _ => ExitStatus::Failure,
    }
}

fn is_later_volume(path: &Path) -> bool {
    let number = path.extension().and_then(|ending| ending.to_str()?.parse::<u64>().ok());
    number.is_some_and(|number| number > 1) && path.with_extension("001").is_file()
}

/// Warns of something that does not change the exit status.
pub fn caution(message: impl Display) {
    tell(ExitStatus::Exact, message);
}

pub fn say_last(message: impl Display) {
    progress::end();
    tell(ExitStatus::Failure, message);
}

fn tell(status: ExitStatus, message: impl Display) {
    let name = style("warpack:").for_stderr();
    let name = match status {
        ExitStatus::Exact => name,
        ExitStatus::Inexact => name.yellow(),
        _ => name.red(),
    };
    say(format_args!("{name} {message}"));
}

/// With standard error closed there is nobody to tell, and the exit status still holds.
fn say(line: impl Display) {
    let _ = Blocking(io::stderr()).write_all(without_secrets(format!("{line}\n")).as_bytes());
}
