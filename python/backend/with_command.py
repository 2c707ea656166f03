"""The build backend: maturin's, but the wheel also gets the `warpack` command. maturin builds either one alone."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import maturin
from maturin import (
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
]

Settings = Mapping[str, Any] | None

# maturin puts a directory of this name into the wheel.
DATA = Path("warpack._native.data")
# Where maturin gets these options, the command's build needs them too.
CARGO_OPTIONS = ("--profile", "--target", "--target-dir", "--config")

os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"


def build_wheel(wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None) -> str:
    with _command_in_data(config_settings):
        return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))


def build_editable(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    with _command_in_data(config_settings):
        return str(maturin.build_editable(wheel_directory, config_settings, metadata_directory))


@contextmanager
def _command_in_data(settings: Settings) -> Iterator[None]:
    words = [part for word in maturin.get_maturin_pep517_args(settings) for part in _split(word)]
    options = [part for pair in pairwise(words) if pair[0] in CARGO_OPTIONS for part in pair]
    if "--profile" not in options:
        options.append("--release")
    # With the whole workspace's features, maturin can reuse the library that this builds.
    build = ["cargo", "build", "--locked", "--workspace", "--bin", "warpack", *options]
    build += ["--message-format", "json-render-diagnostics"]
    messages = map(json.loads, subprocess.run(build, check=True, stdout=subprocess.PIPE).stdout.splitlines())
    [command] = [message["executable"] for message in messages if message.get("executable")]
    (DATA / "scripts").mkdir(parents=True, exist_ok=True)
    try:
        shutil.copy(command, DATA / "scripts")
        yield
    finally:
        shutil.rmtree(DATA)


def _split(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("--") else [word]
