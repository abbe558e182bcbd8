import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from examples import build_abc_model
from pgm_treeising import TreeIsing, chow_liu


def test_impute_on_mixed_dtypes_preserves_dtypes_and_observed_values():
    table = pd.DataFrame(
        {
            "float": [1.0, np.nan, 0.0],
            "int": [2, 1, 2],
            "bool": [True, True, False],
            "nullable": pd.array([None, 1, -1], "Int64"),
            "category": pd.Categorical(["b", None, "a"], ["b", "z", "a"]),
            "text": pd.array(["yes", "no", None], "string"),
            "object": pd.Series([(1, 2), None, "x"], dtype=object),
        }
    ).set_axis(pd.MultiIndex.from_tuples([("x", 1), ("x", 2), ("y", 1)]))
    actual = chow_liu(table).impute(table)
    assert actual.notna().all(axis=None)
    assert actual.dtypes.equals(table.dtypes)
    assert actual.index.equals(table.index)
    assert (actual.to_numpy()[table.notna()] == table.to_numpy()[table.notna()]).all()


@pytest.mark.parametrize(
    ("states", "dtype"),
    [
        ((-1, 1), "int8"),
        ((0, 1000), "int64"),
        ((False, True), "bool"),
        ((0.5, 1.5), "float64"),
        (("b", "a"), "category"),
    ],
)
def test_sample_with_custom_states_returns_states_in_default_dtype(states, dtype):
    column = TreeIsing({}, fields={"x": 50}, states=states).sample(70)["x"]
    assert column.dtype == dtype
    assert column.tolist() == [states[1]] * 70


def test_impute_with_multiindex_columns_preserves_columns():
    columns = pd.MultiIndex.from_product([["left", "right"], [1, 2]])
    table = pd.DataFrame(np.eye(4), columns=columns)
    assert chow_liu(table).impute(table).equals(table)


def test_impute_on_all_missing_float_column_returns_model_states():
    model = TreeIsing({("a", "b"): 2.0}, states=("no", "yes"))
    assert model.impute(pd.DataFrame({"a": ["yes"], "b": [np.nan]}))["b"].tolist() == ["yes"]


@pytest.mark.parametrize("arrow_type", [pa.string(), pa.large_string(), pa.string_view()])
def test_impute_on_arrow_string_column_preserves_dtype(arrow_type):
    dtype = pd.ArrowDtype(arrow_type)
    column = pd.arrays.ArrowExtensionArray(pa.array(["no", "yes", "yes", None], arrow_type))
    table = pd.DataFrame({"x": column})
    actual = chow_liu(table).impute(table)["x"]
    assert actual.dtype == dtype
    assert actual.tolist() == ["no", "yes", "yes", "yes"]


@pytest.mark.parametrize("method", ["posteriors", "impute", "log_prob"])
@pytest.mark.parametrize("dtype", [float, "category"])
@pytest.mark.parametrize("index", [[0, 1], pd.RangeIndex(2), [["a", "b"], [0, 1]]])
def test_renaming_result_axes_leaves_input_and_later_results_unchanged(method, dtype, index):
    table = pd.DataFrame({"A": [0, 1], "B": [1, None], "C": [1, 0]}, index).astype(dtype)
    compute_result = getattr(build_abc_model(), method)
    for axis in compute_result(table).axes:
        axis.names = [f"level_{level}" for level in range(axis.nlevels)]
    for axis in [*table.axes, *compute_result(table).axes]:
        assert not any(axis.names)
