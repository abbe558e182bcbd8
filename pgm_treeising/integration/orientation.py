"""Directing the edges of a forest under constraints on their direction."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ..core.forest import build_spanning_forest
from ..labels.edges import Edge


class SearchConstraints(NamedTuple):
    """Undirected constraints for the learner, and directed ones for orienting its result."""

    required_pairs: list[Edge]
    forbidden_pairs: list[Edge]
    required_parents: dict[Hashable, Hashable]  #: {child: parent}
    forbidden_edges: set[Edge]  #: (parent, child)

    def is_edge_allowed(self, parent: Hashable, child: Hashable) -> bool:
        """Return whether ``parent -> child`` is not forbidden and replaces no required parent."""
        if (parent, child) in self.forbidden_edges:
            return False
        return self.required_parents.get(child, parent) == parent


def orient_edges(
    variables: Sequence[Hashable],
    pairs: np.ndarray,
    constraints: SearchConstraints,
    *,
    root_index: int,
    is_root_fixed: bool,
) -> list[Edge]:
    """Direct a forest away from the roots that violate the fewest constraints.

    Parameters
    ----------
    variables : sequence of hashable
        The name of each variable.
    pairs : ndarray of shape (edge_count, 2)
        The undirected edges, as indices into ``variables``.
    constraints : SearchConstraints
        The constraints to satisfy.
    root_index : int
        The preferred root. Ties go to it, and then to the lowest index.
    is_root_fixed : bool
        Whether ``root_index`` is a root even if another variable violates fewer constraints.

    Returns
    -------
    list of (parent, child)
        Parents precede their children.
    """
    edges = _list_directed_edges(variables, pairs, np.array([root_index]))
    if not constraints.required_parents and not constraints.forbidden_edges:
        return edges
    root_costs = _compute_root_costs(variables, edges, constraints)
    if is_root_fixed:
        root_costs[variables[root_index]] = -np.inf
    is_other_variable = np.arange(len(variables)) != root_index
    root_ranking = np.lexsort((is_other_variable, list(root_costs.values())))
    return _list_directed_edges(variables, pairs, root_ranking)


def find_conflicts(edges: list[Edge], constraints: SearchConstraints) -> list[Edge]:
    """Return the edges that violate a directed constraint and can be excluded.

    Raise ValueError if there are violations, and all of them are required pairs.
    """
    violations = [edge for edge in edges if not constraints.is_edge_allowed(*edge)]
    required_pairs = set(map(frozenset, constraints.required_pairs))
    conflicts = [edge for edge in violations if frozenset(edge) not in required_pairs]
    if violations and not conflicts:
        raise ValueError(
            f"expert_knowledge does not allow the edge {violations[0]!r}, which follows from "
            "root_node and the required edges."
        )
    return conflicts


def _list_directed_edges(
    variables: Sequence[Hashable], pairs: np.ndarray, root_ranking: np.ndarray
) -> list[Edge]:
    """Root each tree at its first variable in ``root_ranking``. Parents precede their children."""
    forest = build_spanning_forest(len(variables), pairs, root_ranking)
    families = forest.families[forest.order]
    return [(variables[parent], variables[child]) for parent, child in families if parent != child]


def _compute_root_costs(
    variables: Sequence[Hashable], edges: list[Edge], constraints: SearchConstraints
) -> dict[Hashable, float]:
    """Return, for each variable, the change in violation cost if it becomes its tree's root."""
    required_pairs = set(map(frozenset, constraints.required_pairs))

    def compute_edge_cost(parent: Hashable, child: Hashable) -> int:
        if constraints.is_edge_allowed(parent, child):
            return 0
        # A required pair cannot be excluded, so it outweighs all other edges together.
        return len(variables) if frozenset((parent, child)) in required_pairs else 1

    # Moving the root from a parent to its child reverses only the edge between them.
    root_costs = dict.fromkeys(variables, 0.0)
    for parent, child in edges:
        reversal_cost = compute_edge_cost(child, parent) - compute_edge_cost(parent, child)
        root_costs[child] = root_costs[parent] + reversal_cost
    root_costs.update(dict.fromkeys(constraints.required_parents, np.inf))
    return root_costs
