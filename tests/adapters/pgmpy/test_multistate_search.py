"""`ChowLiuSearch` on tables that are not binary, against pgmpy and the complete table."""

import pickle
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pgmpy.base import DAG
from pgmpy.causal_discovery import ExpertKnowledge
from pgmpy.estimators import TreeSearch
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.parameter_estimator import DiscreteBayesianEstimator
from pgmpy.structure_score import BIC

from pgm_treeising import TooWide, TreeIsing, chow_liu, local_tv
from pgm_treeising_adapters.pgmpy import ChowLiuSearch

CHAIN_SKELETON = set(map(frozenset, ["ab", "bc", "cd", "de"]))


def sample_chain(row_count=1000, seed=0, cardinalities=(3, 4, 3, 2, 5), copy_probability=0.7):
    rng = np.random.default_rng(seed)
    columns = {}
    previous = rng.integers(cardinalities[0], size=row_count)
    for name, cardinality in zip("abcde", cardinalities):
        is_copied = rng.random(row_count) < copy_probability
        noise = rng.integers(cardinality, size=row_count)
        previous = columns[name] = np.where(is_copied, previous % cardinality, noise)
    return pd.DataFrame(columns)


def sample_labeled_chain(row_count=1000):
    rows = sample_chain(row_count)
    is_flipped = np.random.default_rng(1).random(row_count) < 0.3
    return rows.assign(label=np.array(["x", "y", "z"])[(rows["a"] + is_flipped) % 3])


def get_skeleton(search):
    return set(map(frozenset, search.causal_graph_.edges))


@pytest.mark.parametrize("class_node", [None, "label"])
@pytest.mark.parametrize("root_node", [None, "e"])
def test_fit_on_complete_rows_matches_graph_and_bdeu_cpds_of_pgmpy(root_node, class_node):
    rows = sample_labeled_chain()
    estimator_type = "tan" if class_node else "chow-liu"
    tree_search = TreeSearch(rows.astype("category"), root_node, n_jobs=1)
    expected_graph = tree_search.estimate(estimator_type, class_node, show_progress=False)
    search = ChowLiuSearch(root_node, class_node=class_node).fit(rows)
    assert set(search.causal_graph_.edges) == set(expected_graph.edges)
    assert set(search.model_.edges) == set(expected_graph.edges)
    estimator = DiscreteBayesianEstimator(prior_type="BDeu", equivalent_sample_size=1)
    expected_network = DiscreteBayesianNetwork(expected_graph).fit(rows, estimator=estimator)
    assert local_tv(search.model_, expected_network, k=3).value < 1e-12


def test_fit_on_independent_columns_matches_graph_of_pgmpy():
    rows = sample_chain(200, copy_probability=0)
    expected = TreeSearch(rows.astype("category"), n_jobs=1).estimate(show_progress=False)
    assert set(ChowLiuSearch().fit(rows).causal_graph_.edges) == set(expected.edges)


def test_fit_with_bic_penalty_maximizes_bic_of_pgmpy_over_all_forests():
    rows = sample_chain(150, copy_probability=0.45)[list("abce")]
    scorer = BIC(rows.astype("category"))

    def score_forest(edges):
        graph = DAG()
        graph.add_nodes_from(rows)
        graph.add_edges_from(nx.dfs_edges(nx.Graph(edges)))
        return scorer.score(graph)

    pairs = list(combinations(rows, 2))
    edge_sets = [list(edges) for size in range(4) for edges in combinations(pairs, size)]
    graph = ChowLiuSearch(penalty="bic").fit(rows).causal_graph_
    assert 0 < len(graph.edges) < 3
    assert_allclose(scorer.score(graph), max(map(score_forest, edge_sets)))


@pytest.mark.parametrize("options", [{"penalty": "bic"}, {"class_node": "label"}])
@pytest.mark.parametrize("missing_rate", [0, 0.5])
def test_fit_with_integer_weights_matches_repeated_rows(options, missing_rate):
    rng = np.random.default_rng(0)
    rows = sample_labeled_chain(400)
    rows["b"] = rows["b"].mask((rows["a"] == 0) & (rng.random(400) < missing_rate))
    weights = rng.integers(4, size=400)
    actual = ChowLiuSearch(**options).fit(rows, sample_weight=weights)
    expected = ChowLiuSearch(**options).fit(rows.loc[rows.index.repeat(weights)])
    assert set(actual.causal_graph_.edges) == set(expected.causal_graph_.edges)
    assert local_tv(actual.model_, expected.model_).value < 1e-9


def test_fit_with_equal_fractional_weights_matches_unweighted_fit():
    rows = sample_chain()
    actual = ChowLiuSearch(penalty="bic").fit(rows, sample_weight=0.001).model_
    assert local_tv(actual, ChowLiuSearch(penalty="bic").fit(rows).model_).value < 1e-12


def test_fit_on_binary_table_with_fractional_weights_matches_chow_liu():
    rows = TreeIsing({("a", "b"): 1.0, ("b", "c"): 0.5}).sample(100, seed=0)
    weights = np.random.default_rng(0).random(100)
    actual = ChowLiuSearch(smoothing=3).fit(rows, sample_weight=weights).model_
    assert actual == chow_liu(rows, smoothing=3, weights=weights)


