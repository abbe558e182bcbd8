"""A variable elimination order and its cliques, by the greedy weighted min-fill heuristic."""

from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from ...limits import MAX_TABLE_SIZE, validate_table_size, validate_variable_count
from ..bit_planes import LOWEST_BIT, NO_BITS
from ..jit.intrinsics import count_set_bits
from ..jit.kernel import inlined, kernel

_MAX_CLIQUE_SIZE = 48  # a larger clique is far beyond every table limit, so it is not scored
_MAX_REPORTED_TABLE_SIZE = 2.0**1000  # finite, so that it converts to an integer
_OVERSIZED_TABLE_PENALTY = 1e15  # ranks a table above `MAX_TABLE_SIZE` after all feasible ones
_OVERSIZED_CLIQUE_SCORE = 1e30  # ranks an unscored clique last
_TIE_BREAK_DIVISOR = 1000  # scales a log table size to below the weight of any fill-in edge


class Scopes(NamedTuple):
    """A ragged array of variable indices: scope i is ``members[offsets[i] : offsets[i + 1]]``."""

    members: np.ndarray
    offsets: np.ndarray

    @staticmethod
    def from_scopes(scopes: Iterable[Sequence[int]]) -> Scopes:
        """Return the concatenation of `scopes`."""
        scopes = list(scopes)
        members = np.fromiter(chain.from_iterable(scopes), np.int64)
        return Scopes(members, np.cumsum([0, *map(len, scopes)]))

    def get_first_members(self) -> np.ndarray:
        """Return the first variable of each scope. No scope may be empty."""
        return self.members[self.offsets[:-1]]

    def compute_table_sizes(self, cardinalities: np.ndarray) -> np.ndarray:
        """Return the number of joint states of each scope. No scope may be empty."""
        return np.multiply.reduceat(cardinalities[self.members], self.offsets[:-1])


