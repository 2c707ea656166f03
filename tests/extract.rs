//! What `extract` does about things in its way.

mod common;

use common::Sandbox;
use common::forge::Member::{Directory, File, Link};
use common::forge::archive_of;

/// An archive of `tree`, and an `out` in which each of its names is taken.
fn with_everything_in_the_way() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("tree/d/small", "new");
    sandbox.write("tree/d/large", [7; 9000]);
    sandbox.write("tree/d/fresh", "fresh");
    sandbox.link("tree/d/link", "small");
    sandbox.run("create a.wpk -C tree . --block-size 4K").exits(0);
    ["small", "large", "link"].iter().for_each(|name| sandbox.write(format!("out/d/{name}"), "old"));
    sandbox
}

#[test]
fn existing_files_are_named_and_kept() {
    let sandbox = with_everything_in_the_way();
    sandbox.run("extract a.wpk -C out").exits(1).says("d/small: ").says("d/large: ").says("d/link: ");
    assert_eq!(sandbox.read("out/d/fresh"), b"fresh");
    assert_eq!(sandbox.run("extract a.wpk -C out --skip-existing").exits(0).stderr, "");
    assert_eq!(["small", "large", "link"].map(|name| sandbox.read(&format!("out/d/{name}"))), [b"old"; 3]);
    assert_eq!(sandbox.names("out/d").len(), 4);
}

#[test]
fn overwriting_replaces_names_and_not_what_they_lead_to() {
    let sandbox = with_everything_in_the_way();
    sandbox.write("outside", "precious");
    sandbox.shell("ln -sf ../../outside out/d/small && ln -f outside out/d/large").exits(0);
    sandbox.run("extract a.wpk -C out --overwrite").exits(0);
    sandbox.assert_same("tree", "out");
    assert_eq!(sandbox.read("outside"), b"precious");
}

#[test]
fn a_directory_is_merged_into_and_never_removed() {
    let sandbox = Sandbox::new();
    sandbox.write("out/d/mine", "mine");
    sandbox.write("out/taken/mine", "mine");
    sandbox.chmod("out/d", 0o710);
    let archive = archive_of(&[Directory("d"), File("d/new", "new"), File("taken", "x"), Link("taken", "d")]);
    sandbox.pipe("extract - -C out --overwrite", &archive).exits(1).says("taken: refused");
    assert_eq!(sandbox.names("out"), ["d", "d/mine", "d/new", "taken", "taken/mine"]);
    assert_eq!(sandbox.mode("out/d"), 0o710);
}

#[test]
fn setuid_is_stored_but_not_restored() {
    let sandbox = Sandbox::new();
    sandbox.write("tool", "x");
    sandbox.chmod("tool", 0o6755);
    sandbox.run("create a.wpk tool").exits(0);
    assert!(sandbox.run("list -l a.wpk").text().starts_with("-rwsr-sr-x"));
    sandbox.run("extract a.wpk -C out").exits(0).says("setuid");
    assert_eq!(sandbox.mode("out/tool"), 0o755);
}

#[test]
fn a_file_that_cannot_be_written_is_named_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("tree/large", vec![1; 300_000]);
    sandbox.write("tree/medium", vec![1; 50_000]);
    sandbox.write("tree/small", "fits");
    sandbox.run("create a.wpk -C tree . --block-size 64K").exits(0);
    sandbox.shell("ulimit -f 20; warpack extract a.wpk -C out").exits(3).says("large: ").says("medium: ");
    assert_eq!(sandbox.names("out"), ["small"]);
}

#[test]
fn overwriting_twice_gives_the_same_tree() {
    let sandbox = Sandbox::new();
    sandbox.make_tree(4096);
    sandbox.run("create a.wpk -C tree . --block-size 4K").exits(0);
    sandbox
        .shell_as_user("for run in 1 2 3; do warpack extract a.wpk -C out --overwrite --sync || exit; done")
        .passes_silently();
    sandbox.assert_same("tree", "out");
}
