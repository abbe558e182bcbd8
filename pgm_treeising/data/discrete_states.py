"""Inference and validation of the states of a column that may have any number of them.

docs/tables.md states the rules for users.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import compress
from typing import Any

from ..formatting import format_count
from ..labels.states import (
    States,
    get_canonical_state,
    is_missing_marker,
    normalize_value,
    order_canonical_pair,
    order_states,
    to_stripped_text,
)
from ..labels.variables import find_similar_name
from .errors import ColumnProblem, describe_non_binary_column, format_value_counts
from .missing_codes import is_conventional_code, is_standard_pair
from .state_inference import ValueCounts, create_value_counts, find_states, merge_spellings

# In a small table, a discrete column can have this many values without repeating any.
_MAX_UNCHECKED_VALUE_COUNT = 20
# The proportion of rows with a unique value estimates the probability that the next row has a new
# value (Good, 1953). Above this limit, most of the distribution is on values not in the table.
_MAX_UNIQUE_PROPORTION = 0.5
# The significance level at which two tables name their states differently. It is higher for two
# standard binary codings, such as 0/1 and 1/2, which seldom come from one three-state variable.
_VOCABULARY_LEVEL = 1e-6
_BINARY_CODING_LEVEL = 0.05
# A missing-value code is farther from the states than this many times their range. A smaller gap
# is common where a small table lacks some states of a scale.
_MIN_CODE_GAP_RATIO = 2

_RANGE_LABEL_PATTERN = re.compile(r"[<>≤≥=\s]*-?\d")  # "3+" or "<5", a state among numbers
_PLUS_SIGN_PATTERN = re.compile(r"[-/]*\+[-+/]*|1\+")  # a positive grade: "+", "+/-" or "1+"
_IGNORED_PUNCTUATION_PATTERN = re.compile(r"[.,;]+$|[\x00-\x1f]")  # unlike "+" or "<" in a name

_DECLARATION_ADVICE = "If it is a state, make the column categorical."


def find_discrete_states(column: ValueCounts) -> States:
    """Return the observed states of `column`, each in its most frequent spelling.

    They are in the order of the categories if it is categorical, and otherwise sorted.
    """
    if has_case_sensitive_states(column):
        states = tuple(column.observed_counts)
        return states if column.is_categorical else tuple(sorted(states, key=to_stripped_text))
    states = merge_spellings(column.observed_counts.items())
    if len(states) <= 2:
        return find_states(column) or states
    return states if column.is_categorical else order_states(states)


def has_case_sensitive_states(column: ValueCounts) -> bool:
    """Return whether `column` has over two values that differ only in case, as genotypes do."""
    if len(column.values) <= 2 or set(column.types) != {str}:
        return False
    spellings = set(map(to_stripped_text, column.observed_counts))
    if len(spellings) <= 2 or len({spelling.casefold() for spelling in spellings}) > 1:
        return False
    return get_canonical_state(min(spellings)) is None


def describe_non_discrete_column(name: Hashable, column: ValueCounts) -> ColumnProblem | None:
    """Describe `column` if it is continuous or an identifier, and otherwise return None."""
    if len(column.values) <= _MAX_UNCHECKED_VALUE_COUNT:
        return None
    value_counts = column.observed_counts
    if len(value_counts) <= _MAX_UNCHECKED_VALUE_COUNT:
        return None
    row_count = value_counts.total()
    quantity = f"{len(value_counts):,} different values in {format_count(row_count, 'row')}"
    if any(map(_is_fractional, value_counts)):
        return ColumnProblem(
            f"column {name!r} is continuous: it has {quantity}, which are not all integers.",
            "Discretize it, for example with pd.qcut, or drop the column.",
        )
    if column.counts.count(1) > _MAX_UNIQUE_PROPORTION * row_count:
        return ColumnProblem(
            f"column {name!r} is an identifier or a measurement: it has {quantity}.",
            "Drop the column, or group its values.",
        )
    return None


def find_missing_markers(values: Sequence[Any]) -> list[Any]:
    """Return the missing-value markers among a column's distinct `values`.

    A dash is one beside two or more other values, unless it is part of a scale such as -/+/++.
    """
    markers = list(filter(is_missing_marker, values))
    texts = {value: str(normalize_value(value)) for value in values if value not in markers}
    dashes = [value for value, text in texts.items() if set(text) == {"-"}]
    has_plus_sign = any(map(_PLUS_SIGN_PATTERN.fullmatch, texts.values()))
    is_dash_state = has_plus_sign or len(texts) - len(dashes) < 2
    return markers if is_dash_state else markers + dashes


def describe_duplicate_category(name: Hashable, categories: States) -> ColumnProblem | None:
    """Describe two `categories` that are spellings of one value, or return None.

    They are not merged, because that would overwrite observed cells if they are distinct states.
    """
    is_case_sensitive = has_case_sensitive_states(create_value_counts(categories))
    get_key = to_stripped_text if is_case_sensitive else normalize_value
    category_by_key: dict[Any, Any] = {}
    for category in categories:
        first = category_by_key.setdefault(get_key(category), category)
        if first is not category:
            return ColumnProblem(
                f"column {name!r} has the categories {first!r} and {category!r}, which differ "
                "only in letter case, spaces or number format.",
                "Keep one spelling among the categories, or list the distinct states in "
                "states={column: (...)}.",
            )
    return None


def describe_stray_value(
    name: Hashable, column: ValueCounts, states: States
) -> ColumnProblem | None:
    """Describe a missing-value code or a misspelling among `states`, or return None."""
    if markers := find_missing_markers(states):
        marker = markers[0]
        advice = (
            f'If "{to_stripped_text(marker)}" marks missing values, read the file with '
            f'na_values="{to_stripped_text(marker)}". If it is a state, rename it or pass states=.'
        )
        return describe_non_binary_column(name, column)._replace(advice=advice)
    if len(states) < 2 or column.is_categorical:
        return None
    value_counts = column.observed_counts
    code = _find_numeric_code(states)
    if code is None:
        code = _find_only_non_numeric_state(states, value_counts)
    misspelling = None
    if len(states) > 2:
        misspelling = _find_typographic_variant(states) or _find_misspelling(states, value_counts)
    if code is not None:
        suspicion = f"{code!r} may be a missing-value code"
        advice = f"If a code marks missing values, replace it with None. {_DECLARATION_ADVICE}"
    elif misspelling is not None:
        suspicion = "{!r} may be another spelling of {!r}".format(*misspelling)
        advice = f"If a value is misspelled, correct it. {_DECLARATION_ADVICE}"
    else:
        return None
    values = format_value_counts(value_counts)
    return ColumnProblem(f"column {name!r} holds {values}, of which {suspicion}.", advice)


def are_conflicting_vocabularies(
    states: States, first_counts: Sequence[int], second_counts: Sequence[int]
) -> bool:
    """Return whether two tables name a variable's `states` differently, given each one's counts.

    They do if they share no state, or if each has a state that the other lacks by more than chance.
    """
    first_states = tuple(compress(states, first_counts))
    second_states = tuple(compress(states, second_counts))
    if len(states) <= 2 or not first_states or not second_states:
        return False
    if set(first_states).isdisjoint(second_states):
        return True
    are_binary_codings = is_standard_pair(first_states) and is_standard_pair(second_states)
    level = _BINARY_CODING_LEVEL if are_binary_codings else _VOCABULARY_LEVEL
    first_probability = _bound_absence_probability(first_counts, second_counts)
    second_probability = _bound_absence_probability(second_counts, first_counts)
    return max(first_probability, second_probability) < level


def _bound_absence_probability(counts: Sequence[int], other_counts: Sequence[int]) -> float:
    """Bound the probability that chance keeps the most frequent unshared state out of a table.

    Under a random split of the pooled rows, all of that state's rows must go to the table of
    `counts`, and equivalently all of the other table's rows must have other states.
    """
    unshared_counts = [count for count, other in zip(counts, other_counts) if not other]
    count = max(unshared_counts, default=0)
    total = sum(counts)
    other_total = sum(other_counts)
    pooled_total = total + other_total
    return min((total / pooled_total) ** count, (1 - count / pooled_total) ** other_total)


def _is_fractional(value: Any) -> bool:
    number = normalize_value(value)
    return isinstance(number, float) and not number.is_integer()


def _find_numeric_code(states: States) -> Any:
    """Return the state that is a conventional missing-value code, such as -9 or 99, or None.

    That is the only negative number or one whose digits are all 9, if it is far from the other
    states or they are a no/yes pair of words. `states` are sorted.
    """
    numbers = list(map(normalize_value, states))
    if not all(isinstance(number, (int, float)) for number in numbers):
        is_answer_pair = order_canonical_pair(states[1:]) is not None  # numbers precede text
        is_code = isinstance(numbers[0], int) and is_conventional_code(numbers[0])
        return states[0] if is_answer_pair and is_code else None
    if numbers[0] < 0 <= numbers[1] and _is_outlier(numbers[0], numbers[1:]):
        return states[0]
    if (
        numbers[-1] > 0
        and is_conventional_code(numbers[-1])
        and _is_outlier(numbers[-1], numbers[:-1])
    ):
        return states[-1]
    return None


def _is_outlier(number: float, others: list[float]) -> bool:
    gap = min(abs(number - other) for other in others)
    return gap > _MIN_CODE_GAP_RATIO * max(max(others) - min(others), 1)


def _find_only_non_numeric_state(states: States, value_counts: Counter[Any]) -> Any:
    """Return the state of the only row of a numeric column that is not a finite number, or None.

    Typically it is a spreadsheet error, or a row of units below the header.
    """
    if len(states) <= 2 or value_counts.total() <= _MAX_UNCHECKED_VALUE_COUNT:
        return None
    non_numbers = [state for state in states if not _is_number_or_range(state)]
    is_single_row = len(non_numbers) == 1 and value_counts[non_numbers[0]] == 1
    return non_numbers[0] if is_single_row else None


def _is_number_or_range(value: Any) -> bool:
    key = normalize_value(value)
    if isinstance(key, float):
        return math.isfinite(key)
    return bool(_RANGE_LABEL_PATTERN.match(key)) if isinstance(key, str) else True


def _find_typographic_variant(states: States) -> tuple[Any, Any] | None:
    """Return two `states` that differ only in final punctuation or in character width, or None."""
    text_by_key: dict[str, str] = {}
    for text in (state for state in states if isinstance(state, str)):
        # Case is kept, since states that differ in it have already been merged or accepted.
        key = _IGNORED_PUNCTUATION_PATTERN.sub("", unicodedata.normalize("NFKC", text).strip())
        if text_by_key.setdefault(key, text) != text:
            return text, text_by_key[key]
    return None


def _find_misspelling(states: States, value_counts: Counter[Any]) -> tuple[Any, Any] | None:
    """Return a variant spelling and its state, if `states` are a no/yes pair and such variants."""
    if len(states) > _MAX_UNCHECKED_VALUE_COUNT:
        return None
    if not any(isinstance(normalize_value(state), str) for state in states):
        return None  # -1, 0 and 1 are three states
    mode, *other_states = sorted(states, key=value_counts.__getitem__, reverse=True)
    pairs = (order_canonical_pair((mode, state)) for state in other_states)
    pair = next(filter(None, pairs), None)
    if pair is None:
        return None
    matches = [(state, _match_spelling(state, pair)) for state in states if state not in pair]
    return matches[0] if all(match is not None for _, match in matches) else None


def _match_spelling(value: Any, pair: States) -> Any:
    """Return the state of the no/yes `pair` of which `value` is a variant spelling, or None."""
    state_index = get_canonical_state(value)
    if state_index is not None:
        return pair[state_index]
    text = str(normalize_value(value))
    for state in pair:
        state_text = to_stripped_text(state).casefold()
        has_same_letters = set(text) == set(state_text)  # transposed or repeated letters
        is_truncated = state_text.startswith(text)
        if has_same_letters or is_truncated or find_similar_name([text], [state_text]):
            return state
    return None
