//! Declares the arguments of `compress`. The doc comments on fields are the help text.

use std::path::PathBuf;

use clap::Args;

use super::common::WriteArguments;
use super::protection::ProtectionArguments;

#[derive(Args)]
#[command(args_override_self = true)]
pub struct CompressArguments {
    /// The files; without any, or for -, standard input goes to standard output
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Turn FILE.wpk back into FILE
    #[arg(short, long, alias = "uncompress")]
    pub decompress: bool,
    /// Only check the compressed files
    #[arg(short, long, conflicts_with_all = ["output", "rm"])]
    pub test: bool,
    /// Write to standard output
    #[arg(short = 'c', long, conflicts_with_all = ["output", "rm"])]
    pub stdout: bool,
    /// Write to FILE
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// The same as --overwrite
    #[arg(short, long)]
    pub force: bool,
    /// Keep the original, as is the default
    #[arg(short, long, overrides_with = "rm")]
    keep: bool,
    /// Remove the original, once the result is checked and on the disk
    #[arg(long)]
    pub rm: bool,
    #[command(flatten)]
    pub write: WriteArguments,
    #[command(flatten)]
    pub protection: ProtectionArguments,
}
