//! A device that gives wrong bytes or verdicts never spoils an archive, and never has a sound one called damaged.

use crate::common::shapes::Shape;
use crate::common::{Run, Sandbox, devices, lacks};
use crate::faulty_driver::{ONLY_POCL, cached_by, with_fault, with_pocl};
use warpack::{CreateOptions, DeviceChoice, Entry, EntryKind, Error, Output};

const UNTESTED: &str = "";
const TESTED: &str = "POSE_AS_TESTED=1";

fn on_pocl(sandbox: &Sandbox, pose: &str, fault: &str, job: &str) -> Run {
    with_fault(sandbox, &format!("{ONLY_POCL} {pose} {fault}"), job)
}

/// A GPU joins only a job that has been busy for a while, so `part` keeps coming until the driver has gone wrong.
const FEED: &str =
    "(for part in $(seq 9000); do test -e failed && break; cat part; done; cat part; echo $part > count)";
const FEED_AGAIN: &str = "for part in $(seq $(cat count)); do cat part; done";
const PIPED: &str = "- --stdin-name f --reproducible --level 6 --block-size 16K -j1";

#[test]
fn a_named_device_that_encodes_wrongly_leaves_no_archive() {
    let Some(sandbox) = with_pocl() else { return };
    // There are 40 blocks, so a sample would miss the last one.
    sandbox.write("f", Shape::Text.bytes(40 << 14, 1));
    sandbox.shell("tar cf a.tar f").exits(0);
    for job in ["create a.wpk f", "from-tar a.tar a.wpk"] {
        let job = format!("{job} --device opencl --block-size 16K --codec huffman");
        for (pose, fault, option) in [
            (UNTESTED, "SPOIL_READS=40", ""),
            (UNTESTED, "SPOIL_READS=40", "--verify"),
            (TESTED, "SPOIL_READS=40", "--verify"),
            (TESTED, "SPOIL_READS=1", ""),
            (TESTED, "SPOIL_ANSWERS=1", ""),
        ] {
            on_pocl(&sandbox, pose, fault, &format!("{job} {option}")).exits(3).says("encoded a block wrongly");
            assert!(!sandbox.path("a.wpk").exists());
        }
    }
}

#[test]
fn a_wild_count_from_a_device_is_an_error() {
    let Some(sandbox) = with_pocl() else { return };
    sandbox.write("f", Shape::OneStray.bytes(100_000, 1));
    let job = "create a.wpk f --device opencl --codec bitpack";
    on_pocl(&sandbox, UNTESTED, "SPOIL_ANSWERS=1", job).exits(3).says("miscounted");
}

#[test]
fn the_library_refuses_a_wrong_block_too() {
    // The driver is chosen when a process starts, so the test runs itself again behind the faulty one.
    if std::env::var_os("SPOIL_READS").is_some() {
        let (mut options, content) = (CreateOptions::default(), Shape::Wide.bytes(100_000, 1));
        (options.engine.device, options.compression.codec) = (DeviceChoice::OpenCl, warpack::Codec::Huffman);
        let built = warpack::build(Output::path("a.wpk"), &options, &mut |_| {}, |builder| {
            builder.add(&Entry::new("f", EntryKind::File), &content[..])
        });
        assert!(matches!(&built, Err(Error::Device(reason)) if reason.contains("wrongly")), "{built:?}");
        return;
    }
    let Some(sandbox) = with_pocl() else { return };
    let (environment, program) = (crate::faulty_driver::environment(ONLY_POCL), std::env::current_exe().unwrap());
    sandbox.shell(&format!("{environment} SPOIL_READS=1 '{}' the_library_refuses >&2", program.display())).exits(0);
    assert!(sandbox.path("failed").exists() && !sandbox.path("a.wpk").exists());
}

#[test]
fn under_auto_a_device_that_encodes_wrongly_is_dropped_and_the_bytes_are_the_cpus() {
    for (pose, fault, option) in [
        (UNTESTED, "SPOIL_READS=50", ""),
        (TESTED, "SPOIL_READS=1", ""),
        (TESTED, "SPOIL_READS=50", "--verify"),
        (TESTED, "SPOIL_ANSWERS=1", ""),
    ] {
        let Some(sandbox) = with_pocl() else { return };
        sandbox.write("part", Shape::Text.bytes(1 << 20, 1));
        let fault = &format!("{} {fault}", cached_by(&sandbox, pose, "create b.wpk part"));
        let run = on_pocl(&sandbox, pose, fault, &format!("create a.wpk {PIPED} {option} < <{FEED}"));
        run.exits(0).says("the other engines took over").says("encoded a block wrongly");
        sandbox.shell(&format!("{FEED_AGAIN} | warpack create - {PIPED} --device cpu | cmp - a.wpk")).passes_silently();
    }
}

#[test]
fn a_tested_device_that_fails_a_later_sample_ends_the_job_even_under_auto() {
    let Some(sandbox) = with_pocl() else { return };
    sandbox.write("part", Shape::Text.bytes(1 << 20, 1));
    let job = format!("create a.wpk {PIPED} < <(for part in $(seq 2000); do cat part || break; done)");
    // Fewer blocks than this are ever in flight, so by then the first ones have passed their checks.
    let fault = format!("{} SPOIL_READS=400", cached_by(&sandbox, TESTED, "create b.wpk part"));
    on_pocl(&sandbox, TESTED, &fault, &job).exits(3).says("went unchecked");
    assert!(!sandbox.path("a.wpk").exists());
}

