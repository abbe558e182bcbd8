"""Factorization of a text column with few distinct values, without hashing.

Each string is reduced to a 64-bit key, such that equal keys imply equal strings. A key holds
`BYTES_PER_KEY` bytes of text, so longer strings take several passes. Each pass includes in its
keys the codes that the previous pass assigned to the strings' prefixes.
"""

import numpy as np

from ..bit_planes import ALL_BITS
from ..jit.kernel import kernel

BYTES_PER_KEY = 7  # the eighth byte is a tag: the length, the code of the prefix, or both
_TAG_SHIFT = np.uint64(8 * BYTES_PER_KEY)


@kernel
def compute_text_keys(
    offsets: np.ndarray,
    windows: np.ndarray,
    prefix_length: int,
    prefix_codes: np.ndarray,
    keys: np.ndarray,
) -> int:
    """Write the keys of one pass over an Arrow string array, and return its maximum length.

    Parameters
    ----------
    offsets : ndarray of shape (row_count + 1,)
        String i occupies the bytes from ``offsets[i]`` up to ``offsets[i + 1]``.
    windows : ndarray of uint64
        ``windows[j]`` holds the 8 bytes of the text buffer that start at byte j.
    prefix_length : int
        The number of bytes of each string that earlier passes covered.
    prefix_codes : ndarray of shape (row_count,)
        The code of each string's prefix.
    keys : ndarray of shape (row_count,)
        The output: the next `BYTES_PER_KEY` bytes or fewer, their count, and the prefix code.
    """
    max_length = 0
    last_window = len(windows) - 1
    for row in range(len(keys)):
        start = offsets[row] + prefix_length
        length = offsets[row + 1] - offsets[row]
        byte_count = min(max(length - prefix_length, 0), BYTES_PER_KEY)
        if start <= last_window:
            word = windows[np.uint64(start)]
        else:  # to stay in bounds, the last bytes are loaded from the last window and then shifted
            word = windows[last_window] >> np.uint64((8 * (start - last_window)) & 63)
        text_bits = word & ~(ALL_BITS << np.uint64(8 * byte_count))
        tag = np.uint64(byte_count + (BYTES_PER_KEY + 1) * prefix_codes[row])
        keys[row] = text_bits | (tag << _TAG_SHIFT)
        max_length = max(max_length, length)
    return max_length


@kernel
def compute_view_keys(
    views: np.ndarray, prefix_length: int, prefix_codes: np.ndarray, keys: np.ndarray
) -> int:
    """Compute `compute_text_keys` for an Arrow string-view array, in at most two passes.

    `views` has two words for each string: its length in 4 bytes, then up to 12 bytes of inline
    text, padded with zeros. The keys are invalid if the returned maximum length exceeds 12.
    """
    max_length = np.uint64(0)
    for row in range(len(keys)):
        low_word = views[2 * row]
        high_word = views[2 * row + 1]
        length = low_word & np.uint64(2**32 - 1)
        first_bytes = (low_word >> np.uint64(32)) | (high_word << np.uint64(32))
        last_bytes = high_word >> np.uint64(24)  # the first key covers 3 bytes of the high word
        word = last_bytes if prefix_length else first_bytes
        tag = np.uint64(prefix_codes[row]) if prefix_length else length
        text_bits = word & (ALL_BITS >> np.uint64(8))
        keys[row] = text_bits | (tag << _TAG_SHIFT)
        max_length = max(max_length, length)
    return int(max_length)


@kernel
def factorize_keys(keys: np.ndarray, codes: np.ndarray, first_rows: np.ndarray) -> int:
    """Write each key's code to `codes`, and each code's first row to `first_rows`.

    Return the number of distinct keys, or -1 if it exceeds ``len(first_rows)``. Each distinct key
    costs one vectorized pass.
    """
    first_row = 0
    unassigned_count = len(keys)
    for row in range(len(codes)):
        codes[row] = -1
    for code in range(len(first_rows)):
        if not unassigned_count:
            return code
        while codes[first_row] >= 0:
            first_row += 1
        first_rows[code] = first_row
        key = keys[first_row]
        match_count = 0
        for row in range(len(keys)):
            # An addition, because only AVX-512 has a masked store of bytes.
            codes[row] += np.int8(code + 1) * (keys[row] == key)
            match_count += keys[row] == key
        unassigned_count -= match_count
    return -1 if unassigned_count else len(first_rows)
