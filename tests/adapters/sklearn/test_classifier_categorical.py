"""`TreeIsingClassifier` on categorical features."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pgm_treeising import CategoricalMixture
from pgm_treeising_adapters.sklearn import TreeIsingClassifier

STATES = list("abcd")
DTYPE = pd.CategoricalDtype(STATES)
EACH_STATE = pd.DataFrame({"x": [*STATES, None]}, dtype=DTYPE)


def draw_table(row_count):
    """Return one feature, and labels whose probability is not monotonic in its state."""
    rng = np.random.default_rng(0)
    codes = rng.choice(4, row_count, p=[0.1, 0.5, 0.1, 0.3])
    y = rng.random(row_count) < np.take([0.2, 0.8, 0.3, 0.6], codes)
    return pd.DataFrame({"x": pd.Categorical.from_codes(codes, dtype=DTYPE)}), y


@pytest.mark.parametrize("components", ["auto", 1])
def test_predict_proba_with_one_categorical_feature_matches_class_proportions(components):
    X, y = draw_table(2000)
    classifier = TreeIsingClassifier(components, random_state=0).fit(X, y)
    expected = pd.crosstab(X["x"], y, normalize="index", margins=True)
    assert_allclose(classifier.predict_proba(EACH_STATE), expected, atol=0.03)


def test_predict_proba_with_one_hot_block_or_after_pickling_matches_categorical_column():
    X, y = draw_table(300)
    classifier = TreeIsingClassifier(random_state=0).fit(X, y)
    expected = classifier.predict_proba(X)
    restored = pickle.loads(pickle.dumps(classifier))
    assert [type(model) for model in restored.models_] == [CategoricalMixture] * 2
    assert_array_equal(restored.predict_proba(X), expected)
    one_hot = pd.get_dummies(X, dtype=int)
    assert_allclose(classifier.fit(one_hot, y).predict_proba(one_hot), expected)


@pytest.mark.parametrize("components", ["auto", 1])
def test_predict_log_proba_with_category_unseen_in_a_class_is_finite(components):
    X = pd.DataFrame({"x": list("aaaadddd") * 5 + list("bbbb") * 5}, dtype=DTYPE)
    y = [0] * 40 + [1] * 20
    classifier = TreeIsingClassifier(components, random_state=0).fit(X, y)
    assert np.isfinite(classifier.predict_log_proba(EACH_STATE)).all()
    assert classifier.predict(EACH_STATE)[[0, 1, 3]].tolist() == [0, 1, 0]


@pytest.mark.parametrize("components", ["auto", 1])
def test_fit_with_feature_never_observed_in_a_class_uses_pooled_marginal(components):
    X, y = draw_table(4000)
    X["x"] = X["x"].mask(y)
    X["noise"] = np.arange(len(X)) % 2
    classifier = TreeIsingClassifier(components, random_state=0).fit(X, y)
    queries = EACH_STATE[:4].assign(noise=np.nan)
    actual = np.exp(classifier.models_[1].log_prob(queries))
    assert_allclose(actual, X["x"].value_counts(normalize=True, sort=False), atol=0.03)
