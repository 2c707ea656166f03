"""container.md, "Groups", and entries.md, "Origins": the entries, the blocks, and the way to a file's content."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import BinaryIO

from . import coded
from .assembled import Assembly, assemble, read_assembly
from .base_list import Base, MissingBase
from .entries import Entry
from .fields import Fields, Refused, require, require_crc, show
from .frames import Frame, Header, Kind
from .key_frame import Encryption
from .recipe import Source
from .walk import read_unsealed

# Neighbouring blocks tend to have the same sources, and decoding is slow.
SOURCES_KEPT = 16

FindBase = Callable[[Base], "Archive"]


def find_no_base(base: Base) -> "Archive":
    raise MissingBase(base, "it was not looked for")


@dataclass(frozen=True)
class Block:
    """What the index says of a block."""

    frame_offset: int
    data_offset: int
    size: int

    def data_end(self) -> int:
        return self.data_offset + self.size


def read_block(frame: Frame, header: Header) -> tuple[Block, coded.Coding, Assembly | None]:
    """Leaves the payload at the body."""
    data_offset = frame.payload.u64()
    if frame.kind == Kind.ASSEMBLED_BLOCK:
        coding, assembly = read_assembly(frame, header)
        return Block(frame.offset, data_offset, assembly.original_size), coding, assembly
    coding = coded.read_coding(frame.payload, header.block_size, header.required_features)
    require_crc(frame.payload.data[:19], frame.payload.u32(), f"the head of the block at {frame.offset}")
    return Block(frame.offset, data_offset, coding.original_size), coding, None


@dataclass(frozen=True)
class Member:
    """An entry, with what follows from its place and its origins."""

    entry: Entry
    number: int
    content_offset: int  # the data offset of its content, which may be an origin's
    identity: int  # the number of the first entry that names the same file


class Archive:
    def __init__(self, file: BinaryIO, header: Header, encryption: Encryption | None, find_base: FindBase) -> None:
        self.file = file
        self.header = header
        self.encryption = encryption
        self.find_base = find_base
        self.identity = b""
        self.bases: list[Base] = []
        self.members: list[Member] = []
        self.blocks: list[Block] = []
        self.block_offsets: set[int] = set()
        self.data_size = 0
        self.checked_blocks: set[Block] = set()
        self.last_decoded: tuple[Block, bytes] | None = None
        self.source_bytes = lru_cache(SOURCES_KEPT)(self.read_source)

    def add_entry(self, entry: Entry) -> None:
        """An open entry is added once it is closed, when its size is known."""
        number = len(self.members)
        if entry.origin_distance:
            name = f"the origin of {show(entry.path)}"
            require(entry.origin_distance <= number, f"{name} is before the first entry")
            origin = self.members[number - entry.origin_distance]
            require(origin.entry.shared, f"{name} is not shared")
            require((origin.entry.type, origin.entry.size) == (entry.type, entry.size), f"{name} differs from it")
            require(origin.entry.state == entry.state, f"{name} has another state")
            identity = origin.identity if entry.is_hard_link else number
            self.members.append(Member(entry, number, origin.content_offset, identity))
        else:
            self.members.append(Member(entry, number, self.data_size, identity=number))
            self.data_size += entry.size
            require(self.data_size < 2**63, "the data is not shorter than 2^63 bytes")

    def content(self, member: Member) -> Iterator[tuple[int, bytes]]:
        """The pieces of a file that blocks hold, each with its position in the file. The rest is holes."""
        start, end = member.content_offset, member.content_offset + member.entry.size
        position = start
        for number in range(bisect_right(self.blocks, start, key=Block.data_end), len(self.blocks)):
            block = self.blocks[number]
            position = max(position, block.data_offset)
            if position >= end:
                break
            yield position - start, self.decode(block)[position - block.data_offset : end - block.data_offset]

    def decode(self, block: Block) -> bytes:
        if self.last_decoded is None or self.last_decoded[0] != block:
            try:
                stored, assembly = self.read_stored(block.frame_offset)
                self.last_decoded = block, assemble(assembly, stored, self.source_bytes) if assembly else stored
            except Refused as refusal:
                raise Refused(f"in the block at {block.frame_offset}, {refusal}") from None
            self.checked_blocks.add(block)
        return self.last_decoded[1]

    def read_stored(self, frame_offset: int) -> tuple[bytes, Assembly | None]:
        # The bytes inside a payload can look just like a frame, so only the walk through the frames tells the blocks.
        require(frame_offset in self.block_offsets, "there is no such block")
        frame = read_unsealed(self.file, frame_offset, self.encryption)
        _, coding, assembly = read_block(frame, self.header)
        return coded.decode(coding, Fields(frame.payload.rest(), "the body")), assembly

    def read_source(self, source: Source) -> bytes:
        archive = self.find_base(self.bases[source.archive - 1]) if source.archive else self
        require(archive.encryption or not self.encryption, f"the base {archive.identity.hex()} is not encrypted")
        try:
            return archive.read_stored(source.frame_offset)[0]
        except Refused as refusal:
            where = f" of the base {archive.identity.hex()}" if source.archive else ""
            raise Refused(f"in its source at {source.frame_offset}{where}, {refusal}") from None

    def check_unread_blocks(self) -> None:
        """No file needs the blocks of replaced entries, but the rules hold for them too."""
        for block in self.blocks:
            if block not in self.checked_blocks:
                self.decode(block)
