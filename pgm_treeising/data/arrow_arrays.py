"""Conversions of Arrow arrays, which occur in Arrow, Polars and pandas tables.

pyarrow is optional, so it is imported inside functions. An Arrow argument implies that it is
already loaded.
"""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from ..labels.states import is_missing

STORAGE_TYPE_BY_VIEW_TYPE = {"string_view": "large_string", "binary_view": "large_binary"}


def is_dictionary_dtype(dtype: Any) -> bool:
    """Return whether `dtype` is a pandas dtype that wraps an Arrow dictionary type."""
    return isinstance(dtype, pd.ArrowDtype) and dtype.name.startswith("dictionary")


def combine_arrow_chunks(column: Any) -> Any:
    """Return a chunked array as one array. Unlike ``combine_chunks``, do not copy a sole chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def convert_arrow_to_numpy(columns: list[Any], rows: slice) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the values and the null mask of `rows`, both of shape (column_count, row_count).

    `columns` are chunked arrays of one length and one numeric or boolean type. The mask is None if
    there are no nulls. The values at nulls are arbitrary.
    """
    import pyarrow as pa

    start, stop, _ = rows.indices(len(columns[0]))
    shape = (len(columns), stop - start)
    if stop - start < len(columns[0]):
        columns = [column.slice(start, stop - start) for column in columns]
    chunks = [column.chunk(index) for column in columns for index in range(column.num_chunks)]
    array = combine_arrow_chunks(pa.chunked_array(chunks, columns[0].type))

    null_mask = get_null_mask(array).reshape(shape) if array.null_count else None
    if pa.types.is_boolean(array.type):
        return _unpack_booleans(array).reshape(shape), null_mask
    if null_mask is not None:
        # With nulls, to_numpy copies to float64, which is slow and rounds large integers.
        _, data = array.buffers()
        array = pa.Array.from_buffers(array.type, len(array), [None, data], offset=array.offset)
    return array.to_numpy().reshape(shape), null_mask


def convert_arrow_views(column: Any) -> Any:
    """Return `column` in a type that supports ``take``, unlike view and run-end encoded types."""
    if hasattr(column.type, "run_end_type"):
        from pyarrow.compute import run_end_decode

        column = run_end_decode(column)
    storage_type = STORAGE_TYPE_BY_VIEW_TYPE.get(str(column.type))
    return column if storage_type is None else column.cast(storage_type)


def decode_arrow_column(column: Any) -> Any:
    """Return a chunked array without the encodings that pandas cannot factorize."""
    import pyarrow as pa

    if pa.types.is_dictionary(column.type):
        chunks = [
            convert_arrow_views(chunk.dictionary).take(chunk.indices) for chunk in column.chunks
        ]
        column = pa.chunked_array(chunks or [[]])
    return convert_arrow_views(column)


def factorize_arrow_array(column: Any) -> tuple[np.ndarray, list[Any]]:
    """Return the codes of a chunked array, with -1 for a null, and its distinct values."""
    encoded = combine_arrow_chunks(column.dictionary_encode())
    indices = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
    return indices.to_numpy(), encoded.dictionary.to_pylist()


def get_null_mask(array: Any) -> np.ndarray:
    """Return a mask of the nulls of an array."""
    return _unpack_booleans(array.is_null())


def _unpack_booleans(array: Any) -> np.ndarray:
    """Return the values of a boolean array, about ten times as fast as ``to_numpy``."""
    _, bitmap = array.buffers()
    first_byte, first_bit = divmod(array.offset, 8)
    packed = np.frombuffer(bitmap, np.uint8)[first_byte:]
    bits = np.unpackbits(packed, count=first_bit + len(array), bitorder="little")
    return bits[first_bit:].view(bool)


def convert_to_categorical(column: Any) -> pd.Categorical:
    """Return a dictionary column as a categorical, including its unused categories.

    Each chunk has a separate dictionary. The categories are their union, in order of appearance.
    """
    chunks = column.chunks
    dictionaries = [chunk.dictionary.to_pylist() for chunk in chunks]
    entries = (value for dictionary in dictionaries for value in dictionary)
    categories = list(dict.fromkeys(value for value in entries if not is_missing(value)))
    code_by_category = {category: code for code, category in enumerate(categories)}

    chunk_codes = []
    for chunk, dictionary in zip(chunks, dictionaries):
        indices = chunk.indices
        if indices.null_count or dictionary != categories:
            entry_codes = [code_by_category.get(value, -1) for value in dictionary]
            code_by_index = np.array([*entry_codes, -1], np.int32)  # nulls select the last entry
            chunk_codes.append(code_by_index.take(indices.cast("int32").fill_null(-1)))
        else:
            chunk_codes.append(indices.to_numpy())

    code_dtype = np.min_scalar_type(-len(categories) - 1)
    codes = np.concatenate(chunk_codes or [[]], dtype=code_dtype, casting="unsafe")
    dtype = _create_categorical_dtype(*categories)
    return pd.Categorical.from_codes(codes, dtype=dtype, validate=False)


@lru_cache(maxsize=16, typed=True)  # most columns have the same categories
def _create_categorical_dtype(*categories: Any) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(pd.Index(categories, object))
