"""The backend for pandas DataFrames."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from ...labels import Labels
from ...labels.states import to_python_scalars
from ..column_blocks import create_arrow_blocks, create_column_blocks
from ..table import Table, TableLike


class PandasTable(Table):
    """A pandas DataFrame. Results have its index."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self.row_count = len(frame)
        self.columns = to_python_scalars(frame.columns.tolist())

        # Both are keyed by the index of the array's first column.
        arrays = {}
        arrow_columns = {}
        for array, column_indices in _get_frame_arrays(frame):
            if len(column_indices):
                first_index = int(column_indices[0])
                arrays[first_index] = (array, column_indices)
                if type(array) is pd.arrays.ArrowExtensionArray:
                    arrow_columns[first_index] = array.__arrow_array__()

        self.column_blocks, non_numeric_arrow_indices = create_arrow_blocks(arrow_columns)
        non_arrow_indices = [index for index in arrays if index not in arrow_columns]
        for first_index in non_arrow_indices + non_numeric_arrow_indices:
            array, column_indices = arrays[first_index]
            self.column_blocks += create_column_blocks(array, column_indices, self.columns)

    def get_column(self, column_index: int) -> Any:
        return self.frame.iloc[:, column_index].values

    def select_rows(self, row_indices: np.ndarray) -> TableLike:
        return self.frame.iloc[row_indices]

    def wrap_matrix(self, values: np.ndarray, labels: Labels) -> TableLike:
        return pd.DataFrame(
            values.T, index=self._copy_index(), columns=labels.axis, dtype=values.dtype, copy=False
        )

    def wrap_columns(self, columns: list[Any], labels: Labels) -> TableLike:
        frame = pd.DataFrame(dict(enumerate(columns)), copy=False)
        frame.index = self._copy_index()
        frame.columns = labels.axis
        return frame

    def wrap_scores(self, scores: np.ndarray, name: str) -> Any:
        return pd.Series(scores, index=self._copy_index(), name=name, copy=False)

    def get_row_label(self, row_index: int) -> Hashable:
        return self.frame.index[row_index : row_index + 1].tolist()[0]  # as a Python scalar

    def has_matching_index(self, column: Any) -> bool:
        return not isinstance(column, pd.Series) or column.index.equals(self.frame.index)

    def _copy_index(self) -> pd.Index:
        """Return a shallow copy, so that renaming a result's index does not rename the input's."""
        return self.frame.index.copy()


def create_empty_table(row_count: int) -> PandasTable:
    """Return a table without columns, to format a result that has no input, such as a sample."""
    return PandasTable(pd.DataFrame(index=pd.RangeIndex(row_count)))


def _get_frame_arrays(frame: pd.DataFrame) -> list[tuple[Any, np.ndarray]]:
    """Return the arrays that store `frame`, each with the indices of its columns."""
    try:  # the public API takes 20 µs for each column, longer than packing 20,000 rows
        return [(block.values, block.mgr_locs.as_array) for block in frame._mgr.blocks]
    except AttributeError:
        return _get_column_arrays(frame)


def _get_column_arrays(frame: pd.DataFrame) -> list[tuple[Any, np.ndarray]]:
    """Return the result of `_get_frame_arrays` through the public API, one array to a column."""
    arrays = (column.values for _, column in frame.items())
    return [
        (array[None] if type(array) is np.ndarray else array, np.array([column_index]))
        for column_index, array in enumerate(arrays)
    ]
