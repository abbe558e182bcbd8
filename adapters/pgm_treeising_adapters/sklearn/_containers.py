"""Conversions between table libraries that preserve each column's dtype."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd


def rename_columns(table: Any, names: Sequence[Hashable]) -> Any:
    """Return a pandas, Polars or Arrow table with its columns renamed by position."""
    if isinstance(table, pd.DataFrame):
        return table.set_axis(pd.Index(names, tupleize_cols=False), axis=1)
    string_names = [str(name) for name in names]
    if _is_arrow(table):
        return table.rename_columns(string_names)
    return table.rename(dict(zip(table.columns, string_names)))


def convert_to_numpy(table: Any) -> np.ndarray:
    """Return a writable array, which is numeric if all columns are. No value may be missing."""
    if isinstance(table, pd.DataFrame):
        dtypes = {getattr(dtype, "numpy_dtype", dtype) for dtype in table.dtypes}
        if all(dtype.kind in "biuf" for dtype in dtypes):
            # np.asarray would convert nullable columns to objects first.
            table = table.to_numpy(np.result_type(*dtypes))
    return np.require(np.asarray(table), requirements="W")


def convert_to_pandas(table: Any) -> pd.DataFrame:
    """Return a writable pandas DataFrame. An object array gets a dtype for each column."""
    if isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, np.ndarray):
        return pd.DataFrame(table).infer_objects()
    return table.to_pandas().copy()  # Arrow's buffers are read-only


def convert_to_polars(table: Any) -> Any:
    """Return a Polars DataFrame."""
    import polars as pl

    if isinstance(table, pl.DataFrame):
        return table
    if _is_arrow(table):
        return pl.from_arrow(table)
    frame = convert_to_pandas(table)
    return pl.DataFrame({str(name): _convert_series(column) for name, column in frame.items()})


def _convert_series(column: pd.Series) -> Any:
    """Return a pandas column as a Polars Series."""
    import polars as pl

    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = column.cat.categories
        if categories.inferred_type == "string":
            dtype = pl.Enum(categories.tolist()) if column.cat.ordered else pl.Categorical
            return pl.Series(column.tolist(), dtype=dtype)
        column = column.astype(categories.dtype)  # Polars has only string categories
    if column.dtype == object:
        return pl.Series(column.tolist(), strict=False)  # mixed types get their supertype
    return pl.from_pandas(column)


def _is_arrow(table: Any) -> bool:
    return hasattr(table, "rename_columns")
