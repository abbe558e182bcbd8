"""Reading of tables whose columns have any number of states, which are declared or inferred."""

import math
from collections.abc import Hashable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..formatting import format_list
from ..labels import Labels, States
from ..labels.states import UnobservedState, find_state_indices
from ..labels.variables import read_declared_states, require_same_variables
from .ambiguity import describe_ambiguous_constants
from .discrete_rows import validate_data_rows
from .discrete_states import (
    are_conflicting_vocabularies,
    describe_non_discrete_column,
    describe_stray_value,
    find_discrete_states,
    has_case_sensitive_states,
)
from .errors import ColumnProblem, describe_unknown_values, raise_column_problems
from .factorization import count_codes
from .reader import NonBinaryTableError, ProbingReader, select_column_blocks
from .samples import MarginalCounts
from .schema import Schema, describe_unobserved_column, get_variables
from .state_inference import ValueCounts, infer_states, merge_spellings
from .table import Table


class _Column(NamedTuple):
    """A factorized column. `codes` index ``counts.values``, with -1 for a missing value."""

    codes: np.ndarray
    counts: ValueCounts


def probe_binary_schema(
    tables: Sequence[Table], variables: tuple[Hashable, ...] | None, states: Any
) -> Schema:
    """Return the merged schema of `tables`, or raise `NonBinaryTableError`.

    A third value in a numeric column is detected only later, when the column is packed.
    """
    if states is not None:
        names = get_variables(tables[0], variables)
        declared_states = read_declared_states(states, names, allow_multistate=True)
        if any(len(declared) > 2 for declared in filter(None, declared_states)):
            raise NonBinaryTableError
    schemas = [Schema.from_table(table, variables, states, ProbingReader) for table in tables]
    try:
        schema = reduce(Schema.merge_schema, schemas)
    except ValueError:  # the tables have more than two states together
        raise NonBinaryTableError from None
    if any(map(has_case_sensitive_states, schema.value_counts)):
        raise NonBinaryTableError
    return schema


def read_discrete_codes(
    tables: Sequence[Table],
    variables: tuple[Hashable, ...] | None,
    states: Any,
    frequencies: np.ndarray | None = None,
    is_selected: np.ndarray | None = None,
    *,
    allow_empty: bool = False,
) -> tuple[Labels, list[np.ndarray]]:
    """Return the labels that `tables` share, and each table's state indices.

    Parameters
    ----------
    tables : sequence of Table
    variables : tuple or None
        The columns to read. None selects all of them.
    states : object
        A ``states=`` argument, with any number of states for each variable.
    frequencies : ndarray, optional
        The number of observations that each row of a single table represents.
    is_selected : ndarray, optional
        Mask of the variables that must be observed and unambiguous, by default all.
    allow_empty : bool, default=False
        Whether a column without any observed value is accepted.

    Returns
    -------
    labels : Labels
    codes : list of ndarray of shape (variable_count, row_count)
        One array for each table, with -1 for a missing value.
    """
    names, *other_names = [get_variables(table, variables) for table in tables]
    for table_names in other_names:
        require_same_variables(names, table_names, "the two sets of rows")
    declared_states = read_declared_states(states, names, allow_multistate=True)
    columns_by_table = [_factorize_variables(table, names, frequencies) for table in tables]
    for table, table_columns in zip(tables, columns_by_table):
        inferred_columns = {
            name: column
            for name, column, declared in zip(names, table_columns, declared_states)
            if not declared
        }
        validate_data_rows(table, inferred_columns)
    columns_by_variable = list(zip(*columns_by_table))

    if is_selected is None:
        is_selected = np.ones(len(names), bool)

    problems: dict[int, ColumnProblem] = {}
    variable_states: list[States] = []
    binary_counts: dict[int, ValueCounts] = {}
    for index, (name, columns) in enumerate(zip(names, columns_by_variable)):
        counts = [column.counts for column in columns]
        merged_counts = reduce(ValueCounts.merge_counts, counts)
        column_states = declared_states[index]
        if column_states:
            problem = _describe_undeclared_values(name, merged_counts, column_states)
        else:
            column_states, problem = _infer_column_states(name, counts, merged_counts)
            if len(column_states) <= 2:
                binary_counts[index] = merged_counts
            if not (column_states or problem or allow_empty) and is_selected[index]:
                problem = describe_unobserved_column(name)
        if problem:
            problems[index] = problem
        variable_states.append(column_states)
    raise_column_problems(problems, names)

    # As in a binary table, a constant such as "no" implies its other state.
    for index, pair in zip(binary_counts, infer_states(list(binary_counts.values()))):
        if pair[1] is not UnobservedState.POSITIVE or not variable_states[index]:
            variable_states[index] = pair
    labels = Labels(names, variable_states)
    codes = [_encode_columns(columns, labels) for columns in columns_by_table]

    constant_counts = {
        index: counts
        for index, counts in binary_counts.items()
        if is_selected[index] and len(merge_spellings(counts.observed_counts.items())) == 1
    }
    if constant_counts:
        _validate_constants(labels, constant_counts, np.hstack(codes), frequencies)
    return labels, codes


