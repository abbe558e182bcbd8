"""The order in which the states of each categorical variable are encoded.

An edge joins one spin of a chain, so it sees its variable only as "before or after one position"
in the order. A good order has, for each strongly associated variable, a split that retains most of
the association. It matters for nominal variables, whose declared order is arbitrary.
"""

from collections.abc import Sequence

import numpy as np

from ..core.bit_planes import pack_bits
from ..core.counting.all_pairs import count_all_pairs
from ..parallel import ParallelExecutor

_NEIGHBOR_COUNT = 4  # twice a tree's mean degree; using all variables dilutes the strong edges


def find_state_orders(
    codes: np.ndarray,
    cardinalities: Sequence[int],
    weights: np.ndarray | None,
    executor: ParallelExecutor,
) -> list[np.ndarray]:
    """Return each variable's state indices in the order in which to encode them.

    Parameters
    ----------
    codes : ndarray of shape (variable_count, row_count)
        State indices, with −1 for a missing value.
    cardinalities : sequence of int
    weights : ndarray of shape (row_count,) or None
        Row weights, in units of one independent observation.
    executor : ParallelExecutor
    """
    indicators = [
        pack_bits(column == np.arange(cardinality, dtype=codes.dtype)[:, None])
        for column, cardinality in zip(codes, cardinalities)
    ]
    counts = count_all_pairs(np.concatenate(indicators), weights, executor)
    offsets = np.cumsum([0, *cardinalities])
    orders = [np.arange(cardinality) for cardinality in cardinalities]
    for index in np.flatnonzero(np.greater(cardinalities, 2)):
        states = slice(offsets[index], offsets[index + 1])
        tables = counts[states].astype(float)
        min_gain = np.log1p(tables[:, states].sum())  # BIC's penalty for two parameters
        tables[:, states] = 0
        orders[index] = _improve_order(*_select_neighbors(tables, offsets), min_gain)
    return orders


def _select_neighbors(tables: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the most dependent of the contingency ``tables``, which lie side by side.

    ``offsets`` has the first column of each table, and the end. The result has the same form.
    """
    strongest = np.argsort(-_compute_chi_squares(tables, offsets), kind="stable")[:_NEIGHBOR_COUNT]
    selected = [tables[:, offsets[index] : offsets[index + 1]] for index in strongest]
    return np.hstack(selected), np.cumsum([0, *np.diff(offsets)[strongest]])


def _improve_order(tables: np.ndarray, offsets: np.ndarray, min_gain: float) -> np.ndarray:
    """Move one row of ``tables`` to either end, while that gains over ``min_gain`` nats."""
    positions = np.arange(len(tables))
    moves_to_front = np.array([[row, *np.delete(positions, row)] for row in positions])
    moves = np.vstack([moves_to_front, np.roll(moves_to_front, -1, axis=1)])  # the first is no move
    order = positions
    while True:
        candidates = order[moves]
        lower_counts = tables[candidates].cumsum(axis=1)[:, :-1]
        splits = np.stack([lower_counts, tables.sum(axis=0) - lower_counts], axis=2)
        scores = _compute_chi_squares(splits, offsets).max(axis=1).sum(axis=1) / 2
        if scores.max() - scores[0] <= min_gain:
            return order
        order = candidates[scores.argmax()]


def _compute_chi_squares(tables: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return Pearson's χ² of each table that ``offsets`` delimits on the last axis."""
    widths = np.diff(offsets)
    row_totals = np.add.reduceat(tables, offsets[:-1], axis=-1)
    totals = row_totals.sum(axis=-2, keepdims=True)
    row_proportions = row_totals / np.where(totals > 0, totals, 1)
    expected = row_proportions.repeat(widths, axis=-1) * tables.sum(axis=-2, keepdims=True)
    terms = (tables - expected) ** 2 / np.where(expected > 0, expected, 1)
    return np.add.reduceat(terms.sum(axis=-2), offsets[:-1], axis=-1)
