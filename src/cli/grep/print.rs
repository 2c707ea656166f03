//! Prints selected lines, counts and names as grep does.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use clap::ColorChoice;
use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, Sink, SinkContext, SinkMatch};
use warpack::{Blocking, escaped};

use super::kept_lines::Omissions;
use crate::cli::arguments::grep::GrepOutputArguments;
use crate::cli::output::stdout;

/// The terminal's codes for GNU grep's colours.
const MATCH_COLOUR: &str = "01;31";
const NAME_COLOUR: &str = "35";
const NUMBER_COLOUR: &str = "32";
const SEPARATOR_COLOUR: &str = "36";

/// What is printed for each file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum GrepMode {
    Nothing,
    /// The name is printed if the file's having a selected line is as stated.
    Name(bool),
    Count,
    Lines,
}

pub struct LinePrinter<'a> {
    pub arguments: &'a GrepOutputArguments,
    pub matcher: &'a RegexMatcher,
    pub out: BufWriter<Blocking<Stdout>>,
    /// The first failure to print, which ends the search.
    pub failure: Option<io::Error>,
    pub has_selected: bool,
    mode: GrepMode,
    has_colours: bool,
    is_on_terminal: bool,
    has_printed_lines: bool,
}

impl<'a> LinePrinter<'a> {
    pub fn new(arguments: &'a GrepOutputArguments, matcher: &'a RegexMatcher) -> Self {
        let mode = match arguments {
            GrepOutputArguments { quiet: true, .. } => GrepMode::Nothing,
            GrepOutputArguments { files_with_matches: true, .. } => GrepMode::Name(true),
            GrepOutputArguments { files_without_match: true, .. } => GrepMode::Name(false),
            GrepOutputArguments { count: true, .. } => GrepMode::Count,
            _ => GrepMode::Lines,
        };
        Self {
            arguments,
            matcher,
            out: BufWriter::with_capacity(64 << 10, stdout()),
            failure: None,
            has_selected: false,
            mode,
            has_colours: match arguments.color {
                ColorChoice::Auto => console::colors_enabled(),
                choice => choice == ColorChoice::Always,
            },
            is_on_terminal: io::stdout().is_terminal(),
            has_printed_lines: false,
        }
    }

    /// The number of lines to print before and after a selected one.
    pub fn context(&self) -> (usize, usize) {
        let GrepOutputArguments { before_context, after_context, context, .. } = *self.arguments;
        let lines = |own: Option<u32>| own.or(context).filter(|_| self.separates_groups()).unwrap_or(0) as usize;
        (lines(before_context), lines(after_context))
    }

    fn separates_groups(&self) -> bool {
        let GrepOutputArguments { before_context, after_context, context, .. } = self.arguments;
        self.mode == GrepMode::Lines && before_context.or(*after_context).or(*context).is_some()
    }

    pub fn needs_numbers(&self) -> bool {
        self.arguments.line_number || self.separates_groups()
    }

    pub fn stops_at_first(&self) -> bool {
        matches!(self.mode, GrepMode::Nothing | GrepMode::Name(_))
    }

    pub fn is_done(&self) -> bool {
        self.failure.is_some() || self.has_selected && self.mode == GrepMode::Nothing
    }

    fn write(&mut self, bytes: &[u8]) {
        if self.failure.is_none() {
            self.failure = self.out.write_all(bytes).err();
        }
    }

    fn paint(&mut self, colour: &str, bytes: &[u8]) {
        if self.has_colours {
            self.write(&[b"\x1b[", colour.as_bytes(), b"m", bytes, b"\x1b[m"].concat());
        } else {
            self.write(bytes);
        }
    }

    fn field(&mut self, colour: &str, text: impl Display, separator: &[u8]) {
        self.paint(colour, text.to_string().as_bytes());
        if separator == b"\n" { self.write(separator) } else { self.paint(SEPARATOR_COLOUR, separator) }
    }

    fn name(&mut self, path: &Path, separator: &[u8]) {
        if self.arguments.null {
            self.paint(NAME_COLOUR, path.as_os_str().as_bytes());
            self.write(b"\0");
        } else {
            self.field(NAME_COLOUR, escaped(path), separator);
        }
    }
}

