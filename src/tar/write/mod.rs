//! Writes an archive's entries as a PAX tar.

mod header;
pub(crate) mod links;
pub(crate) mod written_paths;

use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::sparse::SparseMap;
use super::{BLOCK, padding};
use crate::api::{FileState, IoContext, Notice, Result};
use crate::compressed::write::Compressor;
use crate::reader::decode::entries::{Entries, copy};
use crate::reader::records::record::{Inode, Member};
use crate::sys::file::holes::ZEROS;
use header::{Form, headers};
use links::Links;
use written_paths::WrittenPaths;

/// A tar is padded to whole records of 20 blocks. GNU tar damages one that is not when it edits it.
const RECORD: u64 = 20 * BLOCK as u64;

/// A tar that is being written, with the paths and hard links that it has so far.
pub(crate) struct TarWriter<'a, W: Write> {
    pub out: BufWriter<Compressor<W>>,
    pub name: &'a Path,
    /// How much has been written, before compression.
    pub size: u64,
    pub links: Links,
    pub paths: WrittenPaths,
}

impl<W: Write> TarWriter<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.size += bytes.len() as u64;
        self.out.write_all(bytes).or_cannot("write", self.name)
    }

    /// Writes the end mark, and fills its record.
    pub fn finish(mut self) -> io::Result<()> {
        let end = (self.size + 2 * BLOCK as u64).next_multiple_of(RECORD);
        self.out.write_all(&ZEROS[..(end - self.size) as usize])?;
        self.out.into_inner()?.finish()
    }

    pub fn add(&mut self, entries: &mut Entries, mut member: Member) -> Result<()> {
        if let Err(refusal) = self.paths.check(member.entry()) {
            (entries.decoded.damage_log.notify)(Notice::new(member.entry().path(), refusal));
            return Ok(());
        }
        let mut has_map = entries.decoded.earlier_blocks.knows_all() || member.holder.is_some();
        // A header must state the size, and a sparse file's map, before the data.
        if entries.is_open() && !has_map && (member.entry().size == 0 || member.row.is_hollow) {
            member = entries.set_aside()?.unwrap_or(member);
            entries.revisit(member.clone());
            has_map = true;
        }
        if member.entry().state == FileState::Incomplete || !entries.decoded.damage_log.losses(&member).is_empty() {
            return Ok(());
        }
        // Where a symbolic link has cut off every earlier name, the content is written again.
        let target = self.links.target_for(&member, |name| self.paths.check_parents(name).is_ok());
        match target.map(|target| headers(member.entry(), Form::HardLink(target))) {
            Some(link) => self.write(&link)?,
            None => self.add_with_content(entries, &member, has_map)?,
        }

        let Some(member) = entries.finish()? else { return Ok(()) };
        if !entries.decoded.damage_log.losses(&member).is_empty() {
            return Err(entries.loss());
        }
        entries.decoded.held_text.add(Inode::of(&member).map_or(0, |_| member.entry().name.len()))?;
        self.links.add(&member);
        self.paths.add(member.entry());
        Ok(())
    }

    fn add_with_content(&mut self, entries: &mut Entries, member: &Member, has_map: bool) -> Result<()> {
        let (entry, size) = (member.entry(), member.entry().size);
        let map = has_map.then(|| SparseMap::aligned(size, entries.extents(member)));
        // Not every reader knows sparse members, so they are kept for the files where they matter.
        let map = match map.filter(|map| map.stored_size() < size / 2) {
            Some(map) => {
                let numbers = map.to_leading_numbers();
                self.write(&[headers(entry, Form::Sparse(numbers.len() as u64 + map.stored_size())), numbers].concat())
                    .map(|()| map)?
            }
            None => self.write(&headers(entry, Form::Plain)).map(|()| SparseMap::dense(size))?,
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
