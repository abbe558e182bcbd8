"""Timing, test data and output formatting for all benchmarks. Limits BLAS to one thread."""

import os
import time
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

for _variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[_variable] = "1"

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
from threadpoolctl import threadpool_limits  # noqa: E402

from pgm_treeising import TreeIsing  # noqa: E402

threadpool_limits(1)  # for a BLAS that was loaded before this module

TREE_SHAPES = ("chain", "star", "random")
SINGLE_THREAD = {"n_jobs": 1}
ELAPSED_TIME = {"clock": time.perf_counter}  # for calls that use several threads or processes
MIN_COUPLING = 0.2


def time_call(function, clock=time.process_time):
    """Return the duration of one call in seconds, and its result.

    The default `clock` measures CPU time, which excludes the time spent waiting for a shared core.
    """
    start_time = clock()
    result = function()
    return clock() - start_time, result


def time_best_call(function, time_budget=1.0, max_runs=25, **options):
    """Return the shortest duration of several calls in seconds, and the last result.

    `function` runs at least twice. The first call may compile, so it does not count against
    `time_budget`, which is in seconds.
    """
    durations = []
    while len(durations) < 2 or (sum(durations[1:]) < time_budget and len(durations) < max_runs):
        result = None  # frees the previous result before the next call allocates
        duration, result = time_call(function, **options)
        durations.append(duration)
    return min(durations), result


def measure_seconds(function, **options):
    """Return only the duration from `time_best_call`."""
    duration, _ = time_best_call(function, **options)
    return duration


def get_package_version(name):
    """Return the installed version of a package, or None."""
    try:
        return version(name)
    except PackageNotFoundError:
        return None


def generate_parents(shape, variable_count, rng):
    """Return each variable's parent, which has a lower index, or −1 for the root."""
    children = np.arange(1, variable_count)
    parents_by_shape = {
        "chain": children - 1,
        "star": np.zeros_like(children),
        "random": rng.integers(children),
    }
    return np.r_[-1, parents_by_shape[shape]]


def build_random_model(shape, variable_count, rng, field_scale=0.3, max_coupling=1.0):
    """Return a tree with uniform coupling magnitudes, random signs and normal fields."""
    magnitudes = rng.uniform(MIN_COUPLING, max_coupling, variable_count)
    couplings = magnitudes * rng.choice([-1, 1], variable_count)
    edges = list_edges(generate_parents(shape, variable_count, rng))
    fields = field_scale * rng.normal(size=variable_count)
    return TreeIsing(
        {(parent, child): couplings[child] for parent, child in edges},
        fields=dict(enumerate(fields)),
        states=(0, 1),
    )


def list_edges(parents):
    """Return the (parent, child) pairs of an array of parent indices."""
    return [(parent, child) for child, parent in enumerate(parents.tolist()) if parent >= 0]


def mask_values(frame, missing_rate, rng):
    """Return a float copy of `frame` in which values are missing completely at random."""
    return frame.astype(float).mask(rng.random(frame.shape) < missing_rate)


def load_density_table(data_directory, name, split):
    """Return a split of a data set of Lowd and Davis, or of Van Haaren and Davis."""
    return pd.read_csv(Path(data_directory) / f"{name}.{split}.csv.gz", header=None)


def format_number(value):
    """Format `value` with two significant digits, or three from 100 on."""
    if value >= 10:
        rounded = float(f"{value:.3g}")
        return f"{rounded:,.0f}"
    return f"{value:#.2g}".rstrip(".")


def format_duration(seconds):
    if seconds >= 1:
        return f"{format_number(seconds)} s"
    if seconds >= 1e-3:
        return f"{format_number(seconds * 1e3)} ms"
    return f"{format_number(seconds * 1e6)} µs"


def format_ratio(numerator, denominator):
    return f"{format_number(numerator / denominator)}x"


def format_log_likelihood(log_probabilities):
    """Format the mean of `log_probabilities`, with a typographic minus sign."""
    return f"{np.mean(log_probabilities):.2f}".replace("-", "−")


def print_table(title, header, rows):
    """Print a Markdown table, flushing each row as soon as `rows` yields it."""
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
