"""encryption.md, "Sealed frames": gives a frame the payload that it would have in a plain archive."""

import struct
from dataclasses import replace
from enum import IntEnum

from .fields import Fields, Refused, require
from .frames import MARKER, Frame, Kind

TAG_SIZE = 16
PLAIN_HEAD_SIZES: dict[int, int] = {Kind.BLOCK: 23, Kind.ASSEMBLED_BLOCK: 39}
RECIPE_SIZE_IN_HEAD = slice(27, 31)


class Part(IntEnum):
    PAYLOAD = 0
    RECIPE = 1
    BODY = 2


class FrameKey:
    def __init__(self, key: bytes) -> None:
        self.key = key

    def decrypt(self, part: Part, number: int, sealed: bytes, tag: bytes, name: str, place: bytes = b"") -> bytes:
        # They are imported late, so that a plain archive needs only the standard library.
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        try:
            return AESGCM(self.key).decrypt(struct.pack("<IQ", part, number), sealed + tag, place)
        except InvalidTag:
            raise Refused(f"wrong tag of {name}") from None

    def unseal(self, frame: Frame) -> Frame:
        stored, name = frame.payload, frame.payload.name
        require(stored.left() >= 8 + TAG_SIZE, f"{name} is too short to be sealed")
        place = MARKER + struct.pack("<BIQ", frame.kind, stored.left(), frame.offset)
        number = stored.u64()
        if frame.kind in PLAIN_HEAD_SIZES:
            return self.unseal_block(frame, number, place)
        sealed, tag = stored.take(stored.left() - TAG_SIZE), stored.take(TAG_SIZE)
        payload = self.decrypt(Part.PAYLOAD, number, sealed, tag, name, place)
        return replace(frame, payload=Fields(payload, name), number=number)

    def unseal_block(self, frame: Frame, number: int, place: bytes) -> Frame:
        stored, name = frame.payload, frame.payload.name
        is_assembled = frame.kind == Kind.ASSEMBLED_BLOCK
        head_size = PLAIN_HEAD_SIZES[frame.kind] + 8 + TAG_SIZE * (2 if is_assembled else 1)
        sealed, tag = stored.take(head_size), stored.take(TAG_SIZE)
        head = Fields(self.decrypt(Part.PAYLOAD, number, sealed, tag, f"the head of {name}", place), name)
        plain_head, body_number, body_tag = head.take(PLAIN_HEAD_SIZES[frame.kind]), head.u64(), head.take(TAG_SIZE)

        sealed_recipe = recipe = b""
        if is_assembled:
            sealed_recipe = stored.take(int.from_bytes(plain_head[RECIPE_SIZE_IN_HEAD], "little"))
            recipe = self.decrypt(Part.RECIPE, number, sealed_recipe, head.take(TAG_SIZE), f"the recipe of {name}")
        body = self.decrypt(Part.BODY, body_number, stored.rest(), body_tag, f"the body of {name}")
        payload = Fields(plain_head + recipe + body, name)
        return replace(frame, payload=payload, number=number, body_number=body_number, sealed_recipe=sealed_recipe)
