//! The tars that `to-tar` writes: their records, their compression, and the paths that they leave out.

use crate::common::shapes::Shape;
use crate::common::{Sandbox, lacks};
use crate::tar_forge::{file, header, link, tar_of};

#[test]
fn a_tar_is_a_whole_number_of_records() {
    let sandbox = Sandbox::new();
    for (size, tar_size) in [(0, 10_240), (8704, 10_240), (8705, 20_480), (18_944, 20_480)] {
        let tar = tar_of(&[file("f", vec![b'x'; size])]);
        let archive = sandbox.pipe("from-tar - -", &tar).exits(0).stdout;
        assert_eq!(sandbox.pipe("to-tar - -", &archive).passes_silently().stdout.len(), tar_size);
    }
}

fn with_archive() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("f", Shape::Random.bytes(900_000, 1));
    sandbox.shell("warpack create a.wpk f --block-size 64K && warpack to-tar a.wpk - > plain").passes_silently();
    sandbox
}

#[test]
fn the_ending_of_the_name_chooses_the_compression() {
    if lacks("zstd", "type zstd") {
        return;
    }
    let sandbox = with_archive();
    for (reader, names) in [
        ("gzip -d", &["a.tar.gz", "a.tgz", "a.taz", "A.TGZ"][..]),
        ("zstd -d", &["a.tar.zst", "a.tzst"]),
        ("cat", &["a.gz.tar", "gz", "a.bin"]),
    ] {
        for name in names {
            sandbox.shell(&format!("warpack to-tar a.wpk {name} && {reader} < {name} | cmp - plain")).passes_silently();
        }
    }
    assert!(sandbox.shell("zstd -l a.tzst").text().contains("XXH64"));
}

#[test]
fn an_ending_that_cannot_be_honoured_is_wrong_usage() {
    let sandbox = with_archive();
    for (name, program) in [("a.tar.lz", "lzip"), ("a.br", "brotli"), ("a.taZ", "compress")] {
        sandbox.run(&format!("to-tar a.wpk {name}")).exits(2).says(&format!("pipe it through `{program}`"));
        assert!(!sandbox.path(name).exists());
    }
    sandbox.run("to-tar a.wpk a.zip").exits(2).says("--format zip");
}

#[test]
fn damage_leaves_no_compressed_file_and_no_end_to_a_compressed_stream() {
    let sandbox = with_archive();
    let mut archive = sandbox.read("a.wpk");
    archive[800_000] ^= 1;
    sandbox.write("a.wpk", archive);
    for name in ["a.tgz", "a.tzst"] {
        sandbox.run(&format!("to-tar a.wpk {name}")).exits(4);
        assert!(!sandbox.path(name).exists());
        let piped = sandbox.shell(&format!("ln -s /dev/stdout {name}; warpack to-tar a.wpk {name}")).exits(4).stdout;
        assert!(piped.len() > 500_000);
        sandbox.pipe("from-tar - b.wpk", &piped).exits(4).says("cut short");
    }
    sandbox.shell("warpack to-tar a.wpk a.tgz | gzip -t").exits(1).says("unexpected end of file");
}

/// Passes the members through an archive, as a file and as a pipe. Returns the tar's names and the messages.
fn exported(parts: &[Vec<u8>]) -> (Sandbox, Vec<String>, String) {
    let sandbox = Sandbox::new();
    sandbox.pipe("from-tar - a.wpk", &tar_of(parts)).passes_silently();
    let run = sandbox.run("to-tar a.wpk a.tar");
    assert_eq!(run.status, i32::from(!run.stderr.is_empty()));
    assert!(sandbox.pipe("to-tar - -", &sandbox.read("a.wpk")).exits(run.status).stdout == sandbox.read("a.tar"));
    let names = sandbox.shell("tar tf a.tar").lines();
    (sandbox, names, run.stderr)
}

fn symlink(name: &str) -> Vec<u8> {
    link(name, b'2', 0, "elsewhere")
}

#[test]
fn a_path_through_an_earlier_link_or_file_is_named_and_left_out() {
    let hard_link = [symlink("first"), link("l", b'1', 0, "first")].concat();
    for (earlier, reason) in [
        (symlink("l"), "symbolic link"),
        ([header("l", b'5', 0), symlink("l")].concat(), "symbolic link"),
        (hard_link, "symbolic link"),
        (file("l", ""), "earlier file"),
    ] {
        let later = [file("l/f", "1"), header("l/d/e", b'5', 0), file("lo/f", "2"), link("h", b'1', 0, "l/f")];
        let (sandbox, names, said) = exported(&[earlier, later.concat()]);
        assert!(names.ends_with(&["l", "lo/f", "h"].map(String::from)), "{names:?}");
        assert!(["l/f: refused", "l/d/e: refused", reason].iter().all(|text| said.contains(text)), "{said}");
        assert_eq!(sandbox.shell("tar xOf a.tar h").text(), "1");
    }
}

#[test]
fn repeated_names_fare_as_in_extract() {
    let (_, names, said) = exported(&[symlink("l"), header("l", b'5', 0), file("l/f", "")]);
    assert_eq!((names.join(" "), said), ("l l/ l/f".into(), String::new()));
    let (_, names, said) = exported(&[file("d/f", ""), header("d", b'5', 0), symlink("d"), file("d/g", "")]);
    assert_eq!(names, ["d/f", "d/", "d/g"]);
    assert!(said.contains("d: refused, a directory has its name"));
}

#[test]
fn no_hard_link_has_a_target_behind_a_symbolic_link() {
    let links = ["h", "i"].map(|name| link(name, b'1', 0, "a/b/c")).concat();
    let (sandbox, ..) = exported(&[file("a/b/c", "1"), symlink("a"), links]);
    assert_eq!(sandbox.shell("tar xOf a.tar h").text(), "1");
    assert!(sandbox.shell("LC_ALL=C tar tvf a.tar i").text().ends_with("i link to h\n"));
}
