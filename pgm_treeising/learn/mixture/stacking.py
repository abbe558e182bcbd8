"""Stacking of predictive densities: mixture weights that maximize a validation log-likelihood."""

import numpy as np

from ..convergence import DEFAULT_MAX_ITER

_PSEUDO_ROWS = 0.5  # shared by the models, so that few validation rows exclude none of them
_TOLERANCE = 1e-4  # on a weight


def compute_stacking_weights(scores: np.ndarray) -> np.ndarray:
    """Return the weights w on the simplex that maximize Σ_i ln Σ_m w_m exp(scores[m, i]).

    The objective is concave, so EM converges to its maximum.
    """
    model_count, row_count = scores.shape
    likelihoods = np.exp(scores - scores.max(axis=0))
    weights = np.full(model_count, 1 / model_count)
    for _ in range(DEFAULT_MAX_ITER):
        mixture_likelihoods = np.einsum("m,mi->i", weights, likelihoods)
        row_counts = weights * np.einsum("mi,i->m", likelihoods, 1 / mixture_likelihoods)
        previous_weights = weights
        weights = (row_counts + _PSEUDO_ROWS / model_count) / (row_count + _PSEUDO_ROWS)
        if abs(weights - previous_weights).max() < _TOLERANCE:
            break
    return weights
