"""Factorization of a column of any type into small integer codes and distinct values."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..core.counting import text_codes
from ..labels.states import convert_integral_float, to_python_scalar
from .arrow_arrays import (
    STORAGE_TYPE_BY_VIEW_TYPE,
    combine_arrow_chunks,
    decode_arrow_column,
    factorize_arrow_array,
    get_null_mask,
)
from .state_inference import ValueCounts, create_value_counts

# Up to this many distinct values, one pass for each code is faster than one lookup for each row.
MAX_LINEAR_SCAN_CATEGORIES = 8

# For fewer rows or longer strings than these, hashing is as fast as comparing keys.
_MAX_HASHED_ROW_COUNT = 512
_MAX_KEYED_TEXT_BYTES = 28

# Hashing keys is faster than hashing values, but only if a sample shows that the keys repeat.
_KEY_SAMPLE_SIZE = _MAX_HASHED_ROW_COUNT
_MAX_DISTINCT_KEY_FRACTION = 0.25

# The memory layouts of Arrow strings.
_VIEW_BYTES = 16
_MAX_INLINE_VIEW_BYTES = 12
_OFFSET_BYTES_BY_TYPE = {"string": 4, "large_string": 8, "binary": 4, "large_binary": 8}

_WINDOW_BYTES = 8  # the kernel loads text as uint64

# Integers within this range serve as their own int8 codes after a shift, without hashing.
_MAX_SHIFTED_RANGE = 32

type Factorization = tuple[np.ndarray, list[Any]]
"""A column's codes, with -1 for a missing value, and the values that they index."""


def factorize_column(column: Any, name: Hashable) -> tuple[np.ndarray, list[Any]]:
    """Return the codes of `column`, with -1 for a missing value, and its distinct values.

    `column` is a NumPy or pandas array. Its `name` is used in error messages.
    """
    keys = _compute_keys(column) if len(column) > _MAX_HASHED_ROW_COUNT else None
    key_factorization = None if keys is None else _factorize_keys(keys)
    if key_factorization is None:
        return _factorize_by_hashing(column, name)

    codes, row_indices = key_factorization
    key_values = _get_values(column, row_indices)
    are_texts = all(type(value) is str for value in key_values)
    if are_texts and len(set(key_values)) == len(key_values):
        return codes, key_values

    # Different keys may represent equal values, or missing values.
    merged_codes, values = _factorize_by_hashing(np.fromiter(key_values, object), name)
    return _remap_codes(codes, merged_codes), values


def factorize_numbers(column: np.ndarray) -> Factorization:
    """Return the factorization of a numeric array. Some of the values may not occur in it."""
    if column.dtype.kind in "iu" and len(column):
        column = np.ascontiguousarray(column)
        minimum = column.min()
        values = range(int(minimum), int(column.max()) + 1)
        if values.stop - values.start <= _MAX_SHIFTED_RANGE:
            return (column - minimum).astype(np.int8), list(values)
    return _factorize_by_hashing(column, name=None)


def count_codes(codes: np.ndarray, values: list[Any], categorical: bool = False) -> ValueCounts:
    """Return the number of rows with each of the `values` of a factorized column."""
    if len(values) > MAX_LINEAR_SCAN_CATEGORIES:
        counts = np.bincount(codes[codes >= 0], minlength=len(values)).tolist()
    else:
        counts = [int(np.count_nonzero(codes == code)) for code in range(len(values))]
    return create_value_counts(list(map(convert_integral_float, values)), counts, categorical)


def _remap_codes(codes: np.ndarray, new_codes: np.ndarray) -> np.ndarray:
    """Return ``new_codes[codes]`` for non-negative `codes`."""
    if len(new_codes) > MAX_LINEAR_SCAN_CATEGORIES:
        return new_codes.take(codes)
    remapped = codes.astype(new_codes.dtype)
    for code, new_code in enumerate(new_codes.tolist()):
        if new_code != code:
            remapped += (codes == code).view(np.int8) * (new_code - code)
    return remapped


