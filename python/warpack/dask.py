"""Creates, extracts and verifies archives on a Dask cluster.

The client and all workers must see the same files under the same paths. The archive may also be in S3. Only names,
sizes and times pass through the scheduler.

The options are those of `warpack.create` and its siblings, and hold for each task. By default, the tasks that a machine
runs at once share its cores. A passphrase must be in a file, so that it passes through no scheduler.
"""

import os
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, Unpack

from distributed import Client, as_completed
from distributed.comm import get_address_host

from . import _native
from ._cluster_worker import Job, Outcome, end_job, run_task
from ._errors import DamagedError
from ._files import PATH_OPTIONS, absolute, anchored, is_path
from ._options import AnyPath, CreateOptions, ExtractOptions, Paths, ProgressCallback, ReadOptions, Size
from ._reports import Notices, native_progress
from ._values import Summary

__all__ = ["create", "extract", "verify"]

# More tasks would even out the workers better, but each goes through the archive's index.
_SHARES_PER_THREAD = 3
_MIN_SHARES = 6


def create(
    client: Client,
    archive: AnyPath,
    paths: Paths,
    *,
    part_size: Size | None = None,
    progress: ProgressCallback | None = None,
    **options: Unpack[CreateOptions],
) -> Summary:
    """Writes parts of about `part_size` bytes of input into `ARCHIVE.parts/`, and last the archive that lists them.

    A rerun keeps the parts whose files are unchanged. The summary's `archive_size` includes the parts.
    """
    given = {**options, "directory": options.get("directory") or os.getcwd()}
    size = None if part_size is None else _native.size_of(part_size)
    return _run(client, _job(client, "create", archive, "", given), paths, size, progress)


def extract(
    client: Client,
    archive: AnyPath,
    directory: AnyPath = ".",
    *,
    progress: ProgressCallback | None = None,
    **options: Unpack[ExtractOptions],
) -> Summary:
    """Restores any archive whose index is sound. After damage to the data it does all the rest, and then raises."""
    return _run(client, _job(client, "extract", archive, directory, options), [], None, progress)


def verify(
    client: Client, archive: AnyPath, *, progress: ProgressCallback | None = None, **options: Unpack[ReadOptions]
) -> Summary:
    """Decodes every block, and checks all frames of the parts or bases. Any damage raises `DamagedError` at the end."""
    return _run(client, _job(client, "verify", archive, "", options), [], None, progress)


def _job(client: Client, verb: str, archive: AnyPath, directory: AnyPath, options: Mapping[str, Any]) -> Job:
    """Makes the arguments independent of this process's directory and environment."""
    if options.get("passphrase") is not None:
        raise ValueError("a passphrase would pass through the scheduler; pass passphrase_file")
    given = {name: list(value) if isinstance(value, Iterator) else value for name, value in options.items()}
    given |= {name: anchored(given[name]) for name in (*PATH_OPTIONS, "directory") if name in given}
    if (recipients := given.get("recipient")) is not None:
        recipients = [recipients] if is_path(recipients) else recipients
        given["recipient"] = [absolute(each) if os.path.exists(each) else each for each in recipients]
    if given.get("reproducible") is True:
        given["reproducible"] = int(os.environ.get("SOURCE_DATE_EPOCH", "").strip() or 0)
    tasks_at_once = Counter[str]()
    for address, threads in client.nthreads().items():
        tasks_at_once[get_address_host(address)] += threads
    return Job(uuid.uuid4().hex, verb, absolute(archive), absolute(directory), given, dict(tasks_at_once))


def _run(client: Client, job: Job, paths: Paths, part_size: int | None, progress: ProgressCallback | None) -> Summary:
    report = native_progress(progress)
    with Notices() as notices:
        native = _native.ClusterJob(job.verb, job.archive, job.directory, job.options, notices.rows)
        count = max(_SHARES_PER_THREAD * sum(job.tasks_at_once.values()), _MIN_SHARES)
        plan = native.plan(paths, part_size, count, notices.rows)
        tasks = plan.tasks()
        outcomes: list[Outcome | None] = [None] * len(tasks)
        try:
            _schedule(client, job, tasks, outcomes, report)
        finally:
            known = [outcome for outcome in outcomes if outcome]
            # Each task repeats what there is to say about the archive itself.
            rows = [*notices.rows, *(row for outcome in known for row in outcome.notices)]
            notices.rows[:] = {row[:3]: row for row in rows}.values()
            row = plan.finish([outcome.name if outcome else None for outcome in outcomes], notices.rows)
        for outcome in known:
            if outcome.error:
                raise outcome.error
    assert row is not None
    return notices.summary((*row[:3], sorted({device for outcome in known for device in outcome.devices})))


def _schedule(
    client: Client, job: Job, tasks: list[tuple[bytes, int]], outcomes: list[Outcome | None], report: Any
) -> None:
    """Fills in `outcomes`, and stops at any error but damage. Afterwards no worker is busy with the job."""
    keys = [f"warpack-{job.verb}-{job.token}-{place}" for place in range(len(tasks))]
    futures = client.map(run_task, [description for description, _ in tasks], key=keys, job=job)
    places, done, total = {key: place for place, key in enumerate(keys)}, 0, sum(size for _, size in tasks)
    try:
        for future in as_completed(futures):
            place = places[future.key]
            outcome = outcomes[place] = future.result()
            # Otherwise Dask would run the task again if its worker were lost later.
            future.release()
            if outcome.error and not isinstance(outcome.error, DamagedError):
                raise outcome.error
            done += tasks[place][1]
            if report:
                report(done, total, 0)
    finally:
        for future in futures:
            future.release()
        client.run(end_job, job.token, on_error="ignore")
