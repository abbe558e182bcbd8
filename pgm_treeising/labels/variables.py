"""`Labels`: the mapping between the names of variables and states and their indices."""

import difflib
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.bit_planes import ALL_BITS, NO_BITS
from ..formatting import format_count, format_list
from .states import (
    States,
    complete_states,
    convert_integral_float,
    find_state_index,
    is_missing,
    normalize_value,
    to_python_scalar,
)

_MAX_SUGGESTION_CANDIDATES = 5000  # bounds the time that difflib spends on an error message
_MAX_LISTED_MISMATCHES = 5  # keeps an error within a few lines
_MIN_FUZZY_NAME_LENGTH = 4  # shorter names that differ by one letter are usually distinct


class Labels:
    """The names of the variables 0, ..., p − 1, and the names of each variable's states."""

    def __init__(self, variables: Iterable[Hashable], states: Iterable[States]) -> None:
        self.variables = tuple(variables)
        self.states = tuple(states)
        self._numeric_states_cache: dict[np.dtype, tuple[np.ndarray, np.ndarray]] = {}

    def __len__(self) -> int:
        return len(self.variables)

    def __eq__(self, other: Any) -> bool:
        return self.variables == other.variables and self.states == other.states

    def __reduce__(self) -> tuple[Any, ...]:
        return Labels, (self.variables, self.states)  # without the caches

    @cached_property
    def variable_indices(self) -> dict[Hashable, int]:
        """The index of each variable, by name."""
        return dict(zip(self.variables, range(len(self))))

    @cached_property
    def cardinalities(self) -> list[int]:
        """The number of states of each variable."""
        return list(map(len, self.states))

    @cached_property
    def unique_state_pairs(self) -> tuple[list[States], np.ndarray]:
        """The distinct state pairs, and for each variable the index of its pair among them."""
        index_by_pair: dict[States, int] = {}
        pair_indices = [index_by_pair.setdefault(pair, len(index_by_pair)) for pair in self.states]
        return list(index_by_pair), np.array(pair_indices)

    @property
    def axis(self) -> pd.Index:
        """The variables as a pandas index. It is a copy, so each result can be renamed."""
        return self._axis.copy()

    @cached_property
    def _axis(self) -> pd.Index:
        """A MultiIndex if it preserves the names, as equal-length tuples; else a flat index."""
        names: tuple[Any, ...] = self.variables
        name_types = set(map(type, names))
        if name_types == {tuple} and set(map(len, names)) == {len(names[0])} and names[0]:
            multi_index = pd.Index(names)
            if tuple(multi_index) == names:
                return multi_index
        dtype = None if name_types in ({int}, {str}) else object
        return pd.Index(list(names), dtype=dtype, tupleize_cols=False)

    def get_index(self, variable: Hashable) -> int:
        """Return the index of `variable`, or raise a ValueError that suggests a similar name."""
        if isinstance(variable, Hashable) and variable in self.variable_indices:
            return self.variable_indices[variable]
        candidates = self.variables[:_MAX_SUGGESTION_CANDIDATES]
        name_by_text = {str(name).casefold(): name for name in candidates}
        matches = difflib.get_close_matches(str(variable).strip().casefold(), name_by_text, n=1)
        suggestion = f" Did you mean {name_by_text[matches[0]]!r}?" if matches else ""
        raise ValueError(
            f"unknown variable {variable!r}; the variables are "
            f"{format_list(self.variables)}.{suggestion}"
        )

    def get_indices(self, variables: Any) -> np.ndarray:
        """Return the indices of `variables`, which is one name or an iterable of distinct names."""
        is_scalar = isinstance(variables, str) or not isinstance(variables, Iterable)
        is_tuple_name = isinstance(variables, tuple) and variables in self.variable_indices
        names = [variables] if is_scalar or is_tuple_name else list(variables)
        if tuple(names) == self.variables:
            return np.arange(len(self))
        indices = np.array([self.get_index(name) for name in names], np.int64)
        require_distinct(names, "variable")
        return indices

    def get_nonempty_indices(self, variables: Any) -> np.ndarray:
        """Return `get_indices(variables)`, or raise ValueError if that is empty."""
        indices = self.get_indices(variables)
        if not len(indices):
            raise ValueError("at least one variable is needed, and none was given.")
        return indices

    def get_names(self, indices: Iterable[int]) -> tuple[Hashable, ...]:
        """Return the names of the variables at `indices`."""
        return tuple(self.variables[index] for index in indices)

    def get_state_index(self, variable_index: int, value: Any) -> int:
        """Return the index of `value` among a variable's states, or raise ValueError."""
        states = self.states[variable_index]
        state_index = find_state_index(value, states)
        if state_index is None:
            raise ValueError(
                f"{to_python_scalar(value)!r} is not a state of "
                f"{self.variables[variable_index]!r}; its states are {format_list(states)}."
            )
        return state_index

    def select_variables(self, indices: Iterable[int]) -> Labels:
        """Return the labels of the variables at `indices`, in that order."""
        indices = list(indices)
        return Labels(self.get_names(indices), (self.states[index] for index in indices))

    def rename_variables(self, variables: Mapping[Hashable, Hashable], states: Any) -> Labels:
        """Return labels with `variables` renamed as {old: new}, and with `states` replaced.

        `states` is a ``states=`` argument. If it is a mapping, its keys are the new names if all
        of them can be, and otherwise the old names.
        """
        if not isinstance(variables, Mapping):
            raise TypeError(f"variables must be {{old: new}}, not {type(variables).__name__}.")
        self.get_indices(list(variables))  # rejects unknown variables
        names = [to_python_scalar(variables.get(name, name)) for name in self.variables]
        require_distinct(names, "variable")
        if isinstance(states, Mapping) and not states.keys() <= set(names):
            states = {variables.get(name, name): pair for name, pair in states.items()}
        declared_states = read_declared_states(states, names)
        return Labels(names, (new or old for new, old in zip(declared_states, self.states)))

    def get_numeric_states(self, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
        """Return the numbers that represent the states in a column of `dtype`.

        Returns
        -------
        values : ndarray of shape (2, p)
            The number for each state of each variable, or 0 if there is none.
        masks : ndarray of shape (2, p)
            `ALL_BITS` where the state has a number, and `NO_BITS` elsewhere.
        """
        if dtype not in self._numeric_states_cache:
            pairs, pair_indices = self.unique_state_pairs
            values = np.zeros((2, len(pairs)), dtype)
            masks = np.full((2, len(pairs)), NO_BITS)
            for pair_index, pair in enumerate(pairs):
                for state_index in range(2):
                    number = convert_state_to_number(pair, state_index, dtype)
                    if number is not None:
                        values[state_index, pair_index] = number
                        masks[state_index, pair_index] = ALL_BITS
            values = values.take(pair_indices, axis=1)
            masks = masks.take(pair_indices, axis=1)
            self._numeric_states_cache[dtype] = (values, masks)
        return self._numeric_states_cache[dtype]

    def build_alignment(self, target: Labels) -> Alignment:
        """Return the indices, in these labels, of the variables and states of `target`.

        Raise ValueError if a variable of `target` is unknown or has different states.
        """
        source_indices = self.get_indices(list(target.variables))
        state_orders = []
        mismatches = []
        for index, target_states in zip(source_indices.tolist(), target.states):
            source_states = self.states[index]
            order: list[Any] = list(range(len(target_states)))
            if source_states != target_states:
                order = [find_state_index(state, source_states) for state in target_states]
                state_count = len(source_states)
                if len(order) != state_count or set(order) != set(range(state_count)):
                    name = self.variables[index]
                    mismatches.append(f"{name!r} has {target_states!r} and {source_states!r}")
            state_orders.append(order)
        if mismatches:
            listed = "; ".join(mismatches[:_MAX_LISTED_MISMATCHES])
            omitted_count = len(mismatches) - _MAX_LISTED_MISMATCHES
            suffix = f"; and {omitted_count:,} more" if omitted_count > 0 else ""
            raise ValueError(f"the two have different states: {listed}{suffix}.")
        return Alignment(target, source_indices, state_orders)

    def complete_states(self, known: Labels) -> Labels:
        """Return labels in which the states guessed for constant columns come from `known`."""
        known_states = dict(zip(known.variables, known.states))
        completed_states = [
            complete_states(states, known_states.get(name, states))
            for name, states in zip(self.variables, self.states)
        ]
        return Labels(self.variables, completed_states)


class Alignment(NamedTuple):
    """The indices that reorder arrays from source labels to target labels."""

    labels: Labels  #: the target
    source_indices: np.ndarray  #: the source index of each target variable
    state_orders: list[list[int]]  #: for each target variable, the source index of each state

    @property
    def is_flipped(self) -> np.ndarray:
        """Mask of the binary target variables whose states are reversed in the source."""
        return np.array([order[0] == 1 for order in self.state_orders])


@lru_cache
def convert_state_to_number(pair: States, state_index: int, dtype: np.dtype) -> Any:
    """Return the number that represents ``pair[state_index]`` in a column of `dtype`.

    Return None if the state is not numeric, or if the conversion to `dtype` does not preserve it.
    """
    number = normalize_value(pair[state_index])
    if not isinstance(number, Real):
        return None
    with suppress(OverflowError), np.errstate(all="ignore"):
        converted = dtype.type(number).item()
        return converted if find_state_index(converted, pair) == state_index else None
    return None


def read_declared_states(
    states: Any, variables: Sequence[Hashable], *, allow_multistate: bool = False
) -> list[States | None]:
    """Return the states that a ``states=`` argument declares for each variable, or None for it."""
    if states is None:
        return [None] * len(variables)
    if not isinstance(states, Mapping):
        return [_read_states(states, "states", allow_multistate)] * len(variables)
    labels = Labels(variables, states=())
    declared_states: list[States | None] = [None] * len(variables)
    for name, pair in states.items():
        description = f"the states of {name!r}"
        declared_states[labels.get_index(name)] = _read_states(pair, description, allow_multistate)
    return declared_states


def find_similar_name(
    names: Iterable[Hashable], candidates: Iterable[Hashable]
) -> tuple[Any, Any] | None:
    """Return a name and a candidate that differ only in case, punctuation or one letter, if any."""
    candidate_by_variant = {
        variant: candidate for candidate in candidates for variant in _list_name_variants(candidate)
    }
    if not candidate_by_variant:
        return None
    for name in names:
        for variant in _list_name_variants(name):
            if variant in candidate_by_variant:
                return name, candidate_by_variant[variant]
    return None


def require_distinct(names: Sequence[Hashable], noun: str) -> None:
    """Raise ValueError if `names` has duplicates. `noun` says what they name, such as "column"."""
    if len(set(names)) < len(names):
        duplicates = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"a {noun} name appears more than once: {format_list(duplicates)}.")


