import io
import os
import pickle
import random
from pathlib import Path

import numpy
import pandas
import PIL.Image
import pytest

import warpack
from conftest import FILES, IDENTITY, RECIPIENT, REPOSITORY, flip_in_noise, text


@pytest.mark.parametrize("form", [str, os.fsencode, Path, lambda path: io.BytesIO(path.read_bytes()), io.FileIO])
def test_an_archive_lists_and_reads_from_any_source_and_after_pickling(packed, form):
    first = warpack.open(form(packed))
    os.chdir("data")
    for archive in (first, pickle.loads(pickle.dumps(first))):
        assert set(archive.names()) == {*FILES, "data", "data/sub", "data/link"}
        assert {name: archive.read(name) for name in FILES} == FILES
        assert [(entry.name, data) for entry, data in archive.contents()] == [
            (name, FILES[name]) for name in archive.names() if name in FILES
        ]


def test_an_entry_has_the_metadata_of_its_file(tree):
    os.chmod("data/a.txt", 0o640)
    os.utime("data/a.txt", ns=(0, -1_500_000_001))
    os.link("data/a.txt", "data/z")
    warpack.create("a.wpk", "data")
    with warpack.open("a.wpk") as archive:
        entry = archive.stat("./data/a.txt")
        assert entry[:5] == ("data/a.txt", "file", 6, 0o640, -1_500_000_001) and entry.owner.uid == os.getuid()
        assert (archive.stat("data/link").target, archive.stat("data/z").hard_link) == ("a.txt", "data/a.txt")
        assert [entry.name for entry in archive.scandir()] == ["data"] and archive.stat("data").is_dir()
        assert "data/sub" in archive and "data/su" not in archive
        assert list(archive) == archive.entries() == pickle.loads(pickle.dumps(archive.entries()))
        assert dict(archive.contents("data/z")) == {archive.stat("data/z"): b"hello\n"}


def test_what_is_no_file_raises(packed):
    with warpack.open(packed) as archive:
        for call in (archive.read, archive.open, archive.stat, archive.scandir):
            with pytest.raises(FileNotFoundError) as raised:
                call("data/none")
            assert isinstance(raised.value, KeyError) and raised.value.filename == "data/none"
        assert type(pickle.loads(pickle.dumps(raised.value))) is warpack.MemberNotFoundError
        with pytest.raises(IsADirectoryError):
            archive.read("data")
        file = archive.open("data/a.txt")
    with pytest.raises(ValueError, match="closed"):
        archive.read("data/a.txt")
    assert file.read() == b"hello\n"
    file.close()
    with pytest.raises(ValueError, match="closed"):
        file.read()


def test_links_are_followed_within_the_archive(tree):
    os.symlink("sub", "data/alias")
    os.symlink("/etc/passwd", "data/away")
    os.mkfifo("data/fifo")
    warpack.create("a.wpk", "data")
    archive = warpack.open("a.wpk")
    assert archive.read("data/link") == b"hello\n" and archive.stat("data/link", follow_symlinks=True).size == 6
    assert archive.open("data/alias/b.csv").read() == FILES["data/sub/b.csv"]
    with pytest.raises(FileNotFoundError, match="link to /etc/passwd, which is not in the archive"):
        archive.read("data/away")
    with pytest.raises(OSError, match="not a regular file"):
        archive.read("data/fifo")


@pytest.mark.parametrize("longest", [0, 50, 50_000])
def test_lines_are_those_of_a_file_in_memory(longest):
    generator = random.Random(longest)
    data = b"\n".join(generator.randbytes(generator.randint(0, longest)).hex().encode() for _ in range(400))
    files = [warpack.open(io.BytesIO(warpack.compress(data))).open("data"), io.BytesIO(data)]
    assert list(files[0]) == list(files[1])
    for _ in range(500):
        offset, size = generator.randrange(len(data) + 2), generator.choice([-1, None, 0, 1, 30])
        ours, theirs = ((file.seek(offset), file.readline(size), file.readline(), file.read(1)) for file in files)
        assert ours == theirs
    files[0].close()
    with pytest.raises(ValueError, match="closed"):
        files[0].readline()


def test_a_pipe_cannot_be_opened():
    reader, writer = os.pipe()
    with open(reader, "rb") as file, open(writer, "wb"), pytest.raises(io.UnsupportedOperation, match="can seek"):
        warpack.open(file)


