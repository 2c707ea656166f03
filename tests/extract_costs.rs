//! What deep paths and long names cost an extraction, in system calls and in memory.

use crate::common::forge::Member::{Directory, File, HardLink};
use crate::common::forge::{Member, archive_of};
use crate::common::{Sandbox, lacks, peak_mib};

/// The forger takes the lowest and the highest path as the index's keys, which must be short.
fn archive_between_short_names(members: &[Member]) -> Vec<u8> {
    archive_of(&[&[File("!", "")], members, &[File("~", "")]].concat())
}

#[test]
fn a_deep_path_is_not_walked_again_for_each_entry() {
    if lacks("strace", "type strace") || lacks("tracing", "strace -o /dev/null true") {
        return;
    }
    const DEPTH: usize = 600;
    let siblings = Vec::from_iter((0..DEPTH).map(|number| format!("{}{number}/f", "d/".repeat(DEPTH))));
    let chain = Vec::from_iter((0..DEPTH).map(|depth| "d/".repeat(depth) + "d"));
    let links = Vec::from_iter((0..120).map(|number| format!("{number}/link")));
    let origins = ["a/", "b/"].map(|name| name.repeat(DEPTH) + "f");
    let linked = links.iter().enumerate().map(|(number, name)| HardLink(name, 1, 2 + number / 2 * 2));
    for members in [
        Vec::from_iter(siblings.iter().map(|path| File(path, "x"))),
        chain.iter().map(|path| Directory(path)).collect(),
        chain.iter().rev().map(|path| Directory(path)).collect(),
        origins.iter().map(|path| File(path, "x")).chain(linked).collect(),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("a.wpk", archive_between_short_names(&members));
        let job = "strace -f -s 5000 -o log -e trace=/^openat \"$BINARY\" extract a.wpk -C out --device cpu";
        sandbox.shell(job).passes_silently();
        // Each call counts once, and once more for each slash in its path.
        let steps = sandbox.read("log").iter().filter(|byte| b"/\n".contains(byte)).count();
        assert!((DEPTH..30 * DEPTH).contains(&steps), "{steps}");
    }
}

#[test]
fn a_path_longer_than_the_kernel_takes_is_restored_with_the_modes_of_its_directories() {
    let (sandbox, trunk) = (Sandbox::new(), "d/".repeat(2500));
    let [left, right, file] = ["left/d", "right", "left/d/f"].map(|name| format!("{trunk}{name}"));
    sandbox.write("a.wpk", archive_between_short_names(&[Directory(&left), Directory(&right), File(&file, "x")]));
    let script = "umask 077; warpack extract a.wpk -C out && find out -mindepth 2501 -printf '%d %f %m\\n' | sort";
    let found = sandbox.shell(script).passes_silently().lines();
    assert_eq!(found, ["2501 left 700", "2501 right 755", "2502 d 755", "2503 f 755"]);
}

#[test]
fn long_names_are_not_kept() {
    if lacks("GNU time", "type /usr/bin/time") {
        return;
    }
    let (sandbox, trunk) = (Sandbox::new(), ("x".repeat(254) + "/").repeat(250));
    for (kind, flag) in [
        (tar::EntryType::Directory, ""),
        (tar::EntryType::Directory, "--strip-components 251"),
        (tar::EntryType::Link, ""),
    ] {
        let mut command = sandbox.command("from-tar - a.wpk --overwrite");
        let mut converter = command.stdin(std::process::Stdio::piped()).spawn().unwrap();
        let (mut tar, mut header) = (tar::Builder::new(converter.stdin.take().unwrap()), tar::Header::new_gnu());
        header.set_mode(0o755);
        header.set_size(0);
        tar.append_data(&mut header, "first", &[][..]).unwrap();
        header.set_entry_type(kind);
        for number in 0..2000 {
            tar.append_link(&mut header, format!("{trunk}{number}/{number}"), "first").unwrap();
        }
        drop(tar);
        assert!(converter.wait().unwrap().success());
        let peak = peak_mib(&sandbox, &format!("extract a.wpk -C out -j1 {flag}"));
        // One copy of the names would be 122 MiB.
        assert!(peak < 97, "{kind:?} {flag}: {peak}");
        sandbox.shell("rm -r out").exits(0);
    }
}
