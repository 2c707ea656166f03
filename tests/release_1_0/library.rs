//! What the library's functions do.

use std::fs;
use std::io::{self, Read, Seek, SeekFrom};
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use warpack::{
    Archive, Attribute, BlockSize, Codec, Compression, Control, CreateOptions, DeviceChoice, DeviceKind, DeviceNumber,
    DifferenceKind, EngineOptions, Entry, EntryKind, Error, Existing, ExtractOptions, FileState, Input, Level, Notice,
    NoticeKind, Output, Owner, ReadOptions, Result, Severity, Summary, Timestamp, ToTarOptions,
};

use crate::support::*;

/// Later releases may add remarks, but nothing graver.
fn no_trouble(notice: Notice) {
    assert_eq!(notice.severity(), Severity::Remark, "{notice}");
}

fn creating(scratch: &Scratch) -> CreateOptions {
    let mut options = CreateOptions::default();
    options.walk.directory = Some(scratch.path("."));
    options
}

fn create(paths: &[&str], options: &CreateOptions) -> Vec<u8> {
    let mut archive = Vec::new();
    warpack::create(Output::writer(&mut archive), paths, options, &mut no_trouble).unwrap();
    archive
}

fn list(archive: &[u8], options: &ReadOptions) -> Vec<Entry> {
    let mut entries = Vec::new();
    let mut visit = |entry: &Entry| {
        entries.push(entry.clone());
        ControlFlow::Continue(())
    };
    warpack::list(Input::reader(archive), options, &mut no_trouble, &mut visit).unwrap();
    entries
}

fn paths(entries: &[Entry]) -> Vec<&str> {
    entries.iter().map(|entry| entry.path().to_str().unwrap()).collect()
}

fn extract(archive: &[u8], directory: &Path, options: &ExtractOptions) -> (Result<Summary>, Vec<Notice>) {
    let mut notices = Vec::new();
    (warpack::extract(Input::reader(archive), directory, options, &mut |notice| notices.push(notice)), notices)
}

fn verify(input: Input) -> Result<Summary> {
    warpack::verify(input, &ReadOptions::default(), &mut no_trouble)
}

/// Checks that one of the notices has this path, kind and severity.
macro_rules! assert_notice {
    ($notices:expr, $path:expr, $severity:ident, $($kind:tt)+) => {
        let is_it = |notice: &Notice| notice.path.ends_with($path) && matches!(&notice.kind, $($kind)+);
        let found = $notices.iter().find(|notice| is_it(notice)).unwrap_or_else(|| panic!("{:?}", $notices));
        assert_eq!(found.severity(), Severity::$severity);
        assert!(!found.to_string().is_empty());
    };
}

#[test]
fn values_have_their_defaults_limits_names_and_order() {
    let codecs = [Codec::Auto, Codec::Store, Codec::Huffman, Codec::Lz, Codec::Symbols, Codec::Bitpack, Codec::Planes];
    for (codec, name) in codecs.into_iter().zip(CODECS) {
        assert!(Codec::ALL.contains(&codec));
        assert_eq!((codec.name(), name.parse::<Codec>().unwrap()), (name, codec));
    }
    for (choice, name) in [
        (DeviceChoice::Auto, "auto"),
        (DeviceChoice::Cpu, "cpu"),
        (DeviceChoice::Gpu, "gpu"),
        (DeviceChoice::OpenCl, "opencl"),
        (DeviceChoice::OpenClNumber(2), "opencl:2"),
    ] {
        assert_eq!((choice.to_string(), name.parse::<DeviceChoice>().unwrap()), (name.into(), choice));
    }
    for level in 1..=9 {
        assert_eq!([Level::new(level), level.to_string().parse()].map(|made| made.unwrap().get()), [level; 2]);
    }
    assert_eq!([4096, 5000, 16 << 20].map(|size| BlockSize::new(size).unwrap().get()), [4096, 5000, 16 << 20]);
    let refused = [
        "no such".parse::<Codec>().err(),
        "no such".parse::<DeviceChoice>().err(),
        "no such".parse::<Level>().err(),
        Level::new(255).err(),
        BlockSize::new(0).err(),
        BlockSize::new(u64::MAX).err(),
    ];
    assert!(refused.iter().all(|error| matches!(error, Some(Error::Usage(_)))), "{refused:?}");

    let (compression, engine) = (Compression::default(), EngineOptions::default());
    assert_eq!((compression.codec, compression.level.get(), compression.block_size), (Codec::Auto, 3, None));
    assert_eq!((engine.device, engine.threads), (DeviceChoice::Auto, None));
    assert_eq!((engine.memory, engine.device_memory), (None, None));
    assert_eq!((Existing::default(), FileState::default()), (Existing::Report, FileState::Whole));
    assert!([Severity::Remark, Severity::Inexact, Severity::Failure, Severity::Damage].is_sorted());
    assert!([FileState::Whole, FileState::Changed, FileState::Incomplete].is_sorted());
    assert!([DeviceKind::Cpu, DeviceKind::Accelerator, DeviceKind::Gpu].is_sorted());
    assert!(Timestamp { seconds: -1, nanoseconds: 9 } < Timestamp::default());

    let entry = Entry::new("a/b", EntryKind::File);
    assert_eq!((entry.path(), entry.hard_link(), entry.mode, entry.size), (Path::new("a/b"), None, 0o644, 0));
    assert_eq!((entry.modified, entry.state), (Timestamp { seconds: 0, nanoseconds: 0 }, FileState::Whole));
    assert!(entry.owner.is_none() && entry.attributes.is_empty());
    assert_eq!(Entry::new("a", EntryKind::Directory).mode, 0o755);
    assert_eq!(warpack::escaped(Path::new("é a\n\\\x1b")).to_string(), r"é a\n\\\x1b");
}

