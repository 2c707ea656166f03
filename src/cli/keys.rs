//! Reads passphrases, identities and recipients from files and from the terminal. No message repeats a secret.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::Path;

use warpack::{Blocking, Error, Keys, Passphrase, Recipient, Result, escaped};
use zeroize::Zeroizing;

use super::{is_dash, progress, report, signals};

const MAX_FILE_SIZE: usize = 1 << 20;

pub fn passphrase_from(file: &Path) -> Result<Passphrase> {
    let text = read_text(file)?;
    let mut lines = text.split(['\r', '\n']).filter(|line| !line.trim().is_empty());
    let line = lines.next().ok_or_else(|| refusal(file, "holds no passphrase"))?;
    if lines.next().is_some() {
        return Err(refusal(file, "has several lines, but a passphrase is one"));
    }
    if line.trim() != line {
        report::caution(format_args!("{}: the spaces around the passphrase are part of it", escaped(file)));
    }
    Passphrase::new(line)
}

pub fn add_identities(file: &Path, keys: &mut Keys) -> Result<()> {
    keys.add_identities(&read_text(file)?, file)
}

/// `argument` is a public key, or a file with one on each line.
pub fn recipients(argument: &Path) -> Result<Vec<Recipient>> {
    let text = argument.to_string_lossy();
    let is_key = ["age1", "ssh-", "ecdsa-", "sk-"].iter().any(|start| text.trim_start().starts_with(start));
    if is_secret_key(argument) || is_key && !argument.exists() {
        return Ok(vec![text.parse().map_err(|error| Error::Usage(format!("--recipient: {error}")))?]);
    }
    let text = read_text(argument)?;
    let keys = text
        .split(if text.contains('\n') { '\n' } else { '\r' })
        .map(|line| line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}'))
        .zip(1..);
    let parse = |(line, number): (&str, u64)| {
        line.parse().map_err(|error| refusal(argument, &format!("line {number}: {error}")))
    };
    let found =
        keys.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).map(parse).collect::<Result<Vec<_>>>()?;
    if found.is_empty() { Err(refusal(argument, "holds no recipient")) } else { Ok(found) }
}

/// Asks for the passphrase of an archive or a key. There is none without a terminal, or if nothing is typed.
pub fn ask_for(name: &Path) -> Result<Option<Passphrase>> {
    Ok(ask(&format!("Passphrase for {}: ", escaped(name)))?.and_then(|text| Passphrase::new(&text).ok()))
}

pub fn ask_for_new() -> Result<Passphrase> {
    let no_terminal = || Error::Usage("--encrypt asks on a terminal; use --passphrase-file or --recipient".into());
    let first = Passphrase::new(&ask("New passphrase: ")?.ok_or_else(no_terminal)?)?;
    let second = ask("The same again: ")?.and_then(|text| Passphrase::new(&text).ok());
    second.filter(|second| *second == first).ok_or_else(|| Error::Usage("the two passphrases differ".into()))
}

fn ask(prompt: &str) -> Result<Option<Zeroizing<String>>> {
    match progress::pause(|| rpassword::prompt_password(prompt)) {
        // The terminal sends no signal during the prompt, and one that is raised for this thread stays blocked.
        Err(error) if error.kind() == io::ErrorKind::Interrupted => {
            signals::interrupt();
            Err(Error::Cancelled)
        }
        typed => Ok(typed.ok().map(Zeroizing::new)),
    }
}

fn is_secret_key(argument: &Path) -> bool {
    ["AGE-SECRET-KEY-", "PRIVATE KEY-----"].iter().any(|mark| argument.to_string_lossy().to_uppercase().contains(mark))
}

fn read_text(file: &Path) -> Result<Zeroizing<String>> {
    if is_secret_key(file) {
        return Err(Error::Usage("a secret key must be in a file, since other users can see arguments".into()));
    }
    // The capacity suffices, so no copy is left behind by growing.
    let mut bytes = Zeroizing::new(Vec::with_capacity(MAX_FILE_SIZE + 64));
    let opened =
        if is_dash(file) { io::stdin().as_fd().try_clone_to_owned().map(File::from) } else { File::open(file) };
    let read = opened.and_then(|opened| Blocking(opened).take(MAX_FILE_SIZE as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(|source| Error::io(file, "read", source))? > MAX_FILE_SIZE {
        return Err(refusal(file, "is too large to hold keys or a passphrase"));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    let text = Zeroizing::new(Cow::into_owned(text));
    if is_malformed || text.contains('\0') { Err(refusal(file, "is not text; save it as UTF-8")) } else { Ok(text) }
}

fn refusal(file: &Path, reason: &str) -> Error {
    Error::Usage(format!("{}: {reason}", escaped(file)))
}
