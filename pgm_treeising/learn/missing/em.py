"""Expectation-maximization (EM) for the edge tables of a fixed forest, from incomplete rows."""

from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from ...core import Forest, Tree
from ...core.counting.cooccurrence import CooccurrenceCounts
from ...core.inference.e_step import compute_expected_family_counts, compute_expected_pair_counts
from ...core.inference.schedule import MessageSchedule, build_schedule
from ...core.inference.tree_queries import compute_log_likelihoods
from ...data import Samples
from ...parallel import ParallelExecutor
from ..convergence import warn_not_converged
from ..edge_tables import build_tree_from_tables, symmetrize_tables
from ..sufficient_statistics import PartialSums, SufficientStatistics

_TOLERANCE = 1e-10  # on the change in any edge's joint probabilities
_MAX_ITER = 5_000
_HISTORY_SIZE = 12  # the iterates that Anderson acceleration combines
_SCORE_TOLERANCE = 1e-13  # a smaller relative decrease of the score is rounding error
_SINGULAR_VALUE_CUTOFF = 1e-10  # relative; successive residuals are nearly collinear
_MAX_SHRINK_FACTOR = 10  # of a probability under extrapolation, which keeps it positive
_MAX_PARALLEL_PAIR_COUNTS = 2**24  # in the additional threads, each of which holds p × p counts

#: Maps joint tables to their EM update and their penalized log-likelihood.
UpdateFunction = Callable[[np.ndarray], tuple[np.ndarray, float]]


def run_em(
    statistics: SufficientStatistics,
    forest: Forest,
    fields: bool,
    executor: ParallelExecutor,
    initial_tables: np.ndarray,
    prior: np.ndarray,
    tolerance: float = _TOLERANCE,
) -> np.ndarray:
    """Return the (p, 2, 2) joint tables at a local maximum of the penalized likelihood.

    Parameters
    ----------
    statistics, forest, fields, executor
        The rows, the fixed structure and the options of the fit.
    initial_tables : ndarray of shape (p, 2, 2)
        The (parent, child) tables to start from, in any scale.
    prior : ndarray of shape (p, 2, 2)
        Pseudo-counts to add in each M-step.
    tolerance : float
        EM stops when no joint probability changes by this much.
    """
    fixed_counts = statistics.complete.get_tables(forest.families) + prior

    def update_joints(joints: np.ndarray) -> tuple[np.ndarray, float]:
        tree = build_tree_from_tables(forest, joints)
        e_step = partial(_sum_expected_family_counts, build_schedule(tree))
        expected_counts, score = statistics.incomplete.sum_over_batches(e_step, executor)
        score += _score_family_counts(tree, fixed_counts)
        tables = symmetrize_tables(forest, expected_counts + fixed_counts, fields)
        return _normalize_tables(tables), score

    initial_joints = _normalize_tables(initial_tables)
    with executor.limit_blas():
        return _find_fixed_point(update_joints, initial_joints, tolerance, executor)


def compute_expected_counts(
    statistics: SufficientStatistics, tree: Tree, executor: ParallelExecutor
) -> CooccurrenceCounts:
    """Return the expected counts of all pairs, given the observed values and ``tree``."""
    complete = statistics.complete
    if not statistics.incomplete:
        return complete
    max_threads = 1 + _MAX_PARALLEL_PAIR_COUNTS // len(statistics.labels) ** 2
    limited_executor = executor.limit_threads(max_threads)
    e_step = partial(_sum_expected_pair_counts, build_schedule(tree))
    with executor.limit_blas():
        joint_counts, total = statistics.incomplete.sum_over_batches(e_step, limited_executor)
    joint_counts += complete.joint_counts
    return CooccurrenceCounts(total + complete.total, joint_counts.diagonal().copy(), joint_counts)


def compute_log_likelihood(
    statistics: SufficientStatistics, tree: Tree, executor: ParallelExecutor
) -> float:
    """Return the weighted log-likelihood of the observed values of all rows."""
    complete_counts = statistics.complete.get_tables(tree.forest.families)
    score_batch = partial(_sum_log_likelihoods, build_schedule(tree))
    (incomplete_score,) = statistics.incomplete.sum_over_batches(score_batch, executor)
    return float(incomplete_score + _score_family_counts(tree, complete_counts))


def _find_fixed_point(
    update: UpdateFunction, joints: np.ndarray, tolerance: float, executor: ParallelExecutor
) -> np.ndarray:
    """Iterate with Anderson acceleration, and restart from the last update if the score drops."""
    updates: deque[np.ndarray] = deque(maxlen=_HISTORY_SIZE)
    residuals: deque[np.ndarray] = deque(maxlen=_HISTORY_SIZE)
    previous_score = -np.inf
    for _ in executor.track_progress(range(_MAX_ITER)):
        updated_joints, score = update(joints)
        is_extrapolated = len(updates) > 1
        if is_extrapolated and score < previous_score - _SCORE_TOLERANCE * abs(previous_score):
            joints = updates[-1]
            updates.clear()
            residuals.clear()
            continue
        residual = (updated_joints - joints).ravel()
        if abs(residual).max() < tolerance:
            return updated_joints
        previous_score = score
        updates.append(updated_joints)
        residuals.append(residual)
        residual_steps = np.diff(residuals, axis=0).T
        coefficients, *_ = np.linalg.lstsq(residual_steps, residual, rcond=_SINGULAR_VALUE_CUTOFF)
        extrapolated = updated_joints - np.tensordot(coefficients, np.diff(updates, axis=0), axes=1)
        joints = _normalize_tables(np.maximum(extrapolated, updated_joints / _MAX_SHRINK_FACTOR))
    warn_not_converged("EM", _MAX_ITER)
    return updates[-1] if updates else joints


def _normalize_tables(tables: np.ndarray) -> np.ndarray:
    return tables / tables.sum(axis=(1, 2), keepdims=True)


def _score_family_counts(tree: Tree, counts: np.ndarray) -> float:
    """Return the log-likelihood of (p, 2, 2) family counts, with 0 · ln 0 = 0."""
    is_positive = counts > 0
    return counts[is_positive] @ tree.log_table[is_positive]


def _sum_log_likelihoods(schedule: MessageSchedule, rows: Samples) -> PartialSums:
    return ((compute_log_likelihoods(schedule, rows.bits) * rows.row_weights).sum(),)


def _sum_expected_family_counts(schedule: MessageSchedule, rows: Samples) -> PartialSums:
    """Return the expected (p, 2, 2) family counts and the log-likelihood of ``rows``."""
    return compute_expected_family_counts(schedule, rows.bits, rows.row_weights)


def _sum_expected_pair_counts(schedule: MessageSchedule, rows: Samples) -> PartialSums:
    """Return the expected (p, p) joint counts and the total weight of ``rows``."""
    weights = rows.row_weights
    return compute_expected_pair_counts(schedule, rows.bits, weights), weights.sum()
