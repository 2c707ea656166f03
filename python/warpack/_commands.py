"""The jobs on a whole archive, as the `warpack` command has them.

`archive` is a path, a URL or a binary file object. `progress` is called on the caller's thread with a `Progress`, about
twenty times a second and once at the end. If it raises, the job stops and cleans up, as it does on Ctrl-C.
"""

import os
from typing import Unpack

from . import _native
from ._files import flush, source_of, target_of
from ._options import AnyPath, CreateOptions, ExtractOptions, Paths, ProgressCallback, Readable, ReadOptions, Writable
from ._reports import Notices, native_progress
from ._values import Difference, Summary


def create(
    archive: AnyPath | Writable,
    paths: Paths,
    *,
    progress: ProgressCallback | None = None,
    **options: Unpack[CreateOptions],
) -> Summary:
    """Archives `paths`, each with everything under it. What cannot be stored exactly gives an `ArchiveWarning`.

    The archive gets its name only once it is whole, and replaces a file only with `overwrite=True`.
    """
    with Notices() as notices:
        row = _native.create(target_of(archive), paths, options, native_progress(progress), notices.rows)
        flush(archive)
    return notices.summary(row)


def extract(
    archive: AnyPath | Readable,
    directory: AnyPath = ".",
    *,
    progress: ProgressCallback | None = None,
    **options: Unpack[ExtractOptions],
) -> Summary:
    """Restores the entries under `directory`, which is made if it is missing. Nothing is ever written outside it.

    An entry that exists already or is refused gives an `ArchiveWarning`. After damage or a file that cannot be written,
    the job does all the rest, and then raises `DamagedError` or that `OSError`.
    """
    with Notices() as notices:
        source = source_of(archive)
        row = _native.extract(source, os.fsdecode(directory), options, native_progress(progress), notices.rows)
    return notices.summary(row)


def verify(
    archive: AnyPath | Readable, *, progress: ProgressCallback | None = None, **options: Unpack[ReadOptions]
) -> Summary:
    """Decodes every block and checks every checksum. Any damage raises `DamagedError`, even if parity covers it.

    Without the key of an encrypted archive, only its frames are checked, and an `ArchiveWarning` says so.
    """
    with Notices() as notices:
        row = _native.verify(source_of(archive), options, native_progress(progress), notices.rows)
    return notices.summary(row)


def compare(
    archive: AnyPath | Readable,
    directory: AnyPath = ".",
    *,
    progress: ProgressCallback | None = None,
    **options: Unpack[ReadOptions],
) -> list[Difference]:
    """Returns each entry that is not the same under `directory`, and each file there that the archive lacks.

    The list is empty only if the comparison proves the two equal. What could not be compared is in it too.
    """
    with Notices() as notices:
        source = source_of(archive)
        rows = _native.compare(source, os.fsdecode(directory), options, native_progress(progress), notices.rows)
    return [Difference(*row) for row in rows]


def release() -> None:
    """Frees the threads, GPU contexts and GPU memory that calls keep for later ones. Running jobs keep theirs."""
    _native.release()
