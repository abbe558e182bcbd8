import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pgmpy.inference import VariableElimination

import oracle
from examples import (
    build_abc_model,
    build_abc_network,
    build_bayesian_network,
    build_grid_network,
    build_random_model,
    generate_cases,
    generate_mixtures,
    generate_network_pairs,
    generate_networks,
    mask_values,
)
from pgm_treeising import TreeIsing, TreeMixture, compare_conditionals, posterior_error
from pgm_treeising.distributions import network as network_module


def assert_distances_match_enumeration(p, q, joint_p, joint_q):
    result = compare_conditionals(p, q)
    network_p = p.to_bayesian_network() if isinstance(p, TreeIsing) else p
    network_q = q.to_bayesian_network() if isinstance(q, TreeIsing) else q
    assert sorted(result.index) == list(range(joint_p.ndim))
    assert result.total_variation.is_monotonic_decreasing
    for variable, parents, actual in result.itertuples():
        assert set(parents) == set(network_p.get_parents(variable))
        family = [variable, *parents]
        table_p = oracle.marginalize(joint_p, family)
        table_q = oracle.marginalize(joint_q, family)
        if hasattr(network_q, "cpds") and set(network_q.get_parents(variable)) == set(parents):
            cpd = network_q.get_cpds(variable)
            table_q = cpd.values.transpose([cpd.variables.index(v) for v in family])
        expected = 0.0
        for parent_state in np.ndindex(table_p.shape[1:]):
            column_p = table_p[:, *parent_state]
            column_q = table_q[:, *parent_state]
            if column_q.sum() == 0:
                expected += column_p.sum()
            else:
                expected += abs(column_p - column_p.sum() * column_q / column_q.sum()).sum() / 2
        assert actual == pytest.approx(expected, abs=1e-10)


def build_random_network(variable_count, parent_count, rng):
    """Build a Bayesian network of variables with 2 or 3 states and random parents."""
    cpds = {}
    for child in range(variable_count):
        parents = rng.permutation(child)[:parent_count].tolist()
        context_count = math.prod(2 + parent % 2 for parent in parents)
        cpds[child, *parents] = rng.dirichlet(np.ones(2 + child % 2), context_count).T
    return build_bayesian_network(cpds)


@settings(max_examples=60)
@given(generate_network_pairs(), st.sampled_from([0, 10**9]))
def test_compare_conditionals_with_either_inference_method_matches_enumeration(cases, cost):
    (p, joint_p), (q, joint_q) = cases
    assume(hasattr(p, "cpds"))
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(network_module, "_ELIMINATION_COST_PER_ENTRY", cost)
        assert_distances_match_enumeration(p, q, joint_p, joint_q)


@settings(max_examples=60)
@given(st.integers(1, 5), st.data())
def test_compare_conditionals_with_trees_and_mixtures_matches_enumeration(variable_count, data):
    networks = generate_networks([2] * variable_count)
    trees = generate_cases(variable_count)
    p, joint_p = data.draw(trees | networks.filter(lambda case: hasattr(case[0], "cpds")))
    q, joint_q, *_ = data.draw(trees | generate_mixtures(variable_count) | networks)
    assert_distances_match_enumeration(p, q, joint_p, joint_q)


@pytest.mark.parametrize("row_count", [5, 200])
def test_compare_conditionals_with_table_uses_empirical_distribution(row_count):
    rng = np.random.default_rng(0)
    p = build_random_network(5, 2, rng)
    joint = oracle.compute_network_joint(p, {v: range(2 + v % 2) for v in range(5)})
    rows = pd.DataFrame(rng.integers(joint.shape, size=(row_count, 5)))
    empirical_joint = oracle.compute_empirical_joint(rows.to_numpy(), joint.shape)
    assert_distances_match_enumeration(p, rows, joint, empirical_joint)


def test_compare_conditionals_with_different_graphs_matches_pgmpy():
    rng = np.random.default_rng(0)
    p = build_random_network(9, 3, rng)
    q = build_random_network(9, 2, rng)
    for variable, parents, actual in compare_conditionals(p, q).itertuples():
        family = [variable, *parents]
        table_p, table_q = (
            VariableElimination(network).query(family, show_progress=False).values
            for network in (p, q)
        )
        expected = abs(table_p - table_p.sum(axis=0) * table_q / table_q.sum(axis=0)).sum() / 2
        assert actual == pytest.approx(expected)


@pytest.mark.parametrize("model_type", ["network", "wide network", "tree"])
def test_compare_conditionals_with_one_edited_cpd_returns_exact_zeros_elsewhere(model_type):
    rng = np.random.default_rng(0)
    if model_type == "tree":
        p = build_random_model(20, rng)
        q = p.to_bayesian_network()
    else:
        p = build_random_network(20 if model_type == "network" else 120, 3, rng)
        q = p.copy()
    cpd = q.get_cpds(6)
    cpd.values = cpd.values[::-1]
    result = compare_conditionals(p, q)
    assert result.index[result.total_variation != 0].tolist() == [6]
    expected = posterior_error(p, q, 6, q.get_parents(6))
    assert result.total_variation[6] == pytest.approx(expected)


