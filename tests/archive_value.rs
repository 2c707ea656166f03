//! `Archive`: what it answers, and how often it goes to its storage for that.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::sync::{Arc, Barrier, Mutex};
use std::{fs, thread};

use crate::common::Sandbox;
use crate::common::forge::{Member, archive_of, frames_of};
use crate::common::shapes::{Random, Shape};
use warpack::{Archive, BlockSize, CreateOptions, Entry, EntryKind, Error, Input, Output, Storage, Writer};

const BLOCK: usize = 4096;
const BLOCK_FRAME: u8 = 2;
const ENTRY_PAGE: u8 = 4;

/// Memory that notes each read.
struct Counted {
    bytes: Vec<u8>,
    reads: Mutex<Vec<Range<u64>>>,
}

impl Storage for Counted {
    fn size(&self) -> Option<u64> {
        self.bytes.size()
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        self.reads.lock().unwrap().push(offset..offset + out.len() as u64);
        self.bytes.read_at(offset, out)
    }
}

impl Counted {
    fn open(bytes: Vec<u8>) -> (Archive, Arc<Self>) {
        let storage = Arc::new(Self { bytes, reads: Mutex::default() });
        (Archive::new(Arc::clone(&storage)).unwrap(), storage)
    }

    fn take_reads(&self) -> Vec<Range<u64>> {
        self.reads.lock().unwrap().split_off(0)
    }

    /// How often each block was read since the last call, which is how often it was decoded. Blocks that came with the
    /// archive's tail are left out.
    fn take_block_reads(&self) -> Vec<usize> {
        let reads = self.take_reads();
        let blocks = frames_of(&self.bytes).into_iter().filter(|(kind, _)| *kind == BLOCK_FRAME);
        let blocks = blocks.filter(|(_, frame)| frame.start + (64 << 10) < self.bytes.len());
        blocks.map(|(_, frame)| reads.iter().filter(|read| read.contains(&(frame.end as u64 - 1))).count()).collect()
    }
}

fn options() -> CreateOptions {
    let mut options = CreateOptions::default();
    options.compression.block_size = Some(BlockSize::new(BLOCK as u64).unwrap());
    options
}

fn file(path: &str) -> Entry {
    Entry::new(path, EntryKind::File)
}

fn archive_with(fill: impl FnOnce(&mut Writer<Vec<u8>>)) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), &options()).unwrap();
    fill(&mut writer);
    writer.finish().unwrap().output
}

fn archive_of_tree(sandbox: &Sandbox) -> Vec<u8> {
    let (mut bytes, mut options) = (Vec::new(), options());
    options.walk.directory = Some(sandbox.path("."));
    warpack::create(Output::writer(&mut bytes), &["tree"], &options, &mut |notice| panic!("{notice}")).unwrap();
    bytes
}

fn content(archive: &Archive, path: impl AsRef<Path>) -> Vec<u8> {
    let mut bytes = Vec::new();
    archive.open_file(path).unwrap().read_to_end(&mut bytes).unwrap();
    bytes
}

fn names(entries: Vec<Entry>) -> Vec<String> {
    entries.iter().map(|entry| entry.path().to_str().unwrap().into()).collect()
}

fn listed(bytes: &[u8]) -> Vec<Entry> {
    let mut entries = Vec::new();
    let visit = &mut |entry: &Entry| {
        entries.push(entry.clone());
        ControlFlow::Continue(())
    };
    warpack::list(Input::reader(bytes), &Default::default(), &mut |notice| panic!("{notice}"), visit).unwrap();
    entries
}

#[test]
fn it_shows_the_tree_that_was_archived() {
    let sandbox = Sandbox::new();
    sandbox.make_tree(BLOCK);
    let bytes = archive_of_tree(&sandbox);
    let archive = Archive::new(bytes.clone()).unwrap();
    let entries = Vec::from_iter(archive.entries().map(Result::unwrap));
    assert_eq!((&entries, entries.len()), (&listed(&bytes), 1 + sandbox.names("tree").len()));
    assert!(entries.iter().any(|entry| entry.hard_link().is_some()));
    for entry in &entries {
        assert_eq!(&archive.stat(entry.path()).unwrap(), entry);
        let on_disk = sandbox.path(entry.path());
        match entry.kind {
            EntryKind::File => assert!(content(&archive, entry.path()) == fs::read(on_disk).unwrap()),
            EntryKind::Directory => {
                let children = entries.iter().filter(|child| child.path().parent() == Some(entry.path()));
                assert_eq!(archive.read_dir(entry.path()).unwrap(), Vec::from_iter(children.cloned()));
            }
            _ => assert!(matches!(archive.open_file(entry.path()), Err(Error::Io { .. }))),
        }
    }
    assert_eq!(archive.stat("/./tree/odd/").unwrap(), archive.stat("tree/odd").unwrap());
}

