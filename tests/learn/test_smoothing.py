import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import oracle
from examples import (
    build_ladder_joint,
    build_random_model,
    compute_joint,
    draw_rows,
    generate_cases,
    get_data_path,
    load_density_table,
    mask_values,
)
from pgm_treeising import (
    PairCounts,
    TreeIsing,
    chow_liu,
    error_bound,
    local_tv,
    moment_match,
    prediction_tree,
)


@given(generate_cases(), st.sampled_from([1, 4, 50]))
def test_default_smoothing_on_small_samples_matches_formula(case, n):
    rows = case.model.sample(n, seed=0).to_numpy()
    graph = case.model.to_networkx()
    counts = n * oracle.compute_empirical_joint(rows)
    actual = compute_joint(moment_match(rows, case.model))
    diameter = max(
        max(distances.values()) for _, distances in nx.all_pairs_shortest_path_length(graph)
    )
    has_zero_count = not all(
        oracle.marginalize(counts, subset).all() for subset in [*graph.edges, *zip(graph)]
    )
    s = has_zero_count * min(1, np.sqrt(n) / max(diameter, 1))
    marginals = [
        (oracle.marginalize(counts, [u]) + s / 4) / (n + s / 2) for u in range(counts.ndim)
    ]
    for u, v in graph.edges:
        expected = oracle.marginalize(counts, [u, v]) + s / 4 * np.add.outer(
            marginals[u], marginals[v]
        )
        assert_allclose(oracle.marginalize(actual, [u, v]), expected / (n + s))


@given(generate_cases(), st.sampled_from([1, 4, 50]), st.integers(1, 4), st.booleans())
def test_default_smoothing_on_small_samples_changes_fit_within_bound(case, n, k, fields):
    rows = case.model.sample(n, seed=0)
    fits = (moment_match(rows, case.model, fields=fields, smoothing=s) for s in ("auto", 0))
    assert oracle.compute_local_tv(*map(compute_joint, fits), k) <= k / (2 * np.sqrt(n)) + k / n


@pytest.mark.parametrize("n", [30, 500])
@pytest.mark.parametrize("shape", ["chain", "star", "random"])
def test_default_smoothing_with_strong_couplings_satisfies_error_bound(shape, n):
    rng = np.random.default_rng(0)
    errors = []
    for _ in range(40):
        truth = build_random_model(60, rng, shape, strength=3, fields=1)
        errors.append(local_tv(truth, moment_match(truth.sample(n, seed=rng), truth)).value)
    assert np.quantile(errors, 0.95) < error_bound(60, n) + 1 / np.sqrt(n) + 2 / n


@pytest.mark.parametrize(("n", "max_error"), [(100, 0.12), (500, 0.05)])
def test_default_smoothing_on_long_strong_chain_has_lower_error_than_one_pseudo_row(n, max_error):
    truth = TreeIsing.from_correlations({(j, j + 1): 0.9999 for j in range(999)})
    fits = [moment_match(truth.sample(n, seed=seed), truth) for seed in range(10)]
    assert np.mean([local_tv(truth, fit).value for fit in fits]) < max_error
    assert local_tv(truth, moment_match(truth.sample(n, seed=0), truth, smoothing=1)).value > 0.35


def test_default_smoothing_on_100_sparse_rows_keeps_test_likelihood():
    model = chow_liu(load_density_table("bbc", "train")[:100])
    assert model.log_prob(load_density_table("bbc", "test")).mean() > -355


def test_default_smoothing_with_unobserved_word_leaves_neighbor_unchanged():
    words = pd.read_csv(get_data_path("tables/20news_w100.csv.gz")).copy().assign(new=0)
    model = chow_liu(words, required=[("new", "disease")])
    assert model.query(["disease"], {"new": 1}).values[1] == pytest.approx(0.012, abs=5e-4)


