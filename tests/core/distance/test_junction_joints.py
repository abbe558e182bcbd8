from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import oracle
from examples import build_bayesian_network, build_grid_network, build_markov_network
from pgm_treeising import (
    TooWide,
    chow_liu,
    local_tv,
    local_tv_bounds,
    marginal_tv,
    moment_match,
    plot,
)


def build_sparse_network(cardinalities, rng):
    """Return a random Markov network and its joint table.

    The factors have zeros and up to three variables, and the graph may be disconnected.
    """
    variable_count = len(cardinalities)
    scopes = [[variable] for variable in range(variable_count)]
    for _ in range(rng.integers(variable_count + 3)):
        scopes.append(rng.choice(variable_count, rng.integers(2, 4), replace=False).tolist())
    factors = []
    einsum_operands = []
    for scope in scopes:
        table = rng.uniform(0.1, 3, [cardinalities[variable] for variable in scope])
        # The first entry stays positive, so that the product can be normalized.
        table.ravel()[1:] *= rng.random(table.size - 1) > 0.1
        factors.append((scope, table))
        einsum_operands += [table, scope]
    joint = np.einsum(*einsum_operands, range(variable_count))
    return build_markov_network(factors), joint / joint.sum()


def build_network_with_effect_per_pair(probability):
    """Return 26 independent causes, and an effect for each pair with P(1 | 1, 1) = probability."""
    causes = range(26)
    effect_table = [[0.9, 0.5, 0.5, 1 - probability], [0.1, 0.5, 0.5, probability]]
    cause_cpds = {(u,): [[0.5], [0.5]] for u in causes}
    effect_cpds = {((u, v), u, v): effect_table for u, v in combinations(causes, 2)}
    return build_bayesian_network(cause_cpds | effect_cpds)


@settings(max_examples=25)
@given(st.lists(st.sampled_from([2, 2, 3, 5]), min_size=3, max_size=9), st.integers(0, 999))
def test_local_tv_on_multistate_networks_with_zeros_matches_enumeration(cardinalities, seed):
    rng = np.random.default_rng(seed)
    network_a, joint_a = build_sparse_network(cardinalities, rng)
    network_b, joint_b = build_sparse_network(cardinalities, rng)
    for k in (1, 2, 3, 4):
        actual, subset = local_tv(network_a, network_b, k)
        assert actual == pytest.approx(oracle.compute_local_tv(joint_a, joint_b, k), abs=1e-12)
        assert actual == pytest.approx(oracle.compute_tv(joint_a, joint_b, subset), abs=1e-12)


def test_pair_errors_on_four_state_grids_matches_variable_elimination():
    network_a = build_grid_network(4, np.random.default_rng(0), states=4)
    network_b = build_grid_network(4, np.random.default_rng(1), states=4)
    actual = plot.pair_errors(network_a, network_b).images[0].get_array()
    names = list(network_a)
    for u, v in combinations(range(16), 2):
        expected = marginal_tv(network_a, network_b, [names[u], names[v]])
        assert actual[u, v] == actual[v, u] == pytest.approx(expected)


def test_local_tv_with_overflowing_factor_product_is_scale_invariant():
    factors = [((j, (j + 1) % 40), np.array([[3.0, 1], [1, 2]])) for j in range(40)]
    network = build_markov_network(factors)
    scaled_network = build_markov_network([(scope, table * 1e300) for scope, table in factors])
    assert local_tv(network, scaled_network, 3).value < 1e-12


def test_moment_match_on_near_deterministic_network_preserves_tiny_probabilities():
    near_identity = np.array([[1, 1e-30], [1e-30, 1]])
    network = build_markov_network(
        [("ab", near_identity), ("bc", [[1, 2], [3, 1]]), ("ca", [[1, 2], [2, 1]])]
    )
    joint = oracle.compute_network_joint(network, dict.fromkeys("abc", (0, 1)))
    expected = oracle.marginalize(joint, [0, 1])
    actual = moment_match(network, [("a", "b")]).query(["a", "b"]).values
    assert_allclose(actual, expected, rtol=1e-9)


def test_local_tv_on_10_by_10_grid_matches_marginal_tv():
    network = build_grid_network(10, np.random.default_rng(0))
    tree = chow_liu(network)
    actual, pair = local_tv(network, tree)
    assert actual == pytest.approx(marginal_tv(network, tree, pair))


def test_local_tv_on_22_by_22_grid_raises_too_wide():
    network = build_grid_network(22, np.random.default_rng(0))
    with pytest.raises(TooWide):
        local_tv(network, network)


def test_local_tv_on_high_treewidth_network_with_small_ancestor_sets_is_exact():
    network_a = build_network_with_effect_per_pair(0.9)
    network_b = build_network_with_effect_per_pair(0.5)
    assert local_tv(network_a, network_b, 1).value == pytest.approx(0.1)


def test_local_tv_bounds_on_grids_finds_lower_bound_above_exact_distance_on_triples():
    network_a = build_grid_network(6, np.random.default_rng(0), states=3)
    network_b = build_grid_network(6, np.random.default_rng(1), states=3)
    lower, upper, subset = local_tv_bounds(network_a, network_b, 6)
    assert len(subset) > 3
    assert lower > local_tv(network_a, network_b, 3).value
    assert lower == pytest.approx(marginal_tv(network_a, network_b, subset))
    assert lower <= upper
