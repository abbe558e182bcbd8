"""Confidence intervals for the couplings of pairs, from their pairwise-complete rows."""

import numpy as np

from ..core.counting.cooccurrence import count_pairs
from ..core.counting.hypergeometric import DIAGONAL_SHIFT, compute_deviance
from ..data import Samples
from .contingency import divide_or_zero

_CONTINUITY_CORRECTION = 0.5  # half the spacing of the counts
_BISECTION_STEPS = 64  # the bracket is then narrower than a float's precision
_MIN_LOG_FRACTION = -200.0  # of a count at a confidence limit; far below any tail in use


def compute_coupling_intervals(
    rows: Samples, pairs: np.ndarray, fields: bool, tail_probability: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and the upper confidence limit of each pair's coupling.

    Parameters
    ----------
    rows : Samples
    pairs : ndarray of shape (pair_count, 2)
    fields : bool
        If True, the coupling is a quarter of the log odds ratio. If False, it is half the log odds
        that the two variables agree, which is atanh(E[x_u x_v]).
    tail_probability : float
        The error probability of each limit.
    """
    if rows.weights is None or rows.is_frequency:
        counts = _count_tables(rows, pairs, rows.weights, fields)
    else:
        counts = _count_effective_tables(rows, pairs, rows.weights, fields)
    # Flipping one variable negates the coupling, so an upper limit is a negated lower one.
    if fields:
        low = _compute_log_odds_ratio_limit(counts, tail_probability) / 4
        high = -_compute_log_odds_ratio_limit(counts[[1, 0, 3, 2]], tail_probability) / 4
    else:
        low = _compute_log_odds_limit(counts, tail_probability) / 2
        high = -_compute_log_odds_limit(counts[::-1], tail_probability) / 2
    return low, high


def _count_tables(
    rows: Samples, pairs: np.ndarray, weights: np.ndarray | None, fields: bool
) -> np.ndarray:
    """Return n00, n01, n10 and n11 for each pair; without ``fields``, n00 + n11 and n01 + n10."""
    planes = rows.bits.planes
    counts = np.array([count_pairs(u, v, pairs, weights) for u in planes for v in planes])
    return counts if fields else counts[[0, 1]] + counts[[3, 2]]


def _count_effective_tables(
    rows: Samples, pairs: np.ndarray, weights: np.ndarray, fields: bool
) -> np.ndarray:
    """Return `_count_tables`, scaled to each pair's effective sample size.

    That is Kish's, unless the large weights concentrate in the small entries. It is then reduced
    until Σ 1 / count, the variance of the log odds (ratio), equals the linearization estimate.
    """
    weights = weights / weights.max()  # the squares must not overflow
    sums = _count_tables(rows, pairs, weights, fields)
    squared_sums = _count_tables(rows, pairs, weights**2, fields)
    inverse_sums = divide_or_zero(np.ones_like(sums), sums)
    variance = (squared_sums * inverse_sums * inverse_sums).sum(axis=0)
    kish_row_weight = divide_or_zero(squared_sums.sum(axis=0), sums.sum(axis=0))
    linearized_row_weight = divide_or_zero(variance, inverse_sums.sum(axis=0))
    return divide_or_zero(sums, np.maximum(kish_row_weight, linearized_row_weight))


def _compute_log_odds_limit(counts: np.ndarray, tail_probability: float) -> np.ndarray:
    """Return Clopper and Pearson's lower limit, for ``counts`` of successes and failures."""
    from scipy.special import betaincinv, logit

    successes, failures = counts
    limit = logit(betaincinv(successes, failures + 1, tail_probability))
    return np.where(successes > 0, limit, -np.inf)


def _compute_log_odds_ratio_limit(tables: np.ndarray, tail_probability: float) -> np.ndarray:
    """Return the lower limit from the saddlepoint approximation to Fisher's exact test.

    It is close to the exact conditional limit, but takes fractional counts, and its cost does
    not depend on them. The fitted table at the limit has the margins of the observed one.
    """
    from scipy.special import ndtri

    shift = DIAGONAL_SHIFT[:, None]
    corrected = tables - _CONTINUITY_CORRECTION * shift
    is_bounded = (corrected > 0).all(axis=0)
    corrected = corrected[:, is_bounded]
    max_shift = np.minimum(corrected[0], corrected[3])
    extreme = corrected - max_shift * shift  # the table with these margins and an odds ratio of 0
    critical_value = -ndtri(tail_probability)

    log_fraction_low = np.full(len(max_shift), _MIN_LOG_FRACTION)
    log_fraction_high = np.zeros(len(max_shift))
    for _ in range(_BISECTION_STEPS):
        log_fraction = (log_fraction_low + log_fraction_high) / 2
        fitted = extreme + np.exp(log_fraction) * max_shift * shift
        is_rejected = _compute_modified_root(corrected, fitted) > critical_value
        log_fraction_low = np.where(is_rejected, log_fraction, log_fraction_low)
        log_fraction_high = np.where(is_rejected, log_fraction_high, log_fraction)

    limits = np.full(len(is_bounded), -np.inf)
    limits[is_bounded] = DIAGONAL_SHIFT @ np.log(fitted)
    return limits


def _compute_modified_root(corrected: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Return r* = r + log(u / r) / r, whose normal tail approximates the conditional p-value.

    r is the root of the deviance, and u is the Wald statistic in the form for lattice data. The
    result is capped at r, because r* is too large where two fitted counts approach 0 together.
    """
    root = np.sqrt(compute_deviance(corrected, fitted))
    ratios = corrected / fitted
    log_odds_ratio_difference = DIAGONAL_SHIFT @ np.log(ratios)
    information = ratios.prod(axis=0) / (1 / fitted).sum(axis=0)
    wald = 2 * np.sinh(log_odds_ratio_difference / 2) * np.sqrt(information)
    return root + np.minimum(np.log(wald / root) / root, 0)
