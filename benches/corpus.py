"""The corpus: one file for each kind of data that warpack is for.

comments  TPC-H l_comment strings, one a line
table     TPC-H lineitem rows
source    the source files under some trees, concatenated in path order
binary    the shared libraries under them, likewise
planes    Go positions as 19x19x28 float32 zeros and ones, from random games
weights   normally distributed bfloat16 numbers (synthetic model weights)

`source` and `binary` depend on the machine's files, so compare them only within one run. They may come out short.

Run as `corpus.py FILE MIB TREE...`, it writes the kind that FILE is named after.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from pathlib import Path

from context import Context
from machine import missing_packages

GENERAL_KINDS = ["comments", "table", "source", "binary"]
ARRAY_KINDS = ["planes", "weights"]
KINDS = GENERAL_KINDS + ARRAY_KINDS
SOURCE_SUFFIXES = {".py", ".h", ".hpp", ".cuh", ".c", ".cpp", ".rs", ".js"}
SEED = 1

Pieces = Generator[bytes, None, None]


def lineitem_rows(scale: float) -> Pieces:
    command = ["tpchgen-cli", "-s", str(scale), "--tables", "lineitem", "--stdout"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as generator:
        assert generator.stdout
        try:
            yield from generator.stdout
        finally:
            generator.kill()


def files_under(trees: list[Path], wanted: Callable[[Path], bool]) -> Pieces:
    # A file with many hard links, such as Mesa's driver, would otherwise fill the corpus with copies of itself.
    seen: set[tuple[int, int]] = set()
    for tree in trees:
        for path in sorted(tree.rglob("*")):
            if wanted(path) and not path.is_symlink() and path.is_file() and os.access(path, os.R_OK):
                status = path.stat()
                if (status.st_dev, status.st_ino) not in seen:
                    seen.add((status.st_dev, status.st_ino))
                    yield path.read_bytes()


def pieces_of(kind: str, mib: int, trees: list[Path]) -> Pieces:
    if kind == "comments":
        return (row.split(b"|")[15] + b"\n" for row in lineitem_rows(max(1, mib / 100)))
    if kind == "table":
        return lineitem_rows(max(1, mib / 600))
    if kind == "source":
        return files_under(trees, lambda path: path.suffix in SOURCE_SUFFIXES)
    if kind == "binary":
        # NVIDIA's libraries are mostly GPU code that is compressed already.
        return files_under(trees, lambda path: ".so" in path.suffixes and "nvidia" not in path.parts)
    import corpus_arrays  # Here, because only these two kinds need numpy.

    return corpus_arrays.go_positions(SEED) if kind == "planes" else corpus_arrays.bfloat16_weights(SEED)


def write(path: Path, mib: int, trees: list[Path]) -> None:
    # Renamed into place, so that a kept corpus never holds half a file.
    draft, room = path.with_suffix(".tmp"), mib << 20
    with open(draft, "wb") as file, closing(pieces_of(path.name, mib, trees)) as pieces:
        for piece in pieces:
            room -= file.write(piece[:room])
            if room == 0:
                break
    if draft.stat().st_size:
        draft.replace(path)
    else:
        draft.unlink()


def missing_for(kind: str) -> list[str]:
    if kind in ("comments", "table") and not shutil.which("tpchgen-cli"):
        return ["tpchgen-cli"]
    return missing_packages("numpy") if kind in ARRAY_KINDS else []


def prepare(context: Context, directory: Path, kinds: list[str], mib: int, trees: list[Path]) -> list[Path]:
    """Makes the files that `directory` lacks, all at once, and returns those that there are."""
    directory.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        writers = {}
        for kind in (kind for kind in kinds if not (directory / kind).exists()):
            if missing := missing_for(kind):
                context.skip(kind, f"needs {' and '.join(missing)}")
                continue
            command = [sys.executable, __file__, str(directory / kind), str(mib), *map(str, trees)]
            writers[kind] = stack.enter_context(subprocess.Popen(command))
            stack.callback(writers[kind].kill)
        for kind, writer in writers.items():
            if writer.wait():
                context.skip(kind, "its generator failed")
            elif not (directory / kind).exists():
                context.skip(kind, "found no such data")
    return [directory / kind for kind in kinds if (directory / kind).exists()]


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]), [Path(tree) for tree in sys.argv[3:]])
