//! `add`, `delete` and `join`.

use crate::common::Sandbox;
use crate::common::forge::frames_of;
use crate::common::series::{drifted, inserted, noise, weights};
use crate::common::shapes::{Random, Shape};

/// The bodies of an archive's plain blocks.
fn bodies(sandbox: &Sandbox, archive: &str) -> Vec<Vec<u8>> {
    let bytes = sandbox.read(archive);
    let blocks = frames_of(&bytes).into_iter().filter(|(kind, _)| *kind == 2);
    blocks.map(|(_, frame)| bytes[frame.start + 24 + 23..frame.end].to_vec()).collect()
}

fn contains(sandbox: &Sandbox, archive: &str, bytes: &[u8]) -> bool {
    memchr::memmem::find(&sandbox.read(archive), bytes).is_some()
}

#[test]
fn blocks_are_copied_as_they_are_and_the_result_suits_release_1_0() {
    let sandbox = Sandbox::new();
    sandbox.write("t/large", Shape::Text.bytes(300_000, 1));
    sandbox.write("t/small", Shape::Text.bytes(30_000, 2));
    sandbox.write("u/new", Shape::Text.bytes(30_000, 3));
    sandbox.shell("warpack create t.wpk t --level 9 --block-size 128K; warpack create u.wpk u --level 1").exits(0);
    let [old, other] = ["t.wpk", "u.wpk"].map(|archive| bodies(&sandbox, archive));
    sandbox.shell("warpack add t.wpk u -o added.wpk; warpack join joined.wpk t.wpk u.wpk").passes_silently();
    sandbox.shell("cat joined.wpk | warpack delete - t/small -o - > deleted.wpk").passes_silently();

    assert!(bodies(&sandbox, "added.wpk").starts_with(&old));
    assert!(bodies(&sandbox, "joined.wpk") == [&old[..], &other].concat());
    assert!(bodies(&sandbox, "deleted.wpk") == [&old[..3], &other].concat());
    for archive in ["added.wpk", "joined.wpk"] {
        ["t", "u"].into_iter().for_each(|tree| sandbox.assert_holds(archive, tree));
        assert_eq!(sandbox.read(archive)[12..16], [0; 4]);
    }
}

#[test]
fn every_golden_archive_keeps_its_entries_through_a_join() {
    for archive in crate::common::fixtures("golden") {
        let sandbox = Sandbox::new();
        sandbox.link("old.wpk", &archive);
        sandbox.run("join new.wpk old.wpk --device cpu").passes_silently();
        let [old, new] = ["old", "new"].map(|name| {
            let status =
                sandbox.run(&format!("extract {name}.wpk -C {name} --keep-damaged --max-size 20M --device cpu")).status;
            let mut listed = sandbox.run(&format!("list --json {name}.wpk")).lines();
            listed.sort();
            (status, listed)
        });
        assert_eq!(old, new, "{archive:?}");
        if old.0 == 0 && !old.1.is_empty() {
            sandbox.assert_same("old", "new");
        }
    }
}

