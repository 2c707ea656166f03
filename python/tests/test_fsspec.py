import pickle
from pathlib import Path

import fsspec
import pandas
import pytest
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.local import LocalFileSystem
from fsspec.tests.abstract import AbstractFixtures, AbstractGetTests

import warpack
from conftest import FILES, IDENTITY, RECIPIENT
from warpack.fsspec import WarpackFileSystem


class Repacking(WarpackFileSystem):
    """fsspec's tests make their scenarios by writing. This writes to a directory, and archives that again."""

    def __init__(self):
        Path("staged").mkdir()
        self.staged = DirFileSystem(Path("staged").resolve(), LocalFileSystem(auto_mkdir=True))
        warpack.create("staged.wpk", ".", directory="staged")
        super().__init__("staged.wpk")

    def writing(method):
        def write(self, *arguments, **options):
            getattr(self.staged, method)(*arguments, **options)
            warpack.create("staged.wpk", ".", directory="staged", overwrite=True)
            self.archive = warpack.open("staged.wpk")

        return write

    makedirs, mkdir, pipe, rm, touch = map(writing, ["makedirs", "mkdir", "pipe", "rm", "touch"])


class TestFsspecsOwn(AbstractFixtures, AbstractGetTests):
    """Its other suites, for copy, put, pipe and open, are about writing."""

    @pytest.fixture
    def fs(self):
        return Repacking()

    @pytest.fixture
    def fs_path(self):
        return "top"


def test_a_url_reaches_a_member(packed):
    with fsspec.open("wpk://data/a.txt::a.wpk", "rt") as file:
        assert file.read() == "hello\n"
    assert pandas.read_csv("wpk://data/sub/b.csv::a.wpk").y.tolist() == [2, 4]
    assert [file.path for file in fsspec.open_files("wpk://data/*.txt::a.wpk")] == ["data/a.txt", "data/large.txt"]
    with pytest.raises(FileNotFoundError):
        fsspec.open("wpk://none::a.wpk").open()


def test_the_archive_may_be_encrypted_in_volumes_or_on_another_file_system(tree):
    warpack.create("a.wpk", "data", recipient=RECIPIENT, volume_size="100K")
    fsspec.filesystem("memory").pipe("b.wpk", b"".join(path.read_bytes() for path in sorted(Path().glob("a.wpk.*"))))
    for place in ("a.wpk", "file://a.wpk", "memory://b.wpk"):
        opened = fsspec.open(f"wpk://data/sub/noise::{place}", wpk={"identity": IDENTITY})
        with pickle.loads(pickle.dumps(opened)) as file:
            assert file.read() == FILES["data/sub/noise"]


def test_the_file_system_lists_and_reads_and_refuses_to_write(packed):
    system = fsspec.filesystem("wpk", fo=packed)
    assert system.ls("/", detail=False) == ["data"] and set(system.find("")) == {*FILES, "data/link"}
    assert system.info("data/link")["destination"] == "a.txt" and system.du("data") == sum(map(len, FILES.values())) + 6
    system.get("data", "copy", recursive=True)
    assert Path("copy/link").read_text() == "hello\n"
    assert system.cat_file("data/large.txt", -70, -3) == FILES["data/large.txt"][-70:-3]
    assert system.modified("data/a.txt").timestamp() == pytest.approx(Path("data/a.txt").stat().st_mtime, abs=1e-3)
    for write in (system.touch, system.rm, system.mkdir, lambda path: system.mv(path, "b")):
        with pytest.raises(OSError, match="Read-only"):
            write("data/a.txt")


def test_a_key_changes_with_the_archive_even_if_the_metadata_does_not():
    def key_of(content):
        with warpack.Writer("a.wpk", overwrite=True) as writer:
            writer.add("a", content, mtime=0)
        return WarpackFileSystem("a.wpk").ukey("a")

    assert key_of(b"1") != key_of(b"2") == WarpackFileSystem("a.wpk").ukey("a")
