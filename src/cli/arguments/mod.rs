//! Declares the commands and their arguments. The doc comments here are the help text.

pub mod common;
pub mod compress;
pub mod grep;
mod help;
mod overrides;
mod parse;
pub mod protection;
mod sharing;
mod translate;

use std::path::PathBuf;

use clap::{ArgAction, Args, Parser, Subcommand};
use warpack::{DeviceChoice, parse_size};

use common::{
    CompressionArguments, ExcludeArguments, RestoreArguments, SelectArguments, SourceArguments, TargetArguments,
    WriteArguments,
};
use compress::CompressArguments;
use grep::GrepCommand;
use overrides::OverrideArguments;
pub use parse::{parse, whole_command};
use protection::{KeyArguments, ProtectionArguments};
use sharing::{FetchArguments, IncrementArguments, ResultArguments, RewriteArguments};

/// A streaming file archiver that codes blocks on a GPU or a CPU, with identical bytes
#[derive(Parser)]
#[command(version, after_help = help::EXAMPLES_AND_STATUSES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Where file data is coded: auto, cpu, gpu, opencl or opencl:N [default: $WARPACK_DEVICE, or auto]
    #[arg(long, global = true, display_order = 100)]
    pub device: Option<DeviceChoice>,
    /// Threads that read, code and write; 0, the default, means one for each core
    #[arg(short = 'j', visible_short_alias = 'T', long, global = true, value_name = "N", display_order = 100)]
    #[arg(value_parser = parse_threads)]
    pub threads: Option<usize>,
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

// Building the arguments of every command would take longer than a small job does.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Archive files and directories
    #[command(
        visible_alias = "c",
        after_help = "\
Examples:
  warpack create src.wpk project/ --gitignore --exclude '*.log'
  warpack create logs.wpk logs/2025 --remove-sources
  warpack create data.wpk -C /srv/data . -9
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
        /// Print a summary as one JSON object
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        protection: ProtectionArguments,
        #[command(flatten)]
        overrides: OverrideArguments,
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
        /// Print a summary as one JSON object
        #[arg(long)]
        json: bool,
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
  warpack list -lh backup.wpk project/src
  warpack list --depth 2 -h backup.wpk
  warpack list --json backup.wpk | jq 'select(.size > 1e6).path'"
    )]
    List(ListArguments),
    /// List an archive and check all its data, as `tar t` does
    #[command(hide = true)]
    T(ListArguments),
    /// Write files of an archive to standard output
    #[command(after_help = "\
Examples:
  warpack cat src.wpk project/README.md
  warpack cat logs.wpk 'logs/*.log'
  warpack cat data.wpk table.csv --offset 1G --length 4K")]
    Cat {
        /// The archive to read, or - for standard input
        archive: PathBuf,
        /// The files' paths in the archive, or globs
        #[arg(required = true, value_name = "SELECTOR")]
        selectors: Vec<PathBuf>,
        /// Follow symbolic links inside the archive
        #[arg(long)]
        dereference: bool,
        /// Start each file at this byte
        #[arg(long, value_name = "N", default_value = "0", value_parser = parse_size)]
        offset: u64,
        /// Write at most this many bytes of each file
        #[arg(long, value_name = "N", value_parser = parse_size)]
        length: Option<u64>,
        #[command(flatten)]
        fetch: FetchArguments,
        #[command(flatten)]
        keys: KeyArguments,
    },
    #[command(flatten)]
    Grep(GrepCommand),
    /// Show an archive as a read-only directory
    ///
    /// That lasts until it is unmounted, or this command is stopped.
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
    /// Decode archives and check every checksum
    ///
    /// If a SELECTOR is an archive itself, and selects nothing in the first one, then all are archives to check.
    #[command(
        visible_alias = "test",
        after_help = "Examples:\n  warpack verify backups/*.wpk\n  warpack verify --json backup.wpk | jq .files"
    )]
    Verify {
        /// The archive to read, or - for standard input
        archive: PathBuf,
        #[command(flatten)]
        select: SelectArguments,
        /// Print the damage as one JSON object for each archive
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
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        fetch: FetchArguments,
        #[command(flatten)]
        keys: KeyArguments,
    },
    /// Name what was added, removed and changed between two archives
    #[command(
        after_help = "Examples:\n  warpack diff monday.wpk tuesday.wpk\n  warpack diff --json old.wpk new.wpk project/src"
    )]
    Diff {
        /// The earlier archive; one of the two may be - for standard input
        old: PathBuf,
        /// The later archive
        new: PathBuf,
        #[command(flatten)]
        select: SelectArguments,
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        fetch: FetchArguments,
        #[command(flatten)]
        keys: KeyArguments,
    },
    /// Turn FILE into FILE.wpk and back, as zstd does
    #[command(after_help = "\
Examples:
  warpack compress -9 dump.sql
  warpack compress -d dump.sql.wpk
  tar -I 'warpack compress' -cf project.tar.wpk project/")]
    Compress(CompressArguments),
    /// Convert a tar to an archive; it may have gzip, zstd, xz, bzip2 or lz4
    #[command(
        after_help = "Examples:\n  warpack from-tar old.tar.xz new.wpk\n  tar c project | warpack from-tar - new.wpk"
    )]
    FromTar {
        /// The tar to read, or - for standard input
        tar: PathBuf,
        #[command(flatten)]
        conversion: ConversionArguments,
    },
    /// Convert a zip to an archive
    #[command(after_help = "Examples:\n  warpack from-zip old.zip new.wpk")]
    FromZip {
        /// The zip to read, or - for standard input
        zip: PathBuf,
        #[command(flatten)]
        conversion: ConversionArguments,
    },
    /// Convert an archive to a tar, compressed as its name says
    #[command(
        after_help = "Examples:\n  warpack to-tar backup.wpk backup.tar.xz\n  warpack to-tar backup.wpk - | tar t"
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

#[derive(Args)]
#[command(disable_help_flag = true)]
pub struct ListArguments {
    /// The archive to read, or - for standard input
    pub archive: PathBuf,
    #[command(flatten)]
    pub select: SelectArguments,
    /// Also show type, mode, owner, size and time (UTC)
    #[arg(short, long)]
    pub long: bool,
    /// Show only N levels, each entry with the total size of the files in it, and the largest first
    #[arg(long, value_name = "N")]
    pub depth: Option<usize>,
    /// With -l or --depth, show sizes such as 1.5M; -h alone prints help
    #[arg(short, long)]
    pub human_readable: bool,
    /// Print one JSON object a line
    #[arg(long, conflicts_with = "long")]
    pub json: bool,
    #[command(flatten)]
    pub keys: KeyArguments,
    /// Print help
    #[arg(long, action = ArgAction::Help)]
    help: Option<bool>,
}

#[derive(Args)]
pub struct ConversionArguments {
    /// The archive to write, or - for standard output
    pub archive: PathBuf,
    #[command(flatten)]
    pub write: WriteArguments,
    /// Where a zip from a pipe is kept, and the arrays that --long compares [default: $TMPDIR, or /tmp]
    #[arg(long, value_name = "DIR")]
    pub temp_dir: Option<PathBuf>,
    #[command(flatten)]
    pub protection: ProtectionArguments,
    #[command(flatten)]
    pub overrides: OverrideArguments,
}

fn parse_threads(text: &str) -> Result<usize, &'static str> {
    text.parse().map_err(|_| "it must be a number of threads; tar's -T is --files-from here")
}
