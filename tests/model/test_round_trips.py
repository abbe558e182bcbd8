"""Every model that the library returns survives saving, pickling and conversion to pgmpy."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits

import oracle
from examples import ROOT, generate_cases, generate_mixtures
from pgm_treeising import (
    PairCounts,
    TreeIsing,
    TreeMixture,
    chow_liu,
    fano,
    moment_match,
    prediction_tree,
    tree_mixture,
)
from pgm_treeising_adapters.pgmpy import ChowLiuSearch
from pgm_treeising_adapters.sklearn import TreeIsingClassifier, TreeIsingDensity

STATES = (0, 1)
CHAIN = [(0, 1), (1, 2), (2, 3)]


def fit_tree_augmented(table):
    labeled = table.assign(label=np.arange(len(table)) % 3)
    return ChowLiuSearch(class_node="label", states=STATES).fit(labeled).model_


def fit_class_model(table):
    classifier = TreeIsingClassifier(states=STATES, random_state=0)
    return classifier.fit(table, np.arange(len(table)) % 2).models_[0]


LEARNERS = {
    "chow_liu": lambda table: chow_liu(table, states=STATES),
    "chow_liu_unsmoothed": lambda table: chow_liu(table.fillna(0), states=STATES, smoothing=0),
    "chow_liu_bic": lambda table: chow_liu(table, states=STATES, penalty="bic", fields=False),
    "chow_liu_counts": lambda table: chow_liu(PairCounts(table, states=STATES)),
    "moment_match": lambda table: moment_match(table, CHAIN, states=STATES),
    "moment_match_latent": lambda table: moment_match(
        table, [("z", j) for j in range(4)], hidden=["z"], states=STATES, seed=0, smoothing=1
    ),
    "prediction_tree": lambda table: prediction_tree(table, states=STATES, seed=0),
    "tree_mixture_auto": lambda table: tree_mixture(table, states=STATES, seed=0),
    "tree_mixture_3": lambda table: tree_mixture(table, components=3, states=STATES, seed=0),
    "tree_mixture_17": lambda table: tree_mixture(table, components=17, states=STATES, seed=0),
    "tree_mixture_tree": lambda table: tree_mixture(
        table, components=2, tree=CHAIN, states=STATES, seed=0
    ),
    "tree_augmented": fit_tree_augmented,
    "density": lambda table: TreeIsingDensity(states=STATES).fit(table).model_,
    "classifier": fit_class_model,
}


@st.composite
def draw_training_table(draw):
    """Return samples of a mixture on four variables, with or without missing values."""
    seed = draw(st.integers(0, 1000))
    table = draw(generate_mixtures(4)).model.sample(draw(st.sampled_from([30, 150])), seed=seed)
    missing_rate = draw(st.sampled_from([0.0, 0.2]))
    return table.mask(np.random.default_rng(seed).random(table.shape) < missing_rate)


def reload_model(model):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "model.json"
        model.save(path)
        return type(model).load(path)


def assert_round_trips(model):
    assert reload_model(model) == model
    assert pickle.loads(pickle.dumps(model)) == model

    states = dict(model.states)
    patterns = pd.MultiIndex.from_product(states.values(), names=states).to_frame(index=False)
    expected = np.exp(model.log_prob(patterns).to_numpy())
    networks = [model.to_markov_network()]
    if isinstance(model, TreeMixture):
        states["component"] = range(len(model.weights))
    else:
        networks.append(model.to_bayesian_network())
    for network in networks:
        assert network.check_model()
        joint = oracle.multiply_factors(network, states).reshape(len(expected), -1).sum(axis=1)
        assert joint == pytest.approx(expected, abs=1e-9)


def derive_models(model):
    """Yield the model and the output of every method that returns a model."""
    first = model.variables[0]
    last = model.variables[-1]
    observed_state = model.sample(1, seed=0)[last].iloc[0]
    posterior = model.condition({last: observed_state})
    yield model
    yield posterior
    yield model.condition({}, virtual_evidence={first: (0.3, 0.9)})
    yield model.relabel({first: "renamed"}, states=("no", "yes"))
    yield chow_liu(posterior)
    if isinstance(model, TreeMixture):
        yield posterior.components[-1]
        yield TreeMixture(posterior.components[:2])
    else:
        yield posterior.at_temperature(0.3)
        yield posterior.induced({first, last})
        yield TreeIsing.from_pgmpy(posterior.to_bayesian_network(root=last))
        yield TreeIsing.from_pgmpy(posterior.to_markov_network())
        yield moment_match(posterior, model, fields=False)


@pytest.mark.parametrize("learner", LEARNERS)
@settings(max_examples=4)
@given(table=draw_training_table())
def test_learned_model_and_its_derived_models_round_trip(learner, table):
    for model in derive_models(LEARNERS[learner](table)):
        assert_round_trips(model)


@settings(max_examples=30)
@given(generate_cases() | generate_mixtures())
def test_constructed_model_and_its_derived_models_round_trip(case):
    for model in derive_models(case.model):
        assert_round_trips(model)


def test_fano_families_and_from_correlations_round_trip():
    assert_round_trips(fano.packing_chains(5, 4, 0.1, seed=0)[0])
    assert_round_trips(TreeIsing.from_correlations({(0, 1): 1.0, (1, 2): 0.3}, means={2: 0.1}))


@pytest.mark.parametrize("seed", range(3))
def test_load_returns_equal_mixture_when_learned_on_digits(seed):
    model = tree_mixture(load_digits().data[::2] > 7, seed=seed)
    assert reload_model(model) == model


def test_load_reads_released_mixture_whose_root_rows_differ_by_rounding():
    model = TreeMixture.load(ROOT / "tests" / "files" / "version2-learned.json")
    rows = [[0, 0, 1, 0, 0, 1, 1, 0], [0, 0, 1, 1, 1, 1, 0, 0], [0, 0, 0, 1, 0, 0, 0, 0]]
    expected = [-4.689021939115482, -2.7779406582537276, -3.813327008235849]
    assert model.log_prob(np.array(rows, bool)) == pytest.approx(expected, rel=1e-12)
    assert reload_model(model) == model
