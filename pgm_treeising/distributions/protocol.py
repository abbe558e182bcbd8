"""The abstract interfaces through which distances and learners access any distribution.

Variables and states are identified by their indices in ``labels``. ``p`` is the number of
variables, and a cost is an operation count in which one operation takes about a nanosecond.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, combinations_with_replacement, pairwise
from typing import Any

import numpy as np

from ..core import CooccurrenceCounts, Factor, MomentProvider
from ..core.distance.joints import fill_binary_joints
from ..core.distance.moment_providers import copy_for_thread, get_variable_count
from ..core.tree import compute_log
from ..data import TableLike, TableReader
from ..labels import Labels
from ..labels.variables import Alignment, require_same_variables, require_two_states
from ..limits import (
    MAX_ENUMERATED,
    MAX_PAIRWISE_REPEATED,
    MAX_WORK,
    validate_operation_count,
    validate_table_size,
    validate_variable_count,
)
from ..parallel import ParallelExecutor

type Family = tuple[int, ...]
"""The indices of a variable's parents in increasing order, followed by its own index."""

# A probability that is obtained by subtraction loses digits below this value.
MIN_ACCURATE_PROBABILITY = 1e-6

# Cost model of `compute_joint`: Python call overhead, a pass over the variables, and table entries.
_JOINT_CALL_COST = 200_000
_JOINT_COST_PER_VARIABLE = 50
_JOINT_COST_PER_ENTRY_AND_AXIS = 4

# Cost of conditioning a moment provider, for each variable and unit of the provider's own cost.
_CONDITIONING_COST_PER_VARIABLE = 10


