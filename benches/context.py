"""What every part of a run shares."""

import re
from dataclasses import dataclass
from pathlib import Path

from commands import Launcher
from contenders import Contender
from results import Results
from trees import Workers


@dataclass
class Context:
    warpack: Path
    has_gpu: bool
    scratch: Path
    runs: int
    slow_seconds: float
    only: re.Pattern[str]
    launcher: Launcher
    workers: Workers
    results: Results
    results_path: Path

    def save(self) -> None:
        self.results.save(self.results_path)

    def skip(self, name: str, reason: str) -> None:
        if name not in self.results.skipped:
            print(f"skipped {name}: {reason}", flush=True)
            self.results.skipped[name] = reason
            self.save()

    def admits(self, name: str, missing: list[str]) -> bool:
        """Whether `name` is wanted and can run. One that lacks something is skipped by name."""
        if not self.only.search(name):
            return False
        if missing:
            self.skip(name, f"needs {' and '.join(missing)}")
        return not missing

    def missing_gpu(self) -> list[str]:
        return [] if self.has_gpu else ["a GPU"]

    def available(self, contenders: list[Contender]) -> list[Contender]:
        return [
            contender
            for contender in contenders
            if self.admits(
                contender.name, self.missing_gpu() if contender.device == "gpu" else contender.missing_programs()
            )
        ]
