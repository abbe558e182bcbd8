"""Structural EM for a mixture of forests, with exact expectations over classes and missing values.

The objective is the log-likelihood of the rows and of uniform pseudo-rows in each component, minus
a penalty for each learned edge. No step decreases it. The chain of each categorical variable is
required and has no penalty, and its impossible table entries are not parameters, so they stay 0.

For fixed edges, plain EM needs thousands of iterations where classes overlap. The E-step also gives
the gradient, so L-BFGS takes those steps. Its variables are the *amplitudes*, which are the square
roots of the expected counts: in these coordinates, the complete-data information is a multiple of
the identity, so a gradient step is an EM step to first order, and there are no bounds.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...core import Forest, Mixture
from ...core.counting.cooccurrence import CooccurrenceCounts
from ...core.domain_wall import DomainWallEncoding
from ...core.estimation.m_step import build_log_tables
from ...core.estimation.spanning_tree import find_maximum_forest
from ...core.inference.e_step import compute_expected_family_counts, compute_expected_pair_counts
from ...core.inference.mixture_queries import compute_responsibilities
from ...core.inference.schedule import MessageSchedule, build_schedules, unstack_schedules
from ...core.tree import compute_log
from ...data import Samples
from ...parallel import MIN_BLOCK_SIZE

_MIN_CYCLE_LENGTH = 20  # iterations between two updates of the edges
_STEP_TOLERANCE = 1e-13  # relative gain of an iteration, near rounding error, that ends a cycle
_AMPLITUDE_NORM = 100.0  # L-BFGS first tries a step of length 1, which is then a change of 1%
_SCORE_TOLERANCE = 1e-8  # nats per row and iteration: a cycle that gains less has converged
_MIN_RESPONSIBILITY = 1e-8  # a row below it is negligible, and skipped, in a component's counts
_NO_EDGES = np.empty((0, 2), np.int64)


class EMState(NamedTuple):
    """The state of one run."""

    mixture: Mixture
    score: float = -np.inf  #: the objective
    iteration_count: int = 0
    has_converged: bool = False


class _Parameterization:
    """The map between amplitudes and mixtures, for fixed forests.

    The vector has the components' total counts, followed by their possible family counts.
    """

    def __init__(self, forests: Sequence[Forest], encoding: DomainWallEncoding) -> None:
        self.parent = np.array([forest.parent for forest in forests])
        self.order = np.array([forest.order for forest in forests])
        self.is_possible = ~encoding.find_impossible_entries(self.parent)
        # A root's count is split evenly between the two rows of its table.
        parent_means = np.where(self.parent < 0, 0.5, encoding.uniform_means[self.parent])
        parent_marginals = np.stack([1 - parent_means, parent_means], axis=2)
        uniform_tables = np.exp(build_uniform_log_tables(self.parent, encoding))
        #: The family counts of one uniform pseudo-row.
        self.uniform_counts = parent_marginals[..., None] * uniform_tables

    def pack(self, sizes: np.ndarray, tables: np.ndarray) -> np.ndarray:
        """Return the vector of the total counts ``sizes`` and the family counts ``tables``."""
        return np.concatenate([sizes, tables[self.is_possible]])

    def build_mixture(self, amplitudes: np.ndarray) -> Mixture:
        """Return the mixture whose packed counts are the squares of ``amplitudes``."""
        sizes, entries = np.split(amplitudes**2, [len(self.parent)])
        tables = np.zeros(self.is_possible.shape)
        tables[self.is_possible] = entries
        tables = _average_root_rows(self.parent, tables)
        log_table = compute_log(tables / tables.sum(axis=3, keepdims=True))
        return Mixture(np.log(sizes / sizes.sum()), self.parent, self.order, log_table)


class ExactEM:
    """Improve mixtures on weighted rows.

    Parameters
    ----------
    samples : Samples
        Non-empty rows, whose weights sum to the effective sample size.
    forest : Forest or None
        The edges of every component, including the chains, or None to learn each component's own.
    pseudo_row_count : float
        The positive number of uniform pseudo-rows in each component.
    max_iter : int
        The maximum number of iterations of a run.
    """

    def __init__(
        self, samples: Samples, forest: Forest | None, pseudo_row_count: float, max_iter: int
    ) -> None:
        self.batches = samples.split_rows(MIN_BLOCK_SIZE)
        self.encoding = samples.encoding
        self.forest = forest
        self.pseudo_row_count = pseudo_row_count
        self.max_iter = max_iter
        self.sample_size = float(samples.row_weights.sum())
        # The extended BIC charges for an edge's parameter, and for its choice among the pairs.
        within_pair_count = int(self.encoding.thresholds.sum())  # pairs of one variable's spins
        pair_count = max(math.comb(len(samples.labels), 2) - within_pair_count, 1)
        self.edge_penalty = math.log(self.sample_size) / 2 + math.log(pair_count)

    def is_finished(self, state: EMState) -> bool:
        """Return whether the run has converged or reached ``max_iter``."""
        return state.has_converged or state.iteration_count >= self.max_iter

    def run_cycle(self, state: EMState, penalty_factor: float = 1.0) -> EMState:
        """Update the edges once, and then the parameters several times, unless finished.

        ``penalty_factor`` scales the edge penalty in the selection of edges, but not in the score.
        """
        from scipy.optimize import minimize  # slow to import

        if self.is_finished(state):
            return state
        forests, counts = self._select_forests(state.mixture, penalty_factor * self.edge_penalty)
        parameterization = _Parameterization(forests, self.encoding)
        # Longer cycles later in a run keep the curvature estimate where convergence is slow.
        cycle_length = max(_MIN_CYCLE_LENGTH, state.iteration_count // 2)
        iteration_limit = min(cycle_length, self.max_iter - state.iteration_count)
        tables = self._smooth_counts(parameterization, counts)
        sizes = tables[:, 0].sum(axis=(1, 2))
        probabilities = parameterization.pack(sizes, tables) / tables[:, 0].sum()
        result = minimize(
            partial(self._compute_loss, parameterization),
            _AMPLITUDE_NORM * np.sqrt(probabilities),
            method="L-BFGS-B",
            jac=True,
            options={"maxiter": iteration_limit, "ftol": _STEP_TOLERANCE, "gtol": 0},
        )
        score = -result.fun * self.sample_size
        if self.forest is None:
            chain_edge_count = len(self.encoding.forest.edges)
            learned_edge_count = sum(len(forest.edges) - chain_edge_count for forest in forests)
            score -= self.edge_penalty * learned_edge_count
        gain = (score - state.score) / (self.sample_size * cycle_length)
        return EMState(
            mixture=parameterization.build_mixture(result.x),
            score=score,
            iteration_count=state.iteration_count + max(result.nit, 1),
            has_converged=gain < _SCORE_TOLERANCE,
        )

    def _select_forests(
        self, mixture: Mixture, edge_penalty: float
    ) -> tuple[Sequence[Forest], np.ndarray]:
        """Return each component's best forest, and the expected counts of its families."""
        schedules = build_schedules(*mixture[1:])
        responsibilities, _ = self._compute_responsibilities(schedules, mixture.log_weights)
        forests = []
        family_counts = []
        for component, schedule in enumerate(unstack_schedules(schedules)):
            batches = self._select_component_rows(responsibilities, component)
            joint_counts = np.zeros((len(schedule.parent),) * 2)
            for batch in batches:
                joint_counts += compute_expected_pair_counts(
                    schedule, batch.bits, batch.row_weights
                )
            total = float(sum(batch.row_weights.sum() for batch in batches))
            counts = CooccurrenceCounts(total, joint_counts.diagonal().copy(), joint_counts)
            forest = self.forest or self._find_forest(counts, edge_penalty)
            forests.append(forest)
            family_counts.append(counts.get_tables(forest.families).clip(min=0))
        return forests, np.array(family_counts)

    def _find_forest(self, counts: CooccurrenceCounts, edge_penalty: float) -> Forest:
        """Return the best forest that contains the chains, for ``counts`` and the pseudo-rows."""
        pseudo_counts = self.pseudo_row_count * self.encoding.uniform_means
        # This product is wrong only within a chain, where no edge is chosen by its gain.
        joint_counts = np.outer(pseudo_counts, self.encoding.uniform_means)
        joint_counts += counts.joint_counts
        smoothed_counts = CooccurrenceCounts(
            counts.total + self.pseudo_row_count,
            counts.marginal_counts + pseudo_counts,
            joint_counts,
        )
        chain_edges = self.encoding.forest.edges
        return find_maximum_forest(smoothed_counts, 0.0, True, edge_penalty, chain_edges, _NO_EDGES)

    def _compute_loss(
        self, parameterization: _Parameterization, amplitudes: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Return the negated objective per row, without the edge penalty, and its gradient."""
        mixture = parameterization.build_mixture(amplitudes)
        schedules = build_schedules(*mixture[1:])
        responsibilities, score = self._compute_responsibilities(schedules, mixture.log_weights)
        counts = np.zeros_like(mixture.log_table)
        for component, schedule in enumerate(unstack_schedules(schedules)):
            for batch in self._select_component_rows(responsibilities, component):
                counts[component] += compute_expected_family_counts(
                    schedule, batch.bits, batch.row_weights
                )[0]
        is_possible = parameterization.is_possible
        uniform_scores = (
            parameterization.uniform_counts[is_possible] * mixture.log_table[is_possible]
        )
        score += self.pseudo_row_count * (mixture.log_weights.sum() + uniform_scores.sum())

        # The derivative in a logit is the expected count minus the count that the model predicts.
        tables = self._smooth_counts(parameterization, counts)
        expected = parameterization.pack(tables[:, 0].sum(axis=(1, 2)), tables)
        predicted_tables = tables.sum(axis=3, keepdims=True) * np.exp(mixture.log_table)
        predicted_sizes = tables[:, 0].sum() * np.exp(mixture.log_weights)
        predicted = parameterization.pack(predicted_sizes, predicted_tables)
        gradient = 2 * (expected - predicted) / amplitudes
        return -score / self.sample_size, -gradient / self.sample_size

    def _smooth_counts(self, parameterization: _Parameterization, counts: np.ndarray) -> np.ndarray:
        """Return the (component_count, p, 2, 2) family counts with the pseudo-rows added."""
        pseudo_counts = self.pseudo_row_count * parameterization.uniform_counts
        return _average_root_rows(parameterization.parent, counts) + pseudo_counts

    def _compute_responsibilities(
        self, schedules: MessageSchedule, log_weights: np.ndarray
    ) -> tuple[list[np.ndarray], float]:
        """Return each batch's (component_count, row_count) posteriors, and the log-likelihood."""
        responsibilities = [np.empty((len(log_weights), len(batch))) for batch in self.batches]
        log_likelihood = 0.0
        for batch, out in zip(self.batches, responsibilities, strict=True):
            scores = compute_responsibilities(schedules, log_weights, batch.bits, out, 0)
            log_likelihood += scores @ batch.row_weights
        return responsibilities, log_likelihood

    def _select_component_rows(
        self, responsibilities: list[np.ndarray], component: int
    ) -> list[Samples]:
        """Return the non-empty batches of rows, weighted by the component's responsibility."""
        selections = []
        for batch, posteriors in zip(self.batches, responsibilities, strict=True):
            weighted = batch.replace_weights(batch.row_weights * posteriors[component])
            indices = np.flatnonzero(posteriors[component] > _MIN_RESPONSIBILITY)
            if len(indices) > len(batch) / 2:  # copying would cost more than it saves
                selections.append(weighted)
            elif len(indices):
                selections.append(weighted.select_rows(indices))
        return selections


def build_uniform_log_tables(parent: np.ndarray, encoding: DomainWallEncoding) -> np.ndarray:
    """Return the log tables of the uniform distribution, on the stacked trees ``parent``."""
    means = np.broadcast_to(encoding.uniform_means, parent.shape)
    return build_log_tables(parent, means, None, encoding)


def _average_root_rows(parent: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """Return the stacked ``tables`` with the two rows of each root replaced by their mean."""
    is_root = (parent < 0)[:, :, None, None]
    return np.where(is_root, tables.mean(axis=2, keepdims=True), tables)
