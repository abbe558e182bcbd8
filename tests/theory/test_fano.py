from itertools import combinations

import numpy as np
import pytest
from scipy.stats import binom

from examples import build_abc_model, build_grid_network
from pgm_treeising import TreeIsing, fano, kl_divergence, local_tv


def get_edge_correlations(model):
    """Return the correlation on each edge of a zero-field model."""
    return np.tanh(list(model.couplings.values()))


def test_weak_edge_chains_have_separation_half_eta():
    family = fano.weak_edge_chains(p=8, eta=0.05)
    assert len(family) == 8
    assert get_edge_correlations(family[0]) == pytest.approx([0.05] * 7)
    assert get_edge_correlations(family[2]) == pytest.approx([0.1, 0.05, *[0.1] * 5])
    distances = [local_tv(p, q).value for p, q in combinations(family, 2)]
    assert distances == pytest.approx([0.025] * 28)
    assert kl_divergence(family[1], family[2]) == pytest.approx(0.002515, abs=1e-6)


@pytest.mark.parametrize(("k", "expected"), [(2, 0.0250), (4, 0.0187), (8, 0.0137)])
def test_two_point_chains_have_separation_below_eta(k, expected):
    p, q = fano.two_point_chains(p=12, k=k, eta=0.1)
    assert local_tv(p, q, k).value == pytest.approx(expected, abs=6e-5)


@pytest.mark.parametrize("k", [2, 3, 6])
def test_single_edge_chains_have_separation_two_eta(k):
    for p, q in combinations(fano.single_edge_chains(p=6, eta=0.05), 2):
        assert local_tv(p, q, k).value == pytest.approx(0.1)
        assert kl_divergence(p, q) == pytest.approx(0.2 * np.arctanh(0.2))


@pytest.mark.parametrize(("k", "eta"), [(2, 0.16), (5, 0.01), (10, 0.16)])
def test_packing_chains_distances_match_binomial_closed_forms(k, eta):
    rho = 6 * eta / np.sqrt(k - 1)
    for p, q in combinations(fano.packing_chains(k + 1, k, eta, seed=0), 2):
        flip_count = np.count_nonzero(
            abs(get_edge_correlations(p) - get_edge_correlations(q)) > rho
        )
        pmf_p = binom.pmf(range(flip_count + 1), flip_count, (1 + rho) / 2)
        pmf_q = binom.pmf(range(flip_count + 1), flip_count, (1 - rho) / 2)
        actual = local_tv(p, q, k).value
        assert actual >= 2 * eta
        assert actual == pytest.approx(abs(pmf_p - pmf_q).sum() / 2)
        assert kl_divergence(p, q) == pytest.approx(2 * flip_count * rho * np.arctanh(rho))


@pytest.mark.parametrize("code_length", [16, 17, 45])
def test_packing_chains_by_default_meet_gilbert_varshamov_bound(code_length):
    family = fano.packing_chains(p=code_length + 1, k=code_length + 1, eta=0.1, seed=0)
    signs = np.sign([get_edge_correlations(model) for model in family])
    assert np.log(len(signs)) >= code_length / 8
    hamming_distances = (code_length - signs @ signs.T) / 2
    assert hamming_distances[np.triu_indices(len(signs), k=1)].min() >= code_length / 4


# The Hamming, Reed-Muller and shortened quadratic-residue codes have these optimal distances.
@pytest.mark.parametrize(
    ("code_length", "size", "expected_distance"), [(7, 16, 3), (16, 32, 8), (16, 256, 5)]
)
def test_packing_chains_for_small_k_reach_distance_of_best_linear_code(
    code_length, size, expected_distance
):
    k = code_length + 1
    family = fano.packing_chains(k, k, eta=0.1, size=size, seed=0)
    signs = np.sign([get_edge_correlations(model) for model in family])
    hamming_distances = (code_length - signs @ signs.T) / 2
    assert hamming_distances[np.triu_indices(size, k=1)].min() == expected_distance


@pytest.mark.parametrize(
    ("family", "delta", "expected_samples"),
    [
        (fano.single_edge_chains(8, 0.05), 0.25, 46.467),
        (fano.single_edge_chains(101, 0.05), 0.05, 207.439),
        ([TreeIsing.from_correlations({(0, 1): mu}) for mu in (0.1, -0.1)], 0.05, 132.057),
        (fano.single_edge_chains(8, 0.05), 0.9, 0),
    ],
)
def test_lower_bound_matches_reference_values(family, delta, expected_samples):
    assert fano.lower_bound(family, delta=delta) == pytest.approx((0.1, expected_samples), abs=1e-3)


def test_lower_bound_on_ternary_networks_matches_two_point_formula():
    p = build_grid_network(2, np.random.default_rng(0), states=3)
    q = build_grid_network(2, np.random.default_rng(1), states=3)
    expected_samples = 0.9 * np.log(19) / min(kl_divergence(p, q), kl_divergence(q, p))
    assert fano.lower_bound([p, q]) == pytest.approx((local_tv(p, q).value, expected_samples))
    assert fano.lower_bound([p, q, p]) == (0, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fano.weak_edge_chains(8, 0.6), r"eta must lie in \(0, 0.5\)"),
        (lambda: fano.single_edge_chains(8, 0.25), r"\(0, 0.25\)"),
        (lambda: fano.packing_chains(8, 4, 0.2), r"\(0, 0.1667\)"),
        (lambda: fano.two_point_chains(5, 4, 0.1), "at least 6"),
        (lambda: fano.packing_chains(200, 200, 0.1), "too large to list"),
        (lambda: fano.single_edge_chains(10**6, 0.1), "too large to list"),
        (lambda: fano.packing_chains(3, 3, 0.1, size=5), r"size must lie in \[2, 4\]"),
        (lambda: fano.lower_bound([build_abc_model()]), "at least 2"),
        (lambda: fano.lower_bound([build_abc_model()] * 2, delta=0), r"\(0, 1\)"),
        (lambda: fano.lower_bound([build_abc_model()] * 5000), "max_work"),
    ],
)
def test_fano_functions_with_invalid_input_raise_descriptive_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("p", [8, 40])
def test_lower_bound_on_weak_edge_chains_at_four_eta_scales_with_log_p(p):
    separation, samples = fano.lower_bound(fano.weak_edge_chains(p, 4 * 0.01))
    assert separation == pytest.approx(2 * 0.01)
    assert 0.025 < samples / (np.log(p) / 0.01**2) < 0.045
