//! Runs `cat`, which writes one file of an archive to standard output.

use std::ops::Range;
use std::path::Path;

use warpack::{Error, Input, Notice, ReadOptions, Result};

use super::output::{check_printed, stdout};

pub fn print(
    input: Input,
    path: &Path,
    range: Range<u64>,
    options: &ReadOptions,
    notify: &mut dyn FnMut(Notice),
) -> Result<()> {
    match warpack::cat(input, path, range, &mut stdout(), options, notify) {
        Err(Error::Io { action: "write", source, .. }) => check_printed(Err(source)),
        other => other,
    }
}
