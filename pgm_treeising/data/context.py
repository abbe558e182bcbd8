"""Context columns: those that are not variables, but indicate how a table encodes its states.

With them, a function that reads a subset of the columns infers the states of the entire table.
"""

from collections import Counter
from collections.abc import Hashable
from contextlib import suppress

import numpy as np

from ..labels import Labels
from .reader import find_invalid_columns, select_column_blocks
from .state_inference import NO_VALUES, ValueCounts, find_states, infer_states
from .table import Table

type Context = dict[Hashable, ValueCounts | None]
"""The values of each context column, or None if it is not binary."""


def read_context(table: Table, variables: tuple[Hashable, ...]) -> Context:
    """Return the values of the columns that belong to none of the `variables`."""
    name_counts = Counter(table.columns)
    has_unique_name = np.array([name_counts[name] == 1 for name in table.columns])
    is_context = has_unique_name & (table.match_columns(variables, partial=False) < 0)
    if not is_context.any():
        return {}
    targets = np.where(is_context, np.arange(len(table.columns)), -1)
    columns: list[ValueCounts | None] = [None] * len(table.columns)
    for block, block_targets in select_column_blocks(table, targets):
        with suppress(ValueError):  # unhashable values, such as lists, are not binary
            for index, column in zip(block_targets.tolist(), block.count_values()):
                if index >= 0:
                    columns[index] = column
    targets[[column is None for column in columns]] = -1
    # A numeric column reports only its first two values, so a third is found by packing it.
    states = infer_states([column or NO_VALUES for column in columns])
    is_invalid = find_invalid_columns(table, targets, Labels(table.columns, states), columns)
    return {
        table.columns[index]: None if is_invalid[index] else columns[index]
        for index in np.flatnonzero(is_context).tolist()
    }


def merge_contexts(first: Context, second: Context) -> Context:
    """Return the context of the rows of two tables."""
    merged = first | second
    for name in first.keys() & second.keys():
        first_column = first[name]
        second_column = second[name]
        if first_column is None or second_column is None:
            merged[name] = None
        elif first_column != second_column:
            column = first_column.merge_counts(second_column)
            merged[name] = None if find_states(column) is None else column
    return merged
