//! Arrays of numbers, and the commands that show how data is coded: `info` and `analyze`.

use crate::common::shapes::{Random, Shape};
use crate::common::{Sandbox, has_opencl};
use serde_json::{Value, json};

/// Files of one block each, with a header in front and a ragged tail. Their names mislead.
fn with_arrays() -> Sandbox {
    let (sandbox, mut random) = (Sandbox::new(), Random::new(1));
    let mut write = |name: &str, width: usize, value: &dyn Fn(u64, u64) -> u64| {
        let numbers = (0..).flat_map(|number| value(number, random.word()).to_le_bytes().into_iter().take(width));
        sandbox.write(name, Vec::from_iter(Shape::Text.bytes(128, 1).into_iter().chain(numbers).take(200_001)));
    };
    write("t/1.txt", 4, &|_, noise| f32::from(noise % 9 == 0).to_bits().into());
    write("t/2.txt", 8, &|number, noise| number * 1000 + noise % 1000);
    write("t/3.txt", 2, &|_, noise| noise & 0x807f | (120 - u64::from((noise >> 16).trailing_zeros())) << 7);
    sandbox.write("t/4.npy", Shape::Text.bytes(200_000, 1));
    sandbox.write("t/5.npy", Shape::Random.bytes(200_000, 1));
    sandbox
}

fn json_of(sandbox: &Sandbox, script: &str) -> Value {
    serde_json::from_slice(&sandbox.shell(script).exits(0).stdout).unwrap()
}

fn first_stages(sandbox: &Sandbox, codec: &str) -> Value {
    let info = json_of(
        sandbox,
        &format!("warpack create - t --block-size 256K --codec {codec} | warpack info - --blocks --json"),
    );
    info["blocks"].as_array().unwrap().iter().map(|block| json!([block["stages"][0], block["element_width"]])).collect()
}

#[test]
fn auto_chooses_by_content_and_a_forced_codec_falls_back() {
    let sandbox = with_arrays();
    let (lz, stored) = (json!(["lz", null]), json!(["store", null]));
    assert_eq!(first_stages(&sandbox, "auto"), json!([["bitpack", 4], ["planes", 8], ["planes", 2], lz, stored]));
    let forced = first_stages(&sandbox, "bitpack");
    assert_eq!([&forced[0], &forced[1], &forced[4]], [&json!(["bitpack", 4]), &lz, &stored]);
}

#[test]
fn auto_is_about_as_small_as_the_best_codec_on_rows_that_repeat_and_on_labels() {
    let (sandbox, mut random) = (Sandbox::new(), Random::new(2));
    let float = |random: &mut Random| (random.below(1 << 24) as f32 / 3e8 - 0.028).to_le_bytes();
    let row = |number: usize, width| {
        let mut random = Random::new(number as u64);
        Vec::from_iter((0..width).flat_map(|_| float(&mut random)))
    };
    let mut write = |name: &str, part: &dyn Fn(&mut Random) -> Vec<u8>| {
        sandbox.write(name, Vec::from_iter(std::iter::repeat_with(|| part(&mut random)).flatten().take(4 << 20)));
    };
    write("long-rows", &|random| row(random.below(200), 384));
    write("short-rows", &|random| row(random.below(3000), 16));
    write("unique-rows", &|random| float(random).into());
    write("labels", &|random| random.below(1000).to_le_bytes().into());
    write("few-labels", &|random| random.below(300).to_le_bytes().into());
    for name in ["long-rows", "short-rows", "unique-rows", "labels", "few-labels"] {
        for level in [3, 9] {
            let size =
                |codec| sandbox.run(&format!("create - {name} --level {level} --codec {codec}")).exits(0).stdout.len();
            let (auto, best) = (size("auto"), size("lz").min(size("planes")));
            assert!(auto * 100 <= best * 101, "{name} at level {level}: {auto} against {best}");
        }
    }
}

#[test]
fn arrays_come_back_with_the_same_bytes_from_every_engine() {
    let sandbox = with_arrays();
    for codec in ["auto", "bitpack", "planes"] {
        let create = |device| {
            sandbox
                .run(&format!("create - -C t . --block-size 99999 --codec {codec} --device {device}"))
                .exits(0)
                .stdout
        };
        let archive = create("cpu");
        for device in if has_opencl() { &["cpu", "opencl"][..] } else { &["cpu"] } {
            assert!(create(device) == archive);
            sandbox.pipe(&format!("extract - -C {codec}-{device} --device {device}"), &archive).exits(0);
            sandbox.assert_same("t", &format!("{codec}-{device}"));
        }
    }
}

#[test]
fn info_adds_up_and_checks_what_it_reads() {
    let sandbox = with_arrays();
    sandbox.run("create a.wpk t --block-size 256K").exits(0);
    let (info, mut archive) = (json_of(&sandbox, "warpack info a.wpk --json --blocks"), sandbox.read("a.wpk"));
    assert_eq!(
        json!([info["format_version"], info["entries"], info["size"], info["archive_size"]]),
        json!([1, 6, 1_000_003, archive.len()])
    );
    let sum = |list: &str, field: &str| {
        info[list].as_array().unwrap().iter().map(|item| item[field].as_u64().unwrap()).sum::<u64>()
    };
    assert_eq!(
        (sum("codecs", "size"), sum("codecs", "compressed_size")),
        (1_000_003, sum("blocks", "compressed_size"))
    );
    let checksum = format!("{:08x}", crc32fast::hash(&sandbox.read("t/4.npy")));
    assert_eq!(json!([info["blocks"][3]["crc32"], info["blocks"][3]["splits"]]), json!([checksum, 25]));
    assert!(sandbox.run("info a.wpk --blocks").exits(0).text().contains(&format!("{checksum}  lz+huffman")));
    assert!(!sandbox.run("info a.wpk").exits(0).text().contains(&checksum));
    archive[9000] ^= 1;
    sandbox.pipe("info -", &archive).exits(4).says("checksum");
}

#[test]
fn analyze_reports_the_sample_and_predicts_the_ratio() {
    let sandbox = with_arrays();
    sandbox.write("known/a", "aaaabbcd".repeat(500));
    sandbox.write("known/empty", "");
    let known = json_of(&sandbox, "warpack analyze known --json");
    assert_eq!(
        json!([known["files"], known["sample_size"], known["entropy"], known["histogram"][98]]),
        json!([1, 4000, 1.75, 1000])
    );
    assert_eq!(known["most_frequent"][0], json!({ "byte": 97, "count": 2000 }));
    let text = sandbox.run("analyze known").exits(0).text();
    assert!(text.contains("entropy 1.750") && text.contains('█') && text.contains("'a'     50.00%"), "{text}");

    let predicted = json_of(&sandbox, "warpack analyze t/2.txt --json")["ratios"]["planes"].as_f64().unwrap();
    let reached = 200_001.0 / sandbox.run("create - t/2.txt --codec planes").exits(0).stdout.len() as f64;
    assert!((predicted / reached - 1.0).abs() < 0.02);
    assert!(sandbox.run("analyze known/empty").exits(0).text().starts_with("sampled 0 B"));
    sandbox.run("analyze gone").exits(3).says("gone");
}