#[test]
fn a_tree_comes_back_from_a_file_and_from_a_stream() {
    let scratch = Scratch::new();
    let (path, mut options) = (scratch.path("a.wpk"), creating(&scratch));
    (options.sync, options.verify, options.no_mmap, options.walk.one_file_system) = (true, true, true, true);
    (options.engine.device, options.engine.threads) = (DeviceChoice::Cpu, NonZeroUsize::new(1));
    (options.engine.memory, options.engine.device_memory) = (Some(256 << 20), Some(256 << 20));
    let created = warpack::create(Output::path(&path), &["t"], &options, &mut no_trouble).unwrap();
    assert!(created.usage.threads == 1 && created.usage.devices.is_empty() && !created.usage.busy.is_empty());
    let archive = scratch.read("a.wpk");
    assert!(archive == create(&["t"], &creating(&scratch)));

    let mut summaries =
        vec![created, verify(Input::path(&path)).unwrap(), verify(Input::reader(&archive[..])).unwrap()];
    let mut restoring = ExtractOptions::default();
    (restoring.sync, restoring.read.temp_dir) = (true, Some(scratch.path(".")));
    for (input, out) in [(Input::path(&path), "file"), (Input::reader(&archive[..]), "stream")] {
        summaries.push(warpack::extract(input, &scratch.path(out), &restoring, &mut no_trouble).unwrap());
        scratch.assert_holds_tree(out);
    }
    for summary in summaries {
        assert_eq!((summary.entries, summary.data_size, summary.archive_size), (6, TREE_SIZE, archive.len() as u64));
    }

    let again = warpack::create(Output::path(&path), &["t/a.txt"], &options, &mut no_trouble);
    assert!(matches!(again, Err(Error::Exists(found)) if found == path));
    options.overwrite = true;
    warpack::create(Output::path(&path), &["t/a.txt"], &options, &mut no_trouble).unwrap();
    assert_eq!(paths(&list(&scratch.read("a.wpk"), &ReadOptions::default())), ["t/a.txt"]);
}

#[test]
fn the_options_of_create_decide_what_is_stored() {
    let scratch = Scratch::new();
    let stored = |change: fn(&mut CreateOptions)| {
        let mut options = creating(&scratch);
        change(&mut options);
        create(&["t"], &options)
    };
    let entries = |change| list(&stored(change), &ReadOptions::default());
    assert_eq!(paths(&entries(|_| {})), TREE);
    assert_eq!(paths(&entries(|options| options.walk.no_recursion = true)), ["t"]);
    assert_eq!(paths(&entries(|options| options.walk.exclude = vec!["d/".into()])), ["t", "t/a.txt", "t/link"]);
    assert_eq!(entries(|_| {})[5].kind, EntryKind::Symlink("a.txt".into()));
    assert_eq!(entries(|options| options.walk.dereference = true)[5].kind, EntryKind::File);
    let file = &entries(|options| options.reproducible = Some(77))[1];
    assert_eq!((file.mode, file.modified, &file.owner), (0o644, Timestamp { seconds: 77, nanoseconds: 0 }, &None));

    scratch.write("t/d/copy", noise(NOISE_SIZE));
    let without_dedup =
        |options: &mut CreateOptions| (options.no_dedup, options.compression.codec) = (true, Codec::Store);
    assert!(stored(without_dedup).len() > stored(|options| options.compression.codec = Codec::Store).len() + 19_000);
    scratch.write("t/.git/HEAD", "ref: refs/heads/main\n");
    scratch.write("t/.gitignore", "d\n");
    assert_eq!(paths(&entries(|options| options.walk.gitignore = true)), ["t", "t/.gitignore", "t/a.txt", "t/link"]);
}

