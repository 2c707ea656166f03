//! Reads zip files. `rawzip` parses their records, and this decides what they mean as entries.

mod content;
mod member;

use std::io::{self, Read};
use std::path::Path;

use rawzip::{ErrorKind, ReaderAt, ZipArchive, ZipLocator};

use crate::api::{Damage, Error, IoContext, Notice, NoticeKind, Result};
use crate::compressed::memory::ReaderMemory;
use crate::format::signature::{self, SAMPLE_SIZE};
use crate::storage::Storage;
use crate::storage::access::ReadFrom;
use crate::storage::input::fill;
pub(crate) use member::ZipMember;

/// This holds the largest record of the central directory, whose three variable parts have 64 KiB each at most.
const RECORD_BUFFER_SIZE: usize = 256 << 10;
const LOCAL_HEADER_SIZE: u64 = 30;
const CUT_SHORT: &str = "the zip is cut short, or its central directory is damaged";

/// A zip's bytes. Errors are the crate's own, so that they can be told from those of a decompressor.
struct ZipBytes<'a>(&'a dyn Storage, &'a Path);

impl ReaderAt for ZipBytes<'_> {
    fn read_at(&self, out: &mut [u8], offset: u64) -> io::Result<usize> {
        // A damaged record may name an offset that the system would refuse.
        if self.0.size().is_some_and(|size| offset >= size) {
            return Ok(0);
        }
        Ok(self.0.read_at(offset, out).or_cannot("read", self.1)?)
    }
}

/// An open zip, whose members any thread can read.
pub(crate) struct ZipReader<'a> {
    archive: ZipArchive<ZipBytes<'a>>,
    name: &'a Path,
    memory: ReaderMemory,
    pub members: Vec<ZipMember>,
    /// What the zip as a whole has that an archive cannot hold, and what had to be assumed of it.
    pub notices: Vec<Notice>,
}

impl<'a> ZipReader<'a> {
    /// Reads the central directory. `storage` must not be a stream.
    pub fn open(storage: &'a dyn Storage, name: &'a Path, memory: ReaderMemory) -> Result<Self> {
        let (size, mut buffer) = (storage.size().unwrap_or(0), vec![0; RECORD_BUFFER_SIZE]);
        let sampled = fill(&mut ReadFrom { storage, offset: 0 }, &mut buffer[..SAMPLE_SIZE]).or_cannot("read", name)?;
        let found = signature::recognise(&buffer[..sampled]);
        let begins_as_zip = found == Some(signature::ZIP);
        let not_a_zip = || Error::NotAnArchive { path: name.into(), expected: "zip", found };
        // The search for the directory would otherwise find that of a zip which a tar holds.
        if found.is_some() && !begins_as_zip {
            return Err(not_a_zip());
        }
        let archive = match ZipLocator::new().locate_in_reader(ZipBytes(storage, name), &mut buffer, size) {
            Ok(archive) => archive,
            Err((_, error)) if begins_as_zip || matches!(error.kind(), ErrorKind::IO(_)) => {
                return Err(failure(error, name, Damage { offset: size, reason: CUT_SHORT }));
            }
            Err(_) => return Err(not_a_zip()),
        };
        let mut zip = Self { archive, name, memory, members: Vec::new(), notices: Vec::new() };
        zip.read_directory(&mut buffer)?;
        zip.check_layout(size, begins_as_zip)?;
        zip.note_losses().map(|()| zip)
    }

    fn read_directory(&mut self, buffer: &mut [u8]) -> Result<()> {
        let damage = Damage { offset: self.archive.directory_offset(), reason: CUT_SHORT };
        let mut records = self.archive.entries(buffer);
        while let Some(record) = records.next_entry().map_err(|error| failure(error, self.name, damage))? {
            self.members.push(ZipMember::of(&record));
        }
        // Writers without zip64 let the count wrap around, or stop it at its largest value.
        let (found, stated) = (self.members.len() as u64, self.archive.entries_hint());
        let is_whole = found == stated || found > stated && (found as u16 == stated as u16 || stated == 0xffff);
        if is_whole { Ok(()) } else { Err(self.damaged(damage.offset, CUT_SHORT)) }
    }

    fn check_layout(&self, size: u64, begins_as_zip: bool) -> Result<()> {
        let taken = |sum: u64, member: &ZipMember| {
            sum.saturating_add(LOCAL_HEADER_SIZE).saturating_add(member.place.compressed_size_hint())
        };
        if self.members.iter().fold(0, taken) > size {
            return Err(self.damaged(0, "its members overlap, as those of a zip bomb do, or lie in other volumes"));
        }
        // If a zip is cut short after a zip that it holds, the directory that is found is the inner one's. A volume's
        // mark of four bytes may come first.
        if begins_as_zip && self.first_offset() > 4 {
            return Err(self.damaged(0, "its central directory does not list its first member"));
        }
        Ok(())
    }

    fn first_offset(&self) -> u64 {
        self.members.iter().map(|member| member.offset).min().unwrap_or(self.archive.directory_offset())
    }

    fn note_losses(&mut self) -> Result<()> {
        let has_comment = self.archive.comment().read(&mut [0]).or_cannot("read", self.name)? > 0;
        let first = |applies: fn(&ZipMember) -> bool| {
            self.members.iter().find(|member| applies(member)).map(|member| member.entry.path())
        };
        let notices = [
            ((self.first_offset() > 4).then_some(self.name), NoticeKind::NotCarriedOver("the data before the zip")),
            (has_comment.then_some(self.name), NoticeKind::NotCarriedOver("the zip's comment")),
            (first(|member| member.has_comment), NoticeKind::NotCarriedOver("its comment, and any later one")),
            (first(|member| member.has_dos_name), NoticeKind::CodePageAssumed),
        ];
        self.notices = notices.into_iter().filter_map(|(path, kind)| Some(Notice::new(path?, kind))).collect();
        Ok(())
    }

    fn damaged(&self, offset: u64, reason: &'static str) -> Error {
        Error::Damaged { path: self.name.into(), damage: Damage { offset, reason } }
    }
}

/// The error of the storage, if that has failed, and otherwise `damage`.
fn failure(error: rawzip::Error, name: &Path, damage: Damage) -> Error {
    let own = if let ErrorKind::IO(error) = error.into_kind() { error.downcast().ok() } else { None };
    own.unwrap_or(Error::Damaged { path: name.into(), damage })
}
