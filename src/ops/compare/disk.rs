//! Compares one entry with the file on the disk that it stands for.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Range;

use crate::api::path::NameHash;
use crate::api::{Attribute, DifferenceKind, Entry, Result, Timestamp};
use crate::format::header::Header;
use crate::reader::decode::entries::{Chunk, Entries};
use crate::reader::records::record::Member;
use crate::sys::file::holes;
use crate::sys::file::status::{FileId, Status};
use crate::tree::accounts::Accounts;
use crate::tree::scan::item::{FolderOpener, Item};
use crate::tree::scan::same_file::InodeNumbers;
use crate::tree::scan::source_file::SourceFile;

const READ_SIZE: u64 = 1 << 20;

/// Compares entries with files, and remembers what it needs for their hard links.
pub(crate) struct DiskComparer {
    header: Header,
    pub opener: FolderOpener,
    accounts: Accounts,
    inode_numbers: InodeNumbers,
    /// For each compared entry that hard links may refer to, its file on the disk.
    first_names: HashMap<NameHash, FileId>,
    /// Whether a file with several names matches a range of the archive's data. This saves reading it for each name.
    verdicts: HashMap<(Status, Range<u64>), bool>,
    /// For each shared file that equals its entry, by its data offset, a hash of the status that it had.
    same_origins: HashMap<u64, u64>,
    hasher: RandomState,
    buffer: Vec<u8>,
}

impl DiskComparer {
    pub fn new(header: Header) -> Self {
        let (opener, accounts, inode_numbers, first_names, verdicts, same_origins, hasher, buffer) = Default::default();
        Self { header, opener, accounts, inode_numbers, first_names, verdicts, same_origins, hasher, buffer }
    }

    /// Compares `member`, the current entry of `entries`, with `item`, whose attributes must have been read.
    pub fn compare(&mut self, entries: &mut Entries, member: &Member, item: &Item) -> Result<Option<DifferenceKind>> {
        let (entry, mut found) = (member.entry(), item.to_entry(&mut self.accounts));
        if item.is_socket() || std::mem::discriminant(&found.kind) != std::mem::discriminant(&entry.kind) {
            return Ok(Some(DifferenceKind::Differs { parts: vec!["type"] }));
        }
        let has_same_content = match self.has_same_content(entries, member, item)? {
            Ok(is_same) => is_same,
            Err(source) => return Ok(Some(DifferenceKind::Unreadable { source })),
        };
        if self.header.has(Header::NORMALISED) {
            found.normalise(0);
            (found.modified, found.owner) = (entry.modified, entry.owner.clone());
        }
        let ids = |entry: &Entry| entry.owner.as_ref().map(|owner| (owner.uid, owner.gid));
        // An attribute of another system is not extracted, and cannot be missing from a file that was archived here.
        let can_be_there = |attribute: &&Attribute| !attribute.is_foreign() || found.attributes.contains(attribute);
        let parts = [
            ("content", has_same_content),
            ("target", found.kind == entry.kind && found.link_target() == entry.link_target()),
            ("hard link", self.is_linked_alike(member, item)),
            ("mode", found.mode == entry.mode || entry.link_target().is_some()),
            ("owner", entry.owner.is_none() || ids(&found) == ids(entry)),
            ("time", self.is_same_time(entry.modified, found.modified) || entry.is_directory()),
            ("attributes", found.attributes.iter().eq(entry.attributes.iter().filter(can_be_there))),
        ];
        Ok(DifferenceKind::of_parts(parts))
    }

    /// Compares times, loosely if the archive may repeat names. Such an archive was made from a tar or from streams,
    /// whose times are often whole seconds, or went through a floating-point number.
    fn is_same_time(&self, stored: Timestamp, found: Timestamp) -> bool {
        let tolerance = match stored.nanoseconds {
            _ if !self.header.has(Header::NAMES_MAY_REPEAT) => 0,
            0 => u32::MAX,
            nanoseconds if nanoseconds.is_multiple_of(100) => 999,
            _ => 0,
        };
        stored.seconds == found.seconds && stored.nanoseconds.abs_diff(found.nanoseconds) <= tolerance
    }

