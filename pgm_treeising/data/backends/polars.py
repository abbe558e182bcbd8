"""The backend for Polars DataFrames, which are read through Arrow. Imported only when needed."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ...labels import Labels
from ...labels.states import States
from ..column_blocks import ColumnBlock, ObjectBlock
from ..output_encoders import OutputEncoder, build_state_codes, find_category_codes
from ..table import TableLike
from .arrow import ArrowTable, format_column_names

# Arrow has no equivalent of these dtypes, or of some dtypes that they can contain.
_NON_ARROW_DTYPES = {"Object", "Int128", "UInt128", "List", "Array", "Struct"}


class PolarsTable(ArrowTable):
    """A Polars DataFrame."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.source = frame
        self.row_count = len(frame)
        self.columns = tuple(frame.columns)
        self.dtypes = frame.dtypes

        arrow_indices = [
            index
            for index, dtype in enumerate(self.dtypes)
            if type(dtype).__name__ not in _NON_ARROW_DTYPES
        ]
        # Exporting aligns a frame's chunks in place, so export a shallow copy.
        exported = frame.clone() if len(arrow_indices) == frame.width else frame[:, arrow_indices]
        arrays = pa.table(exported).columns if arrow_indices else []
        self._set_arrays(dict(zip(arrow_indices, arrays)))
        self.column_blocks += [
            self._create_block(index) for index in range(frame.width) if index not in self.arrays
        ]

    def get_column(self, column_index: int) -> Any:
        if column_index in self.arrays:
            return super().get_column(column_index)
        return _convert_to_objects(self.source.to_series(column_index))

    def select_rows(self, row_indices: np.ndarray) -> TableLike:
        return self.source[row_indices]

    def wrap_columns(self, columns: list[Any], labels: Labels) -> TableLike:
        return pl.DataFrame(dict(zip(format_column_names(labels.variables), columns)))

    def wrap_scores(self, scores: np.ndarray, name: str) -> Any:
        return pl.Series(name, scores)

    def get_encoder(self, dtype: Any, states: States) -> OutputEncoder:
        if not isinstance(dtype, pl.DataType):
            return super().get_encoder(dtype, states)
        categories = dtype.categories.to_list() if isinstance(dtype, pl.Enum) else []
        codes = find_category_codes(categories, states)
        values = [categories[code] for code in codes] if codes else list(states)
        with suppress(TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
            state_series = pl.Series(values, dtype=dtype)
            if state_series.to_list() == values:
                return OutputEncoder(build_state_codes(states), state_series.gather)
        return super().get_encoder(None, states)

    def _create_block(self, column_index: int) -> ColumnBlock:
        if column_index not in self.arrays:
            return PolarsObjectBlock(self.source.to_series(column_index), np.array([column_index]))
        block = super()._create_block(column_index)
        if isinstance(self.dtypes[column_index], (pl.Enum, pl.Categorical)):
            block.dtype = self.dtypes[column_index]
        return block

    def _is_ordered(self, column_index: int) -> bool:
        return isinstance(self.dtypes[column_index], pl.Enum)


class PolarsObjectBlock(ObjectBlock):
    """One column of a non-Arrow dtype, which is converted to Python objects only if it is read."""

    def __init__(self, series: pl.Series, column_indices: np.ndarray) -> None:
        self.column_indices = column_indices
        self.dtype = series.dtype
        self.series = series
        self.name = series.name

    @cached_property
    def column(self) -> np.ndarray:
        return _convert_to_objects(self.series)


def _convert_to_objects(series: pl.Series) -> np.ndarray:
    return np.fromiter(series.to_list(), object)
