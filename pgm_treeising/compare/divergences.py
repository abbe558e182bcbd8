"""Kullback-Leibler divergence and Hellinger distance between two joint distributions."""

import math

from ..core.distance import divergence
from ..distributions import Distribution, get_tree_pair
from ..distributions.dispatch import ModelLike, read_models


def kl_divergence(p: ModelLike, q: ModelLike) -> float:
    """Return the exact Kullback-Leibler divergence KL(p‖q).

    Parameters
    ----------
    p, q : ModelLike
        Models or discrete pgmpy networks on the same variables.

    Returns
    -------
    float
        The divergence in nats; inf if `q` has probability zero anywhere on the support of `p`.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, kl_divergence
    >>> p = TreeIsing.from_correlations({("a", "b"): 0.8})
    >>> q = TreeIsing.from_correlations({("a", "b"): 0.6})
    >>> round(kl_divergence(p, q), 4)
    0.0367
    """
    return compute_kl(*read_models(p, q))


def symmetric_kl(p: ModelLike, q: ModelLike) -> float:
    """Return the symmetrized Kullback-Leibler divergence KL(p‖q) + KL(q‖p).

    Parameters
    ----------
    p, q : ModelLike
        Models or discrete pgmpy networks on the same variables.

    Returns
    -------
    float
        The divergence in nats; inf if the supports of `p` and `q` differ.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, symmetric_kl
    >>> p = TreeIsing.from_correlations({("a", "b"): 0.8})
    >>> q = TreeIsing.from_correlations({("a", "b"): 0.6})
    >>> round(symmetric_kl(p, q), 4)
    0.0811
    """
    p_distribution, q_distribution = read_models(p, q)
    return compute_kl(p_distribution, q_distribution) + compute_kl(q_distribution, p_distribution)


def hellinger(p: ModelLike, q: ModelLike) -> float:
    """Return the exact Hellinger distance H, where H² = 1 − Σ √(p(x) q(x)).

    The running time is linear in the number of variables if the models share a tree. Otherwise it
    is exponential in the treewidth of the union of their graphs.

    Parameters
    ----------
    p, q : ModelLike
        Models or discrete pgmpy networks on the same variables.

    Returns
    -------
    float
        The distance, in [0, 1].

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, hellinger
    >>> p = TreeIsing.from_correlations({("a", "b"): 0.8})
    >>> q = TreeIsing.from_correlations({("a", "b"): 0.6})
    >>> round(hellinger(p, q), 4)
    0.1003
    """
    squared_distance = _compute_squared_hellinger(*read_models(p, q))
    return math.sqrt(abs(squared_distance))


def compute_kl(p: Distribution, q: Distribution) -> float:
    """Return KL(p‖q) for two distributions with aligned labels."""
    trees = get_tree_pair(p, q)
    if trees:
        return divergence.compute_tree_kl(*trees)
    return divergence.compute_network_kl(
        p.labels.cardinalities, p.build_factors(), q.build_factors()
    )


def _compute_squared_hellinger(p: Distribution, q: Distribution) -> float:
    """Return H²(p, q) for two distributions with aligned labels."""
    trees = get_tree_pair(p, q)
    common_forest_trees = divergence.convert_to_common_forest(*trees) if trees else None
    if common_forest_trees:
        return divergence.compute_tree_hellinger_squared(*common_forest_trees)
    return divergence.compute_network_hellinger_squared(
        p.labels.cardinalities, p.build_factors(), q.build_factors()
    )
