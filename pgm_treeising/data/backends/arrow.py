"""The backend for Arrow tables and record batches. Imported only for Arrow or Polars input."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...labels import Labels
from ...labels.states import States, find_state_index
from ...labels.variables import convert_state_to_number, require_distinct
from ..arrow_arrays import convert_arrow_views, convert_to_categorical
from ..column_blocks import ColumnBlock, create_arrow_blocks, create_column_blocks
from ..output_encoders import (
    OutputEncoder,
    build_state_codes,
    find_category_codes,
    get_pandas_encoder,
)
from ..table import Table, TableLike


@dataclass(frozen=True)
class OrderedDictionaryType:
    """The dtype of an ordered dictionary column, with the categories that its Arrow type omits."""

    arrow_type: pa.DictionaryType
    categories: list[Any]


class ArrowTable(Table):
    """An Arrow table or record batch.

    Arrow column names are strings, so a variable matches the column named ``str(variable)``.
    """

    def __init__(self, source: pa.Table | pa.RecordBatch) -> None:
        self.source = source
        self.row_count = len(source)
        self.columns = tuple(source.schema.names)
        table = pa.Table.from_batches([source]) if isinstance(source, pa.RecordBatch) else source
        self._set_arrays(dict(enumerate(table.columns)))

    def get_column(self, column_index: int) -> Any:
        array = self.arrays[column_index]
        if self._is_ordered(column_index):
            return convert_to_categorical(array)
        return pd.arrays.ArrowExtensionArray(array)

    def select_rows(self, row_indices: np.ndarray) -> TableLike:
        columns = [convert_arrow_views(column).take(row_indices) for column in self.source.columns]
        return type(self.source).from_arrays(columns, self.columns)

    def wrap_matrix(self, values: np.ndarray, labels: Labels) -> TableLike:
        return self.wrap_columns(list(values), labels)

    def wrap_columns(self, columns: list[Any], labels: Labels) -> TableLike:
        return type(self.source).from_arrays(columns, format_column_names(labels.variables))

    def wrap_scores(self, scores: np.ndarray, name: str) -> Any:
        return pa.array(scores)

    def get_encoder(self, dtype: Any, states: States) -> OutputEncoder:
        if isinstance(dtype, OrderedDictionaryType):
            codes = find_category_codes(dtype.categories, states)
            if codes:
                dictionary = pa.array(dtype.categories, dtype.arrow_type.value_type)
                return _create_dictionary_encoder(dtype.arrow_type, dictionary, codes, ordered=True)
        return _create_encoder(getattr(dtype, "pyarrow_dtype", None), *states)

    def match_columns(self, variables: tuple[Hashable, ...], *, partial: bool) -> np.ndarray:
        return super().match_columns(format_column_names(variables), partial=partial)

    def _set_arrays(self, arrays: dict[int, pa.ChunkedArray]) -> None:
        """Store `arrays`, which are keyed by column index, and create their column blocks."""
        self.arrays = arrays
        self.column_blocks, non_numeric_indices = create_arrow_blocks(arrays)
        self.column_blocks += map(self._create_block, non_numeric_indices)

    def _create_block(self, column_index: int) -> ColumnBlock:
        """Return the block of a column that `create_arrow_blocks` does not handle."""
        column = self.get_column(column_index)
        (block,) = create_column_blocks(column, np.array([column_index]), self.columns)
        if isinstance(column, pd.Categorical):
            arrow_type = self.arrays[column_index].type
            block.dtype = OrderedDictionaryType(arrow_type, column.categories.tolist())
        return block

    def _is_ordered(self, column_index: int) -> bool:
        """Return whether the column declares an order of categories."""
        return getattr(self.arrays[column_index].type, "ordered", False)


def format_column_names(variables: tuple[Hashable, ...]) -> tuple[str, ...]:
    """Return the names of `variables` as strings. Raise a ValueError if two are equal."""
    names = tuple(map(str, variables))
    if names != variables:
        require_distinct(names, "Polars or Arrow column")
    return names


@lru_cache(typed=True)  # most columns have the same type and states
def _create_encoder(arrow_type: pa.DataType | None, *states: Any) -> OutputEncoder:
    """Return an encoder to `arrow_type` if it can represent `states`, else to the default type."""
    if arrow_type is None:
        return _create_default_encoder(states)
    if pa.types.is_run_end_encoded(arrow_type):
        return _create_encoder(arrow_type.value_type, *states)

    is_dictionary = pa.types.is_dictionary(arrow_type)
    state_array = _convert_states(states, arrow_type.value_type if is_dictionary else arrow_type)
    if state_array is None:
        return _create_default_encoder(states)
    if is_dictionary:
        codes = build_state_codes(states).tolist()
        return _create_dictionary_encoder(arrow_type, state_array, codes, ordered=False)
    return OutputEncoder(
        build_state_codes(states),
        lambda codes: convert_arrow_views(state_array).take(codes).cast(arrow_type),
    )


def _create_dictionary_encoder(
    arrow_type: pa.DictionaryType, dictionary: pa.Array, codes: list[int], *, ordered: bool
) -> OutputEncoder:
    """Return an encoder to a dictionary array. `codes` are the states' indices in `dictionary`."""
    return OutputEncoder(
        np.array(codes, arrow_type.index_type.to_pandas_dtype()),
        lambda indices: pa.DictionaryArray.from_arrays(indices, dictionary, ordered=ordered),
    )


def _create_default_encoder(states: States) -> OutputEncoder:
    """Return an encoder to a numeric type, else to the type that Arrow infers, else to strings."""
    pandas_encoder = get_pandas_encoder(None, states)
    if pandas_encoder.convert is None:
        return pandas_encoder
    state_array = _convert_states(states, None) or pa.array(map(str, states))
    codes = np.arange(len(states), dtype=pandas_encoder.state_values.dtype)
    return OutputEncoder(codes, state_array.take)


def _convert_states(states: States, arrow_type: pa.DataType | None) -> pa.Array | None:
    """Return `states` as an array of `arrow_type`, which is inferred if it is None.

    Return None if the conversion fails, or if its values do not read back as the same states.
    """
    state_indices = list(range(len(states)))
    with suppress(pa.ArrowException, TypeError, ValueError, OverflowError):
        values = list(states)
        numpy_dtype = pd.ArrowDtype(pa.null() if arrow_type is None else arrow_type).numpy_dtype
        if numpy_dtype.kind in "biuf":
            values = [
                convert_state_to_number(states, index, numpy_dtype) for index in state_indices
            ]
        array = pa.array(values, arrow_type)
        if [find_state_index(value, states) for value in array.to_pylist()] == state_indices:
            return array
    return None