#[test]
fn create_names_what_it_leaves_out() {
    let scratch = Scratch::new();
    let (path, mut options, mut notices) = (scratch.path("t/a.wpk"), creating(&scratch), Vec::new());
    let _socket = UnixListener::bind(scratch.path("t/socket")).unwrap();
    std::os::unix::fs::symlink("..", scratch.path("t/d/loop")).unwrap();
    (options.overwrite, options.walk.dereference) = (true, true);
    fs::write(&path, built(|_| Ok(()))).unwrap();
    warpack::create(Output::path(&path), &["t"], &options, &mut |notice| notices.push(notice)).unwrap();
    assert_notice!(notices, "t/socket", Remark, NoticeKind::Socket);
    assert_notice!(notices, "t/a.wpk", Remark, NoticeKind::IsTheArchive);
    assert_notice!(notices, "t/d/loop", Inexact, NoticeKind::Skipped(_));
    assert_eq!(paths(&list(&scratch.read("t/a.wpk"), &ReadOptions::default())), TREE);
}

#[test]
fn built_entries_are_read_back_with_their_metadata() {
    let scratch = Scratch::new();
    let mut file = Entry::new("file", EntryKind::File);
    (file.mode, file.size, file.modified) = (0o4711, HELLO.len() as u64, Timestamp { seconds: -5, nanoseconds: 6 });
    file.owner = Some(Owner { uid: 7, gid: 8, user: "user".into(), group: "group".into() }.into());
    file.attributes = vec![Attribute { name: "user.note".into(), value: vec![0, 255] }];
    let number = DeviceNumber { major: 1, minor: 3 };
    let added = [
        file,
        Entry::new("directory", EntryKind::Directory),
        Entry::new("link", EntryKind::Symlink("file".into())),
        Entry::new("fifo", EntryKind::Fifo),
        Entry::new("char", EntryKind::CharacterDevice(number)),
        Entry::new("block", EntryKind::BlockDevice(number)),
    ];
    let mut archive = Vec::new();
    let summary = warpack::build(Output::writer(&mut archive), &creating(&scratch), &mut no_trouble, |builder| {
        added.iter().try_for_each(|entry| builder.add(entry, &HELLO[..entry.size as usize]))?;
        builder.add_paths(&["t/d/text"])
    });
    assert_eq!(summary.unwrap().entries, 7);
    assert_eq!(list(&archive, &ReadOptions::default())[..6], added);

    let read = warpack::read(Input::reader(&archive[..]), &ReadOptions::default(), &mut no_trouble, |entries| {
        let mut all = Vec::new();
        while let Some(entry) = entries.next_entry()? {
            all.push((entry, io::read_to_string(&mut *entries).unwrap().into_bytes()));
        }
        Ok(all)
    });
    let (entries, contents): (Vec<_>, Vec<_>) = read.unwrap().into_iter().unzip();
    assert_eq!((&entries[..6], entries[6].path()), (&added[..], Path::new("t/d/text")));
    assert!(contents == [HELLO.into(), vec![], vec![], vec![], vec![], vec![], text()]);
}

#[test]
fn an_error_of_the_caller_ends_the_job_and_comes_back() {
    let scratch = Scratch::new();
    let own = || Err::<(), _>(Error::io("mine", "read", io::ErrorKind::TimedOut.into()));
    let (path, archive) = (scratch.path("a.wpk"), create(&["t"], &creating(&scratch)));
    for error in [
        warpack::build(Output::path(&path), &CreateOptions::default(), &mut no_trouble, |_| own()).unwrap_err(),
        warpack::read(Input::reader(&archive[..]), &ReadOptions::default(), &mut no_trouble, |_| own()).unwrap_err(),
    ] {
        assert!(matches!(&error, Error::Io { path, action: "read", .. } if path == Path::new("mine")), "{error}");
        assert!(std::error::Error::source(&error).is_some());
        let converted = io::Error::from(error);
        assert_eq!(converted.kind(), io::ErrorKind::TimedOut);
        assert!(matches!(converted.downcast(), Ok(Error::Io { .. })));
    }
    assert_eq!(scratch.names("."), TREE);
}

