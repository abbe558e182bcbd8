"""`TreeIsingClassifier`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict
from sklearn.naive_bayes import BernoulliNB
from sklearn.utils.class_weight import compute_sample_weight

from examples import build_abc_model, get_data_path, load_density_table
from pgm_treeising_adapters.sklearn import TreeIsingClassifier

ROWS = build_abc_model().sample(600, seed=0)


def test_predict_proba_with_one_feature_matches_class_proportions():
    y = pd.Series(["x", "y", "z"]).take(ROWS["A"] + ROWS["C"]).to_numpy()
    classifier = TreeIsingClassifier(components=1).fit(ROWS[["B"]], y)
    expected = pd.crosstab(ROWS["B"], y, normalize="index", margins=True)
    assert_allclose(classifier.predict_proba(pd.DataFrame({"B": [0, 1, None]})), expected)


def test_log_loss_on_digits_is_below_naive_bayes_and_mean_imputed_logistic_regression():
    digits = load_digits()
    X = (digits.data > 7).astype(float)
    X_train = X[::2]
    y_train = digits.target[::2]
    X_test = X[1::2]
    classifier = TreeIsingClassifier(random_state=0).fit(X_train, y_train)
    naive_bayes = BernoulliNB().fit(X_train, y_train)
    logistic_regression = LogisticRegression(max_iter=500).fit(X_train, y_train)
    is_missing = (np.random.default_rng(0).random(X.shape) < 0.5)[1::2]
    X_incomplete = np.where(is_missing, np.nan, X_test)
    X_imputed = np.where(is_missing, X.mean(axis=0), X_test)

    def compute_loss(estimator, rows):
        return log_loss(digits.target[1::2], estimator.predict_proba(rows))

    assert compute_loss(classifier, X_test) < compute_loss(naive_bayes, X_test)
    assert compute_loss(classifier, X_test) < compute_loss(logistic_regression, X_test)
    assert compute_loss(classifier, X_incomplete) < compute_loss(logistic_regression, X_imputed)


def test_fit_with_single_row_and_empty_classes_predicts_training_labels():
    table = pd.DataFrame({"a": ["F", "F", "M", None], "b": ["u", "v", "v", None]})
    classifier = TreeIsingClassifier(components=2).fit(table, [3, 3, 5, 8])
    assert classifier.predict(table[:3]).tolist() == [3, 3, 5]


def test_fit_with_one_class_raises_value_error():
    with pytest.raises(ValueError, match="only one class, 3"):
        TreeIsingClassifier(components=2).fit(ROWS, [3] * len(ROWS))


@pytest.mark.parametrize("components", ["auto", 1])
def test_predict_proba_ignores_features_never_observed_in_one_class(components):
    X = (np.random.default_rng(0).random((3000, 20)) < 0.05).astype(float)
    y_train = np.arange(1000) % 2
    X_train = X[:1000].copy()
    X_train[y_train == 1, :10] = np.nan
    classifier = TreeIsingClassifier(components, random_state=0).fit(X_train, y_train)
    assert classifier.predict_proba(X[1000:])[:, 1].mean() == pytest.approx(0.5, abs=0.03)


def test_predict_proba_with_uninformative_features_stays_near_prior_of_rare_class():
    X = np.random.default_rng(0).integers(2, size=(1500, 50))
    classifier = TreeIsingClassifier(random_state=0).fit(X[:500], np.arange(500) < 10)
    assert 0.005 < classifier.predict_proba(X[500:])[:, 1].mean() < 0.05


def sample_imbalanced_rows(rng, y):
    return (rng.random((len(y), 20)) < np.where(y, 0.7, 0.3)[:, None]).astype(int)


def test_classifier_with_balanced_weights_does_not_repeat_rows_of_rare_class():
    rng = np.random.default_rng(0)
    y = np.arange(1000) < 5
    X = sample_imbalanced_rows(rng, y)
    rare_rows = sample_imbalanced_rows(rng, np.ones(1000, bool))
    weights = compute_sample_weight("balanced", y)
    assert weights[0] == 100  # an integer, although the other class's weight is not
    actual = TreeIsingClassifier(random_state=0).fit(X, y, weights)
    # Division by 8 is exact, so rounding cannot break ties between edges differently.
    expected = TreeIsingClassifier(random_state=0).fit(X, y, weights / 8)
    assert_allclose(actual.predict_proba(rare_rows), expected.predict_proba(rare_rows), atol=1e-6)
    assert actual.predict(rare_rows).mean() > 0.7


def create_tuned_regression():
    return LogisticRegressionCV(
        alphas=np.logspace(4, -2, 13),
        scoring="neg_log_loss",
        max_iter=1000,
    )


@pytest.mark.parametrize("row_count", [100, 1000])
@pytest.mark.parametrize(("name", "column"), [("jester", 17), ("dna", 84), ("plants", 30)])
def test_log_loss_on_density_tables_is_within_5_percent_of_tuned_regression(
    name, column, row_count
):
    X = load_density_table(name, "train")[:row_count]
    X_test = load_density_table(name, "test")
    y = X.pop(column)
    y_test = X_test.pop(column)
    actual, baseline = (
        log_loss(y_test, estimator.fit(X, y).predict_proba(X_test))
        for estimator in (TreeIsingClassifier(random_state=0), create_tuned_regression())
    )
    assert actual < 1.05 * baseline


def test_log_loss_on_diabetes_is_within_5_percent_of_tuned_regression():
    rows = pd.read_csv(get_data_path("tables/diabetes_data_upload.csv")).drop(columns="Age")
    y = rows.pop("class").to_numpy()
    X = rows.isin(["Yes", "Male"]).to_numpy(float)
    _, groups = np.unique(X, axis=0, return_inverse=True)
    folds = list(StratifiedGroupKFold(5, shuffle=True, random_state=0).split(X, y, groups))
    actual, baseline = (
        log_loss(y, cross_val_predict(estimator, X, y, cv=folds, method="predict_proba"))
        for estimator in (TreeIsingClassifier(random_state=0), create_tuned_regression())
    )
    assert actual < 1.05 * baseline


@pytest.mark.parametrize(("name", "row_count"), [("jester", 100), ("plants", 100), ("dna", 300)])
def test_log_loss_on_random_labels_is_within_3_percent_of_class_prior(name, row_count):
    X = load_density_table(name, "train")[:row_count]
    y = np.random.default_rng(0).integers(2, size=row_count)
    classifier = TreeIsingClassifier(random_state=0).fit(X, y)
    # The mean over both classes is the expected loss for uniformly random test labels.
    actual = -classifier.predict_log_proba(load_density_table(name, "test")).mean()
    assert actual < 1.03 * -np.log([y.mean(), 1 - y.mean()]).mean()


def test_predict_proba_with_three_classes_and_missing_values_matches_true_posterior():
    rng = np.random.default_rng(0)
    prior = np.array([0.6, 0.3, 0.1])
    means = rng.uniform(0.2, 0.8, (3, 6))
    y = rng.choice(3, 6000, p=prior)
    X = (rng.random((len(y), 6)) < means[y]).astype(float)
    X[rng.random(X.shape) < 0.3] = np.nan
    joint = prior * np.exp((X == 1) @ np.log(means).T + (X == 0) @ np.log1p(-means).T)
    actual = TreeIsingClassifier(random_state=0).fit(X, y).predict_proba(X)
    assert abs(actual - joint / joint.sum(axis=1, keepdims=True)).mean() < 0.02


@pytest.mark.parametrize("weight", [1, 0.3])
def test_predict_proba_with_degenerate_classes_and_columns_is_a_distribution(weight):
    rng = np.random.default_rng(0)
    y = np.repeat(
        ["common", "other", "single_row", "all_missing", "zero_weight"], [30, 30, 1, 2, 2]
    )
    X = sample_imbalanced_rows(rng, y == "common").astype(float)
    X[:, 0] = 1
    X[:, 1] = np.nan
    X[(rng.random(X.shape) < 0.2) | (y == "all_missing")[:, None]] = np.nan
    classifier = TreeIsingClassifier(states=(0, 1), random_state=0)
    classifier.fit(X, y, weight * (y != "zero_weight"))
    probabilities = classifier.predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(probabilities[:, -1], 0)
    assert_allclose(probabilities[y == "all_missing"][0], np.array([2, 30, 30, 1, 0]) / 63)
    assert classifier.score(X[:60], y[:60]) > 0.8


def test_predict_proba_with_huge_frequency_weights_matches_class_proportions():
    weights = 1e12 * np.array([3, 1, 1, 3])
    classifier = TreeIsingClassifier(states=(0, 1), random_state=0)
    classifier.fit([[0, 1], [0, 1], [1, 1], [1, 1]], [0, 1, 0, 1], weights)
    assert_allclose(classifier.predict_proba([[0, 1], [1, 1]])[:, 1], [0.25, 0.75], atol=0.01)


def test_predict_with_one_row_for_each_class_returns_training_labels():
    X = np.eye(3, dtype=int).repeat(2, axis=1)
    assert TreeIsingClassifier(random_state=0).fit(X, [0, 1, 2]).predict(X).tolist() == [0, 1, 2]


def test_predict_proba_does_not_depend_on_n_jobs_or_pickling():
    X = ROWS[["A", "C"]]
    serial = TreeIsingClassifier(random_state=0, n_jobs=1).fit(X, ROWS["B"])
    parallel = TreeIsingClassifier(random_state=0, n_jobs=2).fit(X, ROWS["B"])
    restored = pickle.loads(pickle.dumps(parallel))
    assert_array_equal(restored.predict_proba(X), serial.predict_proba(X))


def test_predict_with_single_row_in_one_of_two_classes_uses_the_features():
    X = (np.random.default_rng(0).random((60, 12)) < 0.1).astype(int)
    X[0] = 1
    y = np.arange(60) == 0
    assert_array_equal(TreeIsingClassifier(random_state=0).fit(X, y).predict(X), y)
