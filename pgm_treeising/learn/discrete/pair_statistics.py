"""Statistics of all pairs of variables, from the co-occurrence counts of their states.

A count matrix has a row and a column for each state of each variable, in that order. The block of
two variables is their contingency table over the rows that observe both.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from ...core.distance.divergence import compute_table_information

_ENTRIES_PER_BLOCK = 1 << 16  # evaluated at a time, so that NumPy's temporaries stay in cache


class PairStatistics(NamedTuple):
    """The statistics of the pairwise-complete rows. Each matrix has the shape (p, p)."""

    total: float  #: the weight of all rows
    state_counts: np.ndarray  #: (state_count,): the weight of each state of each variable
    pair_totals: np.ndarray  #: n_uv, the weight of the rows that observe both variables
    gains: np.ndarray  #: n_uv · I(u; v), with a zero diagonal
    degrees_of_freedom: np.ndarray  #: (r − 1)(c − 1), for r and c observed states

    @staticmethod
    def from_counts(
        counts: np.ndarray, cardinalities: Sequence[int], total: float
    ) -> PairStatistics:
        """Return the statistics of the count matrix of rows with the weight ``total``."""
        starts = compute_state_offsets(cardinalities)[:-1]
        state_counts = counts.diagonal().astype(float)
        pair_totals = sum_blocks(counts, cardinalities, cardinalities)
        free_state_counts = count_free_states(state_counts, starts)
        degrees_of_freedom = np.outer(free_state_counts, free_state_counts)
        gains = compute_pair_gains(counts, cardinalities)
        return PairStatistics(total, state_counts, pair_totals, gains, degrees_of_freedom)

    def estimate_complete_gains(self) -> np.ndarray:
        """Return the gains n · I that the complete table would have.

        For an independent pair, twice the gain is about χ² with df degrees of freedom, so the gain
        exceeds df / 2 + √(df ln p) + ln p with a probability below 1 / p. Scaling from n_uv rows
        to n multiplies that by n / n_uv. The excess is subtracted, and is zero on complete rows.
        """
        scales = np.divide(
            self.total, self.pair_totals, out=np.ones(self.gains.shape), where=self.pair_totals > 0
        )
        log_p = np.log(len(self.gains))
        margins = np.sqrt(self.degrees_of_freedom * log_p) + log_p
        chance_gains = self.degrees_of_freedom / 2 + margins
        return scales * self.gains - (scales - 1) * chance_gains


def compute_state_offsets(cardinalities: Sequence[int]) -> np.ndarray:
    """Return the index of each variable's first state, followed by the total number of states."""
    return np.cumsum([0, *cardinalities])


def sum_blocks(counts: np.ndarray, heights: Sequence[int], widths: Sequence[int]) -> np.ndarray:
    """Return the sum of each block of a matrix, given the blocks' ``heights`` and ``widths``."""
    row_sums = np.add.reduceat(counts, compute_state_offsets(widths)[:-1], axis=1, dtype=float)
    return np.add.reduceat(row_sums, compute_state_offsets(heights)[:-1], axis=0)


def compute_pair_gains(counts: np.ndarray, cardinalities: Sequence[int]) -> np.ndarray:
    """Return the (p, p) matrix of n_uv · I for a count matrix, with a zero diagonal."""
    gains = np.zeros((len(cardinalities), len(cardinalities)))
    groups = group_by_cardinality(cardinalities)
    for (u, u_states), (v, v_states) in combinations_with_replacement(groups, 2):
        block_height = max(1, _ENTRIES_PER_BLOCK // (len(u_states) * v_states.size))
        for start in range(0, len(u), block_height):
            block = slice(start, start + block_height)
            u_indices = u_states[:, None, block, None]
            v_indices = v_states[None, :, None, :]
            tables = counts[u_indices, v_indices].astype(float)
            block_gains = compute_table_information(tables)
            gains[u[block, None], v] = block_gains
            gains[v[:, None], u[block]] = block_gains.T
    upper_triangle = np.triu(gains, k=1)  # transposed tables may differ in rounding
    return upper_triangle + upper_triangle.T


def count_free_states(state_counts: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return each variable's number of observed states minus 1, or 0 if it has none."""
    return np.maximum(np.add.reduceat(state_counts > 0, starts, dtype=int) - 1, 0)


def group_by_cardinality(cardinalities: Sequence[int]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the variables of each cardinality, and their state indices at [state, variable]."""
    offsets = compute_state_offsets(cardinalities)
    groups = []
    for cardinality in sorted(set(cardinalities)):
        variables = np.flatnonzero(np.equal(cardinalities, cardinality))
        groups.append((variables, offsets[variables] + np.arange(cardinality)[:, None]))
    return groups
