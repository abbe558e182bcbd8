"""Detection of the variables on which missingness depends, and post-stratification by them."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from ...core.bit_planes import take_rows
from ...core.counting.all_pairs import count_all_pairs
from ...core.distance.divergence import compute_table_information
from ...parallel import ParallelExecutor
from ..contingency import divide_or_zero
from .em import CodedRows
from .pair_statistics import (
    compute_state_offsets,
    count_free_states,
    group_by_cardinality,
    sum_blocks,
)

NO_PREDICTOR = -1
_FAMILYWISE_LEVEL = 0.001  # small, since a false rejection of MCAR makes a fit slower and noisier


def find_missingness_predictors(
    counts: np.ndarray, cardinalities: Sequence[int], class_count: int
) -> np.ndarray:
    """Return, for each variable, the variable whose state best predicts its missingness.

    Each ordered pair gets a G-test, with Bonferroni's correction over all pairs and classes. The
    result is `NO_PREDICTOR` where no test is significant.
    """
    p = len(cardinalities)
    starts = compute_state_offsets(cardinalities)[:-1]
    state_counts = counts.diagonal()
    observed_counts = np.add.reduceat(counts, starts, axis=1, dtype=float)
    missing_counts = np.maximum(state_counts[:, None] - observed_counts, 0)
    tables = np.array([observed_counts, missing_counts])  # [is u missing, state of v, u]
    deviances = np.empty((p, p))  # [v, u]
    for variables, states in group_by_cardinality(cardinalities):
        deviances[variables] = 2 * compute_table_information(tables[:, states])
    degrees_of_freedom = count_free_states(state_counts, starts).clip(min=1)
    p_values = chdtrc(degrees_of_freedom[:, None], deviances)
    is_significant = p_values < _FAMILYWISE_LEVEL / (p * p * class_count)
    # The p-values may underflow, so the deviances determine the ranking.
    predictors = np.where(is_significant, deviances, 0).argmax(axis=0)
    return np.where(is_significant.any(axis=0), predictors, NO_PREDICTOR)


def poststratify_counts(
    counts: np.ndarray,
    predictors: np.ndarray,
    rows: CodedRows,
    planes: np.ndarray,
    executor: ParallelExecutor,
) -> np.ndarray:
    """Return ``counts`` with each table reweighted to its predictor's distribution in all rows.

    A pair with two predictors gets the average of both results, and each table keeps its total.
    ``planes`` has the bit mask of ``rows`` for each state.
    """
    cardinalities = list(rows.cardinalities)
    state_predictors = np.repeat(predictors, cardinalities)
    reweighted = np.zeros(counts.shape)
    for predictor in np.unique(predictors[predictors != NO_PREDICTOR]):
        states = np.flatnonzero(state_predictors == predictor)
        heights = np.compress(predictors == predictor, cardinalities).tolist()
        stacked_planes = np.concatenate([planes[states], planes])
        for code in np.unique(rows.codes[predictor]):  # a missing predictor is also a stratum
            row_indices = np.flatnonzero(rows.codes[predictor] == code)
            weights = rows.weights[row_indices]
            stratum_planes = take_rows(stacked_planes, row_indices)
            stacked_counts = count_all_pairs(stratum_planes, weights, executor, len(states))
            stratum_counts = stacked_counts[:, len(states) :]
            reweighted[states] += _scale_blocks(
                stratum_counts, heights, cardinalities, weights.sum()
            )
    reweighted += reweighted.T
    is_mcar = np.ix_(state_predictors == NO_PREDICTOR, state_predictors == NO_PREDICTOR)
    reweighted[is_mcar] = counts[is_mcar]
    pair_totals = sum_blocks(counts, cardinalities, cardinalities)
    return _scale_blocks(reweighted, cardinalities, cardinalities, pair_totals)


def _scale_blocks(
    counts: np.ndarray, heights: Sequence[int], widths: Sequence[int], totals: np.ndarray | float
) -> np.ndarray:
    """Return ``counts`` with each non-empty block scaled to its entry of ``totals``."""
    scales = divide_or_zero(totals, sum_blocks(counts, heights, widths))
    return counts * scales.repeat(heights, axis=0).repeat(widths, axis=1)
