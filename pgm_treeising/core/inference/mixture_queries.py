"""Queries of a mixture for each row: the components' results, weighted by P(component | row)."""

import numpy as np

from ...parallel import split_row_range
from ..bit_planes import NO_BITS, WORD_BITS, BitPlanes, compute_row_masks, is_bit_set
from ..jit.elementary import compute_power_of_two, compute_vectorized_exp, compute_vectorized_log
from ..jit.kernel import allocate_aligned_buffer, inlined, kernel
from ..mixture import Mixture
from ..tree import unpack_table
from . import tree_queries
from .messages import (
    allocate_conditionals,
    allocate_message_stack,
    collect_messages,
    decode_positive,
    decode_signed,
    distribute_beliefs,
)
from .sampling import draw_uniform
from .schedule import STEP_VARIABLE, MessageSchedule, build_schedules, get_component_schedule

_BATCH_ROW_COUNT = 1024  # bounds the memory for posteriors of which only one variable is needed

# Empty arrays disable an output of `_fill_responsibilities`. None would need another compilation.
_NO_RESPONSIBILITIES = np.empty((0, 0))
_NO_COMPONENTS = np.empty(0, np.int64)
_UNUSED_KEY = np.uint64(0)


def compute_log_likelihoods(
    schedules: MessageSchedule, log_weights: np.ndarray, bits: BitPlanes
) -> np.ndarray:
    """Return ln P(observed values) for each row."""
    return _score_rows(schedules, log_weights, bits)


def score_mixture(mixture: Mixture, bits: BitPlanes) -> np.ndarray:
    """Apply `compute_log_likelihoods` to a mixture whose schedules are needed only once."""
    schedules = build_schedules(mixture.parent, mixture.order, mixture.log_table)
    return compute_log_likelihoods(schedules, mixture.log_weights, bits)


def compute_responsibilities(
    schedules: MessageSchedule,
    log_weights: np.ndarray,
    bits: BitPlanes,
    out: np.ndarray,
    start: int,
) -> np.ndarray:
    """Write P(c | row) to ``out[c, start + row]``, and return the log-likelihoods."""
    return _score_rows(schedules, log_weights, bits, responsibilities=out, start=start)


