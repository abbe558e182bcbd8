"""The subset search over explicit joint tables, in the layout of the `joints` module.

It covers the cases that `moment_search` cannot: variables with more than two states, and samples
with missing values, where each subset has its own set of complete rows. Each operand's table of a
subset is therefore normalized separately.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import batched, combinations
from typing import NamedTuple

import numpy as np

from ...limits import MAX_TABLE_SIZE, validate_table_size
from ...parallel import ParallelExecutor
from ..jit.kernel import inlined, kernel
from .ranking import (
    NO_DISTANCE,
    Ranking,
    create_heap,
    merge_rankings,
    replace_heap_minimum,
    sort_heap,
)

JointProvider = Callable[[np.ndarray, int, bool], np.ndarray]
"""Maps ``(fixed, start, is_pairwise)`` to the array that the `joints` module describes."""

_ENTRIES_PER_BATCH = 1 << 16  # amortizes the overhead of a call over small tables
_MAX_COST_EXPONENT = 100  # prevents overflow; such a cost already exceeds every limit


class ConfidenceRadii(NamedTuple):
    """The confidence interval around each subset's distance, if the first operand counts rows.

    For a subset with n rows, each radius is √(log term / 2n).
    """

    lower_log_term: float = 0.0
    upper_log_term: float = 0.0
    #: If nonzero, the n of every subset, whose incomplete rows may then have any values.
    #: If zero, n is the number of rows that observe the subset.
    row_count: float = 0.0


class SearchResult(NamedTuple):
    """The maximum over all subsets of the distance, and separately of each confidence limit."""

    distance: float  #: −1 if no row observes any subset completely
    subset: list[int]  #: a subset that attains `distance`
    lower: float
    upper: float


def estimate_table_search_cost(
    cardinalities: Sequence[int], k: int, estimate_cost: Callable[[int], float]
) -> int:
    """Return the cost of `search_tables`, in operations of about a nanosecond.

    `estimate_cost` maps the total number of states of the free variables to the cost for one joint
    state of the fixed variables.
    """
    variable_count = len(cardinalities)
    suffix_state_counts = np.cumsum(cardinalities[::-1])[::-1].tolist()
    total_state_count = suffix_state_counts[0]
    if k <= 2:
        return int(estimate_cost(total_state_count))
    mean_cardinality = total_state_count / variable_count
    joint_state_count = math.ceil(mean_cardinality ** min(k - 2, _MAX_COST_EXPONENT))
    cost_per_joint_state = sum(
        math.comb(last_fixed, k - 3) * int(estimate_cost(suffix_state_counts[last_fixed + 1]))
        for last_fixed in range(k - 3, variable_count - 2)
    )
    return joint_state_count * cost_per_joint_state


def search_tables(
    a: JointProvider,
    b: JointProvider,
    cardinalities: Sequence[int],
    k: int,
    radii: ConfidenceRadii,
    executor: ParallelExecutor,
) -> SearchResult:
    """Return the largest total variation and confidence limits over all subsets of k variables.

    k must not exceed the number of variables.
    """
    (distances, subsets), lower, upper = rank_tables(a, b, cardinalities, k, 1, radii, executor)
    if len(distances) == 0:
        return SearchResult(NO_DISTANCE, [], lower, upper)
    return SearchResult(float(distances[0]), subsets[0].tolist(), lower, upper)


def rank_tables(
    a: JointProvider,
    b: JointProvider,
    cardinalities: Sequence[int],
    k: int,
    top: int,
    radii: ConfidenceRadii,
    executor: ParallelExecutor,
) -> tuple[Ranking, float, float]:
    """Return the `top` subsets of k variables, and the confidence limits of `SearchResult`.

    A subset that no row observes is omitted. k must not exceed the number of variables.
    """
    state_offsets = np.cumsum([0, *cardinalities])
    is_pairwise = k > 1
    max_lower = -math.inf
    max_upper = -math.inf

    def search_batch(batch: tuple[np.ndarray, int]) -> tuple[Ranking, float, float]:
        fixed, start = batch
        free_count = len(cardinalities) - start
        heap = create_heap(min(top, len(fixed) * math.comb(free_count, min(k, 2))))
        lower, upper = _compare_tables(
            a(fixed, start, is_pairwise),
            b(fixed, start, is_pairwise),
            state_offsets[start:] - state_offsets[start],
            radii,
            np.empty(len(cardinalities)),
            *heap,
        )
        distances, keys = sort_heap(*heap)
        fixed_indices, u, v = np.unravel_index(keys, (len(fixed), free_count, free_count))
        members = np.column_stack([fixed[fixed_indices], start + u, start + v])
        return Ranking(distances, members[:, -k:]), lower, upper  # k = 1 has no u

    def generate_rankings() -> Iterator[Ranking]:
        nonlocal max_lower, max_upper
        for ranking, lower, upper in executor.map(
            search_batch, _generate_batches(cardinalities, k)
        ):
            max_lower = max(max_lower, lower)
            max_upper = max(max_upper, upper)
            yield ranking

    max_entry_count = validate_joints_size(cardinalities, k, min(k, 2))
    executor = executor.limit_threads(1 + MAX_TABLE_SIZE // max_entry_count)  # bounds the memory
    ranking = merge_rankings(generate_rankings(), top)
    return ranking, max_lower, max_upper


def compute_extension_distances(
    a: JointProvider, b: JointProvider, cardinalities: Sequence[int], subset: list[int]
) -> np.ndarray:
    """Return, for each variable v, the total variation on `subset` together with v."""
    fixed = np.array([subset], np.int64)
    state_offsets = np.cumsum([0, *cardinalities])
    distances = np.empty(len(cardinalities))
    is_pairwise = False
    tables_a = a(fixed, 0, is_pairwise)
    tables_b = b(fixed, 0, is_pairwise)
    _compare_tables(
        tables_a, tables_b, state_offsets, ConfidenceRadii(), distances, *create_heap(1)
    )
    return distances


def compute_pair_distances(
    a: JointProvider, b: JointProvider, cardinalities: Sequence[int]
) -> np.ndarray:
    """Return the (p, p) total variation on each pair, with each variable's on the diagonal.

    An entry is NaN if no row observes both variables.
    """
    state_offsets = np.cumsum([0, *cardinalities[:-1]])

    def sum_by_pair(table: np.ndarray) -> np.ndarray:
        row_sums = np.add.reduceat(table, state_offsets, axis=0)
        return np.add.reduceat(row_sums, state_offsets, axis=1)

    def compute_normalized_tables(provider: JointProvider) -> np.ndarray:
        no_variables = np.empty((1, 0), np.int64)
        table = provider(no_variables, 0, True)[0, 0]
        totals = sum_by_pair(table).repeat(cardinalities, axis=0).repeat(cardinalities, axis=1)
        with np.errstate(invalid="ignore"):
            table /= totals
        return table

    differences = compute_normalized_tables(a)
    differences -= compute_normalized_tables(b)
    distances = sum_by_pair(abs(differences)) / 2
    is_lower_triangle = np.tri(len(cardinalities), dtype=bool)
    return np.where(is_lower_triangle, distances.T, distances)


def validate_joints_size(cardinalities: Sequence[int], k: int, free_count: int) -> int:
    """Return an upper bound on the size of the joint tables for one set of fixed variables.

    `free_count` of the k variables are free. Raise `TooWide` if the bound exceeds the limit.
    """
    fixed_count = k - free_count
    joint_state_count = math.prod(sorted(cardinalities, reverse=True)[:fixed_count])
    free_state_count = sum(cardinalities[fixed_count:])
    entry_count = joint_state_count * free_state_count**free_count
    validate_table_size(entry_count, 4 * MAX_TABLE_SIZE, "Lower k, or choose fewer variables.")
    return entry_count


def _generate_batches(cardinalities: Sequence[int], k: int) -> Iterator[tuple[np.ndarray, int]]:
    """Yield ``(fixed, start)``: sets of k − 2 variables whose last member is ``start − 1``."""
    if k <= 2:
        yield np.empty((1, 0), np.int64), 0
        return
    for last_fixed in range(k - 3, len(cardinalities) - 2):
        start = last_fixed + 1
        entry_count = max(cardinalities) ** (k - 2) * sum(cardinalities[start:]) ** 2
        batch_size = 1 + _ENTRIES_PER_BATCH // entry_count
        prefixes = combinations(range(last_fixed), k - 3)
        for batch in batched(prefixes, batch_size, strict=False):
            yield np.array([(*prefix, last_fixed) for prefix in batch]), start


@kernel
def _compare_tables(
    a: np.ndarray,
    b: np.ndarray,
    state_offsets: np.ndarray,
    radii: ConfidenceRadii,
    distances: np.ndarray,
    heap_distances: np.ndarray,
    heap_keys: np.ndarray,
) -> tuple[float, float]:
    """Find the subsets ``(*fixed[i], u, v)`` with the largest total variation in one batch.

    For a subset's tables A and B, the distance is Σ (A / ΣA − B / ΣB)₊. If ``radii.row_count`` is
    n > 0, both confidence limits start from Σ (A / n − B)₊, and the upper one adds the proportion
    of rows that do not observe the subset.

    Parameters
    ----------
    a, b : ndarray
        The joint tables, as the `joints` module describes.
    state_offsets : ndarray of shape (free variables + 1,)
        The first column of each free variable.
    radii : ConfidenceRadii
    distances : ndarray
        Entry v receives the distance of the last subset that ends in v, or −1 if it is unobserved.
    heap_distances, heap_keys : ndarray
        The heap that receives the subsets. A key is the flat index of (i, u, v), where u and v
        count from the first free variable.

    Returns
    -------
    lower, upper : float
        The maximum of each confidence limit over all subsets.
    """
    variable_count = len(state_offsets) - 1
    column_count = a.shape[3]
    is_pairwise = a.shape[2] > 1
    row_probability = 1 / radii.row_count if radii.row_count else 0.0
    scales_a = np.empty(column_count)  # each column's sum at first, and then 1 / ΣA
    scales_b = np.empty(column_count)
    excess = np.empty(column_count)  # each column's part of Σ (A / ΣA − B / ΣB)₊
    min_excess = np.empty(column_count)  # each column's part of Σ (A / n − B)₊
    observed_counts = np.empty(variable_count)
    threshold = heap_distances[0]
    lower = -np.inf
    upper = -np.inf
    for i in range(len(a)):
        for u in range(variable_count - 1 if is_pairwise else 1):
            first_v = u + 1 if is_pairwise else 0
            first_column = state_offsets[first_v]
            rows = range(state_offsets[u], state_offsets[u + 1]) if is_pairwise else range(1)
            # Indexing these views from 0 lets the inner loops vectorize.
            scales_a_view = scales_a[first_column:]
            scales_b_view = scales_b[first_column:]
            excess_view = excess[first_column:]
            min_excess_view = min_excess[first_column:]
            for c in range(column_count - first_column):
                scales_a_view[c] = scales_b_view[c] = excess_view[c] = min_excess_view[c] = 0.0
            for z in range(a.shape[1]):
                for r in rows:
                    row_a = a[i, z, r, first_column:]
                    row_b = b[i, z, r, first_column:]
                    for c in range(len(row_a)):
                        scales_a_view[c] += row_a[c]
                        scales_b_view[c] += row_b[c]
            for v in range(first_v, variable_count):
                total_a = _sum_states(scales_a, state_offsets, v)
                total_b = _sum_states(scales_b, state_offsets, v)
                observed_counts[v] = total_a if total_b > 0 else 0.0
                inverse_product = 1 / (total_a * total_b)  # one division gives both reciprocals
                for c in range(state_offsets[v], state_offsets[v + 1]):
                    scales_a[c] = inverse_product * total_b
                    scales_b[c] = inverse_product * total_a
            for z in range(a.shape[1]):
                for r in rows:
                    row_a = a[i, z, r, first_column:]
                    row_b = b[i, z, r, first_column:]
                    for c in range(len(row_a)):
                        difference = row_a[c] * scales_a_view[c] - row_b[c] * scales_b_view[c]
                        excess_view[c] += max(difference, 0.0)
                        min_excess_view[c] += max(row_a[c] * row_probability - row_b[c], 0.0)
            for v in range(first_v, variable_count):
                distance = (
                    _sum_states(excess, state_offsets, v) if observed_counts[v] else NO_DISTANCE
                )
                distances[v] = distance
                if distance > threshold:
                    key = (i * variable_count + u) * variable_count + v
                    threshold = replace_heap_minimum(heap_distances, heap_keys, distance, key)
                if radii.row_count:
                    min_distance = _sum_states(min_excess, state_offsets, v)
                    lower = max(lower, min_distance)
                    upper = max(upper, min_distance + 1 - observed_counts[v] * row_probability)
                elif radii.upper_log_term:
                    radius_scale = np.sqrt(0.5 / observed_counts[v])
                    lower = max(lower, distance - radius_scale * np.sqrt(radii.lower_log_term))
                    upper = max(upper, distance + radius_scale * np.sqrt(radii.upper_log_term))
    if radii.row_count:
        lower -= np.sqrt(radii.lower_log_term / (2 * radii.row_count))
        upper += np.sqrt(radii.upper_log_term / (2 * radii.row_count))
    return lower, upper


@inlined
def _sum_states(values: np.ndarray, state_offsets: np.ndarray, v: int) -> float:
    """Return the sum of `values` over the columns of variable `v`."""
    total = 0.0
    for c in range(np.uint64(state_offsets[v]), np.uint64(state_offsets[v + 1])):
        total += values[c]
    return total
