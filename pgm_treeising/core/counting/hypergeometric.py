"""Fisher's exact test on many 2 × 2 tables, in time that does not depend on their counts.

Each function takes ``tables`` of shape (4, ...): the counts n00, n01, n10 and n11, as floats.
"""

import numpy as np

#: Adding a multiple of this to a table changes its odds ratio and preserves its margins.
DIAGONAL_SHIFT = np.array([1.0, -1.0, -1.0, 1.0])

_MIN_STIRLING_COUNT = 1000  # from here on, the series' first omitted term is below 3e-12
_TAIL_STANDARD_DEVIATIONS = 10  # the terms beyond are below the rounding error of the sum
_MIN_TAIL_TERMS = 40  # the same for small counts, whose tail is Poisson and not Gaussian
_MAX_TAIL_BLOCKS = 1024  # limits the relative excess of a tail to about 2e-5
_BOUND_BATCH_SIZE = 1 << 14  # tables; the temporary arrays stay in cache
_TAIL_BATCH_SIZE = 64  # the same for tables that each expand to _MAX_TAIL_BLOCKS terms
_TIE_TOLERANCE = 1e-9  # log probabilities that are this close differ only by rounding


def compute_deviance(tables: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return G² = 2 Σ n log(n / expected), in a form that stays accurate for large counts."""
    from scipy.special import xlog1py

    residuals = tables - expected
    relative_residuals = residuals / np.where(expected > 0, expected, 1)
    return 2 * (xlog1py(tables, relative_residuals) - residuals).sum(axis=0)


def compute_log_pmf(tables: np.ndarray) -> np.ndarray:
    """Return the log probability of each table under independence, given its margins.

    A sum of log factorials loses all precision for large counts. This form separates the
    deviance from the Stirling remainders, neither of which cancels.
    """
    margins = _compute_margins(tables)
    total = np.maximum(tables.sum(axis=0), 1)
    expected = margins[[0, 0, 1, 1]] * margins[[2, 3, 2, 3]] / total
    return (
        _compute_stirling_remainder(margins).sum(axis=0)
        - _compute_stirling_remainder(tables).sum(axis=0)
        - _compute_stirling_remainder(tables.sum(axis=0))
        - compute_deviance(tables, expected) / 2
    )


def compute_log_tail(tables: np.ndarray) -> np.ndarray:
    """Return the log of Fisher's one-sided p-value, in the direction of each table's association.

    Up to `_MAX_TAIL_BLOCKS` terms are summed exactly. A longer tail is split into that many
    blocks, each summed as a geometric series. The distribution is log-concave, so the series is
    an upper bound and the p-value stays valid. ``tables`` has the shape (4, table_count).
    """
    from scipy.special import exprel, logsumexp

    tables = _orient_tables(tables)
    term_count = _TAIL_STANDARD_DEVIATIONS * _compute_standard_deviation(tables) + _MIN_TAIL_TERMS
    block_size = np.ceil(term_count / _MAX_TAIL_BLOCKS)
    block_count = int(np.ceil(term_count / block_size).max())
    offsets = np.arange(block_count)[:, None] * block_size
    max_offset = np.minimum(tables[1], tables[2])
    starts = tables[:, None] + DIAGONAL_SHIFT[:, None, None] * np.minimum(offsets, max_offset)
    log_ratio = _compute_log_term_ratio(starts)
    series = block_size * exprel(block_size * log_ratio) / exprel(log_ratio)
    log_blocks = compute_log_pmf(starts) + np.log(series)
    return logsumexp(np.where(offsets <= max_offset, log_blocks, -np.inf), axis=0)


def find_smallest_tail(tables: np.ndarray, max_tail: float) -> tuple[int, float]:
    """Return the index and the value of the smallest one-sided p-value; the first of any ties.

    A lower bound excludes most tables. If every p-value exceeds ``max_tail``, only the tables with
    the smallest bounds are compared.
    """
    bounds = np.concatenate(
        [_compute_log_tail_bound(batch) for batch in _split_tables(tables, _BOUND_BATCH_SIZE)]
    )
    initial_count = min(_TAIL_BATCH_SIZE, len(bounds))
    initial = np.argpartition(bounds, initial_count - 1)[:initial_count]
    threshold = min(compute_log_tail(tables[:, initial]).min(), np.log(max_tail))
    candidates = np.union1d(initial, np.flatnonzero(bounds <= threshold + _TIE_TOLERANCE))
    distinct, first_indices = np.unique(tables[:, candidates], axis=1, return_index=True)
    log_tails = np.concatenate(
        [compute_log_tail(batch) for batch in _split_tables(distinct, _TAIL_BATCH_SIZE)]
    )
    is_smallest = log_tails <= log_tails.min() + _TIE_TOLERANCE
    return int(candidates[first_indices[is_smallest].min()]), float(np.exp(log_tails.min()))


def _compute_log_tail_bound(tables: np.ndarray) -> np.ndarray:
    """Bound `compute_log_tail` below: the terms decrease, so k of them sum to k times the last.

    k is the number over which they fall by a factor of about e, which makes the bound tight.
    """
    tables = _orient_tables(tables)
    deviation = _compute_standard_deviation(tables)
    decay_length = deviation / (1 - deviation * _compute_log_term_ratio(tables))
    offset = np.minimum(np.floor(decay_length), np.minimum(tables[1], tables[2]))
    return np.log1p(offset) + compute_log_pmf(tables + DIAGONAL_SHIFT[:, None] * offset)


def _orient_tables(tables: np.ndarray) -> np.ndarray:
    """Swap the columns of the tables whose odds ratio is below 1."""
    n00, n01, n10, n11 = tables
    return np.where(n00 * n11 >= n01 * n10, tables, tables[[1, 0, 3, 2]])


def _compute_log_term_ratio(tables: np.ndarray) -> np.ndarray:
    """Return log(next term / this term) of the upper tail; finite at the end of the support."""
    n00, n01, n10, n11 = tables
    return np.log(np.maximum(n01 * n10 / ((n00 + 1) * (n11 + 1)), np.finfo(float).tiny))


def _compute_standard_deviation(tables: np.ndarray) -> np.ndarray:
    total = np.maximum(tables.sum(axis=0), 2)
    return np.sqrt(_compute_margins(tables).prod(axis=0) / (total - 1)) / total


def _compute_margins(tables: np.ndarray) -> np.ndarray:
    """Return the two row sums and then the two column sums."""
    return tables[[0, 2, 0, 1]] + tables[[1, 3, 2, 3]]


def _compute_stirling_remainder(counts: np.ndarray) -> np.ndarray:
    """Return log(n!) − n log(n) + n for each integer n in ``counts``."""
    from scipy.special import gammaln, xlogy

    small = np.arange(_MIN_STIRLING_COUNT + 1)
    exact = gammaln(small + 1) - xlogy(small, small) + small
    large = np.maximum(counts, _MIN_STIRLING_COUNT)
    series = np.log(2 * np.pi * large) / 2 + 1 / (12 * large)
    indices = np.minimum(counts, _MIN_STIRLING_COUNT).astype(np.intp)
    return np.where(counts < _MIN_STIRLING_COUNT, exact[indices], series)


def _split_tables(tables: np.ndarray, batch_size: int) -> list[np.ndarray]:
    return np.split(tables, range(batch_size, tables.shape[1], batch_size), axis=1)
