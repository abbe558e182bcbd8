"""Unweighted rows that stand for weighted ones, as stochastic EM counts rows by their bits."""

from typing import NamedTuple

import numpy as np

from ...data import Samples

# Frequency weights are expanded to at most this many rows, or twice the table's rows if that is
# more. The Monte Carlo error of a probability is then below 0.003, whatever the weights' scale.
_MAX_EXPANDED_ROWS = 1 << 15


class Resample(NamedTuple):
    """Unweighted rows, none of which is all-missing."""

    samples: Samples
    observation_ids: np.ndarray  #: (rows,): from 0 up, and equal for copies of one observation
    copy_ratio: float  #: the number of rows over the effective sample size

    @property
    def effective_size(self) -> float:
        """The number of independent observations that the rows represent."""
        return len(self.samples) / self.copy_ratio

    def select_rows(self, indices: np.ndarray) -> Resample:
        """Return the rows at ``indices``."""
        return Resample(
            self.samples.select_rows(indices), self.observation_ids[indices], self.copy_ratio
        )


def remove_weights(samples: Samples, rng: np.random.Generator) -> Resample:
    """Expand frequency weights into rows, and resample in proportion to sampling weights."""
    marginals = samples.count_marginals()
    row_count = marginals.row_count
    if samples.weights is not None:
        row_count *= 2
    if marginals.is_frequency:
        row_count = int(min(marginals.total_weight, max(row_count, _MAX_EXPANDED_ROWS)))
    indices = draw_systematic_sample(samples, row_count, rng)
    observation_ids = np.arange(len(indices))
    if not marginals.is_frequency:
        _, observation_ids = np.unique(indices, return_inverse=True)
    unweighted = samples.replace_weights(None).select_rows(indices)
    return Resample(unweighted, observation_ids, len(indices) / marginals.effective_row_count)


def draw_systematic_sample(samples: Samples, size: int, rng: np.random.Generator) -> np.ndarray:
    """Return ``size`` indices of non-empty rows, each within one of its expected frequency."""
    indices = np.flatnonzero(samples.is_nonempty)
    cumulative_weights = samples.row_weights[indices].cumsum()
    # The offset stays away from 0 and 1, so that rounding cannot change an integer expectation.
    offset = rng.uniform(0.001, 0.999)
    ends = (cumulative_weights / cumulative_weights[-1] * size + offset).astype(np.int64)
    return indices.repeat(np.diff(ends, prepend=0))
