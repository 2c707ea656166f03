"""container.md: the order of the frames, and that each agrees with those before it.

archive = header, [base list], group*, index, trailer
group   = entries, [block], [block*, closing]
index   = entry page*, block page*, directory

An encrypted archive also has a key frame after its header, and one before its trailer.
"""

from typing import BinaryIO

from .archive import Archive, Block, FindBase, find_no_base, read_block
from .base_list import check_spares, read_base_list
from .coded import read_table
from .entries import Entry, read_entries, state_of
from .envelope import Keys
from .fields import MIB, Fields, require
from .frames import REPEATED_PATHS, SHARED_DATA_FEATURE, Frame, Kind, read_header, read_header_fields
from .identity import read_identity
from .key_frame import read_encryption
from .parity import check_parity
from .recipe import Source
from .walk import Frames

MAX_PAGES = 1 << 20
MAX_BLOCKS_IN_PAGE = 16384
BLOCK_KINDS = (Kind.BLOCK, Kind.ASSEMBLED_BLOCK)

# What the directory says of a page: its offset, the entries before it, its data offset, its lowest and highest key.
EntryPage = tuple[int, int, int, bytes, bytes]
# Its offset, and the data offset of its first block.
BlockPage = tuple[int, int]


def read_archive(file: BinaryIO, find_base: FindBase = find_no_base, keys: Keys | None = None) -> Archive:
    """Checks everything but the bodies of blocks and what recipes take from them, which is checked in decoding."""
    header = read_header(file)
    encryption = read_encryption(file, header, keys or Keys())
    archive = Archive(file, header, encryption, find_base)
    frames = Frames(file, header, encryption)
    if frames.next.kind == Kind.BASE_LIST:
        archive.bases = read_base_list(frames.take(Kind.BASE_LIST).payload)
    while frames.next.kind == Kind.ENTRIES:
        read_group(frames, archive)
    if not header.traits & REPEATED_PATHS:
        paths = {member.entry.path for member in archive.members}
        require(len(paths) == len(archive.members), "two entries have one path, and the header does not allow it")

    index_offset = frames.next.offset
    entry_pages = read_entry_pages(frames, archive)
    block_pages = read_block_pages(frames, archive)
    directory = frames.take(Kind.DIRECTORY)
    check_directory(directory.payload, entry_pages, block_pages)
    if encryption:
        second = frames.take(Kind.KEY_FRAME)
        require(second.payload.data == encryption.key_frame.payload.data, "the two key frames differ")
    archive.identity = encryption.commitment if encryption else read_identity(frames)
    if header.required_features & SHARED_DATA_FEATURE:
        check_spares(frames, archive.bases, directory.offset)
    trailer = frames.take(Kind.TRAILER)
    check_trailer(trailer, archive, index_offset, directory.offset)
    check_parity(file, header, frames.optional, trailer)
    return archive


def read_entries_payload(frame: Frame, entries_before: int, data_offset: int) -> list[Entry]:
    require(frame.payload.u64() == entries_before, f"the frame at {frame.offset} miscounts the earlier entries")
    require(frame.payload.u64() == data_offset, f"the frame at {frame.offset} has the wrong data offset")
    return read_entries(read_table(frame.payload))


def read_group(frames: Frames, archive: Archive) -> None:
    start = archive.data_size
    entries = read_entries_payload(frames.take(Kind.ENTRIES), len(archive.members), start)
    for entry in entries:
        if not entry.open:
            archive.add_entry(entry)
    if archive.data_size > start:
        block = take_block(frames, archive)
        holds_the_data = (block.data_offset, block.data_end()) == (start, archive.data_size)
        require(holds_the_data, f"the block at {block.frame_offset} does not hold exactly the data of its entries")
    if entries[-1].open:
        read_open_file(frames, archive, entries[-1])


def take_block(frames: Frames, archive: Archive) -> Block:
    kind = Kind.ASSEMBLED_BLOCK if frames.next.kind == Kind.ASSEMBLED_BLOCK else Kind.BLOCK
    block, _, assembly = read_block(frames.take(kind), archive.header)
    if assembly:
        for source in assembly.recipe().sources:
            check_source(source, block, archive)
    archive.blocks.append(block)
    archive.block_offsets.add(block.frame_offset)
    return block


def check_source(source: Source, block: Block, archive: Archive) -> None:
    """A source in a base is checked further only if a run uses it, since that base need not exist otherwise."""
    name = f"a source of the block at {block.frame_offset}"
    require(source.archive <= len(archive.bases), f"{name} is in a base that is not listed")
    if source.archive == 0:
        require(source.frame_offset < block.frame_offset, f"{name} does not come before it")
        require(source.frame_offset in archive.block_offsets, f"{name} is not a block")