#[test]
fn the_last_entry_of_a_name_counts() {
    let (scratch, entry) = (Scratch::new(), Entry::new("f", EntryKind::File));
    let archive = built(|builder| builder.add(&entry, &b"old"[..]).and_then(|()| builder.add(&entry, HELLO)));
    assert_eq!(Vec::from_iter(list(&archive, &ReadOptions::default()).iter().map(|entry| entry.size)), [6]);
    extract(&archive, &scratch.path("out"), &ExtractOptions::default()).0.unwrap();
    assert_eq!(scratch.read("out/f"), HELLO);
    scratch.write("a.wpk", archive);
    let opened = Archive::open(scratch.path("a.wpk")).unwrap();
    assert_eq!(io::read_to_string(opened.member("f").unwrap().unwrap()).unwrap().as_bytes(), HELLO);
}

#[test]
fn list_and_cat_give_what_is_selected() {
    let scratch = Scratch::new();
    fs::hard_link(scratch.path("t/a.txt"), scratch.path("t/z")).unwrap();
    let (archive, all) = (create(&["t"], &creating(&scratch)), ReadOptions::default());
    assert_eq!(list(&archive, &all)[6].hard_link(), Some(Path::new("t/a.txt")));
    let mut some = all.clone();
    (some.selectors, some.exclude) = (vec!["t/d".into(), "t/*.txt".into()], vec!["noise".into()]);
    assert_eq!(paths(&list(&archive, &some)), ["t/a.txt", "t/d", "t/d/text"]);
    let mut visits = 0;
    let mut stop = |_: &Entry| {
        visits += 1;
        ControlFlow::Break(())
    };
    warpack::list(Input::reader(&archive[..]), &all, &mut no_trouble, &mut stop).unwrap();
    assert_eq!(visits, 1);

    scratch.write("a.wpk", &archive);
    let path = scratch.path("a.wpk");
    for input in [Input::path(&path), Input::reader(&archive[..])] {
        let mut part = Vec::new();
        warpack::cat(input, Path::new("t/d/text"), 100..200, &mut part, &all, &mut no_trouble).unwrap();
        assert_eq!(part, text()[100..200]);
    }
    // A missing file is a notice here, and not an error.
    for input in [Input::path(&path), Input::reader(&archive[..])] {
        let mut notices = Vec::new();
        warpack::cat(input, Path::new("gone"), 0..1, &mut io::sink(), &all, &mut |notice| notices.push(notice))
            .unwrap();
        assert_notice!(notices, "gone", Inexact, NoticeKind::NoMatch);
    }
}

#[test]
fn members_are_read_at_any_offset_from_several_threads() {
    let scratch = Scratch::new();
    let mut options = creating(&scratch);
    options.compression.block_size = BlockSize::new(4096).ok();
    scratch.write("a.wpk", create(&["t"], &options));
    let archive = Archive::open(scratch.path("a.wpk")).unwrap();
    assert!(archive.member("gone").unwrap().is_none());
    assert_eq!(archive.member("t/d").unwrap().unwrap().entry().kind, EntryKind::Directory);
    std::thread::scope(|scope| {
        for (name, content) in [("t/d/text", text()), ("./t/d/noise", noise(NOISE_SIZE))] {
            let archive = &archive;
            scope.spawn(move || {
                let (mut member, size) = (archive.member(name).unwrap().unwrap(), content.len());
                assert_eq!(member.entry().size, size as u64);
                let steps = [SeekFrom::Start(9000), SeekFrom::Current(-13_000), SeekFrom::End(-5000)];
                for (step, offset) in steps.into_iter().zip([9000, 1000, size - 5000]) {
                    let mut part = [0; 5000];
                    assert_eq!(member.seek(step).unwrap(), offset as u64);
                    member.read_exact(&mut part).unwrap();
                    assert!(part == content[offset..][..5000]);
                }
                assert_eq!(member.read(&mut [0]).unwrap(), 0);
                assert_eq!(member.seek(SeekFrom::End(i64::MIN)).unwrap_err().kind(), io::ErrorKind::InvalidInput);
            });
        }
    });
}

