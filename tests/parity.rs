//! Parity makes up for damage within its reach, and `repair` saves what it can beyond that.

use std::io;
use std::ops::Range;

use crate::common::forge::frames_of;
use crate::common::protected::{OPEN, SEAL};
use crate::common::series::noise;
use crate::common::shapes::Random;
use crate::common::{Sandbox, devices, fixtures};
use warpack::{Archive, CreateOptions, DeviceChoice, Engine, EngineOptions, Input, NoticeKind, Output, Storage};

const PARITY_FRAME: u8 = 132;
const SECTOR: usize = 512;

fn sample(options: &str) -> Sandbox {
    let sandbox = Sandbox::with_sample(300_000);
    sandbox.run(&format!("create a.wpk t --block-size 16K --device cpu {options}")).passes_silently();
    sandbox.write("original", sandbox.read("a.wpk"));
    sandbox
}

fn frame_of(archive: &[u8], kind: u8) -> Range<usize> {
    frames_of(archive).into_iter().find(|frame| frame.0 == kind).unwrap().1
}

/// The count of parity shards in the first map.
fn parity_shards(archive: &[u8]) -> usize {
    let map = &archive[frame_of(archive, PARITY_FRAME).start + 24..];
    u16::from_le_bytes([map[20], map[21]]).into()
}

fn cpu() -> Engine {
    let mut options = EngineOptions::default();
    (options.device, options.threads) = (DeviceChoice::Cpu, 1.try_into().ok());
    Engine::new(options)
}

fn repaired(engine: &Engine, damaged: impl Storage) -> warpack::Result<Vec<u8>> {
    let mut out = Vec::new();
    engine
        .repair(Input::storage(damaged), Output::writer(&mut out), &CreateOptions::default(), &mut |_| {})
        .map(|_| out)
}

#[track_caller]
fn assert_repairs(sandbox: &Sandbox) {
    let damaged = sandbox.read("a.wpk");
    sandbox.run_without_terminal("repair a.wpk r.wpk --overwrite").exits(0).says("repaired");
    assert!(sandbox.read("r.wpk") == sandbox.read("original") && sandbox.read("a.wpk") == damaged);
}

#[test]
fn the_percentage_is_a_whole_number_from_1_to_50() {
    let sandbox = sample("--parity 5");
    assert!(sandbox.run("create - t --block-size 16K --parity 5%").exits(0).stdout == sandbox.read("a.wpk"));
    assert_eq!(sandbox.info("a.wpk")["parity"], 5);
    assert_eq!(sandbox.read("a.wpk")[12..16], [0; 4], "a required feature would lock release 1.0 out");
    for wrong in ["0", "51", "2.5", "five", "300", "%"] {
        sandbox.run(&format!("create b.wpk t --parity {wrong}")).exits(2).says("from 1 to 50");
    }
    sandbox.run("create b.wpk t --parity 5 --memory 20M").exits(2).says("--memory");
}

#[test]
fn two_thousand_trials_within_the_reach_are_repaired_exactly() {
    let (engine, sandbox) = (cpu(), Sandbox::with_sample(120_000));
    let archives = [(1, ""), (5, ""), (5, SEAL), (20, "--long"), (50, "")].map(|(percent, options)| {
        (percent, sandbox.run(&format!("create - t --block-size 16K --parity {percent} {options}")).exits(0).stdout)
    });
    for seed in 0..2000 {
        let (mut random, (percent, original)) = (Random::new(seed), &archives[seed as usize % archives.len()]);
        let (reach, mut damaged) = (parity_shards(original), original.clone());
        let size = original.len();
        match random.below(3) {
            0 => (0..1 + random.below(reach)).for_each(|_| damaged[random.below(size)] ^= 1 << random.below(8)),
            1 => {
                // A sector may touch two shards, and a short one between them.
                for _ in 0..1 + random.below((reach - 1) / 2) {
                    let start = random.below(size.div_ceil(SECTOR)) * SECTOR;
                    damaged[start..size.min(start + SECTOR)].fill(0);
                }
            }
            _ => {
                let longest = (frame_of(original, PARITY_FRAME).start * percent / 100).max(4096);
                let length = if seed % 2 == 0 { longest } else { 1 + random.below(longest) };
                let start =
                    [0, size - length, random.below(size - length), random.below(size - length)][random.below(4)];
                damaged[start..start + length].copy_from_slice(&noise(length, seed));
            }
        }
        assert!(repaired(&engine, &damaged).is_ok_and(|out| out == *original), "seed {seed}");
    }
}

