//! `--long`: copies of earlier data, and differences from earlier arrays.

use std::io::Read;

use crate::common::series::{drifted, inserted, noise, weights};
use crate::common::shapes::Shape;
use crate::common::{Sandbox, devices};
use warpack::Archive;

const SIZE: usize = 600_000;
const SMALL_BLOCKS: &str = "--block-size 128K";

fn create(sandbox: &Sandbox, flags: &str) -> usize {
    sandbox.run(&format!("create a.wpk t --overwrite {flags}")).passes_silently();
    sandbox.assert_holds("a.wpk", "t");
    sandbox.size("a.wpk")
}

fn with_series(width: usize, header: usize, count: u64) -> Sandbox {
    let (sandbox, mut array) = (Sandbox::new(), weights(SIZE, 1));
    for step in 0..count {
        sandbox.write(format!("t/step{step:02}.bin"), [&Shape::Text.bytes(header, step)[..], &array].concat());
        array = drifted(&array, width, step);
    }
    sandbox
}

#[test]
fn a_repeat_is_stored_once_however_far_back_and_however_shifted() {
    let (sandbox, data) = (Sandbox::new(), noise(SIZE, 1));
    sandbox.write("t/a", &data);
    sandbox.write("t/b", noise(SIZE, 2));
    sandbox.write("t/c", inserted(&data[777..], 300_001, b"something new"));
    sandbox.write("t/d", [&b"a small file with a part of a large one"[..], &data[1000..60_000]].concat());
    assert!(create(&sandbox, SMALL_BLOCKS) > 3 * SIZE);
    assert!(create(&sandbox, &format!("{SMALL_BLOCKS} --long")) < 2 * SIZE + SIZE / 8);
    assert!(sandbox.info("a.wpk")["copied_size"].as_u64().unwrap() > SIZE as u64 * 9 / 10);
}

#[test]
fn a_repeat_within_one_block_is_stored_once_even_without_lz() {
    let sandbox = Sandbox::new();
    sandbox.write("t/a", [noise(SIZE, 1), vec![0; 50_000], noise(SIZE, 1)].concat());
    assert!(create(&sandbox, "--long --codec store") < SIZE + SIZE / 20);
}

#[test]
fn an_array_is_stored_as_its_difference_whatever_its_width_and_header() {
    for (width, header) in [(1, 0), (2, 1), (4, 0), (4, 83), (8, 4)] {
        let sandbox = with_series(width, header, 3);
        for blocks in ["", SMALL_BLOCKS, "--block-size 99999"] {
            let size = create(&sandbox, &format!("--long {blocks}"));
            // A difference has three bits in each element, and Huffman codes take one for each further byte.
            assert!(size < SIZE + 2 * (SIZE / width * (3 + width) / 8), "{size}: {width}, {header}, {blocks}");
            assert!(sandbox.info("a.wpk")["difference_size"].as_u64().unwrap() > SIZE as u64 * 19 / 10);
        }
    }
}

#[test]
fn a_long_series_starts_afresh_after_seven_differences() {
    let sandbox = with_series(4, 0, 10);
    create(&sandbox, "--long");
    let blocks = sandbox.info("a.wpk")["blocks"].clone();
    let differences = blocks.as_array().unwrap().iter().map(|block| block["difference_size"].as_u64().unwrap());
    assert_eq!(differences.sum::<u64>().div_ceil(SIZE as u64), 8);
}

#[test]
fn unrelated_arrays_and_texts_of_one_size_are_stored_as_without_it() {
    let sandbox = Sandbox::new();
    for number in 0..3 {
        sandbox.write(format!("t/array{number}"), weights(SIZE, number));
        sandbox.write(format!("t/text{number}"), Shape::Records.bytes(100_000, number));
    }
    let plain = create(&sandbox, "");
    assert!(create(&sandbox, "--long") <= plain + plain / 200);
    assert_eq!(sandbox.info("a.wpk")["difference_size"], 0);
}

