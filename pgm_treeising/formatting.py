"""Formatting of values for error messages."""

import math
from collections.abc import Iterable

_MAX_FLOAT_MAGNITUDE = 1e300  # safely below the largest float, where format() would overflow


def format_list(items: Iterable[object], max_items: int = 8) -> str:
    """Return the reprs of the first `max_items` items, followed by the count of the rest."""
    items = list(items)
    text = ", ".join(map(repr, items[:max_items]))
    omitted_count = len(items) - max_items
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text


def format_count(count: int, noun: str) -> str:
    """Return `count` with its singular or plural noun, such as "1 row" or "1,000 rows"."""
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"


def format_magnitude(count: int) -> str:
    """Return `count` to two significant digits, or as a power of ten if it overflows a float."""
    if count < _MAX_FLOAT_MAGNITUDE:
        return f"{count:.2g}"
    return f"1e+{math.log10(count):.0f}"
