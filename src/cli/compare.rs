//! Runs `compare`, and prints each difference.

use std::path::Path;

use warpack::{Input, ReadOptions, Result};

use super::output::print_line;
use super::progress;
use super::report::Reporter;

pub fn run(input: Input, directory: &Path, options: &ReadOptions, reporter: &mut Reporter) -> Result<()> {
    let (mut differs, mut printed) = (false, Ok(()));
    let mut print = |difference| {
        differs = true;
        if printed.is_ok() {
            printed = progress::around(|| print_line(difference));
        }
    };
    let compared = reporter.job("compared", |notify| warpack::compare(input, directory, options, notify, &mut print));
    if differs {
        reporter.note_inexact();
    }
    compared.and(printed)
}
