"""Reads and writes the header of a safetensors file, and trusts nothing in it."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from . import _native
from ._errors import CheckpointError

MAX_JSON_SIZE = 100_000_000
MAX_DIMENSION = (1 << 63) - 1
METADATA = "__metadata__"

# Each type's bits and its name in PyTorch. Files list later types first, which keeps every tensor aligned.
DTYPES = {
    "BOOL": (8, "bool"),
    "F4": (4, "float4_e2m1fn_x2"),
    "F6_E2M3": (6, None),
    "F6_E3M2": (6, None),
    "U8": (8, "uint8"),
    "I8": (8, "int8"),
    "F8_E5M2": (8, "float8_e5m2"),
    "F8_E4M3": (8, "float8_e4m3fn"),
    "F8_E8M0": (8, "float8_e8m0fnu"),
    "F8_E4M3FNUZ": (8, "float8_e4m3fnuz"),
    "F8_E5M2FNUZ": (8, "float8_e5m2fnuz"),
    "I16": (16, "int16"),
    "U16": (16, "uint16"),
    "F16": (16, "float16"),
    "BF16": (16, "bfloat16"),
    "I32": (32, "int32"),
    "U32": (32, "uint32"),
    "F32": (32, "float32"),
    "C64": (64, "complex64"),
    "F64": (64, "float64"),
    "I64": (64, "int64"),
    "U64": (64, "uint64"),
}


class Stored(NamedTuple):
    """One tensor of a file. `start` counts from the file's start."""

    key: str
    dtype: str
    shape: list[int]
    start: int
    size: int


def read_header(name: str, file: _native.Member) -> tuple[list[Stored], dict[str, str]]:
    """Returns the tensors, which fill the rest of the file exactly, in their order, and the metadata."""
    header_size = int.from_bytes(file.read(0, 8), "little")
    if header_size > file.size - 8:
        raise CheckpointError(f"{name}: not a safetensors file; its header would be longer than the file")
    header = read_object(name, file, 8, header_size)
    metadata = header.pop(METADATA, None)
    metadata = {} if metadata is None else metadata
    if not is_text_map(metadata):
        raise CheckpointError(f"{name}: its metadata is not all text")

    end = 8 + header_size
    tensors = sorted((_stored(name, *item, end) for item in header.items()), key=lambda found: found[-2:])
    for tensor in tensors:
        if tensor.start != end:
            raise CheckpointError(f"{name}: the tensor {tensor.key!r} overlaps another, or follows a gap")
        end += tensor.size
    if end != file.size:
        raise CheckpointError(f"{name}: its header describes {end} bytes, but it has {file.size}")
    return tensors, metadata


def read_object(name: str, file: _native.Member, offset: int, size: int) -> dict[str, Any]:
    """Parses a JSON object that is part of a file."""
    if size > MAX_JSON_SIZE:
        raise CheckpointError(f"{name}: has {size} bytes of JSON, and the limit is {MAX_JSON_SIZE}")
    text = file.read(offset, size)
    try:
        found = json.loads(text.decode("utf-8-sig"), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise CheckpointError(f"{name}: its JSON is not valid: {error}") from None
    if not isinstance(found, dict):
        raise CheckpointError(f"{name}: its JSON is not an object")
    return found


def is_text_map(value: object) -> bool:
    return isinstance(value, Mapping) and all(isinstance(text, str) for item in value.items() for text in item)


def header_for(
    tensors: Iterable[tuple[str, str, list[int], int]], metadata: Mapping[str, str] | None
) -> tuple[bytes, list[str]]:
    """Takes each tensor's key, type, shape and size. Returns the file's start, and the keys in the data's order."""
    ranks = {dtype: -rank for rank, dtype in enumerate(DTYPES)}
    header: dict[str, object] = {} if metadata is None else {METADATA: dict(metadata)}
    keys, end = [], 0
    for key, dtype, shape, size in sorted(tensors, key=lambda tensor: (ranks[tensor[1]], tensor[0])):
        header[key] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end + size]}
        keys.append(key)
        end += size
    text = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > MAX_JSON_SIZE:
        raise ValueError(f"the header would have {len(text)} bytes, and safetensors allows {MAX_JSON_SIZE}")
    return len(text).to_bytes(8, "little") + text, keys


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) != len(pairs):
        raise ValueError("a key is repeated")
    return found


def _stored(name: str, key: str, fields: object, data_start: int) -> Stored:
    subject = f"{name}: the tensor {key!r}"
    match fields:
        case {"dtype": str(dtype), "shape": list(shape), "data_offsets": [start, end]} if all(
            type(number) is int and 0 <= number <= MAX_DIMENSION for number in (*shape, start, end)
        ):
            pass
        case _:
            raise CheckpointError(f"{subject} lacks a valid type, shape or place")
    if dtype not in DTYPES:
        raise CheckpointError(f"{subject} has the unknown type {dtype!r}")
    bits = DTYPES[dtype][0]
    for length in shape:
        # The cap keeps a long list of huge lengths cheap.
        bits = min(bits * length, 1 << 70)
    if bits != 8 * (end - start):
        raise CheckpointError(f"{subject} has {end - start} bytes, which does not match its shape and type")
    return Stored(key, dtype, shape, data_start + start, end - start)
