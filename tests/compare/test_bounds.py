from itertools import combinations_with_replacement
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oracle
from examples import (
    build_grid_network,
    build_markov_network,
    build_random_model,
    generate_pairs_on_one_tree,
)
from pgm_treeising import (
    TreeIsing,
    chow_liu,
    hellinger_bound,
    local_tv,
    local_tv_bounds,
    marginal_tv,
    moment_match,
)
from pgm_treeising.compare import bounds
from pgm_treeising.core.distance import moment_search


def compute_verified_bounds(p, q, k):
    """Return (lower, upper), after asserting that the reported variables attain `lower`."""
    lower, upper, variables = local_tv_bounds(p, q, k)
    assert len(variables) <= k
    assert lower == pytest.approx(marginal_tv(p, q, variables))
    return lower, upper


def build_chain(variable_count, coupling):
    return TreeIsing({(j, j + 1): coupling for j in range(variable_count - 1)})


@pytest.mark.parametrize("shape", ["chain", "star", "random"])
@pytest.mark.parametrize("q_type", ["fit", "learned", "unrelated", "table"])
def test_local_tv_bounds_without_exact_search_contain_exact_value(monkeypatch, shape, q_type):
    monkeypatch.setattr(bounds, "_MAX_EXACT_COST", 1e5)
    monkeypatch.setattr(bounds, "_MAX_PAIR_SEARCH_COST", 1e6)
    rng = np.random.default_rng(0)
    truth = build_random_model(30, rng, shape)
    rows = truth.sample(1000, seed=0)
    candidates = {
        "fit": moment_match(rows, truth),
        "learned": chow_liu(rows),
        "unrelated": build_random_model(30, rng),
        "table": rows,
    }
    lower, upper = compute_verified_bounds(truth, candidates[q_type], k=4)
    exact = local_tv(truth, candidates[q_type], k=4).value
    assert 0.8 * exact < lower < exact + 1e-12
    assert exact < upper


@pytest.mark.parametrize("shape", ["chain", "star", "random"])
def test_local_tv_bounds_on_large_shared_tree_are_within_factor_two(shape):
    truth = build_random_model(1000, np.random.default_rng(0), shape, strength=0.6)
    fitted_model = moment_match(truth.sample(10_000, seed=0), truth)
    lower, upper = compute_verified_bounds(truth, fitted_model, k=8)
    assert lower < upper < 2 * lower


def test_local_tv_bounds_with_k_above_variable_count_are_at_least_pair_distance():
    rng = np.random.default_rng(0)
    trees = (build_random_model(200, rng), build_random_model(200, rng))
    grids = (build_grid_network(5, rng), build_grid_network(5, rng))
    for p, q in (trees, grids):
        lower, upper = compute_verified_bounds(p, q, k=500)
        assert local_tv(p, q, k=2).value <= lower <= upper <= 1


@given(generate_pairs_on_one_tree(), st.integers(1, 4))
def test_hellinger_bound_on_shared_tree_matches_formula_and_bounds_local_tv(cases, k):
    (p, joint_p), (q, joint_q) = cases
    subsets = map(set, combinations_with_replacement(p.variables, 2))
    max_pair_distance = max(
        oracle.compute_hellinger(
            oracle.marginalize(joint_p, subset), oracle.marginalize(joint_q, subset)
        )
        for subset in subsets
    )
    expected = 2 * np.sqrt(min(k, len(p.variables))) * max_pair_distance
    actual = hellinger_bound(p, q, k)
    assert actual == pytest.approx(expected, abs=1e-6)
    assert actual >= oracle.compute_local_tv(joint_p, joint_q, k) - 1e-12


def test_hellinger_bound_on_different_trees_raises():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="on one tree"):
        hellinger_bound(build_random_model(9, rng), build_random_model(9, rng), k=2)


def test_local_tv_bounds_on_very_long_chain_are_tight():
    actual = local_tv_bounds(build_chain(50_000, 0.5), build_chain(50_000, 0.6), k=3)
    expected = local_tv(build_chain(30, 0.5), build_chain(30, 0.6), k=3).value
    assert actual.lower == pytest.approx(expected)
    assert actual.upper < 1.2 * expected


def test_local_tv_bounds_on_large_network_find_differing_factor():
    chain_factors = [((j, j + 1), np.eye(3) + 1) for j in range(199)]
    p = build_markov_network(chain_factors)
    q = build_markov_network([*chain_factors, ((120,), [1, 1, 8])])
    actual = local_tv_bounds(p, q, k=2)
    assert 120 in actual.variables
    assert actual.lower == pytest.approx(0.8 - 1 / 3)


def test_local_tv_bounds_on_intractable_grids_return_valid_interval():
    grids = [build_grid_network(22, np.random.default_rng(seed)) for seed in range(2)]
    lower, upper, variables = local_tv_bounds(*grids, k=2)
    assert 0 <= lower < upper <= 1
    assert len(variables) <= 2


def test_local_tv_bounds_on_models_equal_up_to_rounding_make_no_swaps(monkeypatch):
    extension_spy = Mock(wraps=moment_search.compute_extension_distances)
    monkeypatch.setattr(moment_search, "compute_extension_distances", extension_spy)
    model = build_random_model(40, np.random.default_rng(0))
    rerooted_model = TreeIsing.from_pgmpy(model.to_bayesian_network(root=17))
    assert local_tv_bounds(model, rerooted_model, k=8).upper < 1e-6
    # Each of the 8 initial subsets grows to 8 variables, and tries to swap each of them once.
    assert 0 < extension_spy.call_count <= 8 * 2 * 8
