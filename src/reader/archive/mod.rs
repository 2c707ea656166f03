//! Offers an open archive as a value that any thread can list and read.

pub(crate) mod destination;
mod entries;
mod links;
pub(crate) mod load;
mod member;

use std::collections::HashSet;
use std::fmt;
use std::io;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustix::io::Errno;

use super::bases::Bases;
use super::catalog::index::{Index, MAX_LOOKUP_READ};
use super::catalog::link_counts::LinkCounts;
use super::catalog::lookup::Catalog;
use super::content::sources::SourceBlocks;
use super::records::record::Member;
use crate::api::path::{as_path, join, stored_name};
use crate::api::{Control, Entry, EntryKind, Error, IoContext, Notice, ReadOptions, Result};
use crate::frames::reader::FrameReader;
use crate::storage::Storage;
use crate::storage::address::Address;
use crate::storage::input::{Opened, SharedInput};
use crate::storage::object::ranges_ignored;
use entries::EntryIterator;

pub use member::MemberReader;

const DEFAULT_CACHE_SIZE: usize = 128 << 20;
/// This holds the pages of more than a million entries.
const DEFAULT_INDEX_CACHE_SIZE: usize = 512 << 20;

/// An archive that is opened by its index, like a read-only file system.
///
/// It is `Send` and `Sync`. Clones are cheap, and share the storage and one cache of decoded blocks. Blocks are decoded
/// on the CPU, by the thread that first needs them.
///
/// A path may start with `./` or `/`, and `..` in it undoes the part before. If several entries have one path, the last
/// counts. Only [`canonicalize`](Self::canonicalize) follows symbolic links. A directory that only the paths of other
/// entries imply is a directory too, with the metadata of [`Entry::new`].
///
/// ```
/// use std::io::Read;
///
/// let scratch = tempfile::tempdir()?;
/// let path = scratch.path().join("a.wpk");
/// warpack::create(warpack::Output::path(&path), &["kernels", "Cargo.toml"], &Default::default(), &mut |_| {})?;
///
/// let archive = warpack::Archive::open(&path)?;
/// for entry in archive.read_dir("kernels")? {
///     let mut text = String::new();
///     archive.open_file(entry.path())?.read_to_string(&mut text)?;
///     assert_eq!(text.len() as u64, entry.size);
/// }
/// let mut word = [0; 7];
/// archive.open_file("Cargo.toml")?.read_at(1, &mut word)?;
/// assert_eq!(&word, b"package");
/// # Ok::<(), warpack::Error>(())
/// ```
#[derive(Clone)]
pub struct Archive(Arc<OpenArchive>);

/// The state that the clones of an `Archive` share.
struct OpenArchive {
    input: SharedInput,
    options: ReadOptions,
    source: FrameReader<'static>,
    catalog: Catalog,
    link_counts: LinkCounts,
    blocks: SourceBlocks,
    /// The data offsets that later entries refer to, once `entries` has seen them all. These are more exact than the
    /// rows' marks, since a writer that cannot look ahead marks every file as shared.
    reused: OnceLock<HashSet<u64>>,
}

// Nothing that a panic interrupts is left half done: a page or a block is published only once it is whole.
impl UnwindSafe for Archive {}
impl RefUnwindSafe for Archive {}

