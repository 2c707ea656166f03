//! An encrypted archive hides all but its frames' sizes, refuses every edit, and works as a plain one does.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::PathBuf;

use crate::common::forge::{fix_crcs, frames_of};
use crate::common::protected::{OPEN, SEAL};
use crate::common::series::{drifted, weights};
use crate::common::shapes::Random;
use crate::common::{Sandbox, devices, eventually, lacks_memory_limits};
use warpack::{Archive, DeviceChoice, Engine, Error, Input, KeyProblem, ReadOptions};

const BLOCK: u8 = 2;

fn sample(options: &str) -> Sandbox {
    let sandbox = Sandbox::with_sample(20_000);
    sandbox.run(&format!("create a.wpk t --block-size 4K {SEAL} {options}")).passes_silently();
    sandbox
}

fn with_key() -> ReadOptions {
    let mut options = ReadOptions::default();
    (options.engine.device, options.engine.threads) = (DeviceChoice::Cpu, 1.try_into().ok());
    options.keys.add_identities(include_str!("../fixtures/encrypted/identity.txt"), "id".as_ref()).unwrap();
    options
}

fn holds(bytes: &[u8], part: &[u8]) -> bool {
    memchr::memmem::find(bytes, part).is_some()
}

#[test]
fn every_command_reads_it_from_a_file_or_a_pipe_on_every_engine() {
    for device in devices() {
        for options in ["", "--long --parity 3 --verify"] {
            let sandbox = sample(&format!("--device {device} {options}"));
            sandbox.assert_restores(&format!("a.wpk {OPEN} --device {device}"), 0);
            sandbox.assert_restores(&format!("- {OPEN} --device {device} < <(cat a.wpk)"), 0);
            for input in ["a.wpk", "-"] {
                let run = |command: &str, rest: &str| {
                    sandbox.pipe(&format!("{command} {input} {rest} {OPEN}"), &sandbox.read("a.wpk")).passes_silently()
                };
                assert_eq!(run("list", "").lines().len(), 14);
                assert!(run("cat", "t/d-copy").stdout == sandbox.read("t/d-copy"));
                assert!(
                    run("cat", "t/b-large --offset 9000 --length 10").stdout == sandbox.read("t/b-large")[9000..9010]
                );
                assert_eq!(run("info", "--json").json()[0]["encrypted"], true);
                run("verify", "");
                run("compare", "");
                run("to-tar", "a.tar --overwrite");
                sandbox.shell("tar -df a.tar").passes_silently();
            }
        }
    }
}

#[test]
fn the_library_opens_it_with_its_keys() {
    let sandbox = sample("");
    let archive = Archive::open_with(sandbox.path("a.wpk"), &with_key()).unwrap();
    assert!(
        std::io::read_to_string(archive.open_file("t/a/3.txt").unwrap()).unwrap().as_bytes()
            == sandbox.read("t/a/3.txt")
    );
    assert!(matches!(Archive::new(sandbox.read("a.wpk")), Err(Error::Key { problem: KeyProblem::NoIdentity, .. })));
}

#[test]
fn no_content_name_or_checksum_shows_and_no_two_runs_are_alike() {
    let sandbox = sample("--codec store --long");
    let plain = sandbox.run("create - t --block-size 4K --codec store --long").exits(0).stdout;
    let (first, other) = (sandbox.read("a.wpk"), sandbox.run(&format!("join - a.wpk {OPEN}")).exits(0).stdout);
    let mut secrets =
        vec![sandbox.read("t/b-large")[..12].to_vec(), sandbox.read("t/a/0.txt")[..12].to_vec(), b"t/g-symlink".into()];
    secrets.push(crc32fast::hash(&sandbox.read("t/b-large")[..4096]).to_le_bytes().into());
    secrets.retain(|secret| holds(&plain, secret));
    assert!(secrets.len() >= 3 && secrets.iter().all(|secret| !holds(&first, secret)));
    // The second archive has the same key and the same blocks, but another salt.
    assert!(first[144..300] == other[144..300]);
    assert!(
        frames_of(&first)
            .iter()
            .filter(|frame| frame.0 == BLOCK)
            .all(|(_, frame)| !holds(&other, &first[frame.end - 16..frame.end]))
    );
}

