"""container.md and encryption.md: goes through the frames, and checks what holds wherever they stand."""

from typing import BinaryIO

from .fields import Refused, require
from .frames import (
    CHECKSUM_PAGE_KIND,
    FIRST_OPTIONAL_KIND,
    HEADER_SIZE,
    IDENTITY_KIND,
    PARITY_KIND,
    SHARED_DATA_FEATURE,
    Frame,
    Header,
    Kind,
    read_frame,
)
from .key_frame import Encryption


def read_unsealed(file: BinaryIO, offset: int, encryption: Encryption | None) -> Frame:
    frame = read_frame(file, offset)
    if encryption is None or frame.kind in (Kind.KEY_FRAME, PARITY_KIND):
        return frame
    return encryption.frame_key.unseal(frame)


class Frames:
    """The frames in order, unsealed, without the optional ones and the first key frame."""

    def __init__(self, file: BinaryIO, header: Header, encryption: Encryption | None) -> None:
        self.file = file
        self.header = header
        self.encryption = encryption
        self.start = encryption.key_frame.end if encryption else HEADER_SIZE
        self.next_number = 0
        self.body_numbers: set[int] = set()
        self.taken_offsets: list[int] = []
        self.optional: list[tuple[int, int]] = []  # the kind and offset of every optional frame so far
        self.skipped: list[Frame] = []  # the optional frames just before the next one
        self.next = self.first_from(self.start)

    def first_from(self, offset: int) -> Frame:
        self.skipped = []
        while (frame := self.read(offset)).kind >= FIRST_OPTIONAL_KIND:
            self.skipped.append(frame)
            self.optional.append((frame.kind, offset))
            offset = frame.end
        if frame.kind in (Kind.ASSEMBLED_BLOCK, Kind.BASE_LIST):
            has_feature = self.header.required_features & SHARED_DATA_FEATURE
            require(has_feature, f"the frame at {offset} has kind {frame.kind} without feature 1")
        require(frame.kind != Kind.KEY_FRAME or self.encryption, f"the frame at {offset} has kind 10 without feature 2")
        require(frame.kind != Kind.BASE_LIST or offset == self.start, "a base list is not the very first frame")
        return frame

    def read(self, offset: int) -> Frame:
        frame = read_unsealed(self.file, offset, self.encryption)
        if self.encryption and frame.kind != PARITY_KIND:
            name, number = f"the frame at {offset}", self.next_number
            require(frame.kind not in (IDENTITY_KIND, CHECKSUM_PAGE_KIND), f"{name} is a sealed frame of an identity")
            # The second key frame has a number, but does not state it.
            require(frame.number in (number, None), f"{name} has the number {frame.number}, and not {number}")
            self.next_number += 1
            if frame.body_number is not None:
                require(frame.body_number not in self.body_numbers, f"the body of {name} has another's number")
                self.body_numbers.add(frame.body_number)
        return frame

    def take(self, kind: Kind) -> Frame:
        frame = self.next
        if frame.kind != kind:
            raise Refused(f"the frame at {frame.offset} is {Kind(frame.kind).name} where {kind.name} must stand")
        if kind != Kind.TRAILER:
            self.taken_offsets.append(frame.offset)
            self.next = self.first_from(frame.end)
        return frame
