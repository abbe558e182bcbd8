"""Detection of one-hot blocks: adjacent 0/1 columns that represent one categorical variable.

docs/categorical.md states the rules for users.
"""

import math
import re
from collections.abc import Hashable, Sequence
from itertools import takewhile

import numpy as np
from scipy.sparse import csr_array
from scipy.special import gammaln

from ..core.bit_planes import LOWEST_BIT, WORD_BITS, pack_bits, take_rows, unpack_bits
from .samples import Samples

_MIN_BLOCK_WIDTH = 2  # get_dummies encodes a binary variable as two complementary columns
_PROBE_ROW_COUNT = 64  # this many rows rule out nearly every start of a block in a binary table
_SIGNIFICANCE_LEVEL = 0.01  # for independent columns to form a block anywhere in the table
_EM_ITERATION_COUNT = 100  # leaves under 1% of the initial error if 95% of the information is lost
_NAME_SUFFIX_PATTERN = re.compile(r"[^\W_]*$")  # the text after the last separator


def find_one_hot_blocks(
    samples: Samples, column_indices: np.ndarray, *, has_categorical_column: bool = False
) -> list[range]:
    """Return the ranges of the table's columns that are one-hot blocks.

    `samples` has the table's binary columns, and `column_indices` are their positions in it.
    A table whose only blocks would be pairs stays binary, as one edge represents each pair.
    """
    if len(column_indices) < _MIN_BLOCK_WIDTH:
        return []
    if samples.weights is not None and not samples.weights.all():
        samples = samples.select_rows(np.flatnonzero(samples.weights))
    blocks: list[range] = []
    for start, stop in _find_candidates(samples):
        if blocks and start < blocks[-1].stop:
            continue
        window = range(start, _find_run_stop(samples, column_indices, range(start, stop)))
        block = _find_shortest_partition(samples, window)
        if block is not None:
            blocks.append(block)
    blocks = [
        range(column_indices[block.start], column_indices[block[-1]] + 1)
        for block in _attach_rare_categories(samples, column_indices, blocks)
    ]
    has_wide_block = any(len(block) > _MIN_BLOCK_WIDTH for block in blocks)
    return blocks if has_categorical_column or has_wide_block else []


def find_repeated_ones(ones: np.ndarray) -> np.ndarray:
    """Return, for each bit plane after the first, its 1s in rows that have an earlier 1."""
    return ones[1:] & np.bitwise_or.accumulate(ones[:-1])


