import gzip
import io
import os
import re
import resource
import shutil
import subprocess
import typing
import warnings
from pathlib import Path

import pytest

import warpack
from conftest import COMMAND, FILES, IDENTITY, RECIPIENT, REPOSITORY, flip_in_noise, run_python


def restored(directory):
    return {name: (Path(directory) / name).read_bytes() for name in FILES}


def test_a_tree_comes_back_and_each_job_says_what_it_handled(tree):
    summaries = [warpack.create(Path("a.wpk"), [Path("data")]), warpack.verify(b"a.wpk"), warpack.extract("a.wpk", "o")]
    expected = (9, sum(map(len, FILES.values())), os.path.getsize("a.wpk"))
    assert [summary[:3] for summary in summaries] == [expected] * 3
    assert restored("o") == FILES and os.readlink("o/data/link") == "a.txt"
    assert warpack.compare("a.wpk", "o") == []


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({}, ""),
        ({"level": 5, "parity": 5, "block_size": "1M", "threads": 1}, "--level 5 --parity 5 --block-size 1M"),
        (
            {"codec": "huffman", "reproducible": True, "exclude": [Path("*.csv")]},
            "--codec huffman --reproducible --exclude *.csv",
        ),
        ({"long": True, "dereference": True, "parity": "7%"}, "--long --dereference --parity 7"),
        ({"no_recursion": True, "no_dedup": 1, "level": None, "parity": 0}, "--no-recursion --no-dedup"),
        (
            {"prefix": Path("v1"), "mtime": -1.25, "owner": "builder:7", "group": 8},
            "--prefix v1 --mtime 1969-12-31T23:59:58.75Z --owner builder:7 --group 8",
        ),
        ({"mtime": 2**53 + 1, "owner": "root"}, f"--mtime @{2**53 + 1} --owner root"),
    ],
)
def test_the_options_give_the_bytes_that_the_commands_flags_give(tree, options, flags):
    warpack.create("a.wpk", "data", **options)
    subprocess.run([COMMAND, "create", "b.wpk", "data", *flags.split()], check=True)
    assert Path("a.wpk").read_bytes() == Path("b.wpk").read_bytes()


@pytest.mark.parametrize(
    ("verb", "options"),
    [
        ("create", warpack.CreateOptions),
        ("extract", warpack.ExtractOptions),
        ("verify", warpack.ReadOptions),
        ("compare", warpack.ReadOptions),
    ],
)
def test_each_flag_of_the_command_has_its_option_and_each_option_is_taken(packed, verb, options):
    names = set(typing.get_type_hints(options))
    usage = subprocess.check_output([COMMAND, verb, "--help"], text=True)
    flags = {flag.replace("-", "_") for flag in re.findall(r"^ +(?:-\w, )?--([a-z-]+)", usage, re.MULTILINE)}
    of_terminals = {"encrypt", "help", "json", "no_progress", "progress", "quiet", "stats", "stdin_name", "verbose"}
    assert "base" in flags
    assert flags - names <= of_terminals | {"directory", "exclude_from", "files_from", "null"}
    arguments = {"create": ("b.wpk", "data"), "extract": (packed, "out")}.get(verb, (packed,))
    getattr(warpack, verb)(*arguments, **dict.fromkeys(names))


def test_with_sort_the_order_of_the_paths_changes_no_byte(tree):
    def packed(paths, **options):
        warpack.create(output := io.BytesIO(), paths, directory="data", **options)
        return output.getvalue()

    names = sorted(os.listdir("data"))
    assert packed(names[::-1], sort=True) == packed(names) != packed(names[::-1])


def test_the_files_of_version_control_are_left_out_unless_a_pattern_keeps_them(tree):
    for name in (".gitignore", ".hgtags"):
        Path("data", name).touch()
    warpack.create("a.wpk", "data", exclude_vcs=True, exclude="!.hgtags")
    assert [os.fspath(difference.path) for difference in warpack.compare("a.wpk")] == ["data/.gitignore"]
    assert warpack.compare("a.wpk", exclude_vcs=True) == []


