"""encryption.md, "Key frame": from the first key frame to the frame key."""

from dataclasses import dataclass
from typing import BinaryIO

from .envelope import Keys, Locked
from .fields import require
from .frames import ENCRYPTION_FEATURE, HAS_IDENTITY, HEADER_SIZE, Frame, Header, Kind, read_frame
from .sealed import FrameKey


@dataclass(frozen=True)
class Encryption:
    key_frame: Frame
    commitment: bytes
    frame_key: FrameKey


def read_encryption(file: BinaryIO, header: Header, keys: Keys) -> Encryption | None:
    if not header.required_features & ENCRYPTION_FEATURE:
        require(keys.identity_file is None, "a key was given, but it is not encrypted")
        return None
    require(not header.traits & HAS_IDENTITY, "it is encrypted, and has trait 16")
    frame = read_frame(file, HEADER_SIZE)
    require(frame.kind == Kind.KEY_FRAME, "it is encrypted, and does not start with a key frame")
    payload = frame.payload
    header_copy, salt, commitment = payload.take(HEADER_SIZE), payload.take(32), payload.take(32)
    envelope = payload.rest()
    file.seek(0)
    require(file.read(HEADER_SIZE) == header_copy, "the header differs from its copy in the key frame")

    archive_key, context = keys.archive_key(envelope), header_copy + envelope
    require(derive(archive_key, salt, b"warpack commitment" + context) == commitment, "the commitment is wrong")
    return Encryption(frame, commitment, FrameKey(derive(archive_key, salt, b"warpack frame key" + context)))


def derive(archive_key: bytes, salt: bytes, info: bytes) -> bytes:
    # It is imported late, so that a plain archive needs only the standard library.
    try:
        from cryptography.hazmat.primitives.hashes import SHA256
        from cryptography.hazmat.primitives.kdf.hkdf import HKDF
    except ImportError:
        raise Locked("it is encrypted, and the Python package cryptography is not installed") from None
    return HKDF(SHA256(), 32, salt, info).derive(archive_key)
