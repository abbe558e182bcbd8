"""Rooted forests, stored as arrays."""

from typing import NamedTuple

import numpy as np

from .jit.kernel import kernel

NO_PARENT = -1  # as an index, it selects the extra last entry that many arrays have for the roots
_UNVISITED = -2  # the parent of a variable that the search has not reached
_END_OF_LIST = -1


class Forest(NamedTuple):
    """A rooted forest on the variables 0 … p−1."""

    edges: np.ndarray  #: (edge_count, 2), in the order and direction given
    parent: np.ndarray  #: (p,), −1 at a root
    order: np.ndarray  #: (p,), depth-first preorder: each variable, then all of its descendants

    @property
    def children(self) -> np.ndarray:
        """The child endpoint of each edge."""
        u, v = self.edges.T
        return np.where(self.parent[v] == u, v, u)

    @property
    def families(self) -> np.ndarray:
        """The (p, 2) array of (parent of j, j). A root is listed as its own parent."""
        variables = np.arange(len(self.parent))
        parent_or_self = np.where(self.parent < 0, variables, self.parent)
        return np.column_stack([parent_or_self, variables])

    @property
    def distance_two_pairs(self) -> np.ndarray:
        """The (p, 2) array of (u, j), where u is the previous sibling of j or else its grandparent.

        If j has neither, u is j.
        """
        variables = np.arange(len(self.parent))
        grandparent = self.parent[self.families[:, 0]]
        partner = np.where(grandparent < 0, variables, grandparent)

        sorted_by_parent = np.argsort(self.parent, kind="stable")
        previous = sorted_by_parent[:-1]
        current = sorted_by_parent[1:]
        is_sibling = (self.parent[previous] == self.parent[current]) & (self.parent[previous] >= 0)
        partner[current[is_sibling]] = previous[is_sibling]
        return np.column_stack([partner, variables])

    @property
    def diameter(self) -> int:
        """The number of edges on the longest path."""
        height = np.zeros(len(self.parent), np.int64)
        return _compute_diameter(self.parent, self.order, height)

    def has_edges(self, pairs: np.ndarray) -> np.ndarray:
        """Return whether each row of ``pairs`` is an edge, in either direction."""
        u, v = pairs.T
        return (self.parent[u] == v) | (self.parent[v] == u)


def build_spanning_forest(
    variable_count: int, edges: np.ndarray, roots: np.ndarray | None = None
) -> Forest:
    """Return a spanning forest of the graph with these ``edges``.

    Each component is rooted at its first member in ``roots``, or else at its lowest index. Edges
    that close a cycle are omitted, so the caller can detect a cycle from the number of edges.
    """
    edges = np.ascontiguousarray(edges, dtype=np.int64).reshape(-1, 2)
    root_candidates = np.arange(variable_count)
    if roots is not None:
        root_candidates = np.concatenate([roots, root_candidates])
    parent = np.full(variable_count, _UNVISITED)
    order = np.empty(variable_count, np.int64)
    is_tree_edge = np.zeros(len(edges), bool)
    buffer = np.full(2 * variable_count + edges.size, _END_OF_LIST)
    _search_depth_first(edges.ravel(), root_candidates, parent, order, is_tree_edge, buffer)
    return Forest(edges[is_tree_edge], parent, order)


def build_forest_from_parents(parent: np.ndarray) -> Forest:
    """Return the forest in which variable j has the parent ``parent[j]``, or −1 for none."""
    children = np.flatnonzero(parent >= 0)
    edges = np.column_stack([parent[children], children])
    return build_spanning_forest(len(parent), edges, roots=np.flatnonzero(parent < 0))


@kernel
def _compute_diameter(parent: np.ndarray, order: np.ndarray, height: np.ndarray) -> int:
    """Return the longest path's length, which is the largest sum of two branches of a variable.

    ``height`` is a zeroed buffer for the subtree heights.
    """
    diameter = 0
    for j in order[::-1]:
        if parent[j] >= 0:
            branch_height = height[j] + 1
            diameter = max(diameter, height[parent[j]] + branch_height)
            height[parent[j]] = max(height[parent[j]], branch_height)
    return diameter


@kernel
def _search_depth_first(
    endpoints: np.ndarray,
    root_candidates: np.ndarray,
    parent: np.ndarray,
    order: np.ndarray,
    is_tree_edge: np.ndarray,
    buffer: np.ndarray,
) -> None:
    """Fill ``parent``, ``order`` and ``is_tree_edge`` by a search from each unvisited candidate.

    ``endpoints`` is the flattened edge list. Its entry i is a half-edge of edge ``i >> 1``, whose
    opposite half is entry ``i ^ 1``. ``buffer`` holds the stack and the linked adjacency lists.
    """
    variable_count = len(parent)
    first_half_edge = buffer[:variable_count]
    stack = buffer[variable_count : 2 * variable_count]
    next_half_edge = buffer[2 * variable_count :]
    for half_edge in range(len(endpoints)):
        next_half_edge[half_edge] = first_half_edge[endpoints[half_edge]]
        first_half_edge[endpoints[half_edge]] = half_edge

    visited_count = 0
    for root in root_candidates:
        if parent[root] != _UNVISITED:
            continue
        parent[root] = NO_PARENT
        stack[0] = root
        stack_size = 1
        while stack_size:
            stack_size -= 1
            u = stack[stack_size]
            order[visited_count] = u
            visited_count += 1
            half_edge = first_half_edge[u]
            while half_edge >= 0:
                v = endpoints[half_edge ^ 1]
                if parent[v] == _UNVISITED:
                    parent[v] = u
                    is_tree_edge[half_edge >> 1] = True
                    stack[stack_size] = v
                    stack_size += 1
                half_edge = next_half_edge[half_edge]
