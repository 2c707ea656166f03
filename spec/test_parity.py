"""The rules of parity.md. No fixture can show them, since a reader need not check parity."""

import io
import random
import struct
import unittest
import zlib
from dataclasses import replace
from typing import Any

from test_support import FIXTURES
from wpk.container import read_archive
from wpk.fields import Refused
from wpk.frames import HEADER_SIZE, MARKER, PARITY_KIND, Frame, Header, Kind, read_frame, read_header
from wpk.parity import Map, adjacent_frames, check_parity, read_map, read_parity_frames
from wpk.reed_solomon import parity_shards

ARCHIVE = (FIXTURES / "golden/parity-from-spec.wpk").read_bytes()


def with_crc(data: bytes) -> bytes:
    return data + struct.pack("<I", zlib.crc32(data))


def frame_bytes(kind: int, offset: int, payload: bytes) -> bytes:
    return with_crc(MARKER + struct.pack("<BIQI", kind, len(payload), offset, zlib.crc32(payload))) + payload


def map_bytes(stripe: Map) -> bytes:
    fields = stripe.start, stripe.size, stripe.shard_size, stripe.r, stripe.t, stripe.n, stripe.start_crc
    crcs = b"".join(struct.pack("<I", crc) for crc in stripe.data_crcs + stripe.parity_crcs)
    return with_crc(struct.pack("<QQIHBBIB", *fields, len(stripe.trailer)) + stripe.trailer + crcs)


def flip(data: bytes, position: int) -> bytes:
    flipped = bytearray(data)
    flipped[position] ^= 1
    return bytes(flipped)


class StripesTest(unittest.TestCase):
    def setUp(self) -> None:
        self.file = io.BytesIO(ARCHIVE)
        self.header = read_header(self.file)
        frames = [read_frame(self.file, HEADER_SIZE)]
        while frames[-1].kind != Kind.TRAILER:
            frames.append(read_frame(self.file, frames[-1].end))
        self.trailer = frames[-1]
        self.offsets = [frame.offset for frame in frames if frame.kind == PARITY_KIND]
        self.stripes = list(adjacent_frames(self.file, self.offsets))

    def assert_refused(self, reason: str, frames: list[Frame], payloads: list[bytes], kind: int = PARITY_KIND) -> None:
        """Gives the frames other payloads of the same size, and the right CRCs."""
        archive = bytearray(ARCHIVE)
        for frame, payload in zip(frames, payloads, strict=True):
            archive[frame.offset : frame.end] = frame_bytes(kind, frame.offset, payload)
        self.assertEqual(len(archive), len(ARCHIVE))
        with self.assertRaisesRegex(Refused, reason):
            read_archive(io.BytesIO(archive))

    def map_of(self, number: int) -> Map:
        return read_map(read_frame(self.file, self.stripes[number][0].offset).payload)

    def payloads(self, number: int, **changes: Any) -> list[bytes]:
        changed = map_bytes(replace(self.map_of(number), **changes))
        return [changed + frame.payload.data[len(changed) :] for frame in self.stripes[number]]

    def assert_map_refused(self, reason: str, number: int, **changes: Any) -> None:
        with self.subTest(**changes):
            self.assert_refused(reason, self.stripes[number], self.payloads(number, **changes))

    def test_the_limits_of_a_map(self) -> None:
        for shard_size in (0, 96, 65536 + 64):
            self.assert_map_refused("wrong shard size", 1, shard_size=shard_size)
        for size in (0, 8192 * 64 + 1):
            self.assert_map_refused("1 to 8,192 data shards", 1, size=size)
        self.assert_map_refused("t above 11", 1, t=12)
        self.assert_map_refused("parity shards", 1, r=0)
        self.assert_map_refused("parity shards", 1, t=1)
        for n in (1, 33):
            self.assert_map_refused("2 to 32 parity frames", 1, n=n)

    def test_a_map_agrees_with_the_archive(self) -> None:
        stripe = self.map_of(1)
        self.assert_map_refused("misplaces", 1, start=stripe.start - 1)
        self.assert_map_refused("misplaces", 1, size=stripe.size - 1)
        self.assert_map_refused("miscounts its frames", 1, n=stripe.n + 1)
        self.assert_map_refused("start CRC", 1, start_crc=stripe.start_crc ^ 1)
        self.assert_map_refused("CRC of a data shard", 1, data_crcs=stripe.data_crcs[::-1])
        self.assert_map_refused("CRC of a parity shard", 1, parity_crcs=stripe.parity_crcs[::-1])
        self.assert_map_refused("wrong trailer", -1, trailer=flip(self.map_of(-1).trailer, -1))

    def test_every_map_has_its_crc_and_equals_the_others(self) -> None:
        last = self.stripes[1][-1]
        self.assert_refused("wrong CRC of the map", [last], [flip(last.payload.data, -1)])
        self.assert_refused("maps that differ", [last], self.payloads(1, t=3)[-1:])

    def test_wrong_parity_with_right_crcs(self) -> None:
        self.assert_map_refused("not that of its stripe", 1, t=3)
        stripe = self.map_of(0)
        shard = flip(self.stripes[0][0].payload.data[-stripe.shard_size :], 40)
        first, last = self.payloads(0, parity_crcs=[zlib.crc32(shard)])
        self.assert_refused("not that of its stripe", self.stripes[0], [first[: -len(shard)] + shard, last])

    def test_each_frame_has_its_own_shards(self) -> None:
        for order, reason in {(1, 0, 2): "left over", (0, 2, 1): "missing"}.items():
            frames = [read_frame(self.file, self.stripes[1][number].offset) for number in order]
            with self.assertRaisesRegex(Refused, reason):
                read_parity_frames(frames, "the parity")

    def test_no_frame_is_outside_the_stripes(self) -> None:
        self.assert_refused("misplaces", self.stripes[1], self.payloads(1), kind=250)
        self.assert_refused("have no parity", self.stripes[-1], self.payloads(-1), kind=250)

    def check_with_percent(self, percent: int) -> None:
        """The parity of the first stripe is left out."""
        optional = [(PARITY_KIND, offset) for offset in self.offsets[len(self.stripes[0]) :]]
        check_parity(self.file, Header(1, 0, 4096, percent << 8), optional, self.trailer)

    def test_the_percent_is_at_most_50_and_0_turns_the_checks_off(self) -> None:
        self.check_with_percent(0)
        for percent, reason in {50: "misplaces", 51: "above 50"}.items():
            with self.assertRaisesRegex(Refused, reason):
                self.check_with_percent(percent)


class CodeTest(unittest.TestCase):
    def test_with_t_0_the_parity_is_the_xor_of_the_padded_shards(self) -> None:
        generator = random.Random(1)
        a, b, c = generator.randbytes(128), generator.randbytes(128), generator.randbytes(70)
        expected = bytes(x ^ y ^ z for x, y, z in zip(a, b, c + bytes(58), strict=True))
        self.assertEqual(parity_shards([a, b, c], 128, r=1, t=0), [expected])

    def test_a_symbol_that_is_worked_out_from_the_basis(self) -> None:
        # [2] times [3] is [1], since the square of 0xACCA is 0xACCB. So [1] / [2] is [3], and [1] / [3] is [2].
        shards = parity_shards([b"\1"], 64, r=2, t=1)
        self.assertEqual(shards, [b"\3" + bytes(63), b"\2" + bytes(63)])
