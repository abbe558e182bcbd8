"""Categorical columns: density, imputation, coverage, classification and cost."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from categorical_baselines import (
    MISSING_CODE,
    CategoricalLatentClasses,
    MultiStateChowLiu,
    encode_one_hot,
    run_chained_equations,
    score_probabilities,
    select_class_count,
    select_penalty,
)
from classification import create_tuned_regression
from harness import (
    SINGLE_THREAD,
    format_duration,
    format_log_likelihood,
    format_ratio,
    get_package_version,
    load_density_table,
    measure_seconds,
    print_table,
    time_best_call,
    time_call,
)
from missing_values import compute_chance_minimum, compute_rubin_intervals
from pgm_treeising import multiple_imputations, tree_mixture
from pgm_treeising_adapters.sklearn import TreeIsingClassifier, TreeIsingDensity, TreeIsingImputer
from structure_search import sample_table

MISSING_RATE = 0.2
IMPUTATION_COUNT = 20  # the default of multiple_imputations
LABEL_COLUMNS = ("Diabetes", "PhysActive", "Work", "Education")
SEEDED = {"random_state": 0, **SINGLE_THREAD}
impute_repeatedly = partial(multiple_imputations, show_progress=False, **SINGLE_THREAD)


def load_nhanes(data_directory):
    """Return the complete rows in random order, without the column that has a skip pattern."""
    rows = pd.read_csv(Path(data_directory).parent / "tables" / "nhanes.csv.gz")
    rows = rows.drop(columns="SmokeNow").dropna().astype("category")
    return rows.iloc[np.random.default_rng(0).permutation(len(rows))].reset_index(drop=True)


def load_dna(data_directory, split):
    """Return 60 variables of 4 states. The file has indicators of the first three states."""
    indicators = load_density_table(data_directory, "dna", split).to_numpy().reshape(-1, 60, 3)
    codes = np.where(indicators.any(axis=2), indicators.argmax(axis=2), 3)
    return pd.DataFrame(codes).astype(pd.CategoricalDtype(range(4)))


def generate_splits(data_directory):
    """Yield each table's name, training rows and test rows."""
    nhanes = load_nhanes(data_directory)
    yield "nhanes", nhanes[:2500], nhanes[2500:]
    yield "dna", load_dna(data_directory, "train"), load_dna(data_directory, "test")
    alarm = sample_table(Path(data_directory).parent / "models" / "alarm.bif.gz").astype("category")
    yield "alarm", alarm[:5000], alarm[5000:]


def get_codes(rows):
    return np.column_stack([rows[name].cat.codes for name in rows])


def get_cardinalities(rows):
    return [len(dtype.categories) for dtype in rows.dtypes]


def encode_dummies(rows):
    """Return the one-hot columns without each variable's last, which would only add redundancy."""
    blocks = encode_one_hot(get_codes(rows), get_cardinalities(rows))
    return np.hstack([block[:, :-1] for block in blocks]).astype(np.int8)


def encode_thresholds(rows):
    """Return the spins of the domain-wall encoding as a binary table, with NaN where missing."""
    codes = get_codes(rows)
    spin_counts = np.subtract(get_cardinalities(rows), 1)
    thresholds = np.concatenate([np.arange(count) for count in spin_counts])
    spin_codes = codes.repeat(spin_counts, axis=1)
    return pd.DataFrame(np.where(spin_codes == MISSING_CODE, np.nan, spin_codes > thresholds))


def mask_at_random(rows, rng):
    return rows.mask(rng.random(rows.shape) < MISSING_RATE)


def mask_by_work(rows, rng):
    """Mask half of the other cells in the rows with the middle state of Work, and 5% elsewhere."""
    rates = np.where(rows["Work"] == "NotWorking", 0.5, 0.05)[:, None]
    return rows.mask((rng.random(rows.shape) < rates) & (rows.columns != "Work"))


def format_fit(log_likelihoods, seconds):
    return f"{format_log_likelihood(log_likelihoods)}, {format_duration(seconds)}"


