"""Selection of the `Table` implementation for a user's data."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..validation import require_extra
from .backends.numpy import (
    ArrayTable,
    SingleRowTable,
    SparseTable,
    convert_lists_to_array,
    fill_masked_values,
)
from .backends.pandas import PandasTable
from .table import Table, TableLike


def is_table(data: object) -> bool:
    """Return whether `data` has one of the types that `open_table` dispatches on."""
    return _find_table_factory(data) is not None


def is_polars_or_arrow(data: object) -> bool:
    """Return whether `data` is a Polars frame, eager or lazy, or an Arrow table or record batch."""
    return _find_table_factory(data) in (_open_polars, _open_arrow)


def open_table(data: TableLike) -> Table:
    """Return the `Table` adapter for `data`. Raise a TypeError if its type is not supported."""
    create_table = _find_table_factory(data)
    if create_table is not None:
        return create_table(data)
    if _is_instance(data, "dask.dataframe", "DataFrame"):
        raise TypeError(
            "a Dask DataFrame is lazy. Call its compute() first, or use "
            "pgm_treeising_adapters.dask, which has moment_match, chow_liu, tree_mixture, "
            "posteriors and log_prob."
        )
    raise TypeError(
        "a table must be a pandas or Polars DataFrame, an Arrow table, a 2-D array, a sparse "
        f"matrix, a dict, a Series or a list of rows, not {type(data).__name__}."
    )


def _find_table_factory(data: object) -> Callable[[Any], Table] | None:
    """Return the function that creates a `Table` from `data`, or None if there is none."""
    candidates: list[tuple[bool, Callable[[Any], Table]]] = [
        (isinstance(data, Table), lambda table: table),
        (isinstance(data, pd.DataFrame), PandasTable),
        (isinstance(data, np.ndarray), lambda array: ArrayTable(fill_masked_values(array))),
        (_is_named_row(data), SingleRowTable),
        (isinstance(data, list), _open_list),
        (_is_sparse(data), SparseTable),
        (_is_instance(data, "polars", "DataFrame", "LazyFrame"), _open_polars),
        (_is_instance(data, "pyarrow", "Table", "RecordBatch"), _open_arrow),
    ]
    return next((factory for is_match, factory in candidates if is_match), None)


def _is_sparse(data: object) -> bool:
    return _is_instance(data, "scipy.sparse", "sparray", "spmatrix")


def _is_named_row(data: object) -> bool:
    # SciPy's DOK format is a subclass of dict.
    return isinstance(data, (Mapping, pd.Series)) and not _is_sparse(data)


def _open_list(rows: list[Any]) -> Table:
    """Return the table of a list of rows that are all named or all positional."""
    is_named = list(map(_is_named_row, rows))
    if not any(is_named):
        return ArrayTable(convert_lists_to_array(rows))
    if not all(is_named):
        raise ValueError(
            f"row {is_named.index(False)} has no column names, but row {is_named.index(True)} has. "
            "Give all rows as dicts or Series, or all as sequences."
        )
    return PandasTable(pd.DataFrame(list(map(dict, rows))))


def _open_polars(frame: Any) -> Table:
    if _is_instance(frame, "polars", "LazyFrame"):
        raise TypeError("a Polars LazyFrame must be evaluated. Call its collect() first.")
    with require_extra("polars"):
        from .backends.polars import PolarsTable
    return PolarsTable(frame)


def _open_arrow(table: Any) -> Table:
    from .backends.arrow import ArrowTable

    return ArrowTable(table)


def _is_instance(data: object, module_name: str, *class_names: str) -> bool:
    """Return ``isinstance`` for classes of an optional library, without importing it.

    If `data` is an instance of one of them, the library is already loaded.
    """
    module = sys.modules.get(module_name)
    if module is None:
        return False
    return isinstance(data, tuple(getattr(module, name) for name in class_names))
