//! Extraction into FUSE mounts, where inode numbers change or repeat and `syncfs` does nothing.

use crate::common::forge::Member::{Directory, File, HardLink};
use crate::common::forge::archive_of;
use crate::common::shapes::Shape;
use crate::common::{Sandbox, lacks};

const EXFAT: &str = "truncate -s 32M image && mkfs.exfat image > /dev/null && device=$(losetup -f --show image) \
    && mkdir disk && trap 'losetup -d $device; umount disk' EXIT && mount.exfat-fuse $device disk > /dev/null 2>&1";

/// A remount empties the kernel's cache of this one file system, and exFAT then gives out new inode numbers.
/// This fails if it does not.
const RENUMBER: &str = "touch disk/mark && old=$(stat -c %i disk/mark) && mount -i -o remount disk \
    && test $(stat -c %i disk/mark) != $old && rm disk/mark";

/// Shows `real` on `disk`.
fn bindfs(options: &str) -> String {
    format!("mkdir -p real disk && bindfs {options} real disk && trap 'umount disk' EXIT")
}

fn lacks_exfat() -> bool {
    lacks("exFAT through FUSE", &format!("{EXFAT} && {RENUMBER}"))
}

fn lacks_bindfs() -> bool {
    lacks("bindfs", "type bindfs") || lacks("FUSE mounts", &bindfs(""))
}

/// A pipeline that extracts `a.wpk` into `disk`, and runs `action` in its middle, once `awaited` has content.
fn extract_in_two_parts(flags: &str, awaited: &str, action: &str) -> String {
    format!(
        "{{ head -c 3M a.wpk; for try in $(seq 6000); do test -s {awaited} && break; sleep 0.01; done; \
         test -s {awaited} && {action} && tail -c +$((3 * 1024 * 1024 + 1)) a.wpk; }} | warpack extract - -C disk {flags}"
    )
}

/// A tree whose files before `m` and after it reach the two parts of `extract_in_two_parts`.
fn with_a_long_middle() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("t/a/deep/first", Shape::Random.bytes(1000, 1));
    sandbox.write("t/b/awaited", "x");
    sandbox.write("t/m", Shape::Random.bytes(6 << 20, 2));
    sandbox.write("t/z/copy", Shape::Random.bytes(1000, 1));
    sandbox
}

#[test]
fn new_inode_numbers_cost_no_directory_and_no_copy() {
    if lacks_exfat() {
        return;
    }
    for flags in ["", "--overwrite"] {
        let sandbox = with_a_long_middle();
        sandbox.touch("t/a/deep", 1_000_000_000, 0);
        sandbox.run("create a.wpk -C t . --block-size 64K").exits(0);
        let job = extract_in_two_parts(flags, "disk/b/awaited", RENUMBER);
        let run = sandbox.shell(&format!("{EXFAT} && {job} && diff -r t disk && stat -c %Y disk/a/deep"));
        assert_eq!(run.passes_silently().lines(), ["1000000000"]);
    }
}

#[test]
fn new_inode_numbers_hide_no_collision() {
    if lacks_exfat() {
        return;
    }
    let sandbox = with_a_long_middle();
    sandbox.write("t/z/deep/first", "second");
    sandbox.shell("cd t; mkdir m.d; mv m m.d; warpack create ../a.wpk . --block-size 64K").exits(0);
    let job = extract_in_two_parts("--overwrite --strip-components 1", "disk/awaited", RENUMBER);
    let run = sandbox.shell(&format!("{EXFAT} && {job} || echo $?; cmp disk/deep/first t/a/deep/first"));
    assert_eq!(run.exits(0).says("z/deep/first: refused, another entry has taken its name").text(), "1\n");
}

#[test]
fn two_spellings_of_an_implied_directory_lose_no_file_in_silence() {
    if lacks_exfat() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("a.wpk", archive_of(&[File("D/x", "first"), File("d/x", "second"), File("d/y", "third")]));
    let run =
        sandbox.shell(&format!("{EXFAT} && warpack extract a.wpk -C disk --overwrite || echo $?; cat disk/D/[xy]"));
    assert_eq!(run.says("d/x: refused").text(), "1\nfirstthird");
}

#[test]
fn names_that_differ_in_case_are_two_where_case_counts() {
    if lacks_bindfs() {
        return;
    }
    let sandbox = Sandbox::new();
    let members = [Directory("D"), File("D/F", "1"), File("D/f", "2"), Directory("d"), File("d/f", "3")];
    sandbox.write("a.wpk", archive_of(&members));
    let job = "warpack extract a.wpk -C disk --overwrite";
    let run = sandbox.shell(&format!("{} && {job} && {job} && cat real/D/F real/D/f real/d/f", bindfs("")));
    assert_eq!(run.passes_silently().text(), "123");
}

