"""Measures what --long, --base and the edits gain and cost, each beside its peer in the same run."""

import argparse
import itertools
import random
import statistics
import sys
from pathlib import Path

from commands import Cost
from pairs import Bench, add_arguments, measure

# Prints the given number of GiB, of which no chunk repeats. Each 512 bytes have a number of their own.
ENDLESS = """
import sys, numpy
words = numpy.random.default_rng(0).integers(0, 2**64, 1 << 18, dtype="u8")
for number in range(int(sys.argv[1]) << 9):
    words[::64] = number
    sys.stdout.buffer.write(words.data)
"""


def long(bench: Bench, tree: Path, has_peer: bool) -> None:
    bench.race("create", lambda: bench.create("plain.wpk", tree), lambda: bench.create("long.wpk", tree, "--long"))
    bench.race("extract", lambda: bench.extract("plain.wpk"), lambda: bench.extract("long.wpk"))
    bench.warpack("compare", "long.wpk", "-C", tree)
    bench.compare_sizes("size", bench.size("long.wpk"), bench.size("plain.wpk"))
    if has_peer:
        bench.run([["tar", "cC", str(tree), "."], ["zstd", "-qf3", "-T0", "--long=31", "-o", "peer.zst"]])
        bench.compare_sizes("beside zstd -3 --long=31", bench.size("long.wpk"), bench.size("peer.zst"))


def insertions(bench: Bench) -> None:
    tree, generator = bench.scratch / "tree", random.Random(0)
    tree.mkdir()
    data = b"".join(generator.randbytes(10**8) for _ in range(10))
    (tree / "a").write_bytes(data)
    bench.create("one.wpk", tree, "--long")
    cuts = [0, *sorted(generator.randrange(len(data)) for _ in range(100)), len(data)]
    with (tree / "b").open("wb") as file:
        for start, end in itertools.pairwise(cuts):
            file.write((generator.randbytes(generator.randint(1, 100)) if start else b"") + data[start:end])
    bench.create("two.wpk", tree, "--long")
    bench.warpack("compare", "two.wpk", "-C", tree)
    bench.compare_sizes("two copies against one", bench.size("two.wpk"), bench.size("one.wpk"))


def versions(bench: Bench, old: Path, new: Path) -> None:
    bench.create("old.wpk", old)
    bench.race(
        "create", lambda: bench.create("full.wpk", new), lambda: bench.create("new.wpk", new, "--base", "old.wpk")
    )
    bench.warpack("compare", "new.wpk", "-C", new)
    bench.compare_sizes("size", bench.size("new.wpk"), bench.size("full.wpk"))


def chain(bench: Bench, source: Path, changes: int) -> None:
    """Each archive follows the insertion of a line into each of some files."""
    tree, generator = bench.scratch / "tree", random.Random(0)
    bench.run([["cp", "-a", str(source), str(tree)]])
    files = sorted(path for path in tree.rglob("*") if path.is_file() and not path.is_symlink())
    bench.create("0.wpk", tree)
    times = []
    for number in range(1, 101):
        for path in generator.sample(files, changes):
            data = path.read_bytes()
            cut = generator.randint(0, len(data))
            path.write_bytes(data[:cut] + f"a line of version {number}\n".encode() + data[cut:])
        times.append(bench.create(f"{number}.wpk", tree, "--base", f"{number - 1}.wpk").wall_seconds)
    print(f"  the last of 100 has {bench.size('100.wpk')} bytes; the median took {statistics.median(times):.3f} s")
    bench.warpack("compare", "100.wpk", "-C", tree)
    bench.create("full.wpk", tree)
    bench.race("extract the last", lambda: bench.extract("full.wpk"), lambda: bench.extract("100.wpk"))


def add(bench: Bench, tree: Path) -> None:
    bench.create("full.wpk", tree)
    (bench.scratch / "small").write_text("a small file\n")

    def copy() -> Cost:
        (bench.scratch / "copy.wpk").unlink(missing_ok=True)
        return bench.run([["cp", "--reflink=never", "full.wpk", "copy.wpk"]])

    def add_to_a_copy(*arguments: str | Path) -> Cost:
        copy()
        return bench.warpack("add", "copy.wpk", *arguments)

    bench.race("a new file, against cp", copy, lambda: add_to_a_copy("small"))
    if small := [path for path in tree.rglob("*") if path.is_file() and path.stat().st_size < 1 << 20]:
        known = min(small).relative_to(tree)
        bench.race("a file that it has, against cp", copy, lambda: add_to_a_copy("-C", tree, known))


def memory(bench: Bench, gib: int) -> None:
    create = [*bench.command, "create", "/dev/null", "-", "--stdin-name", "stream", "--long"]
    cost = bench.run([[sys.executable, "-c", ENDLESS, str(gib)], create])
    print(f"  {cost.peak_bytes >> 20} MiB at the peak, with the generator's, in {cost.wall_seconds:.0f} s")


def parse_arguments() -> argparse.Namespace:
    def tree(text: str) -> Path:
        return Path(text).resolve(strict=True)

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--long", type=tree, nargs="+", default=[], metavar="TREE", help="with and without --long")
    parser.add_argument("--insertions", action="store_true", help="1 GB, and a copy of it with 100 insertions")
    parser.add_argument(
        "--versions", type=tree, nargs=2, action="append", default=[], metavar=("OLD", "NEW"), help="NEW with --base"
    )
    parser.add_argument("--chain", type=tree, metavar="TREE", help="100 incremental archives in a row")
    parser.add_argument("--changes", type=int, default=100, help="the files that change before each of those")
    parser.add_argument("--add", type=tree, nargs="+", default=[], metavar="TREE", help="add a file to its archive")
    parser.add_argument("--memory", type=int, metavar="GIB", help="the memory of --long for a stream; needs numpy")
    parser.add_argument("--no-peer", action="store_true", help="leave out zstd")
    add_arguments(parser)
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()

    for tree in options.long:
        measure(options, f"--long on {tree.name}", long, tree, not options.no_peer)
    if options.insertions:
        measure(options, "insertions", insertions)
    for old, new in options.versions:
        measure(options, f"{new.name} with {old.name} as its base", versions, old, new)
    if options.chain:
        measure(options, f"a chain on {options.chain.name}", chain, options.chain, options.changes)
    for tree in options.add:
        measure(options, f"add to {tree.name}", add, tree)
    if options.memory:
        measure(options, f"a stream of {options.memory} GiB", memory, options.memory)


if __name__ == "__main__":
    main()
