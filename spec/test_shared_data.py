"""How reader.py finds bases, and the rules of shared-data.md that no fixture can show."""

import os
import shutil
import struct
import subprocess
import sys
import tempfile
import unittest
import zlib
from contextlib import closing
from pathlib import Path
from unittest import mock

from wpk.archive import read_block
from wpk.base_list import SPARE_KIND, Base, MissingBase
from wpk.bases import Bases
from wpk.container import read_archive
from wpk.fields import MIB, Fields, Refused
from wpk.frames import FRAME_HEADER_SIZE, IDENTITY_KIND, MARKER, SHARED_DATA_FEATURE, Frame, Header, Kind

SPEC = Path(__file__).resolve().parent
GOLDEN = SPEC.parent / "fixtures/golden"
BASE = GOLDEN / "lz-level-3.wpk"
# It holds the same data at the same offset, so only the identity tells it from the base.
LOOKALIKE = GOLDEN / "lz-level-1.wpk"


def frame_offset(archive: bytes, kind: int) -> int:
    return archive.index(MARKER + bytes([kind]))


def stated_identity(path: Path) -> bytes:
    archive = path.read_bytes()
    return archive[frame_offset(archive, IDENTITY_KIND) + FRAME_HEADER_SIZE :][:32]


class BasesTest(unittest.TestCase):
    def setUp(self) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.archive = Path(shutil.copy(GOLDEN / "bases-from-spec.wpk", self.home))
        self.named = self.home / BASE.name
        self.output = self.home / "output"
        with self.archive.open("rb") as file:
            self.base = read_archive(file).bases[1]

    def run_reader(self, *bases: Path) -> subprocess.CompletedProcess[str]:
        command: list[str | Path] = [sys.executable, SPEC / "reader.py", self.archive, self.output, *bases]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    def assert_extracts(self, *bases: Path) -> None:
        run = self.run_reader(*bases)
        self.assertEqual((run.returncode, run.stderr), (0, ""))
        self.assertEqual((self.output / "squares").read_bytes(), (GOLDEN.parent / "contents/squares.txt").read_bytes())

    def assert_fails(self, reason: str, *bases: Path) -> str:
        run = self.run_reader(*bases)
        self.assertEqual((run.returncode, len(run.stderr.splitlines())), (1, 1), run.stderr)
        self.assertIn(reason, run.stderr)
        # Only this file takes nothing from the base.
        self.assertLessEqual({path.name for path in self.output.glob("*")}, {"count"})
        return run.stderr

    def assert_missing(self, reason: str, *bases: Path) -> None:
        self.assertIn(f"identity {self.base.identity.hex()} is missing", self.assert_fails(reason, *bases))

    def test_a_base_is_found_beside_the_archive(self) -> None:
        shutil.copy(BASE, self.named)
        self.assert_extracts()

    def test_a_name_may_lead_through_a_symbolic_link(self) -> None:
        self.named.symlink_to(BASE)
        self.assert_extracts()

    def test_a_name_counts_from_the_archive_and_not_from_a_link_to_it(self) -> None:
        self.archive.unlink()
        self.archive.symlink_to(GOLDEN / self.archive.name)
        self.assert_extracts()

    def test_a_missing_base(self) -> None:
        self.assert_missing(f"'{BASE.name}': No such file")

    def test_another_archive_under_the_name(self) -> None:
        shutil.copy(LOOKALIKE, self.named)
        self.assert_missing("another identity")

    def test_a_damaged_base(self) -> None:
        damaged = bytearray(BASE.read_bytes())
        damaged[1000] ^= 1
        self.named.write_bytes(damaged)
        self.assert_missing("wrong CRC")

    def test_a_directory_under_the_name(self) -> None:
        self.named.mkdir()
        self.assert_missing("not a regular file")

    def test_a_fifo_under_the_name_is_not_even_opened(self) -> None:
        os.mkfifo(self.named)
        self.assert_missing("not a regular file")
        with mock.patch("os.open") as opening, self.assertRaises(MissingBase):
            Bases(str(self.archive)).find(self.base)
        opening.assert_not_called()

    def test_a_given_base_may_have_any_name(self) -> None:
        self.assert_extracts(LOOKALIKE, Path(shutil.copy(BASE, self.home / "renamed")))

    def test_a_given_base_comes_before_the_name(self) -> None:
        shutil.copy(LOOKALIKE, self.named)
        self.assert_extracts(BASE)

    def test_a_given_archive_with_another_identity_is_not_used(self) -> None:
        self.assert_missing("No such file", LOOKALIKE)

    def test_a_given_file_that_is_no_archive(self) -> None:
        self.assert_fails("lz-level-3.json' is refused", BASE.with_suffix(".json"))

    def test_a_base_may_state_its_identity_and_lack_its_own_bases(self) -> None:
        base = Base(stated_identity(self.archive), self.archive.name.encode())
        with closing(Bases(str(self.home / "later.wpk"))) as bases:
            archive = bases.find(base)
            stored, assembly = archive.read_stored(archive.blocks[1].frame_offset)
            self.assertTrue(stored and assembly)
            with self.assertRaisesRegex(Refused, "no such block"):
                archive.read_stored(archive.blocks[1].frame_offset + 1)

    def test_bases_are_opened_again_when_there_are_too_many(self) -> None:
        other = Base(stated_identity(GOLDEN / "identity.wpk"), b"identity.wpk")
        with mock.patch("wpk.bases.MAX_OPEN", 1), closing(Bases(str(GOLDEN / self.archive.name))) as bases:
            found = [bases.find(base) for base in (self.base, other, self.base)]
            self.assertEqual([archive.file.closed for archive in found], [True, True, False])

    def test_a_spare_list_that_disagrees(self) -> None:
        archive = bytearray(self.archive.read_bytes())
        start, end = frame_offset(bytes(archive), SPARE_KIND), frame_offset(bytes(archive), Kind.TRAILER)
        archive[end - 1] ^= 1
        struct.pack_into("<I", archive, start + 16, zlib.crc32(archive[start + FRAME_HEADER_SIZE : end]))
        struct.pack_into("<I", archive, start + 20, zlib.crc32(archive[start : start + 20]))
        self.archive.write_bytes(archive)
        self.assert_fails("spare base list disagrees", BASE)


class LimitsTest(unittest.TestCase):
    def read_head(self, recipe_size: int) -> None:
        recipe = bytes(recipe_size)
        head = struct.pack("<Q11x4I", 0, 1, 0, recipe_size, zlib.crc32(recipe))
        payload = Fields(head + struct.pack("<I", zlib.crc32(head)) + recipe, "a payload")
        read_block(Frame(Kind.ASSEMBLED_BLOCK, 0, 0, payload), Header(1, SHARED_DATA_FEATURE, 4096, 0))

    def test_a_recipe_has_at_most_4_mib(self) -> None:
        self.read_head(4 * MIB)
        with self.assertRaisesRegex(Refused, "exceeds 4 MiB"):
            self.read_head(4 * MIB + 1)