#[test]
fn the_options_of_extract_decide_what_is_written() {
    let scratch = Scratch::new();
    let (archive, mut options) = (create(&["t"], &creating(&scratch)), ExtractOptions::default());
    options.strip_components = 2;
    scratch.write("out/text", "old");
    for (existing, warnings, content) in
        [(Existing::Report, 1, b"old".to_vec()), (Existing::Skip, 0, b"old".to_vec()), (Existing::Overwrite, 0, text())]
    {
        options.existing = existing;
        let (result, mut notices) = extract(&archive, &scratch.path("out"), &options);
        result.unwrap();
        notices.retain(|notice| notice.severity() > Severity::Remark);
        assert_eq!(notices.len(), warnings, "{notices:?}");
        assert!(notices.iter().all(|notice| matches!(notice.kind, NoticeKind::Exists)));
        assert!(scratch.read("out/text") == content && scratch.names("out") == ["noise", "text"]);
    }
    options.max_size = Some(30_000);
    let stopped = extract(&archive, &scratch.path("limited"), &options).0;
    assert!(matches!(stopped, Err(Error::TooLarge { path, limit: 30_000, .. }) if path.ends_with("text")));

    let (own, mut options) = (scratch.status("t"), ExtractOptions::default());
    let archive = with_setuid_file(own.uid(), own.gid());
    let notices = extract(&archive, &scratch.path("plain"), &options).1;
    assert_notice!(notices, "tool", Remark, NoticeKind::NotPreserved);
    (options.preserve_all, options.numeric_owner) = (true, true);
    extract(&archive, &scratch.path("all"), &options).0.unwrap();
    assert_eq!(["plain/tool", "all/tool"].map(|name| scratch.status(name).mode() & 0o7777), [0o755, 0o4755]);
    assert_eq!(scratch.status("all/tool").uid(), own.uid());
}

#[test]
fn extract_names_what_it_does_not_restore_exactly() {
    let (scratch, options) = (Scratch::new(), ExtractOptions::default());
    let (result, notices) = extract(STATES, &scratch.path("states"), &options);
    result.unwrap();
    assert_notice!(notices, "changed", Inexact, NoticeKind::Changed);
    assert_notice!(notices, "incomplete", Inexact, NoticeKind::Incomplete);
    assert_eq!(scratch.names("states"), ["changed", "large-changed"]);

    let notices = extract(PRIVILEGED, &scratch.path("nodes"), &options).1;
    assert_notice!(notices, "char", Inexact, NoticeKind::Skipped(_));
    let archive = built(|builder| builder.add(&Entry::new("t/link/inside", EntryKind::File), HELLO));
    let notices = extract(&archive, &scratch.path("."), &options).1;
    assert_notice!(notices, "t/link/inside", Inexact, NoticeKind::Refused(_));
}

#[test]
fn damage_is_reported_and_the_rest_is_restored() {
    let scratch = Scratch::with_archives();
    let (path, mut options) = (scratch.path("damaged.wpk"), ExtractOptions::default());
    options.keep_damaged = true;
    let (result, notices) = extract(&scratch.read("damaged.wpk"), &scratch.path("out"), &options);
    let Err(Error::Damaged { damage, .. }) = result else { panic!("{result:?}") };
    assert!(damage.offset > 0 && !damage.reason.is_empty() && !damage.to_string().is_empty());
    assert_notice!(notices, "", Damage, NoticeKind::Damaged(found) if *found == damage);
    assert_notice!(notices, "t/d/noise", Damage, NoticeKind::Lost(ranges) if ranges[0].contains(&10_000));
    assert_notice!(notices, "t/d/noise", Remark, NoticeKind::Salvaged(name) if name.ends_with("noise.warpack-damaged"));
    assert!(scratch.read("out/t/d/text") == text() && !scratch.path("out/t/d/noise").exists());

    let error = warpack::verify(Input::path(&path), &ReadOptions::default(), &mut |_| {}).unwrap_err();
    assert!(matches!(&error, Error::Damaged { path: found, .. } if *found == path));
    assert_eq!(io::Error::from(error).kind(), io::ErrorKind::InvalidData);
    let archive = Archive::open(&path).unwrap();
    let read = archive.member("t/d/noise").unwrap().unwrap().read_to_end(&mut Vec::new());
    assert_eq!(read.unwrap_err().kind(), io::ErrorKind::InvalidData);
}