def measure_densities(data_directory):
    for name, train, test in generate_splits(data_directory):
        codes = get_codes(train)
        cardinalities = get_cardinalities(train)
        seconds, density = time_best_call(
            partial(TreeIsingDensity(components="auto", **SEEDED).fit, train)
        )
        results = [format_fit(density.score_samples(test), seconds)]
        seconds, tree = time_best_call(partial(MultiStateChowLiu, codes, cardinalities))
        results.append(format_fit(tree.score(get_codes(test)), seconds))
        fit = partial(tree_mixture, encode_dummies(train), states=(0, 1), seed=0, **SINGLE_THREAD)
        seconds, mixture = time_best_call(fit)
        results.append(format_fit(mixture.log_prob(encode_dummies(test)), seconds))
        if get_package_version("stepmix"):
            class_count = select_class_count(codes, cardinalities)
            fit = partial(CategoricalLatentClasses, codes, cardinalities, class_count)
            seconds, classes = time_call(fit)
            results += [format_fit(classes.score(get_codes(test)), seconds), class_count]
        yield name, *results


def measure_imputers(data_directory):
    rows = load_nhanes(data_directory)
    rng = np.random.default_rng(0)
    incomplete_rows = mask_at_random(rows, rng)
    true_codes = get_codes(rows)
    codes = get_codes(incomplete_rows)
    cardinalities = get_cardinalities(rows)
    is_missing = codes == MISSING_CODE

    def compute_accuracy(imputed_codes):
        return (imputed_codes == true_codes)[is_missing].mean()

    penalty = select_penalty(codes, cardinalities, rng)
    run_chain = partial(run_chained_equations, codes, cardinalities, penalty, rng)
    durations, chains = zip(*(time_call(run_chain) for _ in range(3)))
    chain_seconds = min(durations)

    def format_row(name, accuracy, loss, seconds):
        times = format_duration(seconds), format_ratio(chain_seconds, seconds)
        return name, f"{accuracy:.1%}", "" if loss is None else f"{loss:.3f}", *times

    imputer = TreeIsingImputer(**SEEDED).set_output(transform="pandas")
    seconds, imputed_rows = time_best_call(partial(imputer.fit_transform, incomplete_rows), 3)
    accuracy = compute_accuracy(get_codes(imputed_rows))
    posteriors = imputer.model_.posteriors(incomplete_rows).to_numpy()
    blocks = np.split(posteriors, np.cumsum(cardinalities)[:-1], axis=1)
    loss, _ = score_probabilities(blocks, true_codes, is_missing)
    yield format_row("Mode: `TreeIsingImputer`", accuracy, loss, seconds)
    scores = [score_probabilities(chain.probabilities, true_codes, is_missing) for chain in chains]
    loss, accuracy = np.mean(scores, axis=0)
    yield format_row(f"Mode: chained equations, penalty {penalty}", accuracy, loss, chain_seconds)

    draw = partial(imputer.model_.impute, incomplete_rows, draw=True, **SINGLE_THREAD)
    accuracy = np.mean([compute_accuracy(get_codes(draw(seed=seed))) for seed in range(10)])
    yield format_row("Draw: `model_.impute(draw=True)`", accuracy, None, seconds)
    accuracy = np.mean([compute_accuracy(chain.codes) for chain in chains])
    yield format_row("Draw: chained equations", accuracy, None, chain_seconds)

    impute = partial(impute_repeatedly, incomplete_rows, IMPUTATION_COUNT, seed=0)
    seconds, tables = time_best_call(impute, time_budget=0)
    accuracy = np.mean([compute_accuracy(get_codes(table)) for table in tables])
    yield format_row(
        "Proper draw: `multiple_imputations`", accuracy, None, seconds / IMPUTATION_COUNT
    )
    durations, chains = zip(*(time_call(partial(run_chain, bootstrap=True)) for _ in range(3)))
    accuracy = np.mean([compute_accuracy(chain.codes) for chain in chains])
    yield format_row("Proper draw: chained equations", accuracy, None, min(durations))


def estimate_proportions(rows):
    """Return the proportion of each category, and its sampling variance."""
    indicators = np.hstack(encode_one_hot(get_codes(rows), get_cardinalities(rows)))
    return indicators.mean(axis=0), indicators.var(axis=0) / len(rows)


