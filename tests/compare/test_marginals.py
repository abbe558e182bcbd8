import math
import tracemalloc
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pgmpy.inference import VariableElimination

import oracle
from examples import (
    build_abc_model,
    build_abc_network,
    build_bayesian_network,
    build_grid_network,
    build_random_model,
    generate_case_tuples,
    generate_mixtures,
    generate_network_pairs,
    mask_values,
)
from pgm_treeising import TooMuchWork, TooWide, TreeIsing, compare_marginals, local_tv, marginal_tv
from pgm_treeising.compare import marginals
from pgm_treeising.core.distance import moment_search

COLUMNS = ["variables", "total_variation", "states", "p_probability", "q_probability"]
TOP_VALUES = st.sampled_from([None, 1, 2, 5, 10**12])


def assert_ranking_matches_enumeration(p, q, joint_p, joint_q, k, top, states=None):
    result = compare_marginals(p, q, k, top=top)
    subsets = combinations(range(joint_p.ndim), min(k, joint_p.ndim))
    distances = [oracle.compute_tv(joint_p, joint_q, subset) for subset in subsets]
    expected_distances = sorted(distances, reverse=True)[:top]
    assert list(result) == COLUMNS
    assert result.total_variation.tolist() == pytest.approx(expected_distances, abs=1e-12)
    assert result.variables.map(frozenset).is_unique
    assert (result.total_variation[0], result.variables[0]) == local_tv(p, q, k)
    for row in result.itertuples():
        marginal_p = oracle.marginalize(joint_p, row.variables)
        marginal_q = oracle.marginalize(joint_q, row.variables)
        differences = abs(marginal_p - marginal_q)
        entry = row.states
        if states:
            entry = tuple(states[v].index(state) for v, state in zip(row.variables, row.states))
        assert row.total_variation == pytest.approx(differences.sum() / 2, abs=1e-12)
        assert differences[entry] == pytest.approx(differences.max(), abs=1e-9)
        assert row.p_probability == pytest.approx(marginal_p[entry], abs=1e-12)
        assert row.q_probability == pytest.approx(marginal_q[entry], abs=1e-12)


def build_model_pair(model_type):
    rng = np.random.default_rng(0)
    if model_type == "tree":
        return build_random_model(70, rng), build_random_model(70, rng)
    return build_grid_network(4, rng, states=3), build_grid_network(4, rng, states=3)


@settings(max_examples=40)
@given(generate_network_pairs(st.integers(2, 4)), st.integers(1, 6), TOP_VALUES)
def test_compare_marginals_between_networks_matches_enumeration(cases, k, top):
    (p, joint_p), (q, joint_q) = cases
    assert_ranking_matches_enumeration(p, q, joint_p, joint_q, k, top)


@settings(max_examples=40)
@given(
    generate_case_tuples(2) | generate_case_tuples(2, generate_mixtures),
    st.integers(1, 5),
    TOP_VALUES,
)
def test_compare_marginals_between_trees_or_mixtures_matches_enumeration(cases, k, top):
    p, q = cases
    assert_ranking_matches_enumeration(p.model, q.model, p.joint, q.joint, k, top, p.model.states)


@settings(max_examples=20)
@given(generate_network_pairs(), st.integers(1, 3), TOP_VALUES)
def test_compare_marginals_with_table_uses_empirical_distribution(cases, k, top):
    (network, joint), _ = cases
    rows = pd.DataFrame(np.random.default_rng(0).integers(joint.shape, size=(50, joint.ndim)))
    empirical_joint = oracle.compute_empirical_joint(rows.to_numpy(), joint.shape)
    assert_ranking_matches_enumeration(rows, network, empirical_joint, joint, k, top)


def test_compare_marginals_with_named_states_matches_pgmpy():
    cpds = {("A",): [[0.5], [0.3], [0.2]], ("B", "A"): np.roll(0.1 + 0.7 * np.eye(3), 1, axis=0)}
    p = build_bayesian_network(cpds, ["low", "mid", "high"])
    q = build_bayesian_network(cpds, ["mid", "high", "low"])
    (row,) = compare_marginals(p, q).itertuples()
    assignment = dict(zip(row.variables, row.states))
    assert assignment == {"A": "low", "B": "mid"}
    for network, actual in ((p, row.p_probability), (q, row.q_probability)):
        joint = VariableElimination(network).query(["A", "B"], show_progress=False)
        assert actual == pytest.approx(joint.get_value(**assignment))


