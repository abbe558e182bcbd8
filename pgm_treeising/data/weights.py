"""Row weights, and whether they are frequencies or sampling weights. See docs/learning.md."""

import math
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ..formatting import format_count
from ..labels.states import normalize_value
from ..limits import MAX_TOTAL_FREQUENCY
from .dispatch import open_table
from .table import Table, TableLike

type WeightType = Literal["frequency", "sampling"]

_INTEGER_TOLERANCE = 1e-14  # relative: a count that went through a division is still a count


class WeightArguments(NamedTuple):
    """The ``weights`` and ``weight_type`` arguments of a public function, not yet validated."""

    weights: Any = None
    weight_type: WeightType | None = None


UNWEIGHTED = WeightArguments()


class WeightSummary(NamedTuple):
    """The statistics that determine the weight type. They merge across the chunks of a table."""

    declared_type: WeightType | None
    is_integer: bool
    minimum: float  #: the smallest positive weight, or infinity
    total: float
    patterns: pd.DataFrame | None = None  #: the rows, if they may be a list of distinct patterns

    @property
    def is_countable(self) -> bool:
        """Whether the weights can be frequencies: integers with a sum that a float represents."""
        return self.is_integer and self.total < MAX_TOTAL_FREQUENCY

    def declare_type(self, weight_type: WeightType | None) -> WeightSummary:
        """Return the summary with ``weight_type`` declared, unless that is None."""
        if weight_type not in (None, "frequency", "sampling"):
            raise ValueError(
                f'weight_type must be None, "frequency" or "sampling", not {weight_type!r}.'
            )
        if weight_type and self.declared_type and weight_type != self.declared_type:
            raise ValueError(
                f"weight_type is {weight_type!r}, but other rows were counted with "
                f"weight_type={self.declared_type!r}."
            )
        return self._replace(declared_type=weight_type or self.declared_type)

    def merge_summary(self, other: WeightSummary) -> WeightSummary:
        """Return the summary of both sets of rows."""
        patterns = None
        if self.patterns is not None and other.patterns is not None:
            patterns = pd.concat([self.patterns, other.patterns], join="inner")
        return WeightSummary(
            declared_type=self.declare_type(other.declared_type).declared_type,
            is_integer=self.is_integer and other.is_integer,
            minimum=min(self.minimum, other.minimum),
            total=self.total + other.total,
            patterns=patterns,
        )

    def is_frequency(self) -> bool:
        """Return whether the weights count rows, or raise ValueError if that is ambiguous."""
        if self.declared_type == "frequency" and not self.is_countable:
            problem = f"they sum to {self.total:g}" if self.is_integer else "some are fractional"
            raise ValueError(
                'weight_type="frequency" requires integer weights that sum to less than 2^53, but '
                f'{problem}. For relative weights, pass weight_type="sampling".'
            )
        if self.declared_type is not None:
            return self.declared_type == "frequency"
        if not self.is_countable:
            return False
        if self.minimum in (1, math.inf) or _is_pattern_list(self.patterns):
            return True
        raise ValueError(
            f"the weights are integers whose smallest positive value is {self.minimum:,.0f}, which "
            'is ambiguous. Pass weight_type="frequency" if each weight counts identical '
            'observations, or weight_type="sampling" if they are relative, as survey weights are.'
        )


def read_weights(weights: Any, table: Table) -> np.ndarray | None:
    """Return one finite, non-negative float for each row, or None if ``weights`` is None."""
    if weights is None:
        return None
    if not table.has_matching_index(weights):
        raise ValueError(
            "the weights' index differs from the table's. Reindex them, or pass "
            "weights.to_numpy() to match them by position."
        )
    if hasattr(weights, "to_numpy") and not isinstance(weights, pd.Series):  # Polars or Arrow
        weights = np.asarray(weights)
    if np.shape(weights) != (table.row_count,):
        raise ValueError(
            f"weights must be one number for each of the {format_count(table.row_count, 'row')}, "
            f"but have the shape {np.shape(weights)}."
        )
    values = pd.to_numeric(pd.Series(weights), errors="coerce").to_numpy(float, na_value=np.nan)
    is_invalid = ~((values >= 0) & (values < np.inf))
    if is_invalid.any():
        row_index = int(is_invalid.argmax())
        raise ValueError(
            f"the weight of row {table.get_row_label(row_index)!r} is {list(weights)[row_index]}; "
            "weights must be finite numbers, and not negative."
        )
    return values.round() if _are_integers(values) else values


