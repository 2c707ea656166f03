"""shared-data.md, "Base list": finds the archive that has a base's identity."""

import os

from .archive import Archive
from .base_list import Base, MissingBase
from .container import read_archive
from .envelope import Keys, Locked
from .fields import Refused
from .volumes import open_archive

# An archive may have more bases than a process may have open files.
MAX_OPEN = 64


def open_base(path: str, keys: Keys) -> Archive:
    """Only its stored bytes will be read, so it gets no way to find its own bases."""
    file = open_archive(path)
    try:
        return read_archive(file, keys=keys)
    except BaseException:
        file.close()
        raise


class Bases:
    """Opens a base only when a run uses it, since the others need not exist."""

    def __init__(self, archive_path: str, keys: Keys | None = None) -> None:
        self.keys = keys or Keys()
        self.directory = os.path.dirname(os.path.realpath(archive_path))
        self.given: dict[bytes, str] = {}
        self.opened: dict[bytes, Archive] = {}

    def give(self, path: str) -> None:
        """A given archive is used in place of whatever has the base's name."""
        archive = open_base(path, self.keys)
        archive.file.close()
        self.given[archive.identity] = path

    def find(self, base: Base) -> Archive:
        if base.identity not in self.opened:
            if len(self.opened) == MAX_OPEN:
                self.close()
            self.opened[base.identity] = self.open(base)
        return self.opened[base.identity]

    def open(self, base: Base) -> Archive:
        path = self.given.get(base.identity, os.path.join(self.directory, os.fsdecode(base.name)))
        try:
            archive = open_base(path, self.keys)
        except (Refused, Locked) as failure:
            raise MissingBase(base, str(failure)) from None
        except OSError as error:
            raise MissingBase(base, error.strerror or str(error)) from None
        if archive.identity != base.identity:
            archive.file.close()
            raise MissingBase(base, "it has another identity")
        return archive

    def close(self) -> None:
        while self.opened:
            self.opened.popitem()[1].file.close()
