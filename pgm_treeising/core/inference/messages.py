"""Sum-product message passing on one word of up to 64 rows, each with separate evidence.

A likelihood is stored as mantissa · 2^exponent, where the exponent is a float and is −inf for
zero. This has the range of log space at the cost of a few multiplications, so neither a high degree
nor a strong coupling causes underflow. An underflow-safe subtree passes the ratio of the two
likelihoods instead, which is three times as fast. A ratio cannot represent a message of zero, so
the parent state that such a message excludes is added to the evidence.

Conditionals and beliefs use a *signed encoding*: the smaller of P(state 0) and P(state 1), negated
if it is P(state 0). One float then holds both probabilities to full relative precision.
"""

import numpy as np

from ..bit_planes import ALL_BITS, NO_BITS, WORD_BITS, is_bit_set
from ..jit.elementary import LN2, compute_power_of_two, compute_vectorized_log, split_float
from ..jit.intrinsics import prefetch
from ..jit.kernel import (
    FLOAT_BYTES,
    FLOATS_PER_CACHE_LINE,
    allocate_aligned_buffer,
    fused,
    inlined,
    subroutine,
)
from ..tree import unpack_table
from .schedule import (
    ROOT_SLOT,
    STEP_HAS_UNSAFE_PARENT,
    STEP_HAS_ZERO_ENTRY,
    STEP_LOG_MESSAGE_BOUND,
    STEP_PARENT_SLOT,
    STEP_SLOT,
    STEP_VARIABLE,
    MessageSchedule,
)

# Offsets within a buffer row that has 64 lanes for state 0, followed by 64 lanes for state 1.
NEGATIVE = 0
POSITIVE = WORD_BITS
STATE_PAIR_WIDTH = 2 * WORD_BITS
# A message slot has such a row of mantissas, followed by such a row of exponents.
_NEGATIVE_EXPONENT = STATE_PAIR_WIDTH + NEGATIVE
_POSITIVE_EXPONENT = STATE_PAIR_WIDTH + POSITIVE
_SLOT_WIDTH = 2 * STATE_PAIR_WIDTH

_MAX_LOG_RANGE = 700  # in nats: e^±700 is still a normal float
_PREFETCH_STEP_COUNT = 3  # the number of steps by which the evidence is loaded in advance


@inlined
def encode_signed(negative: float, positive: float) -> float:
    """Return the signed encoding of the probabilities of state 0 and state 1."""
    return -negative if negative < positive else positive


@inlined
def decode_signed(signed: float) -> tuple[float, float]:
    """Return the probabilities of state 0 and state 1 from their signed encoding."""
    smaller = abs(signed)
    has_sign_bit = np.float64(signed).view(np.int64) < 0  # true for −0.0 too
    return (smaller, 1 - smaller) if has_sign_bit else (1 - smaller, smaller)


@inlined
def decode_positive(signed: float) -> float:
    """Return the probability of state 1 from the signed encoding."""
    _, positive = decode_signed(signed)
    return positive


@subroutine
def allocate_message_stack(schedule: MessageSchedule) -> np.ndarray:
    """Return the buffer of message slots, with every likelihood set to 1 · 2^0."""
    stack = allocate_aligned_buffer(schedule.slot_count, _SLOT_WIDTH)
    for slot in range(schedule.slot_count):
        for i in range(_SLOT_WIDTH):
            is_mantissa = i < STATE_PAIR_WIDTH
            stack[slot, i] = is_mantissa
    return stack


