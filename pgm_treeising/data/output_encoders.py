"""Selection of the NumPy or pandas dtype in which a variable's states are written."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..labels.states import States, find_state_index
from ..labels.variables import convert_state_to_number
from .arrow_arrays import is_dictionary_dtype

_ARROW_STRING_TYPES = ("string", "large_string", "string_view")
_MAX_ITEM_SIZE = 8  # bytes; values are copied as unsigned integers, so longdouble is excluded


class OutputEncoder(NamedTuple):
    """The output format of one variable.

    Attributes
    ----------
    state_values : ndarray of shape (state_count,)
        The number that is written for each state: the state itself, or a code.
    convert : callable or None
        Converts an array of those numbers to the output column. None keeps the array.
    """

    state_values: np.ndarray
    convert: Callable[[np.ndarray], Any] | None = None

    def build_column(self, numbers: np.ndarray) -> Any:
        """Return the output column for `numbers`, which are entries of `state_values`."""
        return self.convert(numbers) if self.convert else numbers


def build_state_codes(states: States) -> np.ndarray:
    """Return the indices of `states`, in the smallest signed integer dtype."""
    return np.arange(len(states), dtype=np.min_scalar_type(-len(states)))


def get_pandas_encoder(dtype: Any, states: States) -> OutputEncoder:
    """Return an encoder to `dtype` if it can represent `states`, else to the default dtype."""
    # Unordered categorical dtypes are equal whatever their order, so they cannot be cache keys.
    if type(dtype) is pd.CategoricalDtype:
        return _create_categorical_encoder(states, dtype)
    return _create_encoder(dtype, *states)


def find_category_codes(categories: list[Any], states: States) -> list[int]:
    """Return each state's index in `categories`, or an empty list if any state is absent."""
    code_by_state = {
        find_state_index(category, states): code for code, category in enumerate(categories)
    }
    for state_index, state in enumerate(states):
        if state in categories:  # an exact match has priority over an equivalent spelling
            code_by_state[state_index] = categories.index(state)
    state_indices = range(len(states))
    if not code_by_state.keys() >= set(state_indices):
        return []
    return [code_by_state[state_index] for state_index in state_indices]


@lru_cache(typed=True)  # most columns have the same dtype and states
def _create_encoder(dtype: Any, *states: Any) -> OutputEncoder:
    """Return the result of `get_pandas_encoder` for a `dtype` that is not categorical."""
    numeric_encoder = _create_numeric_encoder(dtype, states)
    if numeric_encoder is not None:
        return numeric_encoder
    if is_dictionary_dtype(dtype):
        with suppress(TypeError, ValueError, NotImplementedError):  # the value type may not fit
            return _create_dictionary_encoder(states, dtype)
    if dtype == np.dtype(object):
        objects = np.fromiter(states, object)
        return OutputEncoder(
            build_state_codes(states),
            lambda codes: pd.Series(objects.take(codes), dtype=object, copy=False),
        )
    if all(type(state) is str for state in states):
        if isinstance(dtype, pd.StringDtype):
            return OutputEncoder(build_state_codes(states), pd.array(states, dtype).take)
        if str(getattr(dtype, "pyarrow_dtype", "")) in _ARROW_STRING_TYPES:
            strings = pd.array(states, "large_string[pyarrow]")  # string views do not support take
            return OutputEncoder(
                build_state_codes(states), lambda codes: strings.take(codes).astype(dtype)
            )
    return _create_default_encoder(states)


def _create_numeric_encoder(dtype: Any, states: States) -> OutputEncoder | None:
    """Return an encoder to `dtype`, or None unless it is numeric and can represent all states."""
    storage_dtype = getattr(dtype, "numpy_dtype", dtype)
    if not isinstance(storage_dtype, np.dtype):
        return None
    if storage_dtype.kind not in "biuf" or storage_dtype.itemsize > _MAX_ITEM_SIZE:
        return None
    native_dtype = storage_dtype.newbyteorder("=")
    numbers = [convert_state_to_number(states, index, native_dtype) for index in range(len(states))]
    if None in numbers:
        return None
    convert = None if dtype is storage_dtype else partial(pd.array, dtype=dtype, copy=False)
    return OutputEncoder(np.array(numbers, native_dtype), convert)


def _create_dictionary_encoder(states: States, dtype: pd.ArrowDtype) -> OutputEncoder:
    """Return an encoder to an Arrow dictionary `dtype`, whose dictionary is `states`."""
    import pyarrow as pa

    arrow_type = dtype.pyarrow_dtype
    dictionary = pa.array(states, arrow_type.value_type)
    codes = pa.array(range(len(states)), arrow_type.index_type)
    state_array = pa.DictionaryArray.from_arrays(codes, dictionary, ordered=arrow_type.ordered)
    return OutputEncoder(build_state_codes(states), pd.arrays.ArrowExtensionArray(state_array).take)


def _create_default_encoder(states: States) -> OutputEncoder:
    """Return an encoder to bool, float64, int8 or int64 if one fits, else to a categorical."""
    state_types = set(map(type, states))
    if state_types in ({bool}, {float}):
        return OutputEncoder(np.array(states))
    if state_types == {int}:
        max_magnitude = max(map(abs, states))
        for dtype in (np.int8, np.int64):
            if max_magnitude <= np.iinfo(dtype).max:
                return OutputEncoder(np.array(states, dtype))
    return _create_categorical_encoder(states, None)


def _create_categorical_encoder(states: States, dtype: pd.CategoricalDtype | None) -> OutputEncoder:
    """Return an encoder to `dtype` if its categories include `states`, else to new categories."""
    categories = [] if dtype is None else dtype.categories.tolist()
    codes = find_category_codes(categories, states)
    if not codes:
        codes = list(range(len(states)))
        is_ordered = dtype is not None and dtype.ordered
        dtype = pd.CategoricalDtype(pd.Index(states, tupleize_cols=False), is_ordered)
    code_dtype = np.min_scalar_type(-len(categories) - len(states))
    convert = partial(pd.Categorical.from_codes, dtype=dtype, validate=False)
    return OutputEncoder(np.array(codes, code_dtype), convert)
