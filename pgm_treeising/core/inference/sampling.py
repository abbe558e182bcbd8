"""Ancestral sampling, 64 rows per word.

A variable takes its less probable state if a uniform number is below that state's probability.
The two numbers are compared one binary digit at a time. Each digit decides half of the undecided
rows, so about a dozen random words serve 64 rows, with probabilities exact to 2^−64.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..bit_planes import ALL_BITS, LOWEST_BIT, NO_BITS, WORD_BITS, get_word_slice
from ..jit.kernel import inlined, kernel, subroutine, vectorized
from ..tree import Tree, compute_ising_potentials, normalize_in_place

_TILE_WORD_COUNT = 32  # the number of words that are drawn together, for vectorization
_THRESHOLD_SCALE = 2.0**WORD_BITS  # converts a probability to 64-bit fixed point
_FLOAT_PRECISION = 53  # the significant bits of a float64


def spawn_generators(seed: Any, count: int) -> list[np.random.Generator]:
    """Return ``count`` independent generators from any ``seed`` that ``default_rng`` accepts.

    ``Generator.spawn`` is not used, because it fails if the seed is a ``RandomState``.
    """
    child_seeds = np.random.default_rng(seed).integers(2**63, size=count)
    return [np.random.default_rng(child_seed) for child_seed in child_seeds]


def draw_key(rng: np.random.Generator) -> np.uint64:
    """Return the key of a counter-based random stream, which can be read in any order."""
    return rng.integers(2**64, dtype=np.uint64)


def create_sampler(tree: Tree, rng: np.random.Generator) -> Callable[[slice], np.ndarray]:
    """Return a function from a range of rows to their positive plane, in an unbounded sample.

    Each word depends only on one key and its index, so the result is the same for any partition
    of the rows into word-aligned blocks.
    """
    _, parent, order = tree.forest
    thresholds, modes = _compute_thresholds(tree.log_table)
    key = draw_key(rng)

    def draw_block(rows: slice) -> np.ndarray:
        words = get_word_slice(rows)
        positive_plane = np.empty((len(parent), words.stop - words.start), np.uint64)
        _draw_plane(parent, order, thresholds, modes, key, positive_plane, words.start)
        return positive_plane

    return draw_block


@kernel
def sample_rows(
    parent: np.ndarray,
    order: np.ndarray,
    children: np.ndarray,
    couplings: np.ndarray,
    fields: np.ndarray,
    parameter_indices: np.ndarray,
    key: int,
) -> np.ndarray:
    """Draw rows from a batch of Ising models on one forest. Other compiled code can call this.

    Parameters
    ----------
    parent, order, children : ndarray
        The arrays of a `Forest`.
    couplings : ndarray of shape (set_count, edge_count)
        The couplings of each parameter set. An infinite value is a hard constraint.
    fields : ndarray of shape (set_count, p)
        The fields of each parameter set. An infinite value is a hard constraint.
    parameter_indices : ndarray of shape (row_count,)
        The parameter set of each row. Every set must occur equally often.
    key : int
        The key of the random stream.

    Returns
    -------
    ndarray of shape (row_count, p)
        The states, as 0 and 1.
    """
    set_count, variable_count = fields.shape
    row_count = len(parameter_indices)
    rows_per_set = row_count // max(set_count, 1)
    word_count = (rows_per_set + WORD_BITS - 1) // WORD_BITS
    planes = np.empty((set_count, variable_count, word_count), np.uint64)
    for set_index in range(set_count):
        log_table = _compute_log_table(
            parent, order, children, couplings[set_index], fields[set_index]
        )
        thresholds, modes = _compute_thresholds(log_table)
        first_word = set_index * word_count
        _draw_plane(parent, order, thresholds, modes, np.uint64(key), planes[set_index], first_word)

    rows = np.empty((row_count, variable_count), np.int64)
    next_positions = np.zeros(set_count, np.int64)
    for row in range(row_count):
        set_index = parameter_indices[row]
        word_index, lane = divmod(next_positions[set_index], WORD_BITS)
        next_positions[set_index] += 1
        for j in range(variable_count):
            rows[row, j] = (planes[set_index, j, word_index] >> np.uint64(lane)) & LOWEST_BIT
    return rows


@subroutine
def _compute_log_table(
    parent: np.ndarray,
    order: np.ndarray,
    children: np.ndarray,
    couplings: np.ndarray,
    fields: np.ndarray,
) -> np.ndarray:
    """Return ln P(x_j = b | parent = a). Raise ValueError if the parameters define no model."""
    for coupling in couplings:
        if np.isnan(coupling):
            raise ValueError("TreeIsing cannot be drawn with NaN couplings.")
    for field in fields:
        if np.isnan(field):
            raise ValueError("TreeIsing cannot be drawn with NaN fields.")
    log_table, log_unary = compute_ising_potentials(children, couplings, fields)
    log_partition, _ = normalize_in_place(parent, order, log_table, log_unary, is_normalized=False)
    if log_partition == -np.inf:
        raise ValueError("TreeIsing cannot be drawn: its infinite couplings and fields conflict.")
    return log_table


@vectorized
def _compute_thresholds(log_table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each conditional's smaller probability times 2^64, and its mode as a bit mask.

    Both arrays have the shape (p, 2), for the variable and the state of its parent.
    """
    log_negative = log_table[:, :, 0]
    log_positive = log_table[:, :, 1]
    min_probabilities = np.exp(np.minimum(log_negative, log_positive))
    thresholds = (min_probabilities * _THRESHOLD_SCALE).astype(np.uint64)
    modes = (log_positive > log_negative) * ALL_BITS
    return thresholds, modes


