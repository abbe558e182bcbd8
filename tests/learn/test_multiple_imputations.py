import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy.stats import chisquare

import oracle
from examples import generate_cases, generate_mixtures, mask_values
from pgm_treeising import TreeIsing, TreeMixture, chow_liu, multiple_imputations


@given(generate_cases(3) | generate_mixtures(3))
def test_impute_with_draw_keeps_observed_values_and_follows_posterior(case):
    state = int(oracle.marginalize(case.joint, [1]).argmax())
    rows = np.tile([np.nan, state, np.nan], (4000, 1))
    actual = oracle.compute_empirical_joint(case.model.impute(rows, draw=True, seed=0))
    expected = oracle.apply_evidence(case.joint, {1: state})
    assert not actual[expected == 0].any()
    assert abs(actual - expected / expected.sum()).max() < 0.035


@pytest.mark.parametrize("component_count", [1, 9])
def test_impute_with_draw_gives_independent_rows_for_any_n_jobs(component_count):
    tree = TreeIsing({(j, j + 1): 0.3 for j in range(9)}, states=(0, 1))
    model = tree if component_count == 1 else TreeMixture([tree] * component_count)
    rows = np.full((500_000, 10), np.nan)
    drawn = model.impute(rows, draw=True, seed=1, n_jobs=2)
    assert np.array_equal(drawn, model.impute(rows, draw=True, seed=1, n_jobs=1))
    counts = oracle.compute_empirical_joint(drawn[:, 0].reshape(-1, 4)).ravel() * 125_000
    assert chisquare(counts).pvalue > 0.01


def test_impute_preserves_rate_with_draws_but_not_with_modes():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": rng.random(20_000) < 0.5, "b": rng.random(20_000) < 0.2}).astype(
        float
    )
    rows.loc[::2, "b"] = np.nan
    model = chow_liu(rows)
    assert model.impute(rows)["b"].mean() == pytest.approx(0.1, abs=0.01)
    assert model.impute(rows, draw=True, seed=0)["b"].mean() == pytest.approx(0.2, abs=0.01)


def test_impute_with_draw_on_zero_probability_row_raises():
    with pytest.raises(ValueError, match="row 0 .* impossible"):
        TreeIsing.from_correlations({(0, 1): 1.0}).impute([[1, -1]], draw=True)


def test_multiple_imputations_on_dataframe_fills_only_missing_values_reproducibly():
    rows = pd.DataFrame({"a": ["n", "y", None, "y"], "b": pd.array([True, None, False, True])})
    rows.index = list("pqrs")
    tables = multiple_imputations(rows, 3, seed=0)
    assert len(tables) == 3
    for table, repeated_table in zip(tables, multiple_imputations(rows, 3, seed=0, n_jobs=1)):
        assert table.notna().all(axis=None)
        pd.testing.assert_frame_equal(table.mask(rows.isna()), rows)
        pd.testing.assert_frame_equal(table, repeated_table)


def test_multiple_imputations_with_few_observed_values_reflects_model_uncertainty():
    """With 100 of 2,000 values observed, the standard error is 0.05; a fixed model gives 0.011."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.random((2000, 2)) < 0.5).astype(float)
    rows[1] = mask_values(rows[[1]], 0.95, rng)
    means = [table[1].mean() for table in multiple_imputations(rows, 30, seed=0)]
    assert 0.035 < np.std(means) < 0.09


def test_multiple_imputations_with_mar_values_gives_unbiased_mean():
    truth = TreeIsing({("a", "b"): 0.6, ("b", "c"): 0.6}, states=(0, 1))
    errors = []
    for seed in range(10):
        rows = truth.sample(1000, seed=seed)
        incomplete_rows = rows.assign(b=rows["b"].mask((rows["a"] == 1) & (rows.index % 5 > 0)))
        expected = chow_liu(incomplete_rows).posteriors(incomplete_rows)["b"].mean()
        errors += [
            table["b"].mean() - expected
            for table in multiple_imputations(incomplete_rows, 3, seed=seed)
        ]
    assert abs(np.mean(errors)) < 0.01


def test_multiple_imputations_over_variable_limit_raises_and_names_itself():
    with pytest.raises(ValueError, match="^multiple_imputations .* limit is 3,000 variables"):
        multiple_imputations(np.zeros((2, 3001)))
