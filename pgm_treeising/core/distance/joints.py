"""Joint tables of every pair of variables with a few fixed variables, for any number of states.

The kernels take a batch ``fixed`` of variable sets, one in each row, and a zero-filled array
``out``. They set ``out[i, z, r, c]`` to P(``fixed[i]`` has joint state z, state r, state c).

- In z, the first fixed variable changes fastest.
- r and c index the concatenated states of the variables from ``start`` on. Only r ≤ c is written.
- If ``out.shape[2]`` is 1, there is no state r: the tables have one free variable instead of two.
"""

from typing import NamedTuple

import numpy as np

from ..bit_planes import ALL_BITS, pack_bits, take_rows
from ..counting.all_pairs import count_band
from ..jit.intrinsics import LANE_COUNT, count_set_bits
from ..jit.kernel import allocate_aligned_buffer, inlined, kernel
from .moment_providers import MomentProvider, fill_pair_moments, fix_states

_ROWS_PER_WORD = 64


class OneHotBits(NamedTuple):
    """Samples with integer weights, as one bit plane for each state of each variable.

    A missing value has a bit in none of its variable's planes. A row is stored once for each set
    binary digit of its weight, so that weighted counts reduce to population counts.
    """

    planes: np.ndarray  #: (states, words)
    state_offsets: np.ndarray  #: (p + 1,): the index of each variable's first plane
    digit_offsets: np.ndarray  #: entries d and d + 1 delimit the words whose rows have weight 2^d


def _group_rows_by_weight_digit(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the row indices for each binary digit of `weights`, and `OneHotBits.digit_offsets`.

    The groups are concatenated, each padded with −1 to a multiple of the word size.
    """
    integer_weights = weights.astype(np.int64)
    groups = []
    for digit in range(int(integer_weights.max()).bit_length()):
        row_indices = np.flatnonzero(integer_weights >> digit & 1)
        padding = -len(row_indices) % _ROWS_PER_WORD
        groups.append(np.pad(row_indices, (0, padding), constant_values=-1))
    word_counts = [len(group) // _ROWS_PER_WORD for group in groups]
    return np.concatenate(groups), np.cumsum([0, *word_counts])


def build_one_hot_bits(
    planes: np.ndarray, cardinalities: list[int], weights: np.ndarray | None
) -> OneHotBits:
    """Return `OneHotBits` from `planes` of shape (states, words) and optional integer `weights`."""
    digit_offsets = np.array([0, planes.shape[1]])
    if weights is not None:
        row_indices, digit_offsets = _group_rows_by_weight_digit(weights)
        planes = take_rows(planes, row_indices) & pack_bits(row_indices >= 0)
    return OneHotBits(planes, np.cumsum([0, *cardinalities]), digit_offsets)


@kernel
def count_joints(samples: OneHotBits, fixed: np.ndarray, start: int, out: np.ndarray) -> None:
    """Fill `out` with weighted row counts instead of probabilities.

    A row contributes to a table only if it observes all of that table's variables.
    """
    digit_offsets = samples.digit_offsets
    state_count = out.shape[3]
    first_plane = samples.state_offsets[start]
    free_planes = samples.planes[first_plane : first_plane + state_count]
    counts = np.empty(out.shape[2:], np.int32)
    for digit in range(len(digit_offsets) - 1):
        words = slice(digit_offsets[digit], digit_offsets[digit + 1])
        weight = 2.0**digit
        row_mask = np.empty(digit_offsets[digit + 1] - digit_offsets[digit], np.uint64)
        masked_planes = np.empty((state_count, len(row_mask)), np.uint64)
        for i in range(len(fixed)):
            for z in range(out.shape[1]):
                if not _select_rows(samples, fixed[i], z, words, row_mask):
                    continue
                for c in range(state_count):
                    plane = free_planes[c, words]
                    count = 0
                    for w in range(len(row_mask)):
                        masked_planes[c, w] = row_mask[w] & plane[w]
                        count += count_set_bits(row_mask[w] & plane[w])
                    counts[0, c] = count
                if len(counts) > 1:
                    counts.fill(0)
                    count_band(masked_planes, 0, state_count, counts)
                for r in range(len(counts)):
                    out_row = out[i, z, r, r:]
                    counts_row = counts[r, r:]
                    for c in range(len(out_row)):
                        out_row[c] += weight * counts_row[c]


@inlined
def _select_rows(
    samples: OneHotBits, variables: np.ndarray, joint_state: int, words: slice, row_mask: np.ndarray
) -> bool:
    """Set `row_mask` to the rows within `words` in which `variables` have `joint_state`.

    Return False if `joint_state` is out of range for these variables.
    """
    state_offsets = samples.state_offsets
    row_mask.fill(ALL_BITS)
    for v in variables:
        joint_state, state = divmod(joint_state, state_offsets[v + 1] - state_offsets[v])
        plane = samples.planes[state_offsets[v] + state, words]
        for w in range(len(row_mask)):
            row_mask[w] &= plane[w]
    return joint_state == 0


@kernel
def fill_binary_joints(
    provider: MomentProvider, variable_count: int, fixed: np.ndarray, start: int, out: np.ndarray
) -> None:
    """Fill `out` from the moments of binary variables. `out` may omit the last variables."""
    means = np.zeros(variable_count + 1)
    pair_moments = allocate_aligned_buffer(variable_count + 1, LANE_COUNT)
    stop = start + out.shape[3] // 2
    is_pairwise = out.shape[2] > 1
    for i in range(len(fixed)):
        for z in range(out.shape[1]):
            event_probability = fix_states(provider, fixed[i], z, means)
            table = out[i, z]
            for v in range(start, stop):
                c = 2 * (v - start)
                table[c if is_pairwise else 0, c] = event_probability - means[v]
                table[c + 1 if is_pairwise else 0, c + 1] = means[v]
            if not is_pairwise:
                continue
            for block_start in range(start, stop, LANE_COUNT):
                fill_pair_moments(provider, means, block_start, pair_moments)
                for u in range(block_start, min(block_start + LANE_COUNT, stop)):
                    negative_row = table[2 * (u - start)]
                    positive_row = table[2 * (u - start) + 1]
                    for v in range(u + 1, stop):
                        c = 2 * (v - start)
                        p11 = pair_moments[v, u - block_start]
                        p10 = means[u] - p11
                        p01 = means[v] - p11
                        negative_row[c] = event_probability - means[u] - p01
                        negative_row[c + 1] = p01
                        positive_row[c] = p10
                        positive_row[c + 1] = p11
