"""Runs reader.py on the fixtures: `python3 -m unittest discover spec`."""

import base64
import json
import os
import stat
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from test_support import FIXTURES, IDENTITY, need_decryption, run_reader, skip_without
from wpk.container import read_archive
from wpk.volumes import open_archive

FORMATS = {"file": stat.S_IFREG, "directory": stat.S_IFDIR, "symlink": stat.S_IFLNK, "fifo": stat.S_IFIFO}
FORMATS |= {"char": stat.S_IFCHR, "block": stat.S_IFBLK}
# A larger file is mostly holes, and is not read through.
MAX_READ = 16 << 20

Entry = dict[str, Any]


def name(entry: Entry, key: str) -> bytes:
    return base64.b64decode(entry[f"{key}_base64"]) if f"{key}_base64" in entry else entry[key].encode()


def description(archive: Path) -> Any:
    return json.loads(archive.with_name(archive.name.partition(".wpk")[0] + ".json").read_text())


class FixturesTest(unittest.TestCase):
    def setUp(self) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def archives(self, directory: str) -> list[Path]:
        archives = sorted((FIXTURES / directory).glob("*.wpk"))
        self.assertTrue(archives)
        return archives

    def golden(self) -> list[Path]:
        """The valid archives that need no key."""
        return self.archives("golden") + sorted(FIXTURES.glob("volumes/*.wpk.001"))

    def assert_content(self, path: Path, entry: Entry) -> None:
        parts = [(offset, (FIXTURES / "contents" / content).read_bytes()) for offset, content in entry["content"]]
        self.assertEqual(path.stat().st_size, entry["size"])
        if entry["size"] > MAX_READ:
            self.assertLess(path.stat().st_blocks * 512, 1 << 20)
            with path.open("rb") as file:
                self.assertEqual([(at, os.pread(file.fileno(), len(part), at)) for at, part in parts], parts)
        else:
            whole = bytearray(entry["size"])
            for offset, part in parts:
                whole[offset : offset + len(part)] = part
            self.assertTrue(path.read_bytes() == whole, path)

    def assert_entry(self, path: Path, entry: Entry) -> None:
        found = path.lstat()
        self.assertEqual(stat.S_IFMT(found.st_mode), FORMATS[entry["type"]])
        self.assertEqual(divmod(found.st_mtime_ns, 10**9), (entry["mtime"], entry["mtime_nsec"]))
        if entry["type"] == "symlink":
            self.assertEqual(os.readlink(bytes(path)), name(entry, "target"))
        else:
            self.assertEqual(stat.S_IMODE(found.st_mode), entry["mode"] & 0o1777)
        if entry["type"] == "file":
            self.assert_content(path, entry)
        if "device" in entry:
            self.assertEqual(found.st_rdev, os.makedev(*entry["device"]))

    def assert_extracts(self, archive: Path, *flags: str | Path, passphrase: str | None = None) -> None:
        root, entries = self.home / archive.name, description(archive)["entries"]
        run = run_reader(*flags, archive, root, passphrase=passphrase)
        self.assertEqual(run.returncode, 0, run.stderr)
        made = [entry for entry in entries if f"'{entry['path']}' is a device" not in run.stderr]
        self.assertEqual(len(list(root.rglob("*"))), len(made))
        first_names: dict[int, str] = {}
        for entry in made:
            path = root / os.fsdecode(name(entry, "path"))
            self.assert_entry(path, entry)
            first_name = first_names.setdefault(path.lstat().st_ino, entry["path"])
            self.assertEqual(first_name, entry.get("hard_link", entry["path"]))
            self.assertTrue(entry["state"] == "whole" or f"'{entry['path']}'" in run.stderr)
        if len(made) < len(entries):
            skip_without("the right to make device nodes")

    def assert_all_fail(self, archives: list[Path], *flags: str | Path) -> dict[Path, str]:
        """Gives what the reader says of each."""
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            runs = pool.map(lambda archive: run_reader(*flags, archive, self.home / archive.stem / "out"), archives)
        messages = {}
        for archive, run in zip(archives, runs, strict=True):
            with self.subTest(archive.name):
                self.assertEqual((run.returncode, len(run.stderr.splitlines())), (1, 1), run.stderr)
                # A wrong checksum would hide whether the reader knows the rule that the archive breaks.
                self.assertTrue(archive.stem.endswith("-crc") or "wrong CRC" not in run.stderr, run.stderr)
            messages[archive] = run.stderr
        self.assertEqual([path for path in self.home.rglob("*") if not path.is_dir()], [])
        return messages

    def test_golden_archives_extract(self) -> None:
        for archive in self.golden():
            with self.subTest(archive.name):
                self.assert_extracts(archive)

    def test_encrypted_golden_archives_extract(self) -> None:
        need_decryption()
        for archive in self.archives("encrypted/golden"):
            with self.subTest(archive.name):
                if description(archive).get("passphrase"):
                    passphrase = (FIXTURES / "encrypted/passphrase.txt").read_text().splitlines()[0]
                    self.assert_extracts(archive, passphrase=passphrase)
                else:
                    self.assert_extracts(archive, "--identity", IDENTITY)

    def test_golden_archives_have_their_states_and_attributes(self) -> None:
        for archive in self.golden():
            with self.subTest(archive.name), open_archive(str(archive)) as file:
                last_of_path = {member.entry.path: member.entry for member in read_archive(file).members}
                for entry in description(archive)["entries"]:
                    found = last_of_path[name(entry, "path")]
                    attributes = {key.decode(): value.hex() for key, value in found.attributes.items()}
                    self.assertEqual(attributes, entry.get("attributes", {}))
                    self.assertEqual(found.state.name.lower(), entry["state"])

    def test_the_others_are_refused(self) -> None:
        for archive, message in self.assert_all_fail(self.archives("refused") + self.archives("unsafe")).items():
            self.assertIn("is refused: the path" if archive.parent.name == "unsafe" else "is refused", message)

    def test_the_other_encrypted_archives_are_refused(self) -> None:
        need_decryption()
        archives = self.archives("encrypted/refused")
        rows = (FIXTURES / "encrypted/refused/reasons.tsv").read_text().splitlines()[1:]
        self.assertCountEqual([row.split("\t")[0] for row in rows], [archive.stem for archive in archives])
        for archive, message in self.assert_all_fail(archives, "--identity", IDENTITY).items():
            # The status of `age` does not tell a broken envelope from a wrong key.
            is_for_age = archive.stem in ("envelope-tag", "envelope-left-over")
            self.assertIn("age cannot open the envelope" if is_for_age else "is refused", message)
            # A wrong tag, too, would hide whether the reader knows another rule.
            self.assertEqual("wrong tag" in message, archive.stem.startswith(("tag-", "moved-", "unsealed-")), message)
