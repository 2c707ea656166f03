//! Reads and writes the list of an archive's bases.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;

use super::fields::{Fields, put_string, put_varint};
use super::frame::FrameKind;
use super::{Flaw, require};
use crate::api::path::as_path;
use crate::api::{Base, Identity};

/// A second copy of the list, at the other end of the archive.
pub(crate) const SPARE_BASE_LIST: FrameKind = FrameKind::Optional(130);
pub(crate) const MAX_BASES: usize = 4096;
const MAX_NAME_SIZE: usize = 4096;

pub(crate) fn to_payload(bases: &[Base]) -> Vec<u8> {
    let mut payload = Vec::new();
    put_varint(&mut payload, bases.len() as u64);
    for base in bases {
        payload.extend(base.identity.to_bytes());
        put_string(&mut payload, base.name.as_os_str().as_bytes());
    }
    payload
}

pub(crate) fn from_payload(payload: &[u8]) -> Result<Vec<Base>, Flaw> {
    let (mut fields, mut bases, mut identities) = (Fields(payload), Vec::new(), HashSet::new());
    for _ in 0..fields.varint_up_to(MAX_BASES, "the base list is too long")? {
        let base = Base { identity: Identity(fields.array()?), name: as_path(fields.string()?).into() };
        require(identities.insert(base.identity), "a base is listed twice")?;
        check_name(&base)?;
        bases.push(base);
    }
    require(!bases.is_empty(), "the base list is empty")?;
    fields.finish().map(|()| bases)
}

/// Readers refuse a base that fails this, so writers must never list one.
pub(crate) fn check_name(base: &Base) -> Result<(), Flaw> {
    let name = base.name.as_os_str().as_bytes();
    let is_valid = (1..=MAX_NAME_SIZE).contains(&name.len()) && !name.contains(&0) && base.name.is_relative();
    require(is_valid, "a base's name is empty, too long, absolute or holds a 0 byte")
}