impl Archive {
    /// Opens an archive that is a regular file or a set of volumes, and checks the checksums of its whole index.
    ///
    /// Fails if the index is damaged; [`extract`](crate::extract) and [`read`](crate::read) can do without it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &ReadOptions::default())
    }

    /// Like [`open`](Self::open), with the `keys`, the `base_paths` and the `remote` of `options`.
    pub fn open_with(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Self> {
        let archive = Self::open_lazily(path, options)?;
        archive.0.catalog.index.check_pages(&archive.0.source, MAX_LOOKUP_READ).map(|()| archive)
    }

    /// Like [`open_with`](Self::open_with), but the index is read only as lookups need it, as with [`new`](Self::new).
    pub fn open_lazily(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Self> {
        let address = Address::of(path.as_ref(), &options.remote)?;
        Self::of(Opened::archive_at(&address, &Control::default())?, &address.name(), options)
    }

    /// Opens an archive in memory, or in any other storage that is not a stream.
    ///
    /// The pages that list the entries are read and checked only when they are needed, so any lookup may find damage.
    /// With a [`FileStorage`](crate::FileStorage), this opens a file in the same way.
    pub fn new(storage: impl Storage + 'static) -> Result<Self> {
        Self::with_bases(storage, &[])
    }

    /// Like [`new`](Self::new), with [further places](crate::ReadOptions::base_paths) to look for the archive's bases.
    ///
    /// However an archive is opened, a base that is missing is an error only for a read that needs it.
    pub fn with_bases(storage: impl Storage + 'static, base_paths: &[PathBuf]) -> Result<Self> {
        Self::with_options(storage, &ReadOptions { base_paths: base_paths.into(), ..ReadOptions::default() })
    }

    /// Like [`new`](Self::new), with the `keys` and the `base_paths` of `options`.
    pub fn with_options(storage: impl Storage + 'static, options: &ReadOptions) -> Result<Self> {
        Self::of(Opened::Storage(Box::new(storage)), "".as_ref(), options)
    }

    pub(crate) fn of(opened: Opened<'static>, name: &Path, options: &ReadOptions) -> Result<Self> {
        let input = SharedInput::new(opened, name)?;
        let source =
            FrameReader::locked(Opened::Shared(input.clone()), name, &Control::default())?.unlocked(&options.keys)?;
        if source.is_stream() {
            let cause = if source.places.objects.is_empty() { Errno::SPIPE.into() } else { ranges_ignored() };
            return Err(Error::io(&source.name, "seek", cause));
        }
        let catalog = Catalog::new(Index::open(&source)?, DEFAULT_INDEX_CACHE_SIZE);
        let blocks = SourceBlocks::new(Bases::find(&source, options)?, DEFAULT_CACHE_SIZE, source.temp_space(options));
        Ok(Self(Arc::new(OpenArchive {
            input,
            options: options.clone(),
            source,
            catalog,
            link_counts: LinkCounts::default(),
            blocks,
            reused: OnceLock::new(),
        })))
    }

    /// Opens the same storage again, even if its file has since been renamed or replaced. The result shares no cache and
    /// no lock with this archive, so the child of a `fork` can use it whatever the parent's threads were doing.
    pub fn reopen(&self) -> Result<Self> {
        Self::of(Opened::Shared(self.0.input.clone()), &self.0.source.name, &self.0.options)
    }

    /// A reader of the same storage for a job, and the job's options with the keys and bases of this archive.
    pub(crate) fn for_job(&self, options: &ReadOptions) -> Result<(FrameReader<'static>, ReadOptions)> {
        let OpenArchive { input, options: own, source, .. } = &*self.0;
        let source = FrameReader::locked(Opened::Shared(input.clone()), &source.name, &options.control.begin_job())?;
        let ReadOptions { keys, base_paths, remote, .. } = own.clone();
        let options = ReadOptions { keys, base_paths, remote, ..options.clone() };
        Ok((source.unlocked(&options.keys)?, options))
    }

    /// What reading has shown of the archive and its bases so far, such as a missing volume or a need for repair.
    pub fn notices(&self) -> Vec<Notice> {
        self.0.source.notices().into_iter().chain(self.0.blocks.bases.notices()).collect()
    }

    /// Limits the cache of decoded data, for all clones. The default is 128 MiB. The last block is kept in any case.
    pub fn set_cache_size(&self, bytes: usize) {
        self.0.blocks.cache.set_capacity(bytes);
    }

    /// Limits the memory for index pages that lookups have read, for all clones. The default is 512 MiB, and an entry
    /// takes about 400 bytes. One page is kept in any case.
    pub fn set_index_cache_size(&self, bytes: usize) {
        self.0.catalog.set_capacity(bytes);
    }

    /// The entries in the archive's order, as [`list`](crate::list) gives them. Nothing follows an error.
    pub fn entries(&self) -> impl Iterator<Item = Result<Entry>> + Send {
        EntryIterator::new(&self.0)
    }

    /// The metadata of what is at `path`, or [`Error::NotFound`].
    ///
    /// A hard link names its file's first path, unless a later entry has taken that.
    pub fn stat(&self, path: impl AsRef<Path>) -> Result<Entry> {
        let OpenArchive { source, catalog, .. } = &*self.0;
        if let Some(member) = self.find(path.as_ref())? {
            return catalog.entry_of(source, member);
        }
        match resolved_name(path.as_ref()) {
            Some(name) if name.is_empty() || catalog.has_children(source, &name)? => Ok(implied_directory(&name)),
            _ => Err(Error::NotFound(path.as_ref().into())),
        }
    }

    /// What lies directly in the directory at `path`, sorted by name. The top level is `.` or the empty path.
    pub fn read_dir(&self, path: impl AsRef<Path>) -> Result<Vec<Entry>> {
        let (OpenArchive { source, catalog, .. }, directory) = (&*self.0, self.stat(&path)?);
        if !directory.is_directory() {
            return Err(Errno::NOTDIR).or_cannot("list", path.as_ref());
        }
        let child = |(leaf, member): (Vec<u8>, Option<Member>)| match member {
            Some(member) => catalog.entry_of(source, member),
            None => Ok(implied_directory(&join(directory.name_bytes(), &leaf))),
        };
        catalog.children(source, directory.name_bytes())?.into_iter().map(child).collect()
    }

    /// Opens the regular file at `path`. A missing path is [`Error::NotFound`], and any other type is [`Error::Io`].
    ///
    /// The reader keeps the archive open by itself.
    pub fn open_file(&self, path: impl AsRef<Path>) -> Result<MemberReader<'static>> {
        let path = path.as_ref();
        match self.find(path)? {
            Some(member) if member.entry().is_file() => MemberReader::new(self.clone(), member),
            _ if self.stat(path)?.is_directory() => Err(Errno::ISDIR).or_cannot("read", path),
            _ => Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file")).or_cannot("read", path),
        }
    }

    /// Like [`open_file`](Self::open_file), but for an entry of any type, and with `None` if there is none.
    ///
    /// The path is shortened as `create` shortens it: all up to its last `..` is dropped.
    pub fn member(&self, path: impl AsRef<Path>) -> Result<Option<MemberReader<'_>>> {
        let found = self.0.catalog.find(&self.0.source, &stored_name(path.as_ref()))?;
        found.map(|member| MemberReader::new(self.clone(), member)).transpose()
    }

    /// Tries the path as given before its stored form. Other writers may store a path such as `/a` or `../a`, which
    /// must not be mistaken for `a` if both are there.
    fn find(&self, path: &Path) -> Result<Option<Member>> {
        let OpenArchive { source, catalog, .. } = &*self.0;
        let given = path.as_os_str().as_encoded_bytes();
        match (catalog.find(source, given)?, resolved_name(path)) {
            (None, Some(name)) if name != given => catalog.find(source, &name),
            (found, _) => Ok(found),
        }
    }
}

impl fmt::Debug for Archive {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Archive").field("name", &self.0.source.name).finish_non_exhaustive()
    }
}

/// The stored path that `path` means, without `.` and `..`. `None` if it leads above the top level.
fn resolved_name(path: &Path) -> Option<Vec<u8>> {
    let mut name = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(part) => name.push(part),
            Component::ParentDir if !name.pop() => return None,
            _ => {}
        }
    }
    Some(name.into_os_string().into_encoded_bytes())
}

fn implied_directory(name: &[u8]) -> Entry {
    Entry::new(as_path(name), EntryKind::Directory)
}
