"""volumes.md: opens an archive's bytes, whether they are in one file or in several."""

import io
import os
import stat
import struct
import zlib
from itertools import count
from typing import TYPE_CHECKING, BinaryIO

from .fields import Refused, require
from .frames import FRAME_HEADER_SIZE, MARKER, Kind

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

FIRST_SUFFIX = ".001"
MIN_VOLUME_SIZE = 1024
PLAIN_TRAILER_SIZE, SEALED_TRAILER_SIZE = 80, 104


def open_archive(path: str) -> BinaryIO:
    """Takes an archive's name, or that of its first volume. A file with the very name comes before any volumes."""
    if path.endswith(FIRST_SUFFIX):
        return io.BufferedReader(Volumes(path.removesuffix(FIRST_SUFFIX)))
    if not os.path.exists(path) and any(os.path.exists(volume_path(path, number)) for number in (1, 2)):
        return io.BufferedReader(Volumes(path))
    return open_regular(path)


def open_regular(path: str) -> BinaryIO:
    """Looks before it opens, since opening a FIFO may wait for ever, and opening a device may act on it."""
    require(stat.S_ISREG(os.stat(path).st_mode), "it is not a regular file")
    # The file may be replaced in between, so the opening does not wait, and its result is checked again.
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise Refused("it is not a regular file")
    return open(descriptor, "rb")


def volume_path(name: str, number: int) -> str:
    return f"{name}.{number:03}"


def open_volume(name: str, number: int) -> BinaryIO:
    path = volume_path(name, number)
    try:
        return open_regular(path)
    except FileNotFoundError:
        raise Refused(f"the volume {path!r} is missing") from None
    except Refused:
        raise Refused(f"the volume {path!r} is not a regular file") from None


def stated_end(tail: bytes) -> int | None:
    """If the bytes end in a trailer, gives the size of the archive that it ends."""
    for size in (PLAIN_TRAILER_SIZE, SEALED_TRAILER_SIZE):
        frame = tail[-size:]
        start = MARKER + struct.pack("<BI", Kind.TRAILER, size - FRAME_HEADER_SIZE)
        if len(frame) == size and frame.startswith(start) and frame[20:24] == struct.pack("<I", zlib.crc32(frame[:20])):
            return int.from_bytes(frame[8:16], "little") + size
    return None


def measure(name: str) -> tuple[int, int]:
    """Gives the size of a volume and that of the archive. It opens no file after the last volume."""
    first = volume_path(name, 1)
    volume_size = total = 0
    tail = b""
    for number in count(1):
        path = volume_path(name, number)
        with open_volume(name, number) as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - SEALED_TRAILER_SIZE))
            # The trailer may start in the volume before.
            tail = tail[-SEALED_TRAILER_SIZE:] + file.read()
        volume_size, total = volume_size or size, total + size
        require(size <= volume_size, f"the volume {first!r} is short, or {path!r} is too long")
        # The trailer of an archive that is stored inside this one states another offset.
        end = stated_end(tail)
        if end == total:
            break
        if size < max(volume_size, MIN_VOLUME_SIZE):
            require(end is None or number == 1, f"the volume {first!r} is short, or {path!r} is of another archive")
            raise Refused(f"the volume {path!r} is short")
    return volume_size, total


class Volumes(io.RawIOBase):
    """The volumes, joined. It keeps none of them open, since there may be any number."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.volume_size, self.size = measure(name)
        self.position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self.position, os.SEEK_END: self.size}[whence]
        return self.position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if self.position >= self.size:
            return 0
        view = memoryview(buffer)
        earlier, offset = divmod(self.position, self.volume_size)
        with open_volume(self.name, earlier + 1) as file:
            file.seek(offset)
            data = file.read(min(len(view), self.volume_size - offset))
        view[: len(data)] = data
        self.position += len(data)
        return len(data)
