"""Log-loss against the number of training rows, and the time of the default fit."""

from functools import partial

import numpy as np

from density_baselines import (
    IndependentBernoulli,
    LatentClassModel,
    LinearPredictor,
    compute_log_loss,
)
from harness import (
    SINGLE_THREAD,
    format_duration,
    get_package_version,
    load_density_table,
    print_table,
    time_call,
)
from pgm_treeising import chow_liu, tree_mixture

DATASET_NAMES = ("nltcs", "plants", "jester", "dna")
ROW_COUNTS = (10, 30, 100, 300, 1000)
MAX_BLOCK_COUNT = 3
TEST_ROW_COUNT = 500
LATENT_CLASS_COUNTS = (1, 2, 4, 8, 16, 32)


def split_blocks(train, row_count):
    """Return the first consecutive blocks of `row_count` rows, without an incomplete one."""
    block_count = min(MAX_BLOCK_COUNT, len(train) // row_count)
    return np.split(train[: block_count * row_count], block_count)


def compute_mean_log_loss(models, test):
    return np.mean([compute_log_loss(model, test, 0.5, TEST_ROW_COUNT) for model in models])


def score_latent_classes(blocks, test):
    """Format StepMix's lowest test log-loss over the class counts, which favors StepMix."""
    if not get_package_version(LatentClassModel.package):
        return ""
    log_loss = min(
        compute_mean_log_loss([LatentClassModel(block, class_count) for block in blocks], test)
        for class_count in LATENT_CLASS_COUNTS
        if class_count <= len(blocks[0])
    )
    return f"{log_loss:.3f}"


def score_learners(blocks, test):
    """Return each learner's formatted mean log-loss, and the median time of `tree_mixture`."""
    results = [score_latent_classes(blocks, test)]
    # A column of a small block can be constant, so the states are explicit.
    options = {"states": (0, 1), **SINGLE_THREAD}
    for learner in (IndependentBernoulli, LinearPredictor, partial(chow_liu, **options)):
        log_loss = compute_mean_log_loss(map(learner, blocks), test)
        results.append(f"{log_loss:.3f}")
    fits = [partial(tree_mixture, block, seed=0, **options) for block in blocks]
    durations, mixtures = zip(*map(time_call, fits))
    log_loss = compute_mean_log_loss(mixtures, test)
    return *results, f"{log_loss:.3f}", format_duration(np.median(durations))


def measure_learning_curves(data_directory):
    for name in DATASET_NAMES:
        train = load_density_table(data_directory, name, "train").to_numpy()
        test = load_density_table(data_directory, name, "test").to_numpy()
        for row_count in ROW_COUNTS:
            yield name, f"{row_count:,}", *score_learners(split_blocks(train, row_count), test)


def run(data_directory):
    if data_directory:
        learners = ["StepMix", "Independent", "Linear", "`chow_liu`", "`tree_mixture`"]
        print_table(
            "Log-loss, 50% missing",
            ["Table", "Rows", *learners, "Its time"],
            measure_learning_curves(data_directory),
        )
