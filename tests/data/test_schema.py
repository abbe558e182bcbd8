"""Inference of states from entire tables and from chunks."""

from io import StringIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from examples import build_abc_model, build_abc_network, get_data_path
from pgm_treeising import PairCounts, TreeIsing, chow_liu


def infer_column_states(column, **options):
    return chow_liu(pd.DataFrame({"x": column}), **options).states["x"]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ([1, 0], (0, 1)),
        ([1.0, np.nan, -1.0], (-1, 1)),
        ([True, False], (False, True)),
        (["1", "0"], ("0", "1")),
        (["y", "n"], ("n", "y")),
        (["T", "F"], ("F", "T")),
        ([" yes", "Yes", "Yes", "NO"], ("NO", "Yes")),
        ([0, 0], (0, 1)),
        ([-1], (-1, 1)),
        ([True], (False, True)),
        (["Yes"], ("No", "Yes")),
        (["FALSE"], ("FALSE", "TRUE")),
        ([2, 1], (1, 2)),
        (["10", "9"], ("9", "10")),
        (["m", "f"], ("f", "m")),
        (["Male", "female", "male ", "Male"], ("female", "Male")),
        (pd.Categorical(["low"], ["low", "high"]), ("low", "high")),
        (pd.Categorical(["yes", "no"], ["yes", "no"]), ("no", "yes")),
        (pd.Categorical(["c", "a"], ["c", "b", "a"]), ("c", "a")),
        (pd.Categorical(["Yes", "yes", "yes"]), ("no", "yes")),
        (pd.array([None] * 300 + [True, False], "boolean"), (False, True)),
    ],
)
def test_chow_liu_infers_negative_and_positive_states(column, expected):
    assert repr(infer_column_states(column)) == repr(expected)


def test_chow_liu_prefers_declared_states_to_inference():
    assert infer_column_states(["yes", "no"], states=("yes", "no")) == ("yes", "no")
    assert infer_column_states(["?", "!"], states={"x": ("?", "!")}) == ("?", "!")


@pytest.mark.parametrize("pair", [(0, 1), (-1, 1), (1, 2)])
def test_chow_liu_gives_column_of_ones_the_pair_of_other_columns(pair):
    states = chow_liu(pd.DataFrame({"a": [1, 1], "b": pair, "c": [True, True]})).states
    assert repr((states["a"], states["c"])) == repr((pair, (False, True)))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["y", "?", "n"], r"3 different values: .*'\?' \(1 row\).*na_values=\"\?\""),
        (["y", "?"], r'na_values="\?"'),
        (["", "x"], 'na_values=""'),
        (pd.Categorical(["NA", "x"]), 'na_values="NA"'),
        (["red", "Red"], "'Red' and 'red'.*states="),
        (pd.Categorical(["red", "red "]), "holds only 'red'"),
        (["no", "."], r'na_values="\."'),
        ([np.nan, np.nan], "empty"),
        ([0, 1, 1, -1, 0], r"0 \(2 rows\), 1 \(2 rows\), -1 \(1 row\)"),
        (range(100), "100 different values"),
        ([f"id{i}" for i in range(3000)], "3,000 different values"),
    ],
)
def test_chow_liu_rejects_column_without_inferable_states(column, message):
    with pytest.raises(ValueError, match=message):
        infer_column_states(column)


@given(st.integers(0, 10**6))
def test_chow_liu_ignores_spelling_row_order_and_empty_rows(seed):
    rng = np.random.default_rng(seed)
    clean = build_abc_model(("no", "yes")).sample(200, seed=seed).astype(object)
    spellings = [str] * 8 + [str.upper, " {} ".format]
    noisy = clean.map(lambda word: spellings[rng.integers(10)](word))
    noisy = noisy.reindex(rng.permutation(230))  # shuffled, with empty rows
    assert chow_liu(noisy) == chow_liu(clean)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\ny;n\nn;y\ny;y\n", "sep=';'"),
        ("a;b\n0;1\n1;0\n", "sep=';'"),
        ("Schema,\na,b\ny,n\nn,y\n", "skiprows="),
    ],
)
def test_chow_liu_error_for_misparsed_csv_names_read_option(text, message):
    with pytest.raises(ValueError, match=message):
        chow_liu(pd.read_csv(StringIO(text)))


def test_chow_liu_reads_house_votes_only_with_na_values():
    path = get_data_path("tables/house-votes-84.data")
    with pytest.raises(ValueError, match=r'na_values="\?"'):
        chow_liu(pd.read_csv(path))
    votes = pd.read_csv(path, na_values="?")
    expected = (votes["party"] == "republican").mean()
    assert chow_liu(votes, smoothing=0).query(["party"]).values[1] == pytest.approx(expected)


def test_chow_liu_infers_diabetes_states_without_age_column():
    table = pd.read_csv(get_data_path("tables/diabetes_data_upload.csv"))
    with pytest.raises(ValueError, match="'Age'"):
        chow_liu(table)
    states = chow_liu(table.drop(columns="Age")).states
    assert (states["Gender"], states["Itching"]) == (("Female", "Male"), ("No", "Yes"))


@pytest.mark.parametrize("pair", [("no", "1"), ("N", "true"), (0, "yes")])
def test_chow_liu_orders_values_from_different_canonical_pairs(pair):
    assert chow_liu(pd.DataFrame({"x": pair[::-1]})).states["x"] == pair


def test_chow_liu_ignores_single_1_2_column_for_constant_in_yes_no_table():
    rows = pd.DataFrame({"sex": [1, 2], "consent": [1, 1], "smokes": ["y", "n"]})
    assert chow_liu(rows).states["consent"] == (0, 1)
    assert chow_liu(rows[["sex", "consent"]]).states["consent"] == (1, 2)


