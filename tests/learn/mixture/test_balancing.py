"""Estimates under missingness at random, from sources that are not trees."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import t as student_t

from examples import load_density_table
from pgm_treeising import PairCounts, chow_liu, moment_match, multiple_imputations, tree_mixture

LEARNERS = {
    "chow_liu": chow_liu,
    "moment_match": lambda rows: moment_match(rows, [(j, j + 1) for j in range(15)]),
    "tree_mixture": lambda rows: tree_mixture(rows, seed=0),
}


def mask_nltcs_stratum(missing_probability):
    """Return nltcs, and a copy with columns 8 to 15 missing in some rows with x4 = 0."""
    rows = load_density_table("nltcs", "train")
    is_masked = (rows[4] == 0) & (np.random.default_rng(0).random(len(rows)) < missing_probability)
    incomplete = rows.astype(float)
    incomplete.loc[is_masked, 8:] = np.nan
    return rows, incomplete


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(
    ("missing_probability", "tolerance"), [(0.5, 0.01), (0.9, 0.02), (0.95, 0.03)]
)
def test_learner_with_mar_stratum_recovers_marginals(learner, missing_probability, tolerance):
    rows, incomplete = mask_nltcs_stratum(missing_probability)
    actual = (LEARNERS[learner](incomplete).means() + 1) / 2
    assert actual.to_numpy() == pytest.approx(rows.mean().to_numpy(), abs=tolerance)


def test_chow_liu_with_mar_values_is_invariant_to_order_chunking_and_threads():
    incomplete = mask_nltcs_stratum(0.9)[1][:1500]
    expected = chow_liu(incomplete, n_jobs=1).correlations()
    is_complete = incomplete.notna().all(axis=1)
    counts = PairCounts(incomplete[is_complete]) + PairCounts(incomplete[~is_complete])
    for data in (incomplete.iloc[::-1, ::-1], counts):
        actual = chow_liu(data, n_jobs=2).correlations().reindex_like(expected)
        assert actual.to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-9)


def test_multiple_imputations_with_95_percent_of_stratum_missing_covers_mean():
    row_count = 5000
    imputation_count = 8
    biases = []
    covered_count = 0
    for seed in range(6):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame(rng.random((row_count, 5)) < 0.5, columns=list("xabcd"))
        y = pd.Series(rng.random(row_count) < np.where(rows["x"], 0.8, 0.2), dtype=float)
        rows["y"] = y.mask(rows["x"] & (rng.random(row_count) < 0.95))
        tables = multiple_imputations(rows, imputation_count, seed=seed)
        means = np.array([table["y"].mean() for table in tables])
        between_variance = (1 + 1 / imputation_count) * means.var(ddof=1)
        total_variance = (means * (1 - means)).mean() / row_count + between_variance
        freedom = (imputation_count - 1) * (total_variance / between_variance) ** 2
        radius = student_t.ppf(0.975, freedom) * np.sqrt(total_variance)
        covered_count += abs(means.mean() - 0.5) <= radius
        stratified_mean = rows.groupby("x")["y"].transform("mean").mean()
        biases.append(means.mean() - stratified_mean)
    assert abs(np.mean(biases)) < 0.012  # the standard error of one estimate is 0.018
    assert covered_count >= 5
