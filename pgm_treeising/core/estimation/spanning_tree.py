"""The maximum-weight spanning forest with required and forbidden edges, by Prim's algorithm.

The edge weights are given as a matrix, or computed on demand from pair counts.
"""

from typing import Any, NamedTuple

import numpy as np

from ..counting.cooccurrence import CooccurrenceCounts
from ..forest import Forest, build_forest_from_parents, build_spanning_forest
from ..jit.kernel import inlined, kernel, subroutine

# The gain of a variable that is in the tree. No gain exceeds it, and `_find_argmax` ranks it last.
_IN_TREE = np.copysign(np.nan, -1)
_MAGNITUDE_BITS = 2**63 - 1  # of a float64


class Frontier(NamedTuple):
    """The state of Prim's algorithm on pair counts. Each array has the shape (p,)."""

    total: float
    marginal_counts: np.ndarray
    marginal_terms: np.ndarray  #: Σ_a f(N_a) − f(n)/2, with f(x) = x ln x
    precision: np.ndarray  #: the inverse of each variance; 0 for a constant variable
    best_gain: np.ndarray  #: of an edge from the tree to v; `_IN_TREE` once v is added
    parent: np.ndarray  #: the other end of that edge
    gain_bounds: np.ndarray  #: a buffer
    candidate_indices: np.ndarray  #: a buffer


class ConstraintIndex(NamedTuple):
    """The constrained edges in CSR form: those of u are at ``offsets[u]:offsets[u + 1]``."""

    offsets: np.ndarray
    neighbors: np.ndarray
    is_required: np.ndarray  #: False for a forbidden edge


def find_maximum_forest(
    counts: CooccurrenceCounts,
    smoothing: float,
    fields: bool,
    threshold: float,
    required: np.ndarray,
    forbidden: np.ndarray,
) -> Forest:
    """Return the forest whose edges have the greatest total gain in log-likelihood.

    Parameters
    ----------
    counts : CooccurrenceCounts
        Of all pairs.
    smoothing : float
        The number of uniform pseudo-rows.
    fields : bool
        If False, an edge's gain depends only on its absolute correlation.
    threshold : float
        The gain that an edge must exceed.
    required, forbidden : ndarray of shape (edge_count, 2)
    """
    p = len(counts.marginal_counts)
    constraints = index_constraints(p, required, forbidden)
    parent = np.full(p, -1)
    pseudo_count = smoothing / (4 if fields else 2)
    _run_prim_on_counts(
        float(counts.total),
        counts.marginal_counts,
        counts.joint_counts,
        float(pseudo_count),
        bool(fields),
        float(threshold),
        constraints,
        parent,
    )
    return build_forest_from_parents(parent)


def find_maximum_weight_forest(
    edge_weights: np.ndarray, required: np.ndarray, forbidden: np.ndarray
) -> Forest:
    """Return the maximum spanning forest for symmetric (p, p) ``edge_weights``.

    Its edges (u, v) have u < v and are sorted. ``required`` and ``forbidden`` have the shape
    (edge_count, 2).
    """
    p = len(edge_weights)
    parent = np.full(p, -1)
    edge_weights = np.ascontiguousarray(edge_weights, float)
    _run_prim_on_weights(edge_weights, index_constraints(p, required, forbidden), parent)
    edges = np.sort(build_forest_from_parents(parent).edges, axis=1)
    return build_spanning_forest(p, np.unique(edges, axis=0))


def index_constraints(p: int, required: np.ndarray, forbidden: np.ndarray) -> ConstraintIndex:
    """Return the index of the (edge_count, 2) ``required`` and ``forbidden`` edges."""
    if not len(required) + len(forbidden):
        return ConstraintIndex(np.zeros(p + 1, np.int64), np.empty(0, np.int64), np.empty(0, bool))
    edges = np.concatenate([required, forbidden])
    endpoints = edges.ravel()
    neighbors = edges[:, ::-1].ravel()
    is_required = np.arange(edges.size) < required.size
    order = np.argsort(endpoints, kind="stable")
    offsets = np.searchsorted(endpoints[order], np.arange(p + 1))
    return ConstraintIndex(offsets, neighbors[order], is_required[order])


@subroutine
def create_frontier(
    total: float, marginal_counts: np.ndarray, threshold: float, parent: np.ndarray
) -> Frontier:
    """Return the state for an empty tree, in which an edge's gain must exceed ``threshold``."""
    p = len(marginal_counts)
    marginal_terms = np.empty(p)
    precision = np.empty(p)
    best_gain = np.empty(p)
    for v in range(p):
        count = marginal_counts[v]
        variance = count / total * (1 - count / total)
        marginal_terms[v] = _xlogx(count) + _xlogx(total - count) - _xlogx(total) / 2
        precision[v] = 1 / variance if variance > 0 else 0.0
        best_gain[v] = threshold
    bounds = np.empty(p)
    candidates = np.empty(p, np.uint64)
    return Frontier(
        total, marginal_counts, marginal_terms, precision, best_gain, parent, bounds, candidates
    )


