"""The default pseudo-counts, for a smoothing strength of s pseudo-rows.

Entry (a, c) of the table of a pair (u, v) gets (s/4)(b_u(a) + b_v(c)), where b is the smoothed
marginal. Marginals then agree across pairs, and an unobserved state is independent of the others.
"""

import numpy as np


def estimate_marginals(state_counts: np.ndarray, strength: float | np.ndarray) -> np.ndarray:
    """Return b_u(a) = (N_u(a) + s/4) / (n + s/2), of shape (p, 2), from the (2, p) counts N."""
    return ((state_counts + strength / 4) / (state_counts.sum(axis=0) + strength / 2)).T


def compute_pair_pseudo_counts(
    u_marginals: np.ndarray, v_marginals: np.ndarray, strength: float
) -> np.ndarray:
    """Return (s/4)(b_u(a) + b_v(c)), of shape (..., a, c), for marginals (..., a) and (..., c)."""
    pseudo_counts = u_marginals[..., :, None] + v_marginals[..., None, :]
    pseudo_counts *= strength / 4
    return pseudo_counts


def estimate_pair_moments(
    total: float, marginal_counts: np.ndarray, joint_counts: np.ndarray, strength: float
) -> np.ndarray:
    """Return the smoothed P(x_u = x_v = 1), of shape (p, p). Its diagonal is P(x_u = 1)."""
    state_counts = np.array([total - marginal_counts, marginal_counts])
    # Entry (1, 1) of `compute_pair_pseudo_counts`, added by term to avoid a p × p temporary.
    pseudo_counts = strength / 4 * estimate_marginals(state_counts, strength)[:, 1]
    moments = joint_counts + pseudo_counts[:, None]
    moments += pseudo_counts
    np.fill_diagonal(moments, marginal_counts + strength / 4 + 2 * pseudo_counts)
    moments /= total + strength
    return moments
