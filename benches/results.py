"""What a run has measured, and its form in results.json."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from commands import Cost


@dataclass
class CommandRow:
    """The runs of one operation by one contender on one input."""

    part: str
    input: str
    input_bytes: int
    contender: str
    tool: str
    level: int | None
    threads: int | None
    device: str | None
    operation: str
    archive_bytes: int = 0
    runs: list[Cost] = field(default_factory=list)
    too_slow_to_repeat: bool = False
    failure: str | None = None

    @property
    def key(self) -> tuple[str, ...]:
        return self.part, self.input, self.contender, self.operation

    @property
    def usable(self) -> bool:
        return bool(self.runs) and not self.failure

    @property
    def cost(self) -> Cost:
        wall, cpu, peak = map(median, zip(*self.runs, strict=True))
        return Cost(wall, cpu, int(peak))

    @property
    def gbps(self) -> float:
        return self.input_bytes / self.cost.wall_seconds / 1e9

    @property
    def ratio(self) -> float:
        return self.input_bytes / self.archive_bytes


@dataclass
class CodecRow:
    """One codec on one file that is already in the engine's memory."""

    part: str
    input: str
    contender: str
    input_bytes: int = 0
    packed_bytes: int = 0
    encode_gbps: float = 0
    decode_gbps: float = 0
    # Encoding and decoding with the data in the memory of the host, for warpack alone.
    host_to_host_gbps: list[float] = field(default_factory=list)
    decoding_scratch_bytes: int | None = None
    failure: str | None = None

    @property
    def key(self) -> tuple[str, ...]:
        return self.part, self.input, self.contender

    @property
    def ratio(self) -> float:
        return self.input_bytes / self.packed_bytes


@dataclass
class Results:
    machine: dict[str, str]
    skipped: dict[str, str] = field(default_factory=dict)
    commands: list[CommandRow] = field(default_factory=list)
    codecs: list[CodecRow] = field(default_factory=list)

    def failures(self) -> list[str]:
        rows: list[CommandRow | CodecRow] = [*self.commands, *self.codecs]
        return [f"{', '.join(row.key)}: {row.failure}" for row in rows if row.failure]

    def save(self, path: Path) -> None:
        # Renamed into place, so that a killed run leaves a whole file.
        draft = path.with_suffix(".tmp")
        draft.write_text(json.dumps(self, default=vars) + "\n")
        draft.replace(path)

    def merge(self, later: "Results") -> None:
        """A measurement in `later` replaces the same one here."""
        for fact in ("CPU", "cores", "GPU"):
            if self.machine[fact] != later.machine[fact]:
                raise ValueError(f"not from one machine: {fact} is {self.machine[fact]}, and {later.machine[fact]}")
        self.machine |= later.machine
        self.commands = list({row.key: row for row in self.commands + later.commands}.values())
        self.codecs = list({row.key: row for row in self.codecs + later.codecs}.values())
        rows: list[CommandRow | CodecRow] = [*self.commands, *self.codecs]
        measured = {name for row in rows for name in (row.contender, row.input)}
        self.skipped = {name: why for name, why in (self.skipped | later.skipped).items() if name not in measured}


def load(path: Path) -> Results:
    saved = json.loads(path.read_text())
    commands = [CommandRow(**row | {"runs": [Cost(*run) for run in row["runs"]]}) for row in saved["commands"]]
    # A killed run leaves rows that it never reached.
    commands = [row for row in commands if row.runs or row.failure]
    return Results(saved["machine"], saved["skipped"], commands, [CodecRow(**row) for row in saved["codecs"]])


def size_text(count: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("KB", 1e3)):
        if count >= scale * 0.9995:
            return f"{count / scale:.3g} {unit}"
    return f"{count:.0f} B"


def time_text(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.1f} ms"
