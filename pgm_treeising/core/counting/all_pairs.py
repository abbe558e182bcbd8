"""The Gram matrix of a bit plane: co-occurrence counts of all pairs, with optional row weights."""

import numpy as np

from ...parallel import ParallelExecutor
from ..bit_planes import group_weights_by_word, is_bit_set, pack_bits
from ..jit.intrinsics import LANE_COUNT, combine_rows, count_set_bits
from ..jit.kernel import allocate_aligned_buffer, inlined, kernel

_BAND_SIZE = 4 * LANE_COUNT  # variables in one parallel task
_MIN_PARALLEL_OPERATIONS = 1 << 24  # a product with fewer word operations runs as one task

# For integer weights below this, an unweighted count for each binary digit is faster than one
# weighted count.
_SMALL_WEIGHT_LIMIT = 32

# The unweighted kernel works on tiles of this many variables and words, which stay in cache.
_TILE_VARIABLES = 64
_TILE_WORDS = 1024

# The weighted kernel sums this many words separately, which limits accumulated rounding error.
_PARTIAL_SUM_WORDS = 64

# Its buffer starts with the lookup tables of half a word, which fit the L1 cache. The partial sums
# follow them.
_ROWS_PER_TABLE = 4
_TABLE_SIZE = 1 << _ROWS_PER_TABLE
_TABLE_COUNT = 32 // _ROWS_PER_TABLE
_PARTIAL_SUM_OFFSET = _TABLE_COUNT * _TABLE_SIZE


def count_all_pairs(
    plane: np.ndarray,
    weights: np.ndarray | None,
    executor: ParallelExecutor,
    height: int | None = None,
) -> np.ndarray:
    """Return the total weight of the rows that are set in both ``plane[u]`` and ``plane[v]``.

    Parameters
    ----------
    plane : ndarray of shape (variable_count, word_count)
        One bit for each variable and table row.
    weights : ndarray of shape (row_count,) or None
        Row weights. None counts each row once.
    executor : ParallelExecutor
        Runs the bands of the matrix.
    height : int, optional
        Compute only the entries with ``u < height``. The default is `variable_count`.

    Returns
    -------
    ndarray of shape (height, variable_count)
        The counts at ``[u, v]``: int32 without weights, float64 with them.
    """
    variable_count, word_count = plane.shape
    if height is None:
        height = variable_count
    joint_counts = np.zeros((height, variable_count), np.int32 if weights is None else float)
    if not word_count:
        return joint_counts

    if weights is not None and weights.max() < _SMALL_WEIGHT_LIMIT and not (weights % 1).any():
        integer_weights = weights.astype(np.int64)
        for digit in range(int(weights.max()).bit_length()):
            row_mask = pack_bits((integer_weights >> digit & 1).astype(bool))
            joint_counts += 2.0**digit * count_all_pairs(plane & row_mask, None, executor, height)
        return joint_counts

    word_weights = None if weights is None else group_weights_by_word(weights)
    operation_count = height * variable_count * word_count
    band_size = height if operation_count < _MIN_PARALLEL_OPERATIONS else _BAND_SIZE

    def process_band(start: int) -> None:
        stop = min(start + band_size, height)
        if word_weights is None:
            count_band(plane, start, stop, joint_counts)
        else:
            _count_weighted_band(plane, word_weights, start, stop, joint_counts)

    executor.run(process_band, range(0, height, band_size))
    return joint_counts


@kernel
def count_band(plane: np.ndarray, start: int, stop: int, joint_counts: np.ndarray) -> None:
    """Add the counts of the pairs with ``start <= u < stop`` and ``u <= v`` to `joint_counts`.

    Four values of u are processed together, so that each word of v is loaded once for all four.
    """
    variable_count, word_count = plane.shape
    last_variable = variable_count - 1
    for first_word in range(0, word_count, _TILE_WORDS):
        word_range = slice(first_word, first_word + _TILE_WORDS)
        for tile_start in range(start, variable_count, _TILE_VARIABLES):
            tile_stop = tile_start + _TILE_VARIABLES
            for u in range(start, min(stop, tile_stop), 4):
                u_words_0 = plane[u, word_range]
                u_words_1 = plane[min(u + 1, last_variable), word_range]
                u_words_2 = plane[min(u + 2, last_variable), word_range]
                u_words_3 = plane[min(u + 3, last_variable), word_range]
                for v in range(max(tile_start, u), min(tile_stop, variable_count)):
                    v_words = plane[v, word_range]
                    count_0 = count_1 = count_2 = count_3 = 0
                    for word_index in range(len(v_words)):
                        count_0 += count_set_bits(u_words_0[word_index] & v_words[word_index])
                        count_1 += count_set_bits(u_words_1[word_index] & v_words[word_index])
                        count_2 += count_set_bits(u_words_2[word_index] & v_words[word_index])
                        count_3 += count_set_bits(u_words_3[word_index] & v_words[word_index])
                    counts = (count_0, count_1, count_2, count_3)
                    for offset in range(min(4, min(v + 1, stop) - u)):
                        _add_symmetric(joint_counts, u + offset, v, counts[offset])


