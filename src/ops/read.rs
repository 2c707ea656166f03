//! Streams the entries of an archive to the caller.

use crate::api::{Notice, ReadOptions, Result};
use crate::engine::Engine;
use crate::reader::archive::Archive;
use crate::reader::catalog::latest::replaced_entries;
use crate::reader::decode::ReadJob;
use crate::reader::decode::entries::Entries;
use crate::reader::select::Selection;
use crate::storage::Input;

/// Lets `visit` go through the selected entries in order, while later blocks are decoded on other threads.
///
/// If a path occurs twice, both entries are visited, and the last is the one that counts.
///
/// ```
/// use warpack::{CreateOptions, Input, Output, ReadOptions};
///
/// let mut archive = Vec::new();
/// warpack::create(Output::writer(&mut archive), &["Cargo.toml"], &CreateOptions::default(), &mut |_| {})?;
/// warpack::read(Input::reader(&archive[..]), &ReadOptions::default(), &mut |_| {}, |entries| {
///     while let Some(entry) = entries.next_entry()? {
///         let text = std::io::read_to_string(&mut *entries).unwrap();
///         assert_eq!(text, std::fs::read_to_string(entry.path()).unwrap());
///     }
///     Ok(())
/// })?;
/// # Ok::<(), warpack::Error>(())
/// ```
pub fn read<T>(
    input: Input,
    options: &ReadOptions,
    notify: &mut dyn FnMut(Notice),
    visit: impl FnOnce(&mut Entries) -> Result<T>,
) -> Result<T> {
    Engine::new(options.engine).read(input, options, notify, visit)
}

impl Engine {
    /// [`read`], on this engine.
    pub fn read<T>(
        &self,
        input: Input,
        options: &ReadOptions,
        notify: &mut dyn FnMut(Notice),
        visit: impl FnOnce(&mut Entries) -> Result<T>,
    ) -> Result<T> {
        let mut job = ReadJob::open(self, input, options)?;
        job.use_index()?;
        job.in_order(notify, visit).map(|(visited, _)| visited)
    }

    /// Like [`read`](Self::read), for an archive that is open. Of several entries with one path, only the last is
    /// visited. The archive's own keys and bases count, and not those of `options`.
    pub fn read_archive<T>(
        &self,
        archive: &Archive,
        options: &ReadOptions,
        notify: &mut dyn FnMut(Notice),
        visit: impl FnOnce(&mut Entries) -> Result<T>,
    ) -> Result<T> {
        let (source, options) = archive.for_job(options)?;
        let mut selection = Selection::new(&options)?;
        selection.pass_over(replaced_entries(&source)?);
        let mut job = ReadJob::of(self, source.into(), &options, selection)?;
        job.use_index()?;
        job.in_order(notify, visit).map(|(visited, _)| visited)
    }
}
