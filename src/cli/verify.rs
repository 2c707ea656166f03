//! Runs `verify`, and prints its findings as JSON if asked.

use serde_json::{Value, json};
use warpack::{Error, Input, Notice, NoticeKind, ReadOptions, Result, Severity, Summary};

use super::json::{put_name, to_line};
use super::output::print_line;
use super::progress;

pub fn run(input: Input, options: &ReadOptions, json: bool, notify: &mut dyn FnMut(Notice)) -> Result<Summary> {
    let mut findings = json.then(Findings::default);
    let verified = warpack::verify(input, options, &mut |notice| {
        findings.iter_mut().for_each(|findings| findings.add(&notice));
        notify(notice);
    });
    progress::end();
    let printed = findings.map_or(Ok(()), |findings| findings.print(&verified));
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

    fn print(self, verified: &Result<Summary>) -> Result<()> {
        let report = json!({
            "ok": verified.is_ok() && !self.has_warnings,
            "error": verified.as_ref().err().map(ToString::to_string),
            "damage": self.damage,
            "repairable": self.repairable.unwrap_or(matches!(verified, Err(Error::Damaged { .. })).then_some(false)),
            "only_frames_checked": self.only_frames,
            "files": self.files,
            "unmatched": self.unmatched,
        });
        print_line(to_line(&report))
    }
}
