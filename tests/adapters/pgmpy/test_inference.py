"""`TreeIsingInference`, against pgmpy's variable elimination."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork

from examples import build_abc_model, build_abc_network, build_markov_network
from pgm_treeising_adapters.pgmpy import ChowLiuSearch, TreeIsingInference

STATE_PAIRS = [(0, 1), ("yes", "no"), ("low", "high")]


@pytest.mark.parametrize("states", STATE_PAIRS)
def test_query_with_each_evidence_type_matches_variable_elimination(states):
    likelihood = TabularCPD("B", 2, [[0.3], [0.6]], state_names={"B": list(states)})
    for options in ({}, {"evidence": {"B": states[1]}}, {"virtual_evidence": [likelihood]}):
        arguments = {"variables": ["C", "A"], "show_progress": False, **options}
        actual = TreeIsingInference(build_abc_network(states)).query(**arguments)
        expected = VariableElimination(build_abc_network(states)).query(**arguments)
        assert actual.state_names == expected.state_names
        assert_allclose(actual.values, expected.values)


@pytest.mark.parametrize("states", STATE_PAIRS)
def test_map_query_with_evidence_matches_variable_elimination(states):
    arguments = {"variables": ["A", "B"], "evidence": {"C": states[1]}, "show_progress": False}
    actual = TreeIsingInference(build_abc_network(states)).map_query(**arguments)
    expected = VariableElimination(build_abc_network(states)).map_query(**arguments)
    assert actual == expected


def test_query_with_duplicate_factors_multiplies_both():
    network = build_markov_network([("ab", [[8, 1], [1, 2]]), ("a", [1, 3]), ("a", [1, 3])])
    engine = TreeIsingInference(network)
    assert engine.query(["a"]).values == pytest.approx([0.25, 0.75])
    assert engine.map_query(evidence={"a": 0}) == {"b": 0}


def test_network_predict_with_inference_class_matches_variable_elimination():
    rows = build_abc_model().sample(20, seed=0)[["A", "C"]]
    actual = build_abc_network().predict(rows, algo=TreeIsingInference, n_jobs=1)
    expected = build_abc_network().predict(rows, algo=VariableElimination, n_jobs=1)
    assert actual["B"].tolist() == expected["B"].tolist()


def test_max_marginal_with_evidence_matches_variable_elimination():
    actual = TreeIsingInference(build_abc_network()).max_marginal(["B"], {"C": 1})
    expected = VariableElimination(build_abc_network()).max_marginal(["B"], {"C": 1})
    assert actual == expected


def build_augmented_network(feature_count, class_count, rng):
    """Return a tree-augmented network with random parents, node order and parameters."""
    features = [f"x{index}" for index in range(feature_count)]
    states = {name: ["yes", "no"] for name in features} | {"y": list("cab")[:class_count]}
    network = DiscreteBayesianNetwork()
    network.add_nodes_from(rng.permutation(list(states)).tolist())
    network.add_edges_from(("y", name) for name in features)
    for index in range(1, feature_count):
        if rng.random() < 0.8:
            network.add_edge(features[rng.integers(index)], features[index])
    for name in states:
        parents = rng.permutation(network.get_parents(name)).tolist()
        cardinalities = [len(states[parent]) for parent in parents]
        values = rng.dirichlet(np.ones(len(states[name])), math.prod(cardinalities)).T
        state_names = {variable: states[variable] for variable in [name, *parents]}
        network.add_cpds(TabularCPD(name, len(values), values, parents, cardinalities, state_names))
    return network


@settings(max_examples=40)
@given(st.integers(1, 5), st.integers(2, 3), st.integers(0, 2**32))
def test_queries_on_augmented_network_match_variable_elimination(feature_count, class_count, seed):
    rng = np.random.default_rng(seed)
    network = build_augmented_network(feature_count, class_count, rng)
    names = rng.permutation(list(network)).tolist()
    query_count = rng.integers(1, len(names) + 1)
    variables = names[:query_count]
    observed_names = names[query_count : query_count + rng.integers(3)]
    evidence = {name: network.states[name][rng.integers(2)] for name in observed_names}
    engine = pickle.loads(pickle.dumps(TreeIsingInference(network)))
    expected = VariableElimination(network).query(variables, evidence, show_progress=False)

    actual = engine.query(variables, evidence)
    assert actual.variables == variables
    assert actual.state_names == {name: network.states[name] for name in variables}
    assert actual == expected
    assert expected.get_value(**engine.map_query(variables, evidence)) == expected.values.max()
    for name, marginal in engine.query(variables, evidence, joint=False).items():
        assert marginal == expected.marginalize(list(set(variables) - {name}), inplace=False)


def test_query_with_virtual_evidence_on_class_matches_variable_elimination():
    network = build_augmented_network(3, 3, np.random.default_rng(0))
    likelihood = TabularCPD("y", 3, [[0.3], [0.6], [0.1]], state_names={"y": list("cab")})
    arguments = {"variables": ["x2", "y"], "virtual_evidence": [likelihood], "show_progress": False}
    actual = TreeIsingInference(network).query(**arguments)
    assert actual == VariableElimination(network).query(**arguments)


def test_query_with_impossible_class_raises_error_that_names_it():
    network = build_augmented_network(2, 2, np.random.default_rng(0))
    network.get_cpds("y").values[:] = [1, 0]
    with pytest.raises(ValueError, match="impossible.*'y'"):
        TreeIsingInference(network).query(["x0"], {"y": "a"})


def test_query_on_searched_augmented_network_matches_variable_elimination():
    rows = build_abc_model().sample(300, seed=0)
    rows["y"] = np.array(["low", "middle", "high"])[rows["A"] + np.arange(300) % 2]
    graph = ChowLiuSearch(class_node="y").fit(rows).causal_graph_
    network = DiscreteBayesianNetwork(graph).fit(rows.astype("category"))
    expected = VariableElimination(network).query(["y"], {"B": 1, "C": 0}, show_progress=False)
    assert TreeIsingInference(network).query(["y"], {"B": 1, "C": 0}) == expected


def test_constructor_with_three_state_feature_raises_error_that_names_it():
    network = DiscreteBayesianNetwork([("y", "a"), ("y", "b"), ("a", "b")])
    network.get_random_cpds({"y": 2, "a": 3, "b": 2}, inplace=True, seed=0)
    with pytest.raises(ValueError, match="'a'"):
        TreeIsingInference(network)
