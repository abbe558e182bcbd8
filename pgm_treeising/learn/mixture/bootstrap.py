"""Imputation models for bootstrap resamples, whose variation reflects the model's uncertainty."""

import numpy as np

from ...core import Mixture
from ...data import Samples
from ...parallel import ParallelExecutor
from ..convergence import DEFAULT_MAX_ITER
from ..missing.mcar import Missingness
from .balancing import create_stochastic_em
from .model_selection import split_folds, tune_ensemble
from .resampling import Resample, remove_weights


class BootstrapFitter:
    """Tune an ensemble of ``component_count`` once, and fit it to each bootstrap resample."""

    def __init__(
        self,
        samples: Samples,
        missingness: Missingness,
        component_count: int,
        rng: np.random.Generator,
        executor: ParallelExecutor,
    ) -> None:
        self._is_mcar = missingness.is_mcar
        self._component_count = component_count
        # An interval is sensitive to bias that the likelihood hardly registers. If m rows, the
        # fraction q, observe a pair, then ln m / q iterations leave 1/m of its initial bias.
        marginals = samples.count_marginals()
        pair_fraction = (marginals.state_counts.sum(axis=0).mean() / marginals.total_weight) ** 2
        iteration_count = np.log1p(pair_fraction * marginals.row_count) / pair_fraction
        self._min_iter = min(round(iteration_count), DEFAULT_MAX_ITER // 2)
        fold, *_ = split_folds(remove_weights(samples, rng), rng)
        self._settings, _ = tune_ensemble(fold, None, component_count, rng, executor)

    def fit_ensemble(
        self, resample: Resample, rng: np.random.Generator, executor: ParallelExecutor
    ) -> Mixture:
        """Return the ensemble for one bootstrap resample."""
        em = create_stochastic_em(
            resample.samples, None, self._is_mcar, rng, executor, self._min_iter
        )
        return em.fit_ensemble(self._component_count, *self._settings, rng)


def draw_bootstrap_sample(samples: Samples, rng: np.random.Generator) -> Samples:
    """Resample the observations that frequency weights count, or else rows with their weights."""
    samples = samples.select_rows(np.flatnonzero(samples.is_nonempty))
    if samples.weights is None or not samples.is_frequency:
        return samples.select_rows(rng.integers(len(samples), size=len(samples)))
    total = samples.weights.sum()
    counts = rng.multinomial(int(total), samples.weights / total)
    return samples.replace_weights(counts.astype(float))