class Distribution(ABC):
    """A discrete distribution over labeled variables.

    A subclass must provide `labels`, `compute_log_joint` and `permute_labels`. The other methods
    have generic, slower implementations in terms of these.
    """

    labels: Labels

    @abstractmethod
    def compute_log_joint(self, subset: Sequence[int]) -> np.ndarray:
        """Return the log marginal table of ``subset``, with one axis for each variable."""

    @abstractmethod
    def permute_labels(self, alignment: Alignment) -> Distribution:
        """Return the same distribution with variables and states reordered by ``alignment``."""

    def align_labels(self, labels: Labels) -> Any:
        """Return the same distribution with variables and states in the order of ``labels``."""
        if labels == self.labels:
            return self
        require_same_variables(labels.variables, self.labels.variables, "the two distributions")
        return self.permute_labels(self.labels.build_alignment(labels))

    def simplify(self) -> Distribution:
        """Return the same distribution as the subclass with the most closed-form results."""
        return self

    def compute_joint(self, subset: Sequence[int]) -> np.ndarray:
        """Return the marginal table of ``subset``, with one axis for each variable."""
        return np.exp(self.compute_log_joint(subset))

    def get_joint_shape(self, subset: Sequence[int]) -> list[int]:
        """Return the shape of the marginal table, or raise `TooWide` if it is too large."""
        shape = [self.labels.cardinalities[v] for v in subset]
        validate_table_size(math.prod(shape))
        return shape

    def estimate_joint_cost(self, subset: Sequence[int]) -> int:
        """Return the operation count of `compute_joint`."""
        entry_count = math.prod(self.get_joint_shape(subset))
        return (
            _JOINT_CALL_COST
            + _JOINT_COST_PER_VARIABLE * len(self.labels)
            + _JOINT_COST_PER_ENTRY_AND_AXIS * len(subset) * entry_count
        )

    def compute_log_pair_joints(self, pairs: np.ndarray) -> np.ndarray:
        """Return the log marginal tables of pairs of binary variables, of shape (pairs, 2, 2).

        For a pair (v, v), both rows hold the log marginal of v.
        """
        subsets = ([v] if u == v else [u, v] for u, v in pairs.tolist())
        log_joints = map(self.compute_log_joint, subsets)
        return np.array([np.broadcast_to(log_joint, (2, 2)) for log_joint in log_joints])

    def compute_log_family_joints(self, families: Sequence[Family]) -> np.ndarray:
        """Return the concatenated log marginal tables of ``families``, each flattened in C order.

        Each table may be unnormalized. ``families`` must not be empty.
        """
        joints = []
        for family in families:
            *parents, child = family
            *parent_shape, state_count = self.get_joint_shape(family)
            joint = np.zeros((1, math.prod(parent_shape), 1, state_count))
            # Reversed, because the first fixed variable changes fastest in `joint`.
            self.fill_joints(np.array([parents[::-1]], np.int64), child, joint)
            joints.append(joint)
        return compute_log(np.maximum(np.concatenate(joints, axis=None), 0.0))

    def compute_pair_moments(self, executor: ParallelExecutor) -> CooccurrenceCounts:
        """Return P(x_u = 1) and P(x_u = 1, x_v = 1) for all u and v, as counts with total 1."""
        require_two_states(self.labels)
        p = len(self.labels)
        validate_variable_count(p, "a table of moments", MAX_PAIRWISE_REPEATED)
        operation_count = int(self.estimate_joints_cost(2 * p, pairs=True))
        advice = "Pass a tree to moment_match, or learn from a table of samples."
        validate_operation_count(
            operation_count, MAX_WORK, f"every pair of {p:,} variables", advice
        )
        upper_triangle = self._compute_all_pair_joints()[1::2, 1::2]  # positive states only
        marginals = upper_triangle.diagonal().copy()
        joints = np.triu(upper_triangle) + np.triu(upper_triangle, 1).T
        return CooccurrenceCounts(1.0, marginals, joints)

    def compute_joints(self, fixed: np.ndarray, start: int, pairs: bool) -> np.ndarray:
        """Return the joint tables of each fixed subset with every free variable, or pair of them.

        Parameters
        ----------
        fixed : ndarray of shape (subset_count, subset_size)
            Variable indices of the fixed subsets.
        start : int
            Index of the first free variable. All later variables are free too.
        pairs : bool
            Whether to extend each subset by two free variables instead of one.

        Returns
        -------
        ndarray of shape (subset_count, fixed_state_count, free_state_count or 1, free_state_count)
            The layout is that of `core.distance.joints`. Each table may be unnormalized.
        """
        cardinalities = np.array(self.labels.cardinalities)
        fixed_state_count = cardinalities[fixed].prod(axis=1).max()
        free_state_count = cardinalities[start:].sum()
        row_count = free_state_count if pairs else 1
        out = np.zeros((len(fixed), fixed_state_count, row_count, free_state_count))
        self.fill_joints(fixed, start, out)
        return out

    def fill_joints(self, fixed: np.ndarray, start: int, out: np.ndarray) -> None:
        """Write the result of `compute_joints` into ``out``, which must be zero-initialized."""
        provider = self._moment_provider
        if provider is None:
            self._fill_joints_by_marginalization(fixed, start, out)
        else:
            variable_count = get_variable_count(provider)
            fill_binary_joints(copy_for_thread(provider), variable_count, fixed, start, out)

    def estimate_joints_cost(self, free_state_count: int, pairs: bool) -> float:
        """Return the operation count of `compute_joints` for one state of one fixed subset."""
        provider = self._moment_provider
        if provider is None:
            p = len(self.labels)
            typical_subset = sorted({p // 2, p - 1})
            # With two states each, there are half as many free variables as free states.
            table_count = free_state_count**2 / 8 if pairs else free_state_count / 2
            return table_count * self.estimate_joint_cost(typical_subset)
        cost_per_variable = _CONDITIONING_COST_PER_VARIABLE + pairs * free_state_count / 2
        output_cost = pairs * free_state_count**2
        return provider.cost * get_variable_count(provider) * cost_per_variable + output_cost

    def build_moment_provider(self) -> MomentProvider | None:
        """Return the operand of the compiled subset search, or None if the subclass has none."""
        return None

    def build_factors(self) -> list[Factor]:
        """Return factors whose product is the distribution: by default, the full joint table."""
        validate_table_size(math.prod(self.labels.cardinalities), MAX_ENUMERATED)
        scope = tuple(range(len(self.labels)))
        return [Factor(scope, self.compute_log_joint(scope))]

    def get_skeleton(self) -> set[frozenset[int]] | None:
        """Return the undirected edges, or None if the distribution has no single graph."""
        return None

    @cached_property
    def _moment_provider(self) -> MomentProvider | None:
        return self.build_moment_provider()

    def _compute_all_pair_joints(self) -> np.ndarray:
        """Return the upper-triangular matrix of P(r, c) over the states of all variables."""
        empty_subset = np.empty((1, 0), np.int64)
        return self.compute_joints(empty_subset, start=0, pairs=True)[0, 0]

    def _fill_joints_by_marginalization(
        self, fixed: np.ndarray, start: int, out: np.ndarray
    ) -> None:
        """Implement `fill_joints` with one call of `compute_joint` for each table."""
        cardinalities = self.labels.cardinalities
        _, _, row_count, column_count = out.shape
        has_pairs = row_count > 1
        offsets = [
            offset
            for offset in accumulate(cardinalities[start:], initial=0)
            if offset <= column_count
        ]
        state_slices = {v: slice(*bounds) for v, bounds in enumerate(pairwise(offsets), start)}
        for subset_out, subset in zip(out, fixed.tolist()):
            for free_variables in combinations_with_replacement(
                state_slices, 2 if has_pairs else 1
            ):
                row_variable = free_variables[0]
                column_variable = free_variables[-1]
                # Reversed, because the first fixed variable changes fastest in `out`.
                joint = self._compute_joint_with_repeats([*subset[::-1], *free_variables])
                joint_row_count = cardinalities[row_variable] if has_pairs else 1
                joint = joint.reshape(-1, joint_row_count, cardinalities[column_variable])
                rows = state_slices[row_variable] if has_pairs else slice(1)
                subset_out[: len(joint), rows, state_slices[column_variable]] = joint

    def _compute_joint_with_repeats(self, subset: list[int]) -> np.ndarray:
        """Return the marginal table of a ``subset`` that may list a variable more than once."""
        distinct_variables = list(dict.fromkeys(subset))
        axis_labels = [distinct_variables.index(v) for v in subset]
        joint = np.zeros(self.get_joint_shape(subset))
        diagonal_view = np.einsum(joint, axis_labels, range(len(distinct_variables)))
        diagonal_view[...] = self.compute_joint(distinct_variables)
        return joint


class ParametricDistribution(Distribution):
    """A model, which unlike an empirical distribution can sample and score rows."""

    @abstractmethod
    def sample(self, n: int, rng: np.random.Generator, executor: ParallelExecutor) -> TableLike:
        """Return a DataFrame of ``n`` independent samples."""

    @abstractmethod
    def log_prob(self, reader: TableReader, executor: ParallelExecutor) -> np.ndarray:
        """Return the log-likelihood of each row of ``reader``."""
