from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from examples import build_abc_model, build_random_model
from pgm_treeising import TreeIsing, identity_test, uniformity_test


def test_identity_test_statistic_matches_formula():
    model = build_random_model(6, np.random.default_rng(0))
    rows = model.sample(300, seed=0)
    spins = 2.0 * rows - 1
    correlations = model.correlations()
    pairs = list(combinations(range(6), 2))
    sample_moments = np.r_[spins.mean(), [(spins[u] * spins[v]).mean() for u, v in pairs]]
    null_moments = np.r_[model.means(), [correlations.loc[pair] for pair in pairs]]
    expected = 300 * ((sample_moments - null_moments) ** 2 / (1 - null_moments**2)).sum()
    statistic, pvalue = identity_test(rows, model, seed=0)
    assert statistic == pytest.approx(expected)
    assert pvalue == identity_test(rows, model.to_bayesian_network(), seed=0, n_jobs=1).pvalue


@pytest.mark.parametrize(("row_count", "strength"), [(3, 0.5), (40, 2.5), (500, 0.0)])
def test_identity_test_under_null_controls_type_one_error(row_count, strength):
    rng = np.random.default_rng(0)
    model = build_random_model(8, rng, strength=strength, fields=strength)
    rejection_count = 0
    for _ in range(200):
        result = identity_test(model.sample(row_count, seed=rng), model, seed=rng, simulations=39)
        rejection_count += result.pvalue <= 0.1
    assert rejection_count <= binom.ppf(0.99, 200, 0.1)


def test_uniformity_test_with_one_coupling_rejects_and_reports_pair():
    source = TreeIsing({(3, 7): 0.2}, variables=range(12))
    detections = []
    for seed in range(60):
        result = uniformity_test(source.sample(500, seed=seed), seed=seed, simulations=99)
        detections.append(result.pvalue <= 0.05 and result.variables == (3, 7))
    assert np.mean(detections) > 0.65


def test_uniformity_test_with_many_weak_couplings_rejects():
    source = TreeIsing({(j, j + 1): 0.07 for j in range(39)})
    assert uniformity_test(source.sample(1000, seed=0), seed=0).pvalue < 0.01


def test_identity_test_with_deterministic_edge_rejects_on_one_violation():
    model = TreeIsing.from_correlations({("a", "b"): 1.0, ("b", "c"): 0.3})
    rows = model.sample(5000, seed=0)
    assert identity_test(rows, model, seed=0).pvalue > 0.05
    rows.loc[0, "a"] *= -1
    result = identity_test(rows, model, seed=0)
    assert result.pvalue < 1e-9
    assert result.variables == ("a", "b")


def test_uniformity_test_on_constant_column_returns_binomial_pvalue():
    result = uniformity_test(pd.DataFrame({"x": ["red"] * 20}), seed=0)
    assert result.pvalue == pytest.approx(4 * 0.5**20)


def test_identity_test_with_missing_value_raises():
    with pytest.raises(ValueError, match="missing value"):
        identity_test(np.array([[0, 1, np.nan]]), build_abc_model())


def test_identity_test_with_table_as_model_recommends_two_sample_test():
    rows = build_abc_model().sample(300, seed=0)
    with pytest.raises(TypeError, match="two_sample_test"):
        identity_test(rows, rows)


def test_uniformity_test_above_variable_limit_raises_even_for_one_simulation():
    with pytest.raises(ValueError, match="limit is 3,000 variables"):
        uniformity_test(np.eye(2, 100_000, dtype=bool), simulations=1)
