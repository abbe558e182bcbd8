"""Proven lower and upper bounds on L^(k), for problems too large for the exact search."""

import math
from collections.abc import Hashable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from ..core.distance import bounds, moment_search, table_search
from ..core.distance.divergence import convert_to_common_forest
from ..data import TableLike
from ..distributions import Distribution, get_tree_pair
from ..distributions.dispatch import ModelLike, read_distribution_pair, read_models
from ..limits import TooMuchWork, TooWide, validate_variable_count
from ..parallel import ParallelExecutor
from ..validation import validate_integer
from .divergences import compute_kl
from .exact_search import (
    SubsetDistance,
    compute_subset_distance,
    get_moment_providers,
    search_exactly,
)

# Costs are operation counts, at about 1 ns each. The limits keep a call within a few seconds.
_MAX_EXACT_COST = 3e8  # an exact search this cheap replaces the bounds
_MAX_PAIR_SEARCH_COST = 3e9  # for the exact search that initializes the local search
_MAX_LOCAL_SEARCH_COST = 1e9  # for all initializations together
_MAX_TABLE_EXTENSION_COST = _MAX_LOCAL_SEARCH_COST / 20  # must allow several extensions
_MOMENT_COST_PER_VARIABLE = 8.0  # of extending a subset, for each state of that subset
_MOMENT_COST_OVERHEAD = 200  # likewise, independent of the number of variables

_INITIALIZATION_COUNT = 8  # the worst pair, and the 7 edges or factors that differ most
_MAX_INITIAL_SUBSET_SIZE = 3  # the cost of a subset is exponential in its size


class LocalBounds(NamedTuple):
    """The result of `local_tv_bounds`.

    Parameters
    ----------
    lower, upper : float
        Proven bounds on L^(k). They are equal if the exact search was run.
    variables : tuple
        At most k variables, on which the total variation distance equals `lower`.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, local_tv_bounds
    >>> local_tv_bounds(TreeIsing({("a", "b"): 1.0}), TreeIsing({("a", "b"): 0.5}), k=2)
    LocalBounds(lower=0.149..., upper=0.149..., variables=('a', 'b'))
    """

    lower: float
    upper: float
    variables: tuple[Hashable, ...]


def local_tv_bounds(
    p: ModelLike | TableLike,
    q: ModelLike | TableLike,
    k: int,
    *,
    n_jobs: int | None = None,
    show_progress: bool = True,
) -> LocalBounds:
    """Return proven bounds lower ≤ L^(k) ≤ upper, in seconds for any k and model size.

    The bounds are tightest for two models on the same tree, and equal if the exact search is cheap.

    Parameters
    ----------
    p, q : ModelLike or TableLike
        The distributions, as for `local_tv`.
    k : int
        The subset size. A value above the number of variables selects all of them.
    n_jobs : int, optional
        The number of threads. None or -1 uses all cores.
    show_progress : bool, default=True
        Whether to show a progress bar during a long computation.

    Returns
    -------
    LocalBounds
        The bounds, and a subset of the variables that attains the lower one.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, local_tv_bounds
    >>> chain = TreeIsing({(i, i + 1): 0.5 for i in range(300)})
    >>> bounds = local_tv_bounds(chain, chain.at_temperature(1.1), k=8)
    >>> round(bounds.lower, 3), round(bounds.upper, 3)
    (0.042, 0.054)
    """
    k = validate_integer("k", k, 1)
    executor = ParallelExecutor(n_jobs, show_progress)
    p_distribution, q_distribution = read_distribution_pair(p, q, executor)
    labels = p_distribution.labels
    with suppress(TooMuchWork, TooWide):
        exact = search_exactly(p_distribution, q_distribution, k, _MAX_EXACT_COST, executor)
        return LocalBounds(exact.distance, exact.distance, labels.get_names(exact.subset))
    k = min(k, len(labels))
    lower, subset = compute_lower_bound(p_distribution, q_distribution, k, executor)
    upper = compute_upper_bound(p_distribution, q_distribution, k, executor)
    return LocalBounds(lower, max(lower, upper), labels.get_names(subset))


def hellinger_bound(
    p: ModelLike | TableLike,
    q: ModelLike | TableLike,
    k: int,
    *,
    n_jobs: int | None = None,
    show_progress: bool = True,
) -> float:
    """Return the paper's upper bound on L^(k), 2 √k · max H(P_uv, Q_uv) over all pairs (u, v).

    Parameters
    ----------
    p, q : ModelLike
        Two binary models on the same tree.
    k : int
        The subset size. A value above the number of variables selects all of them.
    n_jobs : int, optional
        The number of threads. None or -1 uses all cores.
    show_progress : bool, default=True
        Whether to show a progress bar during a long computation.

    Returns
    -------
    float
        The upper bound.

    Raises
    ------
    ValueError
        If `p` and `q` are not binary models on the same tree.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, hellinger_bound
    >>> p = TreeIsing.from_correlations({("a", "b"): 0.8})
    >>> q = TreeIsing.from_correlations({("a", "b"): 0.6})
    >>> round(hellinger_bound(p, q, k=2), 3)
    0.284
    """
    k = validate_integer("k", k, 1)
    p_distribution, q_distribution = read_models(p, q)
    trees = get_tree_pair(p_distribution, q_distribution)
    common_forest_trees = convert_to_common_forest(*trees) if trees else None
    if not common_forest_trees:
        raise ValueError(
            "hellinger_bound requires p and q to be binary models on one tree. Use local_tv_bounds "
            "for other distributions."
        )
    variable_count = len(p_distribution.labels)
    validate_variable_count(variable_count, "the Hellinger bound")
    executor = ParallelExecutor(n_jobs, show_progress)
    return bounds.compute_hellinger_bound(*common_forest_trees, min(k, variable_count), executor)


