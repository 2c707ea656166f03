//! Sources on file systems whose inode numbers mean little, and sources that another program has leased.

use crate::common::shapes::Shape;
use crate::common::{Sandbox, lacks};

/// Shows two file systems, which number their files alike, as one under `view`.
const BINDFS: &str = "mkdir -p both/a both/b view && mount -t tmpfs none both/a && mount -t tmpfs none both/b \
    && bindfs both view && trap 'umount view' EXIT";

fn in_private_mounts(sandbox: &Sandbox, script: &str) -> crate::common::Run {
    sandbox.write("script", script);
    sandbox.shell("export -f warpack; unshare -m bash -eo pipefail script")
}

fn lacks_bindfs() -> bool {
    lacks("bindfs", "type bindfs") || lacks("FUSE mounts", &format!("unshare -m bash -c \"{BINDFS}\""))
}

#[test]
fn equal_inode_numbers_do_not_make_two_files_one() {
    if lacks_bindfs() {
        return;
    }
    let sandbox = Sandbox::new();
    let script = format!(
        "{BINDFS} && for d in a b; do echo $d > both/$d/f; ln both/$d/f both/$d/g; touch -d @1 both/$d/f; done \
        && test $(stat -c %i view/a/f) = $(stat -c %i view/b/f) \
        && warpack create a.wpk -C view a b && warpack compare a.wpk -C view && warpack extract a.wpk -C out"
    );
    in_private_mounts(&sandbox, &script).passes_silently();
    assert_eq!(["a/g", "b/f", "b/g"].map(|name| sandbox.read(&format!("out/{name}"))), [b"a\n", b"b\n", b"b\n"]);
    assert_eq!(sandbox.inode("out/b/f"), sandbox.inode("out/b/g"));
}

#[test]
fn a_source_with_the_number_of_the_archive_or_of_another_source_is_stored() {
    if lacks_bindfs() {
        return;
    }
    let sandbox = Sandbox::new();
    let script = format!(
        "{BINDFS} && echo one > both/b/f && echo two > both/b/g \
        && warpack create view/a/x.wpk view/b && test $(stat -c %i view/a/x.wpk) = $(stat -c %i view/b/f) \
        && warpack list view/a/x.wpk && warpack create view/a/x.wpk view/b --overwrite && warpack list view/a/x.wpk \
        && ln -s ../b both/a/link && warpack create - -C view/a link/ ../b --dereference | warpack list - b \
        && warpack create - view/a --dereference --exclude x.wpk | warpack list - view/a/link/f"
    );
    let listed = ["view/b", "view/b/f", "view/b/g"];
    let expected = [&listed[..], &listed, &["b", "b/f", "b/g", "view/a/link/f"]].concat();
    assert_eq!(in_private_mounts(&sandbox, &script).passes_silently().lines(), expected);
}

/// The unread pipe holds `create` in the middle of `t/a-large` while `change` runs.
fn create_during(change: &str) -> String {
    format!("warpack create - t -j1 --block-size 64K | (head -c 100000; {change}; cat) > a.wpk")
}

#[test]
fn files_whose_numbers_change_are_stored_in_order() {
    let mount = "truncate -s 32M image && mkfs.exfat image >/dev/null && device=$(losetup -f --show image) && mkdir t \
        && trap 'losetup -d $device; umount t' EXIT && mount.exfat-fuse $device t >/dev/null 2>&1";
    let forget = "echo 2 > /proc/sys/vm/drop_caches";
    if lacks("exFAT through FUSE", &format!("{mount} && {forget}")) {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("tree/a-large", Shape::Random.bytes(8 << 20, 1));
    ["tree/d/1", "tree/d/e/2", "tree/z"].iter().for_each(|name| sandbox.write(name, name));
    // A busy server may hear of the next look-up before it is told to forget, and then the number stays.
    let renumber = format!(
        "old=$(stat -c %i t/d); until {forget}; test $(stat -c %i t/d) != $old; do \
        test $SECONDS -lt 120 || {{ echo 't/d keeps its number' >&2; exit 9; }}; sleep 0.05; done"
    );
    let create = create_during(&renumber);
    let script =
        format!("{mount} && cp -r tree/* t && {forget} && {create} && warpack compare a.wpk && warpack list a.wpk");
    let listed = sandbox.shell(&script).passes_silently().lines();
    assert_eq!(listed, ["t", "t/a-large", "t/d", "t/d/1", "t/d/e", "t/d/e/2", "t/z"]);
}

#[test]
fn a_directory_that_gets_a_mount_is_not_taken_for_replaced() {
    if lacks("private mounts", "unshare -m true") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("t/a-large", Shape::Random.bytes(8 << 20, 1));
    sandbox.write("t/point/f", "under");
    let script = create_during("mount -t tmpfs none t/point; echo mounted > t/point/f");
    in_private_mounts(&sandbox, &script).passes_silently();
    assert_eq!(sandbox.run("cat a.wpk t/point/f").text(), "mounted\n");
}

#[test]
fn a_leased_file_is_waited_for() {
    if lacks("Python", "type python3") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("t/f", "leased");
    let holder = "import fcntl, os, signal, subprocess
file = os.open('t/f', os.O_RDWR)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
job = subprocess.Popen([os.environ['BINARY'], 'create', 'a.wpk', 't'])
signal.sigwait([signal.SIGIO])
os.close(file)
exit(job.wait())";
    sandbox.write("holder.py", holder);
    sandbox.shell("python3 holder.py").passes_silently();
    assert_eq!(sandbox.run("cat a.wpk t/f").text(), "leased");
}

/// Shows `real` a second time, with other numbers and with caches that last.
const SECOND_VIEW: &str = "mkdir view && bindfs -o kernel_cache,attr_timeout=600 real view && trap 'umount view' EXIT";

#[test]
fn an_input_is_not_replaced_through_another_mount() {
    if lacks_bindfs() {
        return;
    }
    for (command, status) in [
        ("to-tar real/p/a.wpk view/p/a.wpk --overwrite", 3),
        ("create view/p/f real/p --overwrite", 3),
        ("create real/p/a.wpk view/p --overwrite --remove-sources", 3),
        ("create real/p/empty view/p/empty --overwrite --remove-sources", 1),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("real/p/f", "precious");
        sandbox.shell("cd real/p; : > empty; warpack create a.wpk f").passes_silently();
        in_private_mounts(&sandbox, &format!("{SECOND_VIEW} && warpack {command}")).exits(status).says("warpack: ");
        assert_eq!(sandbox.names("real/p"), ["a.wpk", "empty", "f"], "{command}");
        assert_eq!(sandbox.shell("cat real/p/f; warpack cat real/p/a.wpk f").text(), "precious".repeat(2));
    }
}

#[test]
fn a_write_that_the_cache_has_not_seen_keeps_a_source() {
    if lacks_bindfs() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("real/z", "old");
    // The notices about the links come after the comparison and before any removal, and the full pipe holds it there.
    let script = format!(
        "{SECOND_VIEW} && mkdir empty && for n in $(seq 2000); do ln -s empty link-$n; done \
        && warpack create a.wpk view/z link-*/ --remove-sources 2>&1 | (read line; echo new >> real/z; cat)"
    );
    assert!(in_private_mounts(&sandbox, &script).exits(1).text().contains("view/z: not removed, it has changed"));
    assert_eq!(sandbox.read("real/z"), b"oldnew\n");
}