#[test]
fn equal_inode_numbers_of_two_file_systems_are_no_collision() {
    let mount = "mkdir -p real/a real/b disk && mount -t tmpfs none real/a && mount -t tmpfs none real/b \
        && trap 'umount disk real/a real/b' EXIT && bindfs real disk";
    if lacks_bindfs() || lacks("tmpfs mounts", mount) {
        return;
    }
    let sandbox = Sandbox::new();
    let members = [Directory("a"), File("a/f", "1"), Directory("b"), File("b/f", "2"), HardLink("b/link", 1, 1)];
    sandbox.write("a.wpk", archive_of(&members));
    let script = "test $(stat -c %i disk/a) = $(stat -c %i disk/b) && echo old > real/b/f \
        && warpack extract a.wpk -C disk --overwrite && cat real/a/f real/b/f real/b/link";
    assert_eq!(sandbox.shell(&format!("{mount} && {script}")).passes_silently().text(), "122");
}

#[test]
fn a_link_is_not_made_from_a_file_that_has_taken_the_first_name() {
    if lacks_bindfs() {
        return;
    }
    let sandbox = with_a_long_middle();
    sandbox
        .shell("cd t; touch -d 2001-01-01 b/awaited; ln b/awaited z/link; ln a/deep/first z/sound; echo next > b/next")
        .exits(0);
    sandbox.run("create a.wpk -C t . --block-size 64K").exits(0);
    let swap = "rm disk/b/awaited && echo y > disk/b/awaited";
    let job = extract_in_two_parts("", "real/b/next", swap);
    let run = sandbox.shell(&format!("{} && {job} || echo $?; ls real/z; stat -c %h real/z/sound", bindfs("")));
    assert_eq!(run.says("z/link: ").text(), "3\ncopy\nsound\n2\n");
}

#[test]
fn the_archive_is_spared_under_another_spelling_or_mount() {
    if lacks_exfat() || lacks_bindfs() {
        return;
    }
    for (mount, archive) in [(EXFAT.into(), "disk/A.WPK"), (bindfs(""), "real/a.wpk")] {
        let sandbox = Sandbox::new();
        let content = archive_of(&[File("a.wpk", "1"), File("twin", "2")]);
        sandbox.write("original", &content);
        sandbox.write("twin", vec![0; content.len()]);
        let script = format!(
            "{mount} && cp original {archive} && cp twin disk && touch -d 2020-01-01 {archive} disk/twin \
             && warpack extract {archive} -C disk --overwrite || echo $?; cmp original {archive} && cat disk/twin"
        );
        assert_eq!(sandbox.shell(&script).says("a.wpk: refused, it would replace the archive").text(), "1\n2");
    }
}

#[test]
fn syncing_reaches_each_file_and_directory() {
    if lacks_bindfs() || lacks("strace", "type strace") || lacks("tracing", "strace -o /dev/null true") {
        return;
    }
    for (destination, prefix, expected) in [
        ("disk/new/out", "", "disk disk/new disk/new/out disk/new/out/d disk/new/out/d/f disk/new/out/empty"),
        (".", "disk/", "disk disk/d disk/d/f disk/empty"),
    ] {
        let sandbox = Sandbox::new();
        let [file, empty] = ["d/f", "empty"].map(|name| format!("{prefix}{name}"));
        sandbox.write("a.wpk", archive_of(&[File(&file, "x"), File(&empty, "")]));
        let script = format!(
            "{} && strace -f -y -o log -e trace=fsync \"$BINARY\" extract a.wpk -C {destination} --sync \
             && grep -o '/disk[^>]*' log | cut -c2- | LC_ALL=C sort",
            bindfs("")
        );
        assert_eq!(sandbox.shell(&script).passes_silently().lines().join(" "), expected);
    }
}

#[test]
fn overwriting_works_where_modes_cannot_be_changed() {
    if lacks_bindfs() {
        return;
    }
    for (file_mode, directory_mode, status) in [(0o600, 0o700, 0), (0o644, 0o755, 1)] {
        let sandbox = Sandbox::new();
        sandbox.write("t/d/small", "new");
        sandbox.write("t/d/large", Shape::Text.bytes(9000, 1));
        sandbox.write("real/d/small", "old");
        sandbox.write("real/d/large", "old");
        sandbox.write("t/fresh/f", "new");
        ["t/d/small", "t/d/large", "t/fresh/f"].iter().for_each(|name| sandbox.chmod(name, file_mode));
        sandbox.chmod("t/fresh", directory_mode);
        sandbox.run("create a.wpk -C t . --block-size 4K").exits(0);
        let job = "warpack extract a.wpk -C disk --overwrite || status=$?; echo ${status:-0}; diff -r t real";
        let run = sandbox.shell(&format!("{} && {job}", bindfs("--chmod-deny"))).exits(0);
        assert_eq!((run.text(), run.stderr.matches("cannot restore modes").count()), (format!("{status}\n"), status));
    }
}
