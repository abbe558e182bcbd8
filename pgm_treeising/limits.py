"""Limits on time and memory, and their validation. docs/limits.md lists them for users."""

import math

from .formatting import format_magnitude
from .validation import validate_positive

MAX_WORK = 1e11  # operations, of about a nanosecond each
MAX_TABLE_SIZE = 2**24  # entries in one table of exact inference: 128 MB
MAX_SEPARATOR_SIZE = 2**22  # separator entries in a junction tree; all pairs then take 1 GB
MAX_ENUMERATED = 2**20  # entries in the joint table of all variables
MAX_ENUMERATED_WITH_ZEROS = 2**14  # lower, as the global Markov check then visits every subset
MAX_PAIRWISE = 30_000  # variables; a p × p matrix of floats is then 7 GB
MAX_PAIRWISE_INCOMPLETE = 10_000  # with missing values, structure search holds three such matrices
MAX_PAIRWISE_REPEATED = 3_000  # for algorithms that visit every pair many times, and for plots
MAX_TOTAL_STATES = 10_000  # in a multi-state structure search; their pair counts are then 800 MB
MAX_TOTAL_FREQUENCY = 2**53  # sum of frequency weights; larger floats skip integers
MAX_RANKED_SUBSETS = 1_000_000  # rows of compare_marginals, each with two Python tuples
MAX_CATEGORIES = 32  # in a categorical column of a mixture; an edge sees only one split of them
MAX_COMPONENTS = 1_024  # in a learned mixture
MAX_FAMILY = 10_000  # models in a Fano family
MAX_FAMILY_TABLES = 10_000_000  # models × variables in a Fano family: 320 MB


class TooMuchWork(ValueError):
    """Raised before a computation whose estimated operation count exceeds its limit.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, local_tv
    >>> model = TreeIsing({("rain", "wet"): 1.0, ("wet", "slip"): 0.5})
    >>> local_tv(model, model, max_work=1)
    Traceback (most recent call last):
    pgm_treeising.limits.TooMuchWork: L^(2) on 3 variables ...
    """


class TooWide(ValueError):
    """Raised before a computation whose table size or variable count exceeds its limit.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing
    >>> TreeIsing({}, variables=range(30)).query(range(30))
    Traceback (most recent call last):
    pgm_treeising.limits.TooWide: exact inference would build a table of 2^30 entries ...
    """


def validate_operation_count(
    operation_count: int, max_work: float, description: str, advice: str
) -> None:
    """Raise `TooMuchWork` if `operation_count` exceeds `max_work`.

    The message starts with the computation's `description` and ends with `advice`.
    """
    if operation_count > validate_positive("max_work", max_work):
        raise TooMuchWork(
            f"{description} needs about {format_magnitude(operation_count)} operations, and the "
            f"limit is {max_work:.0e} (an operation takes about a nanosecond). {advice}"
        )


def validate_table_size(
    entry_count: int,
    limit: int = MAX_TABLE_SIZE,
    advice: str = "Use fewer variables or fewer loops, or work with a table of samples.",
) -> None:
    """Raise `TooWide`, with `advice`, if `entry_count` exceeds `limit`."""
    if entry_count > limit:
        raise TooWide(
            f"exact inference would build a table of 2^{math.log2(entry_count):.0f} entries or "
            f"more, and the limit is 2^{math.log2(limit):.0f}. {advice}"
        )


def validate_variable_count(
    variable_count: int,
    description: str,
    limit: int = MAX_PAIRWISE,
    advice: str = "Choose fewer variables.",
) -> None:
    """Raise `TooWide` if a computation on all pairs has more than `limit` variables.

    The message starts with the computation's `description` and ends with `advice`.
    """
    if variable_count > limit:
        raise TooWide(
            f"{description} works on all {variable_count:,} × {variable_count:,} pairs, and the "
            f"limit is {limit:,} variables. {advice}"
        )
