"""Each adapter against the equivalent functionality of the library that it integrates with."""

import logging
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from pgmpy.estimators import TreeSearch
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork

from harness import (
    ELAPSED_TIME,
    build_random_model,
    format_duration,
    format_number,
    format_ratio,
    get_package_version,
    list_edges,
    mask_values,
    measure_seconds,
    print_table,
    time_call,
)
from implementations import extract_parameters
from pgm_treeising import chow_liu, kl_divergence
from pgm_treeising_adapters.pgmpy import ChowLiuSearch, MomentMatchingEstimator, TreeIsingInference
from pgm_treeising_adapters.sklearn import TreeIsingDensity, TreeIsingImputer


def measure_speedup(name, baseline_call, adapter_call):
    baseline_seconds = measure_seconds(baseline_call, max_runs=3, **ELAPSED_TIME)
    adapter_seconds = measure_seconds(adapter_call, **ELAPSED_TIME)
    speedup = format_ratio(baseline_seconds, adapter_seconds)
    return name, format_duration(baseline_seconds), format_duration(adapter_seconds), speedup


def build_named_model(variable_count):
    """Return a random tree whose variables have string names."""
    model = build_random_model("random", variable_count, np.random.default_rng(0))
    return model.relabel({index: f"x{index}" for index in range(variable_count)})


def measure_pgmpy(variable_count=100, row_count=10_000):
    model = build_named_model(variable_count)
    rows = model.sample(row_count, seed=0)
    yield measure_speedup(
        "`fit`",
        lambda: DiscreteBayesianNetwork(model.edges).fit(rows),
        lambda: DiscreteBayesianNetwork(model.edges).fit(rows, MomentMatchingEstimator()),
    )
    categorical_rows = rows.astype("category")  # pgmpy treats integer columns as continuous
    yield measure_speedup(
        "structure search",
        lambda: TreeSearch(categorical_rows, "x0", n_jobs=1).estimate(show_progress=False),
        lambda: ChowLiuSearch("x0", n_jobs=1).fit(categorical_rows),
    )
    network = model.to_bayesian_network()
    baseline_engine = VariableElimination(network)
    adapter_engine = TreeIsingInference(network)
    for observed_count in (5, 90):
        evidence = rows.iloc[0, -observed_count:].to_dict()
        baseline_query = partial(baseline_engine.query, ["x1"], evidence)
        adapter_query = partial(adapter_engine.query, ["x1"], evidence)
        np.testing.assert_allclose(baseline_query().values, adapter_query().values)
        yield measure_speedup(f"`query`, {observed_count} observed", baseline_query, adapter_query)


def measure_sklearn(variable_count=1000, row_count=20_000):
    rng = np.random.default_rng(0)
    rows = build_random_model("random", variable_count, rng).sample(row_count, seed=0)
    incomplete_rows = mask_values(rows, 0.5, rng)
    imputer = TreeIsingImputer(n_jobs=1).fit(rows)
    direct_and_adapter_calls = {
        "fit": (lambda: chow_liu(rows, n_jobs=1), lambda: TreeIsingDensity(n_jobs=1).fit(rows)),
        "transform": (
            lambda: imputer.model_.impute(incomplete_rows, n_jobs=1),
            lambda: imputer.transform(incomplete_rows),
        ),
    }
    for name, calls in direct_and_adapter_calls.items():
        yield f"`{name}`", *(format_duration(measure_seconds(call)) for call in calls)


