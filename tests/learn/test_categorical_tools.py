"""`multiple_imputations` and the missingness diagnostics on categorical columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from examples import get_data_path
from pgm_treeising import multiple_imputations
from pgm_treeising.core.bit_planes import unpack_bits
from pgm_treeising.core.domain_wall import DomainWallEncoding
from pgm_treeising.data import Samples
from pgm_treeising.labels import Labels
from pgm_treeising.learn.missing.mcar import diagnose_samples
from pgm_treeising.learn.state_planes import build_state_planes
from pgm_treeising.parallel import ParallelExecutor

CARDINALITIES = (2, 4, 15, 3)
COLORS = pd.CategoricalDtype(["red", "green", "blue"], ordered=True)


def draw_codes(row_count, rng):
    return np.array([rng.integers(size, size=row_count, dtype=np.int8) for size in CARDINALITIES])


def encode_samples(codes):
    encoding = DomainWallEncoding(CARDINALITIES)
    spin_count = encoding.offsets[-1]
    labels = Labels(range(spin_count), [(0, 1)] * spin_count)
    return Samples(labels, encoding.encode(codes), categorical_encoding=encoding)


def draw_colors(row_count, rng):
    """Return two columns that are equal in 80% of the rows."""
    first_codes = rng.integers(3, size=row_count)
    second_codes = (first_codes + rng.choice(3, row_count, p=[0.8, 0.1, 0.1])) % 3
    columns = {"first": first_codes, "second": second_codes}
    return pd.DataFrame(
        {name: pd.Categorical.from_codes(codes, dtype=COLORS) for name, codes in columns.items()}
    )


def test_build_state_planes_with_missing_values_matches_one_hot_codes():
    rng = np.random.default_rng(0)
    codes = draw_codes(200, rng)
    codes[rng.random(codes.shape) < 0.3] = -1
    expected = [row == state for row, size in zip(codes, CARDINALITIES) for state in range(size)]
    assert_array_equal(unpack_bits(build_state_planes(encode_samples(codes)), 200), expected)


def test_diagnose_samples_with_categorical_mcar_values_accepts_mcar():
    rng = np.random.default_rng(0)
    for _ in range(10):
        codes = draw_codes(1000, rng)
        codes[rng.random(codes.shape) < 0.3] = -1
        assert diagnose_samples(encode_samples(codes), ParallelExecutor(1)).is_mcar


def test_diagnose_samples_with_dependence_on_middle_state_stratifies_by_its_variable():
    rng = np.random.default_rng(0)
    codes = draw_codes(1500, rng)
    codes[1, rng.random(1500) < np.where(codes[2] == 7, 0.7, 0.2)] = -1
    strata = diagnose_samples(encode_samples(codes), ParallelExecutor(1)).strata
    assert list(strata) == [1]
    assert_array_equal(unpack_bits(strata[1], 1500), codes[2] == np.arange(15)[:, None])


def test_multiple_imputations_with_mar_middle_category_recovers_proportions_and_dtypes():
    rng = np.random.default_rng(0)
    rows = draw_colors(6000, rng)
    is_masked = (rows["first"] == "green") & (rng.random(len(rows)) < 0.9)
    incomplete_rows = rows.assign(second=rows["second"].mask(is_masked))
    tables = multiple_imputations(incomplete_rows, m=5, seed=0)
    for table in tables:
        pd.testing.assert_frame_equal(table[~is_masked], rows[~is_masked])
    imputed_values = pd.concat([table["second"][is_masked] for table in tables])
    proportions = imputed_values.value_counts(normalize=True, sort=False, dropna=False)
    assert proportions.tolist() == pytest.approx([0.1, 0.8, 0.1], abs=0.07)


def test_multiple_imputations_with_one_hot_block_returns_valid_blocks():
    rng = np.random.default_rng(0)
    rows = pd.get_dummies(draw_colors(300, rng), dtype=float)
    rows.iloc[::3, :3] = np.nan
    for table in multiple_imputations(rows, m=2, seed=0):
        pd.testing.assert_frame_equal(table.where(rows.notna()), rows)
        assert_array_equal(np.sort(table.iloc[:, :3]), np.tile([0, 0, 1], (300, 1)))


def test_multiple_imputations_with_skip_on_middle_category_raises_naming_the_category():
    rows = draw_colors(300, np.random.default_rng(0))
    rows["second"] = rows["second"].mask(rows["first"] == "green")
    with pytest.raises(ValueError, match="'second' is missing in all .* 'first' is 'green'"):
        multiple_imputations(rows)
    (table,) = multiple_imputations(rows, m=1, allow_extrapolation=True, seed=0)
    assert table.notna().all(axis=None)


def test_multiple_imputations_on_nhanes_reports_only_the_smoking_skip_pattern():
    rows = pd.read_csv(get_data_path("tables/nhanes.csv.gz")).astype("category")
    message = r"pattern: column 'SmokeNow' is missing in [^;]+ column 'Smoke100' is 'No'\."
    with pytest.raises(ValueError, match=message):
        multiple_imputations(rows)


def test_multiple_imputations_with_small_stratum_inside_mar_stratum_reports_no_skip_pattern():
    indices = np.arange(1000)
    is_low_response = indices < 200
    is_missing = np.where(is_low_response, indices % 2 == 0, indices % 20 == 0)
    is_rare = is_missing & (indices < 16)  # all 8 rows are missing with probability 1/256
    rows = pd.DataFrame({"filter": is_low_response, "rare": is_rare, "x": indices % 3})
    rows["x"] = rows["x"].astype("category").mask(is_missing)
    (table,) = multiple_imputations(rows, m=1, seed=0)
    assert table.notna().all(axis=None)
