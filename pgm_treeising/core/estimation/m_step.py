"""The M-step of a mixture: a Chow-Liu tree for the complete rows assigned to each component.

A component has few rows, so its counts are shrunk twice. It gets a few pseudo-rows with the pair
moments of the pooled rows, so that no probability is zero. Its covariances then move towards each
pair's average within-component correlation, which favors the edges common to all components.

The chain of each categorical variable is required in every tree. Its tables follow from the means
of its spins, and keep their zeros whatever the shrinkage.
"""

from typing import NamedTuple

import numpy as np

from ...parallel import ParallelExecutor
from ..counting.all_pairs import count_all_pairs
from ..counting.cooccurrence import CooccurrenceCounts
from ..domain_wall import DomainWallEncoding
from ..forest import Forest, build_forest_from_parents
from ..inference.completion import ComponentGroups
from ..jit.intrinsics import count_set_bits
from ..jit.kernel import inlined, kernel
from ..mixture import Mixture
from ..tree import compute_log
from .spanning_tree import (
    ConstraintIndex,
    add_to_tree,
    apply_constraints,
    create_frontier,
    index_constraints,
)

POOLED_PSEUDO_ROWS = 5.0  # for each component, with the pair moments of the pooled rows
_MAX_COVARIANCE_FRACTION = 0.9  # of the Fréchet bound, so that no target probability is zero
_MIN_PROBABILITY = 1e-17  # rounding can make an entry of a joint table zero or negative
_WEIGHT_PSEUDO_COUNT = 0.5  # keeps the weight of an empty component positive


class FamilyStatistics(NamedTuple):
    """Each component's tree, and the statistics of each family: a variable and its parent.

    The arrays have the shape (component_count, p), unless stated otherwise.
    """

    sizes: np.ndarray  #: (component_count,), the row counts
    parent: np.ndarray
    order: np.ndarray
    means: np.ndarray
    joint_counts: np.ndarray  #: the rows and pseudo-rows in which x_v and its parent are both 1
    targets: np.ndarray  #: the proportion of such rows that shrinkage moves towards
    encoding: DomainWallEncoding

    def build_mixture(self, shrinkage: float) -> Mixture:
        """Return the mixture for a shrinkage strength, which is in pseudo-rows."""
        totals = self.sizes + POOLED_PSEUDO_ROWS + shrinkage
        p11 = (self.joint_counts + shrinkage * self.targets) / totals[:, None]
        log_table = build_log_tables(self.parent, self.means, p11, self.encoding)
        return Mixture(_compute_log_weights(self.sizes), self.parent, self.order, log_table)


class _PairPrior(NamedTuple):
    """The (p, p) statistics that all components share, and the strength of the shrinkage."""

    pooled_moments: np.ndarray  #: P(x_u = x_v = 1) over all rows
    within_correlations: np.ndarray
    residual_correlations: np.ndarray  #: of shape (0, 0) for no correction
    shrinkage: float


def build_log_tables(
    parent: np.ndarray, means: np.ndarray, p11: np.ndarray | None, encoding: DomainWallEncoding
) -> np.ndarray:
    """Return the (component_count, p, 2, 2) conditional tables with these moments.

    ``p11`` is the probability that a spin and its parent are both 1, or None for independent
    variables. In a chain it is not used, because it equals the smaller of the two means.
    """
    parent_means = np.take_along_axis(means, parent, axis=1)
    if p11 is None:
        p11 = parent_means * means
    is_impossible = encoding.find_impossible_entries(parent)
    is_chain_edge = is_impossible[..., 0, 1] | is_impossible[..., 1, 0]
    p11 = np.where(is_chain_edge, np.minimum(parent_means, means), p11)
    p00 = 1 - parent_means - means + p11
    joints = np.stack([p00, means - p11, parent_means - p11, p11], axis=2)
    # Both rows of a root's table are its marginal, so they are bitwise equal.
    root_joints = np.stack([1 - means, means] * 2, axis=2)
    joints = np.where((parent < 0)[:, :, None], root_joints, joints)
    joints = joints.clip(min=_MIN_PROBABILITY).reshape(*means.shape, 2, 2)
    joints[is_impossible] = 0
    return compute_log(joints / (joints[..., :1] + joints[..., 1:]))


