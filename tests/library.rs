//! The public API, as a program would use it.

use std::io::{self, Read, Seek, SeekFrom};

use crate::common::Sandbox;
use crate::common::forge::frames_of;
use crate::common::shapes::{Random, Shape};
use warpack::{
    Archive, BlockSize, Builder, CreateOptions, Entry, EntryKind, Error, ExtractOptions, Input, Output, ReadOptions,
};

fn built(fill: impl FnOnce(&mut Builder) -> warpack::Result<()> + Send) -> warpack::Result<Vec<u8>> {
    let (mut archive, mut options) = (Vec::new(), CreateOptions::default());
    options.compression.block_size = BlockSize::new(4096).ok();
    warpack::build(Output::writer(&mut archive), &options, &mut |notice| panic!("{notice}"), fill).map(|_| archive)
}

fn contents() -> [(&'static str, Vec<u8>); 4] {
    let large = [Shape::Text.bytes(9000, 1), vec![0; 20_000], Shape::Random.bytes(100, 1), vec![0; 9000]].concat();
    [("small", Shape::Text.bytes(700, 2)), ("d/large", large), ("empty", vec![]), ("copy", Shape::Text.bytes(700, 2))]
}

fn sample() -> Vec<u8> {
    built(|builder| {
        contents().iter().try_for_each(|(name, content)| builder.add(&Entry::new(name, EntryKind::File), &content[..]))
    })
    .unwrap()
}

#[test]
fn entries_stream_from_any_reader_whether_or_not_earlier_ones_are_read() {
    let archive = sample();
    for skipped in 0..4 {
        let visit = |entries: &mut warpack::Entries| {
            for (number, (name, expected)) in contents().into_iter().enumerate() {
                assert_eq!(entries.next_entry()?.unwrap().path().to_str(), Some(name));
                let (mut content, most) = (Vec::new(), if number < skipped { 3 } else { u64::MAX });
                entries.take(most).read_to_end(&mut content).unwrap();
                assert!(content.iter().eq(expected.iter().take(most as usize)));
            }
            entries.next_entry()
        };
        assert_eq!(
            warpack::read(Input::reader(&archive[..]), &ReadOptions::default(), &mut |_| {}, visit).unwrap(),
            None
        );
    }
}

#[test]
fn a_member_seeks_like_a_file() {
    let sandbox = Sandbox::new();
    sandbox.write("a.wpk", sample());
    let (archive, mut random) = (Archive::open(sandbox.path("a.wpk")).unwrap(), Random::new(1));
    assert!(archive.member("missing").unwrap().is_none());
    for (name, content) in contents() {
        let (mut member, mut model) = (archive.member(name).unwrap().unwrap(), io::Cursor::new(&content));
        for _ in 0..300 {
            let (step, most) = (random.below(content.len() + 20) as i64, random.below(9000) as u64);
            let to =
                [SeekFrom::Start(step as u64), SeekFrom::End(10 - step), SeekFrom::Current(10 - step)][random.below(3)];
            assert_eq!(member.seek(to).ok(), model.seek(to).ok());
            let (mut found, mut expected) = (Vec::new(), Vec::new());
            (&mut member).take(most).read_to_end(&mut found).unwrap();
            (&mut model).take(most).read_to_end(&mut expected).unwrap();
            assert!(found == expected);
        }
    }
}

#[test]
fn lost_content_is_an_error_however_often_it_is_asked_for() {
    let (sandbox, mut archive) = (Sandbox::new(), sample());
    let block = frames_of(&archive).into_iter().filter(|frame| frame.0 == 2).nth(2).unwrap().1;
    archive[block.end - 1] ^= 1;
    sandbox.write("a.wpk", &archive);
    let fails_twice = |reader: &mut dyn Read| {
        (0..2)
            .all(|_| reader.read_to_end(&mut Vec::new()).is_err_and(|error| error.kind() == io::ErrorKind::InvalidData))
    };
    assert!(fails_twice(&mut Archive::open(sandbox.path("a.wpk")).unwrap().member("d/large").unwrap().unwrap()));
    let mut failures = Vec::new();
    let read = warpack::read(Input::reader(&archive[..]), &ReadOptions::default(), &mut |_| {}, |entries| {
        while entries.next_entry()?.is_some() {
            failures.push(fails_twice(entries));
        }
        Ok(())
    });
    assert!(matches!(read, Err(Error::Damaged { .. })) && failures == [false, true, false, false]);
}

#[test]
fn a_reader_that_fails_spoils_the_job_even_if_its_error_is_ignored() {
    let broken = || io::repeat(1).take(9000).chain(std::fs::File::open("/").unwrap());
    let file = Entry::new("f", EntryKind::File);
    assert!(matches!(built(|builder| builder.add(&file, broken())), Err(Error::Io { .. })));
    assert!(matches!(built(|builder| builder.add(&file, broken()).or(Ok(()))), Err(Error::Usage(_))));
    assert!(matches!(
        built(|builder| builder.add(&Entry::new("..", EntryKind::File), io::empty())),
        Err(Error::Usage(_))
    ));
}

#[test]
fn paths_and_streams_mix_and_the_last_wins() {
    let (sandbox, mut options) = (Sandbox::new(), CreateOptions::default());
    ["d/only-path", "path-last", "stream-last"].iter().for_each(|name| sandbox.write(format!("t/{name}"), name));
    options.walk.directory = Some(sandbox.path("t"));
    let (path, file) = (sandbox.path("a.wpk"), |name| Entry::new(name, EntryKind::File));
    let fill = |builder: &mut Builder| {
        builder.add(&file("path-last"), &[7; 300][..])?;
        builder.add(&file("link-last"), &[8; 300][..])?;
        builder.add_paths(&["."])?;
        builder.add(&file("stream-last"), &b"streamed"[..])?;
        builder.add(&Entry::new("link-last", EntryKind::Symlink("x".into())), io::empty())?;
        // These equal the two files that have lost their names.
        builder.add(&file("sevens"), &[7; 300][..])?;
        builder.add(&file("eights"), &[8; 300][..])
    };
    warpack::build(Output::path(&path), &options, &mut |notice| panic!("{notice}"), fill).unwrap();
    let expected: [(_, &[u8]); 6] = [
        ("d", b""),
        ("d/only-path", b"d/only-path"),
        ("eights", &[8; 300]),
        ("path-last", b"path-last"),
        ("sevens", &[7; 300]),
        ("stream-last", b"streamed"),
    ];
    for input in ["a.wpk", "<(cat a.wpk)"] {
        let script = format!("rm -rf out; warpack extract {input} -C out; readlink out/link-last; rm out/link-last");
        assert_eq!(sandbox.shell(&script).passes_silently().text(), "x\n");
        let restored = sandbox.snapshot("out");
        let found = restored.iter().map(|(name, node)| (name.to_str().unwrap(), &node.content[..]));
        assert_eq!(Vec::from_iter(found), expected);
    }
}

#[test]
fn progress_reaches_its_total_and_cancelling_stops_an_endless_job() {
    let (sandbox, creating, extracting) = (Sandbox::new(), CreateOptions::default(), ExtractOptions::default());
    let (path, source) = (sandbox.path("a.wpk"), sandbox.path("f"));
    sandbox.write("f", Shape::Text.bytes(5 << 20, 1));
    warpack::create(Output::path(&path), &[source], &creating, &mut |_| {}).unwrap();
    warpack::extract(Input::path(&path), &sandbox.path("out"), &extracting, &mut |_| {}).unwrap();
    for progress in [creating.control.progress(), extracting.read.control.progress()] {
        assert_eq!((progress.entries, progress.bytes, progress.total_bytes), (1, 5 << 20, Some(5 << 20)));
    }

    let endless = sandbox.path("endless.wpk");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            crate::common::eventually(|| creating.control.progress().bytes > 6 << 20);
            creating.control.cancel();
        });
        let fill = |builder: &mut Builder| builder.add(&Entry::new("f", EntryKind::File), io::repeat(1));
        assert!(matches!(warpack::build(Output::path(&endless), &creating, &mut |_| {}, fill), Err(Error::Cancelled)));
    });
    assert!(!endless.exists());
    extracting.read.control.cancel();
    assert!(matches!(warpack::verify(Input::path(&path), &extracting.read, &mut |_| {}), Err(Error::Cancelled)));
}

#[test]
fn analysis_follows_the_options_of_create() {
    let (sandbox, mut options) = (Sandbox::new(), CreateOptions::default());
    sandbox.write("tree/kept", Shape::Text.bytes(40 * 4096, 1));
    sandbox.write("tree/left-out.o", "0123");
    (options.walk.directory, options.walk.exclude) = (Some(sandbox.path(".")), vec!["*.o".into()]);
    options.compression.block_size = BlockSize::new(4096).ok();
    let analyze = || warpack::analyze(&["tree"], &options, &mut |notice| panic!("{notice}"));
    let analysis = analyze().unwrap();
    assert_eq!((analysis.files, analysis.data_size, analysis.sample_size()), (1, 40 * 4096, 16 * 4096));
    options.control.cancel();
    assert!(matches!(analyze(), Err(Error::Cancelled)));
}
