"""Colors, text options and legends that all plots share."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend

# The Okabe-Ito palette is legible with color vision deficiency. The luminance of the colormap is
# monotonic, so that it is also legible in grayscale.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
COLORMAP = "YlGnBu"

FONT_SIZE = 9  # in points; text is smaller only where the caller's axes are too small
POINTS_PER_INCH = 72

# For user-supplied names, in which "$" and "\" must not be parsed as markup.
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}

_MEASUREMENT_DPI = 720  # high enough that glyph hinting does not affect the sizes


def measure_texts(texts: Iterable[str]) -> np.ndarray:
    """Return the (width, height) in points of each literal text at `FONT_SIZE`."""
    figure = Figure(figsize=(0.1, 0.1), dpi=_MEASUREMENT_DPI)
    artists = [figure.text(0, 0, text, fontsize=FONT_SIZE, **LITERAL_TEXT) for text in texts]
    pixel_sizes = np.array([artist.get_window_extent().size for artist in artists])
    return pixel_sizes * POINTS_PER_INCH / _MEASUREMENT_DPI


def add_legend(ax: Axes, entries: Sequence[tuple[Artist, str]], **options: Any) -> Legend:
    """Add a frameless legend of (handle, literal label) pairs, anchored at its top center."""
    # `legend` drops labels that start with an underscore, so the text is set afterwards.
    handles = [handle for handle, _ in entries]
    legend = ax.legend(
        handles, ["name"] * len(entries), loc="upper center", frameon=False, **options
    )
    for text, (_, label) in zip(legend.get_texts(), entries):
        text.set(text=label, **LITERAL_TEXT)
    return legend
