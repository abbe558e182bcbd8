"""The default smoothing of a forest. docs/mathematics.md gives its effect on the error bound."""

import numpy as np

from ..core import Forest
from ..core.estimation.smoothing import compute_pair_pseudo_counts, estimate_marginals
from ..data import MarginalCounts


def compute_default_smoothing(marginals: MarginalCounts, forest: Forest) -> float:
    """Return the weight of s = min(1, √n / D) pseudo-rows, for a forest of diameter D.

    That limits the bias along any path to 1/√n.
    """
    pseudo_row_count = min(1.0, marginals.effective_row_count**0.5 / max(forest.diameter, 1))
    return marginals.effective_row_weight * pseudo_row_count


def compute_pseudo_counts(forest: Forest, state_counts: np.ndarray, strength: float) -> np.ndarray:
    """Return the (p, 2, 2) pseudo-counts of each (parent, child) table, from (2, p) counts."""
    marginals = estimate_marginals(state_counts, strength)
    is_root = forest.parent[:, None] < 0
    parent_marginals = np.where(is_root, 0.5, marginals[forest.parent])
    return compute_pair_pseudo_counts(parent_marginals, marginals, strength)
