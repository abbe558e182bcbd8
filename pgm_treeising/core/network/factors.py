"""Discrete distributions of any structure, as products of factors in log space."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..jit.kernel import inlined, kernel, subroutine
from ..tree import Tree
from .triangulation import Scopes


class Factor(NamedTuple):
    """A table of log potentials, with one axis for each variable of `scope`."""

    scope: tuple[int, ...]
    log_values: np.ndarray

    def broadcast_to_scope(self, scope: Sequence[int]) -> np.ndarray:
        """Return `log_values` with one axis for each variable of a superset of this scope.

        The axes of the additional variables have length 1.
        """
        axes = sorted(range(len(self.scope)), key=lambda axis: scope.index(self.scope[axis]))
        cardinalities = dict(zip(self.scope, self.log_values.shape))
        shape = [cardinalities.get(variable, 1) for variable in scope]
        return self.log_values.transpose(axes).reshape(shape)


def convert_tree_to_factors(tree: Tree) -> list[Factor]:
    """Return each variable's conditional table, with the scope (parent, variable) or (root,)."""
    parents = tree.forest.parent.tolist()
    return [
        Factor((variable,), log_table[0]) if parent < 0 else Factor((parent, variable), log_table)
        for variable, (parent, log_table) in enumerate(zip(parents, tree.log_table))
    ]


def compute_conditional_tables(
    cardinalities: Sequence[int], factors: Sequence[Factor], cliques: list[tuple[int, ...]]
) -> list[Factor]:
    """Return ln P(first variable | other variables) for each clique, by variable elimination.

    P is the normalized product of `factors`, and equals the product of the returned tables.
    `cliques` is the result of `find_elimination_cliques`.
    """
    log_tables, table_offsets = compute_flat_conditional_tables(cardinalities, factors, cliques)
    return [
        Factor(clique, log_tables[start:stop].reshape([cardinalities[v] for v in clique]))
        for clique, (start, stop) in zip(cliques, pairwise(table_offsets.tolist()))
    ]


