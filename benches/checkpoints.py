"""Measures the installed Python package on a bfloat16 checkpoint and an NVIDIA GPU, beside safetensors."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import safetensors.torch
import torch

import warpack
import warpack.torch

T = TypeVar("T")
Tensors = dict[str, torch.Tensor]

WIDTH, INNER = 2048, 8192
RAW_THREADS, RAW_CHUNK = 16, 8 << 20


def model(size: float) -> Tensors:
    """The layers of a transformer, with normally distributed weights."""
    torch.manual_seed(0)
    shapes = dict.fromkeys("qkvo", (WIDTH, WIDTH)) | {"norm": (1, WIDTH)}
    shapes |= {"gate": (INNER, WIDTH), "up": (INNER, WIDTH), "down": (WIDTH, INNER)}
    layers = max(1, round(size / sum(2 * rows * columns for rows, columns in shapes.values())))
    return {
        f"layers.{layer}.{name}": (0.02 * torch.randn(shape, device="cuda")).bfloat16()
        for layer in range(layers)
        for name, shape in shapes.items()
    }


def timed(step: Callable[[], T]) -> tuple[float, T]:
    torch.cuda.synchronize()
    start = time.perf_counter()
    result = step()
    torch.cuda.synchronize()
    return time.perf_counter() - start, result


def raw_reader(path: Path) -> Callable[[], Tensors]:
    """The limit: the file as it is, through buffers that are pinned beforehand, with no check."""
    size = path.stat().st_size
    buffers = [torch.empty(RAW_CHUNK, dtype=torch.uint8, pin_memory=True) for _ in range(RAW_THREADS)]

    def read() -> Tensors:
        target = torch.empty(size, dtype=torch.uint8, device="cuda")

        def read_share(number: int) -> None:
            with path.open("rb", buffering=0) as file, torch.cuda.stream(torch.cuda.Stream()):
                for offset in range(number * RAW_CHUNK, size, RAW_THREADS * RAW_CHUNK):
                    length = os.preadv(file.fileno(), [buffers[number].numpy()], offset)
                    target[offset : offset + length].copy_(buffers[number][:length])

        with ThreadPoolExecutor(RAW_THREADS) as pool:
            list(pool.map(read_share, range(RAW_THREADS)))
        return {}

    return read


def load_in_this_process(loader: str, directory: Path, loads: int) -> None:
    """Prints each load's time and the GPU's share of it. CUDA has started before the first, as it has in a program."""
    raw, packed = directory / "m.safetensors", directory / "m.wpk"
    torch.zeros(1, device="cuda")
    steps: dict[str, Callable[[], Tensors]] = {
        "safetensors": lambda: safetensors.torch.load_file(raw, device="cuda"),
        "warpack": lambda: warpack.torch.load_file(packed, "cuda"),
        "warpack, route gpu": lambda: warpack.torch.load_file(packed, "cuda", route="gpu"),
        "warpack, route host": lambda: warpack.torch.load_file(packed, "cuda", route="host"),
    }
    step = steps.get(loader) or raw_reader(raw)
    results, kept = [], []
    for number in range(loads):
        seconds, tensors = timed(step)
        route = warpack.torch.last_route()
        results.append((seconds, route.gpu_bytes / sum(route) if route else 0))
        kept += [tensors] if number in (0, loads - 1) else []
        # Each load allocates its memory anew.
        del tensors
        torch.cuda.empty_cache()
    if loader.startswith("warpack"):
        right = steps["safetensors"]()
        if not all(torch.equal(tensors[key], right[key]) for tensors in kept for key in right):
            sys.exit(f"{loader} has loaded wrong tensors")
    print(json.dumps(results))


def race_saves(tensors: Tensors, directory: Path, runs: int) -> None:
    times: dict[str, list[float]] = {"m.safetensors": [], "m.wpk": []}
    for _ in range(runs + 1):
        for name in times:
            (directory / name).unlink(missing_ok=True)
        times["m.safetensors"].append(
            timed(lambda: safetensors.torch.save_file(tensors, directory / "m.safetensors"))[0]
        )
        times["m.wpk"].append(timed(lambda: warpack.torch.save_file(tensors, directory / "m.wpk"))[0])
    raw_size, size = ((directory / name).stat().st_size for name in times)
    print(f"{raw_size / 1e9:.2f} GB in {len(tensors)} tensors, and {size / raw_size:.3f} of that as an archive")
    for label, part in (("first", slice(1)), ("later", slice(1, None))):
        theirs, ours = (statistics.median(seconds[part]) for seconds in times.values())
        print(f"save_file, {label}: {ours:.3f} s against {theirs:.3f} s; speed {theirs / ours:.2f}", flush=True)


def race_loads(loaders: list[str], directory: Path, runs: int) -> None:
    results: dict[str, list[list[list[float]]]] = {loader: [] for loader in loaders}
    for _ in range(runs):
        for loader in loaders:
            command = [sys.executable, __file__, "--scratch", str(directory), "--child", loader]
            results[loader].append(json.loads(subprocess.check_output(command)))
    size = (directory / "m.safetensors").stat().st_size
    for label, part in (("first", slice(1)), ("second", slice(1, 2)), ("later", slice(2, None))):
        peer = None
        for loader, processes in results.items():
            loads = [load for process in processes for load in process[part]]
            seconds, share = map(statistics.median, zip(*loads, strict=True))
            peer = peer or seconds
            figures = f"{seconds:.3f} s, {size / seconds / 1e9:.1f} GB/s; speed {peer / seconds:.2f}"
            print(f"{label} load, {loader}: {figures}; {share:.0%} decoded on the GPU")


def report_kept_memory(archive: Path) -> None:
    def free() -> int:
        torch.cuda.empty_cache()
        return int(torch.cuda.mem_get_info()[0])

    before = free()
    warpack.torch.load_file(archive, "cuda", route="gpu")
    print(f"kept on the GPU after a load: {(before - free()) / 2**20:.0f} MiB")


def main() -> None:
    loaders = ["safetensors", "warpack", "warpack, route gpu", "warpack, route host", "raw file, pinned"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=4)
    parser.add_argument("--runs", type=int, default=3, help="processes for each way to load, and later saves")
    parser.add_argument("--scratch", type=Path, default=Path("/dev/shm"))
    parser.add_argument("--child", choices=loaders, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return load_in_this_process(options.child, options.scratch, loads=6)
    print(
        f"{torch.cuda.get_device_name()}, {len(os.sched_getaffinity(0))} cores, safetensors {safetensors.__version__}"
    )
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        race_saves(model(options.gigabytes * 1e9), Path(scratch), options.runs)
        warpack.release()
        race_loads(loaders, Path(scratch), options.runs)
        report_kept_memory(Path(scratch) / "m.wpk")


if __name__ == "__main__":
    main()
