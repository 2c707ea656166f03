//! Names that repeat, collide, or come in an odd order.

use crate::common::Sandbox;
use crate::common::forge::Member::{Directory, File, HardLink, Link};
use crate::common::forge::archive_of;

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
    let denial = crate::common::forge::Forgery { members, denies_repeats: true, ..Default::default() };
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
    let first_names = |selectors| {
        let listed = sandbox.run(&format!("list --json a.wpk {selectors}")).json();
        serde_json::Value::from_iter(listed.iter().map(|entry| entry["hard_link"].clone()))
    };
    assert_eq!(first_names(""), serde_json::json!([null, null, "b"]));
    assert_eq!(first_names("c"), serde_json::json!(["b"]));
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
fn a_file_system_that_folds_case_loses_no_file_in_silence() {
    let mount = "truncate -s 16M image && mkfs.exfat image >&2 && device=$(losetup -f --show image) && mkdir disk \
        && trap 'losetup -d $device; umount disk' EXIT && mount.exfat-fuse $device disk >&2";
    if crate::common::lacks("exFAT through FUSE", mount) {
        return;
    }
    for (first, second, flag) in
        [("A", "a", "--overwrite"), ("A", "a", "--skip-existing"), ("É", "é", "--overwrite"), ("D/x", "d/y", "")]
    {
        let sandbox = Sandbox::new();
        sandbox.write(format!("t/{first}"), "first");
        sandbox.write(format!("t/{second}"), "second");
        let script = format!(
            "{mount} && warpack create - -C t . | warpack extract - -C disk {flag} || echo $?; cat disk/{first}"
        );
        assert_eq!(sandbox.shell(&script).says("another entry has taken its name").text(), "1\nfirst");
    }
}

#[test]
fn a_link_gets_its_own_content_when_every_written_name_of_it_has_been_replaced() {
    let members = [
        File("a", "one"),
        HardLink("b", 3, 1),
        File("a", "two"),
        File("a", "six"),
        File("a", "ten"),
        HardLink("c", 3, 4),
    ];
    for (input, options) in
        ["a.wpk", "<(cat a.wpk)"].into_iter().flat_map(|input| [(input, "a c"), (input, "--skip-existing")])
    {
        let sandbox = Sandbox::new();
        sandbox.write("a.wpk", archive_of(&members));
        sandbox.write("out/b", "mine");
        sandbox.shell(&format!("warpack extract {input} {options} -C out")).passes_silently();
        assert_eq!(
            ["a", "b", "c"].map(|name| String::from_utf8(sandbox.read(&format!("out/{name}"))).unwrap()),
            ["ten", "mine", "one"]
        );
    }
}

#[test]
fn an_older_version_does_not_stand_in_for_a_damaged_last_one() {
    let sandbox = Sandbox::new();
    let script = "seq 900 > a; tar cf a.tar a; seq 2 901 > a; tar rf a.tar a; warpack from-tar a.tar - --block-size 4K";
    let mut archive = sandbox.shell(script).exits(0).stdout;
    let last_block = crate::common::forge::frames_of(&archive).into_iter().rfind(|frame| frame.0 == 2).unwrap().1;
    let mut first_lost = archive.clone();
    first_lost[60] ^= 1;
    sandbox.pipe("extract - -C kept", &first_lost).exits(4).says("damaged at byte");
    assert!(sandbox.read("kept/a") == sandbox.read("a"));
    archive[last_block.end - 1] ^= 1;
    sandbox.pipe("extract - -C out", &archive).exits(4).says("a: damaged");
    assert_eq!(sandbox.names("out").len(), 0);
}