def measure_pymc(variable_count=1000):
    import pymc as pm
    import pytensor
    import pytensor.tensor as pt

    from pgm_treeising_adapters.pymc import TreeIsing

    rng = np.random.default_rng(0)
    model = build_random_model("random", variable_count, rng)
    edges = np.array(list_edges(extract_parameters(model).parents))
    row = model.sample(1, seed=0).to_numpy()[0]
    point = (rng.normal(size=variable_count - 1), rng.normal(size=variable_count))

    def eliminate_variable(child, parent, coupling, fields):
        """Return the fields after summing out `child`, and its term of ln Z."""
        positive_message, negative_message = (
            pt.logaddexp(field, -field)
            for field in (fields[child] + coupling, fields[child] - coupling)
        )
        new_fields = pt.inc_subtensor(fields[parent], (positive_message - negative_message) / 2)
        return new_fields, (positive_message + negative_message) / 2

    def build_scan_logp(couplings, fields):
        """Eliminate the variables in reverse order, as each has a higher index than its parent."""
        parents, children = edges.T
        sequences = [pt.as_tensor(values)[::-1] for values in (children, parents, couplings)]
        (field_history, log_z_terms), _ = pytensor.scan(
            eliminate_variable, sequences, [fields, None]
        )
        root_field = field_history[-1, 0]
        log_z = log_z_terms.sum() + pt.logaddexp(root_field, -root_field)
        spins = 2.0 * row - 1
        return couplings @ spins[edges].prod(axis=1) + fields @ spins - log_z

    def build_adapter_logp(couplings, fields):
        return pm.logp(TreeIsing.dist(edges, couplings, fields, variable_count), row)

    for backend, mode in [("C", "CVM"), ("numba", "NUMBA")]:
        inputs = (pt.dvector(), pt.dvector())
        scan_gradient, adapter_gradient = (
            partial(pm.compile(inputs, pt.grad(build_logp(*inputs), inputs), mode=mode), *point)
            for build_logp in (build_scan_logp, build_adapter_logp)
        )
        np.testing.assert_allclose(
            np.hstack(scan_gradient()), np.hstack(adapter_gradient()), atol=1e-9
        )
        yield measure_speedup(backend, scan_gradient, adapter_gradient)


def measure_dask(variable_count=500, file_count=96, rows_per_file=62_500, memory_limit=1e9):
    # A worker needs over 0.5 GB for its libraries, and Dask pauses it at 80% of `memory_limit`.
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    from pgm_treeising_adapters import dask as dask_adapter

    worker_count = 2
    true_model = build_named_model(variable_count)
    data_size = f"{format_number(variable_count * file_count * rows_per_file / 1e9)} GB"
    total_memory_limit = f"{format_number(worker_count * memory_limit / 1e9)} GB"

    def read_partitions(data):
        # With a bare `len`, Dask could answer from the Parquet metadata.
        row_count = data.map_partitions(lambda partition: len(partition)).sum().compute()
        return f"{row_count:,} rows"

    def fit_tree(data):
        divergence = kl_divergence(true_model, dask_adapter.chow_liu(data))
        return f"KL from the true model {divergence:.5f}"

    def score_rows(data):
        return f"mean {dask_adapter.log_prob(true_model, data).mean().compute():.2f}"

    operations = {"reading only": read_partitions, "`chow_liu`": fit_tree, "`log_prob`": score_rows}
    with (
        tempfile.TemporaryDirectory() as directory,
        LocalCluster(
            n_workers=worker_count,
            threads_per_worker=1,
            memory_limit=memory_limit,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster),
    ):
        for seed in range(file_count):
            rows = true_model.sample(rows_per_file, seed=seed)
            rows.to_parquet(Path(directory) / f"{seed}.parquet")
        data = dd.read_parquet(directory)
        for name, operation in operations.items():
            seconds, result = time_call(partial(operation, data), **ELAPSED_TIME)
            yield name, data_size, total_memory_limit, format_duration(seconds), result


def run(_data_directory):
    print_table(
        "pgmpy, 10,000 × 100", ["Operation", "pgmpy", "Adapter", "Speedup"], measure_pgmpy()
    )
    print_table(
        "scikit-learn, 20,000 × 1,000", ["Operation", "Direct", "Adapter"], measure_sklearn()
    )
    if get_package_version("pymc"):
        print_table(
            "PyMC, one gradient at 1,000 variables",
            ["Backend", "`scan`", "Adapter", "Speedup"],
            measure_pymc(),
        )
    if get_package_version("dask"):
        print_table(
            "Dask, 6,000,000 × 500 in Parquet, on two workers",
            ["Operation", "Data in memory", "Workers' limit", "Time", "Result"],
            measure_dask(),
        )
