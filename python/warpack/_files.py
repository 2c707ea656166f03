"""Turns the paths, file objects and buffers that callers give into what the native module takes."""

import _thread
import contextlib
import errno
import io
import os
import stat
import weakref
from collections.abc import Iterator
from typing import Any, TypeGuard, cast

from . import _native
from ._options import AnyPath, Buffer, Readable, Writable

CHUNK_SIZE = 1 << 20
PATH_OPTIONS = ("passphrase_file", "identity", "base", "temp_dir")
# These classes only pass calls on, to the file in that attribute.
WRAPPERS = {"tempfile._TemporaryFileWrapper": "file", "fsspec.implementations.local.LocalFileOpener": "f"}


def is_path(file: object) -> TypeGuard[AnyPath]:
    return isinstance(file, str | bytes | os.PathLike)


def name_of(path: AnyPath) -> str:
    name = os.fsdecode(path)
    if isinstance(path, os.PathLike) and name.startswith(("s3:/", "http:/", "https:/")) and "://" not in name:
        raise ValueError("pass a URL as text; a Path drops one of its slashes")
    return name


def absolute(path: AnyPath) -> str:
    """Unlike `os.path.abspath`, this keeps `..`, which may follow a symbolic link. A URL stays as it is."""
    name = name_of(path)
    return name if not name or os.path.isabs(name) or _native.shown_url(name) else os.path.join(os.getcwd(), name)


def anchored(paths: Any) -> Any:
    """Makes the value of an option absolute, which is `None`, a path or several."""
    if paths is None or is_path(paths):
        return paths and absolute(paths)
    return [absolute(path) for path in paths]


def shown(archive: object) -> str:
    """Like `repr`, but without the secrets of a URL."""
    return repr((is_path(archive) and _native.shown_url(os.fsdecode(archive))) or archive)


def source_of(archive: AnyPath | Readable) -> _native.Source:
    if is_path(archive):
        return _native.Source.of_path(name_of(archive))
    file = _binary(archive, "read")
    name = getattr(file, "name", None)
    name = os.fsdecode(name) if is_path(name) else "input"
    if is_plain_file(file):
        # Reading at an offset needs neither the GIL nor the file's position, which a forked child would share.
        file.flush()
        return _native.Source.of_descriptor(file.fileno(), name)
    if not is_seekable(file):
        return _native.Source.of_calls(lambda _, size: _read(file, size), None, name)
    reader = _readers.setdefault(id(file), _SeekingReader(file))
    return _native.Source.of_calls(reader.read_at, reader.size(), name)


def target_of(archive: AnyPath | Writable) -> _native.Target:
    if is_path(archive):
        return _native.Target.of_path(name_of(archive))
    file = _binary(archive, "write")

    def write_all(data: bytes) -> None:
        while data:
            written = file.write(data)
            if written is None and isinstance(file, io.RawIOBase):
                raise BlockingIOError(errno.EAGAIN, "the file must be a blocking one")
            # Many a `write` gives no count, and has then taken all.
            if type(written) is not int:
                return
            if written <= 0:
                raise OSError(errno.EIO, "the file's write() has taken nothing")
            data = data[written:]

    return _native.Target.of_calls(write_all, _descriptor_behind(file))


def flush(archive: AnyPath | Writable) -> None:
    if hasattr(archive, "flush"):
        archive.flush()


def is_seekable(file: Any) -> bool:
    return bool(file.seekable()) if hasattr(file, "seekable") else hasattr(file, "seek")


def is_plain_file(file: Any) -> bool:
    """Whether `file` gives the bytes of its descriptor, which a `GzipFile`, for example, does not."""
    file = _unwrapped(file)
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
    view = memoryview(cast(bytes, buffer))
    # Every second part is the name of a structure's field.
    if any("O" in types for types in view.format.split(":")[::2]):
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


def _unwrapped(file: Any) -> Any:
    attribute = WRAPPERS.get(f"{type(file).__module__}.{type(file).__name__}")
    return _unwrapped(getattr(file, attribute)) if attribute else file


def _descriptor_behind(file: Any) -> int | None:
    """The regular file that `file` keeps its bytes in, in whatever form."""
    with contextlib.suppress(AttributeError, OSError):
        # A spooled file has no name while it is in memory, and `fileno` would move it to the disk.
        if getattr(file, "name", "") is not None and stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            return int(file.fileno())
    return None


def _read(file: Any, size: int) -> bytes:
    data: bytes | None = file.read(size)
    if data is None:
        raise BlockingIOError(errno.EAGAIN, "the file must be a blocking one")
    return data


class _SeekingReader:
    """Lets several threads and archives read one file object."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._only_process = os.getpid() if _descriptor_behind(file) is not None else None
        # A lock that another thread holds during a `fork` stays locked in the child, so each process has its own.
        self._locks: dict[int, _thread.LockType] = {}

    def size(self) -> int:
        with self._lock():
            self._file.seek(0, os.SEEK_END)
            return int(self._file.tell())

    def read_at(self, offset: int, size: int) -> bytes:
        with self._lock():
            self._file.seek(offset)
            return _read(self._file, size)

    def _lock(self) -> _thread.LockType:
        if self._only_process not in (None, os.getpid()):
            raise RuntimeError("after a fork, this file object shares its position with the parent; open it again")
        return self._locks.setdefault(os.getpid(), _thread.allocate_lock())


_readers: weakref.WeakValueDictionary[int, _SeekingReader] = weakref.WeakValueDictionary()
