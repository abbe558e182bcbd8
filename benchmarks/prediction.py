"""`prediction_tree` against Chow-Liu, on held-out rows."""

from functools import partial

import numpy as np
from sklearn.datasets import load_digits

from harness import (
    ELAPSED_TIME,
    build_random_model,
    format_duration,
    load_density_table,
    print_table,
    time_call,
)
from pgm_treeising import chow_liu, local_tv, prediction_tree
from synthetic_data import sample_ladder, sample_survey

MAX_MINIMAX_VARIABLES = 100  # wider tables skip the additional fit with likelihood_weight=0


def generate_splits(data_directory):
    """Yield each data set's name, training rows and test rows."""
    rng = np.random.default_rng(0)
    if data_directory:
        for name in ("nltcs", "plants"):
            train = load_density_table(data_directory, name, "train")
            yield name, train, load_density_table(data_directory, name, "test")
    pixels = rng.permutation(load_digits().data > 7)
    yield "digits", pixels[:1200], pixels[1200:]
    yield "ladder", sample_ladder(20_000, rng), sample_ladder(1_000_000, rng)
    true_model = build_random_model("random", 100, rng)
    yield "a true tree", true_model.sample(10_000, seed=1), true_model.sample(1_000_000, seed=2)
    rows = sample_ladder(40_000, rng, rung_count=500)
    yield "a long ladder", rows[:20_000], rows[20_000:]
    for variable_count in (100, 1000):
        rows = sample_survey(40_000, variable_count, rng)
        yield "two latent traits", rows[:20_000], rows[20_000:]


def format_scores(model, test):
    return f"{local_tv(model, test).value:.3f} / {model.log_prob(test).mean():.2f}"


def measure_learners(data_directory):
    prediction_tree(sample_ladder(1000, np.random.default_rng(0)))  # compiles the kernels
    for name, train, test in generate_splits(data_directory):
        variable_count = train.shape[1]
        fit = partial(prediction_tree, train, seed=0)
        seconds, model = time_call(fit, **ELAPSED_TIME)
        minimax_scores = ""
        if variable_count <= MAX_MINIMAX_VARIABLES:
            minimax_scores = format_scores(fit(likelihood_weight=0), test)
        yield (
            name,
            f"{variable_count:,}",
            format_scores(chow_liu(train), test),
            format_scores(model, test),
            format_duration(seconds),
            minimax_scores,
        )


def run(data_directory):
    learners = ["`chow_liu`", "`prediction_tree`", "Its time", "With `likelihood_weight=0`"]
    print_table(
        "Held-out L^(2) / log-likelihood",
        ["Data", "Variables", *learners],
        measure_learners(data_directory),
    )
