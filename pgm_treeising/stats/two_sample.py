"""A two-sample test: Fisher's exact test on every variable and every pair of variables."""

import math
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..core.counting.hypergeometric import find_smallest_tail
from ..data import TableLike, open_table
from ..distributions.dispatch import read_tables
from ..distributions.empirical import BinaryEmpiricalDistribution, EmpiricalOptions
from ..labels import Labels
from ..learn.contingency import ContingencyTables
from ..learn.pair_counts import PairCounts, read_group_statistics
from ..learn.pair_tables import get_pairs_at_indices, get_upper_triangle, iter_pair_blocks
from ..learn.sufficient_statistics import SufficientStatistics
from ..limits import MAX_PAIRWISE_REPEATED, validate_variable_count
from ..parallel import ParallelExecutor
from .events import PAIR_EVENTS, VARIABLE_EVENT, MultistateEvents


class TwoSampleResult(NamedTuple):
    """The result of `two_sample_test`.

    Parameters
    ----------
    pvalue : float
        The p-value, corrected for multiple testing.
    variables : tuple
        The one or two variables on which the groups differ most significantly.
    event : str
        The states of those variables, such as "plus" or "minus, plus", or "agree" for equal states.
        If either variable is not binary, the states go by their names, such as "high, yes".
    shares : tuple of float
        The proportion of each group's rows in which the event occurs.

    Examples
    --------
    >>> from pgm_treeising import two_sample_test
    >>> two_sample_test([[0]] * 10, [[1]] * 10)
    TwoSampleResult(pvalue=1.08...e-05, variables=(0,), event='plus', shares=(0.0, 1.0))
    """

    pvalue: float
    variables: tuple[Hashable, ...]
    event: str
    shares: tuple[float, float]


_GROUP_NAMES = ("a", "b")


def two_sample_test(
    a: TableLike | PairCounts,
    b: TableLike | PairCounts,
    *,
    states: Any = None,
    n_jobs: int | None = None,
    show_progress: bool = True,
) -> TwoSampleResult:
    """Test the null hypothesis that two groups of independent rows have the same distribution.

    Fisher's exact test is applied to each state of each variable, to each joint state of each
    pair, and to the agreement of each binary pair, with Bonferroni's correction. The family-wise
    error rate is at most the significance level, so a reported pair differs regardless of which
    other pairs do. The test has no power against differences that appear only on three or more
    variables jointly.

    Parameters
    ----------
    a, b : TableLike or PairCounts
        The two groups, on the same variables. Missing values must be missing completely at random.
        The columns of two tables may have any number of states.
    states : sequence or dict, optional
        The states of all variables, or {variable: states}. Two states are in the order (negative,
        positive). By default they are inferred from both groups.
    n_jobs : int, optional
        The number of threads. None or -1 uses all cores.
    show_progress : bool, default=True
        Whether to show a progress bar during a long computation.

    Returns
    -------
    TwoSampleResult
        The p-value, and the event on which the groups differ most significantly.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, two_sample_test
    >>> model = TreeIsing({("a", "b"): 1.0, ("b", "c"): 0.2})
    >>> rows = model.sample(2000, seed=0)
    >>> two_sample_test(rows, model.sample(2000, seed=1)).pvalue > 0.05
    True
    >>> two_sample_test(rows, model.at_temperature(1.5).sample(2000, seed=1)).variables
    ('a', 'b')
    """
    executor = ParallelExecutor(n_jobs, show_progress)
    sources = [
        source if isinstance(source, PairCounts) else open_table(source) for source in (a, b)
    ]
    for source in sources:
        variables = source.variables if isinstance(source, PairCounts) else source.columns
        validate_variable_count(len(variables), "two_sample_test", MAX_PAIRWISE_REPEATED)
    labels, counts, describe_event = _count_groups(sources, states, executor)
    tables = np.concatenate(counts)  # each column is a flattened 2 × 2 table
    test_count = 2 * tables.shape[1]  # one for each direction
    index, tail_probability = find_smallest_tail(tables, max_tail=1 / test_count)
    variable_indices, event = describe_event(index)
    table = tables[:, index].reshape(2, 2)
    with np.errstate(invalid="ignore"):  # NaN for a group that never observes these variables
        proportion_a, proportion_b = (table[:, 0] / table.sum(axis=1)).tolist()
    return TwoSampleResult(
        pvalue=min(1.0, test_count * tail_probability),
        variables=labels.get_names(variable_indices),
        event=event,
        shares=(proportion_a, proportion_b),
    )


def _count_groups(
    sources: list[Any], states: Any, executor: ParallelExecutor
) -> tuple[Labels, list[np.ndarray], Callable[[int], tuple[list[int], str]]]:
    """Return the labels, each group's event counts, and a function that describes an event."""
    if any(isinstance(source, PairCounts) for source in sources):
        groups = read_group_statistics(sources, states, executor)
    else:
        options = EmpiricalOptions(allow_missing=True, allow_empty=True)
        distributions: list[Any] = read_tables(sources, states, executor, options)
        labels = distributions[0].labels
        if not isinstance(distributions[0], BinaryEmpiricalDistribution):
            for name, distribution in zip(_GROUP_NAMES, distributions):
                _validate_row_count(distribution.total_weight, name)
            events = MultistateEvents(labels)
            return labels, list(map(events.count_events, distributions)), events.describe_event
        groups = [
            SufficientStatistics.from_samples(distribution.samples, None, executor)
            for distribution in distributions
        ]
    labels = groups[0].labels
    counts = [_count_events(group, name, executor) for group, name in zip(groups, _GROUP_NAMES)]
    return labels, counts, partial(_describe_binary_event, variable_count=len(labels))


def _validate_row_count(row_count: int, parameter_name: str) -> None:
    if not row_count:
        raise ValueError(f"group {parameter_name} is empty: no row has an observed value.")


def _describe_binary_event(index: int, variable_count: int) -> tuple[list[int], str]:
    """Return the variables and the name of the event at `index` in `_count_events`."""
    if index < variable_count:
        return [index], VARIABLE_EVENT
    event_index, pair_index = divmod(index - variable_count, math.comb(variable_count, 2))
    (pair,) = get_pairs_at_indices(np.array([pair_index]), variable_count).tolist()
    return pair, PAIR_EVENTS[event_index]


def _count_events(
    group: SufficientStatistics, parameter_name: str, executor: ParallelExecutor
) -> np.ndarray:
    """Return the number of observed rows with each event and without it: (2, event_count).

    The events are the positive state of each variable, then each of `PAIR_EVENTS` on all pairs.
    """
    _validate_row_count(group.marginals.row_count, parameter_name)
    if not group.marginals.is_frequency:
        raise ValueError(
            f"group {parameter_name} has sampling weights, but two_sample_test counts rows and "
            "requires integer frequency weights."
        )
    triangle_blocks = [
        list(map(get_upper_triangle, block)) for _, block in iter_pair_blocks(group, executor)
    ]
    pair_tables = ContingencyTables(*np.concatenate(triangle_blocks, axis=1))
    negative_counts, positive_counts = group.marginals.state_counts
    agreement_counts = pair_tables.n00 + pair_tables.n11
    event_counts = np.concatenate([positive_counts, *pair_tables, agreement_counts])
    pair_row_counts = [pair_tables.row_count] * len(PAIR_EVENTS)
    row_counts = np.concatenate([negative_counts + positive_counts, *pair_row_counts])
    return np.array([event_counts, row_counts - event_counts]).round()
