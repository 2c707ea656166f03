"""Runs the tasks of `warpack.dask` on a worker."""

import asyncio
import os
import threading
from collections import Counter
from dataclasses import dataclass, field

from distributed import get_worker
from distributed.comm import get_address_host

from . import _native
from ._errors import Error

POLL_INTERVAL = 0.01


@dataclass(frozen=True)
class Job:
    token: str
    verb: str
    archive: str
    directory: str
    options: dict[str, object]
    tasks_at_once: dict[str, int]
    """How many tasks each host runs side by side."""

    def __repr__(self) -> str:
        """Dask shows a task's arguments in its logs, and a URL may hold a secret."""
        return f"<warpack job {self.token}>"


@dataclass
class Outcome:
    name: str | None = None
    """The name of a part, or empty; `None` if the task has failed."""
    devices: list[str] = field(default_factory=list)
    notices: list[tuple[str, str, str, BaseException | None]] = field(default_factory=list)
    error: Exception | None = None


_lock = threading.Lock()
# By token. A job that has ended stays as `None`, so that a task which comes late does not begin it again.
_jobs: dict[str, _native.ClusterJob | None] = {}
_running = Counter[str]()


def run_task(description: bytes, job: Job) -> Outcome:
    """An error is returned and not raised, so that the notices come back too."""
    outcome = Outcome()
    try:
        with _lock:
            _running[job.token] += 1
            if job.token not in _jobs:
                _jobs[job.token] = _begin(job)
        if native := _jobs[job.token]:
            outcome.name, outcome.devices = native.run(description, outcome.notices)
    except (Error, OSError, ValueError) as error:
        outcome.error = error
    finally:
        with _lock:
            _running[job.token] -= 1
    return outcome


async def end_job(token: str) -> None:
    """Forgets the job and its keys, and returns once its tasks have stopped."""
    while True:
        with _lock:
            native, _jobs[token] = _jobs.get(token), None
        if native:
            native.cancel()
        if not _running[token]:
            return
        await asyncio.sleep(POLL_INTERVAL)


def _begin(job: Job) -> _native.ClusterJob:
    worker = get_worker()
    tasks_at_once = job.tasks_at_once.get(get_address_host(worker.address), worker.state.nthreads)
    threads = job.options.get("threads") or max(len(os.sched_getaffinity(0)) // tasks_at_once, 1)
    return _native.ClusterJob(job.verb, job.archive, job.directory, {**job.options, "threads": threads}, [])
