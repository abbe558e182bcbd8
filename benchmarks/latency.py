"""The time of one row against a row in a batch, and of `posteriors` on wide and long arrays."""

import time
from functools import partial

import numpy as np

import pgm_treeising as pt
from harness import (
    SINGLE_THREAD,
    TREE_SHAPES,
    build_random_model,
    format_duration,
    format_ratio,
    mask_values,
    print_table,
)
from implementations import NumpyImplementation

BATCH_ROW_COUNT = 256
MISSING_RATE = 0.2
ROUND_COUNT = 6
CALLS_PER_ROUND = 3  # the first call of a round finds the other functions' data in the cache


def measure_alternately(*functions):
    """Return each function's minimum CPU time. They alternate, so that they see the same load."""
    durations = np.full(len(functions), np.inf)
    for _ in range(ROUND_COUNT):
        for index, function in enumerate(functions):
            for _ in range(CALLS_PER_ROUND):
                start_time = time.process_time()
                function()
                durations[index] = min(durations[index], time.process_time() - start_time)
    return durations


def measure_single_rows():
    """Yield each call's time for a row in a batch and for one row, on a large mixture."""
    rng = np.random.default_rng(0)
    components = [build_random_model("random", 500, rng) for _ in range(64)]
    mixture = pt.TreeMixture(components, np.full(len(components), 1 / len(components)))
    complete_rows = mixture.sample(BATCH_ROW_COUNT, seed=0)
    incomplete_rows = mask_values(complete_rows, MISSING_RATE, rng)
    cases = {
        "`posteriors`": (mixture.posteriors, incomplete_rows),
        "`leave_out=True`": (partial(mixture.posteriors, leave_out=True), incomplete_rows),
        "`log_prob`": (mixture.log_prob, incomplete_rows),
        "`log_prob`, complete rows": (mixture.log_prob, complete_rows),
        "`impute`": (mixture.impute, incomplete_rows),
    }
    for name, (method, rows) in cases.items():
        tables = (rows, rows[:1], rows.to_numpy()[:1].copy())
        calls = [partial(method, table, **SINGLE_THREAD) for table in tables]
        batch_seconds, *durations = measure_alternately(*calls)
        row_seconds = batch_seconds / BATCH_ROW_COUNT
        entries = [
            f"{format_duration(seconds)}, {format_ratio(seconds, row_seconds)}"
            for seconds in durations
        ]
        yield name, format_duration(row_seconds), *entries


def build_model_and_rows(shape, variable_count, row_count):
    """Return a random tree, and an incomplete sample from it as an array in row order."""
    rng = np.random.default_rng(0)
    model = build_random_model(shape, variable_count, rng)
    rows = mask_values(model.sample(row_count, seed=0), MISSING_RATE, rng)
    return model, np.ascontiguousarray(rows)


def measure_wide_tables():
    """Yield the time of `posteriors` on 1,500 and on 15,000 variables."""
    for shape in TREE_SHAPES:
        calls = []
        for variable_count in (1500, 15_000):
            model, rows = build_model_and_rows(shape, variable_count, BATCH_ROW_COUNT)
            calls.append(partial(model.posteriors, rows, **SINGLE_THREAD))
        narrow_seconds, wide_seconds = measure_alternately(*calls)
        ratio = format_ratio(wide_seconds, narrow_seconds)
        yield shape, format_duration(narrow_seconds), format_duration(wide_seconds), ratio


def measure_long_tables():
    """Yield the time of `posteriors` and of the NumPy baseline on 16,000 × 900."""
    for shape in TREE_SHAPES:
        model, rows = build_model_and_rows(shape, 900, 16_000)
        baseline = NumpyImplementation(model).tree
        calls = (
            partial(model.posteriors, rows, **SINGLE_THREAD),
            partial(baseline.posteriors, rows),
        )
        seconds, baseline_seconds = measure_alternately(*calls)
        ratio = format_ratio(baseline_seconds, seconds)
        yield shape, format_duration(seconds), format_duration(baseline_seconds), ratio


def run(_data_directory):
    print_table(
        "64 components of 500 variables",
        ["Call", "A row in a batch", "One row, DataFrame", "One row, array"],
        measure_single_rows(),
    )
    print_table(
        "`posteriors` on 256 rows",
        ["Tree", "1,500 variables", "15,000 variables", "Ratio"],
        measure_wide_tables(),
    )
    print_table(
        "`posteriors` on 16,000 × 900",
        ["Tree", "Time", "NumPy", "Speedup"],
        measure_long_tables(),
    )
