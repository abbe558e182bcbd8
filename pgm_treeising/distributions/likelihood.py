"""The likelihood of incomplete rows under a network, by variable elimination on batches of rows."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from ..core import Factor

_MAX_BATCH_ENTRIES = 2**22  # the tables of one batch take at most 32 MB


def compute_marginal_log_likelihoods(
    cardinalities: Sequence[int],
    cpds: Sequence[Factor],
    cliques: Sequence[tuple[int, ...]],
    codes: np.ndarray,
) -> np.ndarray:
    """Return the log-probability of each row's observed values.

    ``cliques`` are in elimination order, and each starts with the variable that it eliminates.
    ``codes`` has shape (variable_count, row_count), with −1 for a missing value.
    """
    entry_count = sum(math.prod(cardinalities[v] for v in clique) for clique in cliques)
    batch_size = max(_MAX_BATCH_ENTRIES // entry_count, 1)
    batches = np.split(codes, range(batch_size, codes.shape[1], batch_size), axis=1)
    return np.concatenate(
        [_eliminate_variables(cardinalities, cpds, cliques, batch) for batch in batches]
    )


def _eliminate_variables(
    cardinalities: Sequence[int],
    cpds: Sequence[Factor],
    cliques: Sequence[tuple[int, ...]],
    codes: np.ndarray,
) -> np.ndarray:
    """Return the log-likelihoods of one batch. The last axis of each table indexes the rows."""
    factors = [Factor(scope, log_values[..., None]) for scope, log_values in cpds]
    for clique in cliques:
        v = clique[0]
        is_compatible = (codes[v] < 0) | (codes[v] == np.arange(cardinalities[v])[:, None])
        log_product = _expand_to_clique(Factor((v,), np.where(is_compatible, 0, -np.inf)), clique)
        for factor in factors:
            if v in factor.scope:
                log_product = log_product + _expand_to_clique(factor, clique)
        factors = [factor for factor in factors if v not in factor.scope]
        factors.append(Factor(clique[1:], logsumexp(log_product, axis=0)))
    return np.sum([log_values for _, log_values in factors], axis=0)


def _expand_to_clique(factor: Factor, clique: tuple[int, ...]) -> np.ndarray:
    """Return the table of ``factor`` with an axis for each variable of ``clique``, then rows."""
    scope, log_values = factor
    axes = [scope.index(v) for v in clique if v in scope]
    new_axes = tuple(axis for axis, v in enumerate(clique) if v not in scope)
    return np.expand_dims(log_values.transpose(*axes, -1), new_axes)
