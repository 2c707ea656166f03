//! `Writer`: an archive that a program adds to, and then finishes or abandons.

use std::io::{self, ErrorKind, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;

use crate::common::Sandbox;
use crate::common::shapes::Shape;
use warpack::{
    Archive, Attribute, BlockSize, CreateOptions, Engine, Entry, EntryKind, Error, NoticeKind, Output, Owner,
    Timestamp, Writer,
};

fn options() -> CreateOptions {
    let mut options = CreateOptions::default();
    options.compression.block_size = Some(BlockSize::new(4096).unwrap());
    options
}

fn file(path: &str) -> Entry {
    Entry::new(path, EntryKind::File)
}

fn text(archive: &Archive, path: &str) -> String {
    io::read_to_string(archive.open_file(path).unwrap()).unwrap()
}

#[test]
fn bytes_readers_paths_and_links_arrive_with_their_metadata_as_build_writes_them() {
    let (sandbox, mut options, large) = (Sandbox::new(), options(), Shape::Text.bytes(50_000, 1));
    sandbox.write("tree/on-disk", "from the disk");
    std::os::unix::net::UnixListener::bind(sandbox.path("tree/socket")).unwrap();
    options.walk.directory = Some(sandbox.path("."));
    let mut script = file("script");
    (script.mode, script.modified, script.size) = (0o4751, Timestamp { seconds: -5, nanoseconds: 7 }, 3);
    script.owner = Some(Arc::new(Owner { uid: 7, gid: 8, user: "user".into(), group: "group".into() }));
    script.attributes = vec![Attribute { name: "user.a".into(), value: b"b".into() }];
    let link = Entry::new("link", EntryKind::Symlink("script".into()));

    let mut writer = Writer::new(Vec::new(), &options).unwrap();
    writer.add_bytes(&script, "abc").unwrap();
    writer.add(&file("large"), &large[..]).unwrap();
    writer.add(&link, io::empty()).unwrap();
    let rest = move || {
        writer.add_paths(&["tree"])?;
        writer.add_hard_link("again", "./script")?;
        writer.finish()
    };
    let finished = thread::spawn(rest).join().unwrap().unwrap();
    assert!(matches!(&finished.notices[..], [notice] if matches!(notice.kind, NoticeKind::Socket)));
    assert_eq!((finished.summary.entries, finished.summary.archive_size), (6, finished.output.len() as u64));

    let mut built = Vec::new();
    let summary = warpack::build(Output::writer(&mut built), &options, &mut |_| {}, |builder| {
        builder.add(&script, &b"abc"[..])?;
        builder.add(&file("large"), &large[..])?;
        builder.add(&link, io::empty())?;
        builder.add_paths(&["tree"])?;
        builder.add_hard_link("again", "script")
    });
    assert!(summary.is_ok() && built == finished.output);

    let archive = Archive::new(built).unwrap();
    assert_eq!([archive.stat("script").unwrap(), archive.stat("link").unwrap()], [script, link]);
    let again = archive.stat("again").unwrap();
    assert_eq!((again.mode, again.hard_link()), (0o4751, Some("script".as_ref())));
    assert_eq!([text(&archive, "again"), text(&archive, "tree/on-disk")], ["abc", "from the disk"]);
    assert!(text(&archive, "large").as_bytes() == large);
}

#[test]
fn paths_that_come_one_at_a_time_share_blocks_as_if_they_had_come_together() {
    let (sandbox, mut options) = (Sandbox::new(), options());
    options.walk.directory = Some(sandbox.path("."));
    let names = Vec::from_iter((100..200).map(|number| format!("tree/{number}")));
    names.iter().for_each(|name| sandbox.write(name, name.repeat(20)));
    let [single, together] = [1, names.len()].map(|count| {
        let mut writer = Writer::new(Vec::new(), &options).unwrap();
        names.chunks(count).for_each(|paths| writer.add_paths(paths).unwrap());
        writer.finish().unwrap().output
    });
    assert!(single == together);
    assert_eq!(text(&Archive::new(single).unwrap(), "tree/150"), "tree/150".repeat(20));
}

#[test]
fn a_file_appears_only_when_it_is_finished() {
    let sandbox = Sandbox::new();
    let begin = || {
        let mut writer = Writer::create(sandbox.path("a.wpk"), &options())?;
        writer.add_bytes(&file("a"), Shape::Random.bytes(1 << 20, 1)).map(|()| writer)
    };
    drop(begin().unwrap());
    assert!(sandbox.names(".").is_empty());
    let [first, second] = [begin().unwrap(), begin().unwrap()];
    assert!(!sandbox.path("a.wpk").exists());
    first.finish().unwrap();
    assert!(matches!((second.finish(), begin()), (Err(Error::Exists(_)), Err(Error::Exists(_)))));
    assert_eq!(sandbox.names("."), ["a.wpk"]);
    sandbox.run("verify a.wpk").passes_silently();
}

#[test]
fn a_refused_entry_leaves_the_archive_as_it_was() {
    let mut writer = Writer::new(Vec::new(), &options()).unwrap();
    writer.add(&Entry::new("directory", EntryKind::Directory), io::empty()).unwrap();
    assert!(matches!(writer.add_bytes(&file(""), "x"), Err(Error::Usage(_))));
    assert!(matches!(writer.add_paths(&["no such path"]), Err(Error::Io { .. })));
    for target in ["missing", "directory"] {
        assert!(matches!(writer.add_hard_link("link", target), Err(Error::NotFound(_))));
    }
    assert_eq!(writer.finish().unwrap().summary.entries, 1);
}

#[test]
fn after_a_reader_has_failed_or_panicked_nothing_can_be_finished() {
    struct Panicking;
    impl Read for Panicking {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            panic!("the reader's own")
        }
    }
    let (sandbox, start) = (Sandbox::new(), || io::repeat(1).take(10_000));
    let mut writer = Writer::create(sandbox.path("a.wpk"), &options()).unwrap();
    let failed = writer.add(&file("a"), start().chain(std::fs::File::open(".").unwrap()));
    assert_eq!(io::Error::from(failed.unwrap_err()).kind(), ErrorKind::IsADirectory);
    assert!(matches!(
        (writer.add_bytes(&file("b"), ""), writer.finish()),
        (Err(Error::Usage(_)), Err(Error::Usage(_)))
    ));

    let mut writer = Writer::create(sandbox.path("a.wpk"), &options()).unwrap();
    assert!(catch_unwind(AssertUnwindSafe(|| writer.add(&file("a"), start().chain(Panicking)))).is_err());
    assert!(matches!(writer.finish(), Err(Error::Usage(_))));
    assert!(sandbox.names(".").is_empty());
}

#[test]
fn a_failure_of_the_output_is_reported_as_itself() {
    #[derive(Debug)]
    struct Full;
    impl Write for Full {
        fn write(&mut self, _: &[u8]) -> io::Result<usize> {
            Err(ErrorKind::StorageFull.into())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut writer = Writer::new(Full, &options()).unwrap();
    let failure = writer.add(&file("endless"), io::repeat(1)).unwrap_err();
    assert_eq!(io::Error::from(failure).kind(), ErrorKind::StorageFull);
    assert!(matches!(writer.finish(), Err(Error::Usage(_))));
    let failure = Writer::new(Full, &options()).unwrap().finish().unwrap_err();
    assert_eq!(io::Error::from(failure).kind(), ErrorKind::StorageFull);
}

#[test]
fn a_cancelled_writer_stops_and_its_engine_goes_on() {
    let (engine, cancelled) = (Engine::default(), options());
    let mut writer = engine.sink_writer(Vec::new(), &cancelled).unwrap();
    cancelled.control.cancel();
    assert!(matches!(writer.add(&file("endless"), io::repeat(1)), Err(Error::Cancelled)));
    assert_eq!(engine.sink_writer(Vec::new(), &options()).unwrap().finish().unwrap().summary.entries, 0);
}
