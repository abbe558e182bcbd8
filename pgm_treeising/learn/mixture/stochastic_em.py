"""Stochastic EM for mixtures of trees (after Meilă and Jordan, 2000), in several runs at once.

Each iteration draws every row's component and missing values from their posterior, and fits a
Chow-Liu tree to each component's rows. Drawn assignments are counted with bit operations, which is
several times faster than counting fractional responsibilities.
"""

from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np

from ...core.bit_planes import BitPlanes, pack_bits, take_rows, unpack_bits
from ...core.counting.cooccurrence import count_states
from ...core.distance.moment_providers import build_mixture_moments
from ...core.distance.moments import compute_pair_moments
from ...core.domain_wall import DomainWallEncoding
from ...core.estimation import m_step
from ...core.forest import Forest
from ...core.inference import mixture_queries
from ...core.inference.completion import ComponentGroups, draw_missing_values, group_by_component
from ...core.inference.sampling import draw_key, spawn_generators
from ...core.inference.schedule import MessageSchedule, build_schedules
from ...core.mixture import Mixture, average_mixtures
from ...parallel import ParallelExecutor
from ..convergence import DEFAULT_MAX_ITER, warn_not_converged

DEFAULT_SHRINKAGE = 30.0  # pseudo-rows; held-out scores are flat from here to four times as many
DEFAULT_RUN_SIZE = 8  # components; small runs average well, and half or twice scores about alike
_GRID_RATIO = 4.0  # between neighboring shrinkages, at which the score changes by about 1%
MIN_SHRINKAGE = 7.5  # before convergence, less always scores higher, as it takes longer steps
_TOLERANCE = 2e-3  # relative gain in log-likelihood; further iterations fit noise
_INITIAL_ITERATION_COUNT = 5  # without edges, on complete rows: enough to separate the components
_INITIAL_ROWS_PER_COMPONENT = 128  # complete rows that suffice to estimate the initial means
_MAX_CORRECTED_VARIABLES = 300  # a wider tree holds too few of the pairs to correct residuals


class Run(NamedTuple):
    """The state of one run of stochastic EM."""

    mixture: Mixture
    rng: np.random.Generator
    log_likelihood: float = -np.inf  #: the mean over the rows, before the last iteration


