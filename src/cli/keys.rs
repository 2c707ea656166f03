//! Reads passphrases, identities and recipients from files and from the terminal. No message repeats a secret.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use warpack::{Blocking, Error, KeyFile, Keys, Passphrase, Recipient, Result, escaped};
use zeroize::Zeroizing;

use super::{is_dash, progress, report, signals};

pub fn passphrase_from(file: &Path) -> Result<Passphrase> {
    let (passphrase, has_outer_spaces) = read(file)?.passphrase()?;
    if has_outer_spaces {
        report::caution(format_args!("{}: the spaces around the passphrase are part of it", escaped(file)));
    }
    Ok(passphrase)
}

pub fn add_identities(file: &Path, keys: &mut Keys) -> Result<()> {
    read(file)?.add_identities_to(keys)
}

/// `argument` is a public key, or a file with one on each line.
pub fn recipients(argument: &Path) -> Result<Vec<Recipient>> {
    if !KeyFile::is_key(argument) {
        return read(argument)?.recipients();
    }
    Ok(vec![argument.to_string_lossy().parse().map_err(|error| Error::Usage(format!("--recipient: {error}")))?])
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

fn read(file: &Path) -> Result<KeyFile> {
    if !is_dash(file) {
        return KeyFile::open(file);
    }
    let input = io::stdin().as_fd().try_clone_to_owned().map_err(|source| Error::io(file, "read", source))?;
    KeyFile::read(Blocking(File::from(input)), file)
}
