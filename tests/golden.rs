//! Every archive that a release could write still opens, whole, on both engines.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::forge::frames_of;
use crate::common::{Sandbox, devices, finish, fixtures};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use warpack::{Input, ReadOptions};

/// A larger file is mostly holes, and is not read through.
const LARGEST_READ: u64 = 16 << 20;

fn expected_entries(archive: &Path) -> Vec<Value> {
    let description: Value = serde_json::from_slice(&fs::read(archive.with_extension("json")).unwrap()).unwrap();
    description["entries"].as_array().unwrap().clone()
}

fn name(entry: &Value, key: &str) -> OsString {
    let exact = entry[format!("{key}_base64")].as_str().map(|text| BASE64_STANDARD.decode(text).unwrap());
    OsString::from_vec(exact.unwrap_or_else(|| entry[key].as_str().unwrap().into()))
}

fn is_device(entry: &Value) -> bool {
    entry.get("device").is_some()
}

fn extracted_name(entry: &Value) -> PathBuf {
    let mut path = name(entry, "path");
    path.push(if entry["state"] == "incomplete" { ".warpack-damaged" } else { "" });
    path.into()
}

/// The arguments that read it as a file and as a pipe, each with its standard input.
fn ways_to_read(archive: &Path, sandbox: &Sandbox) -> [(&'static str, Vec<u8>); 2] {
    sandbox.link("golden.wpk", archive);
    sandbox.link("beside", archive.parent().unwrap());
    [("golden.wpk", Vec::new()), ("-", fs::read(archive).unwrap())]
}

#[test]
fn each_lists_its_entries() {
    for archive in fixtures("golden") {
        let (sandbox, expected) = (Sandbox::new(), expected_entries(&archive));
        for (input, bytes) in ways_to_read(&archive, &sandbox) {
            let listed = sandbox.pipe(&format!("list --json {input}"), &bytes).passes_silently().json();
            assert_eq!(listed.len(), expected.len(), "{archive:?}");
            for (listed, expected) in listed.iter().zip(&expected) {
                let keys = expected.as_object().unwrap().keys().map(String::as_str).chain(["hard_link", "uid"]);
                for key in keys.filter(|key| !["content", "attributes"].contains(key)) {
                    assert_eq!(listed[key], expected[key], "{key} of {expected} in {archive:?}");
                }
            }
        }
    }
}

#[test]
fn each_has_its_attributes() {
    for archive in fixtures("golden") {
        let mut expected = expected_entries(&archive).into_iter();
        let mut check = |entry: &warpack::Entry| {
            let hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
            let found = entry.attributes.iter().map(|found| (found.name.to_str().unwrap(), hex(&found.value)));
            let expected = expected.next().unwrap().get("attributes").cloned().unwrap_or(serde_json::json!({}));
            assert_eq!(Value::from_iter(found), expected, "{archive:?}");
            ControlFlow::Continue(())
        };
        warpack::list(Input::path(&archive), &ReadOptions::default(), &mut |notice| panic!("{notice}"), &mut check)
            .unwrap();
        assert_eq!(expected.len(), 0);
    }
}

#[test]
fn each_verifies_and_extracts_on_every_engine() {
    for archive in fixtures("golden") {
        let (sandbox, mut expected) = (Sandbox::new(), expected_entries(&archive));
        let is_whole = expected.iter().all(|entry| entry["state"] == "whole");
        let is_exact = is_whole && !expected.iter().any(is_device);
        expected.retain(|entry| !is_device(entry));
        let ways = ways_to_read(&archive, &sandbox);
        for device in devices() {
            println!("{archive:?} on {device}");
            sandbox.run(&format!("verify golden.wpk --device {device}")).exits((!is_whole).into());
            for (input, bytes) in &ways {
                let root = format!("{device}-{input}");
                // With a selector, a stream asks only for the bases that it uses.
                let bases = if archive.to_str().unwrap().contains("bases-") { "* --base beside" } else { "" };
                let command = format!("extract {input} -C {root} --keep-damaged --device {device} {bases}");
                sandbox.pipe(&command, bytes).exits((!is_exact).into());
                assert_tree(&sandbox, &root, &expected);
            }
        }
    }
}

fn assert_tree(sandbox: &Sandbox, root: &str, expected: &[Value]) {
    let count = sandbox.shell(&format!("find {root} -mindepth 1 -printf .")).exits(0).stdout.len();
    assert_eq!(count, expected.len());
    let mut first_names = BTreeMap::new();
    for entry in expected {
        let path = sandbox.path(root).join(extracted_name(entry));
        let found = path.symlink_metadata().unwrap_or_else(|error| panic!("{entry}: {error}"));
        let mode = entry["mode"].as_u64().unwrap() as u32 & 0o1777;
        let mode = match entry["type"].as_str().unwrap() {
            "file" => libc::S_IFREG | mode,
            "directory" => libc::S_IFDIR | mode,
            "fifo" => libc::S_IFIFO | mode,
            _ => libc::S_IFLNK | 0o777,
        };
        assert_eq!(found.mode(), mode, "{entry}");
        assert!(entry["mtime"] == found.mtime() && entry["mtime_nsec"] == found.mtime_nsec(), "{entry}");
        if entry["state"] != "incomplete" {
            let first_name = *first_names.entry(found.ino()).or_insert(&entry["path"]);
            assert_eq!(first_name, entry.get("hard_link").unwrap_or(&entry["path"]));
        }
        if found.is_symlink() {
            assert_eq!(fs::read_link(&path).unwrap().into_os_string(), name(entry, "target"));
        } else if found.is_file() {
            assert_content(sandbox, &path, entry);
        }
    }
}

fn assert_content(sandbox: &Sandbox, path: &Path, entry: &Value) {
    let content = |name: &Value| fs::read(Path::new("fixtures/contents").join(name.as_str().unwrap())).unwrap();
    let parts = entry["content"].as_array().unwrap().iter().map(|part| (part[0].as_u64().unwrap(), content(&part[1])));
    let (parts, size) = (Vec::from_iter(parts), entry["size"].as_u64().unwrap());
    if size > LARGEST_READ {
        let parts = Vec::from_iter(parts.iter().map(|(offset, bytes)| (*offset, &bytes[..])));
        return sandbox.assert_sparse(path.to_str().unwrap(), size, &parts);
    }
    let mut whole = vec![0; size as usize];
    parts.iter().for_each(|(offset, bytes)| whole[*offset as usize..][..bytes.len()].copy_from_slice(bytes));
    assert!(fs::read(path).unwrap() == whole, "{entry}");
}

#[test]
fn together_they_have_every_frame_kind_stage_and_entry_type() {
    const STAGES_IN_FRAME: usize = 24 + 8 + 8;
    let (mut kinds, mut stages, mut types) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for archive in fixtures("golden") {
        let bytes = fs::read(&archive).unwrap();
        for (kind, frame) in frames_of(&bytes) {
            kinds.insert(kind.min(128));
            stages.extend((kind == 2).then(|| bytes[frame.start + STAGES_IN_FRAME]));
        }
        types.extend(expected_entries(&archive).iter().map(|entry| entry["type"].as_str().unwrap().to_owned()));
    }
    assert_eq!(Vec::from_iter(kinds), [1, 2, 3, 4, 5, 6, 7, 8, 9, 128]);
    assert_eq!(Vec::from_iter(stages), [0, 1, 3, 4, 5, 7, 9, 11, 16, 33, 35]);
    assert_eq!(Vec::from_iter(types), ["block", "char", "directory", "fifo", "file", "symlink"]);
}

#[test]
fn none_has_changed() {
    let checked = finish(Command::new("sha256sum").args(["--check", "SHA256SUMS"]).current_dir("fixtures"), &[]);
    assert_eq!(checked.status, 0, "a golden archive is never regenerated: {}", checked.text());
    let files = ["fixtures/golden", "fixtures/contents"].map(|directory| fs::read_dir(directory).unwrap().count());
    assert_eq!(checked.lines().len(), files[0] + files[1], "add each new file to fixtures/SHA256SUMS");
}

/// The bytes of each `hex` block, without the remarks beside them.
fn examples_in(page: &str) -> Vec<Vec<u8>> {
    let bytes = |block: &str| {
        let numbers = block.lines().flat_map(|line| line.split("   ").next().unwrap().split(' '));
        numbers.map(|number| u8::from_str_radix(number, 16).unwrap()).collect()
    };
    let text = fs::read_to_string(format!("spec/{page}.md")).unwrap();
    text.split("```").filter_map(|part| part.strip_prefix("hex\n")).map(bytes).collect()
}

#[test]
fn the_examples_of_the_specification_are_among_them() {
    const BODY_IN_FRAME: usize = 24 + 23;
    assert_eq!(examples_in("example").concat(), fs::read("fixtures/golden/example.wpk").unwrap());
    let archive = fs::read("fixtures/golden/spec-bodies.wpk").unwrap();
    let blocks = frames_of(&archive).into_iter().filter(|(kind, _)| *kind == 2);
    let bodies = Vec::from_iter(blocks.map(|(_, frame)| &archive[frame.start + BODY_IN_FRAME..frame.end]));
    assert_eq!(["huffman", "lz", "symbols", "transforms"].map(examples_in).concat(), bodies);
}

#[test]
fn each_encrypted_one_opens_with_its_key_and_the_volumes_open_as_one() {
    let keys = Path::new("fixtures/encrypted").canonicalize().unwrap();
    let volumes = Path::new("fixtures/volumes").canonicalize().unwrap().join("set.wpk");
    for archive in fixtures("encrypted/golden").into_iter().chain([volumes]) {
        let key = match archive.file_stem().unwrap().to_str().unwrap() {
            "set" => String::new(),
            "passphrase" => format!("--passphrase-file {}/passphrase.txt", keys.display()),
            _ => format!("--identity {}/identity.txt", keys.display()),
        };
        let sandbox = Sandbox::new();
        for device in devices() {
            sandbox
                .run(&format!("extract {} -C {device} --device {device} {key}", archive.display()))
                .passes_silently();
            assert_tree(&sandbox, device, &expected_entries(&archive));
        }
    }
    for (directory, count) in [
        ("encrypted", 2 * fixtures("encrypted/golden").len() + 3),
        ("volumes", fs::read_dir("fixtures/volumes").unwrap().count() - 1),
    ] {
        let mut command = Command::new("sha256sum");
        let checked =
            finish(command.args(["--check", "SHA256SUMS"]).current_dir(Path::new("fixtures").join(directory)), &[]);
        assert_eq!(checked.exits(0).lines().len(), count, "add each new file to {directory}/SHA256SUMS");
    }
}

#[test]
fn the_parity_of_each_is_used_and_is_what_this_release_computes() {
    let sandbox = Sandbox::new();
    for name in ["golden/parity", "golden/parity-from-spec", "encrypted/golden/passphrase"] {
        let original = fs::read(format!("fixtures/{name}.wpk")).unwrap();
        let parity = frames_of(&original).into_iter().find(|frame| frame.0 == 132).unwrap().1;
        for place in [0, parity.start - 1, parity.end - 1] {
            let mut damaged = original.clone();
            damaged[place] ^= 1;
            assert!(sandbox.pipe("repair - -", &damaged).exits(0).stdout == original, "byte {place} of {name}");
        }
    }
}
