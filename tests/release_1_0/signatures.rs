//! Every public item, with its type. These checks pass by compiling.

use std::ffi::OsString;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io::{self, Read, Seek, Write};
use std::num::NonZeroUsize;
use std::ops::{ControlFlow, Range};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use warpack::{
    Activity, Analysis, Archive, ArchiveInfo, Attribute, BlockInfo, BlockSize, Builder, Codec, Compression, Control,
    CreateOptions, Damage, DeviceChoice, DeviceInfo, DeviceKind, DeviceNumber, DeviceUsage, Difference, DifferenceKind,
    EngineOptions, Entries, Entry, EntryKind, Error, Existing, ExtractOptions, FileState, Input, Level, Measurement,
    MemberReader, Notice, NoticeKind, Output, Owner, Progress, ReadOptions, Result, Severity, Speeds, Summary,
    Timestamp, ToTarOptions, Usage, WalkOptions,
};

type Notify<'a> = &'a mut dyn FnMut(Notice);

/// Checks that each of the types has all of the bounds.
macro_rules! implement {
    ([$($type:ty),+ $(,)?]: $($bounds:tt)+) => {
        const _: () = {
            fn check<T: $($bounds)+>() {}
            fn check_all<'a, 'b: 'a>() {
                $(check::<$type>();)+
            }
        };
    };
}

/// Checks that each field can be written and moved out, and has exactly this type.
macro_rules! fields {
    ($($owner:ty { $($field:ident: $type:ty),+ $(,)? })+) => {
        $($(
            const _: fn(&mut $owner) -> *mut $type = |owner| &raw mut owner.$field;
            const _: fn($owner) -> $type = |owner| owner.$field;
        )+)+
    };
}

const _: fn(Input, &Path, &ExtractOptions, Notify) -> Result<Summary> = warpack::extract;
const _: fn(Input, &ReadOptions, Notify) -> Result<Summary> = warpack::verify;
const _: fn(Input, &Path, &ReadOptions, Notify, &mut dyn FnMut(Difference)) -> Result<Summary> = warpack::compare;
const _: fn(Input, &ReadOptions, Notify, &mut dyn FnMut(&Entry) -> ControlFlow<()>) -> Result<()> = warpack::list;
const _: fn(Input, &Path, Range<u64>, &mut dyn Write, &ReadOptions, Notify) -> Result<()> = warpack::cat;
const _: fn(Input, &ReadOptions, &mut dyn FnMut(&BlockInfo)) -> Result<ArchiveInfo> = warpack::info;
const _: fn(Input, Output, &CreateOptions, Notify) -> Result<Summary> = warpack::from_tar;
const _: fn(Input, Output, &ToTarOptions, Notify) -> Result<Summary> = warpack::to_tar;
const _: fn(&[u8], Compression, EngineOptions) -> Result<Measurement> = warpack::bench;
const _: fn() -> &'static [DeviceInfo] = warpack::devices;

const _: fn(&Analysis) -> u64 = Analysis::sample_size;
const _: fn(&Analysis) -> f64 = Analysis::entropy;
const _: fn(u64) -> Result<BlockSize> = BlockSize::new;
const _: fn(BlockSize) -> usize = BlockSize::get;
const _: &[Codec] = Codec::ALL;
const _: fn(Codec) -> &'static str = Codec::name;
const _: [fn(&Control); 2] = [Control::cancel, Control::abandon];
const _: fn(&Control) -> bool = Control::is_cancelled;
const _: fn(&Control) -> Progress = Control::progress;
const _: fn(&Entry) -> &Path = Entry::path;
const _: fn(&Entry) -> Option<&Path> = Entry::hard_link;
const _: fn(u8) -> Result<Level> = Level::new;
const _: fn(Level) -> u8 = Level::get;
const _: fn(&Notice) -> Severity = Notice::severity;

const _: fn(Result<u8>) -> std::result::Result<u8, Error> = |result| result;
const _: fn(Result<u8, ()>) -> std::result::Result<u8, ()> = |result| result;

