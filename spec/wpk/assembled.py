"""shared-data.md, "Assembled block" and "Runs": the head of such a block, and the way to its original."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

from .coded import Coding, read_coding
from .fields import MIB, Fields, require, require_crc, unfold_sign
from .frames import Frame, Header
from .recipe import Recipe, Run, Source, Term, read_recipe

MAX_RECIPE = 4 * MIB
# The CRC of no bytes is 0, so this decodes an empty body and refuses any other.
NO_STORED_BYTES = Coding(0, 0, 0, 0, 0)
ELEMENT_FORMATS = {1: "B", 2: "H", 4: "I", 8: "Q"}


@dataclass(frozen=True)
class Assembly:
    """What an assembled block has and a plain one lacks. The recipe stays unread, since a source's is not needed."""

    original_size: int
    checked_crc: int
    recipe_bytes: bytes

    def recipe(self) -> Recipe:
        return read_recipe(Fields(self.recipe_bytes, "a recipe"), self.original_size)


def read_assembly(frame: Frame, header: Header) -> tuple[Coding, Assembly]:
    """Takes the payload from just after the data offset, and leaves it at the body."""
    payload, name = frame.payload, f"the block at {frame.offset}"
    block_header = Fields(payload.take(11), "a block header")
    size, checked_crc, recipe_size, recipe_crc = payload.u32(), payload.u32(), payload.u32(), payload.u32()
    require_crc(payload.data[:35], payload.u32(), f"the head of {name}")
    require(1 <= size <= header.block_size, f"the original size of {name} is out of range")
    coding = NO_STORED_BYTES
    if any(block_header.data):
        coding = read_coding(block_header, header.block_size, header.required_features)
    require(coding.original_size <= size, f"the stored bytes of {name} are longer than its original")
    require(recipe_size <= MAX_RECIPE, f"the recipe of {name} exceeds 4 MiB")
    recipe_bytes = payload.take(recipe_size)
    require_crc(frame.sealed_recipe or recipe_bytes, recipe_crc, f"the recipe of {name}")
    require(coding.original_size or not payload.left(), f"{name} has a body but no stored bytes")
    return coding, Assembly(size, checked_crc, recipe_bytes)


def assemble(assembly: Assembly, own: bytes, stored_bytes_of: Callable[[Source], bytes]) -> bytes:
    recipe = assembly.recipe()
    # The terms are cut out block by block, since all the sources together may have 4 GiB.
    terms = sorted({term for run in recipe.runs for term in run.terms})
    term_bytes: dict[Term, bytes] = {}
    for block, its_terms in groupby(terms, key=lambda term: term.block):
        stored = stored_bytes_of(recipe.sources[block - 1]) if block else own
        for term in its_terms:
            require(term.end <= len(stored), "a term ends after its block's stored bytes")
            term_bytes[term] = stored[term.start : term.end]

    pieces = [build_run(run, [term_bytes[term] for term in run.terms]) for run in recipe.runs]
    checked = b"".join(piece for run, piece in zip(recipe.runs, pieces, strict=True) if run.checked)
    require_crc(checked, assembly.checked_crc, "the checked runs")
    return b"".join(pieces)


def build_run(run: Run, terms: list[bytes]) -> bytes:
    if not terms:
        return bytes(run.length)
    array, *differences = terms
    layout = f"<{len(array) // run.width}{ELEMENT_FORMATS[run.width]}"
    modulus = 1 << 8 * run.width
    for difference in differences:
        pairs = zip(struct.unpack(layout, array), struct.unpack(layout, difference), strict=True)
        array = struct.pack(layout, *((value + unfold_sign(element)) % modulus for value, element in pairs))
    return array[run.padding : run.padding + run.length]
