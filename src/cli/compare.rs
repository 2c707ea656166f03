//! The output of `compare`.

use std::io::{self, Write};
use std::path::Path;

use warpack::{Input, ReadOptions, Result};

use super::output::check_printed;
use super::progress;
use super::report::Reporter;

pub fn run(input: Input, directory: &Path, options: &ReadOptions, reporter: &mut Reporter) -> Result<()> {
    let (mut differs, mut printed) = (false, Ok(()));
    let mut print = |difference| {
        differs = true;
        if printed.is_ok() {
            printed = progress::around(|| writeln!(io::stdout(), "{difference}"));
        }
    };
    let compared = reporter.job("compared", |notify| warpack::compare(input, directory, options, notify, &mut print));
    if differs {
        reporter.note_inexact();
    }
    compared.and(check_printed(printed))
}
