//! Declares the groups of arguments that concern bases and edits. The doc comments on fields are the help text.

use std::path::PathBuf;

use clap::Args;
use warpack::{CreateOptions, Level, ReadOptions};

use super::common::TargetArguments;

#[derive(Args)]
pub struct FetchArguments {
    /// A base of the archive, or a directory of them, if it is not found beside the archive; may be repeated
    #[arg(long, value_name = "PATH")]
    pub base: Vec<PathBuf>,
    /// Where the reader of a pipe keeps data that may be needed again [default: $TMPDIR, or /tmp]
    #[arg(long, value_name = "DIR")]
    pub temp_dir: Option<PathBuf>,
}

impl FetchArguments {
    pub fn apply(self, options: &mut ReadOptions) {
        (options.base_paths, options.temp_dir) = (self.base, self.temp_dir);
    }

    pub fn apply_to_edit(self, options: &mut CreateOptions) {
        (options.base_paths, options.temp_dir) = (self.base, self.temp_dir);
    }
}

#[derive(Args)]
pub struct IncrementArguments {
    /// Store only what the archive OLD and its bases lack; given again, it tells where those bases are
    #[arg(long, value_name = "OLD")]
    base: Vec<PathBuf>,
    /// Compare every file with the base, even if its size and time are unchanged
    #[arg(long, requires = "base")]
    checksum: bool,
}

impl IncrementArguments {
    pub fn apply(self, options: &mut CreateOptions) {
        let mut paths = self.base.into_iter();
        (options.base, options.base_paths, options.checksum) = (paths.next(), paths.collect(), self.checksum);
    }
}

#[derive(Args)]
pub struct ResultArguments {
    /// Leave the archive as it is, and write the result to FILE, or to standard output if it is -
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

// The options of the commands that add no data.
#[derive(Args)]
pub struct RewriteArguments {
    /// The level for blocks that must be encoded again, because only a part of them remains
    #[arg(long, default_value = "3", value_name = "N")]
    level: Level,
    #[command(flatten)]
    target: TargetArguments,
    #[command(flatten)]
    fetch: FetchArguments,
}

impl RewriteArguments {
    pub fn apply(self, options: &mut CreateOptions) {
        (options.compression.level, options.overwrite, options.sync) =
            (self.level, self.target.overwrite, self.target.sync);
        self.fetch.apply_to_edit(options);
    }
}