/// The generic functions take any type that has these bounds.
fn generic_functions<P, T, Fill, Visit>()
where
    P: AsRef<Path>,
    Fill: FnOnce(&mut Builder<'_>) -> Result<()> + Send,
    Visit: FnOnce(&mut Entries<'_, '_>) -> Result<T>,
{
    let _: fn(Output, &[P], &CreateOptions, Notify) -> Result<Summary> = warpack::create;
    let _: fn(Output, &CreateOptions, Notify, Fill) -> Result<Summary> = warpack::build;
    let _: fn(Input, &ReadOptions, Notify, Visit) -> Result<T> = warpack::read::<T>;
    let _: fn(&[P], &CreateOptions, Notify) -> Result<Analysis> = warpack::analyze;
    let _: fn(P) -> Result<Archive> = Archive::open;
    let _: for<'a> fn(&'a Archive, P) -> Result<Option<MemberReader<'a>>> = Archive::member;
}

fn generic_constructors<'a, P, Q, R, W>()
where
    P: AsRef<Path> + ?Sized + 'a,
    Q: Into<PathBuf>,
    R: Read + Send + 'a,
    W: Write + 'a,
{
    let _: fn(&'a P) -> Input<'a> = Input::path;
    let _: fn(R) -> Input<'a> = Input::reader;
    let _: fn(&'a P) -> Output<'a> = Output::path;
    let _: fn(W) -> Output<'a> = Output::writer;
    let _: fn(Q, EntryKind) -> Entry = Entry::new;
    let _: fn(Q, &'static str, io::Error) -> Error = Error::io;
}

fn methods_of_borrowing_types<'a, 'b: 'a, P: AsRef<Path>, R: Read>() {
    let _: fn(&mut Builder<'a>, &[P]) -> Result<()> = Builder::add_paths;
    let _: fn(&mut Builder<'a>, &Entry, R) -> Result<()> = Builder::add;
    let _: fn(&mut Entries<'a, 'b>) -> Result<Option<Entry>> = Entries::next_entry;
    let _: for<'c> fn(&'c MemberReader<'a>) -> &'c Entry = MemberReader::entry;
}

fn escaped(path: &Path) -> impl Display + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {
    warpack::escaped(path)
}

/// The borrowing types that a program can own are covariant.
fn lifetimes_can_be_shortened<'short, 'long: 'short>(
    values: (Input<'long>, Output<'long>, MemberReader<'long>),
) -> (Input<'short>, Output<'short>, MemberReader<'short>) {
    values
}

/// A reader that is no longer used does not keep its archive borrowed.
fn an_archive_can_be_moved_before_its_reader_is_dropped(archive: Archive) -> Archive {
    let _reader = archive.member("name");
    archive
}

fields! {
    Analysis { files: u64, data_size: u64, histogram: [u64; 256], compressed_sizes: Vec<(Codec, u64)> }
    ArchiveInfo { format_version: u32, block_size: u64, entries: u64, data_size: u64, archive_size: u64 }
    Attribute { name: OsString, value: Vec<u8> }
    BlockInfo {
        offset: u64, original_size: u64, compressed_size: u64, checksum: u32, stages: Vec<Codec>,
        element_width: Option<usize>, splits: usize,
    }
    Compression { codec: Codec, level: Level, block_size: Option<BlockSize> }
    CreateOptions {
        engine: EngineOptions, compression: Compression, walk: WalkOptions, stdin_name: Option<PathBuf>,
        overwrite: bool, sync: bool, verify: bool, no_mmap: bool, no_dedup: bool, reproducible: Option<i64>,
        control: Control,
    }
    Damage { offset: u64, reason: &'static str }
    DeviceInfo {
        name: String, platform: String, kind: DeviceKind, memory: u64, compute_units: u32,
        unusable: Option<&'static str>,
    }
    DeviceNumber { major: u32, minor: u32 }
    DeviceUsage { name: String, blocks: u64, failure: Option<String> }
    Difference { path: PathBuf, kind: DifferenceKind }
    EngineOptions {
        device: DeviceChoice, threads: Option<NonZeroUsize>, memory: Option<u64>, device_memory: Option<u64>,
    }
    Entry {
        kind: EntryKind, mode: u32, modified: Timestamp, size: u64, state: FileState, owner: Option<Arc<Owner>>,
        attributes: Vec<Attribute>,
    }
    ExtractOptions {
        read: ReadOptions, existing: Existing, preserve_all: bool, numeric_owner: bool, keep_damaged: bool,
        max_size: Option<u64>, strip_components: usize, sync: bool,
    }
    Measurement {
        device: Option<String>, threads: usize, size: u64, compressed_size: u64, resident: Speeds,
        host_to_host: Speeds, decoding_scratch: Option<u64>,
    }
    Notice { path: PathBuf, kind: NoticeKind }
    Owner { uid: u32, gid: u32, user: OsString, group: OsString }
    Progress { entries: u64, bytes: u64, total_bytes: Option<u64> }
    ReadOptions {
        engine: EngineOptions, selectors: Vec<PathBuf>, exclude: Vec<String>, temp_dir: Option<PathBuf>,
        control: Control,
    }
    Speeds { encode: f64, decode: f64 }
    Summary { entries: u64, data_size: u64, archive_size: u64, usage: Usage }
    Timestamp { seconds: i64, nanoseconds: u32 }
    ToTarOptions { read: ReadOptions, overwrite: bool, sync: bool }
    Usage { threads: usize, devices: Vec<DeviceUsage>, busy: Vec<(Activity, Duration)> }
    WalkOptions {
        directory: Option<PathBuf>, exclude: Vec<String>, gitignore: bool, no_recursion: bool, dereference: bool,
        one_file_system: bool,
    }
}

// These four are exhaustive, so they can gain no field.
const _: fn(OsString, Vec<u8>) -> Attribute = |name, value| Attribute { name, value };
const _: fn(OsString, OsString) -> Owner = |user, group| Owner { uid: 0, gid: 0, user, group };
const _: DeviceNumber = DeviceNumber { major: 0, minor: 0 };
const _: Timestamp = Timestamp { seconds: 0, nanoseconds: 0 };

/// Checks that each variant can be made and matched, and holds exactly these types.
macro_rules! variants {
    ($($enum:ident { $($variant:ident $(($($type:ty),+))?),+ $(,)? })+) => {
        $($(variants!($enum::$variant $(($($type),+))?);)+)+
    };
    ($enum:ident::$variant:ident) => {
        const _: fn() = || drop($enum::$variant);
        const _: fn(&$enum) -> bool = |value| matches!(value, $enum::$variant);
    };
    ($enum:ident::$variant:ident($($type:ty),+)) => {
        const _: fn($($type),+) -> $enum = $enum::$variant;
        const _: fn(&$enum) -> bool = |value| matches!(value, $enum::$variant(..));
    };
}

variants! {
    Activity { Scan, Read, CpuCoding, Upload, Kernels, Download, Check, Write }
    Codec { Auto, Store, Huffman, Lz, Symbols, Bitpack, Planes }
    DeviceChoice { Auto, Cpu, Gpu, OpenCl, OpenClNumber(usize) }
    DeviceKind { Cpu, Accelerator, Gpu }
    DifferenceKind { Missing, NotArchived }
    EntryKind { File, Directory, Symlink(PathBuf), Fifo, CharacterDevice(DeviceNumber), BlockDevice(DeviceNumber) }
    Error { Usage(String), Exists(PathBuf), Device(String), Cancelled }
    Existing { Report, Skip, Overwrite }
    FileState { Whole, Changed, Incomplete }
    Input { StandardInput }
    NoticeKind {
        Unreadable(io::Error), Unlistable(io::Error), ReadFailed(io::Error), AttributesLeftOut(io::Error),
        Skipped(&'static str), Socket, IsTheArchive, Changed, Incomplete, Exists, Refused(&'static str), NotPreserved,
        NotHeld(&'static str, io::Error), WriteFailed(io::Error), NoMatch, AlsoTakenAsGlob, Damaged(Damage),
        Lost(Vec<Range<u64>>), Salvaged(PathBuf), TrailingData,
    }
    Output { StandardOutput }
    Severity { Remark, Inexact, Failure, Damage }
}

const _: () = assert!(FileState::Whole as u8 == 0 && FileState::Changed as u8 == 1 && FileState::Incomplete as u8 == 2);

/// These variants can be matched but not made.
fn non_exhaustive_variants<'a>(error: Error, difference: DifferenceKind, input: Input<'a>, output: Output<'a>) {
    match error {
        Error::Io { path, action, source, .. } => drop::<(PathBuf, &'static str, io::Error)>((path, action, source)),
        Error::NotAnArchive { path, expected, found, .. } => {
            drop::<(PathBuf, &'static str, Option<&'static str>)>((path, expected, found))
        }
        Error::Unsupported { path, needs, .. } => drop::<(PathBuf, String)>((path, needs)),
        Error::Damaged { path, damage, .. } => drop::<(PathBuf, Damage)>((path, damage)),
        Error::TooLarge { path, limit, .. } => drop::<(PathBuf, u64)>((path, limit)),
        _ => {}
    }
    match difference {
        DifferenceKind::Differs { parts, .. } => drop::<Vec<&'static str>>(parts),
        DifferenceKind::Unreadable { source, .. } => drop::<io::Error>(source),
        _ => {}
    }
    match input {
        Input::Path { 0: path, .. } => drop::<&'a Path>(path),
        Input::Reader { 0: reader, .. } => drop::<Box<dyn Read + Send + 'a>>(reader),
        _ => {}
    }
    match output {
        Output::Path { 0: path, .. } => drop::<&'a Path>(path),
        Output::Writer { 0: writer, .. } => drop::<Box<dyn Write + 'a>>(writer),
        _ => {}
    }
}

implement!([
    Activity, Analysis, ArchiveInfo, Attribute, BlockInfo, BlockSize, Codec, Compression, Control, CreateOptions,
    Damage, DeviceChoice, DeviceInfo, DeviceKind, DeviceNumber, DeviceUsage, EngineOptions, Entry, EntryKind, Existing,
    ExtractOptions, FileState, Level, Measurement, Owner, Progress, ReadOptions, Severity, Speeds, Summary, Timestamp,
    ToTarOptions, Usage, WalkOptions,
]: Clone + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static);
implement!([Difference, DifferenceKind, Error, Notice, NoticeKind]: Debug + Send + Sync + Unpin + 'static);
implement!([Archive]: Send + Sync + Unpin + 'static);
implement!([MemberReader<'a>]: Read + Seek + Send + Sync + Unpin);
implement!([Builder<'a>]: Send + Sync + Unpin);
implement!([Entries<'a, 'b>]: Read + Unpin);
implement!([Input<'a>]: Send + Unpin);
implement!([Output<'a>]: Unpin);

implement!([
    Activity, BlockSize, Codec, Compression, Damage, DeviceChoice, DeviceKind, DeviceNumber, EngineOptions, Existing,
    FileState, Level, Progress, Severity, Speeds, Timestamp,
]: Copy);
implement!([
    Codec, Compression, Control, CreateOptions, DeviceChoice, DeviceNumber, EngineOptions, Existing, ExtractOptions,
    FileState, Level, Owner, ReadOptions, Timestamp, ToTarOptions, WalkOptions,
]: Default);
implement!([
    Activity, Attribute, BlockSize, Codec, Damage, DeviceChoice, DeviceKind, DeviceNumber, Entry, EntryKind, Existing,
    FileState, Level, Owner, Progress, Severity, Timestamp,
]: Eq);
implement!([Attribute, DeviceKind, FileState, Severity, Timestamp]: Ord);
implement!([Attribute, DeviceNumber, Entry, EntryKind, FileState, Owner, Timestamp]: Hash);
implement!([Activity, Damage, DeviceChoice, Difference, Error, Notice]: Display);
implement!([Codec, DeviceChoice, Level]: FromStr<Err = Error>);
implement!([Damage, Error]: std::error::Error);
implement!([io::Error]: From<Error>);
implement!([NoticeKind]: From<io::Error> + From<rustix::io::Errno>);
