"""transforms.md."""

from collections.abc import Callable
from dataclasses import dataclass

from .fields import Fields, require, unfold_sign

SPLIT_ELEMENTS = 8192

# Given the size of the inner bytes, decodes them from the rest of the body.
ReadInner = Callable[[int], bytes]


@dataclass(frozen=True)
class Shape:
    width: int
    padding: int
    count: int
    stored: int


def read_shape(body: Fields, size: int) -> Shape:
    width, padding = body.u8(), body.u8()
    require(width in (1, 2, 4, 8), "a transform's width is not 1, 2, 4 or 8")
    require(padding < width, "a transform's padding is not below its width")
    count = (padding + size + width - 1) // width
    return Shape(width, padding, count, stored=(count + 7) // 8 * 8)


def end_head(body: Fields) -> None:
    require(not any(body.take(-body.position % 4)), "a transform's head does not end in zero bytes")


def decode_byte_planes(body: Fields, size: int, read_inner: ReadInner) -> bytes:
    shape = read_shape(body, size)
    mapping = body.u8()
    require(shape.width != 1, "byte planes have width 1")
    require(mapping <= 2, "byte planes have an unknown mapping")
    end_head(body)
    inner = read_inner(shape.width * shape.stored)

    array = bytearray(len(inner))
    for plane in range(shape.width):
        array[plane :: shape.width] = inner[plane * shape.stored : (plane + 1) * shape.stored]
    if mapping != 0:
        undo_mapping(array, shape.width, mapping)
    return bytes(array[shape.padding : shape.padding + size])


def undo_mapping(array: bytearray, width: int, mapping: int) -> None:
    bits = 8 * width
    element = 0
    for number, start in enumerate(range(0, len(array), width)):
        mapped = int.from_bytes(array[start : start + width], "little")
        if mapping == 1:
            element = mapped >> 1 | (mapped & 1) << (bits - 1)
        else:
            before = element if number % SPLIT_ELEMENTS else 0
            element = (before + unfold_sign(mapped)) % (1 << bits)
        array[start : start + width] = element.to_bytes(width, "little")


def decode_bit_packing(body: Fields, size: int, read_inner: ReadInner) -> bytes:
    shape = read_shape(body, size)
    bits, value_count, exception_count = body.u8(), body.u8() + 1, body.u32()
    require(bits in (0, 1, 2, 4, 8), "an index does not have 0, 1, 2, 4 or 8 bits")
    require(value_count <= 2**bits, "a dictionary has more values than its indexes reach")
    values = [body.take(shape.width) for _ in range(value_count)]
    values += [bytes(shape.width)] * (2**bits - value_count)
    exceptions = [(body.u32(), body.take(shape.width)) for _ in range(exception_count)]
    end_head(body)
    inner = read_inner(shape.stored * bits // 8)

    if bits == 0:
        array = bytearray(values[0] * shape.stored)
    else:
        elements_of = [
            b"".join(values[(byte >> shift) % 2**bits] for shift in range(0, 8, bits)) for byte in range(256)
        ]
        array = bytearray()
        for byte in inner:
            array += elements_of[byte]
    previous = -1
    for number, value in exceptions:
        require(previous < number < shape.count, "the exceptions' numbers do not rise, or are not below the count")
        array[number * shape.width : (number + 1) * shape.width] = value
        previous = number
    return bytes(array[shape.padding : shape.padding + size])
