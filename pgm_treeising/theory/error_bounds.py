"""Finite-sample error bounds for a fit to a known tree. docs/mathematics.md has the proofs."""

import math

from ..validation import validate_integer, validate_range

_PAPER_CONSTANT = 80  # from Theorem IV.1 of the paper
_MAX_LOG2_STATE_COUNT = 1000  # prevents float overflow; the binomial bound is far smaller there


def error_bound(
    p: int, n: int, k: int = 2, *, delta: float = 0.05, fields: bool = True, method: str = "sharp"
) -> float:
    """Return a high-probability upper bound on the L^(k) error of `moment_match`.

    The bound assumes complete rows, drawn from a model on the given tree. Where the default
    smoothing applies, add k/(2√n) + k/n. Real data rarely follows a tree: use `certify` there.

    Parameters
    ----------
    p : int
        The number of variables.
    n : int
        The number of rows.
    k : int, default=2
        The subset size. A value above `p` selects all variables.
    delta : float, default=0.05
        The error exceeds the bound with probability at most `delta`.
    fields : bool, default=True
        False assumes that the source has zero fields.
    method : {"sharp", "paper"}, default="sharp"
        "paper" is Theorem IV.1 of the paper, and requires ``fields=False``.

    Returns
    -------
    float
        The bound, which is proportional to 1/√n.

    Examples
    --------
    >>> from pgm_treeising import error_bound
    >>> round(error_bound(p=100, n=10_000), 6)
    0.026591
    >>> round(error_bound(p=100, n=10_000, fields=False, method="paper"), 4)
    0.3487
    """
    constant = _compute_rate_constant(p, k, delta, fields, method)
    n = validate_integer("n", n, 1)
    return math.sqrt(constant / n)


def sample_size(
    p: int,
    error: float,
    k: int = 2,
    *,
    delta: float = 0.05,
    fields: bool = True,
    method: str = "sharp",
) -> int:
    """Return the smallest number of rows for which `error_bound` is at most `error`.

    Parameters
    ----------
    p : int
        The number of variables.
    error : float
        The maximum L^(k) error, in (0, 1).
    k : int, default=2
        The subset size. A value above `p` selects all variables.
    delta : float, default=0.05
        The maximum probability that the fit's error exceeds `error`.
    fields : bool, default=True
        False assumes that the source has zero fields.
    method : {"sharp", "paper"}, default="sharp"
        "paper" is Theorem IV.1 of the paper, and requires ``fields=False``.

    Returns
    -------
    int
        The number of rows.

    Examples
    --------
    >>> from pgm_treeising import sample_size
    >>> sample_size(p=100, error=0.01)
    70710
    """
    constant = _compute_rate_constant(p, k, delta, fields, method)
    error = validate_range("error", error, 0, 1)
    # Round and check, because a ceiling could disagree with `error_bound` in floating point.
    row_count = max(1, round(constant / error**2))
    return row_count if math.sqrt(constant / row_count) <= error else row_count + 1


def compute_log_subset_union(p: int, k: int, delta: float) -> float:
    """Return ln(C(p, k) / delta), the exponent of a union bound over all k of p variables."""
    from scipy.special import betaln

    log_subset_count = -float(betaln(p - k + 1.0, k + 1.0)) - math.log(p + 1)
    return log_subset_count - math.log(delta)


def compute_log_event_count(state_count: int) -> float:
    """Return ln(2^state_count − 2), which counts the events that are neither empty nor certain."""
    if state_count <= 1:
        return -math.inf
    return state_count * math.log(2) + math.log1p(-(2.0 ** (1 - state_count)))


def _compute_rate_constant(p: int, k: int, delta: float, fields: bool, method: str) -> float:
    """Validate the arguments of `error_bound`, and return the C in error ≤ √(C/n)."""
    p = validate_integer("p", p, 1)
    delta = validate_range("delta", delta, 0, 1)
    k = min(validate_integer("k", k, 1), p)
    if method == "paper":
        if fields:
            raise ValueError('method="paper" holds for zero fields only: pass fields=False.')
        return _PAPER_CONSTANT * k * math.log(p / delta)
    if method != "sharp":
        raise ValueError(f'method must be "sharp" or "paper", not {method!r}.')
    log_subset_union = compute_log_subset_union(p, k, delta)
    free_spin_count = k if fields else k - 1  # zero fields are symmetric under a global flip
    state_count = 2 ** min(free_spin_count, _MAX_LOG2_STATE_COUNT)
    event_exponent = log_subset_union + compute_log_event_count(state_count)
    if k == 1:
        return max(event_exponent, 0.0) / 2
    # The number of parameters of the tree that k variables induce: at most 2k − 3 edges.
    binomial_count = min(4 * k - 5, 2 * p - 1) if fields else min(2 * k - 3, p - 1)
    binomial_exponent = _solve_binomial_exponent(binomial_count, log_subset_union)
    return min(event_exponent, binomial_exponent) / 2


def _solve_binomial_exponent(binomial_count: int, log_subset_union: float) -> float:
    """Return the x > d with x − d − d ln(x/d) = `log_subset_union`, where d is `binomial_count`."""
    from scipy.optimize import brentq

    d = binomial_count

    def compute_residual(x: float) -> float:
        return x - d - d * math.log(x / d) - log_subset_union

    return brentq(compute_residual, d, 2 * (d + log_subset_union))
