import array
import gc
import io
import mmap
import os
import time
import weakref
from pathlib import Path

import numpy
import pytest

import warpack
from conftest import FILES, IDENTITY, RECIPIENT, flip, text


def test_a_writer_takes_buffers_files_and_paths(tree):
    matrix, mapped = numpy.arange(12, dtype="<u2").reshape(3, 4), mmap.mmap(-1, 5)
    mapped.write(b"12345")
    given = {
        "bytes": (b"abc", b"abc"),
        "array": (array.array("i", [1]), b"\1\0\0\0"),
        "strided": (matrix.T, matrix.T.tobytes()),
        "scalar": (numpy.float32(0), bytes(4)),
        "none": (matrix[:0], b""),
        "mapped": (mapped, b"12345"),
        "large": (bytearray(FILES["data/large.txt"]), FILES["data/large.txt"]),
        "file": (io.BytesIO(text(3 << 20)), text(3 << 20)),
    }
    with warpack.Writer(Path("a.wpk"), directory="data") as writer:
        for name, (data, _) in given.items():
            writer.add(name, data)
        writer.add(Path("bin/run"), b"", mode=0o100755, mtime=-1.25)
        writer.add_path("sub", Path("a.txt"))
    archive = warpack.open("a.wpk")
    assert all(archive.read(name) == expected for name, (_, expected) in given.items())
    assert archive.read("sub/b.csv") == FILES["data/sub/b.csv"] and writer.summary.entries == len(archive.names()) == 14
    assert archive.stat("bin/run")[3:5] == (0o755, -1_250_000_000)
    assert abs(archive.stat("bytes").mtime - time.time()) < 600
    with pytest.raises(ValueError, match="closed"):
        writer.add("late", b"")


def test_an_exception_leaves_no_archive_and_spares_the_old_one():
    Path("old.wpk").write_text("old")
    memory = io.BytesIO()
    for target in ("new.wpk", "old.wpk", memory):
        with pytest.raises(ZeroDivisionError), warpack.Writer(target, overwrite=True) as writer:
            writer.add("a", FILES["data/large.txt"])
            raise ZeroDivisionError
    assert os.listdir() == ["old.wpk"] and Path("old.wpk").read_text() == "old"
    with pytest.raises(warpack.Error):
        warpack.verify(memory)


def test_a_writer_that_is_forgotten_warns_and_leaves_nothing():
    with pytest.warns(RuntimeWarning, match="not closed"):
        warpack.Writer("a.wpk").add("a", b"a")
        gc.collect()
    assert os.listdir() == []


def test_a_callback_that_raises_at_the_close_leaves_no_archive_and_is_let_go():
    class Owner:
        def report(self, _):
            raise ZeroDivisionError

    owner = Owner()
    owner.writer, alive = warpack.Writer("a.wpk", progress=owner.report), weakref.ref(owner)
    with pytest.raises(ZeroDivisionError):
        owner.writer.close()
    del owner
    gc.collect()
    assert os.listdir() == [] and alive() is None


def test_a_refused_entry_leaves_the_archive_as_it_was():
    with warpack.Writer("a.wpk") as writer:
        for name, data, kind in [
            ("", b"", ValueError),
            ("a/../b", b"", ValueError),
            ("a", "text", TypeError),
            ("a", numpy.array([{}]), TypeError),
            ("a", numpy.zeros(1, [("x", "i4"), ("y", "O")]), TypeError),
        ]:
            with pytest.raises(kind):
                writer.add(name, data)
        writer.add("b", numpy.zeros(1, [("O", "i4")]))
    assert warpack.open("a.wpk").names() == ["b"]


def test_a_file_that_fails_half_way_cannot_be_passed_over():
    class Failing(io.BytesIO):
        def read(self, size):
            return super().read(size) or 1 / 0

    writer = warpack.Writer("a.wpk")
    with pytest.raises(ZeroDivisionError):
        writer.add("a", Failing(text(5 << 20)))
    with pytest.raises(ValueError, match="cannot be finished"):
        writer.close()
    assert os.listdir() == []


@pytest.mark.parametrize("data", [b"", b"a", bytes(20 << 20), FILES["data/large.txt"]], ids=len)
def test_compress_round_trips_to_the_same_bytes(data):
    packed = warpack.compress(data)
    assert warpack.decompress(memoryview(packed), max_size=len(data)) == data
    assert packed == warpack.compress(bytearray(data)) and len(packed) < 600 + len(data) // 2


def test_decompress_refuses_what_it_should(packed):
    sealed = warpack.compress(text(10_000), recipient=RECIPIENT)
    assert warpack.decompress(sealed, identity=IDENTITY) == text(10_000)
    Path("b.wpk").write_bytes(warpack.compress(text(10_000)))
    with pytest.raises(warpack.TooLargeError):
        warpack.decompress(Path("b.wpk").read_bytes(), max_size="9K")
    flip("b.wpk", 1000)
    for data, kind in [
        (sealed, warpack.WrongKeyError),
        (b"", warpack.FormatError),
        (packed.read_bytes(), warpack.FormatError),
        (Path("b.wpk").read_bytes(), warpack.DamagedError),
        (warpack.compress(b"abc")[:-1], warpack.DamagedError),
    ]:
        with pytest.raises(kind):
            warpack.decompress(data)


def test_the_prefix_time_and_owner_of_a_writer_hold_for_all_that_is_added(tree):
    os.link("data/a.txt", "data/hard")
    with warpack.Writer("a.wpk", prefix="v1", mtime=7, owner="builder:9") as writer:
        writer.add("bytes", b"x", mtime=1)
        writer.add_path("data/a.txt", "data/hard")
    with warpack.open("a.wpk") as archive:
        entries = [archive.stat(f"v1/{name}") for name in ("bytes", "data/a.txt", "data/hard")]
        assert {(entry.mtime, entry.owner.uid) for entry in entries} == {(7, 9)}
        assert archive.read("v1/data/hard") == Path("data/a.txt").read_bytes()
