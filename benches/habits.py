"""Measures `grep` and `compress` beside zstd, and the start of the command beside an earlier release."""

import argparse
import shutil
from functools import partial
from pathlib import Path

from commands import Cost
from corpus import SOURCE_SUFFIXES, files_under
from pairs import Bench, add_arguments, measure

# A word that few files have, and a pattern without any fixed text for the search to skip to.
SEARCHES = [["-n", "xyzzy"], ["-c", "-E", "[A-Z]{4}_[0-9]{5}"]]


def grep(bench: Bench, tree: Path) -> None:
    bench.create("tree.wpk", tree)
    bench.run([["tar", "-cC", str(tree), "."], ["zstd", "-qT0", "-o", "tree.tar.zst"]])
    for words in SEARCHES:
        # Without -a, grep would stop at its first match in the tar. In the C locale it is fastest.
        peer = [["zstd", "-dc", "tree.tar.zst"], ["env", "LC_ALL=C", "grep", "-a", *words]]
        own = [[*bench.command, "grep", *words, "tree.wpk"]]
        bench.race(f"grep {' '.join(words)}", partial(bench.run, peer), partial(bench.run, own))


def compress(bench: Bench, tree: Path, size: int) -> None:
    with (bench.scratch / "text").open("wb") as text:
        for piece in files_under([tree], lambda path: path.suffix in SOURCE_SUFFIXES):
            text.write(piece[: size - text.tell()])
    print(f"  {bench.size('text')} bytes of source files")

    def making(name: str, *command: str) -> Cost:
        (bench.scratch / name).unlink(missing_ok=True)
        return bench.run([list(command)])

    bench.race(
        "compress",
        lambda: making("text.zst", "zstd", "-qT0", "text"),
        lambda: making("text.wpk", *bench.command, "compress", "text"),
    )
    bench.compare_sizes("size", bench.size("text.wpk"), bench.size("text.zst"))
    bench.race(
        "compress -d",
        lambda: making("back", "zstd", "-qdT0", "text.zst", "-o", "back"),
        lambda: making("back", *bench.command, "compress", "-d", "text.wpk", "-o", "back"),
    )
    making("back", *bench.command, "compress", "-d", "text.wpk", "-o", "back")
    bench.run([["cmp", "text", "back"]])


def start(bench: Bench, earlier: Path) -> None:
    shutil.copy(__file__, bench.scratch / "small")
    bench.runs *= 100

    def race(*words: str) -> None:
        def run(program: str) -> Cost:
            (bench.scratch / "a.wpk").unlink(missing_ok=True)
            return bench.run([[program, *words]])

        added = bench.race(words[0], lambda: run(str(earlier)), lambda: run(bench.command[0]))
        print(f"  added time: {added * 1000:.2f} ms")

    race("--version")
    race("create", "a.wpk", "small")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=lambda text: Path(text).resolve(), metavar="TREE")
    parser.add_argument("--mib", type=int, default=1024, help="the most text to compress")
    parser.add_argument("--earlier", type=lambda text: Path(text).resolve(), help="the program of an earlier release")
    add_arguments(parser)
    options = parser.parse_args()
    measure(options, "searching", grep, options.tree)
    measure(options, "one file", compress, options.tree, options.mib << 20)
    if options.earlier:
        measure(options, "starting", start, options.earlier)


if __name__ == "__main__":
    main()
