//! Reads passphrases, identities and recipients from files as people save them. No message repeats a secret.

use std::borrow::Cow;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use zeroize::Zeroizing;

use crate::api::{CreateOptions, Error, IoContext, Keys, Passphrase, Recipient, Result, escaped};

const MAX_FILE_SIZE: usize = 1 << 20;

/// The text of a file that holds a passphrase, secret keys or public keys. It is wiped when it is dropped.
pub struct KeyFile {
    name: PathBuf,
    text: Zeroizing<String>,
}

impl KeyFile {
    /// Reads the file at `path`. A secret key that is given in place of a path is refused, and not shown.
    pub fn open(path: &Path) -> Result<Self> {
        if is_secret_key(path) {
            return Err(Error::Usage("a secret key must be in a file, since other users can see arguments".into()));
        }
        Self::read(File::open(path).or_cannot("read", path)?, path)
    }

    /// Reads up to 1 MiB of UTF-8, or of UTF-16 with a byte order mark. Messages call it `name`.
    pub fn read(reader: impl Read, name: &Path) -> Result<Self> {
        // The capacity suffices, so no copy is left behind by growing.
        let mut bytes = Zeroizing::new(Vec::with_capacity(MAX_FILE_SIZE + 64));
        let size = reader.take(MAX_FILE_SIZE as u64 + 1).read_to_end(&mut bytes).or_cannot("read", name)?;
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        let file = Self { name: name.into(), text: Zeroizing::new(Cow::into_owned(text)) };
        if size > MAX_FILE_SIZE {
            return Err(file.refusal("is too large to hold keys or a passphrase"));
        }
        if is_malformed || file.text.contains('\0') {
            Err(file.refusal("is not text; save it as UTF-8"))
        } else {
            Ok(file)
        }
    }

    /// Whether `argument` is a key itself, rather than the path of a file of keys.
    pub fn is_key(argument: &Path) -> bool {
        let text = argument.to_string_lossy();
        let is_public = ["age1", "ssh-", "ecdsa-", "sk-"].iter().any(|start| text.trim_start().starts_with(start));
        is_secret_key(argument) || is_public && !argument.exists()
    }

    /// Fails if a job would remove `file` with its sources, which may leave a secret's only copy in the archive that
    /// it opens.
    pub fn refuse_removal(file: &Path, sources: &[PathBuf], options: &CreateOptions) -> Result<()> {
        let Some(secret) = file.canonicalize().ok().filter(|_| options.remove_sources) else { return Ok(()) };
        let mut sources = sources.iter().filter_map(|path| options.walk.source_of(path).canonicalize().ok());
        if sources.any(|source| secret.starts_with(source)) {
            let reason = "is among the sources that are to be removed; keep it elsewhere";
            return Err(Error::Usage(format!("{}: {reason}", escaped(file))));
        }
        Ok(())
    }

    /// The one line that is not blank, as a passphrase, and whether it starts or ends with a space, which counts.
    pub fn passphrase(&self) -> Result<(Passphrase, bool)> {
        let mut lines = self.text.split(['\r', '\n']).filter(|line| !line.trim().is_empty());
        let line = lines.next().ok_or_else(|| self.refusal("holds no passphrase"))?;
        if lines.next().is_some() {
            return Err(self.refusal("has several lines, but a passphrase is one"));
        }
        Ok((Passphrase::new(line)?, line.trim() != line))
    }

    /// Adds the file's secret keys, as [`Keys::add_identities`] does.
    pub fn add_identities_to(&self, keys: &mut Keys) -> Result<()> {
        keys.add_identities(&self.text, &self.name)
    }

    /// The public keys, one a line. Blank lines and those that start with `#` are passed over.
    pub fn recipients(&self) -> Result<Vec<Recipient>> {
        let lines = self.text.split(if self.text.contains('\n') { '\n' } else { '\r' });
        let keys = lines.map(|line| line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')).zip(1..);
        let parse = |(line, number): (&str, u64)| {
            line.parse().map_err(|error| self.refusal(&format!("line {number}: {error}")))
        };
        let found = keys
            .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
            .map(parse)
            .collect::<Result<Vec<_>>>()?;
        if found.is_empty() { Err(self.refusal("holds no recipient")) } else { Ok(found) }
    }

    fn refusal(&self, reason: &str) -> Error {
        Error::Usage(format!("{}: {reason}", escaped(&self.name)))
    }
}

impl fmt::Debug for KeyFile {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("KeyFile").field("name", &self.name).finish_non_exhaustive()
    }
}

fn is_secret_key(argument: &Path) -> bool {
    ["AGE-SECRET-KEY-", "PRIVATE KEY-----"].iter().any(|mark| argument.to_string_lossy().to_uppercase().contains(mark))
}
