"""The first and second moments of a binary distribution, jointly with a few fixed variables.

A moment provider is one operand of the subset search. It is a named tuple of arrays, so that numba
can pass it to a kernel, and its two static methods implement `fix_states` and `fill_pair_moments`.

Each of the p variables x_v is 0 or 1. E is the event that the fixed variables have a given joint
state. Means and pair moments are restricted to E, and are not divided by P(E).
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..bit_planes import ALL_BITS, NO_BITS
from ..jit.intrinsics import LANE_COUNT, combine_rows, count_set_bits
from ..jit.kernel import allocate_aligned_buffer, inlined, register_overload
from ..mixture import Mixture
from ..tree import Tree

# Rows of `TreeMoments.scratch`. Rows 0 and 1 hold the likelihoods of states 0 and 1.
_INTERCEPT_ROW = 2
_SLOPE_ROW = 3
_VARIANCE_ROW = 4
_TREE_SCRATCH_ROW_COUNT = 5
_COMPONENT_MEANS_ROW = _TREE_SCRATCH_ROW_COUNT  # the additional row of `MixtureMoments.scratch`

_WORDS_PER_COST_UNIT = 16  # counting the bits of this many words costs as much as a tree


class MomentProvider(Protocol):
    """The interface that the subset search requires of a distribution."""

    @property
    def fix_states(self) -> Callable[..., float]:
        """The implementation of the module's `fix_states`."""

    @property
    def fill_pair_moments(self) -> Callable[..., None]:
        """The implementation of the module's `fill_pair_moments`."""

    @property
    def cost(self) -> int:
        """The cost of those two functions, relative to that for a single tree."""


def get_variable_count(provider: Any) -> int:
    """Return the number of variables, including trailing latent ones that a search may omit."""
    if isinstance(provider, SampleMoments):
        return len(provider.positive_bits)
    return provider.parent.shape[-1]


def copy_for_thread(provider: Any) -> MomentProvider:
    """Return a shallow copy of `provider` with a separate scratch buffer."""
    return provider._replace(scratch=np.zeros(provider.scratch.shape, provider.scratch.dtype))


def fix_states(
    provider: MomentProvider, fixed: np.ndarray, joint_state: int, means: np.ndarray
) -> float:
    """Return P(E), where E is the event that each ``fixed[i]`` equals bit i of `joint_state`.

    Also set ``means[v]`` to P(E, x_v = 1). `means` has shape (p + 1,).
    """
    return provider.fix_states(provider, fixed, joint_state, means)


def fill_pair_moments(
    provider: MomentProvider, means: np.ndarray, block_start: int, out: np.ndarray
) -> None:
    """Set ``out[v, lane]`` to P(E, x_u = x_v = 1) for u = block_start + lane and v > u.

    E and `means` are those of the last call to `fix_states`. `out` has shape (p + 1, LANE_COUNT).
    Trees and mixtures also fill the entries with block_start ≤ v ≤ u.
    """
    provider.fill_pair_moments(provider, means, block_start, out)


@register_overload(fix_states)
def _resolve_fix_states(provider: Any, fixed: Any, joint_state: Any, means: Any) -> Any:
    """Return the implementation for the numba type `provider`."""
    return provider.instance_class.fix_states


@register_overload(fill_pair_moments)
def _resolve_fill_pair_moments(provider: Any, means: Any, block_start: Any, out: Any) -> Any:
    """Return the implementation for the numba type `provider`."""
    return provider.instance_class.fill_pair_moments


