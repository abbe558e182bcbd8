import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgm_treeising.data.arrow_arrays import convert_arrow_to_numpy


@pytest.mark.parametrize(
    ("arrow_type", "choices"),
    [(pa.bool_(), [False, True]), (pa.uint64(), [2**64 - 1, 2**64 - 2])],  # equal as float64
)
@given(data=st.data())
def test_convert_arrow_to_numpy_on_any_slice_returns_exact_values(arrow_type, choices, data):
    chunk_values = st.lists(st.sampled_from([*choices, None]), max_size=40)
    column = pa.chunked_array(data.draw(st.lists(chunk_values, max_size=3)), arrow_type)
    reversed_column = pa.chunked_array([column.to_pylist()[::-1]], arrow_type)
    columns = [column, reversed_column][: data.draw(st.integers(1, 2))]
    rows = slice(data.draw(st.integers(0, len(column))), None)
    values, null_mask = convert_arrow_to_numpy(columns, rows)
    actual = values.astype(object)
    if null_mask is not None:
        actual[null_mask] = None
    assert actual.tolist() == [column.to_pylist()[rows] for column in columns]
