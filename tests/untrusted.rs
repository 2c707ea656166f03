//! Archives that try to reach outside the destination, or to fill it.

use crate::common::Sandbox;
use crate::common::forge::Member::{Directory, File, HardLink, Link};
use crate::common::forge::archive_of;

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
fn max_size_lets_the_files_that_fit_through() {
    let sandbox = Sandbox::new();
    let archive = archive_of(&[File("a", "123"), File("b", "456"), Directory("c")]);
    sandbox.pipe("extract - --max-size 5", &archive).exits(3).says("b: stopped here");
    assert_eq!(sandbox.names("."), ["a"]);
}

#[test]
fn max_size_counts_directories_links_and_empty_files_beyond_an_allowance() {
    let (deep, target) = ("d/".repeat(30_000) + "f", "t".repeat(1000));
    let names = Vec::from_iter((0..4000).map(|number| number.to_string()));
    let implied = Vec::from_iter(names.iter().map(|name| format!("{name}/f")));
    let mixed =
        names.iter().enumerate().map(|(number, name)| if number < 500 { Directory(name) } else { File(name, "") });
    // The allowance is 2 MiB. A directory costs 4,096 bytes, and any other name 512 and its target.
    for (members, made) in [
        (vec![File(&deep, "")], 0),
        (vec![Directory(&deep)], 0),
        (names.iter().map(|name| Directory(name)).collect(), 512),
        (implied.iter().map(|name| File(name, "")).collect(), 2 * 455),
        (names.iter().map(|name| Link(name, &target)).collect(), 1387),
        (mixed.collect(), 596),
    ] {
        let sandbox = Sandbox::new();
        sandbox.pipe("extract - --max-size 1", &archive_of(&members)).exits(3).says("--max-size");
        assert_eq!(sandbox.names(".").len(), made);
    }
}

#[test]
fn max_size_counts_attributes() {
    let (mut tar, value) = (tar::Builder::new(Vec::new()), [b'v'; 2000]);
    for number in 0..1000 {
        tar.append_pax_extensions([("SCHILY.xattr.user.a", &value[..])]).unwrap();
        let mut header = tar::Header::new_ustar();
        header.set_mode(0o644);
        header.set_size(0);
        tar.append_data(&mut header, number.to_string(), &[][..]).unwrap();
    }
    let sandbox = Sandbox::new();
    let archive = sandbox.pipe("from-tar - -", &tar.into_inner().unwrap()).exits(0).stdout;
    sandbox.pipe("extract - --max-size 1", &archive).exits(3).says("812: stopped here");
}

#[test]
fn an_ordinary_tree_fits_the_sum_of_its_files() {
    let paths = Vec::from_iter((0..1000).map(|number| ["a/f", "empty", "link"].map(|name| format!("{number}/{name}"))));
    let members = paths.iter().flat_map(|[file, empty, link]| [File(file, "123"), File(empty, ""), Link(link, "a/f")]);
    let (sandbox, archive) = (Sandbox::new(), archive_of(&Vec::from_iter(members)));
    sandbox.pipe("extract - -C fits --max-size 3000", &archive).passes_silently();
    sandbox.pipe("extract - -C short --max-size 2999", &archive).exits(3).says("999/a/f: stopped here");
}