class StochasticEM:
    """Fit mixtures to unweighted rows.

    Parameters
    ----------
    bits : BitPlanes
        The training rows, none of which is all-missing.
    encoding : DomainWallEncoding
        The chains that every component contains.
    forest : Forest or None
        The edges of every component, or None to learn each component's own.
    executor : ParallelExecutor
        Each run is one task.
    min_iter, max_iter : int
        Bounds on the number of iterations with edges.
    warm_start : StochasticEM, optional
        Another instance, from whose converged runs `fit_runs` starts.
    """

    def __init__(
        self,
        bits: BitPlanes,
        encoding: DomainWallEncoding,
        forest: Forest | None,
        executor: ParallelExecutor,
        min_iter: int = 0,
        max_iter: int = DEFAULT_MAX_ITER,
        warm_start: StochasticEM | None = None,
    ) -> None:
        self.warm_start = warm_start
        self.bits = bits
        self.encoding = encoding
        self.forest = forest
        self.executor = executor
        self.max_iter = max_iter
        observed_counts = count_states(bits, None).sum(axis=0)
        self.unobserved_indices = np.flatnonzero(observed_counts == 0)
        self.observed_fraction = float(observed_counts.mean()) / bits.row_count
        is_narrow = len(observed_counts) <= _MAX_CORRECTED_VARIABLES
        # Drawn values repeat the model's residuals, so correcting those takes many iterations.
        self.can_correct_residuals = is_narrow and (self.observed_fraction == 1 or min_iter > 0)
        # An iteration moves the parameters in proportion to the fraction of observed values.
        self.initial_iteration_count = round(_INITIAL_ITERATION_COUNT / self.observed_fraction)
        self.min_iter = max(min_iter, round(1 / self.observed_fraction) + 2)

    def fit_runs(
        self, run_sizes: Sequence[int], shrinkage: float, rng: np.random.Generator
    ) -> list[Run]:
        """Return a converged run for each number of components in ``run_sizes``."""
        if self.warm_start is None:
            runs = self._initialize_runs(run_sizes, rng)
        else:
            runs = self.warm_start.fit_runs(run_sizes, shrinkage, rng)
        for iteration in self.executor.track_progress(range(1, self.max_iter + 1)):
            update = partial(self._update_run, [shrinkage], iteration > 1)
            previous_runs = runs
            runs = [run for (run,) in self.executor.map(update, runs)]
            if self._has_converged(iteration, previous_runs, runs):
                return runs
        warn_not_converged("Stochastic EM", self.max_iter)
        return runs

    def fit_ensemble(
        self, component_count: int, run_size: int, shrinkage: float, rng: np.random.Generator
    ) -> Mixture:
        """Return the average of runs of about ``run_size``, with ``component_count`` in total."""
        run_sizes = split_components(component_count, run_size)
        return average_mixtures([run.mixture for run in self.fit_runs(run_sizes, shrinkage, rng)])

    def tune_shrinkage(
        self, run_sizes: Sequence[int], validation: BitPlanes, rng: np.random.Generator
    ) -> tuple[list[Run], float]:
        """Return converged runs and their shrinkage, which is chosen on the ``validation`` rows.

        Each iteration moves the shrinkage by one step of a geometric grid, if that raises the
        validation log-likelihood of the runs' average by more than two standard errors.
        """
        runs = self._initialize_runs(run_sizes, rng)
        shrinkage = DEFAULT_SHRINKAGE
        for iteration in self.executor.track_progress(range(1, self.max_iter + 1)):
            lower_shrinkage = max(shrinkage / _GRID_RATIO, MIN_SHRINKAGE)
            shrinkages = [shrinkage, lower_shrinkage, shrinkage * _GRID_RATIO]
            update = partial(self._update_run, shrinkages, False)
            candidates = list(zip(*self.executor.map(update, runs), strict=True))
            score = partial(_score_average, validation)
            scores = np.array(list(self.executor.map(score, candidates)))
            gains = scores - scores[0]
            standard_errors = gains.std(axis=1) / np.sqrt(validation.row_count)
            best_index = int((gains.mean(axis=1) - 2 * standard_errors).argmax())
            shrinkage = shrinkages[best_index]
            previous_runs = runs
            runs = list(candidates[best_index])
            if self._has_converged(iteration, previous_runs, runs):
                break
        return runs, shrinkage

    def _has_converged(self, iteration: int, previous_runs: list[Run], runs: list[Run]) -> bool:
        previous = fmean(run.log_likelihood for run in previous_runs)
        current = fmean(run.log_likelihood for run in runs)
        return iteration >= self.min_iter and current - previous <= _TOLERANCE * abs(current)

    def _initialize_runs(self, run_sizes: Sequence[int], rng: np.random.Generator) -> list[Run]:
        tasks = list(zip(run_sizes, spawn_generators(rng, len(run_sizes)), strict=True))
        return list(self.executor.map(lambda task: self._initialize_run(*task), tasks))

    def _initialize_run(self, component_count: int, rng: np.random.Generator) -> Run:
        """Center each component near a random row, then iterate without edges on a sample."""
        bits = self.bits
        sample_size = round(_INITIAL_ROWS_PER_COMPONENT * component_count / self.observed_fraction)
        if sample_size < bits.row_count:
            sampled_rows = rng.choice(bits.row_count, sample_size, replace=False)
            bits = BitPlanes(take_rows(bits.planes, sampled_rows), sample_size)
        row_count = bits.row_count
        seed_rows = rng.choice(row_count, component_count, replace=component_count > row_count)
        is_negative, is_positive = unpack_bits(take_rows(bits.planes, seed_rows), component_count)
        uniform_means = self.encoding.uniform_means
        seed_values = np.where((is_negative | is_positive).T, is_positive.T, uniform_means)
        means = np.ascontiguousarray(seed_values + uniform_means) / 2
        mixture = m_step.build_independent_mixture(means, np.ones(component_count), self.encoding)
        for _ in range(self.initial_iteration_count):
            groups, _ = _draw_groups(bits, mixture, build_schedules(*mixture[1:]), draw_key(rng))
            mixture = m_step.fit_independent_components(groups, self.encoding)
        return Run(mixture, rng)

    def _update_run(
        self, shrinkages: Sequence[float], correct_residuals: bool, run: Run
    ) -> list[Run]:
        """Return the run after one iteration, for each shrinkage. The first chooses the edges."""
        schedules = build_schedules(*run.mixture[1:])
        key = draw_key(run.rng)
        groups, log_likelihood = _draw_groups(self.bits, run.mixture, schedules, key)
        positive_plane = groups.planes[1]
        if self.observed_fraction < 1:
            positive_plane, _ = draw_missing_values(schedules, groups, key)
        # A variable that is never observed stays uniform, where its draws would drift.
        for variable in np.unique(self.encoding.variable_indices[self.unobserved_indices]):
            spins = self.encoding.variable_indices == variable
            quantiles = run.rng.random(len(groups.row_indices))
            is_positive = quantiles < self.encoding.uniform_means[spins, None]
            positive_plane[spins] = pack_bits((groups.row_indices >= 0) & is_positive)

        variable_count = len(positive_plane)
        model_moments = None
        if correct_residuals and self.can_correct_residuals:
            model_moments = compute_pair_moments(build_mixture_moments(run.mixture), variable_count)
        # Drawn values are not evidence, so they must not dilute the shrinkage.
        scaled_shrinkages = [shrinkage / self.observed_fraction for shrinkage in shrinkages]
        families = m_step.fit_component_trees(
            positive_plane, groups, scaled_shrinkages[0], self.forest, self.encoding, model_moments
        )
        return [
            Run(families.build_mixture(shrinkage), run.rng, log_likelihood)
            for shrinkage in scaled_shrinkages
        ]


def split_components(component_count: int, run_size: int) -> list[int]:
    """Return the sizes of runs of about ``run_size``, which sum to ``component_count``."""
    run_count = max(round(component_count / run_size), 1)
    return list(map(len, np.array_split(range(component_count), run_count)))


def _draw_groups(
    bits: BitPlanes, mixture: Mixture, schedules: MessageSchedule, key: np.uint64
) -> tuple[ComponentGroups, float]:
    """Return the rows grouped by a drawn component, and their mean log-likelihood."""
    components, log_likelihoods = mixture_queries.draw_components(
        schedules, mixture.log_weights, bits, key, 0
    )
    groups = group_by_component(bits, components, len(mixture.log_weights))
    return groups, float(log_likelihoods.mean())


def _score_average(bits: BitPlanes, runs: Sequence[Run]) -> np.ndarray:
    mixture = average_mixtures([run.mixture for run in runs])
    return mixture_queries.score_mixture(mixture, bits)
