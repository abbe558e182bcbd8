"""`ChowLiuSearch`, against pgmpy's `TreeSearch`, and with expert knowledge."""

from itertools import permutations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pgmpy import causal_discovery
from pgmpy.base import DAG
from pgmpy.causal_discovery import ExpertKnowledge
from pgmpy.estimators import TreeSearch
from pgmpy.inference import VariableElimination
from pgmpy.metrics import SHD
from pgmpy.models import DiscreteBayesianNetwork
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import cross_validate

from examples import build_abc_model, build_random_model
from pgm_treeising import TreeIsing
from pgm_treeising_adapters.pgmpy import ChowLiuSearch


def sample_random_tree(seed=0, row_count=2000):
    model = build_random_model(8, np.random.default_rng(seed)).relabel(dict(enumerate("abcdefgh")))
    return model.sample(row_count, seed=0)


def run_tree_search(rows, root_node=None, **options):
    search = TreeSearch(rows.astype("category"), root_node=root_node, n_jobs=1)
    return search.estimate(show_progress=False, **options)


def sample_chain(row_count=2000):
    couplings = {("a", "b"): 1.0, ("b", "c"): 0.9, ("c", "d"): 0.8, ("d", "e"): 0.7}
    return TreeIsing(couplings, states=(0, 1)).sample(row_count, seed=0)


def fit_edges(data, knowledge, **options):
    search = clone(ChowLiuSearch(expert_knowledge=ExpertKnowledge(**knowledge), **options))
    return set(search.fit(data).causal_graph_.edges)


def parse_edges(text):
    return [tuple(pair) for pair in text.split()]


def test_fit_with_root_node_matches_tree_search():
    rows = sample_random_tree(row_count=3000)
    actual = clone(ChowLiuSearch(root_node="c")).fit(rows).causal_graph_
    assert SHD()(run_tree_search(rows, "c"), actual) == 0


def test_fit_with_constant_column_keeps_its_node():
    rows = sample_random_tree(row_count=3000).assign(z=0)
    assert "z" in ChowLiuSearch(root_node="c").fit(rows).causal_graph_


@pytest.mark.parametrize("seed", range(4))
def test_fit_without_root_node_chooses_same_root_as_tree_search(seed):
    rows = sample_random_tree(seed)
    assert set(ChowLiuSearch().fit(rows).causal_graph_.edges) == set(run_tree_search(rows).edges)


@pytest.mark.parametrize("root_node", [None, "c"])
def test_fit_with_class_node_matches_tree_augmented_graph_and_posterior_of_pgmpy(root_node):
    rows = sample_random_tree()
    rows.insert(3, "label", np.random.default_rng(0).integers(2, size=2000) + 3 * rows.pop("h"))
    expected_graph = run_tree_search(rows, root_node, estimator_type="tan", class_node="label")
    search = ChowLiuSearch(root_node, class_node="label").fit(rows)
    assert set(search.causal_graph_.edges) == set(expected_graph.edges)
    network = DiscreteBayesianNetwork(expected_graph).fit(rows)
    expected = VariableElimination(network).query(["label"], {"a": 1, "b": 0}).values
    assert_allclose(search.model_.memberships({"a": 1, "b": 0}), expected, atol=2e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_node": "z"}, "class_node must be a column of X, got 'z'"),
        ({"class_node": "a", "root_node": "a"}, "must differ, got 'a'"),
        ({"class_node": "a", "penalty": "bic"}, "penalty='bic'"),
        ({"class_node": "constant"}, "at least 2 classes, got 1"),
    ],
)
def test_fit_with_invalid_class_node_raises_value_error(options, message):
    with pytest.raises(ValueError, match=message):
        ChowLiuSearch(**options).fit(sample_chain(300).assign(constant=0))


def test_refit_without_class_node_removes_classes():
    rows = sample_chain(300)
    search = ChowLiuSearch(class_node="a").fit(rows)
    assert len(search.classes_) == 2
    search.set_params(class_node=None).fit(rows)
    assert not hasattr(search, "classes_")


