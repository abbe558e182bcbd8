"""Conditional independence, and the Markov properties that relate it to an undirected graph."""

import math
from collections.abc import Hashable, Iterable, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from ..core.inference import separation
from ..distributions import Distribution, ModelLike, TreeDistribution, read_model
from ..labels import Labels, require_distinct
from ..labels.edges import index_edges, read_edges
from ..limits import MAX_ENUMERATED, MAX_ENUMERATED_WITH_ZEROS, validate_table_size

__all__ = [
    "independence_graph",
    "is_global_markov",
    "is_independent",
    "is_pairwise_markov",
    "precision_graph",
]

_SIZE_LIMIT_ADVICE = "Only a tree model may be larger."
_INDEPENDENCE_TOLERANCE = 1e-9  # relative; allows for rounding in conditional probabilities
_MIN_EIGENVALUE_RATIO = 1e-12  # below this, a correlation matrix is numerically singular
_INVERSION_TOLERANCE = 1e-14  # rounding error of an inverse, per unit of condition number

Variables = Hashable | Iterable[Hashable]


def is_independent(dist: ModelLike, a: Variables, b: Variables, given: Variables = ()) -> bool:
    """Return whether `a` and `b` are conditionally independent given `given`.

    Parameters
    ----------
    dist : ModelLike
        A `TreeIsing` of any size, or a small discrete pgmpy network or joint factor.
    a, b : hashable or list
        Each is a variable or a non-empty list of variables.
    given : hashable or list, default=()
        The conditioning variables. `a`, `b` and `given` must be disjoint.

    Returns
    -------
    bool

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, markov
    >>> chain = TreeIsing({("rain", "wet"): 1.0, ("wet", "slip"): 0.5})
    >>> markov.is_independent(chain, "rain", "slip", given=["wet"])
    True
    """
    model = read_model(dist)
    labels = model.labels
    a_indices = labels.get_nonempty_indices(a)
    b_indices = labels.get_nonempty_indices(b)
    given_indices = labels.get_indices(given)
    subset = np.concatenate([a_indices, b_indices, given_indices]).tolist()
    require_distinct(labels.get_names(subset), "variable")
    if isinstance(model, TreeDistribution):
        return separation.is_separated(model.tree, a_indices, b_indices, given_indices)
    a_axes = range(len(a_indices))
    b_axes = range(len(a_indices), len(a_indices) + len(b_indices))
    return _are_axes_independent(model.compute_joint(subset), [a_axes, b_axes])


def independence_graph(dist: ModelLike) -> Any:
    """Return the graph of the pairs that are dependent given all other variables.

    Parameters
    ----------
    dist : ModelLike
        A `TreeIsing` of any size, or a small discrete pgmpy network or joint factor.

    Returns
    -------
    networkx.Graph
        One node for each variable, and one edge for each conditionally dependent pair.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, markov
    >>> chain = TreeIsing({("rain", "wet"): 1.0, ("wet", "slip"): 0.5})
    >>> list(markov.independence_graph(chain).edges)
    [('rain', 'wet'), ('wet', 'slip')]
    """
    model = read_model(dist)
    return _build_graph(model.labels, _find_dependent_pairs(model))


def is_pairwise_markov(dist: ModelLike, graph: Any) -> bool:
    """Return whether each non-adjacent pair in `graph` is independent given all other variables.

    Parameters
    ----------
    dist : ModelLike
        A `TreeIsing` of any size, or a small discrete pgmpy network or joint factor.
    graph : networkx.Graph or list of pairs
        An undirected graph on the variables of `dist`, or its edges.

    Returns
    -------
    bool

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, markov
    >>> chain = TreeIsing({("rain", "wet"): 1.0, ("wet", "slip"): 0.5})
    >>> markov.is_pairwise_markov(chain, [("rain", "wet"), ("rain", "slip")])
    False
    """
    model = read_model(dist)
    return _has_pairwise_property(model, _read_undirected_edges(graph, model.labels))


