"""Tables and sample weights, in the forms that scikit-learn's and pgmpy's estimators need."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from ..data import TableLike
from ..data.backends.numpy import convert_lists_to_array, fill_masked_values
from ..data.dispatch import is_polars_or_arrow, open_table
from ..data.weights import read_sample_weight


def is_dataframe(data: TableLike) -> bool:
    """Return whether ``data`` is a pandas, Polars or Arrow table."""
    return isinstance(data, pd.DataFrame) or is_polars_or_arrow(data)


def get_column_names(data: TableLike) -> tuple[Hashable, ...]:
    """Return the column names of any supported table. Those of an array are its indices."""
    return open_table(data).columns


def require_columns(data: TableLike, variables: tuple[Hashable, ...]) -> None:
    """Raise ValueError unless ``data`` has a column for each of ``variables``."""
    open_table(data).match_columns(variables, partial=False)


def convert_to_pandas_or_array(data: TableLike) -> TableLike:
    """Convert the tables whose dtypes or missing values ``np.asarray`` would lose.

    A Polars or Arrow table becomes a pandas DataFrame. A list of rows or a masked array becomes an
    array that marks the missing values. Any other input is returned unchanged.
    """
    if is_polars_or_arrow(data):
        table = open_table(data)
        # Keyed by index, since Arrow allows duplicate column names.
        columns = {index: table.get_column(index) for index in range(len(table.columns))}
        frame = pd.DataFrame(columns, copy=False)
        frame.columns = table.columns
        return frame
    if isinstance(data, list):
        return convert_lists_to_array(data)
    if np.ma.isMaskedArray(data):
        return fill_masked_values(data)
    return data


def build_weight_options(sample_weight: Any, data: TableLike) -> dict[str, Any]:
    """Return a learner's ``weights`` and ``weight_type`` for scikit-learn's ``sample_weight``."""
    return read_sample_weight(sample_weight, data)._asdict()


def read_score_weights(sample_weight: Any, row_count: int) -> np.ndarray | None:
    """Return a validated weight for each of ``row_count`` scores, or None for equal weights."""
    placeholder_table = np.empty((row_count, 1))
    return read_sample_weight(sample_weight, placeholder_table).weights
