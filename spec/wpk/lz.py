"""lz.md."""

from . import huffman
from .fields import MIB, Fields, cut, require

SPLIT_SIZE = 8192


class OffsetBits:
    def __init__(self, data: bytes) -> None:
        self.bytes = Fields(data, "the offset bits")
        self.held = 0
        self.held_count = 0

    def read(self, count: int) -> int:
        while self.held_count < count:
            self.held |= self.bytes.u8() << self.held_count
            self.held_count += 8
        raw = self.held & ((1 << count) - 1)
        self.held >>= count
        self.held_count -= count
        return raw

    def end_split(self) -> None:
        require(self.held == 0, "a split's offset bits do not end in zero bits")
        self.held_count = 0


def decode(body: Fields, size: int, split_log: int, segment_log: int) -> bytes:
    require(size <= 16 * MIB, "an lz body holds more than 16 MiB")
    split_sizes = cut(size, SPLIT_SIZE)
    literals_size, sequence_count, extensions_size = body.u32(), body.u32(), body.u32()
    offset_bits = OffsetBits(body.take(body.u32()))
    stream_sizes = [literals_size, sequence_count, extensions_size, sequence_count, 2 * len(split_sizes)]
    require(sum(stream_sizes) <= size, "the five lz streams are larger than the original")
    names = ["literals", "tokens", "extensions", "offset codes", "split counts"]
    section = huffman.read_section(body, stream_sizes, split_log, segment_log)
    streams = [Fields(stream, f"the {name}") for stream, name in zip(section, names, strict=True)]
    literals, tokens, extensions, offset_codes, split_counts = streams

    output = bytearray()
    for split_size in split_sizes:
        split_end = len(output) + split_size
        count = split_counts.u16()
        offset = 1
        for token, offset_code in zip(tokens.take(count), offset_codes.take(count), strict=True):
            literal_count = read_length(token % 8, 6, extensions)
            match_length = read_length(token // 8, 30, extensions) + 3
            if offset_code != 0:
                offset = read_offset(offset_code, offset_bits)
            output += literals.take(literal_count)
            require(len(output) + match_length <= split_end, "a sequence passes the end of its split")
            append_match(output, offset, match_length)
        output += literals.take(split_end - len(output))
        offset_bits.end_split()
    for stream in (*streams, offset_bits.bytes):
        stream.finish()
    return bytes(output)


def read_length(part: int, first_extended: int, extensions: Fields) -> int:
    """`part` is a token's L or M, whose two highest values take an extension."""
    if part < first_extended:
        return part
    return first_extended + (extensions.u8() if part == first_extended else extensions.u16())


def read_offset(code: int, offset_bits: OffsetBits) -> int:
    require(code <= 176, "an offset code is above 176")
    n, h, low = (code - 1) // 8, (code - 1) // 4 % 2, (code - 1) % 4
    return ((2 + h) << (n + 2)) + 4 * offset_bits.read(n) + low - 7


def append_match(output: bytearray, offset: int, length: int) -> None:
    start = len(output) - offset
    require(start >= 0, "an offset reaches before the start of the block")
    if length <= offset:
        output += output[start : start + length]
    else:
        # A match that overlaps itself repeats the last `offset` bytes.
        output += (output[start:] * (length // offset + 1))[:length]