@subroutine
def add_to_tree(frontier: Frontier, u: int, joint_counts: np.ndarray) -> int:
    """Add u to the tree, update each v with the gain n · I(u, v), and return the next variable.

    n · I = Σ_ab f(N_ab) − Σ_a f(N_a) − Σ_b f(N_b) + f(n), with N_11 = ``joint_counts[v]``, where
    NaN excludes the edge. This is the scalar form of `compute_table_information`: as I ≤ ρ², it
    needs logarithms for only a few of the pairs.
    """
    total, counts, marginal_terms, precision, best_gain, parent, bounds, candidates = frontier
    best_gain[u] = _IN_TREE
    count_u = counts[u]
    precision_u = precision[u]
    inverse_total = 1 / total
    for v in range(len(counts)):
        covariance = (joint_counts[v] - count_u * inverse_total * counts[v]) * inverse_total
        bounds[v] = total * (covariance * precision_u) * (covariance * precision[v])
    candidate_count = np.uint64(0)
    for v in range(len(counts)):
        candidates[candidate_count] = v
        candidate_count += np.uint64(bounds[v] > best_gain[v])
    for v in candidates[:candidate_count]:
        n11 = joint_counts[v]
        n10 = count_u - n11
        n01 = counts[v] - n11
        n00 = total - count_u - n01
        joint_terms = (_xlogx(n11) + _xlogx(n00)) + (_xlogx(n10) + _xlogx(n01))
        _relax_edge(u, v, joint_terms - (marginal_terms[u] + marginal_terms[v]), best_gain, parent)
    return _find_argmax(best_gain)


@kernel
def _run_prim_on_counts(
    total: float,
    marginal_counts: np.ndarray,
    joint_counts: np.ndarray,
    pseudo_count: float,
    fields: bool,
    threshold: float,
    constraints: ConstraintIndex,
    parent: np.ndarray,
) -> None:
    """Set ``parent`` to the forest of greatest gain, with ``pseudo_count`` in each table entry.

    Without ``fields``, each row counts half as itself and half as its negation.
    """
    p = len(marginal_counts)
    smoothed_counts = np.empty(p)
    for v in range(p):
        if fields:
            smoothed_counts[v] = marginal_counts[v] + 2 * pseudo_count
        else:
            smoothed_counts[v] = total / 2 + pseudo_count
    smoothed_total = total + pseudo_count * (4 if fields else 2)
    frontier = create_frontier(smoothed_total, smoothed_counts, threshold, parent)
    smoothed_row = np.empty(p)
    u = 0
    for _ in range(p):
        count_u = marginal_counts[u]
        row = joint_counts[u]
        for v in range(p):
            agreements = total - (count_u + marginal_counts[v]) + 2.0 * row[v]
            smoothed_row[v] = row[v] + pseudo_count if fields else (agreements + pseudo_count) / 2
        apply_constraints(constraints, u, smoothed_row, frontier.best_gain, parent)
        u = add_to_tree(frontier, u, smoothed_row)


@kernel
def _run_prim_on_weights(
    edge_weights: np.ndarray, constraints: ConstraintIndex, parent: np.ndarray
) -> None:
    """Set ``parent`` to the forest of greatest total weight."""
    p = len(parent)
    best_gain = np.full(p, -np.inf)
    u = 0
    for _ in range(p):
        best_gain[u] = _IN_TREE
        gains = edge_weights[u].copy()
        apply_constraints(constraints, u, gains, best_gain, parent)
        for v in range(p):
            _relax_edge(u, v, gains[v], best_gain, parent)
        u = _find_argmax(best_gain)


@inlined
def apply_constraints(
    constraints: ConstraintIndex,
    u: int,
    row: np.ndarray,
    best_gain: np.ndarray,
    parent: np.ndarray,
) -> None:
    """Set u's constrained edges to NaN in ``row``, and give its required ones an infinite gain."""
    for i in range(constraints.offsets[u], constraints.offsets[u + 1]):
        v = constraints.neighbors[i]
        row[v] = np.nan
        if constraints.is_required[i]:
            _relax_edge(u, v, np.inf, best_gain, parent)


@inlined
def _relax_edge(u: int, v: int, gain: float, best_gain: np.ndarray, parent: np.ndarray) -> None:
    """Make u the parent of v if ``gain`` is the greatest so far."""
    if gain > best_gain[v]:
        best_gain[v] = gain
        parent[v] = u


@inlined
def _xlogx(count: float) -> float:
    return count * np.log(count) if count > 0 else 0.0


@inlined
def _find_argmax(values: np.ndarray) -> int:
    """Return the index of the first maximum, with loops that vectorize.

    Floats are ordered like their bit patterns, once the magnitude of the negative ones is inverted.
    """
    max_key: Any = -(2**63)
    for v in range(len(values)):
        bits = np.float64(values[v]).view(np.int64)
        max_key = max(max_key, bits ^ (bits >> 63 & _MAGNITUDE_BITS))
    max_bits = max_key ^ (max_key >> 63 & _MAGNITUDE_BITS)
    index = len(values)
    for v in range(len(values)):
        bits = np.float64(values[v]).view(np.int64)
        index = min(index, v if bits == max_bits else len(values))
    return index
