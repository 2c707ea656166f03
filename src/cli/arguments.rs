//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use warpack::{BlockSize, Codec, Compression, DeviceChoice, Level};

const EXIT_STATUS: &str = "\
Exit status:
  0  done exactly
  1  finished, but some entries were skipped, refused or changed while read
  2  wrong usage
  3  input, output or device failure, or an existing archive in the way
  4  damaged, truncated or not an archive";

/// A streaming file archiver that codes blocks on a GPU or a CPU, with identical bytes
#[derive(Parser)]
#[command(version, after_help = EXIT_STATUS)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Where file data is coded: auto, cpu, gpu, opencl or opencl:N
    #[arg(long, global = true, default_value = "auto", display_order = 100)]
    pub device: DeviceChoice,
    /// Threads that read, code and write [default: one for each core]
    #[arg(short = 'j', long, global = true, value_name = "N", display_order = 100)]
    pub threads: Option<NonZeroUsize>,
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
    Create {
        /// The archive to write, or - for standard output
        archive: PathBuf,
        /// What to store; . stores a directory's contents
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Read the paths relative to DIR
        #[arg(short = 'C', long, value_name = "DIR")]
        directory: Option<PathBuf>,
        #[command(flatten)]
        compression: CompressionArguments,
        /// Replace an existing archive
        #[arg(long)]
        overwrite: bool,
    },
    /// Restore an archive's entries
    Extract {
        /// The archive to read, or - for standard input
        archive: PathBuf,
        /// Write into DIR, which is made if missing
        #[arg(short = 'C', long, value_name = "DIR", default_value = ".")]
        directory: PathBuf,
        /// Replace existing files
        #[arg(long)]
        overwrite: bool,
        /// Keep existing files without a warning
        #[arg(long, conflicts_with = "overwrite")]
        skip_existing: bool,
    },
    /// Print an archive's paths, one a line
    List {
        /// The archive to read, or - for standard input
        archive: PathBuf,
        /// Also show type, mode, size and time (UTC)
        #[arg(short, long)]
        long: bool,
    },
    /// Decode a whole archive and check every checksum
    Verify {
        /// The archive to read, or - for standard input
        archive: PathBuf,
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
    Devices,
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
}

#[derive(Args, Clone, Copy)]
pub struct CompressionArguments {
    /// How blocks are compressed: auto, store, huffman, lz, symbols, bitpack or planes
    #[arg(long, default_value = "auto")]
    codec: Codec,
    /// From 1, fastest, to 9, smallest; about the size of zstd at that level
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

fn parse_block_size(text: &str) -> Result<BlockSize, String> {
    let bytes = parse_size(text).ok_or("a size is a whole number, with K, M or G for powers of 1024")?;
    BlockSize::new(bytes).map_err(|error| error.to_string())
}

fn parse_size(text: &str) -> Option<u64> {
    let (digits, unit) = text.split_at(text.find(|character: char| !character.is_ascii_digit()).unwrap_or(text.len()));
    let shift = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        _ => return None,
    };
    digits.parse::<u64>().ok()?.checked_mul(1 << shift)
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_read_as_people_write_them() {
        assert_eq!(["4M", "4MiB", "4m", "4096k", "4194304"].map(parse_size), [Some(4 << 20); 5]);
        assert_eq!(["", "M", "-1", "1.5M", "4X", "99999999999999G"].map(parse_size), [None; 6]);
    }
}
