"""Kullback-Leibler divergence, Hellinger distance and mutual information.

Each is a sum of non-negative terms. That avoids cancellation, so a tiny result stays accurate.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from ...limits import TooWide
from ..forest import Forest, build_spanning_forest
from ..inference.paths import compute_log_pair_joints, project_tree
from ..jit.kernel import kernel
from ..network.factors import Factor, compute_conditional_tables, convert_tree_to_factors
from ..network.triangulation import find_elimination_cliques
from ..tree import Tree, compute_log_marginals, convert_to_forest

_CANCELLATION_THRESHOLD = 1e-7  # a smaller relative difference has lost about half of its digits
_MAX_TRIANGULATED_VARIABLES = 10_000  # limits the time of the cancellation-free method
_SERIES_RADIUS = 0.01  # up to here, the series below is accurate to rounding
_SERIES_COEFFICIENTS = (1 / 5040, 1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2)  # of (eˣ − 1 − x) / x²
_NO_VARIABLE = -1  # the destination of a message with an empty scope


def convert_to_common_forest(a: Tree, b: Tree) -> tuple[Tree, Tree] | None:
    """Return both models on the union of their edges, or None if the union has a cycle."""
    forest = a.forest
    additional_edges = b.forest.edges[~forest.has_edges(b.forest.edges)]
    if len(additional_edges):
        edges = np.concatenate([forest.edges, additional_edges])
        forest = build_spanning_forest(len(forest.parent), edges)
        if len(forest.edges) < len(edges):
            return None
    return convert_to_forest(a, forest), convert_to_forest(b, forest)


def compute_tree_kl(a: Tree, b: Tree) -> float:
    """Return KL(a‖b).

    Without a common forest, it is KL(a‖Π) + KL(Π‖b), where Π is a's projection onto b's forest.
    """
    converted = convert_to_common_forest(a, b)
    if converted is not None:
        a, b = converted
        log_parent_marginals = compute_log_marginals(a)[a.forest.families[:, 0], :, None]
        return float(_compute_kl_terms(log_parent_marginals, a.log_table, b.log_table).sum())
    removed_information = _sum_edge_information(a, a.forest, excluded=b.forest)
    added_information = _sum_edge_information(a, b.forest, excluded=a.forest)
    projection_kl = removed_information - added_information
    variable_count = len(a.log_table)
    has_cancelled = projection_kl < _CANCELLATION_THRESHOLD * removed_information
    if has_cancelled and variable_count <= _MAX_TRIANGULATED_VARIABLES:
        with suppress(TooWide):
            return compute_network_kl(
                [2] * variable_count, convert_tree_to_factors(a), convert_tree_to_factors(b)
            )
    return max(projection_kl, 0.0) + compute_tree_kl(project_tree(a, b.forest), b)


def compute_tree_hellinger_squared(a: Tree, b: Tree) -> float:
    """Return 1 − Σ √(ab), for two models on the same forest."""
    distances, affinities = _compute_hellinger_terms(a.log_table, b.log_table)
    log_affinity = np.zeros((len(distances) + 1, 2))  # the last row is the roots' parent
    forest = a.forest
    _collect_affinity(forest.parent, forest.order, distances.sum(axis=2), affinities, log_affinity)
    return float(-np.expm1(log_affinity[-1, 0]))


def compute_network_kl(sizes: Sequence[int], a: list[Factor], b: list[Factor]) -> float:
    """Return KL(a‖b) for two products of factors over variables with these cardinalities."""

    def eliminate_variable(log_a: np.ndarray, log_b: np.ndarray, kl: np.ndarray) -> np.ndarray:
        is_infinite = np.isinf(kl)
        weighted_kl = np.exp(log_a) * np.where(is_infinite, 0.0, kl)
        weighted_kl[is_infinite & (log_a > -np.inf)] = np.inf
        return (_compute_kl_terms(0.0, log_a, log_b) + weighted_kl).sum(axis=0)

    return _apply_chain_rule(sizes, a, b, eliminate_variable)


def compute_network_hellinger_squared(
    sizes: Sequence[int], a: list[Factor], b: list[Factor]
) -> float:
    """Return 1 − Σ √(ab) for two products of factors over variables with these cardinalities."""

    def eliminate_variable(
        log_a: np.ndarray, log_b: np.ndarray, log_affinity: np.ndarray
    ) -> np.ndarray:
        distances, affinities = _compute_hellinger_terms(log_a, log_b)
        squared_distance = (distances - affinities * np.expm1(log_affinity)).sum(axis=0)
        with np.errstate(divide="ignore"):
            return np.log1p(-np.minimum(squared_distance, 1.0))

    return float(-np.expm1(_apply_chain_rule(sizes, a, b, eliminate_variable)))


def compute_table_information(tables: np.ndarray) -> np.ndarray:
    """Return n · I for contingency tables of shape (row_count, column_count, ...).

    n is a table's total, and I its mutual information in nats. The result is half of the G
    statistic: Σ e · (r ln r − r + 1), where e is an entry's expectation under independence and r is
    the ratio of the entry to e.
    """
    tiny = np.finfo(float).tiny
    row_sums = tables.sum(axis=1, keepdims=True)
    column_sums = tables.sum(axis=0, keepdims=True)
    expected = row_sums / np.maximum(row_sums.sum(axis=0), tiny) * column_sums
    ratios = np.divide(tables, expected, out=np.zeros(tables.shape), where=expected > 0)
    terms = ratios * np.log(np.maximum(ratios, tiny)) - (ratios - 1)
    return np.maximum((expected * terms).sum(axis=(0, 1)), 0)


def compute_mutual_information(log_joint: np.ndarray) -> np.ndarray:
    """Return the mutual information in nats, for log probabilities of shape (pair_count, 2, 2)."""
    return compute_table_information(np.moveaxis(np.exp(log_joint), 0, -1))


def _apply_chain_rule(
    sizes: Sequence[int],
    a: list[Factor],
    b: list[Factor],
    eliminate_variable: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
) -> float:
    """Return a divergence by variable elimination, with both models on the same cliques.

    ``eliminate_variable`` takes both log conditional tables of a clique's first variable and the
    sum of the clique's incoming messages. It returns the message over the other variables.
    """
    cliques = find_elimination_cliques(sizes, (scope for scope, _ in a + b))
    a_tables = compute_conditional_tables(sizes, a, cliques)
    b_tables = compute_conditional_tables(sizes, b, cliques)
    messages: defaultdict[int, list[Factor]] = defaultdict(list)  # by their first variable
    for (clique, log_a), (_, log_b) in zip(a_tables, b_tables):
        incoming = (message.broadcast_to_scope(clique) for message in messages.pop(clique[0], ()))
        incoming_sum = sum(incoming, np.zeros(log_a.shape))
        separator = clique[1:]
        destination = separator[0] if separator else _NO_VARIABLE
        outgoing = eliminate_variable(log_a, log_b, incoming_sum)
        messages[destination].append(Factor(separator, outgoing))
    return float(sum(message.log_values for message in messages[_NO_VARIABLE]))


def _sum_edge_information(tree: Tree, forest: Forest, excluded: Forest) -> float:
    """Return the mutual information under ``tree`` of ``forest``'s edges not in ``excluded``."""
    edges = forest.edges[~excluded.has_edges(forest.edges)]
    return float(compute_mutual_information(compute_log_pair_joints(tree, edges)).sum())


