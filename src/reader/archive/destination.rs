//! Describes what a load puts where, and sorts that by the blocks that hold it.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use super::{Archive, MemberReader};
use crate::api::{Error, Result, escaped};
use crate::format::index::BlockPlace;
use crate::reader::content::span::Span;
use crate::sys::cuda::memory::{CudaMemory, CudaRange};

/// A range of a file, and the memory that [`Engine::load`](crate::Engine::load) fills with it.
#[derive(Debug)]
pub struct Portion<'a> {
    file: &'a MemberReader<'a>,
    offset: u64,
    room: LoadRoom<'a>,
    ordinal: Option<u32>,
}

impl<'a> Portion<'a> {
    /// As much of `file`, from `offset` on, as fills `out`.
    pub fn to_host(file: &'a MemberReader<'a>, offset: u64, out: &'a mut [u8]) -> Self {
        Self { file, offset, room: LoadRoom::Host(out), ordinal: None }
    }

    /// As much of `file`, from `offset` on, as fills `out`.
    pub fn to_cuda(file: &'a MemberReader<'a>, offset: u64, out: CudaMemory<'a>) -> Self {
        Self { file, offset, room: LoadRoom::Cuda(out.range), ordinal: Some(out.ordinal) }
    }
}

/// Memory that is to be filled.
#[derive(Debug)]
pub(super) enum LoadRoom<'a> {
    Host(&'a mut [u8]),
    Cuda(CudaRange),
}

impl LoadRoom<'_> {
    pub fn size(&self) -> usize {
        match self {
            Self::Host(bytes) => bytes.len(),
            Self::Cuda(range) => range.size(),
        }
    }

    fn take_front(&mut self, size: usize) -> Self {
        match self {
            Self::Host(bytes) => {
                let front;
                (front, *bytes) = mem::take(bytes).split_at_mut(size);
                Self::Host(front)
            }
            Self::Cuda(range) => {
                let front;
                (front, *range) = range.split_at(size);
                Self::Cuda(front)
            }
        }
    }
}

/// The rooms that one block fills, each with its offset in the block's original. Without a block, they get zeros.
pub(super) struct BlockRooms<'a> {
    pub place: Option<BlockPlace>,
    pub rooms: Vec<(usize, LoadRoom<'a>)>,
}

/// All that one load fills, in the archive's order.
pub(super) struct LoadPlan<'a> {
    pub blocks: Vec<BlockRooms<'a>>,
    pub size: u64,
    /// The CUDA device that the rooms are on, if they are on one.
    pub ordinal: Option<u32>,
}

impl<'a> LoadPlan<'a> {
    pub fn new(archive: &Archive, portions: Vec<Portion<'a>>) -> Result<Self> {
        let ordinal = portions.first().and_then(|portion| portion.ordinal);
        let (mut by_offset, mut holes, mut size) = (BTreeMap::new(), Vec::new(), 0);
        for Portion { file, offset, mut room, ordinal: own_ordinal } in portions {
            let refuse = |reason| Err(Error::Usage(format!("{}: {reason}", escaped(file.entry().path()))));
            if !Arc::ptr_eq(&file.archive.0, &archive.0) {
                return refuse("is not a file of the archive that is loaded from");
            }
            if own_ordinal != ordinal {
                return refuse("one load fills either the host's memory or that of one device");
            }
            let Some(end) = offset.checked_add(room.size() as u64).filter(|&end| end <= file.entry().size) else {
                return refuse("a range to load goes past its end");
            };

            size += end - offset;
            let mut data = file.data.start + offset..file.data.start + end;
            while !data.is_empty() {
                let span = Span::first(&archive.0.catalog.index.blocks, &data);
                let front = room.take_front(span.size() as usize);
                match span.block {
                    None => holes.push(BlockRooms { place: None, rooms: vec![(0, front)] }),
                    Some(place) => {
                        let new = || BlockRooms { place: Some(place), rooms: Vec::new() };
                        by_offset
                            .entry(place.offset)
                            .or_insert_with(new)
                            .rooms
                            .push((place.part(&span.data).start, front));
                    }
                }
                data.start = span.data.end;
            }
        }
        Ok(Self { blocks: by_offset.into_values().chain(holes).collect(), size, ordinal })
    }
}