@inlined
def _draw_word(key: np.uint64, counter: np.uint64) -> np.uint64:
    """Return output number ``counter`` of the SplitMix64 generator with the seed ``key``."""
    z = key + counter * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inlined
def draw_uniform(key: np.uint64, counter: int) -> float:
    """Return a uniform number in [0, 1) that depends only on ``key`` and ``counter``."""
    word = _draw_word(key, np.uint64(np.int64(counter)))
    high_bits = np.int64(word >> np.uint64(WORD_BITS - _FLOAT_PRECISION))
    return high_bits * 2.0**-_FLOAT_PRECISION


@inlined
def _select_bits(mask: np.uint64, if_clear: np.uint64, if_set: np.uint64) -> np.uint64:
    return (if_set & mask) | (if_clear & ~mask)


@inlined
def _broadcast_bit(word: np.uint64, position: int) -> np.uint64:
    """Return the word in which every bit equals bit ``position`` of ``word``."""
    return NO_BITS - ((word >> np.uint64(position)) & LOWEST_BIT)


@kernel
def _draw_plane(
    parent: np.ndarray,
    order: np.ndarray,
    thresholds: np.ndarray,
    modes: np.ndarray,
    key: np.uint64,
    positive_plane: np.ndarray,
    first_word: int,
) -> None:
    """Fill the (p, word_count) ``positive_plane`` with the sample's words from ``first_word`` on.

    If its parent has the state a, x_j differs from ``modes[j, a]`` with the probability
    ``thresholds[j, a]`` / 2^64.
    """
    variable_count, word_count = positive_plane.shape
    parent_masks = np.empty(_TILE_WORD_COUNT, np.uint64)
    flip_masks = np.empty(_TILE_WORD_COUNT, np.uint64)
    undecided_masks = np.empty(_TILE_WORD_COUNT, np.uint64)
    for j in order:
        for tile_start in range(0, word_count, _TILE_WORD_COUNT):
            tile_size = min(_TILE_WORD_COUNT, word_count - tile_start)
            words = positive_plane[j, tile_start:]
            parent_words = positive_plane[parent[j], tile_start:]
            for i in range(tile_size):
                parent_masks[i] = parent_words[i] if parent[j] >= 0 else NO_BITS
                flip_masks[i] = NO_BITS
                undecided_masks[i] = ALL_BITS

            for position in range(WORD_BITS - 1, -1, -1):
                digit_0 = _broadcast_bit(thresholds[j, 0], position)
                digit_1 = _broadcast_bit(thresholds[j, 1], position)
                any_undecided = NO_BITS
                for i in range(tile_size):
                    word_index = first_word + tile_start + i
                    counter = (word_index * variable_count + j) * WORD_BITS + position
                    # A set bit means that the uniform number's digit differs from the threshold's.
                    differs_mask = _draw_word(key, np.uint64(counter))
                    threshold_digits = _select_bits(parent_masks[i], digit_0, digit_1)
                    flip_masks[i] |= undecided_masks[i] & differs_mask & threshold_digits
                    undecided_masks[i] &= ~differs_mask
                    any_undecided |= undecided_masks[i]
                if any_undecided == NO_BITS:
                    break

            for i in range(tile_size):
                words[i] = flip_masks[i] ^ _select_bits(parent_masks[i], modes[j, 0], modes[j, 1])
