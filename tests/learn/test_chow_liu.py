from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pgmpy.readwrite import UAIReader
from scipy import sparse

import oracle
from examples import (
    build_abc_model,
    build_random_model,
    generate_cases,
    generate_network_pairs,
    get_data_path,
    load_density_table,
)
from pgm_treeising import TreeIsing, chow_liu, local_tv


def get_edge_set(model):
    return set(map(frozenset, model.edges))


def assert_maximum_spanning_tree(model, compute_weight):
    graph = nx.complete_graph(model.variables)
    nx.set_edge_attributes(graph, {edge: compute_weight(*edge) for edge in graph.edges}, "weight")
    assert len(model.edges) == len(graph) - 1
    expected = nx.maximum_spanning_tree(graph).size("weight")
    assert sum(compute_weight(*edge) for edge in model.edges) == pytest.approx(expected, abs=1e-12)


@given(generate_cases(), st.sampled_from([20, 200]), st.sampled_from([0, 9]), st.booleans())
def test_chow_liu_on_rows_maximizes_total_mutual_information(case, row_count, smoothing, weighted):
    rows = case.model.sample(row_count, seed=0).to_numpy()
    empirical_joint = oracle.compute_empirical_joint(rows)
    empirical_joint = (row_count * empirical_joint + smoothing / empirical_joint.size) / (
        row_count + smoothing
    )
    model = chow_liu(rows, smoothing=smoothing, weights=np.ones(row_count) if weighted else None)
    assert_maximum_spanning_tree(
        model, lambda u, v: oracle.compute_mutual_information(empirical_joint, u, v)
    )


@given(generate_cases())
def test_chow_liu_without_fields_maximizes_total_absolute_correlation(case):
    spins = 2.0 * case.model.sample(50, seed=0).to_numpy() - 1
    assert_maximum_spanning_tree(
        chow_liu(spins, fields=False), lambda u, v: abs(spins[:, u] @ spins[:, v])
    )


@given(generate_network_pairs(st.just(2)), generate_cases())
def test_chow_liu_on_model_maximizes_total_mutual_information(pair, case):
    for source, truth in (pair[0], case):
        assert_maximum_spanning_tree(
            chow_liu(source),
            lambda u, v, joint=truth: oracle.compute_mutual_information(joint, u, v),
        )


@pytest.mark.parametrize("shape", ["chain", "star", "random"])
def test_chow_liu_on_wide_table_recovers_tree_for_threads_and_sparse_input(shape):
    edges = build_random_model(333, np.random.default_rng(0), shape).edges
    truth = TreeIsing(dict.fromkeys(edges, 0.7), states=(0, 1))
    rows = truth.sample(70_001, seed=0).to_numpy()
    model = chow_liu(rows, n_jobs=3)
    assert get_edge_set(model) == get_edge_set(truth)
    assert model == chow_liu(sparse.csr_array(rows), n_jobs=1)


def test_chow_liu_with_required_or_forbidden_edges_returns_best_feasible_forest():
    rows = build_abc_model().sample(5000, seed=0)
    assert get_edge_set(chow_liu(rows, forbidden=[("B", "A")])) == {
        frozenset("AC"),
        frozenset("BC"),
    }
    assert get_edge_set(chow_liu(rows, required=[("A", "C")])) == {frozenset("AC"), frozenset("AB")}
    assert chow_liu(rows, forbidden=[("A", "B"), ("A", "C")]).edges == (("B", "C"),)


@pytest.mark.parametrize("fields", [True, False])
def test_chow_liu_with_bic_keeps_edge_only_if_gain_exceeds_penalty(fields):
    for diagonal_count in range(250, 290):
        rows = np.repeat(
            [[0, 0], [1, 1], [0, 1], [1, 0]],
            [diagonal_count, diagonal_count, 500 - diagonal_count, 500 - diagonal_count],
            0,
        )
        expected_edge_count = (
            1000 * oracle.compute_mutual_information(oracle.compute_empirical_joint(rows), 0, 1)
            > np.log(1000) / 2
        )
        assert len(chow_liu(rows, penalty="bic", fields=fields).edges) == expected_edge_count


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"required": combinations("ABC", 2)}, "required edges .* cycle"),
        ({"required": [("A", "B")], "forbidden": [("B", "A")]}, "both required and forbidden"),
        ({"forbidden": [("A", "Z")]}, "unknown variable 'Z'"),
        ({"required": ("A", "B")}, "pair of variables"),
        ({"penalty": "aic"}, "penalty must be"),
    ],
)
def test_chow_liu_with_invalid_constraints_raises_and_names_cause(options, message):
    with pytest.raises(ValueError, match=message):
        chow_liu(build_abc_model().sample(10, seed=0), **options)


def test_chow_liu_over_variable_limit_raises():
    with pytest.raises(ValueError, match="limit is 30,000"):
        chow_liu(sparse.eye_array(100_000))


@pytest.mark.parametrize(
    ("name", "expected", "tolerance"),
    [
        ("nltcs", -6.7590, 1e-4),
        ("plants", -16.524, 1e-3),
        ("dna", -87.73, 1e-2),
        ("bbc", -261.86, 1e-2),
    ],
)
def test_chow_liu_on_benchmark_tables_matches_published_log_likelihoods(name, expected, tolerance):
    train = load_density_table(name, "train")
    model = chow_liu(train, smoothing=4)
    assert model.variables == tuple(train.columns)
    assert model.log_prob(load_density_table(name, "test")).mean() == pytest.approx(
        expected, abs=tolerance
    )


def test_chow_liu_on_cyclic_network_matches_marginals_but_not_all_pairs():
    network = UAIReader(get_data_path("models/grid4x4.uai")).get_model()
    with pytest.raises(ValueError, match="cycle"):
        TreeIsing.from_pgmpy(network)
    tree = chow_liu(network)
    assert local_tv(network, tree, 1).value < 1e-12 < local_tv(network, tree, 2).value


@pytest.mark.parametrize("options", [{"penalty": "bic"}, {"weights": [1]}, {"smoothing": 1}])
def test_chow_liu_on_model_with_row_option_raises_and_names_option(options):
    (name,) = options
    with pytest.raises(ValueError, match=f"{name} must be .* when data is a model"):
        chow_liu(build_abc_model(), **options)
