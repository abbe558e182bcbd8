"""Message schedules: the order of the message-passing steps, with each step's table and slot.

A subtree is *underflow-safe* if the likelihood ratios within it stay in the range of floats for
any evidence. A *slot* is a row of the buffer in which the messages to a variable are multiplied.
"""

from typing import NamedTuple

import numpy as np

from ..forest import NO_PARENT
from ..jit.elementary import LN2
from ..jit.kernel import inlined, kernel
from ..tree import Tree, unpack_table

# The columns of `MessageSchedule.steps`.
STEP_VARIABLE = 0
STEP_SLOT = 1
STEP_PARENT_SLOT = 2  # ROOT_SLOT for a root
STEP_LOG_MESSAGE_BOUND = 3  # an integer bound on |ln message| if underflow-safe, and 0 otherwise
STEP_HAS_UNSAFE_PARENT = 4  # whether there is a parent whose subtree is not underflow-safe
STEP_HAS_ZERO_ENTRY = 5  # whether the table has an entry of probability 0
_STEP_COLUMN_COUNT = 6

ROOT_SLOT = 0  # receives the messages of the roots, whose product is the row's likelihood

# Limits for an underflow-safe subtree, in nats: (e^−300 · e^−40)² is still a normal float.
_MAX_SAFE_LOG_ODDS = 300.0
_MAX_SAFE_SURPRISAL = 40.0


class MessageSchedule(NamedTuple):
    """A tree in the layout of the message-passing kernels.

    For a mixture, each array has a leading component axis. ``mantissa``, ``exponent`` and ``steps``
    are indexed by step, from the leaves to the roots, so that memory is read sequentially.
    """

    parent: np.ndarray  #: (p,)
    order: np.ndarray  #: (p,)
    log_table: np.ndarray  #: (p, 2, 2)
    mantissa: np.ndarray  #: (p, 2, 2): the conditional tables are mantissa · 2^exponent
    exponent: np.ndarray  #: (p, 2, 2): 0 in an underflow-safe subtree
    steps: np.ndarray  #: (p, 6) of integers, with the ``STEP_*`` columns
    has_bounded_odds: np.ndarray  #: (p,): whether the odds of x_j stay in the range of floats
    slot_count: int


def build_schedules(
    parent: np.ndarray, order: np.ndarray, log_table: np.ndarray
) -> MessageSchedule:
    """Return the stacked schedules of the trees with these stacked arrays."""
    mantissa = np.empty_like(log_table)
    exponent = np.empty_like(log_table)
    steps = np.empty((*parent.shape, _STEP_COLUMN_COUNT), np.uint32)  # unsigned indices are faster
    has_bounded_odds = np.empty(parent.shape, bool)
    _fill_schedules(parent, order, log_table, mantissa, exponent, steps, has_bounded_odds)
    slot_count = int(steps[..., STEP_SLOT].max()) + 1
    return MessageSchedule(
        parent, order, log_table, mantissa, exponent, steps, has_bounded_odds, slot_count
    )


def build_schedule(tree: Tree) -> MessageSchedule:
    """Return the schedule of one tree, without a component axis."""
    forest = tree.forest
    schedules = build_schedules(forest.parent[None], forest.order[None], tree.log_table[None])
    (schedule,) = unstack_schedules(schedules)
    return schedule


def unstack_schedules(schedules: MessageSchedule) -> list[MessageSchedule]:
    """Return the schedule of each component."""
    *stacked_arrays, slot_count = schedules
    return [MessageSchedule._make([*arrays, slot_count]) for arrays in zip(*stacked_arrays)]


def select_component(schedules: MessageSchedule, component: int) -> MessageSchedule:
    """Return the schedule of one component, with a component axis of length 1."""
    *stacked_arrays, slot_count = schedules
    arrays = [array[component : component + 1] for array in stacked_arrays]
    return MessageSchedule._make([*arrays, slot_count])


@inlined
def get_component_schedule(schedules: MessageSchedule, component: int) -> MessageSchedule:
    """Return the schedule of one component, within a kernel."""
    return MessageSchedule(
        schedules.parent[component],
        schedules.order[component],
        schedules.log_table[component],
        schedules.mantissa[component],
        schedules.exponent[component],
        schedules.steps[component],
        schedules.has_bounded_odds[component],
        schedules.slot_count,
    )


