"""The backends for NumPy arrays, SciPy sparse matrices and single rows."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...labels import Labels
from ...labels.states import States, to_python_scalar, to_python_scalars
from ..column_blocks import ColumnBlock, SparseBlock, create_column_blocks
from ..output_encoders import OutputEncoder, build_state_codes
from ..table import Table, TableLike


class ArrayTable(Table):
    """A 2-D array, whose columns are matched to variables by position."""

    has_column_names = False

    def __init__(self, source: Any, columns: tuple[Hashable, ...] | None = None) -> None:
        if source.ndim != 2:
            raise ValueError(
                "a table must be 2-D, with rows of equal length, but the input has the shape "
                f"{source.shape}. Build it with pd.DataFrame."
            )
        self.source = source
        self.row_count, column_count = source.shape
        self.columns = columns or tuple(range(column_count))

    @cached_property
    def column_blocks(self) -> list[ColumnBlock]:  # type: ignore[override]
        return create_column_blocks(self.source.T, np.arange(len(self.columns)), self.columns)

    def get_column(self, column_index: int) -> Any:
        column = self.source[:, column_index]
        return column.astype(object) if column.dtype.kind in "biuf" else column

    def select_rows(self, row_indices: np.ndarray) -> TableLike:
        return self.source[row_indices]

    def wrap_matrix(self, values: np.ndarray, labels: Labels) -> TableLike:
        return values.T

    def wrap_columns(self, columns: list[Any], labels: Labels) -> TableLike:
        frame = pd.DataFrame(dict(enumerate(columns)), copy=False)  # pandas finds a common dtype
        return self.wrap_matrix(frame.to_numpy().T, labels)

    def wrap_scores(self, scores: np.ndarray, name: str) -> Any:
        return scores


class SparseTable(ArrayTable):
    """A SciPy sparse matrix. Entries that are not stored are zeros, and results are dense."""

    @cached_property
    def column_blocks(self) -> list[ColumnBlock]:  # type: ignore[override]
        return [SparseBlock(self.source)]

    def get_column(self, column_index: int) -> Any:
        column = self.source.tocsr()[:, [column_index]]
        return column.toarray().ravel().astype(object)

    def select_rows(self, row_indices: np.ndarray) -> TableLike:
        return self.source.tocsr()[row_indices]


class SingleRowTable(ArrayTable):
    """One row, given as a dict or a Series. A result is a Series, and a score is a float."""

    has_column_names = True

    def __init__(self, row: Mapping[Hashable, Any] | pd.Series) -> None:
        series = row if isinstance(row, pd.Series) else pd.Series(list(row.values()))
        self.name = series.name
        super().__init__(np.asarray(series)[None], to_python_scalars(row.keys()))

    def wrap_matrix(self, values: np.ndarray, labels: Labels) -> TableLike:
        return pd.Series(values[:, 0], index=labels.axis, name=self.name)

    def wrap_columns(self, columns: list[Any], labels: Labels) -> TableLike:
        states = np.fromiter((to_python_scalar(column[0]) for column in columns), object)
        return self.wrap_matrix(states[:, None], labels).infer_objects()

    def wrap_scores(self, scores: np.ndarray, name: str) -> Any:
        return float(scores[0])

    def get_encoder(self, dtype: Any, states: States) -> OutputEncoder:
        # `dtype` is common to the entire row, so it says nothing about one variable's type.
        return OutputEncoder(build_state_codes(states), np.fromiter(states, object).take)


def convert_lists_to_array(rows: list[Any]) -> np.ndarray:
    """Return `rows` as an object array, so that NaN among strings does not become a string."""
    unmasked_rows = [fill_masked_values(row) if np.ma.isMaskedArray(row) else row for row in rows]
    return np.array(unmasked_rows, dtype=object)


def fill_masked_values(values: np.ndarray) -> np.ndarray:
    """Return `values` as an ordinary array, with None for each masked value."""
    if not np.ma.is_masked(values):
        return np.asarray(values)
    return np.where(np.ma.getmask(values), np.array(None), values)
