"""`Samples`: the bit-packed form of a table, which the learners, distances and tests consume."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core.bit_planes import BitPlanes, compute_row_masks, concatenate_rows, take_rows, unpack_bits
from ..core.counting.cooccurrence import CooccurrenceCounts, count_cooccurrences, count_states
from ..core.domain_wall import DomainWallEncoding
from ..labels import Alignment, Labels
from ..parallel import ParallelExecutor, split_row_range


class MarginalCounts(NamedTuple):
    """The weighted counts of each variable's states, and the totals over all rows."""

    state_counts: np.ndarray  #: (2, p): the weight of the rows with variable j in state s
    row_count: int  #: the number of rows with an observed value and a positive weight
    total_weight: float  #: the sum of their weights
    empty_row_weight: float  #: the sum of the weights of the rows with no observed value
    is_frequency: bool  #: whether the weights are frequencies, as opposed to sampling weights
    weight_norm: float  #: √Σw², stored because Σw² itself may overflow or underflow

    @property
    def effective_row_weight(self) -> float:
        """The weight of one observation: 1 for frequencies, and Σw² / Σw for sampling weights.

        `total_weight` divided by the latter is Kish's effective sample size.
        """
        if self.is_frequency:
            return 1.0
        return self.weight_norm * (self.weight_norm / self.total_weight)

    @property
    def effective_row_count(self) -> float:
        """The number of observations: Σw for frequencies, and Kish's for sampling weights."""
        return self.total_weight / self.effective_row_weight

    def merge_counts(self, other: MarginalCounts) -> MarginalCounts:
        """Return the counts of both sets of rows."""
        return MarginalCounts(
            state_counts=self.state_counts + other.state_counts,
            row_count=self.row_count + other.row_count,
            total_weight=self.total_weight + other.total_weight,
            empty_row_weight=self.empty_row_weight + other.empty_row_weight,
            is_frequency=self.is_frequency and other.is_frequency,
            weight_norm=math.hypot(self.weight_norm, other.weight_norm),
        )


class _RowMasks(NamedTuple):
    """Bit-packed masks over the rows, each of shape (words,)."""

    all_observed: np.ndarray
    any_observed: np.ndarray


@dataclass(frozen=True)
class Samples:
    """Labeled, bit-packed rows. If `weights` is None, each row has weight 1."""

    labels: Labels
    bits: BitPlanes
    weights: np.ndarray | None = None
    is_frequency: bool = True  #: whether the weights count rows; decided for the entire table
    #: If the variables are the spins of categorical columns, their encoding.
    categorical_encoding: DomainWallEncoding | None = None

    @staticmethod
    def concatenate(chunks: Sequence[Samples]) -> Samples:
        """Return the rows of all `chunks` in order. They must have the same labels."""
        if len(chunks) == 1:
            return chunks[0]
        bits = concatenate_rows([chunk.bits for chunk in chunks])
        weights = np.concatenate([chunk.row_weights for chunk in chunks])
        is_unweighted = (weights == 1).all()
        return replace(chunks[0], bits=bits, weights=None if is_unweighted else weights)

    def __len__(self) -> int:
        return self.bits.row_count

    @property
    def encoding(self) -> DomainWallEncoding:
        """The encoding of the table's columns as spins, which is the identity if all are binary."""
        return self.categorical_encoding or DomainWallEncoding.from_spin_count(len(self.labels))

    @property
    def row_weights(self) -> np.ndarray:
        """The weights as an array, with ones if `weights` is None."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def is_complete(self) -> np.ndarray:
        """Mask of the rows with no missing value."""
        return unpack_bits(self._row_masks.all_observed, len(self))

    @property
    def is_nonempty(self) -> np.ndarray:
        """Mask of the rows with at least one observed value and a positive weight."""
        has_value = unpack_bits(self._row_masks.any_observed, len(self))
        return has_value if self.weights is None else has_value & (self.weights > 0)

    def replace_weights(self, weights: np.ndarray | None) -> Samples:
        """Return the same rows with other `weights`."""
        return replace(self, weights=weights)

    def set_weight_type(self, is_frequency: bool) -> Samples:
        """Return the rows with their weights marked as frequencies or as sampling weights."""
        return replace(self, is_frequency=is_frequency)

    def select_rows(self, row_indices: np.ndarray) -> Samples:
        """Return the rows at `row_indices`, in that order."""
        bits = BitPlanes(take_rows(self.bits.planes, row_indices), len(row_indices))
        return replace(self, bits=bits, weights=self._select_weights(row_indices))

    def split_rows(self, element_count: int) -> list[Samples]:
        """Return consecutive batches of about `element_count` values (rows × variables) each."""
        return [
            replace(self, bits=self.bits.slice_rows(rows), weights=self._select_weights(rows))
            for rows in split_row_range(len(self), len(self.labels), element_count)
        ]

    def align_labels(self, alignment: Alignment) -> Samples:
        """Return the rows with the variables and the state order of ``alignment.labels``."""
        bits = self.bits.select_variables(alignment.source_indices, alignment.is_flipped)
        return replace(self, labels=alignment.labels, bits=bits)

    def select_incomplete_rows(self) -> Samples:
        """Return the rows that are neither complete nor empty."""
        masks = self._row_masks
        if (masks.all_observed == masks.any_observed).all():  # avoids unpacking the masks
            row_indices = np.empty(0, np.intp)
        else:
            row_indices = np.flatnonzero(self.is_nonempty & ~self.is_complete)
        return self if len(row_indices) == len(self) else self.select_rows(row_indices)

    def count_complete_rows(
        self, pairs: np.ndarray | None, executor: ParallelExecutor
    ) -> CooccurrenceCounts:
        """Return the co-occurrence counts of the complete rows, for `pairs` or for all pairs."""
        positive_plane = self.bits.planes[1]
        row_mask = self._row_masks.all_observed
        return count_cooccurrences(positive_plane, row_mask, pairs, self.weights, executor)

    def count_marginals(self, state_counts: np.ndarray | None = None) -> MarginalCounts:
        """Return the marginal counts. Pass `state_counts`, if known, to avoid recounting them."""
        if state_counts is None:
            state_counts = count_states(self.bits, self.weights)
        is_nonempty = self.is_nonempty
        row_count = int(np.count_nonzero(is_nonempty))
        if self.weights is None:
            return MarginalCounts(
                state_counts=state_counts,
                row_count=row_count,
                total_weight=float(row_count),
                empty_row_weight=len(self) - row_count,
                is_frequency=True,
                weight_norm=math.sqrt(row_count),
            )
        weights = self.weights[is_nonempty]
        scale = float(weights.max(initial=0)) or 1.0  # keeps the squares within the float range
        return MarginalCounts(
            state_counts=state_counts,
            row_count=row_count,
            total_weight=float(weights.sum()),
            empty_row_weight=float(self.weights[~is_nonempty].sum()),
            is_frequency=self.is_frequency,
            weight_norm=scale * math.sqrt(((weights / scale) ** 2).sum()),
        )

    def _select_weights(self, rows: np.ndarray | slice) -> np.ndarray | None:
        return None if self.weights is None else self.weights[rows]

    @cached_property
    def _row_masks(self) -> _RowMasks:
        return _RowMasks(*compute_row_masks(self.bits))
