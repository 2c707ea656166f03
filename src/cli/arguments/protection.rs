//! Declares the arguments for keys, parity and volumes. The doc comments on fields are the help text.

use std::path::{Path, PathBuf};

use clap::Args;
use warpack::{CreateOptions, Error, KeyFile, Keys, Parity, Result, VolumeSize, parse_size};

use super::common::check_one_reader;
use crate::cli::in_the_way::refuse_own_input;
use crate::cli::{is_dash, keys};

#[derive(Args)]
pub struct KeyArguments {
    /// Read the archive's passphrase from FILE; an archive that is written is encrypted with it
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
    /// Open encrypted archives with the secret key in FILE, from age-keygen or ssh-keygen; may be repeated
    #[arg(long, value_name = "FILE")]
    identity: Vec<PathBuf>,
}

impl KeyArguments {
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.passphrase_file.iter().chain(&self.identity)
    }

    /// `standard_inputs` is how many of the command's other arguments are -.
    pub fn read(&self, standard_inputs: usize) -> Result<Keys> {
        check_one_reader(standard_inputs + self.files().filter(|file| is_dash(file)).count())?;
        self.keys()
    }

    fn keys(&self) -> Result<Keys> {
        let mut keys = self.identities()?;
        self.passphrase_file
            .as_deref()
            .map(keys::passphrase_from)
            .transpose()?
            .into_iter()
            .for_each(|found| keys.add_passphrase(found));
        Ok(keys)
    }

    fn identities(&self) -> Result<Keys> {
        let mut keys = Keys::default();
        keys.ask_with(keys::ask_for);
        self.identity.iter().try_for_each(|file| keys::add_identities(file, &mut keys)).map(|()| keys)
    }
}

#[derive(Args)]
pub struct ProtectionArguments {
    /// Add this much parity, from 1 to 50, so that damage can be repaired
    #[arg(long, value_name = "PERCENT")]
    parity: Option<Parity>,
    /// Encrypt with a passphrase, which is asked for twice
    #[arg(long)]
    encrypt: bool,
    /// Encrypt to this age or SSH public key, or to those in this file; may be repeated
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    recipient: Vec<PathBuf>,
    #[command(flatten)]
    pub keys: KeyArguments,
    /// Cut the archive into ARCHIVE.001, ARCHIVE.002 and so on, each of this size
    #[arg(long, value_name = "SIZE", value_parser = parse_volume_size)]
    volume_size: Option<VolumeSize>,
}

impl ProtectionArguments {
    /// `standard_inputs` is how many of the command's other arguments are -.
    pub fn apply(
        &self,
        role: KeyRole,
        standard_inputs: usize,
        output: &Path,
        options: &mut CreateOptions,
    ) -> Result<()> {
        let files = Vec::from_iter(self.keys.files().chain(&self.recipient));
        check_one_reader(standard_inputs + files.iter().filter(|file| is_dash(file)).count())?;
        refuse_own_input(&files, output)?;
        let (passphrase_file, has_recipients) = (self.keys.passphrase_file.as_deref(), !self.recipient.is_empty());
        if role == KeyRole::Output && !self.keys.identity.is_empty() {
            return Err(Error::Usage("--identity only opens archives; to encrypt this one, use --recipient".into()));
        }
        if role == KeyRole::Output && has_recipients && passphrase_file.is_some() {
            return Err(Error::Usage("an archive has either a passphrase or recipients".into()));
        }
        (options.parity, options.volume_size) = (self.parity, self.volume_size);
        let only_opens = has_recipients || role == KeyRole::Input && !self.encrypt;
        options.keys = if only_opens { self.keys.keys()? } else { self.keys.identities()? };
        let recipients = self.recipient.iter().map(|key| keys::recipients(key)).collect::<Result<Vec<_>>>()?.concat();
        options.encryption = match passphrase_file {
            _ if only_opens => has_recipients.then(|| recipients.into()),
            Some(file) => Some(keys::passphrase_from(file)?.into()),
            None => self.encrypt.then(keys::ask_for_new).transpose()?.map(Into::into),
        };
        Ok(())
    }

    pub fn spare_secrets(&self, paths: &[PathBuf], options: &CreateOptions) -> Result<()> {
        self.keys.files().try_for_each(|file| KeyFile::refuse_removal(file, paths, options))
    }
}

/// What a command's passphrase file is for, unless there are recipients or it is told to encrypt.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeyRole {
    /// The command reads no archive.
    Output,
    Both,
    Input,
}

fn parse_volume_size(text: &str) -> Result<VolumeSize> {
    VolumeSize::new(parse_size(text)?)
}
