import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pgmpy.factors.discrete import TabularCPD

import oracle
from examples import (
    build_abc_model,
    build_abc_network,
    build_markov_network,
    build_star_model,
    compute_joint,
    generate_cases,
    generate_mixtures,
)
from pgm_treeising import TooWide, TreeIsing


@st.composite
def draw_query(draw):
    """Return a model, query variables, evidence, virtual evidence and the enumerated posterior."""
    model, joint = draw(generate_cases())
    order = draw(st.permutations(model.variables))
    query_count = draw(st.integers(1, len(order)))
    evidence = {v: draw(st.integers(0, 1)) for v in order[query_count:] if draw(st.booleans())}
    virtual_evidence = {
        v: (0.2, draw(st.sampled_from([0.0, 3.0]))) for v in order[:2] if draw(st.booleans())
    }
    posterior = oracle.apply_evidence(joint, evidence)
    for v, likelihood in virtual_evidence.items():
        posterior = posterior * np.array(likelihood)[np.indices(joint.shape)[v]]
    assume(posterior.sum() > 0)
    return model, order[:query_count], evidence, virtual_evidence, posterior / posterior.sum()


@given(draw_query())
def test_query_and_condition_with_hard_and_virtual_evidence_equal_enumeration(query):
    model, variables, evidence, virtual_evidence, posterior = query
    factor = model.query(variables, evidence, virtual_evidence)
    assert factor.variables == variables
    assert_allclose(factor.values, oracle.marginalize(posterior, variables), atol=1e-12)
    conditioned = model.condition(evidence, virtual_evidence)
    assert_allclose(compute_joint(conditioned), posterior, atol=1e-12)
    for v, marginal in model.query(variables, evidence, virtual_evidence, joint=False).items():
        assert_allclose(marginal.values, oracle.marginalize(posterior, [v]), atol=1e-12)


@given(draw_query())
def test_map_query_with_given_or_default_variables_maximizes_their_marginal(query):
    model, query_variables, evidence, virtual_evidence, posterior = query
    unobserved = [v for v in model.variables if v not in evidence]
    for variables, expected_variables in [(query_variables, query_variables), (None, unobserved)]:
        assignment = model.map_query(variables, evidence, virtual_evidence)
        marginal = oracle.marginalize(posterior, expected_variables)
        assert list(assignment) == expected_variables
        assert marginal[*assignment.values()] == pytest.approx(marginal.max())


def test_map_query_on_subset_returns_marginal_mode_when_joint_mode_differs():
    model = TreeIsing.from_pgmpy(build_markov_network([("ab", [[8, 0], [6, 6]])]))
    assert model.map_query() == {"a": 0, "b": 0}
    assert model.map_query(["a"]) == {"a": 1}


def test_query_and_map_query_with_thousands_of_observed_leaves_do_not_underflow():
    model = build_star_model(5001)
    evidence = {leaf: int(leaf <= 2500) for leaf in range(5001)}
    assert model.query(["hub"], evidence).values[1] == pytest.approx(0.9)
    assert model.map_query(["hub"], evidence) == {"hub": 1}


def test_query_and_map_query_with_many_variables_raise_only_if_joint_table_is_required():
    model = build_star_model(2000)
    leaves = list(range(1000))
    assert len(model.query(leaves, joint=False)) == 1000
    assert set(model.map_query(leaves, {"hub": 1}).values()) == {1}
    for method in (model.query, model.map_query):
        with pytest.raises(TooWide, match=r"limit is 2\^24"):
            method(leaves)


@pytest.mark.parametrize(
    "virtual_evidence",
    [{"C": (0.2, 0.8)}, [TabularCPD("C", 2, [[0.8], [0.2]], state_names={"C": [1, 0]})]],
)
def test_query_with_virtual_evidence_as_pair_or_cpd_returns_known_marginals(virtual_evidence):
    marginals = build_abc_model().query(["A", "C"], virtual_evidence=virtual_evidence, joint=False)
    actual = [marginals[name].values[1] for name in "AC"]
    assert actual == pytest.approx([0.415144, 0.637076], abs=1e-6)


def test_query_with_virtual_evidence_as_series_matches_states_by_label():
    actual = build_abc_model().query(["A"], virtual_evidence={"C": pd.Series({1: 0.8, 0: 0.2})})
    assert actual.values[1] == pytest.approx(0.415144, abs=1e-6)


def test_map_query_with_boolean_or_padded_evidence_matches_string_state():
    model = TreeIsing({("a", "b"): 1.0}, states=("True", "False"))
    for value in (True, np.True_, " TRUE "):
        assert model.map_query(["b"], {"a": value}) == {"b": "True"}


def test_query_of_isolated_variable_is_independent_of_evidence():
    network = build_abc_network()
    network.add_node("D")
    network.add_cpds(TabularCPD("D", 2, [[0.75], [0.25]]))
    assert TreeIsing.from_pgmpy(network).query(["D"], {"A": 1}).values[1] == pytest.approx(0.25)


def test_query_and_sample_with_impossible_evidence_raise_value_error():
    model = TreeIsing.from_correlations({("a", "b"): 1, ("b", "c"): 0.5})
    with pytest.raises(ValueError, match=r"\('a', 1\), \('b', -1\) is impossible"):
        model.query(["c"], {"a": 1, "b": -1})
    with pytest.raises(ValueError, match="impossible"):
        model.sample(1, evidence={"a": 1, "b": -1})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["B"], {"A": -1}), "-1 is not a state of 'A'; its states are 0, 1"),
        ((["B"], {"a": 1}), "unknown variable 'a'.*'A', 'B', 'C'.*Did you mean 'A'"),
        ((["B", "B"],), "more than once"),
        (([],), "at least one"),
        ((["B"], {"B": 1}), "both a query variable and observed in evidence"),
        ((["B"], None, {"A": (0, 0)}), "virtual evidence on 'A' must have a positive"),
        ((["B"], None, {"A": (np.nan, 1)}), "virtual evidence on 'A' must be finite"),
        ((["B"], None, {"A": (1, 2, 3)}), "virtual evidence on 'A' must have one likelihood"),
    ],
)
def test_query_with_invalid_arguments_raises_value_error(arguments, message):
    with pytest.raises(ValueError, match=message):
        build_abc_model().query(*arguments)


def test_query_with_state_index_instead_of_label_raises_value_error():
    with pytest.raises(ValueError, match="1 is not a state of 'A'"):
        build_abc_model(("no", "yes")).query(["B"], {"A": 1})


@given(generate_cases() | generate_mixtures())
def test_information_gain_with_evidence_equals_conditional_mutual_information(case):
    last_variable = case.joint.ndim - 1
    assume(last_variable > 0)
    evidence = {last_variable: int(oracle.marginalize(case.joint, [last_variable]).argmax())}
    posterior = oracle.apply_evidence(case.joint, evidence)
    posterior = posterior / posterior.sum()
    actual = case.model.information_gain(0, evidence)
    expected = {
        v: oracle.compute_mutual_information(posterior, 0, v) for v in range(1, last_variable)
    }
    assert actual.to_dict() == pytest.approx(expected, abs=1e-12)
    assert actual.is_monotonic_decreasing


def test_information_gain_with_observed_target_raises_value_error():
    with pytest.raises(ValueError, match="'A' is both a query variable and observed in evidence"):
        build_abc_model().information_gain("A", {"A": 1})