#[test]
fn every_part_may_be_hit() {
    let sandbox = Sandbox::with_sample(20_000);
    for options in ["", SEAL] {
        let original = sandbox.run(&format!("create - t --block-size 16K --parity 5 {options}")).exits(0).stdout;
        let frames = frames_of(&original).into_iter().map(|(_, frame)| frame).chain(std::iter::once(0..28));
        for place in frames.flat_map(|frame| [frame.start, frame.start + 25, frame.end - 1]) {
            let mut damaged = original.clone();
            damaged[place] ^= 0x40;
            assert!(repaired(&cpu(), &damaged).is_ok_and(|out| out == original), "byte {place} with {options:?}");
        }
    }
}

#[test]
fn bytes_may_be_inserted_removed_appended_or_cut_off() {
    let (engine, original) = (cpu(), sample("--parity 10").read("a.wpk"));
    for seed in 0..200 {
        let (mut random, mut damaged) = (Random::new(seed), original.clone());
        for _ in 0..1 + random.below(5) {
            let (place, length) =
                ([0, random.below(damaged.len() - 600)][random.below(9).min(1)], 1 + random.below(600));
            match random.below(8) {
                0 => damaged.truncate(damaged.len() - length),
                1 => damaged.extend(noise(length, seed)),
                2..5 => drop(damaged.drain(place..place + length)),
                _ => drop(damaged.splice(place..place, noise(length, seed))),
            }
        }
        assert!(repaired(&engine, &damaged).is_ok_and(|out| out == original), "seed {seed}");
    }
    let far = [&original[..100_000], &original[120_000..]].concat();
    assert!(repaired(&engine, &far).unwrap() == original);
}

#[test]
fn readers_use_the_parity_unasked_and_say_so() {
    type Edit = fn(&mut Vec<u8>);
    let edits: [Edit; 4] = [
        |bytes| bytes[100_000..108_000].fill(0),
        |bytes| bytes[..4096].fill(0),
        |bytes| bytes.insert(50_000, 7),
        |bytes| (bytes[100_000] ^= 1, bytes.truncate(bytes.len() - 3000)).1,
    ];
    for (write, read) in [("", ""), (SEAL, OPEN)] {
        for edit in edits {
            let sandbox = sample(&format!("--parity 5 {write}"));
            sandbox.change("a.wpk", edit);
            for device in devices() {
                sandbox.assert_restores(&format!("a.wpk {read} --device {device}"), 1).says("needs repair");
            }
            assert!(sandbox.run(&format!("cat a.wpk t/b-large {read}")).exits(1).stdout == sandbox.read("t/b-large"));
            assert_eq!(sandbox.run(&format!("compare a.wpk {read}")).exits(1).says("needs repair").text(), "");
            sandbox.run(&format!("to-tar a.wpk a.tar {read}")).exits(1).says("needs repair");
            sandbox.shell("tar -df a.tar").passes_silently();
            let report = &sandbox.run(&format!("verify a.wpk --json {read}")).exits(4).says("will succeed").json()[0];
            assert!(report["repairable"] == true && report["ok"] == false && report["files"] == serde_json::json!([]));
            sandbox.run(&format!("info a.wpk {read}")).exits(4);
            assert_repairs(&sandbox);
        }
    }
}

struct BadSectors(Vec<u8>, Range<u64>);

impl Storage for BadSectors {
    fn size(&self) -> Option<u64> {
        self.0.size()
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        if offset < self.1.end && offset + out.len() as u64 > self.1.start {
            return Err(io::Error::from_raw_os_error(libc::EIO));
        }
        self.0.read_at(offset, out)
    }
}

