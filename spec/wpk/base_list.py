"""shared-data.md, "Base list": the list and its spare."""

from dataclasses import dataclass

from .entries import require_text
from .fields import Fields, require, show
from .walk import Frames, read_unsealed

SPARE_KIND = 130
MAX_BASES = 4096
MAX_BASE_NAME = 4096


@dataclass(frozen=True)
class Base:
    identity: bytes
    name: bytes


class MissingBase(Exception):
    """The archive may well be valid, so this is not a refusal."""

    def __init__(self, base: Base, reason: str) -> None:
        super().__init__(f"the base with identity {base.identity.hex()} is missing ({show(base.name)}: {reason})")


def read_base_list(payload: Fields) -> list[Base]:
    count = payload.varint()
    require(1 <= count <= MAX_BASES, "the base list does not have 1 to 4,096 bases")
    bases = [Base(payload.take(32), payload.string()) for _ in range(count)]
    payload.finish()
    for base in bases:
        require_text(base.name, "a base's name", 1, MAX_BASE_NAME)
        require(not base.name.startswith(b"/"), "a base's name starts with a slash")
    require(len({base.identity for base in bases}) == count, "two bases have the same identity")
    return bases


def check_spares(frames: Frames, bases: list[Base], directory_offset: int) -> None:
    """Call this once the trailer is next."""
    for kind, offset in frames.optional:
        if kind == SPARE_KIND:
            require(offset > directory_offset, "a spare base list stands before the directory")
            spare = read_base_list(read_unsealed(frames.file, offset, frames.encryption).payload)
            require(spare == bases, "a spare base list disagrees with the base list")