def test_chow_liu_merges_composed_and_decomposed_accents():
    assert chow_liu(pd.DataFrame({"x": ["é", "é", "e\u0301", "a"]})).states["x"] == ("a", "é")


def test_posteriors_error_for_misparsed_csv_names_separator():
    with pytest.raises(ValueError, match="sep=';'"):
        build_abc_model().posteriors(pd.read_csv(StringIO("A;B;C\n0;1;1\n")))


def test_posteriors_treats_nan_in_arrow_column_as_missing():
    column = pd.arrays.ArrowExtensionArray(pa.array([1.0, np.nan, None]))
    actual = build_abc_model().posteriors(pd.DataFrame({"A": column}))["A"]
    assert actual.round(9).tolist() == [1, 0.3, 0.3]


@pytest.mark.parametrize(
    ("pair", "constant"),
    [((1, 2), 1), ((1, 2), 2), ((0, 255), 0), (("absent", "present"), "present")],
)
def test_chow_liu_gives_constant_the_most_frequent_pair(pair, constant):
    rows = pd.DataFrame({"cough": pair, "wheeze": pair, "allergy": constant, "sex": ["F", "M"]})
    for table in (rows, rows.assign(smokes=["no", "yes"])):
        model = chow_liu(table)
        assert model.states["allergy"] == pair
        assert model.query(["allergy"]).values[pair.index(constant)] > 0.5


@pytest.mark.parametrize(("states", "value"), [((1, 2), True), ((-1, 0), False), ((1, 2), "true")])
def test_model_rejects_boolean_for_non_canonical_numeric_states(states, value):
    model = TreeIsing({("a", "b"): 1.0}, states=states)
    with pytest.raises(ValueError, match="is not a state of 'a'"):
        model.query(["b"], {"a": value})
    for dtype in (None, object, "category"):
        model.log_prob(pd.DataFrame({"a": states[value is False]}, [0], dtype=dtype))
        with pytest.raises(ValueError, match="column 'a' holds"):
            model.log_prob(pd.DataFrame({"a": [value]}, dtype=dtype))


@pytest.mark.parametrize(
    "pair",
    [
        ("-", "+"),
        ("−", "+"),
        ("HER2-", "HER2+"),
        ("Unchecked", "Checked"),
        ("Not detected", "Detected"),
        ("NOT_SELECTED", "selected"),
        ("Non-smoker", "Smoker"),
        ("no fever", "fever"),
        ("Inactive", "Active"),
        ("Disagree", "Agree"),
        ("Test not done", "Test done"),
    ],
)
def test_state_inference_orders_negation_before_its_word(pair):
    for order in (pair, pair[::-1]):
        assert (
            infer_column_states(order) == infer_column_states(pd.Categorical(order, order)) == pair
        )
        assert TreeIsing.from_pgmpy(build_abc_network(order)).states["A"] == pair


@given(
    st.lists(st.lists(st.sampled_from([0, 1, None]), min_size=1, max_size=3), max_size=4),
    st.sampled_from([("F", "M"), ("Male", "female"), ("T", "t"), ("10", "9")]),
    st.randoms(),
)
def test_chow_liu_on_categorical_chunks_equals_fit_on_entire_table(code_lists, pair, random):
    code_lists = [*code_lists, [0, 0], [1, 1]]
    random.shuffle(code_lists)
    state_by_code = {0: pair[0], 1: pair[1], None: None}
    chunks = [
        pd.DataFrame({"sex": [state_by_code[code] for code in codes]}) for codes in code_lists
    ]
    expected = chow_liu(pd.concat(chunks).astype("category"))
    assert chow_liu(sum(PairCounts(chunk.astype("category")) for chunk in chunks)) == expected


def test_chow_liu_on_chunks_keeps_category_order():
    column = pd.Categorical(["low", "low", "high", "high"], ["low", "high"])
    chunks = (PairCounts(pd.DataFrame({"x": column[start : start + 2]})) for start in (2, 0))
    assert chow_liu(sum(chunks)).states["x"] == ("low", "high")


def test_pair_counts_sum_rejects_chunks_that_would_merge_two_states():
    alleles = pd.DataFrame({"x": ["T", "t"]}, dtype="category")
    flags = pd.DataFrame({"x": ["F"]}, dtype="category")
    with pytest.raises(ValueError, match="different states: 'x'"):
        chow_liu(PairCounts(alleles) + PairCounts(flags))


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"age": pd.cut(range(9), 3), "b": 1}),
        pd.DataFrame({"Do you smoke, or vape?": ["yes", "no", "once"]}),
        pd.DataFrame({"a": ["Yes, often", "No, never", "Yes, once"], "b": 1}),
        pd.read_csv(StringIO("Q1,Q2\nSmokes?,Drinks?\ny,n\nn,y\n")),
        pd.DataFrame({"Unnamed: 0": list("xyz"), "b": 1}),
    ],
)
def test_chow_liu_error_omits_parsing_advice_without_evidence(table):
    with pytest.raises(ValueError, match="column .* has 3 different values") as error:
        chow_liu(table)
    assert not any(word in str(error.value) for word in ("sep=", "skiprows", "index_col"))


def test_chow_liu_accepts_commas_in_column_name_and_states():
    pair = ("No, never", "Yes, often")
    assert chow_liu(pd.DataFrame({"Smoke, or vape?": pair})).states["Smoke, or vape?"] == pair
