"""One tree from a table's statistics: the tree that the complete table would give.

Maximum likelihood on incomplete rows gives that tree only if the source is a tree. So the counts
of the complete table are estimated first, from available cases if that is sound, and otherwise
under a mixture that is fitted to the rows.
"""

import numpy as np

from ..core import CooccurrenceCounts, Forest, Tree
from ..core.bit_planes import transpose_bits
from ..core.counting.cooccurrence import count_states
from ..core.forest import build_spanning_forest
from ..core.tree import compute_log_family_joints
from ..data import Samples
from ..limits import MAX_PAIRWISE_REPEATED
from ..parallel import ParallelExecutor
from .constraints import NO_CONSTRAINTS, EdgeConstraints
from .missing.available_case import estimate_available_case_counts
from .missing.em import compute_expected_counts
from .missing.mcar import Missingness, diagnose_missingness
from .mixture.candidates import count_completed_rows
from .mixture.ensemble import EnsembleLearner
from .pair_tables import count_pair_tables
from .parameters import ParameterEstimator
from .structure import fit_best_tree, run_structural_em, select_forest
from .sufficient_statistics import SufficientStatistics

_SORT_DECIMALS = 9  # the rounding error of a weighted count depends on the order of the rows


def search_structure(estimator: ParameterEstimator, constraints: EdgeConstraints) -> Tree:
    """Return the best tree that ``constraints`` allow."""
    counts = _estimate_complete_counts(estimator.statistics, None, estimator.executor)
    return fit_best_tree(estimator, constraints, counts)


def fit_parameters(estimator: ParameterEstimator, forest: Forest) -> Tree:
    """Return the model on ``forest``. For ``smoothing=0``, that is the likelihood's maximum."""
    statistics = estimator.statistics
    if not statistics.incomplete or estimator.smoothing == 0:
        return estimator.fit_mle(forest)
    edge_tables = count_pair_tables(statistics, forest.families, estimator.executor)
    if not edge_tables.any(axis=(1, 2)).all():  # only the tree's likelihood identifies such an edge
        return estimator.fit_mle(forest)
    counts = _estimate_complete_counts(statistics, forest, estimator.executor)
    return estimator.fit_from_counts(counts, forest)


def fit_default_tree(
    statistics: SufficientStatistics,
    forest: Forest | None,
    executor: ParallelExecutor,
    smoothing: float | str = "auto",
) -> Tree:
    """Return the default fit of `moment_match` on ``forest``, or of `chow_liu` if it is None."""
    estimator = ParameterEstimator(statistics, fields=True, smoothing=smoothing, executor=executor)
    if forest is None:
        return search_structure(estimator, NO_CONSTRAINTS)
    return fit_parameters(estimator, forest)


def _estimate_complete_counts(
    statistics: SufficientStatistics, forest: Forest | None, executor: ParallelExecutor
) -> CooccurrenceCounts:
    """Return the complete table's counts, for the edges of ``forest`` at least, or of all pairs."""
    if not statistics.incomplete:
        return statistics.complete
    estimate = estimate_available_case_counts(statistics, forest, executor)
    samples = statistics.get_subsample()
    if samples is None:
        return _compute_mle_counts(statistics, forest, estimate.counts, executor)
    missingness = diagnose_missingness(samples, estimate, forest, executor)
    if missingness.allows_available_case:
        return estimate.counts
    if len(statistics.labels) > MAX_PAIRWISE_REPEATED:  # too wide for a mixture
        return _compute_mle_counts(statistics, forest, estimate.counts, executor)
    return _estimate_counts_by_mixture(statistics, samples, missingness, forest, executor)


def _estimate_counts_by_mixture(
    statistics: SufficientStatistics,
    samples: Samples,
    missingness: Missingness,
    forest: Forest | None,
    executor: ParallelExecutor,
) -> CooccurrenceCounts:
    """Return the expected counts under the model that cross-validation prefers."""
    samples, positions = _sort_samples(samples)
    rng = np.random.default_rng(0)
    learner = EnsembleLearner(samples, missingness, rng, executor)

    def count_completions(use_stack: bool) -> CooccurrenceCounts:
        mixture = learner.fit_stack() if use_stack else learner.fit_single_run()
        total = statistics.marginals.total_weight
        counts = count_completed_rows(learner.resample, mixture, total, rng, executor)
        return counts.select_variables(positions)

    sorted_forest = forest and build_spanning_forest(len(positions), positions[forest.edges])
    if learner.validation.prefers_tree(sorted_forest):
        start = count_completions(use_stack=False) if forest is None else None
        return _compute_mle_counts(statistics, forest, start, executor)
    return count_completions(use_stack=True)


def _compute_mle_counts(
    statistics: SufficientStatistics,
    forest: Forest | None,
    start: CooccurrenceCounts | None,
    executor: ParallelExecutor,
) -> CooccurrenceCounts:
    """Return the expected counts under the maximum-likelihood tree.

    Without a ``forest``, structural EM starts from the Chow-Liu tree of the counts ``start``.
    """
    estimator = ParameterEstimator(statistics, fields=True, smoothing="auto", executor=executor)
    if forest is not None:
        total = statistics.marginals.total_weight
        joints = total * np.exp(compute_log_family_joints(estimator.fit_mle(forest)))
        children = forest.children
        return CooccurrenceCounts(
            total, joints[:, :, 1].sum(axis=1), joints[children, 1, 1], forest.families[children]
        )
    assert start is not None
    forest = run_structural_em(
        estimator, NO_CONSTRAINTS, select_forest(estimator, NO_CONSTRAINTS, start)
    )
    return compute_expected_counts(statistics, estimator.fit_mle(forest), executor)


def _sort_samples(samples: Samples) -> tuple[Samples, np.ndarray]:
    """Return the rows and variables in a canonical order, and each variable's new position.

    A fit with a fixed seed then does not depend on the order of either. Variables are sorted by
    their counts, weighted by each row's number of positive values, and by name to break ties.
    """
    labels = samples.labels
    positive_counts = np.bitwise_count(transpose_bits(samples.bits.planes[1], len(samples)))
    relative_weights = samples.row_weights / samples.row_weights.sum()
    key_weights = (1 + positive_counts.sum(axis=1)) * relative_weights
    keys = count_states(samples.bits, key_weights).round(_SORT_DECIMALS)
    order = np.lexsort([list(map(repr, labels.variables)), *keys])
    samples = samples.align_labels(labels.build_alignment(labels.select_variables(order)))
    planes = samples.bits.planes
    row_words = transpose_bits(planes.reshape(-1, planes.shape[2]), len(samples))
    return samples.select_rows(np.lexsort([samples.row_weights, *row_words.T])), np.argsort(order)
