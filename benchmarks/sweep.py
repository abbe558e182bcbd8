"""Each public function that reads a table, through each kind of table, on one row and a million."""

import time
from collections import defaultdict
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from pgmpy.models import DiscreteBayesianNetwork
from scipy import sparse
from sklearn.base import clone

import pgm_treeising as ti
from harness import SINGLE_THREAD, build_random_model, format_duration, measure_seconds, print_table
from pgm_treeising_adapters.pgmpy import ChowLiuSearch, MomentMatchingEstimator
from pgm_treeising_adapters.sklearn import TreeIsingClassifier, TreeIsingDensity, TreeIsingImputer

VARIABLE_COUNT = 20
ROW_COUNT = 1_000_000
TRAINING_ROW_COUNT = 2000
ITERATION_ROW_COUNT = 10_000  # for the functions that repeat a fit or a simulation
CATEGORICAL_ROW_COUNT = 100_000
MISSING_RATE = 0.1
CATEGORY_COUNT = 5
NAMES = [f"x{index}" for index in range(VARIABLE_COUNT)]
WORDS = ["disagree", "agree", "neutral", "strongly disagree", "strongly agree"]
OPTIONS = {**SINGLE_THREAD, "show_progress": False}


def build_numbers(codes, dtype):
    frame = pd.DataFrame(codes, columns=NAMES)
    return frame.mask(frame < 0).astype(dtype)


def build_words(codes, dtype):
    categories = WORDS[: max(codes.max() + 1, 2)]
    columns = [pd.Categorical.from_codes(column, categories) for column in codes.T]
    return pd.DataFrame(dict(zip(NAMES, columns))).astype(dtype)


def build_arrow(build, dtype, codes):
    return pa.Table.from_pandas(build(codes, dtype))


def build_polars(build, dtype, codes):
    return pl.from_pandas(build(codes, dtype))


# Each function converts a matrix of state indices, in which -1 is missing.
TABLE_BUILDERS = {
    "pandas float64": partial(build_numbers, dtype=float),
    "pandas Int64": partial(build_numbers, dtype="Int64"),
    "pandas category": partial(build_words, dtype="category"),
    "pandas str": partial(build_words, dtype="str"),
    "pandas object": partial(build_words, dtype=object),
    "Arrow int64": partial(build_arrow, build_numbers, "Int64"),
    "Arrow string": partial(build_arrow, build_words, "str"),
    "Arrow dictionary": partial(build_arrow, build_words, "category"),
    "Polars Int8": partial(build_polars, build_numbers, "Int8"),
    "Polars String": partial(build_polars, build_words, "str"),
    "Polars Categorical": partial(build_polars, build_words, "category"),
    "array": lambda codes: np.ascontiguousarray(build_numbers(codes, float)),
    "sparse": lambda codes: sparse.csr_array(build_numbers(codes, float).to_numpy()),
}

# Each function takes a table, and the result of one of the `fit_` functions.
PREDICTIONS = {
    "log_prob": lambda data, models: models.tree.log_prob(data, **OPTIONS),
    "posteriors": lambda data, models: models.tree.posteriors(data, **OPTIONS),
    "impute": lambda data, models: models.tree.impute(data, **OPTIONS),
    "bic": lambda data, models: models.tree.bic(data, **OPTIONS),
    "TreeMixture.memberships": lambda data, models: models.mixture.memberships(data, **OPTIONS),
    "TreeMixture.impute": lambda data, models: models.mixture.impute(data, **OPTIONS),
    "TreeIsingDensity.score_samples": lambda data, models: models.density.score_samples(data),
    "TreeIsingImputer.transform": lambda data, models: models.imputer.transform(data),
    "TreeIsingClassifier.predict": lambda data, models: models.classifier.predict(data),
}
CATEGORICAL_PREDICTIONS = {
    "CategoricalMixture.log_prob": lambda data, model: model.log_prob(data, **OPTIONS),
    "CategoricalMixture.posteriors": lambda data, model: model.posteriors(data, **OPTIONS),
    "CategoricalMixture.impute": lambda data, model: model.impute(data, **OPTIONS),
}
STATISTICS = {
    "moment_match": lambda data, models: ti.moment_match(data, models.tree.edges, **OPTIONS),
    "chow_liu": lambda data, models: ti.chow_liu(data, **OPTIONS),
    "PairCounts": lambda data, models: ti.PairCounts(data, **OPTIONS),
    "ChowLiuSearch.fit": lambda data, models: ChowLiuSearch(**OPTIONS).fit(data),
    "MomentMatchingEstimator.fit": lambda data, models: MomentMatchingEstimator().fit(
        models.network, data
    ),
    "TreeIsingDensity.fit": lambda data, models: clone(models.density).fit(data),
    "local_tv": lambda data, models: ti.local_tv(models.tree, data, gaps="unrelated", **OPTIONS),
    "marginal_tv": lambda data, models: ti.marginal_tv(
        models.tree, data, models.names[:3], gaps="unrelated"
    ),
    "posterior_error": lambda data, models: ti.posterior_error(
        models.tree, data, models.names[0], models.names[1:3], gaps="unrelated"
    ),
    "compare_marginals": lambda data, models: ti.compare_marginals(
        models.tree, data, gaps="unrelated", **OPTIONS
    ),
    "compare_conditionals": lambda data, models: ti.compare_conditionals(
        models.tree, data, gaps="unrelated"
    ),
    "certify": lambda data, models: ti.certify(models.tree, data, **OPTIONS),
    "posterior_interval": lambda data, models: ti.posterior_interval(
        data, models.names[0], models.evidence
    ),
    "two_sample_test": lambda data, models: ti.two_sample_test(
        data, models.training_data, **OPTIONS
    ),
}
COMPLETE_ROW_TESTS = {
    "identity_test": lambda data, tree: ti.identity_test(data, tree, seed=0, **OPTIONS),
    "uniformity_test": lambda data, tree: ti.uniformity_test(data, seed=0, **OPTIONS),
}
CATEGORICAL_STATISTICS = {
    "ChowLiuSearch.fit, multi-state": lambda data, models: ChowLiuSearch(**OPTIONS).fit(data),
}
ITERATIVE_FITS = {
    "tree_mixture": lambda data, models: ti.tree_mixture(data, components=4, seed=0, **OPTIONS),
    "prediction_tree": lambda data, models: ti.prediction_tree(data, seed=0, **OPTIONS),
    "edge_support": lambda data, models: ti.edge_support(data, seed=0, **OPTIONS),
    "multiple_imputations": lambda data, models: ti.multiple_imputations(
        data, 2, seed=0, **OPTIONS
    ),
}


