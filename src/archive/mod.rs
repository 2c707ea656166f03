//! The jobs that read an archive, and the types that all jobs share.

pub(crate) mod cat;
mod compare;
mod extract;
mod info;
mod list;
mod member;
pub(crate) mod remove;
mod verify;

use std::io::{Read, Write};
use std::path::Path;

pub use cat::cat;
pub use compare::{Difference, DifferenceKind, compare};
pub use extract::extract;
pub use info::{ArchiveInfo, BlockInfo, info};
pub use list::list;
pub use member::{Archive, MemberReader};
pub use verify::verify;

use crate::read::reading::Reading;
use crate::read::select::Selection;
use crate::{Entries, Notice, ReadOptions, Result, Usage};

/// Where an archive is read from.
#[non_exhaustive]
pub enum Input<'a> {
    /// Made by [`Input::path`].
    #[non_exhaustive]
    Path(&'a Path),
    /// This process's standard input, unless that is a terminal.
    StandardInput,
    /// Made by [`Input::reader`].
    #[non_exhaustive]
    Reader(Box<dyn Read + Send + 'a>),
}

impl<'a> Input<'a> {
    /// A file, FIFO or device.
    pub fn path(path: &'a (impl AsRef<Path> + ?Sized)) -> Self {
        Self::Path(path.as_ref())
    }

    /// Any stream.
    pub fn reader(reader: impl Read + Send + 'a) -> Self {
        Self::Reader(Box::new(reader))
    }
}

/// Where an archive is written to.
#[non_exhaustive]
pub enum Output<'a> {
    /// Made by [`Output::path`].
    #[non_exhaustive]
    Path(&'a Path),
    /// This process's standard output, unless that is a terminal.
    StandardOutput,
    /// Made by [`Output::writer`].
    #[non_exhaustive]
    Writer(Box<dyn Write + 'a>),
}

impl<'a> Output<'a> {
    /// A file, which appears only once it is whole; or a FIFO or device, which is written directly.
    pub fn path(path: &'a (impl AsRef<Path> + ?Sized)) -> Self {
        Self::Path(path.as_ref())
    }

    /// Any stream.
    pub fn writer(writer: impl Write + 'a) -> Self {
        Self::Writer(Box::new(writer))
    }
}

/// What a finished job handled.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The entries written or selected.
    pub entries: u64,
    /// The sizes of their files, links and duplicates included.
    pub data_size: u64,
    /// The archive's own size.
    pub archive_size: u64,
    /// The hardware used.
    pub usage: Usage,
}

/// Lets `visit` go through the selected entries in order, while later blocks are decoded on other threads.
///
/// Of a path that occurs twice, both entries come, and the last is the one that counts.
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
    let mut reading = Reading::open(input, options, Selection::new(options)?)?;
    reading.use_index()?;
    reading.in_order(notify, visit).map(|(visited, _)| visited)
}
