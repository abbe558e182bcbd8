"""The search for the subsets on which two binary distributions differ most in total variation.

The search fixes all but the last two members (u, v) of a subset of k variables. For each joint
state of the fixed members, one block of pair moments then serves many choices of (u, v) at once.

A *chunk* is a tuple ``(start, stop, *fixed)``. It stands for the subsets ``(*fixed, u, v)`` with
start ≤ u < stop and u < v.
"""

import math
from collections.abc import Callable, Iterator
from itertools import combinations, islice

import numpy as np

from ...parallel import ParallelExecutor
from ..jit.intrinsics import LANE_COUNT
from ..jit.kernel import allocate_aligned_buffer, kernel, subroutine
from .moment_providers import (
    MomentProvider,
    copy_for_thread,
    fill_pair_moments,
    fix_states,
    get_variable_count,
)
from .ranking import Ranking, create_heap, merge_rankings, replace_heap_minimum, sort_heap

_MAX_CHUNK_WIDTH = 8 * LANE_COUNT  # choices of u that share one call to `fix_states`
_OPERATIONS_PER_TASK = 1 << 24  # amortizes the overhead of a parallel task
_MAX_EXACTLY_COUNTED_K = 40  # a larger k exceeds every cost limit, and counting would be slow
_MIN_GREEDY_SUBSET_SIZE = 4  # subsets this small are cheap, so the budget does not restrict them
_RELATIVE_TOLERANCE = 1e-9  # with the next constant: a smaller improvement is a rounding error
_ABSOLUTE_TOLERANCE = 1e-13


def estimate_moment_search_cost(
    a: MomentProvider, b: MomentProvider, variable_count: int, k: int
) -> int:
    """Return the cost of `search_moments`, in operations of about a nanosecond."""
    if k < 2:
        return variable_count
    chunk_count = _count_chunks(variable_count, k, LANE_COUNT)
    return chunk_count * _estimate_chunk_cost(a, b, variable_count, k, LANE_COUNT)


