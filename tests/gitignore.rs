//! `--gitignore`, with git as the judge.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;

use crate::common::{Sandbox, lacks};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use warpack::{Input, ReadOptions};

/// Keeps the configuration and the ignore files of whoever runs the tests away from git.
const PLAIN_GIT: &str =
    "unset ${!GIT_*}; export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 XDG_CONFIG_HOME=$PWD";

const FILES: &[u8] =
    b"b|c|-|]|[|\\|!|^|#|:|*| |\t|\x0b|A|1|\xe9|\xc3\xa9|ab|a |a\r|[a|b]|{a}|a/b|a/-|a/ab|a/a/a|a/a/b|\
    a/c/b|a/c/a/b|ba/a|ba/b/c";
const PIECES: &[u8] = b"a|a|b|b|c|*|*|?|/|/|**|**/|/**|***|\\|\\/|[|]|-|!|#| |\\ |\t|\r|\xe9|\xc3\xa9|{a}|.|..";
const CLASS_PIECES: &[u8] = b"a|b|c|-|-|-|\\|\\|]|[|!|^|/|:|.|0| |\xe9|\xc3\xa9|[:|:]|[:alnum:]|[:alpha:]|[:blank:]|\
    [:cntrl:]|[:digit:]|[:graph:]|[:lower:]|[:print:]|[:punct:]|[:space:]|[:upper:]|[:xdigit:]|[:none:]";
/// Rules that are easy to misread, which chance alone might not produce.
const KNOWN_CASES: &[u8] = b"[a\\-c]|[c-a]|[]-b]|[!]]|[a-b-c]|[a|a[/]b|a[!b]b|a\\|a\\/|a//|a/**/|a/***/b|**\\/b|??|\
    [[:space:]]|[[:alpha:]-c]|[a-[:alpha:]]|a\\  |a\r\r|./b|*\n!*/\n!b";

fn parts(list: &[u8]) -> Vec<&[u8]> {
    list.split(|&byte| byte == b'|').collect()
}

fn ignore_file() -> impl Strategy<Value = Vec<u8>> {
    let one_of = |list: &'static [u8]| select(parts(list)).prop_map(<[u8]>::to_vec);
    let class = (one_of(b"[|[|[!|[^"), vec(one_of(CLASS_PIECES), 1..5))
        .prop_map(|(start, members)| [start, members.concat(), b"]".into()].concat());
    let glob = vec(prop_oneof![3 => one_of(PIECES), 1 => class.clone()], 1..5).prop_map(|pieces| pieces.concat());
    let line = (one_of(b"||||!|/"), prop_oneof![2 => glob, 1 => class], one_of(b"\n|\n|\r\n|  \n|/\n"))
        .prop_map(|(start, glob, end)| [start, glob, end].concat());
    (one_of(b"|||\xef\xbb\xbf"), vec(line, 1..4), any::<bool>()).prop_map(|(start, lines, lacks_last_newline)| {
        let mut file = [start, lines.concat()].concat();
        file.truncate(file.len() - usize::from(lacks_last_newline));
        file
    })
}

/// Whether `**` follows the plain start of a rule, as in `a**/b`. That git lets it cross a slash there is undocumented.
fn has_stars_after_text(file: &[u8]) -> bool {
    file.split(|&byte| byte == b'\n').any(|line| {
        let (text, rest) = line.split_at(line.iter().position(|byte| b"*?[\\".contains(byte)).unwrap_or(0));
        rest.starts_with(b"**") && !text.is_empty() && !text.ends_with(b"/")
    })
}

