"""Proven upper bounds on L^(k) between two tree models. docs/mathematics.md derives them.

L^(k) is the largest total variation distance over all subsets of k of the p variables.
"""

import math

import numpy as np

from ...parallel import ParallelExecutor
from ..forest import build_spanning_forest
from ..inference.paths import Matrix, project_tree
from ..jit.intrinsics import LANE_COUNT
from ..jit.kernel import inlined, kernel
from ..tree import Tree, compute_log_marginals
from .divergence import compute_tree_kl, convert_to_common_forest
from .moment_providers import TreeMoments, build_tree_moments, fill_pair_moments, fix_states

# Costs are operation counts, each of about a nanosecond.
_MAX_BOUND_COST = 2e9  # a more expensive bound is skipped in favor of a looser one
_KNAPSACK_COST_PER_ENTRY = 200  # for each variable and subset size
_PATH_STEP_OVERHEAD = 30  # extending a path by one edge costs k plus this
_PAIRS_PER_TASK = 1 << 24  # amortizes the overhead of a parallel task

_EQUAL_ROWS_TOLERANCE = 1e-14  # relative; smaller differences are rounding errors
_MIN_PROBABILITY = 1e-300  # dividing by a smaller one could overflow
_MAX_KL_TERM = 1e6  # finite, so that a sum with the −inf of an infeasible choice stays −inf


def bound_tv_by_kl(kl: float) -> float:
    """Return the smaller of the Pinsker and Bretagnolle-Huber bounds on the total variation."""
    return math.sqrt(min(kl / 2, -math.expm1(-kl)))


def compute_upper_bound(a: Tree, b: Tree, k: int, executor: ParallelExecutor) -> float:
    """Return the smallest available upper bound on L^(k) between `a` and `b`.

    If their forests differ, the triangle inequality gives further bounds through three
    intermediate models: the projection of `a` onto the common edges, and the projection of each
    model onto the other's forest.
    """
    bound = _compute_direct_bound(a, b, k, executor)
    if convert_to_common_forest(a, b) is not None:
        return bound
    common_edges = a.forest.edges[b.forest.has_edges(a.forest.edges)]
    common_forest = build_spanning_forest(len(a.log_table), common_edges)
    intermediate_models = (
        project_tree(a, common_forest),
        project_tree(b, a.forest),
        project_tree(a, b.forest),
    )
    for intermediate in intermediate_models:
        bound_from_a = _compute_direct_bound(a, intermediate, k, executor)
        bound_to_b = _compute_direct_bound(intermediate, b, k, executor)
        bound = min(bound, bound_from_a + bound_to_b)
    return bound