def _factorize_keys(keys: np.ndarray) -> tuple[np.ndarray, list[int]] | None:
    """Return the codes of `keys` and a row that has each code, or None if keys rarely repeat."""
    codes = np.empty(len(keys), np.int8)
    row_indices = np.empty(MAX_LINEAR_SCAN_CATEGORIES, np.int64)
    key_count = text_codes.factorize_keys(keys, codes, row_indices)
    if key_count >= 0:
        return codes, row_indices[:key_count].tolist()

    sampled_keys = keys[:: len(keys) // _KEY_SAMPLE_SIZE]
    if len(pd.unique(sampled_keys)) > _MAX_DISTINCT_KEY_FRACTION * len(sampled_keys):
        return None
    codes, unique_keys = pd.factorize(keys)
    row_indices = np.empty(len(unique_keys), np.int64)
    row_indices[codes] = np.arange(len(keys))
    return codes.astype(_get_code_dtype(len(unique_keys))), row_indices.tolist()


def _get_code_dtype(value_count: int) -> np.dtype:
    """Return the smallest dtype for the codes of `value_count` values, and -1."""
    return np.min_scalar_type(-value_count - 1)


def _get_values(column: Any, row_indices: list[int]) -> list[Any]:
    """Return a few values of `column` as Python objects."""
    if isinstance(column, pd.arrays.ArrowExtensionArray):
        array = column.__arrow_array__()  # indexing through pandas takes five times as long
        return [array[row].as_py() for row in row_indices]
    return [column[row] for row in row_indices]


def _factorize_by_hashing(column: Any, name: Hashable) -> tuple[np.ndarray, list[Any]]:
    """Return the result of `factorize_column` by hashing, which works for any column."""
    if isinstance(column, pd.arrays.ArrowExtensionArray):
        array = decode_arrow_column(column.__arrow_array__())
        if str(array.type) in _OFFSET_BYTES_BY_TYPE:  # pandas adds 100 µs to the same hashing
            codes, values = factorize_arrow_array(array)
            return codes.astype(_get_code_dtype(len(values))), values
        column = pd.arrays.ArrowExtensionArray(array)
        if column.dtype.kind == "f":
            column = column.to_numpy(float, na_value=np.nan)  # Arrow does not treat NaN as null
    elif isinstance(column, np.ndarray) and column.dtype.kind == "V":
        column = np.fromiter(map(bytes, column), object)
    elif isinstance(column, np.ndarray) and column.dtype.kind in "mM":
        column = np.fromiter(column, object)  # tolist() would turn nanoseconds into integers

    try:
        codes, unique_values = pd.factorize(column)
    except TypeError, ArithmeticError, NotImplementedError:
        objects = np.fromiter((_require_hashable(value, name) for value in column), object)
        codes, unique_values = pd.factorize(objects)
    values = list(map(to_python_scalar, unique_values.tolist()))
    return codes.astype(_get_code_dtype(len(values))), values


def _require_hashable(value: Any, name: Hashable) -> Hashable:
    """Return `value`, or None if it is masked. Raise a ValueError if it is unhashable."""
    if value is np.ma.masked:
        return None
    try:
        hash(value)
    except TypeError:
        raise ValueError(
            f"column {name!r} holds {value!r}, which cannot be a state because it is unhashable."
        ) from None
    return value


def _compute_keys(column: Any) -> np.ndarray | None:
    """Return a 64-bit key for each row, such that equal keys imply equal values.

    Return None if the column's type has no fast key.
    """
    if isinstance(column, pd.arrays.ArrowExtensionArray):
        return _compute_arrow_keys(column.__arrow_array__())
    if isinstance(column, pd.arrays.StringArray) or column.dtype == object:
        # A text column usually repeats a few objects, so their identities serve as keys.
        return np.frombuffer(np.asarray(column).tobytes(), np.uintp)
    return None


def _compute_arrow_keys(column: Any) -> np.ndarray | None:
    """Return the result of `_compute_keys` for an Arrow chunked array."""
    type_name = str(column.type).partition("<")[0]
    if type_name == "dictionary" and column.num_chunks == 1:  # chunks have separate dictionaries
        array = column.chunk(0).indices
        _, index_buffer = array.buffers()
        indices = np.frombuffer(index_buffer, array.type.to_pandas_dtype())
        keys = indices[array.offset : array.offset + len(array)].astype(np.uint64)
    elif type_name in _OFFSET_BYTES_BY_TYPE or type_name in STORAGE_TYPE_BY_VIEW_TYPE:
        array = combine_arrow_chunks(column)
        text_keys = _compute_text_keys(array, type_name)
        if text_keys is None:
            return None
        keys = text_keys
    else:
        return None
    if array.null_count:
        signed_keys = keys.view(np.int64)
        signed_keys |= -get_null_mask(array).view(np.int8)  # -1 has all bits set
    return keys


def _compute_text_keys(array: Any, type_name: str) -> np.ndarray | None:
    """Return the keys of an Arrow string or binary array, or None if keys do not suit it."""
    row_count = len(array)
    if type_name in STORAGE_TYPE_BY_VIEW_TYPE:
        _, view_buffer, *_ = array.buffers()
        views = np.frombuffer(
            view_buffer, np.uint64, count=2 * row_count, offset=_VIEW_BYTES * array.offset
        )
        write_keys = partial(text_codes.compute_view_keys, views)
        length_limit = _MAX_INLINE_VIEW_BYTES
    else:
        _, offset_buffer, text_buffer = array.buffers()
        if text_buffer is None or text_buffer.size <= _WINDOW_BYTES:
            return None
        window_count = text_buffer.size - _WINDOW_BYTES + 1
        windows = np.ndarray(window_count, "<u8", text_buffer, strides=1)
        item_size = _OFFSET_BYTES_BY_TYPE[type_name]
        offsets = np.frombuffer(
            offset_buffer, f"i{item_size}", count=row_count + 1, offset=item_size * array.offset
        )
        write_keys = partial(text_codes.compute_text_keys, offsets, windows)
        length_limit = _MAX_KEYED_TEXT_BYTES

    keys = np.empty(row_count, np.uint64)
    prefix_codes = np.zeros(row_count, np.int8)
    first_rows = np.empty(MAX_LINEAR_SCAN_CATEGORIES, np.int64)
    prefix_length = 0
    while True:
        max_length = write_keys(prefix_length, prefix_codes, keys)
        if max_length > length_limit:
            return None
        prefix_length += text_codes.BYTES_PER_KEY
        if prefix_length >= max_length:
            return keys
        if text_codes.factorize_keys(keys, prefix_codes, first_rows) < 0:
            return None
