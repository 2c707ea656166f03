"""The package's exceptions. Trouble with a file is an `OSError`, and a bad argument a `ValueError` or `TypeError`."""

from collections.abc import Sequence

from ._values import Notice


class Error(Exception):
    """The base of warpack's own exceptions."""

    notices: Sequence[Notice] = ()
    """What the job had to say before it failed."""


class FormatError(Error):
    """The input is not an archive, or needs a later release."""


class DamagedError(Error):
    """The archive is damaged or cut short, or a file in it is incomplete."""


class WrongKeyError(Error):
    """A passphrase or an identity is wrong or missing, or was given for an archive that is not encrypted."""


class TooLargeError(Error):
    """The output would exceed `max_size`."""


class DeviceError(Error):
    """A GPU that was asked for is missing, or has failed."""


class MissingBaseError(Error, FileNotFoundError):
    """The archive takes data from another one, which was not found."""


class MemberNotFoundError(Error, FileNotFoundError, KeyError):
    """The archive has nothing of that name. It is a `KeyError` too, as in `zipfile` and `tarfile`."""


class CheckpointError(Error, ValueError):
    """A safetensors file or its index breaks the rules of that format."""


class ArchiveWarning(UserWarning):
    """A job went on, but skipped an entry or met something else that deserves attention."""


# Tracebacks and pickles should name the public module.
for _class in (Error, *Error.__subclasses__(), ArchiveWarning):
    _class.__module__ = "warpack"
