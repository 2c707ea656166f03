//! Damage in a block that others take data from.

use crate::common::Sandbox;
use crate::common::forge::frames_of;
use crate::common::series::{drifted, inserted, noise, weights};

const SIZE: usize = 100_000;
const LOST: [&str; 4] = ["t/a", "t/c-copy", "t/d-duplicate", "t/e-difference"];

/// `a` is the source of three files. The others are their neighbours.
fn with_files() -> Sandbox {
    let (sandbox, source) = (Sandbox::new(), weights(SIZE, 1));
    sandbox.write("t/a", &source);
    sandbox.write("t/b", noise(SIZE, 2));
    sandbox.write("t/c-copy", inserted(&source[..20_000], 9, b"shifted"));
    sandbox.write("t/c-neighbour", noise(999, 3));
    sandbox.write("t/d-duplicate", sandbox.read("t/c-copy"));
    sandbox.write("t/e-difference", drifted(&source, 4, 1));
    sandbox.write("t/f-neighbour", noise(999, 4));
    sandbox
}

/// Flips a byte of the first frame of this kind, this far before its end.
fn damage(sandbox: &Sandbox, archive: &str, kind: u8, before_end: usize) {
    let mut bytes = sandbox.read(archive);
    let (_, frame) = frames_of(&bytes).into_iter().find(|frame| frame.0 == kind).unwrap();
    bytes[frame.end - before_end] ^= 1;
    sandbox.write(archive, bytes);
}

#[track_caller]
fn assert_loses(sandbox: &Sandbox, archive: &str, lost: &[&str], damaged: &str) {
    for input in [archive.into(), format!("- < <(cat {archive})")] {
        for command in ["verify $0", "extract $0 -C out", "compare $0", "verify $0 t/*"] {
            let run = sandbox.shell(&format!("warpack {}", command.replace("$0", &input))).exits(4);
            let named = run.stderr.lines().filter_map(|line| line.strip_prefix("warpack: ")?.split_once(": damaged, "));
            assert_eq!(Vec::from_iter(named.map(|(name, _)| name)), lost, "{command} from {input}");
            assert_eq!(run.stderr.matches("damaged at byte").count(), 1, "{}", run.stderr);
            assert!(input != archive || run.stderr.contains(&format!("{damaged}: damaged at byte")));
        }
        for name in sandbox.names("t").iter().map(|name| format!("t/{name}")) {
            let printed = sandbox.shell(&format!("warpack cat {input} {name}"));
            if lost.contains(&name.as_str()) {
                assert!(sandbox.read(&name).starts_with(&printed.exits(4).says(&name).stdout));
                assert!(!sandbox.path(format!("out/{name}")).exists());
            } else {
                assert!(
                    printed.stdout == sandbox.read(&name) && sandbox.read(&format!("out/{name}")) == printed.stdout
                );
            }
        }
        let converted = sandbox.shell(&format!("rm -r out; warpack to-tar {input} out")).exits(4);
        assert!(lost.iter().all(|name| converted.stderr.contains(&format!("{name}: damaged"))), "{}", converted.stderr);
    }
}

#[test]
fn a_damaged_source_costs_exactly_the_files_that_use_it() {
    let sandbox = with_files();
    sandbox.run("create a.wpk t --long --block-size 128K").exits(0);
    damage(&sandbox, "a.wpk", 2, 100);
    assert_loses(&sandbox, "a.wpk", &LOST, "a.wpk");

    sandbox.run("extract a.wpk t/c-copy -C saved --keep-damaged").exits(4);
    assert_eq!(sandbox.read("saved/t/c-copy.warpack-damaged")[..100], sandbox.read("t/c-copy")[..100]);
}

#[test]
fn damage_in_a_base_is_reported_under_its_name_and_heals_when_the_files_are_read_again() {
    let sandbox = with_files();
    sandbox.shell("touch -d 2001-01-01 t/*; warpack create 0.wpk t --long --block-size 128K; warpack create 1.wpk t --base 0.wpk").exits(0);
    damage(&sandbox, "0.wpk", 2, 100);
    assert_loses(&sandbox, "1.wpk", &LOST, "0.wpk");
    sandbox.run("join alone.wpk 1.wpk").exits(4).says("entries affected: 4");
    assert!(!sandbox.path("alone.wpk").exists());

    sandbox.run("create 2.wpk t --base 1.wpk --checksum").exits(4).says("0.wpk: damaged at byte");
    sandbox.assert_holds("2.wpk", "t");
}

#[test]
fn a_damaged_body_spares_what_its_block_takes_from_elsewhere() {
    let sandbox = Sandbox::new();
    sandbox.write("t/old", noise(999, 1));
    sandbox.run("create 0.wpk t").exits(0);
    sandbox.write("t/new", noise(888, 2));
    sandbox.run("create 1.wpk t --base 0.wpk").exits(0);
    damage(&sandbox, "1.wpk", 8, 100);
    assert_loses(&sandbox, "1.wpk", &["t/new"], "1.wpk");
}

#[test]
fn the_spare_base_list_stands_in_for_the_first() {
    let sandbox = with_files();
    sandbox.shell("warpack create 0.wpk t; warpack create 1.wpk t --base 0.wpk").exits(0);
    damage(&sandbox, "1.wpk", 9, 20);
    sandbox.run("extract 1.wpk -C out").exits(4);
    sandbox.assert_same("t", "out/t");
}

#[test]
fn no_flipped_byte_gives_a_wrong_file() {
    let sandbox = Sandbox::new();
    sandbox.write("t/a", noise(9000, 1));
    sandbox.run("create 0.wpk t").exits(0);
    sandbox.write("t/b", inserted(&noise(9000, 1), 8900, b"changed"));
    sandbox.write("t/c", "new");
    sandbox.run("create 1.wpk t --base 0.wpk").exits(0);
    let (sound, mut options) = (sandbox.read("1.wpk"), warpack::ReadOptions::default());
    (options.base_paths, options.engine.device) = (vec![sandbox.path("0.wpk")], warpack::DeviceChoice::Cpu);
    for at in (0..sound.len()).step_by(3) {
        let mut bytes = sound.clone();
        bytes[at] ^= 0x10;
        assert!(warpack::verify(warpack::Input::storage(&bytes), &options, &mut |_| {}).is_err(), "{at}");
        for name in ["t/a", "t/b"] {
            let mut out = Vec::new();
            let read = warpack::cat(
                warpack::Input::reader(&bytes[..]),
                name.as_ref(),
                0..u64::MAX,
                &mut out,
                &options,
                &mut |_| {},
            );
            assert!(sandbox.read(name).starts_with(&out) && (read.is_err() || out == sandbox.read(name)), "{at}");
        }
    }
}
