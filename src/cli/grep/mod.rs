//! Runs `grep`. All threads sift the files for lines that may be printed, and this one searches and prints what is left.

mod kept_lines;
mod print;
mod sieve;

use std::cell::RefCell;
use std::collections::HashSet;
use std::io::{self, Write};
use std::path::PathBuf;

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder};
use warpack::{Engine, Entries, EntryKind, Error, ReadOptions, Result, escaped};

use super::arguments::grep::{GrepArguments, PatternArguments};
use super::in_the_way::refuse_own_input;
use super::output::check_printed;
use super::report::Reporter;
use super::{input, is_dash, list_files, plain_path};
use kept_lines::{KeptLines, Omissions};
use print::{FileReport, LinePrinter};
use sieve::LineSieve;

/// A line is held in memory, so a longer one ends the search of its file. `--memory` lowers this.
const MAX_LINE_SIZE: u64 = 1 << 30;

pub fn run(arguments: GrepArguments, mut options: ReadOptions, reporter: &mut Reporter) -> Result<()> {
    let GrepArguments { operands, patterns, output, include, exclude_dir, exclude, fetch, keys, .. } = arguments;
    let mut operands = operands.into_iter();
    let typed = (patterns.regexp.is_empty() && patterns.file.is_empty()).then(|| operands.next()).flatten();
    let not_text = |_| Error::Usage(r"the pattern is not UTF-8; write a byte as (?-u:\xNN)".into());
    let typed = typed.map(|pattern| pattern.into_string().map_err(not_text)).transpose()?;
    let archive =
        PathBuf::from(operands.next().ok_or_else(|| Error::Usage("an ARCHIVE must follow the PATTERN".into()))?);
    refuse_own_input(&[&archive], "-".as_ref())?;
    let standard_inputs = patterns.file.iter().chain([&archive]).filter(|file| is_dash(file)).count();
    options.keys = keys.read(standard_inputs + exclude.standard_inputs())?;
    options.selectors = operands.map(Into::into).collect();
    options.exclude = [file_filters(include, exclude_dir), exclude.patterns()?].concat();
    fetch.apply(&mut options);

    let texts = pattern_texts(&patterns, typed)?;
    let matcher = build_matcher(&patterns, &texts)?;
    let mut printer = LinePrinter::new(&output, &matcher);
    let mut builder = SearcherBuilder::new();
    builder.invert_match(patterns.invert_match).bom_sniffing(false).line_number(false);
    let sieve = LineSieve {
        matcher: &matcher,
        builder: builder.clone(),
        context: printer.context(),
        stops_at_first: printer.stops_at_first(),
    };
    let (before, after) = printer.context();
    builder
        .line_number(printer.needs_numbers())
        .before_context(before)
        .after_context(after)
        .max_matches(output.max_count);
    builder
        .heap_limit(Some(options.engine.memory.map_or(MAX_LINE_SIZE, |memory| MAX_LINE_SIZE.min(memory / 2)) as usize));

    let mut search = FileSearch {
        searcher: builder.build(),
        printer: &mut printer,
        selectors: options.selectors.iter().map(|selector| plain_path(selector)).collect(),
        warnings: Vec::new(),
    };
    let (notify, keep) = (&mut |notice| reporter.notice(&notice), |bytes: &[u8], is_whole| sieve.keep(bytes, is_whole));
    let searched =
        Engine::new(options.engine).search(input(&archive), &options, notify, keep, |entries| search.run(entries));
    search.warnings.into_iter().for_each(|warning| reporter.warn(warning));
    if !printer.has_selected {
        reporter.note_inexact();
    }
    // A pattern in grep's basic syntax matches too little, which shows as no line or, under -v, as all.
    let signs: &[&str] = match (printer.has_selected, patterns.invert_match) {
        (false, _) => &[r"\|", r"\(", r"\{", r"\+"],
        (true, true) => &[r"\|"],
        (true, false) => &[],
    };
    if !patterns.fixed_strings && texts.iter().any(|text| signs.iter().any(|sign| text.contains(sign))) {
        reporter.remark(r"patterns are as in `grep -E`, where \| \( \{ and \+ are plain characters");
    }
    searched.and(check_printed(printer.failure.take().map_or_else(|| printer.out.flush(), Err)))
}

/// Expresses `--include` and `--exclude-dir` as exclude patterns.
fn file_filters(include: Vec<String>, exclude_dir: Vec<String>) -> Vec<String> {
    let all_files = if include.is_empty() { &[][..] } else { &["*", "!*/"] }.iter().map(ToString::to_string);
    let directories = exclude_dir.iter().map(|pattern| format!("{}/", pattern.trim_end_matches('/')));
    all_files.chain(include.iter().map(|pattern| format!("!{pattern}"))).chain(directories).collect()
}

/// An empty line in a file is no pattern, since it would match everything.
fn pattern_texts(arguments: &PatternArguments, typed: Option<String>) -> Result<Vec<String>> {
    let mut texts =
        Vec::from_iter(typed.iter().chain(&arguments.regexp).flat_map(|text| text.split('\n')).map(String::from));
    for file in &arguments.file {
        texts.extend(list_files::patterns(file)?.into_iter().filter(|line| !line.is_empty()));
    }
    Ok(texts)
}

fn build_matcher(arguments: &PatternArguments, texts: &[String]) -> Result<RegexMatcher> {
    let mut builder = RegexMatcherBuilder::new();
    builder.multi_line(true).line_terminator(Some(b'\n')).fixed_strings(arguments.fixed_strings);
    builder.case_insensitive(arguments.ignore_case).word(arguments.word_regexp).whole_line(arguments.line_regexp);
    builder.build_many(texts).map_err(|error| {
        // The parser draws the pattern on the lines before its reason.
        let message = error.to_string();
        let reason = message.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Error::Usage(format!("the pattern is not valid: {reason}; use -F to search for plain text"))
    })
}

struct FileSearch<'a, 'b> {
    searcher: Searcher,
    printer: &'a mut LinePrinter<'b>,
    selectors: HashSet<PathBuf>,
    warnings: Vec<String>,
}

impl FileSearch<'_, '_> {
    fn run(&mut self, entries: &mut Entries) -> Result<()> {
        let mut buffer = Vec::new();
        while !self.printer.is_done()
            && let Some(entry) = entries.next_entry()?
        {
            let (name, is_named) = (escaped(entry.path()), self.selectors.contains(entry.path()));
            if is_named && matches!(entry.kind, EntryKind::Symlink(_)) {
                self.warnings.push(format!("{name}: skipped, it is a symbolic link"));
            }
            if entry.kind != EntryKind::File {
                continue;
            }
            let omissions = RefCell::new(Omissions::default());
            let mut lines = KeptLines::new(
                entries,
                &mut buffer,
                &omissions,
                self.printer.needs_numbers(),
                self.printer.arguments.text,
            );
            let (matcher, is_only_file) = (self.printer.matcher, self.selectors.len() == 1 && is_named);
            let mut report = FileReport::new(self.printer, entry.path(), is_only_file, &omissions);
            let searched =
                if lines.refill()? { self.searcher.search_reader(matcher, lines, &mut report) } else { Ok(()) };
            report.finish();
            match searched.map_err(io::Error::downcast::<Error>) {
                Ok(()) => {}
                Err(Ok(error)) => return Err(error),
                Err(Err(_)) => self.warnings.push(format!("{name}: searched only in part, as a line is too long")),
            }
        }
        Ok(())
    }
}
