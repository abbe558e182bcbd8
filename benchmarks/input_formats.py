"""Each storage format of a 20,000 × 1,000 table, against the NumPy baseline on the same input."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

import numpy_baseline
from harness import (
    SINGLE_THREAD,
    build_random_model,
    format_duration,
    format_ratio,
    measure_seconds,
    print_table,
)
from pgm_treeising import chow_liu, moment_match

NUMERIC_DTYPES = ("int8", "bool", "int64", "float64")
TEXT_STATES = ["no", "yes"]


def build_frame(values, order):
    return pd.DataFrame(np.asarray(values, order=order), copy=False)


def convert_pandas_numbers(data):
    return data.to_numpy(np.uint8)


def convert_pandas_categories(data):
    return np.array([column.array.codes for _, column in data.items()]).view(np.uint8).T


def convert_pandas_text(data):
    return (data == "yes").to_numpy(bool).view(np.uint8)


def convert_array_like(data):
    return np.asarray(data).astype(np.uint8)


def convert_arrow_text(data):
    return convert_array_like([pc.equal(column, "yes") for column in data.columns]).T


def convert_polars_text(data):
    return convert_array_like(data == "yes")


def generate_formats(values):
    """Yield each format's name, the table, and the fastest direct conversion to a uint8 matrix."""
    for dtype in NUMERIC_DTYPES:
        for order in "CF":
            frame = build_frame(values.astype(dtype), order)
            yield f"{dtype}, {order} order", frame, convert_pandas_numbers
    columns = [pd.Series(column, name=j, dtype="int64") for j, column in enumerate(values.T)]
    yield "int64, as read_csv leaves it", pd.concat(columns, axis=1), convert_pandas_numbers
    yield "nullable", build_frame(values, "F").astype("Int8"), convert_pandas_numbers
    pandas_text = pd.DataFrame(np.array(TEXT_STATES, object)[values], dtype=object)
    yield "categorical", pandas_text.astype("category"), convert_pandas_categories
    yield "text, object", pandas_text, convert_pandas_text
    yield "text, str", pandas_text.astype("str"), convert_pandas_text
    arrow_backed_frame = build_frame(values, "F").astype("int8[pyarrow]")
    yield "pandas, int8[pyarrow]", arrow_backed_frame, convert_pandas_numbers

    names = [str(j) for j in range(values.shape[1])]
    for dtype in NUMERIC_DTYPES:
        arrow_table = pa.table(list(np.ascontiguousarray(values.T, dtype)), names)
        yield f"Arrow, {dtype}", arrow_table, convert_array_like
        yield f"Polars, {dtype}", pl.from_arrow(arrow_table), convert_array_like
    arrow_text = pa.table([pa.array(TEXT_STATES).take(column) for column in values.T], names)
    polars_text = pl.from_arrow(arrow_text)
    yield "Arrow, text", arrow_text, convert_arrow_text
    yield "Polars, text", polars_text, convert_polars_text
    yield "Polars, Enum", polars_text.cast(pl.Enum(TEXT_STATES)), convert_polars_text

    yield "array, uint8", values, np.asarray
    yield "sparse, half ones", sparse.csr_array(values), sparse.csr_array.toarray
    thinned_values = values & (np.random.default_rng(0).random(values.shape) < 0.04)
    yield "sparse, 2% ones", sparse.csr_array(thinned_values), sparse.csr_array.toarray


def measure_operations(data, to_matrix, model, baseline_model):
    """Yield each operation's time and speedup. The baseline's time includes `to_matrix`."""
    calls_and_baselines = [
        (
            lambda: moment_match(data, model.edges, **SINGLE_THREAD),
            partial(numpy_baseline.moment_match, parents=baseline_model.parents),
        ),
        (lambda: chow_liu(data, **SINGLE_THREAD), numpy_baseline.chow_liu),
        (lambda: model.log_prob(data, **SINGLE_THREAD), baseline_model.log_prob),
    ]
    for call, baseline in calls_and_baselines:
        seconds = measure_seconds(call)
        baseline_seconds = measure_seconds(lambda baseline=baseline: baseline(to_matrix(data)))
        yield f"{format_duration(seconds)}, {format_ratio(baseline_seconds, seconds)}"


def measure_formats(variable_count=1000, row_count=20_000):
    true_model = build_random_model("random", variable_count, np.random.default_rng(0))
    values = np.ascontiguousarray(true_model.sample(row_count, seed=0), np.uint8)
    parents = np.array([-1, *(parent for parent, _ in true_model.edges)])
    for name, data, to_matrix in generate_formats(values):
        baseline_model = numpy_baseline.moment_match(to_matrix(data), parents)
        model = moment_match(data, true_model.edges, smoothing=numpy_baseline.SMOOTHING)
        np.testing.assert_allclose(model.log_prob(data), baseline_model.log_prob(to_matrix(data)))
        yield name, *measure_operations(data, to_matrix, model, baseline_model)


def run(_data_directory):
    print_table(
        "Time, and speedup over the baseline",
        ["Table", "`moment_match`", "`chow_liu`", "`log_prob`"],
        measure_formats(),
    )
