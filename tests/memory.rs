//! Limits on the host's memory and cores, and files that live in memory.

use crate::common::shapes::Shape;
use crate::common::{Sandbox, lacks, lacks_memory_limits, lacks_memory_peaks, peak_mib};

#[test]
fn a_cap_on_memory_holds_and_changes_no_byte() {
    if lacks_memory_peaks() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("f", Shape::Text.bytes(3 << 20, 1).repeat(20));
    let peak_mib = |job: &str| peak_mib(&sandbox, &format!("-j64 {job}"));
    // The cap does not count the program itself, whose code is read in only as it runs.
    sandbox.write("tiny", "a");
    let own = peak_mib("create /dev/null tiny --block-size 4K --memory 1M");
    assert!(peak_mib("create a.wpk f") > own + 45);
    assert!(peak_mib("create b.wpk f --memory 30M") <= own + 30);
    assert!(sandbox.read("a.wpk") == sandbox.read("b.wpk"));
    assert!(peak_mib("extract a.wpk -C out --memory 16M") <= own + 16);
    assert!(sandbox.read("out/f") == sandbox.read("f"));
    sandbox.shell("cp f copy && warpack create twins.wpk f copy").exits(0);
    let in_memory = tempfile::tempdir_in("/dev/shm").unwrap();
    let out = in_memory.path().join("out").display().to_string();
    assert!(peak_mib("to-tar twins.wpk /dev/null --memory 20M") <= own + 20);
    assert!(peak_mib(&format!("create {out} f --block-size 128K --memory 24M")) <= own + 24);
    assert!(peak_mib("create d.wpk f --level 10 --memory 80M") <= own + 80);
    sandbox.write("small", Shape::Text.bytes(4 << 20, 1));
    for level in [3, 10] {
        let job = format!("create /dev/null small --level {level} --block-size 16K --memory 24M");
        assert!(peak_mib(&job) <= own + 24, "{job}");
    }
    sandbox.run("create c.wpk f --memory 1M").exits(2).says("needs at least 12864K");
    sandbox.run("create c.wpk f --memory 12864K").passes_silently();
}

#[test]
fn a_control_group_limits_the_threads() {
    if lacks("two cores", "test $(nproc) -ge 2") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("f", "x");
    // Each limit is stated for both versions of the hierarchy, in a stand-in for it.
    let cpu = "for g in $(cut -d: -f3 /proc/self/cgroup); do mkdir -p ./$g cpu/$g; touch ./$g/cgroup.controllers
        echo 100000 | tee cpu/$g/cpu.cfs_quota_us > cpu/$g/cpu.cfs_period_us; echo 100000 100000 > ./$g/cpu.max; done";
    let memory = "mkdir memory; echo 30000000 | tee memory.max > memory/memory.limit_in_bytes";
    for (limit, option, threads) in [(":", "-j2", "-j2"), (cpu, "", "-j1"), (memory, "-j2", "-j1")] {
        let script =
            format!("(cd disk; {limit}); mount --bind disk /sys/fs/cgroup && warpack create /dev/null f -v {option}");
        let Some(run) = sandbox.shell_with_disk("-t tmpfs", &script) else { return };
        run.exits(0).says(&format!("on cpu {threads}\n"));
    }
}

#[test]
fn large_files_in_tmpfs_keep_their_bytes_and_holes_and_a_full_one_is_an_error() {
    let sandbox = Sandbox::new();
    let mut content = [Shape::Random.bytes(20 << 20, 1), Shape::Text.bytes((9 << 20) + 77, 2)].concat();
    content[5 << 20..][..64 << 10].fill(0);
    sandbox.write("f", &content);
    let script = "warpack create - f | cat > a.wpk; warpack to-tar a.wpk - | cat > a.tar
        for options in -j1 -j8 --memory=14M --memory=90M; do
            warpack create disk/a.wpk f $options; cmp disk/a.wpk a.wpk
            warpack to-tar a.wpk disk/a.tar $options; cmp disk/a.tar a.tar
            warpack extract a.wpk -C disk $options; cmp disk/f f; stat -c %b disk/f; rm disk/*
        done";
    let Some(run) = sandbox.shell_with_disk("-t tmpfs -o size=200M", script) else { return };
    let sectors = ((content.len().next_multiple_of(4096) - (64 << 10)) / 512).to_string();
    assert_eq!(run.passes_silently().lines(), [&sectors[..]; 4]);
    for job in ["create disk/a.wpk f", "extract a.wpk -C disk", "to-tar a.wpk disk/a.tar"] {
        let script = format!("warpack {job} || status=$?; ls -A disk; exit $status");
        let run = sandbox.shell_with_disk("-t tmpfs -o size=15M", &script).unwrap();
        assert_eq!(run.exits(3).says("No space left").text(), "");
    }
}

#[test]
fn under_a_limit_on_address_space_a_job_shrinks_or_names_the_limit_that_it_needs() {
    if lacks_memory_limits() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("tree/f", [Shape::Text, Shape::Wide, Shape::Records].map(|shape| shape.bytes(3 << 20, 1)).concat());
    let prepare = "cp tree/f tree/copy && tar cf a.tar tree && warpack create 3.wpk tree \
        && warpack create 9.wpk tree --level 9 && warpack create 10.wpk tree --level 10 \
        && warpack from-tar a.tar tar.wpk";
    sandbox.shell(prepare).exits(0);
    for (job, check) in [
        ("create out tree", "cmp out 3.wpk"),
        ("create out tree --level 9", "cmp out 9.wpk"),
        ("create out tree --level 10", "cmp out 10.wpk"),
        ("from-tar a.tar out", "cmp out tar.wpk"),
        ("extract 3.wpk -C out", "diff -r tree out/tree"),
        ("extract - -C out < <(cat 9.wpk)", "diff -r tree out/tree"),
        ("verify 9.wpk", "true"),
    ] {
        let run = |limit: &str| sandbox.shell(&format!("rm -rf out; (ulimit {limit}; warpack -j64 {job}) && {check}"));
        run("-v 300000").passes_silently();
        for kind in ["-v", "-d"] {
            // Whether an early thread gets an arena is left to chance, and that would move the limit that is named.
            let run = |limit: &str| run(&format!("{limit}; export MALLOC_ARENA_MAX=1"));
            let refusal = run(&format!("{kind} 40000")).exits(3).says(&format!("ulimit {kind}")).stderr;
            assert!(!sandbox.path("out").exists(), "{job}");
            let needed = refusal.split(' ').rev().find_map(|word| word.strip_suffix('K')).unwrap();
            run(&format!("{kind} {needed}")).passes_silently();
        }
    }
}