@inlined
def _add_symmetric(joint_counts: np.ndarray, u: int, v: int, count: float) -> None:
    """Add `count` to the entry ``[u, v]``, and copy it to ``[v, u]`` if the matrix has row v."""
    joint_counts[u, v] += count
    if v < len(joint_counts):
        joint_counts[v, u] = joint_counts[u, v]


@kernel
def _count_weighted_band(
    plane: np.ndarray, word_weights: np.ndarray, start: int, stop: int, joint_counts: np.ndarray
) -> None:
    """Compute `count_band` with row weights, by the method of Four Russians.

    For a tile of `LANE_COUNT` variables u, each group of four rows gets a lookup table with the
    weighted sums of its 16 subsets. The four bits of a variable v then index one table entry,
    which replaces four multiplications. Bit t of word w has the weight ``word_weights[w, t]``.
    """
    variable_count, word_count = plane.shape
    buffer = allocate_aligned_buffer(_PARTIAL_SUM_OFFSET + variable_count, LANE_COUNT)
    transposed = np.zeros((_PARTIAL_SUM_WORDS, variable_count + LANE_COUNT), np.uint64)
    for first_word in range(0, word_count, _PARTIAL_SUM_WORDS):
        batch_size = min(_PARTIAL_SUM_WORDS, word_count - first_word)
        for v in range(start, variable_count):
            for word_index in range(batch_size):
                transposed[word_index, v] = plane[v, first_word + word_index]

        for tile_start in range(start, stop, LANE_COUNT):
            for word_index in range(batch_size):
                for first_bit in (0, 32):
                    tile_words = transposed[word_index, tile_start : tile_start + LANE_COUNT]
                    bit_weights = word_weights[first_word + word_index]
                    _build_lookup_tables(tile_words, bit_weights, first_bit, buffer)
                    for v in range(tile_start, variable_count):
                        half_word = transposed[word_index, v] >> np.uint64(first_bit)
                        _accumulate_lookups(half_word, buffer, _PARTIAL_SUM_OFFSET + v)

            for v in range(tile_start, variable_count):
                sum_index = _PARTIAL_SUM_OFFSET + v
                for lane in range(LANE_COUNT):
                    u = tile_start + lane
                    if u < min(v + 1, stop):
                        _add_symmetric(joint_counts, u, v, buffer[sum_index, lane])
                    buffer[sum_index, lane] = 0.0


@inlined
def _build_lookup_tables(
    tile_words: np.ndarray, bit_weights: np.ndarray, first_bit: int, buffer: np.ndarray
) -> None:
    """Write the lookup tables of the 32 rows from `first_bit` on to the start of `buffer`.

    For table t and a subset s of {0, 1, 2, 3}, ``buffer[16 t + s, lane]`` is the total weight of
    the bits ``first_bit + 4 t + i``, for i in s, that are set in ``tile_words[lane]``.
    """
    for table_index in range(_TABLE_COUNT):
        table_start = _TABLE_SIZE * table_index
        for i in range(_ROWS_PER_TABLE):
            bit_index = first_bit + _ROWS_PER_TABLE * table_index + i
            singleton_index = table_start + (1 << i)
            weight = bit_weights[bit_index]
            singleton_entry = buffer[singleton_index]
            for lane in range(len(tile_words)):  # a constant length would be unrolled into scalars
                singleton_entry[lane] = weight if is_bit_set(tile_words[lane], bit_index) else 0.0
            for subset in range(1, 1 << i):
                terms = ((1.0, singleton_index), (1.0, table_start + subset))
                combine_rows(buffer, singleton_index + subset, terms)


@inlined
def _accumulate_lookups(half_word: np.uint64, buffer: np.ndarray, sum_index: int) -> None:
    """Add the entry that `half_word` selects in each lookup table to ``buffer[sum_index]``."""
    terms = (
        _get_lookup_term(half_word, 0),
        _get_lookup_term(half_word, 1),
        _get_lookup_term(half_word, 2),
        _get_lookup_term(half_word, 3),
        _get_lookup_term(half_word, 4),
        _get_lookup_term(half_word, 5),
        _get_lookup_term(half_word, 6),
        _get_lookup_term(half_word, 7),
        (1.0, sum_index),
    )
    combine_rows(buffer, sum_index, terms)


@inlined
def _get_lookup_term(half_word: np.uint64, table_index: int) -> tuple[float, np.int64]:
    """Return the `combine_rows` term (coefficient, buffer row) that `half_word` selects."""
    subset = (np.int64(half_word) >> (_ROWS_PER_TABLE * table_index)) & (_TABLE_SIZE - 1)
    return 1.0, _TABLE_SIZE * table_index + subset
