"""`TreeIsingImputer`."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import BernoulliNB
from sklearn.pipeline import make_pipeline

from examples import build_abc_model, mask_values
from pgm_treeising import chow_liu
from pgm_treeising_adapters.sklearn import TreeIsingImputer

ROWS = build_abc_model().sample(600, seed=0)
INCOMPLETE_ROWS = mask_values(ROWS, 0.2, np.random.default_rng(0))
TARGET = ROWS["B"].to_numpy()
CONTAINERS = {"pandas": pd.DataFrame, "polars": pl.from_pandas, "arrow": pa.Table.from_pandas}
MIXED_TABLE = pd.DataFrame(
    {
        "string": ["no", "yes", "yes", None],
        "integer": pd.array([0, 1, None, 0], "Int8"),
        "float": np.array([0, np.nan, 1, 0], np.float32),
        "boolean": pd.array([None, True, True, False], "boolean"),
        "category": pd.Categorical(["u", "v", None, "u"]),
    }
)


def test_pipeline_with_imputer_predicts_target_from_incomplete_rows():
    pipeline = clone(make_pipeline(TreeIsingImputer(), LogisticRegression()))
    assert pipeline.fit(INCOMPLETE_ROWS, ROWS["B"]).score(INCOMPLETE_ROWS, ROWS["B"]) > 0.93


def test_pipeline_routes_sample_weight_to_imputer():
    weights = 0.5 + TARGET
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(TreeIsingImputer(), BernoulliNB())
        pipeline.fit(INCOMPLETE_ROWS, TARGET, sample_weight=weights)
    assert pipeline[0].model_ == chow_liu(INCOMPLETE_ROWS, weights=weights)


def test_transform_treats_masked_values_as_missing():
    imputer = TreeIsingImputer().fit([[0, 0], [1, 1]])
    assert imputer.transform(np.ma.array([[1, 0]], mask=[[0, 1]])).tolist() == [[1, 1]]


def test_transform_with_two_components_leaves_no_missing_value():
    assert not np.isnan(TreeIsingImputer(components=2).fit_transform(INCOMPLETE_ROWS)).any()


def test_transform_with_pandas_output_preserves_names_index_and_states():
    table = pd.DataFrame(
        {"x": ["n", "y", "y", None], "w": ["a", "b", "b", "a"]}, index=list("pqrs")
    )
    imputer = TreeIsingImputer().set_output(transform="pandas").fit(table)
    assert imputer.transform(table[["w", "x"]]).to_dict() == table.fillna("n").to_dict()


def test_transform_with_nullable_dtypes_returns_numeric_columns():
    table = INCOMPLETE_ROWS.astype({"A": "Int8", "B": "boolean"})
    assert TreeIsingImputer().fit_transform(table).dtype == float
    imputer = TreeIsingImputer().set_output(transform="pandas")
    imputed = imputer.fit_transform(table.assign(D=ROWS["A"].map({0: "n", 1: "y"})))
    assert list(imputed.select_dtypes("number")) == ["A", "C"]


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("is_fitted_on_array", [False, True])
def test_transform_with_set_output_preserves_dtypes(container, is_fitted_on_array):
    table = CONTAINERS[container](MIXED_TABLE)
    imputer = TreeIsingImputer().fit(MIXED_TABLE.to_numpy() if is_fitted_on_array else table)
    expected_rows = imputer.transform(table).tolist()

    polars_result = imputer.set_output(transform="polars").transform(table)
    assert polars_result.dtypes == [pl.String, pl.Int8, pl.Float32, pl.Boolean, pl.Categorical]
    assert polars_result.columns == list(imputer.get_feature_names_out())
    assert list(map(list, polars_result.rows())) == expected_rows

    pandas_result = imputer.set_output(transform="pandas").transform(table)
    assert [dtype.kind for dtype in pandas_result.dtypes] == list("OifbO")
    assert pandas_result.to_numpy().tolist() == expected_rows
    pandas_result.iloc[0] = pandas_result.iloc[1]  # raises if a column is read-only


def test_transform_with_polars_output_converts_lists_and_other_pandas_dtypes():
    table = pd.DataFrame(
        {
            "ordered": pd.Categorical(["low", "high", None], ["low", "high"], ordered=True),
            "integer_category": pd.Categorical([0, 1, None]),
            "object": [False, True, None],
        }
    )
    with config_context(transform_output="polars"):
        frame_result = TreeIsingImputer().fit_transform(table)
        list_result = TreeIsingImputer().fit_transform([["no", 0], ["yes", 1], [None, None]])
    assert frame_result.dtypes == [pl.Enum(["low", "high"]), pl.Int64, pl.Boolean]
    assert list_result.dtypes == [pl.String, pl.Int64]


def test_sample_posterior_preserves_column_means_and_imputes_empty_column():
    imputer = TreeIsingImputer(states=(0, 1), sample_posterior=True, random_state=0)
    imputed = clone(imputer).fit_transform(INCOMPLETE_ROWS.assign(D=np.nan))
    assert_allclose(imputed.mean(axis=0), [*ROWS.mean(), 0.5], atol=0.05)


def draw_imputations(imputer):
    row = pd.DataFrame(np.nan, index=[0], columns=ROWS.columns)
    return [tuple(imputer.transform(row)[0]) for _ in range(50)]


@pytest.mark.parametrize("components", [1, 2])
def test_sample_posterior_draws_anew_in_each_call_and_restarts_at_fit(components):
    imputer = TreeIsingImputer(components=components, sample_posterior=True, random_state=0)
    draws = draw_imputations(imputer.fit(ROWS))
    assert len(set(draws)) > 3
    restored = pickle.loads(pickle.dumps(imputer))
    assert draw_imputations(restored) == draw_imputations(imputer) != draws
    assert draw_imputations(imputer.fit(ROWS)) == draws


def test_sample_posterior_without_seed_differs_between_unpickled_copies():
    pickled = pickle.dumps(TreeIsingImputer(sample_posterior=True).fit(ROWS))
    assert draw_imputations(pickle.loads(pickled)) != draw_imputations(pickle.loads(pickled))


def test_sample_posterior_works_for_pickle_without_generator():
    imputer = TreeIsingImputer(sample_posterior=True, random_state=0).fit(ROWS)
    expected = draw_imputations(imputer)
    released_state = {name: value for name, value in vars(imputer).items() if name[0] != "_"}
    imputer.__dict__ = released_state
    draws = draw_imputations(pickle.loads(pickle.dumps(imputer)))
    assert draws == expected
    assert len(set(draws)) > 3
