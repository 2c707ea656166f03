"""container.md, "Groups", and entries.md, "Origins": the entries, the blocks, and the way to a file's content."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from . import coded
from .entries import Entry
from .fields import Fields, Refused, require, require_crc, show
from .frames import Frame, Header, read_frame


@dataclass(frozen=True)
class Block:
    """What the index says of a block."""

    frame_offset: int
    data_offset: int
    size: int

    def data_end(self) -> int:
        return self.data_offset + self.size


def read_block(frame: Frame, header: Header) -> tuple[Block, coded.Coding]:
    """Leaves the payload at the body."""
    data_offset = frame.payload.u64()
    coding = coded.read_coding(frame.payload, header.block_size, header.required_features)
    require_crc(frame.payload.data[:19], frame.payload.u32(), f"the head of the block at {frame.offset}")
    return Block(frame.offset, data_offset, coding.original_size), coding


@dataclass(frozen=True)
class Member:
    """An entry, with what follows from its place and its origins."""

    entry: Entry
    number: int
    content_offset: int  # the data offset of its content, which may be an origin's
    identity: int  # the number of the first entry that names the same file


class Archive:
    def __init__(self, file: BinaryIO, header: Header) -> None:
        self.file = file
        self.header = header
        self.members: list[Member] = []
        self.blocks: list[Block] = []
        self.data_size = 0
        self.checked_blocks: set[Block] = set()
        self.last_decoded: tuple[Block, bytes] | None = None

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
            frame = read_frame(self.file, block.frame_offset)
            _, coding = read_block(frame, self.header)
            try:
                self.last_decoded = block, coded.decode(coding, Fields(frame.payload.rest(), "the body"))
            except Refused as refusal:
                raise Refused(f"in the block at {frame.offset}, {refusal}") from None
            self.checked_blocks.add(block)
        return self.last_decoded[1]

    def check_unread_blocks(self) -> None:
        """No file needs the blocks of replaced entries, but the rules hold for them too."""
        for block in self.blocks:
            if block not in self.checked_blocks:
                self.decode(block)
