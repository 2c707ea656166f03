//! The output of `cat`.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsFd;
use std::path::Path;

use warpack::{Error, Input, Notice, ReadOptions, Result};

use super::output::check_printed;

pub fn print(
    input: Input,
    path: &Path,
    range: Range<u64>,
    options: &ReadOptions,
    notify: &mut dyn FnMut(Notice),
) -> Result<()> {
    // `Stdout` would search the data for line ends.
    let mut out = match io::stdout().as_fd().try_clone_to_owned() {
        Ok(handle) => File::from(handle),
        Err(error) => return check_printed(Err(error)),
    };
    match warpack::cat(input, path, range, &mut out, options, notify) {
        Err(Error::Io { action: "write", source, .. }) => check_printed(Err(source)),
        other => other,
    }
}