@kernel
def _fill_schedules(
    parent: np.ndarray,
    order: np.ndarray,
    log_table: np.ndarray,
    mantissa: np.ndarray,
    exponent: np.ndarray,
    steps: np.ndarray,
    has_bounded_odds: np.ndarray,
) -> None:
    """Compute the last four arguments, which are fields of `MessageSchedule`, from the others."""
    component_count, variable_count = parent.shape
    for c in range(component_count):
        slots = _assign_slots(parent[c], order[c])
        log_odds_bound, log_message_bound, has_zero_entry = _compute_log_bounds(
            parent[c], order[c], log_table[c]
        )
        for j in range(variable_count):
            has_bounded_odds[c, j] = log_odds_bound[j] <= _MAX_SAFE_LOG_ODDS
        for j in range(variable_count):
            if has_zero_entry[j]:
                has_bounded_odds[c, j] = False
                has_bounded_odds[c, j if parent[c, j] < 0 else parent[c, j]] = False

        # A subtree is underflow-safe only if all subtrees within it are.
        for step in range(variable_count):
            j = order[c, variable_count - 1 - step]
            if log_odds_bound[j] > _MAX_SAFE_LOG_ODDS:
                log_odds_bound[parent[c, j]] = np.inf

        for step in range(variable_count):
            j = order[c, variable_count - 1 - step]
            parent_index = parent[c, j]
            is_safe = log_odds_bound[j] <= _MAX_SAFE_LOG_ODDS
            steps[c, step, STEP_VARIABLE] = j
            steps[c, step, STEP_SLOT] = slots[j]
            steps[c, step, STEP_PARENT_SLOT] = slots[parent_index]
            steps[c, step, STEP_LOG_MESSAGE_BOUND] = 1 + log_message_bound[j] if is_safe else 0
            steps[c, step, STEP_HAS_UNSAFE_PARENT] = (
                parent_index >= 0 and log_odds_bound[parent_index] > _MAX_SAFE_LOG_ODDS
            )
            steps[c, step, STEP_HAS_ZERO_ENTRY] = has_zero_entry[j]
            for a in range(2):
                for b in range(2):
                    log2_entry = log_table[c, j, a, b] / LN2
                    entry_exponent = 0.0 if is_safe else np.floor(log2_entry)
                    exponent[c, step, a, b] = entry_exponent
                    mantissa[c, step, a, b] = (
                        np.exp2(log2_entry - entry_exponent) if entry_exponent > -np.inf else 1.0
                    )


@inlined
def _compute_log_bounds(
    parent: np.ndarray, order: np.ndarray, log_table: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return two bounds in nats for each variable, and whether its table has a zero entry.

    The bounds hold for any evidence, over the nonzero messages. The first bounds the log-likelihood
    ratio from the variable's children, and has an extra entry for the parent of the roots. The
    second bounds the magnitude of the variable's log message. A child changes its parent's ratio by
    at most the largest difference between the two rows of its log table or, if the table has a zero
    entry, by at most its second bound.
    """
    log_odds_bound = np.zeros(len(parent) + 1)
    log_message_bound = np.zeros(len(parent))
    has_zero_entry = np.empty(len(parent), np.bool_)
    for position in range(len(order) - 1, -1, -1):
        j = order[position]
        t00, t01, t10, t11 = unpack_table(log_table[j])
        has_zero_entry[j] = min(t00, t01, t10, t11) == -np.inf
        max_surprisal = 0.0
        for entry in (t00, t01, t10, t11):
            if entry > -np.inf:
                max_surprisal = max(max_surprisal, -entry)
        log_message_bound[j] = max_surprisal + log_odds_bound[j]
        if max_surprisal > _MAX_SAFE_SURPRISAL:
            log_odds_bound[j] = log_odds_bound[parent[j]] = np.inf
        elif has_zero_entry[j]:
            log_odds_bound[parent[j]] += log_message_bound[j]
        else:
            log_odds_bound[parent[j]] += max(abs(t10 - t00), abs(t11 - t01))
    return log_odds_bound, log_message_bound, has_zero_entry


@inlined
def _assign_slots(parent: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Return each variable's slot. Slots are reused like a stack, so they stay in the L1 cache.

    The subtree of a last child is finished before the parent's slot is first written, so a last
    child and its parent share one pair of slots. Any other child starts the next pair.
    """
    slots = np.empty(len(parent) + 1, np.int64)
    last_child = np.empty(len(parent) + 1, np.int64)
    slots[NO_PARENT] = ROOT_SLOT
    for j in order:
        last_child[parent[j]] = j if parent[j] >= 0 else -1  # no root shares the root slot's pair
    for j in order:
        parent_slot = slots[parent[j]]
        paired_slot = parent_slot ^ 1
        next_pair_slot = (parent_slot | 1) + 1
        slots[j] = paired_slot if last_child[parent[j]] == j else next_pair_slot
    return slots