def fit_independent_components(groups: ComponentGroups, encoding: DomainWallEncoding) -> Mixture:
    """Return components of independent variables, fitted to the observed values of their rows."""
    state_counts = np.array([_count_bits_by_component(plane, groups) for plane in groups.planes])
    observed_counts = state_counts.sum(axis=0)
    # The pooled rows get one uniform pseudo-row, and each component one with the pooled means.
    pooled_counts = state_counts[1].sum(axis=0) + encoding.uniform_means
    pooled_means = pooled_counts / (observed_counts.sum(axis=0) + 1)
    means = (state_counts[1] + pooled_means) / (observed_counts + 1)
    return build_independent_mixture(means, groups.sizes, encoding)


def build_independent_mixture(
    means: np.ndarray, sizes: np.ndarray, encoding: DomainWallEncoding
) -> Mixture:
    """Return components of independent variables, from (component_count, p) means and row counts.

    Their only edges are the chains, along which ``means`` must decrease.
    """
    parent = np.tile(encoding.forest.parent, (len(means), 1))
    order = np.tile(encoding.forest.order, (len(means), 1))
    log_table = build_log_tables(parent, means, None, encoding)
    return Mixture(_compute_log_weights(sizes), parent, order, log_table)


def fit_component_trees(
    positive_plane: np.ndarray,
    groups: ComponentGroups,
    shrinkage: float,
    forest: Forest | None,
    encoding: DomainWallEncoding,
    model_moments: CooccurrenceCounts | None = None,
) -> FamilyStatistics:
    """Return each component's Chow-Liu tree and the statistics of its families.

    Parameters
    ----------
    positive_plane : ndarray of shape (p, word_count)
        The bit mask of the completed rows in which each variable is 1, ordered by component.
    groups : ComponentGroups
    shrinkage : float
        The number of pseudo-rows with the average within-component correlations.
    forest : Forest or None
        A fixed structure for all components, which includes the chains.
    encoding : DomainWallEncoding
    model_moments : CooccurrenceCounts, optional
        The pair moments of the previous mixture. If given, half of each pair's residual
        covariance is added to the components.
    """
    positive_counts = _count_bits_by_component(positive_plane, groups)
    sizes = groups.sizes.astype(float)
    component_count, p = positive_counts.shape
    pooled_counts = count_all_pairs(positive_plane, None, ParallelExecutor(1, show_progress=False))
    pooled_moments = _estimate_pooled_moments(pooled_counts, sizes.sum(), encoding.uniform_means)
    within_correlations = np.empty((p, p), np.float32)
    _fill_within_correlations(pooled_counts, positive_counts, sizes, within_correlations)
    del pooled_counts  # p × p
    smoothed_counts = positive_counts + POOLED_PSEUDO_ROWS * pooled_moments.diagonal()
    means = smoothed_counts / (sizes + POOLED_PSEUDO_ROWS)[:, None]
    if model_moments is None:
        residuals = np.empty((0, 0))
    else:
        residuals = _compute_residual_correlations(pooled_moments, model_moments, sizes, means)
    prior = _PairPrior(pooled_moments, within_correlations, residuals, float(shrinkage))

    parent = np.tile(np.full(p, -1) if forest is None else forest.parent, (component_count, 1))
    joint_counts = np.zeros((component_count, p))
    targets = np.zeros((component_count, p))
    words = positive_plane.T.copy()
    learn_structure = forest is None
    chain_edges = encoding.forest.edges
    required_edges = chain_edges if learn_structure else chain_edges[:0]
    _fit_trees(
        words,
        groups.word_offsets,
        sizes,
        means,
        prior,
        learn_structure,
        index_constraints(p, required_edges, forbidden=chain_edges[:0]),
        parent,
        joint_counts,
        targets,
    )
    order = _compute_orders(parent)
    return FamilyStatistics(sizes, parent, order, means, joint_counts, targets, encoding)


