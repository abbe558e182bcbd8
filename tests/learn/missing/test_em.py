import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from examples import build_random_model, compute_joint, mask_values
from pgm_treeising import TooWide, TreeIsing, chow_liu, local_tv, moment_match


def test_em_on_monotone_missing_pattern_matches_closed_form():
    rows = pd.DataFrame({"A": [0, 1, 1, 1, None, None], "B": [0, 0, 1, 1, 1, 1]})
    for model in (moment_match(rows, [("A", "B")], smoothing=0), chow_liu(rows, smoothing=0)):
        assert_allclose((1 + model.means()) / 2, [5 / 6, 2 / 3], atol=1e-8)


@pytest.mark.parametrize("fields", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_em_with_weights_matches_general_purpose_optimizer(seed, fields):
    rng = np.random.default_rng(seed)
    truth = build_random_model(4, rng, strength=0.5)
    rows = mask_values(truth.sample(600, seed=seed), 0.5, rng).to_numpy()
    weights = rng.random(600)

    def build_model(parameters):
        field_values = dict(enumerate(parameters[3:] * fields))
        return TreeIsing(dict(zip(truth.edges, parameters)), fields=field_values, states=(0, 1))

    optimum = minimize(lambda x: -build_model(x).log_prob(rows) @ weights, np.zeros(7)).x
    actual = moment_match(rows, truth, smoothing=0, weights=weights, fields=fields)
    assert_allclose(compute_joint(actual), compute_joint(build_model(optimum)), atol=1e-5)


def test_em_with_mar_values_is_unbiased_unlike_complete_case_fit():
    rng = np.random.default_rng(0)
    truth = TreeIsing({(j, j + 1): 0.8 for j in range(5)}, states=(0, 1))
    rows = truth.sample(200_000, seed=0).to_numpy(float, copy=True)
    for j in (1, 3, 5):
        rows[rng.random(len(rows)) < 0.85 * rows[:, j - 1], j] = np.nan
    assert local_tv(truth, moment_match(rows[~np.isnan(rows).any(axis=1)], truth)).value > 0.2
    assert local_tv(truth, moment_match(rows, truth)).value < 0.006
    assert local_tv(truth, chow_liu(rows)).value < 0.006


@pytest.mark.parametrize("shape", ["chain", "star", "random"])
def test_chow_liu_with_uneven_missing_rates_recovers_tree(shape):
    rng = np.random.default_rng(0)
    truth = TreeIsing(dict.fromkeys(build_random_model(30, rng, shape).edges, 0.8), states=(0, 1))
    rows = mask_values(truth.sample(20_000, seed=0), rng.uniform(0, 0.8, 30), rng)
    assert set(map(frozenset, chow_liu(rows).edges)) == set(map(frozenset, truth.edges))


def test_chow_liu_with_bic_and_missing_values_omits_independent_columns():
    rng = np.random.default_rng(0)
    rows = mask_values(
        TreeIsing({(0, 1): 1.0}, variables=range(6)).sample(20_000, seed=0), 0.6, rng
    )
    assert chow_liu(rows, penalty="bic").edges == ((0, 1),)


def test_em_with_frequency_weights_equals_repeated_rows_for_any_n_jobs():
    rng = np.random.default_rng(0)
    truth = build_random_model(200, rng)
    rows = mask_values(truth.sample(30_000, seed=0), 0.1, rng)
    weights = rng.integers(3, size=30_000)
    model = moment_match(rows, truth, weights=weights, smoothing=0, n_jobs=1)
    assert model == moment_match(rows, truth, weights=weights, smoothing=0, n_jobs=3)
    assert (
        local_tv(
            model, moment_match(rows.loc[rows.index.repeat(weights)], truth, smoothing=0)
        ).value
        < 1e-8
    )


def test_chow_liu_with_columns_never_observed_together_fits_independence():
    rows = pd.DataFrame({"a": [0, 1, 1, 1, None, None], "b": [None] * 4 + [0, 1]})
    assert_allclose(
        compute_joint(chow_liu(rows, smoothing=0)), np.outer([0.25, 0.75], [0.5, 0.5]), atol=1e-3
    )


def test_chow_liu_with_incomplete_table_over_variable_limit_raises(monkeypatch):
    monkeypatch.setattr("pgm_treeising.learn.sufficient_statistics.MAX_PAIRWISE_INCOMPLETE", 2)
    with pytest.raises(ValueError, match="rows with missing values.*limit is 2 variables"):
        chow_liu([[0, 1, None], [1, 0, 1]])


def test_chow_liu_rejects_wide_incomplete_table_before_allocating_pair_counts():
    rows = np.random.default_rng(0).choice([0, 1, np.nan], (20, 29_000))
    tracemalloc.start()
    try:
        with pytest.raises(TooWide, match="limit is 10,000 variables"):
            chow_liu(rows, states=(0, 1))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 29_000**2 / 4


def test_moment_match_at_iteration_limit_raises_convergence_warning(monkeypatch):
    monkeypatch.setattr("pgm_treeising.learn.missing.em._MAX_ITER", 1)
    rng = np.random.default_rng(0)
    model = build_random_model(4, rng)
    rows = mask_values(model.sample(200, seed=0), 0.5, rng)
    with pytest.warns(ConvergenceWarning, match="max_iter=1 ") as records:
        moment_match(rows, model, smoothing=0)
    assert records[0].filename == __file__
