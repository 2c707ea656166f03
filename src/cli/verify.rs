//! The output of `verify --json`.

use std::io::{self, Write};

use serde_json::{Value, json};
use warpack::{Notice, NoticeKind, Result, Summary};

use super::json::{put_name, to_line};
use super::report::check_printed;

#[derive(Default)]
pub struct Findings {
    damage: Vec<Value>,
    files: Vec<Value>,
    unmatched: Vec<Value>,
}

impl Findings {
    pub fn add(&mut self, notice: &Notice) {
        let (state, lost) = match &notice.kind {
            NoticeKind::Damaged(damage) => {
                return self.damage.push(json!({ "offset": damage.offset, "reason": damage.reason }));
            }
            NoticeKind::NoMatch => return self.unmatched.push(notice.path.to_string_lossy().into()),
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

    pub fn print(self, verified: &Result<Summary>) -> Result<()> {
        let report = json!({
            "ok": verified.is_ok() && self.files.is_empty() && self.unmatched.is_empty(),
            "error": verified.as_ref().err().map(ToString::to_string),
            "damage": self.damage,
            "files": self.files,
            "unmatched": self.unmatched,
        });
        check_printed(writeln!(io::stdout(), "{}", to_line(&report)))
    }
}
