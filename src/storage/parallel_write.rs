//! Writes a new file from start to end. Once writing slows the job down, helper threads each make and fill one huge
//! page of the file at a time, if its file system has such pages.

use std::fs::File;
use std::io::{self, Write};
use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;

use super::sink::{SharedBytes, Sink};
use crate::sys::file::{small_writes, writeback};
use crate::sys::memory::buffer::HUGE_PAGE;
use crate::sys::memory::huge_pages::HugePages;

/// The time spent writing is measured over this many bytes at a time. A smaller file is not worth starting helpers for.
const STRETCH: u64 = 8 << 20;
/// Helpers start once writing takes this share of the time. Below it, huge pages gain little and may even cost more.
const MIN_WRITING_SHARE: f64 = 1.0 / 3.0;
/// There can be many helpers, since they mostly wait: making a huge page needs a turn on every busy core.
const MAX_HELPERS: usize = 16;

/// A sink that appends to a file, and hands the work to helper threads if that proves slow.
pub(super) struct SequentialWriter {
    file: Arc<File>,
    size: u64,
    /// Whether the file will be synced, so that each part should go to the disk as soon as it is written.
    writes_behind: bool,
    /// How many helpers will be started if writing proves slow.
    helpers_to_start: usize,
    /// When the current stretch began, and how much of the time since has gone to writing.
    pace: Option<(Instant, Duration)>,
    helpers: Option<Helpers>,
    /// The bytes gathered so far for the next huge page.
    parts: Vec<Part>,
}

type Part = (SharedBytes, Range<usize>);

struct Helpers {
    pages: Sender<(u64, Vec<Part>)>,
    /// A thread ends early only if it has failed.
    threads: Vec<JoinHandle<io::Result<()>>>,
}

impl SequentialWriter {
    pub fn new(file: File, writes_behind: bool) -> Self {
        Self {
            file: Arc::new(file),
            size: 0,
            writes_behind,
            helpers_to_start: 0,
            pace: None,
            helpers: None,
            parts: Vec::new(),
        }
    }

    fn end_stretch(&mut self) {
        let is_slow = |(began, writing): (Instant, Duration)| writing >= began.elapsed().mul_f64(MIN_WRITING_SHARE);
        if self.pace.take().is_some_and(is_slow) {
            self.helpers = self.start_helpers();
        }
    }

    fn start_helpers(&mut self) -> Option<Helpers> {
        let count = mem::take(&mut self.helpers_to_start);
        let maker = Arc::new(HugePages::of(&self.file, count)?);
        let writes_behind = self.writes_behind;
        let (pages, asked) = crossbeam_channel::bounded::<(u64, Vec<Part>)>(1);
        let start = |_| {
            let (file, maker, asked) = (Arc::clone(&self.file), Arc::clone(&maker), asked.clone());
            let help = move || {
                asked.iter().try_for_each(|(offset, parts)| {
                    write_page(&file, &maker, offset, &parts)?;
                    if writes_behind {
                        writeback::start(&file, offset..offset + HUGE_PAGE as u64);
                    }
                    Ok(())
                })
            };
            thread::Builder::new().spawn(help).ok()
        };
        let threads = Vec::from_iter((0..count).filter_map(start));
        (!threads.is_empty()).then_some(Helpers { pages, threads })
    }

    fn hand_over_page(&mut self) -> io::Result<()> {
        let Some(Helpers { pages, threads }) = &self.helpers else { return Ok(()) };
        let offset = (self.size - 1) / HUGE_PAGE as u64 * HUGE_PAGE as u64;
        let has_failed = threads.iter().any(JoinHandle::is_finished);
        if has_failed || pages.send((offset, mem::take(&mut self.parts))).is_err() { self.join() } else { Ok(()) }
    }

    fn join(&mut self) -> io::Result<()> {
        let Some(Helpers { pages, threads }) = self.helpers.take() else { return Ok(()) };
        drop(pages);
        let join = |thread: JoinHandle<_>| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        threads.into_iter().map(join).fold(Ok(()), io::Result::and)
    }
}

fn write_page(file: &File, maker: &HugePages, offset: u64, parts: &[Part]) -> io::Result<()> {
    let placed = || {
        let slices = parts.iter().map(|(shared, range)| &(**shared).as_ref()[range.clone()]);
        slices.scan(0, |end, bytes| Some((mem::replace(end, *end + bytes.len()), bytes)))
    };
    let is_whole = parts.iter().map(|part| part.1.len()).sum::<usize>() == HUGE_PAGE;
    let page = is_whole.then(|| maker.make(file, offset)).flatten();
    if page.is_some_and(|mut page| placed().all(|(start, bytes)| page.write(start, bytes))) {
        return Ok(());
    }
    placed().try_for_each(|(start, bytes)| small_writes::write_at(file, bytes, offset + start as u64))
}

