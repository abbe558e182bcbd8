"""Normalization of values, and the order (negative, positive) of a variable's two states.

docs/tables.md states the rules for users.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from enum import Enum
from functools import lru_cache
from numbers import Number, Real
from typing import Any

import numpy as np
import pandas as pd

States = tuple[Any, ...]  # (negative, positive); longer only for a general network's variable

CANONICAL_STATE_PAIRS = ((0, 1), (-1, 1), ("no", "yes"), ("n", "y"), ("f", "t"))
_CANONICAL_STATE_INDICES = {
    value: state_index for pair in CANONICAL_STATE_PAIRS for state_index, value in enumerate(pair)
}
# "negative/positive". A word counts only beside its partner, because its meaning can depend on the
# language: "tak" is yes in Polish and no in Malay, and "ne" is no in Czech and yes in Korean.
_WORD_PAIR_TABLE = """
    absent/present  negative/positive  neg/pos  off/on  disagree/agree  fail/pass  failure/success
    nein/ja  nee/ja  nej/ja  nei/ja  non/oui  no/sí  no/sì  no/si  não/sim  nao/sim  nie/tak  ne/ano
    ne/da  nu/da  nem/igen  ei/kyllä  hayır/evet  hayir/evet  tidak/ya  нет/да  ні/так  όχι/ναι
    否/是  いいえ/はい  아니요/예  아니요/네  لا/نعم  नहीं/हाँ  n/j  n/o  n/s
    falsch/wahr  faux/vrai  falso/verdadero  falso/verdadeiro  falso/vero  onwaar/waar
"""
_WORD_PAIRS = {tuple(pair.split("/")) for pair in _WORD_PAIR_TABLE.split()}
_CODE_PATTERN = r"[+-]?\d+(?:\.\d+)?"
_NUMBERED_LABEL_PATTERNS = [
    # The code comes first, as in "(2) no" and "b) no".
    re.compile(rf"[(\[]?(?:{_CODE_PATTERN}|[a-z](?=[.)\]]))[-.,:=_)\] ]+(?P<word>\D.*)"),
    # The code comes last, as in "no (2)".
    re.compile(rf"(?P<word>\D.*?)[-,:=_(\[ ]+{_CODE_PATTERN}[)\]]?"),
]
_BOOLEAN_WORDS = ("false", "true")
_BOOLEAN_WORD_VALUES = {word: value for value, word in enumerate(_BOOLEAN_WORDS)}
_MISSING_MARKERS = {"", "?", ".", "na", "n/a", "#n/a", "<na>", "nan", "null"}
_NUMBER_PATTERN = re.compile(r"[+-]?\d{1,15}(\.\d*)?")  # a float holds 15 digits exactly
_NEGATION_PATTERNS = [
    re.compile(rf"\b{prefix} ?") for prefix in ("not", "no", "non", "un", "in", "im", "dis")
]
_TEXT_CACHE_SIZE = 256  # most columns of a table hold the same few words


class UnobservedState(Enum):
    """Placeholder for a negative or positive state that the rows read so far do not determine."""

    NEGATIVE = 0
    POSITIVE = 1


def to_python_scalar(value: Any) -> Any:
    """Return a NumPy number, boolean or string as a built-in, and any other value unchanged."""
    is_numpy_scalar = isinstance(value, (np.number, np.bool_, np.character))
    return value.item() if is_numpy_scalar and not isinstance(value, np.timedelta64) else value


def to_python_scalars(values: Iterable[Any]) -> tuple[Any, ...]:
    """Apply `to_python_scalar` to each value, with a fast path for built-in ints and strings."""
    values = tuple(values)
    return values if set(map(type, values)) <= {int, str} else tuple(map(to_python_scalar, values))


def convert_integral_float(value: Any) -> Any:
    """Return an integral float as an int, since a missing value turns 0 and 1 into 0.0 and 1.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def to_stripped_text(value: Any) -> str:
    """Return `value` as NFC-normalized text without surrounding whitespace."""
    text = value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)
    return unicodedata.normalize("NFC", text).strip()


def normalize_value(value: Any) -> Any:
    """Return a key that is equal for all spellings of a value.

    For example, " Yes" becomes "yes", and "TRUE", "1" and Decimal(1) become 1.
    """
    if isinstance(value, (str, bytes)):
        text = _fold_text(value)
        if _NUMBER_PATTERN.fullmatch(text):
            return convert_integral_float(float(text))
        return _BOOLEAN_WORD_VALUES.get(text, text)
    if isinstance(value, (int, float, np.timedelta64)) or not isinstance(value, Number):
        return value
    return _normalize_number(value)