def _estimate_pooled_moments(
    pooled_counts: np.ndarray, row_count: float, uniform_means: np.ndarray
) -> np.ndarray:
    """Return P(x_u = x_v = 1) over all rows, with one pseudo-row of the default smoothing.

    In that row, one variable of the pair is uniform, and the other has its smoothed marginal.
    """
    means = (pooled_counts.diagonal() + uniform_means / 2) / (row_count + 1 / 2)
    moments = np.outer(means / 2, uniform_means)
    moments += np.outer(uniform_means, means / 2)
    moments += pooled_counts
    moments /= row_count + 1
    np.fill_diagonal(moments, means)
    return moments


def _compute_orders(parent: np.ndarray) -> np.ndarray:
    """Return each tree's depth-first order, from one search of their disjoint union."""
    component_count, p = parent.shape
    offsets = p * np.arange(component_count)[:, None]
    union = build_forest_from_parents(np.where(parent < 0, -1, parent + offsets).ravel())
    return union.order.reshape(component_count, p) % p


def _compute_residual_correlations(
    pooled_moments: np.ndarray,
    model_moments: CooccurrenceCounts,
    sizes: np.ndarray,
    means: np.ndarray,
) -> np.ndarray:
    """Return half of (data covariance − model covariance), as a within-component correlation."""
    pooled_means = pooled_moments.diagonal()
    model_means = model_moments.marginal_counts
    within_deviations = np.sqrt(sizes @ (means * (1 - means)) / sizes.sum())
    residuals = (
        pooled_moments
        - np.outer(pooled_means, pooled_means)
        - model_moments.joint_counts
        + np.outer(model_means, model_means)
    )
    return residuals / np.outer(2 * within_deviations, within_deviations)


def _compute_log_weights(sizes: np.ndarray) -> np.ndarray:
    smoothed_sizes = sizes + _WEIGHT_PSEUDO_COUNT
    return np.log(smoothed_sizes / smoothed_sizes.sum())


def _count_bits_by_component(plane: np.ndarray, groups: ComponentGroups) -> np.ndarray:
    """Return the number of set bits of each component and variable: (component_count, p)."""
    cumulative_counts = np.zeros((len(plane), plane.shape[1] + 1))
    np.cumsum(np.bitwise_count(plane), axis=1, out=cumulative_counts[:, 1:])
    return np.diff(cumulative_counts.T[groups.word_offsets], axis=0)


@kernel
def _fill_within_correlations(
    pooled_counts: np.ndarray,
    positive_counts: np.ndarray,
    sizes: np.ndarray,
    correlations: np.ndarray,
) -> None:
    """Set ``correlations`` to W_uv / √((1 + W_uu)(1 + W_vv)).

    W_uv = N_uv − Σ_c N_cu N_cv / n_c is the within-component scatter.
    """
    p = len(pooled_counts)
    scale = np.empty(p)
    scatter_row = np.empty(p)
    for v in range(p):
        scatter = 1.0 + pooled_counts[v, v]
        for c in range(len(sizes)):
            scatter -= positive_counts[c, v] ** 2 / max(sizes[c], 1.0)
        scale[v] = scatter**-0.5
    for u in range(p):
        scale_u = scale[u]
        for v in range(p):
            scatter_row[v] = pooled_counts[u, v]
        for c in range(len(sizes)):
            mean_u = positive_counts[c, u] / max(sizes[c], 1.0)
            for v in range(p):
                scatter_row[v] -= mean_u * positive_counts[c, v]
        for v in range(p):
            correlations[u, v] = scatter_row[v] * scale_u * scale[v]


