import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
from pgmpy.inference import BeliefPropagation, VariableElimination
from pgmpy.readwrite import UAIReader

import oracle
from examples import (
    build_abc_network,
    build_bayesian_network,
    build_markov_network,
    build_random_model,
    compute_joint,
    generate_cases,
    get_data_path,
)
from pgm_treeising import TreeIsing, local_tv

UNIFORM_CPD = [[0.5], [0.5]]
UNIFORM_PAIR_FACTOR = np.ones((2, 2))


def build_network_with_conflicting_states():
    network = build_markov_network([("a", [1, 1])])
    network.factors.append(DiscreteFactor(["a"], [2], [1, 1], state_names={"a": ["x", "y"]}))
    return network


def build_network_without_last_cpd():
    network = build_abc_network()
    network.cpds.pop()
    return network


@given(generate_cases(), st.data())
def test_from_pgmpy_of_exported_network_restores_joint_and_edges(case, data):
    model, expected_joint = case
    root = data.draw(st.sampled_from(model.variables))
    bayesian_network = model.to_bayesian_network(root)
    assert not list(bayesian_network.predecessors(root))
    for network in (bayesian_network, model.to_markov_network()):
        assert network.check_model()
        assert_allclose(oracle.multiply_factors(network, model.states), expected_joint, atol=1e-12)
        restored = TreeIsing.from_pgmpy(network)
        assert_allclose(compute_joint(restored), expected_joint, atol=1e-12)
        assert set(map(frozenset, restored.edges)) == set(map(frozenset, model.edges))


@pytest.mark.parametrize("engine_class", [VariableElimination, BeliefPropagation])
@pytest.mark.parametrize("convert", [TreeIsing.to_bayesian_network, TreeIsing.to_markov_network])
def test_pgmpy_query_on_exported_network_equals_enumeration(engine_class, convert):
    model = build_random_model(7, np.random.default_rng(0)).relabel(dict(enumerate("abcdefg")))
    engine = engine_class(convert(model))
    actual = engine.query(["c"], {"a": 1, "g": 0}, show_progress=False).values
    expected = oracle.marginalize(oracle.apply_evidence(compute_joint(model), {0: 1, 6: 0}), [2])
    assert_allclose(actual / actual.sum(), expected / expected.sum())


def test_to_markov_network_of_long_chain_does_not_overflow_in_pgmpy():
    network = TreeIsing({(j, j + 1): 1 for j in range(1100)}).to_markov_network()
    assert_allclose(VariableElimination(network).query([500]).values, [0.5, 0.5])


def test_from_pgmpy_with_duplicate_factors_multiplies_both():
    model = TreeIsing.from_pgmpy(build_markov_network([("a", [1, 3]), ("a", [1, 3])]))
    assert model.query(["a"]).values[1] == pytest.approx(0.9)


def test_from_pgmpy_with_different_state_orders_matches_states_by_label():
    network = build_abc_network(("no", "yes"))
    state_names = {"C": ["yes", "no"], "B": ["yes", "no"]}
    network.cpds[2] = TabularCPD("C", 2, [[0.6, 0.1], [0.4, 0.9]], ["B"], [2], state_names)
    model = TreeIsing.from_pgmpy(network)
    assert model.states["C"] == ("no", "yes")
    assert model.query(["C"]).get_value(C="yes") == pytest.approx(0.305)


def test_from_pgmpy_with_noncanonical_states_preserves_their_order():
    model = TreeIsing.from_pgmpy(build_abc_network(("low", "high")))
    assert model.states["A"] == ("low", "high")


def test_from_pgmpy_with_single_state_variable_adds_zero_probability_state():
    network = build_bayesian_network({("a",): [[1.0]], ("b", "a"): [[0.4], [0.6]]})
    assert_allclose(compute_joint(TreeIsing.from_pgmpy(network)), [[0.4, 0.6], [0, 0]])


def test_from_pgmpy_with_uai_file_gives_known_marginals_and_mode():
    network = UAIReader(get_data_path("models/tree.uai")).get_model()
    names = [f"var_{j}" for j in range(4)]
    model = TreeIsing.from_pgmpy(network)
    partition_function = oracle.multiply_factors(network, model.states) / compute_joint(model)
    assert_allclose(partition_function, 18)
    assert_allclose((1 + model.means()[names]) / 2, [0.5, 0.4, 0.5, 0.6])
    assert model.map_query() == dict(zip(names, [0, 1, 0, 1]))


def test_local_tv_normalizes_rounded_cpd_with_six_states():
    rounded = build_bayesian_network({"A": [[0.167]] * 6})
    exact = build_bayesian_network({"A": [[1 / 6]] * 6})
    assert rounded.check_model()
    assert local_tv(rounded, exact, k=1).value == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("column_sum", [0.98, 0.9899, 0.99, 0.998, 1.009, 1.01, 1.0101, 1.02])
def test_from_pgmpy_accepts_column_sum_exactly_when_pgmpy_does(column_sum):
    network = build_bayesian_network(
        {"A": [[0.5], [0.5]], "BA": [[0.2, 0.4], [0.8, column_sum - 0.4]]}
    )
    if network.get_cpds("B").is_valid_cpd():
        posterior = TreeIsing.from_pgmpy(network).query(["B"], {"A": 1})
        assert posterior.values[0] == pytest.approx(0.4 / column_sum)
    else:
        with pytest.raises(ValueError, match=f"'B' sums to {column_sum}; expected 1 within 0.01"):
            TreeIsing.from_pgmpy(network)


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (
            build_bayesian_network(
                {"A": UNIFORM_CPD, "B": UNIFORM_CPD, "CAB": np.full((2, 4), 0.5)}
            ),
            "'C' is a collider",
        ),
        (
            build_markov_network([(edge, UNIFORM_PAIR_FACTOR) for edge in ("ab", "bc", "ca")]),
            "cycle through 'a', 'b', 'c'",
        ),
        (build_markov_network([("abc", np.ones((2, 2, 2)))]), "cycle"),
        (build_markov_network([("a", [1, 2, 3])]), "'a' has 3 states"),
        (build_markov_network([("a", [1, -2])]), "over 'a' .* non-negative .* contains -2"),
        (build_markov_network([("a", [1, np.nan])]), "contains nan"),
        (build_markov_network([("a", [1, 0]), ("a", [0, 1])]), "weight zero"),
        (build_bayesian_network({"A": [[0.5], [0.511]]}), "'A' sums to 1.011"),
        (build_network_without_last_cpd(), "'C' has no CPD"),
        (build_network_with_conflicting_states(), "'a' has the states"),
    ],
)
def test_from_pgmpy_with_invalid_network_raises_value_error(network, message):
    with pytest.raises(ValueError, match=message):
        TreeIsing.from_pgmpy(network)
