"""Digesting, comparing and deleting a tree or a single file, on every core."""

import hashlib
import multiprocessing
import os
import signal
import stat
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

PIECE_BYTES = 16 << 20
BATCH_BYTES = 16 << 20
# Opening a file costs about as much as digesting this many bytes.
BYTES_PER_OPENING = 32 << 10

Item = TypeVar("Item")
Answer = TypeVar("Answer")
# Each entry's path, with its type and its link target or the digests of its content.
Manifest = dict[str, str]


def walk(root: Path, open_directories: bool = False) -> Iterator[tuple[str, os.stat_result]]:
    """Yields `root` and all under it, in a fixed order with parents first."""
    pending = [str(root)]
    while pending:
        path = pending.pop()
        status = os.lstat(path)
        yield path, status
        if stat.S_ISDIR(status.st_mode):
            if open_directories:
                os.chmod(path, 0o700)
            pending += [f"{path}/{name}" for name in sorted(os.listdir(path), reverse=True)]


def content_bytes(root: Path) -> int:
    """Counts hard links once."""
    files = {(status.st_dev, status.st_ino): status for _, status in walk(root) if stat.S_ISREG(status.st_mode)}
    return sum(status.st_size for status in files.values())


def first_difference(expected: Manifest, found: Manifest) -> str | None:
    for path, description in expected.items():
        if found.get(path) != description:
            return f"{path} {'differs' if path in found else 'is missing'}"
    return next((f"{path} is extra" for path in found if path not in expected), None)


def digest_pieces(pieces: list[tuple[str, int]]) -> list[str]:
    digests = []
    for path, start in pieces:
        digest = hashlib.sha256()
        with open(path, "rb", buffering=0) as file:
            file.seek(start)
            while file.tell() < start + PIECE_BYTES and (data := file.read(256 << 10)):
                digest.update(data)
        digests.append(digest.hexdigest())
    return digests


def unlink_all(paths: list[str]) -> list[None]:
    for path in paths:
        os.unlink(path)
    return []


def ignore_interrupts() -> None:
    """A pool whose workers die while it shuts down can wait for ever."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)


class Workers:
    def __init__(self) -> None:
        # Processes, since threads would queue for the interpreter on small files.
        context = multiprocessing.get_context("spawn")
        self.pool = ProcessPoolExecutor(len(os.sched_getaffinity(0)), context, ignore_interrupts)

    def manifest(self, root: Path, link_prefix: str = "") -> Manifest:
        """Paths start at the name of `root`. `link_prefix` is dropped from the targets of links."""
        parent = f"{root.parent}/"
        manifest, pieces = {}, []
        for path, status in walk(root):
            description = stat.filemode(status.st_mode)[0]
            if stat.S_ISLNK(status.st_mode):
                description += os.readlink(path).removeprefix(link_prefix)
            elif stat.S_ISREG(status.st_mode):
                starts = range(0, status.st_size, PIECE_BYTES)
                pieces += [((path, start), min(PIECE_BYTES, status.st_size - start)) for start in starts]
            manifest[path.removeprefix(parent)] = description
        for ((path, _), _), digest in zip(pieces, self._share_out(digest_pieces, pieces), strict=True):
            manifest[path.removeprefix(parent)] += digest
        return manifest

    def digest(self, file: Path) -> str:
        return self.manifest(file)[file.name]

    def delete(self, root: Path) -> None:
        if not os.path.lexists(root):
            return
        entries = list(walk(root, open_directories=True))
        self._share_out(unlink_all, [(path, s.st_size) for path, s in entries if not stat.S_ISDIR(s.st_mode)])
        for path, status in reversed(entries):
            if stat.S_ISDIR(status.st_mode):
                os.rmdir(path)

    def close(self) -> None:
        self.pool.shutdown(cancel_futures=True)

    def _share_out(self, work: Callable[[list[Item]], list[Answer]], sized: list[tuple[Item, int]]) -> list[Answer]:
        batches: list[list[Item]] = [[]]
        filled = 0
        for item, size in sized:
            if filled >= BATCH_BYTES:
                batches.append([])
                filled = 0
            batches[-1].append(item)
            filled += size + BYTES_PER_OPENING
        if len(batches) == 1:
            return work(batches[0])
        return [answer for answers in self.pool.map(work, batches) for answer in answers]
