"""The order (negative, positive) of word pairs and numbered labels."""

import pickle

import pandas as pd
import pytest

from pgm_treeising import TreeIsing, chow_liu

PAIRS = [
    ("2. No", "1. Yes"),
    ("2 - No", "1 - Yes"),
    ("2 – NO", "1 – YES"),
    ("(2) No", "(1) Yes"),
    ("[2]No", "[1]Yes"),
    ("2=no", "1=yes"),
    ("2_n", "1_y"),
    ("b) No", "a) Yes"),
    ("5: False", "1: True"),
    ("2. Not detected", "1. Detected"),
    ("Unchecked (2)", "Checked (1)"),
    ("Nein (2)", "Ja (1)"),
    ("2. Absent", "1. Present"),
    ("2 Negative", "1 Positive"),
    ("Nein", "Ja"),
    ("nee", "ja"),
    ("N", "J"),
    ("No", "Sí"),
    ("Ne", "Ano"),
    ("Hayır", "Evet"),
    ("Нет", "Да"),
    (b"Nein", b"Ja"),
]


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize("pair", PAIRS)
def test_chow_liu_gives_positive_coupling_for_translated_copy(pair, dtype):
    original = pd.Series(["Yes", "No", "No"] * 20)
    translated = original.map({"No": pair[0], "Yes": pair[1]}).astype(dtype)
    model = chow_liu(pd.DataFrame({"original": original, "translated": translated}))
    assert model.states["translated"] == pair
    assert model.correlations().loc["original", "translated"] > 0.9


@pytest.mark.parametrize(
    "pair",
    [("1. Male", "2. Female"), ("No 1", "No 2"), ("No. 1", "Other"), ("tak", "ya"), ("NE", "SW")],
)
def test_chow_liu_sorts_labels_that_are_not_a_known_pair(pair):
    assert chow_liu(pd.DataFrame({"x": pair[::-1]})).states["x"] == pair


@pytest.mark.parametrize("pair", [("2. No", "1. Yes"), ("Nein", "Ja"), ("no", "si")])
@pytest.mark.parametrize("state", [0, 1])
def test_chow_liu_gives_constant_the_pair_of_another_column(pair, state):
    assert chow_liu(pd.DataFrame({"x": pair, "constant": pair[state]})).states["constant"] == pair


def test_load_keeps_states_in_saved_order(tmp_path):
    states = ("1. Yes", "2. No")
    model = TreeIsing({("a", "b"): 1.0}, states=states)
    model.save(tmp_path / "model.json")
    assert TreeIsing.load(tmp_path / "model.json").states["a"] == states
    assert pickle.loads(pickle.dumps(model)).states["a"] == states
