//! Levels 10 to 19, and the machine code stage that they bring.

use std::time::{Duration, Instant};

use crate::common::shapes::{Shape, machine_code};
use crate::common::{Sandbox, has_opencl};
use warpack::{CreateOptions, DeviceChoice, Error, Level, Output};

fn required_features(archive: &[u8]) -> u32 {
    u32::from_le_bytes(archive[12..16].try_into().unwrap())
}

fn numbered_lines(count: u64, line: impl Fn(u64) -> String) -> String {
    (100_000..100_000 + count).map(line).collect()
}

#[test]
fn only_options_that_may_convert_machine_code_set_the_feature() {
    let sandbox = Sandbox::new();
    sandbox.write("code", machine_code(100_000, 0));
    for (options, features) in
        [("--level 9", 0), ("--level 19 --codec lz --no-dedup", 0), ("--level 10", 3), ("--codec machine-code", 1)]
    {
        let archive = sandbox.run(&format!("create - code {options}")).exits(0).stdout;
        let stages = sandbox.pipe("info -", &archive).exits(0).text();
        assert_eq!(
            (required_features(&archive), stages.contains("machine-code+lz")),
            (features, features & 1 == 1),
            "{options}"
        );
    }
}

#[test]
fn code_of_both_families_shrinks_and_survives_a_lost_header() {
    let sandbox = Sandbox::new();
    for seed in [0, 3] {
        sandbox.write("code", machine_code(200_000, seed));
        let [plain, mut converted] = ["lz", "auto"]
            .map(|codec| sandbox.run(&format!("create - code --level 12 --codec {codec}")).exits(0).stdout);
        assert!(converted.len() * 10 < plain.len() * 8, "{} against {}", converted.len(), plain.len());
        // A pipe has no trailer to stand in for the header, and so for its feature.
        converted[13] ^= 1;
        sandbox.pipe(&format!("extract - -C out-{seed}"), &converted).exits(4);
        assert!(sandbox.read(&format!("out-{seed}/code")) == sandbox.read("code"));
    }
}

#[test]
fn every_engine_writes_and_reads_the_same_bytes() {
    let sandbox = Sandbox::new();
    sandbox.write("t/arm", machine_code(50_000, 1));
    sandbox.write("t/counter", numbered_lines(7000, |number| format!("{number}\n")));
    sandbox.write("t/text", Shape::Text.bytes(50_000, 1));
    sandbox.write("t/x86", machine_code(50_000, 2));
    for level in [10, 19] {
        let create = |device| {
            sandbox.run(&format!("create - -C t . --level {level} --block-size 64K --device {device}")).exits(0).stdout
        };
        let archive = create("cpu");
        for device in if has_opencl() { &["cpu", "opencl"][..] } else { &["cpu"] } {
            assert!(create(device) == archive);
            sandbox.pipe(&format!("extract - -C {level}-{device} --device {device}"), &archive).exits(0);
            sandbox.assert_same("t", &format!("{level}-{device}"));
        }
    }
}

#[test]
fn counters_and_times_are_no_larger_at_a_higher_level() {
    let sandbox = Sandbox::new();
    sandbox.write("counter", numbered_lines(200_000, |number| format!("{number}\n")));
    sandbox.write("events", numbered_lines(100_000, |number| format!("{number},{},ok\n", 1_700_000_000 + 15 * number)));
    for name in ["counter", "events"] {
        let sizes =
            [3, 9, 17].map(|level| sandbox.run(&format!("create - {name} --level {level}")).exits(0).stdout.len());
        assert!(sizes[1] <= sizes[0] && sizes[2] <= sizes[0], "{name}: {sizes:?}");
    }
}

#[test]
fn progress_moves_within_a_block_and_cancelling_does_not_wait_for_its_end() {
    const SIZE: u64 = 16 << 20;
    let sandbox = Sandbox::new();
    sandbox.write("text", Shape::Text.bytes(SIZE as usize, 1));
    let mut options = CreateOptions::default();
    (options.compression.level, options.engine.device) = (Level::new(19).unwrap(), DeviceChoice::Cpu);
    let (control, path, start) = (options.control.clone(), sandbox.path("text"), Instant::now());
    let job =
        std::thread::spawn(move || warpack::create(Output::writer(std::io::sink()), &[path], &options, &mut |_| {}));
    while control.progress().bytes == 0 && start.elapsed() < Duration::from_secs(60) {
        std::thread::sleep(Duration::from_millis(1));
    }
    control.cancel();
    assert!(matches!(job.join().unwrap(), Err(Error::Cancelled)));
    assert!((1..SIZE / 2).contains(&control.progress().bytes), "{:?}", control.progress());
}

#[test]
fn analyze_can_be_cancelled_within_its_only_block() {
    let sandbox = Sandbox::new();
    sandbox.write("text", Shape::Text.bytes(16 << 20, 1));
    let mut options = CreateOptions::default();
    options.compression.level = Level::new(19).unwrap();
    let (control, path) = (options.control.clone(), sandbox.path("text"));
    let job = std::thread::spawn(move || warpack::analyze(&[path], &options, &mut |_| {}));
    // The block takes many seconds, so this is well inside it.
    std::thread::sleep(Duration::from_millis(300));
    control.cancel();
    assert!(matches!(job.join().unwrap(), Err(Error::Cancelled)));
}
