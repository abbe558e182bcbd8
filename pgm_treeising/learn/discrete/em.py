"""The conditional tables of a forest, and exact expected counts for incomplete rows.

A variable's table is indexed by [parent state, state]. A root's table has one row.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core import Forest
from ...core.forest import NO_PARENT
from ...parallel import ParallelExecutor
from ..convergence import DEFAULT_MAX_ITER, warn_not_converged
from .pair_statistics import compute_state_offsets

DEFAULT_SMOOTHING = 1.0  # pseudo-rows: the weakest usual prior that leaves no probability at zero
_TOLERANCE = 1e-4  # EM stops when no edge's joint probability changes by more than this
_ENTRIES_PER_BATCH = 1 << 22  # bounds the temporaries of the E-step, at 32 MB each


class CodedRows(NamedTuple):
    """Rows of state indices, with weights in units of effective rows."""

    cardinalities: Sequence[int]
    codes: np.ndarray  #: (p, row_count), negative for a missing value
    weights: np.ndarray  #: (row_count,), positive

    def select_rows(self, rows: np.ndarray | slice) -> CodedRows:
        """Return the rows that ``rows`` indexes."""
        return CodedRows(self.cardinalities, self.codes[:, rows], self.weights[rows])

    def split_rows(self, entries_per_state: int = 1) -> list[CodedRows]:
        """Return batches for a step that stores ``entries_per_state`` floats per row and state."""
        batch_size = max(1, _ENTRIES_PER_BATCH // (sum(self.cardinalities) * entries_per_state))
        starts = range(0, len(self.weights), batch_size)
        return [self.select_rows(slice(start, start + batch_size)) for start in starts]


class _Posterior(NamedTuple):
    """The result of belief propagation. Each list has a (states, row_count) array per variable."""

    likelihoods: list[np.ndarray]  #: ∝ P(evidence in v's subtree | x_v)
    messages: list[np.ndarray]  #: ∝ P(evidence in v's subtree | x_parent), on the same scale
    marginals: list[np.ndarray]  #: P(x_v | row)
    family_counts: list[np.ndarray]  #: the expected counts of each table, over all rows


def fit_conditional_tables(
    rows: CodedRows, forest: Forest, smoothing: float, executor: ParallelExecutor
) -> list[np.ndarray]:
    """Return each variable's table, with ``smoothing`` pseudo-rows spread evenly over it (BDeu).

    With missing values, EM starts from the pairwise-complete rows.
    """
    counts = _count_families(rows, forest)
    if rows.codes.min() >= 0:
        return _normalize_counts(counts, smoothing)
    is_incomplete = (rows.codes < 0).any(axis=0)
    complete_counts = _count_families(rows.select_rows(~is_incomplete), forest)
    incomplete_batches = rows.select_rows(is_incomplete).split_rows()
    max_change = _TOLERANCE * rows.weights.sum()
    tables = _normalize_counts(counts, DEFAULT_SMOOTHING)  # EM cannot leave a zero
    for _ in executor.track_progress(range(DEFAULT_MAX_ITER)):
        previous_counts = counts
        counts = complete_counts
        for batch in incomplete_batches:
            batch_counts = _propagate_beliefs(batch, forest, tables).family_counts
            counts = list(map(np.add, counts, batch_counts))
        tables = _normalize_counts(counts, smoothing)
        if all(abs(new - old).max() <= max_change for new, old in zip(counts, previous_counts)):
            return tables
    warn_not_converged("EM", DEFAULT_MAX_ITER)
    return tables


def compute_expected_pair_counts(
    rows: CodedRows, forest: Forest, tables: list[np.ndarray], executor: ParallelExecutor
) -> np.ndarray:
    """Return the expected count matrix of the completed rows, apart from its diagonal blocks.

    Each row adds E[x xᵀ] = E[x] E[x]ᵀ + Cov(x), for the one-hot vector x of all states.
    """
    state_count = sum(rows.cardinalities)
    counts = np.zeros((state_count, state_count))
    for batch in executor.track_progress(rows.split_rows(max(rows.cardinalities))):
        posterior = _propagate_beliefs(batch, forest, tables)
        means = np.concatenate(posterior.marginals)
        counts += (means * batch.weights) @ means.T
        _add_covariances(batch, forest, tables, posterior, counts)
    return counts


def _count_families(rows: CodedRows, forest: Forest) -> list[np.ndarray]:
    """Return the counts of each table, from the rows that observe the variable and its parent."""
    family_counts = []
    for v, parent in enumerate(forest.parent.tolist()):
        # Adding 1 to each code moves the missing values to row 0 and column 0, which are dropped.
        height = 2 if parent == NO_PARENT else rows.cardinalities[parent] + 1
        width = rows.cardinalities[v] + 1
        parent_codes = 0 if parent == NO_PARENT else rows.codes[parent].astype(np.intp)
        entry_indices = (parent_codes + 1) * width + (rows.codes[v].astype(np.intp) + 1)
        counts = np.bincount(entry_indices, rows.weights, minlength=height * width)
        family_counts.append(counts.reshape(height, width)[1:, 1:])
    return family_counts


def _normalize_counts(family_counts: list[np.ndarray], smoothing: float) -> list[np.ndarray]:
    """Return the conditional tables. A parent state without counts gets a uniform row."""
    tables = []
    for counts in family_counts:
        smoothed_counts = counts + smoothing / counts.size
        totals = smoothed_counts.sum(axis=1, keepdims=True)
        uniform_table = np.full(counts.shape, 1 / counts.shape[1])
        tables.append(np.divide(smoothed_counts, totals, out=uniform_table, where=totals > 0))
    return tables


def _propagate_beliefs(rows: CodedRows, forest: Forest, tables: list[np.ndarray]) -> _Posterior:
    """Run the sum-product algorithm on all rows at once."""
    parents = forest.parent.tolist()
    likelihoods = [
        ((codes == np.arange(cardinality)[:, None]) | (codes < 0)).astype(float)
        for codes, cardinality in zip(rows.codes, rows.cardinalities)
    ]
    messages = likelihoods.copy()  # each entry is replaced, as are those of the other lists
    for v in forest.order[::-1]:
        # An impossible parent state has the posterior 0, and the lower bound avoids 0 / 0 there.
        messages[v] = np.maximum(tables[v] @ likelihoods[v], np.finfo(float).tiny)
        if parents[v] != NO_PARENT:
            parent_likelihood = likelihoods[parents[v]]
            parent_likelihood *= messages[v]
            parent_likelihood /= parent_likelihood.max(axis=0)  # many children would underflow

    marginals = likelihoods.copy()
    family_counts = tables.copy()
    for v in forest.order:
        parent_marginal = 1.0 if parents[v] == NO_PARENT else marginals[parents[v]]
        ratios = parent_marginal / messages[v]
        marginals[v] = likelihoods[v] * (tables[v].T @ ratios)
        family_counts[v] = tables[v] * ((ratios * rows.weights) @ likelihoods[v].T)
    return _Posterior(likelihoods, messages, marginals, family_counts)


def _add_covariances(
    rows: CodedRows,
    forest: Forest,
    tables: list[np.ndarray],
    posterior: _Posterior,
    counts: np.ndarray,
) -> None:
    """Add the posterior covariances of the states of different variables to ``counts``.

    Two variables are independent given their lowest common ancestor u. So their covariance is that
    of their conditional means given x_u, and is zero unless the entire path between them is
    missing. Subtrees are merged into their parents from the leaves up.
    """
    offsets = compute_state_offsets(rows.cardinalities)
    is_missing = rows.codes < 0
    # deviations[u][row, a, i] = E[x_i | x_u = a, row] − E[x_i | row], for the rows in which u is
    # missing, and for the states i in subtree_states[u].
    subtree_states = np.split(np.arange(offsets[-1]), offsets[1:-1])
    deviations = {
        u: np.eye(len(marginal)) - marginal.T[is_missing[u], None, :]
        for u, marginal in enumerate(posterior.marginals)
    }
    for v in forest.order[::-1]:
        u = forest.parent[v]
        child_deviations = deviations.pop(v)
        if u == NO_PARENT:
            continue
        is_shared = is_missing[u] & is_missing[v]
        if not is_shared.any():
            continue
        likelihoods = posterior.likelihoods[v].T[is_shared, None, :]
        transitions = tables[v] * likelihoods / posterior.messages[v].T[is_shared, :, None]
        branch_deviations = transitions @ child_deviations[is_shared[is_missing[v]]]

        shared_indices = np.flatnonzero(is_shared[is_missing[u]])
        state_weights = posterior.marginals[u].T[is_shared] * rows.weights[is_shared, None]
        weighted_deviations = state_weights[:, :, None] * deviations[u][shared_indices]
        covariances = np.tensordot(weighted_deviations, branch_deviations, axes=([0, 1], [0, 1]))
        counts[np.ix_(subtree_states[u], subtree_states[v])] += covariances
        counts[np.ix_(subtree_states[v], subtree_states[u])] += covariances.T

        padded_deviations = np.zeros((len(deviations[u]), *branch_deviations.shape[1:]))
        padded_deviations[shared_indices] = branch_deviations
        deviations[u] = np.concatenate([deviations[u], padded_deviations], axis=2)
        subtree_states[u] = np.concatenate([subtree_states[u], subtree_states[v]])
