import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from pgm_treeising.core.domain_wall import DomainWallEncoding
from pgm_treeising.core.inference.mixture_queries import score_mixture
from pgm_treeising.data import Samples
from pgm_treeising.labels import Labels
from pgm_treeising.learn.tree_mixture import MixtureOptions, fit_mixture
from pgm_treeising.parallel import ParallelExecutor
from pgm_treeising_adapters.sklearn import TreeIsingDensity

pytestmark = pytest.mark.filterwarnings("error")

CARDINALITIES = (3, 2, 5, 4, 3)
ENCODING = DomainWallEncoding(CARDINALITIES)
ALL_CODES = np.array(list(itertools.product(*map(range, CARDINALITIES))), np.int8).T
MISSING = -1


def draw_class_codes(row_count, missing_rate=0.0):
    """Return (variable_count, row_count) state indices from three latent classes."""
    rng = np.random.default_rng(0)
    classes = rng.choice(3, row_count, p=[0.5, 0.3, 0.2])
    codes = []
    for cardinality in CARDINALITIES:
        modes = rng.permutation(cardinality)[classes % cardinality]
        noise = rng.integers(cardinality, size=row_count)
        codes.append(np.where(rng.random(row_count) < 0.6, modes, noise))
    is_missing = rng.random((len(CARDINALITIES), row_count)) < missing_rate
    return np.where(is_missing, MISSING, codes).astype(np.int8)


def draw_dependent_codes(row_count):
    """Return codes in which variable 2 is above 1 mostly when variable 0 is above 0."""
    rng = np.random.default_rng(0)
    codes = np.array([rng.integers(count, size=row_count) for count in CARDINALITIES], np.int8)
    is_high = (codes[0] > 0) ^ (rng.random(row_count) < 0.1)
    codes[2] = np.where(is_high, rng.integers(2, 5, row_count), rng.integers(0, 2, row_count))
    return codes


def fit_codes(codes, component_count, forest=None, smoothing="auto", weights=None):
    spin_count = ENCODING.offsets[-1]
    labels = Labels(range(spin_count), [(0, 1)] * spin_count)
    samples = Samples(labels, ENCODING.encode(codes), weights, categorical_encoding=ENCODING)
    options = MixtureOptions(component_count, smoothing)
    return fit_mixture(samples, options, forest, None, ParallelExecutor(1, False)).mixture


def score_codes(mixture, codes):
    return score_mixture(mixture, ENCODING.encode(codes))


def compute_marginal(mixture, variable):
    return np.bincount(ALL_CODES[variable], np.exp(score_codes(mixture, ALL_CODES)))


def run_polytomous_em(codes, class_count, pseudo_row_count):
    """Return the log-probability of every complete row, after the best of several EM runs."""
    rng = np.random.default_rng(0)
    indicators = [code[:, None] == np.arange(count) for code, count in zip(codes, CARDINALITIES)]
    results = []
    for _ in range(2):
        posteriors = rng.dirichlet(np.ones(class_count), codes.shape[1])
        for _ in range(400):
            sizes = posteriors.sum(axis=0) + pseudo_row_count
            log_weights = np.log(sizes / sizes.sum())
            log_profiles = []
            for indicator in indicators:
                counts = indicator.T @ posteriors + pseudo_row_count / indicator.shape[1]
                log_profiles.append(np.log(counts / counts.sum(axis=0)))
            log_joint = log_weights + sum(map(np.matmul, indicators, log_profiles))
            posteriors = softmax(log_joint, axis=1)
        log_prior = log_weights + sum(profile.mean(axis=0) for profile in log_profiles)
        objective = logsumexp(log_joint, axis=1).sum() + pseudo_row_count * log_prior.sum()
        log_table = log_weights + sum(map(np.ndarray.__getitem__, log_profiles, ALL_CODES))
        results.append((objective, logsumexp(log_table, axis=1)))
    return max(results, key=lambda result: result[0])[1]


