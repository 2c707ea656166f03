//! Everything about a tree comes back as it was.

use std::os::unix::fs::MetadataExt;

use crate::common::shapes::Shape;
use crate::common::trees::acl;
use crate::common::{Sandbox, lacks, lacks_attributes, lacks_root, skip_without};

/// Extracts `tree` into `file` and, through a pipe, into `pipe`.
fn round_trip(sandbox: &Sandbox, options: &str) {
    sandbox.shell("warpack create a.wpk -C tree . && warpack compare a.wpk -C tree").passes_silently();
    sandbox
        .shell(&format!("warpack extract a.wpk -C file {options} && cat a.wpk | warpack extract - -C pipe {options}"))
        .passes_silently();
}

#[test]
fn hard_links_of_every_type_are_stored_once_and_linked_again() {
    let sandbox = Sandbox::new();
    sandbox.write("tree/a/small", Shape::Random.bytes(100_000, 1));
    sandbox.write("tree/a/large", Shape::Random.bytes(3 << 20, 2));
    let script = "cd tree; : > a/empty; mkfifo a/fifo; ln -s ../nowhere a/link; cp -al a b; cp -al a c; cp -p a/small copy; ln copy d";
    sandbox.shell(script).exits(0);
    round_trip(&sandbox, "");
    assert!(sandbox.read("a.wpk").len() < (3 << 20) + 102_000);
    for out in ["file", "pipe"] {
        sandbox.assert_same("tree", out);
        assert_eq!(sandbox.inode(&format!("{out}/a/large")), sandbox.inode(&format!("{out}/c/large")));
        assert_eq!(sandbox.inode(&format!("{out}/copy")), sandbox.inode(&format!("{out}/d")));
    }
    assert!(sandbox.run("list -l a.wpk c/small").text().ends_with(" c/small link to a/small\n"));
}

#[test]
fn a_terabyte_of_holes_comes_back_sparse_with_its_data_beyond_8_gib() {
    let (sandbox, size) = (Sandbox::new(), 1 << 40);
    let extents: [(u64, &[u8]); 4] =
        [(0, b"start"), ((4 << 30) - 2, b"across"), ((8 << 30) + 1, b"beyond"), (size - 3, b"end")];
    sandbox.write_sparse("tree/huge", size, &extents);
    sandbox.write_sparse("tree/twin", size, &extents);
    sandbox.write_sparse("tree/only-hole", 9 << 30, &[]);
    sandbox.write_sparse("tree/small", 1 << 20, &[(500_000, b"middle")]);
    round_trip(&sandbox, "");
    assert!(sandbox.read("a.wpk").len() < 8000);
    for out in ["file", "pipe"] {
        ["huge", "twin"].iter().for_each(|name| sandbox.assert_sparse(&format!("{out}/{name}"), size, &extents));
        sandbox.assert_sparse(&format!("{out}/only-hole"), 9 << 30, &[]);
        sandbox.assert_sparse(&format!("{out}/small"), 1 << 20, &[(500_000, b"middle")]);
    }
    assert_eq!(sandbox.run("cat a.wpk twin --offset 8G --length 8").exits(0).stdout, b"\0beyond\0");
}

#[test]
fn holes_are_defined_by_content_and_not_by_the_file_system() {
    let sandbox = Sandbox::new();
    sandbox.write_sparse("sparse/f", 9 << 20, &[(100_000, b"one"), (5 << 20, b"two")]);
    sandbox.shell("cp -a --sparse=never sparse dense").exits(0);
    let room = |name| sandbox.path(name).metadata().unwrap().blocks() * 512;
    assert!(room("sparse/f") < 1 << 20 && room("dense/f") >= 9 << 20);
    assert!(sandbox.run("create - -C sparse .").exits(0).stdout == sandbox.run("create - -C dense .").exits(0).stdout);
}

#[test]
fn attributes_and_acls_come_back_for_an_ordinary_user() {
    if lacks_attributes() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("tree/d/older-than-the-default", "x");
    ["tree/large", "tree/same-size"].iter().for_each(|name| sandbox.write(name, Shape::Text.bytes(3 << 20, 1)));
    for name in ["tree/d", "tree/large"] {
        sandbox.set_attribute(name, "user.binary", b"\0\n\xff=");
        sandbox.set_attribute(name, "user.empty", b"");
        sandbox.set_attribute(name, "system.posix_acl_access", &acl());
    }
    sandbox.set_attribute("tree/d", "system.posix_acl_default", &acl());
    sandbox.chmod("tree/large", 0o440);
    sandbox
        .shell_as_user("warpack create a.wpk -C tree . && umask 777 && warpack extract a.wpk -C out")
        .passes_silently();
    // Now the default ACL is there to be inherited.
    sandbox.run("extract a.wpk -C out --overwrite -q").passes_silently();
    assert_eq!(Vec::from_iter(sandbox.snapshot("out").values().map(|node| node.attributes.len())), [4, 0, 3, 0]);
    sandbox.assert_same("tree", "out");
}