def summarize_weights(
    weights: np.ndarray | None,
    weight_type: WeightType | None,
    table: Table,
    variables: Sequence[Hashable],
) -> WeightSummary:
    """Summarize the result of `read_weights` for a table that is read over ``variables``."""
    if weights is None:
        summary = WeightSummary(
            declared_type=None, is_integer=True, minimum=1.0, total=float(table.row_count)
        )
        summary.declare_type(weight_type)  # validated, although it has no weights to describe
        return summary if table.row_count else summary._replace(minimum=math.inf)
    minimum = float(weights.min(initial=np.inf, where=weights > 0))
    summary = WeightSummary(
        declared_type=None,
        is_integer=_are_integers(weights),
        minimum=minimum,
        total=float(weights.sum()),
    )
    if weight_type is None and summary.is_integer and minimum > 1:
        return summary._replace(patterns=_read_patterns(table, variables))
    return summary.declare_type(weight_type)


def resolve_weights(
    arguments: WeightArguments, table: Table, variables: Sequence[Hashable]
) -> tuple[np.ndarray | None, bool]:
    """Return the weights of an entire table, and whether they are frequencies."""
    weights = read_weights(arguments.weights, table)
    summary = summarize_weights(weights, arguments.weight_type, table, variables)
    return weights, summary.is_frequency()


def read_sample_weight(sample_weight: Any, data: TableLike) -> WeightArguments:
    """Return one validated weight for each row, and one weight type for the entire table.

    As in scikit-learn, weights match rows by position, a scalar applies to all rows, and integer
    weights repeat rows.
    """
    if sample_weight is None:
        return UNWEIGHTED
    table = open_table(data)
    values = np.asarray(sample_weight)
    if values.ndim == 0:
        values = np.full(table.row_count, values)
    weights = read_weights(values, table)
    summary = summarize_weights(weights, "sampling", table, variables=())
    return WeightArguments(weights, "frequency" if summary.is_countable else "sampling")


def _are_integers(values: np.ndarray) -> bool:
    nearest = values.round()
    with np.errstate(invalid="ignore"):
        return bool((abs(values - nearest) <= _INTEGER_TOLERANCE * nearest).all())


def _read_patterns(table: Table, variables: Sequence[Hashable]) -> pd.DataFrame | None:
    """Return the normalized values of the variables and of any other binary column.

    Return None if those rows cannot be part of a list of distinct patterns.
    """
    if 2 ** len(variables) > MAX_TOTAL_FREQUENCY:
        return None
    columns = {}
    variable_indices = table.match_columns(tuple(variables), partial=True)
    for index, variable_index in enumerate(variable_indices):
        with suppress(ValueError):  # a column of unhashable values is not binary
            codes, values = table.factorize_column(index)
            if variable_index >= 0 or len(values) <= 2:
                normalized = np.fromiter([*map(normalize_value, values), None], object)
                columns[repr(table.columns[index])] = normalized[codes]
    patterns = pd.DataFrame(columns)
    return None if patterns.duplicated().any() else patterns


def _is_pattern_list(patterns: pd.DataFrame | None) -> bool:
    """Return whether the rows are distinct and list at least half of the possible patterns."""
    if patterns is None or patterns.duplicated().any():
        return False
    cardinalities = patterns.nunique().clip(lower=2).tolist()
    return 2 * len(patterns) >= math.prod(cardinalities)
