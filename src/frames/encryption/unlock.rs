//! Finds an archive's key frames, and opens one.

use std::sync::Arc;

use super::cipher::FrameCipher;
use super::envelope;
use crate::api::{Damage, Error, KeyProblem, Keys, Result, catch_damage};
use crate::format::frame::{self, FrameHeader, FrameKind};
use crate::format::header::{HEADER_SIZE, SEALED_TRAILER_SIZE};
use crate::format::key::KeyRecord;
use crate::format::require;
use crate::frames::reader::FrameReader;

const FIRST_KEY_FRAME: u64 = HEADER_SIZE as u64;
const NO_KEY_FRAME: &str = "the archive's key frame is missing";
const KEY_FRAMES_DIFFER: &str = "the two key frames differ";

impl FrameReader<'_> {
    /// Reads a key frame if the archive is encrypted, or may be for all that its damaged header tells.
    pub(in crate::frames) fn find_key_frame(&mut self) -> Result<()> {
        let is_lost_stream = self.is_stream() && self.first_frame > FIRST_KEY_FRAME;
        if !self.header.is_encrypted() && (!self.header_is_guessed || is_lost_stream) {
            return Ok(());
        }
        let record = match catch_damage(self.key_record_at(FIRST_KEY_FRAME))? {
            Ok(record) => record,
            Err(damage) => match self.spare_key_record(FIRST_KEY_FRAME)? {
                Some(spare) => {
                    self.header_damage.get_or_insert(damage);
                    spare
                }
                None if self.header_is_guessed => return Ok(()),
                None => return Err(Error::Damaged { path: self.name.clone(), damage }),
            },
        };
        self.adopt(record);
        Ok(())
    }

    /// The record's copy of the header counts, because the key authenticates it.
    fn adopt(&mut self, record: KeyRecord) {
        if record.header != self.header {
            self.header_damage.get_or_insert(Damage { offset: 0, reason: "the header does not match the key frame" });
        }
        self.start = FIRST_KEY_FRAME + (frame::HEADER_SIZE + record.to_payload().len()) as u64;
        (self.header, self.header_is_guessed) = (record.header, false);
        (self.first_frame, self.key_record) = (self.first_frame.max(self.start), Some(record));
    }

    fn key_record_at(&self, offset: u64) -> Result<KeyRecord> {
        let frame = self.mending(offset, || {
            self.bare_frame(&self.tail, offset).and_then(|frame| {
                self.check(offset, require(frame.kind == FrameKind::Key, NO_KEY_FRAME)).map(|()| frame)
            })
        })?;
        self.check(offset, KeyRecord::from_payload(&self.peek_payload(&frame)?))
    }

    /// Goes from frame to frame until it meets a sound key frame that starts after `offset`.
    fn spare_key_record(&self, offset: u64) -> Result<Option<KeyRecord>> {
        let mut rest = offset + 1..self.size().unwrap_or(0);
        while let Some(frame) = self.find_frame(rest.clone())? {
            if frame.kind == FrameKind::Key {
                return catch_damage(self.key_record_at(frame.offset)).map(Result::ok);
            }
            rest.start = frame.end();
        }
        Ok(None)
    }

    /// Makes the frames readable. It fails if `keys` do not open the archive, or if they are given for a plain one.
    pub fn unlock(&mut self, keys: &Keys) -> Result<()> {
        self.keys = keys.clone();
        let Some(record) = &self.key_record else {
            return match self.header_damage.filter(|_| self.header_is_guessed) {
                _ if !keys.are_given() => Ok(()),
                Some(damage) => Err(Error::Damaged { path: self.name.clone(), damage }),
                None => Err(Error::Key { path: self.name.clone(), problem: KeyProblem::NotEncrypted }),
            };
        };
        let cipher = self.cipher_of(record).or_else(|error| {
            // The two key frames differ only if one was forged, which is worth only a short search.
            let reach = FrameKind::Key.max_payload() + frame::HEADER_SIZE + SEALED_TRAILER_SIZE + 1;
            let spare = self.spare_key_record(self.known_size().saturating_sub(reach as u64).max(FIRST_KEY_FRAME))?;
            spare.filter(|spare| spare != record).and_then(|spare| self.cipher_of(&spare).ok()).ok_or(error)
        })?;
        if cipher.record != *record {
            let damage = Damage { offset: FIRST_KEY_FRAME, reason: KEY_FRAMES_DIFFER };
            self.header_damage.get_or_insert(damage);
            (self.header, self.key_record) = (cipher.record.header, Some(cipher.record.clone()));
        }
        self.cipher = Some(Arc::new(cipher));
        self.check_support().and_then(|()| self.extend_tail_to_directory())
    }

    /// Like `unlock`, but the archive stays locked if no key was given and none can be asked for.
    pub fn unlock_if_possible(&mut self, keys: &Keys) -> Result<()> {
        match self.unlock(keys) {
            Err(Error::Key { problem: KeyProblem::NoPassphrase | KeyProblem::NoIdentity, .. }) if !keys.are_given() => {
                Ok(())
            }
            other => other,
        }
    }

    fn cipher_of(&self, record: &KeyRecord) -> Result<FrameCipher> {
        let key = envelope::open(&record.envelope, &self.keys, &self.name)?;
        self.check(FIRST_KEY_FRAME, key.and_then(|key| FrameCipher::of_record(key, record)))
    }

    /// Whether the archive is encrypted, and has not been unlocked.
    pub fn is_locked(&self) -> bool {
        self.header.is_encrypted() && self.cipher.is_none()
    }

    /// Checks that the frame whose header was just read is the second key frame, and returns its payload.
    pub(in crate::frames) fn check_spare_key(&self, frame: &FrameHeader) -> Result<Vec<u8>> {
        self.check(frame.offset, require(frame.kind == FrameKind::Key, NO_KEY_FRAME))?;
        self.mending(frame.offset, || {
            let payload = self.payload(frame)?;
            let is_same = KeyRecord::from_payload(&payload).ok() == self.key_record;
            self.check(frame.offset, require(is_same, KEY_FRAMES_DIFFER)).map(|()| payload)
        })
    }
}