def is_boolean_value(value: Any) -> bool:
    """Return whether `value` is a boolean, or the text "true" or "false" in any case."""
    if isinstance(value, (str, bytes)):
        return to_stripped_text(value).casefold() in _BOOLEAN_WORDS
    return isinstance(value, (bool, np.bool_))


def is_missing(value: Any) -> bool:
    """Return whether `value` is a missing scalar: None, NaN, NaT, pd.NA or np.ma.masked."""
    return value is np.ma.masked or pd.isna(value) is True


def is_missing_marker(value: Any) -> bool:
    """Return whether `value` is text that commonly marks a missing value, such as "?" or "NA"."""
    return normalize_value(value) in _MISSING_MARKERS


def get_canonical_state(value: Any) -> int | None:
    """Return the index of `value` in `CANONICAL_STATE_PAIRS`: 0 for "no", 1 for "yes", or None."""
    return _CANONICAL_STATE_INDICES.get(normalize_value(strip_numbering(value)))


def strip_numbering(value: Any) -> Any:
    """Return the case-folded text of a numbered label such as "1 - Yes", or else `value`."""
    if not isinstance(value, (str, bytes)):
        return value
    return _find_label_text(value) or value


def find_state_index(value: Any, states: States) -> int | None:
    """Return the index of the state that equals `value`, exactly or else after normalization.

    Return None unless exactly one state matches.
    """
    if not isinstance(value, Hashable):
        return None
    candidates = list(enumerate(states))
    # True equals 1, but in a coding such as (1, 2) it could mean either state.
    if is_boolean_value(value) and not order_canonical_pair(states):
        candidates = [(index, state) for index, state in candidates if is_boolean_value(state)]
    # Set membership compares hashes first, so it avoids an `==` that does not return a bool.
    matches = [index for index, state in candidates if state in {value}]
    if not matches:
        keys = {normalize_value(value)}
        matches = [index for index, state in candidates if normalize_value(state) in keys]
    return matches[0] if len(matches) == 1 else None


def find_state_indices(values: Sequence[Any], states: States) -> list[int | None]:
    """Return `find_state_index` of each value, in constant time for one that equals a state."""
    index_by_state = {(type(state), state): index for index, state in enumerate(states)}
    indices = (index_by_state.get((type(value), value)) for value in values)
    return [
        find_state_index(value, states) if index is None else index
        for value, index in zip(values, indices)
    ]


def order_canonical_pair(values: Sequence[Any]) -> States | None:
    """Return `values` as (negative, positive) if they are a recognized no/yes pair, else None."""
    if len(values) != 2:
        return None
    are_words = all(isinstance(value, (str, bytes)) for value in values)
    for negative, positive in (values, values[::-1]):
        is_canonical = get_canonical_state(negative) == 0 and get_canonical_state(positive) == 1
        if is_canonical or (are_words and _are_opposite_words(negative, positive)):
            return negative, positive
    return None


def order_states(values: Sequence[Any]) -> States:
    """Return `values` in default order: as a no/yes pair, or else sorted, numbers before text."""
    return order_canonical_pair(values) or tuple(sorted(values, key=_get_sort_key))


def infer_constant_states(value: Any, pair_counts: Counter[States]) -> States | None:
    """Return the two states of a column that holds only `value`, or None if they are unknown.

    The result is the most frequent pair that contains `value`, or else a canonical pair that does.
    `pair_counts` gives the number of the table's other columns that have each pair.
    """
    normalized = normalize_value(value)
    canonical_pairs = [pair for pair in CANONICAL_STATE_PAIRS if normalized in pair]
    votes = Counter(dict.fromkeys(canonical_pairs, 0))  # inserted first, so they win a tie
    if not is_boolean_value(value):
        for pair in sorted(pair_counts, key=repr):
            is_candidate = len(pair) == 2 and not is_boolean_value(pair[1])
            if is_candidate and find_state_index(value, pair) is not None:
                normalized_pair = tuple(map(normalize_value, pair))
                candidate = normalized_pair if normalized_pair in canonical_pairs else pair
                votes[candidate] += pair_counts[pair]
    # In a table with yes/no columns, a single column coded 1/2 does not decide.
    if any(map(_is_canonical_word_pair, pair_counts)):
        votes.subtract([pair for pair in votes if not order_canonical_pair(pair)])
    if not votes:
        return None
    best_pair = max(votes, key=votes.__getitem__)
    is_canonical = best_pair in canonical_pairs
    is_negative = find_state_index(normalized if is_canonical else value, best_pair) == 0
    other_state = best_pair[1] if is_negative else best_pair[0]
    if is_canonical:
        other_state = _match_case_and_type(other_state, value)
    return (value, other_state) if is_negative else (other_state, value)


