"""Threads, signals, forks and the interpreter's start and end."""

import gzip
import io
import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import pytest

import warpack
from conftest import COMMAND, FILES, run_python, text


def test_importing_loads_no_driver_and_no_optional_package():
    code = "import sys, warpack; print(sorted(sys.modules), open('/proc/self/maps').read())"
    loaded = run_python(code).stdout
    assert "warpack._native" in loaded
    assert [name for name in ("libOpenCL", "libcuda", "'torch'", "'numpy'", "'fsspec'") if name in loaded] == []


def test_the_wheel_brings_the_real_command_and_true_stubs():
    assert COMMAND.read_bytes().startswith(b"\x7fELF")
    assert subprocess.check_output([COMMAND, "--version"], text=True) == f"warpack {warpack.__version__}\n"
    check = [sys.executable, "-m", "mypy.stubtest", "warpack._native", "--ignore-missing-stub"]
    Path("mypy.ini").write_text("[mypy]\n[mypy-torch.*,fsspec.*]\nfollow_imports = skip\nignore_missing_imports = true")
    subprocess.run([*check, "--mypy-config-file", "mypy.ini"], check=True)


@pytest.mark.parametrize("in_memory", [False, True])
def test_threads_share_a_writer_and_an_archive(in_memory):
    target = io.BytesIO() if in_memory else "a.wpk"
    files = {str(number): text(number * 701, number) for number in range(150)}
    with ThreadPoolExecutor(8) as pool:
        with warpack.Writer(target, block_size="16K") as writer:
            list(pool.map(writer.add, files, files.values()))
        archive = warpack.open(target, cache_size=0)
        scans = [pool.submit(lambda: {entry.name: data for entry, data in archive.contents()}) for _ in range(2)]
        assert list(pool.map(archive.read, files)) == list(files.values())
        assert [scan.result() for scan in scans] == [files] * 2


def test_other_threads_run_during_a_job():
    os.mkfifo("pipe")
    with ThreadPoolExecutor(1) as pool:
        # The job cannot end before this thread has written the archive.
        job = pool.submit(warpack.verify, "pipe")
        with open("pipe", "wb") as pipe:
            pipe.write(warpack.compress(text(1 << 20)))
        assert job.result(timeout=60).data_size == 1 << 20


@pytest.mark.parametrize(
    "job",
    [
        "warpack.create('b.wpk', 'data', level=19, device='cpu', progress=interrupt)",
        "with warpack.Writer('b.wpk', level=19, device='cpu', progress=interrupt) as w: w.add_path('data')",
        "with warpack.Writer('b.wpk', progress=interrupt) as w: w.add('endless', open('/dev/urandom', 'rb'))",
        "warpack.extract(f'/dev/fd/{os.pipe()[0]}', 'data', progress=interrupt)",
    ],
)
def test_ctrl_c_stops_a_job_and_leaves_nothing(tree, job):
    # The signal comes from outside, after the callback has returned.
    start = "import os, subprocess, warpack\nsent = []\n"
    start += "interrupt = lambda _: sent or sent.append(subprocess.Popen(['kill', '-INT', str(os.getpid())]))\n"
    result = run_python(start + job)
    assert result.stderr.endswith("KeyboardInterrupt\n") and os.listdir() == ["data"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("in_memory", [False, True])
def test_an_archive_survives_a_fork_while_other_threads_use_it(packed, in_memory):
    archive = warpack.open(io.BytesIO(packed.read_bytes()) if in_memory else packed, cache_size=0)
    member, begun, stop = archive.open("data/sub/noise"), archive.contents(), threading.Event()
    next(begun)
    os.remove(packed)

    def keep_reading():
        while not stop.is_set():
            archive.read("data/sub/noise")

    def in_child():
        assert member.read() == archive.read("data/sub/noise") == FILES["data/sub/noise"]
        assert warpack.decompress(warpack.compress(b"abc")) == b"abc"
        assert dict(archive.contents("data/a.txt")) == {archive.stat("data/a.txt"): b"hello\n"}
        with pytest.raises(RuntimeError, match="fork"):
            list(begun)

    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(keep_reading) for _ in range(2)]
        try:
            children = [multiprocessing.get_context("fork").Process(target=in_child, daemon=True) for _ in range(10)]
            for child in children:
                child.start()
            for child in children:
                child.join(60)
        finally:
            stop.set()
    assert [child.exitcode for child in children] == [0] * 10
    assert [reader.result() for reader in readers] == [None] * 2 and len(list(begun)) == len(FILES) - 1


