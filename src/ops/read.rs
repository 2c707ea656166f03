//! Streams the entries of an archive to the caller.

use std::ops::Range;

use crate::api::{Notice, ReadOptions, Result};
use crate::engine::Engine;
use crate::reader::archive::Archive;
use crate::reader::catalog::latest::replaced_entries;
use crate::reader::decode::ReadJob;
use crate::reader::decode::entries::Entries;
use crate::reader::decode::preview::Preview;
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

    /// Like [`read`](Self::read), but all threads first pass the files' content through `sieve`, so that `visit` has little
    /// left to do. [`Entries::next_part`] tells what was kept.
    ///
    /// `sieve` gets a whole file, which the flag tells, or one block of a larger one. It returns the ranges to keep, in
    /// order. It may not see all content. Unless the archive is a stream, only the last entry of each path is visited.
    ///
    /// ```
    /// use warpack::{ContentPart, Engine, Input, Output};
    ///
    /// let (engine, mut archive, mut found) = (Engine::default(), Vec::new(), Vec::new());
    /// engine.create(Output::writer(&mut archive), &["Cargo.toml", "build.rs"], &Default::default(), &mut |_| {})?;
    /// let sieve = |bytes: &[u8], _| Vec::from_iter(bytes.starts_with(b"[package]").then_some(1..8));
    /// engine.search(Input::storage(archive), &Default::default(), &mut |_| {}, sieve, |entries| {
    ///     while entries.next_entry()?.is_some() {
    ///         while let Some(part) = entries.next_part()? {
    ///             if let ContentPart::Kept(bytes) = part {
    ///                 found.extend_from_slice(bytes);
    ///             }
    ///         }
    ///     }
    ///     Ok(())
    /// })?;
    /// assert_eq!(found, b"package");
    /// # Ok::<(), warpack::Error>(())
    /// ```
    pub fn search<T>(
        &self,
        input: Input,
        options: &ReadOptions,
        notify: &mut dyn FnMut(Notice),
        sieve: impl Fn(&[u8], bool) -> Vec<Range<usize>> + Sync,
        visit: impl FnOnce(&mut Entries) -> Result<T>,
    ) -> Result<T> {
        let mut job = ReadJob::open(self, input, options)?;
        job.pass_over_replaced()?;
        job.in_order_with(Preview::Sift(&sieve), notify, visit).map(|(visited, _)| visited)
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
