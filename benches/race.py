"""Times whole commands on one input. The contenders take turns, so that a machine's noise hits all alike."""

from pathlib import Path

from commands import Cost, Failure
from contenders import COMPARE, CREATE, EXTRACT, FROM_TAR, SEVEN_ZIP, WARPACK, Contender
from context import Context
from results import CommandRow, size_text, time_text
from trees import Manifest, content_bytes, first_difference
from turns import Turns

# Quick commands get more than the usual runs, until these add up to so much.
ENOUGH_SECONDS = 0.5


class Race:
    def __init__(self, context: Context, part: str, label: str, source: Path, most_runs: int = 0) -> None:
        self.context, self.part, self.label, self.source, self.most_runs = context, part, label, source, most_runs
        self.input_bytes = content_bytes(source)
        self.expected = context.workers.manifest(source)
        self.output = context.scratch / "output"
        self.digests: dict[Contender, str] = {}
        self.sound_digests: set[str] = set()
        self.warpack_at_level: dict[int | None, tuple[str, str]] = {}

    def run(self, contenders: list[Contender]) -> list[CommandRow]:
        rows = {contender: [self._new_row(contender, op) for op in contender.operations] for contender in contenders}
        turns = Turns[Contender]()
        while wanting := [contender for contender in contenders if any(map(self._wants_run, rows[contender]))]:
            for contender in turns.next_round(wanting):
                self._take_turn(contender, [row for row in rows[contender] if self._wants_run(row)])
                self._drop_spent_archive(contender, rows[contender])
        return [row for contender in contenders for row in rows[contender]]

    def _new_row(self, contender: Contender, operation: str) -> CommandRow:
        traits = contender.name, contender.tool, contender.level, contender.threads, contender.device
        row = CommandRow(self.part, self.label, self.input_bytes, *traits, operation)
        self.context.results.commands.append(row)
        return row

    def _wants_run(self, row: CommandRow) -> bool:
        if row.failure or row.too_slow_to_repeat:
            return False
        quick = sum(run.wall_seconds for run in row.runs) < ENOUGH_SECONDS
        return len(row.runs) < max(self.context.runs, self.most_runs if quick else 0)

    def _take_turn(self, contender: Contender, rows: list[CommandRow]) -> None:
        for row in rows:
            try:
                self._measure(contender, row)
            except (Failure, OSError) as error:
                row.failure = str(error)
                print(f"FAILED {', '.join(row.key)}: {error}", flush=True)
                if row.operation in (CREATE, EXTRACT):
                    self._withdraw(row)
                    return
            finally:
                self.context.save()

    def _withdraw(self, failed: CommandRow) -> None:
        """Without a round trip, none of a contender's figures count."""
        for row in self.context.results.commands:
            if row.key[:-1] == failed.key[:-1] and row is not failed:
                row.failure = f"its {failed.operation} failed"

    def _measure(self, contender: Contender, row: CommandRow) -> None:
        archive = self._archive(contender)
        if row.operation == CREATE:
            cost = self._create(contender)
        elif row.operation == FROM_TAR:
            cost = self._convert(contender)
        else:
            if not archive.exists():
                self._create(contender)
            cost = self._extract(contender) if row.operation == EXTRACT else self._run(contender, row.operation)
        row.runs.append(cost)
        row.archive_bytes = archive.stat().st_size
        if row.operation == FROM_TAR:
            archive.unlink()
        if len(row.runs) == 1 and self.context.runs > 1:
            row.too_slow_to_repeat = cost.wall_seconds > self.context.slow_seconds
        if len(row.runs) <= self.context.runs:
            print(
                f"{self.label:9} {row.contender:18} {row.operation:8} {time_text(cost.wall_seconds):>9}, "
                f"CPU {time_text(cost.cpu_seconds):>9}, {cost.peak_bytes >> 20:5} MiB, {size_text(row.archive_bytes)}",
                flush=True,
            )

    def _create(self, contender: Contender) -> Cost:
        cost = self._run(contender, CREATE)
        digest = self.digests[contender] = self.context.workers.digest(self._archive(contender))
        if contender.tool == WARPACK:
            first_name, first_digest = self.warpack_at_level.setdefault(contender.level, (contender.name, digest))
            if digest != first_digest:
                raise Failure(f"the archive's bytes differ from those that {first_name} wrote")
        # An archive whose extraction is not timed gets an untimed one, unless the same bytes have had theirs.
        if EXTRACT not in contender.operations and digest not in self.sound_digests:
            self._extract(contender)
        return cost

    def _convert(self, contender: Contender) -> Cost:
        tar = self.output.with_suffix(".tar")
        self._archive(contender).unlink(missing_ok=True)
        try:
            self.context.launcher.run([["tar", "cf", str(tar), f"./{self.source.name}"]], self.source.parent)
            cost = self._run(contender, FROM_TAR)
        finally:
            tar.unlink(missing_ok=True)
        self._run(contender, COMPARE)
        return cost

    def _extract(self, contender: Contender) -> Cost:
        workers = self.context.workers
        self.output.mkdir()
        try:
            cost = self._run(contender, EXTRACT)
            # 7-Zip moves the targets of absolute links into the output directory, and has no switch against it.
            link_prefix = str(self.output) if contender.tool == SEVEN_ZIP else ""
            found: Manifest = {}
            for entry in self.output.iterdir():
                found |= workers.manifest(entry, link_prefix)
        finally:
            workers.delete(self.output)
        if difference := first_difference(self.expected, found):
            raise Failure(f"after the round trip, {difference}")
        self.sound_digests.add(self.digests[contender])
        return cost

    def _run(self, contender: Contender, operation: str) -> Cost:
        pipes = contender.pipes(self.context.warpack, self.source.name, self._archive(contender), self.output)
        return self.context.launcher.run(pipes[operation], self.source.parent).cost

    def _archive(self, contender: Contender) -> Path:
        return self.context.scratch / f"{contender.name}.archive"

    def _drop_spent_archive(self, contender: Contender, rows: list[CommandRow]) -> None:
        """An archive stays only if the next turn needs it and will not make it anew, as scratch is often memory."""
        wanted = [row.operation for row in rows if self._wants_run(row)]
        if not wanted or CREATE in wanted:
            self._archive(contender).unlink(missing_ok=True)
