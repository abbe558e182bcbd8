"""Each call's time by problem size, on its slowest tree shape."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import pgm_treeising as pt
from harness import (
    SINGLE_THREAD,
    TREE_SHAPES,
    build_random_model,
    format_duration,
    mask_values,
    measure_seconds,
    print_table,
)


def build_model_calls(model, output_directory):
    """Return the calls whose time is linear in the number of variables."""
    variable_count = len(model.variables)
    last_variable = variable_count - 1
    other_model = model.at_temperature(1.1)
    path = Path(output_directory) / "model.json"
    couplings = dict(model.couplings)
    fields = dict(model.fields)
    network = model.to_bayesian_network()
    evidence = dict.fromkeys(range(1, variable_count, 2), 1)
    subset = [0, variable_count // 2, last_variable]
    return {
        "TreeIsing(…)": lambda: pt.TreeIsing(couplings, fields=fields),
        "means": model.means,
        "condition": lambda: model.condition(evidence),
        "query": lambda: model.query([0, last_variable - 1], {1: 1}),
        "map_query": lambda: model.map_query(evidence=evidence),
        "to_bayesian_network": model.to_bayesian_network,
        "to_markov_network": model.to_markov_network,
        "to_networkx": model.to_networkx,
        "from_pgmpy": lambda: pt.TreeIsing.from_pgmpy(network),
        "save": lambda: model.save(path),
        "load": lambda: pt.TreeIsing.load(path),
        "kl_divergence": lambda: pt.kl_divergence(model, other_model),
        "hellinger": lambda: pt.hellinger(model, other_model),
        "marginal_tv": lambda: pt.marginal_tv(model, other_model, subset),
        "markov.is_independent": lambda: pt.markov.is_independent(model, 0, last_variable, [1]),
    }


def build_row_calls(model, row_count):
    """Return the calls whose time is linear in rows × variables."""
    rows = model.sample(row_count, seed=0)
    incomplete_rows = mask_values(rows, 0.2, np.random.default_rng(0))
    calls = {
        "sample": partial(model.sample, row_count),
        "log_prob": partial(model.log_prob, rows),
        "posteriors": partial(model.posteriors, incomplete_rows),
        "impute": partial(model.impute, incomplete_rows),
        "moment_match": partial(pt.moment_match, rows, model),
    }
    if row_count >= 100 and len(model.variables) <= 10_000:
        calls["moment_match, missing"] = partial(pt.moment_match, incomplete_rows, model)
    return {name: partial(call, **SINGLE_THREAD) for name, call in calls.items()}


def measure_slowest_shape(build_calls, cases):
    """Yield a table row for each call, with its longest time over the tree shapes in each case.

    A case is a variable count and the second argument of `build_calls`.
    """
    durations_by_call = {}
    for case_index, (variable_count, argument) in enumerate(cases):
        for shape in TREE_SHAPES:
            model = build_random_model(shape, variable_count, np.random.default_rng(0))
            for name, call in build_calls(model, argument).items():
                durations = durations_by_call.setdefault(name, [0] * len(cases))
                seconds = measure_seconds(call, time_budget=0.1)
                durations[case_index] = max(durations[case_index], seconds)
    for name, durations in durations_by_call.items():
        yield f"`{name}`", *(format_duration(seconds) if seconds else "" for seconds in durations)


def run(_data_directory):
    variable_counts = (10, 1000, 10_000, 100_000)
    with tempfile.TemporaryDirectory() as output_directory:
        cases = [(variable_count, output_directory) for variable_count in variable_counts]
        print_table(
            "By variables",
            ["Call", *(f"{variable_count:,}" for variable_count in variable_counts)],
            measure_slowest_shape(build_model_calls, cases),
        )
    cases = [(10, 1), (10, 10**5), (10, 10**6), (1000, 1), (1000, 100), (10**4, 100), (10**5, 100)]
    print_table(
        "By rows × variables",
        ["Call", *(f"{row_count:,} × {variable_count:,}" for variable_count, row_count in cases)],
        measure_slowest_shape(build_row_calls, cases),
    )
