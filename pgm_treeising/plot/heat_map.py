"""A heat map of the total variation distance on each pair of variables."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.transforms import (
    Affine2D,
    BboxTransformTo,
    ScaledTranslation,
    blended_transform_factory,
)

from ..core.distance.table_search import compute_pair_distances
from ..data import TableLike, WeightArguments, WeightType
from ..distributions.dispatch import ModelLike, read_distribution_pair
from ..distributions.empirical import EmpiricalOptions
from ..limits import MAX_PAIRWISE_REPEATED, validate_variable_count
from ..parallel import ParallelExecutor
from .sizing import create_axes, measure_artist, shrink_to_fit
from .style import COLORMAP, FONT_SIZE, LITERAL_TEXT, POINTS_PER_INCH, measure_texts

_MIN_COLOR_RANGE = 1e-12  # so that rounding error between equal models is drawn as zero
_UNOBSERVED_COLOR = "0.6"
_MAX_TICK_COUNT = 100  # a new figure grows with the number of variables up to this
_LINE_SPACING = 1.2  # the distance between tick labels, as a multiple of the font size
_MAX_LABEL_FRACTION = 0.5  # of the caller's axes

# These lengths are in points.
_MIN_FONT_SIZE = 5  # labels are omitted rather than packed more densely than this allows
_MIN_MAP_SIZE = 200
_DECORATION_SIZE = np.array([80, 38])  # the width of the colorbar and the height of the title
_COLORBAR_GAP = 8
_COLORBAR_WIDTH = 10


def pair_errors(
    p: ModelLike | TableLike,
    q: ModelLike | TableLike,
    *,
    gaps: str | None = None,
    weights: Any = None,
    weight_type: WeightType | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a heat map of the total variation distance on each pair of variables.

    The maximum entry is L^(2). The diagonal holds the distances on single variables. A pair that
    no row observes is hatched.

    Parameters
    ----------
    p, q : ModelLike or TableLike
        The distributions, as for `local_tv`.
    gaps : {None, "unrelated"}, default=None
        The treatment of missing values, as for `local_tv`.
    weights : array-like, optional
        The weight of each row of the table, as for `moment_match`.
    weight_type : {None, "frequency", "sampling"}, default=None
        The meaning of `weights`, as for `moment_match`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, plot
    >>> model = TreeIsing({("a", "b"): 1.0, ("b", "c"): 0.5})
    >>> plot.pair_errors(model, model.at_temperature(2)).get_title()
    'Pair errors, largest 0.15'
    """
    options = EmpiricalOptions.from_arguments(gaps, WeightArguments(weights, weight_type))
    p_distribution, q_distribution = read_distribution_pair(p, q, ParallelExecutor(), options)
    labels = p_distribution.labels
    validate_variable_count(len(labels), "a heat map", MAX_PAIRWISE_REPEATED)
    distances = compute_pair_distances(
        p_distribution.compute_joints, q_distribution.compute_joints, labels.cardinalities
    )
    max_distance = np.nanmax(distances, initial=0)
    names = [str(name) for name in labels.variables]
    label_width = measure_texts(names)[:, 0].max()
    if ax is None:
        map_size = max(_MIN_MAP_SIZE, min(len(names), _MAX_TICK_COUNT) * FONT_SIZE * _LINE_SPACING)
        available_size = map_size + label_width
        ax = create_axes(available_size + _DECORATION_SIZE)
    else:
        available_size = (measure_artist(ax) - _DECORATION_SIZE / 2).min()
    _set_variable_ticks(ax, names, label_width, available_size)
    color_range = max(max_distance, _MIN_COLOR_RANGE)
    # With a fixed aspect ratio, matplotlib's layout engines clip long tick labels.
    image = ax.imshow(distances, cmap=COLORMAP, vmin=0, vmax=color_range, aspect="auto")
    _draw_colorbar(ax, image, has_unobserved_pairs=bool(np.isnan(distances).any()))
    ax.set_title(f"Pair errors, largest {max_distance:.3g}", fontsize="medium")
    shrink_to_fit(ax)
    return ax


def _set_variable_ticks(
    ax: Axes, names: Sequence[str], label_width: float, available_size: float
) -> None:
    """Label both axes with `names`, or with an evenly spaced subset if there are too many.

    `label_width` is the longest name's width at `FONT_SIZE`. The map and its labels share a square
    of side `available_size`. Both are in points.
    """
    available_size = max(available_size, _MIN_FONT_SIZE)
    full_size = label_width + len(names) * FONT_SIZE * _LINE_SPACING
    scale = max(available_size / full_size, _MIN_FONT_SIZE / FONT_SIZE)
    scale = min(1, scale, _MAX_LABEL_FRACTION * available_size / max(label_width, 1))
    font_size = scale * FONT_SIZE
    max_tick_count = (available_size - scale * label_width) / (font_size * _LINE_SPACING)
    tick_indices = range(0, len(names), math.ceil(len(names) / max(1, round(max_tick_count))))
    tick_labels = [names[index] for index in tick_indices]
    ax.set_xticks(tick_indices, tick_labels, fontsize=font_size, rotation=90, **LITERAL_TEXT)
    ax.set_yticks(tick_indices, tick_labels, fontsize=font_size, **LITERAL_TEXT)


def _draw_colorbar(ax: Axes, image: AxesImage, has_unobserved_pairs: bool) -> None:
    """Draw a colorbar as tall as the map, and hatch the cells that have no value."""
    label = "total variation distance"
    if has_unobserved_pairs:
        ax.patch.set(hatch="////", hatchcolor=_UNOBSERVED_COLOR)  # shows through the masked cells
        label += "\n(hatched: never observed)"
    right_edge = ScaledTranslation(1, 0, BboxTransformTo(ax.bbox))
    x_transform = Affine2D().scale(1 / POINTS_PER_INCH) + ax.figure.dpi_scale_trans + right_edge
    colorbar_ax = ax.inset_axes(
        (_COLORBAR_GAP, 0, _COLORBAR_WIDTH, 1),
        transform=blended_transform_factory(x_transform, ax.transAxes),
    )
    ax.figure.colorbar(image, cax=colorbar_ax).set_label(label, fontsize=FONT_SIZE)
    colorbar_ax.tick_params(labelsize=FONT_SIZE)
