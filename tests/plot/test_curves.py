import pytest

from examples import build_abc_model
from pgm_treeising import chow_liu, compare_learners, plot


def test_learning_curves_plots_medians_and_counts_failures_in_legend():
    learners = {"valid": chow_liu, "failing": len}
    results = compare_learners(build_abc_model(), learners, sizes=[50, 500], repeats=3, seed=0)
    ax = plot.learning_curves(results, bounds={"root": lambda n: n**-0.5})
    expected = results.query("learner == 'valid'").groupby("size")["local_tv"].median()
    assert list(ax.lines[0].get_ydata()) == pytest.approx(expected.tolist())
    _, failing_label, _ = ax.get_legend().get_texts()
    assert "6 of 6" in failing_label.get_text()


def test_learning_curves_labels_axis_with_k_and_explains_band():
    results = compare_learners(build_abc_model(), [chow_liu], sizes=[50], k=3, repeats=2, seed=0)
    ax = plot.learning_curves(results)
    assert "L^{(3)}" in ax.get_ylabel()
    assert "interquartile range" in ax.get_legend().get_title().get_text()


def test_learning_curves_without_finite_score_raises():
    results = compare_learners(build_abc_model(), {"failing": len}, sizes=[5])
    with pytest.raises(ValueError, match="no fit has a finite local_tv"):
        plot.learning_curves(results)
