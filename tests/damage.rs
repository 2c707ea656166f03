//! No change to an archive goes unnoticed, none leaves a wrong file, and each costs only what it touches.

use std::path::Path;

use crate::common::forge::Member::{Directory, File};
use crate::common::forge::{Forgery, frames_of};
use crate::common::shapes::{Random, Shape};
use crate::common::{Sandbox, devices};
use serde_json::json;
use warpack::{Engine, Error, ExtractOptions, Input, NoticeKind, ReadOptions};

const BLOCK: u8 = 2;
const FILES: [&str; 10] =
    ["a", "d/large", "d/text", "e/copy", "e/hard", "e/large-copy", "inner.wpk", "link", "sparse", "z"];

/// Has every kind of frame, stored and coded blocks, links, copies, a hole, and an archive stored inside.
fn sample_archive(sandbox: &Sandbox) -> Vec<u8> {
    sandbox.write("tree/a", "stored");
    sandbox.write("tree/z", "last");
    ["tree/d/large", "tree/e/large-copy"].iter().for_each(|name| sandbox.write(name, Shape::Skewed.bytes(9000, 1)));
    ["tree/d/text", "tree/e/copy"].iter().for_each(|name| sandbox.write(name, Shape::Text.bytes(600, 1)));
    sandbox.write_sparse("tree/sparse", 20_000, &[(9000, b"x")]);
    sandbox.write("decoy", Shape::Random.bytes(3500, 1));
    sandbox.shell("warpack create tree/inner.wpk decoy; cd tree; ln -s a link; ln d/text e/hard").exits(0);
    sandbox.run("create - -C tree . --block-size 4K").exits(0).stdout
}

fn flipped(archive: &[u8], place: usize) -> Vec<u8> {
    let mut changed = archive.to_vec();
    changed[place] ^= 1 << (place % 8);
    changed
}

fn files_in(sandbox: &Sandbox, directory: &str) -> Vec<String> {
    sandbox.names(directory).into_iter().filter(|name| !["d", "e"].contains(&name.as_str())).collect()
}

#[track_caller]
fn assert_refused<T>(result: warpack::Result<T>) {
    assert!(matches!(result, Err(Error::Damaged { .. } | Error::NotAnArchive { .. })), "{:?}", result.err());
}

#[test]
fn every_changed_byte_cut_and_addition_is_found() {
    let sandbox = Sandbox::new();
    sandbox.write("tree/large", Shape::Skewed.bytes(4400, 1));
    sandbox.write("tree/a", "stored");
    let archive = sandbox.run("create - tree --block-size 4K").exits(0).stdout;
    sandbox.pipe("verify -", &archive).passes_silently();
    let (changes, cuts) = (
        (0..archive.len()).map(|place| flipped(&archive, place)),
        (0..archive.len()).map(|size| archive[..size].to_vec()),
    );
    let engine = Engine::default();
    for damaged in changes.chain(cuts).chain([[&archive[..], &[0, 1, 0]].concat(), archive.repeat(2)]) {
        sandbox.write("a.wpk", &damaged);
        for input in [Input::path(&sandbox.path("a.wpk")), Input::reader(&damaged[..])] {
            assert_refused(engine.verify(input, &ReadOptions::default(), &mut |_| {}));
        }
    }
}

/// One to three flipped bits, overwritten runs, moved runs and cuts. Also says whether the index is untouched.
fn corrupt(archive: &[u8], index_offset: usize, seed: u64) -> (Vec<u8>, bool) {
    let (mut random, mut bytes) = (Random::new(seed), archive.to_vec());
    for _ in 0..1 + random.below(3) * random.below(2) {
        let (start, longest) = (random.below(bytes.len()), 1 << random.below(12));
        let run = start..(start + 1 + random.below(longest)).min(bytes.len());
        match random.below(8) {
            0..=2 => bytes[start] ^= 1 << random.below(8),
            3 => bytes[run].fill(0),
            4 => bytes[run].fill_with(|| random.word() as u8),
            5 => bytes.copy_within(run, random.below(start + 1)),
            6 => drop(bytes.drain(run.start + 1..run.end)),
            _ => bytes.truncate(start + 1),
        }
    }
    let has_index = bytes.get(index_offset..) == Some(&archive[index_offset..]);
    (bytes, has_index)
}

