//! `from-tar` and `to-tar`, against what GNU tar, bsdtar and Python really write and read.

use crate::common::shapes::Shape;
use crate::common::trees::acl;
use crate::common::{Sandbox, lacks, lacks_attributes, lacks_root};

fn lacks_bsdtar() -> bool {
    lacks("bsdtar", "type bsdtar")
}

/// Holds all that PAX can. `whole_seconds` keeps it to what GNU's own format can.
fn with_tree(whole_seconds: bool) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.make_tree(4096);
    let long = format!("{}/{}", "d".repeat(150), "é".repeat(100));
    sandbox.write(format!("tree/{long}"), "long name");
    sandbox.link("tree/long-link", &long);
    sandbox.shell(&format!("ln tree/{long} tree/zz-long-hard-link")).exits(0);
    // GNU tar and bsdtar disagree about fractions before 1970.
    sandbox.touch("tree/odd/script", -86_400, 0);
    if whole_seconds {
        sandbox
            .shell("find tree ! -name '*script' -exec touch -hd @1700000000 {} +; touch -d @9000000000 tree/empty")
            .exits(0);
    }
    sandbox
}

#[track_caller]
fn assert_converts(sandbox: &Sandbox, writer: &str) {
    let script = format!(
        "mkdir -p out; chmod -R u+w out; rm -rf out; {writer} | warpack from-tar - - --block-size 4K | warpack extract - -C out"
    );
    sandbox.shell(&script).exits(0);
    sandbox.assert_same("tree", "out");
}

#[test]
fn each_format_of_gnu_tar_is_read() {
    assert_converts(&with_tree(false), "tar cC tree . --format pax");
    let sandbox = with_tree(true);
    ["gnu", "oldgnu", "gnu --label name", "gnu --incremental"]
        .iter()
        .for_each(|format| assert_converts(&sandbox, &format!("tar cC tree . --format {format}")));
    sandbox.shell("cd tree; rm -r dddd* *long* odd fifo script; touch -d @5 empty").exits(0);
    assert_converts(&sandbox, "tar cC tree . --format v7");
    sandbox.write(format!("tree/{0}/{0}", "p".repeat(90)), "needs the prefix field");
    sandbox.shell("touch -d @7 tree/ppp* tree/ppp*/*").exits(0);
    assert_converts(&sandbox, "tar cC tree . --format ustar");
}

#[test]
fn a_ustar_header_with_an_odd_version_keeps_the_prefix_of_its_path() {
    let (sandbox, name) = (Sandbox::new(), format!("{0}/{0}", "p".repeat(90)));
    sandbox.write(&name, "x");
    let mut tar = sandbox.shell(&format!("tar c {name} --format ustar")).exits(0).stdout;
    // The sum stays, and so does the checksum.
    tar[263..265].copy_from_slice(&[0, 2 * b'0']);
    sandbox.pipe("from-tar - a.wpk", &tar).passes_silently();
    assert_eq!(sandbox.run("list a.wpk").lines(), [name]);
}

#[test]
fn what_bsdtar_and_python_write_is_read() {
    if lacks_bsdtar() || lacks("Python", "type python3") {
        return;
    }
    assert_converts(&with_tree(false), "LC_ALL=C.UTF-8 bsdtar czf - -C tree --format pax .");
    let sandbox = with_tree(true);
    for (format, headers) in [("PAX", "{'comment': 'global'}"), ("GNU", "None")] {
        let open = format!(
            "tarfile.open(fileobj=sys.stdout.buffer, mode='w|', format=tarfile.{format}_FORMAT, pax_headers={headers})"
        );
        assert_converts(
            &sandbox,
            &format!("python3 -c \"import sys, tarfile; t = {open}; t.add('tree', '.'); t.close()\""),
        );
    }
}

#[test]
fn gnu_tar_bsdtar_and_warpack_extract_our_tar_to_the_same_tree() {
    let sandbox = with_tree(false);
    sandbox.run("create a.wpk -C tree . --block-size 4K").exits(0);
    sandbox.shell("warpack to-tar a.wpk a.tar && cat a.wpk | warpack to-tar - - | cmp - a.tar").passes_silently();
    sandbox.run("to-tar a.wpk a.tar").exits(3).says("--overwrite");
    assert_converts(&sandbox, "cat a.tar");
    for tool in ["tar"].into_iter().chain((!lacks_bsdtar()).then_some("bsdtar")) {
        sandbox.shell(&format!("mkdir {tool}; LC_ALL=C.UTF-8 {tool} xpf a.tar -C {tool}")).exits(0);
        sandbox.assert_same("tree", tool);
    }
}

