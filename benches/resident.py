"""The parts `resident` and `core`: codecs on data that is already in the memory of a GPU, or of one CPU core."""

import json
import re
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from commands import Failure
from context import Context
from corpus import ARRAY_KINDS, GENERAL_KINDS
from gpu_peer_settings import NO_CUDA, NVCOMP
from machine import missing_packages
from results import CodecRow

# Values for the fields of a CodecRow.
Figures = dict[str, Any]


class Case(NamedTuple):
    codec: str
    level: int
    kinds: list[str]

    @property
    def name(self) -> str:
        return f"warpack lz {self.level}" if self.codec == "lz" else f"warpack {self.codec}"


CASES = [
    *(Case("lz", level, GENERAL_KINDS) for level in (1, 3, 9)),
    Case("huffman", 3, ["table"]),
    Case("symbols", 3, ["comments"]),
    Case("auto", 3, ARRAY_KINDS),
]


def record(context: Context, part: str, file: Path, name: str, figures: Figures) -> None:
    row = CodecRow(part, file.name, name, **figures)
    context.results.codecs.append(row)
    context.save()
    if row.failure:
        print(f"FAILED {', '.join(row.key)}: {row.failure}", flush=True)
    else:
        speeds = f"encode {row.encode_gbps:8.3f} GB/s, decode {row.decode_gbps:8.3f}"
        print(f"{row.input:9} {name:18} ratio {row.ratio:7.3f}, {speeds}", flush=True)


def attempt(measure: Callable[[], Figures]) -> Figures:
    try:
        return measure()
    except Failure as failure:
        return {"failure": str(failure)}


def warpack_figures(context: Context, file: Path, case: Case, *engine: str) -> Figures:
    command = [str(context.warpack), "bench", "--json", f"--codec={case.codec}", f"--level={case.level}", *engine]
    answer = json.loads(context.launcher.run([[*command, str(file)]]).output)
    return {
        "input_bytes": answer["size"],
        "packed_bytes": answer["compressed_size"],
        "encode_gbps": answer["resident"]["encode_gbps"],
        "decode_gbps": answer["resident"]["decode_gbps"],
        "host_to_host_gbps": [answer["host_to_host"][speed] for speed in ("encode_gbps", "decode_gbps")],
        "decoding_scratch_bytes": answer["decoding_scratch"],
    }


def zstd_figures(context: Context, file: Path, level: int) -> Figures:
    outcome = context.launcher.run([["zstd", "-q", f"-b{level}", "-i1", "-T1", str(file)]])
    printed = outcome.output + outcome.errors
    figures = re.search(r"(\d+) \([\d.]+\) +([\d.]+) MB/s +([\d.]+) MB/s", printed)
    # zstd checks its own round trip, but only warns.
    if not figures or "WARNING" in printed:
        raise Failure(f"zstd printed: {' '.join(printed.split())[:300]}")
    return {
        "input_bytes": file.stat().st_size,
        "packed_bytes": int(figures[1]),
        "encode_gbps": float(figures[2]) / 1e3,
        "decode_gbps": float(figures[3]) / 1e3,
    }


def measure_core(context: Context, files: list[Path]) -> None:
    head = context.scratch / "head"
    for file in files:
        for case in (case for case in CASES if file.name in case.kinds):
            with open(file, "rb") as whole:
                head.write_bytes(whole.read((16 if case.level == 9 else 64) << 20))
            if context.admits(case.name, []):
                figures = attempt(partial(warpack_figures, context, head, case, "--device=cpu", "-j1"))
                record(context, "core", file, case.name, figures)
            peer = f"zstd {case.level}"
            if case.codec in ("lz", "auto") and context.admits(peer, [] if shutil.which("zstd") else ["zstd"]):
                record(context, "core", file, peer, attempt(partial(zstd_figures, context, head, case.level)))
    head.unlink(missing_ok=True)


def measure_gpu(context: Context, files: list[Path], peers: list[str]) -> None:
    for file in files:
        for case in CASES:
            if file.name in case.kinds and context.admits(f"{case.name} gpu", context.missing_gpu()):
                figures = attempt(partial(warpack_figures, context, file, case, "--device=gpu"))
                record(context, "resident", file, case.name, figures)
    peers = [peer for peer in peers if context.admits(peer, missing_for_peer(peer))]
    jobs = [(peer, file) for file in files for peer in peers]
    while jobs:
        run_peers(context, jobs)


def missing_for_peer(peer: str) -> list[str]:
    return missing_packages("numpy", "torch", "nvidia.libnvcomp" if peer in NVCOMP else "streamlz")


def run_peers(context: Context, jobs: list[tuple[str, Path]]) -> None:
    """Takes jobs off the list until it is empty or one of them ends the process. They share it, as it starts slowly."""
    script = Path(__file__).with_name("gpu_peers.py")
    command = [sys.executable, str(script), *(str(word) for job in jobs for word in job)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, errors="replace") as process:
        try:
            while jobs and (figures := next_figures(process, context.launcher.timeout)):
                peer, file = jobs.pop(0)
                record(context, "resident", file, peer, figures)
            status = process.wait() if jobs else 0
        finally:
            process.kill()
    if status == NO_CUDA:
        for peer, _ in jobs:
            context.skip(peer, "needs a GPU that torch can use")
        jobs.clear()
    elif jobs:
        peer, file = jobs.pop(0)
        record(context, "resident", file, peer, {"failure": f"it crashed or timed out, with status {status}"})


def next_figures(process: "subprocess.Popen[str]", timeout: float) -> Figures | None:
    assert process.stdout
    watchdog = threading.Timer(timeout, process.kill)
    watchdog.start()
    try:
        # The peers' libraries may print lines of their own.
        return next((json.loads(line) for line in process.stdout if line.startswith('{"')), None)
    finally:
        watchdog.cancel()
