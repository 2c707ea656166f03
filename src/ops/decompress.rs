//! Gives back the file that an archive of one file holds, as a compressor would.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::io::Errno;

use super::cat::write_file;
use super::extract::{OnlyFile, not_one_file, restore_and_finish};
use crate::api::{Error, Existing, ExtractOptions, IoContext, Notice, Result, Summary, catch_damage};
use crate::engine::Engine;
use crate::reader::decode::ReadJob;
use crate::storage::address::Address;
use crate::storage::new_file::FilePolicy;
use crate::storage::output::Target;
use crate::storage::{Input, Output};
use crate::tree::restore::own_archive::OwnArchive;

impl Engine {
    /// Writes the content of an archive's only file to `output`, whatever its stored path.
    ///
    /// A regular file is made as [`extract`](crate::extract) makes it, with its holes and metadata, but with no rights for
    /// a group or for others that cannot read the archive. Any other output also
    /// takes several files, one after another. Anything else in the archive is an [`Error::Usage`].
    pub fn decompress(
        &self,
        input: Input,
        output: Output,
        options: &ExtractOptions,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<Summary> {
        let own_archive = OwnArchive::of(&input);
        let mut job = ReadJob::open(self, input, &options.read)?;
        job.pass_over_replaced()?;
        let overwrite = options.existing == Existing::Overwrite;
        let path = match output {
            Output::Path(path) if is_regular_or_new(path, options)? => path,
            other => return write_contents(job, other, options, notify),
        };
        if !overwrite && path.symlink_metadata().is_ok() {
            return Err(Error::Exists(path.into()));
        }
        let is_whole_file = !job.source.is_stream() && !job.selection.is_partial();
        if is_whole_file && catch_damage(job.source.trailer())?.is_ok_and(|trailer| trailer.entry_count != 1) {
            return Err(not_one_file(&job.source.name));
        }
        let directory = Path::new(".").join(path.parent().unwrap_or(path));
        let name = path.file_name().filter(|_| directory.is_dir()).ok_or(Errno::NOENT).or_cannot("write", path)?;
        let archive_mode = job.source.places.files.first().map_or(0o777, |file| file.status.mode);
        let denied: u32 = [0o070, 0o007].into_iter().filter(|class| archive_mode & class & 0o444 == 0).sum();
        let only_file = OnlyFile { name: name.as_bytes(), allowed_mode: !denied };
        restore_and_finish(job, own_archive, (&directory, Some(only_file)), options, notify)
    }
}

fn is_regular_or_new(path: &Path, options: &ExtractOptions) -> Result<bool> {
    let is_local = matches!(Address::of(path, &options.read.remote)?, Address::File(_));
    // A link such as `/dev/stdout` must be written through, and not replaced.
    Ok(is_local && path.symlink_metadata().map_or(true, |found| found.is_file()))
}

fn write_contents(
    job: ReadJob,
    output: Output,
    options: &ExtractOptions,
    notify: &mut dyn FnMut(Notice),
) -> Result<Summary> {
    let overwrite = options.existing == Existing::Overwrite;
    let policy = FilePolicy { overwrite, sync: options.sync, edited: None, volume_size: None };
    let mut target = Target::open(output, policy, &options.read.remote, &job.source.control)?;
    target.refuse_inputs(&job.places())?;
    let ((), summary) = job.in_order(notify, |entries| {
        while let Some(entry) = entries.next_entry()? {
            if !entry.is_file() {
                return Err(not_one_file(&entries.decoded.source.name));
            }
            write_file(entries, &entry, &(0..u64::MAX), &mut target.sink)?;
        }
        Ok(())
    })?;
    target.commit(options.sync).map(|()| summary)
}
