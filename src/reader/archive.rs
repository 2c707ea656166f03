//! Random access to the files of an archive.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use super::catalog::index::Index;
use super::content::earlier_blocks::EarlierBlocks;
use super::records::record::Member;
use crate::api::IoContext;
use crate::api::path::stored_name;
use crate::api::{Entry, ReadOptions, Result};
use crate::frames::reader::FrameReader;
use crate::storage::Input;

/// An archive file, opened by its index. Several threads may read from it at once.
///
/// ```
/// use std::io::{Read, Seek, SeekFrom};
///
/// let scratch = tempfile::tempdir()?;
/// let path = scratch.path().join("a.wpk");
/// warpack::create(warpack::Output::path(&path), &["Cargo.toml"], &Default::default(), &mut |_| {})?;
///
/// let archive = warpack::Archive::open(&path)?;
/// let mut member = archive.member("Cargo.toml")?.expect("it was just stored");
/// let mut word = [0; 7];
/// member.seek(SeekFrom::Start(1))?;
/// member.read_exact(&mut word)?;
/// assert_eq!(&word, b"package");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Archive {
    source: FrameReader<'static>,
    index: Index,
}

impl Archive {
    /// Fails if the index is damaged; [`extract`](crate::extract) and [`read`](crate::read) do without it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let source = FrameReader::open(Input::Path(path.as_ref()), &ReadOptions::default())?.into_file();
        let source = source.ok_or(rustix::io::Errno::SPIPE).or_cannot("seek", path.as_ref())?;
        Ok(Self { index: Index::open(&source)?, source })
    }

    /// The last entry at `path`, if there is any.
    pub fn member(&self, path: impl AsRef<Path>) -> Result<Option<MemberReader<'_>>> {
        let found = self.index.find(&self.source, &stored_name(path.as_ref()))?;
        Ok(found.map(|member| MemberReader {
            source: &self.source,
            earlier_blocks: EarlierBlocks::in_memory(&self.index),
            member,
            offset: 0,
        }))
    }
}

/// The content of one entry. Only the blocks that are read get decoded, on the calling thread.
pub struct MemberReader<'a> {
    source: &'a FrameReader<'static>,
    earlier_blocks: EarlierBlocks,
    member: Member,
    offset: u64,
}

impl MemberReader<'_> {
    /// Its metadata, without [`hard_link`](Entry::hard_link). Check its `state`: what could not be read of an
    /// incomplete file reads as zeros.
    pub fn entry(&self) -> &Entry {
        self.member.entry()
    }
}

impl Read for MemberReader<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let (start, left) =
            (self.member.data_offset.saturating_add(self.offset), self.entry().size.saturating_sub(self.offset));
        let mut size = left.min(out.len() as u64);
        match self.earlier_blocks.blocks_holding(&(start..start + size)).first().copied() {
            Some(block) if block.data_offset <= start => {
                size = size.min(block.data().end - start);
                out[..size as usize].copy_from_slice(self.earlier_blocks.read(
                    self.source,
                    block,
                    start..start + size,
                )?);
            }
            after_hole => {
                size = after_hole.map_or(size, |block| block.data_offset - start);
                out[..size as usize].fill(0);
            }
        }
        self.offset += size;
        Ok(size as usize)
    }
}

impl Seek for MemberReader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(step) => self.offset.checked_add_signed(step),
            SeekFrom::End(step) => self.entry().size.checked_add_signed(step),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}
