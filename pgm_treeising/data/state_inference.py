"""Inference of each column's states from its distinct values."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from ..labels.states import (
    States,
    UnobservedState,
    get_canonical_state,
    infer_constant_states,
    is_missing_marker,
    normalize_value,
    order_canonical_pair,
    order_states,
    to_stripped_text,
)

UNKNOWN_STATES = tuple(UnobservedState)
_MAX_EXAMINED_VALUES = 1000  # enough to reject an ID column without normalizing all its values


class ValueCounts(NamedTuple):
    """The distinct values of a column.

    The counts choose among the spellings of a state. Where spellings cannot differ, they may be 1.
    """

    values: tuple[Any, ...]
    counts: tuple[int, ...]
    is_categorical: bool  #: the values are the declared categories, in their order
    types: tuple[type, ...]  #: of the values, so that a column of True and one of 1 compare unequal

    @property
    def observed_counts(self) -> Counter[Any]:
        """The values with a positive count, which excludes unused categories."""
        return Counter({value: count for value, count in zip(self.values, self.counts) if count})

    def merge_counts(self, other: ValueCounts) -> ValueCounts:
        """Return the value counts of the concatenation of both columns."""
        columns = (self, other)
        counts = self.observed_counts + other.observed_counts
        values = list(dict.fromkeys(self.values + other.values))
        is_categorical = all(column.is_categorical or not column.values for column in columns)
        if is_categorical:
            # A chunk that has all the categories gives their order, which the user may have chosen.
            # Otherwise they are sorted, as pandas would sort those of the entire column.
            orders = [column.values for column in columns if len(column.values) == len(values)]
            values = list(orders[0]) if orders else sorted(values, key=_get_category_sort_key)
        return create_value_counts(values, [counts[value] for value in values], is_categorical)


def create_value_counts(
    values: Sequence[Any], counts: Sequence[int] | None = None, categorical: bool = False
) -> ValueCounts:
    """Return the `ValueCounts` of distinct `values`. By default each count is 1."""
    counts = [1] * len(values) if counts is None else counts
    return ValueCounts(tuple(values), tuple(counts), categorical, tuple(map(type, values)))


NO_VALUES = create_value_counts([])


@lru_cache(maxsize=1024)
def are_two_states(first: Any, second: Any) -> bool:
    """Return whether two declared categories are valid states, whichever of them occur."""
    if is_missing_marker(first) or is_missing_marker(second):
        return False
    are_distinct = normalize_value(first) != normalize_value(second)
    return are_distinct or is_case_variant_pair([first, second])


def is_case_variant_pair(values: Sequence[Any]) -> bool:
    """Return whether `values` differ only in case and yet may be two states.

    That holds for "T" and "t", which may be alleles, but not for "Yes" and "yes".
    """
    texts = set(map(to_stripped_text, values))
    if len(texts) != 2 or len({text.casefold() for text in texts}) != 1:
        return False
    is_single_letter = len(min(texts)) == 1
    return is_single_letter or get_canonical_state(values[0]) is None


def infer_states(columns: Sequence[ValueCounts]) -> list[States]:
    """Return each column's (negative, positive) states, with `UnobservedState` where unknown."""
    # Most columns have equal values, so each distinct column is examined once.
    states_by_column = {column: find_states(column) or () for column in dict.fromkeys(columns)}
    if any(len(states) < 2 for states in states_by_column.values()):
        observed_states = (states_by_column[column] for column in columns)
        pair_counts = Counter(states for states in observed_states if len(states) == 2)
        for column, states in states_by_column.items():
            if len(states) == 1:
                pair = infer_constant_states(states[0], pair_counts)
                states_by_column[column] = pair or (states[0], UnobservedState.POSITIVE)
            elif not states:
                states_by_column[column] = UNKNOWN_STATES
    return [states_by_column[column] for column in columns]


def find_states(column: ValueCounts) -> States | None:
    """Return the column's zero, one or two states, each in its most frequent spelling.

    Return None if the column has more than two values or a missing-value marker.
    """
    if column.is_categorical and len(column.values) == 2 and are_two_states(*column.values):
        return order_canonical_pair(column.values) or column.values
    if len(column.values) == 2 and all(column.counts) and not column.is_categorical:
        states = _order_distinct_states(*column.values)
        if states:  # fast path: the counts have no spellings to choose among
            return states
    values = merge_spellings(islice(column.observed_counts.items(), _MAX_EXAMINED_VALUES))
    if len(values) > 2 or any(map(is_missing_marker, values)):
        return None
    if column.is_categorical:
        return order_canonical_pair(values) or values
    return order_states(values)


@lru_cache(typed=True)  # most columns have the same values
def _order_distinct_states(*values: Any) -> States | None:
    """Return two `values` in default order, or None if they are one state or include a marker."""
    are_distinct = len(set(map(normalize_value, values))) == 2
    return order_states(values) if are_distinct and are_two_states(*values) else None


def merge_spellings(value_counts: Iterable[tuple[Any, int]]) -> tuple[Any, ...]:
    """Return the most frequent spelling of each distinct value, given (value, count) pairs."""
    spellings_by_key: dict[Any, dict[Any, int]] = {}
    for value, count in value_counts:
        spellings_by_key.setdefault(normalize_value(value), {})[value] = count
    return tuple(map(_get_most_frequent_spelling, spellings_by_key.values()))


def _get_most_frequent_spelling(spellings: dict[Any, int]) -> Any:
    """Break ties by the shorter spelling and then the later in sort order, never by row order."""
    if len(spellings) == 1:
        return next(iter(spellings))
    return max(spellings, key=lambda value: (spellings[value], -len(str(value)), str(value)))


def _get_category_sort_key(value: Any) -> tuple[bool, Any]:
    """Return a key that sorts as pandas sorts categories: numbers, and then text."""
    return (False, value) if isinstance(value, (int, float)) else (True, str(value))
