"""Ambiguous tables raise an error, and similar unambiguous tables do not."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from examples import get_data_path, mask_values
from pgm_treeising import (
    PairCounts,
    chow_liu,
    compare_learners,
    local_tv,
    moment_match,
    prediction_tree,
    uniformity_test,
)


def fit_in_chunks(table):
    chunks = [table[start : start + 100] for start in range(0, len(table), 100)]
    return chow_liu(sum(map(PairCounts, chunks)))


LEARNERS = {
    "chow_liu": chow_liu,
    "moment_match": lambda table: moment_match(table, [tuple(table.columns[:2])]),
    "prediction_tree": prediction_tree,
    "chunks": fit_in_chunks,
    "categories": lambda table: chow_liu(table.astype("category")),
}
any_learner = pytest.mark.parametrize("learn", LEARNERS.values(), ids=LEARNERS)


def build_basket_table(marker):
    columns = {"milk": [marker, None] * 500, "bread": [None, marker, None, None] * 250}
    return pd.DataFrame(columns | {"total": ["high", "low", "low", "high", "low"] * 200})


@any_learner
@pytest.mark.parametrize("marker", [1, True, "Yes", "y", "x", "Checked", b"1"])
def test_learner_rejects_presence_only_columns_beside_complete_column(learn, marker):
    with pytest.raises(ValueError, match=r"'milk'.*notna\(\)"):
        learn(build_basket_table(marker))


@pytest.mark.parametrize("present_count", [1, 3, 500, 950])
@pytest.mark.parametrize("missing_rate", [0, 0.01])
def test_chow_liu_rejects_presence_only_column_at_any_frequency(present_count, missing_rate):
    rng = np.random.default_rng(0)
    table = mask_values(pd.DataFrame(rng.integers(2, size=(1000, 4))), missing_rate, rng)
    table["milk"] = np.where(np.arange(1000) < present_count, 1, np.nan)
    with pytest.raises(ValueError, match=r"'milk'.*notna\(\)"):
        chow_liu(table)


@pytest.mark.parametrize("columns", [{"a": [1, None, 1], "b": [None, 1, 1]}, {"a": [1, None, 1]}])
def test_chow_liu_rejects_all_presence_only_columns_unless_states_are_declared(columns):
    with pytest.raises(ValueError, match=r"notna\(\)"):
        chow_liu(pd.DataFrame(columns))
    assert chow_liu(pd.DataFrame(columns), states=(0, 1)).means().min() > 0.5


def test_chow_liu_estimates_marginal_of_presence_only_column_after_notna():
    table = build_basket_table(1)
    table[["milk", "bread"]] = table[["milk", "bread"]].notna()
    assert chow_liu(table).query(["milk"]).values[1] == pytest.approx(0.5, abs=1e-3)


def test_chow_liu_rejects_diabetes_table_with_every_no_masked():
    table = pd.read_csv(get_data_path("tables/diabetes_data_upload.csv")).drop(columns="Age")
    with pytest.raises(ValueError, match=r"'Polyuria'.*notna\(\)"):
        chow_liu(table.mask(table == "No"))


def test_chow_liu_error_for_multiple_choice_columns_does_not_advise_states():
    table = pd.DataFrame({"q1": ["Email", None, None, "Email"], "q2": [None, "Post", None, "Post"]})
    with pytest.raises(ValueError, match=r"'q1'.*notna\(\)") as error:
        chow_liu(table)
    assert "states=" not in str(error.value)


@pytest.mark.parametrize("row_count", [100, 5000])
def test_chow_liu_accepts_five_ones_in_mostly_missing_table(row_count):
    rng = np.random.default_rng(0)
    table = mask_values(pd.DataFrame(rng.integers(2, size=(row_count, 40))), 0.95, rng)
    table = table.dropna(axis=1, how="all").assign(few=[1] * 5 + [None] * (row_count - 5))
    assert chow_liu(table).states["few"] == (0, 1)


def test_chow_liu_accepts_constant_columns_with_missing_values():
    rng = np.random.default_rng(0)
    table = mask_values(pd.DataFrame(rng.integers(2, size=(1000, 4))).assign(always=1), 0.3, rng)
    means = chow_liu(table.assign(never=[0, None, None, None] * 250)).means()
    assert means["always"] > 0.99 > -0.99 > means["never"]


def test_chow_liu_ignores_empty_rows_beside_constant_column():
    table = pd.DataFrame({"a": [0, 1] * 5, "always": 1})
    assert chow_liu(table.reindex(range(100))) == chow_liu(table)


def build_table(pair, column):
    """Return a table with `column`, named "rare", between two columns coded as `pair`."""
    return pd.DataFrame({"a": pair * 500, "rare": column, "b": (pair[:1] * 3 + pair[1:]) * 250})


MISSING_CODE_CASES = [
    ([0, 1], [0, 0, -9] + [0] * 997),
    ([0, 1], [0, -9] * 500),
    ([0, 1], [0, -1] * 500),
    ([0, 1], [0] * 970 + [99] * 30),
    ([0, 1], [1] * 999 + [9]),
    ([1, 2], [2] * 995 + [9] * 5),
    (["0", "1"], ["0"] * 999 + ["-9"]),
    (["No", "Yes"], ["Don't know"] + ["No"] * 999),
    (["No", "Yes"], ["Refused", "yes"] * 500),
    (["No", "Yes"], ["No", "N"] * 500),
    (["No", "Yes"], ["No"] * 999 + ["-"]),
    (["N", "Y"], ["N"] * 999 + ["U"]),
    ([False, True], [False] * 999 + ["unknown"]),
    (["absent", "present"], ["absent"] * 999 + ["unsure"]),
    ([b"n", b"y"], [b"n"] * 700 + [b"?"] * 300),
]


@pytest.mark.parametrize("name", ["chow_liu", "chunks", "categories"])
@pytest.mark.parametrize(("pair", "column"), MISSING_CODE_CASES)
def test_learner_rejects_missing_code_in_column_with_one_state(name, pair, column):
    with pytest.raises(ValueError, match=r"(?s)column 'rare'.*states="):
        LEARNERS[name](build_table(pair, column))


@pytest.mark.parametrize(
    "function",
    [
        lambda table: moment_match(table, [("a", "rare")]),
        lambda table: chow_liu(table.to_numpy()),
        lambda table: chow_liu(sparse.csr_array(table)),
        lambda table: local_tv(table, table),
        lambda table: compare_learners(table, [chow_liu], sizes=[10]),
        uniformity_test,
    ],
)
def test_function_that_infers_states_rejects_missing_code(function):
    with pytest.raises(ValueError, match=r"9 \(. rows\), of which 9 may be"):
        function(build_table([0, 1], [0] * 998 + [9, 9]))


def test_chow_liu_accepts_rare_state_of_standard_pair():
    table = build_table([1, 2], [1] * 998 + [2, 2]).assign(c=[0, 1] * 500, flag=[1] * 999 + [0])
    states = chow_liu(table).states
    assert (states["rare"], states["flag"]) == ((1, 2), (0, 1))


def test_chow_liu_accepts_suspected_missing_code_in_declared_states():
    table = build_table([0, 1], [0] * 999 + [-9])
    assert chow_liu(table, states={"rare": (0, -9)}).states["rare"] == (0, -9)


@pytest.mark.parametrize("pair", [("T", "t"), ("Y", "y"), ("F", "f"), ("A", "a")])
def test_chow_liu_rejects_case_variants_of_letter_unless_declared(pair):
    table = pd.DataFrame({"gene": pair * 100, "tall": [1, 0] * 100})
    for learn in (chow_liu, lambda rows: fit_in_chunks(rows.sort_values("gene"))):
        with pytest.raises(ValueError, match=f"'gene'.*'{pair[0]}' and '{pair[1]}'.*states="):
            learn(table)
    for model in (
        chow_liu(table.astype({"gene": "category"})),
        chow_liu(table, states={"gene": pair}),
    ):
        assert model.posteriors(table[["gene"]][:2])["tall"].round(1).tolist() == [1, 0]


def test_chow_liu_merges_spellings_of_one_state():
    table = pd.DataFrame({"a": ["Yes", "yes", "yes"], "b": ["T", "t", "F"], "c": ["y", " y", "y"]})
    for variant in (table, table.astype("category")):
        assert list(chow_liu(variant).states.values()) == [("no", "yes"), ("F", "t"), ("n", "y")]


@pytest.mark.parametrize(
    "columns",
    [
        {"x": [1, None] * 500, "member": ["yes", "no", None, None] * 250},
        {"x": ["Yes", "Yes", "Yes", None] * 250, "other": [None, None, None, "No"] * 250},
    ],
)
def test_chow_liu_rejects_presence_only_column_beside_one_incomplete_column(columns):
    with pytest.raises(ValueError, match="'x' holds only .*notna"):
        chow_liu(pd.DataFrame(columns))


def test_local_tv_rejects_presence_only_tables():
    first = pd.DataFrame({"x": [1, None] * 500})
    second = pd.DataFrame({"x": [1] + [None] * 999})
    with pytest.raises(ValueError, match="notna"):
        local_tv(first, second, k=1)


def test_chow_liu_rejects_missing_code_in_unused_category():
    column = pd.Categorical(["No"] * 99 + [None], ["Don't know", "No"])
    with pytest.raises(ValueError, match="Don't know.*remove_unused_categories"):
        chow_liu(pd.DataFrame({"x": column, "a": ["Yes", "No"] * 50}))


def test_chow_liu_ignores_boolean_columns_when_inferring_numeric_constant():
    flags = {"f": [True, False] * 50, "g": [True] * 99 + [False]}
    rows = pd.DataFrame({"a": [1] * 95 + [2] * 5, "x": 1, **flags})
    assert list(chow_liu(rows).states.values()) == [(1, 2), (1, 2), (False, True), (False, True)]


@pytest.mark.parametrize(
    "pair", [("Not\xa0detected", "Detected"), ("–", "+"), ("Non‑eligible", "Eligible"), ("−1", "1")]
)
def test_chow_liu_orders_pair_with_typographic_dash_or_space(pair):
    assert chow_liu(pd.DataFrame({"x": pair})).states["x"] == pair
