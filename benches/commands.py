"""Running a pipe of commands, and what it cost."""

import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

Pipe = list[list[str]]


class Failure(Exception):
    """A command failed, or its round trip did."""


class Cost(NamedTuple):
    """CPU time and peak memory are sums over the processes of the pipe."""

    wall_seconds: float
    cpu_seconds: float
    peak_bytes: int


class Outcome(NamedTuple):
    cost: Cost
    output: str
    errors: str


class Launcher:
    """The client of launcher.py."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("launcher.py"))]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def run(self, pipe: Pipe, directory: Path = Path("/")) -> Outcome:
        assert self.process.stdin and self.process.stdout
        request = {"pipe": pipe, "directory": str(directory), "timeout": self.timeout}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline())
        if any(answer["statuses"]):
            programs = " | ".join(Path(command[0]).name for command in pipe)
            if answer["timed_out"]:
                raise Failure(f"{programs} took over {self.timeout:g} s")
            statuses = " | ".join(map(str, answer["statuses"]))
            raise Failure(f"{programs} ended with status {statuses}: {' '.join(answer['errors'].split())[:300]}")
        return Outcome(Cost(**answer["cost"]), answer["output"], answer["errors"])

    def close(self) -> None:
        self.process.terminate()
        self.process.communicate()


def output_of(*command: str) -> str:
    """What a quick command prints, or nothing if it cannot run."""
    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
