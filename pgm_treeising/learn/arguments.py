"""Validation of the ``fields``, ``smoothing`` and ``tree`` arguments that the learners share."""

from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..core.forest import Forest, build_spanning_forest
from ..data import Table
from ..distributions import read_tree_model
from ..formatting import format_list
from ..labels import Labels
from ..labels.edges import (
    build_labeled_forest,
    collect_variables,
    deduplicate_edges,
    index_edges,
    read_edges,
    require_no_collider,
)
from ..model import TreeIsing
from ..validation import validate_bool


class NamedForest(NamedTuple):
    """A forest and the name of each of its variables."""

    variables: tuple[Hashable, ...]
    forest: Forest


def validate_fit_options(fields: object, smoothing: object) -> None:
    """Raise a ValueError if ``fields`` or ``smoothing`` is invalid."""
    validate_bool("fields", fields)
    is_valid_number = isinstance(smoothing, Real) and 0 <= float(smoothing) < np.inf
    is_auto = isinstance(smoothing, str) and smoothing == "auto"
    if not is_valid_number and not is_auto:
        raise ValueError(f'smoothing must be "auto" or a finite number ≥ 0, not {smoothing!r}.')


def read_tree(tree: Any, data: Any = None, latents: tuple[Hashable, ...] = ()) -> NamedForest:
    """Return a learner's ``tree`` argument as a `NamedForest`.

    Parameters
    ----------
    tree : list of edges, networkx graph, pgmpy network or TreeIsing
        A directed graph keeps its directions, and a `TreeIsing` keeps its variable order.
    data : optional
        If it names all of the variables, they are sorted in its order.
    latents : tuple of variables
        The latent variables, which come last.
    """
    if isinstance(tree, NamedForest):
        return tree
    if isinstance(tree, TreeIsing) and latents:
        tree = tree.to_networkx()
    if isinstance(tree, TreeIsing):
        return NamedForest(tree.variables, read_tree_model(tree).tree.forest)
    is_graph = hasattr(tree, "is_directed")
    if not is_graph and (isinstance(tree, (str, Mapping)) or not isinstance(tree, Iterable)):
        raise TypeError(
            "tree must be a list of edges, a networkx graph, a pgmpy network or a TreeIsing, not "
            f"{type(tree).__name__}."
        )
    named_edges = read_edges(tree)
    variables = collect_variables([], tree.nodes) if is_graph else collect_variables(named_edges)
    if latents:
        Labels(variables, ()).get_indices(list(latents))  # raises for a name not in the tree
        variables = collect_variables([], (name for name in variables if name not in latents))
    labels = Labels(_sort_by_column_order(variables, data) + latents, ())
    edges = index_edges(named_edges, labels)
    roots = None
    if is_graph and tree.is_directed():
        require_no_collider(edges, labels)
        roots = np.setdiff1d(np.arange(len(labels)), edges[:, 1])
    forest = build_spanning_forest(len(labels), edges, roots)
    if len(forest.edges) < len(edges):  # a duplicate edge is valid, but a cycle raises
        forest = build_labeled_forest(deduplicate_edges(edges), labels, "the tree's edges", roots)
    return NamedForest(labels.variables, forest)


def _sort_by_column_order(variables: tuple[Hashable, ...], data: Any) -> tuple[Hashable, ...]:
    """Return ``variables`` in the order of ``data``, or unchanged if it lacks any of them."""
    if isinstance(data, Table) and not data.has_column_names:
        _validate_unambiguous_order(variables)
        return variables
    columns = getattr(data, "columns", getattr(data, "variables", ()))
    column_indices = dict(zip(columns, range(len(columns))))
    if column_indices.keys() >= set(variables):
        return tuple(sorted(variables, key=column_indices.__getitem__))
    return variables


def _validate_unambiguous_order(variables: tuple[Any, ...]) -> None:
    """Raise unless ``variables`` are sorted: only then is their match to array columns clear."""
    with suppress(TypeError):
        if variables == tuple(sorted(variables)):
            return
    raise ValueError(
        f"data has no column names, so the column order of {format_list(variables)} is ambiguous. "
        "Pass a DataFrame, or a tree over the column indices 0, 1, …."
    )
