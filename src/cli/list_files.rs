//! Reads files that list paths or patterns, and tolerates CRLF, byte-order marks and blank lines.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use warpack::{Blocking, Error, Result, escaped};

use super::is_dash;

pub fn paths(file: &Path, are_null_terminated: bool) -> Result<Vec<PathBuf>> {
    let names = if are_null_terminated {
        read(file, false)?.split(|&byte| byte == 0).filter(|name| !name.is_empty()).map(Vec::from).collect()
    } else {
        lines(file)?.into_iter().filter(|line| !line.trim_ascii().is_empty()).collect::<Vec<_>>()
    };
    Ok(names.iter().map(|name| OsStr::from_bytes(name).into()).collect())
}

pub fn patterns(file: &Path) -> Result<Vec<String>> {
    let as_text = |(line, number)| {
        String::from_utf8(line)
            .map_err(|_| Error::Usage(format!("{}: line {number} is not UTF-8; save the file as UTF-8", escaped(file))))
    };
    lines(file)?.into_iter().zip(1..).map(as_text).collect()
}

fn lines(file: &Path) -> Result<Vec<Vec<u8>>> {
    let text = read(file, true)?;
    if text.contains(&0) {
        return Err(Error::Usage(format!(
            "{}: holds a 0 byte; save it as UTF-8, or use --null for a list from `find -print0`",
            escaped(file)
        )));
    }
    let ending = if text.contains(&b'\n') { b'\n' } else { b'\r' };
    Ok(text.split(|&byte| byte == ending).map(|line| trimmed(line).to_vec()).collect())
}

/// Drops trailing carriage returns, and the leading byte-order marks that concatenating lists leaves behind.
fn trimmed(mut line: &[u8]) -> &[u8] {
    while let Some(rest) = line.strip_prefix("\u{feff}".as_bytes()).or_else(|| line.strip_suffix(b"\r")) {
        line = rest;
    }
    line
}

fn read(file: &Path, is_text: bool) -> Result<Vec<u8>> {
    let read_all = || -> io::Result<_> {
        let mut reader: Box<dyn Read> =
            if is_dash(file) { Box::new(Blocking(io::stdin())) } else { Box::new(File::open(file)?) };
        if is_text {
            reader = Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader));
        }
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).map(|_| bytes)
    };
    read_all().map_err(|source| Error::io(file, "read", source))
}