#[test]
fn it_reads_every_golden_archive_as_a_scan_does() {
    let mut files = 0;
    for path in crate::common::fixtures("golden") {
        let (archive, mut expected) = (Archive::open(&path).unwrap(), BTreeMap::new());
        let scanned = warpack::read(Input::path(&path), &Default::default(), &mut |_| {}, |entries| {
            while let Some(entry) = entries.next_entry()? {
                let mut start = Vec::new();
                entries.take(1 << 20).read_to_end(&mut start)?;
                expected.insert(entry.path().to_owned(), (entry.kind == EntryKind::File).then_some(start));
            }
            Ok(())
        });
        scanned.unwrap();
        assert_eq!(archive.entries().map(Result::unwrap).count(), expected.len());
        for (name, start) in expected.into_iter().filter_map(|(name, start)| Some((name, start?))) {
            let mut found = vec![1; 1 << 20];
            let size = archive.open_file(&name).unwrap().read_at(0, &mut found).unwrap();
            assert!(found[..size] == start, "{path:?}: {name:?}");
            files += 1;
        }
    }
    assert!(files > 20);
}

#[test]
fn what_is_missing_or_of_another_type_is_an_error_of_that_kind() {
    let archive = Archive::new(archive_of(&[Member::File("a/b", "1"), Member::Link("link", "a")])).unwrap();
    let kind = |error: Error| io::Error::from(error).kind();
    assert_eq!(content(&archive, "a/x/../b"), b"1");
    for missing in ["b", "a/x/../link", "../a/b", "a/c", "a/b/c", "link/b", "a\0b", "a\0"] {
        assert!(matches!(archive.stat(missing), Err(Error::NotFound(path)) if path == Path::new(missing)));
        assert_eq!(kind(archive.open_file(missing).unwrap_err()), ErrorKind::NotFound);
        assert_eq!(kind(archive.read_dir(missing).unwrap_err()), ErrorKind::NotFound);
        assert_eq!(archive.member(missing).unwrap().is_some(), missing.contains(".."));
    }
    assert_eq!(archive.stat("b").unwrap_err().to_string(), "b: not found in the archive");
    assert_eq!(kind(archive.open_file("a").unwrap_err()), ErrorKind::IsADirectory);
    assert_eq!(kind(archive.open_file("link").unwrap_err()), ErrorKind::InvalidInput);
    assert_eq!(kind(archive.read_dir("a/b").unwrap_err()), ErrorKind::NotADirectory);
    assert!(Archive::new(archive_with(|_| {})).unwrap().read_dir(".").unwrap().is_empty());
}

#[test]
fn links_are_followed_as_on_a_disk_but_never_out_of_the_archive() {
    let links = [("d/up", "../a"), ("d/twice", "up/./b"), ("deep", "a/c"), ("loop", "loop")];
    let astray = [("absolute", "/a/b"), ("above", "../a/b"), ("dangling", "a/none")];
    let mut members = vec![Member::File("a/b", "1"), Member::File("a/c/e", "2")];
    members.extend(links.iter().chain(&astray).map(|(name, target)| Member::Link(name, target)));
    let archive = Archive::new(archive_of(&members)).unwrap();
    for path in ["a/b", "/d/up/b", "d/twice", "deep/../b"] {
        assert_eq!(archive.canonicalize(path).unwrap(), Path::new("a/b"));
    }
    assert!(matches!(archive.canonicalize("d/up/x"), Err(Error::NotFound(path)) if path == Path::new("d/up/x")));
    assert!(archive.canonicalize("loop").unwrap_err().to_string().contains("Too many levels"));
    for (name, target) in astray {
        let error = archive.canonicalize(name).unwrap_err();
        assert!(error.to_string().contains(&format!("a link to {target}, which is not in the archive")), "{error}");
        assert_eq!(io::Error::from(error).kind(), ErrorKind::NotFound);
    }
}

