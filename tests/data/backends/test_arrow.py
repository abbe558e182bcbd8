"""Polars and Arrow tables give the same results as a pandas DataFrame of the same values."""

import subprocess
import sys
from datetime import date
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from examples import build_abc_model
from pgm_treeising import (
    PairCounts,
    TreeIsing,
    certify,
    chow_liu,
    compare_learners,
    identity_test,
    local_tv,
    marginal_tv,
    moment_match,
    plot,
    prediction_tree,
    uniformity_test,
)
from pgm_treeising.data.dispatch import open_table
from pgm_treeising.data.reader import TableReader
from pgm_treeising_adapters.sklearn import TreeIsingDensity, TreeIsingImputer

TABLE_CONVERTERS = {
    "table": lambda table: table,
    "batch": lambda table: pa.record_batch(
        [column.combine_chunks() for column in table], table.column_names
    ),
    "polars": pl.from_arrow,
}
INTEGER_TYPE_NAMES = [f"{sign}int{width}" for sign in ("", "u") for width in (8, 16, 32, 64)]
STRING_TYPES = [pa.string(), pa.large_string(), pa.string_view()]
TYPES_AND_STATES = [
    (pa.bool_(), (False, True)),
    *((pa.type_for_alias(name), (1, 2)) for name in INTEGER_TYPE_NAMES),
    *((dtype, (-1.0, 1.0)) for dtype in (pa.float16(), pa.float32(), pa.float64())),
    *(
        (dtype, states)
        for dtype in STRING_TYPES
        for states in [("control", "contrib"), ("a" * 14, "a" * 13)]
    ),
    *((dtype, (b"y", b"n")) for dtype in (pa.binary(), pa.large_binary(), pa.binary_view())),
    (pa.dictionary(pa.int32(), pa.string()), ("m", "f")),
    (pa.date32(), (date(2020, 1, 1), date(2021, 1, 1))),
    (pa.decimal128(3, 1), (Decimal("0.0"), Decimal("1.0"))),
]
parametrize_table_type = pytest.mark.parametrize(
    "convert_table", TABLE_CONVERTERS.values(), ids=TABLE_CONVERTERS
)


def draw_values(states, row_count, rng, missing_rate=0.2):
    """Return both states, followed by `row_count` random states or None."""
    choices = [*states, None]
    is_missing = rng.random(row_count) < missing_rate
    codes = np.where(is_missing, choices.index(None), rng.integers(2, size=row_count))
    return [*states, *(choices[code] for code in codes)]


def split_into_chunks(values, dtype, rng, chunk_count):
    """Return a chunked array in which each chunk is a slice of a longer array."""
    boundaries = [0, *sorted(rng.integers(len(values), size=chunk_count - 1)), len(values)]
    chunks = []
    for start, stop in pairwise(boundaries):
        prefix = values[: rng.integers(70)]
        padded = pa.array(prefix + values[start:stop] + values[:3], dtype)
        chunks.append(padded.slice(len(prefix), stop - start))
    return pa.chunked_array(chunks, dtype)


def convert_to_dict(table):
    return table.to_dict(as_series=False) if isinstance(table, pl.DataFrame) else table.to_pydict()


def assert_results_match_pandas(table, values):
    frame = pd.DataFrame(values, dtype=object)
    model = chow_liu(frame)
    assert chow_liu(table) == model
    assert np.array_equal(model.log_prob(table), model.log_prob(frame))
    for method in (model.posteriors, model.impute):
        assert type(method(table)) is type(table)
        assert convert_to_dict(method(table)) == method(frame).to_dict("list")
    assert model.impute(table).schema == table.schema
    assert len(model.impute(table[:0])) == len(model.log_prob(table[:0])) == 0


@parametrize_table_type
@pytest.mark.parametrize(("dtype", "states"), TYPES_AND_STATES, ids=str)
@pytest.mark.parametrize(("row_count", "chunk_count"), [(20, 2), (700, 1), (700, 3)])
def test_arrow_table_of_any_type_matches_pandas_and_preserves_schema(
    convert_table, dtype, states, row_count, chunk_count
):
    rng = np.random.default_rng(0)
    values = {
        "a": draw_values(states, row_count, rng),
        "b": draw_values(states, row_count, rng, missing_rate=0),
    }
    table = pa.table(
        {
            name: split_into_chunks(column, dtype, rng, chunk_count)
            for name, column in values.items()
        }
    )
    assert_results_match_pandas(convert_table(table), values)


