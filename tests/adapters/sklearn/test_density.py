"""`TreeIsingDensity`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from examples import build_abc_model, mask_values
from pgm_treeising import chow_liu, tree_mixture
from pgm_treeising_adapters.sklearn import TreeIsingDensity

ROWS = build_abc_model().sample(600, seed=0)
INCOMPLETE_ROWS = mask_values(ROWS, 0.2, np.random.default_rng(0))


def test_score_samples_with_missing_values_matches_log_prob_of_chow_liu():
    density = TreeIsingDensity().fit(INCOMPLETE_ROWS)
    expected = chow_liu(INCOMPLETE_ROWS).log_prob(INCOMPLETE_ROWS)
    assert_allclose(density.score_samples(INCOMPLETE_ROWS[["C", "A", "B"]]), expected)
    assert density.score(INCOMPLETE_ROWS) == pytest.approx(expected.mean())


def test_sample_with_same_random_state_returns_same_rows():
    density = TreeIsingDensity().fit(INCOMPLETE_ROWS)
    assert_array_equal(density.sample(9, random_state=0), density.sample(9, random_state=0))


def test_grid_search_over_trees_selects_true_tree():
    trees = [[("A", "C")], [("C", "B"), ("B", "A")], [("A", "C"), ("A", "B")]]
    search = GridSearchCV(TreeIsingDensity(), {"tree": trees}).fit(ROWS)
    assert search.best_params_["tree"] == trees[1]
    assert search.best_estimator_.model_.variables == ("A", "B", "C")


def test_fit_with_two_components_returns_reproducible_mixture():
    density = TreeIsingDensity(components=2, random_state=0).fit(INCOMPLETE_ROWS)
    assert len(density.model_.components) == 2
    assert clone(density).fit(INCOMPLETE_ROWS).model_ == density.model_


def test_fit_with_two_components_takes_smoothing_and_rejects_penalty():
    actual = TreeIsingDensity(components=2, smoothing=3).fit(INCOMPLETE_ROWS).model_
    assert actual == tree_mixture(INCOMPLETE_ROWS, components=2, smoothing=3)
    with pytest.raises(ValueError, match="only with components=1"):
        TreeIsingDensity(components=2, penalty="bic").fit(INCOMPLETE_ROWS)
