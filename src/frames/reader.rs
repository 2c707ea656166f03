//! Reads bytes and frame headers: at any offset and on any thread, or in order if the storage is a stream.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::encryption::cipher::FrameCipher;
use super::identity::Checksums;
use super::parity::mender::Mender;
use super::prefetch::Prefetched;
use crate::api::{Control, Damage, Error, IoContext, Keys, Notice, NoticeKind, ReadOptions, Result};
use crate::format::frame::{self, FrameHeader};
use crate::format::header::{self, Header};
use crate::format::key::KeyRecord;
use crate::format::seal::NUMBER_SIZE;
use crate::format::{Flaw, require};
use crate::storage::Storage;
use crate::storage::access::{StorageReader, is_unreadable};
use crate::storage::input::Places;
use crate::storage::temp_file::TempSpace;
use crate::storage::volumes::read::VolumeSet;
use crate::sys::file::holes::{self, ZEROS};

pub(crate) const CUT_SHORT: Flaw = Flaw("the archive is cut short");
pub(crate) const OVERWRITTEN: Flaw = Flaw("the archive was written to while it was being read");
const UNREADABLE: Flaw = Flaw("the disk cannot read it");

/// An archive whose header has been read.
pub(crate) struct FrameReader<'a> {
    pub name: PathBuf,
    pub places: Places,
    pub volumes: Option<Arc<VolumeSet>>,
    pub(super) storage: StorageReader<'a>,
    /// The end of the archive, which holds the trailer, the identity and the index's directory.
    pub(super) tail: Prefetched<'static>,
    pub header: Header,
    /// The damage to the header or the first key frame, if any. `header` is then a copy, or else a guess.
    pub header_damage: Option<Damage>,
    /// Whether no copy of the header was found either. The guess suits any archive that is not encrypted.
    pub header_is_guessed: bool,
    /// Where the header ends, or the key frame if there is one.
    pub start: u64,
    /// Where a scan starts: at `start`, unless the frames there are lost too.
    pub first_frame: u64,
    /// The checksums that the frames must match, or the damage that made them unreadable. `None` for a stream, and for
    /// an archive without an identity.
    pub(super) checksums: Option<Result<Checksums, Damage>>,
    /// How many zeros follow the trailer. For a stream, this is known only at its end.
    pub(super) padding: AtomicU64,
    pub(super) key_record: Option<KeyRecord>,
    pub cipher: Option<Arc<FrameCipher>>,
    /// The keys that the archive was unlocked with, which its bases need too.
    pub keys: Keys,
    /// This is there if the archive may have parity, and is not a stream.
    pub(super) mender: Option<Mender>,
    pub control: Control,
}

impl<'a> FrameReader<'a> {
    /// Makes a reader with the given header, without reading or checking anything.
    pub(super) fn new(storage: Box<dyn Storage + 'a>, header: Header, control: &Control) -> Self {
        Self {
            name: storage.name(),
            places: Places::default(),
            volumes: None,
            storage: StorageReader::new(storage),
            tail: Prefetched::default(),
            header,
            header_damage: None,
            header_is_guessed: false,
            start: header::HEADER_SIZE as u64,
            first_frame: header::HEADER_SIZE as u64,
            checksums: None,
            padding: 0.into(),
            key_record: None,
            cipher: None,
            keys: Keys::default(),
            mender: None,
            control: control.clone(),
        }
    }

