"""L^(k): the exact search against loops over other libraries' queries, and the bounds' ratio."""

import math
from functools import partial
from itertools import combinations

import numpy as np
from pgmpy.inference import VariableElimination

from harness import (
    ELAPSED_TIME,
    SINGLE_THREAD,
    TREE_SHAPES,
    build_random_model,
    format_duration,
    format_number,
    format_ratio,
    measure_seconds,
    print_table,
    time_best_call,
)
from implementations import PyAgrumImplementation, select_installed
from pgm_treeising import local_tv, local_tv_bounds, marginal_tv, moment_match
from synthetic_data import build_loopy_network

VERIFIED_SUBSET_COUNT = 5


def measure_seconds_per_subset(joint_queries, subsets, models):
    """Time a loop that queries both joints of each subset, and verify its first distances."""
    query_a, query_b = joint_queries
    seconds, distances = time_best_call(
        lambda: [abs(query_a(subset) - query_b(subset)).sum() / 2 for subset in subsets], max_runs=3
    )
    expected = [marginal_tv(*models, subset) for subset in subsets[:VERIFIED_SUBSET_COUNT]]
    np.testing.assert_allclose(distances[:VERIFIED_SUBSET_COUNT], expected, atol=1e-9)
    return seconds / len(subsets)


def measure_trees():
    for k, variable_count in [(2, 5000), (3, 600), (4, 130)]:
        rng = np.random.default_rng(k)
        models = [build_random_model("random", variable_count, rng) for _ in range(2)]
        seconds = measure_seconds(partial(local_tv, *models, k, **SINGLE_THREAD))
        parallel_seconds = measure_seconds(partial(local_tv, *models, k), **ELAPSED_TIME)
        seconds_per_subset = seconds / math.comb(variable_count, k)
        speedup = ""
        if select_installed(PyAgrumImplementation):
            subsets = [rng.choice(variable_count, k, replace=False).tolist() for _ in range(50)]
            joint_queries = [PyAgrumImplementation(model).query_joint for model in models]
            baseline_seconds = measure_seconds_per_subset(joint_queries, subsets, models)
            speedup = format_ratio(baseline_seconds, seconds_per_subset)
        yield (
            k,
            f"{variable_count:,}",
            format_duration(seconds),
            f"{format_number(1e9 * seconds_per_subset)} ns",
            speedup,
            format_ratio(seconds, parallel_seconds),
        )


def create_pgmpy_joint_query(network):
    engine = VariableElimination(network)
    return lambda subset: engine.query(list(subset), show_progress=False).values


def measure_loopy_networks(k=3, timed_subset_count=200):
    """Extrapolate pgmpy's time from about `timed_subset_count` evenly spaced subsets."""
    for variable_count in (20, 30, 40):
        seeds = (variable_count, variable_count + 1)
        networks = [build_loopy_network(variable_count, np.random.default_rng(s)) for s in seeds]
        seconds = measure_seconds(partial(local_tv, *networks, k, **SINGLE_THREAD))
        subsets = list(combinations(networks[0].nodes, k))
        timed_subsets = subsets[:: len(subsets) // timed_subset_count]
        joint_queries = [create_pgmpy_joint_query(network) for network in networks]
        seconds_per_subset = measure_seconds_per_subset(joint_queries, timed_subsets, networks)
        baseline_seconds = seconds_per_subset * len(subsets)
        yield variable_count, format_duration(seconds), format_ratio(baseline_seconds, seconds)


def measure_bounds(variable_count=1000, k=8, seed_count=7):
    for shape in TREE_SHAPES:
        ratios = []
        durations = []
        for seed in range(seed_count):
            true_model = build_random_model(shape, variable_count, np.random.default_rng(seed))
            fitted_model = moment_match(true_model.sample(10_000, seed=seed), true_model)
            compute_bounds = partial(local_tv_bounds, true_model, fitted_model, k, **SINGLE_THREAD)
            seconds, bounds = time_best_call(compute_bounds, time_budget=0)
            ratios.append(bounds.upper / bounds.lower)
            durations.append(seconds)
        yield (
            shape,
            format_duration(np.median(durations)),
            format_number(np.median(ratios)),
            format_number(max(ratios)),
        )


def run(_data_directory):
    print_table(
        "`local_tv` on two different trees with fields",
        ["k", "Variables", "Time", "Per subset", "Against pyAgrum", "Second core"],
        measure_trees(),
    )
    print_table(
        "`local_tv` at k=3 on two loopy Bayesian networks",
        ["Variables", "Time", "Against pgmpy"],
        measure_loopy_networks(),
    )
    print_table(
        "`local_tv_bounds` at k=8, 1,000 variables, a model and its fit",
        ["Tree", "Time", "Median upper/lower", "Largest"],
        measure_bounds(),
    )
