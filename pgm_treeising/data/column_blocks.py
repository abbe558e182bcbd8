"""The storage formats of table columns, and how each is packed into bit planes."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import batched
from typing import Any, Protocol

import numpy as np
import pandas as pd

from ..core.counting import packing
from ..labels import Labels
from ..labels.states import States, find_state_index
from .arrow_arrays import convert_arrow_to_numpy, convert_to_categorical, is_dictionary_dtype
from .factorization import (
    MAX_LINEAR_SCAN_CATEGORIES,
    Factorization,
    count_codes,
    factorize_column,
    factorize_numbers,
)
from .numeric_values import find_dense_values, find_sparse_values
from .state_inference import ValueCounts, are_two_states, create_value_counts

_NULLABLE_ARRAY_TYPES = (pd.arrays.BooleanArray, pd.arrays.IntegerArray, pd.arrays.FloatingArray)
_HEAD_ROW_COUNT = 256  # both values of a column nearly always occur within this many rows

# Short Arrow columns are concatenated up to this size, which stays in cache, to share the overhead
# of the conversion. A longer column forms a block by itself, and is not copied.
_MAX_ARROW_BLOCK_BYTES = 1 << 20


class ColumnBlock(Protocol):
    """One or more columns of a table that are stored in the same format.

    Attributes
    ----------
    column_indices : ndarray of shape (column_count,)
        The positions of the columns in the table.
    dtype : object
        The columns' dtype, from which `Table.get_encoder` chooses the output format.
    is_categorical : bool
        Whether the columns declare their values and the order of them.
    """

    column_indices: np.ndarray
    dtype: Any
    is_categorical: bool

    def pack_rows(
        self,
        rows: slice,
        variable_indices: np.ndarray,
        labels: Labels,
        planes: np.ndarray,
        first_word: int,
    ) -> None:
        """Write `rows` to the bit planes `planes`, starting at the word `first_word`.

        `variable_indices` has each column's index in `labels`, or -1 if it is not a variable.
        """

    def count_values(self) -> list[ValueCounts]:
        """Return each column's distinct values. Numeric blocks return at most two."""

    def factorize_columns(self, offsets: list[int]) -> Iterator[Factorization]:
        """Yield the factorization of the column at each of `offsets` within the block."""


def create_column_blocks(
    values: Any, column_indices: np.ndarray, column_names: Sequence[Hashable]
) -> list[ColumnBlock]:
    """Return the blocks of one pandas array, or of an array of shape (column_count, row_count).

    `column_indices` are the positions of these columns among the table's `column_names`.
    """
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return [NumericBlock(values, column_indices)]
    if isinstance(values, pd.Categorical):
        return [CategoricalBlock(values, column_indices)]
    if isinstance(values, _NULLABLE_ARRAY_TYPES):
        return [NullableBlock(values, column_indices)]
    columns = values if values.ndim == 2 else [values]
    return [
        ObjectBlock(column, column_indices[index : index + 1], column_names[column_indices[index]])
        for index, column in enumerate(columns)
    ]