def allocate_conditionals(variable_count: int, lane_count: int) -> np.ndarray:
    """Return an uninitialized, cache-aligned buffer for the ``conditionals`` of `collect_messages`.

    It is the largest scratch array, so NumPy allocates it: unlike numba, it requests huge pages.
    """
    element_count = variable_count * 2 * lane_count
    buffer = np.empty(element_count + FLOATS_PER_CACHE_LINE)
    offset = -(buffer.ctypes.data // FLOAT_BYTES) % FLOATS_PER_CACHE_LINE
    return buffer[offset : offset + element_count].reshape(variable_count, 2, lane_count)


@inlined
def get_step_indices(schedule: MessageSchedule, step: int) -> tuple[int, int, int]:
    """Return the variable of ``step``, its slot, and its parent's slot.

    Loops over steps use indices and not views, whose atomic reference counting is slow.
    """
    steps = schedule.steps
    return steps[step, STEP_VARIABLE], steps[step, STEP_SLOT], steps[step, STEP_PARENT_SLOT]


@subroutine
def collect_messages(
    schedule: MessageSchedule,
    planes: np.ndarray,
    word_index: int,
    stack: np.ndarray,
    conditionals: np.ndarray | None,
    scores: np.ndarray,
) -> None:
    """Pass messages from the leaves to the roots for one word of rows.

    The message from j to its parent is
    m_j(a) = Σ_b P(x_j = b | a) · [the row allows x_j = b] · Π_children m_c(b).

    Parameters
    ----------
    schedule : MessageSchedule
        The schedule of one tree.
    planes : ndarray of shape (2, p, word_count)
        The evidence, as in `BitPlanes`.
    word_index : int
        The word of ``planes`` to process.
    stack : ndarray
        From `allocate_message_stack`. It is returned to its initial state.
    conditionals : ndarray of shape (p, 2, lane_count) or None
        Entry ``[step, a, lane]`` receives P(x_j | parent = a, row) in the signed encoding.
    scores : ndarray of shape (lane_count,)
        Receives each row's ln P(observed values). Only these lanes of the word are processed.
    """
    lane_count = len(scores)
    accumulated_log_range = 0
    # Entry [slot, a] is the mask of the rows in which a child's ratio message excludes state a.
    excluded_masks = np.zeros((len(stack), 2), np.uint64)
    impossible_mask = NO_BITS
    for step in range(len(schedule.steps)):
        j, slot, parent_slot = get_step_indices(schedule, step)
        negative_mask = planes[0, j, word_index] | excluded_masks[slot, 1]
        positive_mask = planes[1, j, word_index] | excluded_masks[slot, 0]
        excluded_masks[slot, 0] = excluded_masks[slot, 1] = NO_BITS
        impossible_mask |= negative_mask & positive_mask
        evidence = (negative_mask & ~positive_mask, positive_mask)

        prefetch_step = min(step + _PREFETCH_STEP_COUNT, len(schedule.steps) - 1)
        prefetch_variable = schedule.steps[prefetch_step, STEP_VARIABLE]
        prefetch(planes[0], prefetch_variable, word_index)
        prefetch(planes[1], prefetch_variable, word_index)

        log_message_bound = schedule.steps[step, STEP_LOG_MESSAGE_BOUND]
        if not log_message_bound:  # not underflow-safe
            _pass_scaled_message(schedule, step, evidence, stack, conditionals, lane_count)
            continue
        accumulated_log_range += log_message_bound
        if accumulated_log_range > _MAX_LOG_RANGE:
            accumulated_log_range = log_message_bound
            _normalize_mantissas(stack, ROOT_SLOT, NEGATIVE, lane_count)
        if schedule.steps[step, STEP_HAS_ZERO_ENTRY]:
            t00, t01, t10, t11 = unpack_table(schedule.mantissa[step])
            excluded_masks[parent_slot, 0] |= _find_zero_messages(t00, t01, evidence)
            excluded_masks[parent_slot, 1] |= _find_zero_messages(t10, t11, evidence)
        _pass_ratio_message(schedule, step, evidence, stack, conditionals, lane_count)
        if schedule.steps[step, STEP_HAS_UNSAFE_PARENT]:
            _normalize_mantissas(stack, parent_slot, POSITIVE, lane_count)

    impossible_mask |= excluded_masks[ROOT_SLOT, 0]
    for lane in range(lane_count):
        score = (
            compute_vectorized_log(stack[ROOT_SLOT, lane])
            + LN2 * stack[ROOT_SLOT, _NEGATIVE_EXPONENT + lane]
        )
        scores[lane] = -np.inf if is_bit_set(impossible_mask, lane) else score
        stack[ROOT_SLOT, lane] = stack[ROOT_SLOT, POSITIVE + lane] = 1.0
        stack[ROOT_SLOT, _NEGATIVE_EXPONENT + lane] = stack[
            ROOT_SLOT, _POSITIVE_EXPONENT + lane
        ] = 0.0


@inlined
def _find_zero_messages(
    negative_entry: float, positive_entry: float, evidence: tuple[np.uint64, np.uint64]
) -> np.uint64:
    """Return the mask of the rows in which the message from these two table entries is zero."""
    negative_mask, positive_mask = evidence
    zero_negative_mask = positive_mask if negative_entry else ALL_BITS
    zero_positive_mask = negative_mask if positive_entry else ALL_BITS
    return zero_negative_mask & zero_positive_mask


@inlined
def _normalize_mantissas(stack: np.ndarray, slot: int, state_offset: int, lane_count: int) -> None:
    """Rescale the mantissas of one state into [1, 2), and adjust their exponents to match."""
    for lane in range(lane_count):
        # Unsigned indices need no check for a negative value, which would prevent vectorization.
        mantissa_index = np.uint64(state_offset + lane)
        exponent_index = np.uint64(STATE_PAIR_WIDTH + state_offset + lane)
        stack[slot, mantissa_index], exponent = split_float(stack[slot, mantissa_index])
        stack[slot, exponent_index] += exponent


@fused
def _pass_ratio_message(
    schedule: MessageSchedule,
    step: int,
    evidence: tuple[np.uint64, np.uint64],
    stack: np.ndarray,
    conditionals: np.ndarray | None,
    lane_count: int,
) -> None:
    """Multiply m_j(1) / m_j(0) into the parent's slot and m_j(0) into the root's. Reset j's."""
    _, slot, parent_slot = get_step_indices(schedule, step)
    negative_mask, positive_mask = evidence
    t00, t01, t10, t11 = unpack_table(schedule.mantissa[step])
    has_zero_entry = schedule.steps[step, STEP_HAS_ZERO_ENTRY]
    for lane in range(lane_count):
        likelihood_ratio = stack[slot, POSITIVE + lane]
        stack[slot, POSITIVE + lane] = 1.0
        negative = 0.0 if is_bit_set(positive_mask, lane) else 1.0
        positive = 0.0 if is_bit_set(negative_mask, lane) else likelihood_ratio
        message_0 = t00 * negative + t01 * positive
        message_1 = t10 * negative + t11 * positive
        if has_zero_entry:  # the message to an excluded state does not affect the result
            message_0 = message_0 if message_0 > 0 else 1.0
            message_1 = message_1 if message_1 > 0 else 1.0
        inverse_product = 1 / (message_0 * message_1)  # one division for both reciprocals
        inverse_0 = message_1 * inverse_product
        inverse_1 = message_0 * inverse_product
        stack[parent_slot, POSITIVE + lane] *= message_1 * inverse_0
        stack[ROOT_SLOT, lane] *= message_0
        if conditionals is not None:
            conditionals[step, 0, lane] = encode_signed(t00 * negative, t01 * positive) * inverse_0
            conditionals[step, 1, lane] = encode_signed(t10 * negative, t11 * positive) * inverse_1


@inlined
def _add_scaled(
    negative: float, negative_exponent: float, positive: float, positive_exponent: float
) -> tuple[float, float, float]:
    """Add negative · 2^negative_exponent and positive · 2^positive_exponent.

    Return the sum's mantissa and exponent, and the proportions of its terms in the signed encoding.
    """
    scale = compute_power_of_two(-abs(positive_exponent - negative_exponent))
    is_positive_larger = positive_exponent > negative_exponent
    negative = negative * scale if is_positive_larger else negative
    positive = positive if is_positive_larger else positive * scale
    mantissa = negative + positive
    exponent = positive_exponent if is_positive_larger else negative_exponent
    return mantissa, exponent, encode_signed(negative, positive) / mantissa


@inlined
def _pass_scaled_message(
    schedule: MessageSchedule,
    step: int,
    evidence: tuple[np.uint64, np.uint64],
    stack: np.ndarray,
    conditionals: np.ndarray | None,
    lane_count: int,
) -> None:
    """Multiply m_j into the parent's slot as mantissas and exponents. Reset the slot of j."""
    _, slot, parent_slot = get_step_indices(schedule, step)
    negative_mask, positive_mask = evidence
    m00, m01, m10, m11 = unpack_table(schedule.mantissa[step])
    e00, e01, e10, e11 = unpack_table(schedule.exponent[step])
    for lane in range(lane_count):
        negative = stack[slot, lane]
        positive = stack[slot, POSITIVE + lane]
        negative_exponent = stack[slot, _NEGATIVE_EXPONENT + lane]
        positive_exponent = stack[slot, _POSITIVE_EXPONENT + lane]
        stack[slot, lane] = stack[slot, POSITIVE + lane] = 1.0
        stack[slot, _NEGATIVE_EXPONENT + lane] = stack[slot, _POSITIVE_EXPONENT + lane] = 0.0

        negative_exponent = -np.inf if is_bit_set(positive_mask, lane) else negative_exponent
        positive_exponent = -np.inf if is_bit_set(negative_mask, lane) else positive_exponent
        message_0, exponent_0, conditional_0 = _add_scaled(
            m00 * negative, e00 + negative_exponent, m01 * positive, e01 + positive_exponent
        )
        message_1, exponent_1, conditional_1 = _add_scaled(
            m10 * negative, e10 + negative_exponent, m11 * positive, e11 + positive_exponent
        )

        stack[parent_slot, lane], carry_0 = split_float(stack[parent_slot, lane] * message_0)
        stack[parent_slot, POSITIVE + lane], carry_1 = split_float(
            stack[parent_slot, POSITIVE + lane] * message_1
        )
        stack[parent_slot, _NEGATIVE_EXPONENT + lane] += exponent_0 + carry_0
        stack[parent_slot, _POSITIVE_EXPONENT + lane] += exponent_1 + carry_1
        if conditionals is not None:
            conditionals[step, 0, lane] = conditional_0
            conditionals[step, 1, lane] = conditional_1


@fused
def compute_belief(conditionals: np.ndarray, step: int, lane: int, parent_belief: float) -> float:
    """Return Σ_a P(parent = a | row) P(x_j | a, row). Both beliefs are in the signed encoding."""
    parent_negative, parent_positive = decode_signed(parent_belief)
    c00, c01 = decode_signed(conditionals[step, 0, lane])
    c10, c11 = decode_signed(conditionals[step, 1, lane])
    negative = parent_negative * c00 + parent_positive * c10
    positive = parent_negative * c01 + parent_positive * c11
    return encode_signed(negative, positive)


@inlined
def distribute_beliefs(
    schedule: MessageSchedule, conditionals: np.ndarray, beliefs: np.ndarray
) -> None:
    """Set ``beliefs[j, lane]`` to P(x_j | row) in the signed encoding.

    ``beliefs`` has the shape (p + 1, lane_count). The roots read its last row, which must be zero.
    """
    for step in range(len(schedule.steps) - 1, -1, -1):
        j = schedule.steps[step, STEP_VARIABLE]
        parent = schedule.parent[j]
        for lane in range(beliefs.shape[1]):
            beliefs[j, lane] = compute_belief(conditionals, step, lane, beliefs[parent, lane])
