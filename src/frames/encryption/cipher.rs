//! Seals and opens the parts of frames.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hkdf::Hkdf;
use ring::aead::{self, AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use sha2::Sha256;
use zeroize::Zeroizing;

use super::envelope::fill_with_random_bytes;
use crate::api::{ArchiveKey, Result};
use crate::format::frame::FrameHeader;
use crate::format::header::Header;
use crate::format::key::KeyRecord;
use crate::format::seal::{BodySeal, NUMBER_SIZE, Tag};
use crate::format::{Flaw, require};

const FORGED: Flaw = Flaw("a frame fails its authentication; it was changed or moved, or is of another archive");
const WITHIN_LIMITS: &str = "the sizes are far below the algorithm's limits";

/// Each part has nonces of its own.
#[derive(Clone, Copy)]
enum SealedPart {
    Payload = 0,
    Recipe = 1,
    Body = 2,
}

/// The frame key of one archive.
pub(crate) struct FrameCipher {
    pub archive_key: Arc<ArchiveKey>,
    pub record: KeyRecord,
    /// This is boxed so that it stays in one place, where it can be wiped.
    frame_key: Box<LessSafeKey>,
    bodies_sealed: AtomicU64,
}

impl FrameCipher {
    /// The cipher of a new archive. Its salt is fresh, so its nonces are too, even if the archive key is not.
    pub fn fresh(archive_key: Arc<ArchiveKey>, header: Header) -> Result<Self> {
        let mut salt = [0; 32];
        fill_with_random_bytes(&mut salt).map(|()| Self::derive(archive_key, header, salt))
    }

    pub fn of_record(archive_key: Arc<ArchiveKey>, record: &KeyRecord) -> Result<Self, Flaw> {
        let cipher = Self::derive(archive_key, record.header, record.salt);
        require(cipher.record == *record, "a key frame does not match its key").map(|()| cipher)
    }

    fn derive(archive_key: Arc<ArchiveKey>, header: Header, salt: [u8; 32]) -> Self {
        let (hkdf, envelope) = (Hkdf::<Sha256>::new(Some(&salt), &*archive_key.secret), archive_key.envelope.clone());
        let (mut commitment, mut frame_key) = ([0; 32], Zeroizing::new([0; 32]));
        for (label, out) in [("warpack commitment", &mut commitment), ("warpack frame key", &mut frame_key)] {
            hkdf.expand_multi_info(&[label.as_bytes(), &header.to_bytes(), &envelope], out).expect(WITHIN_LIMITS);
        }
        let record = KeyRecord { header, salt, commitment, envelope };
        Self { archive_key, record, frame_key: expand(&frame_key).into(), bodies_sealed: 0.into() }
    }

    fn seal(&self, nonce: Nonce, place: &[u8], bytes: &mut [u8]) -> Tag {
        let tag = self.frame_key.seal_in_place_separate_tag(nonce, Aad::from(place), bytes).expect(WITHIN_LIMITS);
        tag.as_ref().try_into().expect("a tag of AES-GCM has 16 bytes")
    }

    fn open(&self, nonce: Nonce, place: &[u8], tag: &Tag, bytes: &mut [u8]) -> Result<(), Flaw> {
        self.frame_key
            .open_in_place_separate_tag(nonce, Aad::from(place), aead::Tag::from(*tag), bytes, 0..)
            .map(drop)
            .or(Err(FORGED))
    }

    /// Seals a payload or a block's head, and returns it with the frame's number and the tag.
    pub fn seal_payload(&self, frame: &FrameHeader, plain: &[u8]) -> Vec<u8> {
        let mut bytes = [&frame.number.to_le_bytes(), plain].concat();
        let tag = self.seal(nonce(SealedPart::Payload, frame.number), &frame.place(), &mut bytes[NUMBER_SIZE..]);
        bytes.extend(tag);
        bytes
    }

    pub fn open_payload<'a>(&self, frame: &FrameHeader, stored: &'a mut [u8]) -> Result<&'a [u8], Flaw> {
        let (bytes, tag) = stored.get_mut(NUMBER_SIZE..).and_then(<[u8]>::split_last_chunk_mut).ok_or(FORGED)?;
        self.open(nonce(SealedPart::Payload, frame.number), &frame.place(), tag, bytes).map(|()| &*bytes)
    }

    pub fn seal_recipe(&self, frame_number: u64, recipe: &mut [u8]) -> Tag {
        self.seal(nonce(SealedPart::Recipe, frame_number), &[], recipe)
    }

    pub fn open_recipe(&self, frame_number: u64, tag: &Tag, recipe: &mut [u8]) -> Result<(), Flaw> {
        self.open(nonce(SealedPart::Recipe, frame_number), &[], tag, recipe)
    }

    /// Any thread may call this, in any order.
    pub fn seal_body(&self, body: &mut [u8]) -> BodySeal {
        let number = self.bodies_sealed.fetch_add(1, Relaxed);
        BodySeal { number, tag: self.seal(nonce(SealedPart::Body, number), &[], body) }
    }

    pub fn open_body(&self, seal: &BodySeal, body: &mut [u8]) -> Result<(), Flaw> {
        self.open(nonce(SealedPart::Body, seal.number), &[], &seal.tag, body)
    }
}

impl Drop for FrameCipher {
    /// The crate does not wipe its keys.
    fn drop(&mut self) {
        *self.frame_key = expand(&[0; 32]);
        std::hint::black_box(&self.frame_key);
    }
}

fn expand(key: &[u8; 32]) -> LessSafeKey {
    LessSafeKey::new(UnboundKey::new(&AES_256_GCM, key).expect("a key of AES-256 has 32 bytes"))
}

fn nonce(part: SealedPart, number: u64) -> Nonce {
    let mut bytes = [part as u8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    bytes[4..].copy_from_slice(&number.to_le_bytes());
    Nonce::assume_unique_for_key(bytes)
}
