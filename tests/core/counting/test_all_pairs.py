import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pgm_treeising.core.bit_planes import pack_bits
from pgm_treeising.core.counting.all_pairs import count_all_pairs
from pgm_treeising.parallel import ParallelExecutor


@given(st.integers(1, 70), st.integers(0, 200), st.sampled_from([None, 0, 1, 0.25, 9000, 1e12]))
def test_count_all_pairs_with_any_weights_equals_matrix_product(variable_count, row_count, scale):
    rng = np.random.default_rng(row_count)
    bits = rng.random((variable_count, row_count)) < 0.5
    weights = None if scale is None else scale * rng.integers(8, size=row_count).astype(float)
    expected = (bits * (1.0 if weights is None else weights)) @ bits.T
    actual = count_all_pairs(pack_bits(bits), weights, ParallelExecutor(1))
    assert_allclose(actual, expected)


@pytest.mark.parametrize("height", [1, 17, 64, 130, 203])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_count_all_pairs_with_height_returns_leading_rows_for_any_thread_count(height, is_weighted):
    rng = np.random.default_rng(height)
    bits = rng.random((203, 70_001)) < rng.random((203, 1))
    weights = rng.lognormal(0, 3, 70_001) if is_weighted else None
    expected = (bits[:height] * (weights if is_weighted else 1.0)) @ bits.T
    serial = count_all_pairs(pack_bits(bits), weights, ParallelExecutor(1), height)
    parallel = count_all_pairs(pack_bits(bits), weights, ParallelExecutor(3), height)
    assert_array_equal(serial, parallel)
    assert_allclose(serial, expected, rtol=1e-13)


def test_count_all_pairs_with_millions_of_weights_has_error_below_zero_tolerance():
    row_count = 4_000_000
    plane = pack_bits(np.ones((1, row_count), bool))
    actual = count_all_pairs(plane, np.full(row_count, 0.1), ParallelExecutor(1))
    assert actual[0, 0] == pytest.approx(row_count / 10, rel=5e-14)
