//! Streams the entries of an archive to the caller.

use crate::api::{Notice, ReadOptions, Result};
use crate::engine::Engine;
use crate::reader::decode::ReadJob;
use crate::reader::decode::entries::Entries;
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
}
