//! Gives all the parts of an encrypted archive one key, so that a reader derives it once.
//!
//! The key lives in an empty archive among the parts. Workers open that, so the key passes through no scheduler.

use std::path::Path;

use super::part::{EarlierPart, names_for, no_name_left, path_in};
use crate::api::{CreateOptions, Encryption, Error, Identity, KeyProblem, KeySource, Result};
use crate::engine::Engine;
use crate::frames::encryption::inherit::encryption_for;
use crate::reader::base_search::open_base;
use crate::storage::Output;
use crate::storage::address::Address;

/// Returns the name of the archive that holds the key. It is that of an earlier run if that had the same passphrase or
/// the same recipients.
pub(super) fn find_or_make(engine: &Engine, parts: &Path, options: &CreateOptions) -> Result<Option<String>> {
    let stem = match &options.encryption {
        None => return Ok(None),
        Some(Encryption(KeySource::Recipients(_))) if options.keys.identities.is_empty() => {
            return Err(Error::Usage(
                "the parts must be read back, so the identity of one recipient is needed too".into(),
            ));
        }
        Some(Encryption(KeySource::Recipients(all))) => {
            format!(
                "key-{:.16}",
                blake3::hash(&all.iter().flat_map(|recipient| recipient.text_hash).collect::<Vec<_>>()).to_hex()
            )
        }
        Some(_) => "key".into(),
    };
    for name in names_for(&stem) {
        match EarlierPart::of(open(parts, &name, options))? {
            EarlierPart::Sound(_) => return Ok(Some(name)),
            EarlierPart::Unusable => {}
            EarlierPart::Missing => {
                let new = CreateOptions { overwrite: false, ..options.clone() };
                engine.on_cpu().build(Output::path(&path_in(parts, &name)), &new, &mut |_| {}, |_| Ok(()))?;
                return open(parts, &name, options).map(|_| Some(name));
            }
        }
    }
    Err(no_name_left(parts))
}

/// Returns the identity of the archive that holds the key, and the encryption that uses that key.
pub(super) fn open(parts: &Path, name: &str, options: &CreateOptions) -> Result<(Identity, Encryption)> {
    let (identity, archive) = open_base(&Address::of(&path_in(parts, name), &options.remote)?, &options.control)?;
    let archive = archive.unlocked(&options.for_reading().keys)?;
    let is_plain = || Error::Key { path: archive.name.clone(), problem: KeyProblem::NotEncrypted };
    encryption_for(None, [&archive])?.map(|encryption| (identity, encryption)).ok_or_else(is_plain)
}
