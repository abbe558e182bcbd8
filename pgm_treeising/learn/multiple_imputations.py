"""Multiple imputation of missing values, from mixtures fitted to bootstrap resamples."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.inference.sampling import spawn_generators
from ..data import UNWEIGHTED, TableLike, TableReader, open_table
from ..data.categorical import TableEncoder
from ..data.categorical_inference import read_encoded_samples
from ..data.table import Table
from ..distributions import MixtureDistribution
from ..distributions.categorical import CategoricalDistribution
from ..labels import Labels
from ..parallel import ParallelExecutor
from ..validation import validate_bool, validate_integer
from .missing.mcar import diagnose_samples
from .mixture.bootstrap import BootstrapFitter, draw_bootstrap_sample
from .mixture.resampling import remove_weights
from .skip_patterns import validate_no_skip_patterns
from .tree_mixture import validate_mixture_width

_COMPONENT_COUNT = 32  # half of the default ensemble, as the imputations are averaged too


def multiple_imputations(
    data: TableLike,
    m: int = 20,
    *,
    allow_extrapolation: bool = False,
    seed: Any = None,
    states: Any = None,
    n_jobs: int | None = None,
    show_progress: bool = True,
) -> list[Any]:
    """Return ``m`` imputed copies of a table, to analyze separately and pool by Rubin's rules.

    Each copy is drawn from a mixture fitted to a separate bootstrap resample, so the copies also
    reflect the uncertainty of the model. Values must be missing at random: missingness may depend
    on observed values, but not on missing ones.

    Parameters
    ----------
    data : TableLike
        The table with missing values. Its columns are binary, declared categorical, or part of a
        one-hot block.
    m : int, default=20
        The number of imputations.
    allow_extrapolation : bool, default=False
        Whether to impute a column under a state of another in which it is never observed.
    seed : int or Generator, optional
        For the resamples, the fits and the imputed values.
    states : (negative, positive) or dict, optional
        The states of the variables whose values do not determine them. A column for which more
        than two are listed is categorical.
    n_jobs : int, optional
        The maximum number of threads; all cores by default. The result does not depend on it.
    show_progress : bool, default=True
        Whether to show a progress bar during long computations.

    Returns
    -------
    list of tables
        Each has the type, the dtypes and the categories of ``data``.

    Raises
    ------
    ValueError
        If ``allow_extrapolation`` is False and ``data`` has a skip pattern: a column that is never
        observed under one state of another, far beyond chance.

    Examples
    --------
    >>> import numpy as np
    >>> from pgm_treeising import TreeIsing, multiple_imputations
    >>> model = TreeIsing({("rain", "wet"): 1.0}, fields={"rain": -0.6}, states=("no", "yes"))
    >>> rows = model.sample(1000, seed=0)
    >>> rows.loc[::2, "wet"] = None
    >>> tables = multiple_imputations(rows, m=5, seed=0)
    >>> round(float(np.mean([(table["wet"] == "yes").mean() for table in tables])), 1)
    0.3
    """
    m = validate_integer("m", m, 1)
    table = open_table(data)
    executor = ParallelExecutor(n_jobs, show_progress)
    allow_extrapolation = validate_bool("allow_extrapolation", allow_extrapolation)
    validate_mixture_width(len(table.columns), "multiple_imputations")
    selection_rng, *imputation_rngs = spawn_generators(seed, m + 1)
    samples, encoder = read_encoded_samples(table, UNWEIGHTED, states, executor)
    if not allow_extrapolation:
        validate_no_skip_patterns(samples, encoder, executor)
    missingness = diagnose_samples(samples, executor)
    fitter = BootstrapFitter(samples, missingness, _COMPONENT_COUNT, selection_rng, executor)
    impute = _create_imputer(table, samples.labels, encoder, executor)

    imputed_tables = []
    for rng in executor.track_progress(imputation_rngs, m):
        resample = remove_weights(draw_bootstrap_sample(samples, rng), rng)
        mixture = fitter.fit_ensemble(resample, rng, executor)
        distribution = MixtureDistribution.from_fitted_mixture(samples.labels, mixture)
        imputed_tables.append(impute(distribution, rng))
    return imputed_tables


def _create_imputer(
    table: Table, labels: Labels, encoder: TableEncoder | None, executor: ParallelExecutor
) -> Callable[[MixtureDistribution, np.random.Generator], TableLike]:
    """Return a function that completes ``table`` by draws from a distribution of its spins."""
    if encoder is None:
        reader = TableReader(table, labels, partial=False)
        return lambda spins, rng: spins.impute(reader, executor, rng)
    rows = encoder.read_rows(table, executor)
    return lambda spins, rng: CategoricalDistribution(encoder, spins).impute(rows, executor, rng)
