//! Odd tars, which `from-tar` reads as GNU tar and bsdtar both do.

use crate::common::{Run, Sandbox};
use crate::tar_forge::{END_MARK, edited_header, file, header, link, member, padded, pax, tar_of};

fn convert(tar: &[u8]) -> (Run, Sandbox) {
    let sandbox = Sandbox::new();
    (sandbox.pipe("from-tar - a.wpk --device cpu", tar), sandbox)
}

/// Converts the parts, which must pass silently, and returns each entry's JSON.
#[track_caller]
fn entries(parts: &[Vec<u8>]) -> Vec<serde_json::Value> {
    let (run, sandbox) = convert(&tar_of(parts));
    run.passes_silently();
    sandbox.run("list a.wpk --json").json()
}

/// Each entry's path, type and size.
#[track_caller]
fn outline(parts: &[Vec<u8>]) -> Vec<String> {
    let line = |entry: &serde_json::Value| format!("{} {} {}", entry["path"], entry["type"], entry["size"]);
    entries(parts).iter().map(|entry| line(entry).replace('"', "")).collect()
}

#[test]
fn a_size_on_a_member_without_data_hides_no_later_member() {
    let old_directories = [0, b'0', b'7'].map(|flag| header("m/", flag, 1024));
    let others = b"123456".map(|flag| link("m", flag, 1024, "a"));
    let extended = [
        [pax(b'x', &["path=m/"]), header("short", b'0', 1)].concat(),
        [member("long", b'L', "m/\0"), header("short", b'0', 1)].concat(),
        [pax(b'x', &["size=512"]), link("m", b'1', 0, "a")].concat(),
    ];
    for odd in old_directories.into_iter().chain(others).chain(extended) {
        let listed = entries(&[file("a", "1"), odd.clone(), file("b", ""), file("c", "3")]);
        assert_eq!(Vec::from_iter(listed.iter().map(|entry| &entry["path"])), ["a", "m", "b", "c"]);
    }
    assert_eq!(outline(&[header("d/", b'7', 4096)]), ["d directory 0"]);
    assert_eq!(outline(&[header("label", b'V', 512), file("b", "")]), ["b file 0"]);
}

#[test]
fn data_after_a_member_that_should_have_none_is_named_and_passed_over() {
    let data = padded([b'x'; 600]);
    for odd in [header("m/", b'0', 600), header("m", b'5', 600), link("m", b'1', 600, "a"), link("m", b'2', 600, "a")] {
        let (run, sandbox) = convert(&tar_of(&[file("a", "1"), odd.clone(), data.clone(), file("b", "22")]));
        assert_eq!(run.exits(1).says("data follows it").stderr.lines().count(), 1);
        assert_eq!(sandbox.run("list a.wpk").lines(), ["a", "m", "b"]);
        convert(&[&odd[..], &data[..512]].concat()).0.exits(4).says("cut short");
        let mut damaged = file("b", "22");
        damaged[0] ^= 1;
        convert(&tar_of(&[file("a", "1"), odd, damaged])).0.exits(4).says("checksum");
    }
    let zeros = [file("a", [0; 9]), pax(b'x', &["size=9"]), link("m", b'1', 9, "a"), padded([0]), file("b", "")];
    let (run, sandbox) = convert(&tar_of(&zeros));
    run.exits(1).says("m: skipped, in part");
    assert_eq!(sandbox.run("list a.wpk").lines(), ["a", "m", "b"]);
}

#[test]
fn an_unknown_type_is_a_regular_file() {
    let (run, sandbox) = convert(&tar_of(&b"8ENQSz".map(|flag| member(&char::from(flag).to_string(), flag, [flag]))));
    run.passes_silently();
    assert_eq!(sandbox.shell("warpack extract a.wpk -C out && LC_ALL=C && cat out/*").text(), "8ENQSz");
}

#[test]
fn a_part_of_a_file_is_named_and_not_stored_as_the_file() {
    let star_sparse = edited_header("m", b'S', 0, |header| header.as_mut_bytes()[452..463].fill(b'1'));
    for (odd, reason) in [(member("m", b'M', "rest"), "another volume"), (star_sparse, "sparse file")] {
        let (run, sandbox) = convert(&tar_of(&[odd, file("b", "")]));
        run.exits(1).says("m: skipped").says(reason);
        assert_eq!(sandbox.run("list a.wpk").lines(), ["b"]);
    }
}