def require_same_variables(
    first: Sequence[Hashable], second: Sequence[Hashable], description: str
) -> None:
    """Raise ValueError if `first` and `second` differ as sets. `description` names the two."""
    unshared = set(first) ^ set(second)
    if not unshared:
        return
    differences = []
    for ordinal, variables in (("first", first), ("second", second)):
        names = [name for name in variables if name in unshared]
        if names:
            differences.append(f"only the {ordinal} has {format_list(names)}")
    raise ValueError(f"{description} have different variables: {'; '.join(differences)}.")


def require_two_states(labels: Labels) -> None:
    """Raise ValueError if a variable is not binary."""
    for name, states in zip(labels.variables, labels.states):
        if len(states) != 2:
            raise ValueError(
                f"variable {name!r} has {format_count(len(states), 'state')} "
                f"({format_list(states)}), and a tree Ising model needs two."
            )


def _list_name_variants(name: Hashable) -> list[str]:
    """Return the name without case or punctuation, and that text with each letter deleted.

    Digits are never deleted, since "q1" and "q2" are different variables.
    """
    text = str(convert_integral_float(name)).casefold()
    if isinstance(name, str):
        text = re.sub(r"[\W_]", "", text) or text
    if len(text) < _MIN_FUZZY_NAME_LENGTH:
        return [text]
    letter_indices = [index for index, character in enumerate(text) if character.isalpha()]
    return [text, *(text[:index] + text[index + 1 :] for index in letter_indices)]


def _read_states(pair: Any, description: str, allow_multistate: bool) -> States:
    """Return `pair` as a validated tuple. `description` names it in the error message."""
    is_ordered = isinstance(pair, Iterable) and not isinstance(pair, (str, set, frozenset))
    states = tuple(map(to_python_scalar, pair)) if is_ordered else ()
    if not all(isinstance(state, Hashable) and not is_missing(state) for state in states):
        raise ValueError(
            f"{description} must be two different labels that are hashable and not missing, "
            f"not {pair!r}."
        )
    if allow_multistate and len(states) > 2:
        if len(set(states)) < len(states):
            raise ValueError(f"{description} must be different labels, not {pair!r}.")
    elif len(states) != 2 or len(set(states)) != 2:
        raise ValueError(
            f"{description} must be two different labels in the order (negative, positive), "
            f"not {pair!r}."
        )
    return states
