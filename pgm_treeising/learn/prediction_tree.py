"""Learning a tree that minimizes the largest error on any pair's marginal."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..core import CooccurrenceCounts, Tree
from ..core.distance.moment_providers import build_tree_moments
from ..core.distance.moments import compute_pair_distances, compute_pair_moments
from ..data import Samples, TableLike, WeightArguments, WeightType
from ..distributions import Distribution, ModelLike
from ..labels import Labels
from ..limits import MAX_PAIRWISE_REPEATED, validate_variable_count
from ..model import TreeIsing, wrap_tree
from ..parallel import ParallelExecutor
from .arguments import read_tree
from .chow_liu import project_onto_tree
from .constraints import NO_CONSTRAINTS
from .edge_tables import build_tree_from_tables, symmetrize_tables
from .minimax import MinimaxOptimizer
from .missing.em import compute_expected_counts
from .smoothing import compute_default_smoothing, compute_pseudo_counts
from .sufficient_statistics import SufficientStatistics
from .training_data import open_training_data
from .tree_estimation import fit_default_tree

_FOLD_COUNT = 5
_MIN_SAMPLE_COUNT = 20 * _FOLD_COUNT  # smaller folds cannot distinguish the two models
_MODEL_SMOOTHING = 1e-9  # keeps a model's exact marginals away from 0 and 1
_MIN_MODEL_GAIN = 1e-6  # a smaller reduction of the error on a model is numerical noise


def prediction_tree(
    data: TableLike | ModelLike,
    *,
    tree: Any = None,
    seed: Any = None,
    likelihood_weight: float = 2.0,
    weights: Any = None,
    weight_type: WeightType | None = None,
    states: Any = None,
    n_jobs: int | None = None,
    show_progress: bool = True,
) -> TreeIsing:
    """Learn a tree model with a lower L^(2) error than Chow-Liu's, for a source that is not a tree.

    The model trades some likelihood for that. If cross-validation shows no clear gain, as when the
    source is a tree, the result is `chow_liu`'s.

    Parameters
    ----------
    data : TableLike or ModelLike
        Rows may have missing values.
    tree : list of edges, networkx graph, pgmpy network or TreeIsing, optional
        A fixed structure, of which only the couplings are optimized. The fallback is then
        `moment_match`.
    seed : int or Generator, optional
        For the cross-validation folds.
    likelihood_weight : float, default=2.0
        The weight of the log-likelihood in the objective. 0 minimizes only the largest error.
    weights : array-like of shape (row_count,), optional
        A non-negative weight for each row.
    weight_type : {"frequency", "sampling"}, optional
        The meaning of ``weights``. See `moment_match` for how it is inferred by default.
    states : (negative, positive) or dict of such pairs, optional
        The two states of the variables whose values do not determine them.
    n_jobs : int, optional
        The maximum number of threads; all cores by default. The result does not depend on it.
    show_progress : bool, default=True
        Whether to show a progress bar during long computations.

    Returns
    -------
    TreeIsing
        The fitted model.

    Raises
    ------
    TooWide
        If there are more than 3,000 variables.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from pgm_treeising import chow_liu, local_tv, prediction_tree
    >>> pixels = load_digits().data > 7
    >>> baseline_error = local_tv(chow_liu(pixels), pixels).value
    >>> local_tv(prediction_tree(pixels, seed=0), pixels).value < 0.8 * baseline_error
    True
    """
    executor = ParallelExecutor(n_jobs, show_progress)
    if not isinstance(likelihood_weight, Real) or not 0 <= float(likelihood_weight) < np.inf:
        raise ValueError(f"likelihood_weight must be finite and ≥ 0, not {likelihood_weight!r}.")
    weighting = WeightArguments(weights, weight_type)
    training = open_training_data(data, weighting, states, rows_required_by="prediction_tree")
    structure = None if tree is None else read_tree(tree, training.data)
    validate_variable_count(
        training.count_variables(structure),
        "prediction_tree",
        MAX_PAIRWISE_REPEATED,
        "Use chow_liu.",
    )
    source = training.distribution
    if source is None:
        rows = training.read_samples(structure, executor)
        statistics = SufficientStatistics.from_samples(rows, None, executor)
        labels = rows.labels
        baseline = fit_default_tree(statistics, structure and structure.forest, executor)
    else:
        projection = project_onto_tree(source, structure)
        labels = projection._labels
        baseline = projection._tree
    if not len(baseline.forest.edges):
        return wrap_tree(labels, baseline)
    learn_structure = structure is None
    selector = _TreeSelector(labels, baseline, learn_structure, likelihood_weight, executor)
    rng = np.random.default_rng(seed)
    if source is None:
        return wrap_tree(labels, selector.select_by_cross_validation(rows, statistics, rng))
    return wrap_tree(labels, selector.select_by_exact_error(source))


class _TreeSelector(NamedTuple):
    """Selects the minimax tree if it predicts better than ``baseline``, and else ``baseline``."""

    labels: Labels
    baseline: Tree  #: the maximum-likelihood model
    learn_structure: bool
    likelihood_weight: float
    executor: ParallelExecutor

    def select_by_exact_error(self, source: Distribution) -> Tree:
        """Compare both trees on the pair marginals of ``source``."""
        indices = source.labels.get_indices(list(self.labels.variables))
        moments = source.compute_pair_moments(self.executor).select_variables(indices)
        minimax_tree = self._fit_minimax(moments, self.baseline, _MODEL_SMOOTHING)
        max_error = _compute_max_pair_error(self.baseline, moments) - _MIN_MODEL_GAIN
        is_better = _compute_max_pair_error(minimax_tree, moments) < max_error
        return minimax_tree if is_better else self.baseline

    def select_by_cross_validation(
        self, rows: Samples, statistics: SufficientStatistics, rng: np.random.Generator
    ) -> Tree:
        """Compare both learners fold by fold, and stop as soon as the result is clear."""
        marginals = statistics.marginals
        weights = rows.row_weights
        # A frequency weight counts observations, which are assigned to folds independently.
        multiplicity = weights if marginals.is_frequency else 1
        observation_counts = (rows.is_nonempty * multiplicity).astype(np.int64)
        if observation_counts.sum() < _MIN_SAMPLE_COUNT:
            return self.baseline
        fold_counts = rng.multinomial(observation_counts, [1 / _FOLD_COUNT] * _FOLD_COUNT).T
        fold_proportions = fold_counts / np.maximum(observation_counts, 1)
        all_counts = compute_expected_counts(statistics, self.baseline, self.executor)
        smoothing = compute_default_smoothing(marginals, self.baseline.forest)
        inverse_fold_size = _FOLD_COUNT * marginals.effective_row_weight / marginals.total_weight
        standard_error = 0.5 * np.sqrt(inverse_fold_size)  # the largest of a proportion in a fold
        total_gain = 0.0
        for fold_number, proportions in enumerate(fold_proportions, start=1):
            test_rows = rows.replace_weights(weights * proportions)
            total_gain += self._compute_fold_gain(all_counts, test_rows, smoothing)
            if not -standard_error / 2 < total_gain / np.sqrt(fold_number) < 2 * standard_error:
                break
        if total_gain > fold_number * standard_error / 2:
            return self._fit_minimax(all_counts, self.baseline, smoothing)
        return self.baseline

    def _compute_fold_gain(
        self, all_counts: CooccurrenceCounts, test_rows: Samples, smoothing: float
    ) -> float:
        """Return the minimax tree's reduction of the error on the held-out ``test_rows``."""
        test_statistics = SufficientStatistics.from_samples(test_rows, None, self.executor)
        test_counts = compute_expected_counts(test_statistics, self.baseline, self.executor)
        train_counts = CooccurrenceCounts(
            all_counts.total - test_counts.total,
            all_counts.marginal_counts - test_counts.marginal_counts,
            all_counts.joint_counts - test_counts.joint_counts,
        )
        mle_tree = self._fit_mle(train_counts, smoothing)
        minimax_tree = self._fit_minimax(train_counts, mle_tree, smoothing)
        mle_error = _compute_max_pair_error(mle_tree, test_counts)
        return mle_error - _compute_max_pair_error(minimax_tree, test_counts)

    def _fit_mle(self, counts: CooccurrenceCounts, smoothing: float) -> Tree:
        forest = self.baseline.forest
        if self.learn_structure:
            forest = NO_CONSTRAINTS.find_best_forest(counts, smoothing=0.0)
        tables = symmetrize_tables(forest, counts.get_tables(forest.families), fields=True)
        pseudo_counts = compute_pseudo_counts(forest, counts.state_counts, smoothing)
        return build_tree_from_tables(forest, tables + pseudo_counts)

    def _fit_minimax(self, counts: CooccurrenceCounts, initial: Tree, smoothing: float) -> Tree:
        optimizer = MinimaxOptimizer(counts, smoothing, self.likelihood_weight)
        return optimizer.fit_tree(initial.forest, self.learn_structure, self.executor)


def _compute_max_pair_error(tree: Tree, counts: CooccurrenceCounts) -> float:
    """Return the largest total variation between ``tree`` and ``counts`` on any pair."""
    moments = compute_pair_moments(build_tree_moments(tree), len(counts.marginal_counts))
    return float(compute_pair_distances(moments, counts).max())
