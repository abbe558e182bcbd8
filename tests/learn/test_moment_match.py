import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pgmpy.models import DiscreteBayesianNetwork

import oracle
from examples import (
    build_abc_model,
    compute_joint,
    generate_case_tuples,
    generate_cases,
    generate_forests,
    generate_network_pairs,
)
from pgm_treeising import moment_match

EDGES = [("A", "B"), ("B", "C")]


def build_rows_from_counts(counts):
    return np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], counts, axis=0)


@given(generate_cases(5), generate_forests(5), st.sampled_from([0, 3]), st.booleans())
def test_moment_match_on_rows_matches_smoothed_edge_marginals(case, edges, smoothing, fields):
    rows = case.model.sample(70, seed=0).to_numpy()
    tree = nx.Graph(edges)
    tree.add_nodes_from(range(5))
    actual = compute_joint(moment_match(rows, tree, smoothing=smoothing, fields=fields))
    empirical_joint = oracle.compute_empirical_joint(
        rows if fields else np.vstack([rows, 1 - rows])
    )
    expected = (70 * empirical_joint + smoothing / 32) / (70 + smoothing)
    for subset in [*edges, *zip(range(5))]:
        assert oracle.compute_tv(actual, expected, subset) < 1e-12


def test_moment_match_on_complete_rows_equals_pgmpy_fit():
    rows = build_abc_model().sample(500, seed=0)
    pgmpy_fit = DiscreteBayesianNetwork(EDGES).fit(rows)
    assert_allclose(
        compute_joint(moment_match(rows, EDGES)),
        oracle.compute_network_joint(pgmpy_fit, build_abc_model().states),
    )


def test_moment_match_with_any_tree_representation_gives_same_model():
    rows = build_abc_model().sample(500, seed=0)
    model = build_abc_model()
    trees = [model, model.to_networkx(), model.to_markov_network(), model.to_bayesian_network("C")]
    for tree in [*trees, iter(EDGES), [*EDGES, ("B", "A")], np.array(EDGES)]:
        assert_allclose(
            compute_joint(moment_match(rows, tree)), compute_joint(moment_match(rows, EDGES))
        )


def test_moment_match_with_smoothing_gives_unobserved_state_positive_probability():
    model = moment_match(np.zeros((4, 1)), nx.empty_graph(1), smoothing=2)
    assert model.query([0]).values[1] == pytest.approx(1 / 6)


def test_moment_match_on_independent_or_opposite_columns_fits_zero_or_finite_negative_coupling():
    assert moment_match(build_rows_from_counts([5, 5, 5, 5]), [(0, 1)]).couplings[0, 1] == 0
    assert (
        -np.inf
        < moment_match(build_rows_from_counts([0, 10, 10, 0]), [(0, 1)]).couplings[0, 1]
        < -1.8
    )


def test_moment_match_with_frequency_weights_equals_repeated_rows():
    rows = build_abc_model().sample(100, seed=0)
    weights = np.random.default_rng(0).integers(4, size=100)
    assert moment_match(rows, EDGES, weights=weights) == moment_match(
        rows.loc[rows.index.repeat(weights)], EDGES
    )


def test_moment_match_with_normalized_weights_equals_unweighted_fit():
    rows = build_rows_from_counts([0, 10, 13, 7])
    scaled = moment_match(rows, [(0, 1)], weights=np.full(30, 1 / 30))
    assert_allclose(compute_joint(scaled), compute_joint(moment_match(rows, [(0, 1)])))


@given(generate_case_tuples(2), st.booleans())
def test_moment_match_on_tree_model_preserves_edge_marginals(pair, fields):
    (source, truth), (tree, _) = pair
    actual = compute_joint(moment_match(source, tree, fields=fields))
    expected = truth if fields else (truth + np.flip(truth)) / 2
    for subset in [*tree.edges, *zip(tree.variables)]:
        assert oracle.compute_tv(actual, expected, subset) < 1e-12


@given(generate_network_pairs(st.just(2)))
def test_moment_match_on_cyclic_network_preserves_edge_marginals(pair):
    network, truth = pair[0]
    chain = nx.path_graph(truth.ndim)
    actual = compute_joint(moment_match(network, chain))
    for subset in [*chain.edges, [0]]:
        assert oracle.compute_tv(actual, truth, subset) < 1e-12


ROWS = pd.DataFrame({"A": [0, 1], "B": [1, 1], "C": [0, 1]}, index=["x", "y"])


@pytest.mark.parametrize(
    ("data", "tree", "options", "message"),
    [
        (ROWS, [*EDGES, ("A", "C")], {}, "cycle"),
        (ROWS, nx.DiGraph([("A", "C"), ("B", "C")]), {}, "'C' is a collider"),
        (ROWS, [("A", "Z")], {}, "no column for 'Z'"),
        (ROWS, [], {}, "no variables"),
        (ROWS[:0], EDGES, {}, "empty"),
        (ROWS.assign(B=np.nan), EDGES, {}, "'B' is never observed"),
        (ROWS, EDGES, {"weights": [1, -1]}, "row 'y' is -1"),
        (ROWS, EDGES, {"weights": [np.nan, 1]}, "row 'x' is nan"),
        (ROWS, EDGES, {"weights": [0, 0]}, "weight above zero"),
        (ROWS, EDGES, {"weights": [1]}, "each of the 2 rows"),
        (ROWS, EDGES, {"weights": pd.Series([1, 2], ["y", "x"])}, "index differs"),
        (ROWS, EDGES, {"smoothing": -1}, "smoothing must be"),
        (ROWS, EDGES, {"smoothing": "yes"}, "smoothing must be"),
        (ROWS, EDGES, {"n_jobs": 0}, "n_jobs"),
        (build_abc_model(), EDGES, {"smoothing": 1}, "smoothing must be .* when data is a model"),
    ],
)
def test_moment_match_with_invalid_argument_raises_and_names_cause(data, tree, options, message):
    with pytest.raises(ValueError, match=message):
        moment_match(data, tree, **options)


@pytest.mark.parametrize("tree_type", [list, nx.Graph, nx.DiGraph])
def test_moment_match_on_dataframe_orders_variables_like_columns(tree_type):
    rows = build_abc_model().sample(500, seed=0)
    model = moment_match(rows, tree_type([("B", "C"), ("A", "B")]))
    assert model.variables == ("A", "B", "C")
    assert model.log_prob(rows.to_numpy()).tolist() == model.log_prob(rows).tolist()


@pytest.mark.parametrize("tree_type", [list, nx.Graph, nx.DiGraph, DiscreteBayesianNetwork])
def test_moment_match_on_array_with_named_edges_requires_sorted_names(tree_type):
    values = build_abc_model().sample(500, seed=0).to_numpy()
    assert moment_match(values, tree_type([("A", "B"), ("B", "C")])) == moment_match(
        values, build_abc_model()
    )
    with pytest.raises(ValueError, match="column order of 'C', 'B', 'A' is ambiguous"):
        moment_match(values, tree_type([("C", "B"), ("B", "A")]))
