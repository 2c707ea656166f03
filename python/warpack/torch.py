"""Saves PyTorch's tensors as a safetensors file in an archive, and loads them, straight into a GPU if there is one.

Nothing is ever pickled or unpickled.
"""

import ctypes
import itertools
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple, Unpack

import torch

from . import _native
from ._archive import Archive
from ._errors import CheckpointError, DeviceError
from ._options import AnyPath, KeyOptions, ProgressCallback, Readable, Writable, WriteOptions
from ._reports import Notices, native_progress
from ._safetensors import DTYPES, METADATA, Stored, header_for, is_text_map, read_header
from ._shards import Finder
from ._values import Summary
from ._writer import Writer

__all__ = ["Route", "last_route", "load_file", "load_metadata", "save_file"]

_TORCH_DTYPES: dict[str, torch.dtype] = {
    dtype: getattr(torch, name) for dtype, (_, name) in DTYPES.items() if name and hasattr(torch, name)
}
_DTYPE_NAMES = {value: dtype for dtype, value in _TORCH_DTYPES.items()}
_DEVICES_OF_ROUTES = {"auto": None, "gpu": "gpu", "host": "cpu"}
_CHUNK_SIZE = 16 << 20
_of_thread = threading.local()


class Route(NamedTuple):
    """The way that the bytes of a load took."""

    gpu_bytes: int
    """These crossed the bus compressed, and were decoded and checked on the GPU."""
    host_bytes: int
    """These were decoded on the host, or were not compressed."""

    @property
    def name(self) -> Literal["gpu", "host", "mixed"]:
        """`gpu` or `host` if all bytes took that way, and otherwise `mixed`."""
        return "host" if not self.gpu_bytes else "mixed" if self.host_bytes else "gpu"


def last_route() -> Route | None:
    """The route of this thread's last `load_file`, unless that has failed."""
    return getattr(_of_thread, "route", None)


def load_file(
    archive: AnyPath | Readable | Archive,
    device: str | int | torch.device = "cpu",
    *,
    member: AnyPath | None = None,
    keys: Iterable[str] | None = None,
    route: Literal["auto", "gpu", "host"] = "auto",
    progress: ProgressCallback | None = None,
    **options: Unpack[KeyOptions],
) -> dict[str, torch.Tensor]:
    """Loads the tensors with those `keys`, or all, onto `device`. Each block has passed its checksum by then.

    `member` is a safetensors file, the index of a sharded model, shards such as `model-*-of-00003.safetensors`, or a
    directory with one model, which is by default the top one. Models in directories below another's do not count.

    `route` says who decodes for a CUDA device. With `auto` the CPU does until the GPU is ready; `gpu` waits for it, and
    raises `DeviceError` if its memory cannot be shared with OpenCL. `last_route` tells what happened.
    """
    _of_thread.route = None
    if route not in _DEVICES_OF_ROUTES:
        raise ValueError("route is auto, gpu or host")
    target = torch.device(device)
    # PyTorch calls AMD's GPUs `cuda` too.
    is_cuda = target.type == "cuda" and torch.version.cuda is not None
    if route == "gpu" and not is_cuda:
        raise DeviceError(f"only an NVIDIA GPU can decode into its own memory, and {target} is none")
    native = _opened(archive, options)
    with Notices() as notices:
        finder = Finder(native, notices.rows)
        wanted = finder.tensors(_name_of(member), [keys] if isinstance(keys, str) else keys)
        tensors: dict[str, torch.Tensor] = {}
        try:
            for _, stored in wanted:
                tensors[stored.key] = _empty(stored, target if is_cuda else torch.device("cpu"))
            if any(type(tensor) is not torch.Tensor for tensor in tensors.values()):
                raise ValueError("new tensors have no memory, as under FakeTensorMode")
            ordinal = _wait_for(target) if is_cuda else None
            portions = [(file, stored.start, tensors[stored.key].data_ptr(), stored.size) for file, stored in wanted]
            decoder = _DEVICES_OF_ROUTES[route]
            taken = Route(*native.load(portions, ordinal, decoder, native_progress(progress), notices.rows))
            native.report_new_notices(notices.rows)
        except BaseException:
            # The traceback holds this frame, and would keep the memory for as long as the exception lives.
            tensors.clear()
            raise
    _of_thread.route = taken
    return tensors if is_cuda else {key: tensors.pop(key).to(target) for key in list(tensors)}


def load_metadata(
    archive: AnyPath | Readable | Archive, *, member: AnyPath | None = None, **options: Unpack[KeyOptions]
) -> dict[str, str]:
    """The text that was saved with the tensors; of a sharded model, that of the first shard."""
    with Notices() as notices:
        finder = Finder(_opened(archive, options), notices.rows)
        name = next(iter(finder.files(_name_of(member))))
        return read_header(name, finder.open(name))[1]