#[test]
fn attributes_that_the_destination_cannot_hold_give_one_warning() {
    let sandbox = Sandbox::new();
    if lacks_attributes() {
        return;
    }
    for name in ["tree/a", "tree/b", "tree/c"] {
        sandbox.write(name, name);
        sandbox.set_attribute(name, "user.note", b"1");
        sandbox.set_attribute(name, "system.posix_acl_access", &acl());
    }
    sandbox.run("create a.wpk -C tree . -q").passes_silently();
    let script = "warpack extract -q a.wpk -C disk || echo $?; cat disk/c; stat -c \" %a\" disk/c";
    let Some(run) = sandbox.shell_with_disk("-t ramfs", script) else { return };
    // Without its ACL, the group must not get the mask's rights.
    assert_eq!((run.lines(), run.stderr.lines().count()), (vec!["1".into(), "tree/c 740".into()], 1));
    run.says("cannot restore extended attributes");
}

#[test]
fn privileges_are_stored_but_restored_only_on_request() {
    if lacks_root() || lacks_attributes() || lacks("device nodes", "mknod null c 1 3") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("tree/d/tool", "x");
    let script = "cd tree; mknod null c 1 3; mknod disk b 259 70000; ln -s d link; chown -h 1:2 d/tool link; chown 54321:54322 d; chmod 6755 d/tool; chmod 2775 d";
    sandbox.shell(script).exits(0);
    sandbox.set_attribute("tree/d/tool", "trusted.mark", b"1");
    sandbox.set_attribute("tree/link", "trusted.mark", b"2");
    round_trip(&sandbox, "--preserve-all");
    sandbox.assert_same("tree", "pipe");
    let details = |directory| sandbox.shell(&format!("cd {directory}; stat -c '%n %u %g %t %T' * d/*")).exits(0).text();
    assert_eq!(details("file"), details("tree"));

    let run = sandbox.run("extract a.wpk -C plain").exits(1).says("null: skipped").says("disk: skipped");
    assert_eq!(run.stderr.matches("owners, setuid").count(), 1);
    assert_eq!(details("plain"), "d 0 0 0 0\nlink 0 0 0 0\nd/tool 0 0 0 0\n");
    assert_eq!((sandbox.mode("plain/d"), sandbox.mode("plain/d/tool")), (0o775, 0o755));
    assert!(sandbox.snapshot("plain").values().all(|node| node.attributes.is_empty()));
    sandbox.run("extract a.wpk -C owners d").exits(0).says("--preserve-all");

    // Setuid would make the tool run as the wrong user.
    sandbox.shell_as_user("warpack extract a.wpk -C user d --preserve-all").exits(1).says("cannot restore owners");
    assert_eq!(sandbox.mode("user/d/tool"), 0o755);
}

#[test]
fn owners_go_by_name_and_then_by_number() {
    if lacks_root() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("f", "x");
    sandbox.shell("tar c f --owner root:4321 --group no-such-group:8765 | warpack from-tar - a.wpk").passes_silently();
    for (flag, expected) in [("", (0, 8765)), ("--numeric-owner", (4321, 8765))] {
        sandbox.run(&format!("extract a.wpk -C out --overwrite --preserve-all {flag}")).passes_silently();
        assert_eq!(sandbox.path("out/f").metadata().map(|found| (found.uid(), found.gid())).unwrap(), expected);
    }
}

#[test]
fn an_existing_directory_keeps_its_mode_and_owner() {
    let sandbox = Sandbox::new();
    sandbox.write("tree/d/f", "x");
    sandbox
        .shell("warpack create a.wpk -C tree . && mkdir -p out/d && chmod 510 out/d && chmod 701 out")
        .passes_silently();
    sandbox.shell_as_user("warpack extract a.wpk -C out").passes_silently();
    let owner = sandbox.path("out/d").metadata().unwrap().uid();
    sandbox.run("extract a.wpk -C out --preserve-all --overwrite").passes_silently();
    assert_eq!((sandbox.mode("out"), sandbox.mode("out/d"), sandbox.read("out/d/f")), (0o701, 0o510, b"x".into()));
    assert_eq!(sandbox.path("out/d").metadata().unwrap().uid(), owner);
}

