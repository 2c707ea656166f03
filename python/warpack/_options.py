"""The types of arguments. Each keyword option is the command's option of that name, and `None` means its default."""

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias, TypedDict

from ._values import Progress

if TYPE_CHECKING:
    from typing import Protocol

    from _typeshed import ReadableBuffer, SupportsRead, SupportsWrite

    class Array(Protocol):
        """NumPy's stubs declare the buffer protocol only for Python 3.12 and later."""

        @property
        def __array_interface__(self) -> dict[str, Any]: ...

    Buffer: TypeAlias = ReadableBuffer | Array
    Readable: TypeAlias = SupportsRead[bytes]
    Writable: TypeAlias = SupportsWrite[bytes]
else:
    Buffer, Readable, Writable = Any, BinaryIO, BinaryIO

AnyPath: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Paths: TypeAlias = AnyPath | Iterable[AnyPath]
Size: TypeAlias = int | str
ProgressCallback: TypeAlias = Callable[[Progress], object]


class HardwareOptions(TypedDict, total=False):
    """The hardware that a job may use, and whether it may use the cloud's credentials for that."""

    instance_role: bool
    threads: int | None
    memory: Size | None
    device_memory: Size | None


class KeyOptions(HardwareOptions, total=False):
    """What opens an archive and finds its bases."""

    passphrase: str | None
    passphrase_file: AnyPath | None
    identity: Paths | None
    base: Paths | None
    temp_dir: AnyPath | None


class OpenOptions(KeyOptions, total=False):
    """The options of `open`."""

    device: str | None
    cache_size: Size | None


class ReadOptions(KeyOptions, total=False):
    """The options of `verify` and `compare`."""

    device: str | None
    select: Paths | None
    exclude: Paths | None
    exclude_vcs: bool


class ExtractOptions(ReadOptions, total=False):
    """The options of `extract`."""

    overwrite: bool
    skip_existing: bool
    strip_components: int
    preserve_all: bool
    numeric_owner: bool
    keep_damaged: bool
    keep_directory_symlink: bool
    max_size: Size | None
    sync: bool


class WriteOptions(HardwareOptions, total=False):
    """The options of `Writer`, `compress` and `torch.save_file`. Those from `directory` on bear only on paths."""

    device: str | None
    codec: str | None
    level: int | None
    block_size: Size | None
    long: bool
    no_dedup: bool
    reproducible: bool | int
    prefix: AnyPath | None
    mtime: float | None
    owner: str | int | None
    group: str | int | None
    verify: bool
    overwrite: bool
    sync: bool
    parity: int | str | None
    passphrase: str | None
    passphrase_file: AnyPath | None
    recipient: Paths | None
    volume_size: Size | None
    temp_dir: AnyPath | None
    directory: AnyPath | None
    exclude: Paths | None
    exclude_vcs: bool
    exclude_caches: bool
    gitignore: bool
    no_recursion: bool
    dereference: bool
    one_file_system: bool
    no_mmap: bool
    sort: bool


class CreateOptions(WriteOptions, total=False):
    """The options of `create`."""

    base: Paths | None
    identity: Paths | None
    checksum: bool
    remove_sources: bool