impl Sink for SequentialWriter {
    fn prepare(&mut self, threads: usize, memory: usize) {
        // Each helper holds a page and its parts, and the parts of two more pages are on their way.
        self.helpers_to_start = threads.min(MAX_HELPERS).min((memory / (2 * HUGE_PAGE)).saturating_sub(1));
    }

    /// Waits for the helpers. The file's owner does the syncing.
    fn commit(&mut self, _sync: bool) -> io::Result<()> {
        if !self.parts.is_empty() {
            self.hand_over_page()?;
        }
        self.join()
    }

    fn write_shared(&mut self, shared: SharedBytes) -> io::Result<()> {
        self.write_pending((*shared).as_ref().len(), shared)
    }

    fn write_pending(&mut self, size: usize, shared: SharedBytes) -> io::Result<()> {
        if self.helpers.is_none() {
            return self.write_all((*shared).as_ref());
        }
        let mut rest = 0..size;
        while !rest.is_empty() {
            let size = rest.len().min(HUGE_PAGE - (self.size % HUGE_PAGE as u64) as usize);
            self.parts.push((Arc::clone(&shared), rest.start..rest.start + size));
            (rest.start, self.size) = (rest.start + size, self.size + size as u64);
            if self.size.is_multiple_of(HUGE_PAGE as u64) {
                self.hand_over_page()?;
            }
        }
        Ok(())
    }
}

impl Write for SequentialWriter {
    fn write(&mut self, mut bytes: &[u8]) -> io::Result<usize> {
        if bytes.is_empty() {
            return Ok(0);
        }
        if self.helpers_to_start > 0 && self.size.is_multiple_of(STRETCH) {
            self.end_stretch();
        }
        if self.helpers.is_some() {
            bytes = &bytes[..bytes.len().min(HUGE_PAGE)];
            return self.write_shared(Arc::new(bytes.to_vec())).map(|()| bytes.len());
        }
        bytes = &bytes[..bytes.len().min((STRETCH - self.size % STRETCH) as usize)];
        let began = Instant::now();
        small_writes::write_at(&*self.file, bytes, self.size)?;
        self.pace.get_or_insert((began, Duration::ZERO)).1 += began.elapsed();
        self.size += bytes.len() as u64;
        if self.writes_behind && self.size.is_multiple_of(STRETCH) {
            writeback::start(&self.file, self.size - STRETCH..self.size);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Shape;

    fn file_in_memory() -> Option<tempfile::NamedTempFile> {
        let file =
            tempfile::NamedTempFile::new_in("/dev/shm").ok().filter(|file| HugePages::of(file.as_file(), 1).is_some());
        if file.is_none() {
            crate::testing::skip_without("huge pages on tmpfs");
        }
        file
    }

    #[test]
    fn helpers_start_after_a_stretch_that_was_mostly_writing_and_keep_the_bytes() {
        let Some(file) = file_in_memory() else { return };
        let mut writer = SequentialWriter::new(file.reopen().unwrap(), true);
        writer.prepare(3, usize::MAX);
        let (mut expected, odd) = (Vec::new(), Shape::Random.bytes((3 << 20) + 77, 1));
        for (writing, is_helped) in [(Duration::ZERO, false), (Duration::from_secs(3600), true)] {
            let stretch = Shape::Random.bytes((STRETCH - writer.size % STRETCH) as usize, writer.size);
            writer.write_all(&stretch).unwrap();
            assert!(writer.helpers.is_none());
            writer.pace = Some((Instant::now() - Duration::from_secs(1), writing));
            writer.write_all(&odd).unwrap();
            assert_eq!(writer.helpers.is_some(), is_helped);
            expected.extend([stretch, odd.clone()].concat());
        }
        writer.write_shared(Arc::new(odd.clone())).unwrap();
        writer.commit(false).unwrap();
        assert!(std::fs::read(&file).unwrap() == [expected, odd].concat());
    }

    #[test]
    fn a_helper_that_cannot_write_fails_the_file() {
        let Some(file) = file_in_memory() else { return };
        for size in [1, HUGE_PAGE, 9 * HUGE_PAGE] {
            let mut writer = SequentialWriter::new(File::open(&file).unwrap(), false);
            writer.prepare(2, usize::MAX);
            writer.helpers = writer.start_helpers();
            assert!(writer.helpers.is_some());
            let outcome = writer.write_all(&vec![1; size]).and_then(|()| writer.commit(false));
            assert_eq!(outcome.unwrap_err().raw_os_error(), Some(libc::EBADF));
        }
    }
}
