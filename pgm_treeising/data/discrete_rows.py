"""Detection of header and summary rows, which would add a state to every column.

docs/tables.md states the rules for users.
"""

from collections.abc import Hashable, Mapping

import numpy as np

from ..formatting import format_list
from .state_inference import ValueCounts
from .table import Table

type _Columns = Mapping[Hashable, tuple[np.ndarray, ValueCounts]]

# In a smaller table, a valid row often has several values that no other row has.
_MAX_UNCHECKED_ROW_COUNT = 20
# Two columns often share a rare event, such as a city and its country.
_MIN_COLUMN_COUNT = 3


def validate_data_rows(table: Table, columns: _Columns) -> None:
    """Raise a ValueError if a row of `table` is a header or a summary.

    `columns` has the codes and value counts of each column whose states are inferred.
    """
    if len(columns) < _MIN_COLUMN_COUNT:
        return
    is_observed = np.array([codes >= 0 for codes, _ in columns.values()])
    if is_observed.shape[1] <= _MAX_UNCHECKED_ROW_COUNT:
        return
    header_index = _find_repeated_header(columns)
    if header_index is not None:
        raise ValueError(
            f"row {table.get_row_label(header_index)!r} repeats the column names "
            f"{format_list(list(columns))}. Drop each such row, and read the file again."
        )
    row_index = _find_unique_boundary_row(columns, is_observed)
    if row_index is not None:
        values = {
            name: counts.values[codes[row_index]]
            for name, (codes, counts) in columns.items()
            if codes[row_index] >= 0
        }
        raise ValueError(
            f"row {table.get_row_label(row_index)!r} may be a header or a summary row: it holds "
            f"{format_list(list(values.values()))} in the columns {format_list(list(values))}, and "
            "most of these values occur in no other row. Drop it. If it is an observation, make "
            "the columns categorical."
        )


def _find_repeated_header(columns: _Columns) -> int | None:
    """Return the first row that holds the column names, if they occur only in such rows."""
    if not all(name in counts.observed_counts for name, (_, counts) in columns.items()):
        return None
    if not all(isinstance(name, str) for name in columns):
        return None  # the default names 0, 1, 2 are also common states
    is_name = np.array(
        [codes == counts.values.index(name) for name, (codes, counts) in columns.items()]
    )
    return int(is_name[0].argmax()) if (is_name == is_name[0]).all() else None


def _find_unique_boundary_row(columns: _Columns, is_observed: np.ndarray) -> int | None:
    """Return the first or last non-empty row, if it alone has mostly values that occur once."""
    unique_counts = np.zeros(is_observed.shape[1], int)
    for codes, counts in columns.values():
        if len(counts.values) > 2 and 1 in counts.counts and not counts.is_categorical:
            # The missing code indexes the last entry.
            unique_counts += np.equal([*counts.counts, 0], 1)[codes]
    if unique_counts.max() < _MIN_COLUMN_COUNT:
        return None
    observed_counts = is_observed.sum(axis=0)
    is_unique = (unique_counts >= _MIN_COLUMN_COUNT) & (2 * unique_counts > observed_counts)
    row_index = int(is_unique.argmax())
    is_boundary = row_index in np.flatnonzero(observed_counts)[[0, -1]]
    return row_index if is_boundary and is_unique.sum() == 1 else None