def fit_models(data, classes):
    """Return the models and arguments that the functions on binary tables need."""
    tree = ti.chow_liu(data)
    network = DiscreteBayesianNetwork(tree.to_bayesian_network().edges)
    names = list(tree.variables)
    return SimpleNamespace(
        training_data=data,
        tree=tree,
        network=network,
        names=names,
        evidence={names[1]: tree.states[names[1]][0]},
        mixture=ti.tree_mixture(data, components=4, seed=0),
        density=TreeIsingDensity(**SINGLE_THREAD).fit(data),
        imputer=TreeIsingImputer(**SINGLE_THREAD).fit(data),
        classifier=TreeIsingClassifier(components=2, **SINGLE_THREAD).fit(data, classes),
    )


def fit_tree(data, _classes):
    return ti.chow_liu(data)


def fit_categorical_model(data, _classes):
    states, *_ = ChowLiuSearch().fit(data).model_.states.values()  # the same for all columns
    return TreeIsingDensity(components=4, states=states).fit(data).model_


def generate_codes(rng):
    """Return a binary and a multi-state matrix of state indices, with values missing at random."""
    model = build_random_model("random", VARIABLE_COUNT, rng, field_scale=1.0)
    binary = model.sample(ROW_COUNT, seed=0).to_numpy(np.int8)
    multistate = binary + rng.integers(CATEGORY_COUNT - 1, size=binary.shape, dtype=np.int8)
    is_missing = rng.random(binary.shape) < MISSING_RATE
    return np.where(is_missing, -1, binary), np.where(is_missing, -1, multistate)


def measure_call(function, data, models):
    """Return the shortest of several calls for one row, or else the CPU time of a single call."""
    if np.shape(data)[0] == 1:
        return measure_seconds(partial(function, data, models), time_budget=0.1)
    start_time = time.process_time()
    function(data, models)
    return time.process_time() - start_time


def measure_functions(codes, fit, functions_by_row_count):
    """Yield the function, the row count and the duration of each call, by kind of table."""
    classes = np.arange(TRAINING_ROW_COUNT) % 2
    for kind_index, build_table in enumerate(TABLE_BUILDERS.values()):
        # The fit also compiles the readers of this kind of table.
        models = fit(build_table(codes[:TRAINING_ROW_COUNT]), classes)
        for row_count, functions in functions_by_row_count.items():
            data = build_table(codes[:row_count])
            for name, function in functions.items():
                if not kind_index:
                    function(data, models)  # compiles the function's own kernels
                yield name, row_count, measure_call(function, data, models)


def format_rows(durations):
    """Yield a table row for each function and row count, with a cell for each kind of table."""
    cells = defaultdict(list)
    for name, row_count, seconds in durations:
        cells[name, row_count].append(format_duration(seconds))
    for (name, row_count), row_cells in cells.items():
        yield f"`{name}`", f"{row_count:,}", *row_cells


def run(_data_directory):
    binary, multistate = generate_codes(np.random.default_rng(0))
    binary_functions = {
        1: PREDICTIONS,
        ROW_COUNT: PREDICTIONS | STATISTICS,
        ITERATION_ROW_COUNT: ITERATIVE_FITS,
    }
    categorical_functions = {
        1: CATEGORICAL_PREDICTIONS,
        CATEGORICAL_ROW_COUNT: CATEGORICAL_PREDICTIONS | CATEGORICAL_STATISTICS,
    }
    durations = [
        *measure_functions(binary, fit_models, binary_functions),
        *measure_functions(binary.clip(min=0), fit_tree, {ITERATION_ROW_COUNT: COMPLETE_ROW_TESTS}),
        *measure_functions(multistate, fit_categorical_model, categorical_functions),
    ]
    header = ["Function", "Rows", *TABLE_BUILDERS]
    print_table("Time on each kind of table", header, format_rows(durations))
