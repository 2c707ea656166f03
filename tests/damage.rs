//! No change to an archive goes unnoticed, and none leaves a wrong file.

mod common;

use std::io::Cursor;

use common::forge::Forgery;
use common::forge::Member::{Directory, File};
use common::shapes::Shape;
use common::{Sandbox, has_opencl};
use warpack::{EngineOptions, Error, ExtractOptions, Input};

/// Has every kind of frame, and both stored and coded blocks.
fn small_archive(sandbox: &Sandbox) -> Vec<u8> {
    sandbox.write("tree/d/large", Shape::Skewed.bytes(4400, 1));
    sandbox.write("tree/d/text", Shape::Text.bytes(600, 1));
    sandbox.write("tree/a", "stored");
    sandbox.link("tree/link", "a");
    sandbox.run("create - -C tree . --block-size 4K").exits(0).stdout
}

fn every_damage(archive: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let changes = (0..archive.len()).map(|place| {
        let mut changed = archive.to_vec();
        changed[place] ^= 1 << (place % 8);
        changed
    });
    let cuts = (0..archive.len()).map(|size| archive[..size].to_vec());
    changes.chain(cuts).chain([[archive, &[0]].concat(), archive.repeat(2)])
}

#[track_caller]
fn assert_refused<T>(result: warpack::Result<T>) {
    assert!(matches!(result, Err(Error::Damaged { .. } | Error::NotAnArchive(_))), "{:?}", result.err());
}

#[test]
fn every_changed_byte_cut_and_addition_is_refused_and_leaves_no_wrong_file() {
    let sandbox = Sandbox::new();
    let (archive, path, out) = (small_archive(&sandbox), sandbox.path("a.wpk"), sandbox.path("out"));
    let originals = sandbox.snapshot("tree");
    for (number, damaged) in every_damage(&archive).enumerate() {
        std::fs::write(&path, &damaged).unwrap();
        let mut inputs = [Input::Path(&path), Input::Reader(Box::new(Cursor::new(damaged)))];
        inputs.rotate_left(number % 2);
        let [first, second] = inputs;
        assert_refused(warpack::verify(first, EngineOptions::default(), &mut |notice| panic!("{notice}")));
        assert_refused(warpack::extract(second, &out, &ExtractOptions::default(), &mut |notice| panic!("{notice}")));
        for (name, node) in sandbox.snapshot("out") {
            assert!(originals.get(&name) == Some(&node), "damage {number} left a wrong {name:?}");
        }
        let _ = std::fs::remove_dir_all(&out);
    }
}

#[test]
fn damage_gives_status_4_on_every_engine() {
    let sandbox = Sandbox::new();
    let archive = small_archive(&sandbox);
    let devices = if has_opencl() { &["cpu", "opencl"][..] } else { &["cpu"] };
    for (damaged, device) in every_damage(&archive).step_by(archive.len() / 5).zip(devices.iter().cycle()) {
        sandbox.write("a.wpk", &damaged);
        sandbox.run(&format!("verify a.wpk --device {device}")).exits(4).says("a.wpk: ");
        sandbox.pipe(&format!("extract - -C out --overwrite --device {device}"), &damaged).exits(4);
        sandbox.pipe("list -", &damaged).exits(4);
    }
}

#[test]
fn listing_a_file_reads_the_index_and_nothing_else() {
    let sandbox = Sandbox::new();
    let archive = small_archive(&sandbox);
    let index_offset = u64::from_le_bytes(archive[archive.len() - 32..][..8].try_into().unwrap()) as usize;
    let mut hollow = archive.clone();
    hollow[24..index_offset].fill(0);
    sandbox.write("a.wpk", &hollow);
    assert_eq!(sandbox.run("list a.wpk").exits(0).lines(), sandbox.names("tree"));
    for place in [0, 12, index_offset + 60, archive.len() - 80, archive.len() - 1] {
        let mut damaged = archive.clone();
        damaged[place] ^= 1;
        sandbox.write("a.wpk", &damaged);
        sandbox.run("list a.wpk").exits(4);
    }
    for damaged in [&archive[..30], &archive[..archive.len() - 1], &archive.repeat(2)] {
        sandbox.write("a.wpk", damaged);
        sandbox.run("list a.wpk").exits(4).says("no trailer");
    }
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
