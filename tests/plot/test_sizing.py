import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from examples import build_random_model
from pgm_treeising import plot

AXES_FACTORIES = {
    "new figure": lambda: None,
    "no layout engine": lambda: plt.subplots()[1],
    "constrained subplot": lambda: plt.subplots(1, 2, figsize=(10, 4), layout="constrained")[1][1],
}
CASES = [
    (5, "new figure"),
    (40, "new figure"),
    (20, "no layout engine"),
    (20, "constrained subplot"),
]


def build_named_model(variable_count):
    model = build_random_model(variable_count, np.random.default_rng(0))
    return model.relabel({j: f"shortness of breath {j}" for j in range(variable_count)})


def assert_separate_and_inside_figure(ax, artists):
    ax.figure.draw_without_rendering()
    boxes = [artist.get_window_extent() for artist in artists]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    for box in [*boxes, ax.get_tightbbox()]:
        assert all(ax.figure.bbox.contains(*corner) for corner in box.corners())


@pytest.mark.parametrize(("variable_count", "axes_kind"), CASES)
def test_tree_with_long_names_has_no_overlapping_or_clipped_text(variable_count, axes_kind):
    model = build_named_model(variable_count)
    ax = plot.tree(model, evidence={model.variables[0]: 1}, ax=AXES_FACTORIES[axes_kind]())
    assert len(ax.texts) == variable_count
    assert_separate_and_inside_figure(ax, [*ax.texts, ax.get_legend()])


def test_tree_after_figure_shrinks_keeps_labels_inside_nodes():
    ax = plot.tree(build_named_model(20))
    ax.figure.set_size_inches(0.7 * ax.figure.get_size_inches())
    ax.figure.draw_without_rendering()
    for text, node in zip(ax.texts, ax.collections[-1].get_paths(), strict=True):
        assert (
            node.get_extents(ax.transData).count_contains(text.get_window_extent().corners()) == 4
        )


@pytest.mark.parametrize(("variable_count", "axes_kind"), CASES)
def test_pair_errors_with_long_names_has_no_overlapping_or_clipped_text(variable_count, axes_kind):
    model = build_named_model(variable_count)
    ax = plot.pair_errors(model, model.at_temperature(2), ax=AXES_FACTORIES[axes_kind]())
    tick_labels = [*ax.get_xticklabels(), *ax.get_yticklabels()]
    assert len(tick_labels) == 2 * variable_count
    assert_separate_and_inside_figure(ax, [*tick_labels, ax.title, ax.images[0].colorbar.ax])


@pytest.mark.parametrize("axes_kind", AXES_FACTORIES)
def test_learning_curves_with_long_names_keeps_legend_off_axes(axes_kind):
    records = [
        {"learner": f"a learner with a long name {index}", "size": size, "local_tv": 1 / size}
        for index in range(12)
        for size in (10, 100)
    ]
    ax = plot.learning_curves(pd.DataFrame(records), ax=AXES_FACTORIES[axes_kind]())
    assert_separate_and_inside_figure(ax, [ax, ax.get_legend(), ax.xaxis.label, ax.yaxis.label])


def test_plots_in_adjacent_subplots_after_tight_layout_do_not_overlap():
    model = build_named_model(5)
    results = pd.DataFrame({"learner": "chow_liu", "size": [50, 400], "local_tv": [0.2, 0.05]})
    figure, (left_ax, right_ax) = plt.subplots(1, 2, figsize=(8, 4))
    plot.pair_errors(model, model.at_temperature(2), ax=left_ax)
    plot.learning_curves(results, ax=right_ax)
    figure.tight_layout()
    assert_separate_and_inside_figure(
        left_ax, [left_ax.images[0].colorbar.ax, right_ax.yaxis.label]
    )
    assert not left_ax.get_tightbbox().overlaps(right_ax.get_tightbbox())
