//! Seals and checksums frames, and appends them to a sink with their parity, without ever seeking.

use std::borrow::Cow;
use std::io;
use std::sync::Arc;

use super::encryption::cipher::FrameCipher;
use super::parity::writer::ParityWriter;
use crate::api::{ArchiveKey, Base, Result};
use crate::format::bases::{self, SPARE_BASE_LIST};
use crate::format::block::BlockPrefix;
use crate::format::entries::Position;
use crate::format::frame::{FrameHeader, FrameKind};
use crate::format::header::{Header, Trailer};
use crate::format::identity::FrameLog;
use crate::format::index::IndexDirectory;
use crate::format::seal::{self, BlockSeals, BodySeal};
use crate::storage::{SharedBytes, Sink};

pub(crate) const INDEX_TOO_LARGE: &str = "the index is too large for one archive";
/// Small frames are gathered up to this size, so that each does not cost a write.
const BUFFER_SIZE: usize = 64 << 10;
/// A smaller body is copied instead of shared with the sink, because that frees its buffer sooner.
const MIN_SHARED_SIZE: usize = 256 << 10;

/// The final header of a new archive, and what protects its frames.
pub(crate) struct Protection {
    pub header: Header,
    pub cipher: Option<Arc<FrameCipher>>,
    parity: Option<ParityWriter>,
}

impl Protection {
    pub fn new(header: Header, key: Option<Arc<ArchiveKey>>, parity: Option<ParityWriter>) -> Result<Self> {
        let mut header = header.with_parity(parity.as_ref().map(|parity| parity.share));
        match key {
            Some(_) => header.required_features |= Header::ENCRYPTED,
            None => header.traits |= Header::HAS_IDENTITY,
        }
        Ok(Self { header, cipher: key.map(|key| FrameCipher::fresh(key, header)).transpose()?.map(Arc::new), parity })
    }
}

/// What a worker has worked out of a body, so that the thread that writes need not read it.
#[derive(Clone, Copy)]
pub(crate) struct BodyStamp {
    crc: u32,
    seal: Option<BodySeal>,
}

impl BodyStamp {
    /// Seals `body` in place if there is a cipher. `known_crc` is that of the body as it is given.
    pub fn of(body: &mut [u8], known_crc: Option<u32>, cipher: Option<&FrameCipher>) -> Self {
        let seal = cipher.map(|cipher| cipher.seal_body(body));
        Self { crc: known_crc.filter(|_| seal.is_none()).unwrap_or_else(|| crc32fast::hash(body)), seal }
    }
}

/// Writes an archive's header and frames, and collects their checksums for the identity.
pub(crate) struct FrameWriter<'a> {
    sink: &'a mut dyn Sink,
    buffer: Vec<u8>,
    /// Where the next frame starts.
    offset: u64,
    /// The number of the next frame, which counts only if it is sealed.
    number: u64,
    pub protection: Protection,
    log: FrameLog,
    /// The optional frames that are to follow the identity.
    postponed: Vec<(FrameKind, Vec<u8>)>,
}

impl<'a> FrameWriter<'a> {
    /// Begins an archive with its header, and its key frame if it is encrypted.
    pub fn new(sink: &'a mut dyn Sink, protection: Protection) -> io::Result<Self> {
        let (header, log) = (protection.header.to_bytes(), FrameLog::new(protection.header));
        let offset = header.len() as u64;
        let mut writer = Self { sink, buffer: Vec::new(), offset, number: 0, protection, log, postponed: Vec::new() };
        writer.append(&header)?;
        writer.key_frame().map_or(Ok(()), |(kind, payload)| writer.write(kind, &payload))?;
        Ok(Self { number: 0, ..writer })
    }

    /// Begins an archive that has neither encryption nor parity.
    #[cfg(any(fuzzing, test))]
    pub fn plain(sink: &'a mut Vec<u8>, header: Header) -> Self {
        Protection::new(header, None, None)
            .ok()
            .and_then(|plain| Self::new(sink, plain).ok())
            .expect("nothing can fail")
    }

    fn key_frame(&self) -> Option<(FrameKind, Vec<u8>)> {
        self.protection.cipher.as_ref().map(|cipher| (FrameKind::Key, cipher.record.to_payload()))
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn write(&mut self, kind: FrameKind, payload: &[u8]) -> io::Result<()> {
        self.write_within_stripe(kind, payload)?;
        self.end_stripe_if_full()
    }

    fn write_within_stripe(&mut self, kind: FrameKind, payload: &[u8]) -> io::Result<()> {
        let (frame, stored) = self.stored_form(kind, self.offset, payload);
        self.begin_frame(frame)?;
        self.append(&stored)
    }

    /// The header and the stored payload of the next frame, if that starts at `offset`.
    fn stored_form<'p>(&self, kind: FrameKind, offset: u64, payload: &'p [u8]) -> (FrameHeader, Cow<'p, [u8]>) {
        let stored = match self.protection.cipher.as_ref().filter(|_| kind.is_sealed(self.protection.header)) {
            Some(cipher) => {
                let frame = FrameHeader::new(kind, offset, payload.len() + seal::OVERHEAD, 0);
                cipher.seal_payload(&FrameHeader { number: self.number, ..frame }, payload).into()
            }
            None => Cow::Borrowed(payload),
        };
        (FrameHeader::new(kind, offset, stored.len(), crc32fast::hash(&stored)), stored)
    }

