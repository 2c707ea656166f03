//! Generates the shells' completion scripts.

use std::io::Write;

use clap::builder::PossibleValuesParser;
use clap::{Arg, ValueEnum, ValueHint};
use clap_complete::Shell;
use warpack::{Codec, Result};

use super::arguments::whole_command;
use super::output::print_with;

/// Offers options only after a dash. With nothing else to offer, bash completes paths.
const BASH_PATHS: &str = r#"
_warpack_or_paths() {
    _warpack "$@"
    local index
    for index in "${!COMPREPLY[@]}"; do
        [[ $2 == -* || ${COMPREPLY[index]} != -* ]] || unset "COMPREPLY[index]"
    done
}
"#;

pub fn print(shell: Shell) -> Result<()> {
    let mut command = whole_command().mut_args(with_hint).mut_subcommands(|command| command.mut_args(with_hint));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "warpack", &mut script);
    print_with(|out| out.write_all(amended(shell, &String::from_utf8_lossy(&script)).as_bytes()))
}

/// Mends what `clap_complete` leaves undone.
fn amended(shell: Shell, script: &str) -> String {
    match shell {
        Shell::Bash => script.replace("complete -F _warpack ", "complete -F _warpack_or_paths ") + BASH_PATHS,
        // With two colons, zsh takes every word after the first operand for another, and offers no more options.
        Shell::Zsh => script.replace("\n'*::", "\n'*:"),
        Shell::Fish => {
            let shells = Vec::from_iter(Shell::value_variants().iter().map(Shell::to_string)).join(" ");
            format!("{script}complete -c warpack -n '__fish_seen_subcommand_from completions' -f -a '{shells}'\n")
        }
        _ => script.into(),
    }
}

/// Tells the shell which values an argument takes, by the name that the help has for them.
fn with_hint(argument: Arg) -> Arg {
    let name = argument.get_value_names().and_then(<[_]>::first).map(ToString::to_string).unwrap_or_default();
    match name.as_str() {
        "DEVICE" => argument.value_parser(["auto", "cpu", "gpu", "opencl"]),
        "CODEC" => argument.value_parser(PossibleValuesParser::new(Codec::ALL.iter().map(|codec| codec.name()))),
        "DIR" => argument.value_hint(ValueHint::DirPath),
        "USER" => argument.value_hint(ValueHint::Username),
        "FILE" | "KEY" | "OLD" | "OPERAND" | "PATH" | "PATTERN" => argument.value_hint(ValueHint::FilePath),
        "N" | "SIZE" | "PERCENT" | "NAME" | "TIME" | "GROUP" => argument.value_hint(ValueHint::Other),
        _ => argument,
    }
}