def save_file(
    tensors: Mapping[str, torch.Tensor],
    archive: AnyPath | Writable | Writer,
    metadata: Mapping[str, str] | None = None,
    *,
    member: AnyPath = "model.safetensors",
    progress: ProgressCallback | None = None,
    **options: Unpack[WriteOptions],
) -> Summary | None:
    """Writes an archive whose one file, `member`, is an ordinary safetensors file, or adds that file to a `Writer`.

    The tensors may be on any device, need not be contiguous, and may share memory. As with `safetensors`, an existing
    file is replaced, unless `overwrite=False`; but that happens only once the new one is whole.
    """
    if not isinstance(tensors, Mapping):
        raise TypeError(f"tensors must be a mapping from keys to tensors, not {type(tensors).__name__}")
    if metadata is not None and not is_text_map(metadata):
        raise TypeError("metadata must be a mapping from text to text")
    header, keys = header_for([_described(key, tensor) for key, tensor in tensors.items()], metadata)
    chunks: Iterator[bytes | memoryview] = itertools.chain([header], _chunks(tensors[key] for key in keys))
    if isinstance(archive, Writer):
        if options or progress:
            raise TypeError("a writer has its own options and progress")
        archive._add_chunks(member, chunks, 0o644, None)
        return None
    options.setdefault("overwrite", True)
    with Writer(archive, progress=progress, **options) as writer:
        writer._add_chunks(member, chunks, 0o644, None)
    return writer.summary


def _name_of(member: AnyPath | None) -> str | None:
    return None if member is None else os.fsdecode(member)


def _opened(archive: AnyPath | Readable | Archive, options: KeyOptions) -> _native.Archive:
    if not isinstance(archive, Archive):
        return Archive(archive, **options)._in_process()
    if options:
        raise TypeError("an open archive has its own options")
    return archive._in_process()


def _empty(stored: Stored, device: torch.device) -> torch.Tensor:
    subject, shape = f"the tensor {stored.key!r}", stored.shape
    if stored.dtype not in _TORCH_DTYPES:
        raise CheckpointError(f"{subject} has the type {stored.dtype}, which this PyTorch lacks")
    if stored.dtype == "F4":
        # PyTorch counts pairs of these.
        if shape[-1] % 2:
            raise CheckpointError(f"{subject} has 4-bit numbers in rows of an odd length")
        shape = [*shape[:-1], shape[-1] // 2]
    try:
        return torch.empty(shape, dtype=_TORCH_DTYPES[stored.dtype], device=device)
    except RuntimeError as error:
        if stored.size:
            raise
        raise CheckpointError(f"{subject} has a shape that PyTorch refuses: {error}") from None


def _wait_for(device: torch.device) -> int:
    """Returns the device's ordinal. PyTorch hands out memory that work on its current stream may still be using."""
    torch.cuda.current_stream(device).synchronize()
    return int(torch.cuda.current_device() if device.index is None else device.index)


def _described(key: str, tensor: torch.Tensor) -> tuple[str, str, list[int], int]:
    if not isinstance(key, str) or key == METADATA:
        raise ValueError(f"{key!r} cannot be the key of a tensor")
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"{key!r} is not a tensor, but {type(tensor).__name__}")
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta:
        raise ValueError(f"the tensor {key!r} is sparse or nested, or has no data")
    if tensor.dtype not in _DTYPE_NAMES:
        raise ValueError(f"the tensor {key!r} has the type {tensor.dtype}, which safetensors lacks")
    dtype, shape = _DTYPE_NAMES[tensor.dtype], list(tensor.shape)
    if dtype == "F4":
        shape = [*shape[:-1], 2 * shape[-1]] if shape else [2]
    return key, dtype, shape, tensor.numel() * tensor.element_size()


def _chunks(tensors: Iterable[torch.Tensor]) -> Iterator[memoryview]:
    """Yields the tensors' bytes. Each chunk is valid until the next is asked for."""
    staging = None
    for tensor in filter(torch.Tensor.numel, tensors):
        dense = tensor.detach().resolve_conj().resolve_neg().contiguous()
        # A dimension of length 1 may have any stride, which a view of another type refuses.
        for part in dense.as_strided([dense.numel()], [1]).view(torch.uint8).split(_CHUNK_SIZE):
            # A lazy tensor, such as one of zeros from autograd, has no address.
            if part.device.type != "cpu" or type(part) is not torch.Tensor or not part.data_ptr():
                if staging is None:
                    staging = torch.empty(_CHUNK_SIZE, dtype=torch.uint8, device="cpu", pin_memory=part.is_cuda)
                part = staging[: len(part)].copy_(part)
            if type(part) is not torch.Tensor or not part.data_ptr():
                raise ValueError("a tensor has no data, as under FakeTensorMode")
            yield memoryview((ctypes.c_char * len(part)).from_address(part.data_ptr()))
