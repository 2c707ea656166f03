"""Measures warpack beside its peers, and writes results.json, results.md and plots.

Whole commands, with size, wall time, CPU time and peak memory:
  tree        a directory tree, beside tar+zstd, tar+pzstd, tar+lz4, 7-Zip and squashfs
  first-runs  the same tree, while the caches of a GPU's kernels fill
  files       single large files, beside the same
  levels      the same files at levels 9 to 19, beside zstd on every core and on one
  sizes       files from 1 KB up on each device, which shows from what size a GPU pays
Codecs alone, on data that is already in the engine's memory:
  resident    on the GPU, beside nvCOMP and StreamLZ
  core        on one CPU thread, beside zstd

Every round trip is checked. A failure is named, the run goes on, and the exit status is 1. Whatever lacks a program, a
GPU or a package of requirements.txt is skipped by name. report.py redraws the tables and plots of earlier runs.
"""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import contenders
import corpus
import first_runs
import machine
import options
import report
import resident
import sizes
from commands import Failure, Launcher
from context import Context
from race import Race
from results import Results
from trees import Workers, ignore_interrupts


def build_warpack() -> Path:
    command = ["cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics"]
    try:
        messages = subprocess.check_output(command, cwd=options.REPOSITORY, text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"cannot build warpack, so name one with --warpack: {error}")
    programs = (json.loads(message).get("executable") for message in messages.splitlines())
    return next(Path(program) for program in programs if program and Path(program).name == "warpack")


def warm_up_gpu(context: Context) -> None:
    """Fills the caches of built kernels, which only a machine's first runs find empty."""
    # A fault will show again, by name, in the measurements.
    with suppress(Failure):
        context.launcher.run([[str(context.warpack), "devices", "--prepare"]])


def measure_tree(context: Context, part: str, tree: Path) -> None:
    entrants = context.available(contenders.on_trees(context.has_gpu)) if part == "tree" else []
    if part == "tree" and not entrants:
        return
    copies = context.scratch / "copy"
    if not tree.is_relative_to(context.scratch.parent):
        copies.mkdir()
        if subprocess.run(["cp", "-a", tree, copies]).returncode:
            sys.exit(f"cannot copy {tree} to {context.scratch.parent}")
        tree = copies / tree.name
    if entrants:
        Race(context, part, tree.name, tree).run(entrants)
    else:
        first_runs.measure(context, tree)
    context.workers.delete(copies)


def measure_part(context: Context, part: str, chosen: argparse.Namespace) -> None:
    if part in ("tree", "first-runs"):
        measure_tree(context, part, chosen.tree)
        return
    if part == "sizes":
        wanted = [size for size in sizes.SIZES if chosen.smallest <= size <= chosen.largest]
        sizes.measure(context, chosen.tree, wanted, chosen.series, not chosen.no_sizes_zstd)
        return
    directory = chosen.corpus or context.scratch / "corpus"
    files = corpus.prepare(context, directory, chosen.kinds, chosen.mib, chosen.corpus_tree)
    if part == "files":
        for file in files:
            Race(context, part, file.name, file).run(context.available(contenders.ON_FILES))
    elif part == "levels":
        for file in (file for file in files if file.name in corpus.GENERAL_KINDS):
            Race(context, part, file.name, file).run(context.available(contenders.at_levels(context.has_gpu)))
    elif part == "resident":
        resident.measure_gpu(context, files, chosen.gpu_peers)
    else:
        resident.measure_core(context, files)


def stop_on_signals() -> None:
    """Unwinding is what empties the scratch directory, so a second signal must not cut that short."""

    def stop(_number: int, _frame: object) -> None:
        ignore_interrupts()
        raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)


def main() -> int:
    chosen = options.parse(__doc__)
    warpack = chosen.warpack or build_warpack()
    chosen.out.mkdir(parents=True, exist_ok=True)
    stop_on_signals()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="warpack-bench-", dir=chosen.scratch)))
        workers = stack.enter_context(closing(Workers()))
        launcher = stack.enter_context(closing(Launcher(chosen.timeout)))
        results = Results(machine.describe(warpack, launcher))
        context = Context(
            warpack=warpack,
            has_gpu=results.machine["GPU"] != machine.NO_GPU,
            scratch=scratch,
            runs=chosen.runs,
            slow_seconds=chosen.slow,
            only=chosen.only,
            launcher=launcher,
            workers=workers,
            results=results,
            results_path=chosen.out / "results.json",
        )
        context.save()
        print(f"{results.machine['cores']} cores, GPU: {results.machine['GPU']}", flush=True)
        if context.has_gpu and {"tree", "first-runs", "files", "levels", "sizes"} & set(chosen.parts):
            warm_up_gpu(context)
        for part in chosen.parts:
            began = time.monotonic()
            measure_part(context, part, chosen)
            print(f"{part} took {time.monotonic() - began:.0f} s", flush=True)
    report.write(results, chosen.out)
    return 1 if results.failures() else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("stopped; report.py draws what results.json holds so far")
