import tracemalloc
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import fisher_exact, norm

from examples import build_abc_model, generate_positive_cases, mask_values
from pgm_treeising import PairCounts, TooWide, TreeIsing, two_sample_test

ROWS = build_abc_model().sample(300, seed=0)
CHAIN_COUPLINGS = {(j, j + 1): 0.5 for j in range(9)}


def iter_event_indicators(rows):
    """Yield a Boolean series for each tested event, over the rows that observe its variables."""
    for u in rows:
        yield rows[u].dropna() == 1
    for u, v in combinations(rows, 2):
        complete_rows = rows[[u, v]].dropna()
        for states in product((0, 1), repeat=2):
            yield (complete_rows == list(states)).all(axis=1)
        yield complete_rows[u] == complete_rows[v]


@settings(max_examples=25)
@given(
    generate_positive_cases(3, largest=0.6),
    generate_positive_cases(3, largest=0.6),
    st.sampled_from([0, 0.3]),
)
def test_two_sample_test_matches_bonferroni_corrected_scipy_fisher_tests(
    case_a, case_b, missing_probability
):
    rng = np.random.default_rng(0)
    a = mask_values(case_a.model.sample(80, seed=80), missing_probability, rng)
    b = mask_values(case_b.model.sample(130, seed=130), missing_probability, rng)
    pvalues = []
    for indicators in zip(iter_event_indicators(a), iter_event_indicators(b)):
        table = [[indicator.sum(), (~indicator).sum()] for indicator in indicators]
        pvalues.append(fisher_exact(table, alternative="less").pvalue)
        pvalues.append(fisher_exact(table, alternative="greater").pvalue)
    actual = two_sample_test(a, b.iloc[:, ::-1])
    assert actual.pvalue == pytest.approx(min(1, len(pvalues) * min(pvalues)))
    assert two_sample_test(PairCounts(a[:9]) + PairCounts(a[9:]), PairCounts(b)) == actual


def test_two_sample_test_with_one_changed_coupling_reports_that_pair():
    rows_a = TreeIsing(CHAIN_COUPLINGS).sample(4000, seed=0)
    rows_b = TreeIsing(CHAIN_COUPLINGS | {(4, 5): 0.8}).sample(4000, seed=1)
    actual = two_sample_test(rows_a, rows_b)
    assert (actual.variables, actual.event) == ((4, 5), "agree")
    assert actual.shares == pytest.approx([0.73, 0.83], abs=0.02)


def test_two_sample_test_under_null_controls_type_one_error():
    model = TreeIsing(CHAIN_COUPLINGS)
    rng = np.random.default_rng(0)
    rejections = []
    for _ in range(200):
        result = two_sample_test(model.sample(200, seed=rng), model.sample(200, seed=rng))
        rejections.append(result.pvalue < 0.05)
    assert np.mean(rejections) <= 0.05


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (ROWS.drop(columns="B"), "only the first has 'B'"),
        (ROWS.assign(B=ROWS["B"] + 1), "different states: 'B'"),
        (ROWS[:0], "group b is empty"),
        (PairCounts(ROWS, weights=np.full(300, 0.5)), "group b .* integer frequency weights"),
        (PairCounts(ROWS, tree=build_abc_model()), "edges only"),
    ],
)
def test_two_sample_test_with_invalid_group_raises_descriptive_error(other, message):
    with pytest.raises(ValueError, match=message):
        two_sample_test(ROWS, other)


@pytest.mark.parametrize("wide_index", [0, 1])
def test_two_sample_test_on_wide_table_raises_before_counting_pairs(wide_index):
    groups = [np.eye(50, 4, dtype=bool)] * 2
    groups[wide_index] = np.eye(50, 6000, dtype=bool)
    tracemalloc.start()
    try:
        with pytest.raises(TooWide, match="two_sample_test .* limit is 3,000"):
            two_sample_test(*groups)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 6000**2  # a matrix of pair counts takes four times as much


@pytest.mark.parametrize("row_count", [2e9, 2e12, 2e15])
def test_two_sample_test_with_huge_counts_matches_normal_limit(row_count):
    patterns = np.array(list(product((0, 1), repeat=4)))
    weights = np.full(16, row_count / 16)
    shift = round(4 * np.sqrt(row_count / 2) / 8)  # four standard errors in variable 2
    shifted_weights = weights + shift * (2 * patterns[:, 2] - 1)
    result = two_sample_test(
        PairCounts(patterns, weights=weights), PairCounts(patterns, weights=shifted_weights)
    )
    z_score = 8 * shift / np.sqrt(row_count / 2)
    assert result.variables == (2,)
    assert result.pvalue == pytest.approx(2 * (4 + 5 * 6) * norm.sf(z_score), rel=1e-3)
