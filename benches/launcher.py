"""Runs pipes and measures them: a request on each line of standard input, and its answer on standard output.

This is a process of its own because Linux counts the memory of whoever starts a program towards that program's peak.
It imports little, so that this floor stays near 10 MiB. commands.py is its client.
"""

import json
import os
import signal
import sys
import time

running: list[int] = []


def kill_running(signal_number: int, _frame: object) -> None:
    for process in running:
        os.kill(process, signal.SIGKILL)
    if signal_number != signal.SIGALRM:
        sys.exit(1)


def start(pipe: list[list[str]], output: int, errors: int) -> None:
    source = os.open(os.devnull, os.O_RDONLY)
    for command in pipe:
        next_source, sink = (os.open(os.devnull, os.O_RDONLY), os.dup(output)) if command is pipe[-1] else os.pipe()
        streams = [(os.POSIX_SPAWN_DUP2, file, number) for number, file in enumerate((source, sink, errors))]
        try:
            # Python ignores SIGPIPE, and its children would too.
            process = os.posix_spawnp(command[0], command, os.environ, file_actions=streams, setsigdef=[signal.SIGPIPE])
            running.append(process)
        except OSError as error:
            os.write(errors, f"{error}\n".encode())
            running.append(os.posix_spawnp("false", ["false"], os.environ))
        os.close(source)
        os.close(sink)
        source = next_source
    os.close(source)


def take_text(file: int) -> str:
    text = os.pread(file, 1 << 16, 0).decode(errors="replace")
    os.close(file)
    return text


def measure(pipe: list[list[str]], directory: str, timeout: float) -> dict[str, object]:
    os.chdir(directory)
    output, errors = os.memfd_create("output"), os.memfd_create("errors")
    statuses, cpu_seconds, peak_bytes = [], 0.0, 0
    began = time.perf_counter()
    start(pipe, output, errors)
    signal.setitimer(signal.ITIMER_REAL, timeout)
    while running:
        # A process leaves the list before it is reaped, so that its number is never signalled after reuse.
        os.waitid(os.P_PID, running[0], os.WEXITED | os.WNOWAIT)
        _, status, usage = os.wait4(running.pop(0), 0)
        statuses.append(os.waitstatus_to_exitcode(status))
        cpu_seconds += usage.ru_utime + usage.ru_stime
        peak_bytes += usage.ru_maxrss << 10
    wall_seconds = time.perf_counter() - began
    time_left, _ = signal.setitimer(signal.ITIMER_REAL, 0)
    return {
        "statuses": statuses,
        "timed_out": time_left == 0,
        "output": take_text(output),
        "errors": take_text(errors),
        "cost": {"wall_seconds": wall_seconds, "cpu_seconds": cpu_seconds, "peak_bytes": peak_bytes},
    }


if __name__ == "__main__":
    for number in (signal.SIGALRM, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, kill_running)
    for request in sys.stdin:
        print(json.dumps(measure(**json.loads(request))), flush=True)
