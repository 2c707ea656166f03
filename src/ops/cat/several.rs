//! Writes the files that several paths or globs stand for, and follows symbolic links to them.

use std::collections::HashSet;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::{write_file, write_if_found, write_last_entry};
use crate::api::{Error, FileState, IoContext, Notice, NoticeKind, ReadOptions, Result};
use crate::engine::Engine;
use crate::frames::reader::FrameReader;
use crate::reader::archive::Archive;
use crate::reader::decode::ReadJob;
use crate::reader::select::{Selection, may_be_glob};
use crate::storage::Input;
use crate::storage::input::{Opened, SharedInput};
use crate::storage::temp_file::TempSpace;

/// A job decodes a larger file on all threads.
const MAX_SMALL_SIZE: u64 = 4 << 20;

/// Options of [`Engine::cat_selected`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CatOptions {
    /// What to read, and how.
    pub read: ReadOptions,
    /// The bytes of each file to write; by default, all.
    pub range: Range<u64>,
    /// Follows symbolic links within the archive, which needs its index.
    pub dereference: bool,
}

impl Default for CatOptions {
    fn default() -> Self {
        Self { read: ReadOptions::default(), range: 0..u64::MAX, dereference: false }
    }
}

impl Engine {
    /// Like [`cat`](crate::cat), for each of the selectors in turn. A glob writes the regular files that it selects, in the
    /// archive's order. Unless only one plain path is asked for, a stream is first copied to a temporary file.
    pub fn cat_selected(
        &self,
        input: Input,
        out: &mut dyn Write,
        options: &CatOptions,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<()> {
        let read = &options.read;
        if let [path] = &read.selectors[..]
            && !is_glob(path)
            && !options.dereference
        {
            let job = ReadJob::of_file(self, input, read, (path, options.range.clone()))?;
            return write_last_entry(job, path, out, notify);
        }
        let control = read.control.begin_job();
        let (name, opened) = input.open_archive(&read.remote, &control)?;
        let files = opened.into_files(&name, &TempSpace::new(read.temp_dir.as_deref(), false), &control)?;
        let input = SharedInput::new(files, &name)?;
        let archive = match Archive::of(Opened::Shared(input.clone()), &name, read) {
            Err(Error::Damaged { .. }) if !options.dereference => None,
            opened => Some(opened?),
        };
        // Each job reports the state of the archive again.
        let mut reported = HashSet::new();
        let notify = &mut |notice: Notice| {
            if reported.insert(notice.to_string()) {
                notify(notice);
            }
        };
        let mut writer = SelectionWriter { engine: self, input, name, archive, options, out, notify };
        let written = read.selectors.iter().try_for_each(|selector| writer.write_selector(selector));
        writer.archive.iter().flat_map(Archive::notices).for_each(writer.notify);
        written
    }
}

fn is_glob(selector: &Path) -> bool {
    may_be_glob(selector.as_os_str().as_encoded_bytes())
}

/// Runs a job on the same archive for each selector.
struct SelectionWriter<'a> {
    engine: &'a Engine,
    input: SharedInput,
    name: PathBuf,
    /// The archive by its index, unless that is damaged.
    archive: Option<Archive>,
    options: &'a CatOptions,
    out: &'a mut dyn Write,
    notify: &'a mut dyn FnMut(Notice),
}

impl SelectionWriter<'_> {
    fn write_selector(&mut self, selector: &Path) -> Result<()> {
        if self.write_path(selector)? {
            return Ok(());
        }
        if !is_glob(selector) {
            (self.notify)(Notice::new(selector, NoticeKind::NoMatch));
            return Ok(());
        }
        let read = ReadOptions { selectors: vec![selector.into()], ..self.options.read.clone() };
        if self.options.dereference { self.write_glob_with_links(&read) } else { self.write_glob(&read) }
    }

    fn open(&self) -> Result<FrameReader<'static>> {
        let ReadOptions { control, keys, .. } = &self.options.read;
        FrameReader::locked(Opened::Shared(self.input.clone()), &self.name, &control.begin_job())?.unlocked(keys)
    }

    /// Reads through the archive's cache, so that the files of one block decode it once. Any trouble is left to a job, which
    /// reports it.
    fn small_content(&self, path: &Path) -> Option<Vec<u8>> {
        let file = self.archive.as_ref()?.member(path).ok()??;
        let (entry, Range { start, end }) = (file.entry(), self.options.range.clone());
        let size = end.min(entry.size).saturating_sub(start);
        let is_small = entry.is_file() && entry.state == FileState::Whole && size <= MAX_SMALL_SIZE;
        let mut bytes = is_small.then(|| vec![0; size as usize])?;
        file.read_at(start.min(entry.size), &mut bytes).ok().map(|_| bytes)
    }

    /// Returns false if nothing has that path.
    fn write_path(&mut self, path: &Path) -> Result<bool> {
        let followed =
            self.archive.as_ref().filter(|_| self.options.dereference).map(|archive| archive.canonicalize(path));
        let path = match followed {
            None | Some(Err(Error::NotFound(_))) => path.into(),
            Some(Err(Error::Io { path, action: "follow", source })) => {
                (self.notify)(Notice::new(path, NoticeKind::Unreadable(source)));
                return Ok(true);
            }
            Some(followed) => followed?,
        };
        if let Some(bytes) = self.small_content(&path) {
            return self.out.write_all(&bytes).or_cannot("write", "output".as_ref()).map(|()| true);
        }
        let file = (path.as_path(), self.options.range.clone());
        let job = ReadJob::of_open_file(self.engine, self.open()?.into(), &self.options.read, file)?;
        write_if_found(job, &path, self.out, self.notify)
    }

    fn write_glob(&mut self, read: &ReadOptions) -> Result<()> {
        let mut job = ReadJob::of(self.engine, self.open()?.into(), read, Selection::new(read)?)?;
        job.pass_over_replaced()?;
        job.window = self.options.range.clone();
        let written = job.in_order(self.notify, |entries| {
            while let Some(entry) = entries.next_entry()? {
                if !entry.is_directory() {
                    write_file(entries, &entry, &self.options.range, self.out)?;
                }
            }
            Ok(())
        });
        written.map(drop)
    }

    fn write_glob_with_links(&mut self, read: &ReadOptions) -> Result<()> {
        let (mut selection, mut selected) = (Selection::new(read)?, Vec::new());
        for entry in self.archive.iter().flat_map(Archive::entries) {
            selected.extend(Some(entry?).filter(|entry| selection.takes(entry) && !entry.is_directory()));
        }
        if selected.iter().all(|entry| entry.link_target().is_none()) {
            return self.write_glob(read);
        }
        selected.iter().try_for_each(|entry| self.write_path(entry.path()).map(drop))
    }
}
