//! `--base`: what an incremental archive stores, and how its bases are found and protected.

use std::io::Read;

use crate::common::Sandbox;
use crate::common::series::{drifted, inserted, noise, weights};
use warpack::{Archive, Error};

const SIZE: usize = 300_000;
/// The frames of an archive of a few files, without any data.
const OVERHEAD: usize = 3000;

/// `full.wpk` holds files that are old enough for their times to count.
fn with_base() -> Sandbox {
    let sandbox = Sandbox::new();
    for (name, size, seed) in [("large", SIZE, 1), ("other", SIZE, 2), ("d/small", 20_000, 3), ("d/tiny", 9, 4)] {
        sandbox.write(format!("t/{name}"), noise(size, seed));
        sandbox.touch(&format!("t/{name}"), 1_000_000_000, 5);
    }
    sandbox.run("create full.wpk t --block-size 128K").passes_silently();
    sandbox
}

/// Returns the new archive's size.
#[track_caller]
fn increment(sandbox: &Sandbox, name: &str, base: &str) -> usize {
    sandbox.run(&format!("create {name} t --base {base}")).passes_silently();
    sandbox.assert_holds(name, "t");
    sandbox.size(name)
}

fn identity(sandbox: &Sandbox, archive: &str) -> String {
    sandbox.info(archive)["identity"].as_str().unwrap().into()
}

#[test]
fn every_kind_of_entry_comes_back_through_a_base() {
    let sandbox = Sandbox::new();
    sandbox.make_tree(4096);
    sandbox.write_sparse("tree/holes", 1 << 20, &[(300_000, b"data")]);
    sandbox
        .shell("find tree -type f -exec touch -d 2001-01-01 {} +; warpack create 0.wpk tree --block-size 4K")
        .exits(0);
    for (number, flags) in ["", "--block-size 4K", "--checksum", "--block-size 5000 --no-dedup"].iter().enumerate() {
        let name = format!("{}.wpk", number + 1);
        sandbox.run(&format!("create {name} tree --base {number}.wpk {flags}")).passes_silently();
        sandbox.assert_holds(&name, "tree");
        let blocks = sandbox.info(&name)["blocks"].clone();
        assert!(blocks.as_array().unwrap().iter().all(|block| block["copied_size"] == block["size"]), "{flags}");
    }
}

#[test]
fn unchanged_touched_renamed_and_copied_files_cost_no_data() {
    let sandbox = with_base();
    assert!(increment(&sandbox, "1.wpk", "full.wpk") < OVERHEAD);
    sandbox.shell("touch t/large; mv t/d t/e; cp t/other t/copy; rm t/e/tiny").exits(0);
    assert!(increment(&sandbox, "2.wpk", "1.wpk") < OVERHEAD);
}

#[test]
fn a_changed_file_costs_about_its_change() {
    let sandbox = with_base();
    sandbox.write("t/large", [noise(SIZE, 1), noise(1000, 9)].concat());
    assert!(increment(&sandbox, "1.wpk", "full.wpk") < OVERHEAD + 1000);
    sandbox.write("t/d/small", inserted(&noise(20_000, 3), 10_000, b"a new line"));
    assert!(increment(&sandbox, "2.wpk", "1.wpk") < OVERHEAD + 8000);
    sandbox.write("t/new-name", inserted(&noise(SIZE, 2), 1, b"renamed and changed"));
    sandbox.shell("rm t/other").exits(0);
    assert!(increment(&sandbox, "3.wpk", "2.wpk") < OVERHEAD + 20_000);
}

#[test]
fn a_file_that_only_an_earlier_base_has_is_not_stored_again() {
    let sandbox = with_base();
    sandbox.shell("mv t gone; mkdir t; echo new > t/new").exits(0);
    increment(&sandbox, "1.wpk", "full.wpk");
    sandbox.shell("mv gone/large t").exits(0);
    assert!(increment(&sandbox, "2.wpk", "1.wpk") < SIZE / 10);
}

#[test]
fn an_array_is_a_difference_from_one_in_the_base_even_from_standard_input() {
    let (sandbox, mut array) = (Sandbox::new(), weights(SIZE, 1));
    sandbox.write("t/step0", &array);
    sandbox.run("create 0.wpk t").exits(0);
    for step in 1..10 {
        array = drifted(&array, 4, step);
        sandbox.write(format!("t/step{step}"), &array);
        let size = increment(&sandbox, &format!("{step}.wpk"), &format!("{}.wpk", step - 1));
        assert!(size < SIZE / 3 || step == 8, "{size} at step {step}");
    }
    let next = drifted(&array, 4, 10);
    sandbox.pipe("create piped.wpk - --stdin-name t/step10 --base 9.wpk", &next).passes_silently();
    assert!(sandbox.size("piped.wpk") < SIZE / 3 && sandbox.run("cat piped.wpk t/step10").exits(0).stdout == next);
}

