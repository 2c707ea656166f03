//! Writes an archive's entries as a PAX tar.

use std::io::{BufWriter, Write};
use std::path::Path;

use super::header::{Form, headers};
use super::links::Links;
use super::sparse::Map;
use super::{BLOCK, padding};
use crate::archive::cat::copy;
use crate::error::IoContext;
use crate::fs::holes::ZEROS;
use crate::fs::navigate::check_relative;
use crate::fs::target::Target;
use crate::read::reading::{Reading, Rereads};
use crate::read::record::{Inode, Member};
use crate::read::select::Selection;
use crate::{Entries, FileState, Input, Notice, Output, ReadOptions, Result, Summary};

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
/// Of a damaged archive, no tar file is left, and a stream gets no end mark.
pub fn to_tar(input: Input, output: Output, options: &ToTarOptions, notify: &mut dyn FnMut(Notice)) -> Result<Summary> {
    let mut reading = Reading::open(input, &options.read, Selection::new(&options.read)?)?;
    reading.use_index()?;
    reading.rereads = Rereads::SharedOrSelected;
    let mut target = Target::open(output, options.overwrite, &reading.source.control)?;
    target.refuse_input(reading.source.place.as_ref())?;
    let name = target.name.clone();
    let mut tar = TarWriter {
        out: BufWriter::with_capacity(256 << 10, target.writer(reading.engines.threads, reading.engines.spare_bytes)),
        name: &name,
        links: Links::default(),
    };
    let ((), summary) = reading.in_order(notify, |entries| {
        while let Some(member) = entries.advance()?.cloned() {
            tar.add(entries, member)?;
        }
        Ok(())
    })?;
    tar.write(&ZEROS[..2 * BLOCK])?;
    tar.out.flush().or_cannot("write", &name)?;
    drop(tar);
    target.commit(options.sync).map(|()| summary)
}

struct TarWriter<'a, W: Write> {
    out: BufWriter<W>,
    name: &'a Path,
    /// Of the members written.
    links: Links,
}

impl<W: Write> TarWriter<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.out.write_all(bytes).or_cannot("write", self.name)
    }

    fn add(&mut self, entries: &mut Entries, mut member: Member) -> Result<()> {
        if let Err(refusal) = check_relative(member.entry().name_bytes()) {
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
        match self.first_name(&member) {
            Some(first_name) => self.write(&headers(member.entry(), Form::HardLink(first_name)))?,
            None => self.add_with_content(entries, &member, has_map)?,
        }

        let Some(member) = entries.finish()? else { return Ok(()) };
        if !entries.decoded.ledger.losses(&member).is_empty() {
            return Err(entries.loss());
        }
        self.links.add(&member);
        Ok(())
    }

    fn first_name(&self, member: &Member) -> Option<&[u8]> {
        self.links.names_of(Inode::of(member)?).find(|&name| name != member.entry().name_bytes())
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
        self.write(&ZEROS[..padding(map.stored_size())])
    }
}
