"""Extracts fresh archives that have parity, encryption or volumes with reader.py.

WARPACK_TEST_BINARY names the warpack to use, as for test_reader.py.
"""

import io
import random
import subprocess
import tarfile
import tempfile
import unittest
from itertools import product
from pathlib import Path
from typing import NamedTuple

from test_reader import WARPACK, describe, text
from test_support import IDENTITY, need_decryption, run_reader
from wpk.fields import MIB, Fields
from wpk.frames import ENCRYPTION_FEATURE, HEADER_SIZE, PARITY_KIND, Kind, read_frame, read_header
from wpk.parity import Map, percent_of, read_map
from wpk.volumes import open_archive

SALT, ENVELOPE = slice(28, 60), slice(92, None)
PASSPHRASE = "correct horse"


class Protection(NamedTuple):
    percent: int = 0
    encrypted: bool = False
    volume_size: int = 0

    def writing_flags(self) -> list[str]:
        flags = [f"--parity={self.percent}"] if self.percent else []
        flags += [f"--volume-size={self.volume_size}"] if self.volume_size else []
        return flags + ([f"--recipient={recipient_of(IDENTITY)}"] if self.encrypted else [])

    def reading_flags(self) -> list[str]:
        """Both readers take these."""
        return [f"--identity={IDENTITY}"] if self.encrypted else []


ALL = Protection(10, True, 3000)


def recipient_of(identity: Path) -> str:
    need_decryption()
    return subprocess.run(["age-keygen", "-y", identity], check=True, capture_output=True, text=True).stdout.strip()


def payloads(archive: Path, kind: int) -> list[Fields]:
    """The payloads of one kind of frame, as they are stored."""
    with open_archive(str(archive)) as file:
        frames = [read_frame(file, HEADER_SIZE)]
        while frames[-1].kind != Kind.TRAILER:
            frames.append(read_frame(file, frames[-1].end))
    return [frame.payload for frame in frames if frame.kind == kind]


def first_map(archive: Path) -> Map:
    return read_map(payloads(archive, PARITY_KIND)[0])


def key_frame(archive: Path) -> bytes:
    return payloads(archive, Kind.KEY_FRAME)[0].data