def compute_hellinger_bound(a: Tree, b: Tree, k: int, executor: ParallelExecutor) -> float:
    """Return 2 √k times the largest Hellinger distance on a pair of variables.

    This is the paper's bound on L^(k). It requires `a` and `b` to share a forest.
    """
    variable_count = len(a.log_table)
    variables_per_task = max(1, _PAIRS_PER_TASK // (LANE_COUNT * variable_count)) * LANE_COUNT

    def search_range(start: int) -> float:
        stop = min(start + variables_per_task, variable_count)
        return _find_max_squared_hellinger(
            build_tree_moments(a), build_tree_moments(b), start, stop
        )

    starts = range(0, variable_count, variables_per_task)
    max_squared_hellinger = max(executor.map(search_range, starts))
    return 2 * math.sqrt(k * max_squared_hellinger)


def _compute_direct_bound(a: Tree, b: Tree, k: int, executor: ParallelExecutor) -> float:
    """Return the smallest bound on L^(k) that uses no intermediate model."""
    kl = min(compute_tree_kl(a, b), compute_tree_kl(b, a))
    aligned_trees = convert_to_common_forest(a, b)
    if aligned_trees is None:
        return bound_tv_by_kl(kl)
    a, b = aligned_trees
    kl = min(kl, compute_max_subtree_kl(a, b, k), compute_max_subtree_kl(b, a, k))
    bound = bound_tv_by_kl(kl)
    hellinger_cost = 2 * len(a.log_table) ** 2
    if hellinger_cost <= _MAX_BOUND_COST:
        bound = min(bound, compute_hellinger_bound(a, b, k, executor))
    return bound


def compute_max_subtree_kl(a: Tree, b: Tree, k: int) -> float:
    """Return the largest KL(a‖b) on any k variables together with their lowest common ancestors.

    `a` and `b` must share a rooted forest. Return inf if the cost exceeds `_MAX_BOUND_COST`.
    """
    parent = a.forest.parent
    variable_count = len(parent)
    if _KNAPSACK_COST_PER_ENTRY * variable_count * k > _MAX_BOUND_COST:
        return math.inf
    # The last row of each array belongs to a constant virtual parent of all roots (index −1).
    subtree_kl = np.full((variable_count + 1, 3, k + 1), -np.inf)
    subtree_kl[:, 0, 0] = 0.0
    branch_kl = np.full((variable_count + 1, 2, k + 1), -np.inf)
    marginals = np.exp(np.vstack([compute_log_marginals(a), [0.0, -np.inf]]))
    capacity = np.zeros(variable_count + 1, np.int64)
    max_path_steps = int(_MAX_BOUND_COST / (k + _PATH_STEP_OVERHEAD))
    is_finished = _solve_tree_knapsack(
        parent,
        a.forest.order,
        np.exp(a.log_table),
        np.exp(b.log_table),
        marginals,
        capacity,
        subtree_kl,
        branch_kl,
        max_path_steps,
    )
    return float(subtree_kl[variable_count].max()) if is_finished else math.inf


@inlined
def _multiply_transitions(left: np.ndarray, right: Matrix) -> Matrix:
    """Return the product of two 2 × 2 transition matrices, flattened by rows like `right`."""
    return (
        left[0, 0] * right[0] + left[0, 1] * right[2],
        left[0, 0] * right[1] + left[0, 1] * right[3],
        left[1, 0] * right[0] + left[1, 1] * right[2],
        left[1, 0] * right[1] + left[1, 1] * right[3],
    )


@inlined
def _has_equal_rows(transition: Matrix) -> bool:
    p00, p01, p10, p11 = transition
    return (
        abs(p00 - p10) <= _EQUAL_ROWS_TOLERANCE * p00
        and abs(p01 - p11) <= _EQUAL_ROWS_TOLERANCE * p01
    )


@inlined
def _compute_kl_term(weight: float, a: float, b: float) -> float:
    """Return weight · (a ln(a / b) − a + b), which is nonnegative, capped at `_MAX_KL_TERM`."""
    if weight * a < _MIN_PROBABILITY:
        return weight * b
    relative_difference = (b - a) / a
    term = weight * a * max(relative_difference - np.log1p(relative_difference), 0.0)
    return min(term, _MAX_KL_TERM)


@kernel
def _solve_tree_knapsack(
    parent: np.ndarray,
    order: np.ndarray,
    table_a: np.ndarray,
    table_b: np.ndarray,
    marginals: np.ndarray,
    capacity: np.ndarray,
    subtree_kl: np.ndarray,
    branch_kl: np.ndarray,
    remaining_path_steps: int,
) -> bool:
    """Maximize the KL divergence of an induced subtree by dynamic programming from the leaves.

    By the chain rule, that divergence is a sum over the subtree's edges, each of which is a path
    from a variable to an ancestor. A path has *mixed* once its lower end is independent of its
    upper end in both models. Every longer path then adds the same term, so it is not extended.

    Parameters
    ----------
    parent, order : ndarray of shape (p,)
        The common forest.
    table_a, table_b : ndarray of shape (p, 2, 2)
        Each model's P(x_v | parent).
    marginals : ndarray of shape (p + 1, 2)
        The marginal distributions under the first model.
    capacity : ndarray of shape (p + 1,)
        Zeros on entry. Receives the size of each subtree, capped at k.
    subtree_kl : ndarray of shape (p + 1, 3, k + 1)
        Entry ``[v, c, n]`` receives the largest sum below v with n variables selected from the
        subtrees of 0, 1 or several (c = 2) of its children.
    branch_kl : ndarray of shape (p + 1, 2, k + 1)
        Entry ``[v, 0, n]`` receives the largest sum from v's parent downward through v. Entry
        ``[v, 1, n]`` is the same over mixed paths, and is passed on to the parent.
    remaining_path_steps : int
        The limit on the total number of edges by which paths are extended.

    Returns
    -------
    bool
        False if that limit was exceeded, in which case the arrays are incomplete.
    """
    k = branch_kl.shape[2] - 1
    rooted_kl = np.empty(k + 1)  # the largest sum if v is selected or is a branch point
    for v in order[::-1]:
        capacity[v] = min(capacity[v] + 1, k)
        for n in range(1, capacity[v] + 1):
            kl_if_selected = max(
                subtree_kl[v, 0, n - 1], subtree_kl[v, 1, n - 1], subtree_kl[v, 2, n - 1]
            )
            rooted_kl[n] = max(kl_if_selected, subtree_kl[v, 2, n])

        # Extend the path from v upward. Its upper end is the parent of u.
        transition_a = (1.0, 0.0, 0.0, 1.0)
        transition_b = transition_a
        u = v
        is_mixed = False
        while u >= 0 and not is_mixed:
            transition_a = _multiply_transitions(table_a[u], transition_a)
            transition_b = _multiply_transitions(table_b[u], transition_b)
            path_kl = 0.0
            for entry in range(4):
                weight = marginals[parent[u], entry >> 1]
                path_kl += _compute_kl_term(weight, transition_a[entry], transition_b[entry])
            is_mixed = _has_equal_rows(transition_a) and _has_equal_rows(transition_b)
            path_type = int(is_mixed)
            for n in range(1, capacity[v] + 1):
                branch_kl[u, path_type, n] = max(branch_kl[u, path_type, n], rooted_kl[n] + path_kl)
            u = parent[u]
            remaining_path_steps -= 1
        if remaining_path_steps < 0:
            return False
        for n in range(1, capacity[v] + 1):
            branch_kl[v, 0, n] = max(branch_kl[v, 0, n], branch_kl[v, 1, n])
            branch_kl[parent[v], 1, n] = max(branch_kl[parent[v], 1, n], branch_kl[v, 1, n])

        # Merge v's branch with those of its siblings, in which m variables are selected.
        parent_kl = subtree_kl[parent[v]]
        for m in range(capacity[parent[v]], -1, -1):
            for n in range(1, min(capacity[v], k - m) + 1):
                kl_with_siblings = max(parent_kl[1, m], parent_kl[2, m]) + branch_kl[v, 0, n]
                parent_kl[2, m + n] = max(parent_kl[2, m + n], kl_with_siblings)
                kl_without_siblings = parent_kl[0, m] + branch_kl[v, 0, n]
                parent_kl[1, m + n] = max(parent_kl[1, m + n], kl_without_siblings)
        capacity[parent[v]] = min(capacity[parent[v]] + capacity[v], k)
    return True


@inlined
def _compute_hellinger_term(a: float, b: float) -> float:
    """Return (√a − √b)² / 2, treating a negative rounding error in `a` or `b` as 0."""
    return (np.sqrt(max(a, 0.0)) - np.sqrt(max(b, 0.0))) ** 2 / 2


@kernel
def _find_max_squared_hellinger(a: TreeMoments, b: TreeMoments, start: int, stop: int) -> float:
    """Return the largest squared Hellinger distance on (u, v) with start ≤ u < stop and u ≤ v."""
    variable_count = len(a.parent)
    no_variables = np.empty(0, np.int64)
    means_a = np.zeros(variable_count + LANE_COUNT)
    means_b = np.zeros(variable_count + LANE_COUNT)
    pair_moments_a = np.zeros((variable_count + 1, LANE_COUNT))
    pair_moments_b = np.zeros((variable_count + 1, LANE_COUNT))
    fix_states(a, no_variables, 0, means_a[: variable_count + 1])
    fix_states(b, no_variables, 0, means_b[: variable_count + 1])
    max_squared = 0.0
    for block_start in range(start, stop, LANE_COUNT):
        fill_pair_moments(a, means_a, block_start, pair_moments_a)
        fill_pair_moments(b, means_b, block_start, pair_moments_b)
        for v in range(block_start, variable_count):
            for u in range(block_start, min(block_start + LANE_COUNT, v + 1)):
                a11 = pair_moments_a[v, u - block_start]
                b11 = pair_moments_b[v, u - block_start]
                a00 = 1 - means_a[u] - means_a[v] + a11
                b00 = 1 - means_b[u] - means_b[v] + b11
                squared = _compute_hellinger_term(a11, b11)
                squared += _compute_hellinger_term(means_a[u] - a11, means_b[u] - b11)
                squared += _compute_hellinger_term(means_a[v] - a11, means_b[v] - b11)
                squared += _compute_hellinger_term(a00, b00)
                max_squared = max(max_squared, squared)
    return max_squared