#[test]
fn paths_that_lead_astray_are_not_listed_and_not_mistaken_for_others() {
    let members = [Member::File("a", "plain"), Member::File("../a", "above"), Member::File("/a", "absolute")];
    let archive = Archive::new(archive_of(&members)).unwrap();
    assert_eq!(names(archive.read_dir("").unwrap()), ["a"]);
    let contents = Vec::from_iter(archive.entries().map(|entry| content(&archive, entry.unwrap().path())));
    assert_eq!(contents, [&b"plain"[..], b"above", b"absolute"]);
}

#[test]
fn lookups_agree_with_a_model_when_paths_repeat_in_any_order_over_many_pages() {
    let (random, long) = (&mut Random::new(1), "x".repeat(300));
    let parts = ["a", "a.b", "a-", "b", "é", &long];
    let (mut model, mut added) = (BTreeMap::new(), Vec::new());
    for number in 0..30_000 {
        let directory = Vec::from_iter((0..1 + random.below(3)).map(|_| parts[random.below(parts.len())])).join("/");
        added.push((format!("{directory}/f{}", random.below(200)), number.to_string()));
    }
    added[..20_000].sort_by_key(|(path, _)| path.replace('/', "\0"));
    let bytes =
        archive_with(|writer| added.iter().for_each(|(path, text)| writer.add_bytes(&file(path), text).unwrap()));
    model.extend(added);
    let mut children = BTreeMap::<&str, BTreeSet<&str>>::new();
    for path in model.keys().flat_map(|path| Path::new(path).ancestors()) {
        path.parent().iter().for_each(|parent| {
            _ = children.entry(parent.to_str().unwrap()).or_default().insert(path.to_str().unwrap())
        });
    }

    let archive = Archive::new(bytes.clone()).unwrap();
    for (number, (&directory, expected)) in children.iter().enumerate() {
        // An archive that has read no page yet must give the same answers.
        let asked = if number % 16 == 0 { Archive::new(bytes.clone()).unwrap() } else { archive.clone() };
        assert_eq!(asked.stat(directory).unwrap().kind, EntryKind::Directory);
        assert_eq!(names(asked.read_dir(directory).unwrap()), Vec::from_iter(expected.iter().copied()));
    }
    let archive = Archive::new(bytes.clone()).unwrap();
    assert!(model.iter().all(|(path, text)| content(&archive, path) == text.as_bytes()));
    let forgetful = Archive::new(bytes.clone()).unwrap();
    forgetful.set_index_cache_size(0);
    assert!(model.iter().step_by(500).all(|(path, text)| content(&forgetful, path) == text.as_bytes()));
    assert_eq!(names(forgetful.read_dir("a").unwrap()), Vec::from_iter(children["a"].iter().copied()));
    let entries = Vec::from_iter(archive.entries().map(Result::unwrap));
    assert!(entries.len() == model.len() && entries == listed(&bytes));
}

#[test]
fn one_file_of_a_million_takes_six_reads_and_each_further_block_one() {
    let large = Shape::Text.bytes(10 * BLOCK, 1);
    let name = |number: usize| format!("tree/{:03}/file-{number:07}.txt", number / 10_000);
    // A stride makes every page's range of paths cover nearly all others.
    for stride in [1, 387_419] {
        let (archive, storage) = Counted::open(archive_with(|writer| {
            writer.add_bytes(&file("large"), &large).unwrap();
            let numbers = (0..1_000_000).map(|place| place * stride % 1_000_000);
            numbers.for_each(|number| writer.add_bytes(&file(&name(number)), format!("{number:032}")).unwrap());
        }));
        assert_eq!(content(&archive, name(543_210)), format!("{:032}", 543_210).as_bytes());
        let reads = storage.take_reads();
        println!("stride {stride}: {reads:?}");
        assert!(reads.len() <= 6);

        let reader = archive.open_file("large").unwrap();
        storage.take_reads();
        let mut found = vec![0; large.len()];
        assert_eq!((reader.read_at(0, &mut found).unwrap(), storage.take_reads().len()), (large.len(), 10));
        assert!(found == large);
    }
}

