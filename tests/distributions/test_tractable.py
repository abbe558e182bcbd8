"""The methods that process tables: `log_prob`, `posteriors`, `impute` and `sample`."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pgmpy.inference import VariableElimination
from scipy.special import logsumexp
from scipy.stats import chisquare

import oracle
from examples import (
    build_abc_model,
    build_markov_network,
    build_random_model,
    build_star_model,
    enumerate_rows,
    generate_cases,
    generate_mixtures,
    generate_parameters,
    mask_values,
)
from pgm_treeising import TreeIsing, TreeMixture


def match_assignments(rows, assignments):
    """Return the (rows, assignments) mask of where an assignment agrees with observed values."""
    return (np.isnan(rows[:, None]) | (rows[:, None] == assignments)).all(axis=2)


@st.composite
def draw_extreme_parameters(draw):
    magnitude = draw(st.sampled_from([30.0, 2000.0]))
    return draw(generate_parameters(5, largest=magnitude))


@given(generate_cases())
def test_log_prob_posteriors_and_impute_for_every_missingness_pattern_equal_enumeration(case):
    model, joint = case
    rows = enumerate_rows(joint.ndim)
    assignments = enumerate_rows(joint.ndim, (0, 1))
    weights = match_assignments(rows, assignments) * joint.ravel()
    assert_allclose(np.exp(model.log_prob(rows)), weights.sum(axis=1), rtol=1e-10)

    is_possible = weights.any(axis=1)
    rows = rows[is_possible]
    weights = weights[is_possible]
    expected_posteriors = weights @ assignments / weights.sum(axis=1)[:, None]
    assert_allclose(model.posteriors(rows), expected_posteriors, rtol=1e-10)

    imputed = model.impute(rows)
    is_observed = ~np.isnan(rows)
    assert_array_equal(imputed[is_observed], rows[is_observed])
    assert_allclose(joint[*imputed.astype(int).T], weights.max(axis=1), rtol=1e-10)


@given(draw_extreme_parameters())
def test_log_prob_and_posteriors_with_extreme_parameters_keep_relative_precision(parameters):
    couplings, fields = parameters
    model = TreeIsing(couplings, fields=fields, states=(0, 1))
    energy = oracle.compute_ising_energy(5, couplings, fields).ravel()
    rows = enumerate_rows(5)
    assignments = enumerate_rows(5, (0, 1))
    log_weights = np.where(
        match_assignments(rows, assignments), energy - logsumexp(energy), -np.inf
    )
    expected_log_prob = logsumexp(log_weights, axis=1)
    assert_allclose(model.log_prob(rows), expected_log_prob, atol=1e-10)
    expected_posteriors = np.exp(log_weights - expected_log_prob[:, None]) @ assignments
    assert_allclose(model.posteriors(rows), expected_posteriors, rtol=1e-9, atol=1e-300)


@pytest.mark.parametrize("shape", ["chain", "star", "random"])
def test_posteriors_with_missing_values_equal_pgmpy(shape):
    rng = np.random.default_rng(0)
    model = build_random_model(25, rng, shape)
    rows = mask_values(model.sample(3, seed=0), 0.5, rng)
    engine = VariableElimination(model.to_bayesian_network())
    for (_, row), actual in zip(rows.iterrows(), model.posteriors(rows).to_numpy()):
        evidence = row.dropna().astype(int).to_dict()
        for v in row.index[row.isna()]:
            assert actual[v] == pytest.approx(engine.query([v], evidence).values[1])


def test_posteriors_with_duplicate_index_and_reordered_columns_keeps_rows_separate():
    rows = pd.DataFrame({"C": [1, 0], "A": [None, 1], "B": [None, None]}, index=["x", "x"])
    actual = build_abc_model().posteriors(rows)
    assert list(actual.index) == ["x", "x"]
    assert list(actual.columns) == ["A", "B", "C"]
    assert_allclose(actual, [[0.540984, 0.806557, 1], [1, 0.8, 0]], atol=1e-6)


@given(generate_cases() | generate_mixtures())
def test_posteriors_with_leave_out_equal_enumeration_given_other_values(case):
    rows = enumerate_rows(case.joint.ndim)[::3]
    rows = rows[case.model.log_prob(rows) > -np.inf]
    for row, actual in zip(rows, case.model.posteriors(rows, leave_out=True)):
        for j in range(len(row)):
            evidence = {
                v: int(value) for v, value in enumerate(row) if v != j and not np.isnan(value)
            }
            marginal = oracle.marginalize(oracle.apply_evidence(case.joint, evidence), [j])
            assert actual[j] == pytest.approx(marginal[1] / marginal.sum(), rel=1e-9)


def test_posteriors_with_leave_out_and_overflowing_odds_equal_those_without_the_column():
    biased_star = build_star_model(900, 0.1).condition(None, {"hub": (1, 3)})
    model = TreeMixture([build_star_model(900, 0.9), biased_star])
    rows = mask_values(model.sample(1500, seed=0), 0.2, np.random.default_rng(0))
    actual = model.posteriors(rows, leave_out=True)
    for name in ("hub", 7):
        expected = model.posteriors(rows.drop(columns=name))
        assert_allclose(actual[name], expected[name], rtol=1e-9)


def test_impute_with_conflicting_marginal_modes_returns_joint_mode():
    model = TreeIsing.from_pgmpy(build_markov_network([("ab", [[0, 4], [3, 3]])]))
    assert model.impute(np.full((1, 2), np.nan)).tolist() == [[0, 1]]


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_posteriors_log_prob_and_impute_on_large_star_do_not_underflow(is_shuffled):
    model = build_star_model(701)
    leaf_values = np.arange(701) <= 350
    if is_shuffled:
        leaf_values = np.random.default_rng(0).permutation(leaf_values)
    row = np.r_[np.nan, leaf_values][None]
    assert model.posteriors(row)[0, 0] == pytest.approx(0.9)
    assert model.log_prob(row)[0] == pytest.approx(-843.474110, abs=1e-6)
    assert model.impute(row)[0, 0] == 1


def test_posteriors_with_thousands_of_unobserved_neighbors_equal_closed_form():
    leaves = range(4001)
    correlations = {}
    for leaf in leaves:
        correlations["hub", ("middle", leaf)] = 0.9
        correlations[("middle", leaf), leaf] = 0.9
    model = TreeIsing.from_correlations(correlations, states=(0, 1))
    row = pd.DataFrame([[int(leaf <= 2000) for leaf in leaves]])
    assert model.posteriors(row)["hub"].item() == pytest.approx((1 + 0.81) / 2)


def test_posteriors_and_impute_with_impossible_row_raise_with_its_label():
    model = TreeIsing.from_correlations({("a", "b"): 1}, states=(0, 1))
    rows = pd.DataFrame({"a": [1, 1], "b": [1, 0]}, index=["valid", "invalid"])
    assert model.log_prob(rows).tolist() == [pytest.approx(np.log(0.5)), -np.inf]
    for method in (model.posteriors, model.impute):
        with pytest.raises(ValueError, match="row 'invalid' .* impossible"):
            method(rows)


@given(generate_cases())
def test_sample_frequencies_match_joint_within_sampling_error(case):
    model, expected = case
    sample_count = 40_001
    actual = oracle.compute_empirical_joint(model.sample(sample_count, seed=1).to_numpy())
    standard_errors = np.sqrt(expected * abs(1 - expected) / sample_count)
    assert not actual[expected == 0].any()
    assert (abs(actual - expected) <= 5.5 * standard_errors + 1e-4).all()


def test_sample_with_evidence_matches_posterior_and_preserves_global_random_state():
    _, initial_key, *_ = np.random.get_state()  # noqa: NPY002
    rows = build_abc_model().sample(1_000_000, evidence={"C": 1}, seed=0)
    _, final_key, *_ = np.random.get_state()  # noqa: NPY002
    posterior = np.array([0.183607, 0.275410, 0.009836, 0.531148])
    actual_counts = np.bincount(2 * rows["A"] + rows["B"])
    expected_counts = len(rows) * posterior / posterior.sum()
    assert len(rows) == 1_000_000
    assert rows["C"].all()
    assert chisquare(actual_counts, expected_counts).pvalue > 0.01
    assert_array_equal(final_key, initial_key)


def test_sample_rows_are_uncorrelated_at_word_and_block_lags():
    model = TreeIsing({}, fields=dict.fromkeys(range(50), 0.0))
    spins = model.sample(20_000, seed=0).to_numpy(float)
    for lag in (1, 2, 64, 2048):
        assert abs(spins[lag:].T @ spins[:-lag]).max() < 5 * np.sqrt(20_000)


def test_sample_posteriors_impute_and_log_prob_are_independent_of_n_jobs():
    rng = np.random.default_rng(0)
    model = build_random_model(300, rng)
    rows = model.sample(20_001, seed=5, n_jobs=1)
    assert rows.equals(model.sample(20_001, seed=5, n_jobs=3))
    assert not rows.equals(model.sample(20_001, seed=6))
    rows = mask_values(rows, 0.3, rng)
    for method in (model.posteriors, model.impute, model.log_prob):
        with ThreadPoolExecutor(3) as pool:
            futures = [pool.submit(method, rows, n_jobs=n_jobs) for n_jobs in (1, 2, 3)]
        expected, *parallel_results = (future.result() for future in futures)
        assert all(expected.equals(actual) for actual in parallel_results)


def test_log_prob_on_large_table_uses_constant_extra_memory():
    model = build_random_model(200, np.random.default_rng(0))
    rows = np.broadcast_to(np.ones(200, np.int8), (2_000_000, 200))
    model.log_prob(rows[:100])  # compiles the kernels
    tracemalloc.start()
    result = model.log_prob(rows, n_jobs=1)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < result.nbytes + 30e6


def test_posteriors_impute_and_log_prob_with_zero_rows_return_empty_results():
    model = build_abc_model()
    rows = model.sample(0)
    assert rows.shape == (0, 3)
    assert model.posteriors(rows).shape == (0, 3)
    assert model.impute(rows).shape == (0, 3)
    assert model.log_prob(rows).empty


def test_log_prob_on_long_chain_of_rare_states_does_not_underflow():
    """Each observed value contributes −30 nats, so the running product must be rescaled."""
    model = TreeIsing({(j, j + 1): 0.0 for j in range(399)}, fields=dict.fromkeys(range(400), -15))
    row = np.r_[np.nan, np.ones(399)][None]
    assert model.log_prob(row)[0] == pytest.approx(-399 * np.logaddexp(0, 30), rel=1e-13)
