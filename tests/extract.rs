//! What `extract` does about things in its way, and about archives that try to leave the destination.

mod common;

use common::Sandbox;
use common::forge::Member::{Directory, File, HardLink, Link};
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
fn nothing_outside_the_destination_is_touched() {
    for flag in ["", "--overwrite", "--skip-existing"] {
        let sandbox = Sandbox::new();
        sandbox.write("outside/victim", "precious");
        sandbox.write("out/keep", "");
        sandbox.link("out/planted", "../outside");
        let (before, absolute) = (sandbox.snapshot("outside"), sandbox.path("outside/new").display().to_string());
        let archive = archive_of(&[
            File("../outside/victim", "1"),
            File("a/../../outside/new", "2"),
            File(&absolute, "3"),
            Link("own", "../outside"),
            File("own/victim", "4"),
            Directory("own/new"),
            File("planted/new", "5"),
            Link("planted/link", "x"),
            Directory(".."),
            Directory("."),
            File("good", "6"),
        ]);
        let run = sandbox.pipe(&format!("extract - -C out {flag}"), &archive).exits(1);
        assert_eq!(run.stderr.matches("refused").count(), 9, "{}", run.stderr);
        assert!(sandbox.snapshot("outside") == before);
        assert_eq!(sandbox.names("out"), ["good", "keep", "own", "planted"]);
        assert_eq!(sandbox.read("out/good"), b"6");
    }
}

