//! `create --remove-sources` removes only what the archive is proven to hold.

use std::path::Path;

use crate::common::shapes::Shape;
use crate::common::{Sandbox, lacks};
use warpack::{CreateOptions, Error, NoticeKind, Output};

fn with_tree() -> Sandbox {
    let sandbox = Sandbox::new();
    ["t/a", "t/d/b", "t/d/e/c", "outside/x"].iter().for_each(|name| sandbox.write(name, name));
    ["t/large", "t/d/copy"].iter().for_each(|name| sandbox.write(name, Shape::Text.bytes(20_000, 1)));
    sandbox.shell("cd t; mkdir empty; mkfifo fifo; ln a d/hard; ln a z-hard; ln -s ../outside link").exits(0);
    sandbox
}

#[test]
fn a_whole_tree_goes_and_comes_back() {
    let sandbox = with_tree();
    sandbox.shell("mkdir copy; cp -a t copy/; ln t/d/b elsewhere").exits(0);
    sandbox.run("create a.wpk t --remove-sources --block-size 4K").exits(0).says("t/link: this link");
    assert!(!sandbox.path("t").exists());
    assert_eq!((sandbox.read("outside/x"), sandbox.read("elsewhere")), (b"outside/x".into(), b"t/d/b".into()));
    sandbox.run("extract a.wpk").passes_silently();
    sandbox.assert_same("copy/t", "t");
}

#[test]
fn what_is_not_archived_stays_and_is_named() {
    for (arguments, status, named, left) in [
        ("a.wpk t --exclude c --exclude a", 0, &["t/a", "t/d/e/c"][..], &["a", "d", "d/e", "d/e/c"][..]),
        ("a.wpk -C t . --exclude /d", 0, &["t/./d"], &["d", "d/b", "d/copy", "d/e", "d/e/c", "d/hard"]),
        ("t/d/a.wpk t", 0, &["t/d/a.wpk"], &["d", "d/a.wpk"]),
        ("a.wpk t --dereference", 0, &["t/link"], &["link"]),
    ] {
        let sandbox = with_tree();
        let run = sandbox.run(&format!("create -q --remove-sources {arguments}")).exits(status);
        let mut names = Vec::from_iter(run.stderr.lines().map(|line| line.split(": ").nth(1).unwrap()));
        names.sort_unstable();
        assert_eq!(names, named, "{}", run.stderr);
        assert_eq!(sandbox.names("t"), left, "{arguments}");
        assert_eq!(sandbox.names("outside"), ["x"]);
    }
}

#[test]
fn the_contents_of_a_cache_stay_and_that_is_no_failure() {
    let sandbox = with_tree();
    sandbox.write("t/d/e/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55");
    sandbox.run("create a.wpk t --exclude-caches --remove-sources").exits(0).says("t/d/e/c");
    assert_eq!(sandbox.names("t"), ["d", "d/e", "d/e/c"]);
}

#[test]
fn a_link_given_with_a_slash_stays_and_its_contents_go() {
    let sandbox = with_tree();
    sandbox.run("create a.wpk t/link/ --remove-sources").exits(0).says("t/link: not removed");
    assert!(sandbox.path("t/link").is_dir() && sandbox.names("outside").is_empty());
    assert_eq!(sandbox.run("cat a.wpk t/link/x").text(), "outside/x");
}

#[test]
fn what_cannot_be_read_or_unlinked_stays() {
    let sandbox = with_tree();
    let run = sandbox.shell_as_user("chmod 0 t/d/b; chmod 555 t/d/e; warpack create a.wpk t --remove-sources");
    run.exits(1).says("t/d/b: not removed").says("t/d/e/c: not removed, Permission denied");
    assert_eq!(sandbox.names("t"), ["d", "d/b", "d/e", "d/e/c"]);
}

#[test]
fn a_file_that_changes_at_any_step_stays() {
    let sandbox = with_tree();
    let _socket = std::os::unix::net::UnixListener::bind(sandbox.path("t/socket")).unwrap();
    sandbox.shell("ln -s ../outside t/0-followed; mv t/link t/zz").exits(0);
    let rewrite = |name: &str| {
        let script =
            format!("touch -r {name} time; printf '#' | dd of={name} conv=notrunc status=none; touch -r time {name}");
        sandbox.shell(&script).passes_silently();
    };
    let (mut options, mut kept) = (CreateOptions::default(), Vec::new());
    (options.remove_sources, options.walk.dereference, options.walk.directory) = (true, true, Some(sandbox.path("")));
    let archive = sandbox.path("a.wpk");
    let created = warpack::create(Output::path(&archive), &["t"], &options, &mut |notice| match notice.kind {
        // The first group has been read by now, and nothing has been compared.
        NoticeKind::Socket => {
            rewrite("t/d/b");
            sandbox.write("t/d/e/new", "new");
        }
        // Everything has been compared by now, and nothing has been removed.
        NoticeKind::Left(_) if notice.path.ends_with("0-followed") => ["t/large", "t/a"].into_iter().for_each(rewrite),
        NoticeKind::NotRemoved(_) => kept.push(notice.path.strip_prefix(sandbox.path("t")).unwrap().to_owned()),
        _ => {}
    });
    created.unwrap();
    kept.sort();
    assert_eq!(kept, ["a", "d/b", "d/e/new", "d/hard", "large", "z-hard"].map(Path::new));
    let left = sandbox.shell("cd t; find . -type f | sort").lines();
    assert_eq!(left, Vec::from_iter(kept.iter().map(|name| format!("./{}", name.display()))));
}