    fn is_linked_alike(&mut self, member: &Member, item: &Item) -> bool {
        // Where names repeat, a later entry may have taken the first name.
        if !member.row.is_shared && member.entry().hard_link().is_none() || self.header.has(Header::NAMES_MAY_REPEAT) {
            return true;
        }
        let Some(first_name) = member.entry().hard_link() else {
            self.first_names.insert(NameHash::of(member.entry().name_bytes()), item.status.id);
            return true;
        };
        let first = self.first_names.get(&NameHash::of(first_name.as_os_str().as_encoded_bytes()));
        first.is_none_or(|&id| item.has_other_names && (id == item.status.id || !self.inode_numbers.are_true_for(item)))
    }

    fn has_same_content(&mut self, entries: &mut Entries, member: &Member, item: &Item) -> Result<io::Result<bool>> {
        if !item.is_file() {
            return Ok(Ok(true));
        }
        // From a stream, a large file's size may not be known yet.
        let may_come_again = member.entry().size > 0 && self.inode_numbers.can_reveal_aliases_of(item);
        let key = (item.status, member.data());
        if let Some(&is_same) = self.verdicts.get(&key).filter(|_| member.row.origin.is_some()) {
            return Ok(Ok(is_same));
        }
        let verdict = if self.was_matched(entries, member, item) {
            Ok(Some(item.status))
        } else {
            self.read_and_compare(entries, item)?
        };
        // Where bytes are lost, an origin may differ from its entry unseen.
        if let Ok(Some(status)) = verdict
            && member.row.is_shared
            && member.has_own_data()
            && entries.decoded.damage_log.verdict().is_ok()
        {
            self.same_origins.insert(member.data_offset, self.hasher.hash_one(status));
        }
        let verdict = verdict.map(|status| status.is_some());
        self.verdicts.extend(verdict.as_ref().ok().filter(|_| may_come_again).map(|&is_same| (key, is_same)));
        Ok(verdict)
    }

    /// Whether a worker has found the whole of the entry's content in the item.
    fn was_matched(&self, entries: &Entries, member: &Member, item: &Item) -> bool {
        let is_proven =
            |origin: Status| self.same_origins.get(&member.data_offset) == Some(&self.hasher.hash_one(origin));
        let found = entries.file_match().filter(|_| !entries.is_open() && member.entry().size == item.status.size);
        found.is_some_and(|found| found.status == item.status && found.origin.is_none_or(is_proven))
    }

    /// Returns the file's status if it has the entry's content. Bytes that the archive has lost count as the same here,
    /// since the damage log reports them.
    fn read_and_compare(&mut self, entries: &mut Entries, item: &Item) -> Result<io::Result<Option<Status>>> {
        let file = match SourceFile::open_afresh(&mut self.opener, item, false) {
            Ok(file) => file,
            Err(error) => return Ok(Err(error)),
        };
        let mut offset = 0;
        loop {
            offset += entries.skip_matched(file.expected)?;
            let Some(chunk) = entries.chunk(u64::MAX)? else { break };
            let (start, end) = (offset, offset + chunk.size());
            while offset < end {
                if let Chunk::Hole(_) = chunk {
                    offset = file.skip_hole(offset).clamp(offset, end);
                }
                self.buffer.resize((end - offset).min(READ_SIZE) as usize, 0);
                let outcome = file.read(offset, &mut self.buffer);
                let is_same = match chunk {
                    Chunk::Data(bytes) => bytes[(offset - start) as usize..].starts_with(&self.buffer),
                    Chunk::Hole(_) => holes::is_zero(&self.buffer),
                    Chunk::Lost(_) => true,
                };
                if outcome.size < self.buffer.len() || !is_same {
                    return Ok(outcome.error.map_or(Ok(None), Err));
                }
                offset += outcome.size as u64;
            }
        }
        let beyond = file.read(offset, &mut [0]);
        Ok(beyond.error.map_or(Ok((beyond.size == 0 && !file.has_changed()).then_some(file.expected)), Err))
    }
}
