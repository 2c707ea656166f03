//! Every key of the JSON output, with its type.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};
use warpack::{Entry, EntryKind, Owner};

use crate::support::*;

// In an expected value, these stand for any value of their type.
const INTEGER: &str = "<integer>";
const NUMBER: &str = "<number>";
const STRING: &str = "<string>";

/// Whether `found` has all that `expected` has. An object may have more keys.
fn has(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Object(found), Value::Object(expected)) => {
            expected.iter().all(|(key, expected)| found.get(key).is_some_and(|found| has(found, expected)))
        }
        (Value::Array(found), Value::Array(expected)) => {
            found.len() == expected.len() && found.iter().zip(expected).all(|(found, expected)| has(found, expected))
        }
        _ if expected == INTEGER => found.is_u64(),
        _ if expected == NUMBER => found.is_number(),
        _ if expected == STRING => found.is_string(),
        _ => found == expected,
    }
}

#[track_caller]
fn assert_has(found: impl Into<Value>, expected: Value) {
    let found = found.into();
    assert!(has(&found, &expected), "found {found}\nexpected {expected}");
}

#[track_caller]
fn assert_near(found: &Value, expected: f64) {
    assert!((found.as_f64().unwrap() - expected).abs() < 1e-3, "{found} is not {expected}");
}

/// A name that is not UTF-8, with its two forms in JSON.
fn odd_name() -> (&'static OsStr, &'static str, &'static str) {
    (OsStr::from_bytes(b"a\xff"), "a\u{fffd}", "Yf8=")
}

#[test]
fn list() {
    let scratch = Scratch::with_archives();
    let (own, entries) = (scratch.status("t/a.txt"), scratch.run("list --json a.wpk", 0).objects());
    for key in ["target", "hard_link", "device", "path_base64"] {
        assert!(entries[1].get(key).is_none(), "{key}");
    }
    let file = json!({
        "path": "t/a.txt", "type": "file", "size": 6, "mode": 0o640, "mtime": SECONDS, "mtime_nsec": NANOSECONDS,
        "state": "whole", "uid": own.uid(), "gid": own.gid(), "user": STRING, "group": STRING,
    });
    let directory = json!({
        "path": "t", "type": "directory", "size": 0, "mode": INTEGER, "mtime": INTEGER, "mtime_nsec": INTEGER,
        "state": "whole",
    });
    let link = json!({ "path": "t/link", "type": "symlink", "size": 0, "target": "a.txt" });
    assert_has(entries, json!([directory, file, {}, { "size": NOISE_SIZE }, { "size": TEXT_SIZE }, link]));

    let privileged = json!([
        { "path": "block", "type": "block", "device": [259, 70_000], "user": "root", "group": "root" },
        { "path": "char", "type": "char", "device": [1, 3], "uid": 0, "gid": 0 },
        { "path": "dir", "type": "directory" },
        { "path": "file", "mode": 0o6755, "uid": 4_000_000_000u32, "gid": 54_321, "user": "", "group": "" },
    ]);
    assert_has(scratch.pipe("list --json -", PRIVILEGED, 0).objects(), privileged);
    let states = json!([
        { "path": "changed", "state": "changed" },
        { "path": "incomplete", "state": "incomplete" },
        { "path": "incomplete-link", "type": "file", "size": 1500, "hard_link": "incomplete" },
        { "path": "large-changed", "state": "changed" },
        { "path": "large-incomplete", "state": "incomplete" },
    ]);
    assert_has(scratch.pipe("list --json -", STATES, 0).objects(), states);
}

#[test]
fn list_with_odd_names_and_times() {
    let (scratch, (name, lossy, exact)) = (Scratch::new(), odd_name());
    let (link, mut fifo) = (Entry::new(name, EntryKind::Symlink(name.into())), Entry::new("fifo", EntryKind::Fifo));
    fifo.owner = Some(Owner { uid: 1, gid: 2, user: name.into(), group: name.into() }.into());
    (fifo.modified.seconds, fifo.modified.nanoseconds) = (-2, 5);
    let archive = built(|builder| [link, fifo].iter().try_for_each(|entry| builder.add(entry, std::io::empty())));
    let expected = json!([
        { "path": lossy, "path_base64": exact, "target": lossy, "target_base64": exact },
        {
            "type": "fifo", "mtime": -2, "mtime_nsec": 5,
            "user": lossy, "user_base64": exact, "group": lossy, "group_base64": exact,
        },
    ]);
    assert_has(scratch.pipe("list --json -", &archive, 0).objects(), expected);

    let first = scratch.path("linked").join(name);
    scratch.write(&first, HELLO);
    std::fs::hard_link(first, scratch.path("linked/z")).unwrap();
    let listed = scratch.pipe("list --json - z", &scratch.run("create - -C linked .", 0).stdout, 0);
    assert_has(listed.object(), json!({ "hard_link": lossy, "hard_link_base64": exact }));
}

