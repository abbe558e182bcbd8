"""A confidence interval for a model's true error. docs/mathematics.md has the proofs."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ..compare.exact_search import estimate_table_cost, search_exactly, validate_search_cost
from ..core.distance.table_search import ConfidenceRadii, search_tables
from ..data import TableLike, WeightArguments, WeightType, open_table
from ..distributions.dispatch import ModelLike, read_model, read_model_and_table
from ..distributions.empirical import EmpiricalDistribution, EmpiricalOptions
from ..labels import Labels
from ..limits import MAX_WORK
from ..parallel import ParallelExecutor
from ..theory.error_bounds import compute_log_event_count, compute_log_subset_union
from ..validation import validate_bool, validate_integer, validate_range

_MIN_EXPONENT = 1e-300  # replaces the -inf of variables that have a single state


class Certificate(NamedTuple):
    """The result of `certify`.

    Parameters
    ----------
    lower, upper : float
        The confidence interval for the true L^(k).
    observed : float
        L^(k) between the model and the table, with each subset evaluated on the rows that observe
        all of its variables. NaN if no subset has such a row.
    variables : tuple
        A subset of the variables on which the total variation distance equals `observed`.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, certify
    >>> model = TreeIsing({("a", "b"): 1.0})
    >>> certify(model, model.sample(10_000, seed=0))
    Certificate(lower=0.0, upper=0.028..., observed=0.011..., variables=('a', 'b'))
    """

    lower: float
    upper: float
    observed: float
    variables: tuple[Hashable, ...]


def certify(
    model: ModelLike,
    data: TableLike,
    k: int = 2,
    *,
    delta: float = 0.05,
    held_out: bool = False,
    gaps: str = "any",
    weights: Any = None,
    weight_type: WeightType | None = None,
    max_work: float = MAX_WORK,
    n_jobs: int | None = None,
    show_progress: bool = True,
) -> Certificate:
    """Return a confidence interval for L^(k) between `model` and the source of `data`.

    By default the only assumptions are that the rows are independent draws from that source, and
    that the source has no state that `model` lacks. Variables may have any number of states.

    Parameters
    ----------
    model : ModelLike
        Any model, even one fitted to `data`. Variables without a column are marginalized out.
    data : TableLike
        The rows. If the model's variables were selected on them, include all candidate columns.
    k : int, default=2
        The subset size. A value above the number of variables selects all of them.
    delta : float, default=0.05
        The interval covers the true distance with probability at least 1 − delta.
    held_out : bool, default=False
        True asserts that `model` is independent of `data`, which lowers the upper bound.
    gaps : {"any", "unrelated"}, default="any"
        "any" assumes the worst case for each missing value, also in rows with no observed value.
        "unrelated" assumes that values are missing completely at random, and is much narrower.
    weights : array-like, optional
        The weight of each row, as for `moment_match`. Sampling weights are treated as fixed.
    weight_type : {None, "frequency", "sampling"}, default=None
        The meaning of `weights`, as for `moment_match`.
    max_work : float, default=1e11
        The limit on the estimated operation count, as for `local_tv`.
    n_jobs : int, optional
        The number of threads. None or -1 uses all cores.
    show_progress : bool, default=True
        Whether to show a progress bar during a long computation.

    Returns
    -------
    Certificate
        The interval, the observed distance, and a subset of the variables that attains it.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, certify
    >>> model = TreeIsing.from_correlations({("a", "b"): 0.8})
    >>> source = TreeIsing.from_correlations({("a", "b"): 0.6})
    >>> interval = certify(model, source.sample(100_000, seed=0))
    >>> round(interval.lower, 2), round(interval.upper, 2)
    (0.1, 0.11)
    """
    k = validate_integer("k", k, 1)
    delta = validate_range("delta", delta, 0, 1)
    if not isinstance(gaps, str) or gaps not in ("any", "unrelated"):
        raise ValueError(f'gaps must be "any" or "unrelated", not {gaps!r}.')
    held_out = validate_bool("held_out", held_out)
    table = open_table(data)
    executor = ParallelExecutor(n_jobs, show_progress)
    options = EmpiricalOptions(allow_missing=True, weighting=WeightArguments(weights, weight_type))
    distribution, empirical = read_model_and_table(read_model(model), table, executor, options)
    labels = distribution.labels
    k = min(k, len(labels))

    is_worst_case = gaps == "any"
    is_included = empirical.is_nonempty | is_worst_case
    row_weight = _compute_effective_row_weight(empirical, is_included, by_subset=not is_worst_case)
    lower_exponent, upper_exponent = _compute_exponents(
        labels, len(table.columns), k, delta, held_out
    )
    lower_exponent *= row_weight
    upper_exponent *= row_weight

    # In the worst case every row counts for every subset. 0 selects each subset's complete rows.
    worst_case_weight: float = 0
    if is_worst_case:
        worst_case_weight = empirical.total_weight + empirical.sum_weights(~empirical.is_nonempty)
    if worst_case_weight > empirical.total_weight or empirical.is_incomplete.any():
        operation_count = estimate_table_cost(empirical, distribution, k)
        validate_search_cost(operation_count, len(labels), k, max_work)
        radii = ConfidenceRadii(lower_exponent, upper_exponent, float(worst_case_weight))
        observed, subset, lower, upper = search_tables(
            empirical.compute_joints,
            distribution.compute_joints,
            labels.cardinalities,
            k,
            radii,
            executor,
        )
    else:
        observed, subset = search_exactly(distribution, empirical, k, max_work, executor)
        lower = observed - math.sqrt(lower_exponent / (2 * empirical.total_weight))
        upper = observed + math.sqrt(upper_exponent / (2 * empirical.total_weight))
    lower = max(lower, 0.0)
    upper = min(upper, 1.0)
    if observed >= 0:  # negative if no subset has a complete row
        return Certificate(lower, upper, min(observed, 1.0), labels.get_names(subset))
    return Certificate(lower, upper, math.nan, ())


def _compute_exponents(
    labels: Labels, column_count: int, k: int, delta: float, held_out: bool
) -> tuple[float, float]:
    """Return the x in Hoeffding's radius √(x / 2n), for the lower and for the upper bound.

    The lower bound takes a union bound over all events on all subsets of k variables. For held-out
    rows the upper bound needs only one event, and each bound gets half of `delta`. Otherwise one
    union bound serves both, and covers all columns, from which the rows may have selected the
    model's variables.
    """
    candidate_count = len(labels) if held_out else column_count
    failure_probability = delta / 2 if held_out else delta
    max_joint_state_count = math.prod(sorted(labels.cardinalities)[-k:])
    log_subset_union = compute_log_subset_union(candidate_count, k, failure_probability)
    log_event_count = compute_log_event_count(max_joint_state_count)
    lower_exponent = max(log_subset_union + log_event_count, _MIN_EXPONENT)
    upper_exponent = -math.log(failure_probability) if held_out else lower_exponent
    return lower_exponent, upper_exponent


def _compute_effective_row_weight(
    empirical: EmpiricalDistribution, is_included: np.ndarray, by_subset: bool
) -> float:
    """Return u such that rows of total weight W have an effective sample size of at least W / u.

    For sampling weights that is Kish's Σw² / Σw. If each subset of variables uses only the rows
    that observe it (`by_subset`), the largest weight bounds that ratio for all subsets.
    """
    if empirical.weights is None or empirical.is_frequency:
        return 1.0
    weights = empirical.weights[is_included]
    if by_subset and empirical.is_incomplete.any():
        return float(weights.max())
    return float(weights @ weights / weights.sum())