#[test]
fn attributes_and_acls_go_both_ways() {
    if lacks_bsdtar() || lacks_attributes() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("tree/d/f", "x");
    sandbox.set_attribute("tree/d", "system.posix_acl_default", &acl());
    sandbox.set_attribute("tree/d/f", "system.posix_acl_access", &acl());
    sandbox.set_attribute("tree/d/f", "user.binary", b"\0\n\xff=1");
    for (number, tool) in ["tar --xattrs --acls", "bsdtar --xattrs --acls"].into_iter().enumerate() {
        sandbox
            .shell(&format!(
                "mkdir {number}; warpack create - -C tree . | warpack to-tar - - | {tool} -xpf - -C {number}"
            ))
            .passes_silently();
        sandbox.assert_same("tree", &number.to_string());
    }
    sandbox.set_attribute("tree/d", "user.odd=%41 name", b"1");
    assert_converts(&sandbox, "tar cC tree . --xattrs --acls");
    assert_converts(&sandbox, "bsdtar cf - -C tree --format pax .");
    assert_converts(&sandbox, "warpack create - -C tree . | warpack to-tar - -");
}

#[test]
fn every_sparse_form_is_read_and_a_sparse_tar_is_written() {
    let (sandbox, size) = (Sandbox::new(), 20 << 30);
    let extents = Vec::from_iter((1..60).map(|number| (number * 300_000_001, &b"data"[..])));
    sandbox.write_sparse("tree/f", size, &extents);
    let forms = ["0.0", "0.1", "1.0"].map(|version| format!("tar -S --format pax --sparse-version {version}"));
    let bsdtar = (!lacks_bsdtar()).then(|| "bsdtar".to_owned());
    for writer in forms.into_iter().chain(["tar -S --format gnu".into()]).chain(bsdtar.clone()) {
        sandbox
            .shell(&format!(
                "{writer} -cf - tree | warpack from-tar - a.wpk --overwrite && warpack extract a.wpk -C out --overwrite"
            ))
            .passes_silently();
        sandbox.assert_sparse("out/tree/f", size, &extents);
    }
    for (reader, input) in ["tar".into()].into_iter().chain(bsdtar).zip(["a.wpk", "<(warpack create - tree)"]) {
        sandbox
            .shell(&format!("rm -r out/*; warpack to-tar {input} a.tar --overwrite && {reader} xf a.tar -C out"))
            .passes_silently();
        assert!(sandbox.read("a.tar").len() < 1 << 20);
        sandbox.assert_sparse("out/tree/f", size, &extents);
    }
}

#[test]
fn large_numbers_go_both_ways() {
    let sandbox = Sandbox::new();
    sandbox.write("f", "x");
    for format in ["gnu", "pax"] {
        let writer =
            format!("tar c f --format {format} --owner name:4000000000 --group :3000000 --mtime @-99999999999");
        let listed = &sandbox
            .shell(&format!(
                "{writer} | warpack from-tar - - | warpack to-tar - - | warpack from-tar - - | warpack list --json -"
            ))
            .json()[0];
        assert_eq!([&listed["uid"], &listed["gid"], &listed["mtime"]], [4_000_000_000i64, 3_000_000, -99_999_999_999]);
        assert_eq!(listed["user"], "name");
    }
    sandbox.write_sparse("huge", (8 << 30) + 5, &[(8 << 30, b"after")]);
    let script = "tar c huge --format gnu | warpack from-tar - a.wpk && warpack cat a.wpk huge --offset 8G";
    assert_eq!(sandbox.shell(script).passes_silently().text(), "after");
}

#[test]
fn devices_go_both_ways() {
    if lacks_root() || lacks("device nodes", "mknod null c 1 3") {
        return;
    }
    let script = "mknod c c 1 3; mknod b b 259 70000; mkdir out; tar c b c | warpack from-tar - - | warpack to-tar - - | tar xC out; stat -c '%F %t %T' out/*";
    assert_eq!(
        Sandbox::new().shell(script).passes_silently().lines(),
        ["block special file 103 11170", "character special file 1 3"]
    );
}

#[test]
fn a_device_number_that_linux_would_cut_makes_no_node() {
    let sandbox = Sandbox::new();
    let mut header = tar::Header::new_ustar();
    header.set_entry_type(tar::EntryType::Char);
    header.set_path("n").and(header.set_device_major(4097)).and(header.set_device_minor(3)).unwrap();
    header.set_cksum();
    sandbox.pipe("from-tar - a.wpk", &[*header.as_bytes(), [0; 512]].concat()).passes_silently();
    sandbox.run("extract a.wpk -C out --preserve-all").exits(1).says("too large");
    assert_eq!(sandbox.names("out").len(), 0);
}

