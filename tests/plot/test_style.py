from examples import build_abc_model
from pgm_treeising import chow_liu, compare_learners, plot


def test_plots_with_markup_characters_in_names_draw_them_literally():
    names = ["$x_1", r"$\nonsense{$", "_hidden"]
    model = build_abc_model().relabel(dict(zip("ABC", names)))
    learners = dict.fromkeys(names, chow_liu)
    results = compare_learners(model, learners, sizes=[50, 60], repeats=1, seed=0)
    tree_ax = plot.tree(model)
    heat_map_ax = plot.pair_errors(model, model)
    curves_ax = plot.learning_curves(results)
    for ax, texts in [
        (tree_ax, tree_ax.texts),
        (heat_map_ax, heat_map_ax.get_xticklabels()),
        (curves_ax, curves_ax.get_legend().texts),
    ]:
        ax.figure.canvas.draw()
        assert [text.get_text() for text in texts] == names
