"""Conversion of user-supplied edges to a forest over variable indices."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from ..core.forest import Forest, build_spanning_forest
from ..formatting import format_list
from .states import to_python_scalars
from .variables import Labels

Edge = tuple[Hashable, Hashable]

_MAX_LISTED_CYCLE_VARIABLES = 12  # keeps the error for a long cycle within a line or two


def read_edges(edges: Any) -> list[Edge]:
    """Return the validated edges of an iterable of pairs, a networkx graph or a model."""
    is_graph = hasattr(edges, "is_directed")
    edges = edges.edges() if is_graph else getattr(edges, "edges", edges)
    edge_list = edges.tolist() if isinstance(edges, np.ndarray) else list(edges)
    if set(map(type, edge_list)) <= {tuple, list} and set(map(len, edge_list)) <= {2}:
        return edge_list  # fast path, without a Python-level loop
    for edge in edge_list:
        if isinstance(edge, (str, bytes)) or not hasattr(edge, "__len__") or len(edge) != 2:
            raise ValueError(f"an edge must be a pair of variables (u, v), not {edge!r}.")
    return edge_list


def collect_variables(edges: Sequence[Edge], last: Iterable[Hashable] = ()) -> tuple[Hashable, ...]:
    """Return the variables of `edges` and then of `last`, in order of first occurrence.

    The integers 0, ..., p − 1 are sorted instead, so that they match an array's columns.
    """
    endpoints = chain.from_iterable(edges)
    names = to_python_scalars(dict.fromkeys(chain(endpoints, last)))
    indices = range(len(names))
    are_indices = set(map(type, names)) == {int} and set(names) == set(indices)
    return tuple(indices) if are_indices else names


def index_edges(edges: Sequence[Edge], labels: Labels) -> np.ndarray:
    """Return the variable indices of each edge's endpoints, with shape (edges, 2)."""
    endpoints = list(chain.from_iterable(edges))
    try:
        indices = list(map(labels.variable_indices.__getitem__, endpoints))
    except KeyError, TypeError:
        indices = list(map(labels.get_index, endpoints))  # slower, but names the unknown variable
    return np.array(indices, np.int64).reshape(-1, 2)


def deduplicate_edges(edges: np.ndarray) -> np.ndarray:
    """Return each undirected edge once, with the position and direction of its first occurrence."""
    lower_endpoints, upper_endpoints = np.sort(edges).T
    keys = lower_endpoints << 32 | upper_endpoints  # one int64 for each unordered pair
    _, first_indices = np.unique(keys, return_index=True)
    return edges[np.sort(first_indices)]


def build_labeled_forest(
    edges: np.ndarray, labels: Labels, what: str, roots: np.ndarray | None = None
) -> Forest:
    """Return the forest with the given edges, or raise a ValueError that names a cycle.

    Parameters
    ----------
    edges : ndarray of shape (edges, 2)
        Variable indices.
    labels : Labels
    what : str
        The plural noun phrase for `edges` in the error message, such as "the couplings".
    roots : ndarray, optional
        Indices of the variables to use as roots.
    """
    forest = build_spanning_forest(len(labels), edges, roots)
    if len(forest.edges) < len(edges):
        raise ValueError(f"{what} must form a forest, but hold {_describe_cycle(edges, labels)}.")
    return forest


def require_no_collider(directed_edges: np.ndarray, labels: Labels) -> None:
    """Raise ValueError if two of the (parent, child) `directed_edges` have the same child."""
    parent_indices = directed_edges[:, 0]
    child_indices = directed_edges[:, 1]
    collider_indices = np.flatnonzero(np.bincount(child_indices) > 1)
    if len(collider_indices):
        collider_index = collider_indices[0]
        parents = labels.get_names(parent_indices[child_indices == collider_index])
        raise ValueError(
            f"variable {labels.variables[collider_index]!r} is a collider, with the parents "
            f"{format_list(parents)}; in a tree model each variable has at most one."
        )


def _describe_cycle(edges: np.ndarray, labels: Labels) -> str:
    import networkx as nx  # slow to import, and needed only for this error

    cycle = [source for source, *_ in nx.find_cycle(nx.MultiGraph(edges.tolist()))]
    names = format_list(labels.get_names(cycle), _MAX_LISTED_CYCLE_VARIABLES)
    if len(cycle) == 1:
        return f"an edge from {names} to itself"
    if len(cycle) == 2:
        return f"the edge ({names}) twice"
    return f"a cycle through {names}"