def test_caches_are_left_out_and_a_link_to_a_directory_is_kept(tmp_path):
    (tmp_path / "lib/cache").mkdir(parents=True)
    (tmp_path / "lib/cache/CACHEDIR.TAG").write_text("Signature: 8a477f597d28d172789f06886806bc55")
    (tmp_path / "lib/cache/object").write_text("cached")
    (tmp_path / "lib/file").write_text("kept")
    out = tmp_path / "out"
    (out / "usr").mkdir(parents=True)
    (out / "lib").symlink_to("usr")
    warpack.create(tmp_path / "c.wpk", ["lib"], directory=tmp_path, exclude_caches=True)
    warpack.extract(tmp_path / "c.wpk", out, keep_directory_symlink=True)
    assert (out / "usr/file").read_text() == "kept"
    assert not (out / "usr/cache/object").exists()


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"levle": 3}, TypeError, "unexpected keyword argument 'levle'"),
        ({"level": 20}, ValueError, "level: a level is from 1 to 19"),
        ({"mtime": "2026-01-31"}, TypeError, "mtime"),
        ({"mtime": float("nan")}, ValueError, "mtime"),
        ({"mtime": 1e30}, ValueError, "mtime"),
        ({"owner": "no-such-user"}, ValueError, "owner: this machine has no such name"),
        ({"group": "a:b"}, ValueError, "group: a number must follow the colon"),
        ({"prefix": "v1", "remove_sources": True}, ValueError, "remove"),
        ({"level": 2.5}, ValueError, "level"),
        ({"block_size": "1MB"}, ValueError, "block_size: a size is"),
        ({"threads": -1}, ValueError, "threads"),
        ({"overwrite": "no"}, TypeError, "overwrite"),
        ({"exclude": [3]}, TypeError, "exclude"),
        ({"recipient": []}, ValueError, "recipient: the list is empty"),
        ({"passphrase": ""}, ValueError, "passphrase is empty"),
        ({"passphrase": "a", "recipient": RECIPIENT}, ValueError, "either a passphrase or recipients"),
        ({"identity": IDENTITY}, ValueError, "only opens archives"),
        ({"memory": 1}, ValueError, "raise `memory`"),
        ({"device": "opencl:99"}, warpack.DeviceError, "no such OpenCL device"),
        ({"progress": 3}, TypeError, "progress"),
    ],
)
def test_a_bad_option_is_named_and_leaves_no_file(options, kind, message):
    Path("file").write_text("text")
    with pytest.raises(kind, match=message):
        warpack.create("a.wpk", "file", **options)
    assert os.listdir() == ["file"]


def test_trouble_with_files_raises_what_open_would(packed):
    for call in (warpack.verify, warpack.open, lambda name: warpack.create("b.wpk", name)):
        with pytest.raises(FileNotFoundError) as raised:
            call("missing")
        assert str(raised.value) == "[Errno 2] No such file or directory: 'missing'"
    with pytest.raises(FileExistsError):
        warpack.create(packed, "data")
    with pytest.raises(warpack.FormatError, match="not a warpack archive"):
        warpack.verify("data/large.txt")
    with pytest.raises(TypeError, match="binary mode"), packed.open() as file:
        warpack.verify(file)


def test_notices_are_warnings_at_the_callers_line(packed):
    with pytest.warns(warpack.ArchiveWarning, match="already exists, kept; pass `overwrite`") as caught:
        summary = warpack.extract(packed, select="data/a.txt")
    assert [(warning.filename, str(warning.message)) for warning in caught] == [(__file__, summary.notices[0].message)]
    assert warpack.extract(packed, skip_existing=True).notices == []


def test_a_flood_of_notices_gives_few_warnings():
    with warpack.Writer("a.wpk") as writer:
        for number in range(300):
            writer.add(str(number), b"")
    warpack.extract("a.wpk")
    with pytest.warns(warpack.ArchiveWarning) as caught:
        assert len(warpack.extract("a.wpk").notices) == 300
    assert (len(caught), str(caught[-1].message)) == (101, "and 200 more notices")


def test_a_file_that_cannot_be_written_raises_after_the_rest_is_done(packed):
    code = "import warpack; warpack.extract('a.wpk', 'out')"
    result = run_python(code, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20)))
    assert result.returncode == 1 and "OSError: [Errno 27]" in result.stderr
    assert not Path("out/data/large.txt").exists()


def test_damage_raises_with_the_files_that_it_costs(packed):
    flip_in_noise(packed)
    with pytest.raises(warpack.DamagedError) as raised:
        warpack.extract(packed, "out")
    assert "data/sub/noise" in [notice.path for notice in raised.value.notices]
    assert any("data/sub/noise: damaged" in note for note in raised.value.__notes__)
    assert Path("out/data/large.txt").read_bytes() == FILES["data/large.txt"]


