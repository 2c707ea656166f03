//! Writes one file of an archive to a stream.

mod several;

use std::io::Write;
use std::ops::Range;
use std::path::Path;

use crate::api::setting::IS_A_LINK;
use crate::api::{Entry, EntryKind, Error, FileState, Notice, NoticeKind, ReadOptions, Result};
use crate::engine::Engine;
use crate::format::header::Header;
use crate::reader::decode::entries::{Entries, copy};
use crate::reader::decode::{ReadJob, Rereads};
use crate::storage::Input;

pub use several::CatOptions;

/// Writes to `out` the bytes of the file at `path` that lie in `range`. It stops where they are lost to damage.
///
/// If there is no such file, or it is incomplete, `notify` is told. The selection in `options` is not used.
pub fn cat(
    input: Input,
    path: &Path,
    range: Range<u64>,
    out: &mut dyn Write,
    options: &ReadOptions,
    notify: &mut dyn FnMut(Notice),
) -> Result<()> {
    let job = ReadJob::of_file(&Engine::new(options.engine), input, options, (path, range))?;
    write_last_entry(job, path, out, notify)
}

impl Engine {
    /// [`cat`], on this engine. A missing file is [`Error::NotFound`] here, and no notice.
    pub fn cat(
        &self,
        input: Input,
        path: &Path,
        range: Range<u64>,
        out: &mut dyn Write,
        options: &ReadOptions,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<()> {
        let is_found = write_if_found(ReadJob::of_file(self, input, options, (path, range))?, path, out, notify)?;
        if is_found { Ok(()) } else { Err(Error::NotFound(path.into())) }
    }
}

/// Like `write_last_entry`, but returns whether there is such an entry, and gives no notice if there is none.
fn write_if_found(job: ReadJob, path: &Path, out: &mut dyn Write, notify: &mut dyn FnMut(Notice)) -> Result<bool> {
    let mut is_found = true;
    let notify = &mut |notice: Notice| match notice.kind {
        NoticeKind::NoMatch => is_found = false,
        _ => notify(notice),
    };
    write_last_entry(job, path, out, notify).map(|()| is_found)
}

/// Runs a job on the one file at `path`.
fn write_last_entry(mut job: ReadJob, path: &Path, out: &mut dyn Write, notify: &mut dyn FnMut(Notice)) -> Result<()> {
    let range = job.window.clone();
    // A damaged header must still be reported, which the job below does.
    if job.index.is_some() && job.file.is_none() && job.source.header_damage.is_none() {
        job.source.notices().into_iter().chain([Notice::new(path, NoticeKind::NoMatch)]).for_each(notify);
        return Ok(());
    }
    // Without the index, only the archive's end shows which entry of that name is the last.
    let must_wait = job.file.is_none() && job.source.header.has(Header::NAMES_MAY_REPEAT);
    if must_wait {
        (job.rereads, job.window) = (Rereads::SharedOrSelected, 0..u64::MAX);
    }
    let written = job.in_order(notify, |entries| {
        let mut last = None;
        while let Some(entry) = entries.next_entry()? {
            if must_wait {
                last = entries.set_aside()?;
            } else {
                entries.keeps_shared = false;
                write_file(entries, &entry, &range, out)?;
            }
        }
        let Some(member) = last else { return Ok(()) };
        let entry = member.entry().clone();
        entries.revisit(member);
        write_file(entries, &entry, &range, out)
    });
    written.map(drop)
}

pub(super) fn write_file(entries: &mut Entries, entry: &Entry, range: &Range<u64>, out: &mut dyn Write) -> Result<()> {
    if !entry.is_file() {
        let reason = match entry.kind {
            EntryKind::Directory => "it is a directory",
            EntryKind::Symlink(_) => IS_A_LINK,
            _ => "it is not a regular file",
        };
        (entries.decoded.damage_log.notify)(Notice::new(entry.path(), NoticeKind::Skipped(reason)));
        return Ok(());
    }
    if entry.state == FileState::Incomplete {
        return entries.finish().map(drop);
    }
    entries.skip(range.start);
    let is_whole = copy(entries, range.end.saturating_sub(range.start), out, "output".as_ref())?.is_some();
    entries.finish()?;
    if is_whole { Ok(()) } else { Err(entries.loss()) }
}
