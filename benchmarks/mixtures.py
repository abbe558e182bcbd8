"""Mixtures: accuracy and fit time on real data against other density models, and inference time."""

from functools import partial

import numpy as np

from density_baselines import (
    IndependentBernoulli,
    LatentClassModel,
    NeuralNetwork,
    SumProductNetwork,
    compute_log_loss,
)
from harness import (
    ELAPSED_TIME,
    SINGLE_THREAD,
    build_random_model,
    format_duration,
    format_log_likelihood,
    format_ratio,
    get_package_version,
    load_density_table,
    mask_values,
    measure_seconds,
    print_table,
    time_best_call,
)
from pgm_treeising import TreeMixture, chow_liu, local_tv, tree_mixture
from synthetic_data import sample_survey

DATASET_NAMES = ("nltcs", "plants", "jester", "dna", "bbc")
BASELINES = (IndependentBernoulli, LatentClassModel, SumProductNetwork, NeuralNetwork)
TREE_LEARNERS = {
    "`chow_liu`": partial(chow_liu, **SINGLE_THREAD),
    "`tree_mixture`": partial(tree_mixture, seed=0, **SINGLE_THREAD),
}


def score_learners(train, test, seed_count=5):
    """Return {(metric, learner name): formatted value} for one data set."""
    installed_baselines = {
        baseline.name: baseline for baseline in BASELINES if get_package_version(baseline.package)
    }
    scores = {("L^(2)", "the training rows"): f"{local_tv(train, test).value:.3f}"}
    for name, learner in (installed_baselines | TREE_LEARNERS).items():
        seconds, model = time_best_call(partial(learner, train))
        scores["Time to fit", name] = format_duration(seconds)
        if hasattr(model, "log_prob"):
            scores["Log-likelihood", name] = format_log_likelihood(model.log_prob(test))
        if hasattr(model, "posteriors"):
            for missing_rate in (0.5, 0.9):
                log_loss = compute_log_loss(model, test, missing_rate)
                scores[f"Log-loss, {missing_rate:.0%} missing", name] = f"{log_loss:.4f}"
        if name in TREE_LEARNERS:
            scores["L^(2)", name] = f"{local_tv(model, test).value:.3f}"
    errors = [local_tv(tree_mixture(train, seed=seed), test).value for seed in range(seed_count)]
    scores["L^(2)", f"`tree_mixture`, {seed_count} seeds"] = f"{min(errors):.3f}–{max(errors):.3f}"
    return scores


def measure_accuracy(data_directory):
    dataset_scores = []
    for name in DATASET_NAMES:
        train = load_density_table(data_directory, name, "train").to_numpy()
        test = load_density_table(data_directory, name, "test").to_numpy()
        dataset_scores.append(score_learners(train, test))
    for metric, learner in sorted(dataset_scores[0], key=lambda key: key[0]):
        yield metric, learner, *(scores[metric, learner] for scores in dataset_scores)


def measure_ensemble_sizes(data_directory):
    """Yield the test log-likelihood and the fit time of each ensemble size."""
    tables = [
        [load_density_table(data_directory, name, part).to_numpy() for part in ("train", "test")]
        for name in DATASET_NAMES
    ]
    for component_count in ("auto", 256, 1024):
        cells = []
        for train, test in tables:
            fit = partial(tree_mixture, train, components=component_count, seed=0, **SINGLE_THREAD)
            seconds, model = time_best_call(fit)
            log_likelihood = format_log_likelihood(model.log_prob(test))
            cells.append(f"{log_likelihood}, {format_duration(seconds)}")
        yield str(component_count), *cells


def measure_inference(variable_count, row_count, component_count=64):
    """Return each method's time, and its speedup over one call on a tree for each component."""
    rng = np.random.default_rng(0)
    trees = [build_random_model("random", variable_count, rng) for _ in range(component_count)]
    mixture = TreeMixture(trees)
    tree = mixture.components[0]
    rows = mixture.sample(row_count, seed=0)
    incomplete_rows = mask_values(rows, 0.5, rng)
    results = []
    for method_name, argument in [
        ("posteriors", incomplete_rows),
        ("impute", incomplete_rows),
        ("log_prob", incomplete_rows),
        ("log_prob", rows),
        ("sample", row_count),
    ]:
        seconds, tree_seconds = (
            measure_seconds(partial(getattr(model, method_name), argument, **SINGLE_THREAD))
            for model in (mixture, tree)
        )
        speedup = format_ratio(component_count * tree_seconds, seconds)
        results.append(f"{format_duration(seconds)}, {speedup}")
    evidence = dict.fromkeys(range(1, 6), 1)
    seconds = measure_seconds(partial(mixture.query, [0], evidence))
    tree_seconds = measure_seconds(partial(tree.query, [0], evidence))
    results.append(f"{format_duration(seconds)}, {format_ratio(seconds, tree_seconds)} a tree's")
    return f"{row_count:,} × {variable_count:,}", *results


def measure_fit_scaling(variable_count=100):
    for row_count in (10_000, 100_000, 1_000_000):
        rows = sample_survey(row_count, variable_count, np.random.default_rng(0))
        fit = partial(tree_mixture, rows, seed=0)
        seconds = measure_seconds(partial(fit, **SINGLE_THREAD), time_budget=3)
        parallel_speedup = format_ratio(
            seconds, measure_seconds(fit, time_budget=3, **ELAPSED_TIME)
        )
        yield f"{row_count:,} × {variable_count}", format_duration(seconds), parallel_speedup


def run(data_directory):
    if data_directory:
        print_table(
            "On the test rows",
            ["Metric", "Model", *DATASET_NAMES],
            measure_accuracy(data_directory),
        )
        print_table(
            "Test log-likelihood and time to fit",
            ["`components`", *DATASET_NAMES],
            measure_ensemble_sizes(data_directory),
        )
    methods = [
        "`posteriors`",
        "`impute`",
        "`log_prob`, missing",
        "`log_prob`",
        "`sample`",
        "`query`",
    ]
    sizes = [(16, 100_000), (100, 20_000), (1000, 5000)]
    print_table(
        "64 components, against 64 calls on one tree",
        ["Table", *methods],
        (measure_inference(variable_count, row_count) for variable_count, row_count in sizes),
    )
    print_table("The default fit", ["Table", "Time", "Second core"], measure_fit_scaling())
