"""Reading of a table's rows as bit planes or state indices, given the variables' states."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core import BitPlanes
from ..core.counting.packing import INVALID_PLANE, PLANE_COUNT
from ..labels import Labels
from ..labels.states import find_state_indices
from ..parallel import MAX_BLOCK_SIZE, ParallelExecutor, split_row_range
from .column_blocks import ColumnBlock
from .errors import (
    MAX_LISTED_COLUMNS,
    ColumnProblem,
    build_table_error,
    describe_non_binary_column,
    describe_unknown_values,
)
from .factorization import count_codes
from .missing_codes import describe_missing_code, find_missing_codes
from .samples import Samples
from .state_inference import ValueCounts, find_states
from .table import Table

type MatchedBlock = tuple[ColumnBlock, np.ndarray]
"""A column block, and the variable index of each of its columns (-1 for no variable)."""


class TableReader:
    """A reader of a table whose columns are matched to variables with known states.

    Parameters
    ----------
    table : Table
        The table to read.
    labels : Labels
        The variables and their states.
    partial : bool
        Whether a variable may have no column. Its values are then missing.
    inferred_from : sequence of ValueCounts or None, optional
        For each variable, the values from which its states were inferred, or None if the states
        were given. Used to describe invalid columns.

    Attributes
    ----------
    variable_indices : ndarray of shape (column_count,)
        Each column's variable, or -1 if the column is not a variable.
    """

    declaration_advice = ""  #: how to declare a categorical column, if the caller accepts one

    def __init__(
        self,
        table: Table,
        labels: Labels,
        *,
        partial: bool,
        inferred_from: Sequence[ValueCounts | None] = (),
    ) -> None:
        self.table = table
        self.labels = labels
        self.inferred_from = inferred_from or [None] * len(labels)
        self.variable_indices = table.match_columns(labels.variables, partial=partial)
        self.column_blocks = select_column_blocks(table, self.variable_indices)

    def read_bits(self, rows: slice, executor: ParallelExecutor | None = None) -> BitPlanes:
        """Return `rows` as bit planes, packed in parallel if `executor` is given."""
        return self._read_blocks(self.column_blocks, rows, executor)

    def read_binary_columns(self, executor: ParallelExecutor) -> BitPlanes:
        """Return all rows as bit planes, in which variables with more states are missing."""
        is_binary = np.equal(self.labels.cardinalities, 2)[self.variable_indices]
        blocks = select_column_blocks(self.table, np.where(is_binary, self.variable_indices, -1))
        return self._read_blocks(blocks, slice(0, self.table.row_count), executor)

    def read_samples(
        self, weights: np.ndarray | None, executor: ParallelExecutor, block: slice | None = None
    ) -> Samples:
        """Return the rows in `block`, by default all. `weights` covers the entire table."""
        rows = block or slice(0, self.table.row_count)
        row_weights = None if weights is None else weights[rows]
        return Samples(self.labels, self.read_bits(rows, executor), row_weights)

    def read_state_codes(self, variable_index: int) -> np.ndarray:
        """Return a variable's state index in each row, or -1 where the value is missing.

        This is slower than `read_bits`, but supports any number of states.
        """
        if variable_index not in self.variable_indices:
            return np.full(self.table.row_count, -1, np.int32)
        codes, state_indices = self._factorize_variable(variable_index)
        if None in state_indices:
            raise self.build_error()
        return np.array([*state_indices, -1], np.int32)[codes]

    def get_column_index(self, variable_index: int) -> int:
        """Return the position of a variable's column in the table."""
        return int((self.variable_indices == variable_index).argmax())

    def get_dtypes(self) -> Sequence[Any]:
        """Return the dtype of each variable's column, or None for a variable without a column."""
        dtypes = np.full(len(self.labels) + 1, None)  # the last entry absorbs the index -1
        for block, variable_indices in self.column_blocks:
            dtypes[variable_indices] = [block.dtype]
        return dtypes[:-1].tolist()

    def build_error(self) -> ValueError:
        """Return one error for all the invalid columns, whichever rows were being read."""
        invalid_indices = self._find_invalid_variables()
        valid_columns = [
            None if index in invalid_indices else counts
            for index, counts in enumerate(self.inferred_from)
        ]
        missing_codes = find_missing_codes(self.labels, valid_columns) if any(valid_columns) else {}
        reported_indices = sorted(invalid_indices | missing_codes.keys())
        problems = [
            self._describe_column(index, missing_codes.get(index))
            for index in reported_indices[:MAX_LISTED_COLUMNS]
        ]
        unlisted_names = self.labels.get_names(reported_indices[MAX_LISTED_COLUMNS:])
        return build_table_error(problems, unlisted_names)

    def _read_blocks(
        self, blocks: list[MatchedBlock], rows: slice, executor: ParallelExecutor | None
    ) -> BitPlanes:
        planes = _pack_rows(blocks, self.labels, rows, executor)
        if planes[INVALID_PLANE].max(initial=0):
            raise self.build_error()
        return BitPlanes(planes[:INVALID_PLANE], rows.stop - rows.start)

    def _find_invalid_variables(self) -> set[int]:
        """Return the indices of the variables whose columns contain a value that is not a state."""
        if set(self.labels.cardinalities) == {2}:
            is_invalid = find_invalid_columns(
                self.table, self.variable_indices, self.labels, self.inferred_from
            )
            return set(np.flatnonzero(is_invalid).tolist())
        invalid_indices = set()
        for variable_index in self.variable_indices[self.variable_indices >= 0].tolist():
            _, state_indices = self._factorize_variable(variable_index)
            if None in state_indices:
                invalid_indices.add(variable_index)
        return invalid_indices

    def _factorize_variable(self, variable_index: int) -> tuple[np.ndarray, list[int | None]]:
        """Return a variable's column as codes, and each code's state index (None if invalid)."""
        codes, values = self.table.factorize_column(self.get_column_index(variable_index))
        states = self.labels.states[variable_index]
        return codes, find_state_indices(values, states)

    def _describe_column(self, variable_index: int, missing_code: Any) -> ColumnProblem:
        """Return the problem with a column. `missing_code` is its suspected code, or None."""
        name = self.labels.variables[variable_index]
        codes, values = self.table.factorize_column(self.get_column_index(variable_index))
        counts = count_codes(codes, values)
        if missing_code is not None:
            return describe_missing_code(name, missing_code, counts.observed_counts)
        if self.inferred_from[variable_index] is not None and find_states(counts) is None:
            return describe_non_binary_column(name, counts, self.declaration_advice)
        return describe_unknown_values(name, counts, self.labels.states[variable_index])


