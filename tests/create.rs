//! What `create` stores under which name, and where the archive goes.

use std::os::unix::fs::FileTypeExt;

use crate::common::Sandbox;
use crate::common::shapes::Shape;

fn with_files(names: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    names.iter().for_each(|name| sandbox.write(name, name));
    sandbox
}

#[track_caller]
fn stored(sandbox: &Sandbox, arguments: &str) -> Vec<String> {
    sandbox.shell(&format!("warpack create - {arguments} | warpack list -")).exits(0).lines()
}

#[test]
fn paths_are_stored_as_given_but_relative() {
    let sandbox = with_files(&["d/b", "d/a/x", "d/a.txt", "e/f"]);
    assert_eq!(stored(&sandbox, "e/f ./d/"), ["e/f", "d", "d/a", "d/a/x", "d/a.txt", "d/b"]);
    assert_eq!(stored(&sandbox, "-C d ."), ["a", "a/x", "a.txt", "b"]);
    assert_eq!(stored(&sandbox, "-C d ../e a//./x a/../b"), ["e", "e/f", "a/x", "b"]);
    let absolute = sandbox.path("e/f").display().to_string();
    assert_eq!(stored(&sandbox, &format!("-C d {absolute}")), [&absolute[1..]]);
}

#[test]
fn a_link_is_stored_as_a_link_unless_a_slash_follows() {
    let sandbox = with_files(&["d/x"]);
    sandbox.link("link", "d");
    assert_eq!(stored(&sandbox, "link"), ["link"]);
    assert_eq!(stored(&sandbox, "link/"), ["link", "link/x"]);
    assert_eq!(stored(&sandbox, "-C link ."), ["x"]);
}

#[test]
fn a_source_given_twice_is_stored_once() {
    let sandbox = with_files(&["d/a/x", "d/b"]);
    assert_eq!(stored(&sandbox, "d/a/x d ./d d/a"), ["d", "d/a", "d/a/x", "d/b"]);
    assert_eq!(stored(&sandbox, "-C d . b ."), ["a", "a/x", "b"]);
}

#[test]
fn sources_are_stored_once_though_other_names_sort_between_them() {
    let sandbox = with_files(&["d/a", "d/b/x", "d-/a", "d.txt", "d0/a", "dd/a"]);
    let expected = ["dd", "dd/a", "d.txt", "d-", "d-/a", "d", "d/a", "d/b", "d/b/x", "d0", "d0/a"];
    assert_eq!(stored(&sandbox, "dd/a d/b/x dd d.txt d- d/a d d0 d/b"), expected);
}

#[test]
fn a_file_that_is_read_in_steps_gives_the_archive_of_one_that_is_mapped() {
    let sandbox = Sandbox::new();
    // The second block loses zeros at its end and the third at its start, and the last ends within a step.
    let parts = [Shape::Text.bytes(3 << 20, 1), vec![0; 3 << 19], Shape::Random.bytes((9 << 18) + 5, 2)];
    sandbox.write("file", parts.concat());
    sandbox.run("create mapped.wpk file -j1").exits(0);
    sandbox.run("create read.wpk file --no-mmap").exits(0);
    assert!(sandbox.read("mapped.wpk") == sandbox.read("read.wpk"));
    sandbox.run("compare read.wpk").exits(0);
}

#[test]
fn two_sources_with_one_name_are_refused() {
    let sandbox = with_files(&["in/same", "same", "in/dir/x", "dir/x", "only-outside"]);
    for paths in ["same ../same", ". ../same", "../dir/x dir", ". .."] {
        let run = sandbox.run(&format!("create a.wpk -C in {paths}")).exits(2).says("would both be stored");
        assert_eq!(run.stderr.matches("in/").count(), 2, "{}", run.stderr);
    }
    assert!(!sandbox.path("a.wpk").exists());
    assert_eq!(stored(&sandbox, "-C in . ../only-outside"), ["dir", "dir/x", "same", "only-outside"]);
}

#[test]
fn a_missing_path_fails_before_anything_is_written() {
    let sandbox = with_files(&["here"]);
    assert!(sandbox.run("create - here gone").exits(3).says("gone").stdout.is_empty());
    sandbox.run("create a.wpk here gone").exits(3).says("gone");
    sandbox.run("create a.wpk -C nowhere here").exits(3).says("nowhere");
    sandbox.run("create nowhere/a.wpk here").exits(3).says("nowhere/a.wpk");
    assert_eq!(sandbox.names("."), ["here"]);
}

