"""Missing-value codes are detected from the values alone."""

import pandas as pd
import pytest

from pgm_treeising import chow_liu, multiple_imputations

any_frequency = pytest.mark.parametrize("count", [1, 9, 15, 50, 99])


def build_table(table_pair, pair, count):
    column = [pair[0]] * (100 - count) + [pair[1]] * count
    return pd.DataFrame({"a": table_pair * 50, "b": table_pair[::-1] * 50, "x": column})


@any_frequency
@pytest.mark.parametrize(
    ("table_pair", "state", "code"),
    [
        ((0, 1), 0, 9),
        ((0, 1), 1, 9),
        ((0, 1), 0, 99),
        ((0, 1), 0, -1),
        ((0, 1), 1, 8),
        ((0, 1), 0, 2),
        ((0, 1), "0", "9"),
        ((1, 2), 2, 9),
        ((1, 2), 2, 3),
        ((-1, 1), 1, 9),
        ((0, 255), 0, 9),
        (("N", "Y"), "N", "U"),
        (("Nein", "Ja"), "Ja", "Weiß nicht"),
        ((0, 1), "1. Yes", "9. Refused"),
    ],
)
def test_chow_liu_rejects_missing_code_at_any_frequency(table_pair, state, code, count):
    with pytest.raises(ValueError, match=f"'x' holds .* of which {code!r} may be"):
        chow_liu(build_table(table_pair, (state, code), count))


@any_frequency
@pytest.mark.parametrize(
    ("table_pair", "pair"),
    [
        ((0, 1), (1, 2)),
        ((0, 1), (-1, 1)),
        ((0, 1), (10, 20)),
        ((1, 2), (0, 1)),
        ((1, 2), (1, 2)),
        ((0, 2), (0, 2)),
        ((0, 255), (0, 255)),
        ((False, True), (0, 255)),
        (("F", "T"), ("F", "M")),
        (("N", "Y"), ("N", "S")),
        (("A", "G"), ("A", "T")),
    ],
)
def test_chow_liu_accepts_valid_pair_at_any_frequency(table_pair, pair, count):
    assert chow_liu(build_table(table_pair, pair, count)).states["x"] == pair


@pytest.mark.parametrize("pair", [(1, 4), (0, 2), (1.0, 5.0), ("1", "4")])
def test_chow_liu_accepts_two_levels_of_numeric_scale_only_if_categorical(pair):
    table = build_table((0, 1), pair, 50)
    with pytest.raises(ValueError, match="'x' holds .* may be a missing-value code"):
        chow_liu(table)
    assert chow_liu(table.astype({"x": "category"})).states["x"] == pair


@pytest.mark.parametrize(
    "pair", [(1, 9), (0, 99), (0.0, 9.0), (0, -8), ("No", 8), ("1. Yes", "8. Refused")]
)
def test_chow_liu_rejects_conventional_code_or_non_answer_in_categorical_column(pair):
    table = build_table((0, 1), pair, 50).astype({"x": "category"})
    with pytest.raises(ValueError, match="'x' holds .* may be a missing-value code"):
        chow_liu(table)


def test_multiple_imputations_accepts_two_level_categorical_beside_binary_column():
    table = build_table((0, 1), (1, 4), 50).astype({"x": "category"})
    table["level"] = pd.Categorical([1, 2, 3, 4] * 25)
    table.loc[::7, "x"] = None
    (imputed,) = multiple_imputations(table, m=1, seed=0)
    assert set(imputed["x"]) == {1, 4}


def test_chow_liu_rejects_missing_code_in_most_columns():
    table = pd.DataFrame({"a": [0, 1], "x": [0, 9], "y": [0, 9]})
    with pytest.raises(ValueError, match=r"(?s)^column 'x'.*column 'y'"):
        chow_liu(table)


def test_chow_liu_does_not_use_guessed_pair_as_reference():
    table = pd.DataFrame({"x": [0, 255], "constant": 1})
    assert chow_liu(table).states["x"] == (0, 255)
