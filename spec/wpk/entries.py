"""entries.md: one table, and the rules that can be checked within it."""

from dataclasses import dataclass, field
from enum import IntEnum

from .fields import MIB, Fields, require

MAX_ENTRIES = 4096
MAX_PATH = 65535
MAX_NAME = 255
MAX_TABLE_TEXT = 4 * MIB


class Type(IntEnum):
    FILE = 0
    DIRECTORY = 1
    SYMBOLIC_LINK = 2
    FIFO = 3
    CHARACTER_DEVICE = 4
    BLOCK_DEVICE = 5


class State(IntEnum):
    WHOLE = 0
    CHANGED = 1
    INCOMPLETE = 2


class Tag(IntEnum):
    TARGET = 1
    DEVICE = 2
    HARD_LINK = 3
    DUPLICATE = 4
    ATTRIBUTES = 5


@dataclass(frozen=True)
class Owner:
    uid: int
    gid: int
    user: bytes
    group: bytes


@dataclass(slots=True)
class Entry:
    type: Type
    shared: bool
    state: State
    open: bool
    hollow: bool
    path: bytes = b""
    mode: int = 0
    owner: Owner | None = None
    seconds: int = 0
    nanoseconds: int = 0
    size: int = 0
    target: bytes = b""
    device: tuple[int, int] = (0, 0)
    origin_distance: int = 0  # 0 if it has no origin
    is_hard_link: bool = False
    attributes: dict[bytes, bytes] = field(default_factory=dict)

    def data_size(self) -> int:
        """How much of the archive's data is this entry's."""
        return 0 if self.origin_distance else self.size


def read_entries(table: Fields) -> list[Entry]:
    count = table.varint()
    require(1 <= count <= MAX_ENTRIES, "a table does not have 1 to 4,096 entries")
    entries = [read_type(table) for _ in range(count)]
    read_paths(table, entries)
    for entry in entries:
        entry.mode = table.varint()
        require(entry.mode <= 0o7777, "a mode is above 0o7777")
    read_owners(table, entries)
    read_times(table, entries)
    for entry in entries:
        if entry.type == Type.FILE:
            entry.size = table.varint()
            require(entry.size < 2**63, "a file is not shorter than 2^63 bytes")
    text_size = sum(len(entry.path) for entry in entries)
    for entry in entries:
        read_fields(table, entry)
        text_size += len(entry.target) + sum(attribute_size(*attribute) for attribute in entry.attributes.items())
        require(text_size <= MAX_TABLE_TEXT, "a table's paths, targets and attributes exceed 4 MiB")
        if entry.open:
            require(entry is entries[-1], "an open entry is not the last of its table")
            require(entry.state == State.WHOLE and not entry.origin_distance, "an open entry has a state or an origin")
    table.finish()
    return entries


def read_type(table: Fields) -> Entry:
    bits = table.u8()
    require(bits & 7 <= Type.BLOCK_DEVICE, "an entry has an unknown type")
    entry = Entry(Type(bits & 7), bool(bits & 8), state_of(bits >> 4 & 3), bool(bits & 64), bool(bits & 128))
    require(entry.type == Type.FILE or bits >> 4 == 0, "an entry that is not a file has a file's bits")
    require(not (entry.shared and entry.type == Type.DIRECTORY), "a directory is shared")
    return entry


def state_of(number: int) -> State:
    require(number <= State.INCOMPLETE, "a file has an unknown state")
    return State(number)


def read_paths(table: Fields, entries: list[Entry]) -> None:
    prefixes = [table.varint() for _ in entries]
    path = b""
    total = 0
    for entry, prefix in zip(entries, prefixes, strict=True):
        require(prefix <= len(path), "a path shares more bytes than the one before it has")
        entry.path = path = path[:prefix] + table.until_zero()
        require_text(path, "a path", 1, MAX_PATH)
        # Checked as it grows, since a small table can stand for 256 MiB of paths.
        total += len(path)
        require(total <= MAX_TABLE_TEXT, "a table's paths exceed 4 MiB")


def read_owners(table: Fields, entries: list[Entry]) -> None:
    count = table.varint()
    require(count <= len(entries), "a table has more owners than entries")
    owners = [Owner(read_id(table), read_id(table), table.string(), table.string()) for _ in range(count)]
    for owner in owners:
        require_text(owner.user, "a user's name", 0, MAX_NAME)
        require_text(owner.group, "a group's name", 0, MAX_NAME)
    for entry in entries:
        number = table.varint()
        require(number <= count, "an entry's owner is not in its table")
        entry.owner = owners[number - 1] if number else None


def read_times(table: Fields, entries: list[Entry]) -> None:
    seconds = nanoseconds = 0
    for entry in entries:
        # The sum wraps as a signed 64-bit number does: times before 1970 are negative.
        entry.seconds = seconds = (seconds + table.signed() + 2**63) % 2**64 - 2**63
    for entry in entries:
        entry.nanoseconds = nanoseconds = nanoseconds + table.signed()
        require(0 <= nanoseconds <= 999_999_999, "nanoseconds are out of range")


def read_fields(table: Fields, entry: Entry) -> None:
    previous = 0
    while tag := table.varint():
        require(tag > previous, "an entry's tags do not rise")
        previous = tag
        read_field(tag, Fields(table.string(), "an entry's field"), entry)
    require(entry.target or entry.type != Type.SYMBOLIC_LINK, "a symbolic link has no target")


def read_field(tag: int, string: Fields, entry: Entry) -> None:
    match tag:
        case Tag.TARGET:
            require(entry.type == Type.SYMBOLIC_LINK, "an entry that is not a symbolic link has a target")
            entry.target = string.rest()
            require_text(entry.target, "a link's target", 1, MAX_PATH)
        case Tag.DEVICE:
            require(entry.type in (Type.CHARACTER_DEVICE, Type.BLOCK_DEVICE), "only a device has device numbers")
            entry.device = read_id(string), read_id(string)
        case Tag.HARD_LINK | Tag.DUPLICATE:
            require(not entry.origin_distance, "an entry has two origins")
            require(entry.type != Type.DIRECTORY, "a directory has an origin")
            entry.is_hard_link = tag == Tag.HARD_LINK
            require(entry.is_hard_link or entry.type == Type.FILE, "a duplicate is not a file")
            entry.origin_distance = string.varint()
            require(entry.origin_distance >= 1, "an entry is its own origin")
        case Tag.ATTRIBUTES:
            entry.attributes = read_attributes(string)
        case _:
            string.rest()
    string.finish()


def read_attributes(string: Fields) -> dict[bytes, bytes]:
    attributes = {}
    previous = b""
    total = 0
    while string.left():
        name, value = string.string(), string.string()
        require_text(name, "an attribute's name", 1, MAX_NAME)
        require(name > previous, "the names of attributes do not rise")
        require(len(value) <= 65536, "an attribute's value exceeds 65,536 bytes")
        total += attribute_size(name, value)
        require(total <= MIB, "an entry's attributes exceed 1 MiB")
        attributes[name] = value
        previous = name
    return attributes


def attribute_size(name: bytes, value: bytes) -> int:
    return len(name) + len(value) + 64


def read_id(fields: Fields) -> int:
    number = fields.varint()
    require(number < 2**32, "a uid, a gid or a device number exceeds 32 bits")
    return number


def require_text(text: bytes, what: str, shortest: int, longest: int) -> None:
    require(shortest <= len(text) <= longest, f"{what} does not have {shortest} to {longest:,} bytes")
    require(0 not in text, f"{what} holds a 0 byte")