#[test]
fn random_rules_leave_out_what_git_ignores() {
    if lacks("git", "type git") {
        return;
    }
    let (sandbox, mut runner, strategy) = (Sandbox::new(), TestRunner::deterministic(), ignore_file());
    let mut random_file = || strategy.new_tree(&mut runner).unwrap().current();
    let count = std::env::var("PROPTEST_CASES").map_or(300, |count| count.parse().unwrap());
    // Each case is an outer and an inner ignore file.
    let mut cases = Vec::from_iter(parts(KNOWN_CASES).into_iter().map(|file| [file.to_vec(), Vec::new()]));
    cases.extend((0..count).map(|number| [random_file(), if number % 4 == 0 { random_file() } else { Vec::new() }]));
    let probe = format!("{PLAIN_GIT}; git init -q r; cd r; echo 'a**/b' > .gitignore; git check-ignore -q a/c/b");
    sandbox.shell(&format!("{PLAIN_GIT}; git init -q r")).exits(0);
    let lets_stars_cross = !lacks("a git that lets `a**/b` cross a slash", &probe);
    cases.push([b"a**/b".into(), Vec::new()]);
    cases.retain(|files| lets_stars_cross || !files.iter().any(|file| has_stars_after_text(file)));

    let path_of = |number: usize, name: &[u8]| [format!("{number}/").as_bytes(), name].concat();
    let mut paths = Vec::new();
    for (number, [outer, inner]) in cases.iter().enumerate() {
        sandbox.write(format!("r/{number}/.gitignore"), outer);
        sandbox.write(format!("r/{number}/a/.gitignore"), inner);
        for name in parts(FILES) {
            sandbox.write(sandbox.path("r").join(OsStr::from_bytes(&path_of(number, name))), "");
        }
        paths.extend(parts(FILES).into_iter().chain(parts(b"a|a/a|a/c|ba/b")).map(|name| path_of(number, name)));
    }
    sandbox.write("paths", paths.join(&0));
    let by_git = sandbox.shell(&format!("{PLAIN_GIT}; git -C r check-ignore --stdin -z < paths")).exits(0).stdout;
    let ignored = BTreeSet::from_iter(by_git.split(|&byte| byte == 0));
    assert!((paths.len() / 20..paths.len() / 2).contains(&ignored.len()), "the rules are too dull to prove much");

    sandbox.run("create a.wpk -C r . --gitignore").exits(0);
    let (archive, mut stored) = (sandbox.path("a.wpk"), BTreeSet::new());
    let mut keep = |entry: &warpack::Entry| {
        stored.insert(entry.path().as_os_str().as_bytes().to_vec());
        ControlFlow::Continue(())
    };
    warpack::list(Input::path(&archive), &ReadOptions::default(), &mut |_| {}, &mut keep).unwrap();
    for (paths, [outer, inner]) in paths.chunks(paths.len() / cases.len()).zip(&cases) {
        for path in paths {
            let (shown, outer, inner) = (path.escape_ascii(), outer.escape_ascii(), inner.escape_ascii());
            assert_eq!(!stored.contains(path), ignored.contains(&path[..]), "'{shown}' under '{outer}' and '{inner}'");
        }
    }
}

#[test]
fn a_rule_file_that_cannot_be_used_is_named_once_wherever_it_is() {
    for (spoil, reason) in [
        ("echo x > $f; chmod 0 $f", "Permission denied"),
        ("ln -s gone $f", "link"),
        ("mkdir $f", "not a regular file"),
        ("mkfifo $f", "not a regular file"),
        ("truncate -s 101M $f", "larger than"),
        (r"printf '\xff\xfex\0\n\0' > $f", "UTF-16"),
        (r"printf '*\0.\0o\0' > $f", "UTF-16"),
        (r"printf '*.o\n[x\n' > $f", "line 2: it has a [ that is never closed"),
        ("printf %0300000d 0 > $f", "line 1: it is longer than"),
    ] {
        for file in ["r/.gitignore", "r/.git/info/exclude", "r/d/a/.gitignore"] {
            let sandbox = Sandbox::new();
            let script = format!(
                "mkdir -p r/.git/info r/d/a r/d/b; touch r/.git/HEAD r/d/a/x; f={file}; {spoil}
                warpack create - r/d/a r/d/b --gitignore --exclude .gitignore -q | warpack list -"
            );
            let run = sandbox.shell_as_user(&script).exits(0);
            // Only this file is read through a link.
            let reason = if reason == "link" && file.ends_with("exclude") { "No such file" } else { reason };
            let run = run.says(&format!("{file}: its rules are not all applied")).says(reason);
            assert_eq!(run.stderr.lines().count(), 1, "{}", run.stderr);
            assert_eq!(run.lines(), ["r/d/a", "r/d/a/x", "r/d/b"]);
        }
    }
}

