"""Conditional independence in a tree model.

Graph separation is not sufficient in two cases. The endpoints of an edge may be independent. An
edge may also be *deterministic*: each endpoint determines the other, so observing one observes
both. The variables that deterministic edges connect form an *equivalence class*.
"""

from typing import NamedTuple

import numpy as np

from ..forest import build_spanning_forest
from ..tree import Tree, compute_log_family_joints

# A log odds ratio within these tolerances of zero is attributed to rounding error.
_RELATIVE_TOLERANCE = 1e-15
_ABSOLUTE_TOLERANCE = 1e-13


class _DependenceGraph(NamedTuple):
    edges: np.ndarray  #: (edge_count, 2): the edges whose endpoints are dependent
    is_deterministic: np.ndarray  #: (edge_count,)
    class_labels: np.ndarray  #: (p,): each variable's equivalence class


def find_connected_components(variable_count: int, edges: np.ndarray) -> np.ndarray:
    """Return the label of each variable's connected component, numbered from 1."""
    _, parent, order = build_spanning_forest(variable_count, edges)
    component_labels = np.empty(variable_count, np.int64)
    component_labels[order] = np.cumsum(parent[order] < 0)
    return component_labels


def is_separated(tree: Tree, a: np.ndarray, b: np.ndarray, given: np.ndarray) -> bool:
    """Return whether the variables ``a`` are independent of ``b``, conditional on ``given``."""
    edges, _, class_labels = _build_dependence_graph(tree)
    is_observed = np.isin(class_labels, class_labels[given])
    is_blocked = is_observed[edges].any(axis=1)
    component_labels = find_connected_components(len(is_observed), edges[~is_blocked])
    return not np.isin(component_labels[a], component_labels[b]).any()


def find_conditionally_dependent_pairs(tree: Tree) -> np.ndarray:
    """Return the pairs that are dependent given all other variables.

    These are the dependent edges of which neither endpoint is determined by a third variable.
    """
    edges, is_deterministic, _ = _build_dependence_graph(tree)
    deterministic_endpoints = edges[is_deterministic].ravel()
    deterministic_degree = np.bincount(deterministic_endpoints, minlength=len(tree.log_table))
    # A deterministic edge contributes 1 to the degree of both of its endpoints.
    return edges[deterministic_degree[edges].sum(axis=1) == 2 * is_deterministic]


def is_global_markov(tree: Tree, graph_edges: np.ndarray) -> bool:
    """Return whether ``tree`` has the global Markov property with respect to a graph.

    The graph must connect each equivalence class internally, and join every two adjacent classes.
    """
    edges, is_deterministic, class_labels = _build_dependence_graph(tree)
    variable_count = len(class_labels)
    graph_class_pairs = np.sort(class_labels[graph_edges])
    is_within_class = graph_class_pairs[:, 0] == graph_class_pairs[:, 1]
    component_labels = find_connected_components(variable_count, graph_edges[is_within_class])
    are_classes_connected = component_labels.max() == class_labels.max()

    required_class_pairs = np.sort(class_labels[edges[~is_deterministic]])
    strides = [variable_count + 1, 1]  # encode a pair of labels as one integer
    is_joined = np.isin(required_class_pairs @ strides, graph_class_pairs @ strides)
    return bool(are_classes_connected and is_joined.all())


def _build_dependence_graph(tree: Tree) -> _DependenceGraph:
    """Classify the edges of ``tree`` as independent (omitted), dependent or deterministic."""
    log_edge_joints = compute_log_family_joints(tree)[tree.forest.children]
    (t00, t01), (t10, t11) = log_edge_joints.transpose(1, 2, 0)
    is_dependent = ~np.isclose(
        t00 + t11, t01 + t10, rtol=_RELATIVE_TOLERANCE, atol=_ABSOLUTE_TOLERANCE
    )
    has_zero_diagonal = np.isinf(np.minimum(np.maximum(t00, t11), np.maximum(t01, t10)))
    edges = tree.forest.edges[is_dependent]
    is_deterministic = has_zero_diagonal[is_dependent]
    class_labels = find_connected_components(len(tree.log_table), edges[is_deterministic])
    return _DependenceGraph(edges, is_deterministic, class_labels)