/// What reading delivers, also of files that then turn out to be damaged, and whether the job succeeds.
fn delivered(engine: &Engine, input: Input, options: &ReadOptions) -> (BTreeMap<PathBuf, Vec<u8>>, bool) {
    let mut files = BTreeMap::<_, Vec<u8>>::new();
    let outcome = engine.read(input, options, &mut |_| {}, |entries| {
        while let Some(entry) = entries.next_entry()? {
            let _ = entries.read_to_end(files.entry(entry.path().into()).or_default());
        }
        Ok(())
    });
    (files, outcome.is_ok())
}

#[test]
fn two_thousand_edits_with_right_checksums_are_refused() {
    let (sandbox, options) = (sample("--long"), with_key());
    let (original, engine) = (sandbox.read("a.wpk"), Engine::new(options.engine));
    let sibling = sandbox.run(&format!("join - a.wpk {OPEN}")).exits(0).stdout;
    let split =
        |archive: &[u8]| Vec::from_iter(frames_of(archive).into_iter().map(|(_, frame)| archive[frame].to_vec()));
    let (own, foreign) = (split(&original), split(&sibling));
    let (expected, is_ok) = delivered(&engine, Input::storage(&original), &options);
    assert!(is_ok && expected.len() == 14);

    let edit = |seed| {
        let (mut random, mut frames, mut header) = (Random::new(seed), own.clone(), original[..28].to_vec());
        let (a, b) = (random.below(frames.len()), random.below(frames.len()));
        let place = 24 + random.below(frames[a].len() - 24);
        match seed % 10 {
            0 | 1 => frames[a][place] ^= 1 << random.below(8),
            2 => frames.swap(a, b),
            3 => drop(frames.remove(a)),
            4 => frames.insert(b, own[a].clone()),
            5 => frames[a] = foreign[a.min(foreign.len() - 1)].clone(),
            6 => frames.truncate(a),
            7 => frames[a][3] = [132, 132, 200, 10, 1 + random.below(9) as u8][random.below(5)],
            8 => {
                frames[a].truncate(place);
                frames[a][4..8].copy_from_slice(&(place as u32 - 24).to_le_bytes());
            }
            _ => header[12 + random.below(12)] ^= 1 << random.below(8),
        }
        let mut archive = [header, frames.concat()].concat();
        fix_crcs(&mut archive);
        (seed, archive)
    };
    for (seed, archive) in (0..).map(edit).filter(|(_, archive)| *archive != original).take(2000) {
        assert!(engine.verify(Input::storage(&archive), &options, &mut |_| {}).is_err(), "seed {seed}");
        let (streamed, is_ok) = delivered(&engine, Input::reader(&archive[..]), &options);
        assert!(!is_ok, "seed {seed}");
        for (path, bytes) in streamed.iter().chain(&delivered(&engine, Input::storage(&archive), &options).0) {
            assert!(expected[path].starts_with(bytes), "seed {seed}: {path:?}");
        }
    }
}

#[test]
fn damage_is_contained_and_either_key_frame_will_do() {
    let sandbox = sample("");
    let original = sandbox.read("a.wpk");
    let spare = frames_of(&original).into_iter().rfind(|frame| frame.0 == 10).unwrap().1;
    for lost in [0..28, 0..300, 150..160, spare.start..original.len()] {
        sandbox.write("b.wpk", [&original[..lost.start], &vec![1; lost.len()], &original[lost.end..]].concat());
        sandbox.assert_restores(&format!("b.wpk {OPEN}"), 4);
    }
    sandbox.change("a.wpk", |bytes| bytes[15_000] ^= 1);
    sandbox.run(&format!("extract a.wpk -C part {OPEN}")).exits(4).says("t/b-large: damaged").says("affected: 1");

    sandbox.run_without_terminal("repair a.wpk copy.wpk").exits(4).says("needs the key");
    assert!(sandbox.read("copy.wpk") == sandbox.read("a.wpk"));
    sandbox.run(&format!("repair a.wpk r.wpk {OPEN}")).exits(4).says("t/b-large: damaged");
    sandbox.run(&format!("verify r.wpk {OPEN}")).passes_silently();
}

