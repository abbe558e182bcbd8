import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from examples import build_abc_model, mask_values
from pgm_treeising import chow_liu, posterior_interval


@given(
    st.integers(5, 300), st.sampled_from([{}, {"A": 1}, {"A": 0, "C": 1}]), st.floats(0.001, 0.5)
)
def test_posterior_interval_matches_scipy_exact_interval_on_matching_rows(
    row_count, evidence, delta
):
    complete_rows = build_abc_model().sample(row_count, seed=row_count)
    rows = mask_values(complete_rows, 0.2, np.random.default_rng(row_count))
    matches_evidence = (rows[list(evidence)] == pd.Series(evidence)).all(axis=1)
    target_values = rows.loc[matches_evidence, "B"].dropna()
    table = rows.assign(age=range(row_count))  # an unused column need not be binary
    actual = posterior_interval(table, "B", evidence, delta=delta, states=(0, 1))
    assert actual.rows == len(target_values)
    if len(target_values):
        expected = binomtest(int(target_values.sum()), len(target_values)).proportion_ci(1 - delta)
        assert (actual.lower, actual.upper) == pytest.approx(
            (expected.low, expected.high), abs=1e-9
        )
        assert actual.share == pytest.approx(target_values.mean(), abs=1e-9)


def test_posterior_interval_without_matching_rows_returns_unit_interval():
    rows = pd.DataFrame({"a": ["no", "no"], "b": ["yes", "no"]})
    actual = posterior_interval(rows, "b", {"a": " Yes"})
    assert (actual.lower, actual.upper, actual.rows) == (0, 1, 0)
    assert np.isnan(actual.share)


@pytest.mark.parametrize(
    ("evidence", "message"),
    [({"B": 1}, "'B' is both"), ({"Z": 1}, "no column for 'Z'"), ({"A": 7}, "7")],
)
def test_posterior_interval_with_invalid_evidence_raises_descriptive_error(evidence, message):
    with pytest.raises(ValueError, match=message):
        posterior_interval(build_abc_model().sample(50, seed=0), "B", evidence)


def test_posterior_interval_accepts_evidence_on_constant_or_all_missing_column():
    rows = pd.DataFrame({"sex": ["Male"] * 3, "ill": ["no", "yes", "yes"], "age": None})
    actual = posterior_interval(rows, "ill", {"sex": "Male"})
    assert (actual.share, actual.rows) == (2 / 3, 3)
    for evidence in ({"sex": "Female"}, {"age": "old"}):
        assert posterior_interval(rows, "ill", evidence).rows == 0
    with pytest.raises(ValueError, match="'sex' holds only 'Male'"):
        posterior_interval(rows, "sex", {"ill": "no"})


@pytest.mark.parametrize("evidence", [None, {"sex": "F"}, {"other": 2}])
def test_posterior_interval_gives_constant_the_states_of_the_table(evidence):
    table = pd.DataFrame({"x": 1, "other": [1, 2] * 5, "sex": list("FM") * 5, "age": range(10)})
    assert posterior_interval(table, "x", evidence).share == 0


@pytest.mark.parametrize(
    ("column", "evidence"),
    [([0, 0, 9, 0], None), ([0, 0, 9, 0], {"empty": 1}), ([1, None, None, 1], None)],
)
def test_posterior_interval_raises_the_error_of_chow_liu(column, evidence):
    table = pd.DataFrame({"x": column * 25, "a": [0, 1] * 50, "b": [1, 0] * 50})
    with pytest.raises(ValueError, match="'x'") as expected:
        chow_liu(table)
    with pytest.raises(ValueError, match="'x'") as actual:
        posterior_interval(table.assign(id=range(100), empty=None), "x", evidence)
    assert str(actual.value) == str(expected.value)


def test_posterior_interval_accepts_constant_with_typical_missing_proportion():
    rng = np.random.default_rng(0)
    table = mask_values(pd.DataFrame(rng.integers(2, size=(1000, 4))).assign(x=1), 0.3, rng)
    assert posterior_interval(table, "x", None).share == 1


def test_posterior_interval_selects_array_columns_by_number():
    array = np.array([[1, 1], [1, 0], [1, 0], [0, 1]])
    conditional = posterior_interval(array, target=1, evidence={0: 1})
    assert (conditional.share, conditional.rows) == (1 / 3, 3)
    marginal = posterior_interval(array, target=0, evidence=None)
    assert (marginal.share, marginal.rows) == (3 / 4, 4)
