"""Offers one file of an open archive as a file object."""

import errno
import io
import operator
import os
from typing import TYPE_CHECKING, BinaryIO, SupportsIndex

from . import _native
from ._reports import Notices

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

    class _BinaryFile(io.BufferedIOBase, BinaryIO): ...
else:
    _BinaryFile = io.BufferedIOBase

PEEK_SIZE = 1 << 14
READ1_SIZE = 1 << 16


class SharedArchive:
    """The native archive. The child of a `fork` opens its own, since the parent's threads may have held its locks."""

    def __init__(self, native: _native.Archive) -> None:
        self._current = os.getpid(), native

    def native(self) -> _native.Archive:
        process, native = self._current
        if process != os.getpid():
            native = native.reopen()
            self._current = os.getpid(), native
        return native


class MemberFile(_BinaryFile):
    """A binary file that `Archive.open` has opened. It has one position, so each thread should open its own."""

    mode: str = "rb"
    name: str = ""
    blocksize = READ1_SIZE

    def __init__(self, shared: SharedArchive, name: str) -> None:
        super().__init__()
        self.name = name
        self._position = 0
        self._lines_start, self._lines = 0, b""
        self._opened: tuple[SharedArchive, _native.Archive, _native.Member] | None = None
        self.size = self._open_in(shared).size

    def _open_in(self, shared: SharedArchive) -> _native.Member:
        archive = shared.native()
        with Notices() as notices:
            member = archive.open_file(self.name, notices.rows)
        self._opened = shared, archive, member
        return member

    def _member(self) -> _native.Member:
        if (opened := self._opened) is None:
            raise ValueError("I/O operation on closed file")
        shared, archive, member = opened
        return member if shared.native() is archive else self._open_in(shared)

    def read(self, size: int | None = -1, /) -> bytes:
        """Reads `size` bytes, or all the rest. It gives fewer only at the end."""
        most = self.size if size is None or size < 0 else min(size, self.size)
        data = self._member().read(self._position, most)
        self._position += len(data)
        return data

    def read1(self, size: int | None = -1, /) -> bytes:
        """Like `read`, but without a size it gives only the next part."""
        return self.read(READ1_SIZE if size is None or size < 0 else size)

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        """Fills `buffer`, and returns how many bytes that took."""
        size = self._member().read_into(self._position, buffer)
        self._position += size
        return size

    def peek(self, size: int = 0, /) -> bytes:
        """Gives some of the next bytes, and leaves the position as it is."""
        return self._member().read(self._position, max(size, PEEK_SIZE))

    def readline(self, size: int | None = -1, /) -> bytes:
        """Reads up to and with the next newline, but at most `size` bytes."""
        start = self._position - self._lines_start
        end = self._lines.find(b"\n", start) + 1 if start >= 0 else 0
        if not end:
            line = super().readline(size)
            self._lines_start, self._lines = self._position, self.peek()
            return line
        if size is not None and 0 <= size < end - start:
            end = start + size
        self._position += end - start
        return self._lines[start:end]

    def seek(self, offset: SupportsIndex, whence: int = os.SEEK_SET, /) -> int:
        """Moves to another position, which costs nothing."""
        starts = {os.SEEK_SET: 0, os.SEEK_CUR: self.tell(), os.SEEK_END: self.size}
        if whence not in starts:
            raise ValueError(f"whence value {whence} unsupported")
        position = starts[whence] + operator.index(offset)
        if not 0 <= position < 1 << 63:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return position

    def tell(self) -> int:
        """The position."""
        self._member()
        return self._position

    def readable(self) -> bool:
        """Always true."""
        return True

    def seekable(self) -> bool:
        """Always true."""
        return True

    def close(self) -> None:
        """Closes the file, and warns if reading has shown that the archive needs repair."""
        opened, self._opened, self._lines = self._opened, None, b""
        super().close()
        if opened:
            with Notices() as notices:
                opened[0].native().report_new_notices(notices.rows)

    def __repr__(self) -> str:
        return f"<warpack.MemberFile {self.name!r}>"
