from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import hypergeom

from pgm_treeising.core.counting.hypergeometric import (
    compute_log_pmf,
    compute_log_tail,
    find_smallest_tail,
)


def compute_scipy_tails(tables):
    n00, n01, n10, n11 = tables
    distribution = hypergeom(tables.sum(axis=0), n00 + n01, n00 + n10)
    return np.where(n00 * n11 >= n01 * n10, distribution.sf(n00 - 1), distribution.cdf(n00))


def test_compute_log_pmf_and_tail_on_small_tables_match_scipy():
    tables = np.array(list(product([0, 1, 2, 7, 60], repeat=4)), float)[1:].T
    n00, n01, n10, _ = tables
    expected = hypergeom.logpmf(n00, tables.sum(axis=0), n00 + n01, n00 + n10)
    assert_allclose(compute_log_pmf(tables), expected, atol=1e-9)
    assert_allclose(np.exp(compute_log_tail(tables)), compute_scipy_tails(tables), rtol=1e-9)


def test_compute_log_tail_on_large_tables_is_tight_upper_bound():
    tables = np.array([[1e6 + shift, 1e6, 3e5, 3e5] for shift in (-9000, 500, 4000, 30_000)]).T
    ratios = np.exp(compute_log_tail(tables)) / compute_scipy_tails(tables)
    assert (ratios >= 1).all()
    assert (ratios < 1 + 3e-5).all()


@pytest.mark.parametrize("seed", range(5))
def test_find_smallest_tail_with_mixed_scales_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    tables = rng.poisson(10 ** rng.uniform(0, 9, 500), size=(4, 500)).astype(float)
    log_tails = compute_log_tail(tables)
    index, tail = find_smallest_tail(tables, max_tail=1.0)
    assert index == log_tails.argmin()
    assert tail == pytest.approx(np.exp(log_tails.min()))
