//! Runs `list`, and prints each entry as a path, a long line or JSON.

mod totals;

use std::ffi::OsStr;
use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;

use serde_json::{Value, json};
use warpack::{Entry, EntryKind, FileState, Input, Notice, ReadOptions, Result, Timestamp, escaped};

use super::json::{put_name, to_line};
use super::output::{check_printed, human_size, stdout};
use totals::{DirectoryTotals, Total};

pub struct ListStyle {
    pub long: bool,
    pub json: bool,
    pub human_readable: bool,
    pub depth: Option<usize>,
}

impl ListStyle {
    fn size(&self, bytes: u64) -> String {
        if self.human_readable { format!("{:>5}", human_size(bytes)) } else { format!("{bytes:>12}") }
    }
}

pub fn print(input: Input, options: &ReadOptions, style: &ListStyle, notify: &mut dyn FnMut(Notice)) -> Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, stdout());
    let (mut printed, mut owner_width) = (Ok(()), 0);
    let mut totals = style.depth.map(|depth| DirectoryTotals::new(depth, &options.selectors));
    let listed = warpack::list(input, options, notify, &mut |entry| {
        match &mut totals {
            Some(totals) => totals.add(entry),
            None if style.json => printed = writeln!(out, "{}", to_line(&to_json(entry))),
            None if style.long => printed = print_long(&mut out, entry, style.size(entry.size), &mut owner_width),
            None => printed = writeln!(out, "{}", escaped(entry.path())),
        }
        if printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    if let Some(totals) = totals {
        printed = totals.finish().iter().try_for_each(|total| print_total(&mut out, total, style, &mut owner_width));
    }
    listed.and(check_printed(printed.and_then(|()| out.flush())))
}

fn print_total(out: &mut impl Write, total: &Total, style: &ListStyle, owner_width: &mut usize) -> io::Result<()> {
    if style.json {
        let mut object = to_json(&total.entry);
        (object["total_size"], object["total_entries"]) = (total.size.into(), total.entries.into());
        writeln!(out, "{}", to_line(&object))
    } else if style.long {
        print_long(out, &total.entry, style.size(total.size), owner_width)
    } else {
        let slash = if total.entry.kind == EntryKind::Directory { "/" } else { "" };
        writeln!(out, "{}  {}{slash}", style.size(total.size), escaped(total.entry.path()))
    }
}

fn to_json(entry: &Entry) -> Value {
    let (kind, target, device) = match &entry.kind {
        EntryKind::Directory => ("directory", None, None),
        EntryKind::Symlink(target) => ("symlink", Some(target), None),
        EntryKind::Fifo => ("fifo", None, None),
        EntryKind::CharacterDevice(device) => ("char", None, Some(device)),
        EntryKind::BlockDevice(device) => ("block", None, Some(device)),
        _ => ("file", None, None),
    };
    let state = match entry.state {
        FileState::Whole => "whole",
        FileState::Changed => "changed",
        _ => "incomplete",
    };
    let Timestamp { seconds, nanoseconds } = entry.modified;
    let mut object = json!({
        "type": kind,
        "size": entry.size,
        "mode": entry.mode,
        "mtime": seconds,
        "mtime_nsec": nanoseconds,
        "state": state,
    });
    put_name(&mut object, "path", entry.path());
    target.into_iter().for_each(|target| put_name(&mut object, "target", target));
    entry.hard_link().into_iter().for_each(|first| put_name(&mut object, "hard_link", first));
    device.into_iter().for_each(|device| object["device"] = json!([device.major, device.minor]));
    if let Some(owner) = &entry.owner {
        (object["uid"], object["gid"]) = (owner.uid.into(), owner.gid.into());
        put_name(&mut object, "user", owner.user.as_ref());
        put_name(&mut object, "group", owner.group.as_ref());
    }
    object
}

/// The owner's column grows as needed, since later entries are not known yet.
fn print_long(out: &mut impl Write, entry: &Entry, size: String, owner_width: &mut usize) -> io::Result<()> {
    let account =
        |name: &OsStr, id: u32| if name.is_empty() { id.to_string() } else { escaped(name.as_ref()).to_string() };
    let owner = entry
        .owner
        .as_ref()
        .map_or("-".into(), |owner| account(&owner.user, owner.uid) + "/" + &account(&owner.group, owner.gid));
    *owner_width = owner.chars().count().max(*owner_width);
    let size = match entry.kind {
        EntryKind::CharacterDevice(device) | EntryKind::BlockDevice(device) => {
            format!("{:>1$}", format!("{},{}", device.major, device.minor), size.len())
        }
        _ => size,
    };
    write!(
        out,
        "{} {owner:<owner_width$} {size} {} {}",
        type_and_mode(entry),
        utc(entry.modified),
        escaped(entry.path())
    )?;
    if let EntryKind::Symlink(target) = &entry.kind {
        write!(out, " -> {}", escaped(target))?;
    }
    if let Some(first) = entry.hard_link() {
        write!(out, " link to {}", escaped(first))?;
    }
    match entry.state {
        FileState::Changed => writeln!(out, " (changed while read)"),
        FileState::Incomplete => writeln!(out, " (incomplete)"),
        _ => writeln!(out),
    }
}

/// Formats the type and the mode as `ls -l` does.
fn type_and_mode(entry: &Entry) -> String {
    let mut text = String::from(match entry.kind {
        EntryKind::Directory => 'd',
        EntryKind::Symlink(_) => 'l',
        EntryKind::Fifo => 'p',
        EntryKind::CharacterDevice(_) => 'c',
        EntryKind::BlockDevice(_) => 'b',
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
