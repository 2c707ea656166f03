"""Extracts a .wpk archive: `python3 reader.py ARCHIVE DIR`.

A second reader, written from the pages beside it and not from warpack's source. It checks every rule, stops at the
first one broken, and replaces no existing file. The parts are in wpk/; start with container.py.
"""

import argparse
import os
import stat
import sys

from wpk.container import read_archive
from wpk.extract import extract
from wpk.fields import Refused, require


def main() -> None:
    parser = argparse.ArgumentParser(description="Extracts a .wpk archive.")
    parser.add_argument("archive", metavar="ARCHIVE")
    parser.add_argument("directory", metavar="DIR", help="made if missing")
    arguments = parser.parse_args()
    try:
        require(stat.S_ISREG(os.stat(arguments.archive).st_mode), "it is not a regular file")
        with open(arguments.archive, "rb") as file:
            extract(read_archive(file), arguments.directory)
    except Refused as refusal:
        sys.exit(f"{arguments.archive!r} is refused: {refusal}")
    except OSError as error:
        sys.exit(str(error))
    except MemoryError:
        sys.exit("out of memory")


if __name__ == "__main__":
    main()
