"""Latent variables: the nodes of a known tree that have no column. They come last in a model."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from ...core import BitPlanes, Tree
from ...core.tree import compute_spin_parameters, permute_tree
from ...data import Samples, Table, TableLike, WeightArguments, read_samples
from ...formatting import format_list
from ...labels import Labels
from ...labels.states import to_python_scalars
from ...labels.variables import read_declared_states
from ...parallel import ParallelExecutor


def read_latent_variables(hidden: Iterable[Hashable], data: Any) -> tuple[Hashable, ...]:
    """Return the distinct names in ``hidden`` (a list or one name), validated against ``data``."""
    is_collection = isinstance(hidden, Iterable) and not isinstance(hidden, str)
    names = to_python_scalars(dict.fromkeys(hidden if is_collection else [hidden]))
    if names and not isinstance(data, Table):
        raise TypeError(
            "hidden variables are learned from rows, so data must be a table, not "
            f"{type(data).__name__}."
        )
    observed_names = [name for name in names if name in data.columns]
    if observed_names:
        raise ValueError(
            f"the hidden variable {format_list(observed_names)} has a column in data. Drop the "
            "column, or remove the name from hidden."
        )
    return names


def read_samples_with_latents(
    table: TableLike,
    variables: tuple[Hashable, ...],
    latent_count: int,
    weighting: WeightArguments,
    states: Any,
    executor: ParallelExecutor,
) -> Samples:
    """Return the rows over ``variables``, of which the last ``latent_count`` are always missing.

    A latent variable without declared states gets the most frequent pair among the columns.
    """
    declared_states = read_declared_states(states, variables)
    observed_variables = variables[:-latent_count]
    if isinstance(states, Mapping):
        states = {name: pair for name, pair in zip(observed_variables, declared_states) if pair}
    rows = read_samples(table, observed_variables, weighting, states, executor)
    state_pairs, pair_indices = rows.labels.unique_state_pairs
    default_pair = state_pairs[np.bincount(pair_indices).argmax()]
    latent_states = [pair or default_pair for pair in declared_states[-latent_count:]]
    labels = Labels(variables, [*rows.labels.states, *latent_states])
    planes = np.pad(rows.bits.planes, [(0, 0), (0, latent_count), (0, 0)])
    return Samples(labels, BitPlanes(planes, len(rows)), rows.weights, rows.is_frequency)


def canonicalize_latent_signs(tree: Tree, latent_count: int) -> Tree:
    """Return ``tree`` with each latent variable flipped so its strongest coupling is positive.

    The data do not identify these signs. The latent variables are the last ``latent_count``.
    """
    p = len(tree.log_table)
    couplings, _, _ = compute_spin_parameters(tree)
    is_flipped = np.zeros(p, bool)
    is_sign_fixed = np.arange(p) < p - latent_count
    for edge_index in np.argsort(-abs(couplings), kind="stable").tolist():
        edge = tree.forest.edges[edge_index].tolist()
        u, v = reversed(edge) if is_sign_fixed[edge[1]] else edge
        if not is_sign_fixed[v]:
            is_flipped[v] = is_flipped[u] ^ (couplings[edge_index] < 0)
        is_sign_fixed[u] = is_sign_fixed[v] = True
    return permute_tree(tree, np.arange(p), is_flipped)
