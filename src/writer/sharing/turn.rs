//! Passes the chunk table from each block to the next, in the archive's order.
//!
//! Workers take tasks in that order too, so the block that one waits for is always in another's hands. A turn that is
//! dropped unused fails all later ones.

use std::mem;

use crossbeam_channel::{Receiver, Sender, bounded};

use super::table::ChunkTable;
use crate::api::{Error, Result};

/// Hands out the turns.
pub(crate) struct Turns(Receiver<Box<ChunkTable>>);

/// One use of the table.
pub(crate) struct Turn {
    previous: Receiver<Box<ChunkTable>>,
    next: Sender<Box<ChunkTable>>,
}

impl Turns {
    pub fn new() -> Self {
        let (first, receiver) = bounded(1);
        first.send(Box::default()).expect("the channel has room and a receiver");
        Self(receiver)
    }

    pub fn next(&mut self) -> Turn {
        let (next, receiver) = bounded(1);
        Turn { previous: mem::replace(&mut self.0, receiver), next }
    }
}

impl Turn {
    pub fn take<T>(self, work: impl FnOnce(&mut ChunkTable) -> T) -> Result<T> {
        let mut table = self.previous.recv().map_err(|_| Error::Cancelled)?;
        let result = work(&mut table);
        // This fails only if no block follows.
        let _ = self.next.send(table);
        Ok(result)
    }
}
