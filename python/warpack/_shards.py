"""Finds the safetensors files of one model in an archive, and the wanted tensors in those."""

import posixpath
import re
from collections.abc import Iterable
from typing import Any

from . import _native
from ._errors import CheckpointError, MemberNotFoundError
from ._safetensors import Stored, is_text_map, read_header, read_object
from ._values import Entry

ENDING = ".safetensors"
INDEX = re.compile(r"\.safetensors\.index(\.[^./]+)?\.json$")
SHARD = re.compile(r"(.*)-(\d{5})-of-(\d{5})\.safetensors", re.DOTALL)
MAX_LISTED = 10


class Finder:
    def __init__(self, archive: _native.Archive, notices: list[Any]) -> None:
        self._archive, self._notices = archive, notices

    def tensors(self, member: str | None, keys: Iterable[str] | None) -> list[tuple[_native.Member, Stored]]:
        """The tensors with those keys, or all, each with its file."""
        wanted = None if keys is None else dict.fromkeys(keys)
        found: dict[str, tuple[_native.Member, Stored]] = {}
        for name, promised in self.files(member).items():
            if wanted is not None and promised and wanted.keys().isdisjoint(promised):
                continue
            file = self.open(name)
            tensors = {tensor.key: (file, tensor) for tensor in read_header(name, file)[0]}
            if lacking := [key for key in promised if key not in tensors]:
                raise CheckpointError(f"{name}: lacks the tensor {lacking[0]!r}, which the index puts there")
            if repeated := [key for key in tensors if key in found]:
                raise CheckpointError(f"{name}: the tensor {repeated[0]!r} is in another shard too")
            found.update(tensors)
        if lacking := [key for key in wanted or () if key not in found]:
            raise KeyError(f"the checkpoint has no tensor {_listed(lacking)}")
        return [found[key] for key in (found if wanted is None else wanted)]

    def open(self, name: str) -> _native.Member:
        return self._archive.open_file(name, self._notices)

    def files(self, member: str | None) -> dict[str, list[str]]:
        """The names of the model's files, each with the keys that an index promises in it."""
        entry = Entry._make(self._archive.stat(member or ""))
        if not entry.is_dir():
            return self._of_index(entry.name) if entry.name.endswith(".json") else {entry.name: []}
        prefix = f"{entry.name}/".lstrip("/")
        names = [name for name in self._archive.names() if name.startswith(prefix)]
        models = {name: self._of_index(name) for name in names if INDEX.search(name)}
        indexed = {name for files in models.values() for name in files}
        for name in names:
            if name.endswith(ENDING) and name not in indexed:
                shards = _shards_beside(name)
                models[next(iter(shards))] = shards
                indexed.update(shards)
        if not models:
            raise MemberNotFoundError(f"no file in {prefix or 'the archive'} ends in {ENDING}; name one with `member`")
        if len(models) > 1:
            raise ValueError(f"the archive has several models; choose one with `member`: {_listed(list(models))}")
        return models.popitem()[1]

    def _of_index(self, name: str) -> dict[str, list[str]]:
        file = self.open(name)
        places = read_object(name, file, 0, file.size).get("weight_map")
        if not places or not is_text_map(places):
            raise CheckpointError(f"{name}: has no `weight_map` from keys to the names of files")
        files: dict[str, list[str]] = {}
        for key, place in places.items():
            files.setdefault(posixpath.normpath(posixpath.join(posixpath.dirname(name), place)), []).append(key)
        return dict(sorted(files.items()))


def _shards_beside(name: str) -> dict[str, list[str]]:
    """All the files of the set that `name` is numbered in, whether or not they are there."""
    match = SHARD.fullmatch(name)
    if not match or not 1 <= int(match[2]) <= int(match[3]):
        return {name: []}
    return {f"{match[1]}-{number:05}-of-{match[3]}{ENDING}": [] for number in range(1, int(match[3]) + 1)}


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:MAX_LISTED])) + (", ..." if len(names) > MAX_LISTED else "")
