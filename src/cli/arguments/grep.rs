//! Declares the arguments of `grep`. The doc comments on fields are the help text.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ArgAction, Args, ColorChoice, Subcommand};

use super::common::ExcludeArguments;
use super::protection::KeyArguments;
use super::sharing::FetchArguments;

// This command is not deferred like the others, since its `-q` and `-v` must exist before the global ones are added.
#[derive(Subcommand)]
pub enum GrepCommand {
    /// Search an archive's files for lines that match a pattern
    ///
    /// Patterns are extended regular expressions, as in `grep -E` and ripgrep. The exit status is 1 if no line is selected.
    #[command(
        override_usage = "warpack grep [OPTIONS] <PATTERN> <ARCHIVE> [SELECTOR]...",
        after_help = "Examples:\n  warpack grep -n TODO src.wpk\n  warpack grep -il 'error|fail' logs.wpk logs/2025"
    )]
    Grep(GrepArguments),
}

#[derive(Args)]
#[command(disable_help_flag = true, args_override_self = true)]
pub struct GrepArguments {
    /// PATTERN, unless -e or -f is given; then ARCHIVE, or - for standard input; then any SELECTORs
    #[arg(required = true, value_name = "OPERAND")]
    pub operands: Vec<OsString>,
    #[command(flatten)]
    pub patterns: PatternArguments,
    #[command(flatten)]
    pub output: GrepOutputArguments,
    /// Search only the files that match PATTERN, in gitignore syntax
    #[arg(long, value_name = "PATTERN")]
    pub include: Vec<String>,
    /// Leave out the directories that match PATTERN
    #[arg(long, value_name = "PATTERN")]
    pub exclude_dir: Vec<String>,
    #[command(flatten)]
    pub exclude: ExcludeArguments,
    #[command(flatten)]
    pub fetch: FetchArguments,
    #[command(flatten)]
    pub keys: KeyArguments,
    /// Accepted and ignored, since the search always has extended syntax and covers subtrees
    #[arg(short = 'E', short_aliases = ['r', 'R'], long, alias = "recursive")]
    extended_regexp: bool,
    // This takes the place of the global option, whose letter means something else here.
    #[arg(long, hide = true)]
    verbose: bool,
    /// Print help
    #[arg(long, action = ArgAction::Help)]
    help: Option<bool>,
}

#[derive(Args)]
pub struct PatternArguments {
    /// Search for PATTERN; may be repeated
    #[arg(short = 'e', long, value_name = "PATTERN", allow_hyphen_values = true)]
    pub regexp: Vec<String>,
    /// Read the patterns from FILE, one a line
    #[arg(short, long, value_name = "FILE")]
    pub file: Vec<PathBuf>,
    /// Take the patterns as plain text
    #[arg(short = 'F', long)]
    pub fixed_strings: bool,
    /// Ignore case
    #[arg(short, long)]
    pub ignore_case: bool,
    /// Match only whole words
    #[arg(short, long)]
    pub word_regexp: bool,
    /// Match only whole lines
    #[arg(short = 'x', long)]
    pub line_regexp: bool,
    /// Select the lines that do not match
    #[arg(short = 'v', long)]
    pub invert_match: bool,
}

#[derive(Args)]
pub struct GrepOutputArguments {
    /// Print each line's number
    #[arg(short = 'n', long)]
    pub line_number: bool,
    /// Print only the matching parts of lines
    #[arg(short, long)]
    pub only_matching: bool,
    /// Print only each file's count of selected lines
    #[arg(short, long)]
    pub count: bool,
    /// Print only the names of the files that have a selected line
    #[arg(short = 'l', long, overrides_with = "files_without_match")]
    pub files_with_matches: bool,
    /// Print only the names of the files that have none
    #[arg(short = 'L', long)]
    pub files_without_match: bool,
    /// Print nothing, and stop at the first selected line
    #[arg(short, long)]
    pub quiet: bool,
    /// Print the file's name, even if the only selector is that file
    #[arg(short = 'H', long, overrides_with = "no_filename")]
    pub with_filename: bool,
    /// Print no names before lines
    #[arg(short = 'h', long)]
    pub no_filename: bool,
    /// End each name with a 0 byte, and escape nothing in it
    #[arg(short = 'Z', long)]
    pub null: bool,
    /// Stop after N selected lines of each file
    #[arg(short, long, value_name = "N")]
    pub max_count: Option<u64>,
    /// Also print N lines after each selected one
    #[arg(short = 'A', long, value_name = "N")]
    pub after_context: Option<u32>,
    /// Also print N lines before each selected one
    #[arg(short = 'B', long, value_name = "N")]
    pub before_context: Option<u32>,
    /// Also print N lines on both sides; -N is the same
    #[arg(short = 'C', long, value_name = "N")]
    pub context: Option<u32>,
    /// Print the lines of binary files too
    #[arg(short = 'a', long)]
    pub text: bool,
    /// Pass over binary files
    #[arg(short = 'I', overrides_with = "text")]
    pub skip_binary: bool,
    /// When to use colours
    #[arg(long, alias = "colour", value_name = "WHEN", default_value = "auto")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "auto")]
    pub color: ColorChoice,
}