    /// A reader of frames that were copied from this archive to the same offsets in `storage`.
    pub fn with_storage(&self, storage: impl Storage + 'static) -> FrameReader<'static> {
        FrameReader { cipher: self.cipher.clone(), ..FrameReader::new(Box::new(storage), self.header, &self.control) }
    }

    /// The archive's size, or `None` for a stream.
    pub fn size(&self) -> Option<u64> {
        self.storage.size()
    }

    pub fn is_stream(&self) -> bool {
        self.size().is_none()
    }

    /// The archive's size, or how much of it has been read if it is a stream.
    pub fn known_size(&self) -> u64 {
        self.size().unwrap_or_else(|| self.storage.known_size().saturating_sub(self.padding()))
    }

    /// Where the archive's data may be kept for a while.
    pub fn temp_space(&self, options: &ReadOptions) -> TempSpace {
        TempSpace::new(options.temp_dir.as_deref(), self.header.is_encrypted())
    }

    pub fn padding(&self) -> u64 {
        self.padding.load(Relaxed)
    }

    /// What reading has shown of the archive's medium so far: padding, faulty volumes, and damage that was mended.
    pub fn notices(&self) -> Vec<Notice> {
        let mut notices = self.volume_notices();
        notices.extend((self.padding() > 0).then(|| Notice::new(&self.name, NoticeKind::Padded)));
        notices.extend(self.mended().first().map(|&damage| Notice::new(&self.name, NoticeKind::NeedsRepair(damage))));
        notices
    }

    /// Turns a flaw in the part at `offset` into an error.
    pub fn check<T>(&self, offset: u64, result: Result<T, Flaw>) -> Result<T> {
        result.map_err(|Flaw(reason)| {
            if reason == CUT_SHORT.0 && self.places.objects.iter().any(|object| !object.has_sure_end) {
                let cause = "the reply has ended early; the server states no length, so the connection may have broken";
                return Error::io(&self.name, "read", std::io::Error::other(cause));
            }
            Error::Damaged { path: self.name.clone(), damage: Damage { offset, reason } }
        })
    }

    /// Fails unless all that was read so far came from one version of the storage.
    pub fn check_unchanged(&self, offset: u64) -> Result<()> {
        let has_changed = self.storage.has_changed();
        self.check(offset, require(!has_changed || self.still_has_identity(), OVERWRITTEN.0))
    }

    /// A new modification time alone does no harm, since each frame is checked against the identity or the key.
    fn still_has_identity(&self) -> bool {
        let (offset, expected) = match (&self.checksums, &self.key_record) {
            (Some(Ok(Checksums { identity_frame: Some(frame), .. })), _) => (frame.offset, frame.to_bytes()),
            (_, Some(record)) => ((header::HEADER_SIZE + frame::HEADER_SIZE) as u64, record.to_payload()),
            _ => return false,
        };
        let mut bytes = vec![0; expected.len()];
        self.storage.read_at(offset, &mut bytes, true).is_ok() && bytes == expected
    }

    /// Fails if the archive has checksums for its frames, and they cannot be read.
    pub fn check_identity_is_readable(&self) -> Result<()> {
        let Some(Err(damage)) = self.checksums else { return Ok(()) };
        Err(Error::Damaged { path: self.name.clone(), damage })
    }

    fn read_some(&self, ahead: &Prefetched, offset: u64, out: &mut [u8], is_peek: bool) -> Result<usize> {
        let read = match (&self.mender, ahead.get(offset, out.len()).or_else(|| self.tail.get(offset, out.len()))) {
            // What was read ahead may be what has been mended since.
            (Some(mender), _) if mender.is_in_use() => mender.read_at(&self.storage, offset, out),
            (_, Some(bytes)) => {
                out.copy_from_slice(bytes);
                return Ok(out.len());
            }
            _ => self.storage.read_at(offset, out, is_peek),
        };
        match read {
            read if self.is_stream() => read.or_cannot("read", &self.name),
            // The storage has shrunk since it gave its size.
            Ok(size) if size < out.len() && offset + (size as u64) < self.known_size() => {
                self.check(offset, Err(CUT_SHORT))
            }
            // A bad sector counts as damage, so that the job can go on past it.
            Err(error) if is_unreadable(&error) => {
                self.check_volumes(offset..offset + out.len() as u64).and(self.check(offset, Err(UNREADABLE)))
            }
            read => read.or_cannot("read", &self.name),
        }
    }

    /// Fills as much of `out` as there is, without consuming the bytes of a stream.
    pub(super) fn peek(&self, offset: u64, out: &mut [u8]) -> Result<usize> {
        self.read_some(&self.tail, offset, out, true)
    }

    pub(super) fn read(&self, ahead: &Prefetched, offset: u64, out: &mut [u8]) -> Result<()> {
        let size = self.read_some(ahead, offset, out, false);
        self.check_unchanged(offset)?;
        self.check(offset, require(size? == out.len(), CUT_SHORT.0))
    }

    /// Checks that nothing but zeros follows the trailer, which ends at `end`.
    pub fn read_padding(&self, end: u64) -> Result<()> {
        let (mut offset, mut bytes) = (end, vec![0; ZEROS.len()]);
        while let size @ 1.. = self.read_some(&self.tail, offset, &mut bytes, false)? {
            self.control.check()?;
            self.check(end, require(holes::is_zero(&bytes[..size]), "there is data after the end of the archive"))?;
            offset += size as u64;
        }
        self.padding.fetch_add(offset - end, Relaxed);
        Ok(())
    }

    /// Reads and checks the header of the frame at `offset`, and its number if it is sealed.
    pub(super) fn frame(&self, ahead: &Prefetched, offset: u64) -> Result<FrameHeader> {
        let attempt = || {
            let mut frame = self.bare_frame(ahead, offset)?;
            self.check(offset, frame.kind.check_feature(self.header))?;
            let foreign = "a frame does not match the archive's identity; it may come from another archive";
            self.check(offset, require(self.identity_covers(&frame), foreign))?;
            if frame.kind.is_sealed(self.header) {
                frame.number = u64::from_le_bytes(self.peek_array::<NUMBER_SIZE>(ahead, offset, frame::HEADER_SIZE)?);
            }
            Ok(frame)
        };
        // Whatever is wrong with the frame, a change to the file is the more useful thing to say.
        self.mending(offset, || attempt().or_else(|error| self.check_unchanged(offset).and(Err(error))))
    }

    /// Reads a frame header, and checks only what holds in any archive.
    pub(super) fn bare_frame(&self, ahead: &Prefetched, offset: u64) -> Result<FrameHeader> {
        self.check(offset, FrameHeader::from_bytes(&self.peek_array(ahead, offset, 0)?, offset))
    }

    /// Gives bytes of the frame at `offset`. A stream stays at the frame's start.
    fn peek_array<const SIZE: usize>(&self, ahead: &Prefetched, offset: u64, skip: usize) -> Result<[u8; SIZE]> {
        let bytes = &mut [0; frame::HEADER_SIZE + NUMBER_SIZE][..skip + SIZE];
        let size = self.read_some(ahead, offset, bytes, true)?;
        self.check(
            offset,
            bytes[..size].split_at_checked(skip).and_then(|(_, rest)| rest.try_into().ok()).ok_or(CUT_SHORT),
        )
    }

    fn identity_covers(&self, frame: &FrameHeader) -> bool {
        !matches!(&self.checksums, Some(Ok(checksums)) if !checksums.accepts_frame(frame))
    }
}
