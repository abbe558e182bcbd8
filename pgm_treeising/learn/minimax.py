"""The optimizer of `prediction_tree`, which alternates correlation fits and edge exchanges."""

from typing import NamedTuple

import numpy as np

from ..core import CooccurrenceCounts, Tree
from ..core.estimation.pair_errors import (
    NORM_ORDER,
    compute_edge_terms,
    find_best_bridge,
    sum_error_powers,
)
from ..core.estimation.smoothing import estimate_pair_moments
from ..core.forest import Forest, build_spanning_forest
from ..parallel import ParallelExecutor, use_single_blas_thread
from .edge_tables import build_tree_from_tables

_MAX_SWEEPS = 8
_SWEEP_TOLERANCE = 2e-3  # the minimum decrease of the objective, a logarithm, for another sweep
_FINAL_NORM_ORDER = 32  # closer to the maximum error than NORM_ORDER
_ERROR_UNIT = 0.1  # a typical error, so that high powers stay within the range of a float
_MIN_POWER_SUM = 1e-300  # keeps the logarithm finite for an exact fit
_LBFGS_OPTIONS = {"maxiter": 300, "ftol": 1e-7}
_COVARIANCE_SIGNS = np.array([[1, -1], [-1, 1]])  # of the covariance in each entry of a joint table


class _Candidate(NamedTuple):
    """A tree's edges, their Pearson correlations, and its scores."""

    edges: np.ndarray
    rho: np.ndarray
    error_norm: float  #: over all pairs
    objective: float


class MinimaxOptimizer:
    """Minimizes ln ‖pair errors‖ − likelihood_weight · (log-likelihood per value), at fixed means.

    A pair's error is the total variation from its smoothed marginal in ``counts``.
    """

    def __init__(
        self, counts: CooccurrenceCounts, smoothing: float, likelihood_weight: float
    ) -> None:
        moments = estimate_pair_moments(
            counts.total, counts.marginal_counts, counts.joint_counts, smoothing
        )
        self.variable_count = len(moments)
        self.means = moments.diagonal().copy()
        self.deviations = np.sqrt(self.means * (1 - self.means))
        covariance = moments - np.outer(self.means, self.means)
        self.correlations = covariance / np.outer(self.deviations, self.deviations)
        self.loss_weight = float(likelihood_weight) / self.variable_count

    def fit_tree(self, forest: Forest, learn_structure: bool, executor: ParallelExecutor) -> Tree:
        """Return the best model found by local search from ``forest``."""
        initial_rho = self.correlations[tuple(forest.edges.T)]
        best = self._fit_correlations(forest.edges, initial_rho, NORM_ORDER)
        for _ in executor.track_progress(range(_MAX_SWEEPS if learn_structure else 0)):
            edges, rho = self._exchange_edges(best)
            candidate = self._fit_correlations(edges, rho, NORM_ORDER)
            gain = best.objective - candidate.objective
            if gain > 0:
                best = candidate
            if gain < _SWEEP_TOLERANCE:
                break
        best = self._fit_correlations(best.edges, best.rho, _FINAL_NORM_ORDER)
        return self._build_tree(best.edges, best.rho)

    def _fit_correlations(
        self, edges: np.ndarray, initial_rho: np.ndarray, norm_order: int
    ) -> _Candidate:
        """Return the optimal correlations for ``edges``. ``norm_order`` is a power of two."""
        from scipy.optimize import minimize

        forest = build_spanning_forest(self.variable_count, edges)
        parent_positions, child_positions = _compute_positions(forest)
        target = self.correlations[np.ix_(forest.order, forest.order)]
        scale = self.deviations[forest.order] * np.sqrt(2 / _ERROR_UNIT)
        squarings = norm_order.bit_length() - 1
        rho_by_position = np.zeros(self.variable_count)
        gradient = np.zeros(self.variable_count)

        def compute_power_sum(rho: np.ndarray) -> float:
            """Return Σ error^norm_order, and update ``gradient``."""
            rho_by_position[child_positions] = rho
            return _MIN_POWER_SUM + sum_error_powers(
                parent_positions, rho_by_position, scale, target, squarings, gradient
            )

        def compute_objective_and_gradient(rho: np.ndarray) -> tuple[float, np.ndarray]:
            power_sum = compute_power_sum(rho)
            losses, loss_slopes, _, _ = compute_edge_terms(
                edges, rho, self.means, self.correlations
            )
            objective = np.log(power_sum) / norm_order + self.loss_weight * losses.sum()
            norm_gradient = gradient[child_positions] / (norm_order * power_sum)
            return objective, norm_gradient + self.loss_weight * loss_slopes

        zero_rho = np.zeros(len(edges))
        _, _, lower, upper = compute_edge_terms(edges, zero_rho, self.means, self.correlations)
        with use_single_blas_thread():  # on such small matrices, threads are up to 100x slower
            result = minimize(
                compute_objective_and_gradient,
                initial_rho.clip(lower, upper),
                method="L-BFGS-B",
                jac=True,
                bounds=np.column_stack([lower, upper]),
                options=_LBFGS_OPTIONS,
            )
        error_norm = _ERROR_UNIT * compute_power_sum(result.x) ** (1 / norm_order)
        return _Candidate(edges, result.x, error_norm, result.fun)

    def _exchange_edges(self, candidate: _Candidate) -> tuple[np.ndarray, np.ndarray]:
        """Replace each edge in turn by the best one across its cut. Return the edges and rho."""
        edges = candidate.edges.copy()
        rho = candidate.rho.copy()
        # In units of the current norm, the linearization of its logarithm is Σ error⁸ / 8.
        scale = self.deviations * np.sqrt(2 / candidate.error_norm)
        loss_weight = NORM_ORDER * self.loss_weight
        for i in range(len(edges)):
            other_edges = np.delete(edges, i, axis=0)
            forest = build_spanning_forest(self.variable_count, other_edges, roots=edges[i])
            parent_positions, child_positions = _compute_positions(forest)
            rho_by_position = np.zeros(self.variable_count)
            rho_by_position[child_positions] = np.delete(rho, i)
            second_root_position = np.argmax(forest.order == edges[i, 1])
            u, v, rho[i] = find_best_bridge(
                forest.order,
                parent_positions,
                rho_by_position,
                second_root_position,
                self.means,
                scale,
                self.correlations,
                loss_weight,
            )
            edges[i] = (u, v)
        return edges, rho

    def _build_tree(self, edges: np.ndarray, rho: np.ndarray) -> Tree:
        forest = build_spanning_forest(self.variable_count, edges)
        parents, children = forest.families.T
        covariance = np.zeros(self.variable_count)
        covariance[forest.children] = rho
        covariance *= self.deviations[parents] * self.deviations[children]
        marginals = np.column_stack([1 - self.means, self.means])
        independent_joints = marginals[parents, :, None] * marginals[children, None, :]
        joints = independent_joints + covariance[:, None, None] * _COVARIANCE_SIGNS
        return build_tree_from_tables(forest, joints)


def _compute_positions(forest: Forest) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions in ``forest.order`` of each position's parent and each edge's child."""
    positions = np.append(np.argsort(forest.order), -1)  # a root's parent stays −1
    return positions[forest.parent[forest.order]], positions[forest.children]
