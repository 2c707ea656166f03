//! Defines the records, which are the form in which every reading job takes an archive.

use std::mem::{Discriminant, discriminant};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::api::{Damage, Entry, EntryKind, FileState};
use crate::format::entries::{EntryTable, Position};
use crate::format::index::BlockPlace;
use crate::format::row::Row;
use crate::frames::block::BlockHead;

/// One step through an archive.
pub(crate) enum Record {
    /// Closed entries, and the block that holds their own data, if they have any and it is not lost.
    Group(Vec<Member>, Option<Block>),
    /// A file whose pieces follow. Its size may be 0 until it is closed.
    Open(Box<Member>),
    /// One block of the open file.
    Piece(Block),
    /// The open file, with its final size and state.
    Closed(Box<Member>),
    /// Data offsets whose blocks are lost, unless they were a hole. This comes before the files concerned are closed.
    Lost(Range<u64>),
    Damage(Damage),
}

impl Record {
    pub fn block(&self) -> Option<&Block> {
        match self {
            Self::Group(_, block) => block.as_ref(),
            Self::Piece(block) => Some(block),
            _ => None,
        }
    }

    /// The entries that are final with this record.
    pub fn closed(&mut self) -> &mut [Member] {
        match self {
            Self::Group(members, _) => members,
            Self::Closed(member) => std::slice::from_mut(member),
            _ => &mut [],
        }
    }
}

/// A block that belongs to a record. Its body has not been read.
#[derive(Clone, Copy)]
pub(crate) struct Block {
    pub place: BlockPlace,
    /// The block's head; `None` if the block is known only from the index.
    pub head: Option<BlockHead>,
}

/// A row that a reader has placed: it has a number, and the data offset of its content.
#[derive(Clone)]
pub(crate) struct Member {
    pub row: Row,
    pub number: u64,
    /// The data offset of the content, which is the origin's for a hard link or a duplicate.
    pub data_offset: u64,
    pub uncertainty: Option<Uncertainty>,
    pub is_selected: bool,
    /// For a hard link or a shared entry, the first name of its file. That may be the member itself.
    pub inode: Option<Arc<OriginEntry>>,
    /// The earlier entry that stores this member's data, for a hard link or a duplicate.
    pub holder: Option<Arc<OriginEntry>>,
}

/// Why a file cannot be trusted, whatever became of its blocks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Uncertainty {
    /// The file's closing frame is lost, so it may be longer than it seems.
    End,
    /// The file's content is unknown, for example because its origin is lost.
    All,
}

impl Member {
    pub(super) fn new(row: Row, position: Position) -> Self {
        Self {
            row,
            number: position.entry,
            data_offset: position.data,
            uncertainty: None,
            is_selected: true,
            inode: None,
            holder: None,
        }
    }

    /// The members of a table, the open one last. The table has been validated, so its sizes do not overflow.
    pub fn all_of(table: EntryTable) -> impl Iterator<Item = Self> {
        table.closed.into_iter().chain(table.open).scan(table.start, |position, row| {
            let next = Position { entry: position.entry + 1, data: position.data + row.data_size() };
            Some(Self::new(row, std::mem::replace(position, next)))
        })
    }

    pub fn entry(&self) -> &Entry {
        &self.row.entry
    }

    pub fn data(&self) -> Range<u64> {
        self.data_offset..self.data_offset + self.row.entry.size
    }

    /// The data offsets of `window`, which is a range of offsets in the file.
    pub fn data_within(&self, window: &Range<u64>) -> Range<u64> {
        let [start, end] = [window.start, window.end].map(|offset| self.data_offset + offset.min(self.entry().size));
        start..end
    }

    pub fn content(&self) -> ContentRef {
        let Entry { kind, size, state, .. } = self.entry();
        ContentRef { kind: discriminant(kind), size: *size, state: *state, data_offset: self.data_offset }
    }

    /// Takes the data offset of the member's origin. Returns false if the two differ in kind, size or state.
    pub fn inherit(&mut self, origin: &ContentRef) -> bool {
        let fits = *origin == ContentRef { data_offset: origin.data_offset, ..self.content() };
        if fits {
            self.data_offset = origin.data_offset;
        }
        fits
    }

    /// The number of the first name of the member's file, as far as `Records` has tied it to its origin.
    pub fn file_number(&self) -> u64 {
        self.inode.as_ref().map_or(self.number, |first| first.number)
    }

    pub fn has_own_data(&self) -> bool {
        self.row.data_size() > 0
    }

    /// The member's bytes in `original`, the decoded block of its group.
    pub fn bytes_in<'a>(&self, place: BlockPlace, original: &'a [u8]) -> &'a [u8] {
        &original[place.part(&self.data())]
    }
}

/// What a hard link or a duplicate has in common with its origin.
#[derive(PartialEq)]
pub(crate) struct ContentRef {
    kind: Discriminant<EntryKind>,
    size: u64,
    state: FileState,
    data_offset: u64,
}

/// What a reader remembers of a shared entry, for the hard links and duplicates that may refer to it.
pub(crate) struct OriginEntry {
    pub path: Arc<Path>,
    pub(super) number: u64,
    pub(super) content: ContentRef,
    pub(super) uncertainty: Option<Uncertainty>,
    /// The entry that stores the data, if this entry is itself a duplicate.
    pub(super) holder: Option<Arc<OriginEntry>>,
}

/// Identifies the file that some hard links share, by the address of their `OriginEntry`, which `Records` keeps alive.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Inode(usize);

impl Inode {
    /// Returns `None` if no other entry can be a name of the member's file.
    pub fn of(member: &Member) -> Option<Self> {
        member.inode.as_ref().map(Self::at)
    }

    pub fn at(origin: &Arc<OriginEntry>) -> Self {
        Self(Arc::as_ptr(origin).addr())
    }
}

/// A part of a file that is not a hole, at most a block long.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub offset: u64,
    pub size: u32,
    pub crc: u32,
}

impl Extent {
    pub fn of(offset: u64, bytes: &[u8]) -> Self {
        Self { offset, size: bytes.len() as u32, crc: crc32fast::hash(bytes) }
    }
}
