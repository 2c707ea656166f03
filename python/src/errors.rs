//! Turns the library's errors into Python's exceptions.

use std::io;
use std::path::Path;

use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;
use rustix::io::Errno;
use warpack::{Error, Setting};

use crate::calls::Raised;

/// Turns the error in one of the library's results into an exception.
pub trait OrRaise<T> {
    fn or_raise(self, py: Python) -> PyResult<T>;
}

impl<T> OrRaise<T> for warpack::Result<T> {
    fn or_raise(self, py: Python) -> PyResult<T> {
        self.map_err(|error| exception(py, error))
    }
}

fn exception(py: Python, error: Error) -> PyErr {
    let message = format!("{error}{}", remedy(error.setting()));
    let class = match error {
        Error::Usage(_) | Error::IsInput(_) => return PyValueError::new_err(message),
        Error::Io { path, source, .. } => return os_error(&path, source, message),
        Error::Exists(path) => return os_error(&path, Errno::EXIST.into(), message),
        Error::NotFound(path) => {
            let arguments = (Errno::NOENT.raw_os_error(), "Not found in the archive", path.into_os_string());
            return own_exception(py, "MemberNotFoundError", arguments);
        }
        Error::Damaged { .. } => "DamagedError",
        Error::NotAnArchive { .. } | Error::Unsupported { .. } => "FormatError",
        Error::Key { .. } => "WrongKeyError",
        Error::MissingBase { .. } => "MissingBaseError",
        Error::TooLarge { .. } => "TooLargeError",
        Error::Device(_) => "DeviceError",
        _ => "Error",
    };
    own_exception(py, class, (message,))
}

pub fn own_exception<'py>(py: Python<'py>, class: &str, arguments: impl pyo3::call::PyCallArgs<'py>) -> PyErr {
    let made = py.import("warpack._errors").and_then(|module| module.getattr(class)?.call1(arguments));
    made.map_or_else(|failure| failure, PyErr::from_value)
}

/// An exception that a file object has raised comes back as it was. Python picks the subclass for an error number.
pub fn os_error(path: &Path, source: io::Error, message: String) -> PyErr {
    let source = match source.downcast::<Raised>() {
        Ok(raised) => return raised.exception.into_inner(),
        Err(source) => source,
    };
    let Some(number) = source.raw_os_error() else { return io::Error::new(source.kind(), message).into() };
    let reason = source.to_string().replace(&format!(" (os error {number})"), "");
    let name = (!path.as_os_str().is_empty()).then(|| path.as_os_str().to_owned());
    PyOSError::new_err((number, reason, name))
}

/// The advice to append to a message about `setting`.
pub fn remedy(setting: Option<Setting>) -> &'static str {
    match setting {
        Some(Setting::Memory) => "; raise `memory`",
        Some(Setting::DeviceMemory) => "; raise `device_memory`",
        Some(Setting::TempDir) => "; see `temp_dir`",
        Some(Setting::BasePaths) => "; see `base`",
        Some(Setting::Existing) => "; pass `overwrite` or `skip_existing`",
        Some(Setting::MaxSize) => "; see `max_size`",
        Some(Setting::PreserveAll) => "; pass `preserve_all`",
        Some(Setting::Passphrase) => "; pass `passphrase` or `passphrase_file`",
        Some(Setting::Identity) => "; pass `identity`",
        _ => "",
    }
}
