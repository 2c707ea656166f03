//! Parts of two archives never pass for one.

use std::io::Read;

use crate::common::Sandbox;
use crate::common::forge::frames_of;
use crate::common::shapes::Shape;
use warpack::{Archive, Error, ExtractOptions, Input, ReadOptions};

/// Two archives with one layout. Their files differ in every block, and in small archives the first two differ
/// in size too.
fn two_versions(sandbox: &Sandbox, large_size: usize) -> [Vec<u8>; 2] {
    [("a", 1), ("b", 2)].map(|(version, seed)| {
        let first_size = if large_size < 1 << 20 { 100 * seed } else { 100 };
        let sizes = [("1", first_size), ("2", 300 - first_size), ("large", large_size), ("z", 50)];
        for (name, size) in sizes {
            sandbox.write(format!("{version}/{name}"), Shape::Random.bytes(size, (size + seed + name.len()) as u64));
        }
        let create = format!("create {version}.wpk -C {version} . --block-size 4K --reproducible");
        sandbox.run(&create).passes_silently();
        sandbox.read(&format!("{version}.wpk"))
    })
}

#[test]
fn no_splice_passes_and_none_leaves_a_mixed_file() {
    let sandbox = Sandbox::new();
    let [a, b] = two_versions(&sandbox, 12_000);
    assert_eq!(frames_of(&a), frames_of(&b));
    let (path, out) = (sandbox.path("c.wpk"), sandbox.path("out"));
    let is_original =
        |name: &str, bytes: &[u8]| ["a", "b"].iter().any(|v| sandbox.read(&format!("{v}/{name}")) == bytes);
    let cuts = frames_of(&a).into_iter().flat_map(|(_, frame)| [frame.start, frame.start + 24]);
    let splices = cuts.map(|cut| [&a[..cut], &b[cut..]].concat()).filter(|spliced| ![&a, &b].contains(&spliced));
    let splices = Vec::from_iter(splices);
    assert!(splices.len() > 20);
    let (mut extracted_files, mut whole_reads) = (0, 0);
    for spliced in splices {
        sandbox.write("c.wpk", &spliced);
        for input in [Input::path(&path), Input::reader(&spliced[..])] {
            assert!(matches!(warpack::verify(input, &ReadOptions::default(), &mut |_| {}), Err(Error::Damaged { .. })));
        }
        let extracted = warpack::extract(Input::path(&path), &out, &ExtractOptions::default(), &mut |_| {});
        assert!(matches!(extracted, Err(Error::Damaged { .. })));
        assert!(sandbox.names("out").iter().all(|name| is_original(name, &sandbox.read(&format!("out/{name}")))));
        extracted_files += sandbox.names("out").len();
        std::fs::remove_dir_all(&out).unwrap();
        for name in ["1", "large"] {
            let mut bytes = Vec::new();
            let read =
                Archive::open(&path).map(|archive| archive.member(name).unwrap().unwrap().read_to_end(&mut bytes));
            assert!(!matches!(read, Ok(Ok(_))) || is_original(name, &bytes));
            whole_reads += usize::from(matches!(read, Ok(Ok(_))));
        }
    }
    assert!(extracted_files > 0 && whole_reads > 0, "no file was left to check");
}

#[test]
fn every_reading_command_says_so() {
    let sandbox = Sandbox::new();
    // This takes two checksum pages.
    let [a, b] = two_versions(&sandbox, 4200 * 4096);
    assert_eq!(frames_of(&a).iter().filter(|frame| frame.0 == 129).count(), 2);
    let cut = frames_of(&a)[4].1.start;
    sandbox.write("c.wpk", [&a[..cut], &b[cut..]].concat());
    for command in ["verify", "extract", "compare -C b", "cat", "to-tar", "info"] {
        let rest = match command {
            "cat" => "large",
            "to-tar" => "c.tar",
            _ => "",
        };
        sandbox.run(&format!("{command} c.wpk {rest}")).exits(4).says("come from another archive");
        sandbox.shell(&format!("warpack {command} <(cat c.wpk) {rest}")).exits(4).says("from two archives");
    }
    sandbox.run("verify c.wpk large").exits(4).says("large: damaged, bytes 0-8191 lost");
    assert!(sandbox.run("cat c.wpk z").passes_silently().stdout == sandbox.read("b/z"));
}

#[test]
fn info_shows_the_identity_that_the_specification_defines() {
    let sandbox = Sandbox::new();
    let identities = two_versions(&sandbox, 12_000).map(|archive| {
        let covered = frames_of(&archive).into_iter().filter(|frame| frame.0 < 7);
        let headers = covered.flat_map(|(_, frame)| &archive[frame.start..frame.start + 24]);
        sandbox.write("headers", Vec::from_iter(archive[..28].iter().chain(headers).copied()));
        let expected = sandbox.shell("sha256sum headers").text()[..64].to_owned();
        assert_eq!(sandbox.pipe("info --json -", &archive).json()[0]["identity"], expected);
        assert!(sandbox.pipe("info -", &archive).text().contains(&expected));
        expected
    });
    assert_ne!(identities[0], identities[1]);
    let old = std::fs::read("fixtures/golden/example.wpk").unwrap();
    assert!(sandbox.pipe("info --json -", &old).json()[0].get("identity").unwrap().is_null());
}

#[test]
fn an_archive_that_is_overwritten_while_it_is_read_does_not_pass() {
    let sandbox = Sandbox::new();
    let [a, b] = two_versions(&sandbox, 8 << 20);
    // Without the trait, as warpack 1.0 wrote it, only the file's time tells.
    for has_identity in [true, false] {
        for command in ["cat c.wpk large", "to-tar c.wpk -"] {
            for (name, archive) in [("c.wpk", &a), ("new.wpk", &b)] {
                sandbox.write(name, if has_identity { archive.clone() } else { without_identity(archive) });
            }
            sandbox.touch("c.wpk", 1_600_000_000, 0);
            let during =
                |change: &str| sandbox.shell(&format!("warpack {command} -j1 | (head -c 9999; {change}; cat)"));
            assert!(during("chmod 600 c.wpk; ln -f c.wpk other").passes_silently().stdout.len() >= 8 << 20);
            assert_eq!(during("touch -d @5 c.wpk").status, if has_identity { 0 } else { 4 });
            // The end goes first, or a reader that overtakes `dd` would still find the old identity there.
            during("for n in 7 0; do dd if=new.wpk of=c.wpk bs=1M skip=$n seek=$n conv=notrunc status=none; done")
                .exits(4)
                .says("written to while it was being read");
        }
    }
}

fn without_identity(archive: &[u8]) -> Vec<u8> {
    let (mut bytes, trailer) = (archive.to_vec(), archive.len() - 80);
    bytes[20] &= !16;
    bytes[trailer + 36] &= !16;
    for (covered, place) in
        [(0..24, 24), (trailer + 24..trailer + 80, trailer + 16), (trailer..trailer + 20, trailer + 20)]
    {
        let crc = crc32fast::hash(&bytes[covered]);
        bytes[place..place + 4].copy_from_slice(&crc.to_le_bytes());
    }
    bytes
}