#[test]
fn the_last_pax_header_wins_over_earlier_ones_and_over_long_names() {
    let (extended, long) =
        (pax(b'X', &["path=p", "linkpath=q"]), [member("", b'L', "l"), member("", b'K', "k")].concat());
    for parts in [[&extended[..], &long], [&long, &extended]] {
        let entry = &entries(&[parts.concat(), link("m", b'2', 0, "t")])[0];
        assert_eq!([&entry["path"], &entry["target"]], ["p", "q"]);
    }
    assert_eq!(outline(&[pax(b'x', &["path=p"]), pax(b'x', &["uid=1"]), file("m", "")]), ["m file 0"]);
}

#[test]
fn a_global_header_gives_owners_and_times_but_no_path_or_attribute() {
    let comment = format!("comment={}", "c".repeat(100_000));
    let global = pax(b'g', &["uid=9", "mtime=7", "path=p", "size=0", "SCHILY.xattr.user.a=1", &comment]);
    let parts = [global, file("a", "1"), pax(b'x', &["uid="]), file("b", "1")];
    let listed = entries(&parts);
    assert_eq!([&listed[0]["uid"], &listed[1]["uid"], &listed[1]["mtime"]], [9, 0, 7]);
    assert_eq!(outline(&parts), ["a file 1", "b file 1"]);
    let tar = convert(&tar_of(&parts)).1.run("to-tar a.wpk -").passes_silently().stdout;
    assert!(tar.starts_with(b"a\0") && !String::from_utf8_lossy(&tar).contains("xattr"));
}

#[test]
fn sloppy_values_are_read_as_far_as_they_go() {
    let long_group = format!("gname={}", "g".repeat(300));
    let sloppy = edited_header("m", b'0', 0, |header| {
        (header.as_old_mut().uid, header.as_old_mut().mode) = (*b" 17 junk", [0xff; 8]);
    });
    let entry = &entries(&[pax(b'x', &["path=p\0junk", "uname=u\0junk", &long_group, "mtime=5.5x"]), sloppy])[0];
    assert_eq!([&entry["path"], &entry["user"], &entry["group"]], ["p", "u", ""]);
    assert_eq!([&entry["uid"], &entry["mode"], &entry["mtime"], &entry["mtime_nsec"]], [15, 0o7777, 5, 500_000_000]);
}

#[test]
fn a_sparse_file_needs_no_minor_version_and_no_map() {
    let versioned = ["GNU.sparse.major=1", "GNU.sparse.realsize=5"];
    let (run, sandbox) = convert(&tar_of(&[
        pax(b'x', &versioned),
        member("a", b'S', [&padded("1\n2\n2\n")[..], b"xy"].concat()),
        pax(b'x', &["GNU.sparse.size=3"]),
        file("b", "z"),
    ]));
    run.passes_silently();
    assert_eq!(sandbox.shell("warpack cat a.wpk a; warpack cat a.wpk b").text(), "\0\0xy\0z\0\0");
    for map in ["0,1", "0,3", "2,1,0,1", "4,2", "0,2,3"] {
        let records = ["GNU.sparse.size=5".into(), format!("GNU.sparse.map={map}")];
        convert(&tar_of(&[pax(b'x', &records), file("a", "xy")])).0.exits(4).says("map is malformed");
    }
}

#[test]
fn a_tar_without_its_end_mark_is_kept_only_if_it_ends_after_a_whole_member() {
    let members = [file("a", [b'a'; 600]), [pax(b'x', &["path=b"]), file("short", "b")].concat()];
    let tar = [&members.concat()[..], &pax(b'g', &["comment=c"]), &END_MARK].concat();
    for size in (0..tar.len() - 512).step_by(256) {
        let (run, sandbox) = convert(&tar[..size]);
        match [members[0].len(), members.concat().len()].iter().position(|&end| end == size) {
            Some(last) => {
                run.exits(1).says("no end mark");
                assert_eq!(sandbox.run("list a.wpk").lines(), ["a", "b"][..=last]);
            }
            None => assert!(run.status == 4 && !sandbox.path("a.wpk").exists(), "{size}"),
        }
    }
}

#[test]
fn a_compressed_stream_that_is_cut_after_a_whole_member_is_damage() {
    let sandbox = Sandbox::new();
    sandbox.write("a.tar", file("a", "1"));
    for cut in ["gzip < a.tar | head -c -8", "gzip < a.tar; printf '\\37'"] {
        sandbox.shell(&format!("({cut}) | warpack from-tar - a.wpk")).exits(4).says("cut short");
    }
    sandbox.shell("gzip < a.tar | warpack from-tar - a.wpk").exits(1).says("no end mark");
}