def _compute_kl_terms(
    log_weight: np.ndarray | float, log_a: np.ndarray, log_b: np.ndarray
) -> np.ndarray:
    """Return weight · (a ln(a/b) − a + b), whose last two terms cancel over a distribution."""
    a = np.exp(log_weight + log_a)
    b = np.exp(log_weight + log_b)
    log_ratio = _compute_log_ratio(log_a, log_b)
    clipped_ratio = log_ratio.clip(-_SERIES_RADIUS, _SERIES_RADIUS)
    series = clipped_ratio**2 * np.polyval(_SERIES_COEFFICIENTS, clipped_ratio)
    terms = np.where(log_ratio == clipped_ratio, a * series, b - a * (1 + log_ratio))
    terms = np.where(log_a == -np.inf, b, terms)
    return np.where((log_weight + log_a > -np.inf) & (log_b == -np.inf), np.inf, terms)


def _compute_hellinger_terms(log_a: np.ndarray, log_b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distance terms ½ (√a − √b)² and the affinity terms √(ab)."""
    is_positive = np.minimum(log_a, log_b) > -np.inf
    abs_log_ratio = np.where(is_positive, abs(_compute_log_ratio(log_a, log_b)), np.inf)
    distances = np.exp(np.maximum(log_a, log_b)) * np.expm1(-abs_log_ratio / 2) ** 2 / 2
    return distances, np.exp((log_a + log_b) / 2)


def _compute_log_ratio(log_a: np.ndarray, log_b: np.ndarray) -> np.ndarray:
    """Return ln(b/a), or 0 where a or b is zero."""
    is_positive = np.minimum(log_a, log_b) > -np.inf
    return np.subtract(log_b, log_a, out=np.zeros(is_positive.shape), where=is_positive)


@kernel
def _collect_affinity(
    parent: np.ndarray,
    order: np.ndarray,
    distances: np.ndarray,
    affinities: np.ndarray,
    log_affinity: np.ndarray,
) -> None:
    """Set ``log_affinity[v, s]`` to ln Σ √(ab) over the descendants of v, given its state s."""
    for v in order[::-1]:
        distance_given_0 = -np.expm1(log_affinity[v, 0])
        distance_given_1 = -np.expm1(log_affinity[v, 1])
        for parent_state in range(2):
            squared_distance = (
                distances[v, parent_state]
                + affinities[v, parent_state, 0] * distance_given_0
                + affinities[v, parent_state, 1] * distance_given_1
            )
            log_affinity[parent[v], parent_state] += np.log1p(-min(squared_distance, 1.0))
