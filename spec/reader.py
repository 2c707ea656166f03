"""Extracts a .wpk archive: `python3 reader.py [--identity FILE] ARCHIVE DIR [BASE...]`.

A second reader, written from the pages beside it and not from warpack's source. It checks every rule, stops at the
first one broken, and replaces no existing file. The parts are in wpk/; start with container.py.

An encrypted archive needs the program `age` and the package `cryptography`. Any other needs only the standard library.
"""

import argparse
import sys
from contextlib import closing

from wpk.base_list import MissingBase
from wpk.bases import Bases
from wpk.container import read_archive
from wpk.envelope import Keys, Locked
from wpk.extract import extract
from wpk.fields import Refused
from wpk.volumes import open_archive


def give_bases(bases: Bases, paths: list[str]) -> None:
    for path in paths:
        try:
            bases.give(path)
        except Refused as refusal:
            sys.exit(f"the base {path!r} is refused: {refusal}")
        except Locked as locked:
            sys.exit(f"the base {path!r} cannot be read: {locked}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Extracts a .wpk archive.")
    parser.add_argument("archive", metavar="ARCHIVE", help="NAME or NAME.001 for an archive in volumes")
    parser.add_argument("directory", metavar="DIR", help="made if missing")
    parser.add_argument(
        "bases", metavar="BASE", nargs="*", default=[], help="a base that is not under its recorded name"
    )
    parser.add_argument("--identity", metavar="FILE", help="an age identity; without it, age asks for a passphrase")
    arguments = parser.parse_args()
    keys = Keys(arguments.identity)
    try:
        with open_archive(arguments.archive) as file, closing(Bases(arguments.archive, keys)) as bases:
            give_bases(bases, arguments.bases)
            extract(read_archive(file, bases.find, keys), arguments.directory)
    except (MissingBase, Locked) as missing:
        sys.exit(f"{arguments.archive!r} cannot be extracted: {missing}")
    except Refused as refusal:
        sys.exit(f"{arguments.archive!r} is refused: {refusal}")
    except OSError as error:
        sys.exit(str(error))
    except MemoryError:
        sys.exit("out of memory")


if __name__ == "__main__":
    main()
