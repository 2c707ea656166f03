"""Creates and reads warpack archives (`.wpk`).

    warpack.create("a.wpk", ["data"], level=9, parity=5)
    with warpack.open("a.wpk") as archive:
        for entry, data in archive.contents():
            ...

`warpack.torch` saves and loads checkpoints, `warpack.fsspec` serves `wpk://` URLs, and `warpack.dask` runs jobs on a
cluster. Each is imported when it is first used. The keyword options are those of the `warpack` command; `WriteOptions`
and its siblings list them.
"""

import importlib
from typing import TYPE_CHECKING

from . import _native
from ._archive import Archive, open
from ._buffers import compress, decompress
from ._commands import compare, create, extract, release, verify
from ._errors import (
    ArchiveWarning,
    CheckpointError,
    DamagedError,
    DeviceError,
    Error,
    FormatError,
    MemberNotFoundError,
    MissingBaseError,
    TooLargeError,
    WrongKeyError,
)
from ._member import MemberFile
from ._options import CreateOptions, ExtractOptions, OpenOptions, ReadOptions, WriteOptions
from ._values import Difference, Entry, Notice, Owner, Progress, Summary
from ._writer import Writer

__version__ = _native.VERSION
__all__ = [
    "Archive",
    "ArchiveWarning",
    "CheckpointError",
    "CreateOptions",
    "DamagedError",
    "DeviceError",
    "Difference",
    "Entry",
    "Error",
    "ExtractOptions",
    "FormatError",
    "MemberFile",
    "MemberNotFoundError",
    "MissingBaseError",
    "Notice",
    "OpenOptions",
    "Owner",
    "Progress",
    "ReadOptions",
    "Summary",
    "TooLargeError",
    "WriteOptions",
    "Writer",
    "WrongKeyError",
    "compare",
    "compress",
    "create",
    "decompress",
    "extract",
    "open",
    "release",
    "verify",
]

if TYPE_CHECKING:
    from . import dask as dask
    from . import fsspec as fsspec
    from . import torch as torch
else:

    def __getattr__(name: str) -> object:
        if name in ("dask", "fsspec", "torch"):
            return importlib.import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
