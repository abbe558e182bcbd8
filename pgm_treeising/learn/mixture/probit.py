"""A shrunk multivariate probit model, whose samples regularize a mixture on a small table."""

import numpy as np

from ...core.bit_planes import BitPlanes, pack_bits
from ...core.counting.cooccurrence import CooccurrenceCounts
from ...core.domain_wall import DomainWallEncoding

_PRIOR_STRENGTHS = np.geomspace(0.1, 300, 25)  # pseudo-rows: from no pooling to nearly complete


def estimate_shrunk_means(counts: CooccurrenceCounts, encoding: DomainWallEncoding) -> np.ndarray:
    """Return each P(x_j = 1) as its posterior mean under a beta prior fitted to all variables.

    The prior's mean is the pooled proportion of the binary variables, and uniform for the others.
    Its strength maximizes the marginal likelihood.
    """
    from scipy.special import betaln

    negative_counts, positive_counts = counts.state_counts
    is_binary = np.take(encoding.cardinalities, encoding.variable_indices) == 2
    pooled_count = positive_counts @ is_binary / max(is_binary.sum(), 1)
    pooled_mean = (pooled_count + 0.5) / (counts.total + 1)
    prior_mean = np.where(is_binary, pooled_mean, encoding.uniform_means)
    alpha = _PRIOR_STRENGTHS[:, None] * prior_mean
    beta = _PRIOR_STRENGTHS[:, None] * (1 - prior_mean)
    log_evidence = betaln(alpha + positive_counts, beta + negative_counts) - betaln(alpha, beta)
    strength = _PRIOR_STRENGTHS[log_evidence.sum(axis=1).argmax()]
    return (positive_counts + strength * prior_mean) / (counts.total + strength)


def sample_probit(
    counts: CooccurrenceCounts,
    encoding: DomainWallEncoding,
    shrinkage: float,
    row_count: int,
    rng: np.random.Generator,
) -> BitPlanes:
    """Return rows drawn by thresholding a Gaussian at the shrunk means' quantiles.

    The Gaussian's correlations are (1 − shrinkage) · S_uv / √((S_uu + ½)(S_vv + ½)), where S is
    the scatter matrix of the 0/1 variables. The half keeps a constant variable independent.
    The spins of a chain threshold the sum of their Gaussians, which makes every row valid.
    """
    from scipy.special import ndtri

    positive_counts = counts.marginal_counts
    scatter = counts.joint_counts - np.outer(positive_counts, positive_counts) / counts.total
    scale = np.sqrt(scatter.diagonal() + 0.5)
    correlation = (1 - shrinkage) * scatter / np.outer(scale, scale)
    np.fill_diagonal(correlation, 1)
    factor = np.add.reduceat(np.linalg.cholesky(correlation), encoding.offsets[:-1])
    factor = (factor / np.linalg.norm(factor, axis=1, keepdims=True)).astype(np.float32)
    latent = factor @ rng.standard_normal((len(scale), row_count), np.float32)
    thresholds = ndtri(estimate_shrunk_means(counts, encoding))
    is_positive = latent[encoding.variable_indices] < thresholds[:, None]
    return BitPlanes(pack_bits(np.stack([~is_positive, is_positive])), row_count)