/// Changes `t/large` but keeps its size and time, and returns whether an archive with these flags notices.
fn notices_a_hidden_change(sandbox: &Sandbox, flags: &str) -> bool {
    let script = format!(
        "touch -r t/large time; printf hidden | dd of=t/large conv=notrunc status=none; touch -r time t/large
         warpack create new.wpk t {flags}"
    );
    sandbox.shell(&script).passes_silently();
    sandbox.run("cat new.wpk t/large").exits(0).stdout == sandbox.read("t/large")
}

#[test]
fn a_time_is_trusted_only_if_it_proves_something() {
    let sandbox = with_base();
    assert!(!notices_a_hidden_change(&sandbox, "--base full.wpk"));
    assert_eq!(sandbox.run("compare new.wpk").exits(1).lines().len(), 1);
    assert!(notices_a_hidden_change(&with_base(), "--base full.wpk --checksum"));

    let sandbox = with_base();
    sandbox.shell("SOURCE_DATE_EPOCH=1000000000 warpack create plain.wpk t --reproducible").exits(0);
    sandbox.touch("t/large", 1_000_000_000, 0);
    assert!(notices_a_hidden_change(&sandbox, "--base plain.wpk"));

    let sandbox = with_base();
    sandbox.shell("touch t/large; warpack create fresh.wpk t").exits(0);
    assert!(notices_a_hidden_change(&sandbox, "--base fresh.wpk"));
}

#[test]
fn removing_sources_proves_them_through_the_base_and_spares_the_base() {
    let sandbox = with_base();
    notices_a_hidden_change(&sandbox, "--base full.wpk");
    sandbox
        .shell("mv full.wpk t; warpack create last.wpk t --base t/full.wpk --remove-sources")
        .exits(1)
        .says("as a base");
    assert_eq!(sandbox.names("t"), ["full.wpk", "large"]);
    sandbox.run("verify last.wpk").passes_silently();
}

#[test]
fn a_missing_or_wrong_base_is_named_before_anything_is_written() {
    let sandbox = with_base();
    increment(&sandbox, "new.wpk", "full.wpk");
    let wanted = identity(&sandbox, "full.wpk");
    assert_eq!(sandbox.info("new.wpk")["bases"], serde_json::json!([{ "identity": wanted, "name": "full.wpk" }]));
    let impostors = [
        ("true", "which is missing"),
        ("warpack create full.wpk t/d", "full.wpk has the identity"),
        ("echo text > full.wpk", "not a warpack archive"),
        ("mkfifo full.wpk", "not a regular file"),
        ("ln -s /dev/zero full.wpk", "not a regular file"),
        ("head -c 1000 away/renamed > full.wpk", "cut short"),
    ];
    sandbox.shell("mkdir away; mv full.wpk away/renamed").exits(0);
    for (impostor, reason) in impostors {
        sandbox.shell(&format!("rm -f full.wpk; {impostor}")).exits(0);
        let commands =
            ["extract new.wpk -C out", "extract - -C out < <(cat new.wpk)", "to-tar new.wpk out", "verify new.wpk"];
        for command in commands.into_iter().chain([
            "cat new.wpk t/large",
            "compare new.wpk",
            "join out new.wpk",
            "create out t --base new.wpk",
        ]) {
            assert!(sandbox.shell(&format!("warpack {command}")).exits(3).says(&wanted).says(reason).stdout.is_empty());
            assert!(!sandbox.path("out").exists(), "{command}");
        }
        assert_eq!(sandbox.run("list new.wpk").passes_silently().lines().len(), 6);
        sandbox.run("compare new.wpk --base away/renamed").passes_silently();
    }
}

#[test]
fn only_the_bases_that_hold_the_selected_files_are_needed() {
    let sandbox = with_base();
    sandbox.write("t/d/first", noise(500, 7));
    increment(&sandbox, "1.wpk", "full.wpk");
    increment(&sandbox, "2.wpk", "1.wpk");
    sandbox.write("t/d/second", noise(500, 8));
    increment(&sandbox, "3.wpk", "2.wpk");
    sandbox.shell("rm 2.wpk; warpack compare 3.wpk; rm full.wpk").passes_silently();
    for input in ["3.wpk", "- < <(cat 3.wpk)"] {
        sandbox.shell(&format!("warpack compare {input} t/d/first t/d/second")).passes_silently();
        sandbox.shell(&format!("warpack compare {input} t/d/small")).exits(3).says("needs the base full.wpk");
    }

    let archive = Archive::open(sandbox.path("3.wpk")).unwrap();
    let mut first = Vec::new();
    archive.open_file("t/d/first").unwrap().read_to_end(&mut first).unwrap();
    assert_eq!(first, noise(500, 7));
    assert!(matches!(archive.open_file("t/large").unwrap().read_at(0, &mut [0]), Err(Error::MissingBase { .. })));
}