def read_open_file(frames: Frames, archive: Archive, entry: Entry) -> None:
    start = end = archive.data_size
    while frames.next.kind in BLOCK_KINDS:
        block = take_block(frames, archive)
        require(block.data_offset >= end, f"the block at {block.frame_offset} overlaps earlier data")
        end = block.data_end()

    closing = frames.take(Kind.CLOSING).payload
    number, size, state = closing.u64(), closing.u64(), state_of(closing.u8())
    closing.finish()
    require(number == len(archive.members), "a closing names another entry than the open one")
    require(end - start <= size, "an open file's blocks exceed its size")
    require(entry.size in (0, size), "an open entry and its closing state different sizes")
    entry.open, entry.size, entry.state = False, size, state
    archive.add_entry(entry)


def key(path: bytes) -> bytes:
    return path[:255].replace(b"/", b"\0")


def read_entry_pages(frames: Frames, archive: Archive) -> list[EntryPage]:
    pages: list[EntryPage] = []
    count = data_offset = 0
    while frames.next.kind == Kind.ENTRY_PAGE:
        require(len(pages) < MAX_PAGES, "the index has too many entry pages")
        frame = frames.take(Kind.ENTRY_PAGE)
        entries = read_entries_payload(frame, count, data_offset)
        earlier = [member.entry for member in archive.members[count : count + len(entries)]]
        require(entries == earlier, f"the entry page at {frame.offset} disagrees with the entries frames")
        keys = [key(entry.path) for entry in entries]
        pages.append((frame.offset, count, data_offset, min(keys), max(keys)))
        count += len(entries)
        data_offset += sum(entry.data_size() for entry in entries)
    require(count == len(archive.members), "the index lacks entries")
    return pages


def read_block_pages(frames: Frames, archive: Archive) -> list[BlockPage]:
    pages: list[BlockPage] = []
    count = 0
    while frames.next.kind == Kind.BLOCK_PAGE:
        require(len(pages) < MAX_PAGES, "the index has too many block pages")
        frame = frames.take(Kind.BLOCK_PAGE)
        blocks = read_block_table(read_table(frame.payload))
        earlier = archive.blocks[count : count + len(blocks)]
        require(blocks == earlier, f"the block page at {frame.offset} disagrees with the blocks")
        pages.append((frame.offset, blocks[0].data_offset))
        count += len(blocks)
    require(count == len(archive.blocks), "the index lacks blocks")
    return pages


def read_block_table(table: Fields) -> list[Block]:
    count = table.varint()
    require(1 <= count <= MAX_BLOCKS_IN_PAGE, "a page does not have 1 to 16,384 blocks")
    blocks = []
    block = Block(0, 0, 0)
    for _ in range(count):
        block = Block(block.frame_offset + table.varint(), block.data_end() + table.varint(), table.varint())
        blocks.append(block)
    table.finish()
    return blocks


def check_directory(directory: Fields, entry_pages: list[EntryPage], block_pages: list[BlockPage]) -> None:
    require(directory.varint() == len(entry_pages), "the directory miscounts the entry pages")
    for entry_page in entry_pages:
        stated = directory.varint(), directory.varint(), directory.varint(), directory.string(), directory.string()
        require(stated == entry_page, "the directory disagrees with an entry page")
    require(directory.varint() == len(block_pages), "the directory miscounts the block pages")
    for block_page in block_pages:
        require((directory.varint(), directory.varint()) == block_page, "the directory disagrees with a block page")
    directory.finish()


def check_trailer(frame: Frame, archive: Archive, index_offset: int, directory_offset: int) -> None:
    trailer = frame.payload
    require(read_header_fields(trailer) == archive.header, "the trailer disagrees with the header")
    require(trailer.u64() == frame.end, "the trailer misstates the archive's size")
    require(trailer.u64() == index_offset, "the trailer misstates the index's offset")
    require(trailer.u64() == directory_offset, "the trailer misstates the directory's offset")
    require(trailer.u64() == len(archive.members), "the trailer miscounts the entries")
    require(trailer.u64() == archive.data_size, "the trailer misstates the size of the data")
    trailer.finish()
    archive.file.seek(frame.end)
    while padding := archive.file.read(MIB):
        require(padding.count(0) == len(padding), "bytes other than zeros follow the trailer")