def compute_lower_bound(
    p: Distribution, q: Distribution, k: int, executor: ParallelExecutor
) -> SubsetDistance:
    """Return the largest distance that local search finds on a subset of at most k variables."""
    initial_subsets = _select_initial_subsets(p, q, k, executor)
    with suppress(TooWide):
        result = _run_local_search(p, q, k, initial_subsets, executor)
        if result is not None:
            return result
    best = SubsetDistance(0.0, [])  # the result if no marginal can be computed
    for subset in initial_subsets:
        with suppress(TooWide):
            best = max(best, SubsetDistance(compute_subset_distance(p, q, subset), subset))
    return best


def compute_upper_bound(
    p: Distribution, q: Distribution, k: int, executor: ParallelExecutor
) -> float:
    """Return an upper bound on L^(k): the tree bound for two trees, else one from the joint KL."""
    trees = get_tree_pair(p, q)
    if trees:
        return bounds.compute_upper_bound(*trees, k, executor)
    with suppress(TooWide):
        return bounds.bound_tv_by_kl(min(compute_kl(p, q), compute_kl(q, p)))
    return 1.0


def _select_initial_subsets(
    p: Distribution, q: Distribution, k: int, executor: ParallelExecutor
) -> list[list[int]]:
    """Return the worst pair (or variable), then the edges or factor scopes that differ most."""
    subsets = [[0]]  # an arbitrary variable, if both exact searches are too expensive
    for subset_size in (2, 1):
        with suppress(TooMuchWork, TooWide):
            exact = search_exactly(p, q, min(subset_size, k), _MAX_PAIR_SEARCH_COST, executor)
            subsets = [exact.subset]
            break
    if k == 1:
        return subsets
    edges = _find_worst_edges(p, q)
    if edges:
        return subsets + edges
    max_size = min(k, _MAX_INITIAL_SUBSET_SIZE)
    return subsets + [scope[:max_size] for scope in _find_worst_scopes(p, q)]


def _run_local_search(
    p: Distribution,
    q: Distribution,
    k: int,
    initial_subsets: list[list[int]],
    executor: ParallelExecutor,
) -> SubsetDistance | None:
    """Return the best greedy search result, or None if extending a subset is too expensive."""
    cardinalities = p.labels.cardinalities
    providers = get_moment_providers(p, q)
    if providers:
        variable_count = len(cardinalities)
        extend = partial(moment_search.compute_extension_distances, *providers, variable_count)
        relative_cost = sum(provider.cost for provider in providers) - 1
        base_cost = _MOMENT_COST_PER_VARIABLE * variable_count + _MOMENT_COST_OVERHEAD
        cost_per_state = base_cost * relative_cost
    else:
        extend = partial(
            table_search.compute_extension_distances,
            p.compute_joints,
            q.compute_joints,
            cardinalities,
        )
        state_count = sum(cardinalities)
        uses_pairs = False
        p_cost = p.estimate_joints_cost(state_count, uses_pairs)
        q_cost = q.estimate_joints_cost(state_count, uses_pairs)
        cost_per_state = p_cost + q_cost
        if cost_per_state >= _MAX_TABLE_EXTENSION_COST:
            return None

    def estimate_extension_cost(subset: list[int]) -> float:
        return cost_per_state * math.prod(cardinalities[v] for v in subset)

    def search_from(initial_subset: list[int]) -> SubsetDistance:
        max_cost = _MAX_LOCAL_SEARCH_COST / _INITIALIZATION_COUNT
        distance, subset = moment_search.search_greedily(
            extend, estimate_extension_cost, initial_subset, k, max_cost
        )
        return SubsetDistance(distance, subset)

    return max(executor.map(search_from, initial_subsets), key=lambda result: result.distance)


def _find_worst_edges(p: Distribution, q: Distribution) -> list[list[int]]:
    """Return the edges of either tree whose joint tables differ most; [] unless both are trees."""
    trees = get_tree_pair(p, q)
    if trees is None:
        return []
    p_forest, q_forest = (tree.forest for tree in trees)
    q_only_edges = q_forest.edges[~p_forest.has_edges(q_forest.edges)]
    edges = np.concatenate([p_forest.edges, q_only_edges])
    p_joints = np.exp(p.compute_log_pair_joints(edges))
    q_joints = np.exp(q.compute_log_pair_joints(edges))
    l1_distances = abs(p_joints - q_joints).sum(axis=(1, 2))
    descending_order = np.argsort(-l1_distances)
    return edges[descending_order[: _INITIALIZATION_COUNT - 1]].tolist()


def _find_worst_scopes(p: Distribution, q: Distribution) -> list[list[int]]:
    """Return the scopes of the factors that differ most between `p` and `q`.

    Each factor is scaled to a maximum of 1, and an absent factor counts as the constant 1.
    """
    differences: dict[tuple[int, ...], np.ndarray] = {}
    for sign, distribution in ((1, p), (-1, q)):
        with suppress(TooWide):
            for factor in distribution.build_factors():
                scope = tuple(sorted(factor.scope))
                scaled_table = np.exp(factor.broadcast_to_scope(scope) - factor.log_values.max())
                differences[scope] = differences.get(scope, 0) + sign * (scaled_table - 1)
    ranked_scopes = sorted(differences, key=lambda scope: -np.ptp(differences[scope]))
    return [list(scope) for scope in ranked_scopes[: _INITIALIZATION_COUNT - 1]]
