import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pgm_treeising.core.bit_planes import BitPlanes, pack_bits
from pgm_treeising.core.forest import build_forest_from_parents
from pgm_treeising.core.inference.e_step import compute_expected_family_counts
from pgm_treeising.core.inference.schedule import STEP_LOG_MESSAGE_BOUND, build_schedule
from pgm_treeising.core.inference.tree_queries import compute_log_likelihoods, compute_posteriors
from pgm_treeising.core.tree import Tree, build_tree_from_joints

VARIABLE_COUNT = 150


def compute_reference_log_likelihoods(tree, is_allowed):
    """Return each row's ln P(observed values) by sum-product in log space.

    ``is_allowed[b, j, row]`` is whether the row is consistent with x_j = b.
    """
    _, parent, order = tree.forest
    log_messages = np.zeros((len(parent) + 1, 2, is_allowed.shape[2]))
    log_messages[:-1] = np.where(is_allowed, 0, -np.inf).swapaxes(0, 1)
    for j in order[::-1]:
        log_terms = tree.log_table[j].T[:, :, None] + log_messages[j][:, None]
        log_messages[parent[j]] += np.logaddexp(*log_terms)
    return log_messages[-1, 0]


def build_irregular_tree(rng, log_range, extreme_log_entry):
    """Return a forest with high-degree variables, chains and three extreme table entries."""
    parents = [rng.choice([0, j // 40, j - 1, rng.integers(j)]) for j in range(1, VARIABLE_COUNT)]
    parent = np.array([-1, *parents])
    parent[rng.integers(VARIABLE_COUNT, size=2)] = -1
    log_joint = -log_range * rng.random((VARIABLE_COUNT, 2, 2))
    log_joint[rng.integers(VARIABLE_COUNT, size=3), 0, 1] = extreme_log_entry
    return build_tree_from_joints(build_forest_from_parents(parent), log_joint)


@given(
    seed=st.integers(0, 999),
    log_range=st.sampled_from([1, 8, 30]),
    extreme_log_entry=st.sampled_from([-5, -900, -np.inf]),
    row_count=st.sampled_from([1, 3, 20, 70]),
)
def test_message_passing_with_high_degrees_and_extreme_edges_matches_log_space(
    seed, log_range, extreme_log_entry, row_count
):
    rng = np.random.default_rng(seed)
    tree = build_irregular_tree(rng, log_range, extreme_log_entry)
    is_allowed = rng.random((2, VARIABLE_COUNT, row_count)) < rng.random((2, 1, row_count))
    is_allowed |= ~is_allowed.any(axis=0)
    schedule = build_schedule(tree)
    bits = BitPlanes(pack_bits(~is_allowed[::-1]), row_count)

    expected_scores = compute_reference_log_likelihoods(tree, is_allowed)
    actual_scores = compute_log_likelihoods(schedule, bits)
    assert_allclose(actual_scores, expected_scores, rtol=1e-12, atol=1e-11)

    is_possible = np.isfinite(expected_scores)
    j = tree.forest.parent[rng.integers(VARIABLE_COUNT)]
    is_allowed[0, j] = False
    positive_scores = compute_reference_log_likelihoods(tree, is_allowed)
    expected_posteriors = np.exp(positive_scores[is_possible] - expected_scores[is_possible])
    actual_posteriors = np.empty((VARIABLE_COUNT, row_count))
    compute_posteriors(schedule, bits, out=actual_posteriors, start=0)
    assert_allclose(actual_posteriors[j, is_possible], expected_posteriors, rtol=1e-9, atol=1e-300)

    if is_possible.all():
        counts, _ = compute_expected_family_counts(schedule, bits, np.ones(row_count))
        assert_allclose(counts[j, :, 1].sum(), expected_posteriors.sum(), rtol=1e-9, atol=1e-300)


def build_tree_with_zeros(rng, variable_count):
    """Return a random forest in which half of the table rows are deterministic."""
    parent = np.array([rng.integers(-1, j) for j in range(variable_count)])
    positive = rng.choice([0, 1, 0.001, 0.6], size=(variable_count, 2))
    positive[parent < 0, 1] = positive[parent < 0, 0]
    with np.errstate(divide="ignore"):
        log_table = np.log(np.stack([1 - positive, positive], axis=2))
    return Tree(build_forest_from_parents(parent), log_table)


@given(seed=st.integers(0, 999))
def test_ratio_messages_with_zero_entries_match_enumeration_for_any_evidence(seed):
    variable_count = 5
    tree = build_tree_with_zeros(np.random.default_rng(seed), variable_count)
    states = np.array(list(itertools.product([0, 1], repeat=variable_count)))
    log_entries = tree.log_table[range(variable_count), states[:, tree.forest.parent], states]
    rows = np.array(list(itertools.product([0, 1, -1], repeat=variable_count)))
    is_consistent = (rows[:, None] != 1 - states).all(axis=2)
    joint = is_consistent * np.exp(log_entries.sum(axis=1))
    likelihoods = joint.sum(axis=1)
    is_possible = likelihoods > 0

    schedule = build_schedule(tree)
    bits = BitPlanes(pack_bits(np.stack([rows.T == 0, rows.T == 1])), len(rows))
    posteriors = np.empty(rows.T.shape)
    scores = compute_posteriors(schedule, bits, out=posteriors, start=0)

    assert schedule.steps[:, STEP_LOG_MESSAGE_BOUND].all()  # every step passes a ratio
    assert_allclose(np.exp(scores), likelihoods, rtol=1e-12)
    expected_posteriors = (joint @ states)[is_possible] / likelihoods[is_possible, None]
    assert_allclose(posteriors.T[is_possible], expected_posteriors, rtol=1e-12)


def test_compute_log_likelihoods_on_a_long_chain_with_zero_entries_does_not_underflow():
    variable_count = 400
    log_table = np.tile([[0, -np.inf], [np.log(0.999), np.log(0.001)]], (variable_count, 1, 1))
    log_table[0] = np.log(0.5)
    tree = Tree(build_forest_from_parents(np.arange(variable_count) - 1), log_table)
    is_observed = np.zeros((2, variable_count, variable_count), bool)
    is_observed[1] = np.eye(variable_count)  # row j observes only x_j = 1

    scores = compute_log_likelihoods(
        build_schedule(tree), BitPlanes(pack_bits(is_observed), variable_count)
    )

    assert_allclose(scores, np.log(0.5) + np.arange(variable_count) * np.log(0.001), rtol=1e-12)


@pytest.mark.parametrize("row_count", [1, 2, 3, 5, 9, 17, 33])
def test_compute_posteriors_on_few_rows_equals_the_same_rows_of_a_full_word(row_count):
    rng = np.random.default_rng(0)
    schedule = build_schedule(build_irregular_tree(rng, log_range=8, extreme_log_entry=-900))
    states = rng.integers(-1, 2, size=(VARIABLE_COUNT, 64))
    is_observed = np.stack([states == 0, states == 1])
    expected = np.empty(states.shape)
    expected_scores = compute_posteriors(
        schedule, BitPlanes(pack_bits(is_observed), 64), expected, 0
    )

    actual = np.empty((VARIABLE_COUNT, row_count))
    bits = BitPlanes(pack_bits(is_observed[..., :row_count]), row_count)
    actual_scores = compute_posteriors(schedule, bits, actual, 0)

    assert_array_equal(actual, expected[:, :row_count])
    assert_array_equal(actual_scores, expected_scores[:row_count])
