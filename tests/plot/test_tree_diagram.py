import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba

from examples import build_abc_model
from pgm_treeising import TreeIsing, plot


def get_legend_handles(ax):
    legend = ax.get_legend()
    return {text.get_text(): handle for text, handle in zip(legend.texts, legend.legend_handles)}


def test_tree_with_evidence_encodes_correlations_in_edges_and_posteriors_in_nodes():
    model = TreeIsing({("a", "b"): 2, ("b", "c"): 0.1, ("c", "d"): -1})
    _, ax = plt.subplots()
    assert plot.tree(model, evidence={"a": 1}, ax=ax) is ax
    positive_edges, negative_edges, nodes = ax.collections
    ab_width, bc_width = positive_edges.get_linewidth()
    (cd_width,) = negative_edges.get_linewidth()
    assert ab_width > cd_width > bc_width
    assert nodes.get_array()[1] == pytest.approx(model.query(["b"], {"a": 1}).values[1])


def test_tree_with_evidence_outlines_only_observed_nodes():
    ax = plot.tree(build_abc_model(("no", "yes")), evidence={"A": "no", "C": None})
    (border,) = ax.patches
    outlined_names = [
        text.get_text() for text in ax.texts if border.get_path().contains_point(text.xy)
    ]
    assert outlined_names == ["A"]
    assert {"observed", "P(state yes | evidence)"} <= set(get_legend_handles(ax))


def test_tree_legend_matches_widths_and_opacities_of_edges():
    model = TreeIsing.from_correlations({("a", "b"): 0.5, ("b", "c"): -0.5})
    support = pd.DataFrame({"u": ["a", "b"], "v": ["b", "c"], "support": [0.25, 1]})
    ax = plot.tree(model, support=support)
    handles = get_legend_handles(ax)
    positive_edges, negative_edges, _ = ax.collections
    assert positive_edges.get_linewidth() == pytest.approx([handles["0.5"].get_linewidth()])
    assert negative_edges.get_color()[0] == pytest.approx(
        to_rgba(handles["\N{MINUS SIGN}0.5"].get_color())
    )
    assert positive_edges.get_color()[0] == pytest.approx(to_rgba(handles["25%"].get_color()))


def test_tree_with_short_chain_draws_straight_line_in_chain_order():
    ax = plot.tree(TreeIsing({(2, 3): 1, (1, 2): 1, (3, 4): 1, (0, 1): 1}))
    x, y = np.transpose([text.xy for text in sorted(ax.texts, key=lambda text: text.get_text())])
    assert np.ptp(x) == pytest.approx(0)
    assert abs(np.sign(np.diff(y)).sum()) == 4


def test_tree_with_like_routes_new_edge_around_other_nodes():
    chain = TreeIsing({("a", "b"): 1, ("b", "c"): 1})
    ax = plot.tree(TreeIsing({("a", "b"): 1, ("a", "c"): 1}), like=chain)
    edges, _, nodes = ax.collections
    boxes = dict(zip([text.get_text() for text in ax.texts], nodes.get_paths()))
    _, new_edge = edges.get_paths()
    assert [name for name in "abc" if new_edge.intersects_path(boxes[name])] == ["a", "c"]


def test_tree_with_row_of_posteriors_colors_nodes():
    model = build_abc_model()
    ax = plot.tree(model, posteriors=model.posteriors(pd.DataFrame({"C": [1]})))
    *_, nodes = ax.collections
    assert nodes.get_array().round(3).tolist() == [0.541, 0.807, 1]
