"""Tree-augmented naive Bayes (Friedman, Geiger and Goldszmidt, 1997)."""

from functools import reduce

import numpy as np

from ..core.distance.divergence import compute_table_information
from ..core.estimation.spanning_tree import find_maximum_weight_forest
from ..core.tree import compute_log
from ..data import Samples
from ..distributions import MixtureDistribution
from ..parallel import ParallelExecutor
from .constraints import EdgeConstraints
from .pair_tables import iter_pair_blocks, write_symmetric_block
from .sufficient_statistics import SufficientStatistics
from .tree_estimation import fit_default_tree

_MIN_TOTAL_WEIGHT = 1e-300  # avoids 0 / 0 for a variable that is never observed


def compute_information_matrix(
    statistics: SufficientStatistics, executor: ParallelExecutor
) -> np.ndarray:
    """Return the (p, p) mutual information of the pairwise-complete rows, with a zero diagonal."""
    variable_count = len(statistics.labels)
    information = np.empty((variable_count, variable_count))
    for block, pairs in iter_pair_blocks(statistics, executor):
        write_symmetric_block(information, block, pairs.information)
    np.fill_diagonal(information, 0)
    return information


def fit_tree_augmented(
    class_samples: list[Samples], constraints: EdgeConstraints, executor: ParallelExecutor
) -> tuple[MixtureDistribution, np.ndarray]:
    """Fit the forest that maximizes the conditional mutual information given the class.

    Returns
    -------
    model : MixtureDistribution
        A component for each class, all on that forest.
    total_information : ndarray of shape (p,)
        The sum of each variable's mutual information with the other variables and the class.
    """
    class_statistics = [
        SufficientStatistics.from_samples(samples, None, executor) for samples in class_samples
    ]
    class_marginals = [statistics.marginals for statistics in class_statistics]
    class_weights = np.array(
        [marginals.total_weight + marginals.empty_row_weight for marginals in class_marginals]
    )
    prior = class_weights / class_weights.sum()
    weighted_matrices = (
        probability * compute_information_matrix(statistics, executor)
        for probability, statistics in zip(prior, class_statistics)
    )
    conditional_information = reduce(np.add, weighted_matrices)
    forest = find_maximum_weight_forest(
        conditional_information, constraints.required, constraints.forbidden
    )
    trees = [fit_default_tree(statistics, forest, executor) for statistics in class_statistics]
    model = MixtureDistribution.from_trees(class_samples[0].labels, trees, compute_log(prior))
    return model, _compute_total_information(class_statistics, executor)


def _compute_total_information(
    class_statistics: list[SufficientStatistics], executor: ParallelExecutor
) -> np.ndarray:
    """Return Σ_v I(x_u; x_v) + I(x_u; class) for each variable u."""
    pooled_statistics = reduce(SufficientStatistics.merge_counts, class_statistics)
    feature_information = compute_information_matrix(pooled_statistics, executor).sum(axis=0)
    counts = np.array([statistics.marginals.state_counts for statistics in class_statistics])
    class_state_joints = counts / counts.sum(axis=(0, 1)).clip(min=_MIN_TOTAL_WEIGHT)
    return feature_information + compute_table_information(class_state_joints)
