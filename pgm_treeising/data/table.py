"""The interface to a user's table, which `backends` implements for each table library."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any

import numpy as np

from ..formatting import format_count, format_list
from ..labels import Labels, States
from ..labels.variables import find_similar_name, require_distinct
from .column_blocks import ColumnBlock
from .factorization import factorize_column
from .output_encoders import OutputEncoder, get_pandas_encoder

type TableLike = Any
"""A pandas or Polars frame, an Arrow table, an array, a sparse matrix, a row or a list of rows."""

_CSV_SEPARATORS = ";\t|,"


class Table(ABC):
    """A read-only adapter for a user's table, which also builds results of the table's type.

    Attributes
    ----------
    columns : tuple
        The column names, or the column indices if the table has no names.
    row_count : int
        The number of rows.
    column_blocks : list of ColumnBlock
        The columns, grouped by storage format.
    has_column_names : bool
        Whether columns are matched to variables by name instead of by position.
    """

    columns: tuple[Hashable, ...]
    row_count: int
    column_blocks: list[ColumnBlock]
    has_column_names = True

    @abstractmethod
    def get_column(self, column_index: int) -> Any:
        """Return one column as a NumPy or pandas array."""

    @abstractmethod
    def select_rows(self, row_indices: np.ndarray) -> TableLike:
        """Return the rows at the positions `row_indices`, in the user's table type."""

    @abstractmethod
    def wrap_matrix(self, values: np.ndarray, labels: Labels) -> TableLike:
        """Return a result table from `values`, of shape (variable_count, row_count)."""

    @abstractmethod
    def wrap_columns(self, columns: list[Any], labels: Labels) -> TableLike:
        """Return a result table from `columns` that `OutputEncoder.build_column` has built."""

    @abstractmethod
    def wrap_scores(self, scores: np.ndarray, name: str) -> Any:
        """Return a result column with one score for each row."""

    def get_encoder(self, dtype: Any, states: States) -> OutputEncoder:
        """Return a variable's output encoder. `dtype` is None if the variable has no column."""
        return get_pandas_encoder(dtype, states)

    def get_row_label(self, row_index: int) -> Hashable:
        """Return the label that identifies a row in error messages."""
        return row_index

    def has_matching_index(self, column: Any) -> bool:
        """Return whether a separate `column`, such as weights, aligns with the rows by position."""
        return True

    def name_columns(self) -> Table:
        """Return a view whose columns match by name, so that a subset of an array's can be read."""
        view = copy.copy(self)
        view.has_column_names = True
        return view

    def factorize_column(self, column_index: int) -> tuple[np.ndarray, list[Any]]:
        """Return the codes and the distinct values of one column."""
        return factorize_column(self.get_column(column_index), self.columns[column_index])

    def match_columns(self, variables: tuple[Hashable, ...], *, partial: bool) -> np.ndarray:
        """Return each column's index in `variables`, or -1 if the column is not a variable.

        A variable without a column raises a ValueError, unless `partial` is true.
        """
        if not self.has_column_names:
            return self._match_by_position(variables, partial=partial)
        if self.columns == variables:
            return np.arange(len(variables))

        index_by_variable = dict(zip(variables, range(len(variables))))
        matched_names = [name for name in self.columns if name in index_by_variable]
        require_distinct(matched_names, "column")
        if len(matched_names) < len(variables):
            self._validate_absent_columns(variables, set(matched_names), partial=partial)
        return np.array([index_by_variable.get(name, -1) for name in self.columns], np.int64)

    def validate_parsing(self) -> None:
        """Raise a ValueError if the table was read with the wrong header row or separator."""
        if not self.columns:
            return
        first_name, *other_names = self.columns
        if other_names and all(str(name).startswith("Unnamed: ") for name in other_names):
            raise ValueError(
                f"only the first column, {first_name!r}, has a name. If that is a title above the "
                "header, read the file with skiprows=."
            )
        if other_names or not isinstance(first_name, str):
            return

        header = first_name.replace(", ", "")  # a comma before a space is punctuation
        for separator in _CSV_SEPARATORS:
            separator_count = header.count(separator)
            if not separator_count:
                continue
            _, values = self.factorize_column(0)
            if {str(value).count(separator) for value in values} == {separator_count}:
                raise ValueError(
                    f"the table's only column, {first_name!r}, contains several delimited fields. "
                    f"Read the file with sep={separator!r}."
                )

    def _match_by_position(self, variables: tuple[Hashable, ...], *, partial: bool) -> np.ndarray:
        column_count = len(self.columns)
        omits_latents = partial and _has_trailing_latents(variables, column_count)
        if column_count != len(variables) and not omits_latents:
            raise ValueError(
                f"the array has {format_count(column_count, 'column')} for "
                f"{format_count(len(variables), 'variable')}, and an array is matched by position."
            )
        return np.arange(column_count)

    def _validate_absent_columns(
        self, variables: tuple[Hashable, ...], matched_names: set[Hashable], *, partial: bool
    ) -> None:
        """Raise a ValueError for the variables that have no column, unless that is permitted.

        Even with `partial`, a misspelled name is an error, as is a table with only other columns.
        """
        absent_names = [name for name in variables if name not in matched_names]
        extra_names = [name for name in self.columns if name not in matched_names]
        if not matched_names:
            self.validate_parsing()

        similar_names = find_similar_name(absent_names, extra_names)
        if similar_names:
            variable_name, column_name = similar_names
            raise ValueError(
                f"the table has no column for {variable_name!r}. It has {column_name!r}, which "
                "matches no variable. Correct the name, or drop that column."
            )
        if not partial or (extra_names and not matched_names):
            message = f"the table has no column for {format_list(absent_names)}."
            if extra_names:
                verb = "matches" if len(extra_names) == 1 else "match"
                message += f" It has {format_list(extra_names)}, which {verb} no variable."
            raise ValueError(message)


def _has_trailing_latents(variables: tuple[Hashable, ...], column_count: int) -> bool:
    """Return whether `variables` are an array's column indices, then names of latent variables."""
    return (
        column_count > 0
        and variables[:column_count] == tuple(range(column_count))
        and all(isinstance(name, str) for name in variables[column_count:])
    )