def test_a_fork_never_catches_a_jobs_thread_on_its_way_into_python():
    # Each read of a few bytes is one more chance. A child that is caught hangs before `fork` returns.
    result = run_python("""
        import io, multiprocessing.connection, os, threading, warpack
        packed, stop = warpack.compress(os.urandom(1 << 16)), threading.Event()
        class File(io.BytesIO):
            def read(self, size):
                return super().read(min(size, 64))
        def work():
            while not stop.is_set():
                warpack.verify(File(packed))
        workers = [threading.Thread(target=work) for _ in range(3)]
        for worker in workers:
            worker.start()
        ended = 0
        while ended < 400:
            output, held = os.pipe()
            child = os.fork() or os._exit(0)
            os.close(held)
            has_ended = multiprocessing.connection.wait([output], 30)
            os.kill(child, 9), os.wait(), os.close(output)
            if not has_ended:
                break
            ended += 1
        stop.set()
        print(ended)
    """)
    assert result.stdout == "400\n" and "Traceback" not in result.stderr, result.stderr


def test_other_hooks_of_a_fork_or_the_exit_may_run_a_job():
    # Hooks run last to first, so these come after warpack's.
    result = run_python("""
        import atexit, io, os
        class File(io.BytesIO):
            def read(self, size):
                return super().read(size)
        verify = lambda: print(warpack.verify(File(warpack.compress(b"abc"))).data_size, flush=True)
        os.register_at_fork(before=verify)
        atexit.register(verify)
        import warpack
        os.fork() and os.wait()
    """)
    assert result.stdout == "3\n" * 3, result.stderr


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_file_objects_position_is_never_shared_with_a_forked_child(packed):
    Path("a.gz").write_bytes(gzip.compress(packed.read_bytes(), 1))
    with tempfile.NamedTemporaryFile() as named, fsspec.open("a.wpk") as local, gzip.open("a.gz") as zipped:
        named.write(packed.read_bytes())
        *wrapped, refused = (warpack.open(file, cache_size=0) for file in (named, local, zipped))

        def in_child():
            for archive in wrapped * 20:
                assert archive.read("data/sub/noise") == FILES["data/sub/noise"] and archive.read("data/a.txt")
            with pytest.raises(RuntimeError, match="shares its position"):
                refused.read("data/a.txt")

        positions = [named.tell(), local.tell()]
        children = [multiprocessing.get_context("fork").Process(target=in_child, daemon=True) for _ in range(3)]
        for child in children:
            child.start()
        for child in children:
            child.join(60)
        assert [child.exitcode for child in children] == [0] * 3 and [named.tell(), local.tell()] == positions
        assert refused.read("data/a.txt") == b"hello\n"


def test_archives_share_one_file_object(packed):
    class Slow(io.BytesIO):
        def seek(self, *arguments):
            position = super().seek(*arguments)
            threading.Event().wait(0.001)
            return position

    file = Slow(packed.read_bytes())
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda name: warpack.open(file).read(name), FILES)) == list(FILES.values())


