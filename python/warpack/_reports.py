"""Passes a job's notices and progress on to the caller."""

import sys
import warnings
from collections.abc import Callable
from types import FrameType, TracebackType
from typing import Self

from ._errors import ArchiveWarning, Error
from ._options import ProgressCallback
from ._values import Notice, Progress, Summary

MAX_WARNINGS = 100
MAX_NOTES = 20


class Notices:
    """Collects the notices of native calls in `rows`, and reports them at the end of a `with` block."""

    __slots__ = ("rows",)

    def __init__(self) -> None:
        self.rows: list[tuple[str, str, str, BaseException | None]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if not self.rows:
            return
        messages = [message for _, severity, message, _ in self.rows if severity != "remark"]
        failure = error or next((failure for *_, failure in self.rows if failure), None)
        if failure is None:
            for message in _shortened(messages, MAX_WARNINGS):
                warnings.warn(message, ArchiveWarning, _caller_level())
            return
        # A filter could turn a warning into an exception that hides this one.
        if isinstance(failure, Error | OSError):
            failure.notices = self.all()  # type: ignore[union-attr]
            for message in _shortened(messages, MAX_NOTES):
                failure.add_note(message)
        if error is None:
            raise failure

    def all(self) -> list[Notice]:
        return [Notice(*row[:3]) for row in self.rows]

    def summary(self, row: tuple[int, int, int, list[str]]) -> Summary:
        return Summary(*row, self.all())


def native_progress(callback: ProgressCallback | None) -> Callable[[int, int | None, int], object] | None:
    if callback is None:
        return None
    if not callable(callback):
        raise TypeError("progress must be callable")
    return lambda *fields: callback(Progress(*fields))


def _shortened(messages: list[str], most: int) -> list[str]:
    return messages if len(messages) <= most else [*messages[:most], f"and {len(messages) - most} more notices"]


def _caller_level() -> int:
    """The `stacklevel`, for this function's caller, of the first frame outside the package."""
    frame: FrameType | None = sys._getframe(1)
    level = 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    return level
