"""The subsets of variables, and their joint states, on which two distributions differ most."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.distance.table_search import validate_joints_size
from ..data import TableLike, WeightArguments, WeightType
from ..distributions import Distribution
from ..distributions.dispatch import ModelLike, read_distribution_pair
from ..distributions.empirical import EmpiricalOptions
from ..formatting import format_magnitude
from ..limits import MAX_RANKED_SUBSETS, MAX_TABLE_SIZE, MAX_WORK, TooWide
from ..parallel import ParallelExecutor
from ..validation import validate_integer
from .exact_search import rank_subsets

_ENTRIES_PER_BATCH = 1 << 18  # amortizes the overhead of a call, in 2 MB for each array
_TIE_TOLERANCE = 1e-9  # relative; keeps rounding errors from selecting among equal differences


class _StateDifferences(NamedTuple):
    """For each subset, the joint state whose two probabilities differ most."""

    state_indices: np.ndarray  #: (subset_count, k)
    p_probabilities: np.ndarray
    q_probabilities: np.ndarray


def compare_marginals(
    p: ModelLike | TableLike,
    q: ModelLike | TableLike,
    k: int = 2,
    *,
    top: int | None = 20,
    gaps: str | None = None,
    weights: Any = None,
    weight_type: WeightType | None = None,
    max_work: float = MAX_WORK,
    n_jobs: int | None = None,
    show_progress: bool = True,
) -> pd.DataFrame:
    """Return the subsets of k variables on which the marginals of `p` and `q` differ most.

    Parameters
    ----------
    p, q : ModelLike or TableLike
        The distributions, as for `local_tv`.
    k : int, default=2
        The subset size. A value above the number of variables selects all of them.
    top : int or None, default=20
        The maximum number of subsets to return. None returns all of them.
    gaps : {None, "unrelated"}, default=None
        The treatment of missing values, as for `local_tv`. A subset that no row observes is
        omitted.
    weights : array-like, optional
        The weight of each row of the table, as for `moment_match`.
    weight_type : {None, "frequency", "sampling"}, default=None
        The meaning of `weights`, as for `moment_match`.
    max_work : float, default=1e11
        The limit on the estimated operation count of the search, as for `local_tv`.
    n_jobs : int, optional
        The number of threads. None or -1 uses all cores. The result does not depend on it.
    show_progress : bool, default=True
        Whether to show a progress bar during a long computation.

    Returns
    -------
    pandas.DataFrame
        One row for each subset, by decreasing distance. The first is the result of `local_tv`.

        - ``variables``: a tuple of names.
        - ``total_variation``: the distance between the two marginals on them.
        - ``states``: a tuple with a state for each variable. It is the joint state whose
          probabilities differ most, or one such state if there is a tie.
        - ``p_probability``, ``q_probability``: the probabilities of that joint state.

    Raises
    ------
    TooMuchWork
        Before the search starts, if it would exceed `max_work`.
    TooWide
        Before the search starts, if the result would have more than 1,000,000 rows.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, compare_marginals
    >>> couplings = {("a", "b"): 1.0, ("b", "c"): 0.5}
    >>> p = TreeIsing(couplings, states=("no", "yes"))
    >>> q = TreeIsing(couplings, fields={"c": 0.5}, states=("no", "yes"))
    >>> compare_marginals(p, q, k=1, top=2).round(3)
      variables  total_variation states  p_probability  q_probability
    0      (c,)            0.231  (no,)            0.5          0.269
    1      (b,)            0.107  (no,)            0.5          0.393
    """
    k = validate_integer("k", k, 1)
    if top is not None:
        top = validate_integer("top", top, 1)
    executor = ParallelExecutor(n_jobs, show_progress)
    options = EmpiricalOptions.from_arguments(gaps, WeightArguments(weights, weight_type))
    p_distribution, q_distribution = read_distribution_pair(p, q, executor, options)
    labels = p_distribution.labels
    k = min(k, len(labels))
    row_count = _validate_row_count(top, len(labels), k)
    entries_per_prefix = validate_joints_size(labels.cardinalities, k, free_count=1)
    distances, subsets = rank_subsets(
        p_distribution, q_distribution, k, row_count, max_work, executor
    )
    differences = _find_state_differences(
        p_distribution, q_distribution, subsets, entries_per_prefix, executor
    )
    subset_lists = subsets.tolist()
    states = [
        tuple(labels.states[v][index] for v, index in zip(subset, state_indices))
        for subset, state_indices in zip(subset_lists, differences.state_indices.tolist())
    ]
    columns = {
        "variables": np.fromiter(map(labels.get_names, subset_lists), object),
        "total_variation": distances,
        "states": np.fromiter(states, object),
        "p_probability": differences.p_probabilities,
        "q_probability": differences.q_probabilities,
    }
    return pd.DataFrame(columns, copy=False)


def _validate_row_count(top: int | None, variable_count: int, k: int) -> int:
    """Return the number of subsets that `top` selects, or raise `TooWide` above the limit."""
    subset_count = math.comb(variable_count, k)
    row_count = subset_count if top is None else min(top, subset_count)
    if row_count > MAX_RANKED_SUBSETS:
        raise TooWide(
            f"top={top} selects {format_magnitude(row_count)} subsets of {k} out of "
            f"{variable_count:,} variables, and the limit is {MAX_RANKED_SUBSETS:,}. "
            "Lower top or k."
        )
    return row_count


def _find_state_differences(
    p: Distribution,
    q: Distribution,
    subsets: np.ndarray,
    entries_per_prefix: int,
    executor: ParallelExecutor,
) -> _StateDifferences:
    """Return the largest difference on each of `subsets`.

    A subset's prefix is all but its last variable. Conditioning on one prefix gives the joint
    tables of all subsets that have it, in at most `entries_per_prefix` entries.
    """
    order = np.lexsort(subsets.T[::-1])
    sorted_subsets = subsets[order]
    is_new_prefix = np.ones(len(subsets), bool)
    is_new_prefix[1:] = (sorted_subsets[1:, :-1] != sorted_subsets[:-1, :-1]).any(axis=1)
    prefixes_per_batch = 1 + _ENTRIES_PER_BATCH // entries_per_prefix
    batch_starts = is_new_prefix.nonzero()[0][::prefixes_per_batch].tolist()
    batches = [slice(*bounds) for bounds in pairwise([*batch_starts, len(subsets)])]
    differences = _StateDifferences(
        np.empty_like(subsets), np.empty(len(subsets)), np.empty(len(subsets))
    )

    def process_batch(batch: slice) -> None:
        results = _compare_joints(p, q, sorted_subsets[batch], is_new_prefix[batch])
        for column, values in zip(differences, results):
            column[order[batch]] = values

    executor = executor.limit_threads(1 + MAX_TABLE_SIZE // entries_per_prefix)  # bounds the memory
    executor.run(process_batch, batches)
    return differences


def _compare_joints(
    p: Distribution, q: Distribution, subsets: np.ndarray, is_new_prefix: np.ndarray
) -> _StateDifferences:
    """Return the largest difference on each of `subsets`, which are sorted by prefix."""
    cardinalities = np.array(p.labels.cardinalities)
    prefixes = subsets[is_new_prefix, :-1].copy()  # in C order, which the kernels are compiled for
    last_variables = subsets[:, -1]
    start = int(last_variables.min())

    # Stack the subsets' tables, with a row for each state of the last variable and a column for
    # each joint state of the prefix.
    row_counts = cardinalities[last_variables]
    first_rows = row_counts.cumsum() - row_counts
    row_subsets = np.arange(len(subsets)).repeat(row_counts)
    row_states = np.arange(len(row_subsets)) - first_rows[row_subsets]
    row_prefixes = is_new_prefix.cumsum()[row_subsets] - 1
    state_offsets = cardinalities.cumsum() - cardinalities
    free_states = state_offsets[last_variables[row_subsets]] - state_offsets[start] + row_states

    def compute_stacked_tables(distribution: Distribution) -> np.ndarray:
        joints = distribution.compute_joints(prefixes, start, pairs=False)
        tables = np.maximum(joints[row_prefixes, :, 0, free_states], 0.0)
        totals = np.add.reduceat(tables.sum(axis=1), first_rows)
        return tables / totals[row_subsets, None]

    p_tables = compute_stacked_tables(p)
    q_tables = compute_stacked_tables(q)
    differences = abs(p_tables - q_tables)
    max_differences = np.maximum.reduceat(differences.max(axis=1), first_rows)
    is_maximum = differences >= (1 - _TIE_TOLERANCE) * max_differences[row_subsets, None]
    candidate_rows, candidate_columns = is_maximum.nonzero()
    first_candidates = candidate_rows.searchsorted(first_rows)
    rows = candidate_rows[first_candidates]
    columns = candidate_columns[first_candidates]

    state_indices = np.empty_like(subsets)
    state_indices[:, -1] = row_states[rows]
    quotients = columns
    for axis in range(subsets.shape[1] - 1):  # the first variable of a prefix changes fastest
        quotients, state_indices[:, axis] = np.divmod(quotients, cardinalities[subsets[:, axis]])
    return _StateDifferences(state_indices, p_tables[rows, columns], q_tables[rows, columns])