#[test]
fn verify() {
    let (scratch, (name, lossy, exact)) = (Scratch::with_archives(), odd_name());
    let sound = json!({ "ok": true, "error": null, "damage": [], "files": [], "unmatched": [] });
    assert_has(scratch.run("verify --json a.wpk", 0).object(), sound);
    let unmatched = json!([{ "selector": "gone" }, { "selector": lossy, "selector_base64": exact }]);
    let report = finish(scratch.command("verify --json a.wpk gone").arg(name), &[], 1).object();
    assert_has(report, json!({ "ok": false, "error": null, "damage": [], "files": [], "unmatched": unmatched }));
    let files = json!([
        { "path": "changed", "state": "changed", "lost": [] },
        { "path": "incomplete", "state": "incomplete", "lost": [] },
    ]);
    let report = scratch.pipe("verify --json - changed incomplete", STATES, 1).object();
    assert_has(report, json!({ "ok": false, "error": null, "files": files }));
    assert_has(scratch.run("verify --json t/d/text", 4).object(), json!({ "ok": false, "error": STRING }));

    scratch.write(name, noise(NOISE_SIZE));
    let archive = finish(scratch.command("create - --codec store --block-size 4K").arg(name), &[], 0).stdout;
    let lost = json!([{ "offset": 8192, "length": 4096 }]);
    let expected = json!({
        "ok": false, "error": STRING, "damage": [{ "offset": INTEGER, "reason": STRING }], "unmatched": [],
        "files": [{ "path": lossy, "path_base64": exact, "state": "damaged", "lost": lost }],
    });
    assert_has(scratch.pipe("verify --json -", &damaged(archive), 4).object(), expected);
}

#[test]
fn info() {
    let scratch = Scratch::new();
    for codec in &CODECS[1..] {
        let content = suited_to(codec);
        scratch.write("f", &content);
        let archive = scratch.run(&format!("create - f --codec {codec} --block-size 1M"), 0).stdout;
        let info = scratch.pipe("info --json --blocks -", &archive, 0).object();
        let (size, block) = (content.len(), &info["blocks"][0]);
        let (stages, compressed_size) = (&block["stages"], &block["compressed_size"]);
        assert!(stages[0] == *codec && stages.as_array().unwrap().iter().all(Value::is_string), "{stages}");
        assert_near(&info["ratio"], size as f64 / archive.len() as f64);
        let mut expected = json!({
            "format_version": INTEGER, "block_size": 1 << 20, "entries": 1, "size": size,
            "archive_size": archive.len(), "ratio": NUMBER,
            "codecs": [{ "stages": stages, "blocks": 1, "size": size, "compressed_size": compressed_size }],
        });
        assert_has(scratch.pipe("info --json -", &archive, 0).object(), expected.clone());
        expected["blocks"] = json!([{
            "offset": INTEGER, "size": size, "compressed_size": INTEGER, "splits": INTEGER,
            "element_width": matches!(*codec, "bitpack" | "planes").then_some(INTEGER),
            "crc32": format!("{:08x}", crc32fast::hash(&content)),
        }]);
        assert_has(info, expected);
    }
    assert_eq!(scratch.pipe("info --json -", STATES, 0).object()["format_version"], 1);
}

#[test]
fn analyze() {
    let scratch = Scratch::new();
    scratch.write("one", "aab".repeat(1000));
    scratch.write("two", "a".repeat(1000));
    let analysis = scratch.run("analyze --json one two", 0).object();
    let mut histogram = vec![0; 256];
    (histogram[97], histogram[98]) = (3000, 1000);
    assert_near(&analysis["entropy"], 0.811);
    assert_near(&analysis["ratios"]["store"], 1.0);
    let expected = json!({
        "files": 2, "size": 4000, "sample_size": 4000, "histogram": histogram,
        "most_frequent": [{ "byte": 97, "count": 3000 }, { "byte": 98, "count": 1000 }],
        "ratios": Value::from_iter(CODECS.map(|codec| (codec, NUMBER))),
    });
    assert_has(analysis, expected);
}

#[test]
fn bench() {
    let (scratch, (name, lossy, exact)) = (Scratch::new(), odd_name());
    scratch.write(name, text());
    let mut command = scratch.command("bench --json --device cpu -j1 --codec lz --level 1 --block-size 16K t/d/text");
    let lines = finish(command.arg(name), &[], 0).objects();
    assert_near(&lines[0]["ratio"], TEXT_SIZE as f64 / lines[0]["compressed_size"].as_f64().unwrap());
    let speeds = json!({ "encode_gbps": NUMBER, "decode_gbps": NUMBER });
    let on_cpu = json!({
        "path": "t/d/text", "engine": "cpu", "device": null, "threads": 1, "size": TEXT_SIZE,
        "compressed_size": INTEGER, "decoding_scratch": null, "resident": speeds, "host_to_host": speeds,
    });
    assert_has(lines, json!([on_cpu, { "path": lossy, "path_base64": exact }]));

    let mut expected = vec![json!({ "engine": "cpu" })];
    if warpack::devices().iter().any(|device| device.unusable.is_none()) {
        expected.push(json!({
            "path": "t/d/text", "engine": "opencl", "device": STRING, "threads": INTEGER, "size": TEXT_SIZE,
            "compressed_size": INTEGER, "ratio": NUMBER, "decoding_scratch": INTEGER,
            "resident": speeds, "host_to_host": speeds,
        }));
    }
    assert_has(scratch.run("bench --json --codec huffman t/d/text", 0).objects(), expected.into());
}
