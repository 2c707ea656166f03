//! The same jobs on every kind of storage, and on sinks of the caller's own.

use std::io::{self, ErrorKind, Read, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Mutex;

use crate::common::Sandbox;
use crate::common::shapes::Shape;
use warpack::{
    Archive, CreateOptions, Entry, EntryKind, Error, ExtractOptions, FileStorage, Input, Notice, Output, ReadOptions,
    Setting, SharedBytes, Sink, Storage,
};

fn silent(notice: Notice) {
    panic!("{notice}");
}

/// Gives a few bytes at a time, is interrupted now and then, and may pose as a stream.
struct Trickle<'a> {
    bytes: &'a [u8],
    is_stream: bool,
    /// The number of calls, and where the last read ended.
    state: Mutex<(u64, u64)>,
}

impl Storage for Trickle<'_> {
    fn size(&self) -> Option<u64> {
        self.bytes.size().filter(|_| !self.is_stream)
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        let (calls, end) = &mut *self.state.lock().unwrap();
        assert!(!self.is_stream || offset == *end, "a stream was read at {offset}, not {end}");
        *calls += 1;
        if *calls % 5 == 0 {
            return Err(ErrorKind::Interrupted.into());
        }
        let size = out.len().min(1 + *calls as usize % 1000);
        self.bytes.read_at(offset, &mut out[..size]).inspect(|&size| *end = offset + size as u64)
    }
}

#[test]
fn every_job_gives_the_same_on_a_file_a_pipe_memory_and_storage_of_the_callers_own() {
    let sandbox = Sandbox::new();
    sandbox.make_tree(4096);
    sandbox.shell("warpack create a.wpk tree --block-size 4K && head -c 70000 /dev/zero >> a.wpk").exits(0);
    let (path, bytes, options) = (sandbox.path("a.wpk"), sandbox.read("a.wpk"), &ReadOptions::default());
    let input = |kind: usize| match kind {
        0 => Input::path(&path),
        1 => Input::storage(FileStorage::open(&path).unwrap()),
        2 => Input::reader(&bytes[..]),
        3 => Input::storage(&bytes[..]),
        _ => Input::storage(Trickle { bytes: &bytes, is_stream: kind == 5, state: Mutex::default() }),
    };
    let notify = &mut |notice: Notice| assert!(!notice.is_warning(), "{notice}");
    for kind in 0..6 {
        let summary = warpack::verify(input(kind), options, notify).unwrap();
        assert_eq!(summary.archive_size, bytes.len() as u64 - 70_000);
        let mut count = 0;
        warpack::list(input(kind), options, notify, &mut |_| {
            count += 1;
            ControlFlow::Continue(())
        })
        .unwrap();
        assert_eq!((count, summary.entries as usize), (1 + sandbox.names("tree").len(), count));

        let mut part = Vec::new();
        warpack::cat(input(kind), "tree/zz-copy".as_ref(), 4000..5000, &mut part, options, notify).unwrap();
        assert_eq!(part, sandbox.read("tree/zz-copy")[4000..5000]);
        warpack::extract(input(kind), &sandbox.path(kind.to_string()), &Default::default(), notify).unwrap();
        sandbox.assert_same("tree", &format!("{kind}/tree"));
    }
}

/// Answers each read that starts within `failing` with `answer`.
struct Faulty {
    bytes: Vec<u8>,
    failing: std::ops::Range<u64>,
    answer: fn(usize) -> io::Result<usize>,
}

impl Storage for Faulty {
    fn size(&self) -> Option<u64> {
        self.bytes.size()
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        if self.failing.contains(&offset) { (self.answer)(out.len()) } else { self.bytes.read_at(offset, out) }
    }

    fn name(&self) -> PathBuf {
        "remote:a.wpk".into()
    }
}

fn write_file(output: Output, content: impl Read + Send, options: &CreateOptions) -> warpack::Result<()> {
    let entry = Entry::new("f", EntryKind::File);
    warpack::build(output, options, &mut silent, |builder| builder.add(&entry, content)).map(drop)
}