#[test]
fn ten_thousand_seeded_corruptions_leave_no_wrong_file_and_name_what_they_cost() {
    let sandbox = Sandbox::new();
    let (archive, path, out) = (sample_archive(&sandbox), sandbox.path("a.wpk"), sandbox.path("out"));
    let (originals, index_offset) =
        (sandbox.snapshot("tree"), frames_of(&archive).iter().find(|frame| frame.0 == 4).unwrap().1.start);
    let corruptions =
        (0..).map(|seed| (seed, corrupt(&archive, index_offset, seed))).filter(|(_, (bytes, _))| *bytes != archive);
    let (engine, mut with_index, mut right_files) = (Engine::default(), 0, 0);
    for (seed, (damaged, has_index)) in corruptions.take(10_000) {
        std::fs::write(&path, &damaged).unwrap();
        let (input, mut named) =
            (if seed % 2 == 0 { Input::path(&path) } else { Input::reader(&damaged[..]) }, Vec::new());
        let result = engine.extract(input, &out, &ExtractOptions::default(), &mut |notice| match notice.kind {
            NoticeKind::Lost(_) => named.push(notice.path),
            kind => assert!(matches!(kind, NoticeKind::Damaged(_)), "seed {seed}: {kind:?}"),
        });
        assert_refused(result);
        let restored = sandbox.snapshot("out");
        for (name, node) in restored.iter().filter(|(name, _)| !out.join(name).is_dir()) {
            let is_right = originals
                .get(name)
                .is_some_and(|was| (was.mode, was.time, &was.content) == (node.mode, node.time, &node.content));
            assert!(is_right && !named.contains(name), "seed {seed} left a wrong {name:?}");
            right_files += 1;
        }
        let is_accounted_for = |name: &&str| restored.contains_key(Path::new(name)) || named.contains(&name.into());
        assert!(!has_index || FILES.iter().all(is_accounted_for), "seed {seed} lost a file in silence");
        with_index += usize::from(has_index);
        let _ = std::fs::remove_dir_all(&out);
    }
    assert!(with_index > 3000 && right_files > 30_000, "only {with_index} indexes and {right_files} files were left");
}

#[test]
fn damage_outside_the_blocks_of_a_file_costs_nothing() {
    let sandbox = Sandbox::new();
    let archive = sample_archive(&sandbox);
    let frames = frames_of(&archive).into_iter().filter(|frame| frame.0 != BLOCK).map(|frame| frame.1);
    for part in frames.chain(Some(0..28)) {
        let mut erased = archive.clone();
        erased[part.clone()].fill(0);
        for damaged in [flipped(&archive, part.start + 9), flipped(&archive, part.end - 1), erased] {
            sandbox.write("a.wpk", damaged);
            let run = sandbox.shell("rm -rf out; warpack extract a.wpk -C out").exits(4).says("damaged at byte");
            assert!(!run.stderr.contains("lost"), "{}", run.stderr);
            sandbox.assert_same("tree", "out");
            // These read only some of the frames, so they need not meet the damage.
            let read = |job| sandbox.run(job).exits_with_one_of(&[0, 4]);
            assert_eq!(read("list a.wpk").lines(), sandbox.names("tree"));
            assert!(read("cat a.wpk e/large-copy").stdout == sandbox.read("tree/d/large"));
        }
    }
}

#[test]
fn a_damaged_block_costs_its_files_with_their_links_and_copies() {
    let sandbox = Sandbox::new();
    let archive = sample_archive(&sandbox);
    let blocks: Vec<_> =
        frames_of(&archive).into_iter().filter(|frame| frame.0 == BLOCK).map(|frame| frame.1).collect();
    let cases = [
        (2, &["d/large", "e/large-copy"][..], "bytes 4096-8191 lost"),
        (4, &["d/text", "e/copy", "e/hard"], "bytes 0-599 lost"),
    ];
    for ((block, lost, range), device) in cases.into_iter().zip(devices().iter().cycle()) {
        for (place, input) in [blocks[block].start, blocks[block].start + 26, blocks[block].end - 1]
            .into_iter()
            .flat_map(|place| [(place, "a.wpk"), (place, "<(cat a.wpk)")])
        {
            sandbox.write("a.wpk", flipped(&archive, place));
            for job in ["verify", "extract -C out"] {
                let run = sandbox.shell(&format!("rm -rf out; warpack {job} {input} --device {device}")).exits(4);
                let named = run.stderr.lines().filter(|line| line.ends_with("lost"));
                assert_eq!(
                    Vec::from_iter(named),
                    Vec::from_iter(lost.iter().map(|name| format!("warpack: {name}: damaged, {range}")))
                );
            }
            assert_eq!(
                files_in(&sandbox, "out"),
                Vec::from_iter(FILES.into_iter().filter(|name| !lost.contains(name)))
            );
            sandbox.shell(&format!("warpack cat {input} {}", lost[1])).exits(4);
            sandbox.shell(&format!("warpack to-tar {input} a.tar")).exits(4);
            assert!(!sandbox.path("a.tar").exists());
        }
    }
}

