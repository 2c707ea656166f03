//! Turns the keyword arguments for passphrases, identities and recipients into the library's keys.

use std::path::PathBuf;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use warpack::{CreateOptions, KeyFile, Keys, Passphrase, Recipient, escaped};

use crate::errors::OrRaise;
use crate::options::{Keywords, path_list};
use crate::rows::report_warning;

pub struct GivenKeys {
    passphrase: Option<Passphrase>,
    passphrase_file: Option<PathBuf>,
    identities: Vec<PathBuf>,
}

impl GivenKeys {
    pub fn take(keywords: &Keywords) -> PyResult<Self> {
        let py = keywords.py();
        let typed = keywords.take("passphrase", |text| Passphrase::new(text.extract()?).or_raise(py))?;
        let (passphrase_file, identities) = (keywords.path("passphrase_file")?, keywords.paths("identity")?);
        let passphrase = match (typed, &passphrase_file) {
            (Some(_), Some(_)) => return Err(PyValueError::new_err("pass either passphrase or passphrase_file")),
            (None, Some(file)) => {
                let (passphrase, has_outer_spaces) = py.detach(|| KeyFile::open(file)?.passphrase()).or_raise(py)?;
                if has_outer_spaces {
                    let message = format!("{}: the spaces around the passphrase are part of it", escaped(file));
                    report_warning(message, &keywords.notices)?;
                }
                Some(passphrase)
            }
            (typed, None) => typed,
        };
        Ok(Self { passphrase, passphrase_file, identities })
    }

    pub fn for_reading(self, py: Python) -> PyResult<Keys> {
        let mut keys = self.identities(py)?;
        self.passphrase.into_iter().for_each(|passphrase| keys.add_passphrase(passphrase));
        Ok(keys)
    }

    /// Nothing asks on the terminal, so the passphrase is also that of any SSH key that needs one.
    fn identities(&self, py: Python) -> PyResult<Keys> {
        let (mut keys, passphrase) = (Keys::default(), self.passphrase.clone());
        keys.ask_with(move |_| Ok(passphrase.clone()));
        let add = || self.identities.iter().try_for_each(|file| KeyFile::open(file)?.add_identities_to(&mut keys));
        py.detach(add).or_raise(py).map(|()| keys)
    }

    /// Beside recipients, a passphrase only opens the base.
    pub fn for_writing(
        self,
        keywords: &Keywords,
        (sources, reads_parts): (&[PathBuf], bool),
        options: &mut CreateOptions,
    ) -> PyResult<()> {
        let (py, recipients) = (keywords.py(), keywords.take("recipient", recipients)?);
        if options.base.is_none() && !(reads_parts && recipients.is_some()) && !self.identities.is_empty() {
            return Err(PyValueError::new_err("identity only opens archives; to encrypt this one, pass recipient"));
        }
        if options.base.is_none() && recipients.is_some() && self.passphrase.is_some() {
            return Err(PyValueError::new_err("an archive has either a passphrase or recipients"));
        }
        for file in self.passphrase_file.iter().chain(&self.identities) {
            KeyFile::refuse_removal(file, sources, options).or_raise(py)?;
        }
        (options.keys, options.encryption) = match recipients {
            Some(recipients) => (self.for_reading(py)?, Some(recipients.into())),
            None => (self.identities(py)?, self.passphrase.map(Into::into)),
        };
        Ok(())
    }
}

/// Each is a public key, or a file of them. An empty list must not pass for "no encryption".
fn recipients(value: &Bound<PyAny>) -> PyResult<Vec<Recipient>> {
    let of_one = |given: PathBuf| match KeyFile::is_key(&given) {
        true => Ok(vec![given.to_string_lossy().parse()?]),
        false => KeyFile::open(&given)?.recipients(),
    };
    let found = path_list(value)?.into_iter().map(of_one).collect::<warpack::Result<Vec<_>>>().or_raise(value.py())?;
    if found.is_empty() { Err(PyValueError::new_err("the list is empty")) } else { Ok(found.concat()) }
}