@pytest.mark.parametrize(
    ("class_count", "smoothing", "missing_rate"),
    [(1, 0, 0.2), (1, 30, 0.0), (2, 0, 0.0), (3, 0, 0.2), (3, 30, 0.2)],
)
def test_fit_mixture_with_only_chains_matches_polytomous_em(class_count, smoothing, missing_rate):
    codes = draw_class_codes(1500, missing_rate)
    mixture = fit_codes(codes, class_count, ENCODING.forest, smoothing)
    expected = run_polytomous_em(codes, class_count, smoothing / class_count)
    assert_allclose(score_codes(mixture, ALL_CODES), expected, atol=5e-3)


@pytest.mark.parametrize("class_count", [1, 4])
def test_fit_mixture_with_learned_edges_gives_invalid_rows_probability_zero(class_count):
    mixture = fit_codes(draw_dependent_codes(300), class_count)
    is_impossible = ENCODING.find_impossible_entries(mixture.parent)
    assert is_impossible.sum() == class_count * len(ENCODING.forest.edges)
    assert_array_equal(np.isneginf(mixture.log_table), is_impossible)
    assert logsumexp(score_codes(mixture, ALL_CODES)) == pytest.approx(0, abs=1e-12)


def test_fit_mixture_with_one_class_learns_only_the_true_edge_and_its_smoothed_counts():
    codes = draw_dependent_codes(1000)
    mixture = fit_codes(codes, 1, smoothing=50)
    edges = {frozenset(edge) for edge in mixture.get_tree(0).forest.edges.tolist()}
    chain_edges = set(map(frozenset, ENCODING.forest.edges.tolist()))
    assert edges == chain_edges | {frozenset([0, ENCODING.offsets[2] + 1])}

    # The edge enters the chain of variable 2 at its second spin, which reverses one chain edge.
    expected = (np.bincount(codes[2]) + 50 / 5) / 1050
    assert_allclose(compute_marginal(mixture, 2), expected, atol=1e-6)


def test_fit_mixture_on_conditionally_independent_variables_adds_no_edges():
    mixture = fit_codes(draw_class_codes(1500), 3)
    assert_array_equal((mixture.parent >= 0).sum(axis=1), len(ENCODING.forest.edges))


@pytest.mark.parametrize("class_count", [1, 3])
@pytest.mark.parametrize("forest", [None, ENCODING.forest], ids=["learned", "chains"])
def test_fit_mixture_with_never_observed_variable_leaves_it_uniform(class_count, forest):
    codes = draw_class_codes(500)
    codes[2] = MISSING
    assert_allclose(compute_marginal(fit_codes(codes, class_count, forest), 2), 1 / 5, atol=1e-3)


@pytest.mark.parametrize("absent_state", [0, 2, 4])
@pytest.mark.parametrize("class_count", [1, 3])
def test_fit_mixture_with_absent_state_gives_it_its_share_of_a_pseudo_row(
    class_count, absent_state
):
    codes = draw_class_codes(500)
    codes = codes[:, codes[2] != absent_state]
    marginal = compute_marginal(fit_codes(codes, class_count), 2)
    assert marginal[absent_state] == pytest.approx(1 / 5 / (codes.shape[1] + 1), rel=0.01)


def test_fit_mixture_with_frequency_weights_matches_repeated_rows():
    codes = draw_class_codes(300, 0.1)
    weights = np.random.default_rng(0).integers(1, 4, 300)
    weighted = fit_codes(codes, 2, ENCODING.forest, weights=weights.astype(float))
    repeated = fit_codes(codes.repeat(weights, axis=1), 2, ENCODING.forest)
    assert_allclose(score_codes(weighted, ALL_CODES), score_codes(repeated, ALL_CODES))


def test_bic_without_edges_counts_parameters_of_polytomous_model_and_selects_three_classes():
    rows = pd.DataFrame(draw_class_codes(1500).T).astype("category")
    criteria = {}
    for class_count in range(1, 5):
        model = TreeIsingDensity(components=class_count, tree=[]).fit(rows).model_
        parameter_count = class_count * (2 + 1 + 4 + 3 + 2) + class_count - 1
        expected = parameter_count * np.log(1500) - 2 * model.log_prob(rows).sum()
        criteria[class_count] = model.bic(rows)
        assert criteria[class_count] == pytest.approx(expected)
    assert min(criteria, key=criteria.get) == 3
