"""The default mixture on small tables, against published targets and simple baselines."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

from examples import build_random_model, load_density_table
from pgm_treeising import chow_liu, tree_mixture

# The lower log-loss of the previous release and of a prototype, at 30, 100 and 300 rows.
REFERENCE_LOG_LOSSES = {
    "nltcs": (0.397, 0.364, 0.346),
    "plants": (0.245, 0.215, 0.193),
    "jester": (0.600, 0.555, 0.535),
    "dna": (0.587, 0.526, 0.492),
}


def compute_log_loss(predict, rows):
    """Return the mean loss on half of the values, which are masked at random."""
    is_masked = np.random.default_rng(0).random(rows.shape) < 0.5
    probabilities = np.clip(predict(np.where(is_masked, np.nan, rows)), 1e-6, 1 - 1e-6)
    return -np.log(np.where(rows == 1, probabilities, 1 - probabilities))[is_masked].mean()


@pytest.mark.parametrize("name", REFERENCE_LOG_LOSSES)
@pytest.mark.parametrize(("size_index", "row_count"), list(enumerate([30, 100, 300])))
def test_tree_mixture_on_small_table_is_within_2_percent_of_reference(name, size_index, row_count):
    blocks = np.split(load_density_table(name, "train").to_numpy()[: 3 * row_count], 3)
    test_rows = load_density_table(name, "test").to_numpy()[:500]
    models = [tree_mixture(block, states=(0, 1), seed=0) for block in blocks]
    actual = np.mean([compute_log_loss(model.posteriors, test_rows) for model in models])
    assert actual <= 1.02 * REFERENCE_LOG_LOSSES[name][size_index]


@pytest.mark.parametrize("row_count", [10, 40])
@pytest.mark.parametrize("source", ["digits", "noise", "tree"])
def test_tree_mixture_from_10_rows_is_no_worse_than_independence_or_chow_liu(source, row_count):
    rng = np.random.default_rng(0)
    rows = {
        "digits": rng.permutation(load_digits().data > 7)[:700],
        "noise": rng.random((700, 30)) < 0.3,
        "tree": build_random_model(30, rng).sample(700, seed=0).to_numpy(),
    }[source].astype(int)
    test_rows = rows[200:]
    losses = []
    for block in np.split(rows[: 3 * row_count], 3):
        means = (block.sum(axis=0) + 0.5) / (row_count + 1)
        predictors = [
            tree_mixture(block, states=(0, 1), seed=0).posteriors,
            chow_liu(block, states=(0, 1)).posteriors,
            lambda masked, means=means: np.broadcast_to(means, masked.shape),
        ]
        losses.append([compute_log_loss(predict, test_rows) for predict in predictors])
    actual, *baselines = np.mean(losses, axis=0)
    assert actual <= 1.03 * min(baselines)


@pytest.mark.parametrize("component_count", [65, 100, 257, 1024])
def test_tree_mixture_above_default_size_has_exactly_that_many_components(component_count):
    rows = (load_digits().data > 7)[:1100, 18:30]
    model = tree_mixture(rows, components=component_count, states=(False, True), seed=0)
    assert len(model.components) == component_count
    assert sum(model.weights) == pytest.approx(1)


def test_tree_mixture_with_256_components_beats_the_default_on_held_out_rows():
    rows = (load_digits().data > 7).astype(int)
    default, large = (
        tree_mixture(rows[::2], components=count, states=(0, 1), seed=0).log_prob(rows[1::2]).mean()
        for count in ("auto", 256)
    )
    assert large > default
