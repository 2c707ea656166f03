//! Volumes are plain cuts of an archive, and one that is missing costs only the files in it.

use std::process::Stdio;

use crate::common::protected::{OPEN, SEAL};
use crate::common::series::noise;
use crate::common::{Sandbox, eventually};

const CREATE: &str = "create a.wpk t --block-size 4K --volume-size 16K";

/// Ten files of two blocks each, in six volumes.
fn sample(options: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.add_keys();
    (0..10).for_each(|number| sandbox.write(format!("t/{number}"), noise(8192, number)));
    sandbox.run(&format!("{CREATE} {options}")).passes_silently();
    sandbox
}

fn volumes(sandbox: &Sandbox) -> Vec<String> {
    sandbox.shell("ls -A | grep -E 'wpk|part' || true").exits(0).lines()
}

#[test]
fn they_are_plain_cuts_and_any_command_takes_the_name_or_the_first() {
    let sandbox = sample("");
    assert_eq!(volumes(&sandbox), [1, 2, 3, 4, 5, 6].map(|number| format!("a.wpk.00{number}")));
    assert!((1..=5).all(|number| sandbox.size(&format!("a.wpk.00{number}")) == 16 << 10));
    sandbox.shell("warpack create - t --block-size 4K | cmp - <(cat a.wpk.*)").passes_silently();
    for name in ["a.wpk", "a.wpk.001"] {
        sandbox.assert_restores(name, 0);
        assert_eq!(sandbox.info(name)["volumes"], 6);
        assert!(sandbox.run(&format!("cat {name} t/7")).passes_silently().stdout == sandbox.read("t/7"));
        assert_eq!(warpack::Archive::open(sandbox.path(name)).unwrap().stat("t/9").unwrap().size, 8192);
    }
    sandbox.run("create - t --volume-size 16K").exits(2).says("a stream");
    sandbox.run("create /dev/null t --volume-size 16K").exits(2).says("only a file");
    sandbox.run("create b.wpk t --volume-size 1023").exits(2).says("1024");
}

#[test]
fn a_cut_may_fall_anywhere_and_there_may_be_more_volumes_than_descriptors() {
    let sandbox = Sandbox::with_sample(1_100_000);
    let size = sandbox.run("create - t").exits(0).stdout.len();
    for (volume_size, count) in
        [(size + 1, 1), (size, 1), (size - 1, 2), (size - 70, 2), (size / 2 - 1, 3), (1024, size.div_ceil(1024))]
    {
        let script = format!(
            "ulimit -n 64; warpack create a.wpk t --overwrite --device cpu --volume-size {volume_size}; warpack compare a.wpk"
        );
        sandbox.shell(&script).passes_silently();
        assert_eq!(volumes(&sandbox).len(), count);
    }
    assert!(sandbox.path("a.wpk.1000").exists());
}

#[test]
fn a_missing_or_short_volume_is_named_and_costs_only_its_files() {
    for (write, read) in [("", ""), (SEAL, OPEN)] {
        for (script, message, lost) in [
            ("rm a.wpk.003", "a.wpk.003: this volume is missing", "345"),
            ("rm a.wpk.001", "a.wpk.001: this volume is missing", "01"),
            ("rm a.wpk.00[34]", "a.wpk.003: this volume is missing, and so are the next 1", "34567"),
            ("truncate -s 15000 a.wpk.001", "a.wpk.001: this volume is short: 15000 of 16384", "1"),
            ("truncate -s 0 a.wpk.003", "a.wpk.003: this volume is short", "345"),
            ("rm a.wpk.006", "a.wpk.006: this volume is missing", "9"),
            ("truncate -s 100 a.wpk.006", "a.wpk.006: this volume is short", "9"),
        ] {
            let sandbox = sample(write);
            sandbox.shell(&format!("{script}; warpack extract a.wpk -C out {read}")).exits(4).says(message);
            let kept = Vec::from_iter((0..10).map(|number| number.to_string()).filter(|name| !lost.contains(name)));
            assert_eq!(sandbox.names("out/t"), kept, "{script} {write}");
            assert!(
                kept.iter().all(|name| sandbox.read(&format!("out/t/{name}")) == sandbox.read(&format!("t/{name}")))
            );
        }
    }
    let sandbox = sample("");
    sandbox.shell("rm a.wpk.003; warpack cat a.wpk t/8 | cmp - t/8").exits(1).says("a.wpk.003");
    sandbox.run("info a.wpk").exits(4).says("a.wpk.003");
    sandbox.run("add a.wpk pass").exits(4).says("a.wpk.003");
}

