import pickle
from itertools import combinations, pairwise

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import entr, logsumexp

import oracle
from examples import (
    build_abc_model,
    compute_joint,
    generate_cases,
    generate_parameters,
    generate_positive_cases,
)
from pgm_treeising import TreeIsing

SPINS = np.array([-1, 1])


@st.composite
def draw_small_or_large_parameters(draw):
    magnitude = draw(st.sampled_from([1.0, 1000.0]))
    return draw(generate_parameters(5, largest=magnitude))


@given(generate_cases())
def test_means_correlations_and_entropy_of_random_forest_equal_enumeration(case):
    model, joint = case
    spins = 2 * np.indices(joint.shape).reshape(joint.ndim, -1) - 1
    assert_allclose(compute_joint(model), joint, atol=1e-12)
    assert_allclose(model.means(), spins @ joint.ravel(), atol=1e-12)
    assert_allclose(model.correlations(), spins * joint.ravel() @ spins.T, atol=1e-12)
    assert model.entropy() == pytest.approx(entr(joint).sum(), abs=1e-12)


@given(draw_small_or_large_parameters())
def test_couplings_fields_and_log_partition_match_constructor_arguments(parameters):
    couplings, fields = parameters
    model = TreeIsing(couplings, fields=fields)
    assert model.edges == tuple(couplings)
    assert dict(model.couplings) == pytest.approx(couplings, abs=1e-10)
    assert dict(model.fields) == pytest.approx(fields, abs=1e-10)
    energy = oracle.compute_ising_energy(5, couplings, fields)
    assert model.log_partition == pytest.approx(logsumexp(energy))


@given(generate_cases())
def test_parameters_of_model_with_zero_probabilities_are_not_nan(case):
    model = case.model
    parameters = [*model.couplings.values(), *model.fields.values(), model.log_partition]
    assert not np.isnan(parameters).any()


@given(generate_cases())
def test_from_correlations_with_moments_of_model_restores_its_joint(case):
    model, joint = case
    correlations = {edge: SPINS @ oracle.marginalize(joint, edge) @ SPINS for edge in model.edges}
    means = {j: np.clip(oracle.marginalize(joint, [j]) @ SPINS, -1, 1) for j in model.variables}
    restored = TreeIsing.from_correlations(correlations, means=means)
    assert_allclose(compute_joint(restored), joint, atol=1e-9)


@given(generate_cases(), st.sampled_from([0.3, 1, 5]))
def test_at_temperature_returns_normalized_power_of_joint(case, temperature):
    expected = case.joint ** (1 / temperature)
    actual = compute_joint(case.model.at_temperature(temperature))
    assert_allclose(actual, expected / expected.sum(), atol=1e-12)


@given(generate_cases(), st.data())
def test_induced_preserves_marginal_and_adds_only_branch_points(case, data):
    model, joint = case
    variables = data.draw(st.lists(st.sampled_from(model.variables), min_size=1, unique=True))
    induced = model.induced(variables)
    assert induced.variables[: len(variables)] == tuple(variables)
    assert_allclose(
        compute_joint(induced), oracle.marginalize(joint, induced.variables), atol=1e-12
    )
    assert all(induced.to_networkx().degree[v] >= 3 for v in induced.variables[len(variables) :])


@given(generate_positive_cases())
def test_relabel_changes_names_and_states_and_preserves_joint(case):
    names = {j: ("x", j) for j in case.model.variables}
    renamed = case.model.relabel(names, states=("off", "on"))
    assert renamed.variables == tuple(names.values())
    assert set(renamed.states.values()) == {("off", "on")}
    assert_allclose(compute_joint(renamed), case.joint, atol=1e-12)


def test_query_with_large_couplings_and_fields_is_exact():
    model = TreeIsing({("a", "b"): 400}, fields={"a": 400, "b": -400})
    assert_allclose(model.query(["a", "b"]).values.ravel(), [1 / 3, 0, 1 / 3, 1 / 3], atol=1e-15)


def test_means_with_huge_coupling_preserve_small_field():
    model = TreeIsing({("a", "b"): 1e30}, fields={"b": 0.3})
    assert_allclose(model.means(), np.tanh(0.3))


def test_from_correlations_with_perfect_correlation_gives_infinite_coupling_that_round_trips():
    model = TreeIsing.from_correlations({(0, 1): -1.0}, means={0: 0.5, 1: -0.5})
    assert model.couplings[1, 0] == -np.inf
    restored = TreeIsing(model.couplings, fields=model.fields)
    assert_allclose(compute_joint(restored), [[0, 0.25], [0.75, 0]])


def test_query_induced_and_map_query_on_chain_of_100_000_variables_equal_closed_form():
    edge_count = 99_999
    last_variable = edge_count
    model = TreeIsing.from_correlations({(j, j + 1): 0.99999 for j in range(edge_count)})
    expected = (1 + 0.99999**edge_count) / 2
    assert model.query([0], {last_variable: 1}).values[1] == pytest.approx(expected)
    endpoints = model.induced([0, last_variable])
    assert endpoints.correlations().iloc[0, 1] == pytest.approx(2 * expected - 1)
    assert set(model.map_query(evidence={0: 1}).values()) == {1}


