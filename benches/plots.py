"""The plots, as SVG files whose bytes depend only on the results."""

from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

import plot_labels
from contenders import CREATE, EXTRACT, TAR_PZSTD, TAR_ZSTD, WARPACK
from corpus import ARRAY_KINDS, GENERAL_KINDS
from machine import NO_GPU
from results import CodecRow, CommandRow, Results, size_text
from sizes import SERIES

# From Okabe and Ito's palette, which stays distinct to colour-blind readers. The markers differ too.
BLUE, VERMILION, GREEN, GREY = "#0072b2", "#d55e00", "#007a5a", "#555555"
FAMILY_STYLES = {
    WARPACK: (BLUE, "o"),
    TAR_ZSTD: (VERMILION, "s"),
    TAR_PZSTD: (VERMILION, "P"),
    "nvcomp": (GREEN, "^"),
    "": (GREY, "D"),
}
LINE_STYLES = {"cpu": (GREY, "v"), "gpu": (GREEN, "^"), "auto": (BLUE, "o"), TAR_ZSTD: (VERMILION, "s")}


class Point(NamedTuple):
    name: str
    gbps: float
    ratio: float


class Panel(NamedTuple):
    title: str
    points: list[Point]


def new_figure(title: str, panels: int) -> tuple[Figure, list[Axes]]:
    columns = min(panels, 2)
    rows = -(-panels // columns)
    figure = Figure(figsize=(max(5.5 * columns, 7), 3.7 * rows + 0.3), dpi=72, layout="constrained")
    figure.suptitle(title)
    all_axes = [figure.add_subplot(rows, columns, number + 1) for number in range(panels)]
    for axes in all_axes:
        axes.grid(color="#e6e6e6")
        axes.spines[["top", "right"]].set_visible(False)
    return figure, all_axes


def scatter_figure(title: str, panels: list[Panel]) -> Figure:
    figure, all_axes = new_figure(title, len(panels))
    labels = []
    for axes, panel in zip(all_axes, panels, strict=True):
        axes.set(title=panel.title, xlabel="GB/s", ylabel="ratio", xscale="log")
        log_axes: list[Axis] = [axes.xaxis]
        if max(point.ratio for point in panel.points) > 10 * min(point.ratio for point in panel.points):
            axes.set_yscale("log")
            log_axes.append(axes.yaxis)
        for axis in log_axes:
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axis.set_minor_locator(NullLocator())
        axes.margins(0.18, 0.12)
        own_labels = []
        for name, gbps, ratio in panel.points:
            colour, marker = next(style for family, style in FAMILY_STYLES.items() if name.startswith(family))
            axes.plot(gbps, ratio, marker=marker, color=colour, markersize=5)
            own_labels.append((name, gbps, ratio, colour))
        labels.append(own_labels)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    for axes, own_labels in zip(all_axes, labels, strict=True):
        plot_labels.place(axes, own_labels)
    return figure


def tree_figure(results: Results, hardware: str) -> Figure | None:
    rows = [row for row in results.commands if row.part == "tree" and row.usable]
    if not rows:
        return None
    panels = []
    for operation in (CREATE, EXTRACT):
        own = [row for row in rows if (row.input, row.operation) == (rows[0].input, operation)]
        if own:
            panels.append(Panel(operation, [Point(row.contender, row.gbps, row.ratio) for row in own]))
    return scatter_figure(f"Whole commands on a tree of {size_text(rows[0].input_bytes)}: {hardware}", panels)


def resident_panels(rows: list[CodecRow], wanted_kinds: list[str]) -> list[Panel]:
    """Geometric means over the kinds, for the codecs that have figures on all of them."""
    kinds = [kind for kind in wanted_kinds if any(row.input == kind for row in rows)]
    encode, decode = [], []
    for name in dict.fromkeys(row.contender for row in rows):
        own = [row for row in rows if row.contender == name and row.input in kinds]
        if own and len(own) == len(kinds):
            ratio = geometric_mean(row.ratio for row in own)
            encode.append(Point(name, geometric_mean(row.encode_gbps for row in own), ratio))
            decode.append(Point(name, geometric_mean(row.decode_gbps for row in own), ratio))
    data = ("geometric mean of " if len(kinds) > 1 else "") + ", ".join(kinds)
    return [Panel(f"encode: {data}", encode), Panel(f"decode: {data}", decode)] if encode else []


def resident_figure(results: Results) -> Figure | None:
    rows = [row for row in results.codecs if row.part == "resident" and not row.failure]
    groups = [GENERAL_KINDS, *([kind] for kind in ARRAY_KINDS)]
    panels = [panel for kinds in groups for panel in resident_panels(rows, kinds)]
    return scatter_figure(f"Data resident in the GPU's memory: {results.machine['GPU']}", panels) if panels else None


def size_where_gpu_pays(cpu: dict[int, CommandRow], gpu: dict[int, CommandRow]) -> float | None:
    """Where the drawn lines last cross, if the GPU's stays above from there."""
    leads = [(size, gpu[size].gbps - cpu[size].gbps) for size in cpu if size in gpu]
    if not leads or leads[-1][1] <= 0:
        return None
    size, lead = leads.pop()
    for smaller, earlier_lead in reversed(leads):
        if earlier_lead <= 0:
            return float(size * (smaller / size) ** (lead / (lead - earlier_lead)))
        size, lead = smaller, earlier_lead
    return size


def sizes_figure(results: Results, hardware: str) -> Figure | None:
    panels = {series.title: lines for series in SERIES.values() if (lines := series.rows(results.commands))}
    if not panels:
        return None
    figure, all_axes = new_figure(f"Whole commands on one file: {hardware}", len(panels))
    for axes, (title, lines) in zip(all_axes, panels.items(), strict=True):
        axes.set(title=title, xlabel="input size", ylabel="GB/s", xscale="log")
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: size_text(value)))
        axes.xaxis.set_minor_locator(NullLocator())
        for name, (colour, marker) in LINE_STYLES.items():
            if line := lines.get(name):
                label = name if name == TAR_ZSTD else f"warpack, {name}"
                speeds = [row.gbps for row in line.values()]
                axes.plot(list(line), speeds, color=colour, marker=marker, markersize=4, label=label)
        if size := size_where_gpu_pays(lines.get("cpu", {}), lines.get("gpu", {})):
            about = size_text(float(f"{size:.2g}"))
            axes.axvline(size, color=GREEN, linestyle="--", linewidth=1, label=f"the GPU pays from about {about}")
        elif "cpu" in lines and "gpu" in lines:
            axes.plot([], [], linestyle="none", label="the GPU alone does not pay here")
        axes.set_ylim(bottom=0)
        axes.legend(loc="upper left", frameon=False)
    return figure


def draw_all(results: Results, out: Path) -> None:
    hardware = f"{results.machine['cores']} cores"
    if results.machine["GPU"] != NO_GPU:
        hardware += f" and {results.machine['GPU']}"
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "warpack", "font.size": 9}):
        # One name, as the whole list of fallbacks would be repeated for each piece of text.
        matplotlib.rcParams["font.sans-serif"] = ["DejaVu Sans"]
        figures = {
            "ratio-speed.svg": tree_figure(results, hardware),
            "resident.svg": resident_figure(results),
            "size-speed.svg": sizes_figure(results, hardware),
        }
        for name, figure in figures.items():
            if figure:
                figure.savefig(out / name, metadata={"Date": None, "Creator": None})
