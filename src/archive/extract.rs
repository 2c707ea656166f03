//! Restores an archive's entries. Directories and links are made in the archive's order, files on
//! many threads once their block has passed its checks, and directory modes and times last.

use std::mem;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::input::Archive;
use super::scan::Record;
use super::verify::{decode_all, state_notice};
use super::{Input, Summary};
use crate::format::entries::EntryTable;
use crate::fs::destination::Destination;
use crate::fs::restore::{LargeFile, PRIVILEGE_BITS, Restorer};
use crate::pipeline::{Activity, Engines};
use crate::{Entry, EntryKind, Existing, ExtractOptions, FileState, Notice, NoticeKind, Result};

/// Restores every entry under `directory`, which is made if it is missing.
///
/// Entries that are not restored exactly are passed to `notify`, and the job goes on.
/// After an error, every file that was restored is whole.
pub fn extract(
    input: Input,
    directory: &Path,
    options: &ExtractOptions,
    notify: &mut dyn FnMut(Notice),
) -> Result<Summary> {
    let archive = Archive::open(input)?;
    let engines = Engines::open(options.engine)?;
    let destination = Destination::open(directory)?;
    let restorer = || Restorer::new(&destination, options.existing == Existing::Overwrite);
    let mut notify = |notice: Notice| {
        if options.existing != Existing::Skip || !matches!(notice.kind, NoticeKind::Exists) {
            notify(notice);
        }
    };

    let mut preparer = Preparer { restorer: restorer(), directories: Vec::new(), open: None };
    let mut finisher = restorer();
    let summary = decode_all(
        &archive,
        &engines,
        Activity::Write,
        |record| preparer.prepare(record),
        |job, content| job.write(&mut restorer(), content),
        |mut job| {
            job.finish(&mut finisher);
            job.notices.into_iter().for_each(&mut notify);
            Ok(())
        },
    );

    // Dropping an unfinished file removes it, which its directory must still allow.
    drop(preparer.open);
    let mut directories = preparer.directories;
    // Deepest first, since a parent's mode may bar the way to its children.
    directories.sort_by(|(a, _), (b, _)| a.name.cmp(&b.name));
    for (entry, is_new) in directories.iter().rev() {
        if let Err(kind) = finisher.finish_directory(entry, *is_new) {
            notify(Notice::new(entry.path(), kind));
        }
    }
    summary
}

struct OpenFile<'a> {
    entry: Entry,
    file: LargeFile<'a>,
    has_failed: AtomicBool,
}

#[derive(Default)]
enum Step<'a> {
    #[default]
    Nothing,
    SmallFiles(Vec<Entry>),
    Piece(Arc<OpenFile<'a>>, u64),
    Close(Arc<OpenFile<'a>>, Entry),
}

#[derive(Default)]
struct Job<'a> {
    step: Step<'a>,
    notices: Vec<Notice>,
}

impl Job<'_> {
    fn note(&mut self, entry: &Entry, result: Result<(), NoticeKind>) {
        self.notices.extend(result.err().map(|kind| Notice::new(entry.path(), kind)));
    }

    /// Restores a file unless it is incomplete, and says what is amiss with it.
    fn restore_file(&mut self, entry: &Entry, restore: impl FnOnce() -> Result<(), NoticeKind>) {
        match (entry.state != FileState::Incomplete).then(restore) {
            Some(Err(kind)) => return self.note(entry, Err(kind)),
            Some(Ok(())) if entry.mode & PRIVILEGE_BITS != 0 => self.note(entry, Err(NoticeKind::PrivilegeDropped)),
            _ => {}
        }
        self.notices.extend(state_notice(entry));
    }

    fn write(&mut self, restorer: &mut Restorer, mut content: &[u8]) {
        match mem::take(&mut self.step) {
            Step::SmallFiles(files) => {
                for file in files {
                    let own;
                    (own, content) = content.split_at(file.size as usize);
                    self.restore_file(&file, || restorer.small_file(&file, own));
                }
            }
            Step::Piece(open, offset) => {
                if !open.has_failed.load(Ordering::Relaxed)
                    && let Err(kind) = open.file.write(offset, content)
                    && !open.has_failed.swap(true, Ordering::Relaxed)
                {
                    self.note(&open.entry, Err(kind));
                }
            }
            later => self.step = later,
        }
    }

    /// Runs in order, so every piece of a closing file has been checked and written.
    fn finish(&mut self, restorer: &mut Restorer) {
        if let Step::Close(open, entry) = mem::take(&mut self.step)
            && !open.has_failed.load(Ordering::Relaxed)
        {
            self.restore_file(&entry, || restorer.finish_large_file(&open.file, &entry));
        }
    }
}

struct Preparer<'a> {
    restorer: Restorer<'a>,
    /// Each directory, and whether this job made it.
    directories: Vec<(Entry, bool)>,
    /// `None` also while the open file is being passed over.
    open: Option<Arc<OpenFile<'a>>>,
}

impl<'a> Preparer<'a> {
    fn prepare(&mut self, record: &mut Record) -> Job<'a> {
        let step = match record {
            Record::Group(table, _) => return self.prepare_group(mem::take(table)),
            Record::Piece(_, offset) => self.open.clone().map(|open| Step::Piece(open, *offset)),
            Record::Closed(entry) => self.open.take().map(|open| Step::Close(open, entry.clone())),
            Record::End(_) => None,
        };
        Job { step: step.unwrap_or_default(), notices: Vec::new() }
    }

    fn prepare_group(&mut self, table: EntryTable) -> Job<'a> {
        let (mut job, mut files) = (Job::default(), Vec::new());
        for entry in table.closed {
            if let Some(target) = entry.link_target() {
                job.note(&entry, self.restorer.symlink(&entry, target));
            } else if entry.kind == EntryKind::Directory {
                match self.restorer.begin_directory(&entry) {
                    Ok(is_new) => self.directories.push((entry, is_new)),
                    Err(kind) => job.note(&entry, Err(kind)),
                }
            } else {
                files.push(entry);
            }
        }
        if let Some(entry) = table.open {
            match self.restorer.begin_large_file(&entry) {
                Ok(file) => self.open = Some(Arc::new(OpenFile { entry, file, has_failed: false.into() })),
                Err(kind) => job.note(&entry, Err(kind)),
            }
        }
        Job { step: Step::SmallFiles(files), ..job }
    }
}
