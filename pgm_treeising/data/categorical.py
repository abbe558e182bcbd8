"""The encoding of tables with categorical columns or one-hot blocks as spins.

A variable is a column or a one-hot block. Evidence is read as one bit plane for each state of each
variable, which marks the rows that exclude the state. docs/categorical.md has the rules for users.
"""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..core import BitPlanes
from ..core.bit_planes import ALL_BITS, count_words, get_word_slice, pack_bits, unpack_bits
from ..core.domain_wall import DomainWallEncoding
from ..labels import Labels, States
from ..labels.states import convert_integral_float, find_state_indices
from ..parallel import ParallelExecutor
from .one_hot import find_repeated_ones, select_surplus_rows
from .output import write_states
from .reader import TableReader, select_column_blocks
from .samples import Samples
from .table import Table, TableLike


class EncodedRows(NamedTuple):
    """The evidence in a table, as `TableEncoder.read_rows` returns it."""

    reader: TableReader  #: matches the table's columns
    bits: BitPlanes  #: the spins that the evidence determines
    #: For each spin, the rows that exclude the state between it and its predecessor although both
    #: are missing in `bits`. Only a partly observed one-hot block excludes an interior state.
    interior_exclusions: np.ndarray
    column_bits: BitPlanes  #: the cells; an observed categorical one is in the negative plane
    invalid_masks: np.ndarray  #: for each block, the rows with no 1 or several; missing in `bits`

    @property
    def is_invalid(self) -> np.ndarray:
        """Mask of the rows in which a one-hot block has no 1 or several."""
        return unpack_bits(np.bitwise_or.reduce(self.invalid_masks), self.bits.row_count)


class _StateLabels(Labels):
    """Labels whose names are the pairs (variable, state)."""

    @cached_property
    def _axis(self) -> pd.Index:
        return pd.MultiIndex.from_tuples(self.variables, names=["variable", "state"])


