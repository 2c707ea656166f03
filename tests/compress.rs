//! `compress`, which treats single files as zstd does.

use std::os::unix::fs::MetadataExt;

use crate::common::Sandbox;
use crate::common::shapes::Shape;

fn with_files() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("d/large", Shape::Text.bytes(5 << 20, 1));
    sandbox.write("d/small.txt", "text\n");
    sandbox.write("d/empty", "");
    sandbox
}

#[test]
fn files_go_there_and_back_with_their_modes_times_and_holes() {
    let sandbox = with_files();
    let extents = [(1 << 30, &b"middle"[..])];
    sandbox.write_sparse("sparse", 3 << 30, &extents);
    sandbox.chmod("d/large", 0o600);
    sandbox.touch("d/large", 1_000_000_000, 5);
    sandbox.shell("cp -a d expected; warpack compress d/* sparse").passes_silently();
    assert_eq!(sandbox.names("d"), ["empty", "empty.wpk", "large", "large.wpk", "small.txt", "small.txt.wpk"]);
    assert_eq!(
        (sandbox.mode("d/large.wpk"), sandbox.path("d/large.wpk").metadata().unwrap().mtime()),
        (0o600, 1_000_000_000)
    );
    assert_eq!(sandbox.run("list d/large.wpk").lines(), ["large"]);
    sandbox
        .shell("mkdir back; mv d/*.wpk back; mv sparse.wpk renamed.wpk; warpack compress -d --rm back/* renamed.wpk")
        .passes_silently();
    sandbox.assert_same("expected", "back");
    sandbox.assert_sparse("renamed", 3 << 30, &extents);
}

#[test]
fn streams_go_there_and_back_and_serve_tar() {
    let sandbox = with_files();
    for script in [
        "cat d/large | warpack compress -1 | warpack compress -d | cmp - d/large",
        "warpack compress < d/empty | warpack compress -d - | cmp - d/empty",
        "warpack compress -9c d/large > a.wpk; warpack compress -t a.wpk; warpack compress -dc a.wpk a.wpk | cmp - <(cat d/large d/large)",
        "warpack compress -c d/small.txt d/large | warpack compress -d | cmp - <(cat d/small.txt d/large)",
        "warpack compress <(cat d/large) -o b.wpk; cat b.wpk | warpack compress -d -o b; cmp b d/large",
        "warpack compress -d a.wpk -o /dev/null; test -c /dev/null",
        "warpack compress -dc a.wpk | head -c 1 > /dev/null",
        "tar -I \"$BINARY compress\" -cf t.wpk d; mkdir out; tar -I \"$BINARY compress\" -xf t.wpk -C out; diff -r d out/d",
        "ln -s d/large link; warpack compress link; warpack cat link.wpk link | cmp - d/large",
    ] {
        sandbox.shell(script).passes_silently();
    }
}

#[test]
fn nothing_is_replaced_or_removed_unless_that_is_asked_for() {
    let sandbox = with_files();
    sandbox.write("d/small.txt.wpk", "precious");
    sandbox.run("compress d/small.txt d gone d/large").exits(3).says("use -f").says("warpack create").says("gone");
    assert_eq!(sandbox.read("d/small.txt.wpk"), b"precious");
    sandbox.run("compress -d d/large.wpk --rm").exits(3).says("already exists");
    sandbox.run("compress -d d/large").exits(2).says(".wpk");
    sandbox.run("compress -f d/large -o d/large").exits(3);
    sandbox.run("compress -df d/large.wpk -o d/large.wpk").exits_with_one_of(&[1, 3]);
    sandbox.run("compress -d d/large.wpk -o /dev/null --rm").exits(1).says("not removed");
    sandbox.run("compress d/empty d/large -o both.wpk").exits(2);
    sandbox.run("compress -f --rm d/small.txt").passes_silently();
    assert_eq!(sandbox.names("d"), ["empty", "large", "large.wpk", "small.txt.wpk"]);
    sandbox
        .shell("echo old > d/small.txt; warpack compress -df d/small.txt.wpk; warpack verify d/large.wpk")
        .passes_silently();
    assert_eq!(sandbox.read("d/small.txt"), b"text\n");
}

#[test]
fn damage_or_a_tree_gives_no_file() {
    let sandbox = with_files();
    sandbox
        .shell("warpack create tree.wpk d; warpack create two.wpk d/large d/empty; warpack compress d/large -o bad.wpk")
        .passes_silently();
    let mut damaged = sandbox.read("bad.wpk");
    damaged[9000] ^= 1;
    sandbox.write("bad.wpk", damaged);
    sandbox.run("compress -d --rm bad.wpk").exits(4);
    sandbox.run("compress -dc bad.wpk").exits(4);
    sandbox.run("compress -t bad.wpk").exits(4);
    for script in ["warpack compress -d tree.wpk", "warpack compress -d two.wpk", "warpack compress -d < tree.wpk"] {
        assert!(sandbox.shell(script).exits(2).says("extract it instead").stdout.is_empty());
    }
    assert_eq!(sandbox.shell("ls").lines(), ["bad.wpk", "d", "tree.wpk", "two.wpk"]);
    sandbox.shell("cat two.wpk | warpack compress -d -o first").exits(2).says("extract it instead");
}

#[test]
fn a_result_is_as_private_as_its_source_and_goes_through_no_link() {
    let sandbox = with_files();
    for name in ["small.txt", "large"] {
        let script = format!("(umask 077; warpack compress < d/{name} > {name}.wpk); warpack compress -d {name}.wpk");
        sandbox.shell(&script).passes_silently();
        assert_eq!(sandbox.mode(name), 0o600);
    }
    sandbox.shell("ln -sf d/empty large; ln -sf d/empty small.txt.wpk; warpack compress -df large.wpk; warpack compress -f -f -3 -1 small.txt").passes_silently();
    assert!(sandbox.read("d/empty").is_empty() && sandbox.read("large") == sandbox.read("d/large"));
    sandbox
        .shell("warpack compress large -f --volume-size 1M; warpack compress -d --rm large.wpk.001 -o out")
        .exits(2)
        .says("--rm");
    if !crate::common::lacks_root() {
        let script = "chown 12:13 small.txt; warpack compress -f --rm small.txt; warpack compress -d small.txt.wpk; stat -c %u:%g small*";
        assert_eq!(sandbox.shell(script).passes_silently().lines(), ["12:13"; 2]);
    }
}

#[test]
fn a_passphrase_protects_a_compressed_file() {
    let sandbox = with_files();
    sandbox.write("secret", "correct horse\n");
    sandbox.run("compress d/small.txt --passphrase-file secret --rm").passes_silently();
    sandbox.run("compress -d d/small.txt.wpk --passphrase-file secret").passes_silently();
    assert_eq!(sandbox.read("d/small.txt"), b"text\n");
    sandbox.run("verify d/small.txt.wpk").exits(1).says("encrypted");
}
