"""The marginal of a distribution on a subset of its variables."""

from collections.abc import Sequence

import numpy as np

from ..core import MomentProvider
from ..labels import Alignment, Labels
from .protocol import Distribution


class MarginalDistribution(Distribution):
    """The marginal of ``distribution`` on the variables of ``labels``.

    The underlying distribution is reordered so that the latent variables come last. The remaining
    variables then have the same indices in both, and each method can delegate.
    """

    def __init__(self, distribution: Distribution, labels: Labels) -> None:
        latent_labels = distribution.labels.select_variables(
            index
            for index, name in enumerate(distribution.labels.variables)
            if name not in labels.variable_indices
        )
        full_labels = Labels(
            labels.variables + latent_labels.variables, labels.states + latent_labels.states
        )
        self.labels = labels
        self._full_distribution: Distribution = distribution.align_labels(full_labels)

    def compute_log_joint(self, subset: Sequence[int]) -> np.ndarray:
        return self._full_distribution.compute_log_joint(subset)

    def permute_labels(self, alignment: Alignment) -> MarginalDistribution:
        return MarginalDistribution(self._full_distribution, alignment.labels)

    def estimate_joint_cost(self, subset: Sequence[int]) -> int:
        return self._full_distribution.estimate_joint_cost(subset)

    def fill_joints(self, fixed: np.ndarray, start: int, out: np.ndarray) -> None:
        self._full_distribution.fill_joints(fixed, start, out)

    def estimate_joints_cost(self, free_state_count: int, pairs: bool) -> float:
        return self._full_distribution.estimate_joints_cost(free_state_count, pairs)

    def build_moment_provider(self) -> MomentProvider | None:
        return self._full_distribution.build_moment_provider()