#[test]
fn inputs_that_cannot_be_read_give_their_own_errors() {
    let scratch = Scratch::new();
    scratch.write("future", from_the_future());
    let [gone, other, future] = ["gone", "t/d/text", "future"].map(|name| scratch.path(name));
    let opens: [fn(&PathBuf) -> Option<Error>; 2] =
        [|path| verify(Input::path(path)).err(), |path| Archive::open(path).err()];
    for open in opens {
        let Some(Error::Io { path, source, .. }) = open(&gone) else { panic!("{:?}", open(&gone)) };
        assert_eq!((&path, source.kind()), (&gone, io::ErrorKind::NotFound));
        assert!(matches!(open(&other), Some(Error::NotAnArchive { path, found: None, .. }) if path == other));
        assert!(matches!(open(&future), Some(Error::Unsupported { path, .. }) if path == future));
    }
}

#[test]
fn compare_names_each_difference() {
    let scratch = Scratch::new();
    let archive = create(&["t"], &creating(&scratch));
    let compare = || {
        let (input, options, mut found) = (Input::reader(&archive[..]), ReadOptions::default(), Vec::new());
        let mut differs = |difference| found.push(difference);
        let summary = warpack::compare(input, &scratch.path("."), &options, &mut no_trouble, &mut differs);
        assert_eq!(summary.unwrap().entries, 6);
        found
    };
    assert!(compare().is_empty());
    scratch.write("t/a.txt", "HELLO\n");
    fs::rename(scratch.path("t/d/noise"), scratch.path("t/new")).unwrap();
    let found = compare();
    let kind = |path: &str| &found.iter().find(|difference| difference.path == Path::new(path)).unwrap().kind;
    let DifferenceKind::Differs { parts, .. } = kind("t/a.txt") else { panic!("{found:?}") };
    assert!(parts.contains(&"content") && parts.contains(&"time") && !parts.contains(&"mode"), "{parts:?}");
    assert!(matches!((kind("t/d/noise"), kind("t/new")), (DifferenceKind::Missing, DifferenceKind::NotArchived)));
    assert!(found.len() == 3 && !found[0].to_string().is_empty());
}

#[test]
fn a_tree_comes_back_through_a_tar() {
    let scratch = Scratch::new();
    let (archive, path) = (create(&["t"], &creating(&scratch)), scratch.path("a.tar"));
    let to_tar = |options: &ToTarOptions| {
        warpack::to_tar(Input::reader(&archive[..]), Output::path(&path), options, &mut no_trouble)
    };
    let mut options = ToTarOptions::default();
    options.read.selectors = vec!["t/d".into()];
    assert_eq!(to_tar(&options).unwrap().entries, 3);
    assert!(matches!(to_tar(&options), Err(Error::Exists(_))));
    (options.read, options.overwrite, options.sync) = (ReadOptions::default(), true, true);
    assert_eq!(to_tar(&options).unwrap().entries, 6);

    let (tar, mut again, mut notices) = ([scratch.read("a.tar"), text()].concat(), Vec::new(), Vec::new());
    assert_eq!(&tar[257..262], b"ustar");
    let (input, output) = (Input::reader(&tar[..]), Output::writer(&mut again));
    warpack::from_tar(input, output, &CreateOptions::default(), &mut |notice| notices.push(notice)).unwrap();
    assert_notice!(notices, "", Inexact, NoticeKind::TrailingData);
    extract(&again, &scratch.path("out"), &ExtractOptions::default()).0.unwrap();
    scratch.assert_holds_tree("out");
}

