"""Offers an open archive, which reads like a file system."""

import io
import os
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Self, Unpack

from . import _native
from ._errors import MemberNotFoundError
from ._files import PATH_OPTIONS, absolute, anchored, is_path, is_seekable, path_behind, shown, source_of
from ._member import MemberFile, SharedArchive
from ._options import AnyPath, OpenOptions, Paths, Readable
from ._reports import Notices
from ._values import Entry


class Archive:
    """An archive that is open for reading. `warpack.open` makes one.

    Any number of threads may use it at once, and so may the child of a `fork`. A pickle holds its path and its options,
    with a `passphrase` if that was given as text, and opens whatever is then at that path.

    A name may start with `./` or `/`. If several entries have one name, the last counts. `read` and `open` follow
    symbolic links, but never out of the archive.
    """

    def __init__(self, archive: AnyPath | Readable, **options: Unpack[OpenOptions]) -> None:
        # Bases and volumes are opened later, perhaps after a change of directory.
        origin = absolute(archive) if is_path(archive) else archive
        self._origin = path_behind(archive) or origin
        self._options = {name: anchored(value) if name in PATH_OPTIONS else value for name, value in options.items()}
        source = source_of(origin)
        if not is_path(archive) and not is_seekable(archive):
            raise io.UnsupportedOperation("open() needs a file that can seek; extract() and verify() take any")
        with Notices() as notices:
            try:
                native = _native.Archive(source, self._options, notices.rows)
            except OSError as error:
                if is_path(archive) and error.filename == self._origin:
                    error.filename = os.fspath(archive)
                raise
            native.report_new_notices(notices.rows)
        self._shared: SharedArchive | None = SharedArchive(native)

    def names(self) -> list[str]:
        """The names of all entries, directories too, in the archive's order."""
        return self._in_process().names()

    def entries(self) -> list[Entry]:
        """All entries, in the archive's order."""
        return list(map(Entry._make, self._in_process().entries()))

    def stat(self, name: AnyPath, *, follow_symlinks: bool = False) -> Entry:
        """The entry of that name. A directory that only the names of other entries imply has one too."""
        native, name = self._in_process(), os.fsdecode(name)
        return Entry._make(native.stat(native.canonicalize(name) if follow_symlinks else name))

    def scandir(self, name: AnyPath = "") -> list[Entry]:
        """The entries directly in a directory, sorted by name."""
        return list(map(Entry._make, self._in_process().read_dir(os.fsdecode(name))))

    def read(self, name: AnyPath) -> bytes:
        """The whole content of a file. A large one is decoded on all threads."""
        native = self._in_process()
        with Notices() as notices:
            member = native.open_file(os.fsdecode(name), notices.rows)
            data = member.read(0, member.size)
            native.report_new_notices(notices.rows)
        return data

    def open(self, name: AnyPath) -> MemberFile:
        """Opens a file for reading. It can seek, and decodes only the blocks that are read."""
        return MemberFile(self._open(), os.fsdecode(name))

    def contents(self, select: Paths | None = None, *, exclude: Paths | None = None) -> Iterator[tuple[Entry, bytes]]:
        """Yields each regular file with its content, in order, while other threads decode the later ones.

        `select` takes names or globs, each with its subtree, and `exclude` patterns in gitignore syntax. At the first
        damaged file it raises `DamagedError`. It goes through the whole index, so `read` is quicker for a few files.
        """
        return _contents(self._in_process(), {"select": select, "exclude": exclude})

    def close(self) -> None:
        """Closes the archive, but not a file object that it was given. Files and iterators of it stay usable."""
        self._shared = None

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self._shared is None

    def __enter__(self) -> Self:
        self._open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries())

    def __contains__(self, name: AnyPath) -> bool:
        try:
            self.stat(name)
        except MemberNotFoundError:
            return False
        return True

    def __reduce__(self) -> tuple[Callable[..., "Archive"], tuple[Any, ...]]:
        self._open()
        return _unpickle, (self._origin, self._options)

    def __repr__(self) -> str:
        return f"<warpack.Archive {shown(self._origin)}{' (closed)' if self.closed else ''}>"

    def _open(self) -> SharedArchive:
        shared = self._shared
        if shared is None:
            raise ValueError("the archive is closed")
        return shared

    def _in_process(self) -> _native.Archive:
        return self._open().native()


def open(archive: AnyPath | Readable, **options: Unpack[OpenOptions]) -> Archive:
    """Opens an archive by its index, from a path or from the whole of a binary file object that can seek."""
    return Archive(archive, **options)


def _unpickle(origin: AnyPath | Readable, options: OpenOptions) -> Archive:
    return Archive(origin, **options)


def _contents(native: _native.Archive, selection: dict[str, object]) -> Iterator[tuple[Entry, bytes]]:
    reading, make_entry = native.contents(selection, []), Entry._make
    # `Entry` lives for ever, so at the latest this runs at exit, while the job's threads can still call into Python.
    close = weakref.finalize(Entry, reading.close)
    try:
        while True:
            with Notices() as notices:
                files = reading.next_files(notices.rows)
            if files is None:
                return
            for row, data in files:
                yield make_entry(row), data
    finally:
        close()
