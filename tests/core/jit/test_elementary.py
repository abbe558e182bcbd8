import numba
import numpy as np
from numpy.testing import assert_allclose

from pgm_treeising.core.jit.elementary import compute_vectorized_exp, compute_vectorized_log

EXPONENTS = np.r_[np.linspace(-700, 700, 20_001), np.linspace(-1, 1, 20_001), 1e-12]


@numba.njit
def apply_elementwise(function, values):
    return np.array([function(value) for value in values])


def test_vectorized_log_on_normal_floats_matches_numpy():
    values = np.exp(EXPONENTS)
    actual = apply_elementwise(compute_vectorized_log, values)
    assert_allclose(actual, np.log(values), rtol=1e-15)


def test_vectorized_exp_on_nonpositive_values_matches_numpy():
    values = -abs(EXPONENTS)
    actual = apply_elementwise(compute_vectorized_exp, values)
    assert_allclose(actual, np.exp(values), rtol=1e-15)


def test_vectorized_exp_on_underflow_or_nan_returns_zero():
    actual = apply_elementwise(compute_vectorized_exp, np.array([0.0, -800.0, -np.inf, np.nan]))
    assert actual.tolist() == [1, 0, 0, 0]
