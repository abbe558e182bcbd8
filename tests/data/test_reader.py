import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from examples import build_abc_model, build_random_model, mask_values
from pgm_treeising import TreeIsing, chow_liu, moment_match


def convert_to_text_frame(array, dtype):
    strings = np.where(np.isnan(array), None, np.where(array == 1, "1", "0"))
    return pd.DataFrame(strings, dtype=dtype)


def copy_read_only(array):
    read_only_copy = array.copy()
    read_only_copy.flags.writeable = False
    return read_only_copy


TABLE_CONVERTERS = {
    "C order": np.ascontiguousarray,
    "Fortran order": np.asfortranarray,
    "strided": lambda array: array.repeat(2, axis=0).repeat(2, axis=1)[::2, ::2],
    "negative strides": lambda array: array[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": copy_read_only,
    "float32": lambda array: array.astype(np.float32),
    "float16": lambda array: array.astype(np.float16),
    "big-endian": lambda array: array.astype(">f8"),
    "masked array": lambda array: np.ma.array(np.nan_to_num(array, nan=7), mask=np.isnan(array)),
    "objects": lambda array: np.where(np.isnan(array), None, array),
    "lists": lambda array: array.tolist(),
    "csr": sparse.csr_array,
    "coo": sparse.coo_matrix,
    "frame": pd.DataFrame,
    "frame of columns": lambda array: pd.concat(
        [pd.Series(column, name=index) for index, column in enumerate(array.T)], axis=1
    ),
    "nullable": lambda array: pd.DataFrame(array).astype("Int8"),
    "boolean": lambda array: pd.DataFrame(array).astype("boolean"),
    "arrow": lambda array: pd.DataFrame(array).astype("int8[pyarrow]"),
    "sparse columns": lambda array: pd.DataFrame(array).astype("Sparse[float]"),
    "categorical": lambda array: pd.DataFrame(array).astype("category"),
    "object text": lambda array: convert_to_text_frame(array, object),
    "python text": lambda array: convert_to_text_frame(array, "string[python]"),
    "arrow text": lambda array: convert_to_text_frame(array, "string[pyarrow]"),
}


@pytest.mark.parametrize("table_format", TABLE_CONVERTERS)
@pytest.mark.parametrize(("row_count", "variable_count"), [(40, 3), (601, 70)])
def test_reader_on_any_table_format_returns_array_result(table_format, row_count, variable_count):
    rng = np.random.default_rng(0)
    model = build_random_model(variable_count, rng)
    values = mask_values(model.sample(row_count, seed=0), 0.2, rng).to_numpy()
    table = TABLE_CONVERTERS[table_format](values)
    is_observed = ~np.isnan(values)
    posteriors = np.asarray(model.posteriors(table))
    assert_array_equal(posteriors[is_observed], values[is_observed])
    assert_array_equal(posteriors, model.posteriors(values))
    assert_array_equal(np.asarray(model.impute(table)).astype(float), model.impute(values))
    assert_allclose(moment_match(table, model).means(), moment_match(values, model).means())


@given(
    st.sampled_from([1, 63, 64, 65, 200]),
    st.sampled_from([1, 2, 63, 64, 65, 130]),
    st.sampled_from([bool, np.int8, np.uint8, np.int64]),
    st.sampled_from("CF"),
)
def test_reader_at_word_boundaries_preserves_value_positions(
    row_count, variable_count, dtype, order
):
    rng = np.random.default_rng(row_count)
    values = rng.integers(2, size=(row_count, variable_count)).astype(dtype, order=order)
    model = TreeIsing({}, variables=range(variable_count), states=(0, 1))
    assert_array_equal(model.posteriors(values), values)
    assert model.impute(values).dtype == dtype


@pytest.mark.parametrize(
    "table_format", [name for name in TABLE_CONVERTERS if name != "boolean" and "text" not in name]
)
def test_reader_with_third_value_in_last_position_raises_value_error(table_format):
    values = np.random.default_rng(0).integers(2, size=(300, 70)).astype(float)
    values[299, 69] = 2
    with pytest.raises(ValueError, match=r"column 69 has 3 different values: .*, 2 \(1 row\)"):
        chow_liu(TABLE_CONVERTERS[table_format](values))
    with pytest.raises(
        ValueError, match=r"column 69 holds 2 \(1 row\), but its states are 0 and 1"
    ):
        TreeIsing({}, variables=range(70), states=(0, 1)).log_prob(
            TABLE_CONVERTERS[table_format](values)
        )


@pytest.mark.parametrize(
    ("states", "values"),
    [
        ((-1, 1), np.uint8([255, 1])),
        (("no", "yes"), [0, 1]),
        ((0, 256), np.uint8([1, 0])),
        ((0, 1), [np.inf, 1]),
    ],
)
def test_log_prob_with_state_index_or_overflowed_state_raises_value_error(states, values):
    with pytest.raises(ValueError, match="column 'a' holds"):
        TreeIsing({}, variables="a", states=states).log_prob(pd.DataFrame({"a": values}))


def test_reader_with_reordered_extra_or_absent_columns_matches_by_name():
    model = build_abc_model()
    rows = model.sample(100, seed=0)
    shuffled = rows[["C", "A", "B"]].assign(id=range(100), note="text")
    assert model.log_prob(shuffled).equals(model.log_prob(rows))
    expected = model.posteriors(rows.assign(A=np.nan, B=None))
    assert model.posteriors(rows[["C"]]).equals(expected)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame([[0, 1, 1]], columns=["A", "b", "C"]), "no column for 'B'. It has 'b'"),
        (pd.DataFrame([[0, 1, 1]], columns=["A", "B", "B"]), "more than once: 'B'"),
        (np.zeros((4, 2)), "2 columns for 3 variables"),
        (np.zeros(3), r"shape \(3,\)"),
    ],
)
def test_posteriors_with_mismatched_columns_raises_value_error(table, message):
    with pytest.raises(ValueError, match=message):
        build_abc_model().posteriors(table)


