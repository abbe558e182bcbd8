import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pgm_treeising import chow_liu, local_tv
from pgm_treeising.data import WeightArguments
from pgm_treeising.learn import pair_tables
from pgm_treeising.learn.pair_counts import read_statistics
from pgm_treeising.parallel import ParallelExecutor


def generate_table(row_count, p, missing_rate, rng):
    """Return correlated columns, of which the first third of the rows is complete."""
    values = (rng.random((row_count, p)) < rng.random((row_count, 1))).astype(float)
    incomplete_rows = values[row_count // 3 :]
    incomplete_rows[rng.random(incomplete_rows.shape) < missing_rate] = np.nan
    return values


@pytest.mark.parametrize("missing_rate", [0, 0.4])
@pytest.mark.parametrize("weight_scale", [None, 1.0, 1.3])
def test_iter_pair_blocks_with_small_blocks_counts_pairwise_complete_rows(
    monkeypatch, missing_rate, weight_scale
):
    monkeypatch.setattr(pair_tables, "_PAIRS_PER_PASS", 1)
    monkeypatch.setattr(pair_tables, "_PAIRS_PER_BLOCK", 1000)
    rng = np.random.default_rng(0)
    p = 150
    values = generate_table(300, p, missing_rate, rng)
    weights = None if weight_scale is None else weight_scale * rng.integers(1, 4, size=300)
    weighting = WeightArguments(weights, None)
    statistics = read_statistics(values, None, weighting, (0, 1), ParallelExecutor(1))
    actual = [
        [pair_tables.get_upper_triangle(entry) for entry in block]
        for _, block in pair_tables.iter_pair_blocks(statistics, ParallelExecutor(2))
    ]
    indicators = [(values == state) * 1.0 for state in (0, 1)]
    row_weights = np.ones(300) if weights is None else weights
    expected = [
        ((u.T * row_weights) @ v)[np.triu_indices(p, 1)] for u in indicators for v in indicators
    ]
    assert_allclose(
        np.concatenate(actual, axis=1) * statistics.marginals.effective_row_weight,
        expected,
        atol=1e-9,
    )


@given(st.integers(1, 40))
def test_get_pairs_at_indices_for_all_indices_matches_triu_indices(p):
    assert_array_equal(
        pair_tables.get_pairs_at_indices(np.arange(p * (p - 1) // 2), p).T, np.triu_indices(p, 1)
    )


@pytest.mark.parametrize("penalty", [None, "bic"])
@pytest.mark.parametrize("missing_rate", [0.3, 0.97])
def test_chow_liu_with_missing_values_is_invariant_to_block_size(
    monkeypatch, missing_rate, penalty
):
    values = generate_table(900, 100, missing_rate, np.random.default_rng(1))[290:]
    expected = chow_liu(values, penalty=penalty)
    monkeypatch.setattr(pair_tables, "_PAIRS_PER_PASS", 1)
    monkeypatch.setattr(pair_tables, "_PAIRS_PER_BLOCK", 1)
    assert local_tv(chow_liu(values, penalty=penalty), expected).value < 1e-12
