from html import escape

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

import oracle
from examples import build_abc_model, build_random_model, generate_cases
from pgm_treeising import TreeIsing, TreeMixture


@given(generate_cases())
def test_summary_and_to_networkx_report_mutual_information_of_each_edge(case):
    model, joint = case
    summary = model.summary()
    graph = model.to_networkx()
    assert summary["parent"].notna().sum() == len(model.edges)
    for child, row in summary.iterrows():
        assert row["P(plus)"] == pytest.approx(oracle.marginalize(joint, [child])[1])
        parent = row["parent"]
        if parent is not None:
            expected = oracle.compute_mutual_information(joint, parent, child)
            assert row["information"] == graph.edges[parent, child]["weight"]
            assert row["information"] == pytest.approx(expected, abs=1e-12)
            assert row["coupling"] == model.couplings[parent, child]


def test_summary_with_mixed_state_types_preserves_each_state():
    model = TreeIsing({("a", "b"): 1.0}, states={"a": (False, True), "b": (2, 1)})
    expected = pd.DataFrame(
        {"minus": [False, 2], "plus": [True, 1], "P(plus)": 0.5}, index=["a", "b"]
    )
    pd.testing.assert_frame_equal(TreeMixture([model]).summary(), expected)


def test_repr_html_of_large_model_shows_ten_rows_with_escaped_labels():
    name = "<script>alert(1)</script>"
    model = build_random_model(500, np.random.default_rng(0))
    model = model.relabel({0: name}, states=("<b>", "&"))
    for html in (model._repr_html_(), TreeMixture([model])._repr_html_()):
        assert escape(name) in html
        assert "<script>" not in html
        assert "<b>" not in html
        assert html.count("<tr>") == 10


@pytest.mark.parametrize("n", [-1, 2.5, True])
def test_sample_with_invalid_n_raises_value_error(n):
    with pytest.raises(ValueError, match="n must be an integer of at least 0"):
        build_abc_model().sample(n)