#[test]
fn a_wrong_or_missing_key_is_not_called_damage() {
    let sandbox = sample("");
    sandbox.write("wrong", "wrong horse");
    sandbox.write("other", "AGE-SECRET-KEY-1QQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQ8H00W3\n");
    sandbox.run("create p.wpk t --passphrase-file pass").passes_silently();
    sandbox.run("create plain.wpk t").passes_silently();
    sandbox.assert_restores("p.wpk --passphrase-file pass", 0);
    for (arguments, message) in [
        ("extract a.wpk", "use --identity"),
        ("extract a.wpk --passphrase-file pass", "use --identity"),
        ("verify a.wpk --identity other", "the key is wrong"),
        ("add a.wpk pass", "use --identity"),
        ("list p.wpk", "needs its passphrase"),
        ("verify p.wpk --identity id", "needs its passphrase"),
        ("cat p.wpk t/e-last --passphrase-file wrong", "the passphrase is wrong"),
        ("extract plain.wpk --passphrase-file pass", "is not encrypted"),
        ("repair plain.wpk r.wpk --passphrase-file pass", "is not encrypted"),
        ("add plain.wpk pass --identity id", "is not encrypted"),
        ("extract - --identity id < <(cat plain.wpk)", "is not encrypted"),
    ] {
        let run = sandbox.run_without_terminal(arguments).exits(3).says(message);
        assert!(
            !run.stderr.contains("damage") && !run.stderr.contains("horse") && run.stdout.is_empty(),
            "{arguments}"
        );
    }
    if !lacks_memory_limits() {
        sandbox.shell("ulimit -v 200000; warpack list p.wpk --passphrase-file pass").exits(3).says("derive a key");
    }
}

#[test]
fn verify_without_a_key_checks_the_frames_and_says_so() {
    let sandbox = sample("--parity 5");
    let report = &sandbox.run_without_terminal("verify a.wpk --json").exits(1).says("only the checksums").json()[0];
    assert!(report["only_frames_checked"] == true && report["ok"] == false);
    sandbox.run_without_terminal("verify - < <(cat a.wpk)").exits(1);
    sandbox.run_without_terminal("verify - < <(head -c 9000 a.wpk)").exits(4).says("cut short");
    sandbox.change("a.wpk", |bytes| bytes[15_000] ^= 1);
    assert_eq!(sandbox.run_without_terminal("verify a.wpk --json").exits(4).json()[0]["repairable"], true);
}

#[test]
fn increments_and_edits_keep_the_key_unless_another_is_given() {
    let sandbox = sample("");
    sandbox.write("t/new", "a new file");
    sandbox.run_without_terminal(&format!("create b.wpk t --base a.wpk {SEAL}")).exits(3).says("--identity");
    sandbox.run(&format!("create b.wpk t --base a.wpk {OPEN}")).passes_silently();
    assert!(sandbox.size("b.wpk") < sandbox.size("a.wpk") / 4);
    sandbox.assert_restores(&format!("b.wpk {OPEN}"), 0);
    sandbox.shell(&format!("warpack add b.wpk pass {OPEN}; warpack delete b.wpk pass {OPEN}")).exits(0);
    sandbox.run(&format!("join c.wpk b.wpk {OPEN} --passphrase-file pass")).passes_silently();
    sandbox.run("create d.wpk t --base c.wpk --passphrase-file pass").passes_silently();
    assert!(sandbox.read("c.wpk")[144..300] == sandbox.read("d.wpk")[144..300]);
    sandbox.assert_restores("d.wpk --passphrase-file pass", 0);
    sandbox.run(&format!("join e.wpk d.wpk --passphrase-file pass {SEAL}")).passes_silently();
    sandbox.assert_restores(&format!("e.wpk {OPEN}"), 0);
    sandbox.run(&format!("join f.wpk a.wpk e.wpk {OPEN}")).exits(2).says("different keys");
}

