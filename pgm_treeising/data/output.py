"""Conversion of computed states to a table with the user's labels and dtypes."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from ..core.bit_planes import expand_bits
from ..labels import Labels
from ..parallel import ParallelExecutor
from .output_encoders import OutputEncoder
from .table import Table, TableLike


class _StorageGroup(NamedTuple):
    """The variables whose encoders have the same storage dtype."""

    variable_indices: list[int]
    state_values: np.ndarray  #: shape (group_size, 2)
    output: np.ndarray  #: shape (group_size, row_count)


def write_states(
    compute_positive_plane: Callable[[slice], np.ndarray],
    table: Table,
    labels: Labels,
    dtypes: Sequence[Any],
    executor: ParallelExecutor,
    cost: int = 1,
    categorical_codes: Mapping[int, np.ndarray] = MappingProxyType({}),
) -> TableLike:
    """Return a table of the states of variables.

    Parameters
    ----------
    compute_positive_plane : callable
        Returns the bit plane of the positive state for a slice of rows.
    table : Table
        Determines the result's type, row count and index.
    labels : Labels
        The variables and their states.
    dtypes : sequence
        Each variable's preferred dtype or None. It is used if it can represent both states.
    executor : ParallelExecutor
        Runs the slices of rows.
    cost : int, default 1
        The cost of `compute_positive_plane` for one value, relative to that of a single tree.
    categorical_codes : mapping, optional
        The state indices of each variable that has more than two states, by its index. The bit
        planes of these variables are ignored.
    """
    encoders = list(map(table.get_encoder, dtypes, labels.states))
    binary_encoders = {
        index: encoder for index, encoder in enumerate(encoders) if index not in categorical_codes
    }
    storage_dtypes = {encoder.state_values.dtype for encoder in binary_encoders.values()}
    groups = [_allocate_group(binary_encoders, dtype, table.row_count) for dtype in storage_dtypes]
    is_one_group = len(groups) == 1 and not categorical_codes

    def write_rows(rows: slice) -> None:
        positive_plane = np.ascontiguousarray(compute_positive_plane(rows))
        for group in groups:
            # Copying depends only on the item size, so unsigned views limit the compiled variants.
            unsigned_dtype = f"u{group.output.itemsize}"
            expand_bits(
                positive_plane if is_one_group else positive_plane[group.variable_indices],
                group.state_values.view(unsigned_dtype),
                group.output.view(unsigned_dtype),
                rows.start,
                rows.stop - rows.start,
            )

    executor.run(write_rows, executor.split_rows(table.row_count, cost * len(labels)))
    if is_one_group and not any(encoder.convert for encoder in encoders):
        return table.wrap_matrix(groups[0].output, labels)

    output_by_variable = {
        index: encoders[index].state_values.take(codes)
        for index, codes in categorical_codes.items()
    }
    for group in groups:
        output_by_variable.update(zip(group.variable_indices, group.output))
    columns = [
        encoder.build_column(output_by_variable[index]) for index, encoder in enumerate(encoders)
    ]
    return table.wrap_columns(columns, labels)


def write_codes(codes: np.ndarray, table: Table, labels: Labels) -> TableLike:
    """Return a table of states from their indices `codes`, of shape (variable_count, row_count).

    The variables may have any number of states.
    """
    columns = []
    for states, state_indices in zip(labels.states, codes):
        encoder = table.get_encoder(None, states)
        columns.append(encoder.build_column(encoder.state_values[state_indices]))
    return table.wrap_columns(columns, labels)


def _allocate_group(
    encoders: dict[int, OutputEncoder], dtype: np.dtype, row_count: int
) -> _StorageGroup:
    """Return the group of the variables that are stored in `dtype`, with uninitialized output."""
    variable_indices = [
        index for index, encoder in encoders.items() if encoder.state_values.dtype == dtype
    ]
    state_values = np.array([encoders[index].state_values for index in variable_indices])
    output = np.empty((len(variable_indices), row_count), state_values.dtype)
    return _StorageGroup(variable_indices, state_values, output)
