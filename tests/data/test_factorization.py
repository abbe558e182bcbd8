import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgm_treeising.data.factorization import count_codes, factorize_column


def build_chunked_column(strings, arrow_type):
    chunks = [strings[:300], strings[300:]]
    return pd.arrays.ArrowExtensionArray(pa.chunked_array(chunks, arrow_type))


def build_distinct_objects(strings):
    return np.array([string and "".join(string) for string in strings], object)


def build_sliced_column(strings):
    return pd.array(["other"] * 13 + strings + ["z"], "string[pyarrow]")[13:-1]


def draw_values(choices, row_count, seed):
    indices = np.random.default_rng(seed).integers(len(choices), size=row_count)
    return [choices[index] for index in indices]


def decode_codes(codes, values):
    return [values[code] if code >= 0 else None for code in codes]


COLUMN_BUILDERS = {
    "shared objects": lambda strings: np.array(strings, object),
    "distinct objects": build_distinct_objects,
    "negative stride": lambda strings: np.array(strings[::-1], object)[::-1],
    "python strings": lambda strings: pd.array(strings, "string[python]"),
    "arrow strings": lambda strings: pd.array(strings, "string[pyarrow]"),
    "arrow slice": build_sliced_column,
    "chunks with 64-bit offsets": lambda strings: build_chunked_column(strings, pa.large_string()),
    "chunks with 32-bit offsets": lambda strings: build_chunked_column(strings, pa.string()),
}


@pytest.mark.parametrize("layout", COLUMN_BUILDERS)
@given(
    st.lists(st.none() | st.text("yn é", max_size=4) | st.just("eight ch"), min_size=1),
    st.integers(500, 700),
)
def test_factorize_column_on_long_text_column_round_trips(layout, choices, row_count):
    strings = draw_values(choices, row_count, seed=row_count)
    codes, values = factorize_column(COLUMN_BUILDERS[layout](strings), "x")
    assert decode_codes(codes, values) == strings

    value_counts = count_codes(codes, values)
    expected = {string: strings.count(string) for string in strings if string is not None}
    assert dict(zip(value_counts.values, value_counts.counts)) == expected


@pytest.mark.parametrize("layout", COLUMN_BUILDERS)
@pytest.mark.parametrize(("value_count", "row_count"), [(1, 0), (2, 1), (12, 6000), (130, 30_000)])
def test_factorize_column_with_any_number_of_values_round_trips(layout, value_count, row_count):
    # Of 130 values, most are rare, so that their codes exceed int8 although most keys repeat.
    choices = [None, "common"] * 300 + [str(index) for index in range(value_count)]
    strings = draw_values(choices, row_count, seed=0)
    codes, values = factorize_column(COLUMN_BUILDERS[layout](strings), "x")
    assert decode_codes(codes, values) == strings
    assert sorted(values) == sorted(set(strings) - {None})


def test_factorize_column_with_equal_values_in_distinct_objects_assigns_one_code():
    column = np.array([float("nan"), 1000.5, float("1000.5"), None, pd.NA, "a"] * 100, object)
    codes, values = factorize_column(column, "x")
    assert values == [1000.5, "a"]
    assert codes.tolist() == [-1, 0, 0, -1, -1, 1] * 100


@pytest.mark.parametrize("arrow_type", [pa.string(), pa.large_string(), pa.string_view()])
@given(st.integers(0, 31), st.lists(st.tuples(st.integers(0, 31), st.sampled_from("b\0é"))))
def test_factorize_column_with_similar_strings_assigns_distinct_codes(arrow_type, length, edits):
    base = "a" * length
    variants = [base[:index] + character + base[index + 1 :] for index, character in edits]
    strings = draw_values([None, base, base[1:], *variants], 600, seed=length)
    column = pd.arrays.ArrowExtensionArray(pa.array(strings, arrow_type)[3:])
    codes, values = factorize_column(column, "x")
    expected = strings[3:]
    assert decode_codes(codes, values) == expected
    assert len(values) == len(set(expected) - {None})