@pytest.mark.parametrize("constant", [0, 1])
@pytest.mark.parametrize("missing_rate", [0, 0.3])
@pytest.mark.parametrize("fit_model", [chow_liu, lambda rows: prediction_tree(rows, seed=0)])
def test_default_smoothing_with_unobserved_state_leaves_other_means_unchanged(
    fit_model, missing_rate, constant
):
    rng = np.random.default_rng(0)
    values = draw_rows(build_ladder_joint(), 8000, rng) & (rng.random((8000, 1)) < 0.4)
    model = fit_model(mask_values(pd.DataFrame(values).assign(new=constant), missing_rate, rng))
    mean_changes = model.condition({"new": 1 - constant}).means() - model.means()
    assert mean_changes.drop("new").abs().max() < 0.01


@pytest.mark.parametrize("fit_model", [chow_liu, lambda rows: moment_match(rows, [("a", "b")])])
def test_default_smoothing_with_rare_columns_never_observed_together_keeps_independence(fit_model):
    answers = [1] * 50 + [0] * 950
    missing_values = [None] * 1000
    model = fit_model(pd.DataFrame({"a": answers + missing_values, "b": missing_values + answers}))
    assert model.query(["b"], {"a": 1}).values[1] == pytest.approx(0.05, abs=0.002)


INDEPENDENT_ROWS = pd.DataFrame(np.random.default_rng(0).integers(2, size=(1000, 20))).assign(
    never=0
)


@pytest.mark.parametrize("scale", [1e-200, 1e-3, 0.5, 7.5, 1000.5])
def test_chow_liu_with_equal_fractional_weights_equals_unweighted_fit(scale):
    weighted = chow_liu(INDEPENDENT_ROWS, weights=np.full(1000, scale), penalty="bic")
    assert weighted.edges == chow_liu(INDEPENDENT_ROWS, penalty="bic").edges
    assert_allclose(
        weighted.log_prob(1 - INDEPENDENT_ROWS),
        chow_liu(INDEPENDENT_ROWS, penalty="bic").log_prob(1 - INDEPENDENT_ROWS),
    )


@pytest.mark.parametrize("missing_rate", [0, 0.1])
def test_chow_liu_with_sampling_weights_is_invariant_to_their_scale(missing_rate):
    rng = np.random.default_rng(1)
    rows = mask_values(INDEPENDENT_ROWS, missing_rate, rng)
    weights = rng.lognormal(size=1000)
    small, large = (chow_liu(rows, weights=weights * scale, penalty="bic") for scale in (1e-4, 1e4))
    assert small.edges == large.edges
    assert len(small.edges) <= 4
    assert_allclose(
        small.log_prob(1 - INDEPENDENT_ROWS), large.log_prob(1 - INDEPENDENT_ROWS), rtol=1e-4
    )


def test_pair_counts_with_one_fractional_chunk_use_sampling_weights():
    weights = np.r_[np.full(500, 40.0), np.full(500, 40.5)]
    chunks = (
        PairCounts(INDEPENDENT_ROWS[i : i + 500], weights=weights[i : i + 500]) for i in (0, 500)
    )
    expected = chow_liu(INDEPENDENT_ROWS, weights=weights, penalty="bic")
    assert chow_liu(sum(chunks), penalty="bic").edges == expected.edges
    assert len(expected.edges) <= 4


def test_default_smoothing_with_mar_values_keeps_unobserved_state_uninformative():
    truth = TreeIsing({("a", "b"): 1.0}, states=(0, 1))
    rows = truth.sample(5000, seed=0).assign(new=0)
    rows["b"] = rows["b"].mask((rows["a"] == 0) & (rows.index % 10 > 0))
    model = moment_match(rows, [("a", "b"), ("b", "new")])
    assert model.query(["b"], {"new": 1}).values[1] == pytest.approx(0.5, abs=0.03)


def test_chow_liu_with_rounding_errors_in_frequency_weights_equals_exact_fit():
    rows = pd.DataFrame({"a": [0, 0, 1], "b": [0, 1, 1]})
    counts = np.array([5700, 2900, 1400])
    rounded = counts / counts.sum() * counts.sum()
    assert (rounded % 1).any()
    assert chow_liu(rows, weights=rounded) == chow_liu(rows, weights=counts)
