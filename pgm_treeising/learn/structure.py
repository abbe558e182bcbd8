"""The choice of a forest: by Chow-Liu on counts, and by structural EM on incomplete rows."""

import numpy as np

from ..core import CooccurrenceCounts, Forest, Tree
from .constraints import EdgeConstraints
from .missing.em import compute_expected_counts
from .pair_tables import iter_pair_blocks, write_symmetric_block
from .parameters import COARSE_TOLERANCE, ParameterEstimator


def select_forest(
    estimator: ParameterEstimator, constraints: EdgeConstraints, counts: CooccurrenceCounts
) -> Forest:
    """Return the best forest for ``counts``, which estimate those of the complete table.

    A variable that is never observed gets no edge.
    """
    marginals = estimator.statistics.marginals
    unobserved_indices = np.flatnonzero(~marginals.state_counts.any(axis=0))
    if len(unobserved_indices):
        grids = np.meshgrid(unobserved_indices, range(len(counts.marginal_counts)))
        pairs = np.stack(grids, axis=2).reshape(-1, 2)
        constraints = constraints._replace(forbidden=np.concatenate([constraints.forbidden, pairs]))
    if constraints.use_bic and estimator.statistics.incomplete:
        counts = _remove_insignificant_dependence(estimator, counts)
    smoothing = 0 if estimator.smoothing == "auto" else estimator.smoothing
    return constraints.find_best_forest(counts, smoothing, marginals.effective_row_weight)


def run_structural_em(
    estimator: ParameterEstimator, constraints: EdgeConstraints, forest: Forest
) -> Forest:
    """Return the forest at a local maximum of the likelihood, starting from ``forest``.

    Each iteration fits the forest by EM, and selects the best one for the expected counts.
    """
    visited = set[bytes]()
    while forest.parent.tobytes() not in visited:
        visited.add(forest.parent.tobytes())
        tree = estimator.fit_mle(forest, tolerance=COARSE_TOLERANCE)
        counts = compute_expected_counts(estimator.statistics, tree, estimator.executor)
        forest = select_forest(estimator, constraints, counts)
    return forest


def fit_best_tree(
    estimator: ParameterEstimator, constraints: EdgeConstraints, counts: CooccurrenceCounts
) -> Tree:
    """Return the Chow-Liu tree of ``counts``, or for ``smoothing=0`` the likelihood's maximum."""
    forest = select_forest(estimator, constraints, counts)
    if estimator.smoothing == 0 and estimator.statistics.incomplete:
        return estimator.fit_mle(run_structural_em(estimator, constraints, forest))
    return estimator.fit_from_counts(counts, forest)


def _remove_insignificant_dependence(
    estimator: ParameterEstimator, counts: CooccurrenceCounts
) -> CooccurrenceCounts:
    """Make each pair independent if it fails BIC on its pairwise-complete rows.

    Estimated counts include imputed values, which BIC would count as evidence.
    """
    threshold = np.log(estimator.statistics.marginals.effective_row_count)
    positive_counts = counts.marginal_counts
    joint_counts = np.empty(counts.joint_counts.shape)
    for block, tables in iter_pair_blocks(estimator.statistics, estimator.executor):
        independent = positive_counts[block, None] * (positive_counts[block.start :] / counts.total)
        dependent = counts.joint_counts[block, block.start :]
        values = np.where(tables.deviance > threshold, dependent, independent)
        write_symmetric_block(joint_counts, block, values)
    np.fill_diagonal(joint_counts, positive_counts)
    return counts._replace(joint_counts=joint_counts)
