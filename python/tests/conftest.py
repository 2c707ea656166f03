import os
import random
import shutil
import socket
import subprocess
import sys
import textwrap
import time
import urllib.request
import uuid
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


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """A real S3 server on loopback. No variable of the caller's may send a request to another address."""
    if not shutil.which("minio"):
        assert os.environ.get("WARPACK_REQUIRE_ALL") != "1", "minio is missing"
        yield False
        return
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    home = tmp_path_factory.mktemp("s3")
    (home / "data/bucket").mkdir(parents=True)
    settings = {"MINIO_ROOT_USER": "warpack", "MINIO_ROOT_PASSWORD": "secret-of-the-tests"}
    settings |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    start = ["minio", "server", "--quiet", "--config-dir", "config", "--address", address, "data"]
    with pytest.MonkeyPatch.context() as patch, subprocess.Popen(start, cwd=home, env=os.environ | settings) as server:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("NO_PROXY", "127.0.0.1")
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setenv("AWS_ENDPOINT_URL", f"http://{address}")
        patch.setenv("AWS_ACCESS_KEY_ID", settings["MINIO_ROOT_USER"])
        patch.setenv("AWS_SECRET_ACCESS_KEY", settings["MINIO_ROOT_PASSWORD"])
        try:
            while not answers(f"http://{address}/minio/health/cluster"):
                assert server.poll() is None
                time.sleep(0.05)
            yield True
        finally:
            server.kill()


def answers(url):
    try:
        return urllib.request.urlopen(url).status == 200
    except OSError:
        return False


@pytest.fixture
def s3(s3_server):
    """The URL of an empty folder."""
    if not s3_server:
        pytest.skip("needs minio")
    return f"s3://bucket/{uuid.uuid4().hex}"


def flip(path, offset):
    data = bytearray(Path(path).read_bytes())
    data[offset] ^= 1
    Path(path).write_bytes(data)


def flip_in_noise(path):
    flip(path, Path(path).read_bytes().index(FILES["data/sub/noise"][100_000:100_016]))


def run_python(code, **options):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