fn safetensors(tensors: &[(&str, &[u8])]) -> Vec<u8> {
    let (mut header, mut end) = (serde_json::json!({ "__metadata__": { "format": "pt" } }), 0);
    for (name, bytes) in tensors {
        header[name] =
            serde_json::json!({ "dtype": "F32", "shape": [bytes.len() / 4], "data_offsets": [end, end + bytes.len()] });
        end += bytes.len();
    }
    let (header, data) = (header.to_string(), tensors.iter().flat_map(|(_, bytes)| *bytes));
    (header.len() as u64).to_le_bytes().iter().chain(header.as_bytes()).chain(data).copied().collect()
}

#[test]
fn safetensors_files_are_lined_up_by_their_headers() {
    let (sandbox, [a, b, c]) = (Sandbox::new(), [1, 2, 3].map(|seed| weights(SIZE / 2, seed)));
    sandbox.write("t/base.safetensors", safetensors(&[("a", &a), ("b", &b), ("c", &c)]));
    let [head, b, a] = [weights(10_004, 4), drifted(&b, 4, 1), drifted(&a, 4, 2)];
    sandbox.write(
        "t/tuned.safetensors",
        safetensors(&[("head", &head), ("model.c", &c), ("model.b", &b), ("model.a", &a)]),
    );
    create(&sandbox, &format!("--long {SMALL_BLOCKS}"));
    let info = sandbox.info("a.wpk");
    assert!(info["difference_size"].as_u64().unwrap() > SIZE as u64 * 99 / 100, "{info}");
    assert!(info["copied_size"].as_u64().unwrap() > SIZE as u64 * 49 / 100, "{info}");
}

fn with_all_kinds() -> Sandbox {
    let sandbox = with_series(2, 5, 3);
    sandbox.write("t/small1.bin", weights(50_000, 7));
    sandbox.write("t/small2.bin", drifted(&weights(50_000, 7), 4, 1));
    sandbox.write("t/text", Shape::Text.bytes(SIZE, 1));
    sandbox.write("t/text-too", inserted(&Shape::Text.bytes(SIZE, 1), 99, b"shifted"));
    sandbox.write_sparse("t/with-holes", 1 << 20, &[(500_000, &noise(70_000, 1))]);
    sandbox.shell("cp t/step01.bin t/z-duplicate; ln t/small2.bin t/z-link").exits(0);
    sandbox
}

#[test]
fn every_engine_and_setting_writes_the_same_bytes_and_reads_them() {
    let sandbox = with_all_kinds();
    create(&sandbox, &format!("--long {SMALL_BLOCKS} --device cpu"));
    for device in devices() {
        for setting in ["-j1", "-j7", "--memory 4M"] {
            let flags = format!("{setting} --device {device}");
            let written = sandbox.run(&format!("create - t --long {SMALL_BLOCKS} {flags}")).passes_silently();
            assert!(written.stdout == sandbox.read("a.wpk"), "{flags}");
            sandbox.run(&format!("compare a.wpk {flags}")).passes_silently();
        }
    }
}

#[test]
fn any_part_can_be_read_alone() {
    let sandbox = with_all_kinds();
    create(&sandbox, &format!("--long {SMALL_BLOCKS}"));
    let archive = Archive::open(sandbox.path("a.wpk")).unwrap();
    for name in sandbox.names("t").iter().map(|name| format!("t/{name}")) {
        let (expected, mut whole, mut part) = (sandbox.read(&name), Vec::new(), [0; 3]);
        archive.open_file(&name).unwrap().read_to_end(&mut whole).unwrap();
        assert!(whole == expected, "{name}");
        archive.open_file(&name).unwrap().read_at(40_001, &mut part).unwrap();
        assert_eq!(part, expected[40_001..40_004]);
        for input in ["a.wpk", "- < <(cat a.wpk)"] {
            let printed = sandbox.shell(&format!("warpack cat {input} {name} --offset 40001 --length 9002")).exits(0);
            assert!(printed.stdout == expected[40_001..49_003], "{name} from {input}");
            sandbox.shell(&format!("warpack extract {input} {name} -C one; cmp {name} one/{name}; rm -r one")).exits(0);
        }
    }
    sandbox.shell("mkdir x; cat a.wpk | warpack to-tar - - | tar xC x; diff -r t x/t").passes_silently();
}

