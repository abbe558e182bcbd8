"""A model-free confidence interval for one posterior probability."""

import copy
import math
from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..core.bit_planes import pack_bits
from ..data import Samples, Schema, Table, TableLike, open_table
from ..data.discrete import probe_binary_schema, read_discrete_codes
from ..data.errors import build_table_error
from ..data.reader import NonBinaryTableError, ProbingReader
from ..data.schema import describe_incomplete_states
from ..formatting import format_list
from ..labels import Labels, States
from ..labels.states import UnobservedState, find_state_index, is_missing
from ..model.queries import Evidence
from ..parallel import ParallelExecutor
from ..validation import validate_range


class PosteriorInterval(NamedTuple):
    """The result of `posterior_interval`.

    Parameters
    ----------
    lower, upper : float
        The confidence interval for the posterior probability of the target's state.
    share : float
        The proportion of the matching rows in which the target has that state; NaN if none match.
    rows : int
        The number of rows that match the evidence and observe the target.

    Examples
    --------
    >>> from pgm_treeising import posterior_interval
    >>> posterior_interval([[1, 1], [0, 1], [1, 0]], target=0, evidence={1: 1})
    PosteriorInterval(lower=0.012..., upper=0.987..., share=0.5, rows=2)
    """

    lower: float
    upper: float
    share: float
    rows: int


def posterior_interval(
    data: TableLike,
    target: Hashable,
    evidence: Evidence | None,
    *,
    target_state: Any = None,
    delta: float = 0.05,
    states: Any = None,
) -> PosteriorInterval:
    """Return a confidence interval for the true P(target = target_state | evidence).

    This is the Clopper-Pearson interval on the rows that match `evidence`. It uses no model, so it
    can check any model. It assumes that the rows are independent, that the query was chosen
    independently of them, and that missingness does not depend on `target`.

    Parameters
    ----------
    data : TableLike
        The rows. Only the columns of `target` and `evidence` must be discrete.
    target : hashable
        The query variable.
    evidence : dict or None
        The observed states, as {variable: state}. Entries with a missing value are ignored.
    target_state : hashable, optional
        A state of `target`. The default is the positive state, which only a binary variable has.
    delta : float, default=0.05
        The interval covers the true posterior with probability at least 1 − delta.
    states : sequence or dict, optional
        The states of all variables, or {variable: states}. Two states are in the order (negative,
        positive). By default they are inferred.

    Returns
    -------
    PosteriorInterval
        The interval, the observed proportion, and the number of matching rows.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, posterior_interval
    >>> model = TreeIsing.from_correlations({("rain", "wet"): 0.8}, states=("no", "yes"))
    >>> interval = posterior_interval(model.sample(5000, seed=0), "rain", {"wet": "yes"})
    >>> interval.lower < 0.9 < interval.upper
    True
    >>> rows = [["low"], ["mid"], ["high"], ["high"]]
    >>> posterior_interval(rows, 0, None, target_state="high").share
    0.5
    """
    from scipy.special import betaincinv

    delta = validate_range("delta", delta, 0, 1)
    table = open_table(data)
    if evidence is None:
        evidence = {}
    if not hasattr(evidence, "items"):
        raise TypeError(f"evidence must be {{variable: state}}, not {type(evidence).__name__}.")
    observed_states = {name: state for name, state in evidence.items() if not is_missing(state)}
    if target in observed_states:
        raise ValueError(f"{target!r} is both the target and a variable in evidence.")
    negative_count, positive_count = _count_matching_rows(
        table, target, target_state, observed_states, states
    )
    lower = 0.0
    upper = 1.0
    if positive_count:
        lower = float(betaincinv(positive_count, negative_count + 1, delta / 2))
    if negative_count:
        upper = 1 - float(betaincinv(negative_count, positive_count + 1, delta / 2))
    row_count = negative_count + positive_count
    proportion = positive_count / row_count if row_count else math.nan
    return PosteriorInterval(lower, upper, share=proportion, rows=row_count)