#[test]
fn what_is_deleted_or_replaced_is_gone_and_what_shared_it_is_whole() {
    for flags in ["", "--long"] {
        let (sandbox, common) = (Sandbox::new(), noise(200_000, 1));
        sandbox.write("t/a-secret", [&b"a large secret"[..], &common].concat());
        sandbox.write("t/b-secret", "PIN 1");
        sandbox.write("t/c-replaced", "the old version");
        sandbox.write("t/d-first-name", noise(900, 2));
        sandbox.write("t/e", inserted(&common[5000..], 70_000, b"public"));
        let script = format!(
            "cd t; mkdir sub; cp -p d-first-name sub/copy; ln d-first-name sub/link; ln d-first-name z-link; cd ..
             warpack create a.wpk t --codec store --block-size 64K {flags}
             warpack delete a.wpk 't/*-secret' t/d-first-name; rm t/*-secret t/d-first-name
             echo new > t/c-replaced; warpack add a.wpk t --no-recursion t/c-replaced"
        );
        sandbox.shell(&script).passes_silently();
        sandbox.assert_holds("a.wpk", "t");
        for gone in [&b"a large secret"[..], b"PIN 1", b"the old version", &common[4900..5000]] {
            assert!(!contains(&sandbox, "a.wpk", gone), "{flags}");
        }
        assert!(sandbox.size("a.wpk") < 205_000);
    }
}

#[test]
fn deleting_from_a_series_keeps_the_later_differences() {
    let (sandbox, mut array) = (Sandbox::new(), weights(300_000, 1));
    let first = array[1000..1100].to_vec();
    for step in 0..5 {
        sandbox.write(format!("t/step{step}"), &array);
        array = drifted(&array, 4, step);
    }
    sandbox.run("create a.wpk t --long --codec store --block-size 128K").exits(0);
    assert!(contains(&sandbox, "a.wpk", &first));
    sandbox
        .shell("touch -r t time; rm t/step[02]; touch -r time t; warpack delete a.wpk t/step0 t/step2")
        .passes_silently();
    sandbox.assert_holds("a.wpk", "t");
    assert!(!contains(&sandbox, "a.wpk", &first));
    assert_eq!(sandbox.info("a.wpk")["difference_size"].as_u64().unwrap().div_ceil(300_000), 2);

    sandbox.write("t/step5", &array);
    let before = sandbox.size("a.wpk");
    sandbox.run("add a.wpk t --no-recursion t/step5").passes_silently();
    sandbox.assert_holds("a.wpk", "t");
    assert!(sandbox.size("a.wpk") < before + 100_000);
}

#[test]
fn the_last_of_a_name_counts_even_if_it_is_of_another_type() {
    let sandbox = Sandbox::new();
    let script =
        "mkdir -p 1/was-directory 1/both 2/was-file 2/both; cd 1; echo 1 | tee was-directory/a was-file both/a both/b
        cd ../2; echo 2 | tee was-directory was-file/a both/b; cd ..
        warpack create 1.wpk -C 1 .; warpack create 2.wpk -C 2 .; cp -p 1/both/a 2/both";
    sandbox.shell(script).exits(0);
    for command in ["join new.wpk 1.wpk 2.wpk", "add 1.wpk -C 2 was-file was-directory both/b -o new.wpk"] {
        sandbox
            .run(command)
            .exits(0)
            .says("was-directory: a directory and something else")
            .says("was-file: a directory");
        sandbox.shell("warpack extract new.wpk -C out; diff -r 2 out; rm -r out new.wpk").passes_silently();
    }
}

#[test]
fn edits_at_the_same_time_lose_nothing() {
    let sandbox = Sandbox::new();
    (0..12).for_each(|number| sandbox.write(format!("{number}"), noise(200_000, number)));
    let script = "warpack create a.wpk 0 1 2 3
        for n in $(seq 4 11); do warpack add a.wpk $n & done; warpack delete a.wpk 0 & warpack delete a.wpk 1 & wait
        warpack compare a.wpk; warpack list a.wpk | sort -n | xargs";
    assert_eq!(sandbox.shell(script).passes_silently().text(), "2 3 4 5 6 7 8 9 10 11\n");
}

#[test]
fn an_edit_that_cannot_be_done_leaves_the_archive_as_it_was() {
    let sandbox = Sandbox::new();
    sandbox.write("t/a", noise(9000, 1));
    sandbox.write("t/b", noise(9000, 2));
    sandbox.run("create a.wpk t --block-size 4K").exits(0);
    let (before, inode) = (sandbox.read("a.wpk"), sandbox.inode("a.wpk"));
    sandbox.run("delete a.wpk t/typo").exits(1).says("t/typo: not found");
    sandbox.run("add a.wpk typo").exits(3);
    sandbox.run("add a.wpk t --reproducible").exits(2);
    sandbox.run("add a.wpk t -o a.wpk --overwrite").exits(3);
    sandbox.run("join a.wpk a.wpk").exits(3).says("already exists");
    sandbox.pipe("delete - t/a", &before).exits(2).says("name an output");
    sandbox.run("add t/a t/b").exits(4).says("not a warpack archive");
    sandbox.shell_as_user("chmod 0 t/a; warpack add a.wpk t").exits(3).says("t/a: cannot replace its entry");
    assert!(sandbox.read("a.wpk") == before && sandbox.inode("a.wpk") == inode);

    let mut damaged = before;
    damaged[1000] ^= 1;
    sandbox.write("a.wpk", &damaged);
    sandbox.write("new", "new");
    for command in ["add a.wpk new", "delete a.wpk t/b", "join b.wpk a.wpk"] {
        sandbox.run(command).exits(4).says("t/a: damaged");
    }
    assert!(sandbox.read("a.wpk") == damaged);
    sandbox.shell("warpack delete a.wpk t/a; warpack verify a.wpk").passes_silently();
    assert_eq!(sandbox.shell("ls -A").lines(), ["a.wpk", "new", "t"]);
}

#[test]
fn add_takes_standard_input_and_removes_its_sources_on_request() {
    let sandbox = Sandbox::new();
    let script =
        "echo 1 > a; echo 2 > b; warpack create x.wpk a; chmod 600 x.wpk; echo 3 | warpack add x.wpk - --stdin-name a
        warpack add x.wpk b --remove-sources; warpack cat x.wpk a; warpack cat x.wpk b; ls; stat -c %a x.wpk";
    assert_eq!(sandbox.shell(script).passes_silently().lines(), ["3", "2", "a", "x.wpk", "600"]);
}

#[test]
fn an_archive_that_is_replaced_keeps_its_owner() {
    if !crate::common::lacks_root() {
        let script = "echo 1 > a; warpack create x.wpk a; chown 5:6 x.wpk; warpack delete x.wpk a; stat -c %u:%g x.wpk";
        assert_eq!(Sandbox::new().shell(script).passes_silently().text(), "5:6\n");
    }
}

/// Writes a file of `t` that is new, or is made from another one.
fn change_a_file(sandbox: &Sandbox, random: &mut Random) -> String {
    let (names, name, seed) = (sandbox.names("t"), format!("t/f{}", random.below(9)), random.word());
    let model = format!("t/{}", names[random.below(names.len())]);
    let old = sandbox.read(&model);
    let at = random.below(old.len() + 1);
    let content = match random.below(8) {
        0 => weights([0, 50, 9000, 50_001, 150_000][random.below(5)], seed),
        1 => inserted(&old, at, &noise(random.below(99), seed)),
        2 => [&old[at..], &vec![0; random.below(3) * 40_000], &old[..at]].concat(),
        3 => [&old[..at], &drifted(&old[at..], 4, seed)].concat(),
        4 => old,
        5 if model != name => {
            return sandbox.shell(&format!("ln -f {model} {name} || true; echo {name} {model}")).text();
        }
        _ => drifted(&old, [2, 4, 4][random.below(3)], seed),
    };
    let _ = std::fs::remove_file(sandbox.path(&name));
    sandbox.write(&name, content);
    name
}

#[test]
fn any_series_of_increments_and_edits_keeps_the_tree() {
    for seed in 0..std::env::var("WARPACK_TEST_SEEDS").map_or(4, |count| count.parse().unwrap()) {
        let (sandbox, random) = (Sandbox::new(), &mut Random::new(seed));
        sandbox.write("t/first", weights(150_000, seed));
        (0..8).for_each(|_| drop(change_a_file(&sandbox, random)));
        sandbox.run("create 0.wpk t --long --block-size 64K").exits(0);
        for step in 1..14 {
            let (old, new, names) = (format!("{}.wpk", step - 1), format!("{step}.wpk"), sandbox.names("t"));
            let command = match random.below(6) {
                0 if names.len() > 2 => {
                    let name = &names[random.below(names.len())];
                    format!("rm t/{name}; warpack delete {old} t/{name} -o {new} 2>/dev/null")
                }
                1 => format!("warpack join {new} {old}"),
                2 => format!("warpack add {old} -o {new} {}", change_a_file(&sandbox, random).trim()),
                3 => format!(
                    "warpack create part {} --long --overwrite; warpack join {new} {old} part",
                    change_a_file(&sandbox, random).trim()
                ),
                _ => {
                    (0..2).for_each(|_| drop(change_a_file(&sandbox, random)));
                    format!("warpack create {new} t --base {old} --block-size {}", [65_536, 30_001][random.below(2)])
                }
            };
            println!("seed {seed}: {command}");
            let check =
                format!("cat {new} | warpack extract - -C out; diff -r t out/t; rm -r out; warpack verify {new}");
            sandbox.shell(&format!("export WARPACK_DEVICE=cpu; {command}; {check}")).passes_silently();
        }
    }
}
