"""Serialization of models to JSON values, in each format version of docs/file-format.md."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..core import Forest, Tree
from ..distributions import MixtureDistribution, TreeDistribution
from ..labels import Labels
from ..labels.edges import build_labeled_forest
from ..labels.states import to_python_scalar
from ..labels.variables import read_declared_states, require_distinct

type JsonObject = dict[str, Any]

TREE_VERSION = 1  # every release can read it
MIXTURE_VERSION = 2

#: The JSON keys of `Document.variables` and `Document.structure` in each format version.
PAYLOAD_KEYS = {TREE_VERSION: ("variables", "edges"), MIXTURE_VERSION: ("variables", "components")}

_ROUNDING_TOLERANCE = 1e-9  # on stored probabilities, whose identities hold only up to rounding


class Document(NamedTuple):
    """The contents of a model file. When read from a file, the lists are not yet validated."""

    version: int
    variables: Any  #: a list with one object for each variable
    structure: Any  #: a list of edges in version 1, or of components in version 2

    @property
    def payload(self) -> tuple[Any, Any]:
        """The values that `PAYLOAD_KEYS` names, and that the checksum covers."""
        return self.variables, self.structure


def serialize_tree(model: TreeDistribution) -> Document:
    """Return the version 1 document of a tree."""
    label_entries = _serialize_labels(model.labels)
    table_entries = _serialize_tables(model.tree)
    variables = [label | table for label, table in zip(label_entries, table_entries)]
    return Document(TREE_VERSION, variables, model.tree.forest.edges.tolist())


def serialize_mixture(model: MixtureDistribution) -> Document:
    """Return the version 2 document of a mixture."""
    components = [
        {
            "log_weight": _encode_log_probability(log_weight),
            "edges": component.tree.forest.edges.tolist(),
            "tables": _serialize_tables(component.tree),
        }
        for log_weight, component in zip(model.log_weights.tolist(), model.components)
    ]
    return Document(MIXTURE_VERSION, _serialize_labels(model.labels), components)


def deserialize_model(document: Document) -> MixtureDistribution:
    """Validate ``document`` and return its model. A tree gives a mixture with one component."""
    if document.version == TREE_VERSION:
        components = [
            {"log_weight": 0.0, "edges": document.structure, "tables": document.variables}
        ]
    else:
        components = document.structure
    labels = _deserialize_labels(document.variables)
    log_weights = np.array(
        [_decode_log_probability(component["log_weight"]) for component in components], float
    )
    weights = _convert_to_probabilities(log_weights)
    if not _is_normalized(weights):
        raise ValueError(f"the component weights sum to {weights.sum():.12g}; expected 1.")
    trees = [
        _deserialize_tree(labels, component["tables"], component["edges"])
        for component in components
    ]
    return MixtureDistribution.from_trees(labels, trees, log_weights)


def _serialize_labels(labels: Labels) -> list[JsonObject]:
    return [
        {
            "name": _encode_label(name, "the variable name"),
            "states": [_encode_label(state, f"{name!r}'s state") for state in states],
        }
        for name, states in zip(labels.variables, labels.states)
    ]


def _serialize_tables(tree: Tree) -> list[JsonObject]:
    return [
        {
            "parent": None if parent < 0 else parent,
            "log_table": [list(map(_encode_log_probability, row)) for row in log_table],
        }
        for parent, log_table in zip(tree.forest.parent.tolist(), tree.log_table.tolist())
    ]


def _deserialize_labels(entries: list[JsonObject]) -> Labels:
    names = [_decode_label(entry["name"]) for entry in entries]
    if not names:
        raise ValueError('"variables" is empty.')
    require_distinct(names, "variable")
    states = {name: _decode_label(entry["states"]) for name, entry in zip(names, entries)}
    return Labels(names, read_declared_states(states, names))  # type: ignore[arg-type]


def _deserialize_tree(labels: Labels, tables: list[JsonObject], edges: list[list[int]]) -> Tree:
    """Return the validated tree with one entry of ``tables`` for each variable."""
    if len(tables) != len(labels):
        raise ValueError(
            f"expected {len(labels)} tables, one for each variable, got {len(tables)}."
        )
    forest = _deserialize_forest(labels, tables, edges)
    log_values = [
        [_decode_log_probability(value) for row in table["log_table"] for value in row]
        for table in tables
    ]
    log_table = np.array(log_values, float).reshape(len(labels), 2, 2)
    _validate_tables(labels, forest, _convert_to_probabilities(log_table))
    return Tree(forest, log_table)


def _deserialize_forest(labels: Labels, tables: list[JsonObject], edges: list[list[int]]) -> Forest:
    """Return the forest of ``edges``, which must agree with the parents in ``tables``."""
    parent = np.array([-1 if table["parent"] is None else table["parent"] for table in tables])
    edge_indices = np.array(edges, np.int64).reshape(-1, 2)
    is_out_of_range = (edge_indices < 0) | (edge_indices >= len(labels))
    if is_out_of_range.any():
        raise ValueError(
            f'"edges" contains the variable index {edge_indices[is_out_of_range][0]}; expected 0 '
            f"to {len(labels) - 1}."
        )
    roots = np.flatnonzero(parent < 0)
    forest = build_labeled_forest(edge_indices, labels, "its edges", roots)
    if not np.array_equal(forest.parent, parent):
        raise ValueError('the "parent" entries are inconsistent with "edges".')
    return forest


def _validate_tables(labels: Labels, forest: Forest, probabilities: np.ndarray) -> None:
    """Raise ``ValueError`` unless each ``probabilities[j]`` is a valid table P(x_j | parent)."""
    is_normalized = _is_normalized(probabilities).all(axis=1)
    if not is_normalized.all():
        name = labels.variables[is_normalized.argmin()]
        raise ValueError(f"the table of {name!r} has a row that does not sum to 1.")
    row_differences = abs(probabilities[:, 0] - probabilities[:, 1]).max(axis=1)
    is_invalid_root = (forest.parent < 0) & (row_differences >= _ROUNDING_TOLERANCE)
    if is_invalid_root.any():
        name = labels.variables[is_invalid_root.argmax()]
        raise ValueError(f"{name!r} has no parent, but the two rows of its table differ.")


def _convert_to_probabilities(log_values: np.ndarray) -> np.ndarray:
    """Return exp(``log_values``). Clipping avoids overflow, and keeps invalid values above 1."""
    return np.exp(log_values.clip(max=1))


def _is_normalized(probabilities: np.ndarray) -> np.ndarray:
    """Return whether ``probabilities`` sums to 1 along its last axis."""
    return abs(probabilities.sum(axis=-1) - 1) < _ROUNDING_TOLERANCE


def _encode_log_probability(value: float) -> float | None:
    """Return ``value``, or None for −inf, which JSON cannot represent."""
    return value if value > -math.inf else None


def _decode_log_probability(value: float | None) -> float:
    return -math.inf if value is None else value


def _encode_label(label: Any, description: str) -> Any:
    """Return a variable name or state as a JSON value. ``description`` names it in the error."""
    label = to_python_scalar(label)
    if type(label) is tuple:
        return [_encode_label(item, description) for item in label]
    is_finite_float = type(label) is float and math.isfinite(label)
    if label is None or type(label) in (str, int, bool) or is_finite_float:
        return label
    raise ValueError(
        f"cannot save {description} {label!r}: the file format supports strings, integers, "
        f"booleans, finite floats, None and tuples of these, not {type(label).__name__}. Use "
        "relabel() first."
    )


def _decode_label(label: Any) -> Any:
    return tuple(map(_decode_label, label)) if isinstance(label, list) else label