def _count_matching_rows(
    table: Table, target: Hashable, target_state: Any, evidence: Evidence, states: Any
) -> tuple[int, int]:
    """Count the rows that match `evidence`: with another state of `target`, and with this one."""
    variables = (target, *evidence)
    if not table.has_column_names and set(variables) <= set(table.columns):
        table = copy.copy(table)
        table.has_column_names = True  # an array's variables are its column numbers
    labels, planes = _read_state_planes(table, variables, states)
    target_index = 0
    target_states = labels.states[target_index]
    if target_state is None and len(target_states) > 2:
        raise ValueError(
            f"target {target!r} has {len(target_states)} states ({format_list(target_states)}). "
            "Choose one with target_state=."
        )

    matching_bits = planes[target_index].copy()
    for index, value in enumerate(evidence.values(), 1):
        state_index = _find_observable_state(table, labels, index, value)
        if state_index is None:
            return 0, 0
        matching_bits &= planes[index][state_index]
    state_counts = np.bitwise_count(matching_bits).sum(axis=1).tolist()
    row_count = sum(state_counts)

    if target_state is not None:
        state_index = _find_observable_state(table, labels, target_index, target_state)
    elif not _has_unknown_state(target_states):
        state_index = 1
    elif row_count:
        raise build_table_error([describe_incomplete_states(target, target_states)])
    else:
        return 0, 0
    positive_count = 0 if state_index is None else state_counts[state_index]
    return row_count - positive_count, positive_count


def _find_observable_state(
    table: Table, labels: Labels, variable_index: int, value: Any
) -> int | None:
    """Return the index of the state `value`, or None if it is a valid state that no row has."""
    states = labels.states[variable_index]
    state_index = find_state_index(value, states)
    if state_index is not None or _has_unknown_state(states):
        return state_index
    is_column = table.match_columns(labels.get_names([variable_index]), partial=False) == 0
    categories = getattr(table.get_column(int(is_column.argmax())), "categories", ())
    if find_state_index(value, tuple(categories)) is not None:
        return None
    return labels.get_state_index(variable_index, value)  # raises an error that lists the states


def _has_unknown_state(states: States) -> bool:
    """Return whether fewer than two states are known, so that any value may be another one."""
    return len(states) < 2 or UnobservedState.POSITIVE in states


def _read_state_planes(
    table: Table, variables: tuple[Hashable, ...], states: Any
) -> tuple[Labels, list[np.ndarray]]:
    """Return the labels, and each variable's bit-packed row masks: (state_count, word_count)."""
    selected_states = states
    if isinstance(states, Mapping):
        other_columns = set(table.columns) - set(variables)
        selected_states = {name: states[name] for name in states if name not in other_columns}
    with suppress(NonBinaryTableError):
        schema = probe_binary_schema([table], variables, selected_states)
        samples = _read_binary_samples(table, schema, states)
        return samples.labels, list(samples.bits.planes.swapaxes(0, 1))

    # A column that is never observed matches no row, and is not an error.
    labels, (codes,) = read_discrete_codes([table], variables, selected_states, allow_empty=True)
    planes = [
        np.array([pack_bits(column == state) for state in range(cardinality)])
        for column, cardinality in zip(codes, labels.cardinalities)
    ]
    return labels, planes


def _read_binary_samples(table: Table, schema: Schema, states: Any) -> Samples:
    """Return the validated samples of the variables of `schema`, possibly followed by others."""
    variable_count = len(schema.variables)
    samples = schema.create_reader(table, ProbingReader).read_samples(None, ParallelExecutor())
    marginal_counts = samples.count_marginals()
    if not marginal_counts.state_counts.all():
        # Whether a constant's missing values are suspect depends on those of the other columns.
        schema = schema.include_binary_columns(table, states)
        samples = schema.create_reader(table).read_samples(None, ParallelExecutor())
        marginal_counts = samples.count_marginals()
    indices = np.arange(len(schema.variables))
    is_selected = (indices < variable_count) & marginal_counts.state_counts.any(axis=0)
    if is_selected.any():
        schema.validate_states(marginal_counts, is_selected)
    return samples
