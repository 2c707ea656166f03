"""Measures `warpack.dask` on one-thread worker processes, beside the command with as many threads."""

import argparse
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from distributed import Client, LocalCluster

import warpack.dask
from commands import Cost
from pairs import Bench, add_arguments, measure


def timed(job: Callable[[], object]) -> Cost:
    start = time.perf_counter()
    job()
    return Cost(time.perf_counter() - start, 0, 0)


def compare(bench: Bench, tree: Path, workers: int) -> None:
    archive, parts, out = (bench.scratch / name for name in ("top.wpk", "top.wpk.parts", "out"))
    threads = f"-j{workers}"

    def create() -> Cost:
        archive.unlink(missing_ok=True)
        shutil.rmtree(parts, ignore_errors=True)
        return timed(lambda: warpack.dask.create(client, archive, ".", directory=tree, threads=1, device="cpu"))

    def extract() -> Cost:
        cost = timed(lambda: warpack.dask.extract(client, archive, out, threads=1, device="cpu"))
        shutil.rmtree(out)
        return cost

    def verify() -> Cost:
        return timed(lambda: warpack.dask.verify(client, archive, threads=1, device="cpu"))

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=workers, threads_per_worker=1, memory_limit=0, **local) as cluster:
        client = Client(cluster)
        bench.race("create", lambda: bench.create("one.wpk", tree, threads), create)
        sizes = [path.stat().st_size for path in parts.iterdir()]
        print(f"  {len(sizes)} parts, and a top archive of {bench.size('top.wpk')} bytes")
        bench.compare_sizes("size", sum(sizes) + bench.size("top.wpk"), bench.size("one.wpk"))
        bench.warpack("compare", archive, "-C", tree)
        bench.race("extract", lambda: bench.extract("one.wpk", threads), extract)
        bench.race("verify", lambda: bench.warpack("verify", "one.wpk", threads), verify)
        client.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=lambda text: Path(text).resolve())
    parser.add_argument("--workers", type=int, nargs="+", default=[2], metavar="N")
    add_arguments(parser)
    options = parser.parse_args()
    for workers in options.workers:
        measure(options, f"{options.tree.name} on {workers} workers", compare, options.tree, workers)


if __name__ == "__main__":
    main()
