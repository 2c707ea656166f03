//! Defines where the content of files comes from, and what can go wrong while it is read.

use std::io::{self, Read};
use std::path::Path;

use blake3::{Hash, Hasher};

use crate::api::{IoContext, Notice, NoticeKind, Result};
use crate::storage::input::fill;

/// Content that a worker thread can open and read when its block's turn comes, such as a file on a disk.
pub(crate) trait ContentSource: Clone + Send + Sync {
    /// What one thread keeps between openings, such as the handle of a directory.
    type Opener: Default;
    type Open: OpenContent;

    fn open(&self, opener: &mut Self::Opener, may_map: bool) -> io::Result<Self::Open>;

    /// A notice that names this source.
    fn notice(&self, kind: NoticeKind) -> Notice;
}

/// Content that several threads can read at once, at any offset.
pub(crate) trait OpenContent: Send + Sync {
    /// Fills as much of `out` as it can. Returns how much that was, and the error that stopped it, if any.
    fn read_at(&self, offset: u64, out: &mut [u8]) -> (usize, Option<io::Error>);

    /// Whether the content is no longer what its entry describes.
    fn has_changed(&self) -> bool;

    fn has_shrunk(&self) -> bool;
}

/// A file's content that can only be read in order.
pub(crate) trait SequentialContent {
    /// Fills `out`, unless the content ends first.
    fn fill(&mut self, out: &mut [u8]) -> Result<usize>;

    /// Passes over as many whole units of zeros as are known to come next, and returns their size.
    fn skip_zeros(&mut self, _unit: u64) -> u64 {
        0
    }
}

/// Any reader as content, with its name for messages.
pub(crate) struct ReaderContent<'a, R>(pub R, pub &'a Path);

impl<R: Read> SequentialContent for ReaderContent<'_, R> {
    fn fill(&mut self, out: &mut [u8]) -> Result<usize> {
        fill(&mut self.0, out).or_cannot("read", self.1)
    }
}

/// Hashes a file that is larger than a block, from the hashes of its trimmed pieces, so that holes cost nothing.
#[derive(Default)]
pub(crate) struct PieceHashes(Hasher);

impl PieceHashes {
    pub fn add(&mut self, offset: u64, piece: Hash) {
        self.0.update(&offset.to_le_bytes()).update(piece.as_bytes());
    }

    pub fn finish(mut self, size: u64) -> Hash {
        // Deriving a key keeps these hashes apart from those of small files.
        blake3::derive_key("warpack file of pieces", self.0.update(&size.to_le_bytes()).finalize().as_bytes()).into()
    }
}

/// Why a file is not whole.
pub(crate) enum ReadTrouble {
    Changed,
    Incomplete(io::Error),
}

impl ReadTrouble {
    pub fn shrank() -> io::Error {
        io::Error::other("it shrank while it was being archived")
    }

    /// The trouble with a file that has been read, if any. `error` is the first that the reading met.
    pub fn of(content: &dyn OpenContent, error: Option<io::Error>) -> Option<Self> {
        match error {
            Some(error) => Some(Self::Incomplete(error)),
            None if !content.has_changed() => None,
            None if content.has_shrunk() => Some(Self::Incomplete(Self::shrank())),
            None => Some(Self::Changed),
        }
    }
}
