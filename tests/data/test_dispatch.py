"""A dict, a Series and a list of either are accepted as tables."""

import numpy as np
import pandas as pd
import pytest

from examples import build_abc_model
from pgm_treeising import (
    PairCounts,
    TreeIsing,
    certify,
    chow_liu,
    compare_learners,
    identity_test,
    local_tv,
    moment_match,
    prediction_tree,
)

FRAME = pd.DataFrame({"C": ["yes", None, "no"], "A": [None, "no", "yes"]}, index=list("xyz"))


def convert_to_observed_dict(row):
    return {name: value for name, value in row.items() if pd.notna(value)}


ROW_CONVERTERS = [dict, pd.Series, convert_to_observed_dict]


@pytest.mark.parametrize("convert_row", ROW_CONVERTERS)
@pytest.mark.parametrize("row_label", ["x", "y", "z"])
def test_row_methods_on_single_row_return_series_or_float(convert_row, row_label):
    model = build_abc_model(("no", "yes"))
    row = convert_row(FRAME.loc[row_label])
    for method in (model.posteriors, model.impute):
        actual = method(row)
        assert isinstance(actual, pd.Series)
        assert actual.to_dict() == method(FRAME).loc[row_label].to_dict()
    assert type(model.log_prob(row)) is float
    assert model.log_prob(row) == model.log_prob(FRAME)[row_label]


@pytest.mark.parametrize("convert_row", ROW_CONVERTERS)
def test_posteriors_on_list_of_named_rows_matches_columns_by_name(convert_row):
    model = build_abc_model(("no", "yes"))
    rows = [convert_row(FRAME.loc[row_label]) for row_label in FRAME.index]
    expected = model.posteriors(FRAME).reset_index(drop=True)
    assert model.posteriors(rows).equals(expected)


def test_public_functions_on_list_of_dicts_return_dataframe_result():
    model = build_abc_model()
    frame = model.sample(300, seed=0)
    rows = frame.to_dict("records")
    for function in (
        chow_liu,
        lambda data: moment_match(data, [("C", "B"), ("B", "A")]),
        lambda data: prediction_tree(data, seed=0),
        lambda data: chow_liu(PairCounts(data)),
        lambda data: local_tv(data, model),
        lambda data: certify(model, data),
        lambda data: identity_test(data, model, seed=0),
        lambda data: compare_learners(data, [chow_liu], sizes=[50], seed=0)["local_tv"].tolist(),
    ):
        assert function(rows) == function(frame)


def test_impute_on_single_row_preserves_state_types():
    states = {("a", 1): (False, True), "b": (1, 2), ("c",): ("no", "yes")}
    model = TreeIsing({(("a", 1), "b"): 1.0, ("b", ("c",)): 1.0}, states=states)
    actual = model.impute({("a", 1): True, "b": None})
    assert repr(actual.tolist()) == "[True, 2, 'yes']"
    assert model.log_prob({}) == 0.0


@pytest.mark.parametrize("missing_value", [None, np.nan, pd.NA])
def test_queries_with_missing_value_in_evidence_treat_it_as_unobserved(missing_value):
    model = build_abc_model()
    evidence = {"A": 1, "B": missing_value}
    assert model.condition(evidence) == model.condition({"A": 1})
    assert model.query(["B"], evidence) == model.query(["B"], {"A": 1})
    assert model.map_query(evidence=evidence) == {"B": 1, "C": 1}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"A": 1}, [0]], "row 1 has no column names"),
        ({"A": [0, 1]}, r"column 'A' holds \[0, 1\]"),
    ],
)
def test_posteriors_on_malformed_row_raises_value_error(rows, message):
    with pytest.raises(ValueError, match=message):
        build_abc_model().posteriors(rows)


def test_chow_liu_on_unsupported_type_raises_type_error():
    with pytest.raises(TypeError, match="not str"):
        chow_liu("rows.csv")