@pytest.mark.parametrize("model_type", ["tree", "network"])
def test_compare_marginals_with_any_batching_and_n_jobs_returns_same_rows(monkeypatch, model_type):
    p, q = build_model_pair(model_type)
    expected = compare_marginals(p, q, 3, top=None, n_jobs=1)
    assert len(expected) == math.comb(70 if model_type == "tree" else 16, 3)
    monkeypatch.setattr(moment_search, "_OPERATIONS_PER_TASK", 1)
    monkeypatch.setattr(marginals, "_ENTRIES_PER_BATCH", 1)
    actual = compare_marginals(p, q, 3, top=30, n_jobs=3)
    pd.testing.assert_frame_equal(actual, expected.head(30), check_exact=True)
    for row in expected.iloc[:: len(expected) // 10].itertuples():
        assert row.total_variation == pytest.approx(marginal_tv(p, q, row.variables))


@pytest.mark.parametrize("model_type", ["tree", "network"])
def test_compare_marginals_with_tied_distances_returns_prefix_of_all_rows(model_type):
    p, _ = build_model_pair(model_type)
    all_rows = compare_marginals(p, p, top=None)
    assert (all_rows.total_variation == 0).all()
    pd.testing.assert_frame_equal(compare_marginals(p, p, top=7), all_rows.head(7))


def test_compare_marginals_with_missing_values_omits_unobserved_subsets():
    model = build_abc_model()
    rows = mask_values(model.sample(200, seed=0), 0.2, np.random.default_rng(0))
    rows.loc[rows.A.notna(), "C"] = np.nan
    weights = 1 + np.arange(200) % 3
    result = compare_marginals(rows, model, gaps="unrelated", weights=weights)
    assert set(result.variables) == {("A", "B"), ("B", "C")}
    for row in result.itertuples():
        values = rows[list(row.variables)]
        is_complete = values.notna().all(axis=1)
        is_match = (values == list(row.states)).all(axis=1)
        expected = weights[is_match].sum() / weights[is_complete].sum()
        assert row.p_probability == pytest.approx(expected)


def test_compare_marginals_with_absent_column_sums_out_variable():
    rows = pd.DataFrame({"A": [0, 0, 0, 1], "C": [1, 1, 1, 1]})
    (row,) = compare_marginals(build_abc_network(), rows).itertuples()
    assert row[1:] == (("A", "C"), pytest.approx(0.695), (0, 1), pytest.approx(0.14), 0.75)


def test_compare_marginals_with_many_subsets_uses_less_than_one_byte_for_each():
    rng = np.random.default_rng(0)
    p = build_random_model(400, rng)
    q = build_random_model(400, rng)
    compare_marginals(p, q, 2)  # loads the kernels
    tracemalloc.start()
    compare_marginals(p, q, 3, n_jobs=1)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < math.comb(400, 3)


@pytest.mark.parametrize(
    ("options", "error_type", "message"),
    [
        ({"top": 0}, ValueError, "top"),
        ({"top": 2.5}, ValueError, "top"),
        ({"top": None}, TooWide, "top=None selects .* limit is 1,000,000"),
        ({"top": 10**6 + 1}, TooWide, "limit is 1,000,000"),
        ({"k": 0}, ValueError, "k"),
        ({"k": 5}, TooMuchWork, "max_work"),
        ({"k": 40}, TooWide, "Lower k"),
    ],
)
def test_compare_marginals_with_invalid_option_raises_error(options, error_type, message):
    model = TreeIsing({}, variables=range(2000))
    with pytest.raises(error_type, match=message):
        compare_marginals(model, model, **options)


def test_compare_marginals_with_different_states_names_variable():
    with pytest.raises(ValueError, match="different states: 'A'"):
        compare_marginals(build_abc_network(["x", "y"]), build_abc_network(["x", "z"]))
