"""Measures what parity, encryption and volumes cost, each beside the same command without them."""

import argparse
import random
from pathlib import Path

from commands import Cost
from pairs import Bench, add_arguments, measure

KEYS = Path(__file__).resolve().parent.parent / "fixtures/encrypted"
IDENTITY = ("--identity", str(KEYS / "identity.txt"))
RECIPIENT = ("--recipient", str(KEYS / "recipient.txt"))


def parity(bench: Bench, tree: Path, has_peer: bool) -> None:
    added = bench.race(
        "create --parity 5",
        lambda: bench.create("plain.wpk", tree),
        lambda: bench.create("parity.wpk", tree, "--parity", "5"),
    )
    bench.compare_sizes("size", bench.size("parity.wpk"), bench.size("plain.wpk"))
    if has_peer:
        seconds = bench.run([["par2", "create", "-qq", "-r5", "plain.par2", "plain.wpk"]]).wall_seconds
        print(f"  added time: {added:.3f} s against {seconds:.1f} s of par2; {added / seconds:.4f}")

    archive = bench.scratch / "parity.wpk"
    bench.run([["cp", "parity.wpk", "original.wpk"]])
    generator = random.Random(0)
    with archive.open("r+b") as file:
        for offset in range(10**6, bench.size("plain.wpk"), 10**7):
            file.seek(offset)
            file.write(generator.randbytes(4096))
    seconds = bench.warpack("repair", archive, "repaired.wpk").wall_seconds
    bench.run([["cmp", "original.wpk", "repaired.wpk"]])
    print(f"  repair of a bad sector in every 10 MB: {seconds:.3f} s")


def encryption(bench: Bench, tree: Path) -> None:
    """A recipient's key takes no time to derive."""
    bench.race(
        "create, encrypted",
        lambda: bench.create("plain.wpk", tree),
        lambda: bench.create("sealed.wpk", tree, *RECIPIENT),
    )
    bench.race("extract, encrypted", lambda: bench.extract("plain.wpk"), lambda: bench.extract("sealed.wpk", *IDENTITY))
    bench.warpack("compare", "sealed.wpk", "-C", tree, *IDENTITY)


def volumes(bench: Bench, tree: Path) -> None:
    def create() -> Cost:
        for volume in bench.scratch.glob("cut.wpk.*"):
            volume.unlink()
        return bench.create("cut.wpk", tree, "--volume-size", "100M")

    bench.race("create --volume-size 100M", lambda: bench.create("plain.wpk", tree), create)
    bench.warpack("compare", "cut.wpk", "-C", tree)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trees", type=lambda text: Path(text).resolve(), nargs="+", metavar="TREE")
    parser.add_argument("--no-peer", action="store_true", help="leave out par2")
    add_arguments(parser)
    options = parser.parse_args()
    for tree in options.trees:
        measure(options, f"parity on {tree.name}", parity, tree, not options.no_peer)
        measure(options, f"encryption on {tree.name}", encryption, tree)
        measure(options, f"volumes on {tree.name}", volumes, tree)


if __name__ == "__main__":
    main()
