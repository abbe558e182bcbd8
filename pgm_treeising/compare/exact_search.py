"""Exhaustive search for the k variables on which two distributions differ most.

The distributions must have aligned labels. Costs are operation counts, at about one nanosecond for
each operation.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..core import MomentProvider
from ..core.distance import table_search
from ..core.distance.moment_search import estimate_moment_search_cost, search_moments
from ..core.distance.ranking import Ranking
from ..distributions import Distribution
from ..formatting import format_count, format_magnitude
from ..limits import validate_operation_count
from ..parallel import ParallelExecutor


class SubsetDistance(NamedTuple):
    """A subset of variable indices, and the total variation distance on it."""

    distance: float
    subset: list[int]


class SearchPlan(NamedTuple):
    """A search that has not run yet, and its estimated cost.

    `run` takes the number of subsets to return, and an executor.
    """

    operation_count: int
    run: Callable[[int, ParallelExecutor], Ranking]


def compute_subset_distance(p: Distribution, q: Distribution, subset: list[int]) -> float:
    """Return the total variation distance between the marginals of `p` and `q` on `subset`."""
    differences = p.compute_joint(subset) - q.compute_joint(subset)
    return min(float(abs(differences).sum() / 2), 1.0)


def search_exactly(
    p: Distribution, q: Distribution, k: int, max_work: float, executor: ParallelExecutor
) -> SubsetDistance:
    """Return L^(k) and a subset that attains it. Raise `TooMuchWork` above `max_work`."""
    distances, subsets = rank_subsets(p, q, k, 1, max_work, executor)
    return SubsetDistance(float(distances[0]), subsets[0].tolist())


def rank_subsets(
    p: Distribution, q: Distribution, k: int, top: int, max_work: float, executor: ParallelExecutor
) -> Ranking:
    """Return the `top` subsets of k variables by distance. Raise `TooMuchWork` above `max_work`."""
    distances, subsets = prepare_search(p, q, k, max_work).run(top, executor)
    return Ranking(np.minimum(distances, 1.0), subsets)


def prepare_search(p: Distribution, q: Distribution, k: int, max_work: float) -> SearchPlan:
    """Return the plan that `rank_subsets` runs. Raise `TooMuchWork` above `max_work`."""
    variable_count = len(p.labels)
    k = min(k, variable_count)
    plan = select_search(p, q, k)
    validate_search_cost(plan.operation_count, variable_count, k, max_work)
    return plan


def validate_search_cost(
    operation_count: int, variable_count: int, k: int, max_work: float
) -> None:
    """Raise `TooMuchWork` if the `operation_count` of a search exceeds `max_work`."""
    subset_count = format_magnitude(math.comb(variable_count, k))
    description = f"L^({k}) on {variable_count:,} variables has {subset_count} subsets and"
    advice = "Use local_tv_bounds for lower and upper bounds, lower k, or raise max_work."
    validate_operation_count(operation_count, max_work, description, advice)


def select_search(p: Distribution, q: Distribution, k: int) -> SearchPlan:
    """Return the fastest search that `p` and `q` support, for k up to the number of variables."""
    providers = get_moment_providers(p, q)
    if providers is None:
        return SearchPlan(estimate_table_cost(p, q, k), partial(_search_joint_tables, p, q, k))
    variable_count = len(p.labels)
    operation_count = estimate_moment_search_cost(*providers, variable_count, k)
    return SearchPlan(operation_count, partial(search_moments, *providers, variable_count, k))


def estimate_table_cost(p: Distribution, q: Distribution, k: int) -> int:
    """Return the operation count of `table_search.search_tables`."""
    uses_pairs = k > 1

    def estimate_fixed_state_cost(free_state_count: int) -> float:
        comparison_cost = free_state_count**2 if uses_pairs else free_state_count
        return (
            comparison_cost
            + p.estimate_joints_cost(free_state_count, uses_pairs)
            + q.estimate_joints_cost(free_state_count, uses_pairs)
        )

    return table_search.estimate_table_search_cost(
        p.labels.cardinalities, k, estimate_fixed_state_cost
    )


def get_moment_providers(
    p: Distribution, q: Distribution
) -> tuple[MomentProvider, MomentProvider] | None:
    """Return both operands of the moment search, or None if `p` or `q` does not support it.

    The distance is symmetric, so the operands are ordered by type. The kernels are then compiled
    once for each pair of types, not twice.
    """
    p_provider = p.build_moment_provider()
    q_provider = q.build_moment_provider()
    if p_provider is None or q_provider is None:
        return None
    if type(p_provider).__name__ >= type(q_provider).__name__:
        return p_provider, q_provider
    return q_provider, p_provider


def _search_joint_tables(
    p: Distribution, q: Distribution, k: int, top: int, executor: ParallelExecutor
) -> Ranking:
    """Rank the subsets by their joint tables, which every distribution supports."""
    zero_radii = table_search.ConfidenceRadii()
    ranking, _, _ = table_search.rank_tables(
        p.compute_joints, q.compute_joints, p.labels.cardinalities, k, top, zero_radii, executor
    )
    if len(ranking.distances) == 0:
        raise ValueError(f"no row has observed values for {format_count(k, 'variable')}. Lower k.")
    return ranking
