import numpy as np
import pandas as pd
import pytest
from pgmpy.estimators import BIC

from examples import build_random_model
from pgm_treeising import TreeIsing, TreeMixture, chow_liu

MODEL = TreeIsing({("a", "b"): 1.0}, fields={"c": 0.5}, states=(0, 1))
ROWS = MODEL.sample(50, seed=0)


def test_bic_of_maximum_likelihood_tree_matches_pgmpy():
    truth = build_random_model(5, np.random.default_rng(0), strength=0.4)
    rows = truth.sample(500, seed=0).rename(columns=str)
    model = chow_liu(rows, smoothing=0)
    expected = -2 * BIC(rows).score(model.to_bayesian_network())
    assert model.bic(rows) == pytest.approx(expected)


def test_bic_of_mixture_counts_fields_couplings_and_free_weights():
    independent = TreeIsing({}, fields=dict.fromkeys("abc", -1.0), states=(0, 1))
    mixture = TreeMixture([MODEL, independent])
    expected = (4 + 3 + 1) * np.log(50) - 2 * mixture.log_prob(ROWS).sum()
    assert mixture.bic(ROWS) == pytest.approx(expected)


def test_bic_with_all_missing_rows_ignores_them():
    assert MODEL.bic(pd.concat([ROWS, ROWS * np.nan])) == pytest.approx(MODEL.bic(ROWS))


def test_bic_with_frequency_weights_matches_repeated_rows():
    counts = np.arange(50) % 3
    expected = MODEL.bic(ROWS.loc[ROWS.index.repeat(counts)])
    assert MODEL.bic(ROWS, weights=counts) == pytest.approx(expected)


def test_bic_with_sampling_weights_uses_effective_sample_size():
    weights = np.arange(50) * 100
    effective_size = weights.sum() ** 2 / (weights**2).sum()
    mean_log_likelihood = np.average(MODEL.log_prob(ROWS), weights=weights)
    expected = 4 * np.log(effective_size) - 2 * effective_size * mean_log_likelihood
    assert MODEL.bic(ROWS, weights=weights, weight_type="sampling") == pytest.approx(expected)


def test_bic_with_impossible_row_is_infinite_unless_its_weight_is_zero():
    model = MODEL.condition({"a": 1})
    assert model.bic(ROWS) == np.inf
    assert np.isfinite(model.bic(ROWS, weights=ROWS["a"]))


def test_bic_without_observed_values_raises():
    with pytest.raises(ValueError, match="data has no row with an observed value"):
        MODEL.bic(ROWS * np.nan)
