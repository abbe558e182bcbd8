"""Bootstrap support for Chow-Liu's edges, with simultaneous intervals for their couplings."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ..core.counting.cooccurrence import count_states
from ..core.inference.sampling import spawn_generators
from ..core.tree import compute_spin_parameters
from ..data import Samples, TableLike, WeightArguments, WeightType, open_table, read_samples
from ..labels.edges import Edge
from ..limits import validate_variable_count
from ..parallel import ParallelExecutor
from ..validation import validate_integer
from .arguments import validate_fit_options
from .constraints import read_constraints
from .coupling_intervals import compute_coupling_intervals
from .missing.available_case import estimate_available_case_counts
from .missing.mcar import diagnose_samples
from .mixture.bootstrap import BootstrapFitter, draw_bootstrap_sample
from .mixture.candidates import count_completed_rows
from .mixture.resampling import remove_weights
from .mixture.stochastic_em import DEFAULT_RUN_SIZE
from .parameters import ParameterEstimator
from .structure import fit_best_tree
from .sufficient_statistics import SufficientStatistics
from .tree_mixture import validate_mixture_width

_FAMILYWISE_LEVEL = 0.05  # the probability that any pair's interval excludes its coupling
_MIN_PARALLEL_VALUES = 2**21  # a smaller table is refitted faster than a thread is scheduled
_MAX_PARALLEL_PAIR_COUNTS = 2**24  # in the additional threads, each of which counts all pairs


def edge_support(
    data: TableLike,
    *,
    resamples: int = 200,
    seed: Any = None,
    fields: bool = True,
    smoothing: float | str = "auto",
    weights: Any = None,
    weight_type: WeightType | None = None,
    states: Any = None,
    required: Iterable[Edge] = (),
    forbidden: Iterable[Edge] = (),
    penalty: str | None = None,
    n_jobs: int | None = None,
    show_progress: bool = True,
) -> pd.DataFrame:
    """Return how often `chow_liu` selects each edge on bootstrap resamples of the rows.

    A tree joins even independent variables, so pass ``penalty="bic"`` to ask whether an edge is
    needed at all. An edge to a column that is constant in a resample does not count.

    Parameters
    ----------
    data : TableLike
        Rows may have missing values.
    resamples : int, default=200
        The number of bootstrap resamples.
    seed : int or Generator, optional
        For the resampling.
    fields, smoothing, weights, weight_type, states, required, forbidden, penalty
        As for `chow_liu`.
    n_jobs : int, optional
        The maximum number of threads; all cores by default. The result does not depend on it.
    show_progress : bool, default=True
        Whether to show a progress bar during long computations.

    Returns
    -------
    DataFrame
        A row for each edge ``u``, ``v`` that was ever selected, by descending ``support``, its
        proportion of the resamples. ``coupling_low`` and ``coupling_high`` are confidence limits
        for the coupling that the pair has as a tree edge. They hold at 95% for all pairs together,
        and so for the selected ones. A limit is infinite where the rows cannot bound the coupling.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, edge_support
    >>> model = TreeIsing({("rain", "wet"): 1.0, ("wet", "slip"): 0.5})
    >>> edge_support(model.sample(2000, seed=0), seed=0).round(1)
          u     v  support  coupling_low  coupling_high
    0  rain   wet      1.0           0.9            1.0
    1   wet  slip      1.0           0.4            0.6
    """
    validate_fit_options(fields, smoothing)
    resamples = validate_integer("resamples", resamples, 1)
    table = open_table(data)
    variable_count = len(table.columns)
    validate_variable_count(variable_count, "edge_support")
    executor = ParallelExecutor(n_jobs, show_progress)
    rows = read_samples(table, None, WeightArguments(weights, weight_type), states, executor)
    constraints = read_constraints(rows.labels, fields, required, forbidden, penalty)
    rows = rows.select_rows(np.flatnonzero(rows.is_nonempty))
    # The method is chosen once: a resample has twice the variance that the MCAR test assumes.
    missingness = diagnose_samples(rows, executor)
    fitter = None
    if not missingness.allows_available_case:
        validate_mixture_width(variable_count, "edge_support with these missing values")
        tuning_rng = np.random.default_rng(0)
        fitter = BootstrapFitter(rows, missingness, DEFAULT_RUN_SIZE, tuning_rng, executor)
    serial_executor = ParallelExecutor(1, show_progress=False)

    def fit_resample(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return the key u · variable_count + v and the coupling of each selected edge."""
        resample = draw_bootstrap_sample(rows, rng)
        statistics = SufficientStatistics.from_samples(resample, None, serial_executor)
        counts = statistics.complete
        if fitter is not None:
            unweighted = remove_weights(resample, rng)
            mixture = fitter.fit_ensemble(unweighted, rng, serial_executor)
            total = statistics.marginals.total_weight
            counts = count_completed_rows(unweighted, mixture, total, rng, serial_executor)
        elif statistics.incomplete:
            counts = estimate_available_case_counts(statistics, None, serial_executor).counts
        estimator = ParameterEstimator(statistics, fields, smoothing, serial_executor)
        tree = fit_best_tree(estimator, constraints, counts)
        couplings, _, _ = compute_spin_parameters(tree)
        is_varying = statistics.marginals.state_counts.all(axis=0)[tree.forest.edges].all(axis=1)
        edge_keys = np.sort(tree.forest.edges[is_varying]) @ [variable_count, 1]
        return edge_keys, couplings[is_varying]

    is_large = len(rows) * variable_count > _MIN_PARALLEL_VALUES
    max_threads = 1 + _MAX_PARALLEL_PAIR_COUNTS // variable_count**2 if is_large else 1
    fits = executor.limit_threads(max_threads).map(fit_resample, spawn_generators(seed, resamples))
    edge_keys, couplings = map(np.concatenate, zip(*fits))
    finite_couplings = pd.Series(np.where(np.isfinite(couplings), couplings, np.nan))
    bootstrap = finite_couplings.groupby(edge_keys).agg(["size", "mean", "std"])
    pairs = np.column_stack(np.divmod(bootstrap.index.to_numpy(), variable_count))
    low, high = _compute_simultaneous_intervals(rows, pairs, fields, bootstrap)
    names = rows.labels.axis.to_flat_index()
    columns = {
        "u": names[pairs[:, 0]],
        "v": names[pairs[:, 1]],
        "support": bootstrap["size"].to_numpy() / resamples,
        "coupling_low": low,
        "coupling_high": high,
    }
    return pd.DataFrame(columns).sort_values(
        "support", ascending=False, kind="stable", ignore_index=True
    )


def _compute_simultaneous_intervals(
    rows: Samples, pairs: np.ndarray, fields: bool, bootstrap: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """Return the limits for ``pairs``, with Bonferroni's correction for all pairs of variables.

    Missingness that depends on variables on both sides of an edge biases its pairwise-complete
    rows, but not the fit. So an incomplete pair's interval also covers the normal interval from
    the ``mean`` and ``std`` of its ``bootstrap`` couplings.
    """
    from scipy.special import ndtri

    pair_count = max(math.comb(len(rows.labels), 2), 1)
    tail_probability = _FAMILYWISE_LEVEL / (2 * pair_count)
    low, high = compute_coupling_intervals(rows, pairs, fields, tail_probability)
    is_incomplete = count_states(rows.bits, None).sum(axis=0) < len(rows)
    center = np.where(is_incomplete[pairs].any(axis=1), bootstrap["mean"], np.nan)
    radius = -ndtri(tail_probability) * bootstrap["std"].to_numpy()
    return np.fmin(low, center - radius), np.fmax(high, center + radius)