@pytest.mark.parametrize(
    "job",
    [
        "job = warpack.open(File(open('a.wpk', 'rb').read()), memory='64M').contents(); next(job)",
        "job = warpack.Writer(File(), block_size='1M'); job.add('a', os.urandom(2 << 20))",
    ],
)
def test_the_garbage_collector_may_free_a_job_on_that_jobs_own_thread(tree, job):
    warpack.create("a.wpk", "data", block_size="4K")
    result = run_python(f"""
        import gc, io, os, threading, warpack, weakref
        gc.disable()
        dropped, collected = threading.Event(), threading.Event()
        class File(io.BytesIO):
            def collect(self):
                dropped.wait(60)
                gc.collect()
                collected.set()
            def read(self, size):
                if threading.get_ident() != threading.main_thread().ident and 2_000_000 < self.tell() < 3_000_000:
                    self.collect()
                return super().read(size)
            def write(self, data):
                self.collect()
        {job}
        cycle, alive = [job], weakref.ref(job)
        cycle.append(cycle)
        del job, cycle
        dropped.set()
        print(collected.wait(60), alive())
    """)
    assert (result.returncode, result.stdout) == (0, "True None\n"), result.stderr


def test_a_slow_callback_may_raise_at_the_close_while_the_file_is_being_written():
    result = run_python("""
        import io, os, threading, time, warpack
        writing, calls = threading.Event(), []
        class File(io.BytesIO):
            def write(self, data):
                writing.set()
                time.sleep(1)
        def progress(_):
            if calls:
                time.sleep(0.1)
                calls.pop()()
        writer = warpack.Writer(File(), block_size="1M", progress=progress)
        writer.add("a", os.urandom(2 << 20))
        writing.wait(60)
        calls += [lambda: 1 / 0, lambda: None]
        writer.close()
    """)
    assert result.stderr.endswith("ZeroDivisionError: division by zero\n")


def test_a_forked_child_leaves_its_parents_writer_and_driver_alone():
    result = run_python("""
        import os, sys, warpack
        with warpack.Writer("a.wpk") as writer:
            writer.add("a", b"a")
            warpack.compress(b"", device="opencl") if os.environ.get("WARPACK_REQUIRE_ALL") else None
            if os.fork() == 0:
                try:
                    warpack.compress(b"", device="opencl")
                except warpack.DeviceError:
                    print("no device")
                sys.exit()
            assert os.wait()[1] == 0
            writer.add("b", b"b")
        print(warpack.open("a.wpk").names())
    """)
    assert result.stdout.endswith("['a', 'b']\n"), result.stderr
    assert result.stdout.startswith("no device") or not os.environ.get("WARPACK_REQUIRE_ALL")


def test_python_exits_in_the_middle_of_any_work(packed):
    result = run_python("""
        import io, threading, warpack
        data = open("a.wpk", "rb").read()
        begun = warpack.open(io.BytesIO(data)).contents()
        next(begun)
        writer = warpack.Writer(io.BytesIO())
        writer.add("a", data * 5)
        named = warpack.Writer("b.wpk")
        def work():
            while True:
                warpack.verify(io.BytesIO(data))
        threading.Thread(target=work, daemon=True).start()
    """)
    assert (result.returncode, result.stderr.count("RuntimeWarning: ")) == (0, 2), result.stderr
    assert sorted(os.listdir()) == ["a.wpk", "data"]


def test_python_exits_between_two_calls_to_a_file_object():
    # Python would end the job's thread when it wakes, which the slow finalizer gives it time for.
    result = run_python("""
        import io, os, sys, threading, time, warpack
        is_reading = threading.Event()
        class File(io.BytesIO):
            def read(self, size):
                if threading.current_thread() is not caller:
                    os.write(1, b"(")
                    is_reading.set()
                    time.sleep(0.05)
                    os.write(1, b")")
                return super().read(1)
        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.3)
        sys.modules["slow"] = Slow()
        caller = threading.Thread(target=warpack.verify, args=[File(warpack.compress(b"abc"))], daemon=True)
        caller.start()
        is_reading.wait(60)
    """)
    assert (result.returncode, result.stdout[-2:], result.stderr) == (0, "()", "")


def test_release_ends_the_threads_and_later_calls_work():
    result = run_python("""
        import os, time, warpack
        packed = warpack.compress(b"abc")
        warpack.release()
        while len(os.listdir("/proc/self/task")) > 1:
            time.sleep(0.01)
        print(warpack.decompress(packed))
    """)
    assert result.stdout == "b'abc'\n"
