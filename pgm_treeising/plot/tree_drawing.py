"""The artists of a tree diagram. A data unit is one point at full scale."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.colors import Normalize
from matplotlib.patches import FancyBboxPatch
from matplotlib.text import Text

from .style import COLORMAP, FONT_SIZE, LITERAL_TEXT, POINTS_PER_INCH
from .tree_legend import (
    NODE_STYLE,
    SIGN_STYLES,
    build_evidence_style,
    compute_edge_opacity,
    compute_edge_width,
)

_NODE_SHAPE = "round,pad=0,rounding_size=4"
_MIN_WHITE_TEXT_PROBABILITY = 0.6  # from here on, white has more contrast with the fill than black


class _FontScaler(Artist):
    """Scales labels with the data, so that they fit their nodes after the axes are resized."""

    zorder = -1  # drawn before the labels

    def __init__(self, labels: Sequence[Text]) -> None:
        super().__init__()
        self._labels = labels
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        pixels_per_unit = abs(self.get_transform().get_matrix()[0, 0])
        points_per_unit = pixels_per_unit * POINTS_PER_INCH / self.figure.dpi
        for label in self._labels:
            label.set_fontsize(FONT_SIZE * points_per_unit)


def draw_edges(
    ax: Axes, paths: np.ndarray, correlations: np.ndarray, supports: np.ndarray, scale: float
) -> None:
    """Draw one line collection for each sign of correlation."""
    for sign, is_selected in [("positive", correlations >= 0), ("negative", correlations < 0)]:
        opacities = compute_edge_opacity(supports[is_selected]).tolist()
        collection = LineCollection(
            list(paths[is_selected]),
            linewidth=scale * compute_edge_width(correlations[is_selected]),
            color=[(SIGN_STYLES[sign]["color"], opacity) for opacity in opacities],
            linestyle=SIGN_STYLES[sign]["linestyle"],
            zorder=1,
        )
        ax.add_collection(collection)


def draw_nodes(
    ax: Axes,
    centers: np.ndarray,
    sizes: np.ndarray,
    probabilities: np.ndarray | None,
    observed_indices: Sequence[int],
    scale: float,
) -> None:
    """Draw a box for each node: white, or colored by `probabilities`."""
    corners = centers - sizes / 2
    boxes = [
        FancyBboxPatch(xy, width, height, _NODE_SHAPE)
        for xy, (width, height) in zip(corners, sizes)
    ]
    nodes = PatchCollection(boxes, cmap=COLORMAP, norm=Normalize(0, 1), zorder=2.5, **NODE_STYLE)
    nodes.set_linewidth(scale * NODE_STYLE["linewidth"])
    if probabilities is None:
        nodes.set_facecolor("white")
    else:
        nodes.set_array(probabilities)
    ax.add_collection(nodes)
    for index in observed_indices:
        boxes[index].set(zorder=2, linewidth=0, **build_evidence_style(scale))
        ax.add_patch(boxes[index])


def draw_labels(
    ax: Axes, names: Sequence[str], centers: np.ndarray, probabilities: np.ndarray | None
) -> None:
    """Draw each name at the center of its node."""
    labels = []
    for index, name in enumerate(names):
        is_dark = probabilities is not None and probabilities[index] >= _MIN_WHITE_TEXT_PROBABILITY
        label = ax.annotate(name, tuple(centers[index]), ha="center", va="center", **LITERAL_TEXT)
        label.set(color="white" if is_dark else "black", fontsize=FONT_SIZE, in_layout=False)
        labels.append(label)
    ax.add_artist(_FontScaler(labels))
