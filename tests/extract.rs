//! What `extract` does about things in its way.

use crate::common::forge::Member::{Directory, File, HardLink, Link};
use crate::common::forge::archive_of;
use crate::common::{Sandbox, lacks, lacks_root};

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

#[test]
fn the_archive_is_never_replaced_under_any_name() {
    let inputs = ["a.wpk", "./other", "link", "- < a.wpk"];
    for (input, flag) in inputs.into_iter().flat_map(|input| [(input, "--overwrite"), (input, "")]) {
        for taker in
            ["echo small > a.wpk", "seq 9000 > a.wpk", "mkdir a.wpk", "ln -s b a.wpk", "echo 1 > 0; ln 0 a.wpk"]
        {
            let sandbox = Sandbox::new();
            let make = "warpack create ../a.wpk . --block-size 4K; cd ..; ln a.wpk other; ln -s a.wpk link";
            sandbox.shell(&format!("mkdir t; cd t; {taker}; echo rest > z; {make}")).passes_silently();
            let archive = sandbox.read("a.wpk");
            let run = sandbox.shell(&format!("warpack extract {flag} {input}")).exits(1);
            assert!(!run.says("a.wpk: refused, it would replace the archive").stderr.contains("--overwrite"));
            assert!(sandbox.read("a.wpk") == archive && sandbox.read("z") == b"rest\n");
        }
    }
}

#[test]
fn only_the_archive_and_the_link_that_names_it_are_spared() {
    let sandbox = Sandbox::new();
    let archive =
        archive_of(&[File("a.wpk", "1"), File("a.wpk", "2"), File("copy", "3"), File("given", "4"), File("link", "5")]);
    sandbox.write("a.wpk", &archive);
    sandbox.shell("cp -p a.wpk copy; ln -s a.wpk given; ln -s a.wpk link").exits(0);
    sandbox.run("extract given --skip-existing").passes_silently();
    sandbox.run("extract given --overwrite").exits(1).says("a.wpk: refused").says("given: refused");
    assert!(["a.wpk", "given", "copy", "link"].map(|name| sandbox.read(name)) == [&archive[..], &archive, b"3", b"5"]);
}

#[test]
fn an_archive_that_starts_within_standard_input_is_spared() {
    let sandbox = Sandbox::new();
    let content = [b"first line\n", &archive_of(&[File("bundle", "x")])[..]].concat();
    sandbox.write("bundle", &content);
    sandbox.shell("{ read line; warpack extract - --overwrite; } < bundle").exits(1).says("bundle: refused");
    assert!(sandbox.read("bundle") == content);
}

#[test]
fn read_only_directories_are_filled_again_in_any_order_and_keep_their_modes() {
    let (file, large) = (File("a/b/f", "new"), File("z", "too large"));
    let jobs: [(&[_], _, _); 6] = [
        (&[Directory("a"), Directory("a/b"), file], "", 0),
        (&[file, Directory("a/b"), Directory("a")], "", 0),
        (&[file], "", 0),
        (&[File("a/b/implied/g", "old"), HardLink("a/b/g", 3, 1), file], "", 0),
        (&[Directory("a"), Directory("a/b"), file], "a/b/f", 0),
        (&[file, large], "--max-size 4", 3),
    ];
    for ((members, options, status), mode) in
        jobs.iter().flat_map(|job| ["555", "500", "0", "300"].map(|mode| (job, mode)))
    {
        let sandbox = Sandbox::new();
        sandbox.write("a.wpk", archive_of(members));
        sandbox.write("out/a/b/f", "old");
        let script = format!(
            "chmod {mode} out/a/b out/a; warpack extract a.wpk -C out --overwrite {options} || status=$?; echo ${{status:-0}}; \
             for name in out/a out/a/b; do stat -c %a $name; chmod 700 $name; done; cat out/a/b/f"
        );
        let run = sandbox.shell_as_user(&script);
        assert_eq!(run.text(), format!("{status}\n{mode}\n{mode}\nnew"), "{}", run.stderr);
    }
}

#[test]
fn a_new_directory_keeps_the_setgid_bit_that_it_inherits() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.wpk",
        archive_of(&[Directory("d"), File("d/f", "x"), File("d/implied/late/f", "x"), Directory("d/implied/late")]),
    );
    let script = "umask 022; mkdir team; chmod 2775 team; warpack extract a.wpk -C team/new/out \
        && warpack extract a.wpk -C team/exact --preserve-all && warpack extract a.wpk -C plain";
    sandbox.shell_as_user(script).passes_silently();
    let modes = |root: &str| {
        ["", "d", "d/implied", "d/implied/late", "d/f"].map(|name| sandbox.mode(&format!("{root}/{name}")))
    };
    assert_eq!(modes("team/new/out"), [0o2755, 0o2755, 0o2755, 0o2755, 0o755]);
    assert_eq!(modes("team/exact"), [0o2755, 0o755, 0o2755, 0o755, 0o755]);
    assert_eq!(modes("plain"), [0o755; 5]);
}

#[test]
fn the_setgid_bit_is_kept_for_a_user_outside_the_group() {
    if lacks_root() || lacks("setpriv", "type setpriv") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("a.wpk", archive_of(&[Directory("d"), Directory("d/e")]));
    let script = "umask 022; cp \"$BINARY\" w; chmod 755 . w a.wpk; mkdir team; chown 4321:4322 team; chmod 2775 team; \
        setpriv --reuid 4321 --regid 4321 --clear-groups ./w extract a.wpk -C team";
    sandbox.shell(script).passes_silently();
    assert_eq!([sandbox.mode("team/d"), sandbox.mode("team/d/e")], [0o2755; 2]);
}

#[test]
fn attributes_of_another_system_get_one_remark() {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, kind) in [("d", tar::EntryType::Directory), ("d/f", tar::EntryType::Regular)] {
        let records = [("SCHILY.xattr.com.apple.provenance", &b"x"[..]), ("SCHILY.xattr.username", b"x")];
        tar.append_pax_extensions(records).unwrap();
        let mut header = tar::Header::new_ustar();
        header.set_entry_type(kind);
        header.set_mode(0o750);
        header.set_size(0);
        tar.append_data(&mut header, name, &[][..]).unwrap();
    }
    let sandbox = Sandbox::new();
    sandbox.pipe("from-tar - a.wpk", &tar.into_inner().unwrap()).exits(0);
    for job in ["-C out", "-C out d --exclude f", "-C other d/f"] {
        let run = sandbox.run(&format!("extract a.wpk {job}")).exits(0).says("attributes of another system");
        assert_eq!(run.stderr.lines().count(), 1);
    }
    assert_eq!(sandbox.mode("out/d/f"), 0o750);
    sandbox.run("extract a.wpk -C named --exclude f").exits(0).says("warpack: d: ");
}
