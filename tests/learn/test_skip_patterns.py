import numpy as np
import pandas as pd
import pytest

from examples import get_data_path, mask_values
from pgm_treeising import multiple_imputations
from pgm_treeising.core.bit_planes import pack_bits
from pgm_treeising.learn.skip_patterns import SkipPattern, find_skip_patterns
from pgm_treeising.parallel import ParallelExecutor

CARS = pd.DataFrame(
    [("no", None)] * 600 + [("yes", "yes")] * 200 + [("yes", "no")] * 200,
    columns=["car", "diesel"],
)


def list_patterns(values, cardinalities=None):
    values = np.asarray(values, float)
    cardinalities = np.array(cardinalities or [2] * values.shape[1])
    planes = [
        pack_bits(column == state)
        for column, cardinality in zip(values.T, cardinalities)
        for state in range(cardinality)
    ]
    return list(find_skip_patterns(np.array(planes), cardinalities, ParallelExecutor(1)))


def test_multiple_imputations_with_skip_pattern_raises_and_names_columns():
    message = "'diesel' is missing in all 600 rows where column 'car' is 'no'.*allow_extrapolation"
    with pytest.raises(ValueError, match=message):
        multiple_imputations(CARS, 1)


def test_multiple_imputations_with_allow_extrapolation_fills_skipped_entries():
    (table,) = multiple_imputations(CARS, 1, allow_extrapolation=True, seed=0)
    assert table.notna().all(axis=None)
    with pytest.raises(ValueError, match="allow_extrapolation must be True or False"):
        multiple_imputations(CARS, 1, allow_extrapolation="no")


def test_multiple_imputations_on_nhanes_raises_until_skipped_entries_are_filled():
    survey = pd.read_csv(get_data_path("tables/nhanes.csv.gz"))
    survey = survey.loc[:, survey.nunique() == 2]
    with pytest.raises(ValueError, match="'SmokeNow' is missing .* 'Smoke100' is 'No'"):
        multiple_imputations(survey, 1)
    (table,) = multiple_imputations(survey.fillna({"SmokeNow": "No"}), 1, seed=0)
    assert table.notna().all(axis=None)


def test_find_skip_patterns_with_copies_and_nonresponse_finds_each_skipped_column():
    rng = np.random.default_rng(0)
    has_car = np.arange(1000) >= 600
    near_copy = np.arange(1000) >= 602
    answers = np.where(has_car[:, None], rng.integers(2, size=(1000, 2)), np.nan)
    answers[700::3] = np.nan
    values = np.column_stack([has_car, ~has_car, near_copy, answers])
    assert list_patterns(values) == [SkipPattern(3, 0, 600), SkipPattern(4, 0, 600)]


def test_find_skip_patterns_with_three_states_finds_middle_state():
    group = np.arange(90) % 3
    answer = np.where(group == 1, np.nan, np.arange(90) % 2)
    assert list_patterns(np.column_stack([group, answer]), [3, 2]) == [SkipPattern(1, 1, 30)]


@pytest.mark.parametrize("missing_rate", [0.1, 0.5, 0.95])
def test_find_skip_patterns_under_mcar_finds_none(missing_rate):
    rng = np.random.default_rng(0)
    for _ in range(20):
        values = pd.DataFrame(rng.random((200, 30)) < np.geomspace(0.005, 0.5, 30)).astype(float)
        assert not list_patterns(mask_values(values, missing_rate, rng))


def test_find_skip_patterns_under_mar_with_rare_nested_states_finds_none():
    rng = np.random.default_rng(0)
    for _ in range(20):
        in_stratum = rng.random(5000) < 0.5
        rare_states = in_stratum[:, None] & (rng.random((5000, 4)) < 0.012)
        is_missing = in_stratum & (rng.random(5000) < 0.95)
        answer = np.where(is_missing, np.nan, rng.integers(2, size=5000))
        assert not list_patterns(np.column_stack([in_stratum, rare_states, answer]))


def test_find_skip_patterns_with_disjoint_questionnaire_forms_finds_none():
    values = np.random.default_rng(0).integers(2, size=(400, 3)).astype(float)
    values[:200, 1] = np.nan
    values[200:, 2] = np.nan
    assert not list_patterns(values)