def find_elimination_cliques(
    cardinalities: Sequence[int], scopes: Iterable[Sequence[int]], query_count: int = 0
) -> list[tuple[int, ...]]:
    """Triangulate the graph in which the variables of each scope are mutually adjacent.

    Parameters
    ----------
    cardinalities : sequence of int
        Each variable's number of states.
    scopes : iterable of sequences of int
        The scopes of the factors.
    query_count : int
        The variables with an index below this number are eliminated last.

    Returns
    -------
    list of tuples of int
        Each variable followed by its neighbors at the time of its elimination. The list and each
        tuple are in elimination order.

    Raises
    ------
    TooWide
        If a clique's table would exceed `MAX_TABLE_SIZE`. No table is allocated.
    """
    variable_count = len(cardinalities)
    validate_variable_count(variable_count, "exact inference on a network")
    word_count = -(-variable_count // 64)
    adjacency = np.zeros((variable_count, word_count), np.uint64)
    elimination_rank = np.full(variable_count, -1)
    cliques = Scopes(
        members=np.empty(variable_count * (_MAX_CLIQUE_SIZE + 1), np.int64),
        offsets=np.zeros(variable_count + 1, np.int64),
    )
    max_table_size = _triangulate(
        np.array(cardinalities, float),
        Scopes.from_scopes(scopes),
        query_count,
        adjacency,
        elimination_rank,
        cliques,
    )
    validate_table_size(int(max_table_size))
    members = cliques.members[: cliques.offsets[-1]]
    clique_indices = np.arange(variable_count).repeat(np.diff(cliques.offsets))
    sort_keys = clique_indices * variable_count + elimination_rank[members]
    sorted_members = members[np.argsort(sort_keys)].tolist()
    return [tuple(sorted_members[start:stop]) for start, stop in pairwise(cliques.offsets.tolist())]


@kernel
def _triangulate(
    cardinalities: np.ndarray,
    scopes: Scopes,
    query_count: int,
    adjacency: np.ndarray,
    elimination_rank: np.ndarray,
    cliques: Scopes,
) -> float:
    """Fill `elimination_rank` and `cliques`, and return the size of the largest table.

    Stop at the first table that exceeds `MAX_TABLE_SIZE`. ``adjacency[v]`` is zero on entry, and
    becomes a bit set of v and its remaining neighbors.
    """
    variable_count = len(cardinalities)
    for v in range(variable_count):
        adjacency[v, v >> 6] |= _get_bit_mask(v)
    for i in range(len(scopes.offsets) - 1):
        scope = scopes.members[scopes.offsets[i] : scopes.offsets[i + 1]]
        for u in scope:
            for v in scope:
                adjacency[u, v >> 6] |= _get_bit_mask(v)
    scores = np.empty(variable_count)
    is_stale = np.ones(variable_count, np.bool_)
    neighbors = np.empty(variable_count, np.int64)
    max_table_size = 1.0
    for rank in range(variable_count):
        # Select the remaining variable v with the lowest score.
        first_candidate = query_count if rank < variable_count - query_count else 0
        v = -1
        for u in range(first_candidate, variable_count):
            if elimination_rank[u] < 0:
                if is_stale[u]:
                    scores[u] = _score_elimination(adjacency, cardinalities, u, neighbors)
                    is_stale[u] = False
                v = u if v < 0 or scores[u] < scores[v] else v

        # Record its clique.
        clique_size = _list_set_bits(adjacency[v], neighbors)
        table_size = 1.0
        for u in neighbors[: min(clique_size, _MAX_CLIQUE_SIZE)]:
            table_size *= cardinalities[u]
        if clique_size > _MAX_CLIQUE_SIZE:
            table_size = 2.0**clique_size
        max_table_size = max(max_table_size, table_size)
        if max_table_size > MAX_TABLE_SIZE:
            return min(max_table_size, _MAX_REPORTED_TABLE_SIZE)
        elimination_rank[v] = rank
        start = cliques.offsets[rank]
        cliques.offsets[rank + 1] = start + clique_size
        clique = cliques.members[start : start + clique_size]
        for i in range(clique_size):
            clique[i] = neighbors[i]

        # Connect its neighbors to each other, and remove it from the graph.
        for u in clique:
            is_stale[u] = True
            added_bits = NO_BITS
            for w in range(adjacency.shape[1]):
                added_bits |= adjacency[v, w] & ~adjacency[u, w]
                adjacency[u, w] |= adjacency[v, w]
            if added_bits:  # a new edge can reduce the fill-in of its endpoints' neighbors
                for neighbor in neighbors[: _list_set_bits(adjacency[u], neighbors)]:
                    is_stale[neighbor] = True
        for u in clique:
            adjacency[u, v >> 6] &= ~_get_bit_mask(v)
    return max_table_size


@inlined
def _get_bit_mask(v: int) -> np.uint64:
    """Return the mask of variable `v` within word ``v >> 6`` of a bit set."""
    return LOWEST_BIT << np.uint64(v & 63)


@inlined
def _list_set_bits(words: np.ndarray, out: np.ndarray) -> int:
    """Write the indices of the set bits to `out` in increasing order, and return their count."""
    count = 0
    for w in range(len(words)):
        word = words[w]
        while word:
            trailing_zero_count = count_set_bits(~word & (word - LOWEST_BIT))
            out[count] = 64 * w + trailing_zero_count
            word &= word - LOWEST_BIT
            count += 1
    return count


@inlined
def _score_elimination(
    adjacency: np.ndarray, cardinalities: np.ndarray, v: int, neighbors: np.ndarray
) -> float:
    """Return the weighted fill-in of eliminating `v`, with ties broken by its table size.

    A fill-in edge weighs the product of its endpoints' cardinalities. `neighbors` is scratch space.
    """
    clique_size = 0
    for word in adjacency[v]:
        clique_size += count_set_bits(word)
    if clique_size > _MAX_CLIQUE_SIZE:
        return _OVERSIZED_CLIQUE_SCORE
    fill_weight = 0.0
    table_size = 1.0
    for i in range(_list_set_bits(adjacency[v], neighbors)):
        a = neighbors[i]
        table_size *= cardinalities[a]
        for b in neighbors[:i]:
            is_adjacent = adjacency[a, b >> 6] & _get_bit_mask(b)
            fill_weight += 0.0 if is_adjacent else cardinalities[a] * cardinalities[b]
    penalty = _OVERSIZED_TABLE_PENALTY if table_size > MAX_TABLE_SIZE else 0.0
    return fill_weight + np.log(table_size) / _TIE_BREAK_DIVISOR + penalty
