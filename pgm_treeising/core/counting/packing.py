"""Packing of numeric arrays into bit planes, in one pass in the array's memory order.

The functions share these arguments:

values : ndarray of shape (column_count, row_count)
    The table's values. NaN is a missing value.
variable_indices : ndarray of shape (column_count,)
    Each column's variable, or -1 to skip the column.
state_values : ndarray of shape (2, variable_count)
    The number that represents each state, in the dtype of `values`.
state_masks : ndarray of shape (2, variable_count)
    `ALL_BITS` where that dtype can represent the state, and `NO_BITS` elsewhere.
planes : ndarray of shape (3, variable_count, word_count)
    The zero-initialized output: a plane for the negative state, one for the positive state, and
    one for invalid values, which are neither a state nor missing.
first_word : int
    The index of the output word whose lowest bit is the first row.

numba compiles a kernel for each dtype and layout. `pack_numbers` and `pack_sparse` normalize both,
so that a table reaches few signatures.
"""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..bit_planes import ALL_BITS, LOWEST_BIT, NO_BITS, pack_bits, transpose_tile
from ..jit.intrinsics import compare_to_bits, prefetch
from ..jit.kernel import inlined, kernel

INVALID_PLANE = 2
PLANE_COUNT = 3
_MISSING_PLANE = 3  # exists only in the scratch buffer of `_pack_csr`

# Values of the argument `is_elementwise` of `_compare_values`.
_ELEMENTWISE = True
_BROADCAST = False

# The three bit matrices of a tile in `_pack_row_major`.
_POSITIVE_TILE = 0
_NO_STATE_TILE = 1
_INVALID_TILE = 2
_TILE_MATRIX_COUNT = 3

# The hardware prefetcher alone leaves the memory bus idle while 8-byte values are compared.
_PREFETCH_DISTANCE_BYTES = 4096
_CACHE_LINE_BYTES = 64

type _SplitMatrix = tuple[np.ndarray, int, int]
"""The first row of a matrix, its number of rows, and the stride between them in bytes."""

# The dtypes in which values are compared. Integers of one size are equal if their bits are, so they
# share a kernel. The other dtypes are converted to the first one here that can represent them.
_DENSE_DTYPES = (np.uint8, np.uint16, np.uint32, np.uint64, np.float32, np.float64)
_SPARSE_DTYPES = (np.uint8, np.uint64, np.float64)


def pack_numbers(
    values: np.ndarray,
    variable_indices: np.ndarray,
    state_values: np.ndarray,
    state_masks: np.ndarray,
    planes: np.ndarray,
    first_word: int,
) -> None:
    """Pack a dense array, with the kernel that suits its memory order."""
    if not values.size:
        return
    values = _normalize_numbers(values, _DENSE_DTYPES)
    state_values = _normalize_numbers(state_values, _DENSE_DTYPES)
    column_stride, row_stride = values.strides
    if row_stride != values.itemsize:
        if column_stride == values.itemsize and len(values) > 1:
            _pack_row_major(
                _split_matrix(values.T),
                variable_indices,
                state_values.take(variable_indices, axis=1),
                pack_bits(state_masks[:, variable_indices] != NO_BITS),
                pack_bits(variable_indices >= 0),
                planes,
                first_word,
            )
            return
        values = np.ascontiguousarray(values)
    columns = _split_matrix(values)
    _pack_column_major(columns, variable_indices, state_values, state_masks, planes, first_word)


def pack_sparse(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    variable_indices: np.ndarray,
    state_values: np.ndarray,
    state_masks: np.ndarray,
    planes: np.ndarray,
    first_word: int,
) -> None:
    """Pack the rows of a CSR matrix that `indptr` delimits. It need not start at 0."""
    entries = slice(indptr[0], indptr[-1])
    _pack_csr(
        np.subtract(indptr, indptr[0], dtype=np.int64),
        np.ascontiguousarray(indices[entries], np.int32),
        np.ascontiguousarray(_normalize_numbers(data[entries], _SPARSE_DTYPES)),
        variable_indices,
        _normalize_numbers(state_values, _SPARSE_DTYPES).take(variable_indices, axis=1),
        state_masks.take(variable_indices, axis=1),
        planes,
        first_word,
    )


def _normalize_numbers(values: np.ndarray, dtypes: tuple[type, ...]) -> np.ndarray:
    """Return an array of one of `dtypes`, whose entries are equal where `values` are."""
    if values.dtype == bool:  # every nonzero byte is true; testing for others is faster than a copy
        value_bytes = values.view(np.uint8)
        values = value_bytes if value_bytes.max(initial=0) <= 1 else np.minimum(value_bytes, 1)
    conversion_dtype, kernel_dtype = _select_dtypes(values.dtype, dtypes)
    return values.astype(conversion_dtype, copy=False).view(kernel_dtype)


@cache
def _select_dtypes(dtype: np.dtype, dtypes: tuple[type, ...]) -> tuple[np.dtype, np.dtype]:
    """Return the dtype to which `dtype` is converted, and the one of `dtypes` that views it."""
    kernel_dtype = next(
        candidate
        for candidate in map(np.dtype, dtypes)
        if (candidate.kind == "f") == (dtype.kind == "f") and candidate.itemsize >= dtype.itemsize
    )
    return np.dtype(f"{dtype.kind}{kernel_dtype.itemsize}"), kernel_dtype


