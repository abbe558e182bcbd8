"""The one-hot form of rows of spins, for statistics about the states of the original variables."""

import numpy as np

from ..data import Samples


def build_state_planes(samples: Samples) -> np.ndarray:
    """Return the bit mask of the rows in each state of each variable, ordered by variable.

    State k is the position of the domain wall: spin k − 1 is 1 and spin k is 0, if they exist.
    """
    encoding = samples.encoding
    negative_plane, positive_plane = samples.bits.planes
    state_planes = samples.bits.observed_mask[encoding.offsets[:-1]].repeat(
        encoding.cardinalities, axis=0
    )
    lower_states = np.arange(len(positive_plane)) + encoding.variable_indices
    state_planes[lower_states] &= negative_plane
    state_planes[lower_states + 1] &= positive_plane
    return state_planes