@seed(0)
@settings(deadline=None)
@given(
    st.lists(st.sampled_from(TYPES_AND_STATES), min_size=1, max_size=5),
    st.integers(0, 800),
    st.data(),
)
def test_read_bits_on_any_slice_of_chunked_columns_matches_pandas(types, row_count, data):
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    values = {}
    columns = {}
    for index, (dtype, states) in enumerate(types):
        name = f"x{index}"
        values[name] = draw_values(states, row_count, rng, missing_rate=rng.random())
        columns[name] = split_into_chunks(values[name], dtype, rng, rng.integers(1, 6))
    table = pa.table(columns)
    frame = pd.DataFrame(values, dtype=object)
    labels = chow_liu(frame)._labels
    start = data.draw(st.integers(0, row_count))
    rows = slice(start, data.draw(st.integers(start, len(frame))))

    def read_planes(source):
        return TableReader(open_table(source), labels, partial=False).read_bits(rows).planes

    expected = read_planes(frame)
    for source in (table, pl.from_arrow(table), table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert np.array_equal(read_planes(source), expected)


@parametrize_table_type
@pytest.mark.parametrize("states", [(0, 1), ("no", "yes")])
def test_public_functions_on_arrow_or_polars_return_pandas_result(convert_table, states):
    model = build_abc_model(states)
    frame = model.sample(300, seed=0)
    dtype = pa.string_view() if states[0] else pa.int8()
    table = convert_table(
        pa.table({name: pa.array(column.tolist(), dtype) for name, column in frame.items()})
    )
    for function in (
        lambda data: moment_match(data, [("C", "B"), ("B", "A")]),
        lambda data: prediction_tree(data, seed=0),
        lambda data: chow_liu(PairCounts(data)),
        lambda data: local_tv(data, model),
        lambda data: local_tv(data, frame[:100]),
        lambda data: marginal_tv(data, model, ["A", "C"]),
        lambda data: certify(model, data),
        lambda data: identity_test(data, model, seed=0),
        lambda data: uniformity_test(data, seed=0),
        lambda data: compare_learners(data, [chow_liu], sizes=[50], seed=0)["local_tv"].tolist(),
        lambda data: plot.pair_errors(model, data).images[0].get_array().tolist(),
        lambda data: local_tv(model.to_bayesian_network(), data),
        lambda data: TreeIsingDensity([("C", "A")]).fit(data).score(frame[["C", "B", "A"]]),
        lambda data: TreeIsingImputer().fit(frame[["C", "B", "A"]]).transform(data).tolist(),
        lambda data: TreeIsingDensity().fit(frame.to_numpy()).score(data),
    ):
        assert function(table) == function(frame)


@parametrize_table_type
def test_impute_with_nan_null_and_extra_columns_matches_pandas(convert_table):
    values = {"C": [np.nan, 1.0, None], "B": [None] * 3, "A": [1, None, 0]}
    non_binary_columns = {
        "list": [[1], [], None],
        "struct": [{"x": 1, "y": 2}] * 3,
        "day": [date.min] * 3,
    }
    table = convert_table(pa.table(non_binary_columns | values | {"id": [5, 6, 7]}))
    model = build_abc_model((0, 1))
    assert convert_to_dict(model.impute(table)) == model.impute(pd.DataFrame(values)).to_dict(
        "list"
    )
    assert isinstance(
        model.log_prob(table), pl.Series if convert_table is pl.from_arrow else pa.Array
    )


@parametrize_table_type
@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([0, 1, 2, 1], "3 different values"),
        (["y", "n", "?", "n"], "na_values"),
        ([[0], [1], [0], [1]], "cannot be a state"),
        ([{"p": 0, "q": 1}] * 4, "cannot be a state"),
        ([None] * 4, "never observed"),
    ],
)
def test_chow_liu_with_invalid_arrow_column_raises_value_error(convert_table, values, message):
    table = convert_table(pa.table({"A": values, "B": [0, 1, 0, 1]}))
    with pytest.raises(ValueError, match=message):
        chow_liu(table)
    if values[0] is not None:
        with pytest.raises(ValueError, match="column 'A' holds"):
            build_abc_model((0, 1)).impute(table)


