"""Bit-packed binary tables: 64 rows of a variable per word, and one plane of words per state.

A *lane* is the position of a row within its word, from 0 to 63.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .jit.kernel import inlined, kernel

WORD_BITS = 64
ALL_BITS = np.uint64(2**WORD_BITS - 1)
NO_BITS = np.uint64(0)
LOWEST_BIT = np.uint64(1)


class BitPlanes(NamedTuple):
    """A binary table. Bit t of ``planes[s, j, w]`` is set if x_j = s in row 64·w + t.

    A value that is set in neither plane is missing, as is the padding after the last row.
    """

    planes: np.ndarray  #: (2, p, word_count) of uint64
    row_count: int

    @property
    def observed_mask(self) -> np.ndarray:
        """The (p, word_count) bit mask of the observed values."""
        return self.planes[0] | self.planes[1]

    def interleave_states(self, start: int = 0) -> np.ndarray:
        """Return a copy of the variables from ``start`` on, with one row per variable and state.

        Row ``2 * j + s`` of the result is ``planes[s, start + j]``.
        """
        planes = self.planes[:, start:]
        _, variable_count, word_count = planes.shape
        return planes.swapaxes(0, 1).copy().reshape(2 * variable_count, word_count)

    def slice_rows(self, rows: slice) -> BitPlanes:
        """Return the range ``rows``, which must be word-aligned unless it ends at the last row."""
        planes = np.ascontiguousarray(self.planes[:, :, get_word_slice(rows)])
        return BitPlanes(planes, rows.stop - rows.start)

    def select_variables(
        self, variables: np.ndarray, flipped: np.ndarray | None = None
    ) -> BitPlanes:
        """Return ``variables`` in the given order, with states swapped where ``flipped`` is set."""
        planes = self.planes.take(variables, axis=1)
        if flipped is not None:
            planes[:, flipped] = planes[::-1, flipped]
        return BitPlanes(planes, self.row_count)


def count_words[Count: (int, np.ndarray)](row_count: Count) -> Count:
    """Return the number of words that hold ``row_count`` rows: ceil(row_count / 64)."""
    return -(-row_count // WORD_BITS)


def create_missing_rows(variable_count: int, row_count: int) -> BitPlanes:
    """Return a table in which every value is missing."""
    planes = np.zeros((2, variable_count, count_words(row_count)), np.uint64)
    return BitPlanes(planes, row_count)


def get_word_slice(rows: slice) -> slice:
    """Return the range of words that holds the range ``rows``."""
    return slice(rows.start // WORD_BITS, count_words(rows.stop))


def pack_bits(flags: np.ndarray) -> np.ndarray:
    """Pack the last axis of a boolean array into uint64 words, padded with zeros."""
    flag_bytes = np.packbits(flags, axis=-1, bitorder="little")
    words = np.zeros((*flags.shape[:-1], count_words(flags.shape[-1])), np.uint64)
    words.view(np.uint8)[..., : flag_bytes.shape[-1]] = flag_bytes
    return words


def unpack_bits(words: np.ndarray, row_count: int) -> np.ndarray:
    """Unpack the last axis of ``words`` into ``row_count`` booleans."""
    word_bytes = np.ascontiguousarray(words).view(np.uint8)
    return np.unpackbits(word_bytes, axis=-1, count=row_count, bitorder="little").view(bool)


def group_weights_by_word(weights: np.ndarray) -> np.ndarray:
    """Return the row weights with shape (word_count, 64), padded with zeros."""
    padding = np.zeros(-len(weights) % WORD_BITS)
    return np.concatenate([weights, padding]).reshape(-1, WORD_BITS)


def compute_row_masks(bits: BitPlanes) -> tuple[np.ndarray, np.ndarray]:
    """Return two (word_count,) bit masks: the complete rows, and those with any observed value."""
    word_count = bits.planes.shape[2]
    all_observed_mask = np.full(word_count, ALL_BITS)
    any_observed_mask = np.zeros(word_count, np.uint64)
    _reduce_observed_masks(bits.planes, all_observed_mask, any_observed_mask)
    return all_observed_mask, any_observed_mask


def transpose_bits(words: np.ndarray, row_count: int) -> np.ndarray:
    """Return the first ``row_count`` rows of the transpose of the bit matrix ``words``."""
    transposed = np.empty((WORD_BITS * words.shape[1], count_words(len(words))), np.uint64)
    _transpose_by_tiles(np.ascontiguousarray(words), transposed)
    return transposed[:row_count]


def take_rows(words: np.ndarray, row_indices: np.ndarray) -> np.ndarray:
    """Return the table rows ``row_indices`` of an array whose last axis is bit-packed."""
    if not len(row_indices):
        return words[..., :0].copy()
    *leading_shape, word_count = words.shape
    column_major = words.reshape(math.prod(leading_shape), word_count)
    selected_rows = transpose_bits(column_major, WORD_BITS * word_count).take(row_indices, axis=0)
    selected_words = transpose_bits(selected_rows, len(column_major))
    return selected_words.reshape(*leading_shape, selected_words.shape[1])


def concatenate_rows(tables: Sequence[BitPlanes]) -> BitPlanes:
    """Return the rows of all ``tables`` in order, with no padding between them."""
    padded_row_counts = [WORD_BITS * table.planes.shape[2] for table in tables]
    offsets = np.cumsum([0, *padded_row_counts])
    row_indices = np.concatenate(
        [offset + np.arange(table.row_count) for offset, table in zip(offsets, tables)]
    )
    planes = take_rows(np.concatenate([table.planes for table in tables], axis=2), row_indices)
    return BitPlanes(planes, len(row_indices))


def enumerate_assignments(variable_count: int, k: int) -> BitPlanes:
    """Return all 2^k assignments to the first ``k`` variables, in lexicographic order.

    The other variables are missing.
    """
    bits = create_missing_rows(variable_count, 2**k)
    for j in range(k):
        period = np.repeat([False, True], 2 ** (k - 1 - j))
        is_positive = np.tile(period, 2**j)
        bits.planes[:, j] = pack_bits(np.stack([~is_positive, is_positive]))
    return bits


@inlined
def is_bit_set(word: np.uint64, lane: int) -> bool:
    """Return whether bit ``lane`` of ``word`` is set."""
    return word & (LOWEST_BIT << np.uint64(lane)) != NO_BITS


@kernel
def expand_bits(
    positive_plane: np.ndarray, values: np.ndarray, out: np.ndarray, start: int, row_count: int
) -> None:
    """Write ``values[j, state]`` to ``out[j, start + row]`` for the first ``row_count`` rows."""
    full_word_count = row_count // WORD_BITS
    for j in range(len(out)):
        negative_value = values[j, 0]
        positive_value = values[j, 1]
        column = out[j, start:]
        for word_index in range(full_word_count):
            word = positive_plane[j, word_index]
            first_row = WORD_BITS * word_index
            word_values = column[first_row : first_row + WORD_BITS]
            for lane in range(WORD_BITS):
                word_values[lane] = positive_value if is_bit_set(word, lane) else negative_value
        for row in range(full_word_count * WORD_BITS, row_count):
            is_positive = is_bit_set(positive_plane[j, row // WORD_BITS], row % WORD_BITS)
            column[row] = positive_value if is_positive else negative_value


@kernel
def _reduce_observed_masks(
    planes: np.ndarray, all_observed_mask: np.ndarray, any_observed_mask: np.ndarray
) -> None:
    """Accumulate the AND and the OR of the variables' observed masks."""
    for j in range(planes.shape[1]):
        for word_index in range(planes.shape[2]):
            observed_mask = planes[0, j, word_index] | planes[1, j, word_index]
            all_observed_mask[word_index] &= observed_mask
            any_observed_mask[word_index] |= observed_mask


