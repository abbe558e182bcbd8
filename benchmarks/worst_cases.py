"""The operations with the smallest speedups."""

from functools import partial

import numpy as np

from harness import (
    ELAPSED_TIME,
    SINGLE_THREAD,
    build_random_model,
    format_duration,
    format_ratio,
    mask_values,
    measure_seconds,
    print_table,
)
from implementations import NumpyImplementation, TreeIsingImplementation
from pgm_treeising import chow_liu


def measure_worst_cases():
    rng = np.random.default_rng(0)
    wide_model = build_random_model("random", 1000, rng)
    narrow_model = build_random_model("random", 100, rng)
    rows = wide_model.sample(20_000, seed=1)
    incomplete_rows = mask_values(rows, 0.5, rng)
    weights = rng.random(len(rows))
    for operation, model, frame in [
        ("posteriors", wide_model, incomplete_rows),
        ("chow_liu", wide_model, rows),
        ("chow_liu", narrow_model, narrow_model.sample(15_000, seed=1)),
    ]:
        method = getattr(TreeIsingImplementation(model), operation)
        seconds = measure_seconds(partial(method, frame))
        baseline_method = getattr(NumpyImplementation(model), operation)
        baseline_seconds = measure_seconds(partial(baseline_method, frame))
        row_count, variable_count = frame.shape
        yield (
            f"`{operation}`, {row_count:,} × {variable_count:,}",
            format_duration(seconds),
            f"{format_ratio(baseline_seconds, seconds)} as fast as NumPy",
        )
    reference_seconds = measure_seconds(partial(chow_liu, rows, **SINGLE_THREAD))
    for name, fit in [
        ("fractional weights", partial(chow_liu, rows, weights=weights)),
        ("50% missing", partial(chow_liu, incomplete_rows)),
    ]:
        seconds = measure_seconds(partial(fit, **SINGLE_THREAD))
        slowdown = format_ratio(seconds, reference_seconds)
        parallel_speedup = format_ratio(seconds, measure_seconds(fit, **ELAPSED_TIME))
        yield (
            f"`chow_liu`, {name}",
            format_duration(seconds),
            f"{slowdown} the time on complete, unweighted rows; second core {parallel_speedup}",
        )


def run(_data_directory):
    print_table("One thread", ["Operation", "Time", "Ratio"], measure_worst_cases())
