"""Conversion between trees and named parameters: couplings and fields, or moments."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..core import Forest
from ..core.tree import (
    SPIN_VALUES,
    Tree,
    ZeroProbabilityError,
    build_tree_from_joints,
    build_tree_from_parameters,
    compute_log,
    compute_spin_parameters,
)
from ..distributions import TreeDistribution
from ..labels import Labels
from ..labels.edges import Edge, build_labeled_forest, collect_variables, index_edges, read_edges
from ..labels.states import to_python_scalar, to_python_scalars
from ..labels.variables import find_similar_name, read_declared_states, require_distinct

SPIN_STATES = (-1, 1)

# Moments on the boundary of the feasible region can round to a slightly negative probability.
_FEASIBILITY_TOLERANCE = 1e-12


class FrozenMapping[Key, Value](Mapping[Key, Value]):
    """An immutable mapping that, unlike ``types.MappingProxyType``, can be pickled."""

    def __init__(self, items: Iterable[tuple[Key, Value]]) -> None:
        self._items = dict(items)  # stored pickles depend on this attribute's name

    def __getitem__(self, key: Key) -> Value:
        return self._items[key]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(self._items)


class EdgeValues(FrozenMapping[Edge, float]):
    """An immutable mapping from undirected edges to values: (u, v) and (v, u) are the same key."""

    def __getitem__(self, edge: Edge) -> float:
        is_reversed = isinstance(edge, tuple) and edge[::-1] in self._items
        return self._items[edge[::-1] if is_reversed else edge]


class IsingParameters(NamedTuple):
    """The parameters of P(x) = exp(Σ θ_uv x_u x_v + Σ θ_u x_u − ln Z), by variable name."""

    couplings: EdgeValues
    fields: FrozenMapping[Hashable, float]
    log_partition: float


def get_named_edges(labels: Labels, forest: Forest) -> tuple[Edge, ...]:
    """Return the edges of ``forest`` as pairs of variable names."""
    first_indices, second_indices = forest.edges.T.tolist()
    return tuple(zip(labels.get_names(first_indices), labels.get_names(second_indices)))


def compute_named_parameters(labels: Labels, tree: Tree) -> IsingParameters:
    """Return the couplings, fields and log partition function of ``tree``."""
    couplings, fields, log_partition = compute_spin_parameters(tree)
    return IsingParameters(
        couplings=EdgeValues(zip(get_named_edges(labels, tree.forest), couplings.tolist())),
        fields=FrozenMapping(zip(labels.variables, fields.tolist())),
        log_partition=log_partition,
    )


def build_from_couplings(
    couplings: Mapping[Edge, float],
    fields: Mapping[Hashable, float] | None,
    variables: Iterable[Hashable] | None,
    states: Any,
) -> TreeDistribution:
    """Return the distribution that the arguments of `TreeIsing` describe."""
    labels, forest, coupling_array, field_array = _read_parameters(
        couplings, fields, variables, states, edge_term="coupling", variable_term="field"
    )
    try:
        tree = build_tree_from_parameters(forest, coupling_array, field_array)
    except ZeroProbabilityError as error:
        raise ValueError(
            "the infinite couplings and fields contradict each other: they exclude both states of "
            f"{labels.variables[error.variable]!r}."
        ) from None
    return TreeDistribution(labels, tree)


def build_from_moments(
    correlations: Mapping[Edge, float],
    means: Mapping[Hashable, float] | None,
    variables: Iterable[Hashable] | None,
    states: Any,
) -> TreeDistribution:
    """Return the distribution that the arguments of `TreeIsing.from_correlations` describe.

    The joint of a parent u and its child v is P(a, b) = (1 + a E[x_u] + b E[x_v] + ab E[x_u x_v])
    / 4 for spins a and b. A root is treated as its own parent, with the correlation 1.
    """
    labels, forest, edge_correlations, child_means = _read_parameters(
        correlations, means, variables, states, edge_term="correlation", variable_term="mean"
    )
    if abs(child_means).max() > 1:
        index = abs(child_means).argmax()
        raise ValueError(
            f"the mean of {labels.variables[index]!r} is {child_means[index]}, outside [-1, 1]."
        )
    parent_means = child_means[forest.families[:, 0]]
    parent_correlations = np.ones(len(labels))
    parent_correlations[forest.children] = edge_correlations

    correlation_terms = parent_correlations[:, None, None] * np.outer(SPIN_VALUES, SPIN_VALUES)
    parent_terms = parent_means[:, None, None] * SPIN_VALUES[:, None]
    child_terms = child_means[:, None, None] * SPIN_VALUES
    unnormalized_joints = (1 + correlation_terms) + (parent_terms + child_terms)
    if not unnormalized_joints.min() >= -_FEASIBILITY_TOLERANCE:  # also true for NaN
        child = unnormalized_joints.min(axis=(1, 2)).argmin()
        edge = labels.get_names(forest.edges[(forest.children == child).argmax()])
        lower_bound = abs(parent_means[child] + child_means[child]) - 1
        upper_bound = 1 - abs(parent_means[child] - child_means[child])
        raise ValueError(
            f"the correlation of {edge!r} is {parent_correlations[child]}, but given their means "
            f"it must lie in [{lower_bound:.6g}, {upper_bound:.6g}]."
        )
    log_joints = compute_log(unnormalized_joints.clip(min=0))
    return TreeDistribution(labels, build_tree_from_joints(forest, log_joints))


def _read_parameters(
    edge_values: Mapping[Edge, float],
    variable_values: Mapping[Hashable, float] | None,
    variables: Iterable[Hashable] | None,
    states: Any,
    *,
    edge_term: str,
    variable_term: str,
) -> tuple[Labels, Forest, np.ndarray, np.ndarray]:
    """Return the labels, the forest, and arrays of the values of its edges and of its variables.

    ``edge_term`` and ``variable_term`` are what error messages call these values.
    """
    edge_values = _convert_to_dict(edge_values, f"{edge_term}s", "{(u, v): value}")
    variable_values = _convert_to_dict(variable_values, f"{variable_term}s", "{variable: value}")
    edges = read_edges(edge_values)
    if variables is None:
        _reject_misspelled_names(edges, variable_values, variable_term)
        variables = collect_variables(edges, last=variable_values)
    names = to_python_scalars(variables)
    require_distinct(names, "variable")
    if not names:
        raise ValueError("a model must have at least one variable.")
    declared_states = read_declared_states(states, names)
    labels = Labels(names, (pair or SPIN_STATES for pair in declared_states))
    forest = build_labeled_forest(index_edges(edges, labels), labels, f"the {edge_term}s' edges")

    given_values = _convert_to_floats(variable_values, variable_term)
    variable_array = np.zeros(len(labels))
    variable_array[labels.get_indices(list(variable_values))] = given_values
    return labels, forest, _convert_to_floats(edge_values, edge_term), variable_array


def _reject_misspelled_names(edges: list[Edge], names: Iterable[Hashable], term: str) -> None:
    """Raise ``ValueError`` if one of ``names`` is in no edge but resembles a variable that is."""
    edge_variables = set(collect_variables(edges))
    isolated_variables = (name for name in names if name not in edge_variables)
    similar_pair = find_similar_name(edge_variables, isolated_variables)
    if similar_pair is not None:
        edge_variable, isolated_variable = similar_pair
        raise ValueError(
            f"the {term} of {isolated_variable!r} may be intended for {edge_variable!r}. If these "
            "are different variables, list all variables in variables=."
        )


def _convert_to_dict(
    values: Mapping[Any, float] | None, parameter_name: str, expected_form: str
) -> dict[Any, float]:
    """Return a mapping or Series as a dict, and None as an empty dict."""
    if values is None:
        return {}
    if not hasattr(values, "items"):
        raise TypeError(f"{parameter_name} must be {expected_form}, not {type(values).__name__}.")
    return dict(values.items())


def _convert_to_floats(values: Mapping[Any, Any], term: str) -> np.ndarray:
    """Return the values as an array, or raise ``ValueError`` for NaN or a non-number."""
    for key, value in values.items():
        is_real = isinstance(value, (float, Real))  # float first, because the ABC check is slow
        if not is_real or value != value:
            raise ValueError(
                f"the {term} of {key!r} must be a number, not {to_python_scalar(value)!r}."
            )
    return np.fromiter(values.values(), float, count=len(values))
