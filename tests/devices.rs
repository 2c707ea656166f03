//! When devices join a job, how little they and the host may have, and what happens when they fail.

use crate::common::shapes::Shape;
use crate::common::{Run, Sandbox, has_opencl};
use crate::faulty_driver::{ONLY_POCL, cached_by, with_fault, with_pocl};

#[test]
fn a_device_that_fails_in_mid_run_leaves_the_work_to_the_cpu_under_auto_only() {
    if !has_opencl() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("part", Shape::Text.bytes(4 << 20, 1));
    // A GPU joins only a job that has been busy for a while, so input keeps coming until it has failed.
    let options = "- --stdin-name f --reproducible --level 6 --block-size 64K -j1";
    let feed = "< <(for part in $(seq 2000); do test -e failed && break; cat part; done; cat part; echo $part > count)";
    with_fault(&sandbox, "FAIL_AT_READ=40", &format!("create a.wpk {options} {feed}"))
        .exits(0)
        .says("the other engines took over");
    let again = format!(
        "for part in $(seq $(cat count)); do cat part; done | warpack create - {options} --device cpu | cmp - a.wpk"
    );
    sandbox.shell(&again).passes_silently();

    for job in ["create b.wpk part --block-size 64K", "extract a.wpk -C out"] {
        with_fault(&sandbox, "FAIL_AT_READ=40", &format!("{job} --device opencl"))
            .exits(3)
            .says("the OpenCL device failed");
    }
    assert_eq!(sandbox.names("."), ["a.wpk", "count", "failed", "out", "part"]);
}

#[test]
fn a_kernel_that_the_driver_killed_is_a_failure_of_the_device() {
    if !has_opencl() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("f", Shape::Text.bytes(100_000, 1));
    sandbox.run("create a.wpk f").exits(0);
    for job in ["create b.wpk f", "verify a.wpk"] {
        with_fault(&sandbox, "KILL_KERNELS=1", &format!("{job} --device opencl")).exits(3).says("finish its work");
    }
    assert_eq!(sandbox.names("."), ["a.wpk", "f"]);
}

#[test]
fn short_jobs_and_holes_never_load_a_driver() {
    if !has_opencl() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("tree/text", Shape::Text.bytes(1 << 20, 1));
    sandbox.shell("cp tree/text tree/hollow && truncate -s 500G tree/hollow").exits(0);
    for job in ["create a.wpk tree", "verify a.wpk", "extract a.wpk -C out", "list a.wpk"] {
        with_fault(&sandbox, "LEAVE_TRACES=1", job).passes_silently();
        assert!(!sandbox.path("loaded").exists(), "{job}");
    }
    with_fault(&sandbox, "LEAVE_TRACES=1", "verify a.wpk --device gpu").passes_silently();
    assert!(sandbox.path("loaded").exists());
}

/// Feeds a job on two devices until the driver has made the file `sign`, and checks the archive against the CPU's.
fn create_on_two_gpus(sandbox: &Sandbox, fault: &str, sign: &str) -> Run {
    sandbox.write("part", Shape::Text.bytes(1 << 20, 1));
    let options = "- --stdin-name f --reproducible --block-size 64K -j1";
    let feed = format!(
        "< <(for part in $(seq 9000); do test -e {sign} && break; cat part; done; cat part; echo $part > count)"
    );
    let two = "POCL_DEVICES='pthread pthread' POSE_AS_TESTED=1";
    let cached = cached_by(sandbox, two, "create b.wpk part");
    let setting = format!("{ONLY_POCL} {two} {cached} LEAVE_TRACES=1 {fault}");
    let run = with_fault(sandbox, &setting, &format!("create a.wpk -v {options} {feed}")).exits(0);
    assert!(sandbox.path(sign).exists(), "{}", run.stderr);
    let again = format!(
        "for part in $(seq $(cat count)); do cat part; done | warpack create - {options} --device cpu | cmp - a.wpk"
    );
    sandbox.shell(&again).passes_silently();
    run
}

#[test]
fn two_gpus_and_the_cpu_share_a_job_and_write_the_same_bytes() {
    let Some(sandbox) = with_pocl() else { return };
    let run = create_on_two_gpus(&sandbox, "", "ran-1").says("on cpu -j1 and ");
    let counts = Vec::from_iter(run.stderr.lines().filter_map(|line| line.trim().split_once(" blocks on ")));
    assert!(counts.len() == 2 && counts.iter().all(|(count, _)| *count != "0"), "{}", run.stderr);
}

#[test]
fn when_one_of_two_gpus_fails_the_other_goes_on() {
    let Some(sandbox) = with_pocl() else { return };
    let run = create_on_two_gpus(&sandbox, "FAIL_FIRST_OF_TWO=1", "went-on");
    assert_eq!(run.stderr.matches("the other engines took over").count(), 1, "{}", run.stderr);
}

