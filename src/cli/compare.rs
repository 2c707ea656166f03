//! Runs `compare` and `diff`, and prints each difference as text or as JSON.

use std::path::Path;

use serde_json::{Value, json};
use warpack::{Difference, DifferenceKind, Engine, Input, ReadOptions, Result};

use super::json::{put_name, to_line};
use super::output::print_line;
use super::progress;
use super::report::Reporter;

pub fn with_disk(
    input: Input,
    directory: &Path,
    options: &ReadOptions,
    json: bool,
    reporter: &mut Reporter,
) -> Result<()> {
    let (mut printer, mut missing, mut is_under_root) = (DifferencePrinter::new(json), 0, None);
    let mut print = |difference: Difference| {
        if matches!(difference.kind, DifferenceKind::Missing) {
            missing += 1;
            is_under_root.get_or_insert_with(|| Path::new("/").join(&difference.path).symlink_metadata().is_ok());
        }
        printer.print(&difference);
    };
    let compared = reporter.job("compared", |notify| warpack::compare(input, directory, options, notify, &mut print));
    if is_under_root == Some(true) && reporter.last_summary().is_some_and(|summary| summary.entries == missing) {
        reporter.remark("all entries are missing here; if the archive was made from absolute paths, use -C /");
    }
    compared.and(printer.finish(reporter))
}

pub fn archives((old, new): (Input, Input), options: &ReadOptions, json: bool, reporter: &mut Reporter) -> Result<()> {
    let (mut printer, notify) = (DifferencePrinter::new(json), &mut |notice| reporter.notice(&notice));
    let compared = Engine::new(options.engine).diff(old, new, options, notify, &mut |found| printer.print(&found));
    compared.and(printer.finish(reporter))
}

struct DifferencePrinter {
    json: bool,
    has_printed: bool,
    printed: Result<()>,
}

impl DifferencePrinter {
    fn new(json: bool) -> Self {
        Self { json, has_printed: false, printed: Ok(()) }
    }

    fn print(&mut self, difference: &Difference) {
        self.has_printed = true;
        if self.printed.is_ok() {
            let line = if self.json { to_line(&to_json(difference)) } else { difference.to_string() };
            self.printed = progress::around(|| print_line(line));
        }
    }

    fn finish(self, reporter: &mut Reporter) -> Result<()> {
        if self.has_printed {
            reporter.note_inexact();
        }
        self.printed
    }
}

fn to_json(difference: &Difference) -> Value {
    let mut object = match &difference.kind {
        DifferenceKind::Missing => json!({ "difference": "missing" }),
        DifferenceKind::NotArchived => json!({ "difference": "not_archived" }),
        DifferenceKind::Added => json!({ "difference": "added" }),
        DifferenceKind::Removed => json!({ "difference": "removed" }),
        DifferenceKind::Unreadable { source, .. } => json!({ "difference": "unreadable", "error": source.to_string() }),
        DifferenceKind::Differs { parts, .. } => json!({ "difference": "changed", "parts": parts }),
        _ => json!({ "difference": "changed", "parts": [] }),
    };
    put_name(&mut object, "path", &difference.path);
    object
}
