//! Lists the files of one part, in a form that travels to a worker.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use crate::api::Timestamp;
use crate::api::path::as_path;
use crate::format::Flaw;
use crate::format::fields::{Fields, put_signed_varint, put_string, put_varint};
use crate::sys::file::status::Status;
use crate::tree::scan::item::{Folder, Item};
use crate::tree::scan::same_file::InodeNumbers;

const NEW_FOLDER: u8 = 1;
const FOLLOWED: u8 = 2;
const SLICE: u8 = 4;

/// A source as the survey saw it.
pub(super) struct ListedFile<'a> {
    pub folder: Arc<Folder>,
    pub leaf: &'a [u8],
    pub is_followed: bool,
    size: u64,
    times: [Timestamp; 2],
    /// The range that the part holds, unless that is the whole file.
    pub slice: Option<Range<u64>>,
}

impl ListedFile<'_> {
    /// The status that the file would have now if it were unchanged.
    pub fn as_surveyed(&self, now: Status) -> Status {
        Status { size: self.size, modified: self.times[0], changed: self.times[1], ..now }
    }
}

pub(super) fn encode<'a>(files: impl Iterator<Item = (&'a Item, Option<Range<u64>>)>) -> Vec<u8> {
    let (mut out, mut folder, mut inode_numbers) = (Vec::new(), None, InodeNumbers::default());
    for (item, slice) in files {
        let is_new = folder.replace(&item.folder).is_none_or(|last| !Arc::ptr_eq(last, &item.folder));
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        out.push(flag(is_new, NEW_FOLDER) | flag(item.is_followed, FOLLOWED) | flag(slice.is_some(), SLICE));
        if is_new {
            put_string(&mut out, item.folder.source.as_os_str().as_bytes());
            put_string(&mut out, &item.folder.name);
            put_varint(&mut out, item.folder.walked_parts as u64);
        }
        put_string(&mut out, &item.leaf);
        // Machines may number inodes differently. This only goes into the part's name, to tell swapped files apart.
        put_varint(&mut out, if inode_numbers.are_true_for(item) { item.status.id.inode } else { 0 });
        put_varint(&mut out, item.status.size);
        for time in [item.status.modified, item.status.changed] {
            put_signed_varint(&mut out, time.seconds);
            put_varint(&mut out, time.nanoseconds.into());
        }
        slice.into_iter().flat_map(|slice| [slice.start, slice.end]).for_each(|offset| put_varint(&mut out, offset));
    }
    out
}

pub(super) fn decode(list: &[u8]) -> Result<Vec<ListedFile<'_>>, Flaw> {
    let (mut fields, mut files) = (Fields(list), Vec::<ListedFile>::new());
    while !fields.0.is_empty() {
        let flags = fields.u8()?;
        let folder = match files.last() {
            Some(last) if flags & NEW_FOLDER == 0 => Arc::clone(&last.folder),
            _ => {
                let folder = Folder::new(as_path(fields.string()?).into(), fields.string()?.into());
                Arc::new(Folder { walked_parts: fields.varint()? as usize, ..folder })
            }
        };
        let (leaf, _inode, size) = (fields.string()?, fields.varint()?, fields.varint()?);
        let mut time =
            || Ok::<_, Flaw>(Timestamp { seconds: fields.signed_varint()?, nanoseconds: fields.varint_u32()? });
        let times = [time()?, time()?];
        let slice = if flags & SLICE == 0 { None } else { Some(fields.varint()?..fields.varint()?) };
        files.push(ListedFile { folder, leaf, is_followed: flags & FOLLOWED != 0, size, times, slice });
    }
    Ok(files)
}

/// The path of a slice in its part. No other entry can have it, since it lies under a file.
pub(super) fn slice_name(item: &Item, slice: &Range<u64>) -> Vec<u8> {
    [item.name(), format!("/bytes-{}-{}", slice.start, slice.end).into()].concat()
}
