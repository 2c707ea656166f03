"""Writes results.md and the plots from the results.json of one or more runs on one machine.

Where two runs have measured the same thing, the one named later counts.
"""

import argparse
from pathlib import Path

import markdown_tables
from machine import has_package
from results import Results, load


def write(results: Results, out: Path) -> None:
    can_plot = has_package("matplotlib")
    if not can_plot:
        results.skipped["ratio-speed.svg, resident.svg and size-speed.svg"] = "needs matplotlib"
    text = markdown_tables.document(results)
    out.mkdir(parents=True, exist_ok=True)
    (out / "results.md").write_text(text, errors="backslashreplace")
    print(f"\n{text}", flush=True)
    if can_plot:
        import plots

        plots.draw_all(results, out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", metavar="RESULTS.json", type=Path, nargs="+")
    parser.add_argument("--out", metavar="DIR", type=Path, required=True)
    options = parser.parse_args()
    try:
        results, *others = map(load, options.files)
        for other in others:
            results.merge(other)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    write(results, options.out)


if __name__ == "__main__":
    main()