def search_moments(
    a: MomentProvider,
    b: MomentProvider,
    variable_count: int,
    k: int,
    top: int,
    executor: ParallelExecutor,
) -> Ranking:
    """Return the `top` subsets of k variables by total variation.

    Only the first `variable_count` variables are searched, and k must not exceed that number.
    """
    if k == 1:
        distances = compute_extension_distances(a, b, variable_count, [])
        distances, variables = sort_heap(distances, np.arange(variable_count))
        return Ranking(distances[:top], variables[:top, None])
    total_variable_count = max(get_variable_count(a), get_variable_count(b))

    def search_batch(batch: np.ndarray) -> Ranking:
        heap = create_heap(min(top, len(batch) * chunk_width * variable_count))
        _search_chunks(
            copy_for_thread(a),
            copy_for_thread(b),
            variable_count,
            total_variable_count,
            batch,
            *heap,
        )
        l1_distances, keys = sort_heap(*heap)
        key_shape = (len(batch), variable_count, variable_count, LANE_COUNT)
        chunk_indices, block_starts, v, lanes = np.unravel_index(keys, key_shape)
        subsets = np.empty((len(keys), k), np.int64)
        subsets[:, :-2] = batch[chunk_indices, 2:]
        subsets[:, -2] = block_starts + lanes
        subsets[:, -1] = v
        return Ranking(l1_distances / 2, subsets)

    chunk_width = _MAX_CHUNK_WIDTH if k > 2 else LANE_COUNT
    chunk_cost = _estimate_chunk_cost(a, b, variable_count, k, min(chunk_width, variable_count))
    batch_size = max(1, _OPERATIONS_PER_TASK // chunk_cost)
    batch_count = -(-_count_chunks(variable_count, k, chunk_width) // batch_size)
    chunks = _generate_chunks(variable_count, k, chunk_width)
    batches = (np.array(list(islice(chunks, batch_size))) for _ in range(batch_count))
    return merge_rankings(executor.map(search_batch, batches, batch_count), top)


def search_greedily(
    compute_distances: Callable[[list[int]], np.ndarray],
    estimate_cost: Callable[[list[int]], float],
    initial_subset: list[int],
    k: int,
    steps: float,
) -> tuple[float, list[int]]:
    """Grow a subset greedily toward k members, then swap members while the distance increases.

    Parameters
    ----------
    compute_distances : callable
        Maps a subset to an array with, for each variable, the distance on both together.
    estimate_cost : callable
        Maps a subset to the operation count of `compute_distances`.
    initial_subset : list of int
        The starting point. Its last member is selected again.
    k : int
        The maximum subset size.
    steps : float
        The budget of operations. Each member at least doubles the cost, so the subset may stop
        growing before it has k members.

    Returns
    -------
    distance : float
    subset : list of int
        Sorted variable indices.
    """
    remaining_budget = steps

    def add_best_variable(members: list[int]) -> tuple[float, list[int]]:
        nonlocal remaining_budget
        remaining_budget -= estimate_cost(members)
        distances = compute_distances(members)
        distances[members] = -1.0
        return float(distances.max()), [*members, int(distances.argmax())]

    distance, subset = add_best_variable(initial_subset[:-1])
    while len(subset) < k and (
        len(subset) < _MIN_GREEDY_SUBSET_SIZE or estimate_cost(subset) <= remaining_budget
    ):
        distance, subset = add_best_variable(subset)
    no_change_count = 0
    while no_change_count < len(subset) and estimate_cost(subset[1:]) <= remaining_budget:
        threshold = distance * (1 + _RELATIVE_TOLERANCE) + _ABSOLUTE_TOLERANCE
        # Remove the oldest member, which may be selected again.
        distance, subset = add_best_variable(subset[1:])
        no_change_count = 0 if distance > threshold else no_change_count + 1
    return min(distance, 1.0), sorted(subset)


def compute_extension_distances(
    a: MomentProvider, b: MomentProvider, variable_count: int, subset: list[int]
) -> np.ndarray:
    """Return, for each v < `variable_count`, the total variation on `subset` together with v."""
    distances = np.zeros(variable_count)
    fixed = np.array(subset, np.int64)
    total_variable_count = max(get_variable_count(a), get_variable_count(b))
    _accumulate_extension_distances(
        copy_for_thread(a), copy_for_thread(b), fixed, total_variable_count, distances
    )
    return distances


def _estimate_chunk_cost(
    a: MomentProvider, b: MomentProvider, variable_count: int, k: int, chunk_width: int
) -> int:
    joint_state_count = 2 ** (k - 2)
    return joint_state_count * chunk_width * variable_count * (a.cost + b.cost - 1)


def _generate_chunks(variable_count: int, k: int, chunk_width: int) -> Iterator[tuple[int, ...]]:
    """Yield chunks of at most `chunk_width` choices of u that partition all subsets of size k."""
    for fixed in combinations(range(variable_count - 2), k - 2):
        first_u = fixed[-1] + 1 if fixed else 0
        for start in range(first_u, variable_count - 1, chunk_width):
            yield (start, min(start + chunk_width, variable_count - 1), *fixed)


def _count_chunks(variable_count: int, k: int, chunk_width: int) -> int:
    """Return the number of chunks that `_generate_chunks` yields, or a lower bound for huge k.

    A set of fixed members has an i-th chunk if all are below variable_count − 2 − i · chunk_width.
    """
    if k > _MAX_EXACTLY_COUNTED_K:
        return math.comb(variable_count - 2, k - 2)
    return sum(math.comb(limit, k - 2) for limit in range(variable_count - 2, -1, -chunk_width))


@kernel
def _accumulate_extension_distances(
    a: MomentProvider,
    b: MomentProvider,
    fixed: np.ndarray,
    total_variable_count: int,
    distances: np.ndarray,
) -> None:
    """Add to ``distances[v]`` the total variation on `fixed` together with v."""
    means_a = np.zeros(total_variable_count + 1)
    means_b = np.zeros(total_variable_count + 1)
    for joint_state in range(1 << len(fixed)):
        event_delta = fix_states(a, fixed, joint_state, means_a)
        event_delta -= fix_states(b, fixed, joint_state, means_b)
        for v in range(len(distances)):
            mean_delta = means_a[v] - means_b[v]
            distances[v] += (abs(mean_delta) + abs(event_delta - mean_delta)) / 2


@kernel
def _search_chunks(
    a: MomentProvider,
    b: MomentProvider,
    variable_count: int,
    total_variable_count: int,
    chunks: np.ndarray,
    heap_distances: np.ndarray,
    heap_keys: np.ndarray,
) -> None:
    """Fill a heap with the largest values of Σ |P − Q| over the subsets of `chunks`.

    A key is the flat index of (chunk index, block start, v, lane), where u is block start + lane.
    `chunks` has one chunk in each row. `total_variable_count` includes the latent variables.
    """
    means_a = np.zeros(total_variable_count + 1)
    means_b = np.zeros(total_variable_count + 1)
    mean_deltas = np.zeros(variable_count + LANE_COUNT)
    pair_moments_a = allocate_aligned_buffer(total_variable_count + 1, LANE_COUNT)
    pair_moments_b = allocate_aligned_buffer(total_variable_count + 1, LANE_COUNT)
    block_count = _MAX_CHUNK_WIDTH // LANE_COUNT if chunks.shape[1] > 2 else 1
    # l1_distances[block, v, lane] accumulates |P − Q| for u = start + LANE_COUNT · block + lane.
    l1_distances = np.zeros((block_count, variable_count, LANE_COUNT))
    threshold = heap_distances[0]
    for chunk_index in range(len(chunks)):
        start = chunks[chunk_index, 0]
        stop = chunks[chunk_index, 1]
        fixed = chunks[chunk_index, 2:]
        for joint_state in range(1 << len(fixed)):
            event_delta = fix_states(a, fixed, joint_state, means_a)
            event_delta -= fix_states(b, fixed, joint_state, means_b)
            for v in range(start, variable_count):
                mean_deltas[v] = means_a[v] - means_b[v]
            for block_start in range(start, stop, LANE_COUNT):
                fill_pair_moments(a, means_a, block_start, pair_moments_a)
                fill_pair_moments(b, means_b, block_start, pair_moments_b)
                block = l1_distances[(block_start - start) // LANE_COUNT]
                _add_l1_distances(
                    event_delta, mean_deltas, pair_moments_a, pair_moments_b, block_start, block
                )
        for block_start in range(start, stop, LANE_COUNT):
            block = l1_distances[(block_start - start) // LANE_COUNT]
            for v in range(block_start, variable_count):
                row_key = (chunk_index * variable_count + block_start) * variable_count + v
                for lane in range(min(LANE_COUNT, v - block_start)):
                    if block[v, lane] > threshold:
                        threshold = replace_heap_minimum(
                            heap_distances, heap_keys, block[v, lane], row_key * LANE_COUNT + lane
                        )
                for lane in range(LANE_COUNT):
                    block[v, lane] = 0.0


@subroutine
def _add_l1_distances(
    event_delta: float,
    mean_deltas: np.ndarray,
    pair_moments_a: np.ndarray,
    pair_moments_b: np.ndarray,
    block_start: int,
    out: np.ndarray,
) -> None:
    """Add to ``out[v, lane]`` the sum of |P − Q| over the four states of (block_start + lane, v).

    Each delta is a probability under the first distribution minus that under the second.
    """
    u_deltas = mean_deltas[block_start:]
    for v in range(block_start, len(out)):
        v_delta = mean_deltas[v]
        for lane in range(LANE_COUNT):
            delta_11 = pair_moments_a[v, lane] - pair_moments_b[v, lane]
            delta_10 = u_deltas[lane] - delta_11
            delta_01 = v_delta - delta_11
            delta_00 = event_delta - v_delta - delta_10
            out[v, lane] += abs(delta_11) + abs(delta_10) + abs(delta_01) + abs(delta_00)
