import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from examples import build_random_model
from pgm_treeising import certify, error_bound, local_tv, moment_match, sample_size


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"fields": False}, 0.024694),
        ({}, 0.026591),
        ({"k": 8}, 0.066249),
        ({"fields": False, "method": "paper"}, 0.348733),
    ],
)
def test_error_bound_matches_reference_values(options, expected):
    assert error_bound(100, 10_000, **options) == pytest.approx(expected, abs=1e-6)


@given(st.integers(1, 10**6), st.floats(1e-4, 0.9), st.integers(1, 3000), st.booleans())
def test_sample_size_returns_minimum_that_satisfies_error_bound(p, error, k, fields):
    n = sample_size(p, error, k, fields=fields)
    assert error_bound(p, n, k, fields=fields) <= error
    assert n == 1 or error_bound(p, n - 1, k, fields=fields) > error


@pytest.mark.parametrize("shape", ["chain", "star", "random"])
@pytest.mark.parametrize("fields", [False, True])
def test_error_bound_is_tight_and_certify_covers_error_on_tree_source(shape, fields):
    rng = np.random.default_rng(0)
    errors = []
    covered_count = 0
    for _ in range(40):
        truth = build_random_model(30, rng, shape, strength=0.6, fields=0.3 * fields)
        rows = truth.sample(2000, seed=rng)
        fitted_model = moment_match(rows, truth, fields=fields)
        error = local_tv(truth, fitted_model).value
        errors.append(error)
        interval = certify(fitted_model, rows)
        covered_count += interval.lower <= error <= interval.upper
    bound = error_bound(30, 2000, fields=fields)
    assert covered_count >= 38
    assert np.quantile(errors, 0.95) < bound < 3 * np.median(errors)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: error_bound(10, 100, delta=1), r"delta must lie in \(0, 1\)"),
        (lambda: error_bound(10, 0), "n must be"),
        (lambda: error_bound(10, 100, method="paper"), "zero fields only"),
        (lambda: error_bound(10, 100, method="best"), "method must be"),
        (lambda: sample_size(10, 0), r"error must lie in \(0, 1\)"),
    ],
)
def test_error_bound_and_sample_size_with_invalid_input_raise_descriptive_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()