class ProtectionTest(unittest.TestCase):
    def setUp(self) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.source = self.home / "source"
        (self.source / "directory").mkdir(parents=True)
        self.random = random.Random(1)
        self.noise = self.random.randbytes(40_000)
        (self.source / "noise").write_bytes(self.noise)
        (self.source / "holes").write_bytes(b"start" + bytes(70_000) + b"end")
        (self.source / "directory/secret name").write_bytes(text(self.random, 3000))
        (self.source / "link").symlink_to("noise")

    def warpack(self, *arguments: str | Path, stdin: bytes = b"") -> bytes:
        command: list[str | Path] = [WARPACK, *arguments, "--device=cpu", "--overwrite"]
        run = subprocess.run(command, input=stdin, capture_output=True, timeout=60, start_new_session=True)
        self.assertEqual(run.returncode, 0, run.stderr)
        return run.stdout

    def create(self, name: str, *flags: str | Path) -> Path:
        self.warpack("create", self.home / name, ".", "-C", self.source, "--block-size=16K", *flags)
        return self.home / name

    def extract(self, archive: Path, *flags: str, passphrase: str | None = None) -> Path:
        directory = Path(tempfile.mkdtemp(dir=self.home))
        run = run_reader(*flags, archive, directory, passphrase=passphrase)
        self.assertEqual((run.returncode, run.stderr), (0, ""))
        return directory

    def assert_source(self, restored: Path) -> None:
        found, expected = describe(restored), describe(self.source)
        self.assertEqual([name for name in found | expected if found.get(name) != expected.get(name)], [])

    def assert_protected(self, archive: Path, protection: Protection) -> None:
        """The reader checks only what an archive says it has, so it would not notice a flag that had no effect."""
        with open_archive(str(archive)) as file:
            header = read_header(file)
        volume_size = 0 if archive.exists() else Path(f"{archive}.001").stat().st_size
        found = Protection(percent_of(header), bool(header.required_features & ENCRYPTION_FEATURE), volume_size)
        self.assertEqual(found, protection)

    def assert_restores(self, archive: Path, protection: Protection) -> None:
        self.assert_protected(archive, protection)
        self.assert_source(self.extract(archive, *protection.reading_flags()))

    def test_every_combination(self) -> None:
        for number, values in enumerate(product((0, 10), (False, True), (0, 1024))):
            protection = Protection(*values)
            with self.subTest(protection):
                self.assert_restores(self.create(f"{number}.wpk", *protection.writing_flags()), protection)

    def test_an_empty_archive(self) -> None:
        self.source = Path(tempfile.mkdtemp(dir=self.home))
        self.assert_restores(self.create("empty.wpk", *ALL.writing_flags()), ALL)

    def test_an_archive_on_standard_output(self) -> None:
        protection, archive = Protection(10, True), self.home / "piped.wpk"
        archive.write_bytes(self.warpack("create", "-", ".", "-C", self.source, *protection.writing_flags()))
        self.assert_restores(archive, protection)

    def test_the_parity_of_a_small_stripe(self) -> None:
        for percent in (1, 23, 50):
            archive = self.create(f"{percent}.wpk", f"--parity={percent}")
            self.assert_restores(archive, Protection(percent))
            stripe = first_map(archive)
            frames = min(4 + 50 * stripe.r // len(stripe.data_crcs), stripe.r + 1, 32)
            self.assertEqual((stripe.shard_size, stripe.t, stripe.n), (512, (stripe.r - 1).bit_length(), frames))
            self.assertGreaterEqual((stripe.r - 2) * 512, max(4096, stripe.size * percent // 100))

    def test_the_parity_of_a_large_stripe(self) -> None:
        (self.source / "large").write_bytes(self.random.randbytes(16 * MIB))
        archive = self.create("large.wpk", "--parity=1", "--codec=store")
        self.assert_restores(archive, Protection(1))
        stripe = first_map(archive)
        self.assertEqual((stripe.shard_size, stripe.t, stripe.r), (65536, 6, 5))

    def test_volumes_are_the_archive_cut_up(self) -> None:
        whole = self.create("whole.wpk").read_bytes()
        # The later sets are shorter, and end with part of the trailer or with a full volume.
        for size in (1024, len(whole) - 30, len(whole)):
            archive = self.create("set.wpk", f"--volume-size={size}")
            for number, start in enumerate(range(0, len(whole), size), 1):
                self.assertTrue(Path(f"{archive}.{number:03}").read_bytes() == whole[start : start + size], number)
            self.assert_source(self.extract(Path(f"{archive}.001")))

    def test_nothing_is_in_the_clear_and_each_archive_has_its_own_salt(self) -> None:
        flags = "--codec=store", *Protection(encrypted=True).writing_flags()
        first, second = self.create("first.wpk", *flags), self.create("second.wpk", *flags)
        for clear in (b"secret name", b"directory", self.noise[:16], self.noise[-16:]):
            self.assertFalse(clear in first.read_bytes(), clear)
        self.assertNotEqual(key_frame(first)[SALT], key_frame(second)[SALT])

    def test_each_of_several_recipients_can_read(self) -> None:
        recipient, other, recipients = recipient_of(IDENTITY), self.home / "other.txt", self.home / "recipients.txt"
        subprocess.run(["age-keygen", "-o", other], check=True, capture_output=True)
        recipients.write_text(recipient_of(other) + "\n")
        archive = self.create("two.wpk", "--recipient", recipient, "--recipient", recipients)
        for identity in (IDENTITY, other):
            self.assert_source(self.extract(archive, f"--identity={identity}"))

    def test_a_passphrase(self) -> None:
        need_decryption()
        (self.home / "passphrase.txt").write_text(PASSPHRASE + "\n")
        archive = self.create("locked.wpk", "--passphrase-file", self.home / "passphrase.txt")
        self.assertRegex(key_frame(archive)[ENVELOPE], rb"\n-> scrypt \S+ 18\n")
        self.assert_source(self.extract(archive, passphrase=PASSPHRASE))

    def test_shared_data_and_increments(self) -> None:
        (self.source / "shifted").write_bytes(b"odd" + self.noise)
        for number, protection in enumerate((Protection(10, False, 3000), Protection(0, True), ALL)):
            with self.subTest(protection):
                base = self.create(f"base{number}.wpk", "--long", *protection.writing_flags())
                self.assertTrue(payloads(base, Kind.ASSEMBLED_BLOCK))
                self.assert_restores(base, protection)

                (self.source / f"new{number}").write_bytes(self.noise[number + 1 :] + text(self.random, 2000))
                # An increment names no recipient, since it inherits the key.
                flags = protection._replace(encrypted=False).writing_flags() + protection.reading_flags()
                increment = self.create(f"increment{number}.wpk", "--base", base, *flags)
                self.assertTrue(payloads(increment, Kind.BASE_LIST))
                self.assert_restores(increment, protection)
                if protection.encrypted:
                    self.assertEqual(key_frame(increment)[ENVELOPE], key_frame(base)[ENVELOPE])
                    self.assertNotEqual(key_frame(increment)[SALT], key_frame(base)[SALT])

    def test_edits(self) -> None:
        for number, protection in enumerate((Protection(10), ALL)):
            with self.subTest(protection):
                flags = protection.writing_flags() + protection.reading_flags()
                first = self.create(f"first{number}.wpk", "--long", *protection.writing_flags())
                added, deleted, joined = (self.home / f"{name}{number}.wpk" for name in ("added", "deleted", "joined"))

                (self.source / "new").write_bytes(self.noise[5:] + text(self.random, 2000))
                self.warpack("add", first, "new", "-C", self.source, "--output", added, *flags)
                self.assert_restores(added, protection)
                self.warpack("join", joined, first, added, *flags)
                self.assert_restores(joined, protection)
                self.warpack("delete", joined, "new", "--output", deleted, *flags)
                (self.source / "new").unlink()
                self.assert_restores(deleted, protection)

    def test_a_join_protects_a_plain_archive(self) -> None:
        joined = self.home / "joined.wpk"
        self.warpack("join", joined, self.create("plain.wpk", "--long"), *ALL.writing_flags())
        self.assert_restores(joined, ALL)

    def test_from_tar(self) -> None:
        buffer, archive = io.BytesIO(), self.home / "from-tar.wpk"
        with tarfile.open(fileobj=buffer, mode="w") as tar:
            tar.add(self.source / "noise", "noise")
        self.warpack("from-tar", "-", archive, "--block-size=16K", *ALL.writing_flags(), stdin=buffer.getvalue())
        self.assert_protected(archive, ALL)
        self.assertTrue((self.extract(archive, *ALL.reading_flags()) / "noise").read_bytes() == self.noise)
