"""Users' trees and edge lists, as plain Python values."""

from collections.abc import Hashable
from typing import Any

from ..labels.edges import Edge, read_edges
from ..learn.arguments import read_tree


def read_edge_tuples(edges: Any) -> list[Edge]:
    """Return the edges of an edge list, an array, a graph or a model as ``(u, v)`` tuples."""
    return [(u, v) for u, v in read_edges(edges)]


def read_nodes_and_edges(tree: Any) -> tuple[tuple[Hashable, ...], list[Edge]]:
    """Validate the ``tree`` argument of a learner, and return its nodes and distinct edges."""
    named_forest = read_tree(tree)
    nodes = named_forest.variables
    edges = [(nodes[u], nodes[v]) for u, v in named_forest.forest.edges.tolist()]
    return nodes, edges
