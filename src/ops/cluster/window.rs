//! Writes one worker's range of a huge file, into the hidden file that the plan has made.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use crate::api::{Activity, Error, ExtractOptions, IoContext, Notice, NoticeKind, Result, Summary};
use crate::format::index::BlockPlace;
use crate::ops::extract::names::strip;
use crate::ops::extract::open_destination;
use crate::reader::decode::ReadJob;
use crate::reader::decode::task::Consumer;
use crate::reader::records::record::Record;
use crate::sys::file::{holes, temporary};
use crate::tree::restore::Restorer;

struct WindowWriter {
    file: File,
    /// The data offset of the file's first byte.
    file_start: u64,
    /// The data offsets of the window.
    data: Range<u64>,
}

impl Consumer for WindowWriter {
    type TaskState = Option<io::Error>;
    type Preparer = ();

    const ACTIVITY: Activity = Activity::Write;

    fn consume(&self, _: &Record, failure: &mut Option<io::Error>, block: Option<(BlockPlace, &[u8])>) {
        let Some((place, original)) = block else { return };
        let data = place.overlap(&self.data);
        *failure = holes::write_sparsely(&self.file, data.start - self.file_start, &original[place.part(&data)]).err();
    }
}

/// `job` is on a window of one file, and `hidden_name` is beside that file's place in `directory`.
pub(super) fn fill_window(
    job: ReadJob,
    (directory, hidden_name): (&Path, &[u8]),
    options: &ExtractOptions,
    notify: &mut dyn FnMut(Notice),
) -> Result<Summary> {
    let lost = || Error::io(&job.source.name, "read", io::Error::other("its index no longer has the file"));
    let member = job.file.clone().ok_or_else(lost)?;
    let (name, path) =
        (member.entry().path(), strip(member.entry().name_bytes(), options.strip_components).ok_or_else(lost)?);
    let destination = open_destination(&job, None, directory, options)?;
    let file = Restorer::new(&destination).open_beside(path, hidden_name).map_err(|failure| match failure {
        NoticeKind::WriteFailed(cause) => Error::io(name, "write", cause),
        _ => Error::io(name, "write", io::Error::other("its directory has been replaced")),
    })?;
    let writer = WindowWriter { file, file_start: member.data_offset, data: member.data_within(&job.window) };
    let ((), summary) = job.run((&writer, ()), notify, |decoded| {
        while let Some(task) = decoded.next()? {
            task.state.map_or(Ok(()), Err).or_cannot("write", name)?;
        }
        decoded.damage_log.report(&member);
        Ok(())
    })?;
    let synced = if options.sync { writer.file.sync_all() } else { Ok(()) };
    synced.and_then(|()| Ok(temporary::close(writer.file)?)).or_cannot("write", name).map(|()| summary)
}
