//! Decides which key an archive gets that is made from others.

use std::sync::Arc;

use crate::api::{ArchiveKey, Encryption, Error, KeySource, Result, escaped};
use crate::frames::reader::FrameReader;

/// The encryption of an archive that takes data from `inputs`. Unless another is `asked` for, it keeps theirs.
///
/// The same passphrase also keeps the same key, so that a reader derives it once for a whole chain of increments.
pub(crate) fn encryption_for<'a>(
    asked: Option<&Encryption>,
    inputs: impl IntoIterator<Item = &'a FrameReader<'a>>,
) -> Result<Option<Encryption>> {
    let keys = Vec::from_iter(inputs.into_iter().filter_map(|input| Some(&input.cipher.as_ref()?.archive_key)));
    let inherited = |key: &&Arc<ArchiveKey>| Encryption(KeySource::Inherited(Arc::clone(key)));
    if let Some(asked) = asked {
        let same = keys.iter().find(|key| asked.passphrase().is_some_and(|own| key.passphrase.as_ref() == Some(own)));
        return Ok(Some(same.map_or_else(|| asked.clone(), inherited)));
    }
    let opens_as_first = |key: &&Arc<ArchiveKey>| {
        key.envelope == keys[0].envelope || key.passphrase.is_some() && key.passphrase == keys[0].passphrase
    };
    if !keys.iter().all(opens_as_first) {
        return Err(Error::Usage(
            "the archives have different keys; give a passphrase or recipients for the result".into(),
        ));
    }
    Ok(keys.first().map(inherited))
}

/// Fails if an encrypted archive is to rely on a plain `base`, which it could neither hide nor authenticate.
pub(crate) fn check_base(encryption: Option<&Encryption>, base: &FrameReader) -> Result<()> {
    if encryption.is_none() || base.header.is_encrypted() {
        return Ok(());
    }
    let name = escaped(&base.name);
    Err(Error::Usage(format!(
        "{name}: is not encrypted, and an encrypted archive cannot have a plain base; join it first"
    )))
}