class TableEncoder:
    """The correspondence between a table's columns, its variables and their spins.

    Parameters
    ----------
    column_labels : Labels
        The columns and their states.
    blocks : sequence of range
        The columns of each one-hot block.
    state_orders : sequence of sequences of int, optional
        Each variable's state indices, in the order of its chain. By default, ascending.

    Attributes
    ----------
    labels : Labels
        The variables. A block's name is the tuple of its columns, which are also its states.
    encoding : DomainWallEncoding
    """

    def __init__(
        self,
        column_labels: Labels,
        blocks: Sequence[range] = (),
        state_orders: Sequence[Sequence[int]] | None = None,
    ) -> None:
        self.column_labels = column_labels
        self.blocks = blocks
        names = list(column_labels.variables)
        states = list(column_labels.states)
        is_first_column = np.ones(len(names), bool)
        self._is_in_block = np.zeros(len(names), bool)
        for block in reversed(blocks):
            block_names = column_labels.get_names(block)
            names[block.start : block.stop] = [block_names]
            states[block.start : block.stop] = [block_names]
            is_first_column[block[1:]] = False
            self._is_in_block[block] = True
        self.labels = Labels(names, states)
        cardinalities = self.labels.cardinalities
        self.encoding = DomainWallEncoding(tuple(cardinalities))
        self.state_orders = state_orders or list(map(range, cardinalities))

        # The states of all variables are numbered consecutively.
        state_offsets = np.cumsum([0, *cardinalities])
        self._column_offsets = state_offsets[is_first_column.cumsum() - 1]
        self._is_binary = np.equal(column_labels.cardinalities, 2)
        self._positive_states = self._column_offsets + 1
        for block in blocks:
            self._positive_states[block] = self._column_offsets[block] + np.arange(len(block))
        chain_states = np.concatenate(self.state_orders) + state_offsets[:-1].repeat(cardinalities)
        positions = np.arange(self.encoding.offsets[-1]) + self.encoding.variable_indices
        self._lower_states = chain_states[positions]  #: the state just below each spin's threshold
        self._upper_states = chain_states[positions + 1]

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """The names of the table's columns."""
        return self.column_labels.variables

    @cached_property
    def spin_labels(self) -> Labels:
        """Each spin's variable, and its states. For a chain, those are tuples of states."""
        pairs: list[States] = []
        for states, order in zip(self.labels.states, self.state_orders):
            chain = tuple(states[index] for index in order)
            splits = [(chain[:index], chain[index:]) for index in range(1, len(chain))]
            pairs += [chain] if len(chain) == 2 else splits
        return Labels(self.labels.get_names(self.encoding.variable_indices), pairs)

    @cached_property
    def state_labels(self) -> Labels:
        """The pair (variable, state) of each row of `compute_state_probabilities`."""
        variables = zip(self.labels.variables, self.labels.states)
        return _StateLabels([(name, state) for name, states in variables for state in states], ())

    def read_rows(
        self, table: Table, executor: ParallelExecutor, *, partial: bool = False
    ) -> EncodedRows:
        """Return the evidence in `table`. With `partial`, an absent column is missing."""
        reader = TableReader(table, self.column_labels, partial=partial)
        column_bits = reader.read_binary_columns(executor)
        zeros, ones = column_bits.planes
        excluded = np.zeros((len(self.state_labels), count_words(table.row_count)), np.uint64)
        is_variable = self._is_binary & ~self._is_in_block
        excluded[self._column_offsets[is_variable]] = ones[is_variable]
        excluded[self._positive_states[self._is_binary]] = zeros[self._is_binary]
        for column_index, indicators in self._read_indicators(reader).items():
            states = self._column_offsets[column_index] + np.arange(len(indicators))
            zeros[column_index] = np.bitwise_or.reduce(indicators)
            excluded[states] = zeros[column_index] & ~indicators

        invalid_masks = np.empty((len(self.blocks), excluded.shape[1]), np.uint64)
        for block, is_invalid in zip(self.blocks, invalid_masks):
            block_ones = ones[block]
            block_excluded = zeros[block] | (np.bitwise_or.reduce(block_ones) & ~block_ones)
            is_invalid[:] = np.bitwise_or.reduce(find_repeated_ones(block_ones))
            is_invalid |= np.bitwise_and.reduce(block_excluded)
            excluded[self._positive_states[block]] = block_excluded & ~is_invalid

        # A spin is determined if all the states on one side of its threshold are excluded.
        planes = excluded[np.array([self._upper_states, self._lower_states])]
        for spins in self._spins_by_threshold:
            planes[1, spins] &= planes[1, spins - 1]
        for spins in reversed(self._spins_by_threshold):
            planes[0, spins - 1] &= planes[0, spins]
        bits = BitPlanes(planes, table.row_count)
        is_missing = ~bits.observed_mask
        is_interior = is_missing & np.roll(is_missing, 1, axis=0)
        interior_exclusions = excluded[self._lower_states] & is_interior
        return EncodedRows(reader, bits, interior_exclusions, column_bits, invalid_masks)

    def build_samples(
        self, rows: EncodedRows, weights: np.ndarray | None, is_frequency: bool
    ) -> Samples:
        """Return `rows` for training, where a variable is missing unless its state is known."""
        encoding = self.encoding
        is_known = np.bitwise_and.reduceat(rows.bits.observed_mask, encoding.offsets[:-1])
        row_weights = np.ones(rows.bits.row_count) if weights is None else weights
        # Undersampling cannot split a row that represents several observations.
        if not is_frequency or row_weights.max(initial=0) <= 1:
            for block in self.blocks:
                index = self.labels.get_index(self.column_labels.get_names(block))
                is_known[index] &= ~select_surplus_rows(
                    rows.column_bits.planes[:, block], row_weights
                )
        bits = rows.bits._replace(planes=rows.bits.planes & is_known[encoding.variable_indices])
        return Samples(self.spin_labels, bits, weights, is_frequency, encoding)

    def compute_state_probabilities(self, spin_probabilities: np.ndarray) -> np.ndarray:
        """Return each state's probability from P(spin = 1), which has one row for each spin."""
        probabilities = np.ones((len(self.state_labels), spin_probabilities.shape[1]))
        probabilities[self._upper_states] = spin_probabilities
        probabilities[self._lower_states] -= spin_probabilities
        return probabilities.clip(min=0, out=probabilities)  # a difference may round below 0

    def find_marginal_modes(self, spin_probabilities: np.ndarray) -> np.ndarray:
        """Return the spins, as booleans, of each variable's most probable state."""
        probabilities = self.compute_state_probabilities(spin_probabilities)
        lower_maxima = probabilities[self._lower_states]
        upper_maxima = probabilities[self._upper_states]
        for spins in self._spins_by_threshold:
            lower_maxima[spins] = np.maximum(lower_maxima[spins], lower_maxima[spins - 1])
        for spins in reversed(self._spins_by_threshold):
            upper_maxima[spins - 1] = np.maximum(upper_maxima[spins - 1], upper_maxima[spins])
        return upper_maxima > lower_maxima

    def write_rows(
        self, positive_plane: np.ndarray, rows: EncodedRows, executor: ParallelExecutor
    ) -> TableLike:
        """Return the table of `rows`, in its type and dtypes, from the spins of its completion."""
        table = rows.reader.table
        indicators = np.full((len(self.state_labels), positive_plane.shape[1]), ALL_BITS)
        indicators[self._upper_states] = positive_plane
        indicators[self._lower_states] &= ~positive_plane
        ones = indicators[self._positive_states]
        for block, is_invalid in zip(self.blocks, rows.invalid_masks):
            ones[block] = (ones[block] & ~is_invalid) | rows.column_bits.planes[1, block]
        codes = {}
        for index in np.flatnonzero(~self._is_binary).tolist():
            state_indices = np.arange(self.column_labels.cardinalities[index], dtype=np.int8)
            states = self._column_offsets[index] + state_indices
            is_state = unpack_bits(indicators[states], table.row_count).view(np.int8)
            codes[index] = (is_state * state_indices[:, None]).sum(axis=0, dtype=np.int8)
        return write_states(
            lambda row_range: np.ascontiguousarray(ones[:, get_word_slice(row_range)]),
            table,
            self.column_labels,
            rows.reader.get_dtypes(),
            executor,
            categorical_codes=codes,
        )

    @cached_property
    def _spins_by_threshold(self) -> list[np.ndarray]:
        """The second spins of all chains, then the third ones, and so on."""
        thresholds = self.encoding.thresholds
        return [np.flatnonzero(thresholds == value) for value in range(1, thresholds.max() + 1)]

    def _read_indicators(self, reader: TableReader) -> dict[int, np.ndarray]:
        """Return the bit planes of the states of each categorical column, by its index."""
        indicators = {}
        targets = np.where(self._is_binary[reader.variable_indices], -1, reader.variable_indices)
        for block, indices in select_column_blocks(reader.table, targets):
            offsets = np.flatnonzero(indices >= 0).tolist()
            for index, (codes, values) in zip(indices[offsets], block.factorize_columns(offsets)):
                states = self.column_labels.states[index]
                planes = np.zeros((len(states), count_words(len(codes))), np.uint64)
                state_indices = find_state_indices([*map(convert_integral_float, values)], states)
                for code, state_index in enumerate(state_indices):
                    if state_index is not None:
                        planes[state_index] |= pack_bits(codes == code)
                    elif code in codes:
                        raise reader.build_error()
                indicators[index] = planes
        return indicators