@kernel
def _fit_trees(
    words: np.ndarray,
    word_offsets: np.ndarray,
    sizes: np.ndarray,
    means: np.ndarray,
    prior: _PairPrior,
    learn_structure: bool,
    constraints: ConstraintIndex,
    parent: np.ndarray,
    family_counts: np.ndarray,
    family_targets: np.ndarray,
) -> None:
    """Run Prim's algorithm on each component, counting a variable's pairs only when it is added.

    P(x_u = x_v = 1) = (N_uv + a · pooled_uv + b · target_uv) / (n + a + b), where a is
    `POOLED_PSEUDO_ROWS` and b is the shrinkage. The outputs are ``family_counts``,
    ``family_targets`` and, with ``learn_structure``, ``parent``.
    """
    p = words.shape[1]
    pooled_moments, within_correlations, residual_correlations, shrinkage = prior
    counts = np.empty(p, np.int64)
    deviation = np.empty(p)
    moments = np.empty(p)
    smoothed_counts = np.empty(p)
    targets = np.empty(p)
    for c in range(len(sizes)):
        mean = means[c]
        component_words = words[word_offsets[c] : word_offsets[c + 1]]
        inverse_total = 1 / (sizes[c] + POOLED_PSEUDO_ROWS + shrinkage)
        for v in range(p):
            deviation[v] = np.sqrt(mean[v] * (1 - mean[v]))
        frontier = create_frontier(1.0, mean, -np.inf, parent[c])
        u = 0
        for step in range(p):
            _count_cooccurrences(component_words, u, counts)
            _fill_targets(mean, deviation, within_correlations[u], u, targets)
            for v in range(p):
                smoothed_counts[v] = counts[v] + POOLED_PSEUDO_ROWS * pooled_moments[u, v]
                moments[v] = (smoothed_counts[v] + shrinkage * targets[v]) * inverse_total
            for v in range(len(residual_correlations)):
                # The correction covers at most half of the distance to a Fréchet bound.
                max_decrease = (max(mean[u] + mean[v] - 1, 0.0) - moments[v]) / 2
                max_increase = (min(mean[u], mean[v]) - moments[v]) / 2
                correction = residual_correlations[u, v] * deviation[u] * deviation[v]
                correction = min(max(correction, max_decrease), max_increase)
                smoothed_counts[v] += correction / inverse_total
                moments[v] += correction
            apply_constraints(constraints, u, moments, frontier.best_gain, frontier.parent)
            next_variable = add_to_tree(frontier, u, moments) if learn_structure else step + 1
            for v in range(p):
                if parent[c, v] == u:
                    family_counts[c, v] = smoothed_counts[v]
                    family_targets[c, v] = targets[v]
            u = next_variable


@inlined
def _count_cooccurrences(words: np.ndarray, u: int, counts: np.ndarray) -> None:
    """Set ``counts[v]`` to Σ_w popcount(words[w, u] & words[w, v])."""
    for v in range(len(counts)):
        counts[v] = 0
    for w in range(len(words)):
        word = words[w, u]
        if word:
            for v in range(len(counts)):
                counts[v] += count_set_bits(word & words[w, v])


@inlined
def _fill_targets(
    mean: np.ndarray, deviation: np.ndarray, correlations: np.ndarray, u: int, targets: np.ndarray
) -> None:
    """Set ``targets[v]`` to m_u m_v + ρ_uv σ_u σ_v, strictly inside the Fréchet bounds."""
    mean_u = mean[u]
    deviation_u = deviation[u]
    for v in range(len(targets)):
        independent_joint = mean_u * mean[v]
        min_covariance = -min(independent_joint, (1 - mean_u) * (1 - mean[v]))
        max_covariance = min(mean_u, mean[v]) - independent_joint
        covariance = correlations[v] * deviation_u * deviation[v]
        covariance = max(covariance, _MAX_COVARIANCE_FRACTION * min_covariance)
        covariance = min(covariance, _MAX_COVARIANCE_FRACTION * max_covariance)
        targets[v] = independent_joint + covariance
