"""The sizes of figures and axes, in points."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from .style import POINTS_PER_INCH

_MAX_EXPANSION = 1.18  # default subplots are 20% of their size apart, which two neighbors share
_FIGURE_MARGIN = 3
_SHRINK_ITERATION_COUNT = 4  # decorations move when the axes shrink, so one pass is not exact


def create_axes(size: Any) -> Axes:
    """Return the axes of a new figure whose (width, height) is `size`."""
    width, height = np.divide(size, POINTS_PER_INCH)
    _, ax = plt.subplots(figsize=(width, height), layout="constrained")
    return ax


def measure_artist(artist: Any) -> np.ndarray:
    """Return the (width, height) of axes or of a legend."""
    return artist.get_window_extent().size * POINTS_PER_INCH / artist.figure.dpi


def shrink_to_fit(ax: Axes) -> None:
    """Shrink `ax` until its labels and legend overlap neither its neighbors nor the figure edge.

    Axes that a layout engine or the caller positions are left unchanged.
    """
    figure: Any = ax.get_figure(root=True)
    cell_spec = ax.get_subplotspec()
    if figure.get_layout_engine() is not None or cell_spec is None:
        return
    cell = ax.bbox.frozen()
    expanded_cell = cell.expanded(_MAX_EXPANSION, _MAX_EXPANSION)
    figure_interior = figure.bbox.padded(-_FIGURE_MARGIN * figure.dpi / POINTS_PER_INCH)
    lower_limit = np.maximum(expanded_cell.min, figure_interior.min)
    upper_limit = np.minimum(expanded_cell.max, figure_interior.max)
    for _ in range(_SHRINK_ITERATION_COUNT):
        extent: Any = ax.get_tightbbox(for_layout_only=True)
        lower = ax.bbox.min + np.maximum(0, lower_limit - extent.min)
        upper = ax.bbox.max - np.maximum(0, extent.max - upper_limit)
        if (lower >= upper).any():  # the decorations alone exceed the available area
            break
        # Unlike `set_position`, a nested grid keeps its margins after `tight_layout`.
        widths, heights = np.diff([cell.min, lower, upper, cell.max], axis=0).T
        grid = cell_spec.subgridspec(
            3, 3, width_ratios=widths, height_ratios=heights[::-1], wspace=0, hspace=0
        )
        ax.set_subplotspec(grid[1, 1])
