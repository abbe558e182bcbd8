"""The visual encoding of a tree diagram, and the legend that explains it."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import Normal, Stroke
from matplotlib.ticker import Formatter

from .sizing import measure_artist
from .style import COLORMAP, FONT_SIZE, PALETTE, add_legend

SIGN_STYLES: dict[str, dict[str, Any]] = {
    "positive": {"color": PALETTE[0], "linestyle": "solid"},
    "negative": {"color": PALETTE[1], "linestyle": (0, (1.6, 0.8))},
}
NODE_STYLE: dict[str, Any] = {"edgecolor": "0.25", "linewidth": 0.6}

_MIN_EDGE_WIDTH = 0.5  # in points, at correlation 0
_EDGE_WIDTH_RANGE = 3.5  # added at correlation ±1
_MIN_EDGE_OPACITY = 0.2  # an edge with zero support stays visible in print
_LEGEND_LEVELS = (1, 0.75, 0.5, 0.25, 0)
_LEGEND_BORDER_SCALE = 0.7  # a handle is smaller than a node
_SIGNED_LEVELS = (1, 0.5, 0, -0.5, -1)
_MAX_SIZE_FRACTION = 0.95  # glyph widths are not exactly linear in the font size

LegendColumns = dict[str, list[tuple[Artist, str]]]


def compute_edge_width(correlation: Any) -> Any:
    """Return the line width in points, which is linear in the magnitude of `correlation`."""
    return _MIN_EDGE_WIDTH + _EDGE_WIDTH_RANGE * abs(correlation)


def compute_edge_opacity(support: Any) -> Any:
    """Return the opacity, which is linear in the bootstrap `support`."""
    return _MIN_EDGE_OPACITY + (1 - _MIN_EDGE_OPACITY) * support


def build_evidence_style(scale: float) -> dict[str, Any]:
    """Return the patch properties of a double border, which is visible around any fill color."""
    outer_line = Stroke(linewidth=4.6 * scale, foreground="black")
    inner_gap = Stroke(linewidth=2.4 * scale, foreground="white")
    return {"path_effects": [outer_line, inner_gap, Normal()]}


def build_edge_columns(correlations: np.ndarray, has_support: bool, scale: float) -> LegendColumns:
    """Return the legend entries for the edges, whose widths are multiplied by `scale`."""
    if not len(correlations):
        return {}
    entries: list[tuple[Artist, str]] = []
    for level in _SIGNED_LEVELS if (correlations < 0).any() else _LEGEND_LEVELS:
        style = SIGN_STYLES["negative" if level < 0 else "positive"]
        handle = _build_line(linewidth=scale * compute_edge_width(level), **style)
        entries.append((handle, Formatter.fix_minus(f"{level:g}")))
    columns = {"Correlation": entries}
    if has_support:
        columns["Support"] = [
            (_build_line(color=(PALETTE[0], compute_edge_opacity(level))), f"{level:.0%}")
            for level in _LEGEND_LEVELS
        ]
    return columns


def build_node_columns(probability_title: str, has_evidence: bool) -> LegendColumns:
    """Return the legend entries for nodes that are colored by a probability."""
    colormap = colormaps[COLORMAP]
    entries: list[tuple[Artist, str]] = [
        (Patch(facecolor=colormap(float(level)), **NODE_STYLE), f"{level:g}")
        for level in _LEGEND_LEVELS
    ]
    if has_evidence:
        handle = Patch(
            facecolor="white", **NODE_STYLE, **build_evidence_style(_LEGEND_BORDER_SCALE)
        )
        entries.append((handle, "observed"))
    return {probability_title: entries}


def draw_legend(ax: Axes, columns: LegendColumns, max_size: np.ndarray) -> Legend:
    """Draw `columns` side by side under their titles, within (width, height) `max_size`."""
    empty_handle = Patch(visible=False)
    row_count = max(map(len, columns.values()))
    entries: list[tuple[Artist, str]] = []
    for title, column in columns.items():
        entries += [
            (empty_handle, title),
            *column,
            *[(empty_handle, "")] * (row_count - len(column)),
        ]
    options = {
        "ncols": len(columns),
        "labelspacing": 0.35,
        "columnspacing": 0.8,
        "handlelength": 2.4,
        "borderaxespad": 0,
    }
    full_size = measure_artist(add_legend(ax, entries, fontsize=FONT_SIZE, **options))
    scale = min(1, *(_MAX_SIZE_FRACTION * max_size / full_size))
    return add_legend(ax, entries, fontsize=FONT_SIZE * scale, **options)


def _build_line(**style: Any) -> Line2D:
    return Line2D([], [], solid_capstyle="butt", **style)
