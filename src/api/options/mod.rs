//! The options of each job. Start from `default()` and set the fields that matter.

mod coding;
mod overrides;
mod protection;
mod size;

use std::path::{Path, PathBuf};

use super::{Control, Keys, Remote};

pub(crate) use coding::BLOCK_SIZES;
pub use coding::{BlockSize, Codec, Compression, DeviceChoice, EngineOptions, Level};
pub use overrides::{EntryOverrides, parse_group, parse_user};
pub(crate) use protection::KeySource;
pub use protection::{Encryption, Parity, Recipient, VolumeSize};
pub use size::parse_size;

/// The exclude patterns for the directories and files of version control, as GNU tar's `--exclude-vcs` has them.
pub fn version_control_patterns() -> Vec<String> {
    let names = "CVS .cvsignore RCS SCCS .git .gitignore .gitattributes .gitmodules .svn .arch-ids {arch} =RELEASE-ID \
        =meta-update =update .bzr .bzrignore .bzrtags .hg .hgignore .hgtags _darcs";
    names.split(' ').map(String::from).collect()
}

/// The options that decide which files are found under the given paths.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct WalkOptions {
    /// The directory that the paths are relative to, if not the current one.
    pub directory: Option<PathBuf>,
    /// Leaves out the stored paths that match these lines in gitignore syntax.
    pub exclude: Vec<String>,
    /// Leaves out `.git`, and what a repository's ignore files name.
    pub gitignore: bool,
    /// Of a directory that a `CACHEDIR.TAG` marks as a cache, stores only that tag.
    pub exclude_caches: bool,
    /// Stores a directory without its contents.
    pub no_recursion: bool,
    /// Stores what a symbolic link leads to, instead of the link.
    pub dereference: bool,
    /// Stores a mount point without its contents.
    pub one_file_system: bool,
    /// Stores the given paths in sorted order, so that the order in which they are given changes no byte.
    pub sort: bool,
}

impl WalkOptions {
    /// Whether a directory may hold more than is stored of it.
    pub(crate) fn may_leave_out(&self) -> bool {
        // Every field is named, so that a new one cannot be forgotten here.
        let Self {
            exclude,
            gitignore,
            exclude_caches,
            no_recursion,
            one_file_system,
            directory: _,
            dereference: _,
            sort: _,
        } = self;
        !exclude.is_empty() || *gitignore || *exclude_caches || *no_recursion || *one_file_system
    }

    /// Where a given path is on the disk.
    pub(crate) fn source_of(&self, path: &Path) -> PathBuf {
        self.directory.as_ref().map_or_else(|| path.to_owned(), |directory| directory.join(path))
    }
}

/// Options of the jobs that write an archive.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CreateOptions {
    /// The hardware to use.
    pub engine: EngineOptions,
    /// How blocks are compressed.
    pub compression: Compression,
    /// Which files are found under the given paths.
    pub walk: WalkOptions,
    /// Makes [`create`](crate::create) store standard input too, last, as a file of this name.
    pub stdin_name: Option<PathBuf>,
    /// Whether the archive may replace a file.
    pub overwrite: bool,
    /// Returns only when the archive and its name are on the disk.
    pub sync: bool,
    /// Decodes each block on the CPU before it is written.
    pub verify: bool,
    /// Reads sources without mapping them.
    pub no_mmap: bool,
    /// Stores the content of each duplicate again, instead of a reference to its origin.
    pub no_dedup: bool,
    /// Stores runs that repeat earlier data only once, and an array that resembles an earlier one as its difference.
    /// A `base` implies this, and so do levels 10 and up without `no_dedup`. warpack 1.0 cannot read the result.
    pub long: bool,
    /// Makes [`create`](crate::create) store only what this archive and its own bases lack.
    pub base: Option<PathBuf>,
    /// Compares every file with its counterpart in the `base`, even if its size and time are unchanged.
    pub checksum: bool,
    /// [Where else to look](ReadOptions::base_paths) for the bases of the archives that the job reads.
    pub base_paths: Vec<PathBuf>,
    /// Where arrays and archives that come as streams are kept; by default, the system's temporary directory.
    pub temp_dir: Option<PathBuf>,
    /// Drops owners, attributes and link identity, makes modes 644 or 755, and clamps times to this
    /// many seconds since 1970.
    pub reproducible: Option<i64>,
    /// The prefix, time and owner of all entries. Edits, clusters and `remove_sources` refuse these.
    pub overrides: EntryOverrides,
    /// Makes [`create`](crate::create) sync the archive, read it back, and then remove each source that is equal to
    /// its entry and still unchanged. The output must be a regular file, and `reproducible` must not be set.
    pub remove_sources: bool,
    /// Adds parity, with which damage can be [repaired](crate::repair). An edit keeps the parity of its inputs by default.
    pub parity: Option<Parity>,
    /// Encrypts the archive. By default, one that is made from an encrypted archive or base opens as that does.
    pub encryption: Option<Encryption>,
    /// What opens the archives that the job reads. A passphrase in `encryption` is tried too.
    pub keys: Keys,
    /// Cuts the archive into the files `PATH.001`, `PATH.002` and so on. The output must be a path.
    pub volume_size: Option<VolumeSize>,
    /// Reaches the archives that are named by URLs.
    pub remote: Remote,
    /// Watches and stops the job.
    pub control: Control,
}

