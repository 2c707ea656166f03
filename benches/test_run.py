"""Runs the benchmark on a tiny tree: `python3 -m unittest discover benches`.

WARPACK_TEST_BINARY names the warpack to use, by default target/debug/warpack.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import results
from options import REPOSITORY

WARPACK = Path(os.environ.get("WARPACK_TEST_BINARY", REPOSITORY / "target/debug/warpack")).resolve()


class BenchmarkTest(unittest.TestCase):
    def setUp(self) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for directory in ("tree/empty", "bin", "scratch"):
            (self.home / directory).mkdir(parents=True)
        (self.home / "tree/text").write_text("a line of text\n" * 1000)
        (self.home / "tree/link").symlink_to("text")
        # The benchmark sees only these programs, and those that a test makes.
        for program in ("cat", "cp", "false", "sed", "sleep", "tar", "true"):
            (self.home / "bin" / program).symlink_to(shutil.which(program) or program)

    def make_program(self, name: str, script: str) -> Path:
        path = self.home / "bin" / name
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path

    def make_lz4(self, unpack: str) -> None:
        self.make_program("lz4", f'case $1 in -qz) cat >"$3";; -dc) {unpack} "$2";; esac')

    def benchmark(self, *flags: str, status: int) -> results.Results:
        # -S hides the optional packages.
        command = [sys.executable, "-S", str(REPOSITORY / "benches/run.py"), f"--warpack={WARPACK}", "--runs=1"]
        command += ["--tree=tree", "--scratch=scratch", "--out=out", "--parts=tree", *flags]
        environment = os.environ | {"PATH": str(self.home / "bin")}
        run = subprocess.run(command, cwd=self.home, env=environment, capture_output=True, text=True)
        self.assertEqual(run.returncode, status, run.stdout + run.stderr)
        self.assertEqual(list((self.home / "scratch").iterdir()), [])
        self.report = (self.home / "out/results.md").read_text()
        return results.load(self.home / "out/results.json")

    def test_a_missing_peer_is_skipped_by_name(self) -> None:
        self.make_lz4("cat")
        measured = self.benchmark("--only=warpack 3$|tar|7-Zip", status=0)
        self.assertEqual({row.contender for row in measured.commands if row.usable}, {"warpack 3", "tar+lz4"})
        for line in ("- tar+zstd 3: needs zstd", "- 7-Zip: needs 7zz", "size-speed.svg: needs matplotlib"):
            self.assertIn(line, self.report)

    def test_the_faster_form_of_zstd_is_the_peer(self) -> None:
        for name, seconds in (("zstd", 0.4), ("pzstd", 0)):
            script = (
                'for last; do :; done; case "$*" in *\\ -o\\ *) cat >"$last";; *\\ -dc\\ *|-dc*) cat "$last";; esac'
            )
            self.make_program(name, f"sleep {seconds}; {script}")
        self.benchmark("--only=zstd 3$", status=0)
        self.assertEqual(len(re.findall(r"\| tar\+pzstd 3 \| [^|]* \| 1\.00 \|", self.report)), 3, self.report)

    def test_a_corrupted_byte_is_caught_and_the_run_goes_on(self) -> None:
        self.make_lz4("sed '500s/line/lime/'")
        measured = self.benchmark("--only=warpack 3$|lz4", "--runs=2", status=1)
        self.assertIn("tar+lz4, extract: after the round trip, tree/text differs", self.report)
        self.assertEqual(
            {(row.contender, len(row.runs)) for row in measured.commands if row.usable}, {("warpack 3", 2)}
        )

    def test_a_variant_that_writes_other_bytes_is_caught(self) -> None:
        script = f'case "$*" in *-j2*) set -- "$@" --codec=store;; esac; exec {shlex.quote(str(WARPACK))} "$@"'
        self.benchmark(f"--warpack={self.make_program('warpack', script)}", "--only=warpack 3( -j2)?$", status=1)
        self.assertIn("warpack 3 -j2, create: the archive's bytes differ", self.report)

    def test_a_command_that_hangs_is_killed(self) -> None:
        self.make_program("lz4", '[ "$1" = --version ] || exec sleep 60')
        self.benchmark("--only=lz4", "--timeout=1", status=1)
        self.assertIn("tar | lz4 took over 1 s", self.report)

    def test_a_slow_command_is_neither_repeated_nor_run_at_larger_sizes(self) -> None:
        flags = ["--parts=sizes", "--series=extract", "--only=cpu", "--largest=100KB", "--runs=2", "--slow=0"]
        measured = self.benchmark(*flags, status=0)
        self.assertEqual([(row.input_bytes, len(row.runs)) for row in measured.commands], [(1000, 1)])
        self.assertIn("ms †", self.report)


if __name__ == "__main__":
    unittest.main()
