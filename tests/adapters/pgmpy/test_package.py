"""What all pgmpy adapters share: pgmpy's configuration, tags, weights and pickles."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pgmpy import config
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork
from sklearn.base import clone

from examples import ROOT, build_abc_model, build_abc_network, build_markov_network, mask_values
from pgm_treeising import TreeIsing, chow_liu, moment_match, parallel
from pgm_treeising_adapters import pgmpy as adapters
from pgm_treeising_adapters.pgmpy import (
    ChowLiuSearch,
    LocalTV,
    MomentMatchingEstimator,
    TreeIsingInference,
)


@pytest.fixture
def pgmpy_config():
    yield config
    config.set_backend("numpy")
    config.set_show_progress(True)


def test_metric_with_float32_config_returns_same_distance(pgmpy_config):
    factors = [("AB", [[1, 2], [3, 1]]), ("BC", [[1, 2], [3, 1]]), ("AC", [[1, 2], [4, 1]])]
    network = build_markov_network(factors)
    model = build_abc_model()
    expected = LocalTV()(network, model)
    pgmpy_config.set_dtype("float32")
    assert LocalTV()(network, model) == expected


@pytest.mark.parametrize("show_progress", [False, True])
def test_fit_follows_show_progress_config(show_progress, pgmpy_config, monkeypatch):
    progress_bar_requests = []
    monkeypatch.setattr(parallel, "PROGRESS_DELAY_SECONDS", 0)
    monkeypatch.setattr(parallel, "is_interactive", lambda: progress_bar_requests.append(True))
    rows = mask_values(build_abc_model().sample(300, seed=0), 0.3, np.random.default_rng(0))
    pgmpy_config.set_show_progress(show_progress)
    graph = ChowLiuSearch(smoothing=0).fit(rows).causal_graph_  # EM has iterations to report
    MomentMatchingEstimator(smoothing=0).fit(graph, rows)
    assert bool(progress_bar_requests) == show_progress


def test_query_with_torch_backend_accepts_cpd_as_virtual_evidence(pgmpy_config):
    pytest.importorskip("torch")
    pgmpy_config.set_backend("torch")
    likelihood = TabularCPD("C", 2, [[0.2], [0.8]])
    actual = TreeIsingInference(build_abc_network()).query(["A"], virtual_evidence=[likelihood])
    pgmpy_config.set_backend("numpy")
    expected = build_abc_model().query(["A"], virtual_evidence={"C": (0.2, 0.8)})
    assert_allclose(actual.values, expected.values)


@pytest.mark.parametrize("adapter_class", [ChowLiuSearch, LocalTV])
def test_adapter_tags_are_complete_and_valid(adapter_class):
    registry = pytest.importorskip("pgmpy.registry")
    tags = adapter_class().get_tags()
    assert set(tags) == {name for name, *_ in registry.all_tags(tags["object_type"])}
    for name, value in tags.items():
        registry.check_tag_is_valid(name, value)


def test_adapters_treat_integer_sample_weight_as_repeated_rows():
    rows = build_abc_model().sample(30, seed=0)
    repeated = pd.concat([rows] * 5)
    weights = np.full(30, 5)
    search = ChowLiuSearch(penalty="bic")
    assert search.fit(rows, sample_weight=weights).model_ == chow_liu(repeated, penalty="bic")
    estimator = MomentMatchingEstimator().fit(build_abc_network(), rows, sample_weight=weights)
    assert estimator.model_ == MomentMatchingEstimator().fit(build_abc_network(), repeated).model_


@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
def test_released_adapter_pickles_clone_fit_and_evaluate():
    restored = pickle.loads((ROOT / "tests/files/pgmpy-adapters-0.2.0.pickle").read_bytes())
    couplings = {("a", "b"): 1.0, ("b", "c"): 0.9, ("c", "d"): 0.8, ("d", "e"): 0.7}
    rows = TreeIsing(couplings, states=(0, 1)).sample(2000, seed=0)
    graph = clone(restored["search"]).fit(rows).causal_graph_
    assert set(graph.edges) == set(couplings)
    network = DiscreteBayesianNetwork(graph).fit(rows, estimator=restored["estimator"].clone())
    expected = moment_match(rows, list(graph.edges)).to_bayesian_network()
    assert restored["metric"](expected, network) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("name", adapters.__all__)
def test_pickle_of_adapter_class_names_public_module(name):
    pickled = pickle.dumps(getattr(adapters, name), protocol=0)
    assert pickled.startswith(f"cpgm_treeising_adapters.pgmpy\n{name}\n".encode())
