"""Total variation distances: on given variables, on the worst k variables, and of posteriors."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..data import TableLike, WeightArguments, WeightType
from ..distributions import Distribution
from ..distributions.dispatch import ModelLike, read_distribution_pair
from ..distributions.empirical import EmpiricalOptions
from ..labels import Labels
from ..limits import MAX_WORK
from ..parallel import ParallelExecutor
from ..validation import validate_integer
from .exact_search import compute_subset_distance, search_exactly


class LocalDistance(NamedTuple):
    """The result of `local_tv`.

    Parameters
    ----------
    value : float
        The local total variation distance L^(k).
    variables : tuple
        A subset of the variables on which the total variation distance equals `value`.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, local_tv
    >>> local_tv(TreeIsing({("a", "b"): 1.0}), TreeIsing({("a", "b"): 0.5}))
    LocalDistance(value=0.149..., variables=('a', 'b'))
    """

    value: float
    variables: tuple[Hashable, ...]


def local_tv(
    p: ModelLike | TableLike,
    q: ModelLike | TableLike,
    k: int = 2,
    *,
    gaps: str | None = None,
    weights: Any = None,
    weight_type: WeightType | None = None,
    max_work: float = MAX_WORK,
    n_jobs: int | None = None,
    show_progress: bool = True,
) -> LocalDistance:
    """Return L^(k), the exact maximum total variation distance over all subsets of k variables.

    Parameters
    ----------
    p, q : ModelLike or TableLike
        A table stands for its empirical distribution. Variables are matched by name and states by
        label. Against a table, a model's variables that have no column are marginalized out.
    k : int, default=2
        The subset size. A value above the number of variables selects all of them.
    gaps : {None, "unrelated"}, default=None
        None rejects a table with missing values. "unrelated" assumes that values are missing
        completely at random. Each subset is then evaluated on the rows that observe all of its
        variables, and skipped if there are none.
    weights : array-like, optional
        The weight of each row of the table, as for `moment_match`.
    weight_type : {None, "frequency", "sampling"}, default=None
        The meaning of `weights`, as for `moment_match`.
    max_work : float, default=1e11
        The limit on the estimated operation count. An operation takes about a nanosecond.
    n_jobs : int, optional
        The number of threads. None or -1 uses all cores.
    show_progress : bool, default=True
        Whether to show a progress bar during a long computation.

    Returns
    -------
    LocalDistance
        The distance, and a subset of the variables that attains it.

    Raises
    ------
    TooMuchWork
        Before the search starts, if it would exceed `max_work`. Use `local_tv_bounds` then.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, local_tv
    >>> p = TreeIsing.from_correlations({("a", "b"): 0.8, ("b", "c"): 0.5})
    >>> q = TreeIsing.from_correlations({("a", "b"): 0.6, ("b", "c"): 0.5})
    >>> distance = local_tv(p, q, k=2)
    >>> round(distance.value, 4), distance.variables
    (0.1, ('a', 'b'))
    """
    k = validate_integer("k", k, 1)
    executor = ParallelExecutor(n_jobs, show_progress)
    options = EmpiricalOptions.from_arguments(gaps, WeightArguments(weights, weight_type))
    p_distribution, q_distribution = read_distribution_pair(p, q, executor, options)
    distance, subset = search_exactly(p_distribution, q_distribution, k, max_work, executor)
    return LocalDistance(distance, p_distribution.labels.get_names(subset))


def marginal_tv(
    p: ModelLike | TableLike,
    q: ModelLike | TableLike,
    variables: Iterable[Hashable],
    *,
    gaps: str | None = None,
    weights: Any = None,
    weight_type: WeightType | None = None,
) -> float:
    """Return the total variation distance between the marginals of `p` and `q` on `variables`.

    Parameters
    ----------
    p, q : ModelLike or TableLike
        The distributions, as for `local_tv`. A table needs columns only for `variables`.
    variables : iterable
        The names of the variables to compare on.
    gaps : {None, "unrelated"}, default=None
        The treatment of missing values, as for `local_tv`.
    weights : array-like, optional
        The weight of each row of the table, as for `moment_match`.
    weight_type : {None, "frequency", "sampling"}, default=None
        The meaning of `weights`, as for `moment_match`.

    Returns
    -------
    float
        The distance, in [0, 1].

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, marginal_tv
    >>> p = TreeIsing.from_correlations({("a", "b"): 0.8, ("b", "c"): 0.5})
    >>> q = TreeIsing.from_correlations({("a", "b"): 0.6, ("b", "c"): 0.5})
    >>> round(marginal_tv(p, q, ["a", "c"]), 4)
    0.05
    """
    if isinstance(variables, Iterator):
        variables = list(variables)  # it is read more than once

    def select_variables(labels: Labels) -> np.ndarray:
        return labels.get_nonempty_indices(variables)

    weighting = WeightArguments(weights, weight_type)
    options = EmpiricalOptions.from_arguments(gaps, weighting, select_variables)
    p_distribution, q_distribution = read_distribution_pair(p, q, ParallelExecutor(), options)
    subset = select_variables(p_distribution.labels).tolist()
    return compute_subset_distance(p_distribution, q_distribution, subset)


def posterior_error(
    p: ModelLike | TableLike,
    q: ModelLike | TableLike,
    target: Hashable,
    given: Iterable[Hashable],
    *,
    gaps: str | None = None,
    weights: Any = None,
    weight_type: WeightType | None = None,
) -> float:
    """Return the expected total variation distance between two posteriors of `target`.

    With S the variables in `given`, the result is Σ P(x_S) · TV(P(target | x_S), Q(target | x_S)),
    which is at most 2 L^(k) for k = len(given) + 1. Evidence with probability zero under `q` has
    an error of 1.

    Parameters
    ----------
    p : ModelLike or TableLike
        The reference distribution, from which the evidence is drawn.
    q : ModelLike or TableLike
        The distribution to evaluate. A table needs columns only for `target` and `given`.
    target : hashable
        The query variable.
    given : iterable
        The names of the evidence variables.
    gaps : {None, "unrelated"}, default=None
        The treatment of missing values, as for `local_tv`.
    weights : array-like, optional
        The weight of each row of the table, as for `moment_match`.
    weight_type : {None, "frequency", "sampling"}, default=None
        The meaning of `weights`, as for `moment_match`.

    Returns
    -------
    float
        The expected error, in [0, 1].

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, posterior_error
    >>> p = TreeIsing.from_correlations({("a", "b"): 0.8})
    >>> q = TreeIsing.from_correlations({("a", "b"): 0.6})
    >>> round(posterior_error(p, q, "a", given=["b"]), 4)
    0.1
    """
    if isinstance(given, Iterator):
        given = list(given)  # it is read more than once

    def select_variables(labels: Labels) -> np.ndarray:
        evidence_names = labels.get_names(labels.get_indices(given))
        return labels.get_indices([target, *evidence_names])

    weighting = WeightArguments(weights, weight_type)
    options = EmpiricalOptions.from_arguments(gaps, weighting, select_variables)
    p_distribution, q_distribution = read_distribution_pair(p, q, ParallelExecutor(), options)
    subset = select_variables(p_distribution.labels).tolist()
    p_posterior, p_log_evidence = _compute_posterior_table(p_distribution, subset)
    q_posterior, q_log_evidence = _compute_posterior_table(q_distribution, subset)
    distances = abs(p_posterior - q_posterior).sum(axis=0) / 2
    errors = np.where(q_log_evidence > -np.inf, distances, 1.0)
    return float((np.exp(p_log_evidence) * errors).sum())


def _compute_posterior_table(
    distribution: Distribution, subset: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return P(target | evidence) and ln P(evidence), where `subset` is [target, *evidence].

    The posterior has one axis for each variable in `subset`, and is 0 for impossible evidence.
    """
    log_joint = distribution.compute_log_joint(subset)
    log_evidence = np.logaddexp.reduce(log_joint, axis=0)
    log_normalizer = np.where(log_evidence > -np.inf, log_evidence, 0.0)
    return np.exp(log_joint - log_normalizer), log_evidence
