"""Goodness-of-fit tests of a table against a fixed model, on first and second moments.

A feature is a spin x_u or a product x_u x_v, with values ±1. Features are ordered as the upper
triangle of a matrix whose diagonal holds the spins.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.bit_planes import pack_bits
from ..core.counting.cooccurrence import CooccurrenceCounts, count_cooccurrences
from ..core.inference.sampling import spawn_generators
from ..data import TableLike, is_table, open_table
from ..distributions import TractableDistribution
from ..distributions.dispatch import ModelLike, read_binary_table, read_table, read_tractable
from ..distributions.empirical import EmpiricalDistribution
from ..limits import (
    MAX_PAIRWISE_REPEATED,
    MAX_WORK,
    validate_operation_count,
    validate_variable_count,
)
from ..parallel import ParallelExecutor
from ..theory.uniform import build_uniform_tree
from ..validation import validate_integer

_MIN_VARIANCE = 1e-13  # keeps the weight of a deterministic feature finite
_TIE_TOLERANCE = 1e-9  # relative; a simulated statistic that is equal up to rounding is a tie
_MIN_PARALLEL_VALUE_COUNT = 10**6  # smaller tables do not repay the overhead of threads
_MAX_SIMULATION_COST = 10 * MAX_WORK  # higher than elsewhere, as there is no max_work parameter
_ROWS_PER_WORD = 64


@dataclass(frozen=True)
class FitResult:
    """The result of `identity_test` and `uniformity_test`.

    As in SciPy, it unpacks to the statistic and the p-value.

    Parameters
    ----------
    statistic : float
        n Σ (f̂ − f⁰)² / (1 − f⁰²) over all means and pair moments, where f̂ is the moment in the
        table of n rows and f⁰ the moment in the model.
    pvalue : float
        The p-value.
    variables : tuple
        The one or two variables whose moment deviates most significantly.
    observed, expected : float
        That moment in the table, and in the model.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, uniformity_test
    >>> rows = TreeIsing.from_correlations({("a", "b"): 0.8}).sample(9000, seed=0)
    >>> result = uniformity_test(rows, seed=0)
    >>> result.variables, round(result.observed, 1), result.expected
    (('a', 'b'), 0.8, 0.0)
    """

    statistic: float
    pvalue: float
    variables: tuple[Hashable, ...]
    observed: float
    expected: float

    def __iter__(self) -> Iterator[float]:
        return iter((self.statistic, self.pvalue))


def uniformity_test(
    data: TableLike,
    *,
    seed: Any = None,
    states: Any = None,
    simulations: int = 999,
    n_jobs: int | None = None,
    show_progress: bool = True,
) -> FitResult:
    """Run `identity_test` against the uniform distribution on binary variables.

    Parameters
    ----------
    data : TableLike
        Independent rows without missing values.
    seed : int or numpy.random.Generator, optional
        The seed for the simulations.
    states : pair or dict, optional
        The negative and the positive state, as for `chow_liu`. By default they are inferred.
    simulations : int, default=999
        The number of tables simulated under the null hypothesis.
    n_jobs : int, optional
        The number of threads. None or -1 uses all cores.
    show_progress : bool, default=True
        Whether to show a progress bar during a long computation.

    Returns
    -------
    FitResult
        The statistic, the p-value, and the moment that deviates most significantly.

    Examples
    --------
    >>> import numpy as np
    >>> from pgm_treeising import uniformity_test
    >>> rows = np.random.default_rng(0).integers(2, size=(500, 12))
    >>> uniformity_test(rows, seed=0).pvalue > 0.05
    True
    """
    executor = ParallelExecutor(n_jobs, show_progress)
    empirical = read_binary_table(open_table(data), states, executor)
    null_model = build_uniform_tree(empirical.labels)
    return _run_moment_test(empirical, null_model, seed, simulations, executor)


def identity_test(
    data: TableLike,
    model: ModelLike,
    *,
    seed: Any = None,
    simulations: int = 999,
    n_jobs: int | None = None,
    show_progress: bool = True,
) -> FitResult:
    """Test the null hypothesis that the rows of `data` were drawn from `model`.

    Two tests are combined by Bonferroni's correction: a Monte Carlo test on the sum of squared
    standardized errors of all moments, and an exact binomial test on the most extreme moment.
    The type I error rate is at most the significance level.

    Parameters
    ----------
    data : TableLike
        Independent rows without missing values.
    model : ModelLike
        A tree or a mixture of trees that was chosen independently of `data`.
    seed : int or numpy.random.Generator, optional
        The seed for the simulations.
    simulations : int, default=999
        The number of tables simulated under the null hypothesis.
    n_jobs : int, optional
        The number of threads. None or -1 uses all cores.
    show_progress : bool, default=True
        Whether to show a progress bar during a long computation.

    Returns
    -------
    FitResult
        The statistic, the p-value, and the moment that deviates most significantly.

    Raises
    ------
    TypeError
        If `model` is a table. Use `two_sample_test` to compare two tables.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, identity_test
    >>> model = TreeIsing({("a", "b"): 1.0, ("b", "c"): 0.5})
    >>> rows = model.sample(2000, seed=0)
    >>> identity_test(rows, model, seed=1).pvalue > 0.05
    True
    >>> identity_test(rows, model.at_temperature(1.5), seed=1).pvalue < 0.001
    True
    """
    if is_table(model):
        raise TypeError(
            f"model must be a model, not a table ({type(model).__name__}). To compare two tables, "
            "use two_sample_test."
        )
    null_model = read_tractable(model)
    executor = ParallelExecutor(n_jobs, show_progress)
    empirical = read_table(data, null_model.labels, executor)
    return _run_moment_test(empirical, null_model, seed, simulations, executor)


class _MomentStatistic:
    """The sum of squared standardized errors of all features, for tables of `row_count` rows."""

    def __init__(
        self, null_model: TractableDistribution, row_count: int, executor: ParallelExecutor
    ) -> None:
        self.row_count = row_count
        self.u_indices, self.v_indices = np.triu_indices(len(null_model.labels))
        null_moments = null_model.compute_pair_moments(executor)
        self.null_probabilities = self.count_positive_features(null_moments).clip(0, 1)
        variances = self.null_probabilities * (1 - self.null_probabilities)
        self._inverse_variances = 1 / (row_count * np.maximum(variances, _MIN_VARIANCE))

    def count_positive_features(self, counts: CooccurrenceCounts) -> np.ndarray:
        """Return, for each feature, the total weight of the rows in which it is +1."""
        u = self.u_indices
        v = self.v_indices
        agreement_counts = (
            counts.total
            - counts.marginal_counts[u]
            - counts.marginal_counts[v]
            + 2.0 * counts.joint_counts[u, v]
        )
        return np.where(u == v, counts.marginal_counts[u], agreement_counts)

    def compute_terms(self, feature_counts: np.ndarray) -> np.ndarray:
        """Return each feature's squared z-score. Their sum is the statistic."""
        residuals = feature_counts - self.row_count * self.null_probabilities
        return self._inverse_variances * residuals**2