def select_surplus_rows(planes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return a bit plane of the rows in which training should treat a known state as missing.

    `planes` has the 0s and 1s of one block. Training omits partial evidence, so a state whose cell
    is missing more often would be underrepresented. Random undersampling of the other states gives
    the known rows the proportions that maximize the likelihood of all the evidence.
    """
    zeros, ones = planes
    allowed = ones | ~(zeros | np.bitwise_or.reduce(ones))
    is_unknown = np.bitwise_or.reduce(find_repeated_ones(allowed))
    is_partial = unpack_bits(is_unknown & np.bitwise_or.reduce(zeros), len(weights))
    partial_rows = np.flatnonzero(is_partial & (weights > 0))
    if not len(partial_rows):
        return np.zeros_like(is_unknown)

    known_rows = [
        np.flatnonzero(unpack_bits(plane, len(weights))) for plane in allowed & ~is_unknown
    ]
    known_counts = np.array([weights[rows].sum() for rows in known_rows])
    is_allowed = csr_array(
        unpack_bits(take_rows(allowed, partial_rows), len(partial_rows)), dtype=float
    )
    counts = np.ones(len(allowed))
    for _ in range(_EM_ITERATION_COUNT):
        row_factors = weights[partial_rows] / (is_allowed.T @ counts)
        counts = known_counts + counts * (is_allowed @ row_factors)

    states = np.flatnonzero(known_counts)
    known_rates = known_counts[states] / counts[states]
    is_surplus = np.zeros(len(weights), bool)
    rng = np.random.default_rng(0)  # a table always has the same encoding
    for state, rate in zip(states, known_rates):
        rows = known_rows[state]
        surplus_count = int(len(rows) * (1 - known_rates.min() / rate))
        is_surplus[rng.choice(rows, surplus_count, replace=False)] = True
    return pack_bits(is_surplus)


def _find_candidates(samples: Samples) -> list[tuple[int, int]]:
    """Return each column at which a few rows allow a block to start, and its largest stop."""
    rows = np.arange(_PROBE_ROW_COUNT) * len(samples) // _PROBE_ROW_COUNT
    masks = LOWEST_BIT << (rows % WORD_BITS).astype(np.uint64)
    is_zero, is_one = (samples.bits.planes[:, :, rows // WORD_BITS] & masks) != 0
    column_count = len(is_one)
    indices = np.arange(column_count, dtype=np.int32)[:, None]

    def find_next(next_indices: np.ndarray, is_selected: np.ndarray) -> np.ndarray:
        """Return the minimum of `next_indices` over the selected cells from each column on."""
        return np.minimum.accumulate(np.where(is_selected, next_indices, column_count)[::-1])[::-1]

    last_required = find_next(indices, ~is_zero).max(axis=1)
    next_ones = find_next(indices, is_one)
    later_ones = np.vstack([next_ones[1:], np.full_like(next_ones[:1], column_count)])
    stops = find_next(later_ones, is_one).min(axis=1)  # at the first row's second 1
    starts = np.flatnonzero((last_required < stops) & (stops > indices[:, 0] + 1))
    return list(zip(starts.tolist(), stops[starts].tolist()))


def _find_run_stop(samples: Samples, column_indices: np.ndarray, window: range) -> int:
    """Return the end of the adjacent, mutually exclusive 0/1 columns at the start of `window`."""
    has_one = np.zeros_like(samples.bits.planes[1, 0])
    for index in window:
        ones = samples.bits.planes[1, index]
        is_adjacent = column_indices[index] - column_indices[window.start] == index - window.start
        if not is_adjacent or samples.labels.states[index] != (0, 1) or (ones & has_one).any():
            return index
        has_one |= ones
    return window.stop


def _find_shortest_partition(samples: Samples, window: range) -> range | None:
    """Return the first columns of `window` that leave no row all 0, unless chance explains it."""
    zeros, ones = samples.bits.planes[:, window.start : window.stop]
    has_zero_row = np.bitwise_and.accumulate(zeros).any(axis=1)
    width = int(has_zero_row.sum()) + 1
    if width > len(window):
        return None
    if not np.bitwise_and.reduce(zeros[1:width]).any():  # a later start gives a shorter block
        return None
    is_complete = np.bitwise_and.reduce(zeros[:width] | ones[:width])
    complete_ones = ones[:width] & is_complete
    if samples.weights is not None and samples.is_frequency:
        counts = np.array(
            [samples.weights @ unpack_bits(row, len(samples)) for row in complete_ones]
        )
    else:
        counts = np.bitwise_count(complete_ones).sum(axis=1, dtype=float)

    # The proportion of the permutations within each column that give every row one 1.
    total = counts.sum()
    log_probability = gammaln(total - counts + 1).sum() - (width - 1) * gammaln(total + 1)
    start_count = len(samples.labels) - _MIN_BLOCK_WIDTH + 1
    is_significant = log_probability < math.log(_SIGNIFICANCE_LEVEL / start_count)
    return window[:width] if is_significant else None


def _attach_rare_categories(
    samples: Samples, column_indices: np.ndarray, blocks: list[range]
) -> list[range]:
    """Extend `blocks` over neighboring columns that have no 1 in a block's complete rows.

    Such a column is a category that the rows lack, unless its name or its missing values differ
    from the block's. Between two blocks, it joins the one with the longer prefix, or the first.
    """
    names = samples.labels.variables
    is_free = np.ones(len(names), bool)
    for block in blocks:
        is_free[block] = False
    prefixes = {block: _find_name_prefix(names[block.start : block.stop]) for block in blocks}

    def can_attach(block: range, index: int, prefix: str) -> bool:
        if not (0 <= index < len(names) and is_free[index]):
            return False
        extended = range(min(index, block.start), max(index + 1, block.stop))
        observed = np.bitwise_or.reduce(samples.bits.planes[:, extended])
        has_shared_mask = (observed == observed[block.start - extended.start]).all(axis=1)
        has_other_mask = np.flatnonzero(~has_shared_mask).tolist() == [index - extended.start]
        return (
            str(names[index]).startswith(prefix)
            and not has_other_mask
            and _find_run_stop(samples, column_indices, extended) == extended.stop
        )

    extended_blocks = []
    for block in sorted(blocks, key=lambda block: -len(prefixes[block])):
        prefix = prefixes[block]
        while can_attach(block, block.stop, prefix):
            block = range(block.start, block.stop + 1)
        while can_attach(block, block.start - 1, prefix):
            block = range(block.start - 1, block.stop)
        is_free[block] = False
        extended_blocks.append(block)
    return sorted(extended_blocks, key=min)


def _find_name_prefix(names: Sequence[Hashable]) -> str:
    """Return the common prefix of `names` up to its last separator, such as "color_"."""
    characters = zip(*map(str, names))
    shared = takewhile(lambda column: len(set(column)) == 1, characters)
    return _NAME_SUFFIX_PATTERN.sub("", "".join(column[0] for column in shared))
