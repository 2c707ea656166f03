"""huffman.md. Bits are held as text of "0" and "1", which is both plain and quick in Python."""

from .fields import Fields, cut, require

MAX_LENGTH = 11


def read_section(body: Fields, stream_sizes: list[int], split_log: int, segment_log: int) -> list[bytes]:
    segments = [[(size, body.u32()) for size in cut(stream_size, 1 << segment_log)] for stream_size in stream_sizes]
    streams = [
        b"".join(decode_segment(body.take(coded_size), size, split_log) for size, coded_size in stream)
        for stream in segments
    ]
    body.finish()
    return streams


def decode_segment(coded: bytes, size: int, split_log: int) -> bytes:
    require(1 <= len(coded) <= size, "a segment's coded size is out of range")
    if len(coded) == size:
        return coded
    if len(coded) == 1:
        return coded * size
    return decode_huffman_form(Fields(coded, "a Huffman segment"), size, split_log)


def decode_huffman_form(segment: Fields, size: int, split_log: int) -> bytes:
    code = canonical_code(read_lengths(segment))
    splits = [(symbol_count, segment.u16()) for symbol_count in cut(size, 1 << split_log)]
    bits = "".join(f"{byte:08b}" for byte in segment.rest())
    output = bytearray()
    start = 0
    for symbol_count, split_size in splits:
        require(start + split_size <= len(bits), "a Huffman split passes the end of its segment")
        output += decode_split(bits[start : start + split_size], symbol_count, code)
        start += split_size
    require(len(bits) - start < 8 and "1" not in bits[start:], "a Huffman segment does not end in 0 to 7 zero bits")
    return bytes(output)


def read_lengths(segment: Fields) -> list[int]:
    last_symbol = segment.u8()
    lengths = [half for byte in segment.take(last_symbol // 2 + 1) for half in (byte & 15, byte >> 4)]
    require(lengths[last_symbol] != 0, "the last symbol has no code word")
    require(not any(lengths[last_symbol + 1 :]), "the spare half of the lengths is not 0")
    require(max(lengths) <= MAX_LENGTH, "a code word is longer than 11 bits")
    total = sum(2 ** (MAX_LENGTH - length) for length in lengths if length)
    require(total == 2**MAX_LENGTH, "a Huffman code is not complete")
    return lengths


def canonical_code(lengths: list[int]) -> dict[str, tuple[int, int]]:
    """Maps any 11 bits to the symbol whose word they start with, and that word's length."""
    code: dict[str, tuple[int, int]] = {}
    for length, symbol in sorted((length, symbol) for symbol, length in enumerate(lengths) if length):
        # Canonical words, extended to 11 bits in every possible way, simply count upwards.
        for _ in range(2 ** (MAX_LENGTH - length)):
            code[f"{len(code):011b}"] = symbol, length
    return code


def decode_split(bits: str, symbol_count: int, code: dict[str, tuple[int, int]]) -> bytearray:
    # With this padding a damaged split runs to its last symbol, and one check serves for all.
    padded = bits.ljust(symbol_count * MAX_LENGTH, "0")
    output = bytearray()
    position = 0
    for _ in range(symbol_count):
        symbol, length = code[padded[position : position + MAX_LENGTH]]
        output.append(symbol)
        position += length
    require(position == len(bits), "a Huffman split's words do not take exactly its size")
    return output
