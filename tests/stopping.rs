//! Signals and full disks: a clean stop.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};

use crate::common::shapes::Shape;
use crate::common::{Sandbox, devices, eventually, lacks};
use rustix::process::{Pid, Signal, kill_process};

/// Returns once the child has taken most of `input`. Its standard input stays open.
fn start(sandbox: &Sandbox, arguments: &str, input: &[u8]) -> Child {
    let mut child =
        sandbox.command(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(input).unwrap();
    child
}

#[track_caller]
fn stop(mut child: Child, signal: Signal) {
    kill_process(Pid::from_child(&child), signal).unwrap();
    eventually(|| child.try_wait().unwrap().is_some());
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.signal(), Some(signal.as_raw()));
    assert_eq!(
        String::from_utf8(output.stderr).unwrap().matches("interrupted by SIG").count(),
        usize::from(signal != Signal::KILL)
    );
}

#[test]
fn a_signal_leaves_the_old_archive_and_nothing_else() {
    let input = Shape::Text.bytes(12 << 20, 1);
    for (device, signal) in
        devices().iter().flat_map(|device| [Signal::INT, Signal::TERM, Signal::KILL].map(|signal| (device, signal)))
    {
        let sandbox = Sandbox::new();
        sandbox.write("old.wpk", "old");
        for archive in ["old.wpk", "new.wpk"] {
            stop(
                start(
                    &sandbox,
                    &format!("create {archive} - --stdin-name f --overwrite --block-size 16K --device {device}"),
                    &input,
                ),
                signal,
            );
        }
        assert_eq!(sandbox.read("old.wpk"), b"old");
        // Where files cannot be nameless, nothing can clean up after SIGKILL.
        let names = sandbox.names(".").into_iter().filter(|name| signal != Signal::KILL || !name.ends_with(".part"));
        assert_eq!(Vec::from_iter(names), ["old.wpk"]);
    }
}

#[test]
fn a_signal_that_was_ignored_at_the_start_stays_ignored() {
    for device in devices() {
        let sandbox = Sandbox::new();
        sandbox.write("mapped", Shape::Text.bytes(3 << 20, 1));
        // Once `head` has written more than the pipe holds, the driver is loaded and the file has been read.
        let script = format!(
            "trap '' INT TERM HUP QUIT USR2 BUS; mkfifo pipe; \
             \"$BINARY\" create a.wpk mapped - --stdin-name f --block-size 1M --device {device} < pipe & exec 3> pipe; \
             for name in INT TERM HUP QUIT USR2 BUS; do head -c 3M /dev/zero >&3; kill -$name $!; done; \
             head -c 3M /dev/zero >&3; exec 3>&-; wait $! && warpack cat a.wpk f | wc -c"
        );
        assert_eq!(sandbox.shell(&script).passes_silently().lines(), [(21 << 20).to_string()]);
    }
}

#[test]
fn a_signal_stops_a_job_that_is_blocked_on_its_output() {
    let sandbox = Sandbox::new();
    sandbox.write("f", Shape::Random.bytes(8 << 20, 1));
    let mut child = start(&sandbox, "create - f", &[]);
    std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0; 1000]).unwrap();
    stop(child, Signal::TERM);
}

#[test]
fn an_interrupted_extraction_leaves_only_whole_files_and_shows_no_other_meanwhile() {
    for device in devices() {
        let sandbox = Sandbox::new();
        sandbox.write("tree/a", "whole");
        sandbox.write("tree/large", Shape::Wide.bytes(12 << 20, 1));
        sandbox.write("out/large", "old");
        sandbox.write("tree/d/f", "x");
        let archive = sandbox.run("create - -C tree . --block-size 64K").exits(0).stdout;
        let child = start(
            &sandbox,
            &format!("extract - -C out --overwrite --device {device}"),
            &archive[..archive.len() - 100_000],
        );
        eventually(|| sandbox.path("out/d/f").exists());
        let private = |name: &String| sandbox.mode(&format!("out/{name}")) & 0o077 == 0;
        assert!(sandbox.names("out").iter().filter(|name| *name == "d" || name.ends_with(".part")).all(private));
        stop(child, Signal::INT);
        assert_eq!(
            (sandbox.names("out").join(" "), sandbox.read("out/large")),
            ("a d d/f large".into(), b"old".into())
        );
    }
}

#[test]
fn a_full_disk_stops_the_job_with_one_message() {
    let sandbox = Sandbox::new();
    (0..400).for_each(|number| sandbox.write(format!("small/{number}"), Shape::Random.bytes(8192, number)));
    sandbox.write("large", Shape::Random.bytes(3 << 20, 1));
    sandbox.shell("warpack create small.wpk -C small . && warpack create large.wpk large").exits(0);
    let on_small_disk = |script: &str| sandbox.shell_with_disk("-t tmpfs -o size=1m", script);
    for job in [
        "create disk/large large --overwrite",
        "extract large.wpk -C disk --overwrite",
        "to-tar large.wpk disk/large --overwrite",
    ] {
        let Some(run) =
            on_small_disk(&format!("echo old > disk/large; warpack {job} -q || echo $?; ls -A disk; cat disk/large"))
        else {
            return;
        };
        assert_eq!((run.text().as_str(), run.stderr.matches("No space left").count()), ("3\nlarge\nold\n", 1));
    }
    let script = "warpack extract -q small.wpk -C disk || echo $?; test -n \"$(ls disk)\"
        for name in $(ls -A disk); do cmp disk/$name small/$name; done";
    let run = on_small_disk(script).unwrap();
    assert_eq!((run.text().as_str(), run.stderr.lines().count()), ("3\n", 1), "{}", run.stderr);
}

#[test]
fn a_failure_does_not_wait_for_a_silent_pipe() {
    let sandbox = Sandbox::new();
    let mut child =
        start(&sandbox, "create /dev/full - --stdin-name f --block-size 128K", &Shape::Random.bytes(200_000, 1));
    eventually(|| child.try_wait().unwrap().is_some());
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(3));
    assert!(String::from_utf8(output.stderr).unwrap().contains("No space left"));
}

fn lacks_strace() -> bool {
    lacks("strace", "type strace") || lacks("tracing", "strace -o /dev/null true")
}

/// As a network file system does it.
#[test]
fn a_full_disk_that_shows_only_on_closing_fails_a_redirected_archive() {
    if lacks_strace() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("f", "x");
    let script = "strace -o /dev/null -P $(pwd -P)/a.wpk -e inject=close:error=ENOSPC \"$BINARY\" create - f > a.wpk";
    sandbox.shell(script).exits(3).says("No space left");
}

#[test]
fn data_is_synced_before_it_replaces_and_on_request() {
    if lacks_strace() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("f", "x");
    let calls = |job: &str| {
        let script = format!(
            "strace -f -o log -e trace=fsync,syncfs,/^rename \"$BINARY\" {job} && sed -nE '/resumed/d; s/^[0-9 ]*(fsync|syncfs|rename).*/\\1/p' log"
        );
        sandbox.shell(&script).lines().into_iter().skip_while(|call| call == "rename").collect::<Vec<_>>().join(" ")
    };
    assert_eq!(calls("create a.wpk f"), "");
    assert!(calls("create a.wpk f --overwrite").starts_with("fsync rename"));
    assert!(calls("create b.wpk f --sync").matches("fsync").count() == 2);
    assert_eq!(calls("extract a.wpk -C out --sync"), "syncfs");
    assert_eq!(calls("extract a.wpk -C out --sync --overwrite"), "fsync rename syncfs");
}
