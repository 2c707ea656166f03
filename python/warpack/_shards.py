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
SET = re.compile(r"(.*)-\*-of-(\d{5})\.safetensors", re.DOTALL)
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
        if member and (whole_set := SET.fullmatch(member)):
            return _shards_beside(f"{whole_set[1]}-00001-of-{whole_set[2]}{ENDING}")
        place = self._archive.canonicalize(member or "")
        if member and not Entry._make(self._archive.stat(place)).is_dir():
            # A link keeps its own name, since its ending and its neighbours are what count.
            return self._of_index(member) if member.endswith(".json") else {member: []}
        prefix = f"{place}/".lstrip("/")
        names = [name for name in self._archive.names() if name.startswith(prefix) and _may_be_model(name)]
        # A model's directory often holds others too, such as `original/` or `checkpoint-500/`.
        directories = {posixpath.dirname(name) for name in names}
        top = min(directories, key=len, default="")
        if all(f"{directory}/".startswith(f"{top}/".lstrip("/")) for directory in directories):
            names = [name for name in names if posixpath.dirname(name) == top]
        models = self._models(names)
        if not models:
            raise MemberNotFoundError(f"no file in {prefix or 'the archive'} ends in {ENDING}; name one with `member`")
        if len(models) > 1:
            raise ValueError(f"the archive has several models; choose one with `member`: {_listed(list(models))}")
        return models.popitem()[1]

    def _models(self, names: list[str]) -> dict[str, dict[str, list[str]]]:
        """The files of each model among `names`, by the `member` that chooses it."""
        models = {name: self._of_index(name) for name in names if INDEX.search(name)}
        indexed = {name for files in models.values() for name in files}
        for name in names:
            if name.endswith(ENDING) and name not in indexed:
                shards = _shards_beside(name)
                models[SHARD.sub(rf"\1-*-of-\3{ENDING}", name) if len(shards) > 1 else name] = shards
                indexed.update(shards)
        return models

    def _of_index(self, name: str) -> dict[str, list[str]]:
        file = self.open(name)
        places = read_object(name, file, 0, file.size).get("weight_map")
        if not places or not is_text_map(places):
            raise CheckpointError(f"{name}: has no `weight_map` from keys to the names of files")
        files: dict[str, list[str]] = {}
        for key, place in places.items():
            files.setdefault(posixpath.normpath(posixpath.join(posixpath.dirname(name), place)), []).append(key)
        return dict(sorted(files.items()))


def _may_be_model(name: str) -> bool:
    """Hidden files, such as macOS's `._model.safetensors`, and a Hugging Face cache's marks of absence are none."""
    is_hidden = posixpath.basename(name).startswith(".") or "/.no_exist/" in f"/{name}"
    return not is_hidden and (name.endswith(ENDING) or INDEX.search(name) is not None)


def _shards_beside(name: str) -> dict[str, list[str]]:
    """All the files of the set that `name` is numbered in, whether or not they are there."""
    match = SHARD.fullmatch(name)
    if not match or not 1 <= int(match[2]) <= int(match[3]):
        return {name: []}
    return {f"{match[1]}-{number:05}-of-{match[3]}{ENDING}": [] for number in range(1, int(match[3]) + 1)}


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:MAX_LISTED])) + (", ..." if len(names) > MAX_LISTED else "")
