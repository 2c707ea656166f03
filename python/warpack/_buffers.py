"""Compresses and decompresses in memory."""

import io
from typing import Unpack

from . import _native
from ._errors import FormatError, TooLargeError
from ._files import contiguous
from ._options import Buffer, OpenOptions, Size, WriteOptions
from ._reports import Notices
from ._values import Entry
from ._writer import Writer


def compress(data: Buffer, **options: Unpack[WriteOptions]) -> bytes:
    """Compresses anything with the buffer protocol. The result is an archive that has one file, called `data`."""
    out = io.BytesIO()
    with Writer(out, **options) as writer:
        writer.add("data", contiguous(data), mtime=0)
    return out.getvalue()


def decompress(data: Buffer, *, max_size: Size | None = None, **options: Unpack[OpenOptions]) -> bytes:
    """Gives the content of the one file of an archive, such as one from `compress`.

    Set `max_size` for data from strangers: a larger result raises `TooLargeError` before any memory is taken.
    """
    with Notices() as notices:
        archive = _native.Archive(_native.Source.of_buffer(contiguous(data)), options, notices.rows)
        files = [entry for entry in map(Entry._make, archive.entries()) if not entry.is_dir()]
        if len(files) != 1 or not files[0].is_file():
            raise FormatError("the archive does not hold exactly one file; read it with warpack.open")
        if max_size is not None and files[0].size > _native.size_of(max_size):
            raise TooLargeError(f"the data has {files[0].size} bytes, which exceeds the size limit of {max_size}")
        content = archive.open_file(files[0].name, notices.rows).read(0, files[0].size)
        archive.report_new_notices(notices.rows)
    return content