#[test]
fn an_existing_archive_is_replaced_only_when_told_and_keeps_its_mode() {
    let sandbox = with_files(&["file"]);
    let old = sandbox.shell("warpack create old.wpk file && cat old.wpk && echo new > file").exits(0).stdout;
    sandbox.chmod("old.wpk", 0o604);
    sandbox.run("create old.wpk file").exits(3).says("--overwrite");
    assert_eq!(sandbox.read("old.wpk"), old);
    sandbox.link("link.wpk", "old.wpk");
    sandbox.shell("umask 027; warpack create link.wpk file --overwrite && warpack create new file").exits(0);
    assert_eq!(sandbox.run("cat old.wpk file").passes_silently().text(), "new\n");
    assert_eq!((sandbox.mode("old.wpk"), sandbox.mode("new")), (0o604, 0o640));
    assert_eq!(sandbox.names("."), ["file", "link.wpk", "new", "old.wpk"]);
}

#[test]
fn a_failed_write_leaves_the_old_archive_and_nothing_else() {
    let sandbox = with_files(&["old.wpk"]);
    sandbox.write("large", Shape::Random.bytes(3 << 20, 1));
    sandbox.shell("ulimit -f 100; warpack create old.wpk large --overwrite").exits(3).says("old.wpk");
    assert_eq!(sandbox.names("."), ["large", "old.wpk"]);
    assert_eq!(sandbox.read("old.wpk"), b"old.wpk");
    sandbox.shell("warpack create - large | true").exits(3).says("standard output");
    sandbox.shell("warpack create - large > /dev/full").exits(3).says("No space left");
}

#[test]
fn a_fifo_or_a_device_is_written_directly() {
    let sandbox = with_files(&["file"]);
    assert_eq!(
        sandbox.shell("mkfifo pipe; warpack create pipe file & warpack list pipe && wait $!").exits(0).lines(),
        ["file"]
    );
    assert!(sandbox.path("pipe").metadata().unwrap().file_type().is_fifo());
    sandbox.shell_as_user("warpack create /dev/null file && test -c /dev/null").exits(0);
}

#[test]
fn no_archive_is_written_to_a_terminal() {
    let sandbox = with_files(&["file"]);
    sandbox.shell("warpack create - file > /dev/ptmx").exits(2).says("terminal");
}

#[test]
fn the_archive_is_not_its_own_input() {
    let sandbox = with_files(&["file"]);
    sandbox.run("create a.wpk .").exits(0);
    sandbox.run("create a.wpk . --overwrite").exits(0).says("the archive itself");
    assert_eq!(sandbox.run("list a.wpk").lines(), ["file"]);
    assert_eq!(sandbox.shell("warpack create -q - . > a.wpk").exits(0).stderr, "");
    assert_eq!(sandbox.run("list a.wpk").lines(), ["file"]);
}

#[test]
fn another_name_of_a_replaced_archive_is_stored() {
    let sandbox = with_files(&["a.wpk"]);
    sandbox.shell("mkdir d; ln a.wpk d/a.wpk; ln a.wpk old.wpk").exits(0);
    sandbox.run("create a.wpk . --overwrite").exits(0).says("./a.wpk: left out");
    assert_eq!(sandbox.run("list a.wpk").lines(), ["d", "d/a.wpk", "old.wpk"]);
}

#[test]
fn what_cannot_be_stored_is_named_and_the_rest_is_kept() {
    let sandbox = with_files(&["t/barred/x", "t/good", "t/secret"]);
    sandbox.write("t/large-secret", [1; 9000]);
    let run = sandbox.shell_as_user("chmod 0 t/barred t/*secret; warpack create a.wpk t --block-size 4K");
    run.exits(1).says("t/barred: ").says("t/secret: ").says("t/large-secret: ");
    assert_eq!(sandbox.run("list a.wpk").exits(0).lines(), ["t", "t/barred", "t/good"]);
    sandbox.run("verify a.wpk").exits(0);
}

#[test]
fn an_acl_is_kept_when_other_attributes_cannot_be_read() {
    let sandbox = with_files(&["d/f"]);
    sandbox.set_attribute("d", "user.note", b"needs the right to read");
    sandbox.set_attribute("d", "system.posix_acl_access", &crate::common::trees::acl());
    let run = sandbox.shell_as_user("chmod u-r d; warpack create a.wpk d --no-recursion");
    run.exits(1).says("d: not all its extended attributes");
    let archive = warpack::Archive::open(sandbox.path("a.wpk")).unwrap();
    let attributes = archive.member("d").unwrap().unwrap().entry().attributes.clone();
    assert_eq!(Vec::from_iter(attributes.into_iter().map(|attribute| attribute.name)), ["system.posix_acl_access"]);
}
