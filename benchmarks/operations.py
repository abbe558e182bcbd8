"""Each operation on a table, against the NumPy baseline and the other installed libraries."""

from functools import partial

import numpy as np

from harness import (
    ELAPSED_TIME,
    TREE_SHAPES,
    build_random_model,
    format_duration,
    format_ratio,
    load_density_table,
    mask_values,
    measure_seconds,
    print_table,
    time_best_call,
)
from implementations import (
    DeeProbImplementation,
    NumpyImplementation,
    PgmpyImplementation,
    PyAgrumImplementation,
    TreeIsingImplementation,
    select_installed,
)
from numpy_baseline import SMOOTHING
from pgm_treeising import chow_liu, moment_match

COMPLETE_DATA_OPERATIONS = ("chow_liu", "moment_match", "log_prob", "sample")
INCOMPLETE_DATA_OPERATIONS = ("log_prob_missing", "posteriors", "impute")


def convert_result(result):
    """Return `result` as a float array. A callable defers a conversion that must not be timed."""
    return np.asarray(result() if callable(result) else result, float)


def are_results_close(operation, result, baseline_result, model, frame):
    """Return whether two results agree, up to float32, ties, smoothing and sampling error."""
    if operation == "chow_liu":
        log_likelihoods = [
            moment_match(frame, edges).log_prob(frame).mean() for edges in (result, baseline_result)
        ]
        return np.isclose(*log_likelihoods, rtol=1e-4)
    result = convert_result(result)
    baseline_result = convert_result(baseline_result)
    if operation == "moment_match":
        return np.nanquantile(abs(result - baseline_result), 0.9) < 2e-3  # pgmpy does not smooth
    if operation == "sample":
        max_difference = abs(result.mean(axis=0) - baseline_result.mean(axis=0)).max()
        return max_difference < 3 / np.sqrt(len(baseline_result))
    result = result[: len(baseline_result)]
    if operation == "impute":
        result = model.log_prob(result)
        baseline_result = model.log_prob(baseline_result)
    return np.allclose(result, baseline_result, rtol=1e-4, atol=1e-6)


def measure_operations(model, rows, baseline_classes):
    """Yield a table row for each operation. † marks a time extrapolated from fewer rows."""
    single_threaded = TreeIsingImplementation(model)
    multithreaded = TreeIsingImplementation(model, options={})
    baselines = [baseline_class(model) for baseline_class in baseline_classes]
    incomplete_rows = mask_values(rows, 0.5, np.random.default_rng(0))
    # pyAgrum takes minutes for a row in which the center of a star is missing.
    pyagrum_row_count = PyAgrumImplementation.MAX_ROWS["posteriors"]
    incomplete_rows.iloc[:pyagrum_row_count, 0] = rows.iloc[:pyagrum_row_count, 0]
    for operation in COMPLETE_DATA_OPERATIONS + INCOMPLETE_DATA_OPERATIONS:
        frame = rows if operation in COMPLETE_DATA_OPERATIONS else incomplete_rows
        seconds, result = time_best_call(partial(getattr(single_threaded, operation), frame))
        parallel_call = partial(getattr(multithreaded, operation), frame)
        parallel_seconds = measure_seconds(parallel_call, **ELAPSED_TIME)
        entries = [format_duration(seconds), format_ratio(seconds, parallel_seconds)]
        for baseline in baselines:
            if not hasattr(baseline, operation):
                entries.append("")
                continue
            timed_rows = frame[: baseline.MAX_ROWS.get(operation)]
            baseline_call = partial(getattr(baseline, operation), timed_rows)
            baseline_seconds, baseline_result = time_best_call(baseline_call)
            entry = format_ratio(baseline_seconds * len(frame) / len(timed_rows), seconds)
            if len(timed_rows) < len(frame):
                entry += " †"
            if not are_results_close(operation, result, baseline_result, model, frame):
                entry += ", differs"
            entries.append(entry)
        label = "`log_prob`, missing" if operation == "log_prob_missing" else f"`{operation}`"
        yield label, *entries


def run_queries(implementation, queries):
    return [implementation.query(target, evidence) for target, evidence in queries]


def measure_queries(models, baseline_classes, query_count=50, observed_count=5):
    for name, model in models.items():
        rng = np.random.default_rng(0)
        queries = []
        for row in model.sample(query_count, seed=0).to_numpy().tolist():
            target, *observed = rng.choice(len(row), 1 + observed_count, replace=False).tolist()
            queries.append((target, {variable: row[variable] for variable in observed}))
        call = partial(run_queries, TreeIsingImplementation(model), queries)
        seconds, results = time_best_call(call)
        speedups = []
        for baseline_class in baseline_classes:
            baseline_call = partial(run_queries, baseline_class(model), queries)
            baseline_seconds, baseline_results = time_best_call(baseline_call)
            np.testing.assert_allclose(baseline_results, results, atol=1e-9)
            speedups.append(format_ratio(baseline_seconds, seconds))
        yield name, format_duration(seconds / query_count), *speedups


def run(data_directory):
    baselines = select_installed(
        NumpyImplementation, DeeProbImplementation, PyAgrumImplementation, PgmpyImplementation
    )
    header = ["Operation", "Time", "Second core", *(baseline.package for baseline in baselines)]
    models = {}
    for shape in TREE_SHAPES:
        model = build_random_model(shape, 1000, np.random.default_rng(0))
        models[f"{shape}, 1,000"] = model
        rows = model.sample(20_000, seed=1)
        print_table(f"20,000 × 1,000, {shape}", header, measure_operations(model, rows, baselines))
    if data_directory:
        rows = load_density_table(data_directory, "plants", "train").astype("int8")
        model = chow_liu(rows, smoothing=SMOOTHING)
        models["plants, 69"] = model
        print_table("plants, 17,412 × 69", header, measure_operations(model, rows, baselines))
    query_baselines = select_installed(PyAgrumImplementation, PgmpyImplementation)
    print_table(
        "One query with 5 observed variables",
        ["Tree", "Time", *(baseline.package for baseline in query_baselines)],
        measure_queries(models, query_baselines),
    )
