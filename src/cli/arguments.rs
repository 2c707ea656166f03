//! Declares the commands and their arguments. The doc comments here are the help text.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Parser, Subcommand};
use warpack::{DeviceChoice, parse_size};

use super::options::{
    CompressionArguments, ExcludeArguments, RestoreArguments, SelectArguments, SourceArguments, TargetArguments,
    WriteArguments,
};
use super::protection_options::{KeyArguments, ProtectionArguments};
use super::sharing_options::{FetchArguments, IncrementArguments, ResultArguments, RewriteArguments};

const AFTER_HELP: &str = "\
Examples:
  warpack create backup.wpk project/      archive a directory
  warpack list -l backup.wpk              see what is in it
  warpack compare backup.wpk              check it against the originals
  warpack extract backup.wpk -C restored  get it back

An archive may be a URL: s3://BUCKET/KEY, and for reading also https:// or http://.

Exit status:
  0  done exactly
  1  finished, but some entries were skipped, refused, changed while read, not found or different,
     or the archive needs repair
  2  wrong usage
  3  input, output or device failure, a file in the way, a missing base, a wrong or missing key, or --max-size reached
  4  damaged, truncated, not an archive, or made for a later release";

/// A streaming file archiver that codes blocks on a GPU or a CPU, with identical bytes
#[derive(Parser)]
#[command(version, after_help = AFTER_HELP)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Where file data is coded: auto, cpu, gpu, opencl or opencl:N [default: $WARPACK_DEVICE, or auto]
    #[arg(long, global = true, display_order = 100)]
    pub device: Option<DeviceChoice>,
    /// Threads that read, code and write [default: one for each core]
    #[arg(short = 'j', long, global = true, value_name = "N", display_order = 100)]
    pub threads: Option<NonZeroUsize>,
    /// The most host memory for blocks and the coders' tables, such as 256M [default: half of the control group's limit]
    #[arg(long, global = true, value_name = "SIZE", value_parser = parse_size, display_order = 100)]
    pub memory: Option<u64>,
    /// The most memory to use on each device [default: 4G, or a quarter of the device's if that is less]
    #[arg(long, global = true, value_name = "SIZE", value_parser = parse_size, display_order = 100)]
    pub device_memory: Option<u64>,
    /// Without AWS_* credentials, ask the cloud for those of this instance or container
    #[cfg(feature = "remote")]
    #[arg(long, global = true, display_order = 100)]
    pub instance_role: bool,
    /// Print only warnings and errors
    #[arg(short, long, global = true, conflicts_with = "verbose", display_order = 100)]
    pub quiet: bool,
    /// Print each stage's busy time beside the wall time
    #[arg(short, long, global = true, display_order = 100)]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Archive files and directories
    #[command(
        visible_alias = "c",
        after_help = "\
Examples:
  warpack create src.wpk project/ --gitignore --exclude '*.log'
  warpack create logs.wpk logs/2025 --remove-sources
  warpack create data.wpk -C /srv/data . --level 9
  warpack create vault.wpk photos/ --encrypt --parity 5 --volume-size 4000M
  warpack create checkpoints.wpk run/ --long
  warpack create tuesday.wpk project/ --base monday.wpk
  pg_dump shop | warpack create dump.wpk - --stdin-name shop.sql
  warpack create - project/ | ssh host warpack extract -"
    )]
    Create {
        /// The archive to write, or - for standard output
        archive: PathBuf,
        #[command(flatten)]
        sources: SourceArguments,
        #[command(flatten)]
        increment: IncrementArguments,
        #[command(flatten)]
        write: WriteArguments,
        #[command(flatten)]
        protection: ProtectionArguments,
    },
    /// Add files to an archive, in place of any entries with their paths
    ///
    /// The result is a new archive, so those that have this one as their base no longer find it. --output keeps both.
    #[command(
        after_help = "Examples:\n  warpack add backup.wpk project/notes.md\n  warpack add run.wpk run/step9.pt --long"
    )]
    Add {
        /// The archive to change, or - for standard input
        archive: PathBuf,
        #[command(flatten)]
        sources: SourceArguments,
        #[command(flatten)]
        result: ResultArguments,
        #[command(flatten)]
        write: WriteArguments,
        #[command(flatten)]
        fetch: FetchArguments,
        #[command(flatten)]
        protection: ProtectionArguments,
    },
    /// Take entries out of an archive
    ///
    /// The result is a new archive, so those that have this one as their base no longer find it. --output keeps both.
    #[command(after_help = "Examples:\n  warpack delete backup.wpk project/.env 'project/*.log'")]
    Delete {
        /// The archive to change, or - for standard input
        archive: PathBuf,
        /// The paths or globs to delete, each with its subtree
        #[arg(required = true, value_name = "SELECTOR")]
        selectors: Vec<PathBuf>,
        #[command(flatten)]
        exclude: ExcludeArguments,
        #[command(flatten)]
        result: ResultArguments,
        #[command(flatten)]
        rewrite: RewriteArguments,
        #[command(flatten)]
        protection: ProtectionArguments,
    },
    /// Merge archives into one that needs no base; the last entry of a path counts
    #[command(
        after_help = "Examples:\n  warpack join all.wpk 2024.wpk 2025.wpk\n  warpack join alone.wpk incremental.wpk"
    )]
    Join {
        /// The archive to write, or - for standard output
        out: PathBuf,
        /// The archives to read; one may be - for standard input
        #[arg(required = true, value_name = "ARCHIVE")]
        archives: Vec<PathBuf>,
        #[command(flatten)]
        rewrite: RewriteArguments,
        #[command(flatten)]
        protection: ProtectionArguments,
    },
    /// Restore an archive's entries
    #[command(
        visible_alias = "x",
        after_help = "\
Examples:
  warpack extract backup.wpk -C restored
  warpack extract src.wpk 'project/*/README.md' project/docs --strip-components 1
  sudo warpack extract system.wpk -C /mnt --preserve-all"
    )]
    Extract {
        /// The archive to read, or - for standard input
        archive: PathBuf,
        #[command(flatten)]
        select: SelectArguments,
        /// Write into DIR, which is made if missing
        #[arg(short = 'C', long, value_name = "DIR", default_value = ".")]
        directory: PathBuf,
        #[command(flatten)]
        restore: RestoreArguments,
        #[command(flatten)]
        fetch: FetchArguments,
        #[command(flatten)]
        keys: KeyArguments,
    },
    /// Print an archive's paths, one a line
    #[command(
        visible_alias = "l",
        after_help = "\
Examples:
  warpack list -l backup.wpk project/src
  warpack list --json backup.wpk | jq 'select(.size > 1e6).path'"
    )]
    List {
        /// The archive to read, or - for standard input
        archive: PathBuf,
        #[command(flatten)]
        select: SelectArguments,
        /// Also show type, mode, owner, size and time (UTC)
        #[arg(short, long)]
        long: bool,
        /// Print one JSON object a line
        #[arg(long, conflicts_with = "long")]
        json: bool,
        #[command(flatten)]
        keys: KeyArguments,
    },
    /// Write one file of an archive to standard output
    #[command(after_help = "\
