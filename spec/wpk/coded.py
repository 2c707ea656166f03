"""container.md, "Coded bytes": how file data and tables are stored."""

from dataclasses import dataclass

from . import huffman, lz, machine_code, symbols, transforms
from .fields import MIB, Fields, require, require_crc

STORED, HUFFMAN, LZ = 0, 1, 3
BIT_PACKING, BYTE_PLANES, SYMBOLS, MACHINE_CODE = 4, 8, 16, 32
MACHINE_CODE_FEATURE = 1
KNOWN_STAGES = {SYMBOLS} | {outer + inner for outer in (0, BIT_PACKING, BYTE_PLANES) for inner in (STORED, HUFFMAN, LZ)}


@dataclass(frozen=True)
class Coding:
    """The 11 bytes before a body."""

    original_size: int
    original_crc: int
    stages: int
    split_log: int
    segment_log: int


def read_coding(payload: Fields, size_limit: int, features: int = 0) -> Coding:
    coding = Coding(payload.u32(), payload.u32(), payload.u8(), payload.u8(), payload.u8())
    require(1 <= coding.original_size <= size_limit, "an original size is out of range")
    of_features = {MACHINE_CODE + HUFFMAN, MACHINE_CODE + LZ} if features & MACHINE_CODE_FEATURE else set()
    require(coding.stages in KNOWN_STAGES | of_features, f"unknown stages {coding.stages}")
    if coding.stages % 4 == STORED:
        require(coding.split_log == coding.segment_log == 0, "the logs are not 0 without a Huffman section")
    else:
        require(8 <= coding.split_log <= 12, "a split log is not 8 to 12")
        require(12 <= coding.segment_log <= 20, "a segment log is not 12 to 20")
    return coding


def decode(coding: Coding, body: Fields) -> bytes:
    def read_inner(size: int) -> bytes:
        if coding.stages % 4 == STORED:
            require(body.left() == size, "stored bytes have the wrong size")
            return body.rest()
        require(body.left() < size, "coded bytes are not shorter than what they stand for")
        if coding.stages % 4 == HUFFMAN:
            return huffman.read_section(body, [size], coding.split_log, coding.segment_log)[0]
        return lz.decode(body, size, coding.split_log, coding.segment_log)

    require(coding.stages == STORED or body.left() < coding.original_size, "a body is not shorter than its original")
    if coding.stages == SYMBOLS:
        original = symbols.decode(body, coding.original_size)
    elif coding.stages & MACHINE_CODE:
        original = machine_code.decode(body, coding.original_size, read_inner)
    elif coding.stages & BIT_PACKING:
        original = transforms.decode_bit_packing(body, coding.original_size, read_inner)
    elif coding.stages & BYTE_PLANES:
        original = transforms.decode_byte_planes(body, coding.original_size, read_inner)
    else:
        original = read_inner(coding.original_size)
    require_crc(original, coding.original_crc, "the decoded bytes")
    return original


def read_table(payload: Fields) -> Fields:
    coding = read_coding(payload, 8 * MIB)
    return Fields(decode(coding, Fields(payload.rest(), "a table's body")), "a table")