#[test]
fn parity_brings_back_any_one_volume() {
    let sandbox = sample(&format!("--parity 25 {SEAL}"));
    sandbox.shell("cat a.wpk.* > whole").exits(0);
    for volume in volumes(&sandbox) {
        sandbox.shell(&format!("mv {volume} aside")).exits(0);
        sandbox.assert_restores(&format!("a.wpk {OPEN}"), 1).says(&volume);
        sandbox.run_without_terminal("repair a.wpk r --overwrite --volume-size 16K").exits(0);
        sandbox.shell(&format!("cat r.* | cmp - whole; mv aside {volume}")).passes_silently();
    }
}

#[test]
fn volumes_of_an_older_and_longer_archive_are_never_mixed_in() {
    let sandbox = sample("");
    sandbox.shell("mkdir old; cp a.wpk.* old; rm t/[4-9]; touch a.wpk.2024").exits(0);
    // A volume that is the same in both sets could not be told from a leftover.
    (0..4).for_each(|number| sandbox.write(format!("t/{number}"), noise(8192, 100 + number)));
    sandbox.run(CREATE).exits(3).says("a.wpk.001: already exists").says("--overwrite");
    sandbox.run(&format!("{CREATE} --overwrite")).passes_silently();
    assert_eq!(volumes(&sandbox), ["a.wpk.001", "a.wpk.002", "a.wpk.003", "a.wpk.2024"]);

    sandbox.shell("cp old/a.wpk.00[456] .").exits(0);
    assert_eq!(sandbox.assert_restores("a.wpk", 0).stderr, "");
    for script in ["truncate -s 10 a.wpk.003", "rm a.wpk.003", "cp old/a.wpk.003 ."] {
        sandbox.shell(&format!("{script}; rm -r out; warpack extract a.wpk -C out")).exits(4);
        assert_eq!(sandbox.names("out/t"), ["0", "1", "2"], "{script}");
    }
}

#[test]
fn a_failed_run_leaves_no_volume_and_spares_the_old_set() {
    let sandbox = sample("");
    let old = || (volumes(&sandbox), sandbox.shell("cat a.wpk.00[1-6]").exits(0).stdout);
    sandbox.shell("mkdir a.wpk.009; touch b.wpk.003").exits(0);
    let before = old();
    sandbox.run("create a.wpk t --volume-size 4K --overwrite").exits(3).says("a.wpk.009");
    sandbox.run("create b.wpk t --volume-size 4K").exits(3).says("b.wpk.003: already exists");
    sandbox
        .shell("ulimit -n 64; tar -c t | head -c 70000 | warpack from-tar - c.wpk --block-size 4K --volume-size 1K")
        .exits(4);
    assert!(old() == before);

    for signal in ["TERM", "KILL"] {
        let mut command =
            sandbox.command("create a.wpk - --stdin-name n --overwrite --block-size 64K --volume-size 1M");
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        std::io::Write::write_all(child.stdin.as_mut().unwrap(), &noise(6 << 20, 1)).unwrap();
        sandbox.shell(&format!("kill -{signal} {}", child.id())).exits(0);
        eventually(|| child.try_wait().unwrap().is_some());
        assert!(old() == before, "{signal}");
    }
}

#[test]
fn they_serve_as_bases_and_are_edited_in_place() {
    let sandbox = sample("");
    sandbox.write("t/new", noise(20_000, 77));
    sandbox.run("create b.wpk t --base a.wpk.001 --volume-size 8K").passes_silently();
    assert_eq!(sandbox.info("b.wpk")["bases"][0]["name"], "a.wpk");
    sandbox.assert_restores("b.wpk", 0);
    sandbox.run("create a.wpk t --base b.wpk --volume-size 8K --overwrite").exits(3).says("both an input");
    sandbox.run("join a.wpk.002 b.wpk --overwrite").exits(3).says("both an input");
    sandbox.shell("warpack join c.wpk b.wpk; warpack compare c.wpk; rm b.wpk.*").passes_silently();

    sandbox.run("add a.wpk.001 t/new t").passes_silently();
    sandbox.assert_restores("a.wpk", 0);
    assert!(sandbox.size("a.wpk.006") == 16 << 10 && !sandbox.path("a.wpk").exists());
    sandbox.shell("warpack delete a.wpk 't/?'; warpack delete c.wpk 't/?' --volume-size 16K").passes_silently();
    assert_eq!(volumes(&sandbox), ["a.wpk.001", "a.wpk.002", "c.wpk.001", "c.wpk.002"]);
}