def _split_matrix(matrix: np.ndarray) -> _SplitMatrix:
    """Return a matrix with contiguous rows in a form whose numba type has no layout."""
    return matrix[0], len(matrix), matrix.strides[0]


@inlined
def _restore_matrix(split_matrix: _SplitMatrix) -> np.ndarray:
    """Return the matrix that was passed to `_split_matrix`."""
    first_row, row_count, row_stride = split_matrix
    return as_strided(first_row, (row_count, len(first_row)), (row_stride, first_row.itemsize))


@kernel
def pack_codes(
    codes: np.ndarray,
    plane_by_code: np.ndarray,
    planes: np.ndarray,
    variable: int,
    first_word: int,
) -> None:
    """Pack one column of int8 codes, of shape (1, row_count).

    A row with the code c is set in the plane ``plane_by_code[c]``. Any other code is missing.
    """
    repeated_code = np.empty((1, 64), codes.dtype)
    for code in range(len(plane_by_code)):
        for lane in range(64):
            repeated_code[0, lane] = code
        for start in range(0, codes.shape[1], 64):
            matches = _compare_values(codes, 0, start, repeated_code, 0, _BROADCAST)
            planes[plane_by_code[code], variable, first_word + start // 64] |= matches


@kernel
def clear_missing(
    missing_mask: np.ndarray, planes: np.ndarray, variable: int, first_word: int
) -> None:
    """Clear the bits of `variable` where `missing_mask`, of shape (1, row_count), is nonzero."""
    zeros = np.zeros((1, 64), missing_mask.dtype)
    for start in range(0, missing_mask.shape[1], 64):
        observed = _compare_values(missing_mask, 0, start, zeros, 0, _BROADCAST)
        for plane in range(PLANE_COUNT):
            planes[plane, variable, first_word + start // 64] &= observed


@kernel
def _pack_csr(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    variable_indices: np.ndarray,
    state_values: np.ndarray,
    state_masks: np.ndarray,
    planes: np.ndarray,
    first_word: int,
) -> None:
    """Pack a CSR matrix. Here `state_values` and `state_masks` are indexed by column."""
    row_count = len(indptr) - 1
    words = np.zeros((len(variable_indices), _MISSING_PLANE + 1), np.uint64)
    # The entries that equal the positive state's number, as most do, skip `_find_plane`.
    matches = np.zeros(len(variable_indices), np.uint64)
    for start in range(0, row_count, 64):
        tile_row_count = min(64, row_count - start)
        for lane in range(tile_row_count):
            row = start + lane
            row_bit = LOWEST_BIT << np.uint64(lane)
            # Unsigned indices spare numba's test for negative ones.
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                entry_column = np.uint64(indices[entry])
                if data[entry] == state_values[1, entry_column]:
                    matches[entry_column] |= row_bit
                else:
                    plane = _find_plane(data[entry], entry_column, state_values, state_masks)
                    words[entry_column, plane] |= row_bit

        row_mask = ALL_BITS >> np.uint64(64 - tile_row_count)
        word_index = first_word + start // 64
        for column, variable in enumerate(variable_indices):
            match_plane = _find_plane(state_values[1, column], column, state_values, state_masks)
            words[column, match_plane] |= matches[column]
            matches[column] = NO_BITS
            stored = words[column, 0] | words[column, 1]
            stored |= words[column, INVALID_PLANE] | words[column, _MISSING_PLANE]
            zero_plane = _find_plane(0, column, state_values, state_masks)
            words[column, zero_plane] |= row_mask & ~stored
            if variable >= 0:
                negative = words[column, 0]
                positive = words[column, 1]
                invalid = words[column, INVALID_PLANE]
                _store_words(planes, variable, word_index, negative, positive, invalid)
            words[column, 0] = words[column, 1] = NO_BITS
            words[column, INVALID_PLANE] = words[column, _MISSING_PLANE] = NO_BITS


@inlined
def _find_plane(
    value: float, column: int, state_values: np.ndarray, state_masks: np.ndarray
) -> np.uint64:
    """Return the state index of `value`, or `_MISSING_PLANE` for NaN, or `INVALID_PLANE`."""
    for state in range(2):
        if value == state_values[state, column] and state_masks[state, column]:
            return np.uint64(state)
    return np.uint64(INVALID_PLANE if value == value else _MISSING_PLANE)


@inlined
def _compare_values(
    left: np.ndarray,
    left_index: int,
    start: int,
    right: np.ndarray,
    right_index: int,
    is_elementwise: bool,
) -> np.uint64:
    """Return a word whose bit t is set if ``left[left_index, start + t]`` equals its counterpart.

    The counterpart is ``right[right_index, start + t]`` if `is_elementwise`. Otherwise
    ``right[right_index]`` holds 64 copies of one value. Bits past the end of `left` are clear.
    """
    length = left.shape[1]
    if length >= 64:
        # To stay in bounds, the last word is loaded from an earlier position and then shifted.
        left_start = min(start, length - 64)
        right_start = left_start if is_elementwise else 0
        word = compare_to_bits(left, left_index, left_start, right, right_index, right_start)
        return word >> np.uint64(start - left_start)
    word = NO_BITS
    for lane in range(length):
        word |= np.uint64(left[left_index, lane] == right[right_index, lane]) << np.uint64(lane)
    return word >> np.uint64(start)


@inlined
def _prefetch_values(values: np.ndarray, index: int, start: int) -> None:
    """Prefetch the 64 values that lie `_PREFETCH_DISTANCE_BYTES` after ``values[index, start]``."""
    position = start + _PREFETCH_DISTANCE_BYTES // values.itemsize
    for offset in range(0, 64, _CACHE_LINE_BYTES // values.itemsize):
        prefetch(values, index, position + offset)


@inlined
def _find_observed(values: np.ndarray, index: int, start: int) -> np.uint64:
    """Return a word whose bit t is set if ``values[index, start + t]`` exists and is not NaN."""
    return _compare_values(values, index, start, values, index, _ELEMENTWISE)  # NaN != NaN


@inlined
def _store_words(
    planes: np.ndarray,
    variable: int,
    word_index: int,
    negative: np.uint64,
    positive: np.uint64,
    invalid: np.uint64,
) -> None:
    """Write one word of each plane."""
    planes[0, variable, word_index] = negative
    planes[1, variable, word_index] = positive
    if invalid:
        planes[INVALID_PLANE, variable, word_index] = invalid


@kernel
def _pack_column_major(
    columns: _SplitMatrix,
    variable_indices: np.ndarray,
    state_values: np.ndarray,
    state_masks: np.ndarray,
    planes: np.ndarray,
    first_word: int,
) -> None:
    """Pack an array whose columns are contiguous, 64 rows of one column at a time."""
    values = _restore_matrix(columns)
    repeated_states = np.empty((2, 64), values.dtype)
    for column in range(len(values)):
        variable = variable_indices[column]
        if variable < 0:
            continue
        for lane in range(64):
            repeated_states[0, lane] = state_values[0, variable]
            repeated_states[1, lane] = state_values[1, variable]
        for start in range(0, values.shape[1], 64):
            _prefetch_values(values, column, start)
            negative = _compare_values(values, column, start, repeated_states, 0, _BROADCAST)
            negative &= state_masks[0, variable]
            positive = _compare_values(values, column, start, repeated_states, 1, _BROADCAST)
            positive &= state_masks[1, variable]
            invalid = ~(negative | positive)
            if invalid:
                invalid &= _find_observed(values, column, start)
            _store_words(planes, variable, first_word + start // 64, negative, positive, invalid)


@kernel
def _pack_row_major(
    rows: _SplitMatrix,
    variable_indices: np.ndarray,
    state_values: np.ndarray,
    state_masks: np.ndarray,
    variable_mask: np.ndarray,
    planes: np.ndarray,
    first_word: int,
) -> None:
    """Pack an array whose rows are contiguous: pack 64 × 64 tiles by row, then transpose them.

    Here `rows` has the shape (row_count, column_count), and `state_values` is indexed by column.
    `state_masks` has one bit for each state and column. `variable_mask` has one bit for each
    column, set if the column is a variable.
    """
    values = _restore_matrix(rows)
    row_count, column_count = values.shape
    tiles = np.zeros((len(variable_mask), _TILE_MATRIX_COUNT, 64), np.uint64)
    for start in range(0, row_count, 64):
        tile_row_count = min(64, row_count - start)
        for lane in range(tile_row_count):
            row = start + lane
            for tile in range(len(tiles)):
                first_column = 64 * tile
                _prefetch_values(values, row, first_column)
                negative = _compare_values(values, row, first_column, state_values, 0, _ELEMENTWISE)
                negative &= state_masks[0, tile]
                positive = _compare_values(values, row, first_column, state_values, 1, _ELEMENTWISE)
                positive &= state_masks[1, tile]
                no_state = variable_mask[tile] & ~(negative | positive)
                invalid = no_state
                if no_state:
                    invalid &= _find_observed(values, row, first_column)
                tiles[tile, _POSITIVE_TILE, lane] = positive
                tiles[tile, _NO_STATE_TILE, lane] = no_state
                tiles[tile, _INVALID_TILE, lane] = invalid

        row_mask = ALL_BITS >> np.uint64(64 - tile_row_count)
        word_index = first_word + start // 64
        for tile in range(len(tiles)):
            for matrix_index in range(_TILE_MATRIX_COUNT):
                transpose_tile(tiles[tile, matrix_index])
            for lane in range(min(64, column_count - 64 * tile)):
                variable = variable_indices[64 * tile + lane]
                if variable >= 0:
                    positive = row_mask & tiles[tile, _POSITIVE_TILE, lane]
                    negative = row_mask & ~(positive | tiles[tile, _NO_STATE_TILE, lane])
                    invalid = row_mask & tiles[tile, _INVALID_TILE, lane]
                    _store_words(planes, variable, word_index, negative, positive, invalid)
