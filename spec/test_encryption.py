"""How reader.py gets its keys, and the rules of encryption.md that no fixture can show."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from contextlib import closing
from pathlib import Path
from unittest import mock

from test_support import FIXTURES, IDENTITY, SPEC, need_decryption, run_reader
from wpk.bases import open_base
from wpk.container import read_archive
from wpk.envelope import AGE_VERSION_LINE, Keys, Locked, check_envelope
from wpk.fields import Refused
from wpk.recipe import Source

ARCHIVE = FIXTURES / "encrypted/golden/from-spec.wpk"
INCREMENT = FIXTURES / "encrypted/golden/bases-from-spec.wpk"
PLAIN = FIXTURES / "golden/parity-from-spec.wpk"


class EncryptionTest(unittest.TestCase):
    def setUp(self) -> None:
        need_decryption()
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.output = self.home / "output"

    def assert_locked(self, run: subprocess.CompletedProcess[str], reason: str) -> None:
        self.assertEqual((run.returncode, len(run.stderr.splitlines())), (1, 1), run.stderr)
        self.assertRegex(run.stderr, f"cannot be extracted: .*{reason}")
        self.assertFalse(self.output.exists())

    def test_a_wrong_key_or_none(self) -> None:
        other = self.home / "other.txt"
        subprocess.run(["age-keygen", "-o", other], check=True, capture_output=True)
        self.assert_locked(run_reader("--identity", other, ARCHIVE, self.output), "age cannot open")
        self.assert_locked(run_reader(ARCHIVE, self.output), "age cannot open")

    def test_only_an_encrypted_archive_needs_more_than_the_standard_library(self) -> None:
        def run_without_packages(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
            command: list[str | Path] = [sys.executable, "-E", "-S", SPEC / "reader.py", *arguments, self.output]
            return subprocess.run(command, capture_output=True, text=True, timeout=60)

        self.assert_locked(run_without_packages("--identity", IDENTITY, ARCHIVE), "cryptography is not installed")
        self.assertEqual(run_without_packages(PLAIN).returncode, 0)

    def test_without_age(self) -> None:
        with mock.patch.dict(os.environ, PATH=str(self.home)), self.assertRaisesRegex(Locked, "age is not installed"):
            open_base(str(ARCHIVE), Keys(str(IDENTITY)))

    def test_an_envelope_is_opened_only_once(self) -> None:
        keys = Keys(str(IDENTITY))
        with mock.patch.object(keys, "run_age", wraps=keys.run_age) as run_age:
            for path in (ARCHIVE, INCREMENT, ARCHIVE):
                open_base(str(path), keys).file.close()
        self.assertEqual(run_age.call_count, 2)

    def test_the_work_factor_may_be_20(self) -> None:
        check_envelope(AGE_VERSION_LINE + b"-> scrypt salt 20\n")
        for work_log in (b"21", b"100", b"+21"):
            with self.assertRaisesRegex(Refused, "work factor"):
                check_envelope(AGE_VERSION_LINE + b"-> scrypt salt " + work_log + b"\n")

    def test_a_base_is_known_by_its_commitment(self) -> None:
        increment = shutil.copy(INCREMENT, self.home)
        shutil.copy(INCREMENT, self.home / ARCHIVE.name)
        run = run_reader("--identity", IDENTITY, increment, self.output)
        self.assertIn(f"identity {ARCHIVE.read_bytes()[112:144].hex()} is missing", run.stderr)
        run = run_reader("--identity", IDENTITY, increment, self.output, ARCHIVE)
        self.assertEqual((run.returncode, run.stderr), (0, ""))
        self.assertEqual((self.output / "noise").read_bytes(), (FIXTURES / "contents/noise.bin").read_bytes())

    def test_a_base_is_encrypted_too(self) -> None:
        plain = open_base(str(PLAIN), Keys())
        with closing(plain.file), INCREMENT.open("rb") as file:
            archive = read_archive(file, lambda base: plain, Keys(str(IDENTITY)))
            with self.assertRaisesRegex(Refused, "is not encrypted"):
                archive.read_source(Source(1, plain.blocks[0].frame_offset))