    /// Writes the base list, which must be the first frame. Its spare copy follows at the end.
    pub fn write_bases(&mut self, bases: &[Base]) -> io::Result<()> {
        let payload = bases::to_payload(bases);
        self.write(FrameKind::BaseList, &payload).map(|()| self.postpone(SPARE_BASE_LIST, payload))
    }

    /// Adds an optional frame to the end of the archive.
    pub fn postpone(&mut self, kind: FrameKind, payload: Vec<u8>) {
        self.postponed.push((kind, payload));
    }

    /// Writes a block frame, and fills in the recipe's CRC in `prefix`.
    pub fn write_block(
        &mut self,
        mut prefix: BlockPrefix,
        mut recipe: Vec<u8>,
        body: SharedBytes,
        stamp: BodyStamp,
    ) -> io::Result<()> {
        let (cipher, bytes) = (self.protection.cipher.as_deref(), (*body).as_ref());
        let recipe_tag =
            cipher.filter(|_| prefix.assembly.is_some()).map(|cipher| cipher.seal_recipe(self.number, &mut recipe));
        prefix.assembly.iter_mut().for_each(|assembly| assembly.recipe_crc = crc32fast::hash(&recipe));
        let mut head = prefix.to_bytes();
        let mut frame = FrameHeader::new(prefix.kind(), self.offset, head.len() + recipe.len() + bytes.len(), 0);
        if let Some(cipher) = cipher {
            let body = stamp.seal.ok_or_else(|| io::Error::other("a block of an encrypted archive is not sealed"))?;
            BlockSeals { body, recipe_tag }.put(&mut head);
            frame.payload_size += BlockSeals::size(recipe_tag.is_some()) + seal::OVERHEAD;
            head = cipher.seal_payload(&FrameHeader { number: self.number, ..frame }, &head);
        }

        self.begin_frame(FrameHeader { payload_crc: prefix.payload_crc(&head, stamp.crc, bytes.len()), ..frame })?;
        self.append(&head)?;
        self.append(&recipe)?;
        if bytes.len() < MIN_SHARED_SIZE {
            self.append(bytes)?;
        } else {
            self.protection.parity.iter_mut().for_each(|parity| parity.add_shared(&body));
            self.empty_buffer()?;
            self.sink.write_shared(body)?;
        }
        self.end_stripe_if_full()
    }

    /// Ends the archive with the index's directory, the identity or the second key frame, and the trailer. The index
    /// starts at `index_offset`, and `end` is the position after the last entry.
    pub fn finish(mut self, directory: &IndexDirectory, index_offset: u64, end: Position) -> io::Result<Trailer> {
        let (header, directory_offset, key_frame) = (self.protection.header, self.offset, self.key_frame());
        self.write_within_stripe(FrameKind::Directory, &directory.to_payload())?;
        let identity = if key_frame.is_none() { self.log.closing_frames() } else { Vec::new() };
        for (kind, payload) in identity.into_iter().chain(std::mem::take(&mut self.postponed)).chain(key_frame) {
            self.end_stripe_if_full()?;
            self.write_within_stripe(kind, &payload)?;
        }

        let last_stripe = self.protection.parity.as_ref().map(|parity| parity.layout(header.trailer_size()));
        let offset = last_stripe.map_or(self.offset, |layout| layout.parity().end);
        let archive_size = offset + header.trailer_size() as u64;
        let trailer = Trailer {
            header,
            archive_size,
            index_offset,
            directory_offset,
            entry_count: end.entry,
            data_size: end.data,
        };
        let payload = trailer.to_payload();
        let (frame, stored) = self.stored_form(FrameKind::Trailer, offset, &payload);
        let bytes = [&frame.to_bytes(), &*stored].concat();
        match &mut self.protection.parity {
            Some(parity) => {
                let (size, parity_and_trailer) = parity.end_stripe(bytes);
                self.empty_buffer().and_then(|()| self.sink.write_pending(size, parity_and_trailer))?
            }
            None => self.append(&bytes).and_then(|()| self.empty_buffer())?,
        }
        self.sink.flush().map(|()| trailer)
    }

    fn end_stripe_if_full(&mut self) -> io::Result<()> {
        let Some(parity) = self.protection.parity.as_mut().filter(|parity| parity.is_full()) else { return Ok(()) };
        let (size, frames) = parity.end_stripe(Vec::new());
        self.offset += size as u64;
        self.empty_buffer().and_then(|()| self.sink.write_pending(size, frames))
    }

    fn begin_frame(&mut self, header: FrameHeader) -> io::Result<()> {
        if header.payload_size > header.kind.max_payload() {
            return Err(io::Error::other(INDEX_TOO_LARGE));
        }
        (self.offset, self.number) = (header.end(), self.number + 1);
        self.log.add(&header);
        self.append(&header.to_bytes())
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.protection.parity.iter_mut().for_each(|parity| parity.add(bytes));
        if self.buffer.len() + bytes.len() > BUFFER_SIZE {
            self.empty_buffer()?;
        }
        if bytes.len() >= BUFFER_SIZE {
            return self.sink.write_all(bytes);
        }
        self.buffer.extend(bytes);
        Ok(())
    }

    fn empty_buffer(&mut self) -> io::Result<()> {
        self.sink.write_all(&self.buffer).map(|()| self.buffer.clear())
    }
}
