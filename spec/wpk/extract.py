"""extracting.md: writes an archive's entries into a directory.

Each name is made anew, in a parent that was opened part by part without following links. So nothing is written outside
the directory, whatever the archive or the directory holds.
"""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise

from .archive import Archive, Member
from .entries import Entry, State, Type
from .fields import require, show

OPEN_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
DEVICE_FORMATS = {Type.CHARACTER_DEVICE: stat.S_IFCHR, Type.BLOCK_DEVICE: stat.S_IFBLK}
STATE_NOTES = {State.CHANGED: "changed while it was read", State.INCOMPLETE: "is incomplete"}


def extract(archive: Archive, directory: str) -> None:
    last_of_path = {member.entry.path: member for member in archive.members}
    # In this order, what is under a path comes straight after it.
    members = [last_of_path[path] for path in sorted(last_of_path, key=lambda path: path.replace(b"/", b"\0"))]
    check_paths([member.entry for member in members])

    os.makedirs(directory, exist_ok=True)
    root = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        write_members(archive, members, root)
    finally:
        os.close(root)
    archive.check_unread_blocks()


def check_paths(entries: list[Entry]) -> None:
    for entry in entries:
        # An absolute path has an empty first part.
        require({b"", b".", b".."}.isdisjoint(entry.path.split(b"/")), f"the path {show(entry.path)} is unsafe")
    for above, entry in pairwise(entries):
        if entry.path.startswith(above.path + b"/"):
            what = above.type.name.lower().replace("_", " ")
            require(above.type == Type.DIRECTORY, f"the path {show(entry.path)} leads through a {what}")


def write_members(archive: Archive, members: list[Member], root: int) -> None:
    written_as: dict[int, bytes] = {}
    # In the order of the data, files that share a block need it decoded only once.
    # Of a file's names, the earliest gives it its mode, time and attributes.
    for member in sorted(members, key=lambda member: (member.content_offset, member.number)):
        entry = member.entry
        with parent_of(entry.path, root) as (parent, name):
            if member.identity in written_as:
                with parent_of(written_as[member.identity], root) as (first_parent, first_name):
                    os.link(first_name, name, src_dir_fd=first_parent, dst_dir_fd=parent, follow_symlinks=False)
            elif make(archive, member, parent, name):
                written_as[member.identity] = entry.path
        if entry.state != State.WHOLE:
            note(entry, STATE_NOTES[entry.state])

    # Directories come last, from the inside out: writing changes their times, and their modes may forbid it.
    for member in reversed(members):
        if member.entry.type == Type.DIRECTORY:
            with parent_of(member.entry.path, root) as (parent, name):
                restore_metadata(member.entry, parent, name)


@contextmanager
def parent_of(path: bytes, root: int) -> Iterator[tuple[int, bytes]]:
    """Opens a path's parent, made if missing, and gives it with the path's last part."""
    *parts, name = path.split(b"/")
    parent = os.dup(root)
    try:
        for part in parts:
            make_directory(parent, part)
            above, parent = parent, os.open(part, OPEN_DIRECTORY, dir_fd=parent)
            os.close(above)
        yield parent, name
    except OSError as error:
        raise OSError(f"cannot write {show(path)}: {error.strerror or error}") from None
    finally:
        os.close(parent)


def make_directory(parent: int, name: bytes, mode: int = 0o777) -> None:
    with suppress(FileExistsError):
        os.mkdir(name, mode, dir_fd=parent)
    if not stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode):
        raise OSError(f"{show(name)} is a symbolic link or a file, not a directory")


def make(archive: Archive, member: Member, parent: int, name: bytes) -> bool:
    """Tells whether the entry could be made. Only its owner has access until it gets its mode."""
    entry = member.entry
    match entry.type:
        case Type.DIRECTORY:
            make_directory(parent, name, 0o700)
            return True
        case Type.FILE:
            write_file(archive, member, parent, name)
        case Type.SYMBOLIC_LINK:
            os.symlink(entry.target, name, dir_fd=parent)
        case Type.FIFO:
            os.mkfifo(name, 0o600, dir_fd=parent)
        case Type.CHARACTER_DEVICE | Type.BLOCK_DEVICE:
            try:
                os.mknod(name, DEVICE_FORMATS[entry.type] | 0o600, os.makedev(*entry.device), dir_fd=parent)
            except FileExistsError:
                raise
            except (OSError, OverflowError) as error:
                note(entry, f"is a device that cannot be made here: {error}")
                return False
    restore_metadata(entry, parent, name)
    return True


def write_file(archive: Archive, member: Member, parent: int, name: bytes) -> None:
    descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent)
    try:
        with open(descriptor, "wb") as file:
            file.truncate(member.entry.size)
            for position, piece in archive.content(member):
                file.seek(position)
                file.write(piece)
    except BaseException:
        # It has its full size already, and would pass for whole.
        os.unlink(name, dir_fd=parent)
        raise


def restore_metadata(entry: Entry, parent: int, name: bytes) -> None:
    if entry.type in (Type.FILE, Type.DIRECTORY):
        restore_attributes(entry, parent, name)
    if entry.type != Type.SYMBOLIC_LINK:
        os.chmod(name, entry.mode & ~(stat.S_ISUID | stat.S_ISGID), dir_fd=parent)
    time = entry.seconds * 10**9 + entry.nanoseconds
    os.utime(name, ns=(time, time), dir_fd=parent, follow_symlinks=False)


def restore_attributes(entry: Entry, parent: int, name: bytes) -> None:
    # Other attributes can grant rights, and Python sets attributes only on Linux.
    for attribute, value in entry.attributes.items():
        if attribute.startswith(b"user.") and sys.platform == "linux":
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=parent)
            try:
                os.setxattr(descriptor, attribute, value)
            except OSError as error:
                note(entry, f"lacks its attribute {show(attribute)}: {error.strerror}")
            finally:
                os.close(descriptor)


def note(entry: Entry, text: str) -> None:
    print(show(entry.path), text, file=sys.stderr)