def create_arrow_blocks(columns: dict[int, Any]) -> tuple[list[ColumnBlock], list[int]]:
    """Return the blocks of the numeric and boolean `columns`, and the indices of the others.

    `columns` maps column indices to Arrow chunked arrays.
    """
    indices_by_type = defaultdict(list)
    for index, column in columns.items():
        indices_by_type[column.type.id].append(index)

    blocks: list[ColumnBlock] = []
    other_indices = []
    for indices in indices_by_type.values():
        first_column = columns[indices[0]]
        dtype = pd.ArrowDtype(first_column.type)
        if dtype.numpy_dtype.kind not in "biuf" or dtype.numpy_dtype == np.float16:
            other_indices += indices
            continue
        column_bytes = max(len(first_column), 1) * dtype.numpy_dtype.itemsize
        block_width = max(_MAX_ARROW_BLOCK_BYTES // column_bytes, 1)
        for block_indices in batched(indices, block_width, strict=False):
            block_columns = [columns[index] for index in block_indices]
            blocks.append(ArrowNumericBlock(block_columns, np.array(block_indices), dtype))
    return blocks, other_indices


def factorize_declared_categories(block: ColumnBlock) -> Factorization | None:
    """Return the codes and all categories of a column whose dtype has more than two, or None."""
    if isinstance(block, CategoricalBlock):
        codes = block.codes
        categories = block.categories
    elif type(block) is ObjectBlock and is_dictionary_dtype(block.column.dtype):
        column = convert_to_categorical(block.column.__arrow_array__())
        codes = column.codes
        categories = column.categories.tolist()
    else:
        return None
    return (codes, categories) if len(categories) > 2 else None


class NumericBlock:
    """Numeric or boolean columns of one NumPy dtype, in any memory order."""

    is_categorical = False

    def __init__(self, values: np.ndarray, column_indices: np.ndarray) -> None:
        self.column_indices = column_indices
        self.dtype = values.dtype
        self.values = _convert_to_real(values)

    def pack_rows(
        self,
        rows: slice,
        variable_indices: np.ndarray,
        labels: Labels,
        planes: np.ndarray,
        first_word: int,
    ) -> None:
        _pack_numbers(self.values[:, rows], variable_indices, labels, planes, first_word)

    def count_values(self) -> list[ValueCounts]:
        return find_dense_values(self.values)

    def factorize_columns(self, offsets: list[int]) -> Iterator[Factorization]:
        return (factorize_numbers(self.values[offset]) for offset in offsets)


class _MaskedBlock(ABC):
    """Numeric or boolean columns whose missing values are marked by a separate mask."""

    is_categorical = False

    @abstractmethod
    def _read_rows(self, rows: slice) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the values of `rows` and their missing mask, of shape (column_count, row_count).

        The mask may be None if no value is missing.
        """

    def pack_rows(
        self,
        rows: slice,
        variable_indices: np.ndarray,
        labels: Labels,
        planes: np.ndarray,
        first_word: int,
    ) -> None:
        values, missing_mask = self._read_rows(rows)
        _pack_numbers(values, variable_indices, labels, planes, first_word)
        if missing_mask is None:
            return
        mask_bytes = np.ascontiguousarray(missing_mask).view(np.int8)
        for column, variable in enumerate(variable_indices.tolist()):
            if variable >= 0:
                packing.clear_missing(mask_bytes[column : column + 1], planes, variable, first_word)

    def count_values(self) -> list[ValueCounts]:
        for rows in (slice(_HEAD_ROW_COUNT), slice(None)):
            values, missing_mask = self._read_rows(rows)
            if missing_mask is None:
                column_counts = find_dense_values(values)
            else:
                column_counts = []
                for column, is_missing in zip(values, missing_mask):
                    column_counts += find_dense_values(column[~is_missing][None])
            if all(len(counts.values) == 2 for counts in column_counts):
                break
        return column_counts

    def factorize_columns(self, offsets: list[int]) -> Iterator[Factorization]:
        values, missing_mask = self._read_rows(slice(None))
        for offset in offsets:
            if missing_mask is None:
                yield factorize_numbers(values[offset])
                continue
            is_observed = ~missing_mask[offset]
            observed_codes, distinct_values = factorize_numbers(values[offset][is_observed])
            codes = np.full(len(is_observed), -1, observed_codes.dtype)
            codes[is_observed] = observed_codes
            yield codes, distinct_values


class NullableBlock(_MaskedBlock):
    """One column of a pandas nullable dtype, such as ``Int8`` or ``boolean``."""

    def __init__(self, column: Any, column_indices: np.ndarray) -> None:
        self.column_indices = column_indices
        self.dtype = column.dtype
        self.values, self.missing_mask = _get_values_and_mask(column)

    def _read_rows(self, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        return self.values[None, rows], self.missing_mask[None, rows]


class ArrowNumericBlock(_MaskedBlock):
    """Arrow columns of one numeric or boolean type, converted to NumPy as they are read."""

    def __init__(
        self, columns: list[Any], column_indices: np.ndarray, dtype: pd.ArrowDtype
    ) -> None:
        self.column_indices = column_indices
        self.dtype = dtype
        self.columns = columns

    def _read_rows(self, rows: slice) -> tuple[np.ndarray, np.ndarray | None]:
        return convert_arrow_to_numpy(self.columns, rows)


class CategoricalBlock:
    """One categorical column."""

    is_categorical = True

    def __init__(self, column: pd.Categorical, column_indices: np.ndarray) -> None:
        self.column_indices = column_indices
        self.dtype = column.dtype
        self.codes = column.codes
        self.categories = column.dtype.categories.tolist()

    def pack_rows(
        self,
        rows: slice,
        variable_indices: np.ndarray,
        labels: Labels,
        planes: np.ndarray,
        first_word: int,
    ) -> None:
        codes = self.codes[rows]
        _pack_codes(codes, self.categories, variable_indices[0], labels, planes, first_word)

    def count_values(self) -> list[ValueCounts]:
        if len(self.categories) == 2 and are_two_states(*self.categories):
            return [create_value_counts(self.categories, categorical=True)]
        return [count_codes(self.codes, self.categories, categorical=True)]

    def factorize_columns(self, offsets: list[int]) -> Iterator[Factorization]:
        yield self.codes, self.categories


class ObjectBlock:
    """One column of strings, or of any type that no other block handles."""

    is_categorical = False

    def __init__(self, column: Any, column_indices: np.ndarray, name: Hashable) -> None:
        self.column_indices = column_indices
        self.dtype = column.dtype
        self.column = column
        self.name = name

    def pack_rows(
        self,
        rows: slice,
        variable_indices: np.ndarray,
        labels: Labels,
        planes: np.ndarray,
        first_word: int,
    ) -> None:
        if "_factorization" in vars(self):  # cached by `count_values`
            all_codes, values = self._factorization
            codes = all_codes[rows]
        else:
            is_entire_column = rows.stop - rows.start == len(self.column)  # slicing takes 10 µs
            column = self.column if is_entire_column else self.column[rows]
            codes, values = factorize_column(column, self.name)
        _pack_codes(codes, values, variable_indices[0], labels, planes, first_word)

    def count_values(self) -> list[ValueCounts]:
        return [count_codes(*self._factorization)]

    def factorize_columns(self, offsets: list[int]) -> Iterator[Factorization]:
        yield self._factorization

    @cached_property
    def _factorization(self) -> tuple[np.ndarray, list[Any]]:
        """The codes and the distinct values of the entire column."""
        return factorize_column(self.column, self.name)


class SparseBlock:
    """All the columns of a SciPy sparse matrix. Entries that are not stored are zeros."""

    is_categorical = False

    def __init__(self, matrix: Any) -> None:
        self.column_indices = np.arange(matrix.shape[1])
        self.dtype = matrix.dtype
        self.matrix = matrix.tocsr()
        if not self.matrix.has_canonical_format:
            self.matrix = self.matrix.copy()  # sum_duplicates works in place
            self.matrix.sum_duplicates()
        self.data = _convert_to_real(self.matrix.data)

    def pack_rows(
        self,
        rows: slice,
        variable_indices: np.ndarray,
        labels: Labels,
        planes: np.ndarray,
        first_word: int,
    ) -> None:
        state_values, state_masks = labels.get_numeric_states(self.data.dtype)
        packing.pack_sparse(
            self.matrix.indptr[rows.start : rows.stop + 1],
            self.matrix.indices,
            self.data,
            variable_indices,
            state_values,
            state_masks,
            planes,
            first_word,
        )

    def count_values(self) -> list[ValueCounts]:
        column_count = len(self.column_indices)
        return find_sparse_values(self.matrix.indptr, self.matrix.indices, self.data, column_count)

    def factorize_columns(self, offsets: list[int]) -> Iterator[Factorization]:
        matrix = self.matrix.tocsc()
        return (factorize_numbers(matrix[:, [offset]].toarray().ravel()) for offset in offsets)


def _get_values_and_mask(column: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the values and the missing mask of a pandas nullable array."""
    try:  # the public API copies both arrays, which takes ten times as long as packing them
        return column._data, column._mask
    except AttributeError:
        return _copy_values_and_mask(column)


def _copy_values_and_mask(column: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the result of `_get_values_and_mask` through the public pandas API."""
    return column.to_numpy(column.dtype.numpy_dtype, na_value=0), column.isna()


def _pack_numbers(
    values: np.ndarray,
    variable_indices: np.ndarray,
    labels: Labels,
    planes: np.ndarray,
    first_word: int,
) -> None:
    """Pack numeric `values` of shape (column_count, row_count)."""
    state_values, state_masks = labels.get_numeric_states(values.dtype)
    packing.pack_numbers(values, variable_indices, state_values, state_masks, planes, first_word)


def _pack_codes(
    codes: np.ndarray,
    values: list[Any],
    variable: int,
    labels: Labels,
    planes: np.ndarray,
    first_word: int,
) -> None:
    """Pack one factorized column, in which `codes` index `values` and -1 is missing."""
    plane_by_code = _find_plane_indices(labels.states[variable], *values)
    if len(values) > MAX_LINEAR_SCAN_CATEGORIES:
        # The kernel makes one pass for each code, so replace the codes with plane indices.
        codes = np.append(plane_by_code, -1).astype(np.int8)[codes]
        plane_by_code = np.arange(packing.PLANE_COUNT)
    codes = np.ascontiguousarray(codes, np.int8)[None]
    packing.pack_codes(codes, plane_by_code, planes, variable, first_word)


@lru_cache(maxsize=64, typed=True)  # most columns have the same states and values
def _find_plane_indices(states: States, *values: Any) -> np.ndarray:
    """Return each value's index in `states`, or `INVALID_PLANE` if it is not a state."""
    state_indices = [find_state_index(value, states) for value in values]
    plane_indices = [packing.INVALID_PLANE if index is None else index for index in state_indices]
    return np.array(plane_indices, np.int64)


def _convert_to_real(values: np.ndarray) -> np.ndarray:
    """Return `values` as native booleans, integers, float32 or float64, if possible as a view."""
    if values.dtype.kind == "c":  # only from a sparse matrix; a non-real value is invalid
        values = np.where(values.imag == 0, values.real, np.inf)
    if values.dtype.char in "eg":  # float16 and longdouble
        return values.astype(float)
    return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("="))