Examples:
  warpack cat src.wpk project/README.md
  warpack cat data.wpk table.csv --offset 1G --length 4K")]
    Cat {
        /// The archive to read, or - for standard input
        archive: PathBuf,
        /// The file's path in the archive
        path: PathBuf,
        /// Start at this byte
        #[arg(long, value_name = "N", default_value = "0", value_parser = parse_size)]
        offset: u64,
        /// Write at most this many bytes
        #[arg(long, value_name = "N", value_parser = parse_size)]
        length: Option<u64>,
        #[command(flatten)]
        fetch: FetchArguments,
        #[command(flatten)]
        keys: KeyArguments,
    },
    /// Show an archive as a read-only directory, until it is unmounted or this command is stopped
    #[cfg(feature = "mount")]
    #[command(after_help = "Examples:\n  warpack mount backup.wpk view/ &\n  fusermount3 -u view/")]
    Mount {
        /// The archive to show
        archive: PathBuf,
        /// An empty directory
        #[arg(value_name = "DIR")]
        directory: PathBuf,
        /// Let other users in, as far as the stored owners and modes allow
        #[arg(long)]
        allow_other: bool,
        /// A base of the archive, or a directory of them, if it is not found beside the archive; may be repeated
        #[arg(long, value_name = "PATH")]
        base: Vec<PathBuf>,
        #[command(flatten)]
        keys: KeyArguments,
    },
    /// Decode an archive and check every checksum
    #[command(after_help = "Examples:\n  warpack verify backup.wpk\n  warpack verify --json backup.wpk | jq .files")]
    Verify {
        /// The archive to read, or - for standard input
        archive: PathBuf,
        #[command(flatten)]
        select: SelectArguments,
        /// Print the damage as one JSON object
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        fetch: FetchArguments,
        #[command(flatten)]
        keys: KeyArguments,
    },
    /// Write a damaged archive again as it was, or else with all that can be saved
    #[command(after_help = "Examples:\n  warpack repair damaged.wpk sound.wpk")]
    Repair {
        /// The archive to read, which is never changed, or - for standard input
        archive: PathBuf,
        /// The archive to write, or - for standard output
        out: PathBuf,
        #[command(flatten)]
        rewrite: RewriteArguments,
        #[command(flatten)]
        protection: ProtectionArguments,
    },
    /// Name what differs between an archive and the disk
    #[command(
        after_help = "Examples:\n  warpack compare backup.wpk project && rm -r project\n  warpack compare data.wpk -C /srv/data"
    )]
    Compare {
        /// The archive to read, or - for standard input
        archive: PathBuf,
        #[command(flatten)]
        select: SelectArguments,
        /// Look for the entries in DIR
        #[arg(short = 'C', long, value_name = "DIR", default_value = ".")]
        directory: PathBuf,
        #[command(flatten)]
        fetch: FetchArguments,
        #[command(flatten)]
        keys: KeyArguments,
    },
    /// Convert a tar, plain or compressed with gzip or zstd, to an archive
    #[command(
        after_help = "Examples:\n  warpack from-tar old.tar.gz new.wpk\n  xz -dc old.tar.xz | warpack from-tar - new.wpk"
    )]
    FromTar {
        /// The tar to read, or - for standard input
        tar: PathBuf,
        /// The archive to write, or - for standard output
        archive: PathBuf,
        #[command(flatten)]
        write: WriteArguments,
        /// Where --long keeps arrays that later ones may resemble [default: $TMPDIR, or /tmp]
        #[arg(long, value_name = "DIR")]
        temp_dir: Option<PathBuf>,
        #[command(flatten)]
        protection: ProtectionArguments,
    },
    /// Convert an archive to a PAX tar, compressed with gzip or zstd if its name says so
    #[command(
        after_help = "Examples:\n  warpack to-tar backup.wpk backup.tar.gz\n  warpack to-tar backup.wpk - | xz > backup.tar.xz"
    )]
    ToTar {
        /// The archive to read, or - for standard input
        archive: PathBuf,
        /// The tar to write, or - for standard output
        tar: PathBuf,
        #[command(flatten)]
        select: SelectArguments,
        #[command(flatten)]
        target: TargetArguments,
        #[command(flatten)]
        fetch: FetchArguments,
        #[command(flatten)]
        keys: KeyArguments,
    },
    /// Show an archive's sizes, and how its data is coded
    Info {
        /// The archive to read, or - for standard input
        archive: PathBuf,
        /// Also show each block
        #[arg(long)]
        blocks: bool,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        keys: KeyArguments,
    },
    /// Predict from a sample how files will compress
    Analyze {
        /// The files and directories to sample
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Show the engines that this machine has
    Devices {
        /// Build and cache all kernels now, for the GPUs or for --device, so that the first job runs at full speed
        #[arg(long)]
        prepare: bool,
    },
    /// Measure ratio and speed in memory, on the first GiB of each file
    Bench {
        /// The data to measure on
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        compression: CompressionArguments,
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Print a shell's completion script
    #[command(
        after_help = "Examples:\n  warpack completions bash > ~/.local/share/bash-completion/completions/warpack"
    )]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the manual page
    #[command(after_help = "Examples:\n  warpack manpage | man -l -")]
    Manpage,
}