def measure_rubin_coverage(data_directory, repeats=75, row_count=1000, imputation_count=5):
    """Yield the coverage of the category proportions, over masked resamples of nhanes."""
    population = load_nhanes(data_directory)
    true_proportions, _ = estimate_proportions(population)
    for mechanism, apply_mask in [("20% MCAR", mask_at_random), ("MAR", mask_by_work)]:
        rng = np.random.default_rng(0)
        is_covered = []
        for _ in range(repeats):
            rows = apply_mask(population.sample(row_count, replace=True, random_state=rng), rng)
            tables = impute_repeatedly(rows, imputation_count, seed=rng)
            centers, radii = compute_rubin_intervals(tables, estimate_proportions)
            is_covered.append(abs(centers - true_proportions) < radii)
        coverages = np.mean(is_covered, axis=0)
        chance_minimum = compute_chance_minimum(len(coverages), repeats)
        rates = [coverages.mean(), coverages.min(), chance_minimum]
        yield mechanism, len(coverages), *(f"{rate:.1%}" for rate in rates)


def measure_classifiers(data_directory):
    """Yield test scores. The regression treats a missing value as one more category."""
    rows = load_nhanes(data_directory)
    tables = {0: rows, MISSING_RATE: mask_at_random(rows, np.random.default_rng(0))}
    for label in LABEL_COLUMNS:
        for missing_rate, table in tables.items():
            X, X_test, y, y_test = train_test_split(
                table.drop(columns=label), rows[label].to_numpy(), train_size=2500, shuffle=False
            )
            encoder = OneHotEncoder(sparse_output=False, handle_unknown="ignore")
            regression = make_pipeline(encoder, create_tuned_regression())
            scores = []
            for model in (TreeIsingClassifier(**SEEDED), regression, DummyClassifier()):
                loss = log_loss(y_test, model.fit(X, y).predict_proba(X_test))
                accuracy = (model.predict(X_test) == y_test).mean()
                scores.append(f"{loss:.3f}, {accuracy:.1%}")
            yield label, f"{missing_rate:.0%}", *scores


def measure_overhead(data_directory):
    """Yield the time on a categorical table, relative to that on its spins as binary columns."""
    rng = np.random.default_rng(0)
    for name, train, _ in generate_splits(data_directory):
        features = train.iloc[:, 1:]
        incomplete_rows = mask_at_random(train, rng)
        labels = get_codes(train)[:, 0]
        tasks = [
            (TreeIsingDensity(components="auto", **SEEDED).fit, train),
            (TreeIsingImputer(components="auto", **SEEDED).fit_transform, incomplete_rows),
            (partial(impute_repeatedly, m=3, seed=0), incomplete_rows),
            (partial(TreeIsingClassifier(**SEEDED).fit, y=labels), features),
        ]
        ratios = []
        for function, rows in tasks:
            seconds = measure_seconds(partial(function, rows), max_runs=2)
            binary_seconds = measure_seconds(partial(function, encode_thresholds(rows)), max_runs=2)
            ratios.append(format_ratio(seconds, binary_seconds))
        yield name, encode_thresholds(train).shape[1], *ratios


def run(data_directory):
    if not data_directory:
        return
    warnings.simplefilter("ignore")
    print_table(
        "Test log-likelihood and fit time",
        ["Table", "`TreeIsingDensity`", "Chow-Liu", "One-hot mixture", "StepMix", "Its classes"],
        measure_densities(data_directory),
    )
    print_table(
        "Imputation of nhanes, with 20% missing",
        ["Method", "Accuracy", "Log-loss", "Time per table", "Speedup"],
        measure_imputers(data_directory),
    )
    print_table(
        "Coverage of 95% intervals",
        ["Missing", "Proportions", "Mean", "Minimum", "Minimum by chance"],
        measure_rubin_coverage(data_directory),
    )
    print_table(
        "Test log-loss and accuracy on nhanes",
        ["Label", "Missing", "`TreeIsingClassifier`", "Tuned logistic regression", "Class prior"],
        measure_classifiers(data_directory),
    )
    print_table(
        "Time relative to a binary table with as many spins",
        ["Table", "Spins", "Density", "Imputer", "`multiple_imputations`", "Classifier"],
        measure_overhead(data_directory),
    )
