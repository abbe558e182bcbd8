"""Queries of one tree for each row of a bit-packed table.

Each query also returns a score per row: a log probability that is −inf for an impossible row.
"""

import numpy as np

from ..bit_planes import (
    ALL_BITS,
    NO_BITS,
    WORD_BITS,
    BitPlanes,
    compute_row_masks,
    is_bit_set,
    unpack_bits,
)
from ..jit.intrinsics import prefetch
from ..jit.kernel import FLOATS_PER_CACHE_LINE, allocate_aligned_buffer, inlined, kernel
from ..tree import unpack_table
from .messages import (
    POSITIVE,
    STATE_PAIR_WIDTH,
    allocate_conditionals,
    allocate_message_stack,
    collect_messages,
    compute_belief,
    decode_positive,
    get_step_indices,
)
from .schedule import ROOT_SLOT, STEP_VARIABLE, MessageSchedule, get_component_schedule

# Fewer lanes would run as scalar code, whose mispredicted branches cost more than the extra lanes.
_MIN_LOOKUP_LANE_COUNT = 8
_PREFETCH_STEP_COUNT = 4  # the number of steps by which memory is loaded in advance


def compute_log_likelihoods(schedule: MessageSchedule, bits: BitPlanes) -> np.ndarray:
    """Return ln P(observed values) for each row."""
    all_observed_mask, any_observed_mask = compute_row_masks(bits)
    scores = allocate_scores(bits)
    is_complete_word = all_observed_mask == any_observed_mask  # every row is complete or empty
    if is_complete_word.any():
        _score_complete_words(schedule, bits.planes, np.flatnonzero(is_complete_word), scores)
    if not is_complete_word.all():
        _score_incomplete_words(schedule, bits.planes, np.flatnonzero(~is_complete_word), scores)
    return finalize_scores(scores, any_observed_mask, bits.row_count)


def compute_posteriors(
    schedule: MessageSchedule, bits: BitPlanes, out: np.ndarray, start: int
) -> np.ndarray:
    """Write P(x_j = 1 | row) to ``out[j, start + row]``, and return the log-likelihoods."""
    scores = allocate_scores(bits)
    conditionals = allocate_conditionals(len(out), scores.shape[1])
    _fill_posteriors(schedule, bits.planes, bits.row_count, out, start, scores, conditionals)
    return scores.ravel()[: bits.row_count]


def find_modes(
    schedules: MessageSchedule, log_weights: np.ndarray, bits: BitPlanes
) -> tuple[np.ndarray, np.ndarray]:
    """Maximize π_c T_c(x) over the stacked trees c and the completions x of each row.

    Return the positive plane of the completions, and the logarithms of the maxima. A tie is
    resolved in favor of the first tree and the negative state.
    """
    positive_plane = np.zeros_like(bits.planes[1])
    scores = allocate_scores(bits)
    scores.fill(-np.inf)
    stack = allocate_aligned_buffer(schedules.slot_count, STATE_PAIR_WIDTH)
    _run_max_product(schedules, log_weights, bits.planes, positive_plane, scores, stack)
    return positive_plane, scores.ravel()[: bits.row_count]


def allocate_scores(bits: BitPlanes) -> np.ndarray:
    """Return an uninitialized (word_count, lane_count) array, for a score per row or padding row.

    The kernels process only ``lane_count`` lanes of a word. It is 64 unless the rows fit in a
    smaller power of two, which leaves a vectorized loop with no remainder.
    """
    lane_count = min(WORD_BITS, 1 << int(bits.row_count - 1).bit_length())
    return np.empty((bits.planes.shape[2], lane_count))


def finalize_scores(
    scores: np.ndarray, any_observed_mask: np.ndarray, row_count: int
) -> np.ndarray:
    """Return ``scores`` without the padding, and exactly 0 for a row with no observed value."""
    is_nonempty = unpack_bits(any_observed_mask, row_count)
    return np.where(is_nonempty, scores.ravel()[:row_count], 0.0)


@inlined
def allocate_lookup_scores(lane_count: int) -> np.ndarray:
    """Return the buffer for the ``out`` of `sum_log_tables`, with at least ``lane_count`` lanes."""
    return allocate_aligned_buffer(1, max(lane_count, _MIN_LOOKUP_LANE_COUNT))[0]


@inlined
def sum_log_tables(
    schedule: MessageSchedule, planes: np.ndarray, word_index: int, out: np.ndarray
) -> None:
    """Write Σ_j log_table[j, x_parent, x_j] to ``out`` for one word of rows.

    Only a variable with no edges may have missing values.
    """
    if len(out) == WORD_BITS:  # a constant lane count unrolls the loops, which saves a fifth
        _sum_lanes(schedule, planes, word_index, WORD_BITS, out)
    else:
        _sum_lanes(schedule, planes, word_index, len(out), out)


@inlined
def _sum_lanes(
    schedule: MessageSchedule, planes: np.ndarray, word_index: int, lane_count: int, out: np.ndarray
) -> None:
    negative_plane = planes[0]
    positive_plane = planes[1]
    for lane in range(lane_count):
        out[lane] = 0.0
    for j in range(len(positive_plane)):
        positive_mask = positive_plane[j, word_index]
        parent_mask = positive_plane[schedule.parent[j], word_index]
        t00, t01, t10, t11 = unpack_table(schedule.log_table[j])
        if schedule.parent[j] < 0:
            negative_mask = negative_plane[j, word_index]
            for lane in range(lane_count):
                if_not_positive = t00 if is_bit_set(negative_mask, lane) else 0.0
                out[lane] += t01 if is_bit_set(positive_mask, lane) else if_not_positive
            continue
        for lane in range(lane_count):
            given_negative = t01 if is_bit_set(positive_mask, lane) else t00
            given_positive = t11 if is_bit_set(positive_mask, lane) else t10
            out[lane] += given_positive if is_bit_set(parent_mask, lane) else given_negative


