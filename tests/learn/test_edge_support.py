from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from scipy.stats.contingency import odds_ratio

from examples import mask_values
from pgm_treeising import TreeIsing, chow_liu, edge_support, plot
from pgm_treeising.learn.mixture.bootstrap import BootstrapFitter

TRUTH = TreeIsing({("a", "b"): 1.0, ("b", "c"): -0.5}, variables=list("abcd"), states=(0, 1))
ROWS = TRUTH.sample(1500, seed=0)


def test_edge_support_on_complete_rows_matches_explicit_bootstrap():
    actual = edge_support(ROWS, resamples=600, seed=0).set_index(["u", "v"])
    fits = [
        chow_liu(ROWS.sample(frac=1, replace=True, random_state=i)).couplings for i in range(600)
    ]
    assert actual["support"].sum() == pytest.approx(3)
    for edge, row in actual.iterrows():
        couplings = [fit[edge] for fit in fits if edge in fit]
        assert row["support"] == pytest.approx(len(couplings) / 600, abs=0.08)
        if row["support"] == 1:
            tail = 0.025 / 6
            expected = np.quantile(couplings, [tail, 1 - tail])
            assert list(row)[1:] == pytest.approx(expected, abs=0.03)


def test_edge_support_honors_weights_missing_values_and_constraints_for_any_n_jobs():
    patterns = ROWS.value_counts().reset_index()
    weighted_result = edge_support(
        patterns[list("abcd")], weights=patterns["count"], penalty="bic", seed=0
    )
    width = weighted_result["coupling_high"][0] - weighted_result["coupling_low"][0]
    assert width == pytest.approx(0.21, abs=0.04)
    assert weighted_result["support"][2:].sum() < 0.3
    incomplete_rows = mask_values(ROWS, 0.2, np.random.default_rng(0))
    actual = edge_support(incomplete_rows, resamples=9, required=[("a", "d")], seed=0)
    assert actual[["u", "v"]].to_numpy().tolist() == [["a", "b"], ["a", "d"], ["b", "c"]]
    pd.testing.assert_frame_equal(
        edge_support(ROWS, seed=1, n_jobs=2), edge_support(ROWS, seed=1, n_jobs=1)
    )


def test_plot_tree_with_support_fades_edges_and_with_like_reuses_positions():
    model = chow_liu(ROWS)
    other = chow_liu(ROWS[list("dbca")], forbidden=[("a", "b")])
    axes = plot.tree(model, support=edge_support(ROWS, seed=0)), plot.tree(other, like=model)
    positions = [{text.get_text(): text.xy for text in ax.texts} for ax in axes]
    assert positions[0] == positions[1]
    alphas = sorted(color[3] for lines in axes[0].collections[:2] for color in lines.get_colors())
    assert alphas[0] < 0.9
    assert alphas[1:] == [1, 1]
    with pytest.raises(ValueError, match="only the first has 'd'"):
        plot.tree(model, like=chow_liu(ROWS[list("abc")]))


def test_edge_support_with_constant_column_omits_its_edges():
    assert "z" not in edge_support(ROWS.assign(z=0), resamples=5, seed=0)["v"].tolist()


def test_edge_support_with_mcar_values_uses_available_cases_in_every_resample(monkeypatch):
    monkeypatch.delattr(BootstrapFitter, "fit_ensemble")
    rng = np.random.default_rng(0)
    truth = TreeIsing({(j, j + 1): 0.8 for j in range(29)})
    support = edge_support(mask_values(truth.sample(2000, seed=0), 0.3, rng), resamples=40, seed=0)
    assert sorted(zip(support["u"][:29], support["v"][:29])) == list(truth.edges)


PAIR_PATTERNS = np.array(list(product((0, 1), repeat=2)))


def compute_pair_interval(counts, **options):
    result = edge_support(
        PAIR_PATTERNS, weights=counts, weight_type="frequency", resamples=20, seed=0, **options
    )
    return result.loc[0, ["coupling_low", "coupling_high"]].tolist()


def is_covered(result, coupling):
    return ((result["coupling_low"] <= coupling) & (coupling <= result["coupling_high"])).all()


