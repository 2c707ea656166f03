import os
import random
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import warpack
import warpack.dask
from conftest import COMMAND, IDENTITY, RECIPIENT, REPOSITORY, flip, text

SMALL = {"block_size": "16K", "part_size": "256K"}
NOISE = random.Random(2).randbytes(3_000_000)


@pytest.fixture(scope="module")
def client(s3_server):
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(autouse=True)
def sources(in_scratch):
    for number in range(150):
        path = Path(f"t/{number % 7}/{number}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text(number * 150, number % 3) + b"%d" % number * (number > 0))
    Path("t/3/huge").write_bytes(NOISE)
    Path("t/lone").write_bytes(NOISE[::-1] + bytes(500_000) + NOISE[:12345])
    Path("t/0/0-copy").write_bytes(Path("t/0/105").read_bytes())
    with open("t/sparse", "wb") as file:
        file.seek(40 << 20)
        file.write(b"end")
    for first, further in [("t/0/7", "t/6/link"), ("t/0/7", "t/z-link"), ("t/3/huge", "t/z-huge")]:
        os.link(first, further)
    os.symlink("0/7", "t/symlink")
    os.mkfifo("t/fifo")
    os.mkdir("t/empty")
    os.setxattr("t/lone", "user.note", b"kept")
    for number, mode in enumerate([0o700, 0o555, 0o1777]):
        os.chmod(f"t/{number}", mode)
        os.utime(f"t/{number}", ns=(0, 10**18 + number))


def snapshot(root):
    def facts(path):
        status = path.lstat()
        content = path.read_bytes() if stat.S_ISREG(status.st_mode) else None
        attributes = os.listxattr(path, follow_symlinks=False)
        return status.st_mode, status.st_mtime_ns, status.st_nlink, attributes, hash(content)

    return {str(path.relative_to(root)): facts(path) for path in Path(root).rglob("*")}


def parts(archive="a.wpk"):
    return {path.name: path.stat().st_mtime_ns for path in Path(f"{archive}.parts").glob("*.wpk")}


def command(*arguments):
    return subprocess.check_output([COMMAND, *arguments], text=True)


@pytest.mark.parametrize("options", [{}, {"long": True, "parity": 5}, {"reproducible": True}])
def test_the_archive_is_what_one_machine_makes_and_every_command_reads_it(client, options):
    steps = []
    summary = warpack.dask.create(client, "a.wpk", "t", progress=steps.append, **SMALL, **options)
    alone = warpack.create("alone.wpk", "t", **options)
    assert (summary.entries, summary.data_size) == (alone.entries, alone.data_size)
    assert command("list", "--json", "a.wpk") == command("list", "--json", "alone.wpk")
    sizes = [path.stat().st_size for path in Path("a.wpk.parts").iterdir()]
    assert len(sizes) == len(steps) > 20 and max(sizes) < 400_000 and Path("a.wpk").stat().st_size < 100_000
    assert steps[-1].bytes == steps[-1].total_bytes
    assert summary.archive_size == sum(sizes) + Path("a.wpk").stat().st_size

    command("join", "joined.wpk", "a.wpk")
    warpack.extract("alone.wpk", "expected")
    warpack.extract("a.wpk", "by-one")
    assert warpack.dask.extract(client, "a.wpk", "by-many")[:2] == summary[:2]
    assert warpack.dask.verify(client, "a.wpk")[:2] == summary[:2]
    os.rename("a.wpk.parts", "elsewhere")
    warpack.dask.extract(client, "joined.wpk", "joined")
    assert snapshot("expected") == snapshot("by-one") == snapshot("by-many") == snapshot("joined")
    assert os.stat("by-many/t/sparse").st_blocks < 100


def test_a_rerun_keeps_the_parts_that_still_hold_and_never_replaces_one(client):
    def stop(progress):
        if progress.bytes > 3_000_000:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        warpack.dask.create(client, "a.wpk", "t", progress=stop, **SMALL)
    early = parts()
    assert not Path("a.wpk").exists()
    warpack.dask.create(client, "a.wpk", "t", **SMALL)
    first = parts()
    assert early and early.items() <= first.items()
    with pytest.raises(FileExistsError):
        warpack.dask.create(client, "a.wpk", "t", **SMALL)

    os.rename("a.wpk", "old.wpk")
    before = Path("t/5/145").stat()
    Path("t/5/145").write_bytes(b"x" * before.st_size)
    os.utime("t/5/145", ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.warns(warpack.ArchiveWarning, match="does not use: 1$"):
        warpack.dask.create(client, "a.wpk", "t", **SMALL)
    assert first.items() < parts().items() and len(parts()) == len(first) + 1
    assert [difference.path for difference in warpack.compare("old.wpk")] == ["t/5/145"]

    damaged = next(path for path in Path("a.wpk.parts").iterdir() if NOISE[:50] in path.read_bytes())
    flip(damaged, 5000)
    with pytest.warns(warpack.ArchiveWarning, match="does not use: 2$"):
        warpack.dask.create(client, "a.wpk", "t", overwrite=True, **SMALL)
    assert len(parts()) == len(first) + 2 and warpack.compare("a.wpk") == []
    with pytest.warns(warpack.ArchiveWarning, match=f"does not use: {len(first) + 2}$"):
        warpack.dask.create(client, "a.wpk", "t", overwrite=True, checksum=True, **SMALL)


class Killer(WorkerPlugin):
    """Kills one worker, once a task of its own has made something that matches `pattern`."""

    def __init__(self, pattern):
        self.home, self.pattern = Path.cwd(), pattern

    def transition(self, key, start, finish, **_):
        if finish == "memory" and any(self.home.glob(self.pattern)):
            try:
                os.mkdir(self.home / "killed")
            except FileExistsError:
                return
            # A worker may die in the middle of a file.
            for victim in self.home.glob("out/t/0/*"):
                os.truncate(victim, 0)
            os.kill(os.getpid(), signal.SIGKILL)


def test_the_work_of_a_killed_worker_is_redone(client):
    def killing(pattern, job):
        before = set(client.run(os.getpid).values())
        client.register_plugin(Killer(pattern), name="killer")
        job()
        client.wait_for_workers(2)
        client.unregister_worker_plugin("killer")
        assert len(before - set(client.run(os.getpid).values())) == 1
        os.rmdir("killed")

    killing("a.wpk.parts/*", lambda: warpack.dask.create(client, "a.wpk", "t", **SMALL))
    assert warpack.compare("a.wpk") == []
    Path("out/t/0").mkdir(parents=True)
    killing("out/t/0/*", lambda: warpack.dask.extract(client, "a.wpk", "out", select="t/0/147"))
    assert snapshot("out/t/0") == {"147": snapshot("t/0")["147"]}
    assert os.listdir("out") == ["t"]


def test_files_that_change_after_the_survey_are_stored_anew_or_marked():
    job = warpack._native.ClusterJob("create", "a.wpk", "", {"block_size": "16K"}, [])
    plan, notices = job.plan(["t"], 256 << 10, 1, []), []
    assert sum(len(task) for task, _ in plan.tasks()) < 20_000
    Path("t/4/11").write_text("new")
    os.remove("t/4/18")
    os.chmod("t/lone", 0o600)
    Path("other").write_bytes(bytes(os.stat("t/0/7").st_size))
    shutil.copystat("t/0/7", "other")
    os.rename("other", "t/0/7")
    plan.finish([job.run(task, notices)[0] for task, _ in plan.tasks()], notices)
    assert {path for path, *_ in notices} == {"t/4/18", "t/lone"}
    with warpack.open("a.wpk") as archive:
        assert archive.read("t/4/11") == b"new" and archive.stat("t/z-link").hard_link == "t/6/link"
        assert archive.read("t/z-link") == Path("t/z-link").read_bytes() != archive.read("t/0/7")
        assert (archive.stat("t/lone").state, archive.stat("t/3/huge").state) == ("changed", "whole")


@pytest.mark.filterwarnings("ignore:.*files of earlier runs")
def test_an_archive_among_its_sources_does_not_hold_itself(client):
    for _ in range(2):
        summary = warpack.dask.create(client, "t/a.wpk", "t", overwrite=True, **SMALL)
    assert summary.entries > 150 and not [name for name in warpack.open("t/a.wpk").names() if "wpk" in name]


def test_extraction_keeps_existing_files_and_obeys_its_options(client):
    warpack.create("a.wpk", "t", block_size="16K")
    Path("out/t").mkdir(parents=True)
    Path("out/t/lone").write_text("mine")
    with pytest.warns(warpack.ArchiveWarning) as caught:
        warpack.dask.extract(client, "a.wpk", "out", select=["t", "absent"])
    assert sorted(str(warning.message).split(":")[0].strip("'") for warning in caught) == ["absent", "t/lone"]
    assert Path("out/t/lone").read_text() == "mine"
    warpack.dask.extract(client, "a.wpk", "out", overwrite=True, sync=True)
    assert snapshot("out/t") == snapshot("t")
    warpack.dask.extract(client, "a.wpk", "some", select=["t/lone", "t/z-*"], strip_components=1)
    assert sorted(os.listdir("some")) == ["lone", "z-huge", "z-link"]
    assert all(Path("some", name).read_bytes() == Path("t", name).read_bytes() for name in os.listdir("some"))
    with pytest.raises(warpack.TooLargeError):
        warpack.dask.extract(client, "a.wpk", "none", max_size="1M")
    assert not Path("none").exists()


def test_of_entries_with_one_name_the_last_counts(client):
    with warpack.Writer("a.wpk", block_size="16K") as writer:
        for number in range(40):
            writer.add(f"f{number % 3}", NOISE[number:][:50_000])
    warpack.dask.extract(client, "a.wpk", "out")
    assert [Path(f"out/f{number % 3}").read_bytes() for number in (37, 38, 39)] == [
        NOISE[number:][:50_000] for number in (37, 38, 39)
    ]


def test_of_names_that_stripping_makes_equal_the_first_stays(client):
    with warpack.Writer("a.wpk", block_size="16K") as writer:
        for number, name in enumerate(["a/x", "b/y", "c/x"]):
            writer.add(name, NOISE[number:][:50_000])
    with pytest.warns(warpack.ArchiveWarning, match="c/x: .*another entry"):
        warpack.dask.extract(client, "a.wpk", "out", strip_components=1, overwrite=True)
    assert Path("out/x").read_bytes() == NOISE[:50_000]


def test_verify_finds_damage_to_a_part_that_costs_no_file(client):
    warpack.dask.create(client, "a.wpk", "t", **SMALL)
    part = max(Path("a.wpk.parts").iterdir(), key=os.path.getsize)
    os.truncate(part, part.stat().st_size - 10)
    with pytest.raises(warpack.DamagedError, match=part.name):
        warpack.dask.verify(client, "a.wpk")


def test_damage_costs_only_its_files_and_is_raised_last(client):
    warpack.create("a.wpk", "t", block_size="16K")
    warpack.create("b.wpk", "t", block_size="16K")
    flip("a.wpk", Path("a.wpk").read_bytes().index(NOISE[::-1][1_000_000:1_000_016]))
    for job in (warpack.dask.verify, lambda *arguments: warpack.dask.extract(*arguments, "out")):
        with pytest.raises(warpack.DamagedError) as raised:
            job(client, "a.wpk")
        assert "t/lone" in [notice.path for notice in raised.value.notices]
    assert snapshot("out/t") == {name: facts for name, facts in snapshot("t").items() if name != "lone"}
    # No file needs the first frame, which the index repeats.
    flip("b.wpk", 70)
    with pytest.raises(warpack.DamagedError):
        warpack.dask.verify(client, "b.wpk")


@pytest.mark.parametrize("kind", ["passphrase", "recipient"])
def test_encrypted_parts_in_s3(client, s3, kind):
    Path("pass").write_text("correct horse\n")
    keys = {"passphrase_file": "pass"} if kind == "passphrase" else {"identity": IDENTITY}
    sealing = keys if kind == "passphrase" else {"recipient": RECIPIENT, **keys}
    warpack.dask.create(client, f"{s3}/a.wpk", "t", block_size="64K", part_size="2M", **sealing)
    warpack.dask.extract(client, f"{s3}/a.wpk", "out", **keys)
    assert snapshot("out/t") == snapshot("t")
    with pytest.raises(warpack.WrongKeyError):
        warpack.dask.verify(client, f"{s3}/a.wpk")


@pytest.mark.filterwarnings("ignore:.*files of earlier runs")
def test_a_rerun_keeps_encrypted_parts_only_for_the_same_recipients(client):
    other = subprocess.check_output("age-keygen 2>/dev/null | age-keygen -y", shell=True, text=True).strip()
    counts = []
    for recipients in ([RECIPIENT, other], [RECIPIENT, other], [RECIPIENT]):
        warpack.dask.create(client, "a.wpk", "t", recipient=recipients, identity=IDENTITY, overwrite=True, **SMALL)
        counts.append(len(parts()))
    assert counts[0] == counts[1] == counts[2] / 2
    assert not any(NOISE[:50] in path.read_bytes() for path in Path("a.wpk.parts").iterdir())


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"passphrase": "secret"}, ValueError, "passphrase_file"),
        ({"recipient": RECIPIENT}, ValueError, "identity of one recipient"),
        ({"volume_size": "1M"}, ValueError, "a cluster cannot"),
        ({"levle": 3}, TypeError, "levle"),
        ({"device": "opencl:99"}, warpack.DeviceError, "no such OpenCL device"),
        ({"directory": "absent"}, FileNotFoundError, "absent"),
    ],
)
def test_a_job_that_fails_leaves_no_archive(client, options, kind, message):
    with pytest.raises(kind, match=message):
        warpack.dask.create(client, "a.wpk", "t", **options)
    assert not Path("a.wpk").exists()


def test_the_manuals_example_runs():
    example = REPOSITORY / "python/examples/on_dask.py"
    assert f"```python\n{example.read_text()}```" in (REPOSITORY / "docs/cluster.md").read_text()
    os.rename("t", "data")
    assert subprocess.check_output([sys.executable, example], text=True).startswith("archived 16")
    assert snapshot("restored/data") == snapshot("data")