def is_global_markov(dist: ModelLike, graph: Any) -> bool:
    """Return whether separation in `graph` always implies conditional independence in `dist`.

    Parameters
    ----------
    dist : ModelLike
        A `TreeIsing` of any size, or a small discrete pgmpy network or joint factor.
    graph : networkx.Graph or list of pairs
        An undirected graph on the variables of `dist`, or its edges.

    Returns
    -------
    bool

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, markov
    >>> chain = TreeIsing({("rain", "wet"): 1.0, ("wet", "slip"): 0.5})
    >>> markov.is_global_markov(chain, chain.edges)
    True
    """
    model = read_model(dist)
    edges = _read_undirected_edges(graph, model.labels)
    if isinstance(model, TreeDistribution):
        return separation.is_global_markov(model.tree, edges)
    joint = _compute_full_joint(model)
    if joint.all():  # the properties are then equivalent, by the Hammersley-Clifford theorem
        return _has_pairwise_property(model, edges)
    advice = f"This table has zeros. {_SIZE_LIMIT_ADVICE}"
    validate_table_size(joint.size, MAX_ENUMERATED_WITH_ZEROS, advice)
    # Given each subset of the variables, the remaining connected components must be independent.
    for is_free in map(np.array, product([True, False], repeat=joint.ndim)):
        free_edges = edges[is_free[edges].all(axis=1)]
        component_ids = separation.find_connected_components(joint.ndim, free_edges)
        components = [
            np.flatnonzero(component_ids == component_id).tolist()
            for component_id in np.unique(component_ids[is_free])
        ]
        if len(components) > 1 and not _are_axes_independent(joint, components):
            return False
    return True


def precision_graph(covariance: Any, *, tolerance: float | None = None) -> Any:
    """Return a Gaussian's independence graph: the non-zero entries of its precision matrix.

    Parameters
    ----------
    covariance : array-like or pandas.DataFrame
        A symmetric positive definite matrix. The columns of a DataFrame name the variables.
    tolerance : float, optional
        Partial correlations up to this absolute value count as zero. The default allows only for
        rounding error, so increase it for a covariance that was estimated from data.

    Returns
    -------
    networkx.Graph
        One node for each variable. Each edge has the attribute ``partial_correlation``.

    Raises
    ------
    ValueError
        If `covariance` is not square, finite, symmetric and positive definite.

    Examples
    --------
    >>> from pgm_treeising import markov
    >>> list(markov.precision_graph([[1, 1, 1], [1, 2, 2], [1, 2, 3]]).edges)
    [(0, 1), (1, 2)]
    """
    if tolerance is not None and not 0 <= tolerance < 1:
        raise ValueError(f"tolerance must lie in [0, 1), not {tolerance!r}.")
    names, correlation = _read_correlation_matrix(covariance)
    eigenvalues = np.linalg.eigvalsh(correlation)
    min_eigenvalue = eigenvalues[0]
    max_eigenvalue = eigenvalues[-1]
    if min_eigenvalue <= _MIN_EIGENVALUE_RATIO * max_eigenvalue:
        raise ValueError(
            "covariance must be positive definite, but the smallest eigenvalue of its correlation "
            f"matrix is {min_eigenvalue:.3g}."
        )
    if tolerance is None:
        tolerance = _INVERSION_TOLERANCE * max_eigenvalue / min_eigenvalue
    partial_correlations = -_scale_to_unit_diagonal(np.linalg.inv(correlation))
    pairs = np.argwhere(np.triu(abs(partial_correlations) > tolerance, k=1)).tolist()
    graph = _build_graph(Labels(names, ()), pairs)
    for u, v in pairs:
        graph.edges[names[u], names[v]]["partial_correlation"] = float(partial_correlations[u, v])
    return graph