@pytest.mark.parametrize(
    "counts", [(400, 90, 60, 450), (12, 5, 7, 20), (3, 40, 30, 6), (50, 0, 4, 60), (0, 9, 9, 0)]
)
def test_edge_support_interval_of_one_pair_matches_exact_intervals(counts):
    exact = odds_ratio(np.reshape(counts, (2, 2))).confidence_interval()
    with np.errstate(divide="ignore"):
        assert compute_pair_interval(counts) == pytest.approx(np.log(exact) / 4, abs=0.08)
        agreement = binomtest(counts[0] + counts[3], sum(counts)).proportion_ci()
        expected = np.arctanh(2 * np.array(agreement) - 1)
    assert compute_pair_interval(counts, fields=False) == pytest.approx(expected)


def test_edge_support_interval_with_huge_counts_matches_woolf_interval():
    counts = np.array([4, 1, 2, 3]) * 1e11
    errors = np.array(compute_pair_interval(counts)) - np.log(6) / 4
    radius = 1.96 * np.sqrt((1 / counts).sum()) / 4
    assert errors == pytest.approx([-radius, radius], rel=1e-3)


@pytest.mark.parametrize("fields", [True, False])
@pytest.mark.parametrize("missing_rate", [0, 0.3])
def test_edge_support_intervals_on_independent_columns_contain_zero(fields, missing_rate):
    rng = np.random.default_rng(0)
    covered_count = 0
    for _ in range(10):
        rows = mask_values(pd.DataFrame(rng.integers(2, size=(300, 15))), missing_rate, rng)
        covered_count += is_covered(edge_support(rows, resamples=10, seed=rng, fields=fields), 0)
    assert covered_count >= 8


def test_edge_support_interval_with_missingness_from_both_sides_contains_coupling():
    truth = TreeIsing({("a", "b"): 0.5, ("b", "c"): 0.5}, states=(0, 1))
    rows = truth.sample(20_000, seed=0)
    is_missing = (rows["a"] == rows["c"]) & (rows.index % 5 > 0)
    result = edge_support(rows.assign(b=rows["b"].mask(is_missing)), resamples=30, seed=0)
    assert is_covered(result[:2], 0.5)
    assert (result["coupling_low"][:2] > 0).all()


def test_edge_support_interval_of_pair_never_observed_together_is_unbounded():
    rows = ROWS.assign(a=ROWS["a"].mask(ROWS.index < 750), d=ROWS["d"].mask(ROWS.index >= 750))
    weights = np.linspace(0.5, 1.5, len(rows))
    result = edge_support(rows, weights=weights, required=[("a", "d")], resamples=2, seed=0)
    assert result.set_index(["u", "v"]).loc["a", "d"].tolist() == [1, -np.inf, np.inf]


def test_edge_support_with_integer_survey_weights_requires_type_and_finds_no_certain_edge():
    rng = np.random.default_rng(0)
    rows = rng.integers(2, size=(400, 12))
    weights = rng.lognormal(9, 0.7, size=400).round()
    with pytest.raises(ValueError, match="weight_type"):
        edge_support(rows, weights=weights)
    result = edge_support(rows, weights=weights, weight_type="sampling", seed=0)
    assert result["support"].max() < 0.95
    assert is_covered(result, 0)


def test_edge_support_interval_with_large_weights_in_rare_entry_uses_its_row_count():
    counts = np.array([3000, 3000, 3000, 20])
    rows = PAIR_PATTERNS.repeat(counts, axis=0)
    weights = np.array([1, 1, 1, 10]).repeat(counts)
    result = edge_support(rows, weights=weights, weight_type="sampling", resamples=2, seed=0)
    width = result["coupling_high"][0] - result["coupling_low"][0]
    assert width == pytest.approx(2 * 1.96 * np.sqrt((1 / counts).sum()) / 4, rel=0.1)


@pytest.mark.parametrize("rows", [ROWS[["a"]], ROWS[["a"]].assign(z=0)])
def test_edge_support_without_varying_pair_returns_no_rows(rows):
    assert edge_support(rows, resamples=2, seed=0).shape == (0, 5)