fn with_small_tar() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("tree/a", Shape::Text.bytes(700, 1));
    sandbox.write("tree/b", Shape::Random.bytes(9000, 1));
    sandbox.shell("tar cf a.tar -C tree a b --format pax --blocking-factor 1").exits(0);
    sandbox
}

#[test]
fn compression_is_recognised_by_content_in_any_number_of_members() {
    let sandbox = with_small_tar();
    for tool in ["gzip"].into_iter().chain((!lacks("zstd", "type zstd")).then_some("zstd")) {
        assert_converts(&sandbox, &format!("{tool} < a.tar"));
        assert_converts(
            &sandbox,
            &format!(
                "(head -c 700 a.tar | {tool}; {tool} < /dev/null; tail -c +701 a.tar | {tool}; head -c 99 /dev/zero)"
            ),
        );
        sandbox
            .shell(&format!("({tool} < a.tar; echo junk) | warpack from-tar - /dev/null"))
            .exits(1)
            .says("after the end");
        sandbox.shell(&format!("{tool} < a.tar | head -c -2 | warpack from-tar - b.wpk")).exits(4).says("cut short");
        sandbox
            .shell(&format!("({tool} < a.tar | head -c -4; echo bad) | warpack from-tar - b.wpk"))
            .exits(4)
            .says("compression is damaged");
        sandbox.shell(&format!("seq 999 | {tool} | warpack from-tar - b.wpk")).exits(4).says("not a tar archive");
    }
    assert!(!sandbox.path("b.wpk").exists());
}

#[test]
fn a_tar_cut_inside_a_member_gives_status_4_and_no_archive() {
    let sandbox = with_small_tar();
    let tar = sandbox.read("a.tar");
    let member_ends = [2560, tar.len() - 1024];
    for size in (0..tar.len() - 512).step_by(256).filter(|size| !member_ends.contains(size)) {
        let reason = if size < 512 { "not a tar archive" } else { "cut short" };
        sandbox.pipe("from-tar - a.wpk --block-size 4K", &tar[..size]).exits(4).says(reason);
    }
    let mut damaged = tar.clone();
    damaged[1024] ^= 1;
    sandbox.pipe("from-tar - a.wpk", &damaged).exits(4).says("checksum");
    assert!(!sandbox.path("a.wpk").exists());
}

#[test]
fn trailing_data_and_members_that_cannot_be_stored_give_status_1() {
    let sandbox = with_small_tar();
    sandbox.shell("cat a.tar a.tar | warpack from-tar - twice.wpk").exits(1).says("after the end");
    assert_eq!(sandbox.run("list twice.wpk").lines(), ["a", "b"]);
    let script = "cd tree; ln a hard; tar c a hard b | tar --delete a | warpack from-tar - - | warpack list -";
    assert_eq!(sandbox.shell(script).exits(1).says("hard: skipped").lines(), ["b"]);
}

#[test]
fn paths_that_would_escape_are_made_relative_or_refused() {
    let sandbox = with_small_tar();
    let script = "tar cPC tree a b --transform 's,^a,/x/a,;s,^b,../b,' | warpack from-tar - - | warpack list -";
    assert_eq!(sandbox.shell(script).passes_silently().lines(), ["x/a", "b"]);
    let script = "tar cPC tree a b --transform 's,^b,../a,' | warpack from-tar - - | warpack cat - a";
    assert!(sandbox.shell(script).exits(1).says("../a: skipped").stdout == sandbox.read("tree/a"));
    let script =
        "ln tree/b tree/c; tar cPC tree a b c --transform 's,^b,../a,' | warpack from-tar - - | warpack list -";
    assert_eq!(sandbox.shell(script).exits(1).says("c: skipped").lines(), ["a"]);
    use crate::common::forge::Member::File;
    sandbox.write("a.wpk", crate::common::forge::archive_of(&[File("../out", "1"), File("in", "2")]));
    assert_eq!(sandbox.shell("warpack to-tar a.wpk - | tar t").exits(1).says("refused").lines(), ["in"]);
}

#[test]
fn a_reproducible_archive_does_not_show_which_small_files_were_linked() {
    let sandbox = Sandbox::new();
    let archive = |make: &str| {
        let script = format!("rm -f a b; echo 1 > a; {make} a b; tar c a b | warpack from-tar - - --reproducible");
        sandbox.shell(&script).passes_silently().stdout
    };
    assert_eq!(archive("ln"), archive("cp"));
}