@kernel
def _transpose_by_tiles(words: np.ndarray, out: np.ndarray) -> None:
    """Write the transpose of the bit matrix ``words`` to ``out``, 64 × 64 bits at a time."""
    tile = np.empty(WORD_BITS, np.uint64)
    for first_row in range(0, len(words), WORD_BITS):
        for word_index in range(words.shape[1]):
            for i in range(WORD_BITS):
                row = first_row + i
                tile[i] = words[row, word_index] if row < len(words) else NO_BITS
            transpose_tile(tile)
            for i in range(WORD_BITS):
                out[WORD_BITS * word_index + i, first_row // WORD_BITS] = tile[i]


@inlined
def _swap_off_diagonal_blocks(tile: np.ndarray, block_size: int) -> None:
    """Swap the two off-diagonal blocks within each square of side ``2 * block_size``."""
    shift = np.uint64(block_size)
    low_block_mask = ALL_BITS // ((LOWEST_BIT << shift) + LOWEST_BIT)
    for first_row in range(0, WORD_BITS, 2 * block_size):
        for i in range(block_size):
            upper_row = np.uint64(first_row + i)
            lower_row = np.uint64(first_row + i + block_size)
            difference = ((tile[upper_row] >> shift) ^ tile[lower_row]) & low_block_mask
            tile[upper_row] ^= difference << shift
            tile[lower_row] ^= difference


@inlined
def transpose_tile(tile: np.ndarray) -> None:
    """Transpose a 64 × 64 bit matrix in place."""
    set_bits = NO_BITS
    for lane in range(WORD_BITS):
        set_bits |= tile[lane]
    if not set_bits:
        return
    # Unrolled, because each step is vectorized only if its block size is a constant.
    _swap_off_diagonal_blocks(tile, 32)
    _swap_off_diagonal_blocks(tile, 16)
    _swap_off_diagonal_blocks(tile, 8)
    _swap_off_diagonal_blocks(tile, 4)
    _swap_off_diagonal_blocks(tile, 2)
    _swap_off_diagonal_blocks(tile, 1)
