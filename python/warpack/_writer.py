"""Offers an archive that a program adds to."""

import _thread
import os
import stat
import time
import warnings
import weakref
from collections.abc import Iterator
from typing import Self, Unpack, cast

from . import _native
from ._files import absolute, chunks_of, contiguous, flush, is_path, shown, target_of
from ._options import AnyPath, Buffer, ProgressCallback, Readable, Writable, WriteOptions
from ._reports import Notices, native_progress
from ._values import Summary


class Writer:
    """An archive that is being written, to a path or to a binary file object. Blocks are encoded in the background.

    Nothing is final until `close`, or the end of a `with` block without an exception. Otherwise no file is left, and
    one that was to be replaced stays. A file object is then left with an archive that readers refuse as cut short.

    Several threads may add to it. If a name is added twice, the last counts.
    """

    summary: Summary | None = None
    """What was written, once the writer is closed."""

    def __init__(
        self, archive: AnyPath | Writable, *, progress: ProgressCallback | None = None, **options: Unpack[WriteOptions]
    ) -> None:
        self._archive = absolute(archive) if is_path(archive) else archive
        self._lock = _thread.RLock()
        with Notices() as notices:
            native = _native.Writer(target_of(self._archive), options, native_progress(progress), notices.rows)
            # This also runs at exit, while the job's threads can still finish a call into Python.
            self._unclosed = weakref.finalize(self, _abandon_unclosed, native, os.getpid(), shown(self._archive))

    @property
    def _running(self) -> _native.Writer:
        """Only the finalizer holds this, so that a closed writer lets go of its callback."""
        if (pending := self._unclosed.peek()) is None:
            raise ValueError("the writer is closed")
        return cast(_native.Writer, pending[2][0])

    def add(self, name: AnyPath, data: Buffer | Readable, *, mode: int = 0o644, mtime: float | None = None) -> None:
        """Adds a file, whose time is now by default.

        `data` is anything with the buffer protocol, such as `bytes` or an array, or else a binary file object, of which
        the rest is read. Either may be changed as soon as this returns.
        """
        if hasattr(data, "read") and not _is_buffer(data):
            return self._add_chunks(name, chunks_of(cast(Readable, data)), mode, mtime)
        content = contiguous(cast(Buffer, data))
        with self._lock:
            self._running.add(_new_file(name, mode, mtime), content)

    def _add_chunks(self, name: AnyPath, chunks: Iterator[bytes | memoryview], mode: int, mtime: float | None) -> None:
        with self._lock:
            self._running.add_chunks(_new_file(name, mode, mtime), chunks)

    def add_path(self, *paths: AnyPath) -> None:
        """Adds what is at each path, with everything under it and with its metadata, as `create` does.

        It is looked for in the `directory` that the writer was given. Warnings about it come from `close`. Hard links
        and duplicates are found only within one call.
        """
        with self._lock:
            self._running.add_paths(list(map(os.fsdecode, paths)))

    def close(self) -> None:
        """Finishes the archive, unless the writer is closed already."""
        with self._lock:
            if self.closed:
                return
            with Notices() as notices:
                try:
                    self.summary = notices.summary(self._running.finish(notices.rows))
                finally:
                    self.abort()
                flush(self._archive)

    def abort(self) -> None:
        """Gives the archive up, unless the writer is closed already."""
        with self._lock:
            if not self.closed:
                self._running.abandon()
                self._unclosed.detach()

    @property
    def closed(self) -> bool:
        """Whether the archive has been finished or given up."""
        return not self._unclosed.alive

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self.abort()

    def __repr__(self) -> str:
        return f"<warpack.Writer {shown(self._archive)}{' (closed)' if self.closed else ''}>"


def _is_buffer(data: object) -> bool:
    """An `mmap` is both a buffer and a file object."""
    try:
        memoryview(cast(bytes, data)).release()
    except TypeError:
        return False
    return True


def _new_file(name: AnyPath, mode: int, mtime: float | None) -> tuple[str, int, float]:
    name, mode = os.fsdecode(name), mode & ~stat.S_IFREG
    if ".." in name.split("/"):
        raise ValueError(f"{name!r}: a name cannot have `..` in it")
    if not 0 <= mode <= 0o7777:
        raise ValueError("mode must be from 0 to 0o7777, or the st_mode of a regular file")
    return name, mode, time.time() if mtime is None else mtime


def _abandon_unclosed(native: _native.Writer, process: int, name: str) -> None:
    native.abandon()
    if process == os.getpid():
        warnings.warn(f"{name}: the writer was not closed, so its archive is dropped", RuntimeWarning, stacklevel=1)
