"""README.md: the fields that every page uses."""

import zlib

MIB = 1 << 20


class Refused(Exception):
    """The archive breaks a rule."""


def require(rule_holds: object, complaint: str) -> None:
    if not rule_holds:
        raise Refused(complaint)


def require_crc(data: bytes, crc: int, what: str) -> None:
    require(zlib.crc32(data) == crc, f"wrong CRC of {what}")


def cut(size: int, piece: int) -> list[int]:
    """The sizes of the splits or segments of `size` bytes: the last one is shorter."""
    return [min(piece, size - start) for start in range(0, size, piece)]


def show(path: bytes) -> str:
    """A name for a message, on one line whatever it holds."""
    return repr(path.decode(errors="replace"))


class Fields:
    """Reads `data` from its start, and never past its end."""

    def __init__(self, data: bytes, name: str) -> None:
        self.data = data
        self.name = name
        self.position = 0

    def left(self) -> int:
        return len(self.data) - self.position

    def finish(self) -> None:
        require(self.left() == 0, f"bytes are left over in {self.name}")

    def take(self, size: int) -> bytes:
        start, end = self.position, self.position + size
        if end > len(self.data):
            raise Refused(f"bytes are missing from {self.name}")
        self.position = end
        return self.data[start:end]

    def rest(self) -> bytes:
        return self.take(self.left())

    def integer(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def u8(self) -> int:
        return self.take(1)[0]

    def u16(self) -> int:
        return self.integer(2)

    def u32(self) -> int:
        return self.integer(4)

    def u64(self) -> int:
        return self.integer(8)

    def varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.u8()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                require(value < 2**64, "a varint does not fit 64 bits")
                return value
        raise Refused("a varint has more than 10 bytes")

    def signed(self) -> int:
        return unfold_sign(self.varint())

    def string(self) -> bytes:
        return self.take(self.varint())

    def until_zero(self) -> bytes:
        end = self.data.find(0, self.position)
        require(end >= 0, f"a 0 byte is missing from {self.name}")
        return self.take(end + 1 - self.position)[:-1]


def unfold_sign(value: int) -> int:
    return value // 2 if value % 2 == 0 else -(value + 1) // 2