#[test]
fn a_failure_of_the_storage_keeps_its_kind_and_names_the_storage() {
    let mut bytes = Vec::new();
    write_file(Output::writer(&mut bytes), &Shape::Random.bytes(200_000, 1)[..], &Default::default()).unwrap();
    let failures = |answer| {
        let faulty = || Faulty { bytes: bytes.clone(), failing: 1..100_000, answer };
        let read = Archive::new(faulty()).unwrap().open_file("f").unwrap().read(&mut [0]).unwrap_err();
        let verified = warpack::verify(Input::storage(faulty()), &Default::default(), &mut |_| {}).unwrap_err();
        assert!([read.to_string(), verified.to_string()].iter().all(|text| text.starts_with("remote:a.wpk: ")));
        [read.kind(), io::Error::from(verified).kind()]
    };
    assert_eq!(failures(|_| Err(ErrorKind::TimedOut.into())), [ErrorKind::TimedOut; 2]);
    assert_eq!(failures(|_| Err(ErrorKind::UnexpectedEof.into())), [ErrorKind::UnexpectedEof; 2]);
    assert_eq!(failures(|_| Ok(0)), [ErrorKind::InvalidData; 2]);
    assert_eq!(failures(|wanted| Ok(wanted + 1)), [ErrorKind::Other; 2]);

    let unreadable =
        Faulty { bytes: bytes.clone(), failing: 0..u64::MAX, answer: |_| Err(io::Error::from_raw_os_error(libc::EIO)) };
    assert!(Archive::new(unreadable).unwrap_err().to_string().ends_with("the disk cannot read it"));
    let stream = Trickle { bytes: bytes.leak(), is_stream: true, state: Mutex::default() };
    assert_eq!(io::Error::from(Archive::new(stream).unwrap_err()).kind(), ErrorKind::NotSeekable);
    assert_eq!(io::Error::from(FileStorage::open("/dev/null").unwrap_err()).kind(), ErrorKind::NotSeekable);
}

/// Keeps all that it is given until the commit, as an upload in parts might.
#[derive(Default)]
struct Upload {
    parts: Vec<SharedBytes>,
    shared_parts: usize,
    committed: Option<(Vec<u8>, bool)>,
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.parts.push(std::sync::Arc::new(bytes.to_vec()));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Sink for Upload {
    fn write_shared(&mut self, bytes: SharedBytes) -> io::Result<()> {
        self.shared_parts += 1;
        self.parts.push(bytes);
        Ok(())
    }

    fn commit(&mut self, sync: bool) -> io::Result<()> {
        self.committed = Some((self.parts.iter().flat_map(|part| (**part).as_ref()).copied().collect(), sync));
        Ok(())
    }
}

#[test]
fn a_sink_may_keep_every_block_and_is_committed_only_when_the_archive_is_whole() {
    let (content, mut options) = (Shape::Random.bytes(40 << 18, 2), CreateOptions::default());
    (options.compression.block_size, options.sync) = (Some(warpack::BlockSize::new(1 << 18).unwrap()), true);
    let (mut expected, mut upload) = (Vec::new(), Upload::default());
    write_file(Output::writer(&mut expected), &content[..], &options).unwrap();
    write_file(Output::sink(&mut upload), &content[..], &options).unwrap();
    assert!(upload.committed == Some((expected, true)) && upload.shared_parts > 30);

    let mut upload = Upload::default();
    let failing = content.chain(std::fs::File::open(".").unwrap());
    assert!(matches!(write_file(Output::sink(&mut upload), failing, &options), Err(Error::Io { .. })));
    assert!(upload.committed.is_none() && !upload.parts.is_empty());
}

#[test]
fn errors_pass_through_io_errors_unchanged() {
    let back = Error::from(io::Error::from(Error::NotFound("a".into())));
    assert!(matches!(back, Error::NotFound(path) if path == *"a"));
    let foreign = Error::from(io::Error::new(ErrorKind::TimedOut, "no answer"));
    assert_eq!(foreign.to_string(), "cannot read or write: no answer");
    assert_eq!(io::Error::from(foreign).to_string(), "no answer");
    assert_eq!(io::Error::from(Error::from(io::Error::from_raw_os_error(2))).raw_os_error(), Some(2));
    assert_eq!(io::Error::from(Archive::new(vec![1; 999]).unwrap_err()).kind(), ErrorKind::InvalidData);
}

#[test]
fn errors_and_notices_tell_their_setting_and_name_no_flag() {
    let (sandbox, mut bytes, mut options) = (Sandbox::new(), Vec::new(), CreateOptions::default());
    write_file(Output::writer(&mut bytes), &b"content"[..], &options).unwrap();
    options.engine.memory = Some(1);
    let error = write_file(Output::writer(io::sink()), io::empty(), &options).unwrap_err();
    let mut said = vec![(error.setting(), error.to_string())];
    for max_size in [Some(1), None, None] {
        let mut options = ExtractOptions::default();
        options.max_size = max_size;
        let notify = &mut |notice: Notice| said.push((notice.setting(), notice.to_string()));
        let extracted = warpack::extract(Input::storage(&bytes), &sandbox.path("."), &options, notify);
        said.extend(extracted.err().map(|error| (error.setting(), error.to_string())));
    }
    let (settings, texts): (Vec<_>, String) = said.into_iter().unzip();
    assert_eq!(settings, [Setting::Memory, Setting::MaxSize, Setting::Existing].map(Some));
    assert!(!texts.contains("--"), "{texts}");
}
