"""`MomentMatchingEstimator`, against pgmpy's maximum-likelihood estimator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pgmpy.base import DAG
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.parameter_estimator import DiscreteMLE

from examples import build_abc_model, build_random_model, mask_values
from pgm_treeising import TreeIsing, local_tv, moment_match
from pgm_treeising_adapters.pgmpy import ChowLiuSearch, MomentMatchingEstimator

EDGES = [("C", "B"), ("B", "A")]


def fit_network(data, estimator, sample_weight=None):
    return DiscreteBayesianNetwork(EDGES).fit(
        data, estimator=estimator, sample_weight=sample_weight
    )


def fit_latent_model(**options):
    couplings = {("a", "b"): 1.0, ("b", "c"): 0.9, ("c", "d"): 0.8, ("d", "e"): 0.7}
    rows = TreeIsing(couplings, states=(0, 1)).sample(300, seed=0)
    network = DiscreteBayesianNetwork([("h", "a"), ("h", "b"), ("h", "c")], latents={"h"})
    return MomentMatchingEstimator(**options).clone().fit(network, rows).model_


@pytest.mark.parametrize("weights", [None, np.arange(500.0)])
def test_fit_on_complete_rows_matches_cpds_of_discrete_mle(weights):
    rows = build_abc_model(("no", "yes")).sample(500, seed=0)
    actual = fit_network(rows, MomentMatchingEstimator().clone(), weights)
    expected = fit_network(rows, DiscreteMLE(), weights)
    assert actual.check_model()
    assert actual.cpds == expected.cpds


def test_fit_on_categorical_columns_orders_states_as_discrete_mle():
    rows = build_abc_model(("low", "high")).sample(300, seed=0)
    actual = fit_network(rows, MomentMatchingEstimator())
    expected = fit_network(rows, DiscreteMLE())
    for name in "ABC":
        assert_allclose(actual.get_cpds(name).values, expected.get_cpds(name).values)


def test_fit_with_missing_values_matches_moment_match():
    rows = mask_values(build_abc_model().sample(500, seed=0), 0.3, np.random.default_rng(0))
    actual = fit_network(rows, MomentMatchingEstimator())
    assert local_tv(actual, moment_match(rows, EDGES)).value < 1e-8


def test_fit_with_collider_raises_value_error():
    graph = DAG([("A", "C"), ("B", "C")])
    with pytest.raises(ValueError, match="'C' is a collider"):
        MomentMatchingEstimator().fit(graph, build_abc_model().sample(9, seed=0))


def test_fit_with_tree_augmented_graph_raises_error_that_suggests_class_node():
    rows = build_random_model(5, np.random.default_rng(0)).sample(500, seed=0).rename(columns=str)
    graph = ChowLiuSearch(class_node="2").fit(rows).causal_graph_
    with pytest.raises(ValueError, match=r"'2' is a parent of all other variables.*class_node='2'"):
        DiscreteBayesianNetwork(graph).fit(rows, estimator=MomentMatchingEstimator())


def test_fit_treats_rng_as_alias_of_seed():
    assert fit_latent_model(rng=1) == fit_latent_model(seed=1)
    assert fit_latent_model(rng=np.random.default_rng(1)) == fit_latent_model(seed=1)
    assert fit_latent_model(rng=1) != fit_latent_model(rng=2)


def test_fit_with_both_seed_and_rng_raises_value_error():
    with pytest.raises(ValueError, match="seed=0, rng=1"):
        fit_latent_model(seed=0, rng=1)
