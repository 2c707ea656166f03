"""Times nvCOMP and StreamLZ on files that are already in a GPU's memory.

`gpu_peers.py PEER FILE [PEER FILE]...` prints a line of JSON for each pair: the median of 5 runs after a warm-up, with
the round trip checked. It is a process of its own, so that a peer's crash ends nothing else.
"""

import ctypes as c
import importlib.util
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from gpu_peer_settings import NO_CUDA, NVCOMP, STREAMLZ


class Result(NamedTuple):
    packed_bytes: int
    encode_seconds: float
    decode_seconds: float
    scratch_bytes: int


class Options(c.Structure):
    _fields_ = [("words", c.c_int * 16)]


def median_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(6):
        torch.cuda.synchronize()
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def device_bytes(count: int) -> torch.Tensor:
    return torch.full((max(count, 1),), 0xA5, dtype=torch.uint8, device="cuda")


def run_nvcomp(name: str, data: torch.Tensor, back: torch.Tensor) -> Result:
    codec, chunk, encode_words, decode_words = NVCOMP[name]
    package = importlib.util.find_spec("nvidia.libnvcomp")
    assert package and package.submodule_search_locations
    root = package.submodule_search_locations[0]
    library = c.CDLL(f"{root}/lib64/libnvcomp.so.6")

    def call(function: str, *args: Any) -> None:
        plain = [
            c.c_void_p(a.data_ptr()) if torch.is_tensor(a) else c.c_size_t(a) if isinstance(a, int) else a for a in args
        ]
        if status := getattr(library, f"nvcompBatched{codec}{function}")(*plain):
            raise RuntimeError(f"{function}: status {status}")

    encode, decode = Options((c.c_int * 16)(*encode_words)), Options((c.c_int * 16)(*decode_words))
    total, count = len(data), len(data) // chunk
    bound, encode_scratch, decode_scratch = c.c_size_t(), c.c_size_t(), c.c_size_t()
    call("CompressGetMaxOutputChunkSize", chunk, encode, c.byref(bound))
    call("CompressGetTempSize", count, chunk, encode, c.byref(encode_scratch), total, None)
    call("DecompressGetTempSize", count, chunk, decode, c.byref(decode_scratch), total, None)
    stride = (bound.value + 255) // 256 * 256
    packed, scratch = device_bytes(stride * count), device_bytes(max(encode_scratch.value, decode_scratch.value))
    index = torch.arange(count, device="cuda")
    inputs, outputs = data.data_ptr() + index * chunk, back.data_ptr() + index * chunk
    slots = packed.data_ptr() + index * stride
    sizes, packed_sizes, back_sizes = torch.full_like(index, chunk), torch.zeros_like(index), torch.zeros_like(index)
    statuses = torch.zeros(count, dtype=torch.int32, device="cuda")
    encode_seconds = median_seconds(
        lambda: call(
            "CompressAsync",
            inputs,
            sizes,
            chunk,
            count,
            scratch,
            len(scratch),
            slots,
            packed_sizes,
            encode,
            statuses,
            None,
        )
    )
    decode_seconds = median_seconds(
        lambda: call(
            "DecompressAsync",
            slots,
            packed_sizes,
            sizes,
            back_sizes,
            count,
            scratch,
            len(scratch),
            outputs,
            decode,
            statuses,
            None,
        )
    )
    return Result(int(packed_sizes.sum()), encode_seconds, decode_seconds, decode_scratch.value)


def run_streamlz(name: str, data: torch.Tensor, back: torch.Tensor) -> Result:
    import streamlz

    packed = device_bytes(len(data) * 5 // 4 + (1 << 20))
    with streamlz.cuda.Compressor() as codec:

        def encode() -> int:
            level = STREAMLZ[name]
            return int(codec.compress_d2d(data.data_ptr(), len(data), packed.data_ptr(), len(packed), level=level))

        encode_seconds, size = median_seconds(encode), encode()
        decode_seconds = median_seconds(
            lambda: codec.decompress_d2d(packed.data_ptr(), size, back.data_ptr(), len(back))
        )
        return Result(size, encode_seconds, decode_seconds, codec.decoder_held_bytes()[0])


def measure(name: str, data: torch.Tensor) -> dict[str, object]:
    back = device_bytes(len(data))
    try:
        result = (run_nvcomp if name in NVCOMP else run_streamlz)(name, data, back)
    except RuntimeError as error:
        # If the error has spoilt the CUDA context, this ends the process before the next peer is blamed.
        torch.cuda.synchronize()
        return {"failure": " ".join(str(error).split()) or repr(error)}
    if not torch.equal(data, back):
        return {"failure": "the round trip differs"}
    return {
        "input_bytes": len(data),
        "packed_bytes": result.packed_bytes,
        "encode_gbps": len(data) / result.encode_seconds / 1e9,
        "decode_gbps": len(data) / result.decode_seconds / 1e9,
        "decoding_scratch_bytes": int(result.scratch_bytes),
    }


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit(NO_CUDA)
    loaded = None
    for name, file in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
        if file != loaded:
            # Whole MiB, so that every chunk is full, and no more than the GiB that `warpack bench` reads.
            whole_mib = min(Path(file).stat().st_size >> 20, 1024)
            loaded, data = file, torch.from_numpy(np.fromfile(file, np.uint8, whole_mib << 20)).cuda()
        print(json.dumps(measure(name, data) if len(data) else {"failure": "the file is under 1 MiB"}), flush=True)


if __name__ == "__main__":
    main()
