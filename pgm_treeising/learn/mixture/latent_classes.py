"""Latent class models: a deterministic search over many starts of exact EM.

The starts compete by successive halving: all take a few iterations, the worse half is discarded,
and so on. Most starts have no edges, which is cheap and identifies small classes. A few come from
stochastic EM with edges, to find classes that differ only in their dependencies. The chains
of categorical variables are in every start, and do not count as edges here.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import count

import numpy as np

from ...core import Forest, Mixture
from ...core.bit_planes import transpose_bits, unpack_bits
from ...core.estimation.m_step import build_independent_mixture
from ...data import Samples
from ...parallel import ParallelExecutor, use_single_blas_thread
from ..convergence import warn_not_converged
from .exact_em import EMState, ExactEM, build_uniform_log_tables
from .resampling import draw_systematic_sample
from .stochastic_em import StochasticEM

_START_SEED = 0  # fixed, so that the fit is a function of the rows alone
_DEFAULT_SMOOTHING = 1.0  # pseudo-rows in all classes together
_MIN_SMOOTHING = 1e-9  # a probability of exactly 0 would be absorbing, and an empty class undefined
_START_COUNT_RANGE = (32, 128)  # of the default n_init
_START_BUDGET = 2**26  # starts × classes × values, which sets the default within that range
_STARTS_PER_CANDIDATE = 16  # one start in this many reaches exact EM; also the size of a batch
_MAX_START_ROWS = 4_096  # starts are fitted to a sample, in which a 1% class still has 40 rows
_START_ITERATION_COUNT = 10  # between two halvings of the starts without edges
_TREE_RUNS_PER_CANDIDATE = 3  # a third to a half of the runs with edges reach the optimum
_TREE_ITERATION_COUNT = 40  # at least: after half as many, few runs have separated the classes
_PENALTY_FACTORS = (2.0, 0.5)  # of the edge penalty, for a sparser and a denser final restart
_MIN_LOG_ODDS = -30.0  # of a class against the best one; avoids slow subnormal float32 values


def fit_latent_classes(
    samples: Samples,
    component_count: int,
    forest: Forest | None,
    *,
    smoothing: float | str,
    n_init: int | None,
    max_iter: int,
    executor: ParallelExecutor,
) -> Mixture:
    """Return the mixture with the highest penalized likelihood that the search finds.

    Parameters
    ----------
    samples : Samples
        The rows, at least one of which is non-empty.
    component_count : int
        The number of classes.
    forest : Forest or None
        The edges of every class, including the chains of categorical variables, or None to add
        those that the extended BIC supports.
    smoothing : float or "auto"
        The number of uniform pseudo-rows, which are split evenly among the classes. "auto" is 1.
    n_init : int or None
        The number of starts without edges. By default, smaller tables get more.
    max_iter : int
        The maximum number of iterations of exact EM from one start.
    executor : ParallelExecutor
        Starts run in parallel. The result does not depend on the thread count.
    """
    patterns = _collapse_rows(samples)
    total_smoothing = _DEFAULT_SMOOTHING if isinstance(smoothing, str) else float(smoothing)
    pseudo_row_count = max(total_smoothing, _MIN_SMOOTHING) / component_count
    if component_count == 1:
        n_init = 1  # without edges, one class has a single optimum
    elif n_init is None:
        start_cost = component_count * len(patterns) * len(patterns.labels)
        n_init = int(np.clip(_START_BUDGET // start_cost, *_START_COUNT_RANGE))
    candidate_count = math.ceil(n_init / _STARTS_PER_CANDIDATE)
    rng = np.random.default_rng(_START_SEED)
    em = ExactEM(patterns, forest, pseudo_row_count, max_iter)

    with use_single_blas_thread():
        search = _IndependentSearch(patterns, pseudo_row_count, rng)
        starts = search.find_starts(component_count, n_init, candidate_count, executor)
        if forest is None or len(forest.edges) > len(patterns.encoding.forest.edges):
            starts += _find_tree_starts(
                patterns, component_count, candidate_count, forest, rng, executor
            )
        best_state = _run_best_state(em, list(map(EMState, starts)), executor)
        if forest is None:
            # Expected counts favor the current edges, so EM neither adds nor removes marginal ones.
            restart = partial(em.run_cycle, EMState(best_state.mixture))
            alternatives = executor.map(restart, _PENALTY_FACTORS)
            best_state = _run_best_state(em, [best_state, *alternatives], executor)
    if not best_state.has_converged:
        warn_not_converged("EM", max_iter)
    return best_state.mixture


def _run_best_state(em: ExactEM, states: list[EMState], executor: ParallelExecutor) -> EMState:
    """Discard the worse half of ``states`` after each cycle, and run the last until finished."""
    for _ in executor.track_progress(count()):
        states = list(executor.map(em.run_cycle, states))
        best_indices = _select_better_half([state.score for state in states], 1)
        states = [states[index] for index in best_indices]
        if len(states) == 1 and em.is_finished(states[0]):
            break
    return states[0]


class _IndependentSearch:
    """Short runs of EM without edges, many at once, as matrix products in single precision.

    A run is a (component_count, 2p + 1) array of smoothed counts: of each spin's negative
    state, of each spin's positive state, and of the class. A spin counts only in the rows where its
    predecessor in the chain is positive. That is the stick-breaking form of a categorical
    distribution, whose likelihood is a product of Bernoulli terms.
    """

    def __init__(
        self, patterns: Samples, pseudo_row_count: float, rng: np.random.Generator
    ) -> None:
        if len(patterns) > _MAX_START_ROWS:
            patterns = _collapse_rows(_draw_rows(patterns, _MAX_START_ROWS, rng))
        self.rng = rng
        self.encoding = patterns.encoding
        self.spin_count = len(patterns.labels)
        is_negative, is_positive = unpack_bits(patterns.bits.planes, len(patterns))
        predecessors, successors = self.encoding.forest.edges.T
        is_negative[successors] &= is_positive[predecessors]
        is_row = np.ones(len(patterns), bool)
        self.indicators = np.vstack([is_negative, is_positive, is_row], dtype=np.float32)
        self.weights = patterns.row_weights.astype(np.float32)
        cardinalities = np.take(self.encoding.cardinalities, self.encoding.variable_indices)
        self.higher_state_counts = cardinalities - 1 - self.encoding.thresholds
        uniform_counts = np.concatenate([1 / cardinalities, self.encoding.uniform_means, [1]])
        self.prior = pseudo_row_count * uniform_counts

    def find_starts(
        self, component_count: int, run_count: int, result_count: int, executor: ParallelExecutor
    ) -> list[Mixture]:
        """Return the best ``result_count`` of ``run_count`` runs from uniform random profiles."""
        quantiles = self.rng.uniform(size=(run_count, component_count, self.spin_count))
        # Beta(higher_state_count, 1) conditionals make a profile uniform on its simplex.
        conditionals = quantiles ** (1 / self.higher_state_counts)
        sizes = np.ones((run_count, component_count, 1))
        runs = np.concatenate([1 - conditionals, conditionals, sizes], axis=2)
        while True:
            batches = np.array_split(runs, math.ceil(len(runs) / _STARTS_PER_CANDIDATE))
            updated_batches, scores = zip(*executor.map(self._iterate_runs, batches))
            best_indices = _select_better_half(np.concatenate(scores), result_count)
            runs = np.concatenate(updated_batches)[best_indices]
            if len(runs) == result_count:
                break
        # The bounds exclude probabilities that have been rounded to 0 or 1.
        conditionals = self._normalize_counts(runs)[..., self.spin_count : -1]
        conditionals = conditionals.clip(np.finfo(np.float32).eps, 1 - np.finfo(np.float32).eps)
        chains = np.split(conditionals, self.encoding.offsets[1:-1], axis=2)
        means = np.concatenate([chain.cumprod(axis=2) for chain in chains], axis=2)
        build_mixture = partial(build_independent_mixture, encoding=self.encoding)
        return list(map(build_mixture, means, runs[..., -1].copy()))

    def _iterate_runs(self, runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the runs after several iterations, and their penalized log-likelihoods."""
        run_count, component_count, width = runs.shape
        for _ in range(_START_ITERATION_COUNT):
            log_parameters = np.log(self._normalize_counts(runs))
            log_joint = log_parameters.reshape(-1, width).astype(np.float32) @ self.indicators
            log_joint = log_joint.reshape(run_count, component_count, -1)
            log_max = log_joint.max(axis=1, keepdims=True)
            odds = np.exp(np.maximum(log_joint - log_max, _MIN_LOG_ODDS))
            totals = odds.sum(axis=1, keepdims=True)
            odds *= self.weights / totals
            counts = odds.reshape(run_count * component_count, -1) @ self.indicators.T
            runs = counts.reshape(runs.shape) + self.prior
        log_likelihoods = (log_max + np.log(totals))[:, 0] @ self.weights.astype(float)
        return runs, log_likelihoods + log_parameters.sum(axis=1) @ self.prior

    def _normalize_counts(self, runs: np.ndarray) -> np.ndarray:
        """Return the probabilities of the states and of the classes, in the layout of ``runs``."""
        negative, positive, sizes = np.split(runs, [self.spin_count, -1], axis=2)
        observed = negative + positive
        weights = sizes / sizes.sum(axis=1, keepdims=True)
        return np.concatenate([negative / observed, positive / observed, weights], axis=2)


