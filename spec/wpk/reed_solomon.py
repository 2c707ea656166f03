"""parity.md, "The code".

A whole shard is worked on as one integer, with a field element in each 16 bits, since a loop over symbols is too slow.
"""

import struct
from collections.abc import Iterable
from functools import cache

POLYNOMIAL = 0x1002D
BASIS = "0001 ACCA 3C0E 163E C582 ED2E 914C 4012 6C98 10D8 6A72 B900 FDB8 FB34 FF38 991E"
GROUP_ORDER = 2**16 - 1
UNIT = 64


class Field:
    def __init__(self) -> None:
        self.element_of = [0]
        for element in BASIS.split():
            self.element_of += [earlier ^ int(element, 16) for earlier in self.element_of]
        self.number_of = {element: number for number, element in enumerate(self.element_of)}
        # The polynomial is primitive, so the powers of x are all the elements but 0.
        self.powers = [1]
        while len(self.powers) < GROUP_ORDER:
            self.powers.append(times_x(self.powers[-1], ones=1))
        self.log_of = {element: log for log, element in enumerate(self.powers)}

    def quotient(self, dividend: int, divisor: int) -> int:
        """Takes two numbers other than 0, and gives an element."""
        log = self.log_of[self.element_of[dividend]] - self.log_of[self.element_of[divisor]]
        return self.powers[log % GROUP_ORDER]

    def elements(self, shard: bytes) -> int:
        units = [shard[start : start + UNIT] for start in range(0, len(shard), UNIT)]
        found = [self.element_of[unit[s] | unit[32 + s] << 8] for unit in units for s in range(32)]
        return int.from_bytes(struct.pack(f"<{len(found)}H", *found), "little")

    def shard(self, elements: int, size: int) -> bytes:
        layout = f"<{size // 2}H"
        numbers = [self.number_of[element] for element in struct.unpack(layout, elements.to_bytes(size, "little"))]
        pairs = struct.pack(layout, *numbers)
        return b"".join(pairs[at : at + UNIT : 2] + pairs[at + 1 : at + UNIT : 2] for at in range(0, size, UNIT))


@cache
def the_field() -> Field:
    """Its tables take a while to make, and most archives have no parity."""
    return Field()


def times_x(elements: int, ones: int) -> int:
    """`ones` has the lowest bit of each element set."""
    carries = elements >> 15 & ones
    return (elements ^ carries << 15) << 1 ^ carries * (POLYNOMIAL & 0xFFFF)


def parity_shards(data_shards: Iterable[bytes], shard_size: int, r: int, t: int) -> list[bytes]:
    field, m = the_field(), 1 << t
    ones = int.from_bytes(b"\1\0" * (shard_size // 2), "little")
    sums = [0] * r
    for i, shard in enumerate(data_shards):
        multiples = [field.elements(shard.ljust(shard_size, b"\0"))]
        while len(multiples) < 16:
            multiples.append(times_x(multiples[-1], ones))
        for j in range(r):
            factor = field.quotient((m + i) >> t, (m + i) ^ j)
            for bit, multiple in enumerate(multiples):
                if factor >> bit & 1:
                    sums[j] ^= multiple
    return [field.shard(elements, shard_size) for elements in sums]
