"""The numba kernels that an adapter can call from its own compiled code.

A cache of machine code that includes these kernels must have ``SOURCE_CHECKSUM`` in its key.
"""

from functools import lru_cache

from ..core import Forest
from ..core.inference.partition import compute_log_partition_and_moments
from ..core.inference.sampling import sample_rows
from ..core.jit.cache import SOURCE_CHECKSUM
from ..labels import Labels
from ..labels.edges import build_labeled_forest, index_edges

__all__ = [
    "SOURCE_CHECKSUM",
    "Edges",
    "build_forest",
    "compute_log_partition_and_moments",
    "sample_rows",
]

Edges = tuple[tuple[int, int], ...]


@lru_cache(maxsize=32)
def build_forest(variable_count: int, edges: Edges) -> Forest:
    """Return the rooted forest of ``edges``. Raise ValueError for a cycle or an unknown index."""
    labels = Labels(range(variable_count), ())
    return build_labeled_forest(index_edges(edges, labels), labels, "the edges")
