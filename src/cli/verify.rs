//! Runs `verify` on one archive or several, and prints its findings as JSON if asked.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use warpack::{Archive, Engine, Error, Notice, NoticeKind, ReadOptions, Result, Severity, Summary, Url, escaped};

use super::json::{put_name, to_line};
use super::output::print_line;
use super::report::Reporter;
use super::{input, is_dash, progress, signals};

pub fn run(first: &Path, mut options: ReadOptions, json: bool, reporter: &mut Reporter) -> Result<()> {
    signals::watch(&reporter.control);
    let engine = Engine::new(options.engine);
    if !are_archives(first, &options, reporter) {
        return reporter.job("verified", |notify| verify(&engine, first, &options, json, notify));
    }
    let archives = [vec![first.into()], std::mem::take(&mut options.selectors)].concat();
    reporter.each(&archives, |reporter, archive| {
        let warnings = reporter.warning_count();
        reporter.job("verified", |notify| verify(&engine, archive, &options, json, notify))?;
        let verdict = if reporter.warning_count() == warnings { "ok" } else { "verified, with the warnings above" };
        reporter.remark(format_args!("{}: {verdict}", escaped(archive)));
        Ok(())
    })
}

/// Whether the selectors are further archives. They are if one of them is an archive, and selects nothing in the first.
fn are_archives(first: &Path, options: &ReadOptions, reporter: &Reporter) -> bool {
    let mut candidates = ReadOptions::clone(options);
    candidates.selectors.retain(|selector| is_archive(selector));
    if candidates.selectors.is_empty() || !can_be_read_twice(first) {
        return false;
    }
    let mut unmatched = Vec::<PathBuf>::new();
    let notify =
        &mut |notice: Notice| unmatched.extend(matches!(notice.kind, NoticeKind::NoMatch).then_some(notice.path));
    let listed = warpack::list(input(first), &candidates, notify, &mut |_| ControlFlow::Continue(()));
    let are_all_entries = unmatched.is_empty() && matches!(listed, Ok(()) | Err(Error::Damaged { .. }));
    if are_all_entries {
        let name = escaped(&candidates.selectors[0]);
        reporter
            .remark(format_args!("{name}: the entry of this name in {} is checked, and not the file", escaped(first)));
    }
    !are_all_entries
}

/// A file with the usual ending counts even if its start is damaged.
fn is_archive(path: &Path) -> bool {
    let begins_as_archive = || !matches!(Archive::open(path), Err(Error::NotAnArchive { .. } | Error::Io { .. }));
    let has_ending = path.extension().is_some_and(|ending| ending == "wpk");
    Url::parse(path).is_some() || path.is_file() && (has_ending || begins_as_archive())
}

fn can_be_read_twice(archive: &Path) -> bool {
    !is_dash(archive) && archive.metadata().map_or(true, |found| found.is_file())
}

/// Checks an archive that has just been listed, which for a pipe has checked all the frames already.
pub fn after_listing(archive: &Path, options: &ReadOptions, reporter: &mut Reporter) -> Result<()> {
    if !can_be_read_twice(archive) {
        return Ok(());
    }
    let notify = &mut |notice: Notice| {
        let is_repeated = matches!(notice.kind, NoticeKind::NoMatch | NoticeKind::Refused(_));
        if !is_repeated && notice.severity() > Severity::Remark {
            reporter.notice(&notice);
        }
    };
    warpack::verify(input(archive), options, notify).map(drop)
}

fn verify(
    engine: &Engine,
    archive: &Path,
    options: &ReadOptions,
    json: bool,
    notify: &mut dyn FnMut(Notice),
) -> Result<Summary> {
    let mut findings = json.then(Findings::default);
    let verified = engine.verify(input(archive), options, &mut |notice| {
        findings.iter_mut().for_each(|findings| findings.add(&notice));
        notify(notice);
    });
    progress::end();
    let printed = findings.map_or(Ok(()), |findings| findings.print(archive, &verified));
    verified.and_then(|summary| printed.map(|()| summary))
}

/// The notices of one verification, sorted into the lists of the JSON report.
#[derive(Default)]
struct Findings {
    damage: Vec<Value>,
    files: Vec<Value>,
    unmatched: Vec<Value>,
    has_warnings: bool,
    /// What the parity has said of a repair, if it has said anything.
    repairable: Option<Option<bool>>,
    only_frames: bool,
}

impl Findings {
    fn add(&mut self, notice: &Notice) {
        self.has_warnings |= notice.severity() > Severity::Remark;
        let (state, lost) = match &notice.kind {
            NoticeKind::Damaged(damage) => {
                let mut place = json!({ "offset": damage.offset, "reason": damage.reason });
                put_name(&mut place, "archive", &notice.path);
                return self.damage.push(place);
            }
            NoticeKind::NoMatch => {
                let mut unmatched = json!({});
                put_name(&mut unmatched, "selector", &notice.path);
                return self.unmatched.push(unmatched);
            }
            NoticeKind::Repairable(verdict) => return self.repairable = Some(*verdict),
            NoticeKind::OnlyFramesChecked => return self.only_frames = true,
            NoticeKind::Lost(ranges) => ("damaged", &ranges[..]),
            NoticeKind::Changed => ("changed", &[][..]),
            NoticeKind::Incomplete => ("incomplete", &[][..]),
            _ => return,
        };
        let lost = lost.iter().map(|range| json!({ "offset": range.start, "length": range.end - range.start }));
        let mut file = json!({ "state": state, "lost": Vec::from_iter(lost) });
        put_name(&mut file, "path", &notice.path);
        self.files.push(file);
    }

    fn print(self, archive: &Path, verified: &Result<Summary>) -> Result<()> {
        let mut report = json!({
            "ok": verified.is_ok() && !self.has_warnings,
            "error": verified.as_ref().err().map(ToString::to_string),
            "damage": self.damage,
            "repairable": self.repairable.unwrap_or(matches!(verified, Err(Error::Damaged { .. })).then_some(false)),
            "only_frames_checked": self.only_frames,
            "files": self.files,
            "unmatched": self.unmatched,
        });
        // A URL is shown without its secrets.
        put_name(
            &mut report,
            "archive",
            &Url::parse(archive).map_or(archive.into(), |url| PathBuf::from(url.to_string())),
        );
        print_line(to_line(&report))
    }
}
