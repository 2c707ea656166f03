"""The command line of run.py."""

import argparse
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from corpus import KINDS
from gpu_peer_settings import NVCOMP, STREAMLZ, USUAL
from sizes import SERIES

REPOSITORY = Path(__file__).resolve().parent.parent
PARTS = ["tree", "first-runs", "files", "levels", "sizes", "resident", "core"]


def path(text: str) -> Path:
    # Absolute, because the commands run in other directories.
    return Path(text).resolve()


def size(text: str) -> int:
    match = re.fullmatch(r"([1-9]\d*)([KMG]?)B?", text.upper())
    if not match:
        raise ValueError(text)
    return int(match[1]) * {"": 1, "K": 10**3, "M": 10**6, "G": 10**9}[match[2]]


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def some_of(choices: Iterable[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        chosen = list(dict.fromkeys(filter(None, text.split(","))))
        if unknown := [name for name in chosen if name not in choices]:
            raise argparse.ArgumentTypeError(f"{unknown[0]} is not one of {','.join(choices)}")
        return chosen

    return names


def parse(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)

    def option(name: str, metavar: str, convert: Callable[[str], object], default: str | None, text: str) -> None:
        text += f" [default: {default}]" if default else ""
        parser.add_argument(name, metavar=metavar, type=convert, default=default, help=text)

    option("--parts", "LIST", some_of(PARTS), ",".join(PARTS), "what to measure, in this order")
    option("--only", "REGEX", pattern, "", "only contenders whose names hold a match, as in '^(warpack|tar.zstd) 3$'")
    option("--tree", "DIR", path, "/usr/include", "the input of `tree` and `first-runs`, and the content of `sizes`")
    option("--warpack", "PATH", path, None, "the program to measure [default: build it with cargo]")
    option("--scratch", "DIR", path, "/dev/shm", "where to work; needs room for three times the largest input")
    option("--out", "DIR", path, str(REPOSITORY / "target/bench"), "where the results, tables and plots go")
    option("--runs", "N", positive, "3", "runs of each whole command; the quickest of `sizes` get more")
    option("--slow", "SECONDS", float, "20", "a command that takes longer is not repeated, nor run at larger sizes")
    option("--timeout", "SECONDS", positive, "300", "a command that takes longer is killed, and has failed")
    option(
        "--kinds",
        "LIST",
        some_of(KINDS),
        ",".join(KINDS),
        "the corpus files of `files`, `levels`, `resident` and `core`",
    )
    option("--mib", "N", positive, "256", "the size of each corpus file")
    option("--corpus", "DIR", path, None, "keep the corpus here; files already there are used whatever their size")
    parser.add_argument(
        "--corpus-tree",
        metavar="DIR",
        type=path,
        action="append",
        help="where `source` and `binary` come from; may be repeated [default: /usr/include and /usr/lib]",
    )
    option("--smallest", "SIZE", size, "1KB", "the smallest input of `sizes`")
    option("--largest", "SIZE", size, "1GB", "its largest, up to 30GB")
    option("--series", "LIST", some_of(SERIES), ",".join(SERIES), "what `sizes` measures")
    parser.add_argument("--no-sizes-zstd", action="store_true", help="leave tar+zstd out of `sizes`")
    option("--gpu-peers", "LIST", some_of([*NVCOMP, *STREAMLZ]), ",".join(USUAL), "the peers of `resident`, or ''")

    options = parser.parse_args()
    options.corpus_tree = options.corpus_tree or [Path("/usr/include"), Path("/usr/lib")]
    if not options.scratch.is_dir():
        parser.error(f"--scratch: {options.scratch} is not a directory")
    if options.warpack and not options.warpack.is_file():
        parser.error(f"--warpack: {options.warpack} is not a file")
    if {"tree", "first-runs", "sizes"} & set(options.parts):
        if options.scratch.is_relative_to(options.tree):
            parser.error("--scratch must lie outside --tree")
        if not any(
            file.is_file() and not file.is_symlink() and file.stat().st_size for file in options.tree.rglob("*")
        ):
            parser.error(f"--tree: {options.tree} is not a directory with data in it")
    return options