#[test]
fn info_describes_the_blocks_of_each_codec() {
    for name in &CODECS[1..] {
        let (scratch, content) = (Scratch::new(), suited_to(name));
        scratch.write("f", &content);
        let (mut options, mut blocks, size) = (creating(&scratch), Vec::new(), content.len() as u64);
        options.compression.codec = name.parse().unwrap();
        (options.compression.level, options.compression.block_size) =
            (Level::new(5).unwrap(), BlockSize::new(1 << 20).ok());
        let archive = create(&["f"], &options);
        let info = warpack::info(Input::reader(&archive[..]), &ReadOptions::default(), &mut |block| {
            blocks.push(block.clone());
        });
        let info = info.unwrap();
        assert!(info.format_version >= 1);
        assert_eq!((info.block_size, info.entries), (1 << 20, 1));
        assert_eq!((info.data_size, info.archive_size), (size, archive.len() as u64));
        let [block] = &blocks[..] else { panic!("{blocks:?}") };
        assert_eq!((block.original_size, block.checksum), (size, crc32fast::hash(&content)));
        assert_eq!((block.stages[0].name(), block.compressed_size < size), (*name, *name != "store"));
        assert_eq!(block.element_width.is_some(), ["bitpack", "planes"].contains(name));
        assert!(block.splits > 0 && block.offset + block.compressed_size < info.archive_size);
    }
}

#[test]
fn analyze_and_bench_measure_the_data() {
    let scratch = Scratch::new();
    scratch.write("f", "ab".repeat(5000));
    let analysis = warpack::analyze(&["f"], &creating(&scratch), &mut no_trouble).unwrap();
    assert_eq!((analysis.files, analysis.data_size, analysis.sample_size()), (1, 10_000, 10_000));
    assert_eq!((analysis.histogram[usize::from(b'a')], analysis.entropy()), (5000, 1.0));
    let size = |wanted| analysis.compressed_sizes.iter().find(|(codec, _)| *codec == wanted).unwrap().1;
    assert!(size(Codec::Store) == 10_000 && size(Codec::Lz) < 1000);

    let mut engine = EngineOptions::default();
    engine.threads = NonZeroUsize::new(1);
    let measured = warpack::bench(&text(), Compression::default(), engine).unwrap();
    assert_eq!((measured.device, measured.threads, measured.decoding_scratch), (None, 1, None));
    assert!(measured.size == TEXT_SIZE as u64 && (1..measured.size).contains(&measured.compressed_size));
    assert!([measured.resident, measured.host_to_host].iter().all(|speeds| speeds.encode > 0.0 && speeds.decode > 0.0));
    assert!(matches!(warpack::bench(&[], Compression::default(), engine), Err(Error::Usage(_))));
}

#[test]
fn a_control_watches_and_stops_jobs() {
    let scratch = Scratch::new();
    for stop in [Control::cancel, Control::abandon] {
        let (control, mut options) = (Control::default(), creating(&scratch));
        options.control = control.clone();
        let before = control.progress();
        assert_eq!((before.entries, before.bytes, before.total_bytes), (0, 0, None));
        let archive = create(&["t"], &options);
        let after = control.progress();
        assert_eq!((after.entries, after.bytes, after.total_bytes), (6, TREE_SIZE, Some(TREE_SIZE)));

        assert!(!control.is_cancelled());
        let stopped = warpack::build(Output::path(&scratch.path("a.wpk")), &options, &mut no_trouble, |builder| {
            stop(&control);
            builder.add_paths(&["t"])
        });
        assert!(matches!(stopped, Err(Error::Cancelled)) && options.control.is_cancelled(), "{stopped:?}");
        assert_eq!(scratch.names("."), TREE);
        let mut reading = ReadOptions::default();
        reading.control = control;
        assert!(matches!(
            warpack::verify(Input::reader(&archive[..]), &reading, &mut no_trouble),
            Err(Error::Cancelled)
        ));
    }
}

#[test]
fn an_opencl_device_gives_the_same_bytes_and_a_missing_one_is_an_error() {
    let scratch = Scratch::new();
    let (devices, mut options) = (warpack::devices(), creating(&scratch));
    options.compression.codec = Codec::Huffman;
    let expected = create(&["t"], &options);
    let usable = devices.iter().position(|device| device.unusable.is_none());
    for number in usable.into_iter().chain([devices.len()]) {
        options.engine.device = DeviceChoice::OpenClNumber(number);
        let mut archive = Vec::new();
        let created = warpack::create(Output::writer(&mut archive), &["t"], &options, &mut no_trouble);
        let Some(device) = devices.get(number) else {
            assert!(matches!(created, Err(Error::Device(_))), "{created:?}");
            continue;
        };
        assert!(
            !device.name.is_empty() && !device.platform.is_empty() && device.memory > 0 && device.compute_units > 0
        );
        let used = &created.unwrap().usage.devices[0];
        assert!(used.name == device.name && used.blocks > 0 && used.failure.is_none() && archive == expected);
    }
}