def test_fit_with_constraints_satisfies_them_in_graph_and_model():
    knowledge = ExpertKnowledge(required_edges=[("e", "a")])
    search = ChowLiuSearch(forbidden=[("b", "a")], expert_knowledge=knowledge).fit(sample_chain())
    assert get_skeleton(search) == set(map(frozenset, ["ae", "bc", "cd", "de"]))
    assert search.model_.get_cpds("a").variables == ["a", "e"]


def test_fit_with_sparsely_observed_noise_columns_keeps_true_edges():
    rng = np.random.default_rng(0)
    rows = sample_chain(2000, copy_probability=0.4)
    for name in ("x", "y"):
        rows[name] = pd.Series(rng.integers(6, size=2000)).where(rng.random(2000) < 0.015)
    assert get_skeleton(ChowLiuSearch().fit(rows)) >= CHAIN_SKELETON


def test_fit_with_missingness_caused_by_neighbor_recovers_chain_and_marginals():
    rows = sample_chain(8000, cardinalities=(3,) * 5, copy_probability=0.8)
    missing_rates = np.where(rows["b"] == 0, 0.0, 0.97)
    is_missing = np.random.default_rng(1).random(len(rows)) < missing_rates
    search = ChowLiuSearch().fit(rows.assign(c=rows["c"].mask(is_missing)))
    assert get_skeleton(search) == CHAIN_SKELETON
    assert local_tv(search.model_, rows).value < 0.05


def test_fit_with_columns_never_observed_together_omits_their_edge():
    rows = sample_chain()[["a", "b"]]
    is_even = rows.index % 2 == 0
    rows = rows.assign(a=rows["a"].mask(is_even), b=rows["b"].where(is_even))
    assert not ChowLiuSearch().fit(rows).causal_graph_.edges


@pytest.mark.parametrize("columns", [["d"], ["a", "d"]])
def test_fit_with_constant_text_column_gives_it_one_state(columns):
    rows = sample_chain()[columns].assign(site="north")
    network = ChowLiuSearch().fit(rows).model_
    assert network.check_model()
    assert network.states["site"] == ["north"]


def test_fit_with_zero_smoothing_and_unobserved_state_returns_valid_network():
    rows = sample_chain()
    rows["b"] = rows["b"].mask(rows.index < 100)
    search = ChowLiuSearch("a", smoothing=0, states={"a": [0, 1, 2, 3]}).fit(rows)
    assert search.model_.check_model()
    frequencies = np.bincount(rows["a"], minlength=4) / len(rows)
    assert_allclose(search.model_.get_cpds("a").values, frequencies)


def test_fitted_search_pickles_and_scores():
    rows = sample_labeled_chain()
    search = pickle.loads(pickle.dumps(ChowLiuSearch().fit(rows)))
    assert local_tv(search.model_, rows, k=1).value < 1e-3
    expected = BIC(rows.astype("category")).score(search.causal_graph_)
    assert_allclose(search.score(rows, metric="structure_score"), expected)


@pytest.mark.parametrize("class_node", [None, "extra"])
@pytest.mark.parametrize("values", [np.linspace(0, 1, 1000), np.arange(1000)])
def test_fit_with_continuous_or_identifier_column_names_it(values, class_node):
    with pytest.raises(ValueError, match="column 'extra' is"):
        ChowLiuSearch(class_node=class_node).fit(sample_chain().assign(extra=values))


def test_fit_without_fields_names_multistate_column():
    with pytest.raises(ValueError, match="column 'a' has 3 states"):
        ChowLiuSearch(fields=False).fit(sample_chain())


@pytest.mark.parametrize(
    ("state_count", "class_node", "message"),
    [(10_000, None, "10,014 states in total"), (9_000, "d", "2 classes of class_node")],
)
def test_fit_with_too_many_states_raises_too_wide(state_count, class_node, message):
    search = ChowLiuSearch(class_node=class_node, states={"a": range(state_count)})
    with pytest.raises(TooWide, match=f"{message}.* column 'a'"):
        search.fit(sample_chain())


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("is_binary", [False, True])
def test_fit_with_variant_spelling_of_class_matches_clean_table(is_binary, convert):
    rows = sample_labeled_chain()
    if is_binary:
        rows[list("abcde")] %= 2
    rows.loc[0, "label"] = None
    expected = ChowLiuSearch(class_node="label").fit(rows)
    rows.loc[1, "label"] = rows.loc[1, "label"].upper() + " "
    search = ChowLiuSearch(class_node="label").fit(convert(rows))
    assert search.classes_.tolist() == ["x", "y", "z"]
    assert local_tv(search.model_, expected.model_).value < 1e-12


@pytest.mark.parametrize("modulus", [2, 3])
def test_fit_with_missing_marker_in_class_raises_error_unless_states_declare_it(modulus):
    rows = (sample_chain() % modulus).assign(label=["y", "x", "?", "x"] * 250)
    with pytest.raises(ValueError, match=r"column 'label'.*na_values"):
        ChowLiuSearch(class_node="label").fit(rows)
    search = ChowLiuSearch(class_node="label", states={"label": ["y", "x", "?"]}).fit(rows)
    assert search.classes_.tolist() == ["y", "x", "?"]
