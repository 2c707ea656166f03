"""shared-data.md, "Recipe" and "Runs": one recipe, and the rules that can be checked within it."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from .fields import Fields, require

MAX_SOURCES = 256
MAX_RUNS = 65536
MAX_TERMS = 8
TERM_COUNT, UNCHECKED = 0x0F, 0x80


class Source(NamedTuple):
    archive: int  # 0 for this one, or the number of a base
    frame_offset: int


class Term(NamedTuple):
    block: int  # 0 for the recipe's own, or the number of a source
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Run:
    length: int
    checked: bool
    width: int
    padding: int
    terms: list[Term]


@dataclass(frozen=True)
class Recipe:
    sources: list[Source]
    runs: list[Run]


def read_recipe(fields: Fields, original_size: int) -> Recipe:
    source_count = fields.varint()
    require(source_count <= MAX_SOURCES, "a recipe has more than 256 sources")
    sources = [Source(fields.varint(), fields.varint()) for _ in range(source_count)]
    require(all(before < after for before, after in pairwise(sources)), "a recipe's sources do not rise")

    run_count = fields.varint()
    require(run_count <= MAX_RUNS, "a recipe has more than 65,536 runs")
    term_ends = [0] * (1 + source_count)
    runs = [read_run(fields, term_ends) for _ in range(run_count)]
    fields.finish()
    require(sum(run.length for run in runs) == original_size, "the runs' lengths do not add up to the original size")
    return Recipe(sources, runs)


def read_run(fields: Fields, term_ends: list[int]) -> Run:
    """Keeps `term_ends` at the end of the last term in each block, since the next one there is counted from it."""
    length, form = fields.varint(), fields.u8()
    require(length >= 1, "a run is empty")
    require(form & ~(TERM_COUNT | UNCHECKED) == 0, "a run's form has unknown bits")
    term_count = form & TERM_COUNT
    require(term_count <= MAX_TERMS, "a run has more than 8 terms")
    width, padding = (fields.u8(), fields.u8()) if term_count >= 2 else (1, 0)
    require(width in (1, 2, 4, 8), "a run's width is not 1, 2, 4 or 8")
    require(padding < width, "a run's padding is not below its width")
    span = (padding + length + width - 1) // width * width

    terms = []
    for _ in range(term_count):
        block = fields.varint()
        require(block < len(term_ends), "a term's block is not among the sources")
        start = term_ends[block] + fields.signed()
        require(start >= 0, "a term starts before its block's stored bytes")
        term_ends[block] = start + span
        terms.append(Term(block, start, start + span))
    return Run(length, not form & UNCHECKED, width, padding, terms)
