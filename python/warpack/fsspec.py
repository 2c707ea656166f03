"""Serves the files of an archive to fsspec, and so to pandas, Dask and the rest: `wpk://table.csv::a.wpk`."""

import contextlib
import errno
import os
import uuid
from datetime import UTC, datetime
from typing import Any, Unpack

import fsspec
from fsspec.implementations.local import LocalFileSystem

from ._archive import Archive
from ._files import is_path
from ._member import MemberFile
from ._options import AnyPath, OpenOptions, Readable
from ._values import Entry

_TYPES = {"file": "file", "directory": "directory", "symlink": "link"}


class WarpackFileSystem(fsspec.AbstractFileSystem):
    """A read-only file system of the archive `fo`, which is a path, a URL of fsspec's or a binary file object.

    `target_protocol` and `target_options` are those of the file system that holds it. The other options are those of
    `warpack.open`. Volumes and bases are found only beside a local archive.
    """

    protocol = "wpk"
    root_marker = ""
    # An instance would go on showing an archive that has since been replaced.
    cachable = False

    def __init__(
        self,
        fo: AnyPath | Readable,
        target_protocol: str | None = None,
        target_options: dict[str, Any] | None = None,
        **options: Unpack[OpenOptions],
    ) -> None:
        super().__init__()
        source: Any = fo
        self._version: Any = uuid.uuid4()
        if is_path(fo):
            holder, path = fsspec.url_to_fs(os.fsdecode(fo), protocol=target_protocol, **(target_options or {}))
            source = path if isinstance(holder, LocalFileSystem) else holder.open(path, "rb")
            # An archive in volumes has no file of its own name.
            with contextlib.suppress(FileNotFoundError):
                self._version = holder.ukey(path)
        elif isinstance(fo, fsspec.core.OpenFile):
            source = fo.open()
        self.archive = Archive(source, **options)

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        if isinstance(path, list):
            return [cls._strip_protocol(one) for one in path]
        return super()._strip_protocol(path).lstrip("/")

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        """Describes one entry. A symbolic link to a file counts as that file."""
        return self._info(self.archive.stat(self._strip_protocol(path)))

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        """Describes or names what is directly in a directory, or else the entry itself."""
        entry = self.archive.stat(self._strip_protocol(path))
        entries = self.archive.scandir(entry.name) if entry.is_dir() else [entry]
        return [self._info(found) if detail else found.name for found in entries]

    def modified(self, path: str) -> datetime:
        """The time of the entry's last modification."""
        return datetime.fromtimestamp(self.info(path)["mtime"], UTC)

    def ukey(self, path: str) -> Any:
        """A token that tells this entry from one of the same name in another archive."""
        return fsspec.utils.tokenize(self._fs_token, self._version, self.info(path))

    def close(self) -> None:
        """Closes the archive."""
        self.archive.close()

    def _open(self, path: str, mode: str = "rb", **_: Any) -> MemberFile:
        if mode != "rb":
            self._refuse(path)
        return self.archive.open(self._strip_protocol(path))

    def _refuse(self, path: str, *_: Any, **__: Any) -> None:
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), path)

    mkdir = makedirs = rmdir = _rm = cp_file = _refuse

    def _info(self, entry: Entry) -> dict[str, Any]:
        info: dict[str, Any] = {"name": entry.name, "islink": entry.is_symlink()}
        if entry.is_symlink():
            info["destination"] = entry.target
            # A link to a directory stays a link, so that a walk cannot go round in a circle.
            with contextlib.suppress(OSError):
                found = self.archive.stat(entry.name, follow_symlinks=True)
                entry = found if found.is_file() else entry
        return info | {
            "size": entry.size,
            "type": _TYPES.get(entry.kind, "other"),
            "mode": entry.mode,
            "mtime": entry.mtime,
        }
