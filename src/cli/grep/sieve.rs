//! Finds, on any thread, the parts of a file or a block that the search must see.

use std::cell::RefCell;
use std::io;
use std::ops::Range;

use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkMatch};
use memchr::{memchr, memchr_iter, memrchr, memrchr_iter};

/// Searching this many bytes again costs less than leaving them out.
const MIN_GAP: usize = 512;

pub struct LineSieve<'a> {
    pub matcher: &'a RegexMatcher,
    pub builder: SearcherBuilder,
    /// The number of lines to keep before and after each selected one.
    pub context: (usize, usize),
    pub stops_at_first: bool,
}

impl LineSieve<'_> {
    /// Returns the selected lines with their context. The first and the last line of a block may go on in other blocks,
    /// so they count as selected.
    pub fn keep(&self, bytes: &[u8], is_whole_file: bool) -> Vec<Range<usize>> {
        thread_local!(static SEARCHER: RefCell<Option<Searcher>> = const { RefCell::new(None) });
        let mut selected = SelectedLines { ranges: Vec::new(), start: 0, stops_at_first: self.stops_at_first };
        let mut end = bytes.len();
        if !is_whole_file {
            let after = |newline: Option<usize>| newline.map_or(bytes.len(), |place| place + 1);
            (selected.start, end) = (after(memchr(b'\n', bytes)), after(memrchr(b'\n', bytes)));
            selected.add(0..selected.start);
        }
        let lines = &bytes[selected.start..end];
        let searched = SEARCHER.with_borrow_mut(|searcher| {
            searcher.get_or_insert_with(|| self.builder.build()).search_slice(self.matcher, lines, &mut selected)
        });
        if searched.is_err() {
            selected.add(selected.start..end);
        }
        if !is_whole_file {
            selected.add(end..bytes.len());
        }
        self.add_context(bytes, &mut selected.ranges);
        selected.ranges
    }

    /// Widens each range, as far as its neighbours at most.
    fn add_context(&self, bytes: &[u8], ranges: &mut [Range<usize>]) {
        let ((before, after), mut earliest) = (self.context, 0);
        for number in 0..ranges.len() {
            let latest = ranges.get(number + 1).map_or(bytes.len(), |next| next.start);
            let Range { start, end } = &mut ranges[number];
            *start = earliest + memrchr_iter(b'\n', &bytes[earliest..*start]).nth(before).map_or(0, |place| place + 1);
            if let Some(others) = after.checked_sub(1) {
                *end = memchr_iter(b'\n', &bytes[*end..latest]).nth(others).map_or(latest, |place| *end + place + 1);
            }
            earliest = *end;
        }
    }
}

struct SelectedLines {
    ranges: Vec<Range<usize>>,
    /// Where the searched lines start.
    start: usize,
    stops_at_first: bool,
}

impl SelectedLines {
    fn add(&mut self, range: Range<usize>) {
        let near = self.ranges.pop_if(|last| range.start < last.end + MIN_GAP);
        self.ranges.push(near.map_or(range.start, |last| last.start)..range.end);
    }
}

impl Sink for SelectedLines {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch) -> io::Result<bool> {
        let start = self.start + line.absolute_byte_offset() as usize;
        self.add(start..start + line.bytes().len());
        Ok(!self.stops_at_first)
    }
}