def compute_flat_conditional_tables(
    cardinalities: Sequence[int], factors: Sequence[Factor], cliques: list[tuple[int, ...]]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the tables of `compute_conditional_tables`, concatenated, and their p + 1 offsets."""
    state_counts = np.array(cardinalities)
    clique_scopes = Scopes.from_scopes(cliques)
    elimination_rank = np.empty(len(cardinalities), np.int64)
    elimination_rank[clique_scopes.get_first_members()] = range(len(cliques))
    table_offsets = np.append(0, clique_scopes.compute_table_sizes(state_counts).cumsum())
    factor_scopes = Scopes.from_scopes(factor.scope for factor in factors)
    factor_tables = [factor.log_values for factor in factors]
    factor_values = np.concatenate([np.empty(0), *factor_tables], axis=None)
    log_tables = np.zeros(table_offsets[-1])
    is_normalizable = _eliminate_variables(
        state_counts,
        elimination_rank,
        clique_scopes,
        table_offsets,
        factor_scopes,
        factor_values,
        log_tables,
    )
    if not is_normalizable:
        raise ValueError("the network gives every assignment the weight zero.")
    return log_tables, table_offsets


@kernel
def project_indices(
    cardinalities: np.ndarray, scope: np.ndarray, subscope: np.ndarray, out: np.ndarray
) -> int:
    """Set ``out[i]`` to the flat index over `subscope` that matches flat index i over `scope`.

    Both tables are in C order. Return the size of the table over `subscope`.
    """
    out[0] = 0
    written_count = 1
    subscope_size = 1
    for v in scope[::-1]:
        stride = 0  # of v in the table over `subscope`; 0 if v is not a member
        subscope_size = 1
        for u in subscope[::-1]:
            stride = subscope_size if u == v else stride
            subscope_size *= cardinalities[u]
        for state in range(1, cardinalities[v]):
            state_block = out[state * written_count :]
            for i in range(written_count):
                state_block[i] = out[i] + state * stride
        written_count *= cardinalities[v]
    return subscope_size


@kernel
def _eliminate_variables(
    cardinalities: np.ndarray,
    elimination_rank: np.ndarray,
    cliques: Scopes,
    table_offsets: np.ndarray,
    factor_scopes: Scopes,
    factor_values: np.ndarray,
    log_tables: np.ndarray,
) -> bool:
    """Fill the zero-initialized `log_tables` with each clique's conditional table.

    Each factor is assigned to a clique. Each clique in order is then normalized over its first
    variable, and the normalizer becomes a new factor. Return False if the product is 0 everywhere.
    """
    clique_count = len(table_offsets) - 1
    max_table_size = 0
    for i in range(clique_count):
        max_table_size = max(max_table_size, table_offsets[i + 1] - table_offsets[i])
    index_buffer = np.empty(max_table_size, np.uint32)
    message = np.empty(max_table_size)
    value_offset = 0
    for i in range(len(factor_scopes.offsets) - 1):
        value_offset += _add_factor(
            cardinalities,
            elimination_rank,
            cliques,
            table_offsets,
            factor_scopes.members[factor_scopes.offsets[i] : factor_scopes.offsets[i + 1]],
            factor_values[value_offset:],
            index_buffer,
            log_tables,
        )
    for i in range(clique_count):
        clique = cliques.members[cliques.offsets[i] : cliques.offsets[i + 1]]
        log_table = log_tables[table_offsets[i] : table_offsets[i + 1]]
        state_count = cardinalities[clique[0]]
        context_count = len(log_table) // state_count
        max_message = -np.inf
        for context in range(context_count):
            message[context] = _normalize_context(log_table, context, state_count, context_count)
            max_message = max(max_message, message[context])
        if max_message == -np.inf:
            return False
        for context in range(context_count):
            message[context] -= max_message
        if len(clique) > 1:
            _add_factor(
                cardinalities,
                elimination_rank,
                cliques,
                table_offsets,
                clique[1:],
                message,
                index_buffer,
                log_tables,
            )
    return True


@subroutine
def _add_factor(
    cardinalities: np.ndarray,
    elimination_rank: np.ndarray,
    cliques: Scopes,
    table_offsets: np.ndarray,
    scope: np.ndarray,
    log_values: np.ndarray,
    index_buffer: np.ndarray,
    log_tables: np.ndarray,
) -> int:
    """Add a factor to the clique of its first eliminated variable, and return the factor's size."""
    i = len(elimination_rank)
    for v in scope:
        i = min(i, elimination_rank[v])
    clique = cliques.members[cliques.offsets[i] : cliques.offsets[i + 1]]
    log_table = log_tables[table_offsets[i] : table_offsets[i + 1]]
    factor_size = project_indices(cardinalities, clique, scope, index_buffer)
    for entry in range(len(log_table)):
        log_table[entry] += log_values[index_buffer[entry]]
    return factor_size


@inlined
def _normalize_context(log_table: np.ndarray, context: int, state_count: int, stride: int) -> float:
    """Normalize ``log_table[context::stride]`` in place, and return its log-sum-exp.

    A context of probability zero becomes uniform.
    """
    max_entry = context
    for entry in range(context, state_count * stride, stride):
        max_entry = entry if log_table[entry] > log_table[max_entry] else max_entry
    max_value = log_table[max_entry]
    sum_without_max = 0.0
    for entry in range(context, state_count * stride, stride):
        log_table[entry] = log_table[entry] - max_value if max_value > -np.inf else 0.0
        sum_without_max += np.exp(log_table[entry]) if entry != max_entry else 0.0
    log_sum = np.log1p(sum_without_max)
    for entry in range(context, state_count * stride, stride):
        log_table[entry] -= log_sum
    return max_value + log_sum
