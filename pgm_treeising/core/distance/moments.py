"""The means and pair moments of all binary variables, and the matrices derived from them."""

import numpy as np

from ...limits import validate_variable_count
from ..counting.cooccurrence import CooccurrenceCounts
from ..jit.intrinsics import LANE_COUNT
from ..jit.kernel import kernel
from .moment_providers import MomentProvider, copy_for_thread, fill_pair_moments, fix_states


def compute_pair_moments(provider: MomentProvider, variable_count: int) -> CooccurrenceCounts:
    """Return P(x_u = 1) and P(x_u = x_v = 1) for all u and v, as counts with a total of 1."""
    validate_variable_count(variable_count, "a table of moments")
    means = np.zeros(variable_count + 1)
    pair_moments = np.empty((variable_count, variable_count))
    _fill_all_moments(copy_for_thread(provider), means, pair_moments)
    return CooccurrenceCounts(1.0, means[:variable_count], pair_moments)


def compute_correlations(counts: CooccurrenceCounts) -> np.ndarray:
    """Return the (p, p) matrix of E[s_u s_v] for the spins s = 2x − 1.

    `counts` must have a total of 1. The result overwrites ``counts.joint_counts``, to save memory.
    """
    mean_terms = 2 * counts.marginal_counts - 0.5
    correlations = counts.joint_counts
    correlations *= 4
    correlations -= mean_terms[:, None]
    correlations -= mean_terms
    np.fill_diagonal(correlations, 1.0)
    return correlations.clip(-1, 1, out=correlations)


def compute_pair_distances(a: CooccurrenceCounts, b: CooccurrenceCounts) -> np.ndarray:
    """Return the (p, p) total variation on each pair, with each variable's on the diagonal."""
    mean_differences = a.marginal_counts / a.total - b.marginal_counts / b.total
    # delta_xy[u, v] is the difference in P(x_u = x, x_v = y).
    delta_11 = a.joint_counts / a.total - b.joint_counts / b.total
    delta_10 = mean_differences[:, None] - delta_11
    delta_01 = delta_10.T
    # The last term is |delta_00|, as the four differences sum to 0.
    return (abs(delta_11) + abs(delta_10) + abs(delta_01) + abs(mean_differences + delta_10)) / 2


@kernel
def _fill_all_moments(
    provider: MomentProvider, means: np.ndarray, pair_moments: np.ndarray
) -> None:
    """Fill `means`, of shape (p + 1,), and the symmetric `pair_moments`, of shape (p, p)."""
    variable_count = len(pair_moments)
    block = np.empty((variable_count + 1, LANE_COUNT))
    no_variables = np.empty(0, np.int64)
    fix_states(provider, no_variables, 0, means)
    for block_start in range(0, variable_count, LANE_COUNT):
        fill_pair_moments(provider, means, block_start, block)
        for v in range(block_start, variable_count):
            for u in range(block_start, min(block_start + LANE_COUNT, v + 1)):
                pair_moments[u, v] = pair_moments[v, u] = block[v, u - block_start]
