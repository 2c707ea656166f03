"""container.md, "Identity"."""

import hashlib
import struct
import zlib

from .fields import require
from .frames import CHECKSUM_PAGE_KIND, FRAME_HEADER_SIZE, HAS_IDENTITY, HEADER_SIZE, IDENTITY_KIND
from .walk import Frames

CHECKSUMS_IN_PAGE = 4096


def read_identity(frames: Frames) -> bytes:
    """Call this once the directory has been taken. An archive that states no identity still has one as a base."""
    frames.file.seek(0)
    hashed, checksums = [frames.file.read(HEADER_SIZE)], []
    for offset in frames.taken_offsets:
        frames.file.seek(offset)
        hashed.append(frames.file.read(FRAME_HEADER_SIZE))
        checksums.append(struct.pack("<Q", offset) + hashed[-1][16:20])
    identity = hashlib.sha256(b"".join(hashed)).digest()
    if frames.header.traits & HAS_IDENTITY:
        check_identity(frames, identity, checksums)
    return identity


def check_identity(frames: Frames, identity: bytes, checksums: list[bytes]) -> None:
    pages = [b"".join(checksums[at : at + CHECKSUMS_IN_PAGE]) for at in range(0, len(checksums), CHECKSUMS_IN_PAGE)]
    payload = identity + b"".join(page[:8] + struct.pack("<I", zlib.crc32(page)) for page in pages)
    expected = [(IDENTITY_KIND, payload)] + [(CHECKSUM_PAGE_KIND, page) for page in pages]
    found = [(frame.kind, frame.payload.data) for frame in frames.skipped if frame.kind <= CHECKSUM_PAGE_KIND]
    require(found == expected, "the identity is missing, or the frames do not match it")