def _find_tree_starts(
    patterns: Samples,
    component_count: int,
    result_count: int,
    forest: Forest | None,
    rng: np.random.Generator,
    executor: ParallelExecutor,
) -> list[Mixture]:
    """Return the best ``result_count`` of several times as many runs of stochastic EM."""
    row_count = min(math.ceil(patterns.row_weights.sum()), _MAX_START_ROWS)
    rows = _draw_rows(patterns, row_count, rng)
    em = StochasticEM(rows.bits, rows.encoding, forest, executor, min_iter=_TREE_ITERATION_COUNT)
    run_sizes = [component_count] * (_TREE_RUNS_PER_CANDIDATE * result_count)
    runs = em.fit_runs(run_sizes, _DEFAULT_SMOOTHING, rng)
    runs.sort(key=lambda run: run.log_likelihood, reverse=True)
    mixtures = [run.mixture for run in runs[:result_count]]
    is_unobserved = ~patterns.bits.observed_mask.any(axis=1)
    for mixture in mixtures:  # exact EM would keep the sampling noise of these variables
        uniform_tables = build_uniform_log_tables(mixture.parent, patterns.encoding)
        mixture.log_table[:, is_unobserved] = uniform_tables[:, is_unobserved]
    return mixtures


def _collapse_rows(samples: Samples) -> Samples:
    """Return the distinct non-empty rows, sorted, with weights that sum to the effective size."""
    indices = np.flatnonzero(samples.is_nonempty)
    row_words = transpose_bits(samples.bits.interleave_states(), len(samples))[indices]
    keys = row_words.view(np.dtype((np.void, row_words[0].nbytes))).ravel()
    _, first_indices, pattern_indices = np.unique(keys, return_index=True, return_inverse=True)
    counts = samples.row_weights[indices] / samples.count_marginals().effective_row_weight
    patterns = samples.select_rows(indices[first_indices])
    return patterns.replace_weights(np.bincount(pattern_indices, counts))


def _draw_rows(patterns: Samples, row_count: int, rng: np.random.Generator) -> Samples:
    """Return ``row_count`` unweighted rows, in proportion to the weights of ``patterns``."""
    return patterns.replace_weights(None).select_rows(
        draw_systematic_sample(patterns, row_count, rng)
    )


def _select_better_half(scores: Sequence[float] | np.ndarray, min_count: int) -> np.ndarray:
    """Return the indices of the higher half of ``scores``, and of at least ``min_count``."""
    selected_count = max(math.ceil(len(scores) / 2), min_count)
    return np.argsort(np.negative(scores), kind="stable")[:selected_count]