#[test]
fn a_device_may_rightly_find_that_coding_gains_nothing() {
    let Some(sandbox) = with_pocl() else { return };
    sandbox.write("f", Shape::Random.bytes(10 << 14, 1));
    let job = "create - f --codec huffman --block-size 16K";
    let run = on_pocl(&sandbox, UNTESTED, "", &format!("{job} --device opencl -v")).exits(0).says("10 blocks on");
    assert!(run.stdout == sandbox.run(job).exits(0).stdout);
}

#[test]
fn a_named_device_that_decodes_wrongly_has_failed_and_the_archive_is_not_damaged() {
    let Some(sandbox) = with_pocl() else { return };
    sandbox.write("f", Shape::Text.bytes(100_000, 1));
    sandbox.run("create a.wpk f --codec huffman").exits(0);
    let jobs = ["extract a.wpk -C out", "compare a.wpk", "cat a.wpk f", "to-tar a.wpk -"];
    let verifying = ["verify a.wpk", "verify - < <(cat a.wpk)"].map(|job| (job, "SPOIL_CRCS=1"));
    let cases = jobs.into_iter().map(|job| (job, "SPOIL_READS=1")).chain(verifying);
    for (job, fault) in cases.flat_map(|(job, fault)| [(job, fault), (job, "SPOIL_ANSWERS=1")]) {
        let run = on_pocl(&sandbox, TESTED, fault, &format!("{job} --device opencl"));
        let run = run.exits(3).says("decoded a block wrongly");
        assert!(!run.stderr.contains("damaged") && !sandbox.path("out/f").exists(), "{job}: {}", run.stderr);
    }
}

#[test]
fn a_block_that_the_cpu_refuses_too_is_damaged() {
    let sandbox = Sandbox::new();
    let device = devices().last().unwrap();
    for name in ["block-original-crc", "huffman-padding"] {
        sandbox.write("a.wpk", std::fs::read(format!("fixtures/refused/{name}.wpk")).unwrap());
        let on_cpu = sandbox.run("verify a.wpk --device cpu").exits(4);
        assert_eq!(sandbox.run(&format!("verify a.wpk --device {device}")).exits(4).stderr, on_cpu.stderr);
    }
}

#[test]
fn under_auto_a_device_that_decodes_wrongly_is_dropped_and_nothing_is_lost() {
    for fault in ["SPOIL_READS=1", "SPOIL_ANSWERS=1"] {
        let Some(sandbox) = with_pocl() else { return };
        sandbox.write("part", Shape::Text.bytes(1 << 20, 1));
        sandbox.run("create a.wpk part").exits(0);
        let fault = &format!("{} {fault}", cached_by(&sandbox, TESTED, "verify a.wpk"));
        let archive =
            format!("{FEED} | warpack create - - --stdin-name f --codec huffman --block-size 8K --device cpu");
        let run = on_pocl(&sandbox, TESTED, fault, &format!("cat - f -j1 < <({archive}) | cksum")).exits(0);
        assert!(sandbox.path("failed").exists());
        assert_eq!(run.text(), sandbox.shell(&format!("{FEED_AGAIN} | cksum")).text());
    }
}

#[test]
fn devices_says_which_are_untested_and_one_that_fails_a_probe_is_not_used() {
    let Some(sandbox) = with_pocl() else { return };
    sandbox.write("f", Shape::Text.bytes(1000, 1));
    let listed = |pose, fault| on_pocl(&sandbox, pose, fault, "devices").exits(0).lines().swap_remove(1);
    assert!(listed(TESTED, "").ends_with("NVIDIA CUDA"));
    assert!(listed(UNTESTED, "").ends_with("(untested: every block is checked)"));
    for probe in ["loops", "fences"] {
        let (fault, reason) = (format!("FAIL_PROBE={probe}"), format!("{probe} wrong"));
        let line = on_pocl(&sandbox, UNTESTED, &fault, "devices").lines().swap_remove(1);
        assert!(line.contains("(unusable: ") && line.contains(&reason), "{line}");
        on_pocl(&sandbox, UNTESTED, &fault, "create a.wpk f --device opencl:0").exits(3).says(&reason);
        on_pocl(&sandbox, UNTESTED, &fault, "create a.wpk f --device gpu").exits(3).says("no usable");
    }
}

#[test]
fn mesas_llvmpipe_is_refused_or_right() {
    const ONLY_MESA: &str = "mkdir -p vendors; cp /etc/OpenCL/vendors/rusticl.icd vendors
        export RUSTICL_ENABLE=llvmpipe OCL_ICD_FILENAMES= OCL_ICD_VENDORS=$PWD/vendors/";
    if lacks("Mesa's rusticl", &format!("{ONLY_MESA}; warpack devices | grep llvmpipe")) {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("f", Shape::Text.bytes(9 << 20, 1));
    for options in ["--level 9", "--codec symbols"] {
        let expected = sandbox.run(&format!("create - f {options}")).exits(0).stdout;
        sandbox.write("a.wpk", &expected);
        for (job, output) in [(&format!("create - f {options}")[..], &expected[..]), ("verify a.wpk", &[])] {
            let run = sandbox.shell(&format!("{ONLY_MESA}; warpack {job} --device opencl:0"));
            let is_refused = run.status == 3 && run.stdout.is_empty() && run.stderr.contains("its driver gets");
            assert!(is_refused || (run.status == 0 && run.stdout == output), "{job}: {}", run.stderr);
        }
    }
}
