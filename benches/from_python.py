"""Measures the installed Python package, each part beside what a Python program would use instead."""

import argparse
import functools
import io
import itertools
import os
import random
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

import warpack

SAMPLE_SIZE = 100_000
IMPORT = "import time; start = time.perf_counter(); import warpack; print(time.perf_counter() - start)"


def race(label: str, runs: int, peer: Callable[[], int], own: Callable[[], int]) -> None:
    """Both steps return how many bytes they have read. The first round only warms up, and the order alternates."""
    times: dict[Callable[[], int], list[float]] = {peer: [], own: []}
    sizes = set()
    for number in range(runs + 1):
        for step in (peer, own) if number % 2 else (own, peer):
            start = time.perf_counter()
            sizes.add(step())
            times[step].append(time.perf_counter() - start)
    if len(sizes) != 1:
        sys.exit(f"{label}: the two have read different sizes: {sizes}")
    theirs, ours = (statistics.median(times[step][1:]) for step in (peer, own))
    print(f"{label}: {ours:.3f} s against {theirs:.3f} s; speed {theirs / ours:.2f}", flush=True)


def contents(tree: Path, scratch: Path, runs: int) -> None:
    import zstandard

    warpack.create(scratch / "a.wpk", ".", directory=tree)
    subprocess.run(["tar", "--zstd", "--hard-dereference", "-cf", scratch / "a.tar.zst", "-C", tree, "."], check=True)

    def peer() -> int:
        with zstandard.open(scratch / "a.tar.zst") as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
            files = (tar.extractfile(member) for member in tar if member.isfile())
            return sum(len(file.read()) for file in files if file)

    def own() -> int:
        with warpack.open(scratch / "a.wpk") as archive:
            return sum(len(data) for _, data in archive.contents())

    race("contents() over tarfile and zstandard", runs, peer, own)


def random_reads(label: str, data: bytes, scratch: Path, runs: int) -> None:
    """An epoch: each run opens its archive, and reads every member once, in a shuffled order."""
    names = [f"{number:06}.bin" for number in range(len(data) // SAMPLE_SIZE)]
    with (
        zipfile.ZipFile(scratch / "a.zip", "w", zipfile.ZIP_DEFLATED) as zipped,
        warpack.Writer(scratch / "b.wpk", block_size="128K", no_dedup=True, overwrite=True) as writer,
    ):
        stream = io.BytesIO(data)
        for name in names:
            zipped.writestr(name, sample := stream.read(SAMPLE_SIZE))
            writer.add(name, sample)
    random.Random(0).shuffle(names)

    def epoch(open_archive: Callable[[Path], zipfile.ZipFile | warpack.Archive], path: Path) -> int:
        with open_archive(path) as archive:
            return sum(len(archive.read(name)) for name in names)

    peer = functools.partial(epoch, zipfile.ZipFile, scratch / "a.zip")
    relative_size = (scratch / "b.wpk").stat().st_size / (scratch / "a.zip").stat().st_size
    print(f"{len(names)} random reads of {label}, at {relative_size:.3f} of the zip file's size")
    for cache_size in (0, None):
        own = functools.partial(epoch, functools.partial(warpack.open, cache_size=cache_size), scratch / "b.wpk")
        race(f"  {cache_size=}, over zipfile", runs, peer, own)


def start_of(tree: Path, size: int) -> bytes:
    files = sorted(path for path in tree.rglob("*") if path.is_file() and not path.is_symlink())
    totals = itertools.accumulate(path.stat().st_size for path in files)
    return b"".join(path.read_bytes() for path, total in zip(files, totals, strict=True) if total <= size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path, metavar="TREE")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--megabytes", type=int, default=500, help="the data for random reads")
    parser.add_argument("--scratch", type=Path, default=Path("/dev/shm"))
    options = parser.parse_args()
    imports = [float(subprocess.check_output([sys.executable, "-c", IMPORT])) for _ in range(21)]
    print(f"import warpack: {1000 * statistics.median(imports):.1f} ms")
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        contents(options.tree, Path(scratch), options.runs)
        size = options.megabytes * 10**6
        random_reads("the tree's data", start_of(options.tree, size), Path(scratch), options.runs)
        random_reads("random data", os.urandom(size), Path(scratch), options.runs)


if __name__ == "__main__":
    main()