class TreeMoments(NamedTuple):
    """The moments of a tree, as a linear model with uncorrelated residuals.

    Given E, x_v = intercept_v + slope_v · x_parent + residual_v.
    """

    parent: np.ndarray
    order: np.ndarray
    table: np.ndarray  #: (p, 2, 2): P(x_v = b | parent = a)
    scratch: np.ndarray  #: (5, p + 1): two rows of likelihoods, intercepts, slopes and variances
    cost: int = 1

    @staticmethod
    def fix_states(provider: Any, fixed: np.ndarray, joint_state: int, means: np.ndarray) -> float:
        """Condition each table on E in an upward pass, and compute the means in a downward pass."""
        parent, order, table, scratch, _ = provider
        variable_count = len(parent)  # also the index of a virtual parent of all roots
        intercept = scratch[_INTERCEPT_ROW]
        slope = scratch[_SLOPE_ROW]
        variance = scratch[_VARIANCE_ROW]
        for v in range(variable_count + 1):
            scratch[0, v] = scratch[1, v] = 1.0
        for i in range(len(fixed)):
            excluded_state = 1 - (joint_state >> i & 1)
            scratch[excluded_state, fixed[i]] = 0.0
        for v in order[::-1]:
            likelihood_0 = scratch[0, v]
            likelihood_1 = scratch[1, v]
            mean_given_0 = table[v, 0, 1]
            mean_given_1 = table[v, 1, 1]
            if likelihood_0 != 1.0 or likelihood_1 != 1.0:  # v or a descendant is fixed
                message_0 = table[v, 0, 0] * likelihood_0 + mean_given_0 * likelihood_1
                message_1 = table[v, 1, 0] * likelihood_0 + mean_given_1 * likelihood_1
                scratch[0, parent[v]] *= message_0
                scratch[1, parent[v]] *= message_1
                mean_given_0 = mean_given_0 * likelihood_1 / message_0 if message_0 > 0 else 0.0
                mean_given_1 = mean_given_1 * likelihood_1 / message_1 if message_1 > 0 else 0.0
            intercept[v] = mean_given_0
            slope[v] = mean_given_1 - mean_given_0
        event_probability = scratch[0, variable_count]
        means[variable_count] = 0.0
        for v in order:
            mean_given_0 = intercept[v]
            mean_given_1 = intercept[v] + slope[v]
            parent_mean = means[parent[v]]
            means[v] = event_probability * mean_given_0 + slope[v] * parent_mean
            variance_0 = (event_probability - parent_mean) * mean_given_0 * (1 - mean_given_0)
            variance_1 = parent_mean * mean_given_1 * (1 - mean_given_1)
            variance[v] = variance_0 + variance_1
        return event_probability

    @staticmethod
    def fill_pair_moments(
        provider: Any, means: np.ndarray, block_start: int, out: np.ndarray
    ) -> None:
        """Apply Cov = B D Bᵀ to a block of unit vectors, in an upward and a downward pass.

        D is the diagonal matrix of residual variances, and B holds the products of the slopes along
        the paths from ancestors to descendants.
        """
        parent, order, _, scratch, _ = provider
        variable_count = len(parent)
        means_row = variable_count
        intercept = scratch[_INTERCEPT_ROW]
        slope = scratch[_SLOPE_ROW]
        variance = scratch[_VARIANCE_ROW]
        for v in range(variable_count + 1):
            for lane in range(LANE_COUNT):
                out[v, lane] = 0.0
        for u in range(block_start, min(block_start + LANE_COUNT, variable_count)):
            out[u, u - block_start] = 1.0
            out[means_row, u - block_start] = means[u]
        for v in order[::-1]:
            if parent[v] >= 0:
                combine_rows(out, parent[v], ((1.0, parent[v]), (slope[v], v)))
        for v in order:
            parent_row = parent[v] if parent[v] >= 0 else means_row
            terms = ((variance[v], v), (intercept[v], means_row), (slope[v], parent_row))
            combine_rows(out, v, terms)


def build_tree_moments(tree: Tree) -> TreeMoments:
    """Return the moment provider of `tree`."""
    forest = tree.forest
    scratch = np.zeros((_TREE_SCRATCH_ROW_COUNT, len(forest.parent) + 1))
    return TreeMoments(forest.parent, forest.order, np.exp(tree.log_table), scratch)


