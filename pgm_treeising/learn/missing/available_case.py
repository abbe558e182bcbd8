"""Available-case estimates: each pair's correlation from the rows in which both are observed.

They are consistent for any source if values are missing completely at random.
"""

from typing import NamedTuple

import numpy as np

from ...core import CooccurrenceCounts, Forest
from ...core.estimation.smoothing import estimate_marginals
from ...parallel import ParallelExecutor
from ..contingency import ContingencyTables, divide_or_zero
from ..pair_tables import count_contingency_tables, iter_pair_blocks, write_symmetric_block
from ..sufficient_statistics import SufficientStatistics

_AMPLE_ROW_COUNT = 100  # pairwise-complete rows for a known edge: a standard error of 0.1
_AMPLE_ROW_FRACTION = 0.2  # or this fraction of all rows, which about doubles a standard error


class AvailableCaseEstimate(NamedTuple):
    """An estimate of the counts that the complete table would have."""

    counts: CooccurrenceCounts
    has_ample_overlap: bool  #: whether every pair has enough pairwise-complete rows


def estimate_available_case_counts(
    statistics: SufficientStatistics, forest: Forest | None, executor: ParallelExecutor
) -> AvailableCaseEstimate:
    """Estimate the counts of the edges of ``forest``, or of all pairs if it is None."""
    marginals = statistics.marginals
    row_count = marginals.effective_row_count
    observed_weights = marginals.state_counts.sum(axis=0)
    # A state that was never observed may be among the missing values, so it gets Jeffreys' prior.
    missing_fractions = (1 - observed_weights / marginals.total_weight).clip(min=0)
    has_unobserved_state = ~marginals.state_counts.all(axis=0)
    prior_weights = 2 * marginals.effective_row_weight * missing_fractions * has_unobserved_state
    means = estimate_marginals(marginals.state_counts, prior_weights)[:, 1]
    is_observed = observed_weights > 0
    # The expected largest χ² among the null candidates for one edge, of which there are p / 2.
    selection_threshold = 2 * np.log(max(len(means) / 2, 1)) if forest is None else 0.0
    min_overlap = min(_AMPLE_ROW_COUNT * (1 + selection_threshold), _AMPLE_ROW_FRACTION * row_count)
    overlaps = []

    def estimate_joints(tables: ContingencyTables, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        is_estimable = is_observed[u] & is_observed[v]
        overlaps.append(tables.row_count.min(initial=np.inf, where=is_estimable))
        correlations = _shrink_correlations(tables, row_count, selection_threshold)
        return _compute_joint_probabilities(means[u], means[v], correlations)

    if forest is None:
        pairs = None
        indices = np.arange(len(means))
        joints = np.empty((len(means), len(means)))
        for block, tables in iter_pair_blocks(statistics, executor):
            values = estimate_joints(tables, indices[block, None], indices[block.start :])
            write_symmetric_block(joints, block, values)
        np.fill_diagonal(joints, means)
    else:
        pairs = forest.families[forest.children]
        joints = estimate_joints(count_contingency_tables(statistics, pairs, executor), *pairs.T)

    joints *= marginals.total_weight
    counts = CooccurrenceCounts(
        marginals.total_weight, marginals.total_weight * means, joints, pairs
    )
    return AvailableCaseEstimate(counts, has_ample_overlap=min(overlaps) >= min_overlap)


def _shrink_correlations(
    tables: ContingencyTables, row_count: float, threshold: float
) -> np.ndarray:
    """Return each pair's correlation over all ``row_count`` rows.

    For the rows that do not observe the pair, the observed correlation ρ is multiplied by
    max(1 − threshold / χ², 0). That nonnegative garrote offsets the bias of selecting the largest.
    """
    correlations = tables.correlation
    overlap = tables.row_count
    shrinkage = np.minimum(divide_or_zero(threshold, overlap * correlations**2), 1)
    return correlations * (1 - (1 - overlap / row_count) * shrinkage)


def _compute_joint_probabilities(
    u_means: np.ndarray, v_means: np.ndarray, correlations: np.ndarray
) -> np.ndarray:
    """Return P(x_u = x_v = 1), clipped to the Fréchet bounds."""
    deviation_products = np.sqrt((u_means * (1 - u_means)) * (v_means * (1 - v_means)))
    joints = u_means * v_means + correlations * deviation_products
    return joints.clip(np.maximum(u_means + v_means - 1, 0), np.minimum(u_means, v_means))
