from itertools import combinations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pgmpy.factors.discrete import DiscreteFactor

import oracle
from examples import (
    build_abc_model,
    build_bayesian_network,
    build_grid_network,
    generate_cases_with_zeros,
    generate_positive_cases,
)
from pgm_treeising import TreeIsing, markov

ABC_MODEL = build_abc_model()
SMALL_CASES = (
    generate_cases_with_zeros(4)
    | generate_cases_with_zeros(5)
    | generate_positive_cases(4, largest=1.0)
)


def convert_to_factor(joint):
    return DiscreteFactor(list(range(joint.ndim)), joint.shape, joint)


def is_independent_by_enumeration(joint, a, b, conditioning_set):
    """Return whether P(a, b, s) P(s) = P(a, s) P(b, s), where s is `conditioning_set`."""
    marginal = oracle.marginalize(joint, [*a, *b, *conditioning_set])
    table = marginal.reshape(2 ** len(a), 2 ** len(b), -1)
    marginal_product = table.sum(axis=0, keepdims=True) * table.sum(axis=1, keepdims=True)
    return np.allclose(table * table.sum(axis=(0, 1)), marginal_product, rtol=1e-12, atol=0)


def is_separated(graph, a, b, separator):
    remaining_graph = nx.restricted_view(graph, separator, [])
    return not any(nx.has_path(remaining_graph, u, v) for u in a for v in b)


def iter_independence_statements(variable_count):
    """Yield each triple of disjoint subsets (a, b, conditioning set), up to swapping a and b."""
    for roles in product(["a", "b", "given", "unused"], repeat=variable_count):
        a, b, conditioning_set = (
            [v for v in range(variable_count) if roles[v] == role] for role in ("a", "b", "given")
        )
        if a and b and a < b:
            yield a, b, conditioning_set


@given(generate_cases_with_zeros(4))
def test_is_independent_on_tree_with_zeros_matches_enumeration(case):
    for statement in iter_independence_statements(4):
        expected = is_independent_by_enumeration(case.joint, *statement)
        assert markov.is_independent(case.model, *statement) == expected


@given(SMALL_CASES, st.data())
def test_markov_properties_on_random_graphs_match_their_definitions(case, data):
    variables = range(case.joint.ndim)
    pairs = list(combinations(variables, 2))
    graph = nx.empty_graph(variables)
    graph.add_edges_from(pair for pair in pairs if data.draw(st.integers(0, 3)))
    dependent_pairs = {
        (u, v)
        for u, v in pairs
        if not is_independent_by_enumeration(case.joint, [u], [v], set(variables) - {u, v})
    }
    expected_pairwise = dependent_pairs <= set(graph.edges)
    expected_global = all(
        is_independent_by_enumeration(case.joint, *statement)
        for statement in iter_independence_statements(len(variables))
        if is_separated(graph, *statement)
    )
    for distribution in (case.model, convert_to_factor(case.joint)):
        assert set(markov.independence_graph(distribution).edges) == dependent_pairs
        assert markov.is_pairwise_markov(distribution, graph) == expected_pairwise
        assert markov.is_global_markov(distribution, graph) == expected_global


def test_is_global_markov_with_zeros_can_fail_where_pairwise_property_holds():
    joint = np.zeros((2,) * 4)
    joint[0, 0, :, 0] = 0.25
    joint[1, 1, :, 1] = 0.25
    model = TreeIsing.from_correlations({(0, 1): 1, (1, 3): 1}, variables=range(4))
    for distribution in (convert_to_factor(joint), model):
        assert markov.is_pairwise_markov(distribution, nx.path_graph(4))
        assert not markov.is_global_markov(distribution, nx.path_graph(4))


def test_is_independent_given_collider_returns_false_for_its_parents():
    uniform_cpd = [[0.5], [0.5]]
    xor_cpd = [[1, 0, 0, 1], [0, 1, 1, 0]]
    network = build_bayesian_network(
        {("A",): uniform_cpd, ("B",): uniform_cpd, ("C", "A", "B"): xor_cpd}
    )
    assert markov.is_independent(network, "A", "B")
    assert not markov.is_independent(network, "A", "B", given="C")
    assert not markov.is_independent(network, "A", ["B", "C"])


def test_independence_graph_of_grid_network_equals_grid():
    network = build_grid_network(3, np.random.default_rng(0), states=3)
    actual = set(map(frozenset, markov.independence_graph(network).edges))
    assert actual == set(map(frozenset, network.edges))
    assert markov.is_global_markov(network, network)


def test_markov_queries_on_very_long_chain_follow_graph_separation():
    chain = TreeIsing({(j, j + 1): 0.01 for j in range(20_000)})
    assert not markov.is_independent(chain, 0, 20_000)
    assert markov.is_independent(chain, 0, 20_000, given=[77])
    assert markov.is_global_markov(chain, chain.edges)
    assert not markov.is_global_markov(chain, chain.edges[1:])


def test_precision_graph_is_invariant_to_scale_and_row_order():
    scales = np.array([1e-6, 1, 1e6])
    covariance = np.array([[1, 1, 1], [1, 2, 2], [1, 2, 3]]) * np.outer(scales, scales)
    frame = pd.DataFrame(covariance, index=list("abc"), columns=list("abc"))
    graph = markov.precision_graph(frame.iloc[::-1])
    actual = nx.get_edge_attributes(graph, "partial_correlation")
    assert actual == pytest.approx({("a", "b"): 0.5, ("b", "c"): 0.5**0.5})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: markov.is_independent(ABC_MODEL, "A", "B", given="A"), "more than once"),
        (lambda: markov.is_pairwise_markov(ABC_MODEL, [("A", "Z")]), "unknown variable 'Z'"),
        (lambda: markov.is_global_markov(ABC_MODEL, ABC_MODEL.to_bayesian_network()), "undirected"),
        (
            lambda: markov.independence_graph(build_grid_network(6, np.random.default_rng(0))),
            r"limit is 2\^20",
        ),
        (lambda: markov.precision_graph([[1, 1], [1, 1]]), "positive definite"),
        (lambda: markov.precision_graph([[1, 0.5], [0, 1]]), r"symmetric.* pair \(0, 1\)"),
        (lambda: markov.precision_graph([[1, 0, 0], [0, 1, 0]]), "square"),
        (lambda: markov.precision_graph([[1, 0], [0, np.inf]]), "finite, but contains inf"),
    ],
)
def test_markov_functions_with_invalid_input_raise_descriptive_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_is_global_markov_accepts_edge_iterator():
    pair_factor = np.eye(3) + 1
    joint = np.einsum("ab,bc->abc", pair_factor, pair_factor)
    assert markov.is_global_markov(convert_to_factor(joint), zip([0, 1], [1, 2]))