class NonBinaryTableError(ValueError):
    """Raised by `ProbingReader`, and always caught within the package."""


class ProbingReader(TableReader):
    """A reader for a table that need not be binary, which skips the description of its errors."""

    def build_error(self) -> ValueError:
        return NonBinaryTableError()


def find_invalid_columns(
    table: Table,
    variable_indices: np.ndarray,
    labels: Labels,
    inferred_from: Sequence[ValueCounts | None],
) -> np.ndarray:
    """Return a mask of the binary variables whose columns contain a value that is not a state.

    The arguments have the same meaning as the attributes of `TableReader`.
    """
    non_binary_counts = {
        counts for counts in set(inferred_from) if counts and find_states(counts) is None
    }
    is_invalid = np.array([counts in non_binary_counts for counts in inferred_from])
    # Packing a column that is known to be invalid would look up every value of an ID column.
    unchecked_indices = np.where(is_invalid[variable_indices], -1, variable_indices)
    blocks = select_column_blocks(table, unchecked_indices)
    for rows in split_row_range(table.row_count, len(labels), MAX_BLOCK_SIZE):
        planes = _pack_rows(blocks, labels, rows, executor=None)
        is_invalid |= planes[INVALID_PLANE].any(axis=1)
    return is_invalid


def select_column_blocks(table: Table, variable_indices: np.ndarray) -> list[MatchedBlock]:
    """Return the blocks that contain a variable, given each column's variable index or -1."""
    blocks = [(block, variable_indices[block.column_indices]) for block in table.column_blocks]
    if variable_indices.min(initial=0) >= 0:
        return blocks
    return [(block, indices) for block, indices in blocks if indices.max() >= 0]


def _pack_rows(
    blocks: list[MatchedBlock], labels: Labels, rows: slice, executor: ParallelExecutor | None
) -> np.ndarray:
    """Return the bit planes of `rows`: one for each state, and one for invalid values."""
    row_count = rows.stop - rows.start
    word_count = (row_count + 63) // 64
    planes = np.zeros((PLANE_COUNT, len(labels), word_count), np.uint64)

    def pack_batch(batch: slice) -> None:
        table_rows = slice(rows.start + batch.start, rows.start + batch.stop)
        first_word = batch.start // 64
        for block, variable_indices in blocks:
            block.pack_rows(table_rows, variable_indices, labels, planes, first_word)

    if executor is None:
        pack_batch(slice(0, row_count))
    else:
        executor.run(pack_batch, executor.split_rows(row_count, len(labels)))
    return planes