#[test]
fn bases_are_found_from_wherever_the_archive_is() {
    let sandbox = with_base();
    let script = "mkdir -p all/daily all/weekly; mv full.wpk all/weekly; ln -s all/weekly/full.wpk latest.wpk
        warpack create all/daily/new.wpk t --base latest.wpk; rm latest.wpk; mv all moved
        warpack compare moved/daily/new.wpk; ln -s moved/daily/new.wpk link.wpk; warpack compare link.wpk
        cat link.wpk | warpack compare - --base moved/weekly
        mv moved/weekly/full.wpk moved/daily; warpack compare link.wpk";
    sandbox.shell(script).passes_silently();
    assert_eq!(sandbox.info("link.wpk")["bases"][0]["name"], "../weekly/full.wpk");
}

#[test]
fn a_base_is_never_replaced() {
    let sandbox = with_base();
    sandbox
        .shell("cp full.wpk saved; mkdir x; echo other > x/full.wpk; warpack create 1.wpk t -C . --base full.wpk")
        .exits(0);
    sandbox.shell("warpack add 1.wpk -C x full.wpk; ln -s full.wpk link.wpk").exits(0);
    let commands = [
        "create full.wpk t --base full.wpk",
        "create link.wpk t --base 1.wpk",
        "to-tar 1.wpk full.wpk",
        "join full.wpk 1.wpk",
    ];
    for command in commands.into_iter().chain(["add 1.wpk x -o full.wpk", "delete 1.wpk t/d -o full.wpk"]) {
        sandbox.run(&format!("{command} --overwrite")).exits(3).says("is both an input and the output");
    }
    sandbox.run("extract 1.wpk full.wpk --overwrite").exits(1).says("would replace a base");
    assert!(sandbox.read("full.wpk") == sandbox.read("saved"));

    sandbox.shell("mkdir away; mv full.wpk away/moved; warpack add 1.wpk x -o away/moved --overwrite").exits(3);
    let script =
        "warpack delete 1.wpk x/none t/d -o away/2.wpk || true; mv away/moved full.wpk; warpack verify away/2.wpk";
    sandbox.shell(script).exits(0).says("what its bases hold of the deleted files is still there");
}

#[test]
fn a_base_that_is_listed_but_not_used_may_be_replaced() {
    let script = "echo 1 > a; warpack create even.wpk a; echo 22 > a; warpack create odd.wpk a --base even.wpk
        warpack create even.wpk a --base odd.wpk --overwrite; warpack compare even.wpk";
    Sandbox::new().shell(script).passes_silently();
}

#[test]
fn many_small_files_that_look_alike_are_found_after_a_rename() {
    let sandbox = Sandbox::new();
    (0..50).for_each(|number| sandbox.write(format!("t/old/{number}/index"), noise(100, number)));
    sandbox.shell("touch -d 2001-01-01 t/old/*/index; warpack create full.wpk t; mv t/old t/new").exits(0);
    increment(&sandbox, "1.wpk", "full.wpk");
    assert_eq!(sandbox.info("1.wpk")["copied_size"], 5000);
}

#[test]
fn an_archive_of_release_1_0_can_be_a_base() {
    let sandbox = Sandbox::new();
    sandbox.write("old.wpk", std::fs::read("fixtures/golden/lz-level-3.wpk").unwrap());
    assert!(sandbox.info("old.wpk")["identity"].is_null());
    sandbox.run("extract old.wpk -C t").exits(0);
    increment(&sandbox, "new.wpk", "old.wpk");
    let info = sandbox.info("new.wpk");
    assert_eq!(info["copied_size"], info["size"]);
}

#[test]
fn more_bases_than_descriptors_or_than_one_block_may_use_are_no_trouble() {
    let sandbox = Sandbox::new();
    sandbox.write("t/0", "first");
    let script = "warpack create 0.wpk t
        for n in $(seq 260); do echo $n > t/$n; touch -d 2001-01-01 t/$n; warpack create $n.wpk t --base $((n - 1)).wpk; done
        ulimit -n 100; warpack compare 260.wpk; warpack join alone.wpk 260.wpk; warpack compare alone.wpk
        warpack join all.wpk 2{4,5}?.wpk 260.wpk; warpack compare all.wpk";
    sandbox.shell(&script.replace("warpack c", "warpack --device cpu c")).passes_silently();
    assert_eq!(sandbox.info("260.wpk")["blocks"].as_array().unwrap().len(), 2);
}
