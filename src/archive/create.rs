//! Reads what the planner dealt out, has it encoded, and writes the frames.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::plan::{Group, Plan, Planner};
use super::writer::ArchiveWriter;
use super::{Output, Summary};
use crate::codec::{Coding, CpuEngine};
use crate::error::IoContext;
use crate::format::block::BlockHeader;
use crate::format::entries::EntryTable;
use crate::format::header::Trailer;
use crate::fs::source::{Reading, SourceFile};
use crate::fs::target::Target;
use crate::fs::walk::Found;
use crate::fs::{roots, walk};
use crate::pipeline::{self, Activity, Engines, Outcome, Slot, Work};
use crate::{Compression, CreateOptions, FileState, Notice, NoticeKind, Result};

/// Archives `paths`, each with everything under it.
///
/// What cannot be stored exactly is passed to `notify`, in order, and the job goes on.
pub fn create(
    output: Output,
    paths: &[impl AsRef<Path>],
    options: &CreateOptions,
    notify: &mut dyn FnMut(Notice),
) -> Result<Summary> {
    let roots = roots::resolve(options.directory.as_deref(), &paths.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
    let target = match output {
        Output::Path(path) => Target::at(path, options.overwrite)?,
        Output::StandardOutput => Target::standard_output()?,
    };
    let engines = Engines::open(options.engine)?;
    let block_size = options.compression.block_bytes();
    let writer = ArchiveWriter::new(BufWriter::with_capacity(64 << 10, &target.file), block_size);
    let mut collector = Collector { writer: writer.or_cannot("write", &target.name)?, open_trouble: None, notify };

    let usage = pipeline::run(
        &engines,
        block_size,
        &Encoding(options.compression),
        |feed| {
            let mut planner = Planner::new(feed, block_size);
            roots.iter().try_for_each(|root| walk::walk(root, &target.exclusions, |found| planner.add(found)))?;
            planner.end_group()
        },
        |job, slot| collector.collect(job, slot).or_cannot("write", &target.name),
    )?;
    let trailer = collector.finish().or_cannot("write", &target.name)?;
    target.commit().map(|()| Summary::new(trailer, usage))
}

/// A plan, and then what came of it.
#[derive(Default)]
struct Job {
    plan: Option<Plan>,
    notices: Vec<Notice>,
    table: Option<(EntryTable, Vec<u8>)>,
    block: Option<BlockHeader>,
    body_crc: u32,
    piece_trouble: Option<Trouble>,
    /// The source of the open file, if this is its last piece.
    closes: Option<PathBuf>,
}

impl From<Plan> for Job {
    fn from(plan: Plan) -> Self {
        Self { plan: Some(plan), ..Self::default() }
    }
}

/// Why a file is not whole.
struct Trouble(FileState, NoticeKind);

impl Trouble {
    fn of(reading: Reading) -> Option<Self> {
        match reading.error {
            Some(error) => Some(Self(FileState::Incomplete, NoticeKind::ReadFailed(error))),
            None => reading.changed.then_some(Self(FileState::Changed, NoticeKind::Changed)),
        }
    }
}

struct Encoding(Compression);

impl Work for Encoding {
    type Job = Job;

    fn activities(&self) -> [Activity; 4] {
        [Activity::Scan, Activity::Read, Activity::Check, Activity::Write]
    }

    fn load(&self, job: &mut Job, slot: &mut Slot, engine: &mut CpuEngine) -> Result<()> {
        match job.plan.take() {
            None => {}
            Some(Plan::Group(group)) => load_group(group, job, slot, engine),
            Some(Plan::Piece { file, offset, size, is_last }) => {
                let room = slot.resize(size);
                let mut reading = file.source.read(offset, room);
                if reading.size < size {
                    // Later pieces may be written already, so this one keeps its size.
                    room[reading.size..].fill(0);
                    reading.error.get_or_insert_with(|| io::Error::other("it shrank while it was being archived"));
                }
                (job.piece_trouble, job.closes) = (Trouble::of(reading), is_last.then(|| file.path.clone()));
            }
            Some(Plan::ReadPiece { file, reading, is_last }) => {
                (job.piece_trouble, job.closes) = (Trouble::of(reading), is_last.then(|| file.path.clone()));
            }
        }
        let original = slot.bytes();
        if !original.is_empty() {
            let original_crc = crc32fast::hash(original);
            job.block = Some(BlockHeader { original_size: original.len(), original_crc, coding: Coding::STORED });
            slot.order_encode(engine.plan(self.0, original));
        }
        Ok(())
    }

    fn unload(&self, job: &mut Job, slot: &Slot) -> Result<()> {
        match (&mut job.block, slot.outcome()) {
            (Some(block), Outcome::Encoded(coding)) => {
                (block.coding, job.body_crc) = (coding, crc32fast::hash(slot.bytes()))
            }
            (Some(block), _) => job.body_crc = block.original_crc,
            (None, _) => {}
        }
        Ok(())
    }
}

fn load_group(group: Group, job: &mut Job, slot: &mut Slot, engine: &mut CpuEngine) {
    job.notices = group.notices;
    let mut table = EntryTable { closed: Vec::with_capacity(group.members.len()), open: group.open };
    let mut filled = 0;
    for Found { mut entry, source, fingerprint } in group.members {
        if entry.size > 0 {
            let room = &mut slot.resize(filled + entry.size as usize)[filled..];
            let reading = match SourceFile::open(&source, fingerprint).map(|file| file.read(0, room)) {
                Err(error) | Ok(Reading { size: 0, error: Some(error), .. }) => {
                    job.notices.push(Notice::new(source, NoticeKind::Unreadable(error)));
                    continue;
                }
                Ok(reading) => reading,
            };
            entry.size = reading.size as u64;
            filled += reading.size;
            if let Some(Trouble(state, kind)) = Trouble::of(reading) {
                entry.state = state;
                job.notices.push(Notice::new(source, kind));
            }
        }
        table.closed.push(entry);
    }
    slot.resize(filled);
    if !table.is_empty() {
        let compressed = table.compress(engine);
        job.table = Some((table, compressed));
    }
}

struct Collector<'a, W> {
    writer: ArchiveWriter<W>,
    /// The worst that has happened to the open file so far.
    open_trouble: Option<Trouble>,
    notify: &'a mut dyn FnMut(Notice),
}

impl<W: Write> Collector<'_, W> {
    fn finish(self) -> io::Result<Trailer> {
        self.writer.finish()
    }

    fn collect(&mut self, job: Job, slot: &Slot) -> io::Result<()> {
        job.notices.into_iter().for_each(&mut *self.notify);
        if let Some((table, compressed)) = job.table {
            self.writer.entries(table, &compressed)?;
        }
        if let Some(header) = job.block {
            self.writer.block(header, slot.bytes(), job.body_crc)?;
        }
        self.open_trouble =
            job.piece_trouble.into_iter().chain(self.open_trouble.take()).max_by_key(|trouble| trouble.0);
        let Some(path) = job.closes else { return Ok(()) };
        let Some(Trouble(state, kind)) = self.open_trouble.take() else { return self.writer.close(FileState::Whole) };
        (self.notify)(Notice::new(path, kind));
        self.writer.close(state)
    }
}
