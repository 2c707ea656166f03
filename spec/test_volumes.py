"""How reader.py finds and joins volumes."""

import os
import shutil
import tempfile
import unittest
from pathlib import Path

from test_parity import frame_bytes
from test_support import FIXTURES, IDENTITY, need_decryption, run_reader
from wpk.fields import Refused
from wpk.frames import Kind
from wpk.volumes import open_archive

ARCHIVE = (FIXTURES / "golden/parity-from-spec.wpk").read_bytes()


def ending_in_trailer(data: bytes) -> bytes:
    return data + frame_bytes(Kind.TRAILER, len(data), bytes(56))


class VolumesTest(unittest.TestCase):
    def setUp(self) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.name = self.home / "set.wpk"

    def volume(self, number: int) -> Path:
        return Path(f"{self.name}.{number:03}")

    def cut(self, archive: bytes, size: int) -> int:
        """Gives the count of volumes. Those of an earlier call with higher numbers stay."""
        starts = range(0, len(archive), size)
        for number, start in enumerate(starts, 1):
            self.volume(number).write_bytes(archive[start : start + size])
        return len(starts)

    def joined(self) -> bytes:
        with open_archive(str(self.name)) as file:
            return file.read()

    def assert_refused(self, reason: str) -> None:
        with self.assertRaisesRegex(Refused, reason):
            self.joined()

    def assert_extracts(self, member: str, content: str, *arguments: str | Path) -> None:
        output = Path(tempfile.mkdtemp(dir=self.home))
        run = run_reader(*arguments, output)
        self.assertEqual((run.returncode, run.stderr), (0, ""))
        self.assertEqual((output / member).read_bytes(), (FIXTURES / "contents" / content).read_bytes())

    def test_the_name_and_the_first_volume_both_lead_to_the_archive(self) -> None:
        self.cut(ARCHIVE, 1024)
        for path in (self.name, self.volume(1)):
            self.assert_extracts("wide", "wide-8.bin", path)

    def test_the_trailer_may_be_cut_anywhere_and_leftovers_are_ignored(self) -> None:
        for size in (1024, *range(len(ARCHIVE) - 81, len(ARCHIVE) + 2)):
            self.cut(ARCHIVE, size)
            self.assertEqual(self.joined(), ARCHIVE, size)

    def test_a_file_with_the_very_name_comes_first(self) -> None:
        self.cut(ARCHIVE, 1024)
        self.name.write_bytes(b"other")
        self.assertEqual(self.joined(), b"other")

    def test_numbers_grow_past_three_digits(self) -> None:
        archive = ending_in_trailer(bytes(1001 * 1024))
        self.assertEqual(self.cut(archive, 1024), 1002)
        self.assertTrue(self.joined() == archive)

    def test_the_trailer_of_an_inner_archive_ends_nothing(self) -> None:
        archive = ending_in_trailer(b"outer" + ARCHIVE)
        self.cut(archive, 5 + len(ARCHIVE))
        self.assertEqual(self.joined(), archive)

    def test_a_missing_volume_is_named(self) -> None:
        for number in (1, 4, self.cut(ARCHIVE, 1024)):
            self.cut(ARCHIVE, 1024)
            self.volume(number).unlink()
            self.assert_refused(f"{number:03}' is missing")

    def test_a_short_volume_is_named(self) -> None:
        for size in (2000, 6000):
            for number in range(1, self.cut(ARCHIVE, size) + 1):
                for loss in (1, self.volume(number).stat().st_size):
                    os.truncate(self.volume(number), self.volume(number).stat().st_size - loss)
                    self.assert_refused(f"{number:03}' is short")
                    self.cut(ARCHIVE, size)

    def test_a_volume_has_at_least_1_kib_and_no_more_than_the_first(self) -> None:
        self.cut(ARCHIVE, 1023)
        self.assert_refused("001' is short")
        self.cut(ARCHIVE, 2000)
        os.truncate(self.volume(3), 2001)
        self.assert_refused("003' is too long")

    def test_a_fifo_is_no_volume(self) -> None:
        self.cut(ARCHIVE, 1024)
        self.volume(2).unlink()
        os.mkfifo(self.volume(2))
        self.assert_refused("002' is not a regular file")

    def test_a_base_may_be_in_volumes(self) -> None:
        self.name = self.home / "lz-level-3.wpk"
        self.cut((FIXTURES / "golden" / self.name.name).read_bytes(), 4000)
        self.assert_extracts("squares", "squares.txt", shutil.copy(FIXTURES / "golden/bases-from-spec.wpk", self.home))

    def test_a_sealed_trailer_ends_the_volumes_too(self) -> None:
        need_decryption()
        archive = (FIXTURES / "encrypted/golden/from-spec.wpk").read_bytes()
        for size in (1024, len(archive) - 90):
            self.cut(archive, size)
            self.assert_extracts("noise", "noise.bin", "--identity", IDENTITY, self.name)
