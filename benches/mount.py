"""Measures `warpack mount` beside squashfuse and squashfuse_ll, at equal block sizes. Each run has a new mount."""

import argparse
import os
import random
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from pairs import Bench, add_arguments, measure

READS = 5000
READ_SIZE = 4096


@contextmanager
def mounted(command: list[str], view: Path) -> Iterator[float]:
    """Gives the time until the top directory can be listed."""
    start = time.perf_counter()
    with subprocess.Popen([*command, str(view)], cwd=view.parent):
        while not os.listdir(view):
            time.sleep(0.0005)
        try:
            yield time.perf_counter() - start
        finally:
            subprocess.run(["fusermount3", "-u", view], check=True)


def read_at_random(tree: Path, view: Path) -> Callable[[], None]:
    """Each byte of the tree is equally likely."""
    files = sorted((path.relative_to(tree), path.stat().st_size) for path in tree.rglob("*") if path.is_file())
    generator = random.Random(0)
    chosen = generator.choices(files, weights=[size for _, size in files], k=READS)
    places = [(str(view / name), generator.randrange(size) // READ_SIZE * READ_SIZE) for name, size in chosen]

    def read() -> None:
        for path, offset in places:
            descriptor = os.open(path, os.O_RDONLY)
            assert os.pread(descriptor, READ_SIZE, offset)
            os.close(descriptor)

    return read


def compare(bench: Bench, tree: Path, block_size: str) -> None:
    bench.create("a.wpk", tree, "--block-size", block_size)
    level = ["-comp", "zstd", "-Xcompression-level", "3"]
    bench.run([["mksquashfs", str(tree), "a.squashfs", "-b", block_size, "-quiet", "-no-progress", *level]])
    bench.compare_sizes("size", bench.size("a.wpk"), bench.size("a.squashfs"))
    commands = {peer: [peer, "-f", "a.squashfs"] for peer in ("squashfuse", "squashfuse_ll")}
    commands["warpack"] = [*bench.command, "mount", "a.wpk"]
    view = bench.scratch / "view"
    view.mkdir()
    with mounted(commands["warpack"], view):
        bench.run([["diff", "-r", "--no-dereference", str(tree), "view"]])
    read_all = partial(bench.run, [["tar", "-cf", "-", "-C", "view", "."], ["wc", "-c"]])
    jobs = {"mounting": None, "the whole tree": read_all, f"{READS} random reads": read_at_random(tree, view)}
    for label, job in jobs.items():
        times: dict[str, list[float]] = {name: [] for name in commands}
        # The peers take minutes over the whole tree.
        for _ in range(1 if job is read_all else bench.runs):
            for name, command in commands.items():
                with mounted(command, view) as seconds:
                    if job:
                        start = time.perf_counter()
                        job()
                        seconds = time.perf_counter() - start
                times[name].append(seconds)
        medians = {name: statistics.median(seconds) for name, seconds in times.items()}
        shown = [f"{name} {seconds:.3f} s ({seconds / medians['warpack']:.2f})" for name, seconds in medians.items()]
        print(f"  {label}: {', '.join(shown)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=lambda text: Path(text).resolve())
    parser.add_argument("--block-sizes", nargs="+", default=["128K", "1M"], metavar="SIZE")
    add_arguments(parser)
    options = parser.parse_args()
    for block_size in options.block_sizes:
        measure(options, f"{options.tree.name} in blocks of {block_size}", compare, options.tree, block_size)


if __name__ == "__main__":
    main()
