//! The output of `list`.

use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;

use warpack::{Entry, EntryKind, FileState, Input, Result, Timestamp, escaped};

use super::report::check_printed;

pub fn print(input: Input, long: bool) -> Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let mut printed = Ok(());
    let listed = warpack::list(input, &mut |entry| {
        printed = if long { print_long(&mut out, entry) } else { writeln!(out, "{}", escaped(entry.path())) };
        if printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    listed.and(check_printed(printed.and_then(|()| out.flush())))
}

fn print_long(out: &mut impl Write, entry: &Entry) -> io::Result<()> {
    write!(out, "{} {:>12} {} {}", type_and_mode(entry), entry.size, utc(entry.modified), escaped(entry.path()))?;
    match (&entry.kind, entry.state) {
        (EntryKind::Symlink(target), _) => writeln!(out, " -> {}", escaped(target)),
        (_, FileState::Changed) => writeln!(out, " (changed while read)"),
        (_, FileState::Incomplete) => writeln!(out, " (incomplete)"),
        _ => writeln!(out),
    }
}

/// As `ls -l` shows them.
fn type_and_mode(entry: &Entry) -> String {
    let mut text = String::from(match entry.kind {
        EntryKind::Directory => 'd',
        EntryKind::Symlink(_) => 'l',
        _ => '-',
    });
    for (shift, special_bit, execute_letters) in [(6, 0o4000, b"-xSs"), (3, 0o2000, b"-xSs"), (0, 0o1000, b"-xTt")] {
        let bits = entry.mode >> shift;
        text.push(if bits & 4 != 0 { 'r' } else { '-' });
        text.push(if bits & 2 != 0 { 'w' } else { '-' });
        text.push(execute_letters[(bits & 1) as usize + if entry.mode & special_bit != 0 { 2 } else { 0 }].into());
    }
    text
}

fn utc(time: Timestamp) -> String {
    match jiff::Timestamp::from_second(time.seconds) {
        Ok(time) => time.strftime("%Y-%m-%d %H:%M:%S").to_string(),
        Err(_) => format!("{:>19}", format!("@{}", time.seconds)),
    }
}