@pytest.mark.parametrize("repeat_count", [1, 300])
@pytest.mark.parametrize(("ordered", "states"), [(False, ("f", "m")), (True, ("m", "f"))])
def test_chow_liu_on_dictionary_column_uses_category_order_only_if_ordered(
    repeat_count, ordered, states
):
    indices = pa.array([1, 2, None, 2, 3] * repeat_count, pa.int8())
    values = ["unused", "m", "f", None]
    column = pa.DictionaryArray.from_arrays(indices, values, ordered=ordered)
    dtype = pl.Enum(values[:3]) if ordered else pl.Categorical
    polars_frame = pl.DataFrame({"x": column.to_pylist()}, {"x": dtype})
    for table in (pa.table({"x": column}), polars_frame):
        model = chow_liu(table)
        binary_density = TreeIsingDensity(fields=False).fit(table)  # ignores the unused category
        assert model.states["x"] == binary_density.model_.states["x"] == states
        assert model.impute(table).schema == table.schema
        assert convert_to_dict(model.impute(table))["x"] == ["m", "f", "f", "f", "f"] * repeat_count


def test_chow_liu_with_unused_category_infers_state_only_if_ordered():
    column = pa.DictionaryArray.from_arrays([0, 0], ["m", "f"])
    with pytest.raises(ValueError, match="holds only 'm'"):
        chow_liu(pa.table({"x": column}))
    declared = pl.DataFrame({"x": ["m", "m"]}, {"x": pl.Enum(["m", "f"])})
    assert chow_liu(declared).states["x"] == ("m", "f")


@pytest.mark.parametrize("dtype", [pl.Object, getattr(pl, "Int128", pl.Int64)])
def test_polars_table_with_non_arrow_dtype_matches_pandas_and_preserves_schema(dtype):
    values = {"a": [0, 1, None, 1], "b": [1, 0, 1, 1]}
    assert_results_match_pandas(pl.DataFrame(values, {"a": dtype, "b": pl.Int8}), values)
    assert_results_match_pandas(pl.DataFrame(values, {"a": dtype, "b": dtype}), values)


@parametrize_table_type
@pytest.mark.parametrize(
    ("states", "column", "expected"),
    [
        ((-1, 1), pa.array([None], pa.uint8()), -1),
        (("no", "yes"), pa.array([None], pa.float64()), "no"),
        (("no", "yes"), pa.DictionaryArray.from_arrays([0], ["yes"], ordered=True), "yes"),
        (((1, 2), "x"), pa.nulls(1), "(1, 2)"),
    ],
)
def test_impute_with_dtype_that_cannot_represent_states_uses_default_type(
    convert_table, states, column, expected
):
    model = TreeIsing({}, fields={"x": -1.0}, states=states)
    assert convert_to_dict(model.impute(convert_table(pa.table({"x": column})))) == {
        "x": [expected]
    }


@parametrize_table_type
def test_arrow_table_with_non_string_variables_matches_columns_by_str(convert_table):
    model = TreeIsing({(0, ("a", 1)): 1.0})
    table = convert_table(pa.table({"0": [1, -1]}))
    imputed = model.impute(table)
    assert convert_to_dict(imputed) == {"0": [1, -1], "('a', 1)": [1, -1]}
    assert moment_match(imputed, model.edges).variables == model.variables
    with pytest.raises(ValueError, match="more than once: '0'"):
        TreeIsing({(0, "0"): 1.0}).posteriors(table)


@pytest.mark.parametrize(
    "create_column",
    [pl.Series, pa.array, lambda values: pa.chunked_array([values[:1], values[1:]])],
)
def test_chow_liu_with_arrow_or_polars_weights_matches_list_weights(create_column):
    values = {"a": [0, 1, 1], "b": [1, 1, 0]}
    expected = chow_liu(pd.DataFrame(values), weights=[1, 2, 3])
    for table in (pd.DataFrame(values, index=[7, 8, 9]), pl.DataFrame(values), pa.table(values)):
        assert chow_liu(table, weights=create_column([1, 2, 3])) == expected
        with pytest.raises(ValueError, match="weight of row . is nan"):
            chow_liu(table, weights=create_column([1, None, 3]))


def test_public_functions_on_lazy_frame_raise_type_error():
    for function in (
        chow_liu,
        build_abc_model().log_prob,
        lambda data: local_tv(data, build_abc_model()),
        TreeIsingDensity().fit,
    ):
        with pytest.raises(TypeError, match=r"collect\(\)"):
            function(pl.LazyFrame({"A": [1]}))


@pytest.mark.slow
def test_chow_liu_without_pyarrow_accepts_array_and_names_extra_for_polars():
    script = """
import sys
sys.modules["pyarrow"] = None
import numpy, pgm_treeising
pgm_treeising.chow_liu(numpy.eye(3))
assert "polars" not in sys.modules
import polars
pgm_treeising.chow_liu(polars.DataFrame({"a": [0, 1]}))
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "comes with the 'polars' extra" in process.stderr
