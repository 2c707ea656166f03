"""Puts a label beside each point of a plot, where it hides least."""

import math

from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

MARKER_RADIUS = 4
# Nearest first, in typographic points. A label beyond the nearest ring gets a line to its marker.
RINGS = (6, 16, 28, 42)
DIRECTIONS = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (1, -1), (-1, 1), (-1, -1))


def shared_area(one: Bbox, other: Bbox) -> float:
    width = min(one.x1, other.x1) - max(one.x0, other.x0)
    height = min(one.y1, other.y1) - max(one.y0, other.y0)
    return float(max(width, 0) * max(height, 0))


def place(axes: Axes, labels: list[tuple[str, float, float, str]]) -> None:
    """Takes each label's text, x, y and colour. The figure must be laid out already, at 72 dots an inch."""
    centres = [axes.transData.transform((x, y)) for _, x, y, _ in labels]
    taken = [Bbox.from_bounds(x, y, 0, 0).padded(MARKER_RADIUS) for x, y in centres]
    for (text, x, y, colour), centre in zip(labels, centres, strict=True):
        probe = axes.text(x, y, text, fontsize=8)
        width, height = probe.get_window_extent().size
        probe.remove()
        choices = []
        for ring in RINGS:
            for right, up in DIRECTIONS:
                step = ring / math.hypot(right, up)
                offset = (right * step + (right - 1) * width / 2, up * step + (up - 1) * height / 2)
                box = Bbox.from_bounds(centre[0] + offset[0], centre[1] + offset[1], width, height)
                outside = width * height - shared_area(box, axes.bbox)
                hidden = outside + sum(shared_area(box, other) for other in taken)
                choices.append((round(hidden) + ring, ring, offset, box))
        _, ring, offset, box = min(choices, key=lambda choice: choice[0])
        taken.append(box.padded(1))
        line = {"arrowstyle": "-", "color": colour, "linewidth": 0.5, "shrinkA": 0} if ring > RINGS[0] else None
        axes.annotate(
            text, (x, y), offset, textcoords="offset points", va="bottom", fontsize=8, color=colour, arrowprops=line
        )
