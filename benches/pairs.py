"""Times two commands in turns, for the benchmarks of single options."""

import argparse
import os
import shutil
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

from commands import Cost, Launcher, Pipe

Step = Callable[[], Cost]


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.command = [str(options.warpack.resolve()), "--device", options.device]
        self.runs: int = options.runs
        self.scratch = scratch
        self.launcher = Launcher(timeout=3600)

    def run(self, pipe: Pipe) -> Cost:
        return self.launcher.run(pipe, self.scratch).cost

    def warpack(self, *arguments: str | Path) -> Cost:
        return self.run([[*self.command, *map(str, arguments)]])

    def size(self, name: str) -> int:
        return (self.scratch / name).stat().st_size

    def create(self, name: str, tree: Path, *flags: str) -> Cost:
        (self.scratch / name).unlink(missing_ok=True)
        return self.warpack("create", name, "-C", tree, ".", *flags)

    def extract(self, name: str, *flags: str) -> Cost:
        cost = self.warpack("extract", name, "-C", "out", *flags)
        shutil.rmtree(self.scratch / "out")
        return cost

    def race(self, label: str, peer: Step, own: Step) -> float:
        """Prints the median times, and returns their difference.

        The first round only warms up, and the order alternates.
        """
        times: dict[Step, list[float]] = {peer: [], own: []}
        for number in range(self.runs + 1):
            for step in (peer, own) if number % 2 else (own, peer):
                times[step].append(step().wall_seconds)
        theirs, ours = (statistics.median(times[step][1:]) for step in (peer, own))
        print(f"  {label}: {ours:.3f} s against {theirs:.3f} s; time {ours / theirs:.3f}, speed {theirs / ours:.3f}")
        return ours - theirs

    def compare_sizes(self, label: str, own: int, peer: int) -> None:
        print(f"  {label}: {own} bytes against {peer}; {own / peer:.4f}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--scratch", type=Path, default=Path("/dev/shm"))
    default = os.environ.get("WARPACK", Path(__file__).parent.parent / "target/release/warpack")
    parser.add_argument("--warpack", type=Path, default=Path(default))


def measure(options: argparse.Namespace, title: str, part: Callable[..., None], *arguments: object) -> None:
    """Runs one part of a benchmark in a directory of its own."""
    print(title, flush=True)
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        bench = Bench(options, Path(scratch))
        try:
            part(bench, *arguments)
        finally:
            bench.launcher.close()