class MixtureMoments(NamedTuple):
    """The moments of a mixture of trees: the weighted sum of its components' moments.

    The other arrays are those of `TreeMoments`, with a leading axis for the component.
    """

    weights: np.ndarray
    parent: np.ndarray
    order: np.ndarray
    table: np.ndarray
    scratch: np.ndarray  #: (components, 6, p + 1): each tree's scratch rows, and then its means
    cost: int

    @staticmethod
    def fix_states(provider: Any, fixed: np.ndarray, joint_state: int, means: np.ndarray) -> float:
        event_probability = 0.0
        for v in range(len(means)):
            means[v] = 0.0
        for component in range(len(provider.weights)):
            weight = provider.weights[component]
            tree = _get_component(provider, component)
            component_means = provider.scratch[component, _COMPONENT_MEANS_ROW]
            event_probability += weight * fix_states(tree, fixed, joint_state, component_means)
            for v in range(len(means)):
                means[v] += weight * component_means[v]
        return event_probability

    @staticmethod
    def fill_pair_moments(
        provider: Any, means: np.ndarray, block_start: int, out: np.ndarray
    ) -> None:
        component_moments = allocate_aligned_buffer(len(out), LANE_COUNT)
        totals = out[block_start:].ravel()
        terms = component_moments[block_start:].ravel()
        for i in range(len(totals)):
            totals[i] = 0.0
        for component in range(len(provider.weights)):
            weight = provider.weights[component]
            tree = _get_component(provider, component)
            component_means = provider.scratch[component, _COMPONENT_MEANS_ROW]
            fill_pair_moments(tree, component_means, block_start, component_moments)
            for i in range(len(totals)):
                totals[i] += weight * terms[i]


@inlined
def _get_component(mixture: MixtureMoments, index: int) -> TreeMoments:
    """Return a view of one component, which shares the mixture's scratch buffer."""
    return TreeMoments(
        mixture.parent[index], mixture.order[index], mixture.table[index], mixture.scratch[index], 1
    )


def build_mixture_moments(mixture: Mixture) -> MixtureMoments:
    """Return the moment provider of `mixture`."""
    component_count, variable_count = mixture.parent.shape
    return MixtureMoments(
        weights=np.exp(mixture.log_weights),
        parent=mixture.parent,
        order=mixture.order,
        table=np.exp(mixture.log_table),
        scratch=np.zeros((component_count, _COMPONENT_MEANS_ROW + 1, variable_count + 1)),
        cost=component_count,
    )


class SampleMoments(NamedTuple):
    """The empirical moments of complete, equally weighted rows, packed with one bit for each."""

    positive_bits: np.ndarray  #: (p, words): the rows in which each variable is 1
    row_mask: np.ndarray  #: (words,): the rows to count
    row_probability: float  #: 1 / the number of those rows
    scratch: np.ndarray  #: (words,): the rows in E

    @property
    def cost(self) -> int:
        return 1 + len(self.row_mask) // _WORDS_PER_COST_UNIT

    @staticmethod
    def fix_states(provider: Any, fixed: np.ndarray, joint_state: int, means: np.ndarray) -> float:
        positive_bits, row_mask, row_probability, event_mask = provider
        for w in range(len(row_mask)):
            event_mask[w] = row_mask[w]
        for i in range(len(fixed)):
            flip_mask = NO_BITS if joint_state >> i & 1 else ALL_BITS
            for w in range(len(row_mask)):
                event_mask[w] &= positive_bits[fixed[i], w] ^ flip_mask
        for v in range(len(positive_bits)):
            count = _count_common_bits(event_mask, positive_bits[v], positive_bits[v])
            means[v] = row_probability * count
        return row_probability * _count_common_bits(event_mask, event_mask, event_mask)

    @staticmethod
    def fill_pair_moments(
        provider: Any, means: np.ndarray, block_start: int, out: np.ndarray
    ) -> None:
        positive_bits, _, row_probability, event_mask = provider
        for v in range(block_start, len(positive_bits)):
            for u in range(block_start, min(block_start + LANE_COUNT, v)):
                count = _count_common_bits(event_mask, positive_bits[u], positive_bits[v])
                out[v, u - block_start] = row_probability * count


@inlined
def _count_common_bits(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> int:
    """Return the number of bits that are set in all three arrays."""
    count = 0
    for w in range(len(a)):
        count += count_set_bits(a[w] & b[w] & c[w])
    return count
