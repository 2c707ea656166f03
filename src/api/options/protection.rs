//! The options that protect a new archive: parity, encryption and volumes.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::str::FromStr;
use std::sync::Arc;

use crate::api::keys::{ArchiveKey, Passphrase};
use crate::api::{Error, Result};

/// How much parity an archive has, in percent of its size. It parses from `5` or `5%`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Parity(u8);

impl Parity {
    /// Fails unless `percent` is from 1 to 50.
    pub fn new(percent: u8) -> Result<Self> {
        let refusal = || Error::Usage("parity is a whole percentage from 1 to 50".into());
        (1..=50).contains(&percent).then_some(Self(percent)).ok_or_else(refusal)
    }

    /// The percentage.
    pub fn percent(self) -> u8 {
        self.0
    }
}

impl FromStr for Parity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::new(text.strip_suffix('%').unwrap_or(text).trim().parse().unwrap_or(0))
    }
}

/// The size of each volume but the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VolumeSize(u64);

impl VolumeSize {
    /// Fails if `bytes` is less than 1 KiB.
    pub fn new(bytes: u64) -> Result<Self> {
        (bytes >= 1024).then_some(Self(bytes)).ok_or_else(|| Error::Usage("a volume has at least 1024 bytes".into()))
    }

    /// The size in bytes.
    pub fn get(self) -> u64 {
        self.0
    }
}

/// A public key. It parses from what `age-keygen` prints, or from a line of `ssh-keygen`'s `.pub` file.
#[derive(Clone)]
pub struct Recipient {
    pub(crate) key: Arc<dyn age::Recipient + Send + Sync>,
    /// This tells recipients apart, which their keys cannot.
    pub(crate) text_hash: [u8; 32],
}

impl FromStr for Recipient {
    type Err = Error;

    /// No message repeats `text`, which may be a secret key given by mistake.
    #[allow(deprecated, reason = "the crate prefers post-quantum keys, but most people have the other kinds")]
    fn from_str(text: &str) -> Result<Self> {
        use age::ssh::ParseRecipientKeyError::{Ignore, RsaModulusTooLarge, RsaModulusTooSmall, Unsupported};
        fn parsed<R: FromStr + age::Recipient + Send + Sync + 'static>(text: &str) -> Result<Recipient, R::Err> {
            text.trim().parse::<R>().map(|recipient| Recipient {
                key: Arc::new(recipient),
                text_hash: blake3::hash(text.trim().as_bytes()).into(),
            })
        }
        let native = parsed::<age::x25519::Recipient>(text).or_else(|_| parsed::<age::pq::Recipient>(text));
        let reason = match native.or_else(|_| parsed::<age::ssh::Recipient>(text)) {
            Ok(recipient) => return Ok(recipient),
            Err(_) if text.to_uppercase().contains("AGE-SECRET-KEY-") || text.contains("PRIVATE KEY") => {
                "a recipient is a public key, but this is a secret one"
            }
            Err(RsaModulusTooLarge | RsaModulusTooSmall) => "an RSA key must have 2048 to 4096 bits",
            Err(Ignore | Unsupported(_)) => "of SSH keys, only ssh-ed25519 and ssh-rsa can be recipients",
            Err(_) => "this is not a whole public key of age or SSH",
        };
        Err(Error::Usage(reason.into()))
    }
}

impl fmt::Debug for Recipient {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Recipient").finish_non_exhaustive()
    }
}

/// Who can open a new archive. It is made from a [`Passphrase`], or from a `Vec` of [`Recipient`]s.
#[derive(Clone)]
pub struct Encryption(pub(crate) KeySource);

/// Where a new archive's key comes from.
#[derive(Clone)]
pub(crate) enum KeySource {
    Passphrase(Passphrase),
    Recipients(Vec<Recipient>),
    /// The key of an archive that the new one builds on. Its recipients cannot be read from it, only kept.
    Inherited(Arc<ArchiveKey>),
}

// Keys never change once they are made.
impl UnwindSafe for Encryption {}
impl RefUnwindSafe for Encryption {}

impl Encryption {
    pub(crate) fn passphrase(&self) -> Option<&Passphrase> {
        match &self.0 {
            KeySource::Passphrase(passphrase) => Some(passphrase),
            KeySource::Recipients(_) => None,
            KeySource::Inherited(key) => key.passphrase.as_ref(),
        }
    }

    pub(crate) fn is_inherited(&self) -> bool {
        matches!(self.0, KeySource::Inherited(_))
    }
}

impl From<Passphrase> for Encryption {
    fn from(passphrase: Passphrase) -> Self {
        Self(KeySource::Passphrase(passphrase))
    }
}

impl From<Vec<Recipient>> for Encryption {
    fn from(recipients: Vec<Recipient>) -> Self {
        Self(KeySource::Recipients(recipients))
    }
}

impl fmt::Debug for Encryption {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Encryption").finish_non_exhaustive()
    }
}