def test_compare_conditionals_with_rerooted_tree_returns_exact_zeros():
    model = build_random_model(30, np.random.default_rng(0))
    result = compare_conditionals(model, model.to_bayesian_network(root=17))
    assert (result.total_variation == 0).all()


def test_compare_conditionals_with_reordered_states_matches_by_label():
    cpds = {("A",): [[0.1], [0.2], [0.7]], ("B", "A"): np.roll(0.1 + 0.7 * np.eye(3), 1, axis=0)}
    reversed_cpds = {family: np.flip(table) for family, table in reversed(cpds.items())}
    p = build_bayesian_network(cpds, "xyz")
    q = build_bayesian_network(reversed_cpds, "zyx")
    assert compare_conditionals(p, q).total_variation.tolist() == [0, 0]


def test_compare_conditionals_with_tiny_edited_probability_returns_nonzero_distance():
    p = build_bayesian_network({("A",): [[1.0], [1e-20]]})
    q = build_bayesian_network({("A",): [[1.0], [3e-20]]})
    assert compare_conditionals(p, q).total_variation["A"] > 0


@pytest.mark.parametrize("variable_count", [2, 1001])
def test_compare_conditionals_with_rare_parent_state_in_mixture_is_accurate(variable_count):
    p = TreeIsing({(0, 1): 1.0}, variables=range(variable_count))
    component = TreeIsing({(0, 1): 1.0}, fields={0: 30.0}, variables=range(variable_count))
    distances = compare_conditionals(p, TreeMixture([component] * 2, [1, 2])).total_variation
    assert distances[distances != 0].to_dict() == {0: pytest.approx(0.5)}


def test_compare_conditionals_with_impossible_parent_state_uses_cpd_or_else_counts_one():
    p = build_abc_network()
    q = p.copy()
    q.get_cpds("A").values[:] = [1, 0]
    distances = compare_conditionals(p, q).total_variation
    assert distances.to_dict() == {"A": pytest.approx(0.3), "B": 0, "C": 0}
    distances = compare_conditionals(p, q.to_markov_model()).total_variation
    assert distances.to_dict() == {"A": pytest.approx(0.3), "B": pytest.approx(0.3), "C": 0}


def test_compare_conditionals_with_missing_values_and_weights_matches_posterior_error():
    model = build_abc_model()
    rows = mask_values(model.sample(200, seed=0), 0.2, np.random.default_rng(0))
    options = {"gaps": "unrelated", "weights": 1 + np.arange(200) % 3}
    for variable, parents, actual in compare_conditionals(model, rows, **options).itertuples():
        assert actual == pytest.approx(posterior_error(model, rows, variable, parents, **options))
    rows.loc[rows.B.notna(), "C"] = np.nan
    with pytest.raises(ValueError, match="no row has observed values for all of 'B', 'C'"):
        compare_conditionals(model, rows, **options)


def test_compare_conditionals_with_tuple_names_returns_flat_index():
    model = TreeIsing({((0, 0), (0, 1)): 1.0})
    assert compare_conditionals(model, model).parents.to_dict() == {(0, 0): (), (0, 1): ((0, 0),)}


@pytest.mark.parametrize(
    "p",
    [
        build_abc_model().to_markov_network(),
        build_grid_network(2, np.random.default_rng(0)),
        TreeMixture([build_abc_model()] * 2, [1, 1]),
        pd.DataFrame({"A": [0, 1]}),
    ],
)
def test_compare_conditionals_with_p_without_parents_raises_type_error(p):
    with pytest.raises(TypeError, match=f"{type(p).__name__} has no parents to condition on"):
        compare_conditionals(p, build_abc_network())


@pytest.mark.parametrize(
    ("q", "message"),
    [
        (build_abc_network(["x", "y"]), "different states: 'A'"),
        (TreeIsing({("A", "B"): 1.0}, states=(0, 1)), "only the first has 'C'"),
        (pd.DataFrame({"A": [0], "B": [1]}), "'C'"),
        (pd.DataFrame({"A": [0], "B": [7], "C": [1]}), "'B'"),
    ],
)
def test_compare_conditionals_with_mismatched_labels_names_variable(q, message):
    with pytest.raises(ValueError, match=message):
        compare_conditionals(build_abc_network(), q)


def test_compare_conditionals_with_weights_and_model_raises_value_error():
    with pytest.raises(ValueError, match="weights apply to the rows of a table"):
        compare_conditionals(build_abc_network(), build_abc_network(), weights=[1])
