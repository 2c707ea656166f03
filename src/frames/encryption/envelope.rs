//! Puts an archive key into an age file, and takes it out again.

use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use age::{DecryptError, Decryptor, EncryptError, Encryptor, scrypt};
use zeroize::Zeroizing;

use crate::api::{ArchiveKey, Encryption, Error, IoContext, KeyProblem, KeySource, Keys, Passphrase, Result};
use crate::format::{Flaw, key};
use crate::sys::memory::address_space::AddressSpace;

/// The logarithm of scrypt's cost. This takes 256 MiB, as the age command does.
const WORK_FACTOR: u8 = 18;
/// No archive can demand more than this, which takes 1 GiB.
const MAX_WORK_FACTOR: u8 = 20;
const OTHER_MEMORY: u64 = 8 << 20;
const INVALID: Flaw = Flaw("a key frame does not hold a valid key");

pub(super) fn fill_with_random_bytes(out: &mut [u8]) -> Result<()> {
    getrandom::fill(out).map_err(io::Error::other).or_cannot("get random bytes", "".as_ref())
}

/// The key of a new archive.
pub(crate) fn archive_key(encryption: &Encryption) -> Result<Arc<ArchiveKey>> {
    let encryptor = match &encryption.0 {
        KeySource::Inherited(key) => return Ok(Arc::clone(key)),
        KeySource::Recipients(all) => Encryptor::with_recipients(all.iter().map(|recipient| &*recipient.key as _)),
        KeySource::Passphrase(passphrase) => {
            affordable_work_factor()?;
            let mut recipient = scrypt::Recipient::new(passphrase.0.clone());
            recipient.set_work_factor(WORK_FACTOR);
            Encryptor::with_recipients([&recipient as _].into_iter())
        }
    };
    let encryptor = encryptor.map_err(|error| match error {
        EncryptError::IncompatibleRecipients { .. } => "post-quantum recipients cannot be mixed with others".into(),
        other => other.to_string(),
    });
    let mut key =
        ArchiveKey { secret: Zeroizing::default(), envelope: Vec::new(), passphrase: encryption.passphrase().cloned() };
    fill_with_random_bytes(&mut *key.secret)?;
    let mut content = encryptor.map_err(Error::Usage)?.wrap_output(&mut key.envelope)?;
    content.write_all(&*key.secret).and_then(|()| content.finish())?;
    let too_many = || Error::Usage("there are too many recipients for one archive".into());
    key::envelope_fits(&key.envelope).then(|| Arc::new(key)).ok_or_else(too_many)
}

/// Takes the key out of the envelope of the archive `name`. The inner error means that the envelope is at fault.
pub(super) fn open(envelope: &[u8], keys: &Keys, name: &Path) -> Result<Result<Arc<ArchiveKey>, Flaw>> {
    let known = keys.opened().clone();
    if let Some(key) = known.iter().find(|key| key.envelope == envelope) {
        return Ok(Ok(Arc::clone(key)));
    }
    let Ok(has_passphrase) = Decryptor::new_buffered(envelope).map(|file| file.is_scrypt()) else {
        return Ok(Err(INVALID));
    };
    let (opened, problem) = if has_passphrase {
        let (mut candidates, most) = (Vec::new(), affordable_work_factor()?);
        let typed = known.iter().filter_map(|key| key.passphrase.as_ref());
        for passphrase in keys.passphrases.iter().chain(&keys.likely).chain(typed) {
            candidates.extend((!candidates.contains(&passphrase)).then_some(passphrase));
        }
        let found = candidates.iter().find_map(|passphrase| with_passphrase(envelope, passphrase, most));
        let asked = (found.is_none() && keys.passphrases.is_empty()).then(|| keys.ask(name)).transpose()?.flatten();
        let has_tried = !candidates.is_empty() || asked.is_some();
        let problem = if has_tried { KeyProblem::WrongPassphrase } else { KeyProblem::NoPassphrase };
        (found.or_else(|| with_passphrase(envelope, &asked?, most)), problem)
    } else {
        let problem = if keys.identities.is_empty() { KeyProblem::NoIdentity } else { KeyProblem::WrongIdentity };
        (with_identities(envelope, keys.identities.iter().map(|identity| &**identity as _), None), problem)
    };
    let opened = opened.ok_or_else(|| Error::Key { path: name.into(), problem })?.map(Arc::new);
    keys.opened().extend(opened.iter().cloned());
    Ok(opened)
}

/// The crate aborts if it cannot allocate, so a limit on the address space is checked first. A unit of work takes 1 KiB.
fn affordable_work_factor() -> Result<u8> {
    let Some(space) = AddressSpace::of_process() else { return Ok(MAX_WORK_FACTOR) };
    let needed = (1024 << WORK_FACTOR) + OTHER_MEMORY;
    let free = space.after(needed, "derive a key from the passphrase")? + needed - OTHER_MEMORY;
    Ok(MAX_WORK_FACTOR.min((free / 1024).ilog2() as u8))
}

fn with_passphrase(envelope: &[u8], passphrase: &Passphrase, most_work: u8) -> Option<Result<ArchiveKey, Flaw>> {
    let mut identity = scrypt::Identity::new(passphrase.0.clone());
    identity.set_max_work_factor(most_work);
    with_identities(envelope, [&identity as _].into_iter(), Some(passphrase))
}

/// Returns `None` if the envelope is for none of the identities.
fn with_identities<'a>(
    envelope: &[u8],
    identities: impl Iterator<Item = &'a dyn age::Identity>,
    passphrase: Option<&Passphrase>,
) -> Option<Result<ArchiveKey, Flaw>> {
    let mut content = match Decryptor::new_buffered(envelope).and_then(|file| file.decrypt(identities)) {
        Ok(content) => content,
        Err(DecryptError::NoMatchingKeys | DecryptError::DecryptionFailed) => return None,
        Err(DecryptError::ExcessiveWork { .. }) => return Some(Err(Flaw("a key frame demands too much work"))),
        Err(_) => return Some(Err(INVALID)),
    };
    let mut key =
        ArchiveKey { secret: Zeroizing::default(), envelope: envelope.into(), passphrase: passphrase.cloned() };
    let is_whole = content.read_exact(&mut *key.secret).is_ok() && matches!(content.read(&mut [0]), Ok(0));
    Some(is_whole.then_some(key).ok_or(INVALID))
}
