"""The models that `tree_mixture` combines for prediction, each fitted to the same rows."""

from enum import IntEnum

import numpy as np

from ...core import CooccurrenceCounts, Forest, Mixture, Tree
from ...core.bit_planes import WORD_BITS, pack_bits
from ...core.counting.cooccurrence import count_cooccurrences
from ...core.estimation.m_step import build_log_tables
from ...core.inference.completion import draw_from_mixture
from ...core.inference.sampling import draw_key
from ...core.inference.schedule import build_schedules
from ...core.mixture import stack_trees
from ...parallel import ParallelExecutor
from ..constraints import NO_CONSTRAINTS
from ..parameters import COARSE_TOLERANCE, ParameterEstimator
from ..structure import run_structural_em, select_forest
from ..sufficient_statistics import SufficientStatistics
from .probit import estimate_shrunk_means, sample_probit
from .resampling import Resample
from .stochastic_em import DEFAULT_RUN_SIZE, StochasticEM

SYNTHETIC_ROWS_PER_COMPONENT = 200  # twice as many gain under 0.2% in log-loss
_MAX_SYNTHETIC_ROWS = 12_800  # every run visits all rows, so more would take quadratic time
_SYNTHETIC_SHRINKAGE = 1000.0  # strong, since all synthetic rows have one correlation matrix
_MIN_COMPLETION_COUNT = 4  # the draws then add at most a quarter to the variance of a count
_MIN_COMPLETED_ROWS = 1 << 13  # a small table gets more, so that no edge is selected on their noise


class Candidate(IntEnum):
    """The index of each model in an array of scores or stacking weights."""

    TREE = 0  #: the Chow-Liu tree
    INDEPENDENT = 1  #: independent variables
    ENSEMBLE = 2  #: runs of stochastic EM on the rows
    PROBIT = 3  #: runs of stochastic EM on samples of a shrunk probit model


class CandidateFitter:
    """Fit the other candidates to rows whose missing values are drawn from a fitted ensemble.

    If values are missing at random, the counts of the completed rows are consistent, and those of
    the observed values are not.
    """

    def __init__(
        self,
        resample: Resample,
        ensemble: Mixture,
        forest: Forest | None,
        rng: np.random.Generator,
        executor: ParallelExecutor,
    ) -> None:
        self._forest = forest
        self._rng = rng
        self._executor = executor
        self._samples = resample.samples
        self._counts = count_completed_rows(
            resample, ensemble, resample.effective_size, rng, executor
        )

    def fit_tree(self) -> Tree:
        """Return the Chow-Liu tree of the completed rows."""
        estimator = self._create_estimator(self._forest)
        counts = _scale_counts(self._counts, len(self._samples))
        forest = self._forest or select_forest(estimator, NO_CONSTRAINTS, counts)
        return estimator.fit_from_counts(counts, forest)

    def fit_mle_tree(self, forest: Forest | None) -> Tree:
        """Return the maximum-likelihood tree of the observed values, on ``forest`` or on any."""
        estimator = self._create_estimator(forest)
        if forest is None:
            start = select_forest(estimator, NO_CONSTRAINTS, self._counts)
            forest = run_structural_em(estimator, NO_CONSTRAINTS, start)
        return estimator.fit_mle(forest, tolerance=COARSE_TOLERANCE)

    def fit_independent(self) -> Mixture:
        """Return one component of independent variables with shrunk means."""
        encoding = self._samples.encoding
        forest = self._forest or encoding.forest
        means = estimate_shrunk_means(self._counts, encoding)
        (log_table,) = build_log_tables(forest.parent[None], means[None], None, encoding)
        return wrap_as_mixture(Tree(forest, log_table))

    def fit_probit(self, component_count: int, probit_shrinkage: float) -> Mixture:
        """Return an ensemble that is fitted to samples of the probit model."""
        encoding = self._samples.encoding
        row_count = min(SYNTHETIC_ROWS_PER_COMPONENT * component_count, _MAX_SYNTHETIC_ROWS)
        with self._executor.limit_threads(1).limit_blas():  # BLAS's rounding depends on its threads
            bits = sample_probit(self._counts, encoding, probit_shrinkage, row_count, self._rng)
        em = StochasticEM(bits, encoding, self._forest, self._executor)
        return em.fit_ensemble(component_count, DEFAULT_RUN_SIZE, _SYNTHETIC_SHRINKAGE, self._rng)

    def _create_estimator(self, forest: Forest | None) -> ParameterEstimator:
        statistics = SufficientStatistics.from_samples(self._samples, forest, self._executor)
        return ParameterEstimator(
            statistics, fields=True, smoothing="auto", executor=self._executor
        )


def wrap_as_mixture(tree: Tree) -> Mixture:
    """Return the mixture whose only component is ``tree``."""
    return stack_trees([tree], np.zeros(1))


def count_completed_rows(
    resample: Resample,
    mixture: Mixture,
    total: float,
    rng: np.random.Generator,
    executor: ParallelExecutor,
) -> CooccurrenceCounts:
    """Return the counts of all pairs, scaled to ``total``, over draws of the missing values."""
    bits = resample.samples.bits
    completions = [bits.planes[1]]
    if not resample.samples.is_complete.all():
        schedules = build_schedules(*mixture[1:])
        completion_count = max(
            _MIN_COMPLETION_COUNT, _MIN_COMPLETED_ROWS // (WORD_BITS * bits.planes.shape[2])
        )
        keys = [draw_key(rng) for _ in range(completion_count)]
        draws = executor.map(
            lambda key: draw_from_mixture(schedules, mixture.log_weights, bits, key, 0), keys
        )
        completions = [positive_plane for positive_plane, _ in draws]
    row_mask = np.tile(pack_bits(np.ones(bits.row_count, bool)), len(completions))
    counts = count_cooccurrences(np.hstack(completions), row_mask, None, None, executor)
    counts = _scale_counts(counts, total)

    # A variable that is never observed is uniform and independent, without Monte Carlo error.
    unobserved_indices = np.flatnonzero(~bits.observed_mask.any(axis=1))
    uniform_means = resample.samples.encoding.uniform_means[unobserved_indices]
    counts.marginal_counts[unobserved_indices] = total * uniform_means
    counts.joint_counts[unobserved_indices] = np.outer(uniform_means, counts.marginal_counts)
    counts.joint_counts[:, unobserved_indices] = np.outer(counts.marginal_counts, uniform_means)
    np.fill_diagonal(counts.joint_counts, counts.marginal_counts)
    return counts


def _scale_counts(counts: CooccurrenceCounts, total: float) -> CooccurrenceCounts:
    factor = total / counts.total
    return CooccurrenceCounts(total, factor * counts.marginal_counts, factor * counts.joint_counts)