#[test]
fn they_are_left_out_of_themselves_and_no_entry_replaces_one() {
    let sandbox = sample("");
    sandbox
        .shell("mv a.wpk.* t; warpack create t/a.wpk t --volume-size 16K --overwrite")
        .exits(0)
        .says("the archive itself");
    assert_eq!(sandbox.run("list t/a.wpk").lines().len(), 11);
    sandbox.shell("mkdir d; echo other > d/e.002").exits(0);
    sandbox
        .shell("cp t/0 d; warpack create e -C d . --volume-size 4K; warpack extract e --overwrite")
        .exits(1)
        .says("e.002: refused");
    sandbox.run("verify e").passes_silently();
}

#[test]
fn no_file_is_removed_for_its_name_alone() {
    let sandbox = sample("");
    sandbox
        .shell("warpack create day.001 t; warpack create day.002 t --base day.001; echo precious | tee day a.wpk.007")
        .exits(0);
    assert_eq!(sandbox.info("day.002")["bases"][0]["name"], "day.001");
    sandbox.shell("warpack compare day.002; warpack add day.001 pass; test -f day -a -f day.002").passes_silently();

    sandbox.write("more", noise(40_000, 77));
    sandbox.run("add a.wpk more").exits(3).says("a.wpk.007: already exists");
    sandbox.run("create a.wpk pass").exits(0).says("older volumes of this name");
    sandbox.run("delete a.wpk.001 t/1").exits(3).says("a.wpk: already exists");
    sandbox.run("add a.wpk t --volume-size 16K").exits(3).says("a.wpk.001: already exists");
    sandbox.run("create a.wpk . --volume-size 1M --overwrite").exits(3).says("a.wpk.007: is both an input");
    sandbox.shell("rm a.wpk.003; warpack repair a.wpk.001 a.wpk.003").exits(3).says("both an input");
    sandbox.run("list a.wpk.002").exits(4).says("give the first one");

    sandbox.run("create a.wpk.001 pass --volume-size 16K --overwrite").passes_silently();
    assert_eq!(volumes(&sandbox), ["a.wpk.001", "a.wpk.007"]);
}

#[test]
fn neither_strays_nor_an_older_archives_parity_disturb_a_repair() {
    for (write, read) in [("", ""), (SEAL, OPEN)] {
        let sandbox = sample(&format!("--parity 50 {write}"));
        let replace =
            format!("mkdir old; mv a.wpk.* old; rm t/[3-9]; warpack {CREATE} --parity 50 {write}; cat a.wpk.* > whole");
        sandbox.shell(&replace).exits(0);
        let last = volumes(&sandbox).pop().unwrap();
        let leftovers = ["echo note > a.wpk.20241230", "cp -n old/* .", "truncate -s -10 $(ls a.wpk.0* | tail -1)"];
        sandbox.shell(&format!("truncate -s -90 {last}")).exits(0);
        for script in leftovers {
            sandbox.shell(&format!("{script}; warpack repair a.wpk - | cmp - whole")).exits(0);
            sandbox.assert_restores(&format!("a.wpk {read}"), 1);
        }
        sandbox.shell("rm old/a.wpk.001; cp old/* .; warpack repair a.wpk r").exits(4);
        assert_eq!(sandbox.shell(&format!("warpack extract a.wpk -C x {read} || ls x/t")).text(), "0\n");
    }
}

#[test]
fn a_padded_last_volume_is_whole() {
    let sandbox = sample("");
    sandbox.shell("truncate -s 16K a.wpk.006").exits(0);
    sandbox.assert_restores("a.wpk", 0).says("zeros after the end");
}
