"""Turns the paths, file objects and buffers that callers give into what the native module takes."""

import _thread
import contextlib
import errno
import io
import os
import stat
from collections.abc import Iterator
from typing import Any, TypeGuard

from . import _native
from ._options import AnyPath, Buffer, Readable, Writable

CHUNK_SIZE = 1 << 20


def is_path(file: object) -> TypeGuard[AnyPath]:
    return isinstance(file, str | bytes | os.PathLike)


def absolute(path: AnyPath) -> str:
    """Unlike `os.path.abspath`, this keeps `..`, which may follow a symbolic link."""
    name = os.fsdecode(path)
    return name if not name or os.path.isabs(name) else os.path.join(os.getcwd(), name)


def source_of(archive: AnyPath | Readable) -> _native.Source:
    if is_path(archive):
        return _native.Source.of_path(os.fsdecode(archive))
    file = _binary(archive, "read")
    name = getattr(file, "name", None)
    name = os.fsdecode(name) if is_path(name) else "input"
    if is_plain_file(file):
        # Reading at an offset needs neither the GIL nor the file's position, which a forked child would share.
        file.flush()
        return _native.Source.of_descriptor(file.fileno(), name)
    if not is_seekable(file):
        return _native.Source.of_calls(lambda _, size: _read(file, size), None, name)
    file.seek(0, os.SEEK_END)
    return _native.Source.of_calls(_SeekingReader(file).read_at, file.tell(), name)


def target_of(archive: AnyPath | Writable) -> _native.Target:
    if is_path(archive):
        return _native.Target.of_path(os.fsdecode(archive))
    file = _binary(archive, "write")

    def write_all(data: bytes) -> None:
        while data:
            written = file.write(data)
            # Only a raw file may write less than it is given.
            if not isinstance(file, io.RawIOBase):
                return
            if written is None:
                raise BlockingIOError(errno.EAGAIN, "the file must be a blocking one")
            data = data[written:]

    return _native.Target.of_calls(write_all)


def flush(archive: AnyPath | Writable) -> None:
    if hasattr(archive, "flush"):
        archive.flush()


def is_seekable(file: Any) -> bool:
    return bool(file.seekable()) if hasattr(file, "seekable") else hasattr(file, "seek")


def is_plain_file(file: Any) -> bool:
    """Whether `file` gives the bytes of its descriptor, which a `GzipFile`, for example, does not."""
    raw = file.raw if type(file) in (io.BufferedReader, io.BufferedRandom) else file
    return type(raw) is io.FileIO and raw.readable() and stat.S_ISREG(os.fstat(raw.fileno()).st_mode)


def path_behind(file: Any) -> str | None:
    """The absolute path of a plain file object, if its name still leads to it."""
    if is_plain_file(file) and is_path(file.name):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(file.name), os.fstat(file.fileno())):
                return absolute(file.name)
    return None


def contiguous(buffer: Buffer) -> memoryview | bytes:
    """The buffer's bytes in C order, which are copied only if they lie otherwise."""
    view = memoryview(buffer)
    if view.format == "O":
        raise TypeError("an array of Python objects has no bytes to store")
    if not view.c_contiguous or view.nbytes == 0:
        return view.tobytes()
    # The native module takes no buffer without dimensions.
    return view if view.ndim else view.tobytes()


def chunks_of(file: Readable) -> Iterator[bytes]:
    binary = _binary(file, "read")
    return iter(lambda: _read(binary, CHUNK_SIZE), b"")


def _binary(file: object, method: str) -> Any:
    if isinstance(file, io.TextIOBase):
        raise TypeError("the file must be opened in binary mode")
    if not hasattr(file, method):
        raise TypeError(f"expected a path or a file object with {method}(), not {type(file).__name__}")
    return file


def _read(file: Any, size: int) -> bytes:
    data: bytes | None = file.read(size)
    if data is None:
        raise BlockingIOError(errno.EAGAIN, "the file must be a blocking one")
    return data


class _SeekingReader:
    """Lets several threads read one file object."""

    def __init__(self, file: Any) -> None:
        self._file = file
        # A lock that another thread holds during a `fork` stays locked in the child, so each process has its own.
        self._locks: dict[int, _thread.LockType] = {}

    def read_at(self, offset: int, size: int) -> bytes:
        with self._locks.setdefault(os.getpid(), _thread.allocate_lock()):
            self._file.seek(offset)
            return _read(self._file, size)