def _validate_constants(
    labels: Labels,
    constant_counts: dict[int, ValueCounts],
    codes: np.ndarray,
    frequencies: np.ndarray | None,
) -> None:
    """Raise a ValueError for the constant columns that a binary table would reject as ambiguous."""
    weights = np.ones(codes.shape[1]) if frequencies is None else frequencies
    is_nonempty = (codes >= 0).any(axis=0)
    total_weight = float(weights[is_nonempty].sum())
    if not total_weight:
        return
    marginals = MarginalCounts(
        state_counts=np.array([(codes == 0) @ weights, (codes > 0) @ weights]),
        row_count=int(np.count_nonzero(weights[is_nonempty])),
        total_weight=total_weight,
        empty_row_weight=float(weights[~is_nonempty].sum()),
        is_frequency=True,
        weight_norm=math.sqrt(weights[is_nonempty] @ weights[is_nonempty]),
    )
    pairs = [(*states, UnobservedState.POSITIVE)[:2] for states in labels.states]
    columns = [constant_counts.get(index) for index in range(len(labels))]
    is_constant = np.array([column is not None for column in columns])
    problems = describe_ambiguous_constants(
        Labels(labels.variables, pairs), columns, marginals, is_constant
    )
    raise_column_problems(dict(problems), labels.variables)


def _factorize_variables(
    table: Table, variables: tuple[Hashable, ...], frequencies: np.ndarray | None
) -> list[_Column]:
    """Return the factorized column of each of `variables`."""
    columns = {}
    targets = table.match_columns(variables, partial=False)
    for block, variable_indices in select_column_blocks(table, targets):
        offsets = np.flatnonzero(variable_indices >= 0).tolist()
        for offset, (codes, values) in zip(offsets, block.factorize_columns(offsets)):
            counts = count_codes(codes, values, block.is_categorical)
            if frequencies is not None:
                # A row of weight 0 still has a value, which must be a state.
                totals = np.bincount(codes + 1, frequencies.clip(min=1), len(values) + 1)[1:]
                counts = counts._replace(counts=tuple(map(int, totals)))
            columns[int(variable_indices[offset])] = _Column(codes, counts)
    return [columns[index] for index in range(len(variables))]


def _describe_undeclared_values(
    name: Hashable, counts: ValueCounts, states: States
) -> ColumnProblem | None:
    is_valid = None not in find_state_indices(list(counts.observed_counts), states)
    return None if is_valid else describe_unknown_values(name, counts, states)


def _infer_column_states(
    name: Hashable, counts: list[ValueCounts], merged_counts: ValueCounts
) -> tuple[States, ColumnProblem | None]:
    """Return a variable's states and its problem, if any, from its values in each table."""
    for table_counts in counts:
        problem = describe_non_discrete_column(name, table_counts)
        if problem:
            return (), problem
    states = find_discrete_states(merged_counts)
    if len(counts) == 2:
        state_counts = [_count_states(table_counts, states) for table_counts in counts]
        if are_conflicting_vocabularies(states, *state_counts):
            first, second = (format_list(find_discrete_states(column)) for column in counts)
            return states, ColumnProblem(
                f"the two sets of rows have different states: {name!r} has ({first}) and "
                f"({second}).",
                "Recode one table, so that each state has the same name in both.",
            )
    return states, describe_stray_value(name, merged_counts, states)


def _count_states(column: ValueCounts, states: States) -> list[int]:
    """Return the number of rows in each of `states`."""
    state_counts = [0] * len(states)
    for state_index, count in zip(find_state_indices(column.values, states), column.counts):
        if state_index is not None:
            state_counts[state_index] += count
    return state_counts


def _encode_columns(columns: list[_Column], labels: Labels) -> np.ndarray:
    """Return the state indices of `columns`, in the smallest signed integer dtype."""
    dtype = np.min_scalar_type(-max(labels.cardinalities) - 1)
    codes = np.empty((len(columns), len(columns[0].codes)), dtype)
    for column, states, output in zip(columns, labels.states, codes):
        state_indices = find_state_indices(column.counts.values, states)
        if state_indices == list(range(len(state_indices))):
            output[:] = column.codes
        else:
            # Only an unused category has no state. The missing code indexes the last entry.
            code_map = [-1 if index is None else index for index in state_indices]
            output[:] = np.array([*code_map, -1], dtype).take(column.codes)
    return codes
