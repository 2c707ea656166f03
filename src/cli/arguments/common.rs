//! Declares the groups of arguments that commands share, and turns them into the library's options. The doc comments on
//! fields are the help text.

use std::path::{Path, PathBuf};

use clap::Args;
use warpack::{
    BlockSize, Codec, Compression, CreateOptions, Error, Existing, ExtractOptions, Level, ReadOptions, Result,
    parse_size, version_control_patterns,
};

use super::protection::KeyArguments;
use crate::cli::in_the_way::refuse_own_input;
use crate::cli::{is_dash, list_files, variable};

#[derive(Args)]
pub struct ExcludeArguments {
    /// Leave out the paths that match PATTERN, in gitignore syntax
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<String>,
    /// Read such patterns from FILE, one a line
    #[arg(long, value_name = "FILE")]
    exclude_from: Vec<PathBuf>,
    /// Leave out the directories and files of version control, such as .git and .gitignore
    #[arg(long)]
    exclude_vcs: bool,
}

impl ExcludeArguments {
    pub fn patterns(self) -> Result<Vec<String>> {
        let files = self.exclude_from.iter().map(|file| list_files::patterns(file)).collect::<Result<Vec<_>>>()?;
        // The last match decides, so patterns from the command line go after those from files.
        let of_version_control = if self.exclude_vcs { version_control_patterns() } else { Vec::new() };
        Ok([of_version_control, files.concat(), self.exclude].concat())
    }

    pub fn standard_inputs(&self) -> usize {
        self.exclude_from.iter().filter(|file| is_dash(file)).count()
    }
}

#[derive(Args)]
pub struct SelectArguments {
    /// Only these paths or globs, each with its subtree
    #[arg(value_name = "SELECTOR")]
    selectors: Vec<PathBuf>,
    #[command(flatten)]
    exclude: ExcludeArguments,
}

impl SelectArguments {
    pub fn list_files(&self) -> &[PathBuf] {
        &self.exclude.exclude_from
    }

    pub fn apply(self, archives: &[&Path], keys: &KeyArguments, options: &mut ReadOptions) -> Result<()> {
        options.keys =
            keys.read(self.exclude.standard_inputs() + archives.iter().filter(|path| is_dash(path)).count())?;
        (options.selectors, options.exclude) = (self.selectors, self.exclude.patterns()?);
        Ok(())
    }
}

#[derive(Args)]
pub struct SourceArguments {
    /// What to store; . stores a directory's contents, and - standard input
    #[arg(required_unless_present = "files_from", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Read the paths relative to DIR
    #[arg(short = 'C', long, value_name = "DIR")]
    directory: Option<PathBuf>,
    /// Read more paths from FILE, or from standard input if it is -, one a line
    #[arg(long, value_name = "FILE")]
    files_from: Vec<PathBuf>,
    /// The paths in such a file end with a 0 byte
    #[arg(long, requires = "files_from")]
    null: bool,
    /// Store the PATH - under this name
    #[arg(long, value_name = "NAME")]
    stdin_name: Option<PathBuf>,
    #[command(flatten)]
    exclude: ExcludeArguments,
    /// Leave out .git, and what git would ignore
    #[arg(long)]
    gitignore: bool,
    /// Leave out the contents of directories that a CACHEDIR.TAG marks, except for that tag
    #[arg(long)]
    exclude_caches: bool,
    /// Store the paths in sorted order, so that the order in which they are given changes no byte
    #[arg(long, value_name = "ORDER", value_parser = ["name"], hide_possible_values = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "name")]
    sort: Option<String>,
    /// Store directories without their contents
    #[arg(long)]
    no_recursion: bool,
    /// Store what symbolic links lead to
    #[arg(long)]
    dereference: bool,
    /// Store mount points without their contents
    #[arg(long)]
    one_file_system: bool,
    /// Read files without mapping them
    #[arg(long)]
    no_mmap: bool,
    /// Sync the archive, read it back, and then remove each source that is proven to be in it
    #[arg(long)]
    remove_sources: bool,
}

impl SourceArguments {
    pub fn standard_inputs(&self) -> usize {
        self.paths.iter().chain(&self.files_from).filter(|path| is_dash(path)).count() + self.exclude.standard_inputs()
    }

    /// Sets the options, and returns all the paths, and those of them that were typed rather than read from a list.
    pub fn apply(self, archive: &Path, options: &mut CreateOptions) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        refuse_own_input(&[&self.files_from[..], &self.exclude.exclude_from].concat(), archive)?;
        let (dashes, mut paths): (Vec<_>, Vec<_>) = self.paths.into_iter().partition(|path| is_dash(path));
        if dashes.is_empty() != self.stdin_name.is_none() {
            return Err(Error::Usage("to store standard input, give both the PATH - and --stdin-name NAME".into()));
        }
        let typed = paths.clone();
        for file in &self.files_from {
            paths.extend(list_files::paths(file, self.null)?);
        }
        (options.stdin_name, options.no_mmap) = (self.stdin_name, self.no_mmap);
        options.remove_sources = self.remove_sources;
        let walk = &mut options.walk;
        (walk.directory, walk.exclude, walk.gitignore) = (self.directory, self.exclude.patterns()?, self.gitignore);
        (walk.no_recursion, walk.dereference, walk.one_file_system) =
            (self.no_recursion, self.dereference, self.one_file_system);
        (walk.exclude_caches, walk.sort) = (self.exclude_caches, self.sort.is_some());
        Ok((paths, typed))
    }
}