#[test]
fn an_archive_that_could_not_prove_anything_is_refused() {
    let sandbox = with_tree();
    let before = sandbox.names(".");
    for arguments in ["- t", "/dev/null t", "t/fifo t/a", "a.wpk t --reproducible"] {
        assert!(sandbox.run(&format!("create {arguments} --remove-sources")).exits(2).stdout.is_empty());
    }
    sandbox.shell("ulimit -f 8; warpack create a.wpk t --codec store --remove-sources").exits(3).says("File too large");
    let mut options = CreateOptions::default();
    options.remove_sources = true;
    let built = warpack::build(Output::path(&sandbox.path("a.wpk")), &options, &mut |_| {}, |_| Ok(()));
    assert!(matches!(built, Err(Error::Usage(_))));
    assert_eq!(sandbox.names("."), before);
}

#[test]
fn nothing_goes_before_the_archive_is_synced_and_read_back() {
    if lacks("strace", "type strace") {
        return;
    }
    let sandbox = with_tree();
    let trace =
        "strace -f -y -o trace -e trace=fsync,linkat,pread64,unlinkat \"$BINARY\" create a.wpk t --remove-sources";
    sandbox.shell(trace).exits(0);
    let trace = String::from_utf8(sandbox.read("trace")).unwrap();
    let calls = trace.lines().filter_map(|line| {
        let call = line.split_whitespace().nth(1)?.split_once('(')?.0;
        (call != "pread64" || line.contains("/a.wpk>")).then_some(call)
    });
    let mut calls = Vec::from_iter(calls);
    calls.dedup();
    assert_eq!(calls, ["fsync", "linkat", "fsync", "pread64", "unlinkat"]);
}

#[test]
fn a_kill_or_a_bad_medium_loses_no_file() {
    if lacks("strace", "type strace") {
        return;
    }
    let faults = ["fsync:signal=KILL", "linkat:signal=KILL", "unlinkat:signal=KILL:when=4", "fsync:error=EIO"];
    let unreadable = "pread64:error=EIO -P $PWD/a.wpk";
    for fault in faults.into_iter().chain([unreadable]) {
        let sandbox = with_tree();
        let before = sandbox.snapshot("t");
        let script =
            format!("strace -f -o trace -e inject={fault} \"$BINARY\" create a.wpk t --remove-sources || exit");
        let (statuses, sign) = match fault.contains("KILL") {
            true => (&[128 + libc::SIGKILL][..], "killed by SIGKILL"),
            false => (&[3, 4][..], "(INJECTED)"),
        };
        sandbox.shell(&script).exits_with_one_of(statuses);
        assert!(String::from_utf8_lossy(&sandbox.read("trace")).contains(sign), "{fault}");
        assert_eq!(sandbox.names("t").len() < before.len(), fault.starts_with("unlinkat"), "{fault}");
        sandbox.shell("! test -e a.wpk || warpack extract a.wpk --skip-existing").passes_silently();
        let after = sandbox.snapshot("t");
        assert!(before.iter().all(|(name, node)| after[name].content == node.content), "{fault}");
    }
}

#[test]
fn a_source_behind_a_link_goes_before_the_link() {
    let sandbox = with_tree();
    sandbox.shell("ln -s t/link alias; warpack create a.wpk t/link alias/ --remove-sources").exits(0);
    assert!(sandbox.names("outside").is_empty() && !sandbox.path("t/link").is_symlink());
    assert_eq!(sandbox.run("cat a.wpk alias/x").text(), "outside/x");
}

#[test]
fn a_mount_point_that_was_left_out_stays() {
    let script = "echo x > disk/f; warpack create a.wpk . --one-file-system --remove-sources && cat disk/f";
    let Some(run) = Sandbox::new().shell_with_disk("-t tmpfs", script) else { return };
    assert_eq!(run.exits(0).says("disk: not removed, it is a mount point").text(), "x\n");
}
