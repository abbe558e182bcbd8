"""Detection of columns that hold one state and a missing-value code, such as 0 and 9.

The rule depends only on which values the columns hold, never on their frequencies.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import filterfalse
from typing import Any

from ..labels import Labels
from ..labels.states import (
    States,
    UnobservedState,
    convert_integral_float,
    is_boolean_value,
    normalize_value,
    order_canonical_pair,
    strip_numbering,
)
from .errors import ColumnProblem, format_value_counts
from .state_inference import ValueCounts

_UNSIGNED_STANDARD_PAIRS = ({1, 2}, {"f", "m"})  # common codings in which neither value means yes


def is_standard_pair(states: States) -> bool:
    """Return whether `states` is a coding that is accepted in any table."""
    return (
        order_canonical_pair(states) is not None
        or set(map(normalize_value, states)) in _UNSIGNED_STANDARD_PAIRS
    )


def is_conventional_code(number: float) -> bool:
    """Return whether `number` is negative or has only the digit 9, as missing-value codes do."""
    return number < 0 or set(str(convert_integral_float(number))) == {"9"}


def find_missing_codes(labels: Labels, columns: Sequence[ValueCounts | None]) -> dict[int, Any]:
    """Return the suspected missing-value code of each suspect column, by variable index.

    A non-standard pair is suspect if it shares a value with one of the table's reference pairs.
    `columns` has None for a variable whose states were not inferred, which is never suspect.
    """
    # Taking every pair as a reference can only add suspects, and needs no pass over the columns.
    distinct_pairs, _ = labels.unique_state_pairs
    if not _find_codes(distinct_pairs, set(map(_normalize_pair, distinct_pairs))):
        return {}
    pair_by_index = {
        index: pair
        for index, (pair, column) in enumerate(zip(labels.states, columns))
        if UnobservedState.POSITIVE not in pair
        and (column is None or set(pair) <= set(column.values))
    }  # without constant columns, whose second state is a guess
    reference_pairs = _find_reference_pairs(list(pair_by_index.values()))
    code_by_pair = _find_codes(set(pair_by_index.values()), reference_pairs)
    return {
        index: code_by_pair[pair]
        for index, pair in pair_by_index.items()
        if pair in code_by_pair and not _are_states_declared(pair, columns[index])
    }


def describe_missing_code(name: Hashable, code: Any, value_counts: Counter[Any]) -> ColumnProblem:
    """Describe a column that `find_missing_codes` returned."""
    description = (
        f"column {name!r} holds {format_value_counts(value_counts)}, of which {code!r} may be a "
        "missing-value code."
    )
    correction = "replace it with None" if value_counts[code] else "remove_unused_categories()"
    advice = (
        f"If a code marks missing values, {correction}; if it is a state, pass "
        "states={column: (negative, positive)}."
    )
    return ColumnProblem(description, advice)


def _are_states_declared(pair: States, column: ValueCounts | None) -> bool:
    """Return whether `pair` comes from ``states=``, or is two categories of a numeric scale.

    A small table may have only two levels of a scale, such as 1 and 4. A conventional code remains
    suspect, because ``astype("category")`` turns any value into a category.
    """
    if column is None:
        return True
    return column.is_categorical and all(
        isinstance(value, (int, float)) and not is_conventional_code(value)
        for value in _normalize_pair(pair)
    )


def _find_reference_pairs(pairs: list[States]) -> set[States]:
    """Return the standard pairs, and any pair that most numeric columns have, normalized."""
    # Booleans equal 0 and 1, but say nothing about how the table codes its numbers.
    pair_counts = Counter(pair for pair in pairs if not is_boolean_value(pair[1]))
    reference_pairs = {_normalize_pair(pair) for pair in pair_counts if is_standard_pair(pair)}
    numeric_counts = Counter[States]()
    for pair, count in pair_counts.items():
        if all(isinstance(normalize_value(state), (int, float)) for state in pair):
            numeric_counts[_normalize_pair(pair)] += count
    majority = numeric_counts.total() / 2
    return reference_pairs | {pair for pair, count in numeric_counts.items() if count > majority}


def _find_codes(pairs: Iterable[States], reference_pairs: set[States]) -> dict[States, Any]:
    """Return the suspect member of each non-standard pair that has one."""
    reference_sets = set(map(frozenset, reference_pairs))
    reference_counts = Counter(value for values in reference_sets for value in values)
    code_by_pair = {}
    for pair in filterfalse(is_standard_pair, pairs):
        normalized = _normalize_pair(pair)
        if normalized[0] == normalized[1]:  # only the case or the numbering differs
            continue
        is_reference = frozenset(normalized) in reference_sets
        for state_index, code_index in ((0, 1), (1, 0)):
            state = normalized[state_index]
            code = normalized[code_index]
            is_boolean = is_boolean_value(strip_numbering(pair[state_index]))
            is_answer = is_boolean or state in ("no", "yes")
            is_negative_code = state in (0, 1) and isinstance(code, (int, float)) and code < 0
            is_in_other_reference = reference_counts[state] > int(is_reference)
            if is_answer or is_negative_code or is_in_other_reference:
                code_by_pair[pair] = pair[code_index]
                break
    return code_by_pair


def _normalize_pair(pair: States) -> States:
    return tuple(normalize_value(strip_numbering(state)) for state in pair)
