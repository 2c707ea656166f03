"""container.md, "Identity"."""

import hashlib
import struct
import zlib

from .fields import require
from .frames import FRAME_HEADER_SIZE, HEADER_SIZE, Frames

IDENTITY_KIND = 128
CHECKSUM_PAGE_KIND = 129
CHECKSUMS_IN_PAGE = 4096


def check_identity(frames: Frames) -> None:
    """Call this once the directory has been taken."""
    frames.file.seek(0)
    hashed, checksums = [frames.file.read(HEADER_SIZE)], []
    for offset in frames.taken_offsets:
        frames.file.seek(offset)
        hashed.append(frames.file.read(FRAME_HEADER_SIZE))
        checksums.append(struct.pack("<Q", offset) + hashed[-1][16:20])

    pages = [b"".join(checksums[at : at + CHECKSUMS_IN_PAGE]) for at in range(0, len(checksums), CHECKSUMS_IN_PAGE)]
    identity = hashlib.sha256(b"".join(hashed)).digest()
    identity += b"".join(page[:8] + struct.pack("<I", zlib.crc32(page)) for page in pages)
    expected = [(IDENTITY_KIND, identity)] + [(CHECKSUM_PAGE_KIND, page) for page in pages]
    found = [(frame.kind, frame.payload.data) for frame in frames.skipped if frame.kind <= CHECKSUM_PAGE_KIND]
    require(found == expected, "the identity is missing, or the frames do not match it")
