"""shared-data.md, "Base list": finds the archive that has a base's identity."""

import os
import stat
from typing import BinaryIO

from .archive import Archive
from .base_list import Base, MissingBase
from .container import read_archive
from .fields import Refused, require

# An archive may have more bases than a process may have open files.
MAX_OPEN = 64


def open_regular(path: str) -> BinaryIO:
    """Looks before it opens, since opening a FIFO may wait for ever, and opening a device may act on it."""
    require(stat.S_ISREG(os.stat(path).st_mode), "it is not a regular file")
    # The file may be replaced in between, so the opening does not wait, and its result is checked again.
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise Refused("it is not a regular file")
    return open(descriptor, "rb")


def open_base(path: str) -> Archive:
    """Only its stored bytes will be read, so it gets no way to find its own bases."""
    file = open_regular(path)
    try:
        return read_archive(file)
    except BaseException:
        file.close()
        raise


class Bases:
    """Opens a base only when a run uses it, since the others need not exist."""

    def __init__(self, archive_path: str) -> None:
        self.directory = os.path.dirname(os.path.realpath(archive_path))
        self.given: dict[bytes, str] = {}
        self.opened: dict[bytes, Archive] = {}

    def give(self, path: str) -> None:
        """A given archive is used in place of whatever has the base's name."""
        archive = open_base(path)
        archive.file.close()
        self.given[archive.identity] = path

    def find(self, base: Base) -> Archive:
        if base.identity not in self.opened:
            if len(self.opened) == MAX_OPEN:
                self.close()
            self.opened[base.identity] = self.open(base)
        return self.opened[base.identity]

    def open(self, base: Base) -> Archive:
        try:
            archive = open_base(self.given.get(base.identity, os.path.join(self.directory, os.fsdecode(base.name))))
        except Refused as refusal:
            raise MissingBase(base, str(refusal)) from None
        except OSError as error:
            raise MissingBase(base, error.strerror or str(error)) from None
        if archive.identity != base.identity:
            archive.file.close()
            raise MissingBase(base, "it has another identity")
        return archive

    def close(self) -> None:
        while self.opened:
            self.opened.popitem()[1].file.close()
