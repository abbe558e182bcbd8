"""Input of any dtype gives the result of the equivalent integers, or an error naming the column."""

from decimal import Decimal
from fractions import Fraction
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from examples import build_abc_model
from pgm_treeising import chow_liu

METHOD_NAMES = ("log_prob", "posteriors", "impute")


@st.composite
def generate_binary_arrays(draw):
    row_count = draw(st.sampled_from([2, 70, 600]))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    return rng.integers(2, size=(row_count, 3))


def convert_to_floats(result):
    """Return the values of a result of any dtype as a flat list of floats."""
    values = np.asarray(result, object).ravel().tolist()
    return [complex(value.decode() if isinstance(value, bytes) else value).real for value in values]


def build_object_column(value_type, values):
    return np.array([None if value is None else value_type(value) for value in values], object)


def build_pandas_column(dtype, values):
    return pd.Series(values, dtype=float).astype(dtype)


def build_python_string_column(values):
    return pd.array(build_object_column(str, values), "string[python]")


def build_arrow_column(arrow_type, values):
    return pd.arrays.ArrowExtensionArray(pa.array(values).cast(arrow_type))


def build_arrow_string_column(arrow_type, values):
    return build_arrow_column(arrow_type, build_object_column(str, values).tolist())


NUMPY_DTYPES = [*"?bBhHiIlLqQefdgFD", ">i4", ">f8", "U1", "S1", "T", "O"]
PANDAS_DTYPES = ["boolean", "Int8", "UInt64", "Float32", "category", "Sparse[float]"]
ARROW_TYPES = [pa.bool_(), pa.int8(), pa.uint64(), pa.float16(), pa.float64(), pa.decimal128(20)]
ARROW_STRING_TYPES = [
    pa.string(),
    pa.large_string(),
    pa.string_view(),
    pa.binary(),
    pa.binary_view(),
    pa.dictionary(pa.int8(), pa.string()),
]
OBJECT_TYPES = [int, bool, float, str, Decimal, Fraction, np.int8, np.bool_, np.longdouble]
COLUMN_BUILDERS = [
    *(partial(build_pandas_column, dtype) for dtype in PANDAS_DTYPES),
    *(partial(build_arrow_column, arrow_type) for arrow_type in ARROW_TYPES),
    *(partial(build_arrow_string_column, arrow_type) for arrow_type in ARROW_STRING_TYPES),
    *(partial(build_object_column, value_type) for value_type in OBJECT_TYPES),
    build_python_string_column,
]

MISSING_VALUES = [None, np.nan, pd.NA, pd.NaT, np.ma.masked, np.float32("nan"), Decimal("nan")]
EQUIVALENTS_OF_ONE = [True, 1.0, " 1", "1.0", "TRUE", b"1", Decimal("1.00"), 1 + 0j, np.uint64(1)]
INVALID_VALUES = [
    *(2, -1, 0.5, np.inf, 2**64, 10**400, 1j, Decimal("sNaN")),
    *("", "yes", b"\xff"),
    *((1,), [1], {}, ([],), object, np.ones(2)),
    *(pd.Timestamp(1), pd.Timedelta(1), np.datetime64(1, "ns")),
]


@pytest.mark.parametrize("convert_table", [np.ascontiguousarray, np.asfortranarray, pd.DataFrame])
@pytest.mark.parametrize("shape", [(5, 3), (200, 70)])
def test_reader_on_non_canonical_booleans_treats_nonzero_bytes_as_true(convert_table, shape):
    raw_bytes = np.random.default_rng(0).choice(np.uint8([0, 0, 0, 1, 2, 255]), shape)
    table = convert_table(raw_bytes.view(bool))
    canonical_table = convert_table(raw_bytes > 0)
    model = chow_liu(canonical_table)
    assert chow_liu(table) == model
    for method_name in METHOD_NAMES:
        method = getattr(model, method_name)
        assert_array_equal(method(table), method(canonical_table))


