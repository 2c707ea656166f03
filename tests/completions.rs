//! Types into the real shells, on a terminal, and looks at the command that Tab has made of it.

use crate::common::{Sandbox, lacks};

/// What is typed after `warpack`, and the words that it must become.
const CASES: [(&str, &str); 15] = [
    ("extr\t", "extract"),
    ("from-z\t", "from-zip"),
    ("extract bac\t", "extract|backup.wpk"),
    ("x two\t", "x|two words.wpk"),
    ("extract a --keep-di\t", "extract|a|--keep-directory-symlink"),
    ("create a pro\tma\t", "create|a|project/main.c"),
    ("create a b two\t", "create|a|b|two words.wpk"),
    ("extract a -C ou\t", "extract|a|-C|output"),
    ("create a --codec mach\t", "create|a|--codec|machine-code"),
    ("verify --device gp\t", "verify|--device|gpu"),
    ("create a --exclude-from pro\tma\t", "create|a|--exclude-from|project/main.c"),
    ("grep word bac\t", "grep|word|backup.wpk"),
    ("create a --base two\t", "create|a|--base|two words.wpk"),
    ("completions fi\t", "completions|fish"),
    ("--version; cd project\nwarpack list \t", "list|main.c"),
];

fn assert_completes(shell: &str, start: &str, setup: &str) {
    if lacks(shell, &format!("type {shell} script")) {
        return;
    }
    let sandbox = Sandbox::new();
    for name in ["backup.wpk", "two words.wpk", "project/main.c", "output/x", "outline", "filler", "gpus", "extras"] {
        sandbox.write(name, "");
    }
    sandbox.write(".bin/warpack", "#!/bin/sh\nIFS='|'; test $1 = --version || echo \"$*\" >> ~/.log\n");
    sandbox.chmod(".bin/warpack", 0o755);
    sandbox.write(".script", sandbox.run(&format!("completions {shell}")).passes_silently().stdout);
    let typed = String::from_iter(CASES.iter().map(|(typed, _)| format!("warpack {typed}\n")));
    sandbox.write(".typed", format!("{setup}source ./.script\n{typed}exit\n"));
    let environment = "env -u XDG_CONFIG_HOME -u XDG_DATA_HOME HOME=$PWD PATH=$PWD/.bin:$PATH TERM=xterm SHELL=/bin/sh";
    // The input stays open until the shell has ended, since its end would hang the terminal up.
    sandbox.shell(&format!("mkfifo .keys; exec 3<> .keys; cat .typed >&3; {environment} timeout 100 script -qec '{start}' /dev/null <&3")).exits(0);
    let log = String::from_utf8(sandbox.read(".log")).unwrap();
    assert_eq!(Vec::from_iter(log.lines().map(|line| line.trim_end_matches('/'))), CASES.map(|(_, words)| words));
}

#[test]
fn bash_completes_commands_flags_values_and_paths() {
    assert_completes("bash", "bash --norc -i", "");
}

#[test]
fn zsh_completes_commands_flags_values_and_paths() {
    assert_completes("zsh", "zsh -f -i", "autoload -U compinit; compinit -u -D\n");
}

#[test]
fn fish_completes_commands_flags_values_and_paths() {
    assert_completes("fish", "fish --no-config -i", "");
}
