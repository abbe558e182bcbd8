"""Two distinct values of each numeric column, from which its states are inferred.

They are the minimum and the maximum of the first rows, ignoring NaN. More rows are scanned only
while those are equal. A third value is detected later, when the column is packed.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from ..labels.states import convert_integral_float
from .state_inference import ValueCounts, create_value_counts

_FIRST_BATCH_ROWS = 64  # enough for a balanced column
_BATCH_GROWTH_FACTOR = 4  # few batches, because each has the overhead of several NumPy calls
_MAX_BATCH_VALUES = 1 << 20  # bounds the memory of a batch


def find_dense_values(values: np.ndarray) -> list[ValueCounts]:
    """Return up to two values of each column of a (column_count, row_count) array."""
    column_count, row_count = values.shape
    if not row_count:
        return [create_value_counts([])] * column_count
    head = values[:, :_FIRST_BATCH_ROWS]
    minima = np.fmin.reduce(head, axis=1)
    maxima = np.fmax.reduce(head, axis=1)
    start = _FIRST_BATCH_ROWS
    while start < row_count and np.count_nonzero(minima < maxima) < column_count:
        columns = np.flatnonzero(~(minima < maxima))
        stop = _get_batch_stop(start, len(columns))
        batch = values[columns, start:stop]
        minima[columns] = np.fmin(minima[columns], np.fmin.reduce(batch, axis=1))
        maxima[columns] = np.fmax(maxima[columns], np.fmax.reduce(batch, axis=1))
        start = stop
    return list(map(_build_value_counts, minima.tolist(), maxima.tolist()))


def find_sparse_values(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, column_count: int
) -> list[ValueCounts]:
    """Return up to two values of each column of a CSR matrix, including its implicit zeros."""
    row_count = len(indptr) - 1
    if not row_count:
        return [create_value_counts([])] * column_count
    minima = np.zeros(column_count, data.dtype)
    minima[indices[: indptr[1]]] = data[: indptr[1]]
    maxima = minima.copy()
    mean_row_length = indptr[-1] // row_count + 1
    start = 1
    while start < row_count and not (minima < maxima).all():
        stop = min(_get_batch_stop(start, mean_row_length), row_count)
        entries = slice(indptr[start], indptr[stop])
        columns = indices[entries].astype(np.intp)
        has_zero = np.bincount(columns, minlength=column_count) < stop - start
        for function, extrema in ((np.fmin, minima), (np.fmax, maxima)):
            function.at(extrema, columns, data[entries])
            function(extrema, data.dtype.type(0), out=extrema, where=has_zero)
        start = stop
    return list(map(_build_value_counts, minima.tolist(), maxima.tolist()))


def _get_batch_stop(start: int, row_length: int) -> int:
    """Return the end of the batch of rows from `start` on, which have `row_length` values each."""
    batch_row_count = min(_BATCH_GROWTH_FACTOR * start, _MAX_BATCH_VALUES // int(row_length))
    return start + max(batch_row_count, _FIRST_BATCH_ROWS)


@lru_cache(typed=True)  # most columns have the same values
def _build_value_counts(minimum: Any, maximum: Any) -> ValueCounts:
    """Return the distinct values among a column's extrema, which are NaN if it has no value."""
    values = [value for value in dict.fromkeys([minimum, maximum]) if value == value]
    return create_value_counts(list(map(convert_integral_float, values)))
