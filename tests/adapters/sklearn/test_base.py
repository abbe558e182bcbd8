"""Input validation, sample weights and `n_jobs`, which all estimators share."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold, cross_validate
from sklearn.utils.validation import check_is_fitted

from examples import build_abc_model, mask_values
from pgm_treeising.parallel import ParallelExecutor
from pgm_treeising_adapters.sklearn import TreeIsingClassifier, TreeIsingDensity, TreeIsingImputer

ROWS = build_abc_model().sample(600, seed=0)
INCOMPLETE_ROWS = mask_values(ROWS, 0.2, np.random.default_rng(0))
TARGET = ROWS["B"].to_numpy()
ESTIMATORS = [TreeIsingDensity(), TreeIsingImputer(), TreeIsingClassifier(1, random_state=0)]
PREDICTION_METHODS = ("score_samples", "transform", "predict_proba")
CONTAINERS = {"pandas": pd.DataFrame, "polars": pl.from_pandas, "arrow": pa.Table.from_pandas}


def get_predictions(estimator, X):
    (method,) = (name for name in PREDICTION_METHODS if hasattr(estimator, name))
    return getattr(estimator, method)(X)


def test_score_with_fewer_columns_raises_value_error():
    density = TreeIsingDensity().fit(ROWS)
    with pytest.raises(ValueError, match="no column for 'B', 'C'"):
        density.score(ROWS[["A"]])


def test_fit_that_fails_leaves_estimator_unfitted():
    density = TreeIsingDensity().fit(ROWS)
    with pytest.raises(ValueError, match="third value"):
        density.fit(ROWS.assign(A=np.arange(600) % 3))
    with pytest.raises(NotFittedError):
        check_is_fitted(density)


def test_score_after_fit_on_integer_names_matches_polars_columns_by_name():
    table = ROWS.set_axis(range(3), axis=1)
    density = TreeIsingDensity().fit(table)
    assert density.score(pl.from_pandas(table[[2, 1, 0]])) == density.score(table)


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("labels", [[2, 0, 1], [1, 2, 3], ["1", "0", "2"]])
def test_prediction_after_fit_on_array_matches_columns_by_position(estimator, container, labels):
    estimator = clone(estimator).fit(INCOMPLETE_ROWS.to_numpy(), TARGET)
    table = CONTAINERS[container](INCOMPLETE_ROWS.set_axis(labels, axis=1))
    expected = get_predictions(estimator, INCOMPLETE_ROWS.to_numpy())
    assert_allclose(get_predictions(estimator, table), expected)


def test_prediction_after_fit_on_array_validates_feature_names_and_count():
    density = TreeIsingDensity().fit(ROWS.to_numpy())
    with pytest.warns(UserWarning, match="fitted without feature names"):
        density.score(ROWS)
    with pytest.raises(ValueError, match="X has 4 features"):
        density.score(pd.DataFrame(np.zeros((2, 4))))


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("convert", [*CONTAINERS.values(), np.asarray])
def test_result_arrays_are_writable(estimator, convert):
    table = convert(INCOMPLETE_ROWS)
    estimator = clone(estimator).fit(table, TARGET)
    assert get_predictions(estimator, table).flags.writeable
    if hasattr(estimator, "sample"):
        assert estimator.sample(3).flags.writeable


@pytest.mark.parametrize("estimator", [TreeIsingDensity(), TreeIsingClassifier(1, random_state=0)])
@pytest.mark.parametrize("is_explicit", [False, True])
def test_cross_validate_routes_sample_weight_to_fit_and_score(estimator, is_explicit):
    X = ROWS[["A", "C"]].to_numpy()
    weights = np.random.default_rng(0).random(len(X)) + 5 * TARGET
    expected = [
        clone(estimator)
        .fit(X[train], TARGET[train], weights[train])
        .score(X[test], TARGET[test], weights[test])
        for train, test in KFold(2).split(X)
    ]
    with config_context(enable_metadata_routing=True):
        estimator = clone(estimator)
        if is_explicit:
            estimator.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        result = cross_validate(
            estimator, X, TARGET, cv=KFold(2), params={"sample_weight": weights}
        )
    assert_allclose(result["test_score"], expected)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("weight", [3, 0.5, np.float32(2)])
def test_fit_broadcasts_scalar_sample_weight(estimator, weight):
    actual = clone(estimator).fit(INCOMPLETE_ROWS, TARGET, sample_weight=weight)
    expected = clone(estimator).fit(
        INCOMPLETE_ROWS, TARGET, sample_weight=np.full(len(INCOMPLETE_ROWS), weight)
    )
    assert_array_equal(
        get_predictions(actual, INCOMPLETE_ROWS), get_predictions(expected, INCOMPLETE_ROWS)
    )


@pytest.mark.parametrize("estimator", [TreeIsingDensity(), TreeIsingClassifier(1)])
def test_score_broadcasts_scalar_sample_weight_and_rejects_negative_weights(estimator):
    estimator = clone(estimator).fit(INCOMPLETE_ROWS, TARGET)
    expected = estimator.score(INCOMPLETE_ROWS, TARGET)
    assert estimator.score(INCOMPLETE_ROWS, TARGET, sample_weight=2.5) == pytest.approx(expected)
    with pytest.raises(ValueError, match="not negative"):
        estimator.score(INCOMPLETE_ROWS, TARGET, sample_weight=-np.ones(len(INCOMPLETE_ROWS)))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_fit_with_integer_weights_above_one_repeats_rows(estimator):
    X = ROWS.to_numpy()[:40]
    y = np.arange(40) % 2
    weights = np.random.default_rng(0).integers(2, 5, 40)
    actual = clone(estimator).fit(X, y, weights)
    expected = clone(estimator).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(
        get_predictions(actual, INCOMPLETE_ROWS.values),
        get_predictions(expected, INCOMPLETE_ROWS.values),
    )


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    ("n_jobs", "configured_n_jobs", "expected"), [(None, None, 1), (None, 3, 3), (2, 3, 2)]
)
def test_n_jobs_none_follows_joblib_parallel_config(
    estimator, n_jobs, configured_n_jobs, expected, monkeypatch
):
    thread_counts = set()
    original_map = ParallelExecutor.map

    def record_thread_count(executor, *arguments, **options):
        thread_counts.add(executor.thread_count)
        return original_map(executor, *arguments, **options)

    monkeypatch.setattr(ParallelExecutor, "map", record_thread_count)
    with parallel_config(n_jobs=configured_n_jobs):
        estimator = clone(estimator).set_params(n_jobs=n_jobs).fit(INCOMPLETE_ROWS, TARGET)
        get_predictions(estimator, INCOMPLETE_ROWS)
    assert max(thread_counts) == expected
