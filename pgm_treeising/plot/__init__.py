"""Figures, drawn with matplotlib. Each function returns the axes that it drew on."""

from ..validation import require_extra

with require_extra("plot"):
    import matplotlib

from .curves import learning_curves
from .heat_map import pair_errors
from .tree_diagram import tree

__all__ = ["learning_curves", "pair_errors", "tree"]