#[test]
fn a_plain_archive_can_be_encrypted_but_is_no_base_of_an_encrypted_one() {
    let sandbox = Sandbox::with_sample(20_000);
    sandbox.shell("warpack create plain.wpk t; warpack create more.wpk t --base plain.wpk").passes_silently();
    sandbox.run(&format!("create a.wpk t --base plain.wpk {SEAL}")).exits(2).says("plain base");
    sandbox.run(&format!("add more.wpk pass {SEAL}")).exits(2).says("plain base");
    sandbox.run(&format!("join a.wpk more.wpk {SEAL}")).passes_silently();
    sandbox.assert_restores(&format!("a.wpk {OPEN}"), 0);
    sandbox.shell(&format!("tar -c t | warpack from-tar - - {SEAL} | warpack compare - {OPEN}")).passes_silently();
    sandbox
        .run("add plain.wpk id.pub --passphrase-file pass")
        .exits(0)
        .says("is not encrypted, but the result will be");
    sandbox.run_without_terminal("list plain.wpk").exits(3);
}

#[test]
fn sources_are_removed_though_only_a_public_key_is_at_hand() {
    let sandbox = Sandbox::with_sample(20_000);
    sandbox
        .shell(&format!("cp -a t kept; warpack create a.wpk t --remove-sources --parity 5 --volume-size 9K {SEAL}"))
        .passes_silently();
    assert!(!sandbox.path("t").exists());
    sandbox.run(&format!("extract a.wpk {OPEN}")).passes_silently();
    sandbox.assert_same("kept", "t");
}

/// Feeds all but the end of `input` to the command, and returns the content of its temporary files at that point.
fn temporary_bytes(sandbox: &Sandbox, arguments: &str, input: &[u8]) -> Vec<u8> {
    use std::process::Stdio;
    std::fs::create_dir_all(sandbox.path("temp")).unwrap();
    let mut command = sandbox.command(&format!("{arguments} --temp-dir temp --device cpu"));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    std::io::Write::write_all(child.stdin.as_mut().unwrap(), input).unwrap();
    let mut bytes = Vec::new();
    eventually(|| {
        let files = std::fs::read_dir(format!("/proc/{}/fd", child.id())).unwrap().flatten().map(|file| file.path());
        let temporary = files.filter(|file| file.read_link().is_ok_and(|path| path.starts_with(sandbox.path("temp"))));
        bytes = temporary.flat_map(|file| std::fs::read(file).unwrap_or_default()).collect();
        bytes.len() > 1 << 20
    });
    child.kill().and_then(|()| child.wait()).unwrap();
    bytes
}

#[test]
fn temporary_files_hide_the_content_too() {
    let sandbox = Sandbox::new();
    sandbox.add_keys();
    let array = weights(3 << 20, 1);
    sandbox.write("t/step0", &array);
    sandbox.write("t/step1", drifted(&array, 2, 1));
    let (tar, secret) = (sandbox.shell("tar -c t/step0 t/step1").exits(0).stdout, &array[5000..5032]);
    let archive = |options: &str| sandbox.run(&format!("create - t --long --codec store {options}")).exits(0).stdout;
    let (plain, sealed) = (archive(""), archive(SEAL));
    let shows = |arguments: &str, input: &[u8]| {
        holds(&temporary_bytes(&sandbox, arguments, &input[..input.len() * 9 / 10]), secret)
    };

    assert!(shows("from-tar - - --long", &tar) && !shows(&format!("from-tar - - --long {SEAL}"), &tar));
    assert!(shows("verify -", &plain) && !shows(&format!("verify - {OPEN}"), &sealed));
    assert!(shows("join - -", &plain) && !shows(&format!("join - - {SEAL}"), &plain));

    sandbox.shell(&format!("tar -c t/step0 t/step1 | warpack from-tar - a.wpk --long {SEAL}")).passes_silently();
    assert!(sandbox.run(&format!("info a.wpk --json {OPEN}")).json()[0]["difference_size"].as_u64().unwrap() > 2 << 20);
    sandbox.run(&format!("compare a.wpk {OPEN}")).passes_silently();
}
