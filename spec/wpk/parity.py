"""parity.md, "Stripes": checks the parity frames, and repairs nothing.

A reader need not check any of this. This one does, so that it can test a writer.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from .fields import Fields, cut, require, require_crc
from .frames import HEADER_SIZE, PARITY_KIND, Frame, Header, read_frame
from .reed_solomon import UNIT, parity_shards

MAX_PERCENT = 50
MAX_DATA_SHARDS = 8192
MAX_SHARD_SIZE = 65536


@dataclass(frozen=True)
class Map:
    start: int
    size: int
    shard_size: int
    r: int
    t: int
    n: int
    start_crc: int
    trailer: bytes
    data_crcs: list[int]
    parity_crcs: list[int]


def percent_of(header: Header) -> int:
    return header.traits >> 8 & 63


def read_map(payload: Fields) -> Map:
    """Leaves the payload at the shards."""
    name = f"the map in {payload.name}"
    start, size, shard_size = payload.u64(), payload.u64(), payload.u32()
    r, t, n, start_crc = payload.u16(), payload.u8(), payload.u8(), payload.u32()
    require(UNIT <= shard_size <= MAX_SHARD_SIZE and shard_size % UNIT == 0, f"{name} has a wrong shard size")
    require(1 <= size <= MAX_DATA_SHARDS * shard_size, f"{name} does not have 1 to 8,192 data shards")
    require(t <= 11, f"{name} has a t above 11")
    require(1 <= r <= 1 << t, f"{name} does not have 1 to 2^t parity shards")
    require(2 <= n <= 32, f"{name} does not have 2 to 32 parity frames")
    trailer = payload.take(payload.u8())
    data_crcs = [payload.u32() for _ in cut(size, shard_size)]
    parity_crcs = [payload.u32() for _ in range(r)]
    require_crc(payload.data[: payload.position], payload.u32(), name)
    return Map(start, size, shard_size, r, t, n, start_crc, trailer, data_crcs, parity_crcs)


def check_parity(file: BinaryIO, header: Header, optional: list[tuple[int, int]], trailer: Frame) -> None:
    """`optional` has the kind and offset of every optional frame."""
    if percent_of(header) == 0:
        return
    require(percent_of(header) <= MAX_PERCENT, "the percent of parity is above 50")
    start_crc = zlib.crc32(read_at(file, 0, 24) + read_at(file, HEADER_SIZE, 20))
    trailer_bytes = read_at(file, trailer.offset, trailer.end - trailer.offset)
    start = 0
    for frames in adjacent_frames(file, [offset for kind, offset in optional if kind == PARITY_KIND]):
        name = f"the parity at {frames[0].offset}"
        require(frames[0].offset > HEADER_SIZE, f"{name} follows no frame")
        stripe, shards = read_parity_frames(frames, name)
        require((stripe.start, stripe.size) == (start, frames[0].offset - start), f"{name} misplaces its stripe")
        require(stripe.start_crc == start_crc, f"{name} has a wrong start CRC")
        start = frames[-1].end
        require(stripe.trailer == (trailer_bytes if start == trailer.offset else b""), f"{name} has a wrong trailer")
        check_shards(file, stripe, shards, name)
    require(start == trailer.offset, f"the frames from {start} on have no parity")


def read_at(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def adjacent_frames(file: BinaryIO, offsets: list[int]) -> Iterator[list[Frame]]:
    """No stripe is empty, so parity frames that touch are those of one stripe."""
    frames: list[Frame] = []
    for offset in offsets:
        if frames and frames[-1].end != offset:
            yield frames
            frames = []
        frames.append(read_frame(file, offset))
    if frames:
        yield frames


def read_parity_frames(frames: list[Frame], name: str) -> tuple[Map, list[bytes]]:
    stripe, *others = [read_map(frame.payload) for frame in frames]
    require(all(other == stripe for other in others), f"{name} has maps that differ")
    require(len(frames) == stripe.n, f"{name} miscounts its frames")
    shards: list[bytes] = []
    for i, frame in enumerate(frames):
        end = min(stripe.r, (i + 1) * stripe.r // (stripe.n - 1))
        shards += [frame.payload.take(stripe.shard_size) for _ in range(len(shards), end)]
        frame.payload.finish()
    return stripe, shards


def check_shards(file: BinaryIO, stripe: Map, shards: list[bytes], name: str) -> None:
    file.seek(stripe.start)
    data = [file.read(size) for size in cut(stripe.size, stripe.shard_size)]
    require([zlib.crc32(shard) for shard in data] == stripe.data_crcs, f"{name} has a wrong CRC of a data shard")
    require([zlib.crc32(shard) for shard in shards] == stripe.parity_crcs, f"{name} has a wrong CRC of a parity shard")
    require(shards == parity_shards(data, stripe.shard_size, stripe.r, stripe.t), f"{name} is not that of its stripe")
