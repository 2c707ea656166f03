"""The archivers, and the commands with which each creates, extracts and verifies."""

import functools
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from commands import Pipe

CREATE, EXTRACT, VERIFY = OPERATIONS = ("create", "extract", "verify")
# Only warpack has these.
COMPARE, FROM_TAR = FURTHER_OPERATIONS = ("compare", "from-tar")
TAR_PZSTD = "tar+pzstd"
WARPACK, TAR_ZSTD, TAR_LZ4, SEVEN_ZIP, SQUASHFS = "warpack", "tar+zstd", "tar+lz4", "7-Zip", "squashfs"


@functools.cache
def seven_zip() -> str:
    return next(filter(shutil.which, ("7zz", "7z", "7za")), "7zz")


@functools.cache
def seven_zip_link_switches() -> list[str]:
    """Newer versions extract links that hold `..` only with a switch that older ones refuse."""
    for switch in ("-snld20", "-snld"):
        if subprocess.run([seven_zip(), "i", switch], capture_output=True).returncode == 0:
            return ["-snl", switch]
    return ["-snl"]


@dataclass(frozen=True)
class Contender:
    tool: str
    level: int | None = None
    threads: int | None = None
    device: str | None = None
    operations: tuple[str, ...] = OPERATIONS

    @property
    def name(self) -> str:
        threads = self.threads and f"-{'j' if self.tool == WARPACK else 'T'}{self.threads}"
        device = self.device != "auto" and self.device
        return " ".join(str(word) for word in (self.tool, self.level, threads, device) if word)

    def missing_programs(self) -> list[str]:
        programs = {
            WARPACK: [],
            TAR_ZSTD: ["tar", "zstd"],
            TAR_PZSTD: ["tar", "pzstd"],
            TAR_LZ4: ["tar", "lz4"],
            SEVEN_ZIP: [seven_zip()],
            SQUASHFS: ["mksquashfs", "unsquashfs"],
        }
        return [program for program in programs[self.tool] if not shutil.which(program)]

    def pipes(self, warpack: Path, source_name: str, archive_path: Path, output_path: Path) -> dict[str, Pipe]:
        """The commands of each operation. They run in the source's parent directory."""
        source, archive, output = f"./{source_name}", str(archive_path), str(output_path)
        tar = ["tar", "cf", "-", source]
        # Run as root, tar would also restore owners, which warpack does not.
        untar = ["tar", "xf", "-", "--no-same-owner", "-C", output]
        if self.tool == WARPACK:
            start = [str(warpack), "-q", f"--device={self.device}", *([f"-j{self.threads}"] if self.threads else [])]
            return {
                CREATE: [[*start, "create", archive, source, f"--level={self.level}"]],
                EXTRACT: [[*start, "extract", archive, "-C", output]],
                VERIFY: [[*start, "verify", archive]],
                COMPARE: [[*start, "compare", archive]],
                FROM_TAR: [[*start, "from-tar", f"{output}.tar", archive, f"--level={self.level}"]],
            }
        if self.tool == TAR_ZSTD:
            return {
                CREATE: [tar, ["zstd", "-q", f"-{self.level}", f"-T{self.threads or 0}", "-o", archive]],
                EXTRACT: [["zstd", "-dc", archive], untar],
                VERIFY: [["zstd", "-qt", archive]],
            }
        if self.tool == TAR_PZSTD:
            pzstd = ["pzstd", "-q", f"-p{self.threads or len(os.sched_getaffinity(0))}"]
            return {
                CREATE: [tar, [*pzstd, f"-{self.level}", "-o", archive]],
                EXTRACT: [[*pzstd, "-dc", archive], untar],
                VERIFY: [[*pzstd, "-t", archive]],
            }
        if self.tool == TAR_LZ4:
            return {
                CREATE: [tar, ["lz4", "-qz", "-", archive]],
                EXTRACT: [["lz4", "-dc", archive], untar],
                VERIFY: [["lz4", "-qt", archive]],
            }
        if self.tool == SEVEN_ZIP:
            common = ["-t7z", "-mmt=on", "-y", "-bso0", "-bsp0", archive]
            return {
                CREATE: [[seven_zip(), "a", "-mx=1", "-snl", *common, source]],
                EXTRACT: [[seven_zip(), "x", *seven_zip_link_switches(), f"-o{output}", *common]],
                VERIFY: [[seven_zip(), "t", *common]],
            }
        settings = ["-comp", "zstd", "-Xcompression-level", "3", "-b", "1M"]
        return {
            CREATE: [["mksquashfs", source, archive, *settings, "-keep-as-directory", "-no-progress"]],
            EXTRACT: [["unsquashfs", "-no-progress", "-force", "-dest", output, archive]],
        }


OTHER_PEERS = [Contender(TAR_LZ4), Contender(SEVEN_ZIP), Contender(SQUASHFS, operations=(CREATE, EXTRACT))]
ON_FILES = [Contender(WARPACK, 3, device="auto"), Contender(TAR_ZSTD, 3), Contender(TAR_PZSTD, 3), *OTHER_PEERS]


def on_trees(has_gpu: bool) -> list[Contender]:
    contenders = []
    for level in (1, 3, 9):
        # Verifying takes about as long at every level.
        operations = OPERATIONS if level == 3 else (CREATE, EXTRACT)
        contenders += [Contender(WARPACK, level, None, "auto", operations + FURTHER_OPERATIONS * (level == 3))]
        contenders += [Contender(peer, level, operations=operations) for peer in (TAR_ZSTD, TAR_PZSTD)]
        if level != 1:
            # Without a GPU, `cpu` would only repeat `auto`, and `gpu` is listed so that it is skipped by name.
            contenders += [
                Contender(WARPACK, level, None, device, operations) for device in ["cpu"] * has_gpu + ["gpu"]
            ]
        if level == 3:
            contenders += [Contender(WARPACK, 3, 2, device) for device in ["auto"] + ["cpu"] * has_gpu]
            contenders += [Contender(TAR_ZSTD, 3, 2, None, (CREATE,))]
    return contenders + OTHER_PEERS


def at_levels(has_gpu: bool) -> list[Contender]:
    contenders = []
    for level in range(9, 20):
        contenders += [Contender(WARPACK, level, None, "auto", (CREATE, EXTRACT))]
        contenders += [Contender(TAR_ZSTD, level, operations=(CREATE,))]
        if level in (12, 16, 19):
            contenders += [
                Contender(WARPACK, level, 1, "cpu", (CREATE,)),
                Contender(TAR_ZSTD, level, 1, None, (CREATE,)),
            ]
        if has_gpu and level in (9, 19):
            contenders += [Contender(WARPACK, level, None, "gpu", (EXTRACT,))]
    return contenders