impl CreateOptions {
    /// The options for reading this job's inputs, or its result.
    pub(crate) fn for_reading(&self) -> ReadOptions {
        let mut keys = self.keys.clone();
        keys.likely = self.encryption.as_ref().and_then(Encryption::passphrase).cloned();
        ReadOptions {
            engine: self.engine,
            temp_dir: self.temp_dir.clone(),
            base_paths: self.base_paths.clone(),
            keys,
            remote: self.remote.clone(),
            control: self.control.clone(),
            ..ReadOptions::default()
        }
    }
}

/// Options of the jobs that read an archive.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The hardware to use.
    pub engine: EngineOptions,
    /// The entries to handle, each with its subtree; all of them if this is empty. A selector is a
    /// path or, if no entry has that path, a glob in which `*` stops at `/`.
    pub selectors: Vec<PathBuf>,
    /// Leaves out the paths that match these lines in gitignore syntax.
    pub exclude: Vec<String>,
    /// Where the reader of a stream keeps data that may be needed again; by default, the system's temporary directory.
    pub temp_dir: Option<PathBuf>,
    /// The archive's bases, or directories that hold them, if they are not where it has recorded them.
    pub base_paths: Vec<PathBuf>,
    /// What opens the archive and its bases, if they are encrypted.
    pub keys: Keys,
    /// Reaches the archive and the bases that are named by URLs.
    pub remote: Remote,
    /// Watches and stops the job.
    pub control: Control,
}

/// What extraction does where a file already exists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Existing {
    /// Keeps the file, and gives a notice.
    #[default]
    Report,
    /// Keeps the file silently.
    Skip,
    /// Replaces the file once the new one is completely written.
    Overwrite,
}

/// Options of [`extract`](crate::extract).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ExtractOptions {
    /// What to read, and how.
    pub read: ReadOptions,
    /// What to do where a file already exists.
    pub existing: Existing,
    /// Also restores owners, setuid and setgid bits, device nodes and privileged attributes.
    pub preserve_all: bool,
    /// Restores owners by number alone, and not first by name.
    pub numeric_owner: bool,
    /// Also writes damaged and incomplete files, under a marked name and with zeros in the gaps.
    pub keep_damaged: bool,
    /// Stops before the output exceeds this size. Directories, links and attributes count only beyond an allowance.
    pub max_size: Option<u64>,
    /// Drops this many leading parts of each path, and leaves out an entry if no part remains.
    pub strip_components: usize,
    /// Where a directory is due, follows a symbolic link to another directory inside the destination, and keeps it.
    pub keep_directory_symlink: bool,
    /// Returns only when all that was written is on the disk.
    pub sync: bool,
}