def draw_components(
    schedules: MessageSchedule, log_weights: np.ndarray, bits: BitPlanes, key: np.uint64, start: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return a component drawn from P(c | row) for each row, and the log-likelihoods.

    A row's random number depends only on ``key`` and ``start + row``.
    """
    components = np.zeros(WORD_BITS * bits.planes.shape[2], np.int64)
    scores = _score_rows(schedules, log_weights, bits, components=components, key=key, start=start)
    return components[: bits.row_count], scores


def compute_posteriors(
    schedules: MessageSchedule,
    log_weights: np.ndarray,
    bits: BitPlanes,
    out: np.ndarray,
    start: int,
) -> np.ndarray:
    """Write P(x_j = 1 | row) to ``out[j, start + row]``, and return the log-likelihoods."""
    scores = tree_queries.allocate_scores(bits)
    conditionals = allocate_conditionals(len(out), scores.shape[1])
    _fill_posteriors(
        schedules, log_weights, bits.planes, bits.row_count, out, start, scores, conditionals, None
    )
    return scores.ravel()[: bits.row_count]


def compute_leave_one_out_posteriors(
    schedules: MessageSchedule,
    log_weights: np.ndarray,
    bits: BitPlanes,
    out: np.ndarray,
    start: int,
) -> np.ndarray:
    """Write P(x_j = 1 | the row's other values) to ``out[j, start + row]``.

    Return the log-likelihoods of the rows.
    """
    scores = compute_bounded_leave_one_out(schedules, log_weights, bits, out, start)

    # A variable whose odds can overflow is recomputed with its values masked.
    unbounded_variables = np.flatnonzero(~schedules.has_bounded_odds.all(axis=0))
    for j in unbounded_variables.tolist():
        masked_bits = BitPlanes(bits.planes.copy(), bits.row_count)
        masked_bits.planes[:, j] = NO_BITS
        posteriors = np.empty((len(out), _BATCH_ROW_COUNT))
        for batch in split_row_range(bits.row_count, width=1, block_size=_BATCH_ROW_COUNT):
            batch_bits = masked_bits.slice_rows(batch)
            compute_posteriors(schedules, log_weights, batch_bits, out=posteriors, start=0)
            out[j, start:][batch] = posteriors[j, : batch_bits.row_count]
    return scores


def compute_bounded_leave_one_out(
    schedules: MessageSchedule,
    log_weights: np.ndarray,
    bits: BitPlanes,
    out: np.ndarray,
    start: int,
) -> np.ndarray:
    """Compute `compute_leave_one_out_posteriors` in a single pass.

    The result is valid only for the variables that have bounded odds in every component.
    """
    scores = tree_queries.allocate_scores(bits)
    flip_odds = allocate_aligned_buffer(len(out) + 1, scores.shape[1])
    conditionals = allocate_conditionals(len(out), scores.shape[1])
    _fill_posteriors(
        schedules,
        log_weights,
        bits.planes,
        bits.row_count,
        out,
        start,
        scores,
        conditionals,
        flip_odds,
    )
    return scores.ravel()[: bits.row_count]


def _score_rows(
    schedules: MessageSchedule,
    log_weights: np.ndarray,
    bits: BitPlanes,
    *,
    responsibilities: np.ndarray = _NO_RESPONSIBILITIES,
    components: np.ndarray = _NO_COMPONENTS,
    key: np.uint64 = _UNUSED_KEY,
    start: int = 0,
) -> np.ndarray:
    """Return the log-likelihoods, and fill ``responsibilities`` and ``components`` if given."""
    all_observed_mask, any_observed_mask = compute_row_masks(bits)
    has_edges = schedules.parent.max() >= 0
    needs_messages = has_edges & (all_observed_mask != any_observed_mask)  # for each word
    scores = tree_queries.allocate_scores(bits)
    _fill_responsibilities(
        schedules,
        log_weights,
        bits,
        needs_messages,
        any_observed_mask,
        scores,
        responsibilities,
        components,
        key,
        start,
    )
    return tree_queries.finalize_scores(scores, any_observed_mask, bits.row_count)


@kernel
def _fill_responsibilities(
    schedules: MessageSchedule,
    log_weights: np.ndarray,
    bits: BitPlanes,
    needs_messages: np.ndarray,
    any_observed_mask: np.ndarray,
    scores: np.ndarray,
    responsibilities: np.ndarray,
    components: np.ndarray,
    key: np.uint64,
    start: int,
) -> None:
    """Apply Bayes' rule, P(c | row) ∝ π_c T_c(row), and write the log-likelihoods to ``scores``.

    Unless they are empty, ``responsibilities`` receives P(c | row) and ``components`` a draw of c.
    """
    component_count = len(log_weights)
    lane_count = scores.shape[1]
    stack = allocate_message_stack(schedules)
    joint = allocate_aligned_buffer(component_count, lane_count)
    lane_buffers = allocate_aligned_buffer(2, lane_count)
    log_max = lane_buffers[0]
    total = lane_buffers[1]
    component_scores = tree_queries.allocate_lookup_scores(lane_count)
    for word_index in range(len(scores)):
        nonempty_mask = any_observed_mask[word_index]
        first_row = WORD_BITS * word_index
        for lane in range(lane_count):
            log_max[lane] = -np.inf
            total[lane] = 0.0

        # joint = ln π_c T_c(row)
        for c in range(component_count):
            if needs_messages[word_index]:
                collect_messages(
                    get_component_schedule(schedules, c),
                    bits.planes,
                    word_index,
                    stack,
                    None,
                    component_scores[:lane_count],
                )
            elif nonempty_mask:
                tree_queries.sum_log_tables(
                    get_component_schedule(schedules, c), bits.planes, word_index, component_scores
                )
            for lane in range(lane_count):
                score = component_scores[lane] if is_bit_set(nonempty_mask, lane) else 0.0
                joint[c, lane] = log_weights[c] + score
                log_max[lane] = max(log_max[lane], joint[c, lane])

        # joint = π_c T_c(row), relative to its maximum over c
        for c in range(component_count):
            for lane in range(lane_count):
                joint[c, lane] = compute_vectorized_exp(joint[c, lane] - log_max[lane])
                total[lane] += joint[c, lane]

        for lane in range(lane_count):
            scores[word_index, lane] = log_max[lane] + compute_vectorized_log(total[lane])
        for c in range(len(responsibilities)):
            word_responsibilities = responsibilities[c, start + first_row :]
            for lane in range(min(lane_count, bits.row_count - first_row)):
                word_responsibilities[lane] = joint[c, lane] / total[lane]
        if len(components):
            _draw_categorical(joint, total, key, start + first_row, components[first_row:])


@inlined
def _draw_categorical(
    weights: np.ndarray, total: np.ndarray, key: np.uint64, first_row: int, out: np.ndarray
) -> None:
    """Draw ``out[lane]`` = c with the probability ``weights[c, lane] / total[lane]``.

    The result is the last c of positive weight whose interval starts at or before a uniform point
    in [0, total). ``total`` is overwritten.
    """
    for lane in range(len(total)):
        counter = -1 - (first_row + lane)  # missing values are drawn with the counters ≥ 0
        total[lane] *= draw_uniform(key, counter)
    for c in range(len(weights)):
        for lane in range(len(total)):
            is_candidate = (total[lane] >= 0) & (weights[c, lane] > 0)
            out[lane] = c if is_candidate else out[lane]
            total[lane] -= weights[c, lane]


@kernel
def _fill_posteriors(
    schedules: MessageSchedule,
    log_weights: np.ndarray,
    planes: np.ndarray,
    row_count: int,
    out: np.ndarray,
    start: int,
    scores: np.ndarray,
    conditionals: np.ndarray,
    flip_odds: np.ndarray | None,
) -> None:
    """Write Σ_c π_c T_c(row) T_c(x_j = 1 | row) / Σ_c π_c T_c(row) to ``out[j, start + row]``.

    Both sums are accumulated relative to the largest π_c T_c(row) so far. If the buffer
    ``flip_odds`` is given, the first sum for an observed value is Σ_c π_c T_c(row with x_j
    flipped), and ``out`` receives the leave-one-out posterior.
    """
    variable_count = len(out)
    lane_count = scores.shape[1]
    stack = allocate_message_stack(schedules)
    beliefs = allocate_aligned_buffer(variable_count + 1, lane_count)
    sums = allocate_aligned_buffer(variable_count, lane_count)
    lane_buffers = allocate_aligned_buffer(5, lane_count)
    log_max = lane_buffers[0]
    total = lane_buffers[1]
    rescaling = lane_buffers[2]  # converts the sums to the new maximum; 0 for the first component
    weight = lane_buffers[3]
    component_scores = lane_buffers[4]
    for word_index in range(planes.shape[2]):
        for lane in range(lane_count):
            log_max[lane] = -np.inf
        for c in range(len(log_weights)):
            schedule = get_component_schedule(schedules, c)
            collect_messages(schedule, planes, word_index, stack, conditionals, component_scores)
            distribute_beliefs(schedule, conditionals, beliefs)
            for lane in range(lane_count):
                log_joint = log_weights[c] + component_scores[lane]
                new_log_max = max(log_max[lane], log_joint)
                rescaling[lane] = compute_vectorized_exp(log_max[lane] - new_log_max)
                weight[lane] = compute_vectorized_exp(log_joint - new_log_max)
                log_max[lane] = new_log_max
                total[lane] = total[lane] * rescaling[lane] + weight[lane]
            if flip_odds is not None:
                _compute_flip_odds(schedule, planes, word_index, conditionals, beliefs, flip_odds)
            for j in range(variable_count):
                for lane in range(lane_count):
                    if flip_odds is None:
                        term = decode_positive(beliefs[j, lane])
                    else:
                        term = flip_odds[j, lane]
                    sums[j, lane] = sums[j, lane] * rescaling[lane] + term * weight[lane]

        for lane in range(lane_count):
            scores[word_index, lane] = log_max[lane] + compute_vectorized_log(total[lane])
        first_row = WORD_BITS * word_index
        for j in range(variable_count):
            posteriors = out[j, start + first_row :]
            positive_mask = planes[1, j, word_index]
            flip_mask = NO_BITS if flip_odds is None else planes[0, j, word_index] | positive_mask
            for lane in range(min(lane_count, row_count - first_row)):
                term_sum = sums[j, lane]
                likelihood = total[lane]
                numerator = likelihood if is_bit_set(flip_mask & positive_mask, lane) else term_sum
                denominator = likelihood + term_sum if is_bit_set(flip_mask, lane) else likelihood
                posteriors[lane] = numerator / denominator


@inlined
def _compute_flip_odds(
    schedule: MessageSchedule,
    planes: np.ndarray,
    word_index: int,
    conditionals: np.ndarray,
    beliefs: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write T(row with x_j flipped) / T(row) to ``out[j]``, or P(x_j = 1 | row) if x_j is missing.

    For a flip from s to s′ and the conditional tables t, the ratio is
    Σ_a P(parent = a | row) t(s′ | a) / t(s | a), times m(s′) / m(s) for each child's message m.
    Here m(1) / m(0) = Σ_b P(child = b | x_j = 0, row) t(b | 1) / t(b | 0).
    """
    lane_count = out.shape[1]
    out.fill(1.0)
    for step in range(len(schedule.steps)):
        j = schedule.steps[step, STEP_VARIABLE]
        m00, m01, m10, m11 = unpack_table(schedule.mantissa[step])
        e00, e01, e10, e11 = unpack_table(schedule.exponent[step])
        t00 = m00 * compute_power_of_two(e00)
        t01 = m01 * compute_power_of_two(e01)
        t10 = m10 * compute_power_of_two(e10)
        t11 = m11 * compute_power_of_two(e11)
        parent = schedule.parent[j]
        negative_mask = planes[0, j, word_index]
        positive_mask = planes[1, j, word_index]
        for lane in range(lane_count):
            c00, c01 = decode_signed(conditionals[step, 0, lane])
            out[parent, lane] *= c00 * (t10 / t00) + c01 * (t11 / t01)
        for lane in range(lane_count):
            odds = out[j, lane]  # the product of the children's message ratios
            parent_0, parent_1 = decode_signed(beliefs[parent, lane])
            if_negative = (parent_0 * (t01 / t00) + parent_1 * (t11 / t10)) * odds
            if_positive = (parent_0 * (t00 / t01) + parent_1 * (t10 / t11)) / odds
            if_missing = decode_positive(beliefs[j, lane])
            if_not_negative = if_positive if is_bit_set(positive_mask, lane) else if_missing
            out[j, lane] = if_negative if is_bit_set(negative_mask, lane) else if_not_negative
