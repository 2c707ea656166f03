//! Prints messages on standard error, and works out the exit status from them.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use console::style;
use warpack::{Blocking, Control, Error, Notice, NoticeKind, Result, Severity, Summary, escaped, quoted};

use super::in_the_way::{self, Product};
use super::json::to_line;
use super::output::print_line;
use super::remedy::{advice_after, advice_on};
use super::secrets::without_secrets;
use super::{progress, signals, summary};

/// A summary in JSON repeats at most this many warnings.
const MAX_KEPT_WARNINGS: usize = 100;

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
    /// The directory that the job extracts into.
    pub destination: Option<PathBuf>,
    /// Whether `finish` prints a summary as JSON.
    pub prints_json: bool,
    quiet: bool,
    verbose: bool,
    start: Instant,
    status: ExitStatus,
    /// How many entries are affected by damage, or `None` if no damage has been reported.
    lost: Option<u64>,
    last_summary: Option<Summary>,
    /// The first messages that have raised the exit status, and how many there are in all.
    warnings: (Vec<String>, u64),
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
            destination: None,
            prints_json: false,
            last_summary: None,
            warnings: Default::default(),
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
        let summary = result?;
        self.print_summary(verb, &summary);
        self.last_summary = Some(summary);
        Ok(())
    }

    /// Runs `work` on each file, and goes on after its errors.
    pub fn each(&mut self, files: &[PathBuf], mut work: impl FnMut(&mut Self, &Path) -> Result<()>) -> Result<()> {
        for file in files {
            (self.start, self.lost) = (Instant::now(), None);
            match work(self, file) {
                Err(error) if self.control.is_cancelled() || matches!(error, Error::Cancelled) => return Err(error),
                outcome => outcome.unwrap_or_else(|error| self.survive(&error)),
            }
        }
        Ok(())
    }

    pub fn last_summary(&self) -> Option<&Summary> {
        self.last_summary.as_ref()
    }

    pub fn warning_count(&self) -> u64 {
        self.warnings.1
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
        progress::around(|| self.record(status, format!("{notice}{}", advice_on(notice, self.destination.as_deref()))));
    }

    fn record(&mut self, status: ExitStatus, message: String) {
        tell(status, &message);
        self.status = self.status.max(status);
        if status > ExitStatus::Exact {
            let (kept, count) = &mut self.warnings;
            kept.extend((kept.len() < MAX_KEPT_WARNINGS).then(|| without_secrets(message)));
            *count += 1;
        }
    }

    pub fn remark(&self, message: impl Display) {
        if !self.quiet {
            tell(ExitStatus::Exact, message);
        }
    }

    /// Reports that the command has not done all that it was asked to.
    pub fn warn(&mut self, message: impl Display) {
        self.record(ExitStatus::Inexact, message.to_string());
    }

    /// Reports an error after which the command goes on.
    pub fn survive(&mut self, error: &Error) {
        self.record(status_of(error), self.explain(error));
    }

    pub fn note_inexact(&mut self) {
        self.status = self.status.max(ExitStatus::Inexact);
    }

    /// Prints the summary line, on a terminal or under `--verbose`, so that scripts get it only if they ask.
    fn print_summary(&self, verb: &str, summary: &Summary) {
        for reason in summary.usage.devices.iter().filter_map(|device| device.failure.as_ref()) {
            self.remark(format_args!("the other engines took over, because {reason}"));
        }
        if self.verbose || !self.quiet && io::stderr().is_terminal() {
            say(summary::line(verb, summary, self.start.elapsed()));
        }
        if self.verbose {
            summary::details(&summary.usage, self.start.elapsed()).for_each(say);
        }
    }

    fn explain(&self, error: &Error) -> String {
        match (error, self.lost) {
            (Error::Damaged { path, .. }, Some(0)) => format!("{}: the archive is damaged", escaped(path)),
            (Error::Damaged { path, .. }, Some(lost)) => {
                format!("{}: the archive is damaged; entries affected: {lost}", escaped(path))
            }
            (Error::Exists(path), _) => format!("{error}{}", in_the_way::advice(path, self.product)),
            // The name is quoted, since a list may hold spaces and byte-order marks that its author cannot see.
            (Error::Io { action, source, .. }, _) if let Some(name) = &self.listed_name => {
                format!("{}, from the list: cannot {action}: {source}", quoted(name))
            }
            _ => format!("{error}{}", advice_after(error)),
        }
    }

    /// Prints the error, if there is one, and returns the exit status.
    pub fn finish(mut self, result: Result<()>) -> u8 {
        let mut message = None;
        if let Err(error) = &result {
            signals::die_if_received();
            tell(status_of(error), message.insert(without_secrets(self.explain(error))));
            self.status = self.status.max(status_of(error));
        }
        if self.prints_json {
            let mut object = summary::to_json(self.last_summary(), self.start.elapsed());
            (object["ok"], object["status"]) = ((self.status == ExitStatus::Exact).into(), (self.status as u8).into());
            (object["warnings"], object["warning_count"]) = (self.warnings.0.clone().into(), self.warnings.1.into());
            object["error"] = message.into();
            print_line(to_line(&object)).unwrap_or_else(|error| self.survive(&error));
        }
        self.status as u8
    }
}

fn status_of(error: &Error) -> ExitStatus {
    match error {
        Error::Usage(_) => ExitStatus::Usage,
        Error::NotAnArchive { .. } | Error::Unsupported { .. } | Error::Damaged { .. } => ExitStatus::Damaged,
        _ => ExitStatus::Failure,
    }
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