#[test]
fn a_directory_entry_sets_nothing_through_a_link() {
    for flag in ["", "--overwrite"] {
        let sandbox = Sandbox::new();
        sandbox.write("top/outside/victim", "precious");
        sandbox.chmod("top/outside", 0o700);
        let before = sandbox.snapshot("top");
        let archive = archive_of(&[Link("d", "../top/outside"), Directory("d"), File("d/victim", "x")]);
        sandbox.pipe(&format!("extract - -C out {flag}"), &archive).exits(0);
        assert_eq!(sandbox.read("out/d/victim"), b"x");
        assert!(sandbox.snapshot("top") == before);
    }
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
fn a_hard_link_reaches_only_what_this_run_wrote() {
    for flag in ["", "--overwrite", "--skip-existing"] {
        let sandbox = Sandbox::new();
        sandbox.write("outside/victim", "precious");
        sandbox.shell("mkdir out; ln -s ../outside/victim out/planted; ln outside/victim out/alias").exits(0);
        let archive = archive_of(&[
            File("../outside/victim", "1"),
            HardLink("a", 1, 1),
            File("planted", "2"),
            HardLink("b", 1, 1),
            File("alias", "3"),
            HardLink("c", 1, 1),
            HardLink("../outside/new", 1, 1),
        ]);
        sandbox.pipe(&format!("extract - -C out {flag}"), &archive).exits(1);
        assert_eq!(["a", "b", "c"].map(|name| sandbox.read(&format!("out/{name}"))), [b"1", b"2", b"3"]);
        assert_eq!(
            (sandbox.names("outside"), sandbox.read("outside/victim")),
            (vec!["victim".into()], b"precious".into())
        );
        assert!(
            ["a", "b", "c"].iter().all(|name| sandbox.inode(&format!("out/{name}")) != sandbox.inode("outside/victim"))
        );
    }
}

#[test]
fn a_hard_link_that_does_not_match_its_origin_is_damage() {
    let sandbox = Sandbox::new();
    for first in [Link("first", "/etc/passwd"), Directory("first"), File("first", "longer")] {
        sandbox
            .pipe("extract - -C out --overwrite", &archive_of(&[first, HardLink("second", 1, 1)]))
            .exits(4)
            .says("second: ");
        assert_eq!(sandbox.names("out"), ["first"]);
        sandbox.shell("rm -r out").exits(0);
    }
}

#[test]
fn the_last_entry_of_a_name_wins_in_every_command() {
    let kinds = [File("n", "old"), Link("n", "../outside"), Directory("n")];
    for first in kinds {
        let sandbox = Sandbox::new();
        sandbox.write("a.wpk", archive_of(&[first, File("other", "x"), File("n", "middle"), File("n", "last")]));
        for (number, archive) in ["a.wpk", "<(cat a.wpk)"].into_iter().enumerate() {
            sandbox.shell(&format!("warpack extract {archive} -C {number} -j4")).passes_silently();
            assert_eq!(
                (sandbox.read(&format!("{number}/n")), sandbox.names(&number.to_string()).len()),
                (b"last".into(), 2)
            );
            assert_eq!(sandbox.shell(&format!("warpack cat {archive} n")).passes_silently().text(), "last");
            assert_eq!(sandbox.shell(&format!("warpack list {archive}")).passes_silently().lines(), ["other", "n"]);
            sandbox
                .shell(&format!("warpack compare {archive} -C {number} && warpack verify {archive}"))
                .passes_silently();
            assert_eq!(
                sandbox.shell(&format!("warpack to-tar {archive} - | warpack from-tar - - | warpack cat - n")).text(),
                "last"
            );
        }
    }
}

#[test]
fn a_repeated_name_does_not_replace_what_was_there_before() {
    let (sandbox, members) = (Sandbox::new(), &[File("n", "first"), File("n", "last")]);
    sandbox.write("n", "mine");
    sandbox.pipe("extract -", &archive_of(members)).exits(1).says("already exists");
    assert_eq!(sandbox.read("n"), b"mine");
    let denial = common::forge::Forgery { members, denies_repeats: true, ..Default::default() };
    sandbox.pipe("verify -", &denial.build()).exits(4).says("repeated");
}

#[test]
fn links_keep_their_content_when_its_first_name_is_replaced() {
    let sandbox = Sandbox::new();
    let archive = archive_of(&[File("a", "old"), HardLink("b", 3, 1), File("a", "new"), HardLink("c", 3, 2)]);
    sandbox.write("a.wpk", &archive);
    sandbox
        .shell("warpack extract <(cat a.wpk) -C x && mkdir y && warpack to-tar a.wpk - | tar xC y")
        .passes_silently();
    for out in ["x", "y"] {
        assert_eq!(["a", "b", "c"].map(|name| sandbox.read(&format!("{out}/{name}"))), [b"new", b"old", b"old"]);
        assert_eq!(sandbox.inode(&format!("{out}/b")), sandbox.inode(&format!("{out}/c")));
    }
}

#[test]
fn parents_may_come_late_or_never() {
    let sandbox = Sandbox::new();
    sandbox.write("a.wpk", archive_of(&[File("late/deep/f", "1"), File("never/f", "2"), Directory("late")]));
    sandbox.shell("umask 077; warpack extract a.wpk -C out").passes_silently();
    assert_eq!(["late", "late/deep", "never"].map(|name| sandbox.mode(&format!("out/{name}"))), [0o755, 0o700, 0o700]);
    assert_eq!(sandbox.snapshot("out")[std::path::Path::new("late")].time, (0, 0));
}

/// Stripping makes two names one, as a file system that folds case does.
#[test]
fn different_names_that_collide_give_status_1_whatever_the_flags() {
    for (flag, size) in ["", "--overwrite", "--skip-existing"].into_iter().flat_map(|flag| [(flag, 5), (flag, 9000)]) {
        let sandbox = Sandbox::new();
        sandbox.write("x/n", vec![1; size]);
        sandbox.write("y/n", vec![2; size]);
        sandbox.run("create a.wpk x y --block-size 4K").exits(0);
        sandbox.run(&format!("extract a.wpk -C out --strip-components 1 {flag}")).exits(1).says("y/n: ");
        assert_eq!((sandbox.names("out").len(), sandbox.read("out/n")), (1, vec![1; size]));
    }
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

#[test]
fn max_size_stops_before_the_file_that_is_too_much() {
    let sandbox = Sandbox::new();
    sandbox.write("a", [1; 5000]);
    sandbox.shell("head -c 1M /dev/zero | warpack create a.wpk a - --stdin-name bomb --block-size 4K").exits(0);
    for (archive, limit, status, count) in
        [("a.wpk", "4999", 3, 0), ("a.wpk", "1M", 3, 1), ("-", "1M", 3, 1), ("-", "2M", 0, 2)]
    {
        let run = sandbox
            .shell(&format!("rm -rf out; warpack extract {archive} -C out --max-size {limit} < <(cat a.wpk)"))
            .exits(status);
        assert_eq!((run.stderr.contains("--max-size"), sandbox.names("out").len()), (status != 0, count));
    }
}

#[test]
fn a_file_system_that_folds_case_loses_no_file_in_silence() {
    let mount = "truncate -s 16M image && mkfs.exfat image >&2 && device=$(losetup -f --show image) && mkdir disk \
        && trap 'umount disk; losetup -d $device' EXIT && mount.exfat-fuse $device disk >&2";
    if common::lacks("exFAT through FUSE", mount) {
        return;
    }
    for (first, second, flag) in
        [("A", "a", "--overwrite"), ("A", "a", "--skip-existing"), ("É", "é", "--overwrite"), ("D/x", "d/y", "")]
    {
        let sandbox = Sandbox::new();
        sandbox.write(format!("t/{first}"), "first");
        sandbox.write(format!("t/{second}"), "second");
        let script =
            format!("{mount} && warpack create - -C t . | warpack extract - -C disk {flag}; echo $?; cat disk/{first}");
        assert_eq!(sandbox.shell(&script).says("another entry has taken its name").text(), "1\nfirst");
    }
}