pub fn check_one_reader(readers: usize) -> Result<()> {
    if readers > 1 {
        Err(Error::Usage("standard input can be read only once, but - is given twice".into()))
    } else {
        Ok(())
    }
}

#[derive(Args)]
pub struct TargetArguments {
    /// Replace an existing file
    #[arg(long)]
    pub overwrite: bool,
    /// End only when the result is on the disk
    #[arg(long)]
    pub sync: bool,
}

#[derive(Args)]
pub struct WriteArguments {
    #[command(flatten)]
    compression: CompressionArguments,
    /// Store what repeats earlier data only once, and similar arrays as differences [default from level 10]
    #[arg(long, conflicts_with = "no_dedup")]
    long: bool,
    /// Store equal files each time
    #[arg(long)]
    no_dedup: bool,
    /// Drop owners, attributes and links, make modes 644 or 755, and clamp times to $SOURCE_DATE_EPOCH or 0
    #[arg(long)]
    reproducible: bool,
    /// Decode each block before it is written
    #[arg(long)]
    verify: bool,
    #[command(flatten)]
    target: TargetArguments,
}

impl WriteArguments {
    pub fn apply(self, options: &mut CreateOptions) -> Result<()> {
        (options.compression, options.no_dedup, options.verify) = (self.compression.into(), self.no_dedup, self.verify);
        (options.overwrite, options.sync) = (self.target.overwrite, self.target.sync);
        options.long = self.long;
        options.reproducible = self.reproducible.then(source_date_epoch).transpose()?;
        Ok(())
    }
}

fn source_date_epoch() -> Result<i64> {
    let seconds = variable("SOURCE_DATE_EPOCH").map_or(Ok(0), |text| text.parse());
    seconds.map_err(|_| Error::Usage("SOURCE_DATE_EPOCH must be a whole number of seconds since 1970".into()))
}

#[derive(Args)]
pub struct RestoreArguments {
    /// Replace existing files
    #[arg(long)]
    overwrite: bool,
    /// Keep existing files without a warning
    #[arg(long, conflicts_with = "overwrite")]
    skip_existing: bool,
    /// Drop the first N parts of each path
    #[arg(long, value_name = "N", default_value = "0")]
    strip_components: usize,
    /// Also restore owners, setuid and setgid bits, device nodes and privileged attributes
    #[arg(long)]
    preserve_all: bool,
    /// With --preserve-all, restore owners by number and not by name
    #[arg(long, requires = "preserve_all")]
    numeric_owner: bool,
    /// Also write damaged and incomplete files, as NAME.warpack-damaged
    #[arg(long)]
    keep_damaged: bool,
    /// Stop before the output adds up to more than SIZE; directories, links and attributes count beyond an allowance
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_size: Option<u64>,
    /// Where a directory is due, follow a symbolic link to another one inside the destination, and keep it
    #[arg(long)]
    keep_directory_symlink: bool,
    /// End only when the files are on the disk
    #[arg(long)]
    sync: bool,
}

impl RestoreArguments {
    pub fn into_options(self, read: ReadOptions) -> ExtractOptions {
        let mut options = ExtractOptions::default();
        options.existing = match (self.overwrite, self.skip_existing) {
            (true, _) => Existing::Overwrite,
            (_, true) => Existing::Skip,
            _ => Existing::Report,
        };
        (options.read, options.strip_components, options.max_size) = (read, self.strip_components, self.max_size);
        (options.preserve_all, options.numeric_owner) = (self.preserve_all, self.numeric_owner);
        (options.keep_damaged, options.sync) = (self.keep_damaged, self.sync);
        options.keep_directory_symlink = self.keep_directory_symlink;
        options
    }
}

#[derive(Args, Clone, Copy)]
pub struct CompressionArguments {
    /// How blocks are compressed: auto, store, huffman, lz, symbols, bitpack, planes or machine-code
    #[arg(long, default_value = "auto")]
    codec: Codec,
    /// From 1, fastest, to 19, smallest; about the size of zstd at that level; -N is the same
    #[arg(long, default_value = "3", value_name = "N")]
    level: Level,
    /// The most file data in one block, 4K to 16M [default: by level]
    #[arg(long, value_name = "SIZE", value_parser = parse_block_size)]
    block_size: Option<BlockSize>,
}

impl From<CompressionArguments> for Compression {
    fn from(arguments: CompressionArguments) -> Self {
        let mut compression = Self::default();
        (compression.codec, compression.level) = (arguments.codec, arguments.level);
        compression.block_size = arguments.block_size;
        compression
    }
}

fn parse_block_size(text: &str) -> Result<BlockSize> {
    BlockSize::new(parse_size(text)?)
}
