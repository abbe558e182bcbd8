"""Detection of single-valued columns that have two plausible interpretations.

These checks need the entire table, so they run after all of its chunks have been counted.
"""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from ..labels import Labels, States
from ..labels.states import UnobservedState, get_canonical_state, order_canonical_pair
from .errors import ColumnProblem
from .samples import MarginalCounts
from .state_inference import ValueCounts, is_case_variant_pair

# A column's missing rate may exceed the baseline by this margin plus this many standard errors.
_MISSING_RATE_MARGIN = 0.01
_MAX_STANDARD_ERRORS = 3
# The highest baseline missing rate that a minority of reference columns can establish.
_MAX_MINORITY_BASELINE_RATE = 0.1
# Where most values are missing, a column with fewer observations may be constant by chance.
_HIGH_MISSING_RATE = 0.5
_MIN_OBSERVATION_COUNT = 20


def describe_ambiguous_constants(
    labels: Labels,
    columns: Sequence[ValueCounts | None],
    marginals: MarginalCounts,
    selected: np.ndarray,
) -> Iterator[tuple[int, ColumnProblem]]:
    """Yield the index and problem of each `selected` column whose single state is ambiguous.

    `columns` has None for a variable whose states were declared, which is never ambiguous.
    """
    state_counts = marginals.state_counts
    if state_counts.all():
        return
    has_unobserved_state = state_counts.min(axis=0) == 0
    for index in np.flatnonzero(selected & has_unobserved_state).tolist():
        column = columns[index]
        if column is None or set(labels.states[index]) == set(column.values):
            continue
        spellings = list(column.observed_counts)
        if is_case_variant_pair(spellings):
            yield index, _describe_case_variants(labels.variables[index], spellings)
    is_inferred = np.array([column is not None for column in columns])
    is_presence_only = _find_presence_only_columns(labels, is_inferred, marginals)
    for index in np.flatnonzero(selected & is_presence_only).tolist():
        name = labels.variables[index]
        state_index = int(state_counts[:, index].argmax())
        yield index, _describe_presence_only_column(name, labels.states[index], state_index)


def _describe_case_variants(name: Hashable, spellings: list[str]) -> ColumnProblem:
    return ColumnProblem(
        f"column {name!r} holds only {' and '.join(map(repr, sorted(spellings)))}.",
        "If two spellings are two states, pass states={column: (negative, positive)}; if one, "
        "spell them alike.",
    )


def _describe_presence_only_column(
    name: Hashable, states: States, state_index: int
) -> ColumnProblem:
    alternative = "drop it as a constant" if UnobservedState.POSITIVE in states else "pass states="
    return ColumnProblem(
        f"column {name!r} holds only {states[state_index]!r} and missing values.",
        "If a missing value means no, replace each such column with column.notna(). If the values "
        f"are unknown, {alternative}.",
    )


def _find_presence_only_columns(
    labels: Labels, is_inferred: np.ndarray, marginals: MarginalCounts
) -> np.ndarray:
    """Return a mask of the columns in which a missing value probably means "no".

    A candidate holds a single value that does not itself mean "no". It is presence-only if its
    missing rate significantly exceeds the baseline: the median rate of the other observed columns,
    which are called the reference columns.
    """
    state_counts = marginals.state_counts
    observed_weights = state_counts.sum(axis=0)
    is_observed = observed_weights > 0
    is_candidate = is_inferred & is_observed & (state_counts.min(axis=0) == 0)
    state_indices = state_counts.argmax(axis=0)
    for index in np.flatnonzero(is_candidate).tolist():
        is_candidate[index] = not _is_negative_answer(labels.states[index], state_indices[index])
    if not is_candidate.any():
        return is_candidate

    is_reference = ~is_candidate & is_observed
    has_reference = is_reference.any()
    total_weight = marginals.total_weight
    if not has_reference:  # a row of "no" answers is then empty, and must be counted
        total_weight += marginals.empty_row_weight
    missing_rates = 1 - observed_weights / total_weight
    baseline_rate = np.median(missing_rates[is_reference]).clip(0, 1) if has_reference else 0.0

    row_weight = marginals.effective_row_weight
    has_few_observations = observed_weights < _MIN_OBSERVATION_COUNT * row_weight
    is_constant_by_chance = (baseline_rate > _HIGH_MISSING_RATE) & has_few_observations
    incomplete_candidate_count = (is_candidate & (observed_weights < total_weight)).sum()
    if is_reference.sum() <= incomplete_candidate_count:
        baseline_rate = min(baseline_rate, _MAX_MINORITY_BASELINE_RATE)

    standard_error = np.sqrt(baseline_rate * (1 - baseline_rate) * row_weight / total_weight)
    max_rate = baseline_rate + _MISSING_RATE_MARGIN + _MAX_STANDARD_ERRORS * standard_error
    if has_reference:  # a single missing value is within sampling noise
        max_rate += row_weight / total_weight
    return is_candidate & (missing_rates > max_rate) & ~is_constant_by_chance


def _is_negative_answer(states: States, state_index: int) -> bool:
    """Return whether ``states[state_index]`` means "no", by itself or within its pair."""
    if get_canonical_state(states[state_index]) == 0:
        return True
    return state_index == 0 and order_canonical_pair(states) is not None
