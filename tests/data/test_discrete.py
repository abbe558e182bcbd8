"""Tables whose columns have any number of states."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import oracle
from pgm_treeising import local_tv, marginal_tv
from pgm_treeising.data import UNWEIGHTED, WeightArguments, open_table
from pgm_treeising.distributions import read_discrete_table
from pgm_treeising.distributions.empirical import BinaryEmpiricalDistribution
from pgm_treeising.parallel import ParallelExecutor


def read_rows(rows, states=None, weighting=UNWEIGHTED):
    return read_discrete_table(open_table(rows), None, weighting, states, ParallelExecutor(1))


def decode_column(distribution, index):
    states = (*distribution.labels.states[index], None)
    return [states[code] for code in distribution.get_state_codes(index)]


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        pl.DataFrame,
        pa.table,
        lambda columns: pd.DataFrame(columns, dtype=object),
        lambda columns: pd.DataFrame(columns).astype("category"),
        lambda columns: pd.DataFrame(columns).convert_dtypes(),
        lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
        lambda columns: pd.DataFrame(columns).to_numpy(),
    ],
)
def test_read_discrete_table_in_any_format_preserves_every_value(convert):
    columns = {
        "text": ["mid", "low", None, "high"] * 200,
        "integer": [3, 1, 2, 5] * 200,
        "incomplete": [None, 10, 200, 3000] * 200,
        "fraction": [0.5, 1.5, 2.5, None] * 200,
        "flag": [True, False, None, True] * 200,
        "constant": ["x"] * 800,
    }
    distribution = read_rows(convert(columns))
    assert distribution.labels.cardinalities == [3, 4, 3, 3, 2, 1]
    assert [decode_column(distribution, index) for index in range(6)] == list(columns.values())


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_read_discrete_table_finds_third_value_in_last_row(convert, dtype):
    values = np.tile(np.array([[0, 1], [1, 0]], dtype), (500, 1))
    assert isinstance(read_rows(convert(values)), BinaryEmpiricalDistribution)
    values[-1, 1] = 127
    distribution = read_rows(convert(values))
    assert distribution.labels.states == ((0, 1), (0, 1, 127))
    assert decode_column(distribution, 1) == values[:, 1].tolist()


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.Categorical(list("abc"), categories=list("cxba")), ("c", "b", "a")),
        (["Low", " low", "Low", "MID", "high "], ("high ", "Low", "MID")),
        (["10", "2", 1, 1], (1, "2", "10")),
        (["aa", "AA", "Aa"], ("AA", "Aa", "aa")),
        (["yes", "no", "maybe"], ("maybe", "no", "yes")),
        (["A+", "A-", "A"], ("A", "A+", "A-")),
        ([*"12" * 20, "3+"], ("1", "2", "3+")),
        ([-1, 0, 1], (-1, 0, 1)),
        ([-2, 0, 1], (-2, 0, 1)),
        (pd.Categorical([0, 1, 9]), (0, 1, 9)),
        (range(20), tuple(range(20))),
        (list(range(300)) * 2, tuple(range(300))),
    ],
)
def test_read_discrete_table_infers_states_in_documented_order(column, expected):
    assert read_rows(pd.DataFrame({"x": column})).labels.states == (expected,)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (np.arange(120) % 30 / 4, "is continuous"),
        (range(120), "is an identifier"),
        (pd.Categorical([f"id{index}" for index in range(120)]), "is an identifier"),
        (["a", "b", "?"] * 40, 'na_values="\\?"'),
        ([0, 1, -9] * 40, "-9 may be a missing-value code"),
        ([1, 2, 3, 4, 5, 99] * 20, "99 may be a missing-value code"),
        ([0, 9] * 60, "9 may be a missing-value code"),
        (["no", "yes", "-9"] * 40, "'-9' may be a missing-value code"),
        (["no", "yes", "yse"] * 40, "'yse' may be another spelling of 'yes'"),
        (["no", "yes"] * 59 + ["N"] * 2, "'N' may be another spelling of 'no'"),
        (["a", "b", "b."] * 40, "'b.' may be another spelling of 'b'"),
        ([*"123" * 39, "1", "2", "#DIV/0!"], "'#DIV/0!' may be a missing-value code"),
        (["x", None] * 60, "only 'x' and missing values"),
        (["T", "t"] * 60, "only 'T' and 't'"),
        (None, "never observed"),
    ],
)
def test_read_discrete_table_with_invalid_column_names_it(column, message):
    with pytest.raises(ValueError, match=f"^column 'x' .*{message}"):
        read_rows(pd.DataFrame({"valid": list("abc") * 40, "x": column}))


def test_read_discrete_table_accepts_distinct_values_with_frequency_weights():
    weighting = WeightArguments(np.full(50, 4), "frequency")
    assert read_rows(np.arange(50)[:, None], weighting=weighting).total_weight == 200


def test_read_discrete_table_with_declared_states_keeps_them_and_rejects_others():
    rows = pd.DataFrame({"x": ["B", "?"]})
    assert decode_column(read_rows(rows, {"x": ["c", "b", "?"]}), 0) == ["b", "?"]
    with pytest.raises(ValueError, match="'x' holds 'B' .* its states are 'c', 'd', '\\?'"):
        read_rows(rows, ["c", "d", "?"])
    with pytest.raises(ValueError, match="must be different labels"):
        read_rows(rows, ["b", "b", "?"])


@given(st.lists(st.integers(2, 4), min_size=2, max_size=4), st.integers(1, 3), st.integers(0, 99))
def test_local_tv_between_multistate_tables_matches_enumeration(shape, k, seed):
    rng = np.random.default_rng(seed)
    first, second = (rng.integers(0, shape, (size, len(shape))) for size in (40, 60))
    joints = [oracle.compute_empirical_joint(rows, shape) for rows in (first, second)]
    k = min(k, len(shape))
    reordered = pd.DataFrame(second).iloc[:, ::-1]
    actual = local_tv(pd.DataFrame(first), reordered, k).value
    assert actual == pytest.approx(oracle.compute_local_tv(*joints, k))


def test_marginal_tv_between_tables_counts_unshared_rare_states_and_ignores_identifier():
    first = pd.DataFrame({"x": ["a"] * 99 + ["b"], "id": range(100)})
    second = first.replace("b", "c")
    assert marginal_tv(first, second, ["x"]) == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (list("abc"), [0, 1, 2]),
        (["low", "mid", "high"] * 30, ["low", "medium", "high"] * 30),
        ([0, 1, 2] * 30, [1, 2, 3] * 30),
        ([0, 1] * 5, [-1, 1] * 5),
    ],
)
def test_local_tv_between_tables_with_conflicting_states_names_column(first, second):
    with pytest.raises(ValueError, match="different states: 'x'"):
        local_tv(pd.DataFrame({"x": first}), pd.DataFrame({"x": second}))


def sample_integer_rows(state_count):
    values = np.random.default_rng(0).integers(state_count, size=(60, 4))
    return pd.DataFrame(values, columns=list("abcd"))


@pytest.mark.parametrize("dtype", [str, "category"])
def test_read_discrete_table_with_repeated_header_names_its_first_row(dtype):
    rows = sample_integer_rows(2).astype(str)
    rows.loc[20] = rows.loc[40] = list("abcd")
    with pytest.raises(ValueError, match="row 20 repeats the column names"):
        read_rows(rows.astype(dtype))


@pytest.mark.parametrize("row_index", [0, 59])
@pytest.mark.parametrize(
    "values", [[31, 28, 35, 1], ["Total", 28, 35, None], [0.4, 0.5, 0.6, 0.5], list("wxyz")]
)
def test_read_discrete_table_with_header_or_summary_at_boundary_names_the_row(values, row_index):
    rows = sample_integer_rows(2).astype(object)
    rows.loc[row_index] = values
    with pytest.raises(ValueError, match=f"row {row_index} may be a header or a summary"):
        read_rows(rows)


def test_read_discrete_table_with_rare_row_inside_or_categorical_keeps_its_states():
    rows = sample_integer_rows(3)
    rows.loc[30] = 3
    assert read_rows(rows).labels.cardinalities == [4, 4, 4, 4]
    assert read_rows(rows[30:].astype("category")).labels.cardinalities == [4, 4, 4, 4]


def test_read_discrete_table_with_column_names_as_states_accepts_a_row_that_equals_them():
    rows = sample_integer_rows(4).map("abcd".__getitem__)
    rows.loc[20] = list("abcd")
    assert read_rows(rows).labels.cardinalities == [4, 4, 4, 4]
