"""Extracts a .wpk archive: `python3 reader.py ARCHIVE DIR [BASE...]`.

A second reader, written from the pages beside it and not from warpack's source. It checks every rule, stops at the
first one broken, and replaces no existing file. The parts are in wpk/; start with container.py.
"""

import argparse
import sys
from contextlib import closing

from wpk.base_list import MissingBase
from wpk.bases import Bases, open_regular
from wpk.container import read_archive
from wpk.extract import extract
from wpk.fields import Refused


def give_bases(bases: Bases, paths: list[str]) -> None:
    for path in paths:
        try:
            bases.give(path)
        except Refused as refusal:
            sys.exit(f"the base {path!r} is refused: {refusal}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Extracts a .wpk archive.")
    parser.add_argument("archive", metavar="ARCHIVE")
    parser.add_argument("directory", metavar="DIR", help="made if missing")
    parser.add_argument(
        "bases", metavar="BASE", nargs="*", default=[], help="a base that is not under its recorded name"
    )
    arguments = parser.parse_args()
    try:
        with open_regular(arguments.archive) as file, closing(Bases(arguments.archive)) as bases:
            give_bases(bases, arguments.bases)
            extract(read_archive(file, bases.find), arguments.directory)
    except MissingBase as missing:
        sys.exit(f"{arguments.archive!r} cannot be extracted: {missing}")
    except Refused as refusal:
        sys.exit(f"{arguments.archive!r} is refused: {refusal}")
    except OSError as error:
        sys.exit(str(error))
    except MemoryError:
        sys.exit("out of memory")


if __name__ == "__main__":
    main()