#[test]
fn unreadable_sectors_are_made_up_for() {
    let sandbox = sample("--parity 5");
    let original = sandbox.read("a.wpk");
    for start in [0, 102_400, frame_of(&original, 6).start as u64 / 512 * 512, original.len() as u64 / 512 * 512 - 512]
    {
        let disk = || BadSectors(original.clone(), start..start + 4096);
        assert!(repaired(&cpu(), disk()).unwrap() == original, "{start}");
        let (archive, mut bytes) = (Archive::new(disk()).unwrap(), Vec::new());
        io::Read::read_to_end(&mut archive.open_file("t/b-large").unwrap(), &mut bytes).unwrap();
        assert!(bytes == sandbox.read("t/b-large"));
        assert!(matches!(archive.notices()[..], [warpack::Notice { kind: NoticeKind::NeedsRepair(_), .. }]), "{start}");
    }
}

#[test]
fn beyond_the_reach_or_without_parity_the_whole_files_are_saved_and_the_rest_named() {
    for options in ["", "--parity 1", "--parity 1 --long"] {
        for loses_index in [false, true] {
            let sandbox = sample(options);
            sandbox.change("a.wpk", |bytes| {
                let index = frame_of(bytes, 4).start;
                bytes[100_000..150_000].fill(0);
                bytes.truncate(if loses_index { index } else { bytes.len() });
            });
            assert_eq!(sandbox.run("verify a.wpk --json").exits(4).json()[0]["repairable"], false);
            sandbox.run("repair a.wpk r.wpk").exits(4).says("t/b-large: damaged").says("is in r.wpk");
            sandbox.run("verify r.wpk").passes_silently();
            assert_eq!(sandbox.run("compare r.wpk").exits(1).lines().len(), 1);
            assert_eq!(sandbox.run("list r.wpk").lines().len(), sandbox.run("list original").lines().len() - 1);
            assert_eq!(sandbox.info("r.wpk")["parity"], sandbox.info("original")["parity"]);
        }
    }
}

#[test]
fn whatever_is_hit_a_repair_is_sound_and_has_what_extraction_gives() {
    let sandbox = Sandbox::with_sample(10_000);
    let original = sandbox.run("create - t --block-size 4K --long").exits(0).stdout;
    let index = frame_of(&original, 4).start;
    for (_, frame) in frames_of(&original).into_iter().filter(|(_, frame)| frame.start < index) {
        for end in [index, original.len()] {
            sandbox
                .write("a.wpk", [&original[..frame.start + 4], &[0xff; 4], &original[frame.start + 8..end]].concat());
            sandbox.shell("rm -rf x y r.wpk; warpack extract a.wpk -C x").exits(4);
            sandbox.run("repair a.wpk r.wpk").exits(4);
            sandbox.run("extract r.wpk -C y").passes_silently();
            sandbox.shell("diff -r --no-dereference x y").passes_silently();
        }
    }
}

#[test]
fn a_sound_archive_is_copied_and_never_replaced() {
    let sandbox = sample("");
    assert!(sandbox.pipe("repair - -", &sandbox.read("a.wpk")).passes_silently().stdout == sandbox.read("a.wpk"));
    sandbox.run("repair a.wpk a.wpk --overwrite").exits(3).says("both an input and the output");
    sandbox.run("repair a.wpk original").exits(3).says("already exists");
    sandbox.run("repair t/b-large r.wpk").exits(4).says("not a warpack archive");
    sandbox.run("repair a.wpk p.wpk --parity 7").passes_silently();
    assert_eq!(sandbox.info("p.wpk")["parity"], 7);
    sandbox.assert_restores("p.wpk", 0);
    for archive in fixtures("golden") {
        assert!(
            sandbox.run(&format!("repair {} -", archive.display())).exits(0).stdout == std::fs::read(archive).unwrap()
        );
    }
}

