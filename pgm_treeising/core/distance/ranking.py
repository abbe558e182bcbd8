"""Selection of the subsets with the largest distances, in memory proportional to their number.

A search visits the subsets in a fixed order that is independent of the thread count. Of two subsets
with equal distances, the one visited first has the higher rank.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..jit.kernel import subroutine

NO_DISTANCE = -1.0  # of an empty heap entry, and of a subset that no row observes


class Ranking(NamedTuple):
    """Subsets of k variables, by decreasing distance."""

    distances: np.ndarray  #: (subset_count,)
    subsets: np.ndarray  #: (subset_count, k): increasing variable indices in each row


def create_heap(capacity: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances and keys of an empty heap for `replace_heap_minimum`."""
    return np.full(capacity, NO_DISTANCE), np.zeros(capacity, np.int64)


def sort_heap(distances: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances and keys of the nonempty entries of a heap, highest rank first."""
    order = np.lexsort((keys, -distances))[: np.count_nonzero(distances > NO_DISTANCE)]
    return distances[order], keys[order]


def merge_rankings(rankings: Iterable[Ranking], top: int) -> Ranking:
    """Return the `top` subsets of one or more `rankings`, which are in the order of the search."""
    pending = []
    pending_count = 0
    for ranking in rankings:
        pending.append(ranking)
        pending_count += len(ranking.distances)
        if pending_count > 2 * top:  # each sort then discards at least half of its input
            pending = [_select_top(pending, top)]
            pending_count = top
    return pending[0] if len(pending) == 1 else _select_top(pending, top)


def _select_top(rankings: list[Ranking], top: int) -> Ranking:
    distances, subsets = map(np.concatenate, zip(*rankings))
    order = (-distances).argsort(kind="stable")[:top]
    return Ranking(distances[order], subsets[order])


@subroutine
def replace_heap_minimum(
    distances: np.ndarray, keys: np.ndarray, distance: float, key: int
) -> float:
    """Replace the lowest-ranked entry of a binary heap, and return the new smallest distance.

    `distance` must exceed ``distances[0]``, and `key` must exceed every key inserted before.
    """
    index = 0
    child = 1
    while child < len(distances):
        sibling = child + 1
        if sibling < len(distances) and (
            distances[sibling] < distances[child]
            or (distances[sibling] == distances[child] and keys[sibling] > keys[child])
        ):
            child = sibling
        if distance <= distances[child]:
            break
        distances[index] = distances[child]
        keys[index] = keys[child]
        index = child
        child = 2 * index + 1
    distances[index] = distance
    keys[index] = key
    return distances[0]
