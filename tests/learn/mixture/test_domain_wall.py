"""Ensembles over the spins of categorical variables, against enumeration."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pgm_treeising.core.bit_planes import enumerate_assignments
from pgm_treeising.core.domain_wall import DomainWallEncoding
from pgm_treeising.core.inference.mixture_queries import score_mixture
from pgm_treeising.data import Samples
from pgm_treeising.data.state_order import find_state_orders
from pgm_treeising.labels import Labels
from pgm_treeising.learn.tree_mixture import MixtureOptions, fit_mixture
from pgm_treeising.parallel import ParallelExecutor

EXECUTOR = ParallelExecutor(1, show_progress=False)
CARDINALITIES = st.lists(st.integers(2, 4), min_size=1, max_size=4).map(tuple)


def enumerate_codes(cardinalities):
    return np.array(list(itertools.product(*map(range, cardinalities))), np.int8).T


def fit_ensemble(codes, encoding, forest=None):
    spin_count = encoding.offsets[-1]
    labels = Labels(range(spin_count), [(0, 1)] * spin_count)
    samples = Samples(labels, encoding.encode(codes), categorical_encoding=encoding)
    return fit_mixture(samples, MixtureOptions(), forest, 0, EXECUTOR).mixture


def compute_joint(mixture, encoding):
    bits = encoding.encode(enumerate_codes(encoding.cardinalities))
    return np.exp(score_mixture(mixture, bits)).reshape(encoding.cardinalities)


@given(CARDINALITIES)
def test_decode_after_encode_returns_every_joint_state(cardinalities):
    encoding = DomainWallEncoding(cardinalities)
    codes = enumerate_codes(cardinalities)
    bits = encoding.encode(codes)
    assert_array_equal(encoding.decode(bits.planes[1], bits.row_count), codes)


@settings(max_examples=15)
@given(CARDINALITIES, st.sampled_from([3, 40, 400]), st.booleans(), st.integers(0, 2**32))
def test_fit_mixture_gives_positive_probability_to_exactly_the_valid_rows(
    cardinalities, row_count, has_edges, seed
):
    rng = np.random.default_rng(seed)
    shared_states = rng.integers(3, size=row_count) + rng.integers(2, size=(4, row_count))
    codes = np.array([row % count for row, count in zip(shared_states, cardinalities)], np.int8)
    codes[:, 1:][rng.random(codes[:, 1:].shape) < rng.choice([0, 0.3])] = -1
    encoding = DomainWallEncoding(cardinalities)
    mixture = fit_ensemble(codes, encoding, None if has_edges else encoding.forest)

    joint = compute_joint(mixture, encoding)
    assert joint.min() > 0
    assert joint.sum() == pytest.approx(1, abs=1e-12)
    spin_count = encoding.offsets[-1]
    spin_scores = score_mixture(mixture, enumerate_assignments(spin_count, spin_count))
    assert np.isfinite(spin_scores).sum() == joint.size


def test_fit_mixture_with_missing_values_recovers_joint_that_is_no_tree_of_spins():
    rng = np.random.default_rng(0)
    expected = np.eye(4) * 0.15 + 0.025
    codes = np.array(np.divmod(rng.choice(16, 8000, p=expected.ravel()), 4), np.int8)
    codes[rng.random(codes.shape) < 0.2] = -1
    encoding = DomainWallEncoding((4, 4))
    assert_allclose(compute_joint(fit_ensemble(codes, encoding), encoding), expected, atol=0.02)


def test_fit_mixture_with_unobserved_variable_leaves_it_uniform_and_independent():
    codes = np.random.default_rng(0).integers(3, size=(3, 200), dtype=np.int8)
    codes[1] = -1
    encoding = DomainWallEncoding((3, 4, 3))
    joint = compute_joint(fit_ensemble(codes, encoding), encoding)
    assert_allclose(joint / joint.sum(axis=1, keepdims=True), 1 / 4)


@pytest.mark.parametrize(("strength", "is_reordered"), [(0.8, True), (0.0, False)])
def test_find_state_orders_moves_middle_state_to_an_end_only_if_it_matters(strength, is_reordered):
    rng = np.random.default_rng(0)
    states = rng.integers(5, size=1000)
    indicator = rng.random(1000) < 0.1 + strength * (states == 2)
    order, _ = find_state_orders(np.array([states, indicator], np.int8), [5, 2], None, EXECUTOR)
    assert sorted(order) == list(range(5))
    assert (2 in order[[0, -1]]) == is_reordered