#[test]
fn the_parity_of_an_archive_inside_is_never_taken_for_the_outer_one() {
    let sandbox = sample("--parity 20");
    sandbox.write("z", noise(40_000, 9));
    sandbox.run("create outer.wpk a.wpk z --codec store --parity 5").passes_silently();
    let (original, inner) = (sandbox.read("outer.wpk"), sandbox.read("a.wpk"));
    let mut damaged = original.clone();
    damaged[..200].fill(0);
    assert!(repaired(&cpu(), &damaged).unwrap() == original);
    let inner_end = memchr::memmem::find(&original, &inner).unwrap() + inner.len();
    assert!(repaired(&cpu(), [&[0; 64], &original[64..inner_end + 100]].concat()).is_err());
    for start in [&damaged, &original] {
        let cut = &start[..frame_of(&original, PARITY_FRAME).start];
        assert!(!repaired(&cpu(), cut).is_ok_and(|out| out == inner));
    }
}

#[test]
fn edits_keep_the_parity_and_a_pipe_cannot_use_it() {
    let sandbox = sample("--parity 9");
    sandbox.change("a.wpk", |bytes| bytes[100_000] ^= 1);
    let report = &sandbox.pipe("verify - --json", &sandbox.read("a.wpk")).exits(4).says("from a file").json()[0];
    assert!(report["repairable"].is_null());
    sandbox.run("create b.wpk t --base a.wpk --checksum").exits(1).says("a.wpk: damaged");
    sandbox.assert_restores("b.wpk", 1).says("a.wpk: damaged");
    sandbox.run("join c.wpk a.wpk").exits(1).says("needs repair");
    sandbox.run("add a.wpk id.pub").exits(0).says("repaired");
    sandbox.run("delete a.wpk id.pub").passes_silently();
    sandbox.shell("tar -c t | warpack from-tar - d.wpk --parity 9").passes_silently();
    for archive in ["a.wpk", "c.wpk", "d.wpk"] {
        assert_eq!(sandbox.info(archive)["parity"], 9);
        sandbox.run(&format!("compare {archive}")).passes_silently();
    }
}

#[test]
fn a_large_archive_has_several_stripes_and_the_same_bytes_with_any_threads() {
    let sandbox = Sandbox::new();
    let part = noise(7_654_321, 1);
    sandbox.write("t/large", part.repeat(34));
    sandbox.run("create a.wpk t --codec store --parity 5 -j1").passes_silently();
    sandbox.run("create original t --codec store --parity 5 -j16").passes_silently();
    let mut bytes = sandbox.read("a.wpk");
    assert!(bytes == sandbox.read("original"));
    assert!((1.05..1.052).contains(&(bytes.len() as f64 / (34 * part.len()) as f64)));

    let first_parity = frame_of(&bytes, PARITY_FRAME).start;
    bytes[first_parity - (6 << 20)..first_parity + (5 << 20)].fill(0);
    bytes[255_000_000..255_500_000].fill(0);
    bytes.drain(1000..1003);
    sandbox.write("a.wpk", bytes);
    let tail = sandbox.run("cat a.wpk t/large --offset 230000000").exits(1).says("needs repair").stdout;
    assert!(tail == sandbox.read("t/large")[230_000_000..]);
    assert_repairs(&sandbox);
}

#[test]
fn without_parity_a_shift_costs_only_the_files_that_it_hits() {
    for (write, read) in [("", ""), (SEAL, OPEN)] {
        let sandbox = sample(write);
        sandbox.change("a.wpk", |bytes| {
            bytes.remove(100_000);
            bytes.splice(200_000..200_000, [1, 2, 3]);
        });
        sandbox.run(&format!("repair a.wpk r.wpk {read}")).exits(4).says("t/b-large: damaged").says("affected: 1");
        assert_eq!(sandbox.run(&format!("compare r.wpk {read}")).exits(1).lines().len(), 1);

        let mut bytes = sandbox.read("original");
        bytes.insert(frame_of(&bytes, 3).start, 0);
        sandbox.write("a.wpk", bytes);
        assert_repairs(&sandbox);
    }
}
