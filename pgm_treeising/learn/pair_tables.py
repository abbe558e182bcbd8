"""Contingency tables over pairwise-complete rows, for listed pairs or for all pairs in blocks."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..core.counting.all_pairs import count_all_pairs
from ..core.counting.cooccurrence import count_pairs
from ..data import Samples
from ..parallel import ParallelExecutor, split_row_range
from .contingency import ContingencyTables
from .sufficient_statistics import PartialSums, SufficientStatistics

_PAIRS_PER_PASS = 1 << 20  # counted in one pass over the rows; limits the memory
_PAIRS_PER_BLOCK = 1 << 14  # yielded at a time, so that NumPy's temporaries stay in cache


def count_pair_tables(
    statistics: SufficientStatistics, pairs: np.ndarray, executor: ParallelExecutor
) -> np.ndarray:
    """Return the total weight in each entry of each pair's table: (pair_count, 2, 2)."""
    tables = statistics.complete.get_tables(pairs)
    if statistics.incomplete:
        count_batch = partial(_count_listed_pairs, pairs)
        (incomplete_tables,) = statistics.incomplete.sum_over_batches(count_batch, executor)
        tables += incomplete_tables
    return tables


def count_contingency_tables(
    statistics: SufficientStatistics, pairs: np.ndarray, executor: ParallelExecutor
) -> ContingencyTables:
    """Return `count_pair_tables` in units of effective rows."""
    tables = count_pair_tables(statistics, pairs, executor)
    return ContingencyTables.from_array(tables / statistics.marginals.effective_row_weight)


def iter_pair_blocks(
    statistics: SufficientStatistics, executor: ParallelExecutor
) -> Iterator[tuple[slice, ContingencyTables]]:
    """Yield consecutive slices of variables, each with its tables in units of effective rows.

    The tables are indexed by (u, v), for u in the slice and v from the slice's start to the last
    variable. Together they cover the upper triangle of the matrix of pairs.
    """
    p = len(statistics.labels)
    row_weight = statistics.marginals.effective_row_weight
    for band in executor.track_progress(split_row_range(p, p, _PAIRS_PER_PASS)):
        if statistics.incomplete:
            count_band = partial(_count_band, band)
            (band_counts,) = statistics.incomplete.apply_to_all(count_band, executor)
        block_height = max(1, _PAIRS_PER_BLOCK // (p - band.start))
        for start in range(band.start, band.stop, block_height):
            block = slice(start, min(start + block_height, band.stop))
            counts = statistics.complete.get_table_block(block, slice(start, p))
            if statistics.incomplete:
                offset = start - band.start
                counts += band_counts[:, :, offset : offset + block_height, offset:]
            yield block, ContingencyTables(*counts.reshape(4, -1, p - start) / row_weight)


def get_upper_triangle(block: np.ndarray) -> np.ndarray:
    """Return a block's entries with u < v. Over all blocks, the order is ``np.triu_indices``'s."""
    return block[~np.tri(*block.shape, dtype=np.bool)]


def get_pairs_at_indices(indices: np.ndarray, variable_count: int) -> np.ndarray:
    """Return the (index_count, 2) pairs at ``indices`` of the flattened upper triangle."""
    row_offsets = np.append(0, np.arange(variable_count - 1, 0, -1).cumsum())
    u = np.searchsorted(row_offsets, indices, side="right") - 1
    v = u + 1 + indices - row_offsets[u]
    return np.column_stack([u, v])


def write_symmetric_block(matrix: np.ndarray, block: slice, values: np.ndarray) -> None:
    """Write the ``values`` of a block from `iter_pair_blocks`, and their transpose."""
    matrix[block, block.start :] = values
    matrix[block.start :, block] = values.T


def _count_listed_pairs(pairs: np.ndarray, rows: Samples) -> PartialSums:
    planes = rows.bits.planes
    entries = [
        count_pairs(u_plane, v_plane, pairs, rows.weights)
        for u_plane in planes
        for v_plane in planes
    ]
    return (np.column_stack(entries).reshape(-1, 2, 2),)


def _count_band(band: slice, rows: Samples, executor: ParallelExecutor) -> PartialSums:
    """Return the weight of x_u = a, x_v = b at [a, b, u, v], for u in ``band``, v ≥ its start."""
    state_planes = rows.bits.interleave_states(band.start)
    band_height = band.stop - band.start
    counts = count_all_pairs(state_planes, rows.weights, executor, 2 * band_height)
    counts = counts.astype(float, copy=False).reshape(band_height, 2, -1, 2)
    return (counts.transpose(1, 3, 0, 2),)
