"""Peak memory of fits and of row-wise methods."""

import multiprocessing
import resource
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

import numpy as np

from harness import build_random_model, format_duration, format_number, mask_values, print_table
from pgm_treeising import PairCounts, TreeMixture, chow_liu


def trace_peak_bytes(function):
    """Return the peak size of Python's and NumPy's allocations during a call, and its result."""
    tracemalloc.start()
    result = function()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes, result


def format_megabytes(byte_count):
    return f"{format_number(byte_count / 1e6)} MB"


def measure_chunked_fit(variable_count=10_000, chunk_count=20, rows_per_chunk=25_000):
    """Return the peak memory, time and recovered edges. The peak is that of the entire process."""
    true_model = build_random_model("random", variable_count, np.random.default_rng(0))
    start_time = time.perf_counter()
    counts = sum(
        PairCounts(true_model.sample(rows_per_chunk, seed=seed)) for seed in range(chunk_count)
    )
    model = chow_liu(counts)
    recovered_edges = set(map(frozenset, model.edges)) & set(map(frozenset, true_model.edges))
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux reports kB
    seconds = time.perf_counter() - start_time
    return (
        f"{format_number(peak_bytes / 1e9)} GB",
        format_duration(seconds),
        f"{len(recovered_edges):,} of {variable_count - 1:,}",
    )


def measure_working_memory(variable_count=1000):
    """Yield the peak allocation of each row-wise method, minus the size of its result."""
    rng = np.random.default_rng(0)
    trees = [build_random_model("random", variable_count, rng) for _ in range(8)]
    models = {"a tree": trees[0], "a mixture of 8": TreeMixture(trees)}
    base_rows = mask_values(trees[0].sample(10_000, seed=0), 0.5, rng).to_numpy(np.float32)
    for model_name, method_name in product(models, ("log_prob", "posteriors", "impute")):
        method = getattr(models[model_name], method_name)
        method(base_rows)  # compiles the kernels
        sizes = []
        for copy_count in (10, 40):
            rows = np.tile(base_rows, (copy_count, 1))
            peak_bytes, result = trace_peak_bytes(partial(method, rows))
            sizes.append(format_megabytes(peak_bytes - result.nbytes))
            del result  # up to 3 GB, which the next call should not have to share memory with
        yield model_name, f"`{method_name}`", *sizes


def measure_fit_with_missing_values(variable_count=4000, row_count=5000):
    rng = np.random.default_rng(0)
    rows = build_random_model("random", variable_count, rng).sample(row_count, seed=0)
    for name, frame in [("none", rows), ("half", mask_values(rows, 0.5, rng))]:
        chow_liu(frame.iloc[:, :10])  # compiles the kernels
        peak_bytes, _ = trace_peak_bytes(partial(chow_liu, frame))
        yield name, format_megabytes(peak_bytes)


def run(_data_directory):
    # A new process, so that earlier benchmarks do not contribute to its peak.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as executor:
        result = executor.submit(measure_chunked_fit).result()
    print_table(
        "Chow-Liu on 500,000 × 10,000, in 20 chunks",
        ["Peak of the process", "Time", "True edges recovered"],
        [result],
    )
    print_table("Chow-Liu on 5,000 × 4,000", ["Missing", "Peak"], measure_fit_with_missing_values())
    print_table(
        "Memory beyond the result, at 1,000 variables",
        ["Model", "Call", "100,000 rows", "400,000 rows"],
        measure_working_memory(),
    )
