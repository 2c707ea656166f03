"""The part `first-runs`: `create` on a machine whose kernel caches are empty, and then again while they fill."""

from pathlib import Path

from commands import Failure
from contenders import CREATE, WARPACK, Contender
from context import Context
from results import CommandRow, time_text
from trees import content_bytes

RUNS_IN_A_ROW = 4


def measure(context: Context, tree: Path) -> None:
    if not context.admits("first runs", context.missing_gpu()):
        return
    archive, caches, size = context.scratch / "first.archive", context.scratch / "caches", content_bytes(tree)
    # Each job has a name, a device, and whether it uses the caches that start empty.
    jobs = [("--device cpu", "cpu", False)]
    jobs += [(f"run {number + 1}", "auto", True) for number in range(RUNS_IN_A_ROW)]
    jobs += [("after devices --prepare", "auto", False)]
    rows = [
        CommandRow("first-runs", tree.name, size, name, WARPACK, 3, None, device, CREATE) for name, device, _ in jobs
    ]
    context.results.commands += rows
    # NVIDIA's driver has a cache of its own.
    with_own_caches = ["env", f"WARPACK_CACHE={caches}/warpack", f"CUDA_CACHE_PATH={caches}/driver"]
    digests = set()
    for _ in range(context.runs):
        for row, (name, device, has_own_caches) in zip(rows, jobs, strict=True):
            [command] = Contender(WARPACK, 3, None, device).pipes(context.warpack, tree.name, archive, archive)[CREATE]
            try:
                cost = context.launcher.run([with_own_caches * has_own_caches + command], tree.parent).cost
                digests.add(context.workers.digest(archive))
                if len(digests) > 1:
                    raise Failure("the archive's bytes differ from those of an earlier run")
                row.runs.append(cost)
                print(f"{tree.name:9} {name:24} {time_text(cost.wall_seconds):>9}", flush=True)
            except Failure as failure:
                row.failure = str(failure)
            archive.unlink(missing_ok=True)
            context.save()
        context.workers.delete(caches)