def _run_moment_test(
    empirical: EmpiricalDistribution,
    null_model: TractableDistribution,
    seed: Any,
    simulations: int,
    executor: ParallelExecutor,
) -> FitResult:
    """Run the test that `identity_test` describes, on distributions with aligned labels."""
    from scipy.special import bdtr, bdtrc

    simulations = validate_integer("simulations", simulations, 1)
    row_count = empirical.total_weight
    _validate_simulation_cost(null_model, row_count, simulations)
    statistic = _MomentStatistic(null_model, row_count, executor)
    feature_counts = statistic.count_positive_features(empirical.compute_pair_moments(executor))
    terms = statistic.compute_terms(feature_counts)
    observed_value = float(terms.sum())

    simulated_values = _simulate_statistic(statistic, null_model, seed, simulations, executor)
    threshold = observed_value * (1 - _TIE_TOLERANCE)
    exceedance_count = sum(value >= threshold for value in simulated_values)
    monte_carlo_pvalue = (1 + exceedance_count) / (1 + simulations)

    probabilities = statistic.null_probabilities
    lower_tails = bdtr(feature_counts, row_count, probabilities)
    upper_tails = bdtrc(feature_counts - 1, row_count, probabilities)
    tails = np.minimum(lower_tails, upper_tails)
    # Several tails may underflow to 0, so the largest term breaks ties.
    worst_index = np.where(tails == tails.min(), terms, -1).argmax()
    one_sided_test_count = 2 * len(tails)
    binomial_pvalue = one_sided_test_count * float(tails[worst_index])

    variable_indices = {statistic.u_indices[worst_index], statistic.v_indices[worst_index]}
    return FitResult(
        statistic=observed_value,
        pvalue=min(1.0, 2 * min(monte_carlo_pvalue, binomial_pvalue)),
        variables=empirical.labels.get_names(sorted(variable_indices)),
        observed=float(2 * feature_counts[worst_index] / row_count - 1),
        expected=float(2 * probabilities[worst_index] - 1),
    )


def _simulate_statistic(
    statistic: _MomentStatistic,
    null_model: TractableDistribution,
    seed: Any,
    simulations: int,
    executor: ParallelExecutor,
) -> Iterator[float]:
    """Return the value of `statistic` on each of `simulations` tables drawn from `null_model`."""
    row_count = statistic.row_count
    serial_executor = ParallelExecutor(1, show_progress=False)
    row_mask = pack_bits(np.ones(row_count, bool))
    # A child generator, because the data may have been drawn with the same seed.
    (rng,) = spawn_generators(seed, 1)
    draw_rows = null_model.create_sampler(rng)

    def simulate_table(first_row: int) -> float:
        bits = draw_rows(slice(first_row, first_row + row_count))
        counts = count_cooccurrences(bits, row_mask, None, None, serial_executor)
        return float(statistic.compute_terms(statistic.count_positive_features(counts)).sum())

    padded_row_count = _ROWS_PER_WORD * len(row_mask)
    first_rows = range(0, simulations * padded_row_count, padded_row_count)
    is_large = len(null_model.labels) * row_count > _MIN_PARALLEL_VALUE_COUNT
    return (executor if is_large else serial_executor).map(simulate_table, first_rows)


def _validate_simulation_cost(
    null_model: TractableDistribution, row_count: int, simulations: int
) -> None:
    """Raise `TooWide` or `TooMuchWork` if the simulations exceed the limits."""
    variable_count = len(null_model.labels)
    validate_variable_count(variable_count, "the goodness-of-fit test", MAX_PAIRWISE_REPEATED)
    # An empirical model of one simulation's time in nanoseconds. Counting one pair in one row is
    # the unit of `sampling_cost`, and there are 2,500 such units in a nanosecond.
    statistic_cost = 20 * variable_count**2
    sampling_cost = 400 * min(null_model.cost**2, 20)
    table_cost = variable_count * row_count * (variable_count + sampling_cost) // 2500
    validate_operation_count(
        simulations * (statistic_cost + table_cost),
        _MAX_SIMULATION_COST,
        f"simulating {simulations:,} tables of {row_count:,} rows and {variable_count:,} variables",
        "Lower simulations=, or test fewer variables.",
    )
