//! Lets the workers look at decoded content, ahead of a job that takes the entries in order.

use std::ops::Range;
use std::sync::Arc;

use super::task::Consumer;
use crate::api::{Activity, Result};
use crate::format::index::BlockPlace;
use crate::format::row::Origin;
use crate::reader::records::record::{Member, Record};
use crate::sys::file::status::Status;

/// What one block holds of one file.
pub(crate) struct FilePart<'a> {
    pub member: &'a Member,
    /// The offset of `bytes` in the file.
    pub offset: u64,
    /// This is empty for a duplicate, whose bytes are in an earlier block.
    pub bytes: &'a [u8],
}

impl<'a> FilePart<'a> {
    /// All of a file in a group, if it is a duplicate or `block` has its data.
    fn whole(member: &'a Member, block: Option<(BlockPlace, &'a [u8])>) -> Option<Self> {
        let bytes = match block {
            _ if matches!(member.row.origin, Some(Origin::Copy(_))) => &[],
            Some((place, original)) if member.has_own_data() => member.bytes_in(place, original),
            _ => return None,
        };
        Some(Self { member, offset: 0, bytes })
    }

    /// Adds the data that `sieve` does not keep to `dropped`.
    fn sift(&self, sieve: Sieve, is_in_group: bool, dropped: &mut Vec<Range<u64>>) {
        // An open file has the size 0 if its end is not known yet.
        let file_size = Some(self.member.entry().size).filter(|&size| size > 0).unwrap_or(u64::MAX);
        let size = file_size.saturating_sub(self.offset).min(self.bytes.len() as u64) as usize;
        // The block may hold only a part of a file in a group, if the rest is a hole.
        if is_in_group && size as u64 != file_size {
            return;
        }
        let (start, mut done) = (self.member.data_offset + self.offset, 0);
        for kept in sieve(&self.bytes[..size], is_in_group).into_iter().chain(std::iter::once(size..size)) {
            let gap = start + done as u64..start + kept.start.min(size) as u64;
            dropped.extend(Some(gap).filter(|gap| !gap.is_empty()));
            done = done.max(kept.end.min(size));
        }
    }
}

/// A regular file that holds the bytes of a part.
#[derive(Clone, Copy)]
pub(crate) struct FileMatch {
    pub status: Status,
    pub has_other_names: bool,
    pub lacks_attributes: bool,
    /// The file of a duplicate is compared with that of its origin, which had this status.
    pub origin: Option<Status>,
}

/// What the workers do with each decoded block.
#[derive(Clone, Copy)]
pub(crate) enum Preview<'a> {
    Nothing,
    /// Gives the matching file of each part, if it finds one.
    Match(&'a (dyn Fn(&[FilePart]) -> Vec<Option<FileMatch>> + Sync)),
    Sift(Sieve<'a>),
}

/// Gives the ranges to keep of some bytes, which are a whole file if the flag is true.
pub(crate) type Sieve<'a> = &'a (dyn Fn(&[u8], bool) -> Vec<Range<usize>> + Sync);

/// What a worker has found for one record.
#[derive(Default)]
pub(crate) struct BlockFindings {
    /// The file that the record is a piece of.
    open: Option<Arc<Member>>,
    /// The numbers of the members that have a matching file, in order, each with that file.
    matches: Vec<(u64, FileMatch)>,
    /// The data that the sieve has not kept, in order. No range is empty, or lies in two files.
    pub(super) dropped: Vec<Range<u64>>,
}

impl BlockFindings {
    pub(super) fn match_of(&self, member: &Member) -> Option<FileMatch> {
        self.matches.binary_search_by_key(&member.number, |found| found.0).ok().map(|place| self.matches[place].1)
    }
}

impl Consumer for Preview<'_> {
    type TaskState = BlockFindings;
    type Preparer = Option<Arc<Member>>;
    const ACTIVITY: Activity = Activity::Check;

    fn prepare(&self, open: &mut Option<Arc<Member>>, record: &mut Record) -> Result<BlockFindings> {
        match record {
            Record::Open(file) if !matches!(self, Self::Nothing) => *open = Some(Arc::new(Member::clone(file))),
            Record::Closed(_) => *open = None,
            _ => {}
        }
        Ok(BlockFindings { open: open.clone(), ..BlockFindings::default() })
    }

    fn consume(&self, record: &Record, state: &mut BlockFindings, block: Option<(BlockPlace, &[u8])>) {
        match self {
            Self::Nothing => {}
            Self::Match(matcher) => {
                let parts = parts_of(record, state.open.as_deref(), block);
                let found = parts.iter().zip(matcher(&parts));
                state.matches = found.filter_map(|(part, file)| Some((part.member.number, file?))).collect();
            }
            Self::Sift(sieve) => {
                for part in parts_of(record, state.open.as_deref(), block).iter().filter(|part| !part.bytes.is_empty())
                {
                    part.sift(sieve, state.open.is_none(), &mut state.dropped);
                }
            }
        }
    }
}

fn parts_of<'a>(
    record: &'a Record,
    open: Option<&'a Member>,
    block: Option<(BlockPlace, &'a [u8])>,
) -> Vec<FilePart<'a>> {
    match (record, open, block) {
        (Record::Group(members, _), ..) => members.iter().filter_map(|member| FilePart::whole(member, block)).collect(),
        (Record::Piece(_), Some(member), Some((place, bytes))) => {
            let offset = place.data_offset.checked_sub(member.data_offset);
            Vec::from_iter(offset.map(|offset| FilePart { member, offset, bytes }))
        }
        _ => Vec::new(),
    }
}