def test_failed_refit_removes_all_fitted_attributes():
    rows = sample_chain(300)
    search = ChowLiuSearch(class_node="a").fit(rows)
    with pytest.raises(ValueError, match="class_node"):
        search.set_params(class_node="z").fit(rows)
    assert [name for name in vars(search) if name.endswith("_")] == []


@pytest.mark.parametrize("convert", [pd.DataFrame, np.asarray])
def test_fit_on_frame_or_array_sets_attributes_of_pgmpy_search(convert):
    rows = convert(sample_random_tree())
    search = ChowLiuSearch().fit(rows)
    names = search.feature_names_in_.tolist()
    assert names == list(search.adjacency_matrix_) == list(getattr(rows, "columns", names))
    assert search.n_features_in_ == 8
    assert search.adjacency_matrix_.sum(axis=None) == 7
    assert search.score(true_graph=search.causal_graph_) == 0
    assert search.score(rows, metric="structure_score") < 0


def test_score_after_fit_with_missing_values_accepts_only_complete_rows():
    rows = build_abc_model().sample(500, seed=0)
    incomplete_rows = rows.assign(B=rows["B"].mask(rows.index < 9))
    search = ChowLiuSearch("A").fit(incomplete_rows)
    with pytest.raises(ValueError, match="column 'B' has missing values"):
        search.score(incomplete_rows)
    assert search.score(true_graph=DAG([("A", "B"), ("B", "C")]), metric=SHD()) == 0
    assert search.score(rows) == ChowLiuSearch("A").fit(rows).score(rows)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("metric", [None, "structure_score"])
@pytest.mark.parametrize("dtype", [int, float, bool])
def test_search_scores_numeric_array_as_categorical_data(dtype, metric):
    # The default metric is an F-score, which needs an independent pair to be defined.
    values = sample_chain(300).assign(f=np.arange(300) % 2).to_numpy(dtype)
    categorical_rows = pd.DataFrame(values).add_prefix("x").astype("category")
    search = ChowLiuSearch(penalty="bic").fit(values)
    assert search.score(values, metric=metric) == search.score(categorical_rows, metric=metric)


@pytest.mark.parametrize(
    ("required", "forbidden", "options", "expected"),
    [
        ("", "", {"root_node": "c"}, "cb ba cd de"),
        ("ed", "", {}, "ed dc cb ba"),
        ("", "ba", {}, "ab bc cd de"),
        ("", "ba", {"root_node": "a"}, "ab bc cd de"),
        ("", "de ed", {"root_node": "a"}, "ab bc cd ce"),
        ("", "de", {"root_node": "a"}, "ab bc cd ce"),
        ("ae", "", {"root_node": "a"}, "ab bc cd ae"),
        ("ae", "", {"root_node": "a", "forbidden": [("d", "c")]}, "ab bc ae ed"),
    ],
)
def test_search_with_expert_knowledge_returns_expected_edges(
    required, forbidden, options, expected
):
    knowledge = {"required_edges": parse_edges(required), "forbidden_edges": parse_edges(forbidden)}
    assert fit_edges(sample_chain(), knowledge, **options) == set(parse_edges(expected))


@given(st.permutations("abcde"), st.booleans(), st.booleans(), st.data())
def test_search_satisfies_any_consistent_expert_knowledge(order, has_root, has_class, data):
    required = [
        (data.draw(st.sampled_from(order[:index])), order[index])
        for index in data.draw(st.sets(st.integers(1, 4)))
    ]
    candidates = [edge for edge in permutations("abcde", 2) if edge not in required]
    forbidden = data.draw(st.lists(st.sampled_from(candidates), unique=True))
    rows = sample_chain(300)
    if has_class:
        rows["y"] = rows.index % 3
    search = ChowLiuSearch(
        root_node=order[0] if has_root else None,
        class_node="y" if has_class else None,
        expert_knowledge=ExpertKnowledge(required_edges=required, forbidden_edges=forbidden),
    )
    graph = nx.DiGraph(search.fit(rows).causal_graph_).subgraph("abcde")
    assert nx.is_branching(graph)
    assert set(required) <= set(graph.edges)
    assert set(forbidden).isdisjoint(graph.edges)
    assert not has_root or graph.in_degree(order[0]) == 0
    model = search.model_.components[0] if has_class else search.model_
    assert set(map(frozenset, model.edges)) == set(map(frozenset, graph.edges))


