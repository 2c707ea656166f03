"""encryption.md, "Key frame": has the program `age` open an envelope."""

import re
import subprocess

from .fields import require

AGE_VERSION_LINE = b"age-encryption.org/v1\n"
MAX_LINE_FEEDS = 1024
MAX_WORK_LOG = 20
ARCHIVE_KEY_SIZE = 32


class Locked(Exception):
    """The archive may well be valid, so this is not a refusal."""


class Keys:
    """Without an identity file, `age` asks for a passphrase on the terminal."""

    def __init__(self, identity_file: str | None = None) -> None:
        self.identity_file = identity_file
        # An archive and its bases tend to have one envelope, whose passphrase is then asked for only once.
        self.opened: dict[bytes, bytes] = {}

    def archive_key(self, envelope: bytes) -> bytes:
        if envelope not in self.opened:
            check_envelope(envelope)
            key = self.run_age(envelope)
            require(len(key) == ARCHIVE_KEY_SIZE, "the archive key does not have 32 bytes")
            self.opened[envelope] = key
        return self.opened[envelope]

    def run_age(self, envelope: bytes) -> bytes:
        identity = [] if self.identity_file is None else ["-i", self.identity_file]
        try:
            run = subprocess.run(["age", "-d", *identity], input=envelope, capture_output=True)
        except FileNotFoundError:
            raise Locked("it is encrypted, and the program age is not installed") from None
        if run.returncode != 0:
            complaint = run.stderr.decode(errors="replace").partition("\n")[0].removeprefix("age: error: ")
            raise Locked(f"age cannot open the envelope: {complaint}")
        return run.stdout


def check_envelope(envelope: bytes) -> None:
    """`age` does not share these rules: it takes armor, more lines and a higher work factor."""
    require(envelope.startswith(AGE_VERSION_LINE), "the envelope is not a binary age file of version 1")
    require(envelope.count(b"\n") <= MAX_LINE_FEEDS, "the envelope has more than 1,024 line feeds")
    for line in envelope.partition(b"\n---")[0].split(b"\n"):
        if line.startswith(b"-> scrypt "):
            work_log = re.fullmatch(rb"-> scrypt \S+ (\d\d?)", line)
            require(work_log and int(work_log[1]) <= MAX_WORK_LOG, "the work factor of scrypt is not 2^20 or less")
