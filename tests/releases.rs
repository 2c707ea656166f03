//! The options for a release's archive, and `--keep-directory-symlink`.

use serde_json::json;

use crate::common::Sandbox;
use crate::common::shapes::Shape;

fn with_tree() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("t/b/large", Shape::Text.bytes(20_000, 1));
    sandbox.write("t/a", "text");
    sandbox.shell("ln t/a t/hard; ln -s a t/soft; cp t/b/large t/b.copy").exits(0);
    sandbox
}

#[test]
fn every_entry_gets_the_prefix_the_time_and_the_owner() {
    let sandbox = with_tree();
    let flags = "--prefix ./v1/x/ --mtime @1700000000 --owner builder:7 --group 8 --block-size 4K";
    for job in ["create JOB.wpk -C t . --exclude /soft", "from-tar <(tar c -C t --exclude soft .) JOB.wpk"] {
        sandbox.shell(&format!("rm -rf JOB.wpk out; warpack {job} {flags}; warpack verify JOB.wpk")).passes_silently();
        let entries = sandbox.run("list JOB.wpk --json").json();
        assert_eq!(entries.len(), 5);
        for entry in entries {
            assert!(entry["path"].as_str().unwrap().starts_with("v1/x/"));
            let metadata =
                json!([entry["mtime"], entry["mtime_nsec"], entry["user"], entry["uid"], entry["group"], entry["gid"]]);
            assert_eq!(metadata, json!([1_700_000_000, 0, "builder", 7, "", 8]));
        }
        sandbox.shell("warpack extract JOB.wpk -C out -q; diff -r -x soft t out/v1/x").passes_silently();
        assert_eq!(sandbox.inode("out/v1/x/a"), sandbox.inode("out/v1/x/hard"));
    }
    // The archive does not claim to hold all of the directory above the prefix.
    sandbox.shell("warpack create p.wpk -C t . --prefix t; warpack compare p.wpk").passes_silently();
}

#[test]
fn a_time_may_be_written_as_people_and_programs_write_it() {
    let sandbox = with_tree();
    sandbox.touch("t/a", 1_700_000_000, 0);
    let stored = |time: &str| {
        sandbox.shell(&format!("TZ=Asia/Tokyo warpack create - t/b --mtime '{time}' | warpack list --json -"))
    };
    for time in [
        "2023-11-14 22:13:20",
        "2023-11-14T22:13:20Z",
        "2023-11-14 23:13:20 +0100",
        "2023-11-14T23:13:20+01:00",
        "2023-11-14 22:13:20 UTC",
        "./t/a",
    ] {
        assert_eq!(stored(time).json()[0]["mtime"], 1_700_000_000, "{time}");
    }
    assert_eq!(stored("1970-01-02").json()[0]["mtime"], 86_400);
    for flags in ["--mtime yesterday", "--mtime 2023-02-30", "--mtime ./gone", "--owner no-such-user", "--group a:b"] {
        sandbox.run(&format!("create a.wpk t {flags}")).exits(2);
    }
}

#[test]
fn overrides_that_cannot_be_stored_or_undone_are_refused() {
    let sandbox = with_tree();
    sandbox.run(&format!("create a.wpk t --prefix {}", "x".repeat(65_535))).exits(2).says("too long");
    sandbox.run(&format!("create a.wpk t --owner {}:1", "x".repeat(256))).exits(2);
    sandbox.run("create a.wpk t --mtime @0 --remove-sources").exits(2).says("cannot be removed");
    assert!(!sandbox.path("a.wpk").exists() && sandbox.path("t/a").exists());
    (0..200).for_each(|number| sandbox.write(format!("many/{number}"), ""));
    sandbox
        .shell(&format!("warpack create a.wpk many --prefix {}; warpack verify a.wpk", "x".repeat(60_000)))
        .passes_silently();
}

#[test]
fn with_sort_the_order_of_the_paths_changes_no_byte() {
    let sandbox = with_tree();
    let bytes = |paths: &str| sandbox.pipe(&format!("create - {paths}"), b"t/hard\nt/a\n").exits(0).stdout;
    assert!(bytes("t/a t/b t/hard") != bytes("t/hard t/b t/a"));
    for paths in ["t/hard t/b t/a", "./t/b t/b/large t/hard t/a", "t/b --files-from -"] {
        assert!(bytes(&format!("{paths} --sort")) == bytes("t/a t/b t/hard"), "{paths}");
    }
    sandbox
        .shell("warpack create a.wpk t --reproducible --owner root --group 0; warpack compare a.wpk")
        .passes_silently();
}

#[test]
fn a_link_to_a_directory_is_kept_if_it_stays_in_the_destination() {
    let sandbox = Sandbox::new();
    ["lib/a", "lib/deep/b", "lib/z", "usr/lib/c", "usr/share/d"]
        .iter()
        .for_each(|name| sandbox.write(format!("t/{name}"), name));
    sandbox.shell("chmod 700 t/lib; warpack create a.wpk -C t .; mkdir elsewhere").passes_silently();
    let extract = |target: &str, flags: &str| {
        sandbox.shell(&format!(
            "rm -rf out; mkdir -p out/usr/lib; ln -s {target} out/lib; warpack extract a.wpk -C out {flags}"
        ))
    };
    extract("usr/lib", "").exits(1).says("--keep-directory-symlink");
    for (target, flags) in
        [("usr/lib", ""), ("$PWD/out/usr/lib", "--overwrite"), ("../out/usr/lib/", "lib/a lib/deep/b lib/z usr")]
    {
        extract(target, &format!("--keep-directory-symlink {flags}")).passes_silently();
        assert_eq!(
            sandbox.names("out/usr"),
            ["lib", "lib/a", "lib/c", "lib/deep", "lib/deep/b", "lib/z", "share", "share/d"]
        );
        assert!(sandbox.path("out/lib").is_symlink() && sandbox.mode("out/usr/lib") != 0o700);
    }
    extract("../elsewhere", "--keep-directory-symlink --overwrite").exits(1).says("leads out of the destination");
    assert!(sandbox.path("out/lib").is_symlink() && sandbox.names("elsewhere").is_empty());

    sandbox.shell("echo other > t/usr/lib/a; warpack create a.wpk -C t . --overwrite").passes_silently();
    extract("usr/lib", "--keep-directory-symlink --overwrite").exits(1).says("another entry has taken its name");
}
