//! The parts of an archive, in the form that every command takes them.

use std::mem::{Discriminant, discriminant};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::api::{Damage, Entry, EntryKind, FileState};
use crate::format::entries::{EntryTable, Position};
use crate::format::index::BlockPlace;
use crate::format::row::Row;
use crate::frames::block::BlockHead;

pub(crate) enum Record {
    /// Closed entries, and the block that holds their own data, if they have any and it is not lost.
    Group(Vec<Member>, Option<Block>),
    /// A file whose pieces follow. Its size may be 0 until it is closed.
    Open(Box<Member>),
    Piece(Block),
    /// The open file, with its final size and state.
    Closed(Box<Member>),
    /// Data that no block will bring, though it may not have been a hole. This comes before the files concerned end.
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

#[derive(Clone, Copy)]
pub(crate) struct Block {
    pub place: BlockPlace,
    /// `None` if the block is known only from the index. Nothing after it has been read.
    pub head: Option<BlockHead>,
}

#[derive(Clone)]
pub(crate) struct Member {
    pub row: Row,
    pub number: u64,
    /// Where its content starts, be that its own or its origin's.
    pub data_offset: u64,
    pub uncertainty: Option<Uncertainty>,
    pub is_selected: bool,
    /// The entry that is its first name, which may be itself. Only if the archive may have another.
    pub inode: Option<Arc<Original>>,
    /// The earlier entry whose data it has.
    pub holder: Option<Arc<Original>>,
}

/// Why a file cannot be trusted, whatever became of its blocks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Uncertainty {
    /// Its closing is lost.
    End,
    /// What its content is cannot be told.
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

    /// The table has been validated, so its sizes do not overflow.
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

    pub fn content(&self) -> ContentRef {
        let Entry { kind, size, state, .. } = self.entry();
        ContentRef { kind: discriminant(kind), size: *size, state: *state, data_offset: self.data_offset }
    }

    /// Takes its origin's content. False if that does not fit it.
    pub fn inherit(&mut self, origin: &ContentRef) -> bool {
        let fits = *origin == ContentRef { data_offset: origin.data_offset, ..self.content() };
        if fits {
            self.data_offset = origin.data_offset;
        }
        fits
    }

    pub fn has_own_data(&self) -> bool {
        self.row.data_size() > 0
    }

    /// Its part of the decoded block of its group.
    pub fn bytes_in<'a>(&self, place: BlockPlace, original: &'a [u8]) -> &'a [u8] {
        &original[place.part(&self.data())]
    }
}

/// What an origin passes on.
#[derive(PartialEq)]
pub(crate) struct ContentRef {
    kind: Discriminant<EntryKind>,
    size: u64,
    state: FileState,
    data_offset: u64,
}

/// An entry that later ones may refer to.
pub(crate) struct Original {
    pub path: Arc<Path>,
    pub(super) content: ContentRef,
    pub(super) uncertainty: Option<Uncertainty>,
    /// Set if it is a copy itself.
    pub(super) holder: Option<Arc<Original>>,
}

/// Stands for the file that some hard links share: the address of its original, which lasts as long as the records.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Inode(usize);

impl Inode {
    /// `None` if the archive has no other name for it.
    pub fn of(member: &Member) -> Option<Self> {
        member.inode.as_ref().map(Self::at)
    }

    pub fn at(original: &Arc<Original>) -> Self {
        Self(Arc::as_ptr(original).addr())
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
