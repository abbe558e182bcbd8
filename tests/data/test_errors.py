"""One error describes all the invalid columns."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from examples import build_abc_model
from pgm_treeising import PairCounts, chow_liu, tree_mixture


def get_error_lines(function, table):
    with pytest.raises(ValueError, match="column") as error:
        function(table)
    return str(error.value).splitlines()


@pytest.mark.parametrize("function", [chow_liu, tree_mixture, PairCounts])
def test_error_lists_each_invalid_column_with_value_counts(function):
    table = pd.DataFrame(
        {
            "valid": [0, 1] * 5,
            "three": [9] * 6 + [0] * 3 + [1],
            "marker": ["y"] * 5 + ["n"] * 3 + ["?"] * 2,
            "code": [0] * 7 + [9] * 3,
            "age": range(10),
        }
    )
    expected = [
        "column 'three' has 3 different values: 9 (6 rows), 0 (3 rows), 1 (1 row).",
        "column 'marker' has 3 different values: 'y' (5 rows), 'n' (3 rows), '?' (2 rows).",
        "column 'code' holds 0 (7 rows), 9 (3 rows), of which 9 may be",
        "column 'age' has 10 different values: 0 (1 row),",
    ]
    for line, prefix in zip(get_error_lines(function, table), expected, strict=True):
        assert line.startswith(prefix)


def test_error_lists_ambiguous_columns_of_different_kinds():
    table = pd.DataFrame({"a": [0, 1], "code": [0, 9], "empty": None, "case": ["T", "t"]})
    names = [line.split()[1] for line in get_error_lines(chow_liu, table)]
    assert names == ["'code'", "'empty'", "'case'"]


def test_log_prob_error_lists_invalid_columns_of_all_row_blocks():
    table = pd.DataFrame(np.zeros((2_000_000, 3), np.int8), columns=list("ABC"))
    table.iloc[0, 0] = 7
    table.iloc[-1, 2] = 8
    assert get_error_lines(build_abc_model().log_prob, table) == [
        "column 'A' holds 7 (1 row), but its states are 0 and 1.",
        "column 'C' holds 8 (1 row), but its states are 0 and 1.",
    ]


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, lambda x: x.astype(str)])
def test_error_length_is_bounded_for_wide_table(convert):
    lines = get_error_lines(chow_liu, convert(np.arange(50 * 500).reshape(50, 500)))
    assert lines[-1].endswith("and 472 more.")
    assert sum(map(len, lines)) < 4000


def test_error_length_is_bounded_for_long_values():
    table = pd.DataFrame({"note": [f"{index} " + "text " * 100 for index in range(5000)]})
    (line,) = get_error_lines(chow_liu, table)
    assert "5,000 different values" in line
    assert len(line) < 500