def test_search_accepts_expert_knowledge_implied_by_class_node():
    knowledge = {"required_edges": [("e", "a")], "forbidden_edges": [("b", "e")]}
    options = {"class_node": "e", "root_node": "a"}
    expected = ChowLiuSearch(**options).fit(sample_chain()).causal_graph_.edges
    assert fit_edges(sample_chain(), knowledge, **options) == set(expected)


@pytest.mark.parametrize(
    ("knowledge", "options", "message"),
    [
        ({"required_edges": parse_edges("ab cb")}, {}, "parents 'a' and 'c' for 'b'"),
        ({"required_edges": parse_edges("ab bc ca")}, {}, "cycle"),
        ({"required_edges": parse_edges("ab ba")}, {}, "both directions"),
        ({"required_edges": [("a", "b")], "forbidden_edges": [("a", "b")]}, {}, "and forbids"),
        ({"required_edges": [("a", "b")]}, {"root_node": "b"}, "into root_node"),
        ({"required_edges": [("a", "b")]}, {"class_node": "b"}, "into root_node or class_node"),
        ({"required_edges": [("a", "b")]}, {"forbidden": [("b", "a")]}, "required and forbidden"),
        ({"forbidden_edges": [("a", "b")]}, {"class_node": "a"}, "parent of every feature"),
        ({"forbidden_edges": [("a", "z")]}, {}, "names 'z'"),
        (
            {"forbidden_edges": [("a", "b")]},
            {"root_node": "a", "required": [("a", "b")]},
            r"does not allow the edge \('a', 'b'\)",
        ),
        ({"temporal_order": [list("ab"), list("cde")]}, {}, "got temporal_order"),
        ({"search_space": [("a", "b")]}, {}, "got search_space"),
    ],
)
def test_search_rejects_invalid_expert_knowledge(knowledge, options, message):
    with pytest.raises(ValueError, match=message):
        fit_edges(sample_chain(), knowledge, **options)


def test_search_rejects_expert_knowledge_of_wrong_type():
    with pytest.raises(TypeError, match="ExpertKnowledge, got list"):
        ChowLiuSearch(expert_knowledge=[("a", "b")]).fit(sample_chain())


@pytest.mark.parametrize("is_request_explicit", [False, True])
def test_cross_validate_routes_sample_weight_to_search(is_request_explicit):
    rows = sample_chain(400)
    weights = np.where(rows["a"] == 1, 3.0, 1.0)
    train_indices = np.arange(300)
    with config_context(enable_metadata_routing=True):
        search = ChowLiuSearch("a")
        if is_request_explicit:
            search.set_fit_request(sample_weight=True)
        results = cross_validate(
            search,
            rows,
            cv=[(train_indices, np.arange(300, 400))],
            params={"sample_weight": weights},
            return_estimator=True,
            error_score="raise",
        )
    expected = ChowLiuSearch("a").fit(rows[:300], sample_weight=weights[:300])
    assert results["estimator"][0].model_ == expected.model_
    assert np.isfinite(results["test_score"]).all()


@pytest.mark.skipif(
    not hasattr(causal_discovery, "BootstrapEstimator"), reason="pgmpy has no BootstrapEstimator"
)
@pytest.mark.parametrize("dtype", [int, "category"])
def test_bootstrap_estimator_with_search_recovers_chain(dtype):
    search = ChowLiuSearch(expert_knowledge=ExpertKnowledge(required_edges=[("a", "b")]))
    bootstrap = causal_discovery.BootstrapEstimator(
        search, n_bootstraps=5, n_jobs=1, show_progress=False, rng=0
    )
    bootstrap.fit(sample_chain().astype(dtype))
    assert set(bootstrap.causal_graph_.edges) == set(parse_edges("ab bc cd de"))
    assert bootstrap.get_tag("data_types") == ["discrete"]
