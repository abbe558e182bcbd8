"""`ChowLiuSearch` on multi-state tables: time against pgmpy and pyAgrum, and missing values."""

from functools import partial
from itertools import combinations
from pathlib import Path

import networkx as nx
import numpy as np
from pgmpy.estimators import TreeSearch
from sklearn.metrics import mutual_info_score

from harness import (
    SINGLE_THREAD,
    format_duration,
    format_ratio,
    get_package_version,
    measure_seconds,
    print_table,
    time_best_call,
    time_call,
)
from networks import load_network_pair
from pgm_treeising_adapters.pgmpy import ChowLiuSearch

NETWORK_NAMES = ("alarm", "hepar2")
ROW_COUNT = 10_000


def sample_table(path):
    """Return rows of a network as integer codes, which pgmpy reads much faster than text."""
    network, _ = load_network_pair(path)
    rows = network.simulate(ROW_COUNT, seed=0, show_progress=False)
    return rows[sorted(rows)].astype("category").apply(lambda column: column.cat.codes)


def search_graph(rows):
    return ChowLiuSearch(**SINGLE_THREAD).fit(rows).causal_graph_


def search_with_pgmpy(rows):
    return TreeSearch(rows, **SINGLE_THREAD).estimate(show_progress=False)


def search_with_pyagrum(rows):
    """Return the edges from pyAgrum's Chow-Liu learner, which is part of its classifier."""
    import pyagrum
    from pyagrum.skbn import createBNClassifier

    pyagrum.setNumberOfThreads(1)
    # For a binary target, the classifier would also tune a decision threshold.
    target = rows.nunique().idxmax()
    classifier = createBNClassifier(learningMethod="Chow-Liu", prior="Smoothing", priorWeight=1e-9)
    network = classifier.fit(rows.drop(columns=target), rows[target]).bn_
    return [(network.variable(u).name(), network.variable(v).name()) for u, v in network.arcs()]


def sum_information(rows, edges):
    return sum(mutual_info_score(rows[u], rows[v]) for u, v in edges)


def measure_complete_table(rows):
    categorical_rows = rows.astype("category")
    seconds, graph = time_best_call(partial(search_graph, categorical_rows))
    pgmpy_seconds, pgmpy_graph = time_best_call(partial(search_with_pgmpy, categorical_rows))
    assert set(graph.edges) == set(pgmpy_graph.edges)
    entries = [
        format_duration(seconds),
        f"{format_duration(pgmpy_seconds)}, {format_ratio(pgmpy_seconds, seconds)}",
    ]
    if get_package_version("pyagrum") is None:
        return [*entries, ""]
    np.testing.assert_allclose(
        sum_information(rows, search_with_pyagrum(rows)), sum_information(rows, graph.edges)
    )
    pyagrum_seconds = measure_seconds(partial(search_with_pyagrum, rows))
    return [
        *entries,
        f"{format_duration(pyagrum_seconds)}, {format_ratio(pyagrum_seconds, seconds)}",
    ]


def generate_masks(rows, graph):
    """Yield the name and the missing-value mask of each mechanism."""
    rng = np.random.default_rng(0)
    uniform_values = rng.random(rows.shape)
    yield "MCAR, 30%", uniform_values < 0.3
    yield (
        "MCAR, 0%, 50% or 95% by column",
        uniform_values < rng.choice([0, 0.5, 0.95], rows.shape[1]),
    )
    rates = np.zeros(rows.shape)
    complete_columns = list(rows.columns[::2])
    skeleton = graph.to_undirected()
    for index in range(1, rows.shape[1], 2):
        neighbors = [name for name in complete_columns if name in skeleton[rows.columns[index]]]
        cause = rows[(neighbors or complete_columns)[0]]
        rates[:, index] = np.where(cause == cause.mode()[0], 0.1, 0.9)
    yield "MAR, 10% or 90% by a neighbor's state", uniform_values < rates


def measure_missing_values(tables):
    """Yield the mutual information that each graph loses, evaluated on the complete table."""
    for name, rows in tables.items():
        complete_graph = search_graph(rows)
        max_information = sum_information(rows, complete_graph.edges)
        for mechanism, mask in generate_masks(rows, complete_graph):
            seconds, graph = time_call(partial(search_graph, rows.mask(mask)))
            graphs = (graph, search_available_cases(rows, mask))
            losses = [1 - sum_information(rows, each.edges) / max_information for each in graphs]
            yield name, mechanism, *(f"{loss:.1%}" for loss in losses), format_duration(seconds)


def search_available_cases(rows, mask):
    """Return the maximum spanning tree of the uncorrected pairwise-complete mutual information."""
    graph = nx.Graph()
    codes = rows.to_numpy()
    for u, v in combinations(range(rows.shape[1]), 2):
        is_observed = ~(mask[:, u] | mask[:, v])
        information = mutual_info_score(codes[is_observed, u], codes[is_observed, v])
        graph.add_edge(rows.columns[u], rows.columns[v], weight=information)
    return nx.maximum_spanning_tree(graph)


def run(data_directory):
    if not data_directory:
        return
    model_directory = Path(data_directory).parent / "models"
    tables = {name: sample_table(model_directory / f"{name}.bif.gz") for name in NETWORK_NAMES}
    print_table(
        "Time on complete rows, and speedup",
        ["Network", "`ChowLiuSearch`", "pgmpy", "pyAgrum"],
        ((name, *measure_complete_table(rows)) for name, rows in tables.items()),
    )
    print_table(
        "Loss of total mutual information with missing values",
        ["Network", "Missing values", "`ChowLiuSearch`", "Uncorrected", "Time"],
        measure_missing_values(tables),
    )
