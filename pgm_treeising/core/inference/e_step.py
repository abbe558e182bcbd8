"""The E-step: expected counts of weighted, incomplete rows under one tree."""

import numpy as np

from ..bit_planes import NO_BITS, WORD_BITS, BitPlanes, group_weights_by_word
from ..jit.kernel import allocate_aligned_buffer, kernel, summing_kernel
from .messages import (
    POSITIVE,
    STATE_PAIR_WIDTH,
    allocate_conditionals,
    allocate_message_stack,
    collect_messages,
    decode_positive,
    decode_signed,
    distribute_beliefs,
    get_step_indices,
)
from .schedule import ROOT_SLOT, STEP_VARIABLE, MessageSchedule
from .tree_queries import compute_posteriors


def compute_expected_family_counts(
    schedule: MessageSchedule, bits: BitPlanes, weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the (p, 2, 2) expected counts of (parent = a, x_j = b), and the log-likelihood."""
    counts = np.zeros_like(schedule.log_table)
    scores = np.empty((bits.planes.shape[2], WORD_BITS))
    conditionals = allocate_conditionals(len(counts), WORD_BITS)
    _accumulate_family_counts(
        schedule, bits.planes, group_weights_by_word(weights), counts, scores, conditionals
    )
    weighted_scores = scores.ravel()[: bits.row_count] * weights
    return counts, float(weighted_scores.sum())


def compute_expected_pair_counts(
    schedule: MessageSchedule, bits: BitPlanes, weights: np.ndarray
) -> np.ndarray:
    """Return the (p, p) expected counts of x_u = x_v = 1.

    Each row contributes its weight times E[x_u | row] E[x_v | row] + Cov(x_u, x_v | row).
    """
    means = np.empty((len(schedule.parent), bits.row_count))
    compute_posteriors(schedule, bits, out=means, start=0)
    marginal_counts = means @ weights
    means *= np.sqrt(weights)
    joint_counts = means @ means.T
    conditionals = allocate_conditionals(len(means), WORD_BITS)
    _add_covariances(
        schedule, bits.planes, group_weights_by_word(weights), joint_counts, conditionals
    )
    np.fill_diagonal(joint_counts, marginal_counts)
    return joint_counts


@kernel
def _accumulate_family_counts(
    schedule: MessageSchedule,
    planes: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    scores: np.ndarray,
    conditionals: np.ndarray,
) -> None:
    """Add every word's expected counts to ``counts``, and write log-likelihoods to ``scores``."""
    stack = allocate_message_stack(schedule)
    weight_stack = allocate_aligned_buffer(schedule.slot_count, STATE_PAIR_WIDTH)
    for word_index in range(len(weights)):
        collect_messages(schedule, planes, word_index, stack, conditionals, scores[word_index])
        for lane in range(WORD_BITS):
            weight_stack[ROOT_SLOT, lane] = weights[word_index, lane]
        _distribute_weights(schedule, conditionals, weight_stack, counts)


@summing_kernel
def _distribute_weights(
    schedule: MessageSchedule,
    conditionals: np.ndarray,
    weight_stack: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add Σ_rows weight · P(parent = a | row) · P(x_j = b | a, row) to ``counts[j, a, b]``.

    The row weights start in the root slot of ``weight_stack``. The slot of j receives
    weight · P(x_j = b | row).
    """
    for step in range(len(schedule.steps) - 1, -1, -1):
        j, slot, parent_slot = get_step_indices(schedule, step)
        n00 = n01 = n10 = n11 = 0.0
        for lane in range(WORD_BITS):
            c00, c01 = decode_signed(conditionals[step, 0, lane])
            c10, c11 = decode_signed(conditionals[step, 1, lane])
            weight_00 = weight_stack[parent_slot, lane] * c00
            weight_01 = weight_stack[parent_slot, lane] * c01
            weight_10 = weight_stack[parent_slot, POSITIVE + lane] * c10
            weight_11 = weight_stack[parent_slot, POSITIVE + lane] * c11
            weight_stack[slot, lane] = weight_00 + weight_10
            weight_stack[slot, POSITIVE + lane] = weight_01 + weight_11
            n00 += weight_00
            n01 += weight_01
            n10 += weight_10
            n11 += weight_11
        counts[j, 0, 0] += n00
        counts[j, 0, 1] += n01
        counts[j, 1, 0] += n10
        counts[j, 1, 1] += n11


@kernel
def _add_covariances(
    schedule: MessageSchedule,
    planes: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
    conditionals: np.ndarray,
) -> None:
    """Add Σ_rows weight · Cov(x_u, x_v | row) to ``out[u, v]`` and ``out[v, u]``, for u ≠ v."""
    variable_count = len(out)
    stack = allocate_message_stack(schedule)
    beliefs = allocate_aligned_buffer(variable_count + 1, WORD_BITS)
    slopes = np.empty((variable_count, WORD_BITS))
    variances = np.empty((variable_count, WORD_BITS))
    buffer = np.empty((variable_count + 1, WORD_BITS))
    unused_scores = np.empty(WORD_BITS)
    missing_masks = np.empty(variable_count, np.uint64)
    subtree_sizes = np.ones(variable_count + 1, np.int64)
    for j in schedule.order[::-1]:
        subtree_sizes[schedule.parent[j]] += subtree_sizes[j]

    for word_index in range(len(weights)):
        collect_messages(schedule, planes, word_index, stack, conditionals, unused_scores)
        distribute_beliefs(schedule, conditionals, beliefs)
        for step in range(variable_count):
            j = schedule.steps[step, STEP_VARIABLE]
            missing_masks[j] = ~(planes[0, j, word_index] | planes[1, j, word_index])
            for lane in range(WORD_BITS):
                negative, positive = decode_signed(beliefs[j, lane])
                variances[j, lane] = weights[word_index, lane] * negative * positive
                given_positive = decode_positive(conditionals[step, 1, lane])
                given_negative = decode_positive(conditionals[step, 0, lane])
                slopes[j, lane] = given_positive - given_negative
        _propagate_covariances(
            schedule.parent,
            schedule.order,
            subtree_sizes,
            missing_masks,
            slopes,
            variances,
            buffer,
            out,
        )


@summing_kernel
def _propagate_covariances(
    parent: np.ndarray,
    order: np.ndarray,
    subtree_sizes: np.ndarray,
    missing_masks: np.ndarray,
    slopes: np.ndarray,
    variances: np.ndarray,
    buffer: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add one word's Cov(x_u, x_v | row) to ``out``, for each v after u in depth-first order.

    The covariance is the variance of the lowest common ancestor times the slope of each edge on the
    path. It is zero if a variable on the path is observed, so a subtree is skipped if that holds in
    every row.

    Parameters
    ----------
    parent, order, subtree_sizes : ndarray
        The forest, and the number of variables in each subtree.
    missing_masks : ndarray of shape (p,)
        The rows in which each variable is missing.
    slopes : ndarray of shape (p, 64)
        P(x_j = 1 | parent = 1, row) − P(x_j = 1 | parent = 0, row).
    variances : ndarray of shape (p, 64)
        The row's weight times Var(x_j | row).
    buffer : ndarray of shape (p + 1, 64)
        Working memory. Row v holds the weighted covariances of v with the current u.
    out : ndarray of shape (p, p)
        The symmetric accumulator.
    """
    variable_count = len(parent)
    path_masks = np.empty(variable_count, np.uint64)  # rows with the path from u entirely missing
    positions = np.empty(variable_count, np.int64)
    slope_product = buffer[variable_count]
    for position in range(variable_count):
        positions[order[position]] = position

    for u in range(variable_count):
        for lane in range(WORD_BITS):
            slope_product[lane] = 1.0
        ancestor = u
        active_mask = missing_masks[u]
        position = positions[u] + 1
        while active_mask != NO_BITS:
            path_masks[ancestor] = active_mask
            for lane in range(WORD_BITS):
                buffer[ancestor, lane] = slope_product[lane] * variances[ancestor, lane]
                slope_product[lane] *= slopes[ancestor, lane]
            while position < positions[ancestor] + subtree_sizes[ancestor]:
                v = order[position]
                path_masks[v] = path_masks[parent[v]] & missing_masks[v]
                if path_masks[v] == NO_BITS:
                    position += subtree_sizes[v]
                    continue
                total = 0.0
                parent_covariance = buffer[parent[v]]
                covariance = buffer[v]
                slope = slopes[v]
                for lane in range(WORD_BITS):
                    covariance[lane] = parent_covariance[lane] * slope[lane]
                    total += covariance[lane]
                out[u, v] += total
                out[v, u] = out[u, v]
                position += 1
            ancestor = parent[ancestor]
            active_mask = active_mask & missing_masks[ancestor] if ancestor >= 0 else NO_BITS