def _read_correlation_matrix(covariance: Any) -> tuple[list[Hashable], np.ndarray]:
    """Validate `covariance`, and return its variable names and its correlation matrix."""
    frame = pd.DataFrame(covariance)
    names = frame.columns.tolist()
    require_distinct(names, "variable")
    if len(frame) == len(names) and set(frame.index) == set(names):
        frame = frame.loc[names]  # order the rows like the columns
    matrix = frame.to_numpy(float)
    if not names or len(matrix) != len(names):
        raise ValueError(f"covariance must be square and non-empty, not of shape {matrix.shape}.")
    is_finite = np.isfinite(matrix)
    if not is_finite.all():
        raise ValueError(f"covariance must be finite, but contains {matrix[~is_finite][0]}.")
    variances = matrix.diagonal()
    if variances.min() <= 0:
        name = names[variances.argmin()]
        raise ValueError(f"the variance of {name!r} must be positive, not {variances.min():g}.")
    correlation = _scale_to_unit_diagonal(matrix)
    asymmetric_pairs = np.argwhere(~np.isclose(correlation, correlation.T))
    if len(asymmetric_pairs):
        u, v = asymmetric_pairs[0]
        raise ValueError(
            f"covariance must be symmetric, but has {matrix[u, v]:g} and {matrix[v, u]:g} for the "
            f"pair ({names[u]!r}, {names[v]!r})."
        )
    return names, correlation


def _scale_to_unit_diagonal(matrix: np.ndarray) -> np.ndarray:
    """Return the matrix with entries M_uv / √(M_uu M_vv)."""
    scales = np.sqrt(matrix.diagonal())
    return matrix / np.outer(scales, scales)


def _has_pairwise_property(model: Distribution, edges: np.ndarray) -> bool:
    """Return whether `edges` contains every conditionally dependent pair."""
    dependent_pairs = set(map(frozenset, _find_dependent_pairs(model)))
    return dependent_pairs <= set(map(frozenset, edges.tolist()))


def _find_dependent_pairs(model: Distribution) -> Sequence[Sequence[int]]:
    """Return the index pairs that are dependent given all other variables."""
    if isinstance(model, TreeDistribution):
        return separation.find_conditionally_dependent_pairs(model.tree).tolist()
    joint = _compute_full_joint(model)
    pairs = combinations(range(joint.ndim), 2)
    return [(u, v) for u, v in pairs if not _are_axes_independent(joint, [[u], [v]])]


def _are_axes_independent(joint: np.ndarray, axis_groups: Sequence[Sequence[int]]) -> bool:
    """Return whether the groups of axes of `joint` are mutually independent given the others."""
    grouped_axes = [axis for group in axis_groups for axis in group]
    group_sizes = [math.prod(joint.shape[axis] for axis in group) for group in axis_groups]
    # One axis for each group, and a last axis for the joint state of the conditioning variables.
    table = np.moveaxis(joint, grouped_axes, range(len(grouped_axes))).reshape(*group_sizes, -1)
    group_axes = range(len(axis_groups))
    evidence_probabilities = table.sum(axis=tuple(group_axes))
    conditional = table / np.where(evidence_probabilities > 0, evidence_probabilities, 1.0)
    marginals = (
        conditional.sum(axis=tuple(set(group_axes) - {axis}), keepdims=True) for axis in group_axes
    )
    deviations = abs(conditional - math.prod(marginals))
    return bool((deviations <= _INDEPENDENCE_TOLERANCE * conditional).all())


def _compute_full_joint(model: Distribution) -> np.ndarray:
    """Return the joint table of all variables. Raise `TooWide` if it is too large."""
    validate_table_size(math.prod(model.labels.cardinalities), MAX_ENUMERATED, _SIZE_LIMIT_ADVICE)
    return model.compute_joint(range(len(model.labels)))


def _read_undirected_edges(graph: Any, labels: Labels) -> np.ndarray:
    """Return the edges of a networkx graph or an edge list as variable indices: (edge_count, 2)."""
    if hasattr(graph, "is_directed"):
        if graph.is_directed():
            raise ValueError(
                f"graph must be undirected, not a {type(graph).__name__}. Moralize it first."
            )
        labels.get_indices(list(graph.nodes))  # raises for an unknown node, even an isolated one
    return index_edges(read_edges(graph), labels)


def _build_graph(labels: Labels, pairs: Iterable[Sequence[int]]) -> Any:
    """Return the networkx graph on the variable names, with an edge for each index pair."""
    import networkx as nx

    graph = nx.empty_graph(list(labels.variables))
    graph.add_edges_from(map(labels.get_names, pairs))
    return graph