def complete_states(guessed: States, known: States) -> States:
    """Return the `known` pair, ordered so that its indices agree with those of `guessed`.

    `guessed` was inferred from rows in which at most one state occurred. It is returned unchanged
    if it matches both known states, and so needs no completion, or neither, and so conflicts.
    """
    if guessed == known or len(guessed) != 2 or len(known) != 2:
        return guessed
    negative_index = find_state_index(guessed[0], known)
    positive_index = find_state_index(guessed[1], known)
    has_one_match = (negative_index is None) != (positive_index is None)
    if not has_one_match and guessed != tuple(UnobservedState):
        return guessed
    is_flipped = negative_index == 1 or positive_index == 0
    return known[::-1] if is_flipped else known


@lru_cache(maxsize=_TEXT_CACHE_SIZE, typed=True)
def _fold_text(value: str | bytes) -> str:
    """Return the stripped, case-folded text, with ASCII hyphens and spaces."""
    text = to_stripped_text(value).casefold()
    text = re.sub("[\u2010-\u2015\u2212]", "-", text)  # typographic dashes and the minus sign
    return re.sub(r"\s", " ", text)


@lru_cache(maxsize=_TEXT_CACHE_SIZE, typed=True)
def _find_label_text(label: str | bytes) -> str | None:
    """Return the folded text of a numbered label without its code, or None if it has no code."""
    text = _fold_text(label)
    if _NUMBER_PATTERN.fullmatch(text):
        return None
    matches = (pattern.fullmatch(text) for pattern in _NUMBERED_LABEL_PATTERNS)
    return next((match["word"] for match in matches if match), None)


def _normalize_number(number: Any) -> Any:
    """Return a Decimal, Fraction, complex or NumPy number as an int or a float, if it is real."""
    if number.imag:
        return number
    is_integer = float(number.real).is_integer() and int(number.real) == number.real
    return int(number.real) if is_integer else float(number.real)


def _get_sort_key(value: Any) -> tuple[bool, Any]:
    key = normalize_value(value)
    return (False, key) if isinstance(key, (int, float)) else (True, str(key))


def _is_canonical_word_pair(pair: States) -> bool:
    """Return whether `pair` is a no/yes pair of words, as opposed to numbers or booleans."""
    return order_canonical_pair(pair) is not None and not isinstance(normalize_value(pair[1]), Real)


@lru_cache(maxsize=_TEXT_CACHE_SIZE, typed=True)
def _are_opposite_words(negative: str | bytes, positive: str | bytes) -> bool:
    """Return whether two labels are a listed pair of words, or a word and its negation."""
    words = tuple(_fold_text(strip_numbering(label)) for label in (negative, positive))
    return words in _WORD_PAIRS or _is_negation(negative, positive) or _is_negation(*words)


def _is_negation(negative: str | bytes, positive: str | bytes) -> bool:
    """Return whether the labels differ as "Not detected" and "Detected", or "HER2-" and "HER2+"."""
    negative = _fold_text(negative)
    positive = _fold_text(positive)
    if negative != positive and negative.replace("-", "+") == positive.replace("-", "+"):
        return negative.count("+") < positive.count("+")
    negative = re.sub("[-_ ]+", " ", negative)
    positive = re.sub("[-_ ]+", " ", positive)
    return any(
        negative[: match.start()] + negative[match.end() :] == positive
        for pattern in _NEGATION_PATTERNS
        for match in pattern.finditer(negative)
    )


def _match_case_and_type(state: Any, observed_value: Any) -> Any:
    """Return `state`, of a canonical pair, in the type and letter case of `observed_value`."""
    if not isinstance(observed_value, (str, bytes)):
        return bool(state) if isinstance(observed_value, bool) else state
    observed_text = to_stripped_text(observed_value)
    text = _BOOLEAN_WORDS[state] if is_boolean_value(observed_value) else str(state)
    if observed_text.isupper():
        text = text.upper()
    elif observed_text.istitle():
        text = text.title()
    return text.encode() if isinstance(observed_value, bytes) else text
