//! Lets the workers compare decoded content with files, ahead of a job that takes the entries in order.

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

/// Gives the matching file of each part, if it finds one.
pub(crate) type Matcher<'a> = &'a (dyn Fn(&[FilePart]) -> Vec<Option<FileMatch>> + Sync);

/// What a worker has found for one record.
#[derive(Default)]
pub(crate) struct BlockMatches {
    /// The file that the record is a piece of.
    open: Option<Arc<Member>>,
    /// The numbers of the members that have a matching file, in order, each with that file.
    found: Vec<(u64, FileMatch)>,
}

impl BlockMatches {
    pub(super) fn of(&self, member: &Member) -> Option<FileMatch> {
        self.found.binary_search_by_key(&member.number, |found| found.0).ok().map(|place| self.found[place].1)
    }
}

/// The consumer of jobs that take the entries in order. Without a matcher, it leaves everything to the collector.
impl Consumer for Option<Matcher<'_>> {
    type TaskState = BlockMatches;
    type Preparer = Option<Arc<Member>>;
    const ACTIVITY: Activity = Activity::Check;

    fn prepare(&self, open: &mut Option<Arc<Member>>, record: &mut Record) -> Result<BlockMatches> {
        match record {
            Record::Open(file) if self.is_some() => *open = Some(Arc::new(Member::clone(file))),
            Record::Closed(_) => *open = None,
            _ => {}
        }
        Ok(BlockMatches { open: open.clone(), found: Vec::new() })
    }

    fn consume(&self, record: &Record, state: &mut BlockMatches, block: Option<(BlockPlace, &[u8])>) {
        let Some(matcher) = self else { return };
        let parts: Vec<_> = match (record, &state.open, block) {
            (Record::Group(members, _), ..) => {
                members.iter().filter_map(|member| FilePart::whole(member, block)).collect()
            }
            (Record::Piece(_), Some(member), Some((place, bytes))) => {
                let offset = place.data_offset.checked_sub(member.data_offset);
                Vec::from_iter(offset.map(|offset| FilePart { member, offset, bytes }))
            }
            _ => return,
        };
        let found = parts.iter().zip(matcher(&parts));
        state.found = found.filter_map(|(part, file)| Some((part.member.number, file?))).collect();
    }
}
