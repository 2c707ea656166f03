//! Writes an archive's entries as a PAX tar.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::compress::{Compression, Compressor};
use super::header::{Form, headers};
use super::links::Links;
use super::sparse::Map;
use super::written_paths::WrittenPaths;
use super::{BLOCK, padding};
use crate::archive::cat::copy;
use crate::error::IoContext;
use crate::fs::holes::ZEROS;
use crate::fs::target::Target;
use crate::read::reading::{Reading, Rereads};
use crate::read::record::{Inode, Member};
use crate::read::select::Selection;
use crate::{Entries, FileState, Input, Notice, Output, ReadOptions, Result, Summary};

/// A tar is padded to whole records of 20 blocks. GNU tar damages one that is not when it edits it.
const RECORD: u64 = 20 * BLOCK as u64;

/// Options of [`to_tar`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ToTarOptions {
    /// What to read, and how.
    pub read: ReadOptions,
    /// Whether the tar may replace a file.
    pub overwrite: bool,
    /// Returns only when the tar and its name are on the disk.
    pub sync: bool,
}

/// Writes the selected entries as a PAX tar.
///
/// A path that ends in `.gz`, `.tgz` or `.taz` gets gzip, and one in `.zst` or `.tzst` gets zstd. The ending of any
/// other compression is an [`Error::Usage`](crate::Error::Usage).
///
/// Of a damaged archive, no tar file is left, and a stream gets no end mark.
pub fn to_tar(input: Input, output: Output, options: &ToTarOptions, notify: &mut dyn FnMut(Notice)) -> Result<Summary> {
    let compression =
        if let Output::Path(path) = output { Compression::promised_by(path)? } else { Compression::Plain };
    let mut reading = Reading::open(input, &options.read, Selection::new(&options.read)?)?;
    reading.use_index()?;
    reading.rereads = Rereads::SharedOrSelected;
    let mut target = Target::open(output, options.overwrite, &reading.source.control)?;
    target.refuse_input(reading.source.place.as_ref())?;
    let name = target.name.clone();
    let out = target.writer(reading.engines.threads, reading.engines.spare_bytes.saturating_sub(compression.memory()));
    let mut tar = TarWriter {
        out: BufWriter::with_capacity(256 << 10, Compressor::new(compression, out).or_cannot("write", &name)?),
        name: &name,
        size: 0,
        links: Links::default(),
        paths: WrittenPaths::default(),
    };
    let ((), summary) = reading.in_order(notify, |entries| {
        while let Some(member) = entries.advance()?.cloned() {
            tar.add(entries, member)?;
        }
        Ok(())
    })?;
    tar.finish().or_cannot("write", &name)?;
    target.commit(options.sync).map(|()| summary)
}

struct TarWriter<'a, W: Write> {
    out: BufWriter<Compressor<W>>,
    name: &'a Path,
    /// How much has been written, before compression.
    size: u64,
    links: Links,
    paths: WrittenPaths,
}

impl<W: Write> TarWriter<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.size += bytes.len() as u64;
        self.out.write_all(bytes).or_cannot("write", self.name)
    }

    /// Writes the end mark, and fills its record.
    fn finish(mut self) -> io::Result<()> {
        let end = (self.size + 2 * BLOCK as u64).next_multiple_of(RECORD);
        self.out.write_all(&ZEROS[..(end - self.size) as usize])?;
        self.out.into_inner()?.finish()
    }

    fn add(&mut self, entries: &mut Entries, mut member: Member) -> Result<()> {
        if let Err(refusal) = self.paths.check(member.entry()) {
            (entries.decoded.ledger.notify)(Notice::new(member.entry().path(), refusal));
            return Ok(());
        }
        let mut has_map = entries.decoded.recall.knows_all() || member.holder.is_some();
        // A header must state the size, and a sparse file's map, before the data.
        if entries.is_open() && !has_map && (member.entry().size == 0 || member.row.is_hollow) {
            member = entries.set_aside()?.unwrap_or(member);
            entries.revisit(member.clone());
            has_map = true;
        }
        if member.entry().state == FileState::Incomplete || !entries.decoded.ledger.losses(&member).is_empty() {
            return Ok(());
        }
        // Where a symbolic link has cut off every earlier name, the content is written again.
        let target = self.links.target_for(&member, |name| self.paths.check_parents(name).is_ok());
        match target.map(|target| headers(member.entry(), Form::HardLink(target))) {
            Some(link) => self.write(&link)?,
            None => self.add_with_content(entries, &member, has_map)?,
        }

        let Some(member) = entries.finish()? else { return Ok(()) };
        if !entries.decoded.ledger.losses(&member).is_empty() {
            return Err(entries.loss());
        }
        entries.decoded.source.held_text.add(Inode::of(&member).map_or(0, |_| member.entry().name.len()))?;
        self.links.add(&member);
        self.paths.add(member.entry());
        Ok(())
    }

    fn add_with_content(&mut self, entries: &mut Entries, member: &Member, has_map: bool) -> Result<()> {
        let (entry, size) = (member.entry(), member.entry().size);
        let map = has_map.then(|| Map::aligned(size, entries.extents(member)));
        // Not every reader knows sparse members, so they are kept for the files where they matter.
        let map = match map.filter(|map| map.stored_size() < size / 2) {
            Some(map) => {
                let numbers = map.to_leading_numbers();
                self.write(&[headers(entry, Form::Sparse(numbers.len() as u64 + map.stored_size())), numbers].concat())
                    .map(|()| map)?
            }
            None => self.write(&headers(entry, Form::Plain)).map(|()| Map::dense(size))?,
        };
        let mut reached = 0;
        for extent in &map.extents {
            entries.skip(extent.start - std::mem::replace(&mut reached, extent.end));
            if copy(entries, extent.end - extent.start, &mut self.out, self.name)? != Some(extent.end - extent.start) {
                return entries.finish().and(Err(entries.loss()));
            }
        }
        self.size += map.stored_size();
        self.write(&ZEROS[..padding(map.stored_size())])
    }
}
