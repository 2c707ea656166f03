"""What this machine has: hardware, programs and Python packages."""

import contextlib
import importlib.metadata
import importlib.util
import os
import platform
import re
from pathlib import Path

from commands import Launcher, output_of
from contenders import seven_zip

NO_GPU = "none"


def has_package(name: str) -> bool:
    try:
        return importlib.util.find_spec(name) is not None
    except ModuleNotFoundError:
        return False


def missing_packages(*names: str) -> list[str]:
    return [name for name in names if not has_package(name)]


def gpu_names(warpack: Path) -> list[str]:
    lines = output_of(str(warpack), "devices").splitlines()
    matches = (re.match(r"opencl:\d+ +(.+): GPU, ", line) for line in lines if "(unusable:" not in line)
    return [match[1] for match in matches if match]


def describe(warpack: Path, launcher: Launcher) -> dict[str, str]:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    facts = {
        "CPU": model[1] if model else platform.machine(),
        "cores": str(len(os.sched_getaffinity(0))),
        "memory": f"{os.sysconf('SC_PHYS_PAGES') * os.sysconf('SC_PAGE_SIZE') / 2**30:.0f} GiB",
        "kernel": platform.release(),
        "GPU": ", ".join(gpu_names(warpack)) or NO_GPU,
        "least peak memory that a process can show": f"{launcher.run([['true']]).cost.peak_bytes >> 20} MiB",
    }
    version_commands = {
        "warpack": [str(warpack), "--version"],
        "tar": ["tar", "--version"],
        "zstd": ["zstd", "--version"],
        "pzstd": ["pzstd", "--version"],
        "lz4": ["lz4", "--version"],
        "7-Zip": [seven_zip()],
        "squashfs": ["mksquashfs", "-version"],
    }
    for name, command in version_commands.items():
        if version := re.search(r"\d+(\.\d+)+", output_of(*command)):
            facts[name] = version[0]
    for package in ("nvidia-libnvcomp-cu13", "streamlz", "torch"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            facts[package] = importlib.metadata.version(package)
    return facts
