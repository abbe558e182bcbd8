"""The events that `two_sample_test` compares, on variables with any number of states."""

import numpy as np

from ..distributions.empirical import EmpiricalDistribution
from ..labels import Labels
from ..limits import MAX_PAIRWISE_REPEATED, TooWide

# The names of the events on binary variables.
VARIABLE_EVENT = "plus"
PAIR_EVENTS = ("minus, minus", "minus, plus", "plus, minus", "plus, plus", "agree")

_MAX_STATE_COUNT = 2 * MAX_PAIRWISE_REPEATED  # as many joint states as the widest binary table


class MultistateEvents:
    """The states of each variable, the joint states of each pair, and each binary pair's agreement.

    States are indexed in the concatenation of all variables' states. An event is a pair of them,
    which are equal for an event on one variable. An agreement is listed by its negative states.
    """

    def __init__(self, labels: Labels) -> None:
        cardinalities = np.array(labels.cardinalities)
        state_count = int(cardinalities.sum())
        if state_count > _MAX_STATE_COUNT:
            largest_index = int(cardinalities.argmax())
            raise TooWide(
                f"two_sample_test works on all pairs of {state_count:,} states, and the limit is "
                f"{_MAX_STATE_COUNT:,} states. Column {labels.variables[largest_index]!r} has the "
                f"most, {cardinalities[largest_index]:,}. Group states, or choose fewer variables."
            )
        self.labels = labels
        self.state_offsets = cardinalities.cumsum() - cardinalities
        self.variable_indices = np.arange(len(labels)).repeat(cardinalities)
        self.is_binary = cardinalities == 2

        # The negative state of a binary variable gives the same test as the positive one.
        negative_states = self.state_offsets[self.is_binary]
        single_states = np.delete(np.arange(state_count), negative_states)
        joint_states = np.argwhere(self.variable_indices[:, None] < self.variable_indices).T
        agreement_states = negative_states[np.array(np.triu_indices(len(negative_states), 1))]
        self.event_states = np.hstack([[single_states] * 2, joint_states, agreement_states])
        self.agreement_start = len(single_states) + joint_states.shape[1]

    def count_events(self, distribution: EmpiricalDistribution) -> np.ndarray:
        """Return the number of observed rows with each event and without it: (2, event_count)."""
        no_variables = np.empty((1, 0), np.int64)
        joint_counts = distribution.compute_joints(no_variables, 0, True)[0, 0]
        event_counts = joint_counts[*self.event_states]
        positive_states = self.event_states[:, self.agreement_start :] + 1
        event_counts[self.agreement_start :] += joint_counts[*positive_states]
        row_sums = np.add.reduceat(joint_counts, self.state_offsets, axis=0)
        pair_row_counts = np.add.reduceat(row_sums, self.state_offsets, axis=1)
        row_counts = pair_row_counts[*self.variable_indices[self.event_states]]
        return np.array([event_counts, row_counts - event_counts])

    def describe_event(self, index: int) -> tuple[list[int], str]:
        """Return the variable indices and the name of the event at `index`."""
        states = np.unique(self.event_states[:, index])
        variables = self.variable_indices[states].tolist()
        state_indices = (states - self.state_offsets[variables]).tolist()
        if not self.is_binary[variables].all():
            names = (self.labels.states[v][s] for v, s in zip(variables, state_indices))
            return variables, ", ".join(map(str, names))
        if len(variables) == 1:
            return variables, VARIABLE_EVENT
        if index >= self.agreement_start:
            return variables, PAIR_EVENTS[-1]
        first_state, second_state = state_indices
        return variables, PAIR_EVENTS[2 * first_state + second_state]