#[test]
fn a_file_with_more_wildcards_than_the_matcher_holds_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("r/.gitignore", String::from_iter((0..300).map(|line| format!("{line}{}\n", "?".repeat(1000)))));
    sandbox.run("create a.wpk r --gitignore").exits(0).says("r/.gitignore: its rules are not").says("128 MiB");
}

#[test]
fn the_sound_lines_of_a_flawed_file_apply() {
    let sandbox = Sandbox::new();
    sandbox.write("r/.gitignore", b"a\n[\nb\nc\0\r\0\n\0");
    let run = sandbox.shell("touch r/{a,b,c}; warpack create - -C r . --gitignore | warpack list -").exits(0);
    assert_eq!(run.says("line 2").lines(), [".gitignore", "c"]);
}

#[test]
fn links_are_followed_only_where_git_follows_them() {
    let sandbox = Sandbox::new();
    let script = "mkdir -p r/.git/info; touch r/{a,b}; echo a > one; echo b > two
        ln -s ../../../one r/.git/info/exclude; ln -s ../two r/.gitignore
        warpack create - -C r . --gitignore | warpack list -";
    assert_eq!(sandbox.shell(script).exits(0).says(".gitignore: ").says("symbolic link").lines(), [".gitignore", "b"]);
}

#[test]
fn a_work_tree_gets_the_rules_of_a_repository_that_lies_elsewhere() {
    if lacks("git", "type git") {
        return;
    }
    let sandbox = Sandbox::new();
    let script = format!(
        "{PLAIN_GIT}; git init -q main; git -C main -c user.name=a -c user.email=a@b commit -qm a --allow-empty
        git -C main worktree add -q ../linked; git init -q --separate-git-dir store module
        echo 'gitdir: ../store' > module/.git; mkdir -p main/.git/info store/info
        echo secret | tee main/.git/info/exclude > store/info/exclude
        for tree in linked module; do mkdir $tree/d; touch $tree/d/{{secret,kept}}; done"
    );
    sandbox.shell(&script).exits(0);
    for (tree, path) in [("linked", "."), ("linked", "d"), ("module", "."), ("module", "d")] {
        let run = sandbox.shell(&format!("warpack create - -C {tree} {path} --gitignore | warpack list -"));
        assert_eq!(run.passes_silently().lines(), ["d", "d/kept"]);
    }
    for path in ["module", "module/d"] {
        let run = sandbox.shell(&format!("rm -rf store; warpack create - {path} --gitignore > a.wpk"));
        run.exits(0).says("module/.git: its rules are not all applied");
    }
}

#[test]
fn outer_rules_end_at_an_inner_repository_but_not_at_a_stray_dot_git() {
    let sandbox = Sandbox::new();
    sandbox.write("r/.gitignore", "x\n");
    let script =
        "cd r; mkdir -p .git real/.git empty/.git file; touch .git/HEAD real/.git/HEAD file/.git {real,empty,file}/x";
    sandbox.shell(script).exits(0);
    for paths in [". --exclude .gitignore", "empty file real"] {
        let run = sandbox.shell(&format!("warpack create - -C r {paths} --gitignore | warpack list -"));
        assert_eq!(run.passes_silently().lines(), ["empty", "file", "real", "real/x"]);
    }
}