@pytest.mark.parametrize(
    "convert_value", [Decimal, Fraction, complex, np.float16, str, lambda value: b"%d" % value]
)
def test_chow_liu_on_any_number_type_returns_model_that_accepts_integers(convert_value):
    values = build_abc_model().sample(200, seed=0).to_numpy()
    model = chow_liu([list(map(convert_value, row)) for row in values.tolist()])
    integer_model = chow_liu(values)
    for method_name in METHOD_NAMES:
        actual = getattr(model, method_name)(values)
        expected = getattr(integer_model, method_name)(values)
        assert_array_equal(actual, expected)


@pytest.mark.parametrize("wrap_row", [lambda row: [row], lambda row: [list(row)]])
def test_posteriors_on_list_of_masked_rows_treats_masked_values_as_missing(wrap_row):
    model = build_abc_model()
    rows = np.ma.array([[1, 0, 1]], mask=[[0, 1, 0]])
    assert_array_equal(model.posteriors(wrap_row(rows[0])), model.posteriors(rows))


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
@given(generate_binary_arrays(), st.sampled_from(METHOD_NAMES))
def test_row_method_on_any_array_dtype_returns_integer_result(dtype, values, method_name):
    method = getattr(build_abc_model(), method_name)
    assert convert_to_floats(method(values.astype(dtype))) == convert_to_floats(method(values))


@pytest.mark.parametrize("build_column", COLUMN_BUILDERS)
@given(
    generate_binary_arrays(),
    st.sampled_from(METHOD_NAMES),
    st.sampled_from([(0, 1), ("0", "1"), (False, True)]),
)
def test_row_method_on_any_column_dtype_returns_float_result(
    build_column, values, method_name, states
):
    method = getattr(build_abc_model(states), method_name)
    frame = pd.DataFrame(values, columns=list("ABC"))
    column = [None, *values[1:, 1].tolist()]
    actual = method(frame.assign(B=build_column(column)))
    expected = method(frame.assign(B=np.array(column, float)))
    assert convert_to_floats(actual) == convert_to_floats(expected)


@pytest.mark.parametrize(
    ("value", "equivalent"),
    [*((value, np.nan) for value in MISSING_VALUES), *((value, 1) for value in EQUIVALENTS_OF_ONE)],
)
@given(generate_binary_arrays(), st.sampled_from(METHOD_NAMES), st.integers(0, 599))
def test_row_method_with_equivalent_object_returns_float_result(
    value, equivalent, values, method_name, row_index
):
    method = getattr(build_abc_model(), method_name)
    position = (row_index % len(values), 1)
    object_table = values.astype(object)
    object_table[position] = value
    float_table = values.astype(float)
    float_table[position] = equivalent
    assert convert_to_floats(method(object_table)) == convert_to_floats(method(float_table))


@pytest.mark.parametrize("value", INVALID_VALUES)
@given(generate_binary_arrays(), st.sampled_from(METHOD_NAMES), st.integers(0, 599))
def test_row_method_with_invalid_object_raises_error_naming_column(
    value, values, method_name, row_index
):
    method = getattr(build_abc_model(), method_name)
    table = values.astype(object)
    table[row_index % len(values), 1] = value
    with pytest.raises(ValueError, match="column (1|'B') holds"):
        method(table)


@pytest.mark.parametrize("dtype", ["M8[ns]", "m8[ns]", "M8[D]", "V8"])
@pytest.mark.parametrize("method_name", METHOD_NAMES)
def test_row_method_on_datetime_or_void_array_raises_value_error(dtype, method_name):
    method = getattr(build_abc_model(), method_name)
    with pytest.raises(ValueError, match="column (0|'A') holds"):
        method(np.ones((2, 3), np.int64).view(dtype))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32, np.longdouble, complex])
@pytest.mark.parametrize("method_name", METHOD_NAMES)
def test_row_method_on_any_sparse_dtype_returns_dense_result(dtype, method_name):
    model = build_abc_model()
    method = getattr(model, method_name)
    values = model.sample(70, seed=0).to_numpy()
    actual = method(sparse.csr_array(values, dtype=dtype))
    assert convert_to_floats(actual) == convert_to_floats(method(values))
