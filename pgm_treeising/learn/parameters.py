"""Estimation of the conditional tables of a given forest."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..core import CooccurrenceCounts, Forest, Tree
from ..core.estimation.smoothing import estimate_marginals
from ..core.tree import SPIN_VALUES
from ..parallel import ParallelExecutor
from .edge_tables import build_tree_from_tables, symmetrize_tables
from .missing.em import compute_log_likelihood, run_em
from .pair_tables import count_pair_tables
from .smoothing import compute_default_smoothing, compute_pseudo_counts
from .sufficient_statistics import SufficientStatistics

COARSE_TOLERANCE = 1e-5  # of EM, where its result is only compared or used as a start
_RESTART_COUNT = 8  # each finds the maximum in about half of the cases


class ParameterEstimator(NamedTuple):
    """The statistics of a table, and the options with which to fit them."""

    statistics: SufficientStatistics
    fields: bool
    smoothing: Any
    executor: ParallelExecutor
    seed: Any = 0

    def fit_from_counts(self, counts: CooccurrenceCounts, forest: Forest) -> Tree:
        """Return the smoothed maximum-likelihood tree for complete rows with ``counts``."""
        tables = symmetrize_tables(forest, counts.get_tables(forest.families), self.fields)
        pseudo_counts = self._compute_pseudo_counts(forest, tables, tables.sum(axis=1).T)
        return build_tree_from_tables(forest, tables + pseudo_counts)

    def fit_mle(self, forest: Forest, **em_options: float) -> Tree:
        """Return the smoothed maximum-likelihood tree, by EM if values are missing."""
        statistics = self.statistics
        if not statistics.incomplete:
            return self.fit_from_counts(statistics.complete, forest)
        marginals = statistics.marginals
        observed_tables = count_pair_tables(statistics, forest.families, self.executor)
        observed_tables = symmetrize_tables(forest, observed_tables, self.fields)
        pseudo_counts = self._compute_pseudo_counts(forest, observed_tables, marginals.state_counts)
        iterate = partial(run_em, statistics, forest, self.fields, self.executor)
        iterate_coarsely = partial(iterate, prior=pseudo_counts, tolerance=COARSE_TOLERANCE)

        # EM cannot leave a zero, so the start includes one row of independent variables.
        means = estimate_marginals(marginals.state_counts, marginals.effective_row_weight)
        independent_tables = means[forest.families[:, 0], :, None] * means[:, None, :]
        independent_tables = symmetrize_tables(forest, independent_tables, self.fields)
        tables = observed_tables + marginals.effective_row_weight * independent_tables

        is_unobserved_edge = (forest.parent >= 0) & ~observed_tables.any(axis=(1, 2))
        if is_unobserved_edge.any():
            tables = self._select_start(forest, iterate_coarsely, tables, is_unobserved_edge)
        if self.smoothing == "auto" and not observed_tables.all():
            # The pseudo-counts follow the marginals, and the observed marginals may be biased.
            tables = iterate_coarsely(tables)
            state_counts = marginals.total_weight * tables.sum(axis=1).T
            pseudo_counts = self._compute_pseudo_counts(forest, observed_tables, state_counts)
        return build_tree_from_tables(forest, iterate(tables, pseudo_counts, **em_options))

    def _compute_pseudo_counts(
        self, forest: Forest, tables: np.ndarray, state_counts: np.ndarray
    ) -> np.ndarray:
        """Return the (p, 2, 2) pseudo-counts. By default there are none unless a count is zero."""
        if self.smoothing != "auto":
            return np.full_like(tables, self.smoothing / 4)
        if tables.all():
            return np.zeros_like(tables)
        strength = compute_default_smoothing(self.statistics.marginals, forest)
        return compute_pseudo_counts(forest, state_counts, strength)

    def _select_start(
        self,
        forest: Forest,
        iterate: Callable[[np.ndarray], np.ndarray],
        tables: np.ndarray,
        is_unobserved_edge: np.ndarray,
    ) -> np.ndarray:
        """Return the best result of ``iterate``, from ``tables`` and from random correlations.

        Independence is a saddle point for an edge that has no pairwise-complete row.
        """
        rng = np.random.default_rng(self.seed)
        edge_count = int(is_unobserved_edge.sum())
        results = [iterate(tables)]
        for _ in self.executor.track_progress(range(_RESTART_COUNT)):
            correlations = rng.uniform(0.2, 0.8, edge_count) * rng.choice(SPIN_VALUES, edge_count)
            factors = 1 + correlations[:, None, None] * np.outer(SPIN_VALUES, SPIN_VALUES)
            start = tables.copy()
            start[is_unobserved_edge] *= factors
            results.append(iterate(start))
        trees = [build_tree_from_tables(forest, result) for result in results]
        scores = [compute_log_likelihood(self.statistics, tree, self.executor) for tree in trees]
        # Dependence must be significant: 2 nats is a likelihood-ratio test at the 5% level.
        scores[0] += 2 * self.statistics.marginals.effective_row_weight
        return results[np.argmax(scores)]
