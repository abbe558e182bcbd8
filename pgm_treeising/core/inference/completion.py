"""Posterior sampling of missing values, with the rows grouped by mixture component."""

from typing import NamedTuple

import numpy as np

from ..bit_planes import (
    NO_BITS,
    WORD_BITS,
    BitPlanes,
    count_words,
    is_bit_set,
    pack_bits,
    take_rows,
)
from ..jit.kernel import kernel
from .messages import (
    allocate_conditionals,
    allocate_message_stack,
    collect_messages,
    decode_positive,
)
from .mixture_queries import draw_components
from .sampling import draw_uniform
from .schedule import STEP_VARIABLE, MessageSchedule, get_component_schedule

_PADDING_ROW = -1


class ComponentGroups(NamedTuple):
    """Rows sorted by component. Each group is padded to a multiple of 64 with all-missing rows."""

    planes: np.ndarray  #: (2, p, word_count), as in `BitPlanes`
    row_indices: np.ndarray  #: (64 · word_count,): index before sorting, or −1 for padding
    word_offsets: np.ndarray  #: (component_count + 1,): each group's first word, and the end
    sizes: np.ndarray  #: (component_count,): each group's row count, without padding


def group_by_component(
    bits: BitPlanes, components: np.ndarray, component_count: int
) -> ComponentGroups:
    """Return the rows of ``bits``, stably sorted by their indices in ``components``."""
    sizes = np.bincount(components, minlength=component_count)
    word_offsets = np.append(0, np.cumsum(count_words(sizes)))
    row_indices = np.full(WORD_BITS * word_offsets[-1], _PADDING_ROW)
    _sort_rows(components, WORD_BITS * word_offsets, row_indices)
    planes = take_rows(bits.planes, row_indices) & pack_bits(row_indices != _PADDING_ROW)
    return ComponentGroups(planes, row_indices, word_offsets, sizes)


def draw_missing_values(
    schedules: MessageSchedule, groups: ComponentGroups, key: np.uint64, start: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Draw each row's missing values from the posterior of its component.

    Return the completed positive plane and the log-likelihoods, in the order of ``groups``. A row's
    random numbers depend only on ``key`` and on ``start`` plus its index before sorting.
    """
    positive_plane = np.empty_like(groups.planes[1])
    scores = np.empty((positive_plane.shape[1], WORD_BITS))
    _fill_completions(
        schedules,
        groups.planes,
        groups.word_offsets,
        groups.row_indices + start,
        key,
        positive_plane,
        scores,
        allocate_conditionals(len(positive_plane), WORD_BITS),
    )
    return positive_plane & pack_bits(groups.row_indices != _PADDING_ROW), scores.ravel()


def draw_from_tree(
    schedules: MessageSchedule, bits: BitPlanes, key: np.uint64, start: int
) -> tuple[np.ndarray, np.ndarray]:
    """Apply `draw_missing_values` to a model with one component, which needs no sorting."""
    word_count = bits.planes.shape[2]
    groups = ComponentGroups(
        bits.planes,
        row_indices=np.arange(WORD_BITS * word_count),
        word_offsets=np.array([0, word_count]),
        sizes=np.array([bits.row_count]),
    )
    positive_plane, scores = draw_missing_values(schedules, groups, key, start)
    return positive_plane, scores[: bits.row_count]


def draw_from_mixture(
    schedules: MessageSchedule, log_weights: np.ndarray, bits: BitPlanes, key: np.uint64, start: int
) -> tuple[np.ndarray, np.ndarray]:
    """Draw each row's component and then its missing values.

    Return the completed positive plane and the mixture's log-likelihoods, in the order of ``bits``.
    """
    components, scores = draw_components(schedules, log_weights, bits, key, start)
    groups = group_by_component(bits, components, len(log_weights))
    sorted_plane, _ = draw_missing_values(schedules, groups, key, start)
    sorted_positions = np.empty(bits.row_count + 1, np.int64)  # the last entry is for the padding
    sorted_positions[groups.row_indices] = np.arange(len(groups.row_indices))
    return take_rows(sorted_plane, sorted_positions[:-1]), scores


@kernel
def _sort_rows(components: np.ndarray, next_positions: np.ndarray, row_indices: np.ndarray) -> None:
    """Fill ``row_indices`` by counting sort. ``next_positions`` starts at each group's offset."""
    for row in range(len(components)):
        row_indices[next_positions[components[row]]] = row
        next_positions[components[row]] += 1


@kernel
def _fill_completions(
    schedules: MessageSchedule,
    planes: np.ndarray,
    word_offsets: np.ndarray,
    row_indices: np.ndarray,
    key: np.uint64,
    positive_plane: np.ndarray,
    scores: np.ndarray,
    conditionals: np.ndarray,
) -> None:
    """Collect the messages, then draw x_j from P(x_j | parent's state, row), parents first."""
    variable_count = len(positive_plane)
    stack = allocate_message_stack(schedules)
    for c in range(len(word_offsets) - 1):
        schedule = get_component_schedule(schedules, c)
        for word_index in range(word_offsets[c], word_offsets[c + 1]):
            collect_messages(schedule, planes, word_index, stack, conditionals, scores[word_index])
            word_rows = row_indices[WORD_BITS * word_index :]
            for step in range(variable_count - 1, -1, -1):
                j = schedule.steps[step, STEP_VARIABLE]
                parent_mask = positive_plane[schedule.parent[j], word_index]
                positive_mask = NO_BITS
                for lane in range(WORD_BITS):
                    given_negative = conditionals[step, 0, lane]
                    given_positive = conditionals[step, 1, lane]
                    signed = given_positive if is_bit_set(parent_mask, lane) else given_negative
                    probability = decode_positive(signed)
                    counter = word_rows[lane] * variable_count + j
                    is_positive = draw_uniform(key, counter) < probability
                    positive_mask |= np.uint64(is_positive) << np.uint64(lane)
                positive_plane[j, word_index] = positive_mask
