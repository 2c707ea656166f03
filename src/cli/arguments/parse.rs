//! Parses the command line, with the short forms of zstd, grep and `ls` that clap cannot declare.

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::process;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches};

use super::{Arguments, Command, help, translate};
use crate::cli::secrets::without_secrets;

/// Returns the arguments, or exits with help or a usage error.
pub fn parse() -> Arguments {
    let words = Vec::from_iter(env::args_os());
    // Words are rewritten only after a failure, so no valid command changes its meaning.
    let parsed =
        try_parse(&words).or_else(|error| with_named_numbers(&words).map_or(Err(error), |words| try_parse(&words)));
    let has_no_use_for_sizes = match &parsed {
        Ok(Arguments { command: Command::List(list) | Command::T(list), .. }) => !list.long && list.depth.is_none(),
        Ok(_) => false,
        Err(error) => error.kind() == ErrorKind::MissingRequiredArgument,
    };
    let lone_h = words.iter().take_while(|word| *word != "--").position(|word| word == "-h");
    match lone_h.filter(|_| has_no_use_for_sizes) {
        Some(place) => try_parse(&[&words[..place], &["--help".into()]].concat()),
        None => parsed,
    }
    .unwrap_or_else(|error| exit(&error, &words))
}

/// The command line with the arguments of every command, which parsing builds only for the one that is named.
pub fn whole_command() -> clap::Command {
    let mut command = Arguments::command();
    command.build();
    command
}

fn try_parse(words: &[OsString]) -> Result<Arguments, clap::Error> {
    let mut command = help::with_groups(Arguments::command());
    let mut matches = command.try_get_matches_from_mut(words)?;
    Arguments::from_arg_matches_mut(&mut matches).map_err(|error| error.format(&mut command))
}

/// Rewrites `-19` as `--level=19`, or for `grep` as `--context=19`. Other flags may share the word, as in `-9k`.
fn with_named_numbers(words: &[OsString]) -> Option<Vec<OsString>> {
    let root = whole_command();
    let command = words.iter().skip(1).find_map(|word| root.find_subcommand(word))?;
    let name = command
        .get_arguments()
        .filter_map(|argument| argument.get_long())
        .find(|&name| name == "level" || name == "context")?;
    let is_switch = |letter| {
        command
            .get_arguments()
            .any(|argument| argument.get_short() == Some(letter) && !argument.get_action().takes_values())
    };
    let split = |word: &OsString| {
        let letters = word.to_str()?.strip_prefix('-')?;
        let (before, rest) = letters.split_at(letters.find(|letter| !is_switch(letter))?);
        let (number, after) = rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(rest.len()));
        let others = Some(format!("-{before}{after}")).filter(|others| others != "-");
        (!number.is_empty())
            .then(|| Vec::from_iter([format!("--{name}={number}")].into_iter().chain(others).map(Into::into)))
    };
    let (options, operands) = words.split_at(words.iter().position(|word| word == "--").unwrap_or(words.len()));
    let options = options.iter().flat_map(|word| split(word).unwrap_or_else(|| vec![word.clone()]));
    Some(Vec::from_iter(options.chain(operands.iter().cloned())))
}

fn exit(error: &clap::Error, words: &[OsString]) -> ! {
    let is_valid = |meant: &Vec<String>| {
        let words = Vec::from_iter(meant.iter().map(OsString::from));
        with_named_numbers(&words).is_some_and(|words| try_parse(&words).is_ok()) || try_parse(&words).is_ok()
    };
    let is_foreign = matches!(error.kind(), ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand);
    let meant = is_foreign.then(|| translate::meant(words.get(1..).unwrap_or_default())).flatten().filter(is_valid);
    let message =
        without_secrets(match meant.and_then(|meant| shlex::try_join(meant.iter().map(String::as_str)).ok()) {
            Some(meant) => format!("warpack: these options are another program's; here the command is:\n  {meant}\n"),
            None => error.to_string(),
        });
    if message == error.to_string() {
        error.exit();
    }
    // With standard error closed there is nobody to tell.
    let _ = io::stderr().write_all(message.as_bytes());
    process::exit(error.exit_code())
}
