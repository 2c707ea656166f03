//! Hands out a file's content in parts, each with what the workers' sieve has made of it.

use std::ops::Range;

use super::entries::{Chunk, Entries};
use crate::api::Result;

/// A part of a file, from [`Entries::next_part`].
#[derive(Debug)]
pub enum ContentPart<'a> {
    /// Bytes that the sieve of [`Engine::search`](crate::Engine::search) has kept, or has not seen.
    Kept(&'a [u8]),
    /// Bytes that the sieve has seen, and not kept.
    Dropped(&'a [u8]),
    /// So many zeros, which the archive does not store.
    Hole(u64),
    /// So many bytes that are lost to damage. The job reports them.
    Lost(u64),
}

impl Entries<'_, '_> {
    /// The next part of the current entry, without copying it, or `None` at its end. A file that the sieve has seen
    /// whole, and of which it has kept nothing, has no parts.
    pub fn next_part(&mut self) -> Result<Option<ContentPart<'_>>> {
        self.pull_to_position()?;
        let Some(current) = &self.current else { return Ok(None) };
        let (data, position) = (current.member.data(), current.position());
        let dropped = if current.is_reread { &[][..] } else { &self.findings.dropped };
        let next = dropped.get(dropped.partition_point(|range| range.end <= position)).cloned();
        let is_dropped_whole = match current.is_reread {
            true => self.dropped_files.contains(&data),
            false => !self.is_open() && next.as_ref() == Some(&data),
        };
        if is_dropped_whole && !self.lacks_end() {
            self.dropped_files.extend(current.member.row.is_shared.then_some(data));
            return Ok(None);
        }
        let Range { start, end } = next.unwrap_or(u64::MAX..u64::MAX);
        let is_dropped = start <= position;
        Ok(self.chunk(if is_dropped { end } else { start } - position)?.map(|chunk| match chunk {
            Chunk::Data(bytes) if is_dropped => ContentPart::Dropped(bytes),
            Chunk::Data(bytes) => ContentPart::Kept(bytes),
            Chunk::Hole(size) => ContentPart::Hole(size),
            Chunk::Lost(size) => ContentPart::Lost(size),
        }))
    }
}
