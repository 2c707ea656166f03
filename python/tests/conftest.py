import os
import random
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import warpack

REPOSITORY = Path(__file__).resolve().parents[2]
KEYS = REPOSITORY / "fixtures/encrypted"
COMMAND = Path(sys.executable).parent / "warpack"
IDENTITY, RECIPIENT = KEYS / "identity.txt", KEYS / "recipient.txt"


def text(size, seed=0):
    generator = random.Random(seed)
    words = [generator.randbytes(generator.randint(1, 5)).hex().encode() for _ in range(500)]
    page = b" ".join(generator.choices(words, k=min(size, 1 << 20) // 3 + 1))
    return b"".join(b"%d" % number + page for number in range(size // len(page) + 1))[:size]


FILES = {
    "data/a.txt": b"hello\n",
    "data/empty": b"",
    "data/large.txt": text(9 << 20),
    "data/sub/b.csv": b"x,y\n1,2\n3,4\n",
    "data/sub/noise": random.Random(1).randbytes(300_000),
    os.fsdecode(b"data/sub/\xff\xc3\xa9"): b"not UTF-8",
}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tree():
    for name, content in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)
    os.symlink("a.txt", "data/link")


@pytest.fixture
def packed(tree):
    warpack.create("a.wpk", "data", block_size="256K")
    return Path("a.wpk")


def flip(path, offset):
    data = bytearray(Path(path).read_bytes())
    data[offset] ^= 1
    Path(path).write_bytes(data)


def flip_in_noise(path):
    flip(path, Path(path).read_bytes().index(FILES["data/sub/noise"][100_000:100_016]))


def run_python(code, **options):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
