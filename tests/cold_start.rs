//! Under `auto` no job waits for a driver or a compiler, and the kernel cache fills as jobs run or on request.

use std::io::Read;
use std::path::Path;

use crate::common::shapes::Shape;
use crate::common::{Run, Sandbox};
use crate::faulty_driver::{ONLY_POCL, with_fault, with_pocl};
use warpack::{CreateOptions, Entry, EntryKind, Output};

const CACHED: &str = "WARPACK_CACHE=$PWD/cache SOURCE_AS_BINARY=1 POSE_AS_TESTED=1 LEAVE_TRACES=1";

/// Feeds copies of `part` to `create` until the file `sign` exists, and then `last`. The archive must be the CPU's.
fn create_until(sandbox: &Sandbox, setting: &str, (options, sign): (&str, &str), last: &str) -> Run {
    let options = format!("- --stdin-name f --reproducible --block-size 64K -j1 {options}");
    let feed =
        format!("for part in $(seq 9000); do cat part; test -e {sign} && break; done; echo $part > count; cat {last}");
    let job = format!("create a.wpk --overwrite -v {options} < <({feed})");
    let run = with_fault(sandbox, &format!("{ONLY_POCL} {setting}"), &job).exits(0);
    assert!(sandbox.path(sign).exists(), "{}", run.stderr);
    let again = format!("(for part in $(seq $(cat count)); do cat part; done; cat {last})");
    sandbox.shell(&format!("{again} | warpack create - {options} --device cpu | cmp - a.wpk")).passes_silently();
    run
}

fn with_part() -> Option<Sandbox> {
    with_pocl().inspect(|sandbox| sandbox.write("part", Shape::Text.bytes(1 << 20, 1)))
}

#[test]
fn a_command_ends_while_its_driver_or_its_compiler_still_hangs() {
    for function in ["clGetPlatformIDs", "clCreateContext", "clBuildProgram"] {
        let Some(sandbox) = with_part() else { return };
        // A process that was left behind would hold the command's output open, and so this call would not return.
        let run = create_until(&sandbox, &format!("HANG_IN={function}"), ("--level 9", "hung"), "part");
        assert!(!run.stderr.contains("blocks on"), "{}", run.stderr);
    }
}

/// Gives text until the driver hangs.
struct UntilHung(Vec<u8>);

impl Read for UntilHung {
    fn read(&mut self, out: &mut [u8]) -> std::io::Result<usize> {
        if Path::new("hung").exists() { Ok(0) } else { self.0.as_slice().read(out) }
    }
}

#[test]
fn a_library_call_returns_while_its_driver_still_hangs() {
    // The driver is chosen when a process starts, so the test runs itself again behind the faulty one.
    if std::env::var_os("HANG_IN").is_some() {
        let mut options = CreateOptions::default();
        options.engine.threads = std::num::NonZeroUsize::new(1);
        let content = UntilHung(Shape::Text.bytes(1 << 21, 1));
        let add = |builder: &mut warpack::Builder| builder.add(&Entry::new("f", EntryKind::File), content);
        assert!(warpack::build(Output::path("a.wpk"), &options, &mut |_| {}, add).unwrap().usage.devices.is_empty());
        return std::fs::write("release", "").unwrap();
    }
    let Some(sandbox) = with_pocl() else { return };
    let environment = crate::faulty_driver::environment(&format!("{ONLY_POCL} HANG_IN=clCreateContext"));
    let program = std::env::current_exe().unwrap();
    sandbox.shell(&format!("{environment} '{}' a_library_call >&2; test -e release", program.display())).exits(0);
}

#[test]
fn a_job_fills_the_cache_and_a_block_whose_kernels_are_missing_stays_on_the_cpu() {
    let Some(sandbox) = with_part() else { return };
    create_until(&sandbox, CACHED, ("--level 9", "ran-0"), "part");
    sandbox.write("numbers", Vec::from_iter((0..100_000u64).flat_map(|number| (number * number).to_le_bytes())));
    sandbox.shell("rm ran-0").exits(0);
    let run = create_until(&sandbox, &format!("{CACHED} NO_COMPILER=1"), ("", "ran-0"), "numbers").says("blocks on");
    assert!(!run.stderr.contains("took over") && sandbox.run("info a.wpk").text().contains("planes"), "{}", run.stderr);
}

#[test]
fn after_prepare_no_job_needs_the_compiler() {
    let Some(sandbox) = with_pocl() else { return };
    let run = |fault: &str, job: &str| with_fault(&sandbox, &format!("{ONLY_POCL} {CACHED} {fault}"), job);
    assert!(
        run("", "devices --prepare").passes_silently().text().ends_with("The kernels for NVIDIA H200 are ready.\n")
    );
    sandbox.write("f", [Shape::Text, Shape::OneStray].map(|shape| shape.bytes(1 << 16, 1)).concat());
    for codec in ["lz", "symbols", "planes", "bitpack"] {
        run("NO_COMPILER=1", &format!("create a.wpk --overwrite f --block-size 64K --codec {codec} --device gpu"))
            .passes_silently();
        run("NO_COMPILER=1", "verify a.wpk --device gpu").passes_silently();
    }
    run("WARPACK_CACHE=/proc/none", "devices --prepare").exits(1).says("cannot be written");
    run("WARPACK_CACHE=/proc/none NO_COMPILER=1", "devices --prepare").exits(3).says("the kernels");
}

#[test]
fn without_a_gpu_there_is_nothing_to_prepare() {
    let Some(sandbox) = with_pocl() else { return };
    sandbox.shell(&format!("{ONLY_POCL} warpack devices --prepare")).exits(0).says("no device to prepare");
    sandbox.shell(&format!("{ONLY_POCL} warpack devices --prepare --device gpu")).exits(3).says("no usable");
}
