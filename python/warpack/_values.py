"""The plain values that calls return."""

from typing import NamedTuple


class Owner(NamedTuple):
    """A user and a group. A name that the archive lacks is empty."""

    uid: int
    gid: int
    user: str
    group: str


class Entry(NamedTuple):
    """A file, directory, link or special file in an archive."""

    name: str
    """The stored path. It comes from the archive, so it may be absolute or hold `..`."""
    kind: str
    """`file`, `directory`, `symlink`, `fifo`, `character device` or `block device`."""
    size: int
    mode: int
    """The permission bits, without the type."""
    mtime_ns: int
    target: str | None
    """Where a symbolic link leads."""
    hard_link: str | None
    """The first name of the file, if this is a later one."""
    state: str
    """`whole`, or `changed` or `incomplete` if the file could not be captured exactly."""
    owner_fields: tuple[int, int, str, str] | None
    attributes: tuple[tuple[str, bytes], ...]
    """The names and values of the extended attributes."""

    @property
    def mtime(self) -> float:
        """The time of the last modification, in seconds since 1970."""
        return self.mtime_ns / 10**9

    @property
    def owner(self) -> Owner | None:
        """The user and the group, if the archive records them."""
        return self.owner_fields and Owner(*self.owner_fields)

    def is_file(self) -> bool:
        """Whether this is a regular file."""
        return self.kind == "file"

    def is_dir(self) -> bool:
        """Whether this is a directory."""
        return self.kind == "directory"

    def is_symlink(self) -> bool:
        """Whether this is a symbolic link."""
        return self.kind == "symlink"


class Notice(NamedTuple):
    """Something that happened to one path, after which the job went on."""

    path: str
    severity: str
    """`remark`, `warning`, `failure` or `damage`."""
    message: str


class Summary(NamedTuple):
    """What a finished job handled."""

    entries: int
    data_size: int
    archive_size: int
    devices: list[str]
    """The names of the OpenCL devices that coded blocks."""
    notices: list[Notice]


class Difference(NamedTuple):
    """A path at which an archive and the disk disagree."""

    path: str
    kind: str
    """`missing` from the disk, `not archived`, `differs`, `unreadable`, or `unproven` for any other doubt."""
    parts: list[str]
    """What differs, such as `content`, `mode` or `time`."""
    message: str


class Progress(NamedTuple):
    """How far a job has come."""

    bytes: int
    total_bytes: int | None
    """The final value of `bytes`, once that is known."""
    entries: int
