"""Runs reader.py on the fixtures: `python3 -m unittest discover spec`."""

import base64
import json
import os
import stat
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from test_support import skip_without
from wpk.container import read_archive

SPEC = Path(__file__).resolve().parent
FIXTURES = SPEC.parent / "fixtures"
FORMATS = {"file": stat.S_IFREG, "directory": stat.S_IFDIR, "symlink": stat.S_IFLNK, "fifo": stat.S_IFIFO}
FORMATS |= {"char": stat.S_IFCHR, "block": stat.S_IFBLK}
# A larger file is mostly holes, and is not read through.
MAX_READ = 16 << 20

Entry = dict[str, Any]


def name(entry: Entry, key: str) -> bytes:
    return base64.b64decode(entry[f"{key}_base64"]) if f"{key}_base64" in entry else entry[key].encode()


def run_reader(archive: Path, directory: Path) -> subprocess.CompletedProcess[str]:
    command: list[str | Path] = [sys.executable, SPEC / "reader.py", archive, directory]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


class FixturesTest(unittest.TestCase):
    def setUp(self) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def archives(self, directory: str) -> list[Path]:
        archives = sorted((FIXTURES / directory).glob("*.wpk"))
        self.assertTrue(archives)
        return archives

    def golden(self) -> list[tuple[Path, list[Entry]]]:
        return [
            (path, json.loads(path.with_suffix(".json").read_text())["entries"]) for path in self.archives("golden")
        ]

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

    def test_golden_archives_extract(self) -> None:
        for archive, entries in self.golden():
            with self.subTest(archive.name):
                root = self.home / archive.stem
                run = run_reader(archive, root)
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

    def test_golden_archives_have_their_states_and_attributes(self) -> None:
        for archive, entries in self.golden():
            with self.subTest(archive.name), archive.open("rb") as file:
                last_of_path = {member.entry.path: member.entry for member in read_archive(file).members}
                for entry in entries:
                    found = last_of_path[name(entry, "path")]
                    attributes = {key.decode(): value.hex() for key, value in found.attributes.items()}
                    self.assertEqual(attributes, entry.get("attributes", {}))
                    self.assertEqual(found.state.name.lower(), entry["state"])

    def test_the_others_are_refused(self) -> None:
        archives = self.archives("refused") + self.archives("unsafe")
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            runs = pool.map(lambda archive: run_reader(archive, self.home / archive.stem / "out"), archives)
        for archive, run in zip(archives, runs, strict=True):
            with self.subTest(archive.name):
                self.assertEqual((run.returncode, len(run.stderr.splitlines())), (1, 1), run.stderr)
                self.assertIn("is refused", run.stderr)
                # A wrong checksum would hide whether the reader knows the rule that the archive breaks.
                self.assertTrue(archive.stem.endswith("-crc") or "wrong CRC" not in run.stderr, run.stderr)
                self.assertTrue(archive.parent.name != "unsafe" or "is refused: the path" in run.stderr, run.stderr)
        self.assertEqual([path for path in self.home.rglob("*") if not path.is_dir()], [])
