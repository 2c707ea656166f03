"""The text of results.md. Whole commands and resident data never share a table."""

from collections.abc import Iterable, Iterator

from contenders import CREATE, FURTHER_OPERATIONS, OPERATIONS, TAR_PZSTD, TAR_ZSTD
from results import CodecRow, CommandRow, Results, size_text, time_text
from sizes import SERIES, Series

COMMANDS_NOTE = """\
Medians. CPU time and peak memory are sums over the processes of a pipe. Size is against tar+zstd, and speed-up
against the faster of tar+zstd and tar+pzstd, with the same level and threads, or at level 3 for the other peers.
† marks a command that was too slow to repeat."""
FIRST_RUNS_NOTE = "Medians. Run 1 finds the caches of warpack and of the driver empty, and the others follow it."
SIZES_NOTE = """\
Median wall times. The last column is how much longer `auto` takes than the better of `cpu` and `gpu`.
† marks a command that was too slow to repeat. It is not run at larger sizes."""


def table(head: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (head, ["---"] * len(head), *rows))


def wall_text(row: CommandRow) -> str:
    return time_text(row.cost.wall_seconds) + " †" * row.too_slow_to_repeat


def command_cells(row: CommandRow, rows: list[CommandRow]) -> list[str]:
    if row.failure:
        return [row.operation, row.contender, "FAILED", *[""] * 8]
    wanted = (row.level or 3, row.threads, row.operation)
    peers = (r for r in rows if r.usable and r.tool in (TAR_ZSTD, TAR_PZSTD))
    alike = [r for r in peers if (r.level, r.threads, r.operation) == wanted]
    fastest = min(alike, key=lambda r: r.cost.wall_seconds, default=None)
    zstd = next((r for r in alike if r.tool == TAR_ZSTD), None)
    sizes = [
        f"{row.archive_bytes:,}",
        f"{row.ratio:.3f}",
        f"{row.archive_bytes / zstd.archive_bytes:.3f}" if zstd else "",
    ]
    return [
        row.operation,
        row.contender,
        wall_text(row),
        f"{fastest.cost.wall_seconds / row.cost.wall_seconds:.2f}" if fastest else "",
        f"{row.gbps:.3g}",
        time_text(row.cost.cpu_seconds),
        str(row.cost.peak_bytes >> 20),
        str(len(row.runs)),
        *(sizes if row.operation == CREATE else [""] * 3),
    ]


def command_tables(rows: list[CommandRow]) -> Iterator[str]:
    head = ["", "contender", "wall", "speed-up", "GB/s", "CPU", "peak MiB", "runs", "bytes", "ratio", "size"]
    for label in dict.fromkeys(row.input for row in rows):
        order = OPERATIONS + FURTHER_OPERATIONS
        own = sorted((row for row in rows if row.input == label), key=lambda row: order.index(row.operation))
        yield f"### {label}, {size_text(own[0].input_bytes)}"
        yield table(head, (command_cells(row, own) for row in own))


def auto_penalty(at_size: dict[str, CommandRow]) -> str:
    forced = [at_size[device].cost.wall_seconds for device in ("cpu", "gpu") if device in at_size]
    if not forced or "auto" not in at_size:
        return ""
    excess = at_size["auto"].cost.wall_seconds - min(forced)
    return f"{excess / min(forced):+.1%}, {excess * 1e3:+.1f} ms"


def size_table(series: Series, rows: list[CommandRow]) -> Iterator[str]:
    lines = series.rows(rows)
    columns = [name for name in ("cpu", "gpu", "auto", TAR_ZSTD) if name in lines]
    body = []
    for size in sorted({size for line in lines.values() for size in line}):
        at_size = {name: line[size] for name, line in lines.items() if size in line}
        times = [wall_text(at_size[name]) if name in at_size else "" for name in columns]
        body.append([size_text(size), *times, auto_penalty(at_size)])
    if body:
        yield f"### {series.title}"
        yield table(["input", *columns, "auto against the better"], body)


def codec_cells(row: CodecRow) -> list[str]:
    if row.failure:
        return [row.input, row.contender, "FAILED", *[""] * 5]
    speeds = [f"{gbps:.3g}" if gbps < 100 else f"{gbps:,.0f}" for gbps in (row.encode_gbps, row.decode_gbps)]
    scratch = "" if row.decoding_scratch_bytes is None else str(row.decoding_scratch_bytes >> 20)
    host_to_host = " / ".join(f"{gbps:.3g}" for gbps in row.host_to_host_gbps)
    return [row.input, row.contender, size_text(row.input_bytes), f"{row.ratio:.3f}", *speeds, host_to_host, scratch]


def codec_table(rows: list[CodecRow]) -> str:
    head = ["file", "codec", "input", "ratio", "encode GB/s", "decode GB/s", "host to host", "decoding scratch MiB"]
    labels = list(dict.fromkeys(row.input for row in rows))
    return table(head, map(codec_cells, sorted(rows, key=lambda row: labels.index(row.input))))


def blocks(results: Results) -> Iterator[str]:
    yield "# Benchmark"
    yield "GB/s counts 10^9 bytes of original data a second."
    yield table(["machine", ""], map(list, results.machine.items()))
    for part, title in (("tree", "a tree"), ("files", "single files"), ("levels", "single files, by level")):
        if commands := [row for row in results.commands if row.part == part]:
            yield from (f"## Whole commands on {title}", COMMANDS_NOTE, *command_tables(commands))
    if first_runs := [row for row in results.commands if row.part == "first-runs"]:
        cells = ([row.contender, wall_text(row) if row.usable else "FAILED"] for row in first_runs)
        yield from ("## The first runs on a machine", FIRST_RUNS_NOTE, table(["create", "wall"], cells))
    if by_size := [block for series in SERIES.values() for block in size_table(series, results.commands)]:
        yield from ("## Whole commands by input size", SIZES_NOTE, *by_size)
    if on_gpu := [row for row in results.codecs if row.part == "resident"]:
        yield from ("## Resident data on the GPU", codec_table(on_gpu))
    if on_core := [row for row in results.codecs if row.part == "core"]:
        note = "warpack gives the median of its runs, and zstd the fastest."
        yield from ("## Resident data on one CPU thread", note, codec_table(on_core))
    skipped = [f"{name}: {reason}" for name, reason in results.skipped.items()]
    for title, lines in (("Skipped", skipped), ("Failed", results.failures())):
        if lines:
            yield from (f"## {title}", "\n".join(f"- {line}" for line in lines))


def document(results: Results) -> str:
    return "\n\n".join(blocks(results)) + "\n"
