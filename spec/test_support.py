"""What the tests share: how to run reader.py, and what to do on a machine that cannot run a test."""

import fcntl
import importlib.util
import os
import shutil
import subprocess
import sys
import termios
import unittest
from pathlib import Path

SPEC = Path(__file__).resolve().parent
FIXTURES = SPEC.parent / "fixtures"
IDENTITY = FIXTURES / "encrypted/identity.txt"


def skip_without(what: str) -> None:
    """Fails under WARPACK_REQUIRE_ALL=1, and otherwise skips the rest of the test."""
    if os.environ.get("WARPACK_REQUIRE_ALL") == "1":
        raise AssertionError(f"WARPACK_REQUIRE_ALL=1, but this test cannot run without {what}")
    raise unittest.SkipTest(f"it cannot run without {what}")


def need_decryption() -> None:
    if not (shutil.which("age") and shutil.which("age-keygen")):
        skip_without("the programs age and age-keygen")
    if not importlib.util.find_spec("cryptography"):
        skip_without("the Python package cryptography")


def run_reader(*arguments: str | Path, passphrase: str | None = None) -> subprocess.CompletedProcess[str]:
    """The reader has no terminal but the one made here, so `age` never asks whoever runs the tests."""
    command: list[str | Path] = [sys.executable, SPEC / "reader.py", *arguments]
    if passphrase is None:
        return subprocess.run(command, capture_output=True, text=True, timeout=60, start_new_session=True)
    keyboard, terminal = os.openpty()
    try:
        # The terminal keeps the line until `age` reads it.
        os.write(keyboard, passphrase.encode() + b"\n")
        return subprocess.run(
            command,
            capture_output=True,
            text=True,
            timeout=60,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(terminal, termios.TIOCSCTTY, 0),
        )
    finally:
        os.close(keyboard)
        os.close(terminal)
