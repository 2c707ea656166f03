"""machine-code.md."""

from .fields import Fields, require
from .transforms import ReadInner, end_head

STRETCH_SIZE = 65536
SPLIT_SIZE = 4096
X86, FIRST_ARM, LAST_ARM = 1, 2, 5


def decode(body: Fields, size: int, read_inner: ReadInner) -> bytes:
    kinds = body.take((size + STRETCH_SIZE - 1) // STRETCH_SIZE)
    require(max(kinds) <= LAST_ARM, "a stretch has an unknown kind of machine code")
    end_head(body)
    data = bytearray(read_inner(size))
    for start in range(0, size, SPLIT_SIZE):
        kind, end = kinds[start // STRETCH_SIZE], min(start + SPLIT_SIZE, size)
        if kind == X86:
            restore_x86(data, start, end)
        elif kind >= FIRST_ARM:
            restore_aarch64(data, start + kind - FIRST_ARM, end)
    return bytes(data)


def restore_x86(data: bytearray, at: int, end: int) -> None:
    while at + 1 < end:
        is_operand = data[at] in (0x89, 0x8B, 0x8D, 0x8F) and data[at + 1] & 0xC7 == 0x05
        position = at + (2 if is_operand else 1)
        if not (is_operand or data[at] == 0xE8) or position + 4 > end:
            at += 1
            continue
        word = int.from_bytes(data[position : position + 4], "little", signed=True)
        if -(2**29) <= word < 2**29:
            word -= position
            if word < -(2**29):
                word += 2**30
            data[position : position + 4] = word.to_bytes(4, "little", signed=True)
        at = position + 4


def restore_aarch64(data: bytearray, first: int, end: int) -> None:
    for position in range(first, end - 3, 4):
        word = int.from_bytes(data[position : position + 4], "little")
        if word & 0xFC000000 == 0x94000000:
            word = 0x94000000 + (word % 2**26 - position // 4) % 2**26
        elif word & 0x9F000000 == 0x90000000:
            number = ((word >> 29) % 4 + 4 * ((word >> 5) % 2**19) - position // 4096) % 2**21
            word = 0x90000000 + (number % 4 << 29) + (number // 4 << 5) + word % 32
        data[position : position + 4] = word.to_bytes(4, "little")
