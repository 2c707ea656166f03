"""container.md, "Header" and "Frame"."""

from dataclasses import dataclass
from enum import IntEnum
from typing import BinaryIO

from .coded import MACHINE_CODE_FEATURE
from .fields import MIB, Fields, require, require_crc

MAGIC = bytes.fromhex("89 57 50 4B 0D 0A 1A 0A")
MARKER = bytes.fromhex("F7 77 66")
HEADER_SIZE = 28
FRAME_HEADER_SIZE = 24
FIRST_OPTIONAL_KIND = 128
IDENTITY_KIND = 128
CHECKSUM_PAGE_KIND = 129
PARITY_KIND = 132
REPEATED_PATHS = 1
HAS_IDENTITY = 16
SHARED_DATA_FEATURE = 2
ENCRYPTION_FEATURE = 4
KNOWN_FEATURES = MACHINE_CODE_FEATURE | SHARED_DATA_FEATURE | ENCRYPTION_FEATURE


class Kind(IntEnum):
    ENTRIES = 1
    BLOCK = 2
    CLOSING = 3
    ENTRY_PAGE = 4
    BLOCK_PAGE = 5
    DIRECTORY = 6
    TRAILER = 7
    ASSEMBLED_BLOCK = 8
    BASE_LIST = 9
    KEY_FRAME = 10


OPTIONAL_PAYLOAD_LIMIT = 64 * MIB
PAYLOAD_LIMITS: dict[int, int] = {
    Kind.ENTRIES: 9 * MIB,
    Kind.BLOCK: 17 * MIB,
    Kind.CLOSING: 64,
    Kind.ENTRY_PAGE: 9 * MIB,
    Kind.BLOCK_PAGE: 9 * MIB,
    Kind.DIRECTORY: 64 * MIB,
    Kind.TRAILER: 80,
    Kind.ASSEMBLED_BLOCK: 21 * MIB,
    Kind.BASE_LIST: 21 * MIB,
    Kind.KEY_FRAME: 128 * 1024,
}


@dataclass(frozen=True)
class Header:
    """The four fields that the trailer repeats."""

    version: int
    required_features: int
    block_size: int
    traits: int


def read_header_fields(fields: Fields) -> Header:
    return Header(fields.u32(), fields.u32(), fields.u32(), fields.u32())


def read_header(file: BinaryIO) -> Header:
    fields = Fields(file.read(HEADER_SIZE), "the header")
    require(fields.take(len(MAGIC)) == MAGIC, "it does not start with the magic of a .wpk archive")
    header = read_header_fields(fields)
    require_crc(fields.data[:24], fields.u32(), "the header")
    require(header.version == 1, f"unknown version {header.version}")
    require(header.required_features & ~KNOWN_FEATURES == 0, f"unknown features {header.required_features:#x}")
    require(4096 <= header.block_size <= 16 * MIB, "the block size is out of range")
    return header


@dataclass(frozen=True)
class Frame:
    kind: int
    offset: int
    end: int
    payload: Fields
    # Only a frame that has been unsealed has these.
    number: int | None = None
    body_number: int | None = None
    sealed_recipe: bytes | None = None


def read_frame(file: BinaryIO, offset: int) -> Frame:
    name = f"the frame at {offset}"
    file.seek(offset)
    header = Fields(file.read(FRAME_HEADER_SIZE), name)
    require(header.take(len(MARKER)) == MARKER, f"{name} has no marker")
    kind, payload_size, own_offset, payload_crc = header.u8(), header.u32(), header.u64(), header.u32()
    require_crc(header.data[:20], header.u32(), f"the header of {name}")
    require(own_offset == offset, f"{name} states another offset")
    require(kind in PAYLOAD_LIMITS or kind >= FIRST_OPTIONAL_KIND, f"{name} has the unknown kind {kind}")
    require(payload_size <= PAYLOAD_LIMITS.get(kind, OPTIONAL_PAYLOAD_LIMIT), f"{name} is too large")
    payload = file.read(payload_size)
    require(len(payload) == payload_size, f"the archive ends inside {name}")
    require_crc(payload, payload_crc, f"the payload of {name}")
    return Frame(kind, offset, offset + FRAME_HEADER_SIZE + payload_size, Fields(payload, name))
