"""Local maxima of a mixture's probability, by hill climbing from its components' modes.

The global maximum is NP-hard. Here an assignment is a column of a boolean array of shape
(k, row_count), over the first k variables of the mixture. Any later variables are summed out.
"""

import numpy as np
from scipy.special import expit

from ...parallel import split_row_range
from ..bit_planes import BitPlanes, create_missing_rows, pack_bits, unpack_bits
from ..mixture import Mixture
from . import mixture_queries, tree_queries
from .schedule import MessageSchedule, build_schedules, select_component

BATCH_ELEMENT_COUNT = 2**19  # keeps a batch's float array at 4 MB
MAX_START_COUNT = 8  # bounds the cost of `find_marginal_mode` for mixtures of many components
TIE_TOLERANCE = 1e-13  # a conditional probability this close to 1/2 is a tie, up to rounding error


def complete_rows(
    schedules: MessageSchedule, log_weights: np.ndarray, bits: BitPlanes
) -> tuple[np.ndarray, np.ndarray]:
    """Complete each row so that no flip of a missing value increases its probability.

    Return the positive-state plane, and scores that are −inf for zero-probability rows.
    """
    positive_plane, joint_scores = tree_queries.find_modes(schedules, log_weights, bits)
    if len(log_weights) == 1:  # max-product is exact on one tree
        return positive_plane, joint_scores
    states = unpack_bits(positive_plane, bits.row_count)
    free_mask = unpack_bits(~bits.observed_mask, bits.row_count)
    free_mask[:, joint_scores == -np.inf] = False
    for batch in split_row_range(bits.row_count, len(states), BATCH_ELEMENT_COUNT):
        _run_hill_climbing(schedules, log_weights, states[:, batch], free_mask[:, batch])
    return pack_bits(states), joint_scores


def find_marginal_mode(mixture: Mixture, query_count: int) -> np.ndarray:
    """Return a local maximum of the marginal on the first ``query_count`` variables.

    Every component must have a positive weight, so that its mode has a positive probability.
    """
    log_weights = mixture.log_weights
    schedules = build_schedules(mixture.parent, mixture.order, mixture.log_table)
    empty_row = create_missing_rows(mixture.parent.shape[1], row_count=1)
    mode_planes = []
    for component in range(len(log_weights)):
        schedule = select_component(schedules, component)
        positive_plane, _ = tree_queries.find_modes(schedule, np.zeros(1), empty_row)
        mode_planes.append(positive_plane)
    component_modes = np.hstack(
        [unpack_bits(plane[:query_count], row_count=1) for plane in mode_planes]
    )
    start_scores = _score_states(schedules, log_weights, component_modes)
    start_indices = np.argsort(-start_scores, kind="stable")[:MAX_START_COUNT]
    states = component_modes[:, start_indices]
    _run_hill_climbing(schedules, log_weights, states, np.ones_like(states))
    best_index = _score_states(schedules, log_weights, states).argmax()
    return states[:, best_index].astype(np.int64)


def _run_hill_climbing(
    schedules: MessageSchedule, log_weights: np.ndarray, states: np.ndarray, free_mask: np.ndarray
) -> None:
    """Update ``states`` in place until no flip within ``free_mask`` increases a row's probability.

    Each iteration proposes a row's best flip, and all of its improving flips together, which saves
    iterations. A proposal must strictly increase the row's score, so the loop terminates.
    """
    active_rows = np.flatnonzero(free_mask.any(axis=0))
    while len(active_rows):
        current = states.take(active_rows, axis=1)
        current_free_mask = free_mask.take(active_rows, axis=1)
        gains = _compute_flip_gains(schedules, log_weights, current, current_free_mask)
        improving_mask = (gains > TIE_TOLERANCE) & current_free_mask

        improvable = np.flatnonzero(improving_mask.any(axis=0))
        if not len(improvable):
            return
        active_rows = active_rows[improvable]
        current = current.take(improvable, axis=1)
        improving_mask = improving_mask.take(improvable, axis=1)
        best_variables = (gains.take(improvable, axis=1) * improving_mask).argmax(axis=0)

        scores = _score_states(schedules, log_weights, current)
        accepted_mask = np.zeros(len(active_rows), bool)
        for proposal in (_flip_variables(current, best_variables), current ^ improving_mask):
            proposal_scores = _score_states(schedules, log_weights, proposal)
            better_mask = proposal_scores > scores
            states[:, active_rows[better_mask]] = proposal[:, better_mask]
            scores = np.maximum(scores, proposal_scores)
            accepted_mask |= better_mask
        active_rows = active_rows[accepted_mask]


def _compute_flip_gains(
    schedules: MessageSchedule, log_weights: np.ndarray, states: np.ndarray, free_mask: np.ndarray
) -> np.ndarray:
    """Return P(opposite state | the other k − 1 values) − 1/2, valid within ``free_mask``."""
    query_count, row_count = states.shape
    conditionals = np.empty((schedules.parent.shape[1], row_count))
    mixture_queries.compute_bounded_leave_one_out(
        schedules, log_weights, _pack_states(schedules, states), out=conditionals, start=0
    )
    gains = conditionals[:query_count]
    gains -= 0.5
    gains *= 1 - 2 * states.view(np.int8)

    # Odds that can overflow are computed from the scores of the flipped rows instead.
    unbounded_variables = np.flatnonzero(~schedules.has_bounded_odds[:, :query_count].all(axis=0))
    gains[unbounded_variables] = 0.0
    positions, row_indices = np.nonzero(free_mask[unbounded_variables])
    if len(row_indices):
        scores = _score_states(schedules, log_weights, states)
        for batch in split_row_range(len(row_indices), query_count, BATCH_ELEMENT_COUNT):
            variables = unbounded_variables[positions[batch]]
            rows = row_indices[batch]
            neighbors = _flip_variables(states.take(rows, axis=1), variables)
            log_odds = _score_states(schedules, log_weights, neighbors) - scores[rows]
            gains[variables, rows] = expit(log_odds) - 0.5
    return gains


def _flip_variables(states: np.ndarray, variables: np.ndarray) -> np.ndarray:
    """Return a copy of ``states`` with ``variables[i]`` flipped in assignment i."""
    flipped = states.copy()
    flipped[variables, np.arange(len(variables))] ^= True
    return flipped


def _score_states(
    schedules: MessageSchedule, log_weights: np.ndarray, states: np.ndarray
) -> np.ndarray:
    """Return the log probability of each assignment."""
    return mixture_queries.compute_log_likelihoods(
        schedules, log_weights, _pack_states(schedules, states)
    )


def _pack_states(schedules: MessageSchedule, states: np.ndarray) -> BitPlanes:
    """Return the assignments as bit planes, in which the variables to sum out are missing."""
    query_count, row_count = states.shape
    bits = create_missing_rows(schedules.parent.shape[1], row_count)
    bits.planes[0, :query_count] = pack_bits(~states)
    bits.planes[1, :query_count] = pack_bits(states)
    return bits
