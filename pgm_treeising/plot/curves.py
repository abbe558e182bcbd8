"""Learning curves from the results of `compare_learners`."""

import math
from collections.abc import Callable, Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter
from matplotlib.transforms import offset_copy

from .sizing import create_axes, measure_artist, shrink_to_fit
from .style import FONT_SIZE, LITERAL_TEXT, PALETTE, POINTS_PER_INCH, add_legend, measure_texts

_LEARNER_MARKERS = "os^DvPX*<>ph+x1"  # with the 7 colors, these 15 give 105 distinct styles
_BOUND_LINE_STYLES = ("--", ":", "-.")
_LOG_SCALE_SCORES = ("local_tv", "seconds")  # these follow power laws in the training size
_SCORE_LABELS = {
    "log_likelihood": "mean test log-likelihood",
    "seconds": "fit time (seconds)",
}
_MIN_DECADE_COUNT = 2  # a shorter axis may contain only one power of 10
_LEGEND_TITLE = "Markers: median. Bands: interquartile range."
_MAX_LEGEND_HEIGHT_FRACTION = 0.4  # of the caller's axes
_FONT_SCALES = np.geomspace(1, 0.2, 16)  # tried in this order until the legend fits

# These lengths are in points, at full font size.
_PLOT_SIZE = np.array([400, 270])  # without the legend
_Y_AXIS_WIDTH = 60
_X_AXIS_HEIGHT = 34
_LEGEND_HANDLE_WIDTH = 45  # with the spacing between columns
_LEGEND_ROW_HEIGHT = 14


def learning_curves(
    results: pd.DataFrame,
    *,
    bounds: Mapping[str, Callable[[int], float]] | None = None,
    score: str = "local_tv",
    ax: Axes | None = None,
) -> Axes:
    """Plot each learner's median score against the training size, with its interquartile range.

    Parameters
    ----------
    results : pandas.DataFrame
        The output of `compare_learners`. The axis label takes k from ``results.attrs["k"]``;
        set that entry again after reading the results from a CSV file.
    bounds : dict, optional
        Reference curves, as {name: function of the number of training rows}.
    score : str, default="local_tv"
        The column of `results` to plot. The legend counts the fits without a finite score.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    ValueError
        If `results` lacks a required column, or no fit has a finite score.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, chow_liu, compare_learners, error_bound, plot
    >>> truth = TreeIsing({("a", "b"): 1.0, ("b", "c"): 0.5})
    >>> results = compare_learners(truth, [chow_liu], sizes=[100, 1000], seed=0)
    >>> ax = plot.learning_curves(results, bounds={"bound": lambda n: error_bound(3, n)})
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['chow_liu', 'bound']
    """
    for column in ("learner", "size", score):
        if column not in results:
            raise ValueError(f"results has no column {column!r}; see compare_learners.")
    if not np.isfinite(results[score]).any():
        raise ValueError(f"no fit has a finite {score}; see the column 'error' of results.")
    is_new_figure = ax is None
    ax = ax or create_axes(_PLOT_SIZE)
    legend_labels = _draw_learners(ax, results, score)
    sizes = sorted(results["size"].unique().tolist())
    for (name, bound), line_style in zip((bounds or {}).items(), cycle(_BOUND_LINE_STYLES)):
        (line,) = ax.plot(sizes, [bound(size) for size in sizes], line_style, color="0.3")
        legend_labels[line] = f"{name}"
    use_log_scale = score in _LOG_SCALE_SCORES and results[score].max() > 0
    ax.set(xscale="log", yscale="log" if use_log_scale else "linear", xlabel="training rows")
    _set_log_ticks(ax.xaxis)
    if use_log_scale:
        _set_log_ticks(ax.yaxis)
    if score == "local_tv":
        k = results.attrs.get("k", "k")
        ax.set_ylabel(f"local total variation $L^{{({k})}}$", parse_math=True)
    else:
        ax.set_ylabel(_SCORE_LABELS.get(score, score.replace("_", " ")), **LITERAL_TEXT)
    _draw_legend(ax, legend_labels, is_new_figure)
    shrink_to_fit(ax)
    return ax


def _draw_learners(ax: Axes, results: pd.DataFrame, score: str) -> dict[Line2D, str]:
    """Draw each learner's median and interquartile range, and return {line: legend label}."""
    legend_labels = {}
    learner_groups = results.groupby("learner", sort=False)
    for (name, fits), color, marker in zip(learner_groups, cycle(PALETTE), cycle(_LEARNER_MARKERS)):
        finite_scores = fits[score].where(np.isfinite(fits[score]))
        scores_by_size = finite_scores.groupby(fits["size"])
        lower_quartile = scores_by_size.quantile(0.25)
        median = scores_by_size.quantile(0.5)
        upper_quartile = scores_by_size.quantile(0.75)
        (line,) = ax.plot(median, color=color, marker=marker)
        ax.fill_between(
            median.index, lower_quartile, upper_quartile, color=color, alpha=0.15, linewidth=0
        )
        legend_labels[line] = f"{name}"
        failure_count = int(finite_scores.isna().sum())
        if failure_count:
            legend_labels[line] += f" ({failure_count} of {len(fits)} without a finite score)"
    return legend_labels


def _set_log_ticks(axis: Axis) -> None:
    """Label a short logarithmic axis with a few plain numbers, because minor labels overlap."""
    axis.set_minor_formatter(NullFormatter())
    lower, upper = axis.get_view_interval()
    decade_count = abs(math.log10(upper / lower))
    if decade_count < _MIN_DECADE_COUNT:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if decade_count < 1 else (1, 3)))
        axis.set_major_formatter("{x:,.10g}")


def _draw_legend(ax: Axes, legend_labels: dict[Line2D, str], is_new_figure: bool) -> None:
    """Draw the legend below the x axis. A new figure grows to fit it; else its font shrinks."""
    text_widths = measure_texts([_LEGEND_TITLE, *legend_labels.values()])[:, 0]
    column_width = text_widths[1:].max() + _LEGEND_HANDLE_WIDTH
    min_width = max(text_widths[0], column_width)
    axes_width, axes_height = measure_artist(ax)
    if is_new_figure:
        axes_width = max(
            axes_width, math.sqrt(len(legend_labels) * column_width * _LEGEND_ROW_HEIGHT)
        )
    for scale in _FONT_SCALES:
        column_count = int(np.clip(axes_width / scale // column_width, 1, len(legend_labels)))
        row_count = 1 + math.ceil(len(legend_labels) / column_count)
        legend_height = scale * row_count * _LEGEND_ROW_HEIGHT
        fits_height = legend_height <= _MAX_LEGEND_HEIGHT_FRACTION * axes_height
        if is_new_figure or (fits_height and scale * min_width <= axes_width):
            break
    figure: Any = ax.get_figure(root=True)
    if is_new_figure:
        width = max(_PLOT_SIZE[0], max(min_width, column_count * column_width) + _Y_AXIS_WIDTH)
        figure.set_size_inches(np.array([width, _PLOT_SIZE[1] + legend_height]) / POINTS_PER_INCH)
    add_legend(
        ax,
        list(legend_labels.items()),
        title=_LEGEND_TITLE,
        ncols=column_count,
        fontsize=scale * FONT_SIZE,
        title_fontsize=scale * FONT_SIZE,
        markerscale=scale,
        bbox_to_anchor=(0.5, 0),
        bbox_transform=offset_copy(ax.transAxes, figure, y=-_X_AXIS_HEIGHT, units="points"),
    )