#[test]
fn a_tar_gives_the_same_archive_from_a_file_and_from_a_pipe() {
    let sandbox = with_all_kinds();
    let script = format!(
        "tar cf t.tar --format posix --sort name t; warpack from-tar t.tar a.wpk --long {SMALL_BLOCKS}
         cat t.tar | warpack from-tar - - --long {SMALL_BLOCKS} | cmp - a.wpk"
    );
    sandbox.shell(&script).passes_silently();
    sandbox.assert_holds("a.wpk", "t");
    assert!(sandbox.info("a.wpk")["difference_size"].as_u64().unwrap() > 2 * SIZE as u64);

    sandbox.shell("cat t.tar | warpack from-tar - b.wpk --long --temp-dir nowhere").exits(0).says("cannot keep arrays");
    sandbox.assert_holds("b.wpk", "t");
}

#[test]
fn a_pipe_needs_its_temporary_directory_only_if_something_is_shared() {
    let sandbox = with_all_kinds();
    let script = "warpack create - $0 --long --block-size 128K | warpack verify - --temp-dir nowhere";
    sandbox.shell(&script.replace("$0", "t/step00.bin")).passes_silently();
    sandbox.shell(&script.replace("$0", "t")).exits(3).says("nowhere: cannot spool data");
}

#[test]
fn levels_from_10_imply_it_unless_equal_files_are_to_be_stored_again() {
    let sandbox = Sandbox::new();
    sandbox.write("t/a", noise(100_000, 1));
    sandbox.write("t/b", inserted(&noise(100_000, 1), 5, b"!"));
    for (flags, shares) in
        [("--level 9", false), ("--level 10", true), ("--level 10 --no-dedup", false), ("--long", true)]
    {
        let size = create(&sandbox, &format!("{flags} --codec lz --block-size 100001"));
        assert_eq!((size < 150_000, sandbox.read("a.wpk")[12]), (shares, if shares { 2 } else { 0 }), "{flags}");
    }
    sandbox.run("create b.wpk t --long --no-dedup").exits(2);
}

#[test]
fn a_partner_that_changes_after_it_was_stored_is_not_built_on() {
    let (sandbox, first) = (Sandbox::new(), weights(SIZE, 1));
    sandbox.write("step1", &first);
    let (mut options, second) = (warpack::CreateOptions::default(), drifted(&first, 4, 1));
    (options.long, options.walk.directory) = (true, Some(sandbox.path(".")));
    let mut writer = warpack::Writer::new(Vec::new(), &options).unwrap();
    writer.add_paths(&["step1"]).unwrap();
    sandbox.write("step1", drifted(&first, 4, 2));
    sandbox.write("step2", &second);
    writer.add_paths(&["step2"]).unwrap();

    sandbox.write("a.wpk", writer.finish().unwrap().output);
    assert!(sandbox.run("cat a.wpk step1").exits(0).stdout == first);
    assert!(sandbox.run("cat a.wpk step2").exits(0).stdout == second);
}

#[test]
fn thousands_of_notices_between_two_partners_hold_nothing_up() {
    let sandbox = Sandbox::new();
    sandbox.write("t/a1", weights(50_000, 1));
    (0..4100).for_each(|number| sandbox.write(format!("t/a1-{number}"), ""));
    sandbox.write("t/a2", drifted(&weights(50_000, 1), 4, 1));
    sandbox.shell_as_user("chmod 0 t/a1-*; timeout 60 $BINARY create a.wpk t --long --device cpu").exits(1);
    assert!(sandbox.run("cat a.wpk t/a2").exits(0).stdout == sandbox.read("t/a2"));
}