#[test]
fn a_time_that_the_destination_would_clamp_is_reported() {
    let sandbox = Sandbox::new();
    sandbox.write("f", "x");
    sandbox.shell("tar c f --format pax --mtime @99999999999 | warpack from-tar - a.wpk").passes_silently();
    let run = sandbox.run("extract a.wpk -C out");
    if sandbox.path("out/f").metadata().unwrap().mtime() == 99_999_999_999 {
        run.passes_silently();
        return skip_without("a file system that clamps times");
    }
    run.exits(1).says("cannot restore times");
}

#[test]
fn a_socket_is_left_out_with_a_notice() {
    let sandbox = Sandbox::new();
    sandbox.write("tree/f", "x");
    let _listener = std::os::unix::net::UnixListener::bind(sandbox.path("tree/socket")).unwrap();
    sandbox.run("create a.wpk tree").exits(0).says("tree/socket: left out");
    assert_eq!(sandbox.run("list a.wpk").lines(), ["tree", "tree/f"]);
    sandbox.run("compare a.wpk").passes_silently();
}

#[test]
fn paths_beyond_path_max_work_with_few_descriptors() {
    let sandbox = Sandbox::new();
    let deepen = "for level in $(seq 90); do echo $level > z; mkdir $long; cd $long; done; echo deepest > f; ln f g; ln -s f h; seq 3000 > i; cp i j";
    sandbox.shell(&format!("long=$(printf 'n%.0s' $(seq 200)); mkdir tree; cd tree; {deepen}")).exits(0);
    let script = "ulimit -n 64; warpack create a.wpk -C tree . --block-size 4K && warpack extract a.wpk -C out && warpack compare a.wpk -C out";
    sandbox.shell(script).passes_silently();
    let describe = |directory| {
        let find = "find . -mindepth 1 -printf '%d %f %y %m %n %T@ %l\\n' -type f -execdir cksum {} \\; | sort";
        sandbox.shell(&format!("cd {directory}; PATH=/usr/bin:/bin; {find}")).exits(0).lines()
    };
    assert_eq!((describe("out").len(), describe("out")), (279, describe("tree")));
    assert_eq!(sandbox.shell("warpack cat a.wpk \"$(warpack list a.wpk | grep /g$)\"").text(), "deepest\n");
}

#[test]
fn files_under_sys_are_whole_though_shorter_than_they_claim() {
    const FILE: &str = "sys/devices/system/cpu/online";
    if lacks("/sys", &format!("test -r /{FILE}")) {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("warpack create - /{FILE} /proc/version | warpack extract -")).passes_silently();
    assert_eq!(sandbox.read(FILE), std::fs::read(format!("/{FILE}")).unwrap());
}

#[test]
fn many_threads_and_large_files_fit_in_64_descriptors() {
    let sandbox = Sandbox::new();
    (0..300).for_each(|number| {
        sandbox.write(format!("tree/{}/{number}", number % 50), Shape::Text.bytes(3000 + number % 200 * 40, 1))
    });
    for device in crate::common::devices() {
        let (create, extract) = ("create a.wpk -C tree . --block-size 4K --overwrite", "extract a.wpk -C out");
        let script = format!(
            "ulimit -n 64; for job in '{create}' '{extract}' 'compare a.wpk -C out'; do warpack $job -j32 --device {device} || exit; done"
        );
        sandbox.shell(&format!("rm -rf out; {script}")).passes_silently();
        sandbox.assert_same("tree", "out");
    }
}

#[test]
#[ignore = "takes a minute; .ci/run has it"]
fn a_million_entries_come_back() {
    let sandbox = Sandbox::new();
    for directory in 0..1000 {
        sandbox.write(format!("tree/{directory}/content"), directory.to_string());
        (2..1000)
            .for_each(|file| drop(std::fs::File::create(sandbox.path(format!("tree/{directory}/{file}"))).unwrap()));
    }
    sandbox
        .shell("warpack create a.wpk -C tree . && warpack extract a.wpk -C out && warpack compare a.wpk -C out")
        .passes_silently();
    assert_eq!(sandbox.shell("warpack list a.wpk | wc -l; find out -mindepth 1 | wc -l").lines(), ["1000000"; 2]);
    assert_eq!(sandbox.run("cat a.wpk 777/content").text(), "777");
    // In an archive of a tar, any entry may yet be replaced or linked to, so `list` holds them all.
    let list = "warpack to-tar a.wpk - | warpack from-tar - b.wpk && command time -f %M \"$BINARY\" list b.wpk | wc -l";
    let listed = sandbox.shell(list).exits(0);
    assert_eq!(listed.lines(), ["1000000"]);
    assert!(listed.stderr.trim().parse::<u64>().unwrap() < 512 << 10, "{} KiB", listed.stderr);
}