def test_compare_is_empty_only_if_it_has_proven_something(packed):
    Path("data/a.txt").write_text("other\n")
    Path("data/new").touch()
    os.remove("data/empty")
    found = {difference.path: (difference.kind, difference.parts[:1]) for difference in warpack.compare(packed)}
    assert found == {
        "data/a.txt": ("differs", ["content"]),
        "data/empty": ("missing", []),
        "data/new": ("not archived", []),
    }
    assert {difference.kind for difference in warpack.compare(packed, select="nothing")} == {"unproven"}
    with pytest.raises(ValueError, match="select: the list is empty"):
        warpack.compare(packed, select=[])


class Trickle(io.RawIOBase):
    """A pipe that takes and gives a few bytes at a time."""

    def __init__(self):
        self.data = bytearray()

    def write(self, data):
        self.data += data[:50_000]
        return len(data[:50_000])

    def readinto(self, out):
        size = min(len(out), len(self.data), 50_000)
        out[:size], self.data[:size] = self.data[:size], b""
        return size


def test_any_file_object_holds_an_archive(tree):
    pipe, memory = Trickle(), io.BytesIO()
    with open("plain.wpk", "w+b") as plain, gzip.open("a.gz", "wb", 1) as zipped:
        for file in (pipe, memory, plain, zipped):
            warpack.create(file, "data")
        zipped.close()
        with gzip.open("a.gz") as unzipped:
            for file in (pipe, memory, plain, unzipped):
                warpack.extract(file, "out")
                assert restored("out") == FILES
                shutil.rmtree("out")


@pytest.mark.parametrize("opener", [open, gzip.open])
def test_a_file_object_within_the_tree_is_not_archived_into_itself(tree, opener):
    with opener("data/z.wpk", "wb") as file, warnings.catch_warnings(action="ignore"):
        summary = warpack.create(file, "data")
    assert [notice.path for notice in summary.notices] == ["data/z.wpk"]
    with opener("data/z.wpk", "rb") as file:
        assert {entry.name: data for entry, data in warpack.open(file).contents()} == FILES


def test_the_exception_of_a_file_object_comes_through(packed):
    class Broken(io.BytesIO):
        def read(self, size):
            raise ZeroDivisionError("from the file")

        write = read

    for call in (lambda file: warpack.create(file, "data"), warpack.verify, warpack.open):
        with pytest.raises(ZeroDivisionError, match="from the file"):
            call(Broken(packed.read_bytes()))


def test_keys_volumes_and_bases_work_together(tree):
    warpack.create("a.wpk", "data", recipient=RECIPIENT, volume_size="200K")
    Path("data/a.txt").write_bytes(FILES["data/a.txt"])
    assert warpack.create("b.wpk", "data", base="a.wpk", identity=[IDENTITY]).archive_size < 10_000
    assert Path("a.wpk.002").exists()
    with pytest.raises(warpack.WrongKeyError, match="pass `identity`"):
        warpack.extract("b.wpk", "out")
    warpack.extract("b.wpk", "out", identity=IDENTITY)
    assert restored("out") == FILES
    os.mkdir("alone")
    os.rename("b.wpk", "alone/b.wpk")
    with pytest.raises(warpack.MissingBaseError):
        warpack.verify("alone/b.wpk", identity=IDENTITY)
    warpack.verify("alone/b.wpk", identity=IDENTITY, base=".")


def test_a_passphrase_file_may_come_from_any_editor_and_is_never_removed():
    os.mkdir("data")
    Path("data/secret").write_text("pässphrase\r\n", encoding="utf-16")
    with pytest.raises(ValueError, match="keep it elsewhere"):
        warpack.create("a.wpk", "data", passphrase_file="data/secret", remove_sources=True)
    warpack.create("a.wpk", "data", passphrase_file="data/secret")
    assert warpack.open("a.wpk", passphrase="pässphrase").names() == ["data", "data/secret"]


def test_progress_ends_at_the_total_and_can_stop_a_job(tree):
    seen = []
    summary = warpack.create("a.wpk", "data", progress=seen.append)
    assert seen[-1] == (summary.data_size, summary.data_size, summary.entries)
    with pytest.raises(ZeroDivisionError):
        warpack.create("b.wpk", "data/a.txt", progress=lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        warpack.create("b.wpk", "data", level=19, device="cpu", progress=lambda done: done.entries and 1 / 0)
    assert sorted(os.listdir()) == ["a.wpk", "data"]


def test_the_readmes_example_runs():
    shutil.copytree(REPOSITORY / "docs", "docs")
    [example] = re.findall(r"```python\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.DOTALL)
    assert run_python(example).returncode == 0 and warpack.verify("manual.wpk").entries > 5
