"""Translation of pgmpy's ``ExpertKnowledge`` into the constraints of a structure search."""

from collections.abc import Hashable, Iterable
from typing import Any

from pgmpy.causal_discovery import ExpertKnowledge

from pgm_treeising.integration.graphs import Edge, read_edge_tuples
from pgm_treeising.integration.orientation import SearchConstraints


def read_search_constraints(
    columns: Iterable[Hashable],
    *,
    required: Any,
    forbidden: Any,
    expert_knowledge: ExpertKnowledge | None,
    root_node: Hashable | None,
    class_node: Hashable | None,
) -> SearchConstraints:
    """Validate and combine these parameters of `ChowLiuSearch`, for a table with ``columns``."""
    required_edges, forbidden_edges = _read_expert_knowledge(expert_knowledge, columns)
    forbidden_edge_set = set(forbidden_edges)
    for edge in required_edges:
        if edge in forbidden_edge_set:
            raise ValueError(f"expert_knowledge both requires and forbids the edge {edge!r}.")
    required_parents = _collect_required_parents(required_edges, root_node, class_node)
    for parent, child in forbidden_edges:
        if parent == class_node:
            raise ValueError(
                f"expert_knowledge forbids the edge {(parent, child)!r}, but class_node is a "
                "parent of every feature."
            )
    required_pairs = [] if required is None else read_edge_tuples(required)
    required_pairs += [(parent, child) for child, parent in required_parents.items()]
    forbidden_pairs = [] if forbidden is None else read_edge_tuples(forbidden)
    forbidden_pairs += [(u, v) for u, v in forbidden_edges if (v, u) in forbidden_edge_set]
    return SearchConstraints(required_pairs, forbidden_pairs, required_parents, forbidden_edge_set)


def _read_expert_knowledge(
    knowledge: ExpertKnowledge | None, columns: Iterable[Hashable]
) -> tuple[list[Edge], list[Edge]]:
    """Validate ``knowledge`` and return its required and forbidden directed edges."""
    if knowledge is None:
        return [], []
    if not isinstance(knowledge, ExpertKnowledge):
        raise TypeError(
            f"expert_knowledge must be a pgmpy ExpertKnowledge, got {type(knowledge).__name__}."
        )
    for name in ("temporal_order", "search_space", "root_nodes"):
        # pgmpy 1.1.2 has no root_nodes, and stores an unset temporal_order as [[]].
        value = getattr(knowledge, name, None)
        if value and value != [[]]:
            raise ValueError(
                f"expert_knowledge supports only required_edges and forbidden_edges, got {name}."
            )
    # Sorted because the iteration order of a set of strings varies between processes.
    required_edges = sorted(read_edge_tuples(knowledge.required_edges), key=repr)
    forbidden_edges = sorted(read_edge_tuples(knowledge.forbidden_edges), key=repr)
    names = {name for edge in required_edges + forbidden_edges for name in edge}
    unknown_names = names.difference(columns)
    if unknown_names:
        raise ValueError(
            f"expert_knowledge names {min(unknown_names, key=repr)!r}, but X has no such column."
        )
    return required_edges, forbidden_edges


def _collect_required_parents(
    required_edges: list[Edge], root_node: Hashable | None, class_node: Hashable | None
) -> dict[Hashable, Hashable]:
    """Return ``{child: parent}``. Raise ValueError for edges that no directed forest can have."""
    required_parents: dict[Hashable, Hashable] = {}
    for edge in required_edges:
        parent, child = edge
        if parent == class_node:
            continue  # class_node is a parent of every feature
        if child in (root_node, class_node):
            raise ValueError(
                f"expert_knowledge requires the edge {edge!r}, which points into root_node or "
                "class_node."
            )
        if required_parents.get(parent) == child:
            raise ValueError(f"expert_knowledge requires the edge {edge!r} in both directions.")
        if required_parents.setdefault(child, parent) != parent:
            raise ValueError(
                f"expert_knowledge requires the parents {required_parents[child]!r} and "
                f"{parent!r} for {child!r}, but a variable in a tree has at most one."
            )
    return required_parents
