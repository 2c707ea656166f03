//! Archives that break one rule each are refused for that rule, on both engines.

use std::fs;
use std::path::PathBuf;

use crate::common::{Sandbox, devices, fixtures};
use warpack::{Error, Input, ReadOptions};

const KIND_OF_FIRST_FRAME: usize = 28 + 3;

/// Each archive in the directory, with what warpack says of it.
fn with_messages(directory: &str) -> Vec<(PathBuf, String)> {
    let (table, archives) =
        (fs::read_to_string(format!("fixtures/{directory}/reasons.tsv")).unwrap(), fixtures(directory));
    let rows = Vec::from_iter(table.lines().skip(1).map(|row| Vec::from_iter(row.split('\t'))));
    assert_eq!(rows.len(), archives.len());
    assert!(rows.iter().all(|row| !row[2].is_empty()), "any message would hold an empty one");
    let message = |archive: &PathBuf| rows.iter().find(|row| archive.file_stem().unwrap() == row[0]).unwrap()[2].into();
    archives.iter().map(|archive| (archive.clone(), message(archive))).collect()
}

#[test]
fn each_is_refused_for_its_reason_on_every_engine() {
    let (mut options, archives) = (ReadOptions::default(), with_messages("refused"));
    for device in devices() {
        options.engine.device = device.parse().unwrap();
        for (archive, message) in &archives {
            let bytes = fs::read(archive).unwrap();
            // An engine sees no difference between the two, and a device takes long to start. A stream with a base list
            // would first ask for the bases, which do not exist.
            let has_bases = bytes.get(KIND_OF_FIRST_FRAME) == Some(&9);
            let stream = (*device == "cpu" && !has_bases).then(|| Input::reader(&bytes[..]));
            for input in [Input::path(archive)].into_iter().chain(stream) {
                let error = warpack::verify(input, &options, &mut |_| {}).err();
                let is_refusal = |error: &Error| {
                    matches!(error, Error::Damaged { .. } | Error::Unsupported { .. } | Error::NotAnArchive { .. })
                        && error.to_string().contains(message)
                };
                assert!(error.as_ref().is_some_and(is_refusal), "{archive:?} on {device}: {error:?}");
            }
        }
    }
}

#[test]
fn extracting_one_ends_with_status_4() {
    // Only `verify` keeps every path in memory to look for repeats.
    for archive in fixtures("refused").iter().filter(|archive| !archive.ends_with("path-repeated.wpk")) {
        let sandbox = Sandbox::new();
        sandbox.link("refused.wpk", archive);
        assert_eq!(sandbox.run("extract refused.wpk -C out").status, 4, "{archive:?}");
    }
}

#[test]
fn an_unsafe_path_is_valid_but_is_not_extracted() {
    for device in devices() {
        for (archive, message) in with_messages("unsafe") {
            let (sandbox, bytes) = (Sandbox::new(), fs::read(archive).unwrap());
            sandbox.pipe("verify -", &bytes).passes_silently();
            sandbox.pipe(&format!("extract - -C out --device {device}"), &bytes).exits(1).says(&message);
            assert_eq!(sandbox.shell("find . -type f").exits(0).text(), "");
        }
    }
}

#[test]
fn each_encrypted_one_is_refused_for_its_reason_from_a_file_and_a_stream() {
    let mut options = ReadOptions::default();
    options.keys.add_identities(include_str!("../fixtures/encrypted/identity.txt"), "".as_ref()).unwrap();
    options.keys.add_passphrase(warpack::Passphrase::new("public").unwrap());
    for (archive, message) in with_messages("encrypted/refused") {
        let error = warpack::verify(Input::path(&archive), &options, &mut |_| {}).unwrap_err();
        assert!(error.to_string().contains(&message), "{archive:?}: {error}");
        let streamed = warpack::verify(Input::reader(fs::File::open(&archive).unwrap()), &options, &mut |_| {});
        assert!(matches!(streamed, Err(Error::Damaged { .. } | Error::Key { .. })), "{archive:?}: {streamed:?}");
    }
}
