"""Detection of skip patterns: a column that is never observed under one state of another."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..core.counting.all_pairs import count_all_pairs
from ..core.counting.hypergeometric import compute_log_pmf
from ..data import Samples
from ..data.categorical import TableEncoder
from ..parallel import ParallelExecutor
from .contingency import ContingencyTables
from .state_planes import build_state_planes

_FAMILYWISE_LEVEL = 1e-3  # bounds the probability of a false alarm under MCAR
_STRATIFIED_LEVEL = 0.01  # lenient, as a near copy of the filter column leaves few rows to compare
_MAX_REPORTED_PATTERNS = 8  # keeps the error message readable


class SkipPattern(NamedTuple):
    """A variable that is missing in every row of a stratum: the rows with one state of another."""

    skipped_variable: int
    stratum: int  #: an index into ``state_planes``
    row_count: int  #: the size of the stratum


def validate_no_skip_patterns(
    rows: Samples, encoder: TableEncoder | None, executor: ParallelExecutor
) -> None:
    """Raise a ValueError that names the columns of the skip patterns in unweighted ``rows``."""
    labels = rows.labels if encoder is None else encoder.labels
    state_orders = [(0, 1)] * len(labels) if encoder is None else encoder.state_orders
    cardinalities = np.array(labels.cardinalities)
    patterns = find_skip_patterns(build_state_planes(rows), cardinalities, executor)
    strata = [
        (variable, states[index])
        for variable, states, order in zip(labels.variables, labels.states, state_orders)
        for index in order
    ]
    descriptions = []
    for pattern in islice(patterns, _MAX_REPORTED_PATTERNS):
        filter_variable, state = strata[pattern.stratum]
        descriptions.append(
            f"column {labels.variables[pattern.skipped_variable]!r} is missing in all "
            f"{pattern.row_count:,} rows where column {filter_variable!r} is {state!r}"
        )
    if descriptions:
        raise ValueError(
            f"data has a skip pattern: {'; '.join(descriptions)}. Imputed values there would be "
            "extrapolated from the other rows. Fill the skipped values with the value that the "
            "skip implies, or pass allow_extrapolation=True."
        )


def find_skip_patterns(
    state_planes: np.ndarray, cardinalities: np.ndarray, executor: ParallelExecutor
) -> Iterator[SkipPattern]:
    """Yield the most significant skip pattern of each variable that has one.

    Each stratum in which a variable is never observed gets Fisher's exact test against the other
    states of the same filter variable, with Bonferroni's correction for all such pairs.

    Parameters
    ----------
    state_planes : ndarray of shape (cardinalities.sum(), word_count)
        The bit mask of the rows in each state of each variable, ordered by variable.
    cardinalities : ndarray of shape (variable_count,)
    executor : ParallelExecutor
    """
    first_strata = cardinalities.cumsum() - cardinalities
    observed_planes = np.bitwise_or.reduceat(state_planes, first_strata)
    observed_totals = _count_rows(observed_planes)
    row_count = _count_rows(np.bitwise_or.reduce(observed_planes))
    incomplete = np.flatnonzero(observed_totals < row_count)
    if not len(incomplete):
        return
    planes = np.concatenate([observed_planes[incomplete], state_planes])
    observed_counts = count_all_pairs(planes, None, executor, len(incomplete))[:, len(incomplete) :]
    stratum_sizes = _count_rows(state_planes)
    filter_sizes = observed_totals.repeat(cardinalities)
    log_level = np.log(_FAMILYWISE_LEVEL / observed_counts.size)

    for variable, counts in zip(incomplete.tolist(), observed_counts):
        candidates = np.flatnonzero(counts == 0)
        filter_counts = np.add.reduceat(counts, first_strata).repeat(cardinalities)
        log_pvalues = _compute_log_pvalue(
            stratum_sizes[candidates], filter_sizes[candidates], filter_counts[candidates]
        )
        significant = candidates[log_pvalues.argsort(kind="stable")]
        significant = significant[: np.count_nonzero(log_pvalues < log_level)]
        # A stratum with all or none of the observed values may be the same skip pattern again.
        is_confounder = (counts > 0) & (counts < observed_totals[variable])
        for stratum in significant.tolist():
            filter_plane = observed_planes[np.searchsorted(first_strata, stratum, "right") - 1]
            masks = [state_planes[stratum], filter_plane, filter_plane & observed_planes[variable]]
            if not _is_confounded(masks, state_planes[is_confounder], log_level):
                yield SkipPattern(variable, stratum, int(stratum_sizes[stratum]))
                break


def _is_confounded(
    masks: list[np.ndarray], confounder_planes: np.ndarray, log_level: float
) -> bool:
    """Return whether the test loses its significance when stratified by some confounder.

    Under MAR, a small stratum inside a large one with a low response rate can have no observed
    value by chance. ``masks`` holds the rows that the arguments of `_compute_log_pvalue` count.

    A confounder that also predicts missingness outside the stratum is no mere copy of the filter,
    so the stratified test must then reach the corrected level ``log_level``.
    """
    inside = [_count_rows(confounder_planes & mask) for mask in masks]
    outside = [_count_rows(mask) - counts for mask, counts in zip(masks, inside)]
    log_pvalues = _compute_log_pvalue(*inside) + _compute_log_pvalue(*outside)
    other_counts = []
    for stratum_size, row_count, observed_count in (inside, outside):
        other_counts += [row_count - stratum_size - observed_count, observed_count]
    deviances = ContingencyTables(*np.array(other_counts, float)).deviance
    is_predictive = deviances / 2 > -log_level  # a χ² tail probability is below exp(−deviance / 2)
    return bool((log_pvalues > np.where(is_predictive, log_level, np.log(_STRATIFIED_LEVEL))).any())


def _compute_log_pvalue(
    stratum_size: np.ndarray, row_count: np.ndarray, observed_count: np.ndarray
) -> np.ndarray:
    """Return log P(none of ``observed_count`` random rows of ``row_count`` is in the stratum)."""
    missing_elsewhere = row_count - stratum_size - observed_count
    tables = [stratum_size, np.zeros_like(stratum_size), missing_elsewhere, observed_count]
    return compute_log_pmf(np.array(tables, float))


def _count_rows(planes: np.ndarray) -> np.ndarray:
    return np.bitwise_count(planes).sum(axis=-1, dtype=np.int64)