#[test]
fn verify_downloads_no_data() {
    let Some(sandbox) = with_pocl() else { return };
    sandbox.write("f", Shape::Text.bytes(300_000, 1));
    sandbox.run("create a.wpk f --block-size 64K").exits(0);
    for (job, downloads) in [("verify a.wpk", false), ("compare a.wpk", true)] {
        with_fault(&sandbox, &format!("{ONLY_POCL} LEAVE_TRACES=1"), &format!("{job} --device gpu -v"))
            .exits(0)
            .says("5 blocks on");
        assert_eq!(sandbox.path("downloaded").exists(), downloads, "{job}");
    }
}

#[test]
fn a_small_device_gets_batches_that_fit() {
    let Some(sandbox) = with_pocl() else { return };
    sandbox.write("f", Shape::Text.bytes(20 << 20, 1));
    sandbox.write("g", Shape::Text.bytes(3 << 20, 2));
    let run = |limit: &str, job: &str| {
        with_fault(&sandbox, &format!("{ONLY_POCL} POCL_MEMORY_LIMIT=1 {limit}"), &format!("{job} --device opencl"))
    };
    let small_groups = "POCL_MAX_WORK_GROUP_SIZE=8 MOST_DEVICE_MIB=16";
    for (limit, budget, job) in [
        ("MOST_DEVICE_MIB=256", "", "f --level 6 --block-size 1M"),
        (small_groups, "--device-memory 16M", "g --block-size 100K"),
        ("MOST_DEVICE_MIB=4", "--device-memory 4M", "g --block-size 16K --codec symbols"),
    ] {
        run(limit, &format!("create a.wpk --overwrite {budget} {job}")).passes_silently();
        run(limit, &format!("compare a.wpk {budget}")).passes_silently();
        sandbox.shell(&format!("warpack create - {job} --device cpu | cmp - a.wpk")).passes_silently();
    }
    run("MOST_KERNEL_GROUP=15", "create - g --codec huffman").passes_silently();
    run("MOST_KERNEL_GROUP=4", "create - g --codec huffman").exits(3).says("work-groups");
    run(small_groups, "create b.wpk g --block-size 100K").exits(3).says("allocate memory");
    run("", "create b.wpk g --device-memory 16M").exits(2).says("needs at least");
}

#[test]
fn kernels_are_compiled_once_and_a_damaged_cache_is_made_again() {
    if !has_opencl() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("f", Shape::Text.bytes(100_000, 1));
    let create = |fault| {
        let job = "create - f --codec huffman --device gpu";
        with_fault(&sandbox, &format!("WARPACK_CACHE=$PWD/cache {fault}"), job)
    };
    let archive = create("").passes_silently().stdout;
    let is_tested = |line: &String| line.starts_with("opencl:") && !line.contains("(un");
    let probes = usize::from(!with_fault(&sandbox, "", "devices").lines().iter().any(is_tested));
    assert_eq!(sandbox.names("cache").len(), 1 + probes, "only the entropy stage is needed");
    assert!(create("NO_COMPILER=1").passes_silently().stdout == archive);
    assert!(create("NO_BINARIES=1").passes_silently().stdout == archive);
    sandbox.shell("truncate -s -100 cache/*").exits(0);
    create("NO_COMPILER=1").exits(3).says("the kernels");
    assert!(create("").passes_silently().stdout == archive);
    assert!(create("NO_COMPILER=1").passes_silently().stdout == archive);
}

#[test]
fn no_driver_is_loaded_where_a_limit_leaves_it_no_room() {
    let Some(sandbox) = with_pocl() else { return };
    sandbox.write("part", Shape::Text.bytes(4 << 20, 1));
    let limited = |limit: &str, job: &str| {
        let environment = crate::faulty_driver::environment(&format!("{ONLY_POCL} LEAVE_TRACES=1"));
        sandbox.shell(&format!("ulimit {limit}; {environment} warpack {job}"))
    };
    // Sampling finds that this job would take the CPU far longer than a GPU's start. It ends when its reader does.
    sandbox.shell("for part in $(seq 80); do cat part; done > f").exits(0);
    let long_job = "create - f --level 9 --block-size 1M -j1 | head -c 100 | wc -c";
    for limit in ["-v 400000", "-d 400000"] {
        assert_eq!(limited(limit, long_job).exits(3).says("standard output").text(), "100\n");
        limited(limit, "create a.wpk part --device opencl").exits(3).says("OpenCL device").says("K is needed");
        assert!(limited(limit, "devices").exits(0).text().contains("too little memory"));
        assert_eq!(sandbox.names("."), ["f", "part", "vendors", "vendors/pocl.icd"]);
    }
    limited("-v 40000000", long_job).exits(3).says("standard output");
    assert!(sandbox.path("loaded").exists());
    limited("-v 40000000", "create a.wpk part --device opencl").passes_silently();
}
