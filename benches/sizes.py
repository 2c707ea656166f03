"""The part `sizes`: each device on ever larger files, which shows from what size a GPU pays."""

import itertools
import stat
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from contenders import CREATE, EXTRACT, TAR_ZSTD, VERIFY, WARPACK, Contender
from context import Context
from race import Race
from results import CommandRow, size_text
from trees import walk

SIZES = [10**3, 10**5, 10**7, 10**8, 3 * 10**8, 10**9, 3 * 10**9, 10**10, 3 * 10**10]
MOST_RUNS = 25


class Series(NamedTuple):
    operation: str
    level: int
    threads: int | None

    @property
    def title(self) -> str:
        return f"{self.operation}, level {self.level}" + (f", {self.threads} threads" if self.threads else "")

    def rows(self, rows: list[CommandRow]) -> dict[str, dict[int, CommandRow]]:
        """This series' usable rows, by warpack's device or the peer's name, and then by rising size."""
        found: dict[str, dict[int, CommandRow]] = {}
        for row in sorted(rows, key=lambda row: row.input_bytes):
            if row.part == "sizes" and row.usable and (row.operation, row.level, row.threads) == self:
                found.setdefault(row.device or row.tool, {})[row.input_bytes] = row
        return found


SERIES = {
    "create-3": Series(CREATE, 3, None),
    "create-3-j2": Series(CREATE, 3, 2),
    "create-9": Series(CREATE, 9, None),
    "extract": Series(EXTRACT, 3, None),
    "verify": Series(VERIFY, 3, None),
}


def contenders_for(series_names: list[str], with_zstd: bool) -> list[Contender]:
    """Series that differ only in operation share their contenders, and so their archives."""
    operations: dict[Contender, list[str]] = {}
    for operation, level, threads in (series for name, series in SERIES.items() if name in series_names):
        warpacks = [Contender(WARPACK, level, threads, device) for device in ("cpu", "gpu", "auto")]
        for contender in warpacks + [Contender(TAR_ZSTD, level, threads)] * with_zstd:
            operations.setdefault(contender, []).append(operation)
    return [replace(contender, operations=tuple(timed)) for contender, timed in operations.items()]


def endless_content(tree: Path) -> Iterator[bytes]:
    files = [path for path, status in walk(tree) if stat.S_ISREG(status.st_mode) and status.st_size]
    for path in itertools.cycle(files):
        with open(path, "rb") as file:
            while piece := file.read(1 << 20):
                yield piece


def growing_file(path: Path, tree: Path, sizes: list[int]) -> Iterator[int]:
    """Extends the file to each size in turn, with the content of the tree's files, over and over."""
    pieces, rest = endless_content(tree), b""
    for size in sizes:
        with open(path, "ab") as file:
            while room := size - file.tell():
                piece = rest or next(pieces)
                file.write(piece[:room])
                rest = piece[room:]
        yield size


def measure(context: Context, tree: Path, sizes: list[int], series_names: list[str], with_zstd: bool) -> None:
    contenders = context.available(contenders_for(series_names, with_zstd))
    if not contenders:
        return
    file = context.scratch / "growing"
    for size in growing_file(file, tree, sizes):
        rows = Race(context, "sizes", size_text(size), file, MOST_RUNS).run(contenders)
        fit = {(r.contender, r.operation) for r in rows if r.usable and r.cost.wall_seconds <= context.slow_seconds}
        left = [replace(c, operations=tuple(op for op in c.operations if (c.name, op) in fit)) for c in contenders]
        contenders = [contender for contender in left if contender.operations]
        if not contenders:
            break
    file.unlink(missing_ok=True)