#[test]
fn what_is_left_of_a_damaged_file_is_kept_on_request_and_replaces_nothing() {
    let sandbox = Sandbox::new();
    let archive = sample_archive(&sandbox);
    let block = frames_of(&archive).into_iter().filter(|frame| frame.0 == BLOCK).nth(2).unwrap().1;
    sandbox.write("a.wpk", flipped(&archive, block.end - 1));
    let mut expected = sandbox.read("tree/d/large");
    expected[4096..8192].fill(0);
    for input in ["a.wpk", "<(cat a.wpk)"] {
        let script = format!(
            "rm -rf out; mkdir -p out/d; echo old > out/d/large; warpack extract {input} -C out --keep-damaged --overwrite"
        );
        sandbox.shell(&script).exits(4).says("is in d/large.warpack-damaged");
        assert!(
            ["d/large", "e/large-copy"]
                .iter()
                .all(|name| sandbox.read(&format!("out/{name}.warpack-damaged")) == expected)
        );
        assert_eq!((sandbox.read("out/d/large"), sandbox.path("out/e/large-copy").exists()), (b"old\n".into(), false));
    }
    let report = &sandbox.run("verify --json a.wpk").exits(4).json()[0];
    assert_eq!((&report["ok"], &report["damage"][0]["offset"]), (&json!(false), &json!(block.start)));
    assert_eq!(
        report["files"][1],
        json!({ "path": "e/large-copy", "state": "damaged", "lost": [{ "offset": 4096, "length": 4096 }] })
    );
    sandbox.run("verify a.wpk e/large-copy").exits(4).says("e/large-copy: damaged");
    assert_eq!(sandbox.run("verify a.wpk --json z").passes_silently().json()[0]["ok"], true);
}

#[test]
fn a_cut_archive_lists_and_extracts_up_to_the_cut() {
    let sandbox = Sandbox::new();
    let archive = sample_archive(&sandbox);
    let blocks: Vec<_> =
        frames_of(&archive).into_iter().filter(|frame| frame.0 == BLOCK).map(|frame| frame.1).collect();
    for input in ["a.wpk", "<(cat a.wpk)"] {
        sandbox.write("a.wpk", &archive[..blocks[2].end - 1]);
        assert_eq!(
            sandbox.shell(&format!("warpack list {input}")).exits(4).says("cut short").lines(),
            ["a", "d", "d/large"]
        );
        sandbox
            .shell(&format!("rm -rf out; warpack extract {input} -C out"))
            .exits(4)
            .says("d/large: damaged, bytes 4096-8999 lost");
        assert_eq!(files_in(&sandbox, "out"), ["a"]);
        sandbox.write("a.wpk", &archive[..blocks[4].end]);
        sandbox.shell(&format!("rm -rf out; warpack extract {input} -C out")).exits(4).says("cut short");
        assert_eq!(files_in(&sandbox, "out"), FILES[..6]);
    }
}

#[test]
fn listing_a_file_reads_the_index_and_nothing_else() {
    let sandbox = Sandbox::new();
    let mut archive = sample_archive(&sandbox);
    let index_offset = frames_of(&archive).iter().find(|frame| frame.0 == 4).unwrap().1.start;
    archive[28..index_offset].fill(0);
    sandbox.write("a.wpk", &archive);
    assert_eq!(sandbox.run("list a.wpk").passes_silently().lines(), sandbox.names("tree"));
}

#[test]
fn valid_checksums_do_not_hide_a_lie() {
    let sandbox = Sandbox::new();
    let members = &[Directory("d"), File("d/shown", "content")];
    let honest = || Forgery { members, ..Forgery::default() };
    sandbox.pipe("verify -", &honest().build()).exits(0);
    let lying_index = Forgery { indexed: Some(&[Directory("d"), File("d/other", "content")]), ..honest() };
    sandbox.pipe("verify -", &lying_index.build()).exits(4).says("index");
    sandbox
        .pipe("extract - -C out", &Forgery { wrong_original_crc: true, ..honest() }.build())
        .exits(4)
        .says("checksum");
    assert_eq!(sandbox.names("out"), ["d"]);
}

#[test]
fn later_additions_are_skipped_or_refused_by_name() {
    let sandbox = Sandbox::new();
    let plain = || Forgery { members: &[File("f", "content")], ..Forgery::default() };
    sandbox.pipe("extract -", &Forgery { extra_frame: Some(0x90), ..plain() }.build()).exits(0);
    assert_eq!(sandbox.read("f"), b"content");
    sandbox.pipe("verify -", &Forgery { extra_frame: Some(0x10), ..plain() }.build()).exits(4).says("unknown kind");
    sandbox.pipe("verify -", &Forgery { later_version: true, ..plain() }.build()).exits(4).says("version 2");
    sandbox.pipe("verify -", &Forgery { required_features: 8, ..plain() }.build()).exits(4).says("feature 3");
}

#[test]
fn another_format_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("zip", b"PK\x03\x04");
    sandbox.write("zstd", b"\x28\xb5\x2f\xfd");
    sandbox.shell("gzip < zip > gzip; tar cf tar zip; tar cf v7 --format v7 zip").exits(0);
    for (name, kind) in [("zip", "zip"), ("zstd", "zstd"), ("gzip", "gzip"), ("tar", "tar"), ("v7", "tar")] {
        sandbox
            .run(&format!("extract {name} -C out"))
            .exits(4)
            .says(&format!("not a warpack archive; it is a {kind} file"));
        sandbox.pipe("list -", &sandbox.read(name)).exits(4).says(&format!("it is a {kind} file"));
    }
}
