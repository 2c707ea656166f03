//! Holds the secrets that open encrypted archives.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use age::secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use super::{Error, KeyProblem, Result, escaped};

/// A passphrase. It is never displayed, and is wiped when its last clone is dropped.
#[derive(Clone, Debug)]
pub struct Passphrase(pub(crate) SecretString);

impl Passphrase {
    /// Copies `text`, which must not be empty.
    pub fn new(text: &str) -> Result<Self> {
        if text.is_empty() { Err(Error::Usage("the passphrase is empty".into())) } else { Ok(Self(text.into())) }
    }
}

impl PartialEq for Passphrase {
    fn eq(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|passphrase| passphrase.0.expose_secret().as_bytes());
        own.ct_eq(other).into()
    }
}

/// The random key of an archive, with the age file that holds it.
pub(crate) struct ArchiveKey {
    pub secret: Zeroizing<[u8; 32]>,
    pub envelope: Vec<u8>,
    /// The passphrase that opens the envelope, unless that is for recipients.
    pub passphrase: Option<Passphrase>,
}

type Asker = dyn Fn(&Path) -> Result<Option<Passphrase>> + Send + Sync;

/// What may open encrypted archives. Once it has a passphrase or an identity, a plain archive is refused.
///
/// Clones share what they have opened, so a passphrase is asked for and derived only once.
#[derive(Clone, Default)]
pub struct Keys {
    pub(crate) passphrases: Vec<Passphrase>,
    pub(crate) identities: Vec<Arc<dyn age::Identity + Send + Sync>>,
    /// The passphrase of an archive that is being written. Its inputs may have the same one, or none.
    pub(crate) likely: Option<Passphrase>,
    asker: Option<Arc<Asker>>,
    opened: Arc<Mutex<Vec<Arc<ArchiveKey>>>>,
}

// A key is published only once it is whole, so a panic leaves nothing half done.
impl UnwindSafe for Keys {}
impl RefUnwindSafe for Keys {}

impl Keys {
    /// Adds a passphrase to try.
    pub fn add_passphrase(&mut self, passphrase: Passphrase) {
        self.forget_opened();
        self.passphrases.push(passphrase);
    }

    /// Adds the secret keys in `text`, as `age-keygen` or `ssh-keygen` wrote it. Messages call it `name`.
    ///
    /// If it is an SSH key with a passphrase, that is [asked for](Self::ask_with) at once.
    pub fn add_identities(&mut self, text: &str, name: &Path) -> Result<()> {
        self.forget_opened();
        let refuse = |reason: &str| Error::Usage(format!("{}: {reason}", escaped(name)));
        // The capacity suffices, so no copy is left behind by growing.
        let mut lines = Zeroizing::new(String::with_capacity(text.len() + 1));
        text.trim()
            .split(if text.contains('\n') { '\n' } else { '\r' })
            .for_each(|line| lines.extend([line.trim(), "\n"]));
        if lines.starts_with("age1") || lines.starts_with("ssh-") {
            return Err(refuse("holds a public key; reading needs the secret one"));
        }
        if !lines.starts_with("-----BEGIN") {
            let file = age::IdentityFile::from_buffer(lines.as_bytes()).map_err(|error| refuse(&error.to_string()))?;
            let found = file.into_identities().ok().filter(|found| !found.is_empty());
            self.identities.extend(found.ok_or_else(|| refuse("holds no key"))?.into_iter().map(Arc::from));
            return Ok(());
        }

        let problem = |problem| Error::Key { path: name.into(), problem };
        let key = match age::ssh::Identity::from_buffer(lines.as_bytes(), None) {
            Ok(age::ssh::Identity::Unencrypted(key)) => key,
            Ok(age::ssh::Identity::Encrypted(key)) => {
                let passphrase = self.ask(name)?.ok_or_else(|| problem(KeyProblem::LockedIdentity))?;
                key.decrypt(passphrase.0).map_err(|_| problem(KeyProblem::WrongPassphrase))?
            }
            _ => return Err(refuse("is not an Ed25519 or RSA key in OpenSSH's format")),
        };
        self.identities.push(Arc::new(age::ssh::Identity::from(key)));
        Ok(())
    }

    /// Has `ask` called with the name of an archive or a key that needs a passphrase, if none was added.
    pub fn ask_with(&mut self, ask: impl Fn(&Path) -> Result<Option<Passphrase>> + Send + Sync + 'static) {
        self.asker = Some(Arc::new(ask));
    }

    pub(crate) fn ask(&self, name: &Path) -> Result<Option<Passphrase>> {
        self.asker.as_ref().map_or(Ok(None), |ask| ask(name))
    }

    /// Whether the caller expects archives to be encrypted.
    pub(crate) fn are_given(&self) -> bool {
        !self.passphrases.is_empty() || !self.identities.is_empty()
    }

    pub(crate) fn opened(&self) -> MutexGuard<'_, Vec<Arc<ArchiveKey>>> {
        self.opened.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Stops sharing opened keys with the clones, which must not gain what only this value can open.
    pub(crate) fn forget_opened(&mut self) {
        self.opened = Arc::default();
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Keys").finish_non_exhaustive()
    }
}