@kernel
def _score_complete_words(
    schedule: MessageSchedule, planes: np.ndarray, word_indices: np.ndarray, scores: np.ndarray
) -> None:
    """Fill ``scores[word_indices]`` by table lookup."""
    word_scores = allocate_lookup_scores(scores.shape[1])
    for word_index in word_indices:
        sum_log_tables(schedule, planes, word_index, word_scores)
        for lane in range(scores.shape[1]):
            scores[word_index, lane] = word_scores[lane]


@kernel
def _score_incomplete_words(
    schedule: MessageSchedule, planes: np.ndarray, word_indices: np.ndarray, scores: np.ndarray
) -> None:
    """Fill ``scores[word_indices]`` by summing out the missing values."""
    stack = allocate_message_stack(schedule)
    for word_index in word_indices:
        collect_messages(schedule, planes, word_index, stack, None, scores[word_index])


@kernel
def _fill_posteriors(
    schedule: MessageSchedule,
    planes: np.ndarray,
    row_count: int,
    out: np.ndarray,
    start: int,
    scores: np.ndarray,
    conditionals: np.ndarray,
) -> None:
    """For each word of rows, collect messages to the roots and distribute beliefs from them."""
    lane_count = scores.shape[1]
    stack = allocate_message_stack(schedule)
    belief_stack = allocate_aligned_buffer(schedule.slot_count, lane_count)
    for word_index in range(planes.shape[2]):
        collect_messages(schedule, planes, word_index, stack, conditionals, scores[word_index])
        first_row = WORD_BITS * word_index
        for step in range(len(schedule.steps) - 1, -1, -1):
            # The hardware prefetcher misses descending steps, and the scattered rows of `out`.
            prefetch_step = max(step - _PREFETCH_STEP_COUNT, 0)
            prefetch_variable = schedule.steps[prefetch_step, STEP_VARIABLE]
            for lane in range(0, lane_count + FLOATS_PER_CACHE_LINE, FLOATS_PER_CACHE_LINE):
                prefetch(out, prefetch_variable, start + first_row + lane)
                prefetch(conditionals[prefetch_step], 0, lane)
                prefetch(conditionals[prefetch_step], 1, lane)
            j, slot, parent_slot = get_step_indices(schedule, step)
            posteriors = out[j, start + first_row :]
            for lane in range(min(lane_count, row_count - first_row)):
                signed = compute_belief(conditionals, step, lane, belief_stack[parent_slot, lane])
                belief_stack[slot, lane] = signed
                posteriors[lane] = decode_positive(signed)


@kernel
def _run_max_product(
    schedules: MessageSchedule,
    log_weights: np.ndarray,
    planes: np.ndarray,
    positive_plane: np.ndarray,
    scores: np.ndarray,
    stack: np.ndarray,
) -> None:
    """Update ``positive_plane`` and ``scores`` in the rows where a tree's mode scores higher.

    A mode is found by max-product in log space, then backtracking.
    """
    lane_count = scores.shape[1]
    # Entry [j, a] is the mask of the rows in which x_j = 1 is best if the parent has state a.
    backpointers = np.empty((len(positive_plane), 2), np.uint64)
    for word_index in range(planes.shape[2]):
        for c in range(len(log_weights)):
            schedule = get_component_schedule(schedules, c)
            for step in range(len(schedule.steps)):
                j, slot, parent_slot = get_step_indices(schedule, step)
                negative_mask = planes[0, j, word_index]
                positive_mask = planes[1, j, word_index]
                t00, t01, t10, t11 = unpack_table(schedule.log_table[j])
                backpointer_0 = NO_BITS
                backpointer_1 = NO_BITS
                for lane in range(lane_count):
                    negative = stack[slot, lane]
                    positive = stack[slot, POSITIVE + lane]
                    stack[slot, lane] = stack[slot, POSITIVE + lane] = 0.0
                    negative = -np.inf if is_bit_set(positive_mask, lane) else negative
                    positive = -np.inf if is_bit_set(negative_mask, lane) else positive
                    best_state_0 = t01 + positive > t00 + negative
                    best_state_1 = t11 + positive > t10 + negative
                    stack[parent_slot, lane] += t01 + positive if best_state_0 else t00 + negative
                    stack[parent_slot, POSITIVE + lane] += (
                        t11 + positive if best_state_1 else t10 + negative
                    )
                    backpointer_0 |= np.uint64(best_state_0) << np.uint64(lane)
                    backpointer_1 |= np.uint64(best_state_1) << np.uint64(lane)
                backpointers[j, 0] = backpointer_0
                backpointers[j, 1] = backpointer_1

            improved_mask = NO_BITS
            for lane in range(lane_count):
                score = stack[ROOT_SLOT, lane] + log_weights[c]
                stack[ROOT_SLOT, lane] = stack[ROOT_SLOT, POSITIVE + lane] = 0.0
                improved_mask |= np.uint64(score > scores[word_index, lane]) << np.uint64(lane)
                scores[word_index, lane] = max(score, scores[word_index, lane])
            if not improved_mask:
                continue

            for j in schedule.order:
                parent_index = schedule.parent[j]
                parent_mask = (
                    positive_plane[parent_index, word_index] if parent_index >= 0 else ALL_BITS
                )
                given_positive = backpointers[j, 1] & parent_mask
                given_negative = backpointers[j, 0] & ~parent_mask
                kept_mask = positive_plane[j, word_index] & ~improved_mask
                mode_mask = (given_positive | given_negative) & improved_mask
                positive_plane[j, word_index] = kept_mask | mode_mask