def test_a_member_behaves_as_a_file_in_memory_does(packed):
    generator, size = random.Random(0), len(FILES["data/large.txt"])
    files = [warpack.open(packed).open("data/large.txt"), io.BytesIO(FILES["data/large.txt"])]

    def into(file, length):
        out = bytearray(length)
        return file.readinto(out), out

    for _ in range(300):
        length, offset = generator.choice([0, 1, 1000, 300_000]), generator.randrange(size + 1000)
        step = generator.choice(
            [
                lambda file, length, _: file.read(length),
                lambda file, length, _: file.readline(min(length, 1000)),
                lambda file, length, _: into(file, length),
                lambda file, _, offset: file.seek(offset),
                lambda file, length, _: file.seek(-length, os.SEEK_END),
                lambda file, length, _: file.seek(length, os.SEEK_CUR),
            ]
        )
        ours, theirs = ((step(file, length, offset), file.tell()) for file in files)
        assert ours == theirs
    ours, theirs = ((file.seek(3), into(file, size), file.seek(5), file.read()) for file in files)
    assert ours == theirs
    with pytest.raises(OSError, match="Invalid argument"):
        files[0].seek(-1)
    with pytest.raises(TypeError, match="read-only"):
        files[0].readinto(b"fixed")


def test_numpy_pil_and_pandas_take_a_member():
    array, image = numpy.arange(300_000).reshape(1000, 300), PIL.Image.linear_gradient("L")
    numpy.save("a.npy", array)
    numpy.savez("a.npz", array=array)
    image.save("a.png")
    Path("a.csv").write_text("x,y\n1,é\n")
    warpack.create("a.wpk", ["a.npy", "a.npz", "a.png", "a.csv"])
    with warpack.open("a.wpk") as archive:
        assert numpy.array_equal(numpy.load(archive.open("a.npy")), array)
        assert numpy.array_equal(numpy.load(archive.open("a.npz"))["array"], array)
        assert PIL.Image.open(archive.open("a.png")).tobytes() == image.tobytes()
        assert pandas.read_csv(archive.open("a.csv")).to_dict("list") == {"x": [1], "y": ["é"]}
        assert list(io.TextIOWrapper(archive.open("a.csv"), "utf-8")) == ["x,y\n", "1,é\n"]


def test_contents_has_each_name_once_with_its_last_content():
    expected = {}
    with warpack.Writer("a.wpk", block_size="64K") as writer:
        for number in range(3000):
            name, data = f"{number % 2500}", text(2 << 20, 1) if number in (7, 2600) else b"%d" % (number % 40) * 200
            writer.add(name, data)
            expected.pop(name, None)
            expected[name] = data
    archive = warpack.open("a.wpk")
    assert [(entry.name, data) for entry, data in archive.contents()] == list(expected.items())
    assert [entry.name for entry, _ in archive.contents(["1?", "3"], exclude="1[1-9]")] == ["3", "10"]


def test_an_open_archive_outlives_its_name(packed):
    archive = warpack.open(packed)
    warpack.create(packed, "data/a.txt", overwrite=True)
    assert {entry.name: data for entry, data in archive.contents()} == FILES


def test_damage_raises_after_the_files_before_it(packed):
    flip_in_noise(packed)
    archive, seen = warpack.open(packed), {}
    with pytest.raises(warpack.DamagedError), pytest.warns(warpack.ArchiveWarning, match="damaged at byte"):
        seen.update((entry.name, data) for entry, data in archive.contents())
    assert seen == {name: FILES[name] for name in list(FILES)[:4]}
    with pytest.raises(warpack.DamagedError):
        archive.read("data/sub/noise")
    assert archive.read("data/large.txt") == FILES["data/large.txt"]


def test_parity_makes_up_for_damage_with_one_warning(tree):
    warpack.create("a.wpk", "data", parity=10)
    flip_in_noise("a.wpk")
    archive = warpack.open("a.wpk")
    with pytest.warns(warpack.ArchiveWarning, match="needs repair") as caught:
        assert [archive.read("data/sub/noise") for _ in range(2)] == [FILES["data/sub/noise"]] * 2
    assert len(caught) == 1


def test_an_incomplete_file_is_never_given_as_if_it_were_whole():
    archive = warpack.open(REPOSITORY / "tests/release_1_0/states.wpk")
    names = {entry.state: entry.name for entry in archive if entry.is_file()}
    with pytest.raises(warpack.DamagedError, match="incomplete"):
        archive.read(names["incomplete"])
    with pytest.warns(warpack.ArchiveWarning, match="changed while"):
        archive.read(names["changed"])
    with pytest.warns(warpack.ArchiveWarning, match="incomplete|changed"):
        assert names["incomplete"] not in [entry.name for entry, _ in archive.contents()]


def test_an_encrypted_archive_pickles_with_its_key_and_shows_none(tree):
    warpack.create("a.wpk", "data", recipient=RECIPIENT.read_text())
    archive = warpack.open("a.wpk", identity=iter([os.path.relpath(IDENTITY)]))
    os.chdir("data")
    assert b"AGE-SECRET" not in pickle.dumps(archive)
    assert {entry.name: data for entry, data in pickle.loads(pickle.dumps(archive)).contents()} == FILES