/// Prints what the search of one file finds.
pub struct FileReport<'a, 'b> {
    printer: &'a mut LinePrinter<'b>,
    path: &'a Path,
    omissions: &'a RefCell<Omissions>,
    shows_name: bool,
    count: u64,
    last_number: Option<u64>,
}

impl<'a, 'b> FileReport<'a, 'b> {
    pub fn new(
        printer: &'a mut LinePrinter<'b>,
        path: &'a Path,
        is_only_file: bool,
        omissions: &'a RefCell<Omissions>,
    ) -> Self {
        let shows_name = printer.arguments.with_filename || !printer.arguments.no_filename && !is_only_file;
        Self { printer, path, omissions, shows_name, count: 0, last_number: None }
    }

    pub fn finish(self) {
        let printer = self.printer;
        printer.has_selected |= self.count > 0;
        match printer.mode {
            GrepMode::Name(is_wanted) if is_wanted == (self.count > 0) => printer.name(self.path, b"\n"),
            GrepMode::Count => {
                if self.shows_name {
                    printer.name(self.path, b":");
                }
                printer.write(format!("{}\n", self.count).as_bytes());
            }
            _ => {}
        }
        if printer.is_on_terminal && printer.failure.is_none() {
            printer.failure = printer.out.flush().err();
        }
    }

    fn is_binary(&self) -> bool {
        self.omissions.borrow().has_zero_byte
    }

    fn print_line(&mut self, line: &[u8], among_kept: Option<u64>, separator: &[u8]) {
        let number = among_kept.map(|number| self.omissions.borrow_mut().line_number(number));
        let follows_last = self.last_number.is_some_and(|last| number == Some(last + 1));
        if self.printer.separates_groups() && self.printer.has_printed_lines && !follows_last {
            self.printer.field(SEPARATOR_COLOUR, "--", b"\n");
        }
        (self.last_number, self.printer.has_printed_lines) = (number, true);

        let (line, only_matching) = (line.strip_suffix(b"\n").unwrap_or(line), self.printer.arguments.only_matching);
        let mut matches = Vec::new();
        if only_matching || self.printer.has_colours {
            let _ = self.printer.matcher.find_iter(line, |found| {
                matches.extend(Some(found.start()..found.end()).filter(|found| !found.is_empty()));
                true
            });
        }
        if only_matching {
            for found in matches {
                self.print_head(number, separator);
                self.printer.paint(MATCH_COLOUR, &line[found]);
                self.printer.write(b"\n");
            }
            return;
        }
        self.print_head(number, separator);
        let mut done = 0;
        for found in matches {
            self.printer.write(&line[done..found.start]);
            done = found.end;
            self.printer.paint(MATCH_COLOUR, &line[found]);
        }
        self.printer.write(&line[done..]);
        self.printer.write(b"\n");
    }

    fn print_head(&mut self, number: Option<u64>, separator: &[u8]) {
        if self.shows_name {
            self.printer.name(self.path, separator);
        }
        if let Some(number) = number.filter(|_| self.printer.arguments.line_number) {
            self.printer.field(NUMBER_COLOUR, number, separator);
        }
    }
}

impl Sink for FileReport<'_, '_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch) -> io::Result<bool> {
        if self.printer.arguments.skip_binary && self.is_binary() {
            return Ok(false);
        }
        // The searcher also passes the matching lines in the context after the last one that is wanted.
        if self.printer.arguments.max_count == Some(self.count) {
            self.print_line(line.bytes(), line.line_number(), b"-");
            return Ok(true);
        }
        self.count += 1;
        match self.printer.mode {
            GrepMode::Lines if self.is_binary() => {
                self.printer.write(format!("Binary file {} matches\n", escaped(self.path)).as_bytes());
                return Ok(false);
            }
            GrepMode::Lines => self.print_line(line.bytes(), line.line_number(), b":"),
            _ => {}
        }
        Ok(!self.printer.stops_at_first() && self.printer.failure.is_none())
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext) -> io::Result<bool> {
        if !self.is_binary() {
            self.print_line(line.bytes(), line.line_number(), b"-");
        }
        Ok(true)
    }
}
