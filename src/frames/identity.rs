//! Checks an archive's frames against its identity: one by one as they are read, or at the end of a stream.

use std::ops::Range;

use super::reader::FrameReader;
use crate::api::{Identity, Result};
use crate::format::frame::{FrameHeader, FrameKind};
use crate::format::identity::{self, CHECKSUM_PAGE, Checksum, FrameLog, IDENTITY};
use crate::format::require;

const MIXED: &str = "the frames do not match the archive's identity; they may come from two archives";

/// The checksums of all the frames of an archive, in the order of their offsets.
pub(super) struct Checksums {
    /// The header of the identity frame, whose checksum depends on all the listed ones.
    pub identity_frame: Option<FrameHeader>,
    pub identity: Identity,
    listed: Vec<Checksum>,
}

impl Checksums {
    pub fn of_log(log: FrameLog) -> Self {
        Self { identity_frame: None, identity: log.identity(), listed: log.checksums }
    }

    /// Where the first frame after the one at `offset` starts, not counting optional ones.
    pub fn next_offset(&self, offset: u64) -> Option<u64> {
        self.listed.get(self.listed.partition_point(|frame| frame.offset <= offset)).map(|frame| frame.offset)
    }

    /// The offset of the last frame that starts within `range`.
    pub fn last_within(&self, range: &Range<u64>) -> Option<u64> {
        let earlier = &self.listed[..self.listed.partition_point(|frame| frame.offset < range.end)];
        earlier.last().map(|frame| frame.offset).filter(|offset| range.contains(offset))
    }

    pub fn accepts_frame(&self, frame: &FrameHeader) -> bool {
        !frame.kind.has_checksum() || self.listed.binary_search(&Checksum::of(frame)).is_ok()
    }
}

pub(super) fn read_checksums(source: &FrameReader) -> Result<Checksums> {
    let (mut frame, payload) = after_directory(source, IDENTITY)?;
    let (identity, pages) = source.check(frame.offset, identity::from_identity_payload(&payload))?;
    let mut checksums = Checksums { identity_frame: Some(frame), identity, listed: Vec::new() };
    for page in pages {
        let payload;
        (frame, payload) = next_of_kind(source, frame.end(), CHECKSUM_PAGE, false)?;
        let listed = source.check(frame.offset, identity::checksums_from_payload(&payload))?;
        source.check(frame.offset, require(page == Checksum { crc: frame.payload_crc, ..listed[0] }, MIXED))?;
        checksums.listed.extend(listed);
    }
    Ok(checksums)
}

/// Checks the frames that follow the directory, which ends at `offset`, and returns where they end.
pub(super) fn check(source: &FrameReader, log: &FrameLog, offset: u64) -> Result<u64> {
    log.closing_frames().into_iter().try_fold(offset, |offset, (kind, expected)| {
        let (frame, payload) = next_of_kind(source, offset, kind, true)?;
        source.check(frame.offset, require(payload == expected, MIXED)).map(|()| frame.end())
    })
}

/// Reads the first optional frame of this kind that follows the directory.
pub(super) fn after_directory(source: &FrameReader, kind: FrameKind) -> Result<(FrameHeader, Vec<u8>)> {
    next_of_kind(source, source.frame(&source.tail, source.trailer()?.directory_offset)?.end(), kind, false)
}

/// Reads the next optional frame of this kind. Those of other kinds are read only with `checks_all`.
fn next_of_kind(
    source: &FrameReader,
    mut offset: u64,
    kind: FrameKind,
    checks_all: bool,
) -> Result<(FrameHeader, Vec<u8>)> {
    loop {
        source.control.check()?;
        let frame = source.frame(&source.tail, offset)?;
        source.check(
            offset,
            require(matches!(frame.kind, FrameKind::Optional(_)), "the archive's identity is missing"),
        )?;
        if frame.kind == kind {
            return source.payload(&frame).map(|payload| (frame, payload));
        }
        checks_all.then(|| source.payload(&frame)).transpose()?;
        offset = frame.end();
    }
}