#[test]
fn listing_a_directory_passes_over_the_pages_that_lie_deeper() {
    let random = &mut Random::new(2);
    let mut paths = Vec::from_iter((0..100_000).map(|number| format!("{}/{:x}", number / 50_000, random.word())));
    paths.sort();
    let (archive, storage) =
        Counted::open(archive_with(|writer| paths.iter().for_each(|path| writer.add_bytes(&file(path), "").unwrap())));
    storage.take_reads();
    assert_eq!(names(archive.read_dir("").unwrap()), ["0", "1"]);
    let pages = frames_of(&storage.bytes).into_iter().filter(|(kind, _)| *kind == ENTRY_PAGE);
    let largest_page = pages.map(|(_, frame)| frame.len() as u64).max().unwrap();
    let read: u64 = storage.take_reads().iter().map(|read| read.end - read.start).sum();
    assert!((1..2 * largest_page).contains(&read), "{read}");
}

#[test]
fn reading_a_tree_in_order_decodes_each_block_once_though_the_cache_is_far_smaller() {
    let (sandbox, random) = (Sandbox::new(), &mut Random::new(3));
    for number in 0..1500 {
        let size = if number % 50 == 0 { 3 * BLOCK } else { 300 + random.below(3000) };
        // Some files come again much later, as a licence does in each package.
        let seed = if number % 100 == 7 { 7 } else { number };
        let bytes = Shape::Random.bytes(if seed == 7 { 2000 } else { size }, seed);
        sandbox.write(format!("tree/{:02}/{number}", number / 30), bytes);
    }
    sandbox.shell("ln tree/00/0 tree/link && tar --sort=name -cf tree.tar tree").exits(0);
    sandbox.run("from-tar tree.tar tar.wpk --block-size 4K").exits(0);
    for bytes in [archive_of_tree(&sandbox), sandbox.read("tar.wpk")] {
        let (archive, storage) = Counted::open(bytes);
        archive.set_cache_size(256 << 10);
        storage.take_reads();
        for entry in archive.entries().map(Result::unwrap).filter(|entry| entry.kind == EntryKind::File) {
            assert!(content(&archive, entry.path()) == fs::read(sandbox.path(entry.path())).unwrap());
        }
        let reads = storage.take_block_reads();
        assert!(reads.len() > 500 && reads.iter().all(|&count| count == 1), "{reads:?}");

        content(&archive, "tree/01/40");
        assert_eq!(storage.take_reads().len(), 1, "the cache is bounded, so an early block has left it");
    }
}

#[test]
fn many_threads_read_at_any_offset_and_share_each_block() {
    let mut data = Shape::Random.bytes(200 * BLOCK + 17, 4);
    data[50 * BLOCK - 100..60 * BLOCK + 100].fill(0);
    let (archive, storage) = Counted::open(archive_with(|writer| writer.add_bytes(&file("f"), &data).unwrap()));
    let (reader, start) = (archive.open_file("f").unwrap(), Barrier::new(8));
    let read_on_many_threads = || {
        let read = |seed| {
            let random = &mut Random::new(seed);
            start.wait();
            for offset in (0..data.len()).step_by(BLOCK).chain([data.len(), data.len() + 1]) {
                let mut found = vec![1; BLOCK + random.below(BLOCK)];
                let expected = &data[offset.min(data.len())..(offset + found.len()).min(data.len())];
                let size = reader.read_at(offset as u64, &mut found).unwrap();
                assert!(found[..size] == *expected);
            }
        };
        thread::scope(|scope| (0..8).for_each(|seed| _ = scope.spawn(move || read(seed))));
    };
    storage.take_reads();
    read_on_many_threads();
    assert_eq!(BTreeSet::from_iter(storage.take_block_reads()), [1].into());
    archive.set_cache_size(0);
    read_on_many_threads();
    assert!(storage.take_block_reads().iter().all(|&count| count > 0));
    assert_eq!(reader.read_at(u64::MAX, &mut [0; 9]).unwrap(), 0);
}

