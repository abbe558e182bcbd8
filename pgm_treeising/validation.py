"""Validation of scalar arguments and of optional dependencies.

Each validator takes the parameter's `name` for its error message, and raises ValueError.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral, Real

import numpy as np


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Wrap the import of an optional dependency, adding how to install `extra` to its error."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this feature requires {error.name or extra}, which comes with the {extra!r} extra. "
            f'In a clone of pgm_treeising, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error


def validate_integer(name: str, value: object, minimum: int) -> int:
    """Return `value` as an int of at least `minimum`. An integral float such as 1e4 is valid."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, not {value!r}.")
    return int(value)


def validate_range(name: str, value: object, low: float, high: float) -> float:
    """Return `value` as a float in the open interval (`low`, `high`)."""
    if not isinstance(value, Real) or not low < float(value) < high:
        raise ValueError(f"{name} must lie in ({low:.4g}, {high:.4g}), not {value!r}.")
    return float(value)


def validate_positive(name: str, value: object) -> float:
    """Return `value` as a positive float, which may be infinite."""
    if not isinstance(value, Real) or not float(value) > 0:
        raise ValueError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def validate_bool(name: str, value: object) -> bool:
    """Return `value` as a bool. Only Python and NumPy booleans are valid."""
    if not isinstance(value, (bool, np.bool_)):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)