def test_variables_default_to_index_order_or_order_of_first_occurrence():
    assert TreeIsing({(2, 0): 1, (0, 1): 1}).variables == (0, 1, 2)
    assert TreeIsing({("c", "a"): 1}, fields={"b": 1}).variables == ("c", "a", "b")


def test_sample_log_prob_and_map_query_accept_any_hashable_names():
    names = [0, "0", (0, 1), frozenset("a"), 2.5, None]
    model = TreeIsing(dict.fromkeys(pairwise(names), 0.4), states=(("x", 1), 7))
    rows = model.sample(50, seed=0)
    assert list(rows.columns) == list(model.means().index) == names
    assert np.isfinite(model.log_prob(rows)).all()
    assert model.map_query([(0, 1)], {"0": 7}) == {(0, 1): 7}


def test_tree_ising_is_immutable_hashable_and_picklable():
    model = build_abc_model()
    with pytest.raises(TypeError):
        model.couplings["A", "B"] = 0
    with pytest.raises(AttributeError):
        model.variables = ()
    model.means().index.name = "changed"
    assert model.means().index.name is None
    copy = pickle.loads(pickle.dumps(model))
    assert {copy} == {model} != {model.at_temperature(2)}


def test_to_networkx_stores_couplings_and_fields_as_attributes():
    graph = TreeIsing({("a", "b"): 0.5}, fields={"c": 2.0}).to_networkx()
    assert nx.get_edge_attributes(graph, "coupling") == pytest.approx({("a", "b"): 0.5})
    assert dict(graph.nodes(data="field")) == pytest.approx({"a": 0, "b": 0, "c": 2})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: TreeIsing(dict.fromkeys(combinations("abc", 2), 1)),
            "cycle through 'a', 'b', 'c'",
        ),
        (lambda: TreeIsing({("a", "a"): 1}), "from 'a' to itself"),
        (lambda: TreeIsing({("a", "b"): 1, ("b", "a"): 2}), r"\('a', 'b'\) twice"),
        (lambda: TreeIsing({("a", "b"): np.nan}), r"coupling of \('a', 'b'\) .* nan"),
        (lambda: TreeIsing({}, fields={"a": "1"}), "field of 'a'"),
        (lambda: TreeIsing({"ab": 1}), "pair of variables"),
        (lambda: TreeIsing({}), "at least one variable"),
        (lambda: TreeIsing({("a", "b"): 1}, variables=["a"]), "unknown variable 'b'"),
        (lambda: TreeIsing({}, variables=["a", "a"]), "more than once: 'a'"),
        (lambda: TreeIsing({("a", "b"): 1}, states=(1, True)), "two different labels"),
        (lambda: TreeIsing({("a", "b"): 1}, states=(None, 1)), "missing"),
        (lambda: TreeIsing({("a", "b"): 1}, states={"c": (0, 1)}), "unknown variable 'c'"),
        (lambda: TreeIsing({(0, 1): np.inf}, fields={0: np.inf, 1: -np.inf}), "contradict"),
        (lambda: TreeIsing.from_correlations({(0, 1): 1.1}), r"\(0, 1\) is 1.1"),
        (lambda: TreeIsing.from_correlations({(0, 1): np.inf}), r"\(0, 1\) is inf"),
        (lambda: TreeIsing.from_correlations({(0, 1): 0.9}, means={0: 0.5}), r"\[-0.5, 0.5\]"),
        (lambda: TreeIsing.from_correlations({}, means={"a": 2}), "mean of 'a'"),
        (lambda: build_abc_model().at_temperature(0), r"temperature must lie in \(0, inf\)"),
        (lambda: build_abc_model().relabel({"A": "B"}), "more than once: 'B'"),
        (lambda: build_abc_model().relabel({"Z": "Y"}), "unknown variable 'Z'"),
        (lambda: build_abc_model().induced([]), "at least one"),
        (lambda: TreeIsing({}, variables=range(40_000)).correlations(), "limit is 30,000"),
    ],
)
def test_constructors_and_methods_with_invalid_arguments_raise_value_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("name", ["Rain", "rain ", "rian", "rains", "WET"])
def test_constructors_with_misspelled_name_raise_unless_it_is_in_variables(name):
    edges = {("rain", "wet"): 0.5}
    values = {name: 0.1}
    with pytest.raises(ValueError, match=f"field of {name!r}.*variables="):
        TreeIsing(edges, fields=values)
    with pytest.raises(ValueError, match=f"mean of {name!r}.*variables="):
        TreeIsing.from_correlations(edges, means=values)
    assert len(TreeIsing(edges, fields=values, variables=["rain", "wet", name]).variables) == 3