#[test]
fn kept_index_pages_stay_within_their_limit() {
    let (random, mut paths) = (&mut Random::new(5), Vec::new());
    paths.extend((0..60_000).map(|_| format!("{:016x}", random.word())));
    paths.sort();
    let (archive, storage) =
        Counted::open(archive_with(|writer| paths.iter().for_each(|path| writer.add_bytes(&file(path), "").unwrap())));
    let reads_for_all = || {
        storage.take_reads();
        paths.iter().for_each(|path| assert_eq!(archive.stat(path).unwrap().path(), Path::new(path)));
        storage.take_reads().len()
    };
    let first = reads_for_all();
    assert!((12..=15).contains(&first) && reads_for_all() == 0, "{first}");
    archive.set_index_cache_size(4 << 20);
    assert_eq!([reads_for_all(), reads_for_all()], [first; 2]);
}

#[test]
fn a_long_chain_of_links_leads_to_its_first_name_from_every_link() {
    let name = |number: usize| format!("{number:06}");
    let archive = Archive::new(archive_with(|writer| {
        writer.add_bytes(&file(&name(0)), "content").unwrap();
        (1..100_000).for_each(|number| writer.add_hard_link(name(number), name(number - 1)).unwrap());
    }));
    let archive = archive.unwrap();
    for number in (1..100_000).rev() {
        assert_eq!(archive.stat(name(number)).unwrap().hard_link(), Some(Path::new("000000")));
        assert_eq!(content(&archive, name(number)), b"content");
    }
}

#[test]
fn a_reader_outlives_its_archive_and_moves_to_another_thread() {
    let archive = Archive::new(archive_of(&[Member::File("a", "abcdef")])).unwrap();
    let mut reader = archive.open_file("a").unwrap();
    drop(archive);
    let tail = thread::spawn(move || reader.seek(SeekFrom::End(-2)).and_then(|_| io::read_to_string(reader)));
    assert_eq!(tail.join().unwrap().unwrap(), "ef");
}

#[test]
fn damage_fails_only_the_calls_that_need_the_damaged_part() {
    let name = |number: usize| format!("{number:05}");
    let whole = archive_with(|writer| {
        (0..9000).for_each(|number| writer.add_bytes(&file(&name(number)), name(number)).unwrap())
    });
    for kind in [BLOCK_FRAME, ENTRY_PAGE] {
        let mut bytes = whole.clone();
        bytes[frames_of(&whole).into_iter().find(|frame| frame.0 == kind).unwrap().1.end - 1] ^= 1;
        let sandbox = Sandbox::new();
        sandbox.write("a.wpk", &bytes);
        assert_eq!(matches!(Archive::open(sandbox.path("a.wpk")), Err(Error::Damaged { .. })), kind == ENTRY_PAGE);
        let archive = Archive::new(bytes).unwrap();
        for _ in 0..2 {
            let read = archive.open_file(name(0)).and_then(|reader| reader.read_at(0, &mut [0; 5]));
            assert!(matches!(read, Err(Error::Damaged { .. })), "{read:?}");
        }
        assert_eq!(content(&archive, name(8999)), b"08999");
        let entries = Vec::from_iter(archive.entries());
        match kind {
            ENTRY_PAGE => assert!(matches!(entries[..], [Err(Error::Damaged { .. })])),
            _ => assert_eq!(entries.iter().flatten().count(), 9000),
        }
    }
}

#[test]
fn no_changed_byte_gives_wrong_content() {
    let files = [("a", Shape::Text.bytes(700, 1)), ("b/c", Shape::Text.bytes(2 * BLOCK + 1, 2))];
    let whole =
        archive_with(|writer| files.iter().for_each(|(path, bytes)| writer.add_bytes(&file(path), bytes).unwrap()));
    let mut failures = 0;
    for place in 0..whole.len() {
        let mut bytes = whole.clone();
        bytes[place] ^= 0x10;
        let read = Archive::new(bytes).and_then(|archive| {
            assert_eq!(archive.entries().collect::<Result<Vec<_>, _>>()?.len(), files.len());
            files.iter().try_for_each(|(path, expected)| {
                let mut found = Vec::new();
                archive.open_file(path)?.read_to_end(&mut found)?;
                assert!(found == *expected, "{place}");
                Ok(())
            })
        });
        assert!(matches!(read, Ok(()) | Err(Error::Damaged { .. })), "{place}: {read:?}");
        failures += usize::from(read.is_err());
    }
    assert!(failures > whole.len() / 2);
}