def test_impute_on_non_canonical_input_leaves_input_unchanged():
    matrix_with_duplicates = sparse.csr_array(([0.5, 0.5, 1.0], [1, 1, 0], [0, 3]), shape=(1, 3))
    frame = pd.DataFrame({"A": [" YES", None], "B": ["no", "yes"]})
    original_frame = frame.copy()
    assert build_abc_model().impute(matrix_with_duplicates).tolist() == [[1, 1, 0]]
    build_abc_model(("no", "yes")).impute(frame)
    assert matrix_with_duplicates.data.tolist() == [0.5, 0.5, 1.0]
    assert frame.equals(original_frame)


SYMPTOM_MODEL = TreeIsing(
    {("fever", "short breath"): 1.0, ("fever", "q10"): 1.0, (7, "fever"): 0.5}
)


@pytest.mark.parametrize("extra_name", ["patient_id", "q11", "Unnamed: 0", 8, "fever_date"])
def test_posteriors_with_id_column_and_absent_variables_ignores_id_column(extra_name):
    rows = pd.DataFrame({"fever": [1, -1]})
    rows_with_id = pd.concat([rows, pd.Series(["p1", "p2"], name=extra_name)], axis=1)
    assert SYMPTOM_MODEL.posteriors(rows_with_id).equals(SYMPTOM_MODEL.posteriors(rows))


@pytest.mark.parametrize(
    "extra_name", ["Q10", " q10", "\ufeffq10", "short_breath", "ShortBreath", "short breaht", "7"]
)
def test_posteriors_with_misspelled_column_name_raises_value_error(extra_name):
    with pytest.raises(ValueError, match="no column for .*It has"):
        SYMPTOM_MODEL.posteriors(pd.DataFrame({"fever": [1], extra_name: [1]}))


def test_posteriors_without_any_variable_column_raises_value_error():
    with pytest.raises(ValueError, match="no column for 'fever'.*It has 0, 1"):
        SYMPTOM_MODEL.posteriors(pd.DataFrame([[1, 1]]))
